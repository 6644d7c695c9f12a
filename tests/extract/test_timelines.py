"""The timeline sampler. Each synthetic frame is a flat grey that tells its number."""

import numpy as np
import pytest
import torch
from support.datasets import write_cholec80, write_endoscapes, write_study
from support.inception import use_tiny_inception
from support.studies import errors, extract, quarters
from support.videos import write_pictures, write_video

import surg
from surg.errors import SurgError
from surg.extract import frames as frames_module
from surg.extract import pipeline, rows, sampling
from surg.extract.decode import read_frames
from surg.extract.outputs import OUTPUTS, Output, motion
from surg.workspace import load_study

GREY = 4  # levels from one frame to the next
PLAIN = {"mean": (0, 0, 0), "std": (1, 1, 1)}
STEPS = '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]\n'


def numbered(count, tint=0):
    frames = np.empty((count, 32, 32, 3), np.uint8)
    frames[:] = GREY * np.arange(count)[:, None, None, None]
    frames[:, -2:, -2:] = tint  # so that no two videos are copies
    return frames


def film(folder, name="a", count=60, fps=25):
    frames = numbered(count, ord(name))
    write_video(folder / f"videos/{name}.mp4", frames, fps=fps, options={"crf": "0"})
    return folder


def shown(features):
    """The number of the frame in each row. Encoding darkens it by a level or two."""
    return ((features * 255 + 1) / GREY).round().astype(int).tolist()


def timeline(folder, video="a", name="quarters"):
    return load_study(folder)[1].features(name, "timeline").entries[video]


@pytest.fixture
def decodings(monkeypatch):
    asked = []

    def noting(video, *how):
        asked.append(video.id)
        return read_frames(video, *how)

    for module in (sampling, frames_module):
        monkeypatch.setattr(module, "read_frames", noting)
    return asked


@pytest.fixture
def encoded(monkeypatch):
    """How many inputs each call of the encoder had."""
    counts = []

    def counting(job, vision, work, run=pipeline._run_batch):
        counts.append(sum(pixels is not None for pixels in work.batch))
        run(job, vision, work)

    monkeypatch.setattr(pipeline, "_run_batch", counting)
    return counts


def test_a_step_is_the_frame_on_show_in_a_file_or_a_folder_and_needs_no_sheet(tmp_path):
    write_study(film(tmp_path), extra="[video]\nfps = 25")
    write_pictures(tmp_path / "videos/b", numbered(60), numbers=range(1, 61))
    assert errors(extract(tmp_path, sampler="timeline", rate=2)) == []
    for video, first in {"a": 0, "b": 1}.items():
        entry = timeline(tmp_path, video)
        assert shown(entry.read("features")[:, 0]) == [0, 12, 25, 37, 50]
        assert (entry.read("index") - first).tolist() == [0, 12, 25, 37, 50]
        assert entry.read("times").tolist() == [0, 0.5, 1, 1.5, 2]


def test_a_slow_video_repeats_its_frames_and_each_is_encoded_once(tmp_path, encoded):
    extract(film(tmp_path, count=3, fps=1), sampler="timeline", rate=3)
    assert shown(timeline(tmp_path).read("features")[:, 0]) == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    assert sum(encoded) == 3


def test_steps_within_a_trim_keep_their_times(tmp_path):
    write_study(film(tmp_path), extra="[video]\ntrim = [1, 2]")
    extract(tmp_path, sampler="timeline", rate=5)
    assert shown(timeline(tmp_path).read("features")[:, 0]) == [25, 30, 35, 40, 45]
    np.testing.assert_allclose(timeline(tmp_path).read("times"), [1, 1.2, 1.4, 1.6, 1.8])


class EachFrame(torch.nn.Module):
    """A video encoder whose one token holds the grey of each frame of the window."""

    def forward(self, clips):
        return clips[:, :, 0, 0, 0][:, None]


def test_a_video_encoder_gets_windows_that_end_at_their_step(tmp_path):
    write_study(film(tmp_path, fps=16), extra=STEPS)
    (tmp_path / "labels.csv").write_text("video,start,end,step\na,0,2,cut")
    encoder = surg.encoder_from_module("each", EachFrame(), kind="video", normalisation=PLAIN)
    assert errors(surg.extract_features(tmp_path, encoder, device="cpu")) == []
    assert shown(timeline(tmp_path, name="each").read("features")) == [
        [max(0, 16 * second - 2 * back) for back in reversed(range(16))] for second in range(4)
    ]
    with pytest.raises(SurgError, match="Use --sampler timeline"):
        extract(tmp_path, encoder, "labelled")


def test_one_decoding_serves_every_sampler_and_output(tmp_path, monkeypatch, decodings):
    use_tiny_inception(tmp_path, monkeypatch)
    extra = Output("second", motion.RATE, {}, _Renamed, timeline_only=True)
    monkeypatch.setattr("surg.extract.features.OUTPUTS", [*OUTPUTS, extra])
    together, apart = film(tmp_path / "together"), film(tmp_path / "apart")
    samplers = ["uniform", "ca", "timeline"]
    surg.extract_features(together, quarters(), samplers, rate=4, device="cpu")
    assert decodings == ["a"]
    for sampler in samplers:
        assert not (apart / "cache/second").exists()
        extract(apart, sampler=sampler, rate=4 if sampler == "timeline" else None)
    one, other = (surg.open_cache(folder / "cache") for folder in (together, apart))
    for sampler in samplers:
        found, expected = (cache.features("quarters", sampler)["a"] for cache in (one, other))
        np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(one.output("motion")["a"], other.output("second")["a"])


class _Renamed(motion.MotionMeter):
    def arrays(self):
        return {"second": super().arrays()["motion"]}


def test_labels_change_no_timeline_and_both_kinds_of_features_are_looked_after(tmp_path, decodings):
    study = write_study(film(film(tmp_path / "study"), "b"), extra=STEPS)
    (study / "labels.csv").write_text("video,start,end,step\na,0,1,cut")
    extract(study, sampler="labelled")
    assert "2 of 2 videos cached" in str(extract(study, sampler="timeline"))
    assert not (study / "cache/motion").exists()
    assert str(surg.collect_garbage(study / "cache", ["unused"])) == "Nothing to remove."
    surg.export_cache(study / "cache", tmp_path / "out.h5")
    surg.import_cache(tmp_path / "cache", tmp_path / "out.h5")
    imported = surg.open_cache(tmp_path / "cache")
    assert list(imported.features("quarters")) == ["a"]
    assert list(imported.features("quarters", "timeline")) == ["a", "b"]

    decodings.clear()
    (study / "labels.csv").write_text("video,start,end,step\na,1,2,sew\nb,0,2,cut")
    assert "0 of them new" in str(extract(study, sampler="timeline"))
    assert decodings == []
    (study / "videos/a.mp4").unlink()
    (study / "labels.csv").write_text("video,start,end,step\na,0,1,sew")
    relabelled, cache = load_study(study)
    assert all(problem.notice for problem in relabelled.problems)
    assert "a" in cache.features("quarters", "timeline")
    assert "a" not in cache.features("quarters", "labelled")


def test_the_cache_keeps_its_rate_and_labels_follow_it(tmp_path):
    write_study(film(tmp_path), extra=STEPS)
    (tmp_path / "labels.csv").write_text("video,start,end,step\na,0,1,cut")
    surg.extract_features(tmp_path, quarters(), rate=4, device="cpu")
    assert (tmp_path / "cache/motion").exists()
    assert "(timeline): 1 of 1 videos cached, 0 of" in str(
        surg.extract_features(tmp_path, quarters())
    )
    write_study(tmp_path, extra=f"[workflow]\nrate = 2\n{STEPS}")
    assert len(load_study(tmp_path)[0].labels.videos["a"].numbers) == 4
    extract(tmp_path, sampler="labelled")
    study, cache = load_study(tmp_path)
    assert len(study.labels.videos["a"].numbers) == len(cache.features("quarters")["a"]) == 2


def test_a_datasets_unlabelled_pictures_and_videos_are_in_its_timelines(tmp_path):
    write_endoscapes(tmp_path / "endoscapes", train=(5,), val=(), test=(), steps=2)
    write_cholec80(tmp_path / "c80", videos=(1, 2), seconds=3)
    (tmp_path / "c80/phase_annotations/video02-phase.txt").unlink()
    extract(write_study(tmp_path, "endoscapes", "c80"), sampler="timeline")
    index = timeline(tmp_path, "endoscapes5").read("index")
    assert index.tolist() == [1000, 1025, 1025, 1025, 1025, 1125, 1150]
    assert timeline(tmp_path, "video02").read("index").tolist() == [0, 25, 50]


def test_a_stopped_extraction_resumes_within_the_video(tmp_path, monkeypatch, encoded):
    monkeypatch.setattr(rows, "PART_ROWS", 16)
    counting = pipeline._run_batch

    def stop_at_the_third(*arguments):
        if len(encoded) == 2:
            raise KeyboardInterrupt
        counting(*arguments)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(pipeline, "_run_batch", stop_at_the_third)
        extract(film(tmp_path), sampler="timeline", rate=25)
    assert sum(encoded) == 32
    second_part = next(tmp_path.glob("cache/features/*/a-*_16"))
    (second_part / "features/c/0/0").write_bytes(b"cut")
    extract(tmp_path, sampler="timeline", rate=25)
    assert sum(encoded) == 32 + 60 - 16
    assert shown(timeline(tmp_path).read("features")[:, 0]) == list(range(60))
    assert len(list(tmp_path.glob("cache/features/*/a-*"))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "uniform", "rate": 2}, "Add --sampler timeline"),
        ({"sampler": "timeline", "rate": 0}, "above 0"),
        ({"sampler": "timeline", "rate": float("nan")}, "above 0"),
        ({"sampler": "timeline", "keep_frames": True}, "Leave out --keep-frames"),
    ],
)
def test_options_that_cannot_be_met_are_refused(tmp_path, options, message):
    with pytest.raises(SurgError, match=message):
        extract(tmp_path, **options)
