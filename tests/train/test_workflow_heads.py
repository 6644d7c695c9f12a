import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
from support.caches import fill_cache
from support.datasets import planted_features
from support.runs import saved_runs, tensors
from support.workflow_heads import (
    QUICK,
    change_settings,
    held_out_map,
    planted_study,
    runs_of,
    scores_of,
)

from surg.errors import SurgError
from surg.heads.workflow import frozen, readout
from surg.runs.exposure import exposure, leak
from surg.study.model import Fold
from surg.train.heads import train_heads
from surg.workspace import load_study


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = planted_study(tmp_path_factory.mktemp("planted"))
    train_heads(folder, device="cpu")
    return folder


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "study")


def add_backbone(folder, name, change=lambda features: features):
    features, _ = planted_features(load_study(folder)[0].labels, seed=1)
    fill_cache(folder, change(features), name, "labelled")


def test_default_heads_learn_a_planted_signal(trained):
    runs = {run.model.head: run for run in saved_runs(trained)}
    assert set(runs) == {"gcn", "linear", "zero-shot", "prevalence"}
    assert held_out_map(trained, runs.pop("prevalence")) == {"cvs": 0.5, "triplet": 0.5}
    for run in runs.values():
        assert min(held_out_map(trained, run).values()) > 0.85, run.model.head
    model = runs["gcn"].model
    assert (model.loss, model.labels, model.checkpoint) == ("hill", "partial", "map")


@pytest.mark.parametrize("head", ["gcn", "linear", "zero-shot"])
def test_saved_weights_give_the_saved_predictions(trained, head):
    (run,) = runs_of(trained, head)
    cached = load_study(trained)[1].features("clip")
    features = np.concatenate([cached[video] for video in run.videos["test"]])
    again = readout.logits(tensors(trained, run, "weights"), features)
    np.testing.assert_allclose(again, scores_of(trained, run), atol=1e-4)


def test_prevalence_counts_a_label_on_its_own_tasks_frames(trained):
    (run,) = runs_of(trained, "prevalence")
    shares = 1 / (1 + np.exp(-scores_of(trained, run)[0]))
    np.testing.assert_allclose(shares[[0, 3, 3 + 7]], [0.5, 0.5 / 33, 0.5], rtol=1e-5)


def test_a_second_run_trains_nothing_and_imports_no_torch(trained):
    code = (
        "import sys; from surg.train.heads import train_heads; print(train_heads(sys.argv[1]));"
        "assert not {'torch', 'av', 'open_clip', 'transformers'} & set(sys.modules)"
    )
    said = subprocess.run([sys.executable, "-c", code, trained], capture_output=True, check=True)
    assert said.stdout.count(b"1 up to date") == 4


def test_losses_labels_seeds_and_checkpoints_make_a_grid(folder):
    criteria = ["map", "partial-loss", "single-loss"]
    asked = {"losses": ["splc", "wan", "masked"], "labels": ["single"], "checkpoints": criteria}
    train_heads(folder, heads=["no-gcn"], seeds=2, epochs=3, device="cpu", **asked)
    runs = runs_of(folder, "no-gcn")
    assert len({(run.model, run.seed) for run in runs}) == 18
    for run in runs:
        # Training frames hold 88 positives, and 44 of the frames have any.
        assert run.details.dropped_positives == 0.5
        curve = run.curves[run.model.checkpoint]
        best = max(curve) if run.model.checkpoint == "map" else min(curve)
        assert curve[run.details.best_epoch - 1] == best
    assert not np.array_equal(scores_of(folder, runs[0]), scores_of(folder, runs[1]))


def test_the_test_part_changes_nothing_that_is_learned(folder):
    (before,) = runs_of(folder, "gcn")
    weights = tensors(folder, before, "weights")
    features, _ = planted_features(load_study(folder)[0].labels)
    features |= {video: 7 - features[video] for video in before.videos["test"]}
    fill_cache(folder, features, "clip", "labelled")
    assert "gcn (clip, hill): 1 trained" in str(train_heads(folder, heads=["gcn"], device="cpu"))
    for name, tensor in tensors(folder, runs_of(folder, "gcn")[0], "weights").items():
        np.testing.assert_array_equal(tensor, weights[name])


def test_a_row_never_mixes_recipes(folder):
    train_heads(folder, heads=["gcn"], seeds=2, device="cpu")
    change_settings(folder, '[gcn]\nrecipe = "paper"\nepochs = 2')
    train_heads(folder, heads=["gcn"], device="cpu")
    (run,) = runs_of(folder, "gcn")
    assert run.recipe["learning_rate"] == 1e-5 and len(run.curves["averaged_map"]) == 2


def test_a_backbone_without_prompts_gets_the_linear_head(folder):
    add_backbone(folder, "dinov2")
    assert all(problem.notice for problem in train_heads(folder, device="cpu").problems)
    heads = [r.model.head for r in saved_runs(folder) if r.model.backbone == "dinov2"]
    assert heads == ["linear"]
    result = train_heads(folder, heads=["gcn"], backbones=["dinov2"])
    assert any("no embeddings of the prompts" in str(p) and not p.notice for p in result.problems)


def test_missing_features_and_reworded_prompts_are_named(folder):
    add_backbone(folder, "dinov2", lambda features: {**features, "VID02": features["VID02"][1:]})
    change_settings(folder, QUICK + '[workflow.prompts.cvs]\ncystic_plate = "a bare liver bed"')
    errors = [str(p) for p in train_heads(folder, device="cpu").problems if not p.notice]
    assert len(errors) == 2 and "a bare liver bed" in errors[0] and "VID02" in errors[1]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"heads": ["gnc"]}, "Did you mean 'gcn'"),
        ({"heads": ["finetuned"]}, "surg finetune"),
        ({"losses": ["hil"]}, "Did you mean 'hill'"),
        ({"folds": [2]}, "fold"),
        ({"backbones": ["dinov2"]}, "surg extract --backbone"),
    ],
)
def test_bad_requests_say_what_to_do(trained, asked, message):
    with pytest.raises(SurgError, match=message):
        train_heads(trained, **asked)


def test_an_encoder_is_never_scored_on_what_it_has_seen(trained):
    study, cache = load_study(trained)
    own = Fold(1, ("VID01", "VID02"), ("VID08",), ("VID06",))
    seen = exposure(study.labels, cache, own, {})

    def why(train, val, test, history=seen):
        return leak(study.labels, cache, Fold(1, (train,), (val,), (test,)), history)

    assert why("VID01", "VID08", "VID06") is None
    assert "test surgeries" in why("VID01", "VID06", "VID02")
    assert "test surgeries" in why("VID01", "VID06", "VID08")
    assert "validation surgeries" in why("VID01", "VID02", "VID06")
    for kind in ("surgeries", "videos"):  # either of them is enough
        assert why("VID01", "VID06", "VID02", {"train": {kind: seen["train"][kind]}})
    twice = exposure(study.labels, cache, Fold(1, ("VID06",), ("VID08",), ()), seen)
    assert why("VID06", "VID08", "VID01", twice)


def test_a_killed_retraining_leaves_no_row_of_old_and_new_runs(folder, monkeypatch):
    train_heads(folder, heads=["linear"], seeds=2, device="cpu")
    linear = frozen.linear

    def killed(job):
        if job.seed:
            raise KeyboardInterrupt
        return linear(job)

    monkeypatch.setattr(frozen, "linear", killed)
    with pytest.raises(KeyboardInterrupt):
        train_heads(folder, heads=["linear"], seeds=2, epochs=1, device="cpu")
    assert [run.epochs for run in runs_of(folder, "linear")] == [1]


def test_commands_that_retrain_other_folds_at_once_keep_each_others_runs(folder, monkeypatch):
    train = partial(train_heads, folder, heads=["linear"], split="surgery", device="cpu")
    train(folds=[1, 2], epochs=1)
    linear = frozen.linear

    def overtaken(job):
        if job.fold.number == 1:
            train(folds=[2], epochs=2)
        return linear(job)

    monkeypatch.setattr(frozen, "linear", overtaken)
    assert f"The runs are in {folder / 'runs'}" in str(train(folds=[1], epochs=2))
    runs = [run for run in runs_of(folder, "linear") if run.model.split == "surgery"]
    assert [(run.fold, run.epochs) for run in runs] == [(1, 2), (2, 2)]
