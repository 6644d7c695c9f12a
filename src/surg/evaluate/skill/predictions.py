"""Held-out predictions of skill models, whether saved by a run or brought from outside."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from surg.cache import Cache
from surg.metrics.intervals import mean_defined
from surg.runs.exposure import seen_by
from surg.runs.run import Model, Run
from surg.runs.store import RunStore
from surg.study.model import Ratings

BASELINES = ("mean", "duration", "text-only")
Layout = tuple[tuple[int, tuple[str, ...]], ...]  # each fold's number and scored videos


@dataclass(frozen=True)
class FoldScores:
    """What one trained model predicted for one part of its fold."""

    fold: int
    videos: tuple[str, ...]
    scores: np.ndarray  # (videos, dimensions)
    median: np.ndarray  # of each dimension over the training videos
    run: Run | None = None


@dataclass(frozen=True)
class Predictions:
    """One model's scores for one part, over its folds and seeds."""

    model: Model
    part: str
    folds: tuple[FoldScores, ...]
    # The study's videos that the encoder was pretrained on; None if it keeps no such record.
    pretrained_on: frozenset[str] | None = None

    @property
    def encoder_saw(self) -> int | None:
        """How many of the scored videos are among those."""
        known = self.pretrained_on
        return None if known is None else len(known.intersection(self.by_video))

    @property
    def is_baseline(self) -> bool:
        return self.model.head in BASELINES

    @cached_property
    def layout(self) -> Layout:
        return tuple(sorted({(fold.fold, tuple(sorted(fold.videos))) for fold in self.folds}))

    @cached_property
    def by_video(self) -> dict[str, np.ndarray]:
        """Each video's scores, averaged where several folds or seeds predicted it."""
        scores = defaultdict(list)
        for fold in self.folds:
            for video, row in zip(fold.videos, fold.scores, strict=True):
                scores[video].append(row)
        return {video: np.mean(rows, axis=0) for video, rows in sorted(scores.items())}

    @property
    def left_out(self) -> set[str]:
        """Rated videos that training had no features for."""
        return {v for fold in self.folds if fold.run for v in fold.run.details.left_out or ()}

    def limited_to(self, layout: Layout) -> "Predictions | None":
        """These predictions on just another model's folds and videos; None if some are lacking."""
        kept = []
        for number, videos in layout:
            alike = [f for f in self.folds if f.fold == number and set(videos) <= set(f.videos)]
            if not alike:
                return None
            for fold in alike:
                row = {video: at for at, video in enumerate(fold.videos)}
                kept.append(
                    replace(fold, videos=videos, scores=fold.scores[[row[v] for v in videos]])
                )
        return replace(self, folds=tuple(kept))


def saved_predictions(store: RunStore, runs: Sequence[Run]) -> list[Predictions]:
    """Baselines come first, then models by backbone."""
    ratings, cache = store.study.require_ratings(), store.cache
    folds = defaultdict(list)
    medians: dict[tuple[str, ...], np.ndarray] = {}
    for run in sorted(runs, key=lambda run: (_order(run.model), run.fold, run.seed)):
        saved = store.predictions(run)
        if (train := tuple(run.videos["train"])) not in medians:
            medians[train] = median_score(ratings, train)
        for part in ("test", "val"):
            if videos := tuple(run.videos.get(part, ())):
                scores = saved[part].astype(float)
                fold = FoldScores(run.fold, videos, scores, medians[train], run)
                folds[run.model, part].append(fold)
    seen = {name: _pretrained_on(cache, *name) for name in cache.listed()}
    return [
        Predictions(model, part, tuple(own), seen.get((model.backbone or "", model.sampler)))
        for (model, part), own in folds.items()
    ]


def _pretrained_on(cache: Cache, backbone: str, sampler: str | None) -> frozenset[str] | None:
    """By content, so that renaming a video hides nothing."""
    seen = seen_by(cache, backbone, sampler)
    if seen is None:
        return None
    contents = {own for part in ("train", "val") for own in seen.get(part, {}).get("videos", ())}
    return frozenset(video for video, own in cache.identities.items() if own["content"] in contents)


def exposure_note(backbone: str | None, seen: int, scored: int) -> str:
    return f"The encoder {backbone} saw {seen} of these {scored} videos in pretraining."


def true_scores(ratings: Ratings, videos: Iterable[str]) -> np.ndarray:
    return np.array([ratings.targets[video] for video in videos])


def median_score(ratings: Ratings, videos: Iterable[str]) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(true_scores(ratings, videos)), axis=0).filled(np.nan)


def average_score(scores: np.ndarray) -> float:
    """One video's mean over the dimensions."""
    return float(mean_defined(scores))


def _order(model: Model) -> tuple[object, ...]:
    rank = BASELINES.index(model.head) if model.head in BASELINES else len(BASELINES)
    return model.split, rank, model.backbone or "", model.sampler or "", model.head
