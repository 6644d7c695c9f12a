"""Passes over the frames that nobody will look at, since scaling costs more than decoding."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from surg.extract.decode.decoded import DecodedFrame
from surg.video import SLACK


class Ticks:
    """Given every frame's time in order, picks the first frame of each 1 / `rate` seconds."""

    def __init__(self, rate: float) -> None:
        self._rate, self._slot = rate, -1
        self._start: float | None = None

    def __call__(self, time: float) -> bool:
        if self._start is None:
            self._start = time
        # A little early, so that timestamps rounded to milliseconds keep their slot.
        slot = int((time - self._start + 0.002) * self._rate)
        if slot <= self._slot:
            return False
        self._slot = slot
        return True


class StepClock:
    """Step n lies n / `rate` seconds after the first frame, and takes the frame then on show."""

    def __init__(self, rate: float) -> None:
        self._rate, self._passed = rate, 0
        self._start: float | None = None

    def steps_before(self, time: float) -> range:
        """Given each frame's time in order, the steps at which the frame before was on show."""
        if self._start is None:
            self._start = time
        first = self._passed
        self._passed = max(first, math.ceil((time - self._start - SLACK) * self._rate))
        return range(first, self._passed)


@dataclass(frozen=True)
class Thinning:
    """Keeps the `Ticks` of each of `rates`, the frames that are named, the first and the last."""

    rates: Sequence[float] = ()
    rows: Sequence[int] = ()  # counted from the first frame within the trim
    index: Sequence[int] = ()  # counted from the file's first frame
    step_rate: float | None = None  # also keeps the frames that a `StepClock` takes

    def __call__(self, frames: Iterable[DecodedFrame]) -> Iterator[DecodedFrame]:
        clocks = [Ticks(rate) for rate in self.rates]
        steps = StepClock(self.step_rate) if self.step_rate else None
        passed_over = None
        for row, frame in enumerate(frames):
            if steps and steps.steps_before(frame.time) and passed_over:
                yield passed_over
            ticks = [is_tick(frame.time) for is_tick in clocks]  # each must see every frame
            if row == 0 or any(ticks) or row in self.rows or frame.number in self.index:
                passed_over = None
                yield frame
            else:
                passed_over = frame
        if passed_over:
            yield passed_over
