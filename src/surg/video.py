"""The footage that a study names, a decoder reads and the cache identifies."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from surg.errors import unknown

SIZE = 224  # every frame is squashed to SIZE x SIZE
CLIP_FRAMES = 16  # frames that a sampler picks from a skill video
SAMPLERS = ("ca", "uniform")
LABELLED = "labelled"  # the sampler of every frame that has a label
TIMELINE = "timeline"  # the sampler of the whole video at a steady rate, whatever its labels
WHOLE = "whole"  # beside LABELLED, the other view of a video. See `view_of`
DECODERS = ("pyav", "decord")
DECODING_VERSION = 1  # rises whenever the same file would give other pixels, indices or times


def view_of(sampler: str | None) -> str:
    """What a sampler is shown of a video. Each view has its own key in the cache."""
    return LABELLED if sampler == LABELLED else WHOLE


@dataclass(frozen=True)
class Video:
    """One video file, or the pictures of one frame folder in time order."""

    id: str
    files: tuple[Path, ...]
    # Set for pictures only: frame numbers per second.
    fps: float | None = None
    # Pictures: the frame number of each file. A video file: the rising indices of the frames to
    # keep, counted from the file's first frame. None: every frame, numbered from 0.
    numbers: tuple[int, ...] | None = None
    # Left, top, right and bottom edge, as fractions of the upright picture.
    crop: tuple[float, float, float, float] | None = None
    # Start and end in seconds from the first frame.
    trim: tuple[float, float] | None = None
    # A video file only: `numbers` count steps of 1 / rate seconds, not frames.
    rate: float | None = None
    # A label file that covers the whole video file, and the frame index that it rules out.
    ends_before: tuple[Path, int] | None = None

    @classmethod
    def of_pictures(cls, name: str, pictures: Mapping[int, Path], fps: float) -> "Video":
        """`pictures` are by rising frame number."""
        return cls(name, tuple(pictures.values()), fps, tuple(pictures))

    @property
    def path(self) -> Path:
        """The file or folder to name in a message."""
        return self.files[0] if self.fps is None else self.files[0].parent

    def provenance(self) -> dict[str, object]:
        """What the cache records of where an entry came from. JSON has no infinity."""
        trim = self.trim and [time if math.isfinite(time) else None for time in self.trim]
        return {"video": self.id, "file": self.path.name, "crop": self.crop, "trim": trim}


@dataclass(frozen=True)
class Decoding:
    """How footage becomes frames."""

    decoder: str = "pyav"
    resize: str = "bilinear"  # or "bicubic"; both are antialiased

    def __post_init__(self) -> None:
        if self.decoder not in DECODERS:
            raise unknown("decoder", self.decoder, DECODERS)

    def settings(self) -> dict[str, Any]:
        return {**asdict(self), "size": SIZE, "version": DECODING_VERSION}
