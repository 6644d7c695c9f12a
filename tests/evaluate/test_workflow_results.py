"""From saved runs, or an outside model's file, to result rows, tables and the report."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import average_precision_score
from support import datasets as made
from support.caches import fill_cache

from surg.commands.evaluate import evaluate_runs
from surg.errors import SurgError
from surg.metrics.workflow import phase_f1, triplet_ap
from surg.runs.run import Details, Model, Run
from surg.runs.store import RunStore
from surg.study import open_study
from surg.study.model import Fold
from surg.study.tables import write_csv
from surg.study.workflow.official import TEST_SETS
from surg.study.workflow.splits import workflow_folds


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    made.write_cholec80(root / "c80", videos=(3, 41, 53, 54))
    made.write_endoscapes(root / "endo", train=(5,), test=range(162, 167), steps=4)
    made.write_cholect50(root / "t50", videos=(1, 8, 6, 10, 14, 32, 42))
    return root


@pytest.fixture
def study(data, tmp_path):
    study = open_study(made.write_study(tmp_path, data))
    fill_cache(tmp_path, videos=study.videos.values())
    return study


def noisy_scores(study, seed):
    rng = np.random.default_rng(seed)
    return {
        video: (rows.positives + rng.normal(0, 0.7, rows.positives.shape)).astype("float32")
        for video, rows in study.labels.videos.items()
    }


def save_run(
    study,
    fold,
    scores,
    seed=0,
    split="paper",
    head="gcn",
    labels="partial",
    loss="hill",
    weights=None,
    **details,
):
    model = Model("workflow", head, split, "clip", "labelled", None, loss, labels, "map")
    store, videos = RunStore(study.root), fold.parts()
    inputs = store.fingerprints.of(model, ["labels"])
    predictions = {
        f"{p}/scores": np.concatenate([scores[v] for v in videos[p]]) for p in ("val", "test")
    }
    curves = {"train_loss": [3, 2, 1], "map": [0.1, 0.3, 0.2]}
    run = Run(model, fold.number, seed, videos, inputs, {}, epochs=3, curves=curves)
    run = replace(run, details=Details(**details))
    return store.path(store.publish(run, predictions, weights or {}))


def official(study, videos, scores):
    """Each task's headline figure, from the public functions on its own frames and columns."""

    def arrays(prefix, columns):
        chosen = [video for video in videos if video.startswith(prefix)]
        truth = np.concatenate([study.labels.videos[v].positives[:, columns] for v in chosen])
        ids = np.concatenate([[v] * len(scores[v]) for v in chosen])
        return truth, np.concatenate([scores[v][:, columns] for v in chosen]), ids

    truth, logits, ids = arrays("video", slice(7))
    return {
        "phase": phase_f1(truth.argmax(1), logits.argmax(1), ids),
        "cvs": average_precision_score(*arrays("endo", slice(7, 10))[:2]),
        "triplet": triplet_ap(*arrays("VID", slice(10, 110)))["ap_ivt"],
    }


def scored(study, **options):
    rows = evaluate_runs(study.root, **options).to_json()
    return {row["task"]: row for row in rows if row["part"] == "test"}


def headlines(rows):
    return {task: list(row["metrics"].values())[-1] for task, row in rows.items()}


def test_rows_average_the_official_metrics_over_seeds(study):
    (fold,) = workflow_folds(study)[1]
    each = []
    for seed in range(2):
        save_run(study, fold, scores := noisy_scores(study, seed), seed)
        each.append(official(study, fold.test, scores))
    rows = scored(study)
    assert headlines(rows) == pytest.approx({t: (each[0][t] + each[1][t]) / 2 for t in each[0]})
    assert [row["n"] for row in rows.values()] == [14, 20, 40]
    assert rows["triplet"]["sampler"] is rows["triplet"]["setting"] is None
    assert rows["triplet"]["classes"]["ap_ivt"] == len(made.TRIPLETS)
    assert rows["cvs"]["spread"]["map"] == pytest.approx(
        abs(each[0]["cvs"] - each[1]["cvs"]) / 2**0.5
    )
    assert list(rows["phase"]["metrics"]) == ["accuracy", "edit", "f1_10", "f1_25", "f1_50", "f1"]
    assert rows["phase"]["other_metrics"] == {"accuracy": rows["phase"]["metrics"]["accuracy"]}
    assert rows["phase"]["intervals"]["f1"] is None  # two surgeries
    for task, metric in [("cvs", "map"), ("triplet", "ap_ivt")]:
        low, high = rows[task]["intervals"][metric]
        assert low < rows[task]["metrics"][metric] < high


def test_surgeries_left_out_in_turn_are_scored_as_one_test_set(study):
    folds = workflow_folds(study, "surgery")[1]
    joined, each = noisy_scores(study, 99), []
    for fold in folds:
        save_run(study, fold, scores := noisy_scores(study, fold.number), split="surgery")
        joined |= {video: scores[video] for video in fold.test}
        each.append(official(study, fold.test, scores)["cvs"])
    rows = scored(study)
    assert headlines(rows)["triplet"] == pytest.approx(
        official(study, list(joined), joined)["triplet"]
    )
    assert headlines(rows)["cvs"] == pytest.approx(np.mean(each))  # the same frames in every fold
    assert (rows["triplet"]["folds"], rows["triplet"]["surgeries"]) == (7, 7)


def test_a_fold_with_more_seeds_does_not_outweigh_the_others(study):
    folds = workflow_folds(study, "surgery")[1]
    for fold in folds:
        save_run(study, fold, noisy_scores(study, fold.number), split="surgery")
    even = scored(study)
    save_run(study, folds[0], noisy_scores(study, 50), seed=1, split="surgery")
    assert scored(study) == even
    assert any("only some folds" in str(p) for p in evaluate_runs(study.root).problems)


def test_rows_of_different_folds_are_flagged(study):
    first, second, *_ = workflow_folds(study, "surgery")[1]
    save_run(study, first, noisy_scores(study, 0), split="surgery")
    save_run(study, second, noisy_scores(study, 0), split="surgery", head="no-gcn")
    names = [row[0] for row in evaluate_runs(study.root).tables[0].rows]
    assert names == ["gcn (hill, partial)", "no-gcn (hill, partial), on other folds"]


def test_runs_of_an_earlier_draw_of_the_split_are_left_out(study):
    (fold,) = workflow_folds(study)[1]
    earlier = Fold(1, (*fold.train, fold.test[0]), fold.val, fold.test[1:])
    save_run(study, earlier, noisy_scores(study, 0), head="no-gcn")
    with pytest.raises(SurgError, match=r"no-gcn \(clip, hill\).*the split changed"):
        evaluate_runs(study.root)
    save_run(study, fold, noisy_scores(study, 0))
    result = evaluate_runs(study.root)
    assert {row["head"] for row in result.to_json()} == {"gcn"}
    assert any("the split changed" in str(p) and p.notice for p in result.problems)


def test_a_task_specific_model_scores_only_its_task(study):
    save_run(study, workflow_folds(study)[1][0], noisy_scores(study, 0), tasks=["cvs"])
    assert list(scored(study)) == ["cvs"]


def test_a_run_that_trained_on_a_test_surgery_is_refused(study):
    save_run(study, Fold(1, ("VID06",), ("VID08",), ("VID06",)), noisy_scores(study, 0))
    with pytest.raises(SurgError, match="1 of 1 runs are out of date"):
        evaluate_runs(study.root)


def test_runs_are_refused_once_their_split_turns_out_to_leak(tmp_path):
    made.write_cholect50(tmp_path / "t50")
    study = open_study(made.write_study(tmp_path, "t50"))
    save_run(study, workflow_folds(study)[1][0], noisy_scores(study, 0))
    assert scored(study)
    shutil.copytree(
        tmp_path / "t50/videos/VID06", tmp_path / "t50/videos/VID01", dirs_exist_ok=True
    )
    with pytest.raises(SurgError, match=r"is on both sides.*VID06 in the test part"):
        evaluate_runs(study.root)


def test_a_users_sequence_head_stands_with_the_temporal_heads_on_every_task(study):
    (fold,), scores = workflow_folds(study)[1], noisy_scores(study, 0)
    save_run(study, fold, scores, head="temporal-by-name-alone")
    for loss in ("hill", "my_loss"):
        save_run(study, fold, scores, head="gru", loss=loss, temporal=True)
    save_run(study, fold, scores, head="temporal-causal", tasks=["phase"], temporal=True)
    tables = {
        t.title.split(",")[0]: [r[0] for r in t.rows] for t in evaluate_runs(study.root).tables
    }
    mine = ["gru (hill, partial)", "gru (my_loss, partial)"]
    assert tables == {
        "Phases": ["temporal-by-name-alone (hill, partial)"],
        "Critical View of Safety": ["temporal-by-name-alone (hill, partial)"],
        "Action triplets": ["temporal-by-name-alone (hill, partial)"],
        "Phases with a temporal head": [*mine, "temporal-causal (partial)"],
        "Critical View of Safety with a temporal head": mine,
        "Action triplets with a temporal head": mine,
        "Losses and label set-ups with a temporal head": mine,
    }


def test_a_damaged_label_graph_is_an_error_and_is_not_drawn(study):
    weights = {"adjacency": np.ones((110, 110))}
    run = save_run(study, workflow_folds(study)[1][0], noisy_scores(study, 0), weights=weights)
    damaged = run / "weights.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-8] + bytes(8))
    result = evaluate_runs(study.root, report=True)
    (error,) = [problem for problem in result.problems if not problem.notice]
    assert f"{damaged} is damaged" in error.message and result.rows
    assert "Label graph" not in (study.root / "report.html").read_text(encoding="utf-8")


def test_the_report_has_its_tables_and_pictures(study):
    (fold,), scores = workflow_folds(study)[1], noisy_scores(study, 0)
    graph = np.random.default_rng(0).random((110, 110))
    save_run(
        study, fold, scores, labels="single", weights={"adjacency": graph}, dropped_positives=0.234
    )
    save_run(study, fold, scores, head="temporal-causal", tasks=["phase"], temporal=True)
    result = evaluate_runs(study.root, report=True, anonymise=True)
    assert [table.title.split(",")[0] for table in result.tables] == [
        "Phases", "Phases with a temporal head", "Critical View of Safety", "Action triplets",
        "Losses and label set-ups",
    ]  # fmt: skip
    page = (study.root / "report-anonymised.html").read_text(encoding="utf-8")
    for text in ["clip, frozen", "23.4", "<small>Predicted", "AP per class", "Label graph"]:
        assert text in page
    assert "Training loss of gcn." in page and "Validation mAP of temporal-causal." in page
    counts = [int(row.sum()) for rows in study.labels.videos.values() for row in rows.positives]
    assert f"would drop {sum(n - 1 for n in counts if n) / sum(counts):.1%}" in page
    assert not re.search("VID06|video53|Rendezvous", page)


def test_cited_rows_stand_beside_the_full_official_test_set_only(study, monkeypatch):
    save_run(study, workflow_folds(study)[1][0], noisy_scores(study, 0))
    monkeypatch.setitem(TEST_SETS, "triplet", ("CholecT50", 5, 40))
    result = evaluate_runs(study.root)
    cited = [{row[0]: row[-1].value for row in t.rows if row[1] == "cited"} for t in result.tables]
    assert cited[:2] == [{}, {}]
    assert cited[2]["Rendezvous"] == 29.9 and "ResNet50-MoCo v2" not in cited[2]
    assert {row["head"] for row in result.to_json()} == {"gcn"}


def outside_rows(study, scores):
    """Phases by name, CVS by label, triplets by number; blank where a task has no labels."""
    names = study.labels.names
    header = ["video", "frame", "phase", *(f"cvs_{name}" for name in names[7:10])]
    rows = [
        [video, number, names[row[:7].argmax()] if video.startswith("video") else None, *row[7:]]
        for video, rows in study.labels.videos.items()
        for number, row in zip(rows.numbers, scores[video], strict=True)
    ]
    return header + [f"triplet_{n}" for n in range(100)], rows[::-1]


def test_outside_predictions_get_the_same_metrics(study):
    scores = noisy_scores(study, 0)
    expected = official(study, workflow_folds(study)[1][0].test, scores)
    write_csv(study.root / "p.csv", *outside_rows(study, scores))
    assert headlines(scored(study, predictions=study.root / "p.csv")) == pytest.approx(expected)
    videos = study.labels.videos
    np.savez(
        study.root / "p.npz",
        video=np.concatenate([[video] * len(rows.numbers) for video, rows in videos.items()]),
        frame=np.concatenate([rows.numbers for rows in videos.values()]),
        triplet=np.concatenate([scores[video][:, 10:] for video in videos]),
    )
    rows = scored(study, predictions=study.root / "p.npz")
    assert headlines(rows) == pytest.approx({"triplet": expected["triplet"]})


def test_out_of_fold_predictions_are_scored_on_every_fold_beside_the_saved_runs(study):
    scores, path = noisy_scores(study, 0), study.root / "p.csv"
    write_csv(path, *outside_rows(study, scores))
    for fold in workflow_folds(study, "surgery")[1]:
        save_run(study, fold, scores, split="surgery")
    result = evaluate_runs(
        study.root, predictions=path, split="surgery", compare=("outside", "gcn")
    )
    rows = {r.model.head: r for r in result.rows if (r.task, r.part) == ("triplet", "test")}
    assert {head: row.folds for head, row in rows.items()} == dict.fromkeys(
        ["prevalence", "outside", "gcn"], 7
    )
    expected = official(study, list(scores), scores)["triplet"]
    assert rows["outside"].metrics["ap_ivt"].value == pytest.approx(expected)
    differences = result.to_json()
    assert {row["task"] for row in differences} == {"phase", "cvs", "triplet"}
    assert [row["difference"] for row in differences] == pytest.approx([0] * len(differences))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda header, rows: (header, rows[1:]), "no 'phase' prediction .* of video54: 150"),
        (lambda header, rows: (header, rows + rows[:1]), "frame 150 of video54 twice"),
        (lambda header, rows: ([*header[:-1], "x"], rows), "one column named 'triplet_99'"),
        (lambda header, rows: (header, [[*rows[0][:-1], "high"]]), "row 2.*'high' is not a number"),
        (
            lambda header, rows: (header, [r for r in rows if r[0] == "VID01"]),
            "no prediction for a",
        ),
    ],
)
def test_faulty_outside_predictions_are_explained(study, change, message):
    write_csv(study.root / "p.csv", *change(*outside_rows(study, noisy_scores(study, 0))))
    with pytest.raises(SurgError, match=message):
        evaluate_runs(study.root, predictions=study.root / "p.csv")


def test_pickled_arrays_are_not_loaded(study):
    np.savez(study.root / "p.npz", video=np.array(["VID06"], object), frame=[0])
    with pytest.raises(SurgError, match="of strings, not objects"):
        evaluate_runs(study.root, predictions=study.root / "p.npz")
