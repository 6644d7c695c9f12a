"""Every kind of video reaches the browser upright and on surg's clock."""

import numpy as np
import pytest
from support.review import Client, served
from support.videos import (
    damaged,
    ffmpeg,
    ffprobe_times,
    moving_square,
    shown_by_ffmpeg,
    write_pictures,
    write_video,
)

import surg
from surg.extract.decode import playback_of, write_playable
from surg.review.opened import code_of
from surg.video import Video


def copied(video, folder):
    list(write_playable(video, folder / "copy.mp4"))
    return folder / "copy.mp4"


def assert_alike(copy, frames):
    assert np.abs(shown_by_ffmpeg(copy).astype(int) - frames).mean() < 6


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.avi", "mpeg4"), ("a.mp4", "libx265"), ("a.mts", "libx264"), ("a.h264", "libx264")],
)
def test_other_formats_are_copied(tmp_path, name, codec):
    quiet = {"x265-params": "log-level=none"} if codec == "libx265" else {}
    path = write_video(tmp_path / name, count=10, codec=codec, options=quiet)
    video = Video("a", (path,), crop=(0, 0, 0.5, 0.5), trim=(0.1, 0.2))
    assert playback_of(video).media_type is None
    copy = copied(video, tmp_path)
    assert_alike(copy, shown_by_ffmpeg(path))
    assert ffprobe_times(copy) == pytest.approx(np.arange(10) / 25, abs=1e-3)


@pytest.mark.parametrize("turn", [(0, 1, -1, 0), (0, -1, 1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1)])
def test_a_copy_is_upright(tmp_path, turn):
    path = write_video(tmp_path / "a.mov", count=3)
    data, (a, b, c, d) = bytearray(path.read_bytes()), turn
    matrix = data.index(b"tkhd") + 44
    data[matrix : matrix + 20] = (np.array([a, b, 0, c, d]) << 16).astype(">i4").tobytes()
    path.write_bytes(data)
    video, is_mirrored = Video("a", (path,)), a * d - b * c < 0
    assert (playback_of(video).media_type is None) == is_mirrored
    before = "hflip," if is_mirrored else ""  # older releases of ffmpeg take a mirror for a turn
    source = write_video(tmp_path / "b.mov", count=3) if is_mirrored else path
    assert_alike(copied(video, tmp_path), shown_by_ffmpeg(source, before))


def test_parts_pictures_wide_pixels_and_dropouts(tmp_path):
    frames = moving_square(12)
    whole = shown_by_ffmpeg(write_video(tmp_path / "whole.mp4", frames))
    parts = [write_video(tmp_path / f"{n}.mp4", frames[n : n + 6]) for n in (0, 6)]
    pictures = Video("a", write_pictures(tmp_path / "frames", frames), fps=25)
    for video in (Video("a", tuple(parts)), pictures):
        assert playback_of(video).media_type is None
        assert_alike(copy := copied(video, tmp_path), whole)
        assert ffprobe_times(copy)[-1] == pytest.approx(11 / 25, abs=1e-3)

    ffmpeg("-i", parts[0], "-vf", "setsar=3/2", "-c:v", "libx264", tmp_path / "wide.mts")
    copy = copied(Video("a", (tmp_path / "wide.mts",)), tmp_path)
    assert (
        len(ffmpeg("-i", copy, "-vframes", "1", "-f", "rawvideo", "-pix_fmt", "gray", "-"))
        == 96 * 48
    )

    source = write_video(tmp_path / "long.mp4", count=100, options={"g": "5"})
    times = ffprobe_times(copied(Video("a", (damaged(source, tmp_path / "d.mp4", 52),)), tmp_path))
    assert len(times) < 100 and times[-1] == pytest.approx(99 / 25, abs=1e-3)


def test_ranges_are_served_and_gc_removes_the_copies(tmp_path):
    plain = write_video(tmp_path / "videos/plain.MOV", count=5)
    write_video(tmp_path / "videos/old.avi", count=5, codec="mpeg4")
    (tmp_path / "videos/empty.mp4").touch()
    with served(tmp_path) as server:
        client = Client(server)
        part = client.ask(f"media?id={code_of('plain')}", Range="bytes=10-19")
        assert (part.status, part.body) == (206, plain.read_bytes()[10:20])
        assert not (tmp_path / "cache").exists()
        for _ in range(2):
            body = client.ask(f"media?id={code_of('old')}").body
            [copy] = (tmp_path / "cache").rglob("*.mp4")
            assert body == copy.read_bytes()
            surg.collect_garbage(tmp_path / "cache", ["frames"], yes=True)
            assert not copy.exists()
        assert client.ask(f"media?id={code_of('empty')}").status == 409
        assert "is empty" in client.ask(f"player?id={code_of('empty')}").error
