"""Timelines of synthetic surgeries, with a tiny random CLIP whose features show the picture."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from scipy.special import expit
from support import checkpoints
from support.datasets import (
    PHASES,
    picture,
    write_cholec80,
    write_cholect50,
    write_film,
    write_study,
)
from support.videos import write_pictures
from support.workflow_heads import planted_study, runs_of, scores_of

from surg.commands.predict import predict
from surg.errors import SurgError
from surg.extract.features import extract_features
from surg.prediction.timeline_model import best_threshold
from surg.train.heads import train_heads

SETTINGS = "[workflow]\nphases_from_cholect50 = true\n[linear]\nlearning_rate = 0.05\n"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("timeline")
    write_cholect50(root / "t50", seconds=14)
    checkpoints.clip(root / "clip", image_size=8, patch_size=8, layers=1, width=32)
    folder = write_study(root / "study", root / "t50", extra=SETTINGS)
    extract_features(folder, weights=root / "clip", device="cpu")
    train_heads(folder, heads=["linear", "zero-shot"], device="cpu")
    return folder


def frames_of(folder, video):
    paths = sorted((folder.parent / "t50" / "videos" / video).iterdir())
    return [np.asarray(Image.open(path)) for path in paths]


def test_a_video_file_gives_its_phases_in_json_table_and_picture(folder, tmp_path):
    # Each second starts with the frame that counts; the rest of it is black.
    seconds = [[frame, *[0 * frame] * 4] for frame in frames_of(folder, "VID01")]
    write_film(film := tmp_path / "new $1.mp4", [f for own in seconds for f in own][:-3], fps=5)
    result = predict(film, folder, out=tmp_path / "out", device="cpu")
    (told,) = result.to_json()
    assert told["times"] == list(range(14))
    assert told["model"]["head"] == "linear" and not told["warnings"] and not result.problems
    phases = [{"label": name, "start": 2 * n, "end": 2 * n + 2} for n, name in enumerate(PHASES)]
    assert told["tasks"]["phase"]["segments"] == phases

    as_json, table, drawn = result.written
    assert json.loads(as_json.read_text()) == told
    with table.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["label"] for row in rows if row["task"] == "phase"] == list(PHASES)
    assert len({row["label"] for row in rows if row["task"] == "triplet"}) == 4  # all it was shown
    assert Image.open(drawn).width > 1000
    assert "ClippingCutting" in str(result) and "0:00:04" in str(result)


def test_a_frame_folder_is_sampled_once_a_second_and_gaps_stay_empty(folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study")
    write_study(study, folder.parent / "t50", extra=SETTINGS + "[video]\nfps = 2")
    (tmp_path / "case").mkdir()
    for number in [*range(6), 20, 21]:
        Image.fromarray(picture(1, 0)).save(tmp_path / "case" / f"frame_{number}.png")
    (told,) = predict(tmp_path / "case", study, device="cpu").to_json()
    assert told["times"] == [0, 1, 2, 10]
    spans = [(own["start"], own["end"]) for own in told["tasks"]["phase"]["segments"]]
    assert spans == [(0, 3), (10, 11)]
    assert (study / "timelines" / "case.timeline.png").exists()


@pytest.mark.usefixtures("undrawn_timelines")
def test_namesakes_keep_their_own_timelines(folder, tmp_path):
    written = []
    for day, video in [("mon", "VID01"), ("tue", "VID02"), ("mon", "VID01")]:
        if not (case := tmp_path / day / "op").exists():
            write_pictures(case, frames_of(folder, video)[: len(written) + 2])
        written.append(predict(case, folder, out=tmp_path, device="cpu").written[0])
    assert [path.name.partition(".")[0] for path in written] == ["op", "op-2", "op"]
    assert [len(json.loads(path.read_text())["times"]) for path in written] == [2, 3, 2]


def test_uneven_frames_show_one_phase_at_a_time(folder, tmp_path):
    frames = frames_of(folder, "VID01")[:12:2]
    write_pictures(tmp_path / "case", frames, numbers=[0, 10, 12, 22, 32, 60])
    (told,) = predict(tmp_path / "case", folder, out=tmp_path, device="cpu").to_json()
    spans = [(own["start"], own["end"]) for own in told["tasks"]["phase"]["segments"]]
    assert spans == [(0, 10), (10, 12), (12, 22), (22, 32), (32, 42), (60, 70)]


@pytest.mark.usefixtures("undrawn_timelines")
def test_a_training_video_is_flagged_and_a_broken_one_costs_itself_alone(folder, tmp_path):
    (broken := tmp_path / "broken.mp4").write_bytes(b"not a video")
    paths = [broken, folder.parent / "t50" / "videos" / "VID02"]
    result = predict(paths, folder, head="zero-shot", out=tmp_path, device="cpu")
    (told,) = result.to_json()
    assert told["model"]["head"] == "zero-shot" and "no test" in told["warnings"][0]
    assert ["broken.mp4" in str(problem) for problem in result.problems] == [True]


@pytest.mark.usefixtures("undrawn_timelines")
def test_a_surgery_that_was_learned_from_in_another_dataset_is_flagged(folder, tmp_path):
    write_cholect50(tmp_path / "t50", videos=(1, 50, 6), seconds=2)
    write_cholec80(tmp_path / "c80", videos=(50,), seconds=2)  # in no part of the split
    extract_features(
        write_study(tmp_path, "t50", "c80"), weights=folder.parent / "clip", device="cpu"
    )
    train_heads(tmp_path, heads=["zero-shot"], device="cpu")
    (told,) = predict(tmp_path / "c80/frames/video50", tmp_path, device="cpu").to_json()
    assert "no test" in told["warnings"][0]


def test_a_temporal_head_draws_its_own_tasks_and_warns_of_sparse_frames(folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study")
    write_study(study, folder.parent / "t50", extra=SETTINGS + "[temporal]\nlayers = 2")
    train_heads(study, heads=["temporal-causal"], epochs=2, device="cpu")
    write_pictures(tmp_path / "sparse", [picture(1, 0)] * 3, numbers=[10, 20, 30])
    paths = [folder.parent / "t50" / "videos" / "VID06", tmp_path / "sparse"]
    even, sparse = predict(paths, study, head="temporal-causal", device="cpu").to_json()
    (run,) = runs_of(study, "temporal-causal")
    assert list(even["tasks"]) == ["phase"] and not even["warnings"]
    scores = list(even["tasks"]["phase"]["scores"].values())
    np.testing.assert_allclose(scores, expit(scores_of(study, run)[:, :7].T), atol=1e-3)
    assert "1 s apart, and these are 10 s apart" in sparse["warnings"][-1]


@pytest.mark.usefixtures("undrawn_timelines")
def test_a_crop_that_came_after_the_surgeries_were_archived_is_not_used(folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study")
    shutil.copytree(
        folder.parent / "t50", tmp_path / "t50", ignore=shutil.ignore_patterns("videos")
    )
    write_study(study, tmp_path / "t50", extra=SETTINGS + "[video]\ncrop = [0.5, 0.5, 1, 1]")
    video = folder.parent / "t50" / "videos" / "VID06"
    before, after = (predict(video, root, out=tmp_path).to_json()[0] for root in (folder, study))
    assert after["tasks"] == before["tasks"]
    assert "crop in surg.toml was not used" in after["warnings"][0]


def test_zeroed_weights_are_called_damaged(folder, tmp_path):
    study = shutil.copytree(folder, tmp_path / "study")
    (path,) = study.glob("runs/linear-*/*/weights.safetensors")
    path.write_bytes(path.read_bytes()[:-96] + bytes(96))
    with pytest.raises(SurgError, match=r"weights\.safetensors is damaged"):
        predict(folder.parent / "t50" / "videos" / "VID06", study)


def test_an_absent_or_outdated_model_is_refused(folder, tmp_path):
    video = folder.parent / "t50" / "videos" / "VID06"
    with pytest.raises(SurgError, match="Choose from: linear, zero-shot"):
        predict(video, folder, head="gcn")
    with pytest.raises(SurgError, match="no weights to predict"):
        predict(video, folder, head="prevalence")
    study = write_study(shutil.copytree(folder, tmp_path / "study"), folder.parent / "t50")
    with pytest.raises(SurgError, match="changed after training"):
        predict(video, study)


def test_a_study_without_a_positive_label_is_told_so(tmp_path, monkeypatch):
    monkeypatch.setattr("support.datasets.triplets_of", lambda *_: [])
    monkeypatch.setattr("support.datasets.criteria_of", lambda *_: [False] * 3)
    train_heads(planted_study(tmp_path), heads=["zero-shot"], device="cpu")
    with pytest.raises(SurgError, match="nothing to predict"):
        predict(tmp_path / "t50/videos/VID06", tmp_path)


def test_the_threshold_has_the_highest_f1():
    rng = np.random.default_rng(0)
    for _ in range(20):
        truth = rng.random(30) < 0.3
        logits = (truth + rng.normal(size=30)).round(1)
        cuts = np.array([best_threshold(truth, logits), *logits])
        called = logits >= cuts[:, None]
        f1 = 2 * (called & truth).sum(1) / (called.sum(1) + truth.sum())
        assert f1[0] == f1.max()
