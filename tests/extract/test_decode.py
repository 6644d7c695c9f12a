"""Frames equal what ffmpeg shows, on synthetic clips of every awkward kind."""

from dataclasses import replace
from importlib.util import find_spec

import av
import numpy as np
import pytest
from PIL import Image
from support.videos import (
    decoded,
    ffmpeg,
    ffprobe_times,
    moving_square,
    shown_by_ffmpeg,
    write_pictures,
    write_video,
)

from surg.errors import SurgError
from surg.extract.decode import probe, read_frames
from surg.video import Decoding, Video

X264 = "-c:v libx264 -preset veryfast"
TO_709 = "-vf scale=out_color_matrix=bt709:out_range={0} -colorspace bt709 -color_range {0}"
KINDS = {
    "b-frames.mp4": f"{X264} -bf 3 -g 8",
    "open-gop.mp4": f"{X264} -x264-params open-gop=1:keyint=6:b-adapt=0",
    "b-frames.avi": f"{X264} -bf 3",
    "mpeg4.avi": "-c:v mpeg4 -bf 2",
    "variable-rate.mkv": f"{X264} -vf setpts=N*N/(50*TB)+PTS -vsync vfr",
    "dropped-frames.avi": "-c:v mpeg4 -vf select=mod(n\\,3) -vsync vfr",
    "streamed.avi": "-c:v mpeg4 -seekable 0",
    "streamed.mkv": f"{X264} -live 1",
    "longer-sound.mov": f"{X264} -filter_complex sine=d=3 -timecode 01:00:00:00",
    "theora.ogv": "-c:v libtheora",
    "late-start.mp4": f"{X264} -output_ts_offset 7.5",
    "fragments.mp4": f"{X264} -g 5 -movflags frag_keyframe+empty_moov",
    "full-601.mp4": f"{X264} -pix_fmt yuvj420p",
    "full-709.mp4": f"{X264} {TO_709.format('pc')}",
    "limited-709.mp4": f"{X264} {TO_709.format('tv')}",
    "ten-bit.mp4": f"{X264} -pix_fmt yuv420p10le",
    "odd-size.mkv": "-vf scale=61:45 -c:v ffv1",
    "interlaced.mpg": "-vf tinterlace -flags +ilme+ildct -r 25 -c:v mpeg2video -f vob",
    "wide-pixels.mp4": f"{X264} -vf setsar=2",
    "av1.mkv": "-c:v libaom-av1 -usage realtime -cpu-used 8",
    "vp9.webm": "-c:v libvpx-vp9 -deadline realtime",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params log-level=none:pools=none",
    "broadcast.ts": X264,
    "camcorder.m2ts": X264,
    "mjpeg.avi": "-c:v mjpeg",
    "windows.wmv": "-c:v wmv2",
    "flash.flv": X264,
    "one-frame.mp4": f"{X264} -frames:v 1",
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clips") / "plain.mp4", count=20)


@pytest.fixture(scope="module")
def clips(plain):
    outputs = [part for name, how in KINDS.items() for part in (*how.split(), plain.parent / name)]
    ffmpeg("-i", plain, *outputs)
    return plain.parent


def error(frames, expected):
    """The mean error of the worst frame, in levels."""
    assert frames.pixels.shape == expected.shape
    return np.abs(frames.pixels.astype(np.int16) - expected).mean((1, 2, 3)).max()


def assert_as_ffmpeg(path):
    frames, times = decoded(path), ffprobe_times(path)
    assert error(frames, shown_by_ffmpeg(path)) < 2
    assert frames.index.tolist() == list(range(len(times)))
    known = np.isfinite(times)
    assert frames.times[known] == pytest.approx(times[known], abs=1e-5)
    assert (np.diff(frames.times) > 0).all()
    return frames


@pytest.mark.parametrize("name", KINDS)
def test_frames_and_times_equal_ffmpegs(clips, name):
    frames = assert_as_ffmpeg(clips / name)
    assert probe(Video("x", (clips / name,)), count=True).frames == len(frames.index)


def test_an_edit_list_hides_the_frames_that_it_cuts(clips, tmp_path):
    ffmpeg("-ss", "0.2", "-i", clips / "b-frames.mp4", "-c", "copy", tmp_path / "cut.mp4")
    assert len(assert_as_ffmpeg(tmp_path / "cut.mp4").index) == 15


def test_a_recording_may_begin_between_key_frames(clips, tmp_path):
    ffmpeg("-i", clips / "b-frames.mp4", "-c", "copy", tmp_path / "whole.ts")
    (tmp_path / "late.ts").write_bytes((tmp_path / "whole.ts").read_bytes()[188 * 10 :])
    assert len(assert_as_ffmpeg(tmp_path / "late.ts").index) == 12


def test_joined_recordings_may_change_size_and_their_time_goes_on(tmp_path):
    parts = [write_video(tmp_path / f"{w}.ts", count=10, size=(w, 48)) for w in (64, 96)]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = decoded(tmp_path / "both.ts")
    assert error(frames, np.concatenate([shown_by_ffmpeg(part) for part in parts])) < 2
    assert np.diff(frames.times) == pytest.approx(0.04)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_pictures_are_upright_before_they_are_cropped(plain, tmp_path, degrees, mirrored):
    path = tmp_path / "turned.mov"
    with av.open(plain) as source, av.open(path, "w") as target:
        stream = target.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(degrees, hflip=mirrored)
        packet = next(source.demux())
        packet.stream = stream
        target.mux(packet)
    expected = shown_by_ffmpeg(path, "crop=iw/2:ih*3/4:iw/8:ih/4,")
    assert error(decoded(path, crop=(0.125, 0.25, 0.625, 1)), expected) < 2
    found = probe(Video("x", (path,)))
    assert (found.width, found.height) == ((48, 64) if degrees % 180 else (64, 48))
    assert mirrored or found.rotation == degrees


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m"])
@pytest.mark.parametrize("levels", ["tv", "pc"])
def test_a_flat_colour_comes_back_as_it_was(tmp_path, matrix, levels):
    [source] = write_pictures(tmp_path, np.full((1, 32, 32, 3), (200, 40, 90), np.uint8))
    convert = f"scale=out_color_matrix={matrix}:out_range={levels},format=yuv420p"
    tags = ["-colorspace", matrix, "-color_range", levels]
    ffmpeg("-i", source, "-vf", convert, *tags, "-c:v", "ffv1", tmp_path / "flat.mkv")
    colour = decoded(tmp_path / "flat.mkv").pixels[0, 100, 100].tolist()
    assert colour == pytest.approx((200, 40, 90), abs=3)


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_hdr_is_less_pale_than_when_cut_to_eight_bits(plain, tmp_path, transfer):
    source = "min=170m:tin=bt709:pin=bt709"
    convert = f"zscale={source}:m=2020_ncl:p=2020:t={transfer}:npl=203,format=yuv420p10le"
    ffmpeg("-i", plain, "-frames:v", "1", "-vf", convert, *X264.split(), tmp_path / "hdr.mp4")
    frames, pale = decoded(tmp_path / "hdr.mp4"), shown_by_ffmpeg(tmp_path / "hdr.mp4")

    def saturation(pixels):
        return np.ptp(pixels, axis=-1).mean() / pixels.max(-1).mean()

    true = saturation(shown_by_ffmpeg(plain)[0])
    assert abs(saturation(frames.pixels) - true) < 0.9 * abs(saturation(pale) - true)


def test_odd_tags_and_names_do_not_matter(plain, tmp_path, monkeypatch):
    ffmpeg("-i", plain, "-c", "copy", "-metadata", b"title=caf\xe9\xff", tmp_path / "tags.mkv")
    odd = (tmp_path / "tags.mkv").rename(tmp_path / "-caf\xe9 %03d #1.MKV")
    monkeypatch.chdir(tmp_path)
    assert error(decoded(odd.relative_to(tmp_path)), decoded(plain).pixels) == 0


def test_trim_counts_from_the_first_frame_and_keeps_indices(clips):
    path = clips / "late-start.mp4"
    whole, part = decoded(path), decoded(path, trim=(0.2, 0.6))
    assert part.index.tolist() == list(range(5, 15))
    assert error(part, whole.pixels[5:15]) == 0
    assert (part.times == whole.times[5:15]).all()
    assert probe(Video("x", (path,), trim=(0.2, 0.6)), count=True).frames == 10
    assert len(decoded(path, trim=(0.2, float("inf"))).index) == 15
    with pytest.raises(SurgError, match=r"no frame within trim.*0\.8 s"):
        decoded(path, trim=(5, 6))


@pytest.mark.parametrize("seed", range(4))
def test_labelled_frames_are_those_of_a_plain_reading(clips, seed):
    numbers = np.sort(np.random.default_rng(seed).integers(0, 20, 25))
    frames = decoded(clips / "open-gop.mp4", numbers=tuple(numbers.tolist()))
    assert (frames.index == numbers).all()
    assert error(frames, decoded(clips / "open-gop.mp4").pixels[numbers]) == 0


def test_labels_may_run_one_frame_past_the_end_and_no_more(plain):
    assert error(decoded(plain, numbers=(0, 20)), decoded(plain).pixels[[0, 19]]) == 0
    with pytest.raises(SurgError, match=r"ends at frame 19 .* on to frame 21"):
        decoded(plain, numbers=(0, 21))


def test_labels_that_stop_early_are_named(plain, tmp_path):
    assert len(decoded(plain, numbers=(0,), ends_before=(tmp_path / "phases.txt", 20)).index) == 1
    with pytest.raises(SurgError, match=r"phases\.txt is cut short"):
        decoded(plain, numbers=(0,), ends_before=(tmp_path / "phases.txt", 19))


def test_steps_of_time_take_the_frame_on_show(clips):
    path = clips / "variable-rate.mkv"
    whole, steps = decoded(path), decoded(path, rate=2.0)
    assert steps.index.tolist() == list(range(len(steps.index)))
    assert whole.times[-1] - 0.5 < steps.index[-1] / 2 < whole.times[-1] + 0.5
    on_show = np.searchsorted(whole.times, steps.index / 2 + 1e-4) - 1
    assert error(steps, whole.pixels[on_show]) == 0
    with pytest.raises(SurgError, match=r"on to 20\.0 s"):
        decoded(path, rate=2.0, numbers=(0, 40))


def test_pictures_are_resized_as_pillow_does_and_timed_by_number(tmp_path):
    source = moving_square(3)
    video = Video("x", write_pictures(tmp_path, source), fps=2.0, numbers=(4, 5, 9))
    [frames] = read_frames(video, Decoding(resize="bicubic"))
    expected = [Image.fromarray(f).resize((224, 224), Image.Resampling.BICUBIC) for f in source]
    assert error(frames, np.array(expected)) == 0
    assert frames.times.tolist() == [2, 2.5, 4.5]
    [trimmed] = read_frames(replace(video, trim=(0.5, 2)), Decoding())
    assert trimmed.index.tolist() == [5]


def test_pictures_in_other_modes_show_the_same(tmp_path):
    grey = Image.fromarray(moving_square(1)[0]).convert("L")
    turn = Image.Exif()
    turn[0x0112] = 6  # "turn clockwise to view"
    grey.save(tmp_path / "0.png")
    grey.convert("RGBA").save(tmp_path / "1.png")
    Image.fromarray(np.uint16(grey) * 257).save(tmp_path / "2.png")
    grey.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "3.jpg", exif=turn, quality=98)
    [frames] = read_frames(Video("x", tuple(sorted(tmp_path.iterdir())), fps=1.0), Decoding())
    assert error(frames, frames.pixels[[0, 0, 0, 0]]) < 1


@pytest.mark.parametrize("name", ["b-frames.mp4", "mpeg4.avi", "vp9.webm"])
def test_decord_agrees_with_pyav(clips, name):
    if not find_spec("decord"):  # not imported: it must stay out of a process that runs models
        pytest.skip("decord is an extra")
    view = {"crop": (0, 0, 0.75, 1), "trim": (0.2, 9)}
    ours, theirs = decoded(clips / name, **view), decoded(clips / name, "decord", **view)
    assert 0 < error(theirs, ours.pixels) < 5
    assert (theirs.times == ours.times).all()
    assert Decoding("decord").settings() != Decoding().settings()
