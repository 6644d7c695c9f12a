"""From held-out predictions to a row of metrics with their spreads and intervals."""

from collections import Counter

import numpy as np

from surg.evaluate.rows import Row
from surg.evaluate.skill.predictions import FoldScores, Predictions, true_scores
from surg.metrics.intervals import Estimate, bootstrap, mean_defined, spread
from surg.metrics.skill import METRICS, score_dimension, total_spearman
from surg.study.model import Ratings


def score(ratings: Ratings, predictions: Predictions) -> Row:
    """Each metric is worked out per fold, seed and dimension, and then averaged."""
    folds, videos = predictions.folds, list(predictions.by_video)
    groups = dict(zip(videos, ratings.trainee_numbers(videos).tolist(), strict=True))
    seeds = Counter(fold.fold for fold in folds)
    group_count = len(set(groups.values()))

    def resampled(counts: np.ndarray) -> dict[str, np.ndarray]:
        values, shares = [], []
        for fold in folds:
            weights = counts.T[[groups[video] for video in fold.videos]]
            values.append(mean_defined(_fold_metrics(ratings, fold, weights), axis=0))
            # A fold that holds one trainee counts as often as that trainee was drawn.
            shares.append(np.isfinite(values[-1]) * weights.mean(axis=0) / seeds[fold.fold])
        with np.errstate(invalid="ignore"):
            means = np.nansum(np.multiply(values, shares), axis=0) / np.sum(shares, axis=0)
        return dict(zip(METRICS, means, strict=True))

    intervals = bootstrap(resampled, group_count)
    each = np.array([_fold_metrics(ratings, f, np.ones((len(f.videos), 1)))[..., 0] for f in folds])
    by_fold = _over_seeds(mean_defined(each, axis=1), folds)
    repeats = by_fold if len(seeds) > 1 else mean_defined(each, axis=1)
    metrics = {
        name: Estimate(
            float(mean_defined(by_fold[:, at])), spread(repeats[:, at]), intervals.get(name)
        )
        for at, name in enumerate(METRICS)
    }
    by_dimension = mean_defined(_over_seeds(each, folds), axis=0)
    details = {
        "fold_numbers": sorted(seeds),
        "resampled": "trainees" if ratings.trainees else "videos",
        "groups": group_count,
        "encoder_saw": predictions.encoder_saw,
        "dimensions": {
            name: dict(zip(METRICS, values.tolist(), strict=True))
            for name, values in zip(ratings.dimensions, by_dimension, strict=True)
        },
        "total_spearman": spearman_on_total(ratings, predictions),
    }
    epochs = max((fold.run.epochs or 0 for fold in folds if fold.run), default=0) or None
    model, part = predictions.model, predictions.part
    return Row(model, "skill", part, len(videos), len(seeds), epochs, metrics, details)


def spearman_on_total(ratings: Ratings, predictions: Predictions) -> dict[str, float]:
    """Spearman on the total score, by both of the ways in which papers combine folds."""
    folds, pooled = predictions.folds, predictions.by_video
    within = [total_spearman(true_scores(ratings, fold.videos), fold.scores) for fold in folds]
    return {
        "mean_of_folds": float(mean_defined(_over_seeds(np.array(within), folds))),
        "pooled": total_spearman(true_scores(ratings, pooled), np.array([*pooled.values()])),
    }


def _fold_metrics(ratings: Ratings, fold: FoldScores, weights: np.ndarray) -> np.ndarray:
    """(dimensions, metrics, draws)"""
    columns = zip(true_scores(ratings, fold.videos).T, fold.scores.T, fold.median, strict=True)
    return np.array(
        [
            score_dimension(truth, predicted, weights, median, ratings.scale)
            for truth, predicted, median in columns
        ]
    )


def _over_seeds(values: np.ndarray, folds: tuple[FoldScores, ...]) -> np.ndarray:
    numbers = np.array([fold.fold for fold in folds])
    return np.array([mean_defined(values[numbers == n], axis=0) for n in np.unique(numbers)])
