"""What recorders write: parts, dropouts and bare streams, held against the undamaged whole."""

from types import SimpleNamespace
from zlib import crc32

import av
import numpy as np
import pytest
from PIL import Image
from support.sheets import messages
from support.videos import damaged, ffmpeg, write_video

import surg
from surg.cache.dropouts import as_attrs
from surg.errors import SurgError
from surg.extract.decode import Frames, probe, reading
from surg.extract.decode.footage import Footage
from surg.extract.decode.recording import Recording
from surg.extract.decode.thinning import Thinning
from surg.extract.outputs.motion import MotionMeter
from surg.extract.sampling import sample_video
from surg.heads.skill.activity import Attempt
from surg.heads.workflow.frames import FrameTable
from surg.runs.store import RunStore
from surg.study import open_study
from surg.study.model import LabelledFrames
from surg.train.workflow import workflow_material
from surg.video import Decoding, Dropout, Video

FRAMES = 150
X264 = "-c:v libx264 -preset veryfast -x264-params scenecut=0:b-adapt=0:keyint=6"
X265 = "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none:keyint=6"
KINDS = {
    "a.ts": X264,
    "open.ts": f"{X264}:open-gop=1",
    "hevc.ts": X265,
    "a.mp4": X264,
    "a.mkv": f"{X264} -cluster_time_limit 100",
    "mpeg4.avi": "-c:v mpeg4 -g 6",
    "mjpeg.avi": "-c:v mjpeg",
    "a.mpg": "-c:v mpeg2video -g 6 -bf 2",
    "a.h264": f"{X264} -frames:v 20 -r 10",
    "a.hevc": f"{X265} -frames:v 20 -r 10",
    "untimed.hevc": f"{X265}:vui-timing-info=0 -frames:v 20",
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recorded")
    outputs = [part for name, how in KINDS.items() for part in (*how.split(), folder / name)]
    ffmpeg("-f", "lavfi", "-i", f"testsrc2=size=64x48:rate=25:duration={FRAMES / 25}", *outputs)
    cut = ["-c", "copy", "-f", "segment", "-segment_frames", "48,102", "-reset_timestamps", "1"]
    ffmpeg("-i", folder / "a.mp4", *cut, "-segment_start_number", "1", folder / "GX%02d0007.mp4")
    return folder


def read(files, thinning=None, threads=1, **view):
    """Each frame's seconds from the first and its checksum, by number; and the dropouts."""
    video = Video("a", tuple(files), **view)
    recording = Recording(video, threads, lambda: None)
    with pytest.MonkeyPatch.context() as patch:  # scaling is slow, and has its own tests
        patch.setattr(
            reading, "Scaler", lambda *_: lambda frame, _: crc32(frame.to_ndarray().tobytes())
        )
        frames = list(reading.read(video, Decoding(), thinning, recording))
    zero = frames[0][1]
    return {n: (round(time - zero, 3), pixels) for n, time, pixels in frames}, recording.dropouts


def with_hole(source, folder, share):
    data = bytearray(source.read_bytes())
    start, length = int(share * len(data)), len(data) // 40
    data[start : start + length] = bytes(length)
    (folder / source.name).write_bytes(data)
    return folder / source.name


def sampled(*files):
    return sample_video(Video("a", files), Decoding(), scanner=None, watch=lambda _: None)


def test_parts_give_the_frames_of_the_uncut_file(clips, monkeypatch):
    parts, whole = sorted(clips.glob("GX*")), [clips / "a.mp4"]
    assert len(parts) == 3 and read(parts) == read(whole)
    assert probe(Video("a", tuple(parts), trim=(1, 5)), count=True).frames == 100
    monkeypatch.delattr(Footage, "intact_frames")  # so it must decode sparsely
    for view in ({"numbers": (0, 47, 48, 120)}, {"rate": 3.0}, {"trim": (1.8, 4.2)}):
        assert read(parts, **view) == read(whole, **view)
    assert read(parts, Thinning([2], step_rate=1.5)) == read(whole, Thinning([2], step_rate=1.5))


@pytest.mark.parametrize("share", [0.31, 0.5, 0.52, 0.77])
def test_a_transport_stream_may_be_cut_within_a_frame(clips, tmp_path, share):
    data = (clips / "a.ts").read_bytes()
    cut = int(share * len(data) / 188) * 188
    (tmp_path / "0.ts").write_bytes(data[:cut])
    (tmp_path / "1.ts").write_bytes(data[cut:])
    whole, _ = read([clips / "a.ts"])
    frames, _ = read(sorted(tmp_path.iterdir()))
    assert len(frames) > FRAMES - 12 and frames.items() <= whole.items()


@pytest.mark.parametrize("name", ["a.ts", "open.ts", "hevc.ts", "a.mp4", "a.mkv"])
def test_frames_around_a_dropout_keep_their_numbers_times_and_pixels(
    clips, tmp_path, monkeypatch, name
):
    monkeypatch.setattr("surg.extract.decode.recording.MOST_LOST", 0.2)  # the clips are short
    whole, _ = read([clips / name])
    for number in (60, 61, 62, 63, 66):  # key frames, P-frames and B-frames
        path = damaged(clips / name, tmp_path / name, number)
        frames, [lost] = read([path])
        left_out = range(lost.first_frame, lost.last_frame + 1)
        assert frames == {n: frame for n, frame in whole.items() if n not in left_out}
        assert (lost.start, lost.end) == (left_out.start / 25, left_out.stop / 25)
        assert read([path], threads=3) == (frames, [lost])
        assert read([path], trim=(0, 99)) == (frames, [lost])  # which decodes sparsely
        labelled, _ = read([path], numbers=(0, left_out[-1], 100))
        assert labelled == {0: whole[0], left_out[-1]: whole[left_out[0] - 1], 100: whole[100]}


@pytest.mark.parametrize("name", ["a.ts", "a.mp4", "a.mkv", "mpeg4.avi", "mjpeg.avi"])
def test_a_hole_of_several_frames_shifts_nothing(clips, tmp_path, monkeypatch, name):
    monkeypatch.setattr("surg.extract.decode.recording.MOST_LOST", 0.2)  # the clips are short
    whole, _ = read([clips / name])
    for share in (0.3, 0.5, 0.61):
        frames, dropouts = read([path := with_hole(clips / name, tmp_path, share)])
        assert dropouts and FRAMES - 1 in frames and frames.items() <= whole.items()
        assert read([path], numbers=(0, 140))[0] == {0: whole[0], 140: whole[140]}


def test_a_loss_of_whole_frames_from_a_transport_stream_shifts_nothing(clips, tmp_path):
    # Where a frame's header states its length, it is complete before the loss is noticed.
    path = tmp_path / "a.ts"
    ffmpeg("-i", clips / "a.ts", "-c", "copy", "-omit_video_pes_length", "0", path)
    whole, data = read([path])[0], path.read_bytes()
    with av.open(path) as container:
        starts = [packet.pos for packet in container.demux()]
    for number in range(60, 66):
        path.write_bytes(data[: starts[number]] + data[starts[number + 2] :])
        frames, dropouts = read([path])
        assert dropouts and FRAMES - 1 in frames and frames.items() <= whole.items()
        assert read([path], numbers=(0, 140))[0] == {0: whole[0], 140: whole[140]}


@pytest.mark.parametrize("name", ["a.ts", "a.mp4"])
def test_a_dropout_moves_only_the_uniform_frames_that_lay_in_it(clips, tmp_path, name):
    whole, found = sampled(clips / name), sampled(damaged(clips / name, tmp_path / name, 67))
    [lost] = found.dropouts
    expected = whole.frames["uniform"].index
    in_it = (lost.first_frame <= expected) & (expected <= lost.last_frame)
    assert in_it.sum() == 1
    assert (found.frames["uniform"].index == np.where(in_it, lost.first_frame - 1, expected)).all()
    assert found.duration == pytest.approx(6)


def test_heavier_damage_is_refused(clips, tmp_path, monkeypatch):
    with pytest.raises(SurgError, match="cannot say how much is lost"):
        read([with_hole(clips / "a.mpg", tmp_path, 0.5)])
    with pytest.raises(SurgError, match="at most 10% of a video"):
        read([damaged(clips / "a.ts", tmp_path / "a.ts", 30, 60, 90, 120)])
    monkeypatch.setattr("surg.extract.decode.recording.LONGEST_DROPOUT", 0.1)
    with pytest.raises(SurgError, match=r"at most 0\.1 s at a stretch"):
        read([damaged(clips / "a.ts", tmp_path / "a.ts", 60)])


def test_parts_and_dropouts_are_recorded_and_reported(clips, tmp_path):
    from support.studies import extract  # torch

    damaged(clips / "a.ts", tmp_path / "videos" / "lost.ts", 60)
    for part in clips.glob("GX*"):
        (tmp_path / "videos" / part.name).write_bytes(part.read_bytes())
    for sampler in ("timeline", "uniform"):
        [notice] = [m for m in messages(extract(tmp_path, sampler=sampler), True) if "damag" in m]
        entries = surg.open_cache(tmp_path / "cache").features("quarters", sampler).entries
        joined, lost = entries.pop("GX010007").attrs, entries.pop("lost").attrs
        assert not entries and len(joined["parts"]) == 3
        assert [joined["duration"], lost["duration"]] == pytest.approx([6, 6])
        assert f"to {lost['dropouts'][0]['end']:.1f} s" in notice
    (tmp_path / "videos" / "GX030007.mp4").unlink()
    notices = messages(surg.check_study(tmp_path), True)
    assert notice in notices and any("its part GX030007.mp4" in text for text in notices)


@pytest.mark.parametrize("name", ["a.h264", "a.hevc"])
def test_a_bare_stream_is_read_at_its_own_rate(clips, name):
    frames, _ = read([clips / name], stream_fps=50)
    assert [time for time, _ in frames.values()] == [n / 10 for n in range(20)]


def test_a_bare_stream_without_a_rate_takes_fps_or_asks_for_it(clips, tmp_path):
    (tmp_path / "surg.toml").write_text(f"data = ['{clips / 'untimed.hevc'}']")
    with pytest.raises(SurgError, match="Set the recorder's rate as `fps`"):
        probe(open_study(tmp_path).videos["untimed"])
    (tmp_path / "surg.toml").write_text(f"data = ['{clips / 'untimed.hevc'}']\nvideo.fps = 50")
    video = open_study(tmp_path).videos["untimed"]
    frames, _ = read(video.files, stream_fps=video.stream_fps)
    assert [time for time, _ in frames.values()] == [n / 50 for n in range(20)]


def test_an_oversized_mjpeg_file_is_told_the_limit(tmp_path):
    Image.new("L", (7000, 6000)).save(path := tmp_path / "a.mjpeg", "JPEG")
    path.write_bytes(2 * path.read_bytes())
    with pytest.raises(SurgError, match="over 40 million pixels"):
        probe(Video("a", (path,)))


def test_tags_that_are_not_utf8_do_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mkv", count=3)
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe9vf"))
    assert len(read([path])[0]) == 3


def test_labels_count_through_parts_and_past_a_dropout(clips, tmp_path):
    from support.studies import cached_features, extract  # torch

    damaged(clips / "a.ts", tmp_path / "videos" / "lost.ts", 60)
    for file in (clips / "a.ts", *clips.glob("GX*")):
        (tmp_path / "videos" / file.name).write_bytes(file.read_bytes())
    rows = [f"{video},{n},cut" for video in ("a", "lost", "GX010007") for n in (0, 50, 70, 149)]
    (tmp_path / "labels.csv").write_text("\n".join(["video,frame,step", *rows]))
    (tmp_path / "surg.toml").write_text(
        '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]'
    )
    assert any(
        "lost is damaged" in m for m in messages(extract(tmp_path, sampler="labelled"), True)
    )
    features = cached_features(tmp_path, sampler="labelled")
    np.testing.assert_array_equal(features["lost"], features["a"])
    np.testing.assert_array_equal(features["GX010007"], features["a"])


@pytest.mark.parametrize("sampler", ["labelled", "timeline"])
def test_labels_within_a_dropout_are_not_trained_or_tested_on(clips, tmp_path, sampler):
    from support.studies import extract  # torch

    for video in ("lost", "gone"):
        damaged(clips / "a.ts", tmp_path / "videos" / f"{video}.ts", 76)
    (tmp_path / "videos" / "a.ts").write_bytes((clips / "a.ts").read_bytes())
    rows = [f"{video},{n},cut" for video in ("a", "lost") for n in (0, 50, 75, 100)]
    (tmp_path / "labels.csv").write_text("\n".join(["video,frame,step", *rows, "gone,75,sew"]))
    (tmp_path / "surg.toml").write_text(
        '[workflow.tasks.step]\nkind = "one-of"\nlabels = ["cut", "sew"]'
    )
    extract(tmp_path, sampler=sampler, keep_frames=sampler == "labelled")
    store = RunStore(tmp_path)
    table = FrameTable(labels := store.study.labels)
    numbers = {video: frames.numbers.tolist() for video, frames in labels.videos.items()}
    assert numbers == {"a": [0, 50, 75, 100], "lost": [0, 50, 100]}
    inputs = workflow_material(store.cache, table, "quarters", sampler).inputs
    for reads in ["features", "pixels"] if sampler == "labelled" else ["features"]:
        frames = inputs.declaring([reads]).frames
        np.testing.assert_array_equal(frames(table.rows(["lost"])), frames(np.array([0, 1, 3])))


def test_labels_by_time_end_and_resume_with_the_dropout():
    frames = LabelledFrames("own", "a", np.arange(8), np.ones((8, 1)), np.ones((8, 1)), rate=2.0)
    assert frames.without([Dropout(1.0, 2.5, 25, 62)]).numbers.tolist() == [0, 1, 5, 6, 7]


@pytest.mark.parametrize("seconds", [0.5, 2, 6])
def test_a_dropout_is_no_pause_and_moves_no_later_one(seconds):
    times = np.arange(240) / 10
    worked = times - (times - 16).clip(0, 4)  # the only pause is from 16 to 20 s
    pixels = np.zeros((len(times), 224, 224, 3), np.uint8)
    for picture, (x, y) in zip(
        pixels, 90 + 50 * np.c_[np.cos(worked), np.sin(worked)], strict=True
    ):
        picture[int(y) : int(y) + 40, int(x) : int(x) + 40] = 255

    def activity(*dropouts):
        seen = (times < 5) | (times >= 5 + seconds * len(dropouts))
        meter = MotionMeter()
        meter.add(Frames(pixels, np.arange(len(times)), times).rows(seen))
        entry = SimpleNamespace(
            read=meter.arrays().get, attrs={"duration": 24, **as_attrs(dropouts)}
        )
        return Attempt.whole(entry).without_waiting().activity()

    whole, found = activity(), activity(Dropout(5, 5 + seconds, 50, 49 + int(10 * seconds)))
    assert np.array(found.pauses) == pytest.approx(np.array([[16, 20]]), abs=0.25)
    assert found.time == pytest.approx(whole.time, abs=0.15)
    assert found.path_length == pytest.approx(whole.path_length, rel=0.05)


def test_a_display_matrix_of_zeros_turns_nothing(tmp_path):
    data = bytearray(write_video(path := tmp_path / "a.mp4", count=3).read_bytes())
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 4] = bytes(4)
    path.write_bytes(data)
    assert probe(Video("a", (path,))).rotation == 0
