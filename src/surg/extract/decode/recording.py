"""A video's files as one recording: one clock, one count of frames, one trim, and its dropouts."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import chain, groupby, starmap
from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Probe
from surg.extract.decode.container import COPY_AGAIN, LONGEST_DROPOUT, Container
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.footage import Footage
from surg.extract.decode.pictures import nothing_in_trim, trim_bounds
from surg.extract.decode.process import REPAIR
from surg.extract.decode.sparse import PacketIndex
from surg.video import Dropout, Video

MOST_LOST = 0.1  # of a recording's length within its trim
RUNS_ON = 0.5  # seconds: a part that starts so near the end of the last is on the same clock


@dataclass
class _Part:
    """What one file's header says, and where its frames lie in the recording."""

    path: Path
    fps: float
    seconds: float  # 0 if it does not say
    is_timed: bool
    first_position: int = 0


class Recording:
    """At most one of its files is open at a time. Each of its methods closes what it reads."""

    def __init__(self, video: Video, threads: int, pulse: Callable[[], None]) -> None:
        self._video, self._threads, self.pulse = video, threads, pulse
        self.dropouts: list[Dropout] = []  # each is here before the frame after it is given
        self.has_damage = False  # so far, within the trim or before it
        self.warnings: set[str] = set()
        self._indexes: list[PacketIndex] = []
        self.parts: list[_Part] = []
        self._unread: Footage | None = None  # opening a file takes the decoding of a few frames
        for path in reversed(video.parts):  # a half-copied part is found before any is decoded
            footage = self._unread = self._footage(path)
            container = footage.container
            self.parts.insert(0, _Part(path, footage.fps, container.seconds, container.is_timed))
        self.fps = self.parts[0].fps
        lengths = [part.seconds for part in self.parts]
        self._seconds = sum(lengths) if all(lengths) else 0.0

    def probe(self, count: bool) -> Probe:
        start, end = trim_bounds(self._video)
        probes, frames, part_start = [], 0, 0.0
        for part in self.parts:
            with self._open(part.path) as footage:
                header, elapsed = footage.probe(count)
            probes.append(header)
            if count:
                elapsed += part_start
                frames += int(np.sum((start <= elapsed) & (elapsed < end)))
                part_start = elapsed.max() + 1 / part.fps
        if not count:
            if self._seconds and start >= self._seconds:
                raise nothing_in_trim(self._video, self._seconds)
            frames = max(round((min(self._seconds, end) - start) * self.fps), 0)
        return replace(probes[0], frames=frames)

    def intact_frames(self) -> Iterator[DecodedFrame]:
        """The frames within the trim, all decoded."""

        def decoded(number: int, part: _Part) -> Iterator[DecodedFrame]:
            with self._open(part.path) as footage:
                yield from footage.intact_frames(number > 0, number < len(self.parts) - 1)
                self.warnings.update(footage.container.warnings)

        return self._within_trim(self._joined(starmap(decoded, enumerate(self.parts))))

    def promised_frames(self) -> Iterator[DecodedFrame]:
        """The same, with stamps for pictures. Raises `Irregular` if only decoding can tell."""
        promised = []
        for part in self.parts:
            with self._open(part.path) as footage:
                self._indexes.append(footage.index())
                promised.append(footage.promised_frames(self._indexes[-1]))
                self.warnings.update(footage.container.warnings)
        return self._within_trim(self._joined(promised))

    def wanted_frames(self, wanted: Sequence[DecodedFrame]) -> Iterator[DecodedFrame]:
        """Some of the `promised_frames`, with their pictures."""
        for number, frames in groupby(wanted, lambda frame: frame.part):
            with self._open(self.parts[number].path) as footage:
                yield from footage.wanted_frames(self._indexes[number], list(frames))

    def _open(self, path: Path) -> closing[Footage]:
        return closing(self._footage(path))

    def _footage(self, path: Path) -> Footage:
        unread, self._unread = self._unread, None
        if unread and unread.container.path == path:
            return unread
        if unread:
            unread.close()
        return Footage(Container(path, self.pulse), self._threads, self._video.stream_fps)

    def _joined(self, by_part: Iterable[Iterator[DecodedFrame]]) -> Iterator[DecodedFrame]:
        """Each part begins one frame after the end of the one before, unless they share a clock."""
        next_time, next_position = None, 0
        shift = last_start = 0.0
        for number, (part, frames) in enumerate(zip(self.parts, by_part, strict=True)):
            first = next(frames)
            if next_time is not None:
                runs_on = first.time > last_start and abs(first.time + shift - next_time) < RUNS_ON
                shift = shift if runs_on else next_time - first.time
            last_start = first.time
            part.first_position = next_position
            for frame in chain([first], frames):
                position, time = part.first_position + frame.position, frame.time + shift
                yield DecodedFrame(
                    position, time, position, frame.picture, number, frame.orientation
                )
            next_position, next_time = position + 1, time + 1 / part.fps

    def _within_trim(self, frames: Iterator[DecodedFrame]) -> Iterator[DecodedFrame]:
        """Damage that is trimmed away does no harm."""
        start, end = trim_bounds(self._video)
        self.dropouts.clear()
        first = next(frames)
        due, due_at, has_begun = 0, 0.0, False  # the next frame's position and seconds
        for frame in chain([first], frames):
            if frame.picture is None:
                continue
            elapsed = frame.time - first.time
            self.has_damage |= frame.position > due
            if frame.position > due and due_at < end and max(due_at, start + 2e-6) < elapsed:
                lost = Dropout(
                    round(due_at, 3), round(min(elapsed, end), 3), due, frame.position - 1
                )
                self._leave_out(lost, self.parts[frame.part], has_begun)
            due, due_at = frame.position + 1, elapsed + 1 / self.parts[frame.part].fps
            if elapsed >= end:
                break
            if elapsed >= start:
                has_begun = True
                yield frame
        if not has_begun:
            raise nothing_in_trim(self._video, due_at)
        self._require_little_lost(max(self._seconds, due_at))

    def _leave_out(self, lost: Dropout, part: _Part, has_begun: bool) -> None:
        self.dropouts.append(lost)
        if not part.is_timed:
            raise self._refusal(f"{part.path.name} is in a format that cannot say how much is lost")
        if not has_begun:
            raise self._refusal("its beginning is among them. Let a `trim` start later")
        if lost.end - lost.start > LONGEST_DROPOUT:
            raise self._refusal(f"at most {LONGEST_DROPOUT} s at a stretch can be left out")
        if self._seconds > lost.end:
            self._require_little_lost(self._seconds)

    def _require_little_lost(self, seconds: float) -> None:
        start, end = trim_bounds(self._video)
        lost = sum(dropout.end - dropout.start for dropout in self.dropouts)
        if lost > MOST_LOST * (min(seconds, end) - start):
            raise self._refusal(f"at most {MOST_LOST:.0%} of a video can be left out")

    def _refusal(self, reason: str) -> SurgError:
        frames = sum(lost.last_frame - lost.first_frame + 1 for lost in self.dropouts)
        return SurgError(
            f"{self._video.title} is damaged or incomplete: {frames} frame(s) are broken, "
            f"{Dropout.in_words(self.dropouts)}, and {reason}. {COPY_AGAIN} {REPAIR}"
        )
