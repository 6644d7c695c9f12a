"""Videos that leave the disk, cannot be read, or are interrupted."""

import shutil
import threading

import numpy as np
import pytest
from support.datasets import write_cholect50, write_study
from support.studies import assert_same, cached_features, errors, extract, quarters, write_videos

import surg
from surg.extract import frames, pipeline, readers
from surg.extract.decode import process, read_frames

SHEET = "video,flow\nv0,1\nv1,2\n"


def doubled(features):
    return {video: 2 * value for video, value in features.items()}


def test_a_second_backbone_needs_the_frames_and_not_the_videos(tmp_path):
    (write_videos(tmp_path) / "ratings.csv").write_text(SHEET)
    extract(tmp_path)
    shutil.rmtree(tmp_path / "videos")
    second = extract(tmp_path, quarters("second", gain=2.0))
    assert (errors(second), second.tallies[0].total, second.tallies[0].new) == ([], 3, 3)
    assert_same(cached_features(tmp_path, "second"), doubled(cached_features(tmp_path)))
    entry = surg.open_cache(tmp_path / "cache").features("second").entries["v1"]
    assert entry.attrs["file"] == "v1.mp4"

    surg.collect_garbage(tmp_path / "cache", ["frames"], yes=True)
    assert errors(extract(tmp_path)) == []
    third = extract(tmp_path, quarters("third", gain=3.0))
    (error,) = errors(third)
    assert "no longer on disk: v0, v1." in error  # v2 is not rated
    assert "0 of 2 videos cached" in str(third)
    assert "train-heads" not in third.text()


def test_kept_frames_stand_in_for_a_dataset(tmp_path):
    study = write_study(tmp_path / "study", write_cholect50(tmp_path / "t50", seconds=3))
    extract(study, sampler="labelled", keep_frames=True)
    shutil.rmtree(tmp_path / "t50/videos")
    assert errors(extract(study, quarters("second", gain=2.0), "labelled")) == []
    first, second = (cached_features(study, name, "labelled") for name in ("quarters", "second"))
    assert len(first) == 4
    assert_same(second, doubled(first))


def test_each_empty_file_is_named_and_none_passes_for_cached(tmp_path):
    (write_videos(tmp_path, 2) / "ratings.csv").write_text(SHEET + "a,3\n")
    for name in "ab":
        (tmp_path / f"videos/{name}.mp4").touch()
    found = sorted(errors(extract(tmp_path)))
    assert ["a.mp4 is empty" in found[0], "b.mp4 is empty" in found[1]] == [True, True]
    for name in "ab":
        (tmp_path / f"videos/{name}.mp4").unlink()
    (error,) = errors(surg.check_study(tmp_path))
    assert "'a' is neither on disk nor cached" in error


def test_gc_spares_a_set_that_is_being_begun(tmp_path, monkeypatch):
    refusals = []

    def collect_then_write(work, write=pipeline._write):
        with pytest.raises(surg.SurgError, match="Another command is writing") as refusal:
            surg.collect_garbage(tmp_path / "cache", ["unused"], yes=True)
        refusals.append(refusal)
        return write(work)

    monkeypatch.setattr(pipeline, "_write", collect_then_write)
    assert errors(extract(write_videos(tmp_path, 1))) == []
    assert refusals
    assert surg.open_cache(tmp_path / "cache").features("quarters").set.attrs["machine"]


@pytest.mark.parametrize("decoder", ["busy", "stuck"])
def test_ctrl_c_ends_any_decoding(tmp_path, monkeypatch, decoder):
    begun, ended = threading.Event(), []

    def decode_for_ever(video, decoding, **_):
        begun.set()
        if decoder == "stuck":
            monkeypatch.setattr(process._Decoder, "send", lambda *_: None)
        try:
            for _ in range(10_000):
                list(read_frames(video, decoding))
        except Exception as error:
            ended.append(type(error).__name__)
            raise

    def interrupted(*_, **__):
        begun.wait()
        raise KeyboardInterrupt

    monkeypatch.setattr(frames, "sample_video", decode_for_ever)
    monkeypatch.setattr(readers, "_take", interrupted)
    with pytest.raises(KeyboardInterrupt):
        extract(write_videos(tmp_path, 1))
    assert ended == ["CancelledError"]
    assert list(tmp_path.rglob(".partial*")) == []


def test_python_takes_one_name_for_a_list_and_refuses_an_unknown_decoder(tmp_path):
    surg.extract_features(write_videos(tmp_path, 1), quarters(), "uniform", device="cpu")
    assert np.shape(cached_features(tmp_path)["v0"]) == (16, 12)
    with pytest.raises(surg.SurgError, match="Did you mean 'pyav'"):
        extract(tmp_path, decoder="PyAV")
