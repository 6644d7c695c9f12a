"""A bad file is named with its cause, costs that file alone, and never passes for a short one."""

import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from PIL import Image
from support.videos import decoded, ffmpeg, moving_square, write_pictures, write_video

from surg.errors import SurgError
from surg.extract.decode import probe, process, read_frames
from surg.video import Decoding, Video

X264 = "-c:v libx264 -preset veryfast -g 10"
KINDS = {
    "index-last.mp4": X264,
    "index-first.mp4": f"{X264} -movflags faststart",
    "fragments.mp4": f"{X264} -movflags frag_keyframe+empty_moov",
    "a.mkv": X264,
    "streamed.mkv": f"{X264} -live 1",
    "mpeg4.avi": "-c:v mpeg4",
    "mjpeg.avi": "-c:v mjpeg",
    "a.ts": X264,
    "a.flv": X264,
    "a.ogv": "-c:v libtheora -page_duration 100000",
}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    outputs = [part for name, how in KINDS.items() for part in (*how.split(), folder / name)]
    ffmpeg("-f", "lavfi", "-i", "testsrc2=size=96x64:rate=10:duration=4", *outputs)
    return folder


def spoiled(source, folder, change):
    (folder / source.name).write_bytes(change(source.read_bytes()))
    return folder / source.name


@pytest.mark.parametrize("name", KINDS)
def test_a_file_cut_anywhere_is_refused(clips, tmp_path, name):
    assert len(decoded(clips / name).index) == 40
    whole = (clips / name).read_bytes()
    for share in np.random.default_rng(0).uniform(0.2, 0.9, 3):
        kept = whole[: int(share * len(whole))]
        for data in (kept, kept.ljust(len(whole), b"\0")):  # the second had its space reserved
            (tmp_path / name).write_bytes(data)
            with pytest.raises(SurgError, match=rf"{name} is (damaged or )?incomplete"):
                decoded(tmp_path / name)


def with_hole(data):
    start, length = len(data) * 6 // 10, len(data) // 20
    return data[:start] + bytes(length) + data[start + length :]


@pytest.mark.parametrize("name", KINDS)
def test_a_hole_is_reported_as_damage(clips, tmp_path, name):
    with pytest.raises(SurgError, match=r"damaged or incomplete: .* are broken"):
        decoded(spoiled(clips / name, tmp_path, with_hole))


def test_damage_that_is_trimmed_away_does_no_harm(clips, tmp_path):
    path = spoiled(clips / "index-first.mp4", tmp_path, with_hole)
    for trim in ((0, 1), (3.2, 4)):
        expected = decoded(clips / path.name, trim=trim)
        assert (decoded(path, trim=trim).pixels == expected.pixels).all()


def test_the_cheap_probe_sees_a_half_copied_file(clips, tmp_path):
    path = spoiled(clips / "index-first.mp4", tmp_path, lambda data: data[: len(data) // 2])
    with pytest.raises(SurgError, match="half-copied"):
        probe(Video("x", (path,)))


def test_a_whole_file_with_a_wrong_header_is_read_and_reported(clips, tmp_path, caplog):
    def lengthen(data):
        return data.replace(struct.pack(">d", 4000), struct.pack(">d", 9000), 1)

    assert len(decoded(spoiled(clips / "a.mkv", tmp_path, lengthen)).index) == 40
    assert "4.0 s of the 9.0 s" in caplog.text


def test_files_that_are_no_videos_are_named_with_the_cause(clips, tmp_path):
    (tmp_path / "empty.mp4").touch()
    (tmp_path / "text.mp4").write_text("Not a video.\n" * 50)
    (tmp_path / "other.mkv").write_bytes((clips / "a.mkv").read_bytes())
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mkv\n")
    [cover] = write_pictures(tmp_path, moving_square(1))
    sound = ["-f", "lavfi", "-i", "sine=d=0.2"]
    with_cover = ["-c:v", "copy", "-disposition:v", "attached_pic", tmp_path / "cover.mp4"]
    ffmpeg(*sound, "-i", cover, "-vn", tmp_path / "sound.mp4", *with_cover)
    causes = {
        "absent": "is not there",
        "empty": "is empty",
        "text": "is not a video",
        "list": "is not a video",
        "sound": "holds sound only",
        "cover": "holds sound only",
    }
    for name, cause in causes.items():
        with pytest.raises(SurgError, match=rf"{name}\.mp4 {cause}"):
            decoded(tmp_path / f"{name}.mp4")


def test_a_bad_picture_is_named(tmp_path):
    files = write_pictures(tmp_path, moving_square(3), suffix=".jpg")
    whole = files[1].read_bytes()
    for data, cause in ((b"", "empty"), (b"text", "not a picture"), (whole[:-99], "incomplete")):
        files[1].write_bytes(data)
        with pytest.raises(SurgError, match=rf"000001\.jpg .*{cause}"):
            list(read_frames(Video("x", files, fps=1.0), Decoding()))


def test_oversized_pictures_are_refused_by_their_header(tmp_path):
    Image.new("1", (7000, 7000)).save(tmp_path / "0.png")
    (tmp_path / "huge.y4m").write_text("YUV4MPEG2 W15000 H15000 F25:1 C420jpeg\nFRAME\n")
    for video in (Video("x", (tmp_path / "0.png",), fps=1), Video("x", (tmp_path / "huge.y4m",))):
        with pytest.raises(SurgError, match="over 40 million pixels"):
            probe(video)


def decoders(parent=None):
    children = psutil.Process(parent).children()
    return [child for child in children if "surg.extract.decode.worker" in child.cmdline()]


@pytest.fixture
def reading(tmp_path):
    """A video that is being read, and its decoder."""
    process.stop_idle_decoders()
    frames = read_frames(Video("x", (write_video(tmp_path / "a.mp4", count=80),)), Decoding())
    next(frames)
    [decoder] = decoders()
    return frames, decoder


@pytest.mark.parametrize(("fault", "cause"), [("kill", "crashed"), ("suspend", "made no progress")])
def test_a_crash_or_a_hang_costs_one_file(reading, tmp_path, monkeypatch, fault, cause):
    frames, decoder = reading
    getattr(decoder, fault)()
    with monkeypatch.context() as patch, pytest.raises(SurgError, match=rf"a\.mp4.*{cause}"):
        patch.setattr(process, "STALL_SECONDS", 1)
        list(frames)
    assert not decoder.is_running()
    assert len(decoded(tmp_path / "a.mp4").index) == 80


def test_leaving_early_ends_the_decoder_even_beside_torchvision(reading):
    import torchvision  # noqa: F401

    frames, decoder = reading
    frames.close()
    assert not decoder.is_running()


def test_one_decoder_serves_many_videos_and_each_thread_gets_its_own(reading, tmp_path):
    frames, decoder = reading
    list(frames)
    paths = [write_video(tmp_path / f"{n}.mp4", count=20 + n) for n in range(4)]
    with pytest.raises(SurgError):
        decoded(tmp_path / "absent.mp4")
    decoded(paths[0])
    assert decoders() == [decoder]
    with ThreadPoolExecutor(2) as threads:
        assert [len(f.index) for f in threads.map(decoded, paths)] == [20, 21, 22, 23]


def test_a_killed_parent_leaves_no_decoder(tmp_path):
    script = """if True:
        import multiprocessing, pathlib, sys
        from surg.extract.decode import Decoding, read_frames
        from surg.video import Video
        multiprocessing.current_process().daemon = True  # as a Dask worker is
        frames = read_frames(Video("x", (pathlib.Path(sys.argv[1]),)), Decoding())
        print(len(next(frames).index), flush=True)
        input()"""
    command = [sys.executable, "-c", script, write_video(tmp_path / "a.mp4", count=80)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    # A file in the current folder must not stand in for a library in the decoder.
    (tmp_path / "av.py").write_text("raise SystemExit")
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as parent:
        assert int(parent.stdout.readline()) == 16
        [decoder] = decoders(parent.pid)
        parent.kill()
    with pytest.raises(psutil.NoSuchProcess):
        for _ in range(600):
            if decoder.status() == psutil.STATUS_ZOMBIE:
                raise psutil.NoSuchProcess(decoder.pid)
            time.sleep(0.05)
