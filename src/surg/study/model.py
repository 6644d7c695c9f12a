"""A study as the rest of surg sees it, whatever files it came from."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from surg.errors import Problem, SurgError
from surg.files import digest
from surg.study.settings import Settings
from surg.video import Video

Kind = Literal["skill", "workflow"]
PARTS = ("train", "val", "test")
HELD_OUT = ("val", "test")
PART_NAMES = {  # as a sheet's split column may spell them
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
NO_COMMENT = "No comment."  # stands in for the comments of a video that has none


@dataclass(frozen=True)
class Fold:
    """Video ids by part. Folds count from 1."""

    number: int
    train: tuple[str, ...]
    val: tuple[str, ...]
    test: tuple[str, ...]

    def parts(self) -> dict[str, tuple[str, ...]]:
        return {"train": self.train, "val": self.val, "test": self.test}


@dataclass(frozen=True)
class Rating:
    """One rater's verdict on one video. A blank score is NaN."""

    video: str
    rater: str | None
    scores: tuple[float, ...]
    comment: str | None = None


@dataclass(frozen=True)
class Ratings:
    """The labels of a skill study."""

    dimensions: tuple[str, ...]
    scale: tuple[float, float]
    rows: tuple[Rating, ...]
    # By video id; empty where the sheet has no such column.
    trainees: dict[str, str] = field(default_factory=dict)
    attempts: dict[str, int] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)  # the user's own split

    @cached_property
    def targets(self) -> dict[str, np.ndarray]:
        """The mean over raters for each video that has a score; NaN where all are blank."""
        scores: dict[str, list[tuple[float, ...]]] = {}
        for row in self.rows:
            if not np.isnan(row.scores).all():
                scores.setdefault(row.video, []).append(row.scores)
        with np.errstate(invalid="ignore"):
            return {
                video: np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0)
                for video, rows in sorted(scores.items())
            }

    @cached_property
    def comments(self) -> dict[str, list[str]]:
        """Each video's comments; videos without any are absent."""
        comments: dict[str, list[str]] = {}
        for row in self.rows:
            if row.comment:
                comments.setdefault(row.video, []).append(row.comment)
        return {video: sorted(texts) for video, texts in comments.items()}

    def trainee_numbers(self, videos: Iterable[str]) -> np.ndarray:
        """Each video's trainee, numbered from 0. Where none is named, a video stands alone."""
        names = [self.trainees.get(video, video) for video in videos]
        return np.unique(names, return_inverse=True)[1]

    @cached_property
    def fingerprint(self) -> str:
        """Of all that the sheet says about the rated videos."""
        targets = {video: scores.round(9).tolist() for video, scores in self.targets.items()}
        # Rows of videos that are yet to be rated have no bearing on a model.
        columns: list[dict[str, Any]] = [self.comments, self.trainees, self.attempts, self.parts]
        facts = [{video: cells[video] for video in targets if video in cells} for cells in columns]
        return digest([self.dimensions, self.scale, targets, *facts])


@dataclass(frozen=True)
class Task:
    """A group of neighbouring label columns that is scored together."""

    name: str  # "phase", "cvs", "triplet" or the user's own
    kind: Literal["one-of", "several-of"]
    columns: range


@dataclass(frozen=True)
class LabelledFrames:
    """One video's labelled frames, in time order."""

    dataset: str
    surgery: str  # the same wherever two datasets show one operation
    numbers: np.ndarray  # (frames,), equal to the `numbers` of its Video
    positives: np.ndarray  # (frames, labels) bool
    observed: np.ndarray  # (frames, tasks) bool: is this task labelled on this frame?
    part: str | None = None  # train, val or test in the default split, where the data says

    def packed(self) -> list[str]:
        """The frames' numbers and labels as text, for a fingerprint."""
        arrays = self.numbers.astype("<i8"), np.packbits(self.positives), np.packbits(self.observed)
        return [array.tobytes().hex() for array in arrays]


@dataclass(frozen=True)
class Labels:
    """The labels of a workflow study."""

    tasks: tuple[Task, ...]
    names: tuple[str, ...]
    prompts: tuple[str, ...]  # whole sentences, one per label
    videos: dict[str, LabelledFrames]

    @cached_property
    def fingerprint(self) -> str:
        """Of the labels, their prompts and each video's place in the split."""
        tasks = [(task.name, task.kind, len(task.columns)) for task in self.tasks]
        frames = {
            video: [rows.surgery, rows.part, *rows.packed()] for video, rows in self.videos.items()
        }
        return digest([tasks, self.names, self.prompts, frames])


@dataclass(frozen=True)
class Study:
    root: Path
    settings: Settings
    kind: Kind
    videos: dict[str, Video]  # those on disk now
    ratings: Ratings | None = None
    labels: Labels | None = None
    problems: tuple[Problem, ...] = ()

    @property
    def labelled(self) -> Set[str]:
        """The ids of the videos that have a score or a labelled frame, on disk or not."""
        if self.labels:
            return self.labels.videos.keys()
        return self.ratings.targets.keys() if self.ratings else set()

    def require_ratings(self) -> Ratings:
        if not self.ratings or not self.ratings.targets:
            raise SurgError(
                f"{self.root} has no scores. Fill in its rating sheet; `surg init` writes a blank "
                "one."
            )
        return self.ratings

    @property
    def cache_dir(self) -> Path:
        return self.root / "cache"

    @property
    def runs_dir(self) -> Path:
        return self.root / "runs"
