"""The samplers' frames, and the keyframes command."""

import json
import tracemalloc
from dataclasses import replace
from importlib import import_module

import numpy as np
import pytest
from PIL import Image
from support.inception import use_tiny_inception
from support.videos import backdrop, decoded, moving_square, write_pictures, write_video
from typer.testing import CliRunner

import surg
from surg.cli import app
from surg.errors import SurgError
from surg.extract import sampling
from surg.extract.decode import Frames, read_frames
from surg.extract.decode.thinning import Thinning
from surg.extract.outputs import motion
from surg.extract.outputs.output import Measurement
from surg.extract.sampling import sample_video
from surg.extract.scan import Scanner
from surg.video import Decoding, Video


def coarse_pixels(pixels):
    return np.float32(pixels[:, ::32, ::32]).reshape(len(pixels), -1) - 110


def sample(video, watch=lambda _: None):
    scanner = Scanner(lambda _: coarse_pixels, "int8", exact=False)
    return sample_video(video, Decoding(), scanner=scanner, watch=watch)


def scenes(lengths):
    rng = np.random.default_rng(0)
    return np.repeat([backdrop(rng) for _ in lengths], lengths, axis=0)


@pytest.fixture
def readings(monkeypatch):
    """The videos that sampling has asked a decoder for."""
    asked = []
    monkeypatch.setattr(
        sampling, "read_frames", lambda v, *how: asked.append(v) or read_frames(v, *how)
    )
    return asked


def assert_true_frames(sampled, whole):
    for frames in sampled.frames.values():
        rows = np.searchsorted(whole.index, frames.index)
        np.testing.assert_array_equal(frames.pixels, whole.pixels[rows])
        np.testing.assert_array_equal(frames.times, whole.times[rows])


def test_one_decoding_serves_both_samplers(tmp_path, readings):
    path = write_video(tmp_path / "a.mp4", scenes([1] * 15 + [31]))
    watched = []
    sampled = sample(Video("a", (path,)), watched.append)
    assert sampled.frames["uniform"].index.tolist() == list(range(0, 46, 3))
    assert sampled.frames["ca"].index.tolist() == list(range(16))
    assert (sampled.count, sampled.duration) == (46, pytest.approx(46 / 25))
    assert Frames.join(watched).index.tolist() == list(range(46))
    assert len(readings) == 1
    assert_true_frames(sampled, decoded(path))


@pytest.mark.parametrize(("miscount", "trim"), [(0, None), (0, (0.5, 3)), (-9, None), (9, None)])
def test_thinning_changes_no_sample_and_no_motion(tmp_path, monkeypatch, readings, miscount, trim):
    path = write_video(tmp_path / "a.mp4", count=200, fps=60)
    video, whole, watched = Video("a", (path,), trim=trim), decoded(path, trim=trim), []
    told = replace(sampling.probe(video), frames=len(whole.index) + miscount)
    monkeypatch.setattr(sampling, "probe", lambda *_, **__: told)
    thinning = Thinning([motion.RATE], index=[101])
    sampled = sample_video(video, Decoding(), scanner=None, watch=watched.append, watched=thinning)
    seen = Frames.join(watched)
    assert 101 in seen.index and len(seen.index) < len(whole.index) / 3
    assert len(readings) == 1 + bool(miscount)
    assert (sampled.count, sampled.duration) == (
        len(whole.index),
        pytest.approx(len(whole.index) / 60),
    )
    rows = np.rint(np.linspace(0, len(whole.index) - 1, 16)).astype(int)
    assert sampled.frames["uniform"].index.tolist() == whole.index[rows].tolist()
    assert_true_frames(sampled, whole)
    thin, full = Measurement(motion.OUTPUT), Measurement(motion.OUTPUT)
    thin.watch(seen)
    full.watch(whole)
    np.testing.assert_equal(thin.meter.arrays(), full.meter.arrays())


def test_the_scan_of_quick_footage_decodes_about_thirty_frames_a_second(tmp_path, readings):
    path = write_video(tmp_path / "a.mp4", scenes([20] * 18), fps=120)
    watched = []
    sampled = sample(Video("a", (path,)), lambda frames: watched.extend(frames.index))
    assert (len(readings), sampled.count) == (1, 360)
    assert len(watched) < 360 / 3
    assert sampled.scan.arrays()["pool"] == pytest.approx(range(0, 360, 20), abs=3)
    assert_true_frames(sampled, decoded(path))


@pytest.mark.parametrize("as_pictures", [False, True])
def test_a_wrong_length_or_a_full_spool_costs_only_a_second_decoding(
    tmp_path, monkeypatch, as_pictures
):
    source, trim = scenes([2] * 25), (0.2, 9)
    video = Video("a", (write_video(tmp_path / "a.mp4", source),), trim=trim)
    if as_pictures:
        video = Video("a", write_pictures(tmp_path, source), 25, tuple(range(1, 51)), trim=trim)
    expected, probe = sample(video), sampling.probe
    monkeypatch.setattr(sampling, "SPOOL_FRAMES", 3)
    monkeypatch.setattr(sampling, "probe", lambda v, count: replace(probe(v), frames=77))
    sampled = sample(video)
    for name, frames in sampled.frames.items():
        assert frames.index.tolist() == expected.frames[name].index.tolist()
    assert_true_frames(sampled, Frames.join(read_frames(video, Decoding())))


@pytest.mark.parametrize("count", [1, 4])
def test_a_short_clip_is_repeated_and_flagged(tmp_path, caplog, count):
    sampled = sample(Video("a", (write_video(tmp_path / "a.mp4", count=count),)))
    expected = [round(i * (count - 1) / 15) for i in range(16)]
    assert [frames.index.tolist() for frames in sampled.frames.values()] == [expected] * 2
    assert sampled.scan.fallback
    assert sampled.duration == pytest.approx(count / 25)
    assert f"only {count} frame" in caplog.text


def test_memory_does_not_grow_with_length(tmp_path, monkeypatch):
    monkeypatch.setattr(import_module("surg.extract.scan.search"), "WINDOW", 128)
    peaks = []
    for count in (400, 1200):
        video = Video("a", (write_video(tmp_path / "a.mp4", scenes([4] * (count // 4))),))
        tracemalloc.start()
        sample(video)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + 400 * 224 * 224 * 3 / 2  # a quarter of what the extra frames hold


@pytest.fixture
def study(tmp_path, monkeypatch):
    use_tiny_inception(tmp_path / "models", monkeypatch)
    write_video(tmp_path / "videos" / "a $x^$.mp4", count=50)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_keyframes_prints_json_and_draws_the_cropped_frames(study):
    frames = np.zeros((50, 48, 64, 3), np.uint8)
    frames[:, :, :32], frames[:, :, 32:] = (255, 0, 255), (0, 255, 0)
    path = write_video(study / "videos" / "a $x^$.mp4", frames)
    (study / "surg.toml").write_text("[video]\ncrop = [0.6, 0, 1, 1]\ntrim = [0.76, inf]\n")
    result = CliRunner().invoke(app, ["keyframes", str(path), "--json", "--sheet", "out.png"])
    assert json.loads(result.stdout) == {
        "frames": 31,
        "pool": [19],
        "selected": list(range(19, 50, 2)),
        "times": pytest.approx(np.arange(19, 50, 2) / 25),
        "fallback": True,
    }
    drawn = np.asarray(Image.open(study / "out.png").convert("RGB"), int)
    assert (np.abs(drawn - (0, 255, 0)).max(2) < 9).mean() > 0.3
    assert not (np.abs(drawn - (255, 0, 255)).max(2) < 9).any()


def test_keyframes_uses_a_clips_own_trim(study):
    (study / "surg.toml").write_text('[video.clips."a $x^$"]\ntrim = [1, 2]\n')
    assert "25 frames" in str(surg.keyframes("videos/a $x^$.mp4"))


def test_keyframes_reads_a_folder_of_frames_and_leaves_it_alone(study):
    write_pictures(study / "frames", moving_square(20))
    assert surg.keyframes("frames").to_json()["frames"] == 20
    with pytest.raises(SurgError, match="among the frames"):
        surg.keyframes("frames", sheet="frames/000003.png")
    with pytest.raises(SurgError, match=r"name a \.png"):
        surg.keyframes("frames", sheet="videos/a $x^$.mp4")
    with pytest.raises(SurgError, match="not a folder of numbered frames"):
        surg.keyframes("videos")
