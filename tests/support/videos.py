"""Synthetic clips, and what the ffmpeg and ffprobe programs see in a file."""

import json
import subprocess
from fractions import Fraction

import av
import numpy as np
from PIL import Image

from surg.extract.decode import Frames, read_frames
from surg.video import Decoding, Video


def moving_square(count=40, size=(64, 48), seed=0):
    """Frames (count, height, width, 3) of a bright square that crosses a smooth backdrop."""
    rng = np.random.default_rng(seed)
    width, height = size
    frames = np.repeat(backdrop(rng, size)[None], count, axis=0)
    side = height // 3
    for frame, left in zip(frames, np.linspace(0, width - side, count).astype(int), strict=True):
        frame[side : 2 * side, left : left + side] = 240
    return frames


def backdrop(rng, size=(64, 48)):
    """A smooth random picture with no symmetry."""
    coarse = rng.integers(20, 200, (4, 5, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC))


def write_video(path, frames=None, *, fps=25, codec="libx264", options=None, **square):
    """Encode `frames`, or else `moving_square(**square)`, without starting a process."""
    frames = moving_square(**square) if frames is None else frames
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        quick = {"preset": "ultrafast", "crf": "18"} if codec == "libx264" else {}
        stream = container.add_stream(codec, Fraction(fps), options=quick | (options or {}))
        stream.codec_context.thread_count = 1
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, format="rgb24")))
        container.mux(stream.encode())
    return path


def write_pictures(folder, frames, *, numbers=None, suffix=".png"):
    """Save frames under their numbers, and return the paths in order."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = tuple(folder / f"{number:06}{suffix}" for number in numbers or range(len(frames)))
    for path, pixels in zip(paths, frames, strict=True):
        Image.fromarray(pixels).save(path)
    return paths


def ffmpeg(*arguments):
    command = ["ffmpeg", "-v", "error", "-nostdin", "-y", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def shown_by_ffmpeg(path, before=""):
    """Every frame at 224 x 224, after the filters in `before`."""
    scale = f"{before}scale=224:224"
    raw = ffmpeg(
        "-i", path, "-vsync", "0", "-vf", scale, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, 224, 224, 3)


def ffprobe_times(path):
    """Each frame's timestamp; NaN where ffprobe knows none."""
    key = "best_effort_timestamp_time"
    command = ["ffprobe", "-select_streams", "v:0", "-show_entries", f"frame={key}", "-of", "json"]
    frames = json.loads(subprocess.run([*command, path], capture_output=True, check=True).stdout)
    return np.array([float(frame.get(key, "nan")) for frame in frames["frames"]])


def decoded(path, decoder="pyav", **view):
    """All of a file's frames, as surg reads them."""

    return Frames.join(read_frames(Video(path.stem, (path,), **view), Decoding(decoder)))


def damaged(source, target, *numbers):
    """A transport stream loses one of those frames' packets; other files have them zeroed."""
    with av.open(source) as container:
        packets = [packet for packet in container.demux() if packet.size]
    data = bytearray(source.read_bytes())
    for packet in (packets[number] for number in sorted(numbers, reverse=True)):
        if source.suffix == ".ts":
            del data[packet.pos : packet.pos + 188]
        else:
            data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(data)
    return target
