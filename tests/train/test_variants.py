"""`--set` and `--task`, on synthetic studies."""

import shutil

import numpy as np
import pytest
from support.planted import plant_study
from support.runs import saved_runs, tensors
from support.workflow_heads import QUICK, change_settings, planted_study, runs_of, scores_of
from torch import nn

import surg
from surg.errors import SurgError
from surg.evaluate.skill.results import score_runs
from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Inputs
from surg.heads.variants import read_sweep
from surg.prediction import timeline_model
from surg.prediction.choice import Wanted
from surg.prediction.skill_model import choose_skill_model
from surg.prediction.timeline_model import choose_timeline_model
from surg.runs.store import RunStore
from surg.workspace import load_study


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    return planted_study(tmp_path_factory.mktemp("planted"))


@pytest.fixture
def folder(planted, tmp_path):
    return shutil.copytree(planted, tmp_path / "study")


def mlp(width, outputs, hidden=8):
    return nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, outputs))


def replayed(folder, head):
    """The run that `predict` chooses, and what it then gives for that run's test videos."""
    store = RunStore(folder)
    catalogue = Catalogue(store.study)
    model = choose_timeline_model(store, catalogue, Wanted(*catalogue.add_heads([head])))
    (run,) = model.runs
    inputs = Inputs(store.cache, run.videos["test"], (), "clip", labels=store.study.labels)
    return run, model.predictor.apply(inputs)


@pytest.mark.parametrize(
    ("given", "values"),
    [
        ("a.b=1e-3,5e-3", [0.001, 0.005]),
        ([" a.b = cosine, constant"], ["cosine", "constant"]),
        (["a.b=[1,2],[3]", "a.b=true"], [[1, 2], [3], True]),
        ({"a.b": np.arange(2)}, [0, 1]),
        ({"a.b": "sum"}, ["sum"]),
    ],
)
def test_values_are_read_as_they_are_typed(given, values):
    assert read_sweep(given) == {"a.b": values}


def test_variants_stay_side_by_side_and_the_best_on_validation_predicts(folder):
    surg.train_heads(folder, heads=["gcn"], device="cpu")
    sweep = ["gcn.learning_rate=1e-9,0.02", "gcn.epochs=2"]
    assert not surg.train_heads(folder, set=sweep, device="cpu").problems
    again = surg.train_heads(folder, set={"gcn.epochs": 2.0, "gcn.learning_rate": [0.02]})
    assert not any(tally.trained for tally in again.tallies.values())

    runs = runs_of(folder, "gcn")
    recipes = {(run.recipe["learning_rate"], run.epochs, run.recipe["batch_size"]) for run in runs}
    assert recipes == {(0.01, 6, 16), (1e-9, 2, 16), (0.02, 2, 16)}
    evaluation = surg.evaluate_runs(folder)
    sets = [row["set"] for row in evaluation.to_json() if row["head"] == "gcn"]
    assert {} in sets and {"gcn.epochs": 2, "gcn.learning_rate": 1e-9} in sets
    assert not any("was trained" in str(problem) for problem in evaluation.problems)
    assert replayed(folder, "gcn")[0].recipe["learning_rate"] != 1e-9
    assert "1 runs" in str(surg.remove_runs(folder, "gcn.learning_rate=2e-2"))
    found = surg.open_study(folder).predictions("gcn.learning_rate=0.000000001")
    assert found.model.set["gcn.learning_rate"] == 1e-9


def test_prediction_takes_the_variant_that_the_tables_chose(folder, monkeypatch):
    sweep = {"gcn.learning_rate": [1e-9, 0.02], "gcn.epochs": 2}
    surg.train_heads(folder, set=sweep, tasks="cvs", device="cpu")
    # The figure that ranks whole models may prefer another variant, as mAP and F1 often do.
    monkeypatch.setattr(
        timeline_model, "validation_map", lambda runs: -runs[0].details.validation_map["cvs"]
    )
    rows = [r for r in surg.evaluate_runs(folder).to_json() if r["part"] == "val" and r["set"]]
    best = max(rows, key=lambda row: row["metrics"]["map"])
    assert len(rows) == 2 and replayed(folder, "gcn")[0].model.set == best["set"]


def test_a_variant_of_a_users_module_is_built_again_for_prediction(folder):
    head = surg.head_from_module("mlp", mlp, input="frames", epochs=1)
    surg.train_heads(folder, heads=[head], set="mlp.hidden=3", device="cpu")
    run, logits = replayed(folder, head)
    assert (3, 32) in [weight.shape for weight in tensors(folder, run, "weights").values()]
    np.testing.assert_allclose(logits, scores_of(folder, run), atol=1e-5)


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ("gcn.learning_rat=1", "Did you mean 'learning_rate'"),
        ("gcn.epochs=1,0", "epochs = 0"),
        ("gcn.epochs=", "a setting and its values"),
        ("epochs=1", "a setting and its values"),
        ("paper.epochs=1", "Begin it with one of: gcn, linear, temporal"),
        ({"gcn.epochs": object()}, "a number, a text or a list"),
    ],
)
def test_a_wrong_setting_stops_before_anything_is_trained(planted, sweep, message):
    with pytest.raises(SurgError, match=message):
        surg.train_heads(planted, set=sweep)
    assert not saved_runs(planted)


def test_a_changed_recipe_says_what_became_of_the_earlier_results(folder):
    surg.train_heads(folder, heads=["linear"], device="cpu")
    change_settings(folder, QUICK.replace("[linear]\nepochs = 6", "[linear]\nepochs = 1"))
    result = surg.train_heads(folder, heads=["linear"], device="cpu")
    assert "1 trained, 1 in place of another recipe's" in str(result)
    said = " ".join(map(str, result.problems))
    assert "epochs = 6, which is now 1" in said and "superseded" in said and "--set" in said


@pytest.mark.parametrize("head", ["gcn", "linear", "zero-shot"])
def test_a_task_is_learned_alone_and_predicted_in_its_own_columns(folder, head):
    surg.train_heads(folder, heads=[head], tasks=["cvs"], device="cpu")
    rows = [row for row in surg.evaluate_runs(folder).to_json() if row["head"] == head]
    assert {row["task"] for row in rows} == {"cvs"}
    run, logits = replayed(folder, head)
    labels = load_study(folder)[0].labels
    labelled = np.concatenate([labels.videos[v].observed[:, 0] for v in run.videos["test"]])
    cvs = np.ix_(labelled, labels.task("cvs").columns)
    assert labelled.any() and not labelled.all()
    np.testing.assert_allclose(logits[cvs], scores_of(folder, run)[cvs], atol=1e-4)


def test_a_skill_variant_is_chosen_on_validation_and_counts_against_the_verdict(tmp_path):
    plant_study(tmp_path, trainees=6, attempts=3, comments=False, epochs=12)

    def train(rates):
        surg.train_heads(tmp_path, set={"paper.learning_rate": rates}, split="louo", device="cpu")

    def p_value():
        store = RunStore(tmp_path)
        standings = score_runs(store, store.runs).verdict.standings
        (standing,) = [s for s in standings if s.model.set == {"paper.learning_rate": 0.03}]
        return standing.over_constant.p

    train([0.03])
    alone = p_value()
    train([1e-9])
    assert alone < 0.5 and p_value() == pytest.approx(2 * alone)

    rows = [r for r in surg.evaluate_runs(tmp_path).to_json() if r["part"] == "val" and r["set"]]
    errors = {row["set"]["paper.learning_rate"]: row["metrics"]["mse"] for row in rows}
    listed = [row for row in surg.list_runs(tmp_path).to_json() if row["split"] == "louo"]
    assert errors == pytest.approx(
        {row["set"]["paper.learning_rate"]: row["validation"] for row in listed if row["set"]}
    )
    store = RunStore(tmp_path)
    chosen = choose_skill_model(store, Catalogue(store.study), Wanted("paper")).model
    assert chosen.method.recipe["learning_rate"] == min(errors, key=errors.get)
