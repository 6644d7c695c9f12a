import errno
import shutil
import threading

import numpy as np
import pytest
from support.checkpoints import checkpoint
from support.datasets import write_cholect50, write_study
from support.inception import use_tiny_inception
from support.studies import (
    assert_same,
    cached_features,
    errors,
    extract,
    quarters,
    quarters_by_hand,
    write_videos,
)
from support.videos import backdrop, shown_by_ffmpeg, write_video

import surg
from surg.cache.entry import Draft
from surg.errors import SurgError
from surg.extract import frames, models, readers, sampling
from surg.extract.models import Models
from surg.extract.replay import extract_like, extract_with
from surg.video import Video


def new(extraction):
    return [tally.new for tally in extraction.tallies]


def forbid(monkeypatch, owner, *names):
    for name in names:
        monkeypatch.setattr(owner, name, lambda *_, name=name, **__: pytest.fail(f"{name} ran"))


@pytest.fixture(scope="module")
def extracted(tmp_path_factory):
    folder = write_videos(tmp_path_factory.mktemp("study"))
    assert errors(extract(folder)) == []
    return folder


@pytest.fixture
def study(extracted, tmp_path):
    return shutil.copytree(extracted, tmp_path / "copy")


@pytest.fixture
def surgeries(tmp_path):
    return write_study(tmp_path / "study", write_cholect50(tmp_path / "t50", seconds=7))


def test_features_are_those_of_the_frames_that_ffmpeg_shows(extracted):
    for video, features in cached_features(extracted).items():
        shown = shown_by_ffmpeg(extracted / "videos" / f"{video}.mp4")
        chosen = shown[np.linspace(0, len(shown) - 1, 16).round().astype(int)]
        np.testing.assert_allclose(features, quarters_by_hand(chosen), atol=0.012)


def test_a_repeat_in_a_copied_study_decodes_and_loads_nothing(study, monkeypatch):
    forbid(monkeypatch, frames, "sample_video")
    forbid(monkeypatch, models, "load_vision", "machine_choices")
    assert new(extract(study)) == [0]
    forbid(monkeypatch, surg.cache.store, "digest_files")  # nor, now, does it read the videos
    assert new(extract(study)) == [0]


def test_a_second_backbone_or_other_weights_decode_nothing(study, monkeypatch):
    forbid(monkeypatch, frames, "sample_video")
    before = cached_features(study)
    assert new(extract(study, quarters(gain=2.0))) == [3]
    assert_same(cached_features(study), {video: 2 * value for video, value in before.items()})
    assert new(extract(study)) == [0]  # the first set is still there, and is current again
    assert new(extract(study, name="alias")) == [0]
    assert_same(cached_features(study, "alias"), before)


def test_a_renamed_video_is_a_hit_and_a_changed_one_a_miss(study):
    before = cached_features(study)
    (study / "videos/v0.mp4").rename(study / "videos/renamed.mp4")
    write_video(study / "videos/v1.mp4", seed=9)
    (study / "videos/v2.mp4").unlink()
    assert new(extract(study)) == [1]
    after = cached_features(study)
    assert sorted(after) == ["renamed", "v1", "v2"]
    np.testing.assert_array_equal(after["renamed"], before["v0"])
    assert not np.allclose(after["v1"], before["v1"])


def test_a_trim_misses_for_its_video_alone(study):
    (study / "surg.toml").write_text("[video.clips.v1]\ntrim = [0.2, 0.6]")
    assert new(extract(study)) == [1]


def test_a_bad_video_costs_only_itself(tmp_path):
    write_videos(tmp_path)
    (tmp_path / "videos/v1.mp4").write_bytes(b"not a video")
    (error,) = errors(extract(tmp_path))
    assert "v1.mp4" in error
    assert sorted(cached_features(tmp_path)) == ["v0", "v2"]


def test_a_video_that_changes_while_it_is_read_is_not_cached(tmp_path, monkeypatch):
    def sample_then_change(video, *args, sample=frames.sample_video, **options):
        sampled = sample(video, *args, **options)
        write_video(video.path, count=30)
        return sampled

    monkeypatch.setattr(frames, "sample_video", sample_then_change)
    (error,) = errors(extract(write_videos(tmp_path, 1)))
    assert "changed while" in error
    assert surg.open_cache(tmp_path / "cache").listed() == []


@pytest.mark.parametrize("array", ["features", "pixels", "motion"])
def test_only_a_damaged_entry_is_rebuilt(study, array):
    before = cached_features(study)
    (chunk,) = (p for p in study.glob(f"cache/*/*/v1-*/{array}/c/**/0") if p.is_file())
    others = {p: p.stat().st_ino for p in study.glob("cache/*/*/v*") if p not in chunk.parents}
    chunk.write_bytes(chunk.read_bytes()[:-1])
    (problem,) = surg.verify_cache(study / "cache").problems
    assert "'v1'" in problem.message
    assert new(extract(study)) == [1]
    assert surg.verify_cache(study / "cache").problems == []
    assert others == {path: path.stat().st_ino for path in others}
    assert_same(cached_features(study), before)


def test_later_videos_follow_the_precision_that_began_the_set(study, monkeypatch):
    forbid(monkeypatch, models, "machine_choices")
    write_video(study / "videos/late.mp4", seed=7)
    assert new(extract(study)) == [1]


def test_a_full_disk_gets_a_plain_message_and_leaves_no_draft(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    write_videos(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Draft, "append", full)
        with pytest.raises(SurgError, match="disk is full"):
            extract(tmp_path)
    assert list(tmp_path.rglob(".partial*")) == []
    assert new(extract(tmp_path)) == [3]


def test_shards_and_simultaneous_commands_equal_one_command(extracted, tmp_path):
    sharded, shared = write_videos(tmp_path / "a"), write_videos(tmp_path / "b")
    assert [new(extract(sharded, shard=shard)) for shard in ("1/2", "0/2", "2/2")] == [
        [2],
        [1],
        [0],
    ]
    commands = [threading.Thread(target=extract, args=[shared]) for _ in range(2)]
    for command in commands:
        command.start()
    for command in commands:
        command.join()
    for folder in sharded, shared:
        assert_same(cached_features(folder), cached_features(extracted))
    with pytest.raises(SurgError, match="I/N"):
        extract(sharded, shard="3/2")


@pytest.mark.parametrize("sampler", ["uniform", "timeline"])
def test_videos_that_are_read_at_once_give_the_same_on_any_cores(tmp_path, monkeypatch, sampler):
    results = []
    for cores in (1, 3):
        monkeypatch.setattr(readers, "cpu_threads", lambda cores=cores: cores)
        if cores > 1:  # it opens only when all three videos are being read
            together, probe = threading.Barrier(3, timeout=30), sampling.probe
            monkeypatch.setattr(
                sampling, "probe", lambda *a, b=together, p=probe, **k: [b.wait(), p(*a, **k)][1]
            )
        study = write_videos(tmp_path / str(cores))
        assert errors(extract(study, sampler=sampler)) == []
        results.append(cached_features(study, sampler=sampler))
    np.testing.assert_equal(*results)


def test_an_edited_comment_is_encoded_alone_and_a_score_not_at_all(study):
    (study / "surg.toml").write_text(f"[encoders.gpt2]\nweights = '{checkpoint('gpt2')}'")
    sheet = "video,flow,comment\nv0,1,Rough.\nv1,{},{}\nv2,3,\n"
    for score, comment, expected in [(2, "Fine.", 3), (4, "Fine.", 0), (4, "Very fine.", 1)]:
        (study / "ratings.csv").write_text(sheet.format(score, comment))
        assert new(extract(study)) == [0, expected]


def test_each_surgery_keeps_each_frame_in_its_place(surgeries):
    assert errors(extract(surgeries, sampler="labelled")) == []
    assert surg.open_cache(surgeries / "cache").listed("frames") == []  # pixels only on request
    extract(surgeries, sampler="labelled", keep_frames=True)
    pixels = surg.open_cache(surgeries / "cache").frames()
    features = cached_features(surgeries, sampler="labelled")
    assert sorted(features) == ["VID01", "VID02", "VID06", "VID08"]
    for video, found in features.items():
        assert (pixels[video][:, 0, 0, 1] == 8 * np.arange(7)).all()  # green counts the seconds
        np.testing.assert_allclose(found, quarters_by_hand(pixels[video]), atol=1e-3)


def test_frames_are_not_kept_on_a_disk_too_small(surgeries, monkeypatch):
    usage = shutil.disk_usage(surgeries)._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    (error,) = errors(extract(surgeries, sampler="labelled", keep_frames=True))
    assert "needs 4.2 MB" in error  # 4 x 7 frames of 224 x 224 x 3 bytes


def test_new_videos_are_treated_as_the_study_was_or_refused(study, tmp_path):
    weights = shutil.copytree(checkpoint("resnet50"), tmp_path / "weights")
    extract(study, "resnet50", weights=weights)
    recipe = surg.open_cache(study / "cache").recipe("resnet50")
    videos = [Video("again", (study / "videos/v1.mp4",))]
    scratch, problems = extract_like(recipe, videos, tmp_path / "scratch", device="cpu")
    assert problems == []
    expected = cached_features(study, "resnet50")["v1"]
    np.testing.assert_array_equal(scratch.features("resnet50")["again"], expected)
    with (weights / "config.json").open("a") as config:
        config.write(" ")
    with pytest.raises(SurgError, match="have changed"):
        extract_like(recipe, videos, tmp_path / "scratch")


def test_given_encoders_or_none_fill_a_scratch_cache(study, tmp_path):
    (tmp_path / "bad.mp4").write_bytes(b"not a video")
    good = Video("good", (study / "videos/v1.mp4",), numbers=(0, 5, 9))
    videos, how = (
        [Video("bad", (tmp_path / "bad.mp4",)), good],
        {"decoder": "pyav", "device": "cpu"},
    )
    unencoded, [problem] = extract_with({}, videos, tmp_path / "frames", **how)
    assert "bad.mp4" in problem.message and unencoded.listed() == []
    assert unencoded.frames().entries["good"].read("index").tolist() == [0, 5, 9]
    expected = quarters_by_hand(unencoded.frames()["good"])

    encoders = {"once": quarters(), "twice": quarters(gain=2.0)}
    made, [_] = extract_with(encoders, videos, tmp_path / "features", **how)
    assert not made.listed("frames")
    for label, gain in {"once": 1, "twice": 2}.items():
        found = made.features(label, "labelled")["good"]
        np.testing.assert_allclose(found, gain * expected, atol=1e-3)


def test_one_scan_serves_both_samplers_and_outlives_the_frames(tmp_path, monkeypatch):
    use_tiny_inception(tmp_path, monkeypatch)
    scenes = np.random.default_rng(0)
    cuts = np.array([backdrop(scenes) for _ in range(40)]).repeat([1] * 39 + [21], axis=0)
    write_video(tmp_path / "videos/cuts.mp4", cuts, options={"crf": "0"})
    surg.extract_features(tmp_path, [quarters()], ["uniform", "ca"], device="cpu")
    cache = surg.open_cache(tmp_path / "cache")
    chosen = cache.features("quarters", "ca").entries["cuts"].read("index")
    assert chosen.tolist() == surg.keyframes(tmp_path / "videos/cuts.mp4").to_json()["selected"]
    assert chosen.max() < 40  # the still ending has no key frame
    assert cache.features("quarters", "uniform").entries["cuts"].read("index").max() == 59

    before = cached_features(tmp_path, sampler="ca")["cuts"]
    surg.collect_garbage(tmp_path / "cache", ["frames"], yes=True)
    forbid(monkeypatch, Models, "scanner")
    assert new(extract(tmp_path, sampler="ca")) == [0]
    assert new(extract(tmp_path, quarters(gain=2.0), sampler="ca")) == [1]
    np.testing.assert_array_equal(cached_features(tmp_path, sampler="ca")["cuts"], 2 * before)


def test_an_open_ended_trim_is_stored_as_plain_json(study):
    (study / "surg.toml").write_text("[video]\ntrim = [0.1, inf]")
    extract(study)
    entry = surg.open_cache(study / "cache").features("quarters").entries["v0"]
    assert entry.attrs["trim"] == [0.1, None]
