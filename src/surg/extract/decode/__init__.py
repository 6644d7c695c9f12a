"""Frames as a player shows them, squashed to 224 x 224, from a process that can be stopped."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from surg.extract.decode.process import ask
from surg.extract.decode.thinning import Thinning
from surg.video import SIZE, Decoding, Dropout, Video


@dataclass(frozen=True)
class Frames:
    pixels: np.ndarray  # uint8 (n, 224, 224, 3), RGB
    index: np.ndarray  # int64, counted from the video's first frame; for pictures, their numbers
    times: np.ndarray  # float64 seconds on the first file's clock, which need not start at zero

    def rows(self, rows: slice | np.ndarray) -> Frames:
        return Frames(self.pixels[rows], self.index[rows], self.times[rows])

    def arrays(self) -> dict[str, np.ndarray]:
        return {"pixels": self.pixels, "index": self.index, "times": self.times}

    @staticmethod
    def join(batches: Iterable[Frames]) -> Frames:
        parts = list(batches)
        return Frames(
            np.concatenate([part.pixels for part in parts]),
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.times for part in parts]),
        )


@dataclass(frozen=True)
class Probe:
    """What a video says of itself. Its length is a hint: only decoding can tell for sure."""

    width: int  # of the upright picture, before any crop
    height: int
    rotation: int  # degrees anticlockwise that make the stored picture upright
    fps: float
    frames: int  # within the trim; 0 if the file does not say


@dataclass(frozen=True)
class Playback:
    fps: float
    frames: int  # 0 if the file does not say
    media_type: str | None  # None: a browser needs a copy


def read_frames(
    video: Video,
    decoding: Decoding,
    thinning: Thinning | None = None,
    dropouts: list[Dropout] | None = None,
) -> Generator[Frames]:
    """Yield a video's frames in small batches. A fault raises SurgError, possibly after some.

    `dropouts` is kept up to date with the stretches that have been left out so far.
    """
    options = asdict(decoding) | {"thinning": thinning and asdict(thinning)}
    with closing(ask("read", video, options)) as replies:
        for reply, pixels in replies:
            if dropouts is not None:
                dropouts[:] = [Dropout(**lost) for lost in reply["dropouts"]]
            if not pixels:
                continue
            yield Frames(
                np.frombuffer(pixels, np.uint8).reshape(-1, SIZE, SIZE, 3),
                np.array(reply["index"], np.int64),
                np.array(reply["times"], np.float64),
            )


def probe(video: Video, *, count: bool = False) -> Probe:
    """Read the header and the first frame; raise SurgError if the video is unusable or cut short.

    With `count`, `frames` comes from walking the file's packets, which is nearly always right.
    """
    [(reply, _)] = ask("probe", video, {"count": count})
    return Probe(**reply)


def playback_of(video: Video) -> Playback:
    [(reply, _)] = ask("describe", video, {})
    return Playback(**reply)


def write_playable(video: Video, path: Path) -> Generator[int]:
    """Write a copy that a browser plays, and yield the count of frames now and then."""
    with closing(ask("copy", video, {"path": path.absolute()})) as replies:
        for reply, _ in replies:
            yield reply["frames"]
