"""Held-out predictions of skill models, whether saved by a run or brought from outside."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from surg.cache import Cache
from surg.evaluate.traits import built_in_heads, is_baseline
from surg.metrics.intervals import mean_defined
from surg.runs.exposure import seen_by
from surg.runs.run import Model, Run
from surg.runs.store import RunStore
from surg.study.model import Ratings

FoldVideos = tuple[tuple[int, tuple[str, ...]], ...]  # each fold's number and scored videos


@dataclass(frozen=True)
class FoldScores:
    """What one trained model predicted for one part of its fold."""

    fold: int
    videos: tuple[str, ...]
    scores: np.ndarray  # (videos, dimensions)
    median: np.ndarray  # of each dimension over the training videos
    run: Run | None = None

    def limited_to(self, videos: tuple[str, ...]) -> FoldScores:
        row_of = {video: row for row, video in enumerate(self.videos)}
        return replace(self, videos=videos, scores=self.scores[[row_of[v] for v in videos]])


@dataclass(frozen=True, eq=False)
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
        if self.pretrained_on is None:
            return None
        return len(self.pretrained_on.intersection(self.by_video))

    @property
    def runs(self) -> list[Run]:
        return [fold.run for fold in self.folds if fold.run]

    @property
    def left_out(self) -> set[str]:
        """Rated videos that training had no features for."""
        return {video for run in self.runs for video in run.details.left_out or ()}

    @cached_property
    def fold_videos(self) -> FoldVideos:
        return tuple(sorted({(fold.fold, tuple(sorted(fold.videos))) for fold in self.folds}))

    @cached_property
    def by_fold(self) -> dict[int, list[FoldScores]]:
        """The scores of each seed, by fold number."""
        seeds = defaultdict(list)
        for fold in self.folds:
            seeds[fold.fold].append(fold)
        return dict(sorted(seeds.items()))

    @cached_property
    def by_video(self) -> dict[str, np.ndarray]:
        return mean_by_video(self.folds)

    def limited_to(self, fold_videos: FoldVideos) -> Predictions | None:
        """These predictions on just another model's folds and videos; None if some are lacking."""
        kept = []
        for number, videos in fold_videos:
            seeds = self.by_fold.get(number, [])
            covering = [seed for seed in seeds if set(videos).issubset(seed.videos)]
            if not covering:
                return None
            kept += [seed.limited_to(videos) for seed in covering]
        return replace(self, folds=tuple(kept))


def saved_predictions(store: RunStore, runs: Sequence[Run]) -> list[Predictions]:
    """In each split, baselines come first, then models by backbone."""
    ratings = store.study.require_ratings()

    @cache
    def median_of(train: tuple[str, ...]) -> np.ndarray:
        return median_score(ratings, train)

    folds = defaultdict(list)
    for run in sorted(runs, key=lambda run: (_order(run.model), run.fold, run.seed)):
        saved, median = store.predictions(run), median_of(run.videos["train"])
        for part in ("test", "val"):
            if videos := run.videos[part]:
                scores = saved[part].astype(float)
                folds[run.model, part].append(FoldScores(run.fold, videos, scores, median, run))
    seen = {features: _pretrained_on(store.cache, *features) for features in store.cache.listed()}
    return [
        Predictions(model, part, tuple(scores), seen.get((model.backbone or "", model.sampler)))
        for (model, part), scores in folds.items()
    ]


def mean_by_video(folds: Iterable[FoldScores]) -> dict[str, np.ndarray]:
    """Each video's scores, averaged where several folds or seeds predicted it."""
    scores = defaultdict(list)
    for fold in folds:
        for video, row in zip(fold.videos, fold.scores, strict=True):
            scores[video].append(row)
    return {video: np.mean(rows, axis=0) for video, rows in sorted(scores.items())}


def true_scores(ratings: Ratings, videos: Iterable[str]) -> np.ndarray:
    return np.array([ratings.targets[video] for video in videos])


def median_score(ratings: Ratings, videos: Iterable[str]) -> np.ndarray:
    return np.ma.median(np.ma.masked_invalid(true_scores(ratings, videos)), axis=0).filled(np.nan)


def average_score(scores: np.ndarray) -> float:
    """One video's mean over the dimensions."""
    return float(mean_defined(scores))


def _pretrained_on(cache: Cache, backbone: str, sampler: str | None) -> frozenset[str] | None:
    """By content, so that renaming a video hides nothing."""
    seen = seen_by(cache, backbone, sampler)
    if seen is None:
        return None
    contents = set()
    for part in ("train", "val"):
        contents.update(seen.get(part, {}).get("videos", ()))
    identities = cache.identities
    return frozenset(video for video in identities if identities[video]["content"] in contents)


def _order(model: Model) -> tuple[object, ...]:
    heads = [head.name for head in built_in_heads("skill")]
    rank = heads.index(model.head) if is_baseline(model) else len(heads)
    facets = model.backbone, model.sampler, model.head, model.loss
    return model.split, rank, *(facet or "" for facet in facets), model.variant
