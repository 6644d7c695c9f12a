"""What a browser needs to play a video: its own file, or else a small upright copy."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import Any

import av
import av.filter

from surg.errors import SurgError
from surg.extract.decode import pictures
from surg.extract.decode.container import Container
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.recording import Recording
from surg.extract.decode.scaling import HDR_TRANSFERS, TONE_MAP, Orientation, buffer_of
from surg.video import Video

LONGEST_SIDE = 960
TICK = Fraction(1, 90_000)
ENCODING = {"preset": "ultrafast", "qp": "26", "g": "60"}  # a fixed quantiser halves the time
MP4, WEBM = (
    ("video/mp4", {"h264"}, {"aac", "mp3"}),
    ("video/webm", {"vp8", "vp9"}, {"opus", "vorbis"}),
)
PLAYED = {".mp4": MP4, ".m4v": MP4, ".mov": MP4, ".webm": WEBM}  # a type, and its codecs

Pulse = Callable[[], None]


def describe(video: Video, pulse: Pulse) -> dict[str, Any]:
    """The fields of a `Playback`."""
    if video.fps:
        return {"fps": video.fps, "frames": len(video.files), "media_type": None}
    header = Recording(replace(video, trim=None), 1, pulse).probe(count=False)
    media_type = _media_type(video.path, pulse) if len(video.parts) == 1 else None
    return {"fps": header.fps, "frames": header.frames, "media_type": media_type}


def _media_type(path: Path, pulse: Pulse) -> str | None:
    """If every browser plays the file, seeks in it, and counts its time as surg does."""
    if path.suffix.lower() not in PLAYED:
        return None
    media_type, of_picture, of_sound = PLAYED[path.suffix.lower()]
    with closing(Container(path, pulse)) as container:
        stream = container.video_stream()
        file, codec = stream.container, stream.codec_context
        plays = (
            file.format.name.startswith("mov" if media_type == MP4[0] else "matroska")
            and len(file.streams.video) == 1
            and codec.name in of_picture
            and codec.pix_fmt in ("yuv420p", "yuvj420p")
            and all(
                sound.codec_context and sound.codec_context.codec.canonical_name in of_sound
                for sound in file.streams.audio
            )
            and container.seconds > 0
            and abs((stream.start_time or 0) * float(stream.time_base or 0)) < 0.1
        )
        if not plays:
            return None
        frames = (frame for packet in container.packets(stream) for frame in codec.decode(packet))
        first = next(frames, None)
        turn = Orientation(first) if first else None
    if not turn or turn.transposed ^ turn.flip_x ^ turn.flip_y:  # not all browsers mirror
        return None
    return media_type


def write_copy(video: Video, path: Path, threads: int, pulse: Pulse) -> Iterator[int]:
    """Write it as H.264 without sound, and yield the count of frames as it goes.

    The copy is neither cropped nor trimmed, unless the trim is what leaves damage out.
    """
    try:
        yield from _encode(replace(video, trim=None), path, threads, pulse)
    except SurgError:
        if not video.trim:
            raise
        yield from _encode(video, path, threads, pulse)


def _encode(video: Video, path: Path, threads: int, pulse: Pulse) -> Iterator[int]:
    if video.fps:
        fps, frames, pixel_shape = video.fps, _pictures(video), 1.0
    else:
        recording = Recording(video, threads, pulse)
        fps, frames = recording.fps, recording.intact_frames()
        with closing(Container(video.path, pulse)) as container:
            pixel_shape = float(container.video_stream().sample_aspect_ratio or 1)
    first = next(frames)
    upright = _Upright(first, pixel_shape)
    zero, last_stamp = first.time - (video.trim[0] if video.trim else 0), -1
    with av.open(str(path), "w", format="mp4") as file:
        stream = file.add_stream("libx264", Fraction(fps).limit_denominator(1001), ENCODING)
        codec = stream.codec_context
        codec.thread_type, codec.thread_count, codec.time_base = "FRAME", threads, TICK
        for count, frame in enumerate(chain([first], frames)):
            picture = upright(frame)
            if not count:
                for name in ("width", "height", "colorspace", "color_primaries", "color_trc"):
                    setattr(codec, name, getattr(picture, name))
            last_stamp = max(round((frame.time - zero) / TICK), last_stamp + 1) if count else 0
            picture.pts, picture.time_base = last_stamp, TICK
            picture.duration = round(1 / fps / TICK)
            picture.pict_type = av.video.frame.PictureType.NONE  # the encoder would obey it
            file.mux(stream.encode(picture))
            yield count
        file.mux(stream.encode())


def _pictures(video: Video) -> Iterator[DecodedFrame]:
    assert video.fps
    for path, number in pictures.within_trim(video):
        picture = av.VideoFrame.from_image(pictures.open_picture(path))
        yield DecodedFrame(number, number / video.fps, number, picture, 0, Orientation(picture))


class _Upright:
    """Gives every frame the size of the first, with square pixels and a standard range."""

    def __init__(self, first: DecodedFrame, pixel_shape: float) -> None:
        sides = first.picture.width * pixel_shape, first.picture.height
        factor = min(1, LONGEST_SIDE / max(sides))
        size = [max(2, 2 * round(side * factor / 2)) for side in sides]
        self._size = size[::-1] if first.orientation.transposed else size
        self._made_for: object = None

    def __call__(self, frame: DecodedFrame) -> av.VideoFrame:
        # Size, format and tags may change in mid-file, and the turn from part to part.
        source = buffer_of(frame.picture)
        if self._made_for != (source, frame.part):
            self._made_for, self._graph = (source, frame.part), self._graph_for(frame, source)
        self._graph.vpush(frame.picture)
        return self._graph.vpull()

    def _graph_for(self, frame: DecodedFrame, source: str) -> av.filter.Graph:
        turn = frame.orientation
        width, height = self._size[::-1] if turn.transposed else self._size
        is_hdr = frame.picture.color_trc in HDR_TRANSFERS
        matrix = ":out_color_matrix=bt709" * (is_hdr or frame.picture.format.is_rgb)
        filters = [
            ("buffer", source),
            ("scale", f"{width}:{height}:flags=bilinear:out_range=tv{matrix}{TONE_MAP * is_hdr}"),
            ("format", "yuv420p"),
            *[("transpose", "cclock_flip")] * turn.transposed,
            *[("vflip", None)] * turn.flip_y,
            *[("hflip", None)] * turn.flip_x,
            ("buffersink", None),
        ]
        graph = av.filter.Graph()
        graph.link_nodes(*(graph.add(*one) for one in filters)).configure()
        return graph
