"""The part of a video in which the exercise is done, and what can be measured of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg.cache import Cache, Entry
from surg.cache.dropouts import dropouts_of
from surg.study.model import Study
from surg.video import LONGEST_GAP, Dropout

RATE = 10  # steps a second in the cached series
STILL = 0.05  # pictures a second; noise and compression stay well below it
FAINTEST = 0.015  # what counts as movement in a video whose briskest is slow
BUSY_CELLS = 4  # about what an instrument covers
BLIP = 0.5  # seconds of movement; less than this within NEARBY is a bump or a cut, and no work
NEARBY = 3.0
PAUSE = 2.0  # seconds; a shorter stillness is part of the work

Span = tuple[float | None, float | None]  # a start and an end in seconds; None is to be found
OPEN: Span = (None, None)


@dataclass(frozen=True)
class Activity:
    """Times are seconds of the file."""

    start: float
    end: float
    pauses: tuple[tuple[float, float], ...]
    path_length: float  # in widths of the picture

    @property
    def time(self) -> float:
        return self.end - self.start


@dataclass(frozen=True)
class Attempt:
    """The cached series of a video, from `start` to `end`. See `MotionMeter.arrays`."""

    motion: np.ndarray
    camera: np.ndarray
    view: np.ndarray
    start: float
    end: float
    dropouts: Sequence[Dropout] = ()

    @classmethod
    def whole(cls, entry: Entry) -> Attempt:
        series = (entry.read(name).astype(np.float32) for name in ("motion", "camera", "view"))
        motion, camera, view = series
        start = (entry.attrs.get("trim") or [0.0])[0]
        end, dropouts = start + entry.attrs["duration"], dropouts_of(entry)
        rows = _bridged(len(motion), start, dropouts)
        return cls(motion[rows], camera[rows], view[rows], start, end, dropouts)

    @property
    def time(self) -> float:
        return self.end - self.start

    @cached_property
    def speed(self) -> np.ndarray:
        """Of whatever moves most, at each step."""
        return busiest(np.linalg.norm(smooth(self.motion, 3), axis=-1))

    @cached_property
    def working(self) -> np.ndarray:
        """Is the exercise being done, at each step?"""
        briskest = np.sort(self.speed)[-round(PAUSE * RATE) :]
        moving = self.speed > np.clip(np.median(briskest) / 3, FAINTEST, STILL)
        reach = round(NEARBY * RATE / 2)
        nearby = np.convolve(moving, np.ones(2 * reach + 1))[reach:-reach]
        return moving & (nearby >= BLIP * RATE)

    @property
    def is_frozen(self) -> bool:
        return not self.working.any()

    def without_waiting(self, span: Span = OPEN) -> Attempt:
        """From the first movement to the last, or between the times that `span` gives."""
        start, end = span
        first = 0 if start is None else round((start - self.start) * RATE)
        stop = len(self.motion) if end is None else round(min(end - self.start, self.time) * RATE)
        given = self.steps(first, stop)
        if given.is_frozen:
            return given
        working = np.flatnonzero(given.working)
        first = int(working[0]) if start is None else 0
        stop = int(working[-1]) + 1 if end is None else len(given.motion)
        return given.steps(first, stop)

    def steps(self, first: int, stop: int) -> Attempt:
        """Those from `first` up to `stop`, and at least one."""
        count = len(self.motion)
        first = min(max(first, 0), count - 1)
        stop = min(max(stop, first + 1), count)
        if (first, stop) == (0, count):
            return self
        start, end = self.start + first / RATE, self.end - (count - stop) / RATE
        kept = slice(first, stop)
        series = self.motion[kept], self.camera[kept], self.view[kept]
        return Attempt(*series, start, end, self.dropouts)

    @property
    def path_length(self) -> float:
        return float((self.speed * soft(self.speed, STILL)).sum() / RATE)

    def activity(self) -> Activity:
        resting, times = ~self.working, self.start + np.arange(len(self.motion)) / RATE
        for lost in self.dropouts:  # nobody is told of a pause that was not seen
            resting &= (times < lost.start) | (times >= lost.end)
        edges = np.flatnonzero(np.diff(resting, prepend=False, append=False))
        rests = (self.start + edges / RATE).round(1).reshape(-1, 2).tolist()
        pauses = tuple((begin, end) for begin, end in rests if end - begin >= PAUSE)
        return Activity(round(self.start, 1), round(self.end, 1), pauses, self.path_length)


def _bridged(count: int, start: float, dropouts: Sequence[Dropout]) -> np.ndarray:
    """The cached row for each step of the true clock.

    A dropout is cached as a stillness of at most `LONGEST_GAP`. It gets back its length, and the
    steps on either side are mirrored into it, so that it counts as neither rest nor haste.
    """
    rows = np.arange(count)
    for lost in dropouts:
        # The last frame that the meter saw is up to a step earlier.
        first = max(int((lost.start - start) * RATE) - 1, 1)
        steps = int((lost.end - start) * RATE) + 1 - first
        missing = max(round((lost.end - lost.start - LONGEST_GAP) * RATE + 0.5), 0)
        before, after = rows[:first], rows[first + steps - missing :]
        half = steps // 2 if len(after) else 0
        rows = np.pad(before, (0, steps - half), "symmetric")
        rows = np.concatenate([rows, np.pad(after, (half, 0), "symmetric") if half else after])
    return rows


def activities(study: Study, cache: Cache, videos: Iterable[str]) -> dict[str, Activity]:
    """Of those of the study's `videos` whose motion is cached."""
    entries = cache.output("motion").entries if cache.listed("motion") else {}
    spans = study.ratings.spans if study.ratings else {}
    return {
        video: Attempt.whole(entries[video]).without_waiting(spans.get(video, OPEN)).activity()
        for video in videos
        if video in entries
    }


def smooth(series: np.ndarray, steps: int) -> np.ndarray:
    """A centred, bell-shaped average over an odd number of steps."""
    from scipy.ndimage import convolve1d  # slow to import, and a repeated training needs none

    bell = np.hanning(steps + 2)[1:-1]
    return convolve1d(series, bell / bell.sum(), axis=0, mode="nearest")


def busiest(cells: np.ndarray) -> np.ndarray:
    """The mean of each step's largest cells."""
    flat = cells.reshape(len(cells), cells.shape[1] * cells.shape[2])
    return np.sort(flat, axis=1)[:, -BUSY_CELLS:].mean(axis=1)


def soft(values: np.ndarray, threshold: float) -> np.ndarray:
    """Is it above the threshold? Gradual, so that a little noise changes little."""
    return np.clip(values / threshold - 0.5, 0, 1)
