"""A study's labelled frames as one table, whose rows are served as features or as pixels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surg.cache import Arrays
from surg.errors import SurgError
from surg.study.model import Labels, Task
from surg.video import SIZE

Source = Callable[[np.ndarray], np.ndarray]  # rows -> their features or pixels
CHUNK = 4096  # rows at a time, wherever all would take much memory


@dataclass(frozen=True)
class FrameTable:
    """Every labelled frame is a row: video after video, in time order."""

    labels: Labels

    @cached_property
    def spans(self) -> dict[str, range]:
        spans, start = {}, 0
        for video, frames in self.labels.videos.items():
            spans[video] = range(start, start + len(frames.numbers))
            start = spans[video].stop
        return spans

    @cached_property
    def positive(self) -> np.ndarray:
        """(rows, labels) bool."""
        return np.concatenate([frames.positives for frames in self.labels.videos.values()])

    @cached_property
    def observed(self) -> np.ndarray:
        """(rows, labels) bool: is the label's task labelled on this frame?"""
        tasks = np.concatenate([frames.observed for frames in self.labels.videos.values()])
        return tasks.repeat([len(task.columns) for task in self.labels.tasks], axis=1)

    def of_task(self, task: Task) -> "FrameTable":
        """The same rows, with the columns of one task."""
        labels, index = self.labels, self.labels.tasks.index(task)
        own = slice(task.columns.start, task.columns.stop)
        videos = {
            video: replace(f, positives=f.positives[:, own], observed=f.observed[:, [index]])
            for video, f in labels.videos.items()
        }
        alone = replace(task, columns=range(len(task.columns)))
        return FrameTable(Labels((alone,), labels.names[own], labels.prompts[own], videos))

    def rows(self, videos: Iterable[str]) -> np.ndarray:
        spans = [self.spans[video] for video in videos]
        return np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])

    def features(self, cached: Arrays) -> Source:
        """Float32 (rows, width), all held in memory."""
        self.require(cached, "features")
        width = cached.entries[next(iter(self.spans))].attrs["arrays"]["features"]["shape"][1]
        features = np.empty((len(self.positive), width), np.float32)
        for video, span in self.spans.items():
            features[span.start : span.stop] = cached[video]
        return lambda rows: features.take(rows, axis=0)

    def pixels(self, cached: Arrays) -> Source:
        """Uint8 (rows, 224, 224, 3), checked once and then read from disk a frame at a time.

        Plain reads keep no file open and no page mapped, so any amount of footage streams.
        """
        self.require(cached, "pixels")
        entries = [cached.entries[video] for video in self.spans]
        for entry in entries:
            entry.map("pixels")  # checks them
        starts = np.array([span.start for span in self.spans.values()])

        def read(rows: np.ndarray) -> np.ndarray:
            pixels = np.empty((len(rows), SIZE, SIZE, 3), np.uint8)
            videos = starts.searchsorted(rows, "right") - 1
            for frame, video, at in zip(pixels, videos, rows - starts[videos], strict=True):
                frame[:] = entries[video].part("pixels", at, at + 1)[0]
            return pixels

        return read

    def require(self, cached: Arrays, array: str) -> None:
        """Every labelled frame must be cached: a part of them would give other figures."""
        missing = [
            video
            for video, span in self.spans.items()
            if video not in cached
            or cached.entries[video].attrs["arrays"][array]["shape"][0] != len(span)
        ]
        if missing:
            names = ", ".join(missing[:5]) + (" and more" if len(missing) > 5 else "")
            flag = " --keep-frames" if array == "pixels" else ""
            raise SurgError(
                f"{cached.set.path} lacks the {array} of {len(missing)} labelled videos as they "
                f"are now: {names}. Run `surg extract{flag}`."
            )


def single_positive(positive: np.ndarray, seed: int) -> np.ndarray:
    """Keep one positive of each frame, drawn uniformly. A frame without any stays empty."""
    frames, labels = positive.nonzero()
    counts = np.bincount(frames, minlength=len(positive))
    drawn = (np.random.default_rng(seed).random(len(positive)) * counts).astype(int)
    kept = (counts.cumsum() - counts + drawn)[counts > 0]
    single = np.zeros_like(positive)
    single[frames[kept], labels[kept]] = True
    return single


def chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + CHUNK] for start in range(0, len(rows), CHUNK)]


def moments(features: Source, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each feature over `rows`."""
    origin = features(rows[:1])[0]  # sums of squares about a real row lose no digits
    sums = np.zeros((2, len(origin)))
    for chunk in chunks(rows):
        centred = features(chunk) - origin
        sums += centred.sum(0), np.einsum("ij,ij->j", centred, centred)
    mean, square = sums / len(rows)
    spread = np.sqrt(np.maximum(square - mean**2, 0))
    # A feature that hardly varies in training must not swamp the rest in a new surgery.
    spread = np.maximum(spread, 0.1 * spread.mean() or 1.0)
    return (origin + mean).astype(np.float32), spread.astype(np.float32)
