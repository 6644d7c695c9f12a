"""A study as the rest of surg sees it, whatever files it came from."""

from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal

import numpy as np

from surg.errors import Problem, SurgError
from surg.files import digest
from surg.study.settings import Settings
from surg.study.workflow.extents import Extent
from surg.video import LABELLED, SLACK, WHOLE, Dropout, Video

Kind = Literal["skill", "workflow"]  # the two questions about a study
SKILL_TASK = "skill"  # what `--task` and the results call the ratings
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


def mean_scores(ratings: Iterable[Rating]) -> dict[str, np.ndarray]:
    scores: dict[str, list[tuple[float, ...]]] = {}
    for row in ratings:
        if not np.isnan(row.scores).all():
            scores.setdefault(row.video, []).append(row.scores)
    with np.errstate(invalid="ignore"):
        return {
            video: np.nansum(rows, axis=0) / np.isfinite(rows).sum(axis=0)
            for video, rows in sorted(scores.items())
        }


def total(scores: np.ndarray) -> np.ndarray:
    """The sum over the last axis, in which a blank score counts as the mean of the others."""
    return np.round(np.nanmean(scores, axis=-1) * np.shape(scores)[-1], 9)  # 18 is not 17.999...


@dataclass(frozen=True)
class Ratings:
    """A study's ratings by video. Give-ups are set apart, so that no model learns from them."""

    dimensions: tuple[str, ...]
    scale: tuple[float, float]
    rows: tuple[Rating, ...]
    # By video id; empty where the sheet has no such column.
    trainees: dict[str, str] = field(default_factory=dict)
    attempts: dict[str, int] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)  # the user's own split
    dates: dict[str, datetime] = field(default_factory=dict)
    finished: dict[str, bool] = field(default_factory=dict)
    # The exercise's start and end in seconds of the file, if the sheet gives either.
    spans: dict[str, tuple[float | None, float | None]] = field(default_factory=dict)
    listed: tuple[str, ...] = ()  # every video in the sheet, rated or not, from the top
    unfinished_rows: tuple[Rating, ...] = ()  # of the give-ups, which are not among `rows`

    @cached_property
    def targets(self) -> dict[str, np.ndarray]:
        """The mean over raters for each video that has a score; NaN where all are blank."""
        return mean_scores(self.rows)

    @cached_property
    def unfinished(self) -> frozenset[str]:
        """The videos that the sheet marks as give-ups."""
        return frozenset(video for video, finished in self.finished.items() if not finished)

    @cached_property
    def unrated(self) -> tuple[str, ...]:
        """The videos that are to be scored: those with blank scores that are no give-ups."""
        settled = self.targets.keys() | self.unfinished
        return tuple(video for video in self.listed if video not in settled)

    @cached_property
    def histories(self) -> dict[str, tuple[str, ...]]:
        """Each trainee's videos from first to latest, with the unrated ones and the give-ups."""
        videos: dict[str, list[str]] = {}
        for video in self.listed or self.trainees:
            if video in self.trainees:
                videos.setdefault(self.trainees[video], []).append(video)
        return {trainee: self._in_order(own) for trainee, own in sorted(videos.items())}

    @cached_property
    def rated_before(self) -> dict[str, int]:
        """For each video that has a trainee: how many of their earlier attempts have a score."""
        counts: dict[str, int] = {}
        for videos in self.histories.values():
            rated = accumulate((video in self.targets for video in videos), initial=0)
            counts |= dict(zip(videos, rated, strict=False))
        return counts

    def _in_order(self, videos: list[str]) -> tuple[str, ...]:
        """By date, then attempt number, then row. A blank cell continues the row above."""
        numbers = {self.attempts.get(video) for video in videos} - {None}
        numbers_say_more = len(numbers) == len(videos) and not self.dates.keys() >= set(videos)
        dates = {} if numbers_say_more else self.dates
        date, number, places = datetime.min, 0, {}
        for video in videos:
            date, number = dates.get(video, date), self.attempts.get(video, number)
            places[video] = date, number
        return tuple(sorted(videos, key=places.__getitem__))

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
    numbers: np.ndarray  # (frames,), the `numbers` of its Video, less any `left_out`
    positives: np.ndarray  # (frames, labels) bool
    observed: np.ndarray  # (frames, tasks) bool: is this task labelled on this frame?
    part: str | None = None  # train, val or test in the `paper` split, where the data says
    person: str | None = None  # who operates
    rate: float | None = None  # `numbers` count steps of 1 / rate seconds. None: they count frames
    left_out: tuple[int, ...] = ()  # the places, among its Video's `numbers`, of those in dropouts

    def without(self, dropouts: Iterable[Dropout]) -> LabelledFrames:
        lost = np.zeros(len(self.numbers), bool)
        for dropout in dropouts:
            if self.rate:
                seconds = self.numbers / self.rate + SLACK
                lost |= (dropout.start <= seconds) & (seconds < dropout.end)
            else:
                lost |= (dropout.first_frame <= self.numbers) & (self.numbers <= dropout.last_frame)
        return replace(
            self,
            numbers=self.numbers[~lost],
            positives=self.positives[~lost],
            observed=self.observed[~lost],
            left_out=tuple(np.flatnonzero(lost).tolist()),
        )

    def packed(self) -> list[str]:
        """The frames' numbers and labels as text, for a fingerprint."""
        arrays = self.numbers.astype("<i8"), np.packbits(self.positives), np.packbits(self.observed)
        return [array.tobytes().hex() for array in arrays]


@dataclass(frozen=True)
class Labels:
    """A study's labels by time."""

    tasks: tuple[Task, ...]
    names: tuple[str, ...]
    prompts: tuple[str, ...]  # whole sentences, one per label
    videos: dict[str, LabelledFrames]
    rate: float = 1.0  # steps a second that suit these labels
    has_split: bool = False  # does a paper or the sheet give the videos their parts?
    extents: dict[str, Extent] = field(default_factory=dict)  # by video id, of labels by range

    def task(self, name: str) -> Task:
        return next(task for task in self.tasks if task.name == name)

    def videos_of(self, task: Task) -> set[str]:
        """The ids of those with a frame that is labelled for the task."""
        place = self.tasks.index(task)
        return {video for video, frames in self.videos.items() if frames.observed[:, place].any()}

    @property
    def cached_rows(self) -> dict[str, np.ndarray]:
        """By video id: where its frames are in its entry of the `labelled` sampler."""
        return {
            video: np.delete(np.arange(len(f.numbers) + len(f.left_out)), f.left_out)
            for video, f in self.videos.items()
        }

    @cached_property
    def people(self) -> dict[str, str]:
        """By video id, for those that name one."""
        return {video: frames.person for video, frames in self.videos.items() if frames.person}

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
    kind: Kind  # "workflow" if it has labels and no ratings
    videos: dict[str, Video]  # those on disk now: in a workflow study, just their labelled frames
    ratings: Ratings | None = None
    labels: Labels | None = None
    problems: tuple[Problem, ...] = ()
    # The videos on disk by `view_of` a sampler: all of every one, and the frames that have labels.
    views: dict[str, dict[str, Video]] = field(default_factory=lambda: {WHOLE: {}, LABELLED: {}})

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The questions that it can answer."""
        return ("skill", "workflow") if self.ratings and self.labels else (self.kind,)

    def videos_for(self, kind: Kind) -> Set[str]:
        """The ids of the videos that have a score, or a labelled frame; on disk or not."""
        if kind == "workflow":
            return self.labels.videos.keys() if self.labels else set()
        return self.ratings.targets.keys() if self.ratings else set()

    @property
    def labelled(self) -> Set[str]:
        """The ids of the videos that have either."""
        return self.videos_for("skill") | self.videos_for("workflow")

    @cached_property
    def people(self) -> dict[str, str]:
        """By video id, for those of which either sheet names the person."""
        trainees = self.ratings.trainees if self.ratings else {}
        return trainees | (self.labels.people if self.labels else {})

    @cached_property
    def parts(self) -> dict[str, str]:
        """The user's or the paper's split. A video that only one sheet has follows its person."""
        parts = dict(self.ratings.parts if self.ratings else {})
        if not self.labels:
            return parts
        if self.labels.has_split:
            parts |= {video: rows.part for video, rows in self.labels.videos.items() if rows.part}
        by_person = {self.people[v]: part for v, part in parts.items() if v in self.people}
        unnamed = self.videos_for("skill") if self.labels.has_split else self.labels.videos.keys()
        for video in sorted(unnamed - parts.keys()) if parts else ():
            parts[video] = by_person.get(self.people.get(video, ""), "train")
        return parts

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
