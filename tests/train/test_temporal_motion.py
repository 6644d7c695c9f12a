"""The temporal heads on a timeline with motion. The videos are synthetic."""

import numpy as np
import pytest
from support.runs import saved_runs
from support.studies import errors, quarters
from support.videos import write_video

import surg
from surg.extract.decode import Frames
from surg.extract.outputs import motion
from surg.extract.outputs.output import Measurement
from surg.heads.workflow import temporal_video
from surg.heads.workflow.frames import has_sequences
from surg.heads.workflow.temporal_video import Series, from_another_view, motion_by_step
from surg.study.model import LabelledFrames, Labels, Task

FPS, SIDE = 10, 64
SETTINGS = """
[workflow]
rate = 3
[workflow.tasks.stroke]
kind = "one-of"
labels = ["left", "right"]
[linear]
epochs = 1
[temporal]
epochs = 12
channels = 16
layers = 2
learning_rate = 0.02
"""


def film(seconds, seed):
    """Stripes slide right and left in turn, for those `seconds`. No still tells which way."""
    rng = np.random.default_rng(seed)
    ways = np.resize([1, -1] if seed % 2 else [-1, 1], len(seconds))
    places = rng.integers(SIDE) + ways.repeat(np.array(seconds) * FPS).cumsum()
    across = np.arange(SIDE)
    frames = np.empty((len(places), SIDE, SIDE, 3), np.uint8)
    frames[:] = (128 + 60 * np.sin(across / 2) + 60 * np.sin(across / 3)[:, None])[..., None]
    frames[:, 24:40] = 128 + 100 * np.sin((across - places[:, None]) / 4)[:, None, :, None]
    return frames, ["right" if way > 0 else "left" for way in ways]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("strokes"), ["video,start,end,stroke,split"]
    for number, part in enumerate(["train", "train", "train", "train", "val", "test"]):
        seconds = np.random.default_rng(number).permutation([2, 2, 3, 3])
        frames, names = film(seconds, number)
        write_video(folder / f"videos/v{number}.mp4", frames, fps=FPS)
        for name, end, length in zip(names, seconds.cumsum(), seconds, strict=True):
            rows.append(f"v{number},{max(1, end - length)},{end},{name},{part}")
    (folder / "labels.csv").write_text("\n".join(rows))
    (folder / "surg.toml").write_text(SETTINGS)
    assert errors(surg.extract_features(folder, quarters(), ["timeline"], device="cpu")) == []
    assert errors(surg.train_heads(folder, device="cpu")) == []
    return folder


def predicted(folder, path, frames, **choice):
    write_video(path, frames, fps=FPS)
    (entry,) = surg.predict(path, folder, weights=quarters(), device="cpu", **choice).to_json()
    return entry["model"]["head"], np.array(entry["tasks"]["stroke"]["scores"]["right"])


def test_they_train_by_default_and_read_what_no_still_shows(folder):
    rows = surg.evaluate_runs(folder).to_json()
    accuracy = {row["head"]: row["metrics"]["accuracy"] for row in rows if row["part"] == "test"}
    assert min(accuracy["temporal-causal"], accuracy["temporal-offline"]) > 0.75
    assert accuracy["temporal-offline"] > accuracy["linear"] + 0.2
    assert saved_runs(folder, head="temporal-offline")[0].details.best_epoch > 9


def test_prediction_takes_one_and_passes_over_waiting(folder, tmp_path):
    frames, names = film([3, 2, 3], 7)
    waiting = np.concatenate([frames[:1].repeat(20 * FPS, 0), frames])
    head, right = predicted(folder, tmp_path / "late.mp4", waiting)
    truth = np.repeat([name == "right" for name in names], [9, 6, 9])
    assert head.startswith("temporal") and np.mean((right[60:] > 0.5) == truth) > 0.75
    assert len(set(right[10:55])) == 1


@pytest.mark.parametrize("fps", [1, 4, 10, 12.5, 29.97])
def test_a_steps_motion_owes_nothing_to_later_frames(fps):
    rng = np.random.default_rng(0)
    clock, times = np.arange(int(3 * fps)) / fps, np.arange(8) / 3
    numbers = clock.searchsorted(times + 1e-3) - 1
    pixels = rng.integers(0, 255, (len(clock), 14, 14, 3), np.uint8).repeat(16, 1).repeat(16, 2)

    def measured(pixels):
        measurement = Measurement(motion.OUTPUT)
        measurement.watch(Frames(pixels, np.arange(len(clock)), clock))
        return motion_by_step(measurement.meter.arrays()["motion"], times, numbers)

    whole = measured(pixels)
    for step in (4, 5):
        changed = pixels.copy()
        changed[numbers[step] + 1 :] = 0
        np.testing.assert_array_equal(measured(changed)[: step + 1], whole[: step + 1])
    assert whole[:7].any()


def test_motion_keeps_its_place_after_a_pause_in_the_recording():
    """Ten seconds without a frame are two on the motion's clock."""
    assert temporal_video.MOTION_RATE == motion.RATE
    assert temporal_video.MOTION_PAUSE == motion.LONGEST_GAP
    numbers = np.array([0, 30, *[60] * 10, 61, 91, 121])
    rows = np.zeros((60, 8, 8, 2), "f2")
    rows[49:59, ..., 0] = -4  # the last second
    by_step = motion_by_step(rows, np.arange(15.0), numbers)
    assert by_step[14, :, 0, 0].tolist() == [-2, 0, 2] and not by_step[:14].any()


def test_stillness_is_cut_short_and_takes_no_time():
    features = np.array([0, 1, *[2] * 20, 3, 4], "f4")[:, None]
    series = Series(np.arange(24) / 2, features)
    active = series.active(still=0.5)
    assert active.tolist() == [*range(9), 22, 23]
    assert series.slots(active, 0.5).of_frames.tolist() == list(range(11))


def test_another_view_moves_a_field_by_little():
    field = np.zeros((1, 3, 8, 8), "f4")
    field[0, 0, 2, 5] = 1
    for seed in range(20):
        moved = from_another_view(field, np.random.default_rng(seed))[0]
        assert not moved[1:].any() and 0.5 < moved[0, :5, 3:].sum() == pytest.approx(moved.sum())


@pytest.mark.parametrize(
    ("kind", "frames", "stretch", "suits"),
    [
        ("one-of", 20, 5, True),
        ("one-of", 19, 5, False),
        ("one-of", 90, 2, False),
        ("several-of", 90, 9, False),
    ],
)
def test_which_labels_are_dense_enough(kind, frames, stretch, suits):
    positives = np.eye(2, dtype=bool)[np.arange(frames) // stretch % 2]
    video = LabelledFrames("own", "v", np.arange(frames), positives, np.ones((frames, 1), bool))
    labels = Labels((Task("step", kind, range(2)),), ("a", "b"), ("a", "b"), {"v": video})
    assert has_sequences(labels) == suits
