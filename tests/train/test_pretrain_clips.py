"""The clips that pretraining caches, and how `surg cache` treats them."""

import h5py
import numpy as np
import pytest
from support.videos import damaged, decoded, write_pictures, write_video

import surg
from surg.study.settings.pretrain import PretrainRecipe
from surg.train.pretrain.clips import bytes_per_frame, cache_clips, count_clips, read_clip
from surg.train.pretrain.footage import find_sources
from surg.video import Decoding
from surg.workspace import load_study


def ramp(count):
    """Frame n is a flat grey of n."""
    return np.arange(count, dtype=np.uint8).reshape(-1, 1, 1, 1) * np.ones((32, 32, 3), np.uint8)


def cut(folder, videos=None, **recipe):
    study, cache = load_study(folder)
    problems = []
    sources = find_sources(study, cache, videos, problems)
    cached = cache_clips(cache, sources, PretrainRecipe(**recipe), Decoding(), problems)
    return {source.item.video.id: entry for source, entry in cached}, problems


def greys(entry):
    return [[np.mean(frame) for frame in read_clip(entry, n)] for n in range(count_clips(entry))]


def test_short_videos_get_a_smaller_stride(tmp_path):
    expected = {
        140: np.arange(0, 128, 4).reshape(2, 16),
        63: [np.arange(0, 48, 3)],
        20: [np.arange(16)],
        4: [[0] * 3 + [1] * 5 + [2] * 5 + [3] * 3],
    }
    for count in expected:
        write_video(tmp_path / "videos" / f"{count}.mp4", ramp(count), options={"crf": "0"})
    write_pictures(tmp_path / "videos" / "pictures", ramp(33))
    entries, problems = cut(tmp_path)
    assert not problems
    for count, frames in expected.items():
        entry = entries[str(count)]
        np.testing.assert_allclose(entry.read("times") * 25, frames, atol=1e-6)
        every = decoded(tmp_path / "videos" / f"{count}.mp4").pixels[:, 0, 0, 0]
        np.testing.assert_allclose(greys(entry), every[np.array(frames)], atol=0.5)
    np.testing.assert_allclose(greys(entries["pictures"]), [np.arange(0, 32, 2)], atol=1)


def test_clips_stay_within_the_bound_and_span_the_video(tmp_path):
    write_video(tmp_path / "videos" / "long.mp4", count=160)
    whole = cut(tmp_path, stride=1)[0]["long"]
    bound = len(whole.read("jpeg")) / 2
    entries, [notice] = cut(tmp_path, stride=1, disk_gb=bound / 1e9)
    thinned = entries["long"]
    assert count_clips(whole) == 10 and "gc unused" in notice.message
    assert bound / 4 < sum(thinned.read(name).nbytes for name in thinned.attrs["arrays"]) <= bound
    gaps = np.diff([0, *thinned.read("times")[:, 0], 160 / 25])
    assert gaps.max() <= 5 * 16 / 25
    assert count_clips(cut(tmp_path, stride=1, disk_gb=1e-9)[0]["long"]) == 1
    frames = 840 * 3600 * 60
    assert 25e9 < bytes_per_frame(50, frames) * frames <= 50e9


def test_upkeep_knows_clips_of_outside_videos(tmp_path):
    outside, study, cache = tmp_path / "outside", tmp_path / "study", tmp_path / "study/cache"
    study.mkdir()
    write_video(outside / "a.mp4", count=16)
    entry = cut(study, outside)[0]["a"]
    before = greys(entry)
    assert surg.list_cache(cache).rows[0]["names"] == ["clips"]
    assert str(surg.collect_garbage(cache, ["unused"])) == "Nothing to remove."
    surg.export_cache(cache, tmp_path / "out.h5", pixels=True)
    with h5py.File(tmp_path / "out.h5") as export:
        assert not export.keys()

    (entry.path / "jpeg/c/0").write_bytes(b"cut")
    with pytest.raises(surg.SurgError, match="damaged"):
        read_clip(entry, 0)
    [problem] = surg.verify_cache(cache).problems
    assert "a.mp4" in problem.message and "`surg pretrain` rebuilds" in problem.message
    assert greys(cut(study, outside)[0]["a"]) == before

    write_video(outside / "a.mp4", count=16, seed=1)
    changed = cut(study, outside)[0]["a"]
    surg.collect_garbage(cache, ["unused"], yes=True)
    assert changed.path.exists() and not entry.path.exists()
    surg.collect_garbage(cache, ["frames"], yes=True)
    assert not list(cache.rglob("jpeg"))


def test_chapters_are_one_video_and_no_clip_spans_a_dropout(tmp_path):
    more = tmp_path / "more"
    write_video(more / "GX010001.MP4", ramp(32)[:20])
    write_video(more / "GX020001.MP4", ramp(32)[20:])
    whole = write_video(tmp_path / "a.ts", count=96, options={"g": "4"})
    damaged(whole, more / "lost.ts", 41)
    entries, [notice] = cut(tmp_path, more, stride=1)
    assert entries.keys() == {"GX010001", "lost"} and "lost is damaged from 1." in notice.message
    np.testing.assert_allclose(entries["GX010001"].read("times").ravel() * 25, range(32), atol=1e-6)
    times = entries["lost"].read("times")
    assert len(times) == 4
    np.testing.assert_allclose(np.diff(times), 1 / 25)


def test_a_copy_of_one_part_of_a_test_video_is_held_out(tmp_path):
    rows = ["video,trainee,split,Flow", "a + b,Ann,test,1", "c,Ben,train,2", "d,Cy,train,3"]
    (tmp_path / "ratings.csv").write_text("\n".join([*rows, "e,Di,val,4"]))
    for seed, name in enumerate("abcde"):
        write_video(tmp_path / "videos" / f"{name}.mp4", count=2, seed=seed)
    for seed, name in ((1, "copy of b"), (2, "copy of c")):
        write_video(tmp_path / "more" / f"{name}.mp4", count=2, seed=seed)
    sources = find_sources(*load_study(tmp_path), tmp_path / "more", [])
    assert [source.item.video.id for source in sources if source.held_out] == ["copy of b"]
