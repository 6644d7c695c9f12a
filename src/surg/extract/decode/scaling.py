"""From a decoded frame to 224 x 224 RGB: colours by its tags, upright, cropped."""

import math
from functools import lru_cache

import av
import av.filter
import numpy as np

from surg.extract.decode.pictures import WHOLE, crop_box
from surg.video import SIZE

HDR_TRANSFERS = (16, 18)  # PQ and HLG, as ITU-T H.273 numbers them
TONE_MAP = ":out_transfer=bt709:out_primaries=bt709:intent=perceptual"
# Fixed rounding and colour siting give the same pixels on every processor and FFmpeg release.
FLAGS = "accurate_rnd+bitexact:in_chroma_loc=center"


class Orientation:
    """A display matrix as a transposition followed by flips: all eight turns and mirrorings."""

    def __init__(self, frame: av.VideoFrame) -> None:
        a, b, c, d = 1, 0, 0, 1
        matrix = frame.side_data.get("DISPLAYMATRIX")
        if matrix is not None:
            a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        self.degrees = round(math.degrees(math.atan2(-b, a))) % 360  # anticlockwise
        self.transposed = abs(b) > abs(a)
        self.flip_x, self.flip_y = (c < 0, b < 0) if self.transposed else (a < 0, d < 0)

    def upright(self, pixels: np.ndarray) -> np.ndarray:
        if self.transposed:
            pixels = pixels.swapaxes(0, 1)
        if self.flip_y:
            pixels = pixels[::-1]
        if self.flip_x:
            pixels = pixels[:, ::-1]
        return pixels

    def stored(self, crop: tuple[float, ...]) -> tuple[float, ...]:
        """Where a crop of the upright picture lies in the stored one."""
        left, top, right, bottom = crop
        if self.flip_x:
            left, right = 1 - right, 1 - left
        if self.flip_y:
            top, bottom = 1 - bottom, 1 - top
        return (top, left, bottom, right) if self.transposed else (left, top, right, bottom)


class Scaler:
    """Shrinks first and turns afterwards, which gives the same square for less work."""

    def __init__(self, crop: tuple[float, ...] | None, resize: str) -> None:
        self._crop, self._resize = crop or WHOLE, resize

    def __call__(self, frame: av.VideoFrame, orientation: Orientation) -> np.ndarray:
        # Size, format and tags may all change in mid-file.
        left, top, right, bottom = crop_box(
            orientation.stored(self._crop), frame.width, frame.height
        )
        tone_map = TONE_MAP if frame.color_trc in HDR_TRANSFERS else ""
        graph = _graph(
            buffer_of(frame),
            f"{right - left}:{bottom - top}:{left}:{top}:exact=1",
            f"{SIZE}:{SIZE}:flags={self._resize}+{FLAGS}{tone_map}",
        )
        graph.vpush(frame)
        return orientation.upright(graph.vpull().to_ndarray())


def buffer_of(frame: av.VideoFrame) -> str:
    """The options of a filter graph's source, for frames like this one."""
    return (
        f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1"
        f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    )


@lru_cache(4)  # a tone map takes seconds to set up, and one phone's clips can share it
def _graph(source: str, crop: str, scale: str) -> av.filter.Graph:
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(
        graph.add("buffer", source),
        graph.add("crop", crop),
        graph.add("scale", scale),
        graph.add("format", "rgb24"),
        graph.add("buffersink"),
    ).configure()
    return graph
