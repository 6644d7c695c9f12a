"""The footage that a study names, a decoder reads and the cache identifies."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from surg.errors import some, unknown
from surg.text import clean_name

SIZE = 224  # every frame is squashed to SIZE x SIZE
CLIP_FRAMES = 16  # frames that a sampler picks from a skill video
SLACK = 1e-3  # seconds; containers round their timestamps
LONGEST_GAP = 2.0  # seconds; the motion output cuts a longer jump of the timestamps to this
SAMPLERS = ("ca", "uniform")
LABELLED = "labelled"  # the sampler of every frame that has a label
TIMELINE = "timeline"  # the sampler of the whole video at a steady rate, whatever its labels
WHOLE = "whole"  # beside LABELLED, the other view of a video. See `view_of`
BARE_SUFFIXES = (".264", ".265", ".avc", ".h264", ".h265", ".hevc")  # streams without a container
DECODERS = ("pyav", "decord")
DECODING_VERSION = 1  # rises whenever the same file would give other pixels, indices or times


def view_of(sampler: str | None) -> str:
    """What a sampler is shown of a video. Each view has its own key in the cache."""
    return LABELLED if sampler == LABELLED else WHOLE


@dataclass(frozen=True)
class Video:
    """The files of one recording, or the pictures of one frame folder, in time order."""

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
    # A bare stream only: its frames a second, in case it does not say.
    stream_fps: float | None = None

    @classmethod
    def of_pictures(cls, name: str, pictures: Mapping[int, Path], fps: float) -> Video:
        """`pictures` are by rising frame number."""
        return cls(name, tuple(pictures.values()), fps, tuple(pictures))

    def at_rate(self, stream_fps: float | None) -> Video:
        """With the rate to fall back on, if it is a bare stream."""
        is_bare = stream_fps and self.files[0].suffix.lower() in BARE_SUFFIXES
        return replace(self, stream_fps=stream_fps) if is_bare else self

    @property
    def path(self) -> Path:
        """The file or folder to name in a message."""
        return self.files[0] if self.fps is None else self.files[0].parent

    @property
    def parts(self) -> tuple[Path, ...]:
        """The video files to play one after another: usually one, and none for pictures."""
        return self.files if self.fps is None else ()

    @property
    def title(self) -> str:
        """Its path and any later parts, for a message about all of it."""
        return " + ".join([str(self.path), *(part.name for part in self.parts[1:])])

    def provenance(self) -> dict[str, object]:
        """What the cache records of where an entry came from. JSON has no infinity."""
        trim = self.trim and [time if math.isfinite(time) else None for time in self.trim]
        file = clean_name(self.path.name)
        return {"video": self.id, "file": file, "crop": self.crop, "trim": trim, **self.joined()}

    def joined(self) -> dict[str, list[str]]:
        """For a record: the names of its parts, if it has several."""
        names = [clean_name(part.name) for part in self.parts]
        return {"parts": names} if len(names) > 1 else {}


@dataclass(frozen=True, order=True)
class Dropout:
    """A damaged stretch that was left out. The frames after it keep their times and numbers."""

    start: float  # seconds from the first frame
    end: float
    first_frame: int
    last_frame: int

    @staticmethod
    def in_words(dropouts: Sequence[Dropout]) -> str:
        return some([f"from {lost.start:.1f} to {lost.end:.1f} s" for lost in dropouts])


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
