"""From held-out predictions to a row of metrics with their spreads and intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from surg.evaluate.rows import FACETS, ResultRow
from surg.evaluate.scored import Tested
from surg.evaluate.skill.predictions import FoldScores, Predictions, true_scores
from surg.evaluate.skill.verdict import Standing
from surg.metrics.intervals import Estimate, bootstrap, jackknife, mean_defined, spread
from surg.metrics.skill import METRICS, score_dimension, total_spearman
from surg.runs.run import Model
from surg.study.model import Ratings


class TotalSpearman(NamedTuple):
    """Spearman on the total score, by both of the ways in which papers combine folds."""

    mean_of_folds: float
    pooled: float


@dataclass(frozen=True)
class SkillRow(ResultRow):
    fold_numbers: Sequence[int]
    resampled: Literal["trainees", "videos"]
    groups: int  # how many of those
    encoder_saw: int | None  # of the `n` videos, in pretraining
    dimensions: Mapping[str, Mapping[str, Estimate]]  # the metrics of each
    total_spearman: TotalSpearman
    unseen: Standing | None = None  # of the same head and features, on the verdict's split

    def _facets(self) -> tuple[str, ...]:
        return (*FACETS, "loss") if self.model.loss else FACETS

    def _further_keys(self) -> dict[str, Any]:
        keys: dict[str, Any] = {
            "fold_numbers": self.fold_numbers,
            "resampled": self.resampled,
            "groups": self.groups,
            "encoder_saw": self.encoder_saw,
            "dimensions": {
                dimension: {name: metric.value for name, metric in metrics.items()}
                for dimension, metrics in self.dimensions.items()
            },
            "total_spearman": self.total_spearman._asdict(),
        }
        if self.model.setting:  # predictions from a file have none, and get no verdict
            keys["unseen"] = self.unseen.to_json() if self.unseen else None
        return keys


@dataclass(frozen=True)
class SkillResult:
    """Predictions that are scored when a comparison asks for them."""

    ratings: Ratings
    predictions: Predictions
    task = "skill"
    headline_metric = "mse"  # by which `surg predict` chooses too

    @property
    def model(self) -> Model:
        return self.predictions.model

    @property
    def part(self) -> str:
        return self.predictions.part

    @property
    def tested(self) -> Tested:
        return {(fold, video) for fold, videos in self.predictions.fold_videos for video in videos}

    @property
    def groups(self) -> int:
        return len(set(self.ratings.trainee_numbers(self.predictions.by_video)))

    @cached_property
    def estimates(self) -> Mapping[str, Estimate]:
        return score(self.ratings, self.predictions).metrics

    def limited_to(self, tested: Tested) -> Self:
        folds = [
            fold.limited_to(videos)
            for fold in self.predictions.folds
            if (videos := tuple(video for video in fold.videos if (fold.fold, video) in tested))
        ]
        return replace(self, predictions=replace(self.predictions, folds=tuple(folds)))


def score(ratings: Ratings, predictions: Predictions) -> SkillRow:
    """Each metric is worked out per fold, seed and dimension, and then averaged."""
    videos, fold_numbers = list(predictions.by_video), list(predictions.by_fold)
    group_of = dict(zip(videos, ratings.trainee_numbers(videos).tolist(), strict=True))
    groups = len(set(group_of.values()))
    resampled = partial(_resampled_metrics, ratings, predictions, group_of)
    sizes = np.zeros(groups)
    for _, of_fold in predictions.fold_videos:  # folds count equally
        np.add.at(sizes, [group_of[video] for video in of_fold], 1 / len(of_fold))
    intervals, replicates = bootstrap(resampled, groups), jackknife(resampled, sizes)

    measured = np.array([_measured_metrics(ratings, fold) for fold in predictions.folds])
    by_run = mean_defined(measured, axis=1)
    by_fold = _mean_over_seeds(by_run, predictions)
    by_dimension = mean_defined(_mean_over_seeds(measured, predictions), axis=0)
    repeats = by_fold if len(fold_numbers) > 1 else by_run
    metrics = {}
    for column, name in enumerate(METRICS):
        mean = float(mean_defined(by_fold[:, column]))
        deviation = spread(repeats[:, column])
        metrics[name] = Estimate(mean, deviation, intervals.get(name), replicates.get(name))
    dimensions = {
        dimension: {
            name: Estimate(value, interval=intervals.get(f"{name} of {dimension}"))
            for name, value in zip(METRICS, values.tolist(), strict=True)
        }
        for dimension, values in zip(ratings.dimensions, by_dimension, strict=True)
    }
    return SkillRow(
        predictions.model,
        "skill",
        predictions.part,
        n=len(videos),
        folds=len(fold_numbers),
        epochs=max((run.epochs for run in predictions.runs if run.epochs), default=None),
        metrics=metrics,
        fold_numbers=fold_numbers,
        resampled="trainees" if ratings.trainees else "videos",
        groups=groups,
        encoder_saw=predictions.encoder_saw,
        dimensions=dimensions,
        total_spearman=spearman_on_total(ratings, predictions),
    )


def spearman_on_total(ratings: Ratings, predictions: Predictions) -> TotalSpearman:
    by_run = [
        total_spearman(true_scores(ratings, fold.videos), fold.scores) for fold in predictions.folds
    ]
    by_fold = _mean_over_seeds(np.array(by_run), predictions)
    by_video = predictions.by_video
    pooled = total_spearman(true_scores(ratings, by_video), np.array(list(by_video.values())))
    return TotalSpearman(float(mean_defined(by_fold)), pooled)


def _resampled_metrics(
    ratings: Ratings, predictions: Predictions, group_of: Mapping[str, int], counts: np.ndarray
) -> dict[str, np.ndarray]:
    """Each metric's mean over the folds, for each draw of the groups: in all, and by dimension."""
    suffixes = ["", *(f" of {dimension}" for dimension in ratings.dimensions)]
    names = [name + suffix for suffix in suffixes for name in METRICS]
    total, total_weight = np.zeros((2, len(names), len(counts)))
    for fold in predictions.folds:
        video_weights = counts.T[[group_of[video] for video in fold.videos]]
        by_dimension = _weighted_metrics(ratings, fold, video_weights)
        metrics = np.vstack([mean_defined(by_dimension, axis=0), *by_dimension])
        # A fold that holds one trainee counts as often as that trainee was drawn.
        weight = video_weights.mean(axis=0) / len(predictions.by_fold[fold.fold])
        is_defined = np.isfinite(metrics)
        total += np.where(is_defined, metrics * weight, 0)
        total_weight += np.where(is_defined, weight, 0)
    with np.errstate(invalid="ignore"):
        return dict(zip(names, total / total_weight, strict=True))


def _measured_metrics(ratings: Ratings, fold: FoldScores) -> np.ndarray:
    """(dimensions, metrics)"""
    each_video_once = np.ones((len(fold.videos), 1))
    return _weighted_metrics(ratings, fold, each_video_once)[..., 0]


def _weighted_metrics(ratings: Ratings, fold: FoldScores, weights: np.ndarray) -> np.ndarray:
    """(dimensions, metrics, draws)"""
    dimensions = zip(true_scores(ratings, fold.videos).T, fold.scores.T, fold.median, strict=True)
    return np.array(
        [
            score_dimension(truth, predicted, weights, median, ratings.scale)
            for truth, predicted, median in dimensions
        ]
    )


def _mean_over_seeds(by_run: np.ndarray, predictions: Predictions) -> np.ndarray:
    fold_of_run = np.array([fold.fold for fold in predictions.folds])
    return np.array(
        [mean_defined(by_run[fold_of_run == number], axis=0) for number in predictions.by_fold]
    )
