"""Every released format opens whole. The archives are synthetic; `make.py` wrote them."""

import json
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.runs import saved_runs, tensors
from support.studies import quarters
from support.videos import write_video

import surg
from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Inputs
from surg.heads.registry import HEADS
from surg.prediction.choice import Wanted
from surg.prediction.timeline_model import choose_timeline_model
from surg.runs.store import RunStore

ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))


@pytest.fixture(
    params=product(ARCHIVES, ["skill", "workflow"]), ids=lambda p: f"{p[0].stem}-{p[1]}"
)
def study(request, tmp_path):
    archive, kind = request.param
    shutil.unpack_archive(archive, tmp_path)
    return tmp_path / kind


def expected(study, key):
    return json.loads((study / "expected.json").read_text())[key]


def features(cache):
    return {video: a.tolist() for video, a in surg.open_cache(cache).features("quarters").items()}


def test_the_cache_and_its_export_hold_the_same_features(study, tmp_path):
    assert not surg.verify_cache(study / "cache").problems
    assert features(study / "cache") == expected(study, "features")
    surg.import_cache(tmp_path / "imported", study / "export.h5")
    assert features(tmp_path / "imported") == expected(study, "features")


def test_the_runs_are_current_and_score_the_same(study):
    def metrics(rows):
        names = ("task", "head", "setting", "split", "part")
        return {
            (*(row[name] for name in names), metric): value
            for row in rows
            for metric, value in row["metrics"].items()
        }

    then, now = metrics(expected(study, "rows")), metrics(surg.evaluate_runs(study).to_json())
    assert then and {key: now[key] for key in then} == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.stem)
def test_the_saved_model_is_current(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    surg.save_model(tmp_path / "model.safetensors", tmp_path / "skill")
    assert (tmp_path / "model.safetensors").stat().st_size


WITH_EVERY_HEAD = [path for path in ARCHIVES if path.stem != "format-1"]


@pytest.fixture(params=WITH_EVERY_HEAD, ids=lambda path: path.stem)
def studies(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(ARCHIVES[0].with_name("format-1-every-head.zip"), tmp_path)
    return tmp_path


def train(study):
    result = surg.train_heads(study, **expected(study, "training"), device="cpu")
    return {model.head for model, tally in result.tallies.items() if tally.trained}


def test_a_model_file_gives_its_scores(studies, tmp_path_factory):
    study, empty = studies / "skill", tmp_path_factory.mktemp("empty")
    model = study / "model.safetensors"
    (found,) = surg.predict(study / "new.mp4", empty, model=model, weights=quarters()).to_json()
    assert found["scores"]["flow"] == pytest.approx(expected(study, "scores")["flow"], abs=1e-3)


@pytest.mark.parametrize("kind", ["skill", "workflow"])
def test_a_head_of_the_same_version_is_up_to_date_and_would_predict_the_same(
    studies, kind, monkeypatch
):
    """If this fails because a head was changed on purpose, raise that head's `version`."""
    monkeypatch.setattr("surg.loop.engine.fast_bfloat16", lambda _: False)  # as they were made
    study = studies / kind
    runs = saved_runs(study)
    same = [run for run in runs if run.code["head"] == HEADS[run.model.head].version]
    then = [tensors(study, run) for run in same]
    assert same and train(study).isdisjoint(run.model.head for run in same)
    shutil.rmtree(study / "runs")
    train(study)
    for run, scores in zip(same, then, strict=True):
        for name, found in tensors(study, run).items():
            np.testing.assert_allclose(found, scores[name], atol=2e-3, err_msg=run.place)


@pytest.mark.parametrize("head", ["temporal-causal", "temporal-offline"])
def test_a_temporal_head_of_an_earlier_version_still_predicts_its_scores(studies, head):
    store = RunStore(studies / "workflow")
    model = choose_timeline_model(store, Catalogue(store.study), Wanted(head))
    (run,) = model.runs
    logits = model.predictor.apply(Inputs(store.cache, run.videos["test"], (), "quarters"))
    np.testing.assert_allclose(logits, store.predictions(run)["test"], atol=1e-4)


def test_training_gives_a_run_of_format_1_checksums_and_a_narrower_key(released):
    study = released / "workflow"
    train(study)
    with (study / "surg.toml").open("a") as settings:
        settings.write('[workflow.prompts.step]\nopen = "a first cut"\n')
    assert "zero-shot" not in (heads := {r["head"] for r in surg.evaluate_runs(study).to_json()})
    assert {"prevalence", "linear"} <= heads
    (path,) = study.glob("runs/prevalence-*/*/predictions.safetensors")
    path.write_bytes(path.read_bytes()[:-8] + b"damaged!")
    assert f"{path} is damaged" in " ".join(map(str, surg.evaluate_runs(study).problems))


@pytest.mark.parametrize(("old", "new"), [('"v3"', '"nobody"'), ('"seed": 0', '"seed": null')])
def test_an_edited_record_of_format_1_is_called_damaged(released, old, new):
    (path,) = released.glob("skill/runs/mean-*/*/run.json")
    path.write_text(path.read_text().replace(old, new))
    problems = surg.evaluate_runs(released / "skill").problems
    assert f"{path} is damaged" in " ".join(map(str, problems))


def test_zeroed_scores_of_format_1_are_called_damaged(released):
    (path,) = released.glob("skill/runs/mean-*/*/predictions.safetensors")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    problems = surg.evaluate_runs(released / "skill").problems
    assert f"{path} is damaged" in " ".join(map(str, problems))


def test_runs_of_format_1_keep_their_test_surgery_when_videos_are_added(released):
    """That format did not save workflow splits."""
    study = released / "workflow"
    before = saved_runs(study)[0].parts
    added = {f"new{number}": np.ones((8, 12)) for number in range(12)}
    with (study / "labels.csv").open("a") as sheet:
        sheet.writelines(f"{video},0,8,open\n" for video in added)
    for number, video in enumerate(added):
        write_video(study / f"videos/{video}.mp4", count=8, fps=1, seed=number)
    surg.train_heads(study, heads=["prevalence"])
    (run,) = saved_runs(study, head="prevalence")
    assert set(before.test) <= set(run.videos["test"]) and set(before.train) <= set(
        run.videos["train"]
    )
