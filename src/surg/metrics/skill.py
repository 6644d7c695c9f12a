"""Skill metrics, each worked out for many weightings of the videos at once.

A weighting is a bootstrap draw: weight 2 gives what listing the video twice would. `weights` is
(videos, draws) throughout, a result has a value per draw, and what is undefined is NaN.
"""

import numpy as np
from numpy.typing import ArrayLike

from surg.errors import SurgError

METRICS = ("mae", "mse", "kappa", "auroc", "spearman")
FEW_VIDEOS = 256  # up to which comparing every pair is quicker than sorting


def quadratic_kappa(
    truth: ArrayLike, predicted: ArrayLike, scale: tuple[float, float] = (1, 5)
) -> float:
    """Cohen's kappa with quadratic weights over every whole grade of `scale`.

    Scores are rounded, halves up, and clipped to the scale; blank (NaN) truths are left out. The
    result is NaN where chance agreement is already perfect.
    """
    truth, predicted = np.asarray(truth, float), np.asarray(predicted, float)
    if truth.ndim != 1 or truth.shape != predicted.shape:
        raise SurgError(
            f"Kappa needs two lists of one length, not shapes {truth.shape} and {predicted.shape}."
        )
    rated = ~np.isnan(truth)
    if (truth[rated] < scale[0] - 0.5).any() or (truth[rated] >= scale[1] + 0.5).any():
        raise SurgError(f"A true score is off the scale {scale}. Pass `scale=(lowest, highest)`.")
    return float(_kappa(truth[rated], predicted[rated], scale, np.ones((rated.sum(), 1)))[0])


def score_dimension(
    truth: np.ndarray,
    predicted: np.ndarray,
    weights: np.ndarray,
    median: float,
    scale: tuple[float, float],
) -> np.ndarray:
    """METRICS as (metrics, draws). For AUROC, positives are rated strictly above `median`."""
    rated = ~np.isnan(truth)
    truth, predicted, weights = truth[rated], predicted[rated], weights[rated]
    error, total = predicted - truth, weights.sum(axis=0)
    ranks = _centred_ranks(predicted, weights)
    is_positive = truth > median
    positives = is_positive @ weights
    pairs = positives * (total - positives)  # of a positive and a negative

    mae = _ratio(np.abs(error) @ weights, total)
    mse = _ratio(error**2 @ weights, total)
    kappa = _kappa(truth, predicted, scale, weights)
    auroc = 0.5 + _ratio(is_positive @ (weights * ranks), pairs)  # by Mann and Whitney's U
    spearman = _correlation(_centred_ranks(truth, weights), ranks, weights)
    return np.stack([mae, mse, kappa, auroc, spearman])


def total_spearman(truth: np.ndarray, predicted: np.ndarray) -> float:
    """Spearman's correlation of the sums over dimensions, on videos rated on all of them."""
    rated = ~np.isnan(truth).any(axis=1)
    weights = np.ones((rated.sum(), 1))
    true_ranks = _centred_ranks(truth[rated].sum(axis=1), weights)
    predicted_ranks = _centred_ranks(predicted[rated].sum(axis=1), weights)
    return float(_correlation(true_ranks, predicted_ranks, weights)[0])


def _kappa(
    truth: np.ndarray, predicted: np.ndarray, scale: tuple[float, float], weights: np.ndarray
) -> np.ndarray:
    # With quadratic weights, both tables of counts reduce to sums over the videos.
    lowest, highest = _grade(np.array(scale))
    one, other = (_grade(scores).clip(lowest, highest) for scores in (truth, predicted))
    total = weights.sum(axis=0)
    by_chance = total * ((one**2 + other**2) @ weights) - 2 * (one @ weights) * (other @ weights)
    return 1 - _ratio(total * ((one - other) ** 2 @ weights), by_chance)


def _grade(scores: np.ndarray) -> np.ndarray:
    return np.floor(scores.round(9) + 0.5)


def _centred_ranks(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each value's rank less the mean rank; ties share theirs."""
    values = values.round(9)  # sums of thirds differ in the last bit, and are ties all the same
    if len(values) <= FEW_VIDEOS:  # half the weight below it, less half the weight above it
        return np.sign(values[:, None] - values) / 2 @ weights
    order = np.argsort(values)
    below = np.zeros((len(values) + 1, weights.shape[1]))
    np.cumsum(weights[order], axis=0, out=below[1:])
    first_tie = np.searchsorted(values[order], values, "left")
    past_ties = np.searchsorted(values[order], values, "right")
    return (below[first_tie] + below[past_ties] - below[-1]) / 2


def _correlation(one: np.ndarray, other: np.ndarray, weights: np.ndarray) -> np.ndarray:
    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.einsum("vd,vd,vd->d", a, b, weights)

    return _ratio(product(one, other), np.sqrt(product(one, one) * product(other, other)))


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.divide(top, bottom, out=np.full(bottom.shape, np.nan), where=bottom > 0)
