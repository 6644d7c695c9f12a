"""What a workflow head learns: a study's labelled frames as one table."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from surg.heads.contract import Job
from surg.heads.inputs import Inputs, Source
from surg.study.model import Labels, Task

CHUNK = 4096  # rows at a time, wherever all would take much memory
NEVER = np.float32(-30)  # the logit of a label that a model knows nothing of
SEQUENCE_FRAMES, STRETCH_FRAMES = 20, 3  # labelled frames that make a sequence, and a stretch


@dataclass(frozen=True)
class FrameTable:
    """Every labelled frame is a row: video after video, in time order."""

    labels: Labels
    task: Task | None = None  # see `of_task`. Only its frames then count among a fold's rows
    _single: dict[int, np.ndarray] = field(default_factory=dict, repr=False)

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

    def of_task(self, task: Task) -> FrameTable:
        """The same rows, with the columns of one task."""
        labels, index = self.labels, self.labels.tasks.index(task)
        columns = slice(task.columns.start, task.columns.stop)
        videos = {
            video: replace(f, positives=f.positives[:, columns], observed=f.observed[:, [index]])
            for video, f in labels.videos.items()
        }
        tasks = (replace(task, columns=range(len(task.columns))),)
        alone = Labels(tasks, labels.names[columns], labels.prompts[columns], videos)
        return FrameTable(alone, task)

    def rows(self, videos: Iterable[str]) -> np.ndarray:
        spans = [self.spans[video] for video in videos]
        rows = np.concatenate([np.arange(0), *(np.arange(s.start, s.stop) for s in spans)])
        return rows[self.observed[rows, 0]] if self.task else rows

    def single(self, seed: int) -> np.ndarray:
        """`positive`, with one label kept of each frame."""
        if seed not in self._single:
            self._single.clear()
            self._single[seed] = single_positive(self.positive, seed)
        return self._single[seed]


WorkflowJob = Job[FrameTable]


def has_sequences(labels: Labels) -> bool:
    """Is a one-of task labelled so densely that a frame's neighbours tell of its label?"""
    for place, task in enumerate(labels.tasks):
        labelled = [f.positives[f.observed[:, place]] for f in labels.videos.values()]
        videos = [frames[:, task.columns].argmax(1) for frames in labelled if len(frames)]
        if task.kind == "one-of" and videos:
            lengths = [len(video) for video in videos]
            stretches = sum(1 + np.count_nonzero(np.diff(video)) for video in videos)
            if np.median(lengths) >= SEQUENCE_FRAMES and sum(lengths) >= STRETCH_FRAMES * stretches:
                return True
    return False


def given_positives(job: WorkflowJob) -> np.ndarray:
    """The positives that the model may learn from, for every row of the table."""
    return job.truth.single(job.seed) if job.model.labels == "single" else job.truth.positive


def dropped_positives(job: WorkflowJob) -> float:
    """The share of the training frames' positives that single-positive labels lose."""
    rows = job.rows["train"]
    positives = job.truth.positive[rows].sum()
    return float((positives - job.truth.single(job.seed)[rows].sum()) / max(1, positives))


def prevalence_logits(job: WorkflowJob) -> np.ndarray:
    """How common each label is on the training frames of its own task."""
    rows = job.rows["train"]
    positives, frames = given_positives(job)[rows].sum(0), job.truth.observed[rows].sum(0)
    return np.log((positives + 0.5) / (frames - positives + 0.5)).astype(np.float32)


def by_video(inputs: Inputs) -> Iterator[np.ndarray]:
    """Each video's features or pixels."""
    start = 0
    for count in inputs.frame_counts:
        yield inputs.frames(np.arange(start, start + count))
        start += count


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
