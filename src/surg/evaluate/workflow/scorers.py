"""How each kind of task is scored.

A scorer `reduce`s one video's scores to the little that it needs, so that runs can be read one at
a time. It then `measure`s reduced videos for each row of `counts`, which says how often each video
is taken: a row of ones gives the result, and resampled rows give its interval.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from surg.metrics.intervals import mean_defined
from surg.metrics.segments import SEGMENT_METRICS
from surg.metrics.workflow import (
    ONE_OF_METRICS,
    ClassTruth,
    pooled_ap,
    triplet_classes,
    video_metrics,
)
from surg.study.model import Labels, Task
from surg.study.workflow.vocabulary import shipped

Reduced = Sequence[tuple[str, Any]]  # video id and what `reduce` gave for it


class Decisions(NamedTuple):
    """A video's scores on a one-of task, reduced."""

    predicted: np.ndarray  # each frame's label
    metrics: list[float]  # in the order of `ONE_OF_METRICS`


class Scorer(ABC):
    variant: str  # names the metric's variant, wherever a figure is shown
    official: tuple[str, ...]  # the metrics of a result row; the last one is the headline

    def __init__(self, labels: Labels, task: Task) -> None:
        self.task = task
        self.columns = slice(task.columns.start, task.columns.stop)
        self.names = labels.names[self.columns]
        place = labels.tasks.index(task)
        # By video: which of its frames have this task's labels, and those labels.
        self.rows: dict[str, np.ndarray] = {}
        self.truth: dict[str, np.ndarray] = {}
        for video, frames in labels.videos.items():
            is_labelled = frames.observed[:, place]
            if is_labelled.any():
                self.rows[video] = is_labelled
                self.truth[video] = frames.positives[is_labelled, self.columns]

    @property
    def headline(self) -> str:
        return self.official[-1]

    @cached_property
    def positives(self) -> dict[str, np.ndarray]:
        """Each video's number of positive frames by label."""
        return {video: truth.sum(axis=0) for video, truth in self.truth.items()}

    def classes(self, videos: Sequence[str]) -> dict[str, int]:
        """How many classes each official metric scores: those with a positive frame."""
        return {self.headline: int(self._occurring(videos).sum())}

    def weight(self, video: str) -> int:
        """How much the video counts in a figure, beside the others."""
        return 1

    def _occurring(self, videos: Sequence[str]) -> np.ndarray:
        return np.any([self.positives[video] for video in videos], axis=0)

    @abstractmethod
    def reduce(self, video: str, scores: np.ndarray) -> Any: ...

    @abstractmethod
    def measure(self, reduced: Reduced, counts: np.ndarray) -> dict[str, np.ndarray]: ...


class OneOf(Scorer):
    variant = (
        "video-wise F1: per video over the labels in its ground truth, then over videos, "
        "with no tolerance at borders"
    )
    official = ("accuracy", *SEGMENT_METRICS, "f1")

    @cached_property
    def true_labels(self) -> dict[str, np.ndarray]:
        return {video: truth.argmax(axis=1) for video, truth in self.truth.items()}

    def reduce(self, video: str, scores: np.ndarray) -> Decisions:
        predicted = scores.argmax(axis=1)
        metrics = video_metrics(self.true_labels[video], predicted)
        return Decisions(predicted.astype(np.int16), [metrics[name] for name in ONE_OF_METRICS])

    def measure(self, reduced: Reduced, counts: np.ndarray) -> dict[str, np.ndarray]:
        values = np.array([decisions.metrics for _, decisions in reduced])
        return dict(zip(ONE_OF_METRICS, _over_videos(values, counts).T, strict=True))


class ApScorer(Scorer):
    @abstractmethod
    def by_label(self, reduced: Reduced, counts: np.ndarray) -> np.ndarray:
        """AP as (draws, labels)."""

    def chance(self, videos: Sequence[str]) -> np.ndarray:
        """Each label's AP if every frame scores the same."""
        constant = [(v, self.reduce(v, np.zeros(self.truth[v].shape))) for v in videos]
        return self.by_label(constant, np.ones((1, len(videos))))[0]


class PooledAp(ApScorer):
    variant = "AP over all rated frames of all videos together, then the mean over criteria"
    official = ("map",)

    def weight(self, video: str) -> int:
        return len(self.truth[video])

    def reduce(self, video: str, scores: np.ndarray) -> np.ndarray:
        return scores.copy()  # a view would keep the whole run in memory

    def by_label(self, reduced: Reduced, counts: np.ndarray) -> np.ndarray:
        truth = np.concatenate([self.truth[video] for video, _ in reduced])
        scores = np.concatenate([scores for _, scores in reduced])
        lengths = [len(scores) for _, scores in reduced]
        video_of_frame = np.repeat(np.arange(len(reduced)), lengths)
        return pooled_ap(truth, scores, video_of_frame, counts)

    def measure(self, reduced: Reduced, counts: np.ndarray) -> dict[str, np.ndarray]:
        values = self.by_label(reduced, counts)
        each = {f"ap_{name}": column for name, column in zip(self.names, values.T, strict=True)}
        return {**each, "map": mean_defined(values, 1)}


class VideoAp(ApScorer):
    variant = "video-wise AP: each class over the videos that have it, then over classes"

    def __init__(self, labels: Labels, task: Task) -> None:
        super().__init__(labels, task)
        if self.names == shipped()["triplet"].labels:
            self._classes = triplet_classes()
            self.variant += "; null triplets count, and a component takes its triplets' maximum"
        else:
            self._classes = {"map": [[column] for column in range(len(self.names))]}
        self.official = tuple(self._classes)
        self._truths: dict[str, ClassTruth] = {}

    def classes(self, videos: Sequence[str]) -> dict[str, int]:
        occurs = self._occurring(videos)
        return {
            name: sum(bool(occurs[members].any()) for members in groups)
            for name, groups in self._classes.items()
        }

    def reduce(self, video: str, scores: np.ndarray) -> dict[str, np.ndarray]:
        if video not in self._truths:
            self._truths[video] = ClassTruth(self.truth[video], self._classes)
        return self._truths[video].average_precision(scores)

    def by_label(self, reduced: Reduced, counts: np.ndarray) -> np.ndarray:
        return self._by_class(self.headline, reduced, counts)

    def measure(self, reduced: Reduced, counts: np.ndarray) -> dict[str, np.ndarray]:
        return {
            name: mean_defined(self._by_class(name, reduced, counts), 1) for name in self.official
        }

    def _by_class(self, name: str, reduced: Reduced, counts: np.ndarray) -> np.ndarray:
        return _over_videos(np.array([aps[name] for _, aps in reduced]), counts)


def scorer_for(labels: Labels, task: Task) -> Scorer:
    if task.kind == "one-of":
        return OneOf(labels, task)
    return PooledAp(labels, task) if task.name == "cvs" else VideoAp(labels, task)


def _over_videos(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weighted mean of each column of (videos, k) `values`, skipping NaN; as (draws, k)."""
    with np.errstate(invalid="ignore"):
        return counts @ np.nan_to_num(values) / (counts @ ~np.isnan(values))
