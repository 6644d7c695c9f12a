"""Data in and out from Python, and the list of runs, on synthetic studies."""

import json
import pickle
import shutil
from inspect import Parameter, Signature, signature
from pathlib import Path

import numpy as np
import pytest
import torch
from support.datasets import planted_features
from support.planted import plant_study
from support.runs import saved_runs, tensors
from support.videos import write_video
from support.workflow_heads import labelled_study
from torch.utils.data import DataLoader
from typer.testing import CliRunner

import surg
from surg.arguments import checked
from surg.cli import app
from surg.errors import SurgError

STEPS = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Its features were added, with nothing extracted."""
    folder = labelled_study(tmp_path_factory.mktemp("added"))
    features, _ = planted_features(surg.open_study(folder).labels)
    assert not surg.open_cache(folder / "cache").add_features("mine", features).problems
    for split in ("paper", "surgery"):
        assert all(problem.notice for problem in surg.train_heads(folder, split=split).problems)
    return folder, features


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained[0], tmp_path / "study")


def timed_study(folder, videos=6):
    """A sheet of labels by time, and no video. Video n turns from `cut` to `sew` after n + 2 s."""
    rows = [f"v{n},0,{n + 2},cut\nv{n},{n + 2},10,sew\n" for n in range(videos)]
    (folder / "labels.csv").write_text("video,start,end,step\n" + "".join(rows))
    (folder / "surg.toml").write_text(STEPS)
    times = np.arange(20) / 2
    return {f"v{n}": np.column_stack([times >= n + 2, times % 1]) for n in range(videos)}


def test_folds_are_those_that_are_trained(trained):
    runs = saved_runs(trained[0], head="linear", split="surgery")
    folds = surg.open_study(trained[0]).folds("surgery")
    assert len(folds) > 1 and folds == sorted((run.parts for run in runs), key=lambda f: f.number)


@pytest.mark.filterwarnings("ignore:.*fork")  # a spawned worker would take seconds to start
def test_a_dataset_has_a_tasks_frames_and_works_in_a_loader(trained):
    folder, features = trained
    study = surg.open_study(folder)
    dataset = study.dataset("mine", part="train", task="cvs")
    videos = [v for v in study.folds()[0].train if study.labels.videos[v].observed[:, 0].any()]
    np.testing.assert_allclose(
        dataset.features, np.concatenate([features[v] for v in videos]), 1e-6
    )
    positives = np.concatenate([study.labels.videos[v].positives[:, :3] for v in videos])
    loader = DataLoader(
        pickle.loads(pickle.dumps(dataset)), 5, num_workers=1, multiprocessing_context="fork"
    )
    np.testing.assert_array_equal(torch.cat([targets for _, targets in loader]), positives)

    every = study.dataset("mine")
    np.testing.assert_array_equal(np.isnan(every.targets[:, 0]), ~np.isin(every.videos, videos))


def test_predictions_come_with_their_videos_folds_and_times(trained):
    folder, _ = trained
    study = surg.open_study(folder)
    found = study.predictions("linear", "surgery", task="triplet")
    assert found.scores.shape == found.targets.shape == (len(found.videos), 100)
    for run in saved_runs(folder, head="linear", split="surgery"):
        if (video := run.videos["test"][0]) in found.videos:
            own, frames = found.videos == video, study.labels.videos[video]
            saved = tensors(folder, run)["test/scores"][: len(frames.numbers), 3:]
            np.testing.assert_array_equal(found.scores[own], saved)
            np.testing.assert_array_equal(found.targets[own], frames.positives[:, 3:])
            np.testing.assert_array_equal(found.times[own], frames.numbers)  # a frame a second
            assert set(found.folds[own]) == {run.fold}
    with pytest.raises(SurgError, match="fit 2 models"):
        study.predictions("linear")


def test_added_features_are_replaced_whole_exported_and_never_predict(folder, trained, tmp_path):
    cache, features = surg.open_cache(folder / "cache"), trained[1]
    cache.add_features("mine", features)
    assert not any(row["outdated"] for row in surg.list_runs(folder).to_json())
    with pytest.raises(SurgError, match="made elsewhere"):
        surg.predict(write_video(tmp_path / "new.mp4"), folder)
    surg.export_cache(folder / "cache", tmp_path / "out.h5")
    surg.import_cache(tmp_path / "other", tmp_path / "out.h5")
    assert surg.open_cache(tmp_path / "other").is_added("mine", "labelled")

    result = cache.add_features("mine", {"VID01": torch.tensor(-features["VID01"])})
    assert list(cache.features("mine")) == ["VID01"] and "Error: 'mine' lacks" in str(result)
    assert "add_features" in str(surg.train_heads(folder))


def test_a_timeline_needs_no_video(tmp_path):
    features = timed_study(tmp_path)
    surg.open_study(tmp_path).cache.add_features("mine", features, rate=2)
    study = surg.open_study(tmp_path)
    study.cache.add_features("twin", features)
    surg.train_heads(tmp_path, heads=["linear"], split="surgery")
    found = study.predictions("linear", "twin")
    np.testing.assert_array_equal(found.times[found.videos == "v1"], np.arange(20) / 2)
    np.testing.assert_array_equal(found.targets[found.videos == "v1", 1], np.arange(20) >= 6)
    assert (found.scores.argmax(1) == found.targets.argmax(1)).all()


def test_a_timeline_must_be_as_long_as_its_video(tmp_path):
    features = timed_study(tmp_path, videos=1)
    write_video(tmp_path / "videos/v0.mp4", count=10, fps=1)
    with pytest.raises(SurgError, match=r"lasts 10\.0 s, but its 20 rows at 1 a second"):
        surg.open_study(tmp_path).cache.add_features("mine", features, rate=1)


def test_added_clips_train_as_extracted_ones_do(tmp_path):
    planted = plant_study(tmp_path, trainees=4, attempts=2, comments=False, epochs=1)
    study = surg.open_study(tmp_path)
    with pytest.raises(SurgError, match="Choose another name"):
        study.cache.add_features("dinov2", planted.features)
    study.cache.add_features("copy", planted.features)
    surg.train_heads(tmp_path, heads=["paper"], split="louo", folds=[1], device="cpu")
    ours, theirs = (study.predictions("paper", name) for name in ("copy", "dinov2"))
    np.testing.assert_array_equal(ours.scores, theirs.scores)
    features, scores = study.dataset("copy", "test", split="louo")[0]
    np.testing.assert_allclose(features, planted.features[ours.videos[0]], 1e-6)
    np.testing.assert_allclose(scores, planted.targets[ours.videos[0]], 1e-6)

    shutil.rmtree(tmp_path / "cache")
    with pytest.raises(SurgError, match="`durations`"):
        study.cache.add_features("copy", planted.features)
    study.cache.add_features("copy", planted.features, durations=dict.fromkeys(planted.features, 9))
    said = str(surg.train_heads(tmp_path, split="louo", folds=[1], device="cpu"))
    assert "paper (copy, uniform): 1 " in said and "Notice: 'auto' reads motion" in said


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda a: {"VID01": a[1:]}, "labelled frames, and 15 rows"),
        (lambda a: {"VID01": a[:, 1:]}, "one width for all"),
        (lambda a: {"VID01": a * np.nan}, "NaN"),
        (lambda a: {"VID01": "a.npy"}, "not an array"),
        (lambda a: {"VID01.mp4": a}, "no video VID01.mp4"),
    ],
)
def test_bad_features_are_named_and_change_nothing(folder, trained, change, message):
    before = sorted((folder / "cache").rglob("*"))
    features = trained[1] | change(trained[1]["VID01"])
    with pytest.raises(SurgError, match=message):
        surg.open_cache(folder / "cache").add_features("other", features)
    assert sorted((folder / "cache").rglob("*")) == before


def test_runs_are_ranked_on_validation_and_removed_only_when_confirmed(folder):
    def runs(*words):
        return CliRunner().invoke(app, ["runs", "--study", str(folder), *words]).output

    rows = json.loads(runs("--json"))
    order = [(row["split"], row["head"]) for row in rows]
    assert order == [(s, head) for s in ("paper", "surgery") for head in ("linear", "prevalence")]
    assert "Add --yes" in runs("--remove", rows[0]["id"]) and rows[0]["id"] in runs()
    runs("--remove", rows[0]["id"], "--remove", "prevalence", "--yes")
    assert {run.model.id for run in saved_runs(folder)} == {rows[2]["id"]}
    assert len(list(folder.glob("runs/*-*"))) == 1
    assert "Nothing to remove" in runs("--remove", "outdated")
    assert "Did you mean 'linear'" in runs("--remove", "linaer")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: surg.train_heads(f, heads=[len]), "head_from_module"),
        (lambda f: surg.train_heads(f, seeds=[0, 1]), "`seeds` must be a whole number"),
        (lambda f: surg.train_heads(f, head="linear"), "Did you mean 'heads'"),
        (lambda f: surg.train_heads(f, "linear"), "too many positional"),
        (lambda f: surg.train_heads(f, folds=np.int64(9)), "no fold 9"),
        (lambda f: surg.train_heads(f, backbones="mien"), "backbone 'mien'"),
        (lambda f: surg.extract_features(f, [torch.nn.Flatten()]), "encoder_from_module"),
        (lambda _: surg.encoder_from_module("a", len, normalisation="half"), "a torch module"),
        (lambda f: surg.evaluate_runs(surg.open_study(f)), "`folder` must be a text or a path"),
        (lambda f: surg.open_study(f).dataset("mine", "validation"), "Choose from: train"),
        (lambda f: surg.open_study(f).predictions(3), "`names` must be a text"),
        (lambda f: surg.evaluate_runs(f, report=f / "mine.html"), "must be True or False"),
    ],
)
def test_a_wrong_argument_is_a_surg_error(trained, call, message):
    with pytest.raises(SurgError, match=message):
        call(trained[0])


class Folder:
    def __fspath__(self):
        return "study"


@pytest.mark.parametrize(
    ("function", "name", "given", "taken"),
    [
        ("train_heads", "folder", Folder(), "study"),
        ("train_heads", "folds", range(1, 3), [1, 2]),
        ("train_heads", "folds", np.arange(1, 3), [1, 2]),
        ("train_heads", "folds", None, ()),
        ("train_heads", "seeds", np.int32(3), 3),
        ("train_heads", "heads", "linear", ["linear"]),
        ("train_heads", "set", {"a.b": range(2)}, {"a.b": range(2)}),
        ("evaluate_runs", "compare", ("a", "b"), ["a", "b"]),
        ("evaluate_runs", "report", np.True_, True),
        ("predict", "videos", map(Path, "ab"), [Path("a"), Path("b")]),
        ("predict", "comments", {"a": ("x", "y"), "b": "z"}, {"a": ["x", "y"], "b": "z"}),
        ("predict", "start", np.float32(1.5), 1.5),
        ("reproduce", "weights", {"clip": Path("w")}, {"clip": Path("w")}),
    ],
)
def test_ordinary_values_reach_the_function_as_plain_ones(function, name, given, taken):
    def echo(value):
        return value

    echo.__signature__ = Signature(
        [
            signature(getattr(surg, function))
            .parameters[name]
            .replace(name="value", kind=Parameter.POSITIONAL_ONLY)
        ]
    )
    assert repr(checked(echo)(given)) == repr(taken)
