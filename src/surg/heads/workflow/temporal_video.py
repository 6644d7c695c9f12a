"""What the temporal heads read of a video, and how training varies it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg.heads.inputs import Inputs

LONGEST_GAP = 256  # slots; longer gaps are cut to this, which bounds memory
EMPTY = -1  # a slot without a step

MOTION_RATE = 10  # rows a second of the cached motion
MOTION_PAUSE = 2.0  # seconds; the motion's clock counts a longer pause in the recording as this

STILL_SHARE = 0.1  # of the labelled steps in training, the share that counts as still
KEPT_STILL = 6  # steps; stillness that lasts longer is waiting

PACE = 0.3  # training changes the pace by up to this, in log units: overall, and again locally
PACE_SPAN = 20  # slots over which the local pace holds
SHIFT, ZOOM, GAIN = 0.1, 0.15, 0.3  # of the motion: in picture widths, and twice in log units


@dataclass(frozen=True)
class Series:
    """One video's steps, labelled or not."""

    times: np.ndarray
    features: np.ndarray  # (steps, width)
    motion: np.ndarray | None = None  # (steps, 3, cells, cells)

    @cached_property
    def changes(self) -> np.ndarray:
        """How far each step's features lie from those before. The first step has not moved."""
        return np.linalg.norm(np.diff(self.features, axis=0, prepend=self.features[:1]), axis=1)

    def active(self, still: float) -> np.ndarray:
        """The steps that are not waiting. One is `still` if it changes by less than that."""
        steps = np.arange(len(self.times))
        last_change = np.maximum.accumulate(np.where(self.changes < still, 0, steps))
        return np.flatnonzero(steps - last_change <= KEPT_STILL)

    def slots(self, active: np.ndarray, step: float) -> Slots:
        """Of the `active` steps, as if the others had taken no time."""
        return Slots.at(np.diff(self.times, prepend=0)[active].cumsum(), step)


def series_of(inputs: Inputs) -> dict[str, Series]:
    """By video. Motion is there if the cache has it for all of them."""

    def read() -> dict[str, Series]:
        steps = inputs.steps
        if not inputs.has_output("motion"):
            return {video: Series(own.times, own.features) for video, own in steps.items()}
        series = {}
        videos = zip(steps.items(), inputs.frame_numbers, inputs.output("motion"), strict=True)
        for (video, own), numbers, entry in videos:
            motion = motion_by_step(entry.read("motion"), own.times, numbers)
            series[video] = Series(own.times, own.features, motion)
        return series

    return inputs.derived("series", read)


def motion_by_step(motion: np.ndarray, times: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """How each cell moved since the step before: x, y and speed, as roots to tame fast moves.

    `numbers` are the steps' frames. Nothing after a step's own frame is used.
    """
    ends = _rows_known(times, numbers).clip(0, len(motion))
    covered = np.cumsum(motion, 0, dtype=np.float32)
    covered = np.concatenate([np.zeros_like(covered[:1]), covered])[ends]
    rows = np.diff(ends, prepend=0).clip(1).astype(np.float32)
    velocity = np.diff(covered, axis=0, prepend=covered[:1]) / rows[:, None, None, None]
    root = np.sqrt(np.linalg.norm(velocity, axis=3, keepdims=True))
    return np.concatenate([velocity / root.clip(1e-4), root], 3).transpose(0, 3, 1, 2).copy()


def _rows_known(times: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """How many rows of the motion are settled by the frames up to each step's."""
    is_new = np.diff(numbers, prepend=-1) != 0
    gaps = np.diff(times[is_new], prepend=times[0])
    frames = np.diff(numbers[is_new], prepend=numbers[0]).clip(1)
    step = times[1] - times[0] if len(times) > 1 else 0
    clock = np.minimum(gaps, max(MOTION_PAUSE, step)).cumsum()
    # A row is interpolated towards the frame after its end, so that one must have been shown.
    lag = np.maximum(np.minimum(gaps / frames, step), 1 / MOTION_RATE)
    rows = np.floor((clock - lag) * MOTION_RATE + 1e-3).astype(int)
    return np.maximum.accumulate(rows)[is_new.cumsum() - 1]


@dataclass(frozen=True)
class Slots:
    """One video's steps on a grid of equal slots. A slot may hold none of them, or several."""

    of_frames: np.ndarray

    @classmethod
    def at(cls, times: np.ndarray, step: float) -> Slots:
        # Counted from the first frame, so that even frames never lie on a border between slots.
        slots = np.round((times - times[0]) / step) + np.round(times[0] / step)
        return cls(np.diff(slots, prepend=0).clip(0, LONGEST_GAP).cumsum().astype(int))

    @property
    def depth(self) -> int:
        return int(np.bincount(self.of_frames).max())

    def pick(self, rank: int) -> tuple[np.ndarray, np.ndarray]:
        """The slots that hold frames, and each one's frame of that rank, counting round."""
        slots, first, count = np.unique(self.of_frames, return_index=True, return_counts=True)
        return slots, first + rank % count

    def grid(self, rank: int) -> np.ndarray:
        """The frame of that rank in every slot, or `EMPTY`."""
        slots, frames = self.pick(rank)
        grid = np.full(slots[-1] + 1, EMPTY)
        grid[slots] = frames
        return grid


def usual_step(times: list[np.ndarray]) -> float:
    """The lower quartile of the seconds between frames, so that few frames share a slot."""
    gaps = np.concatenate([np.diff(seconds) for seconds in times])
    return float(np.quantile(gaps[gaps > 0], 0.25, method="lower")) if gaps.any() else 1.0


def at_another_pace(grid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The grid with slots repeated or skipped, as a slower or quicker hand would fill it."""
    slots = np.arange(2 * len(grid))  # enough at the slowest pace
    knots = np.arange(0, len(slots) + PACE_SPAN, PACE_SPAN)
    local = np.interp(slots, knots, rng.uniform(-PACE, PACE, len(knots)))
    pace = np.exp(rng.uniform(-PACE, PACE) + local)
    reached = (pace.cumsum() - pace[0] + rng.random()).astype(int)
    return grid[reached[reached < len(grid)]]


def with_gaps(grid: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Now and then most slots are emptied, or a stretch, as in a new folder of pictures."""
    kept = rng.random(len(grid)) < (rng.uniform(0.05, 1) if rng.random() < 0.25 else 1)
    if rng.random() < 0.25:
        start = rng.integers(len(grid))
        kept[start : start + rng.integers(len(grid) // 4 + 1)] = False
    return np.where(kept, grid, EMPTY)


def from_another_view(motion: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The motion with the camera moved and zoomed a little, and the hands quicker or slower."""
    side = motion.shape[-1]
    cells = np.arange(side) - (side - 1) / 2
    zoom = np.exp(rng.uniform(-ZOOM, ZOOM))
    sources = zoom * cells + side * rng.uniform(-SHIFT, SHIFT, (2, 1))
    down, across = (1 - np.abs(sources[:, :, None] - cells)).clip(0)  # linear interpolation
    resampling = np.kron(down, across).T * np.exp(rng.uniform(-GAIN, GAIN))
    return (motion.reshape(-1, side * side) @ resampling.astype(np.float32)).reshape(motion.shape)
