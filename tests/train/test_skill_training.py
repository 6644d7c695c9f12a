"""`train_heads` on skill studies that have a sheet and a cache, and nothing else."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.caches import fill_cache
from support.planted import plant_study

from surg.errors import SurgError
from surg.heads.registry import HEADS
from surg.runs.store import RunStore
from surg.train.heads import train_heads

SKILL_HEADS = [head for head in HEADS.values() if head.kind == "skill" and not head.needs_history]
VIDEO_ONLY = {"heads": ["paper"], "settings": ["video"]}


@pytest.fixture
def study(tmp_path):
    return plant_study(tmp_path)


def errors(result):
    return [problem.message for problem in result.problems if not problem.notice]


def trained(result):
    return sum(tally.trained for tally in result.tallies.values())


def held_out_mse(study):
    """By head and setting, over the test parts of the unseen split."""
    targets, squares = study.targets, {}
    for run in study.runs(split="unseen"):
        truth = [targets[video] for video in run.videos["test"]]
        found = (study.tensors(run)["test/scores"] - truth) ** 2
        squares.setdefault((run.model.head, run.model.setting), []).extend(found)
    return {model: np.mean(found) for model, found in squares.items()}


def test_a_planted_signal_is_learned_for_unseen_trainees(tmp_path):
    study = plant_study(tmp_path, trainees=5, attempts=10, epochs=8)
    assert not errors(train_heads(tmp_path, split="louo"))
    mse = held_out_mse(study)
    assert mse.keys() == {(h.name, setting) for h in SKILL_HEADS for setting in h.settings}
    chance = mse.pop(("mean", "video"))
    assert max(mse.values()) < 0.6 * chance


def test_shuffled_labels_score_at_chance(tmp_path):
    study = plant_study(tmp_path, trainees=5, attempts=20, epochs=5)
    donors = np.random.default_rng(0).permutation(100).repeat(3) * 3 + np.tile(range(3), 100)
    scores = [{key: study.rows[at][key] for key in ("Flow", "Handling")} for at in donors]
    study.rows = [row | other for row, other in zip(study.rows, scores, strict=True)]
    study.write_sheet()
    train_heads(tmp_path, split="louo")
    mse = held_out_mse(study)
    assert min(mse.values()) > 0.93 * mse["mean", "video"]


@pytest.mark.parametrize("split", ["trainee", "louo"])
def test_test_labels_change_no_weight(study, split):
    def learned():
        train_heads(study.folder, folds=[2], split=split)
        runs = study.runs()
        return runs[0], [(study.tensors(r, "weights"), study.tensors(r), r.curves) for r in runs]

    def flip(videos):
        for row in study.rows:
            if row["video"] in videos:
                row["Flow"], row["Handling"] = 1 + row["Flow"] % 5, ""
        study.write_sheet()

    run, before = learned()
    assert len(before) == sum(len(head.settings) for head in SKILL_HEADS)
    flip(run.videos["test"])
    again, after = learned()
    assert again.inputs != run.inputs
    np.testing.assert_equal(after, before)

    flip(run.videos["train"][:1])  # the comparison can fail
    for (weights, *_), (old, *_) in zip(learned()[1], before, strict=True):
        assert any(not np.array_equal(weights[name], old[name]) for name in old)


def test_one_fold_is_that_fold_of_a_whole_training(study):
    def files():
        paths = study.folder.glob("runs/*-trainee-*/fold-3-*/*")
        return {path: path.read_bytes() for path in paths}

    train_heads(study.folder, folds=[3], heads=["paper"])
    assert {(run.model.split, run.fold) for run in study.runs()} == {("trainee", 3)}
    alone = files()
    assert len(alone) == 5 * 3  # two settings and three baselines: record, weights, predictions
    shutil.rmtree(study.folder / "runs")
    train_heads(study.folder, heads=["paper"])
    assert files() == alone

    unseen = study.runs(split="unseen", head="paper", setting="comments")
    assert sorted(video for run in unseen for video in run.videos["test"]) == sorted(study.features)


def test_baselines_by_hand(study):
    train_heads(study.folder, folds=[1], heads=["mean"])
    assert {run.model.head for run in study.runs()} == {"mean", "duration", "text-only"}
    [mean], [duration] = study.runs(head="mean"), study.runs(head="duration")
    rows = [[r["Flow"], r["Handling"]] for r in study.rows if r["video"] in mean.videos["train"]]
    for scores in study.tensors(mean)["test/scores"]:
        np.testing.assert_allclose(scores, np.mean(rows, axis=0))
    assert (study.tensors(duration, "weights")["weight"] < 0).all()  # slower is worse


def test_a_leave_out_split_is_tested_on_a_fit_that_has_the_validation_videos_too(study):
    train_heads(study.folder, folds=[1], heads=["mean"], split="louo")
    [run], targets = study.runs(head="mean"), study.targets
    train, val = run.videos["train"], run.videos["val"]
    for part, learned in {"val": train, "test": train + val}.items():
        expected = np.mean([targets[video] for video in learned], axis=0)
        np.testing.assert_allclose(study.tensors(run)[f"{part}/scores"][0], expected)


def test_the_verdict_reuses_equal_folds(study):
    result = train_heads(study.folder, split="louo", **VIDEO_ONLY)
    assert not any(n.trained for model, n in result.tallies.items() if model.split == "unseen")
    asked, unseen = (study.runs(head="paper", split=split) for split in ("louo", "unseen"))
    assert len(asked) == 8
    for one, other in zip(asked, unseen, strict=True):
        np.testing.assert_equal(study.tensors(one), study.tensors(other))


def test_four_trainees_get_no_verdict_and_no_comments_no_comments_setting(tmp_path):
    study = plant_study(tmp_path, trainees=4, comments=False)
    assert not errors(train_heads(tmp_path, split="video", heads=["paper"]))
    assert {(run.model.split, run.model.setting) for run in study.runs()} == {("video", "video")}


def test_only_what_changed_is_trained_again_and_recipes_never_mix(study):
    def train(**options):
        return trained(train_heads(study.folder, **VIDEO_ONLY, **({"folds": [1, 2]} | options)))

    assert train() == 8
    assert train() == 0
    assert train(seeds=2) == 8
    assert train(folds=[2], epochs=1) == 1
    assert [(run.fold, run.seed, run.epochs) for run in study.runs(head="paper")] == [(2, 0, 1)]
    negated = {video: -tokens for video, tokens in study.features.items()}
    fill_cache(study.folder, negated, durations=RunStore(study.folder).fingerprints.durations)
    assert train(folds=[2], epochs=1) == 1


@pytest.mark.parametrize(("finished", "left"), [(0, [(1, 2), (2, 2)]), (1, [(1, 1)])])
def test_an_interrupted_change_of_recipe_leaves_one_recipe(study, monkeypatch, finished, left):
    train_heads(study.folder, folds=[1, 2], **VIDEO_ONLY)
    paper = HEADS["paper"]

    def interrupted(jobs):
        yield from list(paper.fit(jobs))[:finished]
        raise KeyboardInterrupt

    monkeypatch.setitem(HEADS, "paper", replace(paper, fit=interrupted))
    with pytest.raises(KeyboardInterrupt):
        train_heads(study.folder, folds=[1, 2], epochs=1, **VIDEO_ONLY)
    assert [(run.fold, run.epochs) for run in study.runs(head="paper")] == left


def test_a_video_without_features_is_named_and_left_out_of_every_model(study):
    (study.folder / "videos").mkdir()
    (study.folder / "videos/corrupt.mp4").write_bytes(b"not a video")
    study.rows.append(study.rows[0] | {"video": "corrupt", "comment": ""})
    study.write_sheet()
    [message] = errors(train_heads(study.folder, folds=[1], **VIDEO_ONLY))
    assert "1 of the 25" in message and "corrupt" in message
    assert len(study.runs()) == 4
    for run in study.runs():
        assert sorted(v for part in run.videos.values() for v in part) == sorted(study.features)
        assert run.details.left_out == ("corrupt",)


def test_a_trainee_without_features_stops_no_fold_that_they_validate(tmp_path):
    study = plant_study(tmp_path, trainees=5, attempts=2, comments=False)
    (tmp_path / "videos").mkdir()
    for name in "abc":
        (tmp_path / f"videos/{name}.mp4").write_text(f"not video {name}")
        study.rows.append(study.rows[0] | {"video": name, "trainee": name})
    study.write_sheet()
    [message] = errors(train_heads(tmp_path, heads=["auto"], split="louo"))
    assert "3 of the 13" in message
    drawn = json.loads((tmp_path / "runs/splits/louo.json").read_text())["folds"]
    assert any(set(fold["val"]) <= {*"abc"} and fold["test"][0] > "c" for fold in drawn)
    runs = study.runs(head="auto", split="unseen")
    assert sorted(video for run in runs for video in run.videos["test"]) == sorted(study.features)


def test_a_half_extracted_backbone_is_skipped_and_shrinks_no_other(study):
    fill_cache(study.folder, dict(list(study.features.items())[:10]), "vjepa2", "ca")
    [message] = errors(train_heads(study.folder, folds=[1], **VIDEO_ONLY))
    assert "lacks 14 of the 24" in message
    assert "`surg extract --backbone vjepa2 --sampler ca`" in message
    [run] = study.runs(head="paper")
    assert sum(map(len, run.videos.values())) == 24
    assert not errors(train_heads(study.folder, folds=[1], backbones=["dinov2"], **VIDEO_ONLY))


def test_a_reworded_comment_stops_only_what_reads_comments(study):
    study.rows[0]["comment"] = "Not encoded yet"
    study.write_sheet()
    [message] = errors(train_heads(study.folder, folds=[1], heads=["paper"]))
    assert "surg extract" in message
    assert {run.model.setting for run in study.runs()} == {"video"}


def test_every_error_in_the_sheet_is_listed_and_nothing_is_trained(study):
    study.rows[0]["Flow"], study.rows[4]["Handling"] = 7, "good"
    study.rows.append(study.rows[9] | {"video": "nowhere"})
    study.write_sheet()
    with pytest.raises(SurgError) as caught:
        train_heads(study.folder)
    assert all(cause in str(caught.value) for cause in ("7", "good", "nowhere"))
    assert not (study.folder / "runs").exists()


def test_bad_options_name_the_remedy(tmp_path):
    plant_study(tmp_path, comments=False)
    for options, message in [
        ({"heads": ["papre"]}, "Did you mean 'paper'"),
        ({"backbones": ["dino2"]}, "Did you mean 'dinov2'"),
        ({"samplers": ["ca"]}, "--sampler ca"),
        ({"settings": ["comment"]}, "Did you mean 'comments'"),
        ({"settings": ["comments"]}, "no comments"),
        ({"split": "lou"}, "Did you mean 'louo'"),
        ({"folds": [0]}, "no fold 0. Choose from: 1, 2, 3, 4, 5"),
        ({"epochs": 0}, "--epochs must be 1 or more"),
        ({"losses": ["hill"]}, "Leave out --loss"),
        ({"device": "gpu"}, "Unknown device"),
    ]:
        with pytest.raises(SurgError, match=message):
            train_heads(tmp_path, **options)


def test_training_before_extraction_says_so(study):
    shutil.rmtree(study.folder / "cache")
    (study.folder / "videos").mkdir()
    for video in study.features:
        (study.folder / f"videos/{video}.mp4").write_text(video)
    with pytest.raises(SurgError, match="Run `surg extract` first"):
        train_heads(study.folder)


def test_training_imports_no_decoder_or_encoder_and_a_repeat_no_torch(study):
    train_heads(study.folder, folds=[1])
    script = """
import sys, surg
surg.train_heads(sys.argv[1], folds=[1])
assert not {"torch", "sklearn"} & sys.modules.keys()
surg.train_heads(sys.argv[1], folds=[2])
assert not {"av", "decord", "transformers", "open_clip", "timm"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script, study.folder], check=True)


def test_three_videos_with_a_dimension_mostly_blank_are_enough(tmp_path):
    study = plant_study(tmp_path, trainees=3, attempts=1)
    for row in study.rows[3:]:
        row["Handling"] = ""
    study.write_sheet()
    assert not errors(train_heads(tmp_path, split="louo"))
    assert len(study.runs(head="paper")) == 6
    for run in study.runs():
        assert np.isfinite(study.tensors(run)["test/scores"]).all()
