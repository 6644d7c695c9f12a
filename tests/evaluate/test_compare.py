"""Paired tests against SciPy and scikit-learn, which models they pair, and a sweep's variants."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score
from support import scored
from support.recognised import labels_of, results_of
from typer.testing import CliRunner

import surg
from surg.cli import app
from surg.evaluate.compare import comparisons_of
from surg.evaluate.skill.verdict import judge
from surg.evaluate.variants import passed_over
from surg.evaluate.workflow.results import WorkflowResults
from surg.evaluate.workflow.scorers import scorer_for
from surg.report.formats import for_terminal
from surg.report.workflow.tables import main_tables
from surg.runs.run import Model, variant_of
from surg.runs.store import RunStore
from surg.study.tables import write_csv

STEP = {"step": ("one-of", ["cut", "sew"])}
TRUTH = np.eye(2)[[0] * 12 + [1] * 8]
MISTAKES = np.array([1, 5, 2, 7, 4, 3])


def result(mistakes, part="test", first_video=0, head="linear", backbone="net", **facets):
    """That many of each video's twenty frames are wrong."""
    scores = {
        f"v{video}": np.vstack([1 - TRUTH[:wrong], TRUTH[wrong:]])
        for video, wrong in enumerate(mistakes, first_video)
    }
    labels = labels_of(STEP, dict.fromkeys(scores, TRUTH))
    (found,) = results_of(labels, {head: scores}).task_results
    return replace(found, part=part, model=Model("workflow", head, "paper", backbone, **facets))


def differences(results, a, b):
    (comparison,), _ = comparisons_of(results, a, b)
    return {row["metric"]: row for row in comparison.to_json()}


def tables_of(results):
    labels = labels_of(STEP, {f"v{video}": TRUTH for video in range(12)})
    return main_tables(WorkflowResults(labels, results, []))


def assert_is_t_test(row, a, b):
    test = stats.ttest_rel(a, b)
    expected = [np.mean(a), np.mean(b), np.mean(a - b), *test.confidence_interval(), test.pvalue]
    keys = ["a", "b", "difference", "low", "high", "p"]
    assert [row[key] for key in keys] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("groups", [5, 40])
def test_a_mean_over_surgeries_gets_the_paired_t_test(groups):
    a, b = np.random.default_rng(groups).integers(0, 12, (2, groups))
    rows = differences([result(a, backbone="a"), result(b, backbone="b")], "a", "b")
    assert_is_t_test(rows["accuracy"], 1 - a / 20, 1 - b / 20)
    assert set(rows) == {"accuracy", "f1", "edit", "f1_10", "f1_25", "f1_50"}
    assert [rows["f1"][name] for name in ("task", "head", "backbone")] == ["step", "linear", None]


def test_pooled_precision_is_measured_anew_without_each_surgery():
    rng = np.random.default_rng(0)
    truth = {f"v{n}": rng.random((10 + n, 3)) < 0.4 for n in range(6)}
    scores = {h: {v: t + rng.normal(size=t.shape) for v, t in truth.items()} for h in "ab"}
    labels = labels_of({"cvs": ("several-of", ["x", "y", "z"])}, truth)

    def lead(videos):
        true, a, b = (np.vstack([of[v] for v in videos]) for of in (truth, *scores.values()))
        return average_precision_score(true, a) - average_precision_score(true, b)

    pseudo_values = [6 * lead(truth) - 5 * lead(truth.keys() - {video}) for video in truth]
    row = differences(results_of(labels, scores).task_results, "a", "b")["map"]
    assert row["difference"] == pytest.approx(lead(truth))
    frames = np.arange(10, 16)
    t, freedom = lead(truth) / stats.sem(pseudo_values), frames.sum() ** 2 / (frames @ frames) - 1
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(t), freedom))


def test_there_is_no_test_from_four_surgeries_and_no_lead_between_twins():
    few = differences([result([1] * 4, head="a"), result([9] * 4, head="b")], "a", "b")["accuracy"]
    assert (few["difference"], few["low"], few["p"]) == (pytest.approx(0.4), None, None)
    twins = differences([result(MISTAKES, head=head) for head in "ab"], "a", "b")
    assert {(row["difference"], row["p"]) for row in twins.values()} == {(0, 1)}


def test_models_are_compared_on_the_videos_that_they_share():
    results = [result([*MISTAKES, 20], head="a"), result(MISTAKES, head="b")]
    (comparison,), (notice,) = comparisons_of(results, "a", "b")
    assert comparison.differences["accuracy"].value == 0
    assert "compared on the 6 that they share" in str(notice)


@pytest.fixture(scope="module")
def grid():
    models = [("linear", "clip"), ("gcn", "clip"), ("linear", "dinov2"), ("prevalence", None)]
    results = [result(MISTAKES, head=head, backbone=backbone) for head, backbone in models]
    return [*results, result(MISTAKES, head="gcn", backbone="clip", task="step")]


@pytest.mark.parametrize(
    ("a", "b", "pairs"),
    [
        ("clip", "dinov2", ["linear (clip) - linear (dinov2)"]),
        ("gcn", "linear", ["gcn (clip) - linear (clip)"]),
        ("gcn (clip)", "linear,dinov2", ["gcn (clip) - linear (dinov2)"]),
        ("alone", "joint", ["gcn (clip, step alone) - gcn (clip)"]),
        ("linear", "prevalence", ["linear (clip) - prevalence", "linear (dinov2) - prevalence"]),
    ],
)
def test_like_meets_like(grid, a, b, pairs):
    comparisons, _ = comparisons_of(grid, a, b)
    assert [f"{pair.a.model.title} - {pair.b.model.title}" for pair in comparisons] == pairs


@pytest.mark.parametrize(
    ("a", "message"),
    [
        ("dino", "Did you mean 'dinov2'"),
        ("", "Choose from"),
        ("clip", "name the same models"),
        ("gcn dinov2", "No model is all of"),
    ],
)
def test_a_wrong_name_is_explained(grid, a, message):
    with pytest.raises(surg.SurgError, match=message):
        comparisons_of(grid, a, "clip")


def test_the_best_is_marked_only_if_it_is_told_from_every_other():
    def ranks(**mistakes):
        (table,) = tables_of([result(wrong, head=head) for head, wrong in mistakes.items()])
        column = table.columns.index("Accuracy")
        return [row[column].rank for row in table.rows], for_terminal(table, 200)

    worse, near = MISTAKES + np.array([1, 2, 1, 2, 1, 2]), MISTAKES[::-1] + 1
    marks, text = ranks(a=MISTAKES, b=worse)
    assert marks == ["best", None] and "*81.7" in text
    marks, text = ranks(a=MISTAKES, b=worse, c=near)
    assert marks == ["tied", None, "tied"] and "cannot tell from it" in text
    assert ranks(a=MISTAKES[:4], b=worse[:4])[0] == [None, None]


def test_variants_are_ranked_and_chosen_on_validation_whatever_the_test_says():
    results = [result(MISTAKES, head="gcn")]
    for rate, on_validation, on_test in [(0.1, 3, 0), (0.001, 1, 4), (None, 2, 2)]:
        variant = variant_of({"linear.learning_rate": rate} if rate else {})
        results += [result(MISTAKES + on_test, variant=variant)]
        results += [result(MISTAKES + on_validation, "val", first_video=6, variant=variant)]
    main, sweep = tables_of(results)
    chosen = "linear.learning_rate=0.001"
    assert [row[0] for row in main.rows] == ["gcn", f"linear ({chosen})"]
    assert [row[1:3] for row in sweep.rows] == [
        [chosen, "yes"],
        ["default", ""],
        ["linear.learning_rate=0.1", ""],
    ]
    row = differences(results, "linear", "gcn")["accuracy"]
    assert row["model_a"]["set"] == {"linear.learning_rate": 0.001}
    for a, b, lead in [("learning_rate=1e-1", "default", 0.1), ("learning_rate=.1", chosen, 0.2)]:
        assert differences(results, a, b)["accuracy"]["difference"] == pytest.approx(lead)


def test_one_variant_for_several_tasks_has_the_best_mean():
    other = labels_of({"tool": STEP["step"]}, {"v0": TRUTH})
    results = []
    for rate, mistakes in {0.1: (0, 8), 0.2: (2, 2), 0.3: (8, 0)}.items():
        variant = variant_of({"linear.learning_rate": rate})
        step, tool = (result([wrong], "val", variant=variant) for wrong in mistakes)
        results += [step, replace(tool, scorer=scorer_for(other, other.tasks[0]))]
    assert {model.set["linear.learning_rate"] for model in passed_over(results)} == {0.1, 0.3}


def test_the_verdict_counts_every_variant_and_rests_on_the_chosen_one():
    rng = np.random.default_rng(0)
    ratings, skill = scored.planted_ratings(rng, 10, 3)
    mean = scored.cross_fitted(ratings, "mean", None, np.zeros((30, 0)))
    chosen, luckier = (
        scored.cross_fitted(ratings, "ridge", "net", skill[:, None], penalty)
        for penalty in (0.5, 0.01)
    )
    luckier = replace(luckier, model=replace(luckier.model, variant=variant_of({"ridge.c": 1})))
    alone = judge(ratings, [mean, chosen]).best
    among = judge(ratings, [mean, chosen, luckier], passed_over={luckier.model}).best
    assert judge(ratings, [mean, chosen, luckier]).best.model == luckier.model
    assert among.model == chosen.model
    assert among.over_constant.p == pytest.approx(2 * alone.over_constant.p)


@pytest.fixture(scope="module")
def rated(tmp_path_factory):
    """Five trainees under `louo`, with the baselines, and a file of noisy predictions."""
    folder, rng = tmp_path_factory.mktemp("rated"), np.random.default_rng(0)
    ratings, skill = scored.planted_ratings(rng, 5, 3, dimensions=1)
    scored.write_study(folder, ratings, {("dinov2", "uniform"): skill[:, None]})
    rows = [[video, truth[0] + rng.normal(0, 0.5)] for video, truth in ratings.targets.items()]
    write_csv(folder / "mine.csv", ["video", *ratings.dimensions], rows)
    options = {"predictions": folder / "mine.csv", "split": "louo", "compare": ("outside", "mean")}
    untrained = surg.evaluate_runs(folder, **options).to_json()
    surg.train_heads(folder, heads=["mean", "duration"], split="louo")
    return folder, ratings, np.array([score for _, score in rows]), untrained


def test_out_of_fold_scores_meet_the_baselines_of_their_split(rated):
    folder, ratings, scores, untrained = rated
    words = ["evaluate", "--study", folder, "--predictions", folder / "mine.csv", "--split", "louo"]
    printed = CliRunner().invoke(app, [*map(str, words), "--compare", "outside", "mean", "--json"])
    truth = np.array(list(ratings.targets.values())).reshape(5, 3)
    others = (truth.sum() - truth.sum(axis=1, keepdims=True)) / 12
    errors = [np.abs(guess - truth).mean(axis=1) for guess in (scores.reshape(5, 3), others)]
    for rows in (untrained, json.loads(printed.stdout)):
        assert [row["metric"] for row in rows] == ["mae", "mse", "kappa", "auroc", "spearman"]
        assert_is_t_test(rows[0], *errors)
    rows = surg.evaluate_runs(folder, predictions=folder / "mine.csv", split="louo").to_json()
    tested = {row["head"]: row["folds"] for row in rows if row["part"] == "test"}
    assert tested == {"mean": 5, "duration": 5, "outside": 5}


def test_a_file_of_other_folds_is_refused(rated):
    folder, ratings, *_ = rated
    first, second, *_ = RunStore(folder).split("skill", "louo").folds
    for column, cells, message in [
        ("fold", (2, 1), "in fold 2, which does not test it"),
        ("split", ("loso", "loso"), "names loso, and not louo"),
    ]:
        rows = [[first.test[0], cells[0], 3], [second.test[0], cells[1], 3]]
        write_csv(folder / "other.csv", ["video", column, *ratings.dimensions], rows)
        with pytest.raises(surg.SurgError, match=message):
            surg.evaluate_runs(folder, predictions=folder / "other.csv", split="louo")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compare": "ab"}, "takes two names"),
        ({"compare": ("mean", 1)}, "must be a list"),
        ({"split": "luo"}, "Did you mean 'louo'"),
    ],
)
def test_wrong_options_are_explained(rated, options, message):
    with pytest.raises(surg.SurgError, match=message):
        surg.evaluate_runs(rated[0], **options)
