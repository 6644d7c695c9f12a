"""Passes over the frames that nobody will look at, since scaling costs more than decoding."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

Picture = TypeVar("Picture")


class Ticks:
    """Given every frame's time in order, picks the first frame of each 1 / `rate` seconds."""

    def __init__(self, rate: float) -> None:
        self._rate, self._slot = rate, -1
        self._start: float | None = None

    def __call__(self, time: float) -> bool:
        self._start = time if self._start is None else self._start
        # A little early, so that timestamps rounded to milliseconds keep their slot.
        slot = int((time - self._start + 0.002) * self._rate)
        is_new, self._slot = slot > self._slot, max(slot, self._slot)
        return is_new


@dataclass(frozen=True)
class Thinning:
    """Keeps the `Ticks` of `rate`, the frames that are named, and the last one."""

    rate: float
    rows: Sequence[int] = ()  # counted from the first frame within the trim
    index: Sequence[int] = ()  # counted from the file's first frame

    def __call__(
        self, frames: Iterable[tuple[int, float, Picture]]
    ) -> Iterator[tuple[int, float, Picture]]:
        is_tick, passed = Ticks(self.rate), None
        for row, frame in enumerate(frames):
            passed = frame
            if is_tick(frame[1]) or row in self.rows or frame[0] in self.index:
                passed = None
                yield frame
        if passed:
            yield passed
