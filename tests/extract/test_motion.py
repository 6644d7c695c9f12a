import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from surg.extract.decode import Frames
from surg.extract.outputs import motion
from surg.extract.outputs.output import Measurement

TEXTURE = gaussian_filter(np.random.default_rng(0).normal(size=(224, 900)), 6)
TEXTURE = np.clip(128 + 40 * TEXTURE / TEXTURE.std(), 0, 255)


def measure(draw, times, batch=16):
    measurement = Measurement(motion.OUTPUT)
    for start in range(0, len(times), batch):
        seconds = np.asarray(times[start : start + batch], float)
        grey = np.clip([draw(time) for time in seconds], 0, 255).astype(np.uint8)
        pixels = np.repeat(grey[..., None], 3, axis=3)
        measurement.watch(Frames(pixels, start + np.arange(len(seconds)), seconds))
    return {name: array.astype(float) for name, array in measurement.meter.arrays().items()}


def pan(time):
    """The scene moves left at 0.25 pictures a second."""
    left = round(56 * time)
    return TEXTURE[:, left : left + 224]


def slide(time):
    """A patch moves down through the third and fourth columns of cells at 0.125 a second."""
    picture, top = TEXTURE[:, :224].copy(), 40 + round(28 * time)
    picture[top : top + 84, 48:120] = TEXTURE[:84, 500:572]
    return picture


@pytest.mark.parametrize(
    "times",
    [np.arange(0, 2.01, 1 / fps) for fps in (5, 24, 25, 60)]
    + [7 + np.sort(np.r_[0, np.random.default_rng(1).uniform(0, 2, 60), 2])],
    ids=["5", "24", "25", "60", "variable"],
)
def test_a_pan_is_the_cameras_at_any_frame_rate(times):
    found = measure(pan, times)
    assert len(found["motion"]) == len(found["view"]) == 20
    assert found["camera"].mean(axis=0) == pytest.approx([-0.25, 0], abs=0.015)
    assert np.abs(found["motion"]).mean() < 0.015


def test_a_moving_object_is_found_in_its_cells():
    found = measure(slide, np.arange(31) / 30)
    field = found["motion"].mean(axis=0)
    assert field[3, 2:4].mean(axis=0) == pytest.approx([0, 0.125], abs=0.025)
    assert np.abs(field[:, 6:]).max() < 0.005
    assert np.abs(found["camera"]).max() < 0.005


def test_noise_and_flicker_are_not_movement():
    rng = np.random.default_rng(0)

    def flicker(_):
        return pan(0) * rng.uniform(0.7, 1) + rng.uniform(0, 20) + rng.normal(0, 6, (224, 224))

    assert np.abs(measure(flicker, np.arange(20) / 10)["motion"]).max() < 0.02


def test_batch_size_does_not_matter():
    one, many = (measure(slide, np.arange(20) / 25, batch) for batch in (1, 16))
    assert all(np.array_equal(one[name], many[name]) for name in one)


@pytest.mark.parametrize("times", [[0], [0, 0, 0], [0, 0.5, 0.2, 1], [0, 1e9]])
def test_black_frames_and_broken_clocks_give_a_short_still_series(times):
    found = measure(lambda _: np.zeros((224, 224)), times)
    assert 1 <= len(found["motion"]) <= 20
    assert not any(array.any() for array in found.values())
