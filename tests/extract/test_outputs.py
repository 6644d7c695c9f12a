"""A new output needs only its line in the registry. This one measures brightness."""

import shutil
from dataclasses import replace

import h5py
import numpy as np
import pytest
from support.inception import use_tiny_inception
from support.studies import assert_same, cached_features, errors, extract, quarters
from support.videos import write_video

import surg
from surg.extract import sampling
from surg.extract.decode import read_frames
from surg.extract.outputs import OUTPUTS, Output
from surg.extract.replay import extract_like
from surg.video import Video

# Videos of 25 frames a second, in which frame n of video v is a flat grey of 4 n + 10 v.
FRAMES = 30
SEEN = np.array([0, 7, 13, 19, 25])  # the first frame of each quarter of a second


class BrightnessMeter:
    def __init__(self):
        self.levels, self.index = [], []

    def add(self, frames):
        self.levels.extend(frames.pixels.mean(axis=(1, 2, 3)))
        self.index.extend(frames.index)

    def arrays(self):
        return {"brightness": np.float32(self.levels), "index": np.array(self.index)}


BRIGHTNESS = Output("brightness", 4, {"version": 1, "rate": 4}, BrightnessMeter)


@pytest.fixture
def register():
    before = list(OUTPUTS)
    yield OUTPUTS.append
    OUTPUTS[:] = before


@pytest.fixture
def decodings(monkeypatch):
    """The id of each video that a decoder was asked to read."""
    asked = []

    def noting(video, *how):
        asked.append(video.id)
        return read_frames(video, *how)

    monkeypatch.setattr(sampling, "read_frames", noting)
    return asked


@pytest.fixture
def study(tmp_path):
    for number in range(2):
        greys = np.uint8(4 * np.arange(FRAMES) + 10 * number)
        frames = np.broadcast_to(greys[:, None, None, None], (FRAMES, 32, 32, 3)).copy()
        write_video(tmp_path / f"study/videos/v{number}.mp4", frames, options={"crf": "0"})
    return tmp_path / "study"


def cached(folder, name="brightness"):
    return surg.open_cache(folder / "cache").output(name)


def assert_measured(arrays, video="v1"):
    assert arrays.entries[video].read("index").tolist() == SEEN.tolist()
    np.testing.assert_allclose(arrays[video], 4 * SEEN + 10, atol=2)


@pytest.mark.parametrize("samplers", [["uniform"], ["uniform", "ca"]])
def test_it_shares_the_one_decoding(study, tmp_path, monkeypatch, register, decodings, samplers):
    use_tiny_inception(tmp_path, monkeypatch)
    register(BRIGHTNESS)
    for _ in range(2):
        assert errors(surg.extract_features(study, [quarters()], samplers, device="cpu")) == []
        assert decodings == ["v0", "v1"]
    assert_measured(cached(study))
    assert sorted(cached(study, "motion")) == ["v0", "v1"]


def test_added_later_it_is_all_that_is_made_and_changes_no_other(
    study, tmp_path, register, decodings
):
    together = shutil.copytree(study, tmp_path / "together")
    extract(study)
    entries = {path: path.stat().st_ino for path in study.glob("cache/*/*/v?-*")}
    register(BRIGHTNESS)
    extract(study)
    assert decodings == ["v0", "v1"] * 2
    assert len(entries) == 6 and entries == {path: path.stat().st_ino for path in entries}
    extract(together)
    for name in ("motion", "brightness"):
        assert_same(dict(cached(study, name)), dict(cached(together, name)))


def test_it_is_listed_verified_exported_and_collected(study, tmp_path, register):
    register(BRIGHTNESS)
    extract(study)
    cache = study / "cache"
    assert surg.open_cache(cache).listed("brightness") == [("brightness", None)]
    [row] = [row for row in surg.list_cache(cache).rows if row["names"] == ["brightness"]]
    assert (row["entries"], row["settings"]["brightness"]) == (2, BRIGHTNESS.settings)

    (cached(study).entries["v1"].path / "brightness/c/0").write_bytes(b"cut")
    [problem] = surg.verify_cache(cache).problems
    assert "'v1'" in problem.message and "`surg extract` rebuilds it" in problem.message
    extract(study)
    assert surg.verify_cache(cache).problems == []

    OUTPUTS.remove(BRIGHTNESS)  # as for a version of surg that does not know it
    surg.export_cache(cache, tmp_path / "out.h5")
    surg.import_cache(tmp_path / "other/cache", tmp_path / "out.h5")
    assert_measured(cached(tmp_path / "other"))
    assert "brightness" in surg.open_cache(tmp_path / "other/cache").recipe("quarters")

    first = cached(study).set.path
    register(replace(BRIGHTNESS, settings={"version": 2, "rate": 4}))
    extract(study)
    surg.collect_garbage(cache, ["unused"], yes=True)
    assert not first.exists()
    assert_measured(cached(study))
    surg.collect_garbage(cache, ["brightness"], yes=True)
    assert not list(cache.glob("brightness/brightness-*"))
    assert "brightness" not in surg.open_cache(cache).recipe("quarters")


def test_a_replay_makes_the_outputs_that_its_recipe_has(study, tmp_path, register, decodings):
    def replay(recipe, folder):
        videos = [Video("new", (study / "videos/v1.mp4",))]
        scratch, problems = extract_like(recipe, videos, tmp_path / folder, encoder=quarters())
        assert problems == []
        np.testing.assert_array_equal(scratch.output("motion")["new"], motion)
        return scratch

    extract(study)
    older, motion = (
        surg.open_cache(study / "cache").recipe("quarters"),
        cached(study, "motion")["v1"],
    )
    register(BRIGHTNESS)
    extract(study)
    newer = surg.open_cache(study / "cache").recipe("quarters")
    assert not (replay(older, "older").path / "brightness").exists()
    assert_measured(replay(newer, "newer").output("brightness"), "new")
    assert decodings.count("new") == 2
    OUTPUTS[-1] = replace(BRIGHTNESS, settings={"version": 2, "rate": 4})
    with pytest.raises(surg.SurgError, match=r"brightness .* can no longer be made"):
        replay(newer, "changed")


@pytest.mark.parametrize("gone", [["v0"], ["v0", "v1"]])
def test_it_strands_no_video_that_has_left_the_disk(study, register, gone):
    (study / "ratings.csv").write_text("video,flow\nv0,1\nv1,2\n")
    extract(study)
    for video in gone:
        (study / f"videos/{video}.mp4").unlink()
    register(BRIGHTNESS)
    for encoder in (quarters(), quarters("second", gain=2.0)):
        result = extract(study, encoder)
        assert errors(result) == [] and "2 of 2 videos cached" in str(result)
        assert sorted(cached_features(study, encoder.name)) == ["v0", "v1"]
    notice = f"lacks the brightness of videos that are no longer on disk: {', '.join(gone)}."
    assert any(notice in problem.message for problem in result.problems)
    recipe = surg.open_cache(study / "cache").recipe("second")
    assert ("brightness" in recipe) == ("v1" not in gone)


def test_a_users_copy_of_a_level_and_additions_to_an_export_are_no_outputs(study, tmp_path):
    extract(study)
    shutil.copytree(study / "cache/motion", study / "cache/motion_backup")
    assert str(surg.collect_garbage(study / "cache", ["unused"])) == "Nothing to remove."
    surg.export_cache(study / "cache", tmp_path / "out.h5")
    with h5py.File(tmp_path / "out.h5", "r+") as export:
        export["scores"] = [1, 2]
        export["notes/raters"] = [3]
        export.copy("motion/motion", "videos/videos")
    assert "Added 4 entries" in str(surg.import_cache(tmp_path / "other", tmp_path / "out.h5"))


@pytest.mark.parametrize("name", ["features", "videos", "label", "tool-track", "Track"])
def test_a_name_that_the_cache_could_not_keep_apart_is_refused(name):
    with pytest.raises(ValueError, match=name):
        replace(BRIGHTNESS, name=name)
