"""The test behind the verdict: does a model's error on unseen trainees lie below a baseline's?

Trainees are the unit. Each has one mean squared error per model, and they count equally.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtr

from surg.metrics.intervals import DRAWS, MIN_GROUPS, Estimate, bootstrap, mean_defined, resample
from surg.metrics.paired import LEVEL

_TINY = 1e-6  # errors and differences below this are rounding


def beats_mean(
    truth: np.ndarray,
    predicted: np.ndarray,
    trainees: Sequence[object] | np.ndarray,
    compared: int = 1,
) -> bool | None:
    """Do these predictions beat the mean beyond chance? None with under five trainees.

    `truth` and `predicted` are (videos, dimensions), each video predicted by a model that never
    saw its trainee. `compared` counts the models that this one was picked from.
    """
    names, groups = np.unique(np.asarray(trainees), return_inverse=True)
    if len(names) < MIN_GROUPS:
        return None
    errors = trainee_errors(truth, predicted, groups)
    return p_value(constant_errors(truth, groups), errors, compared) <= LEVEL


def trainee_errors(truth: np.ndarray, predicted: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each trainee's mean squared error. `groups` numbers each video's trainee from 0."""
    by_video = mean_defined((predicted - truth) ** 2, axis=1)
    return np.bincount(groups, by_video) / np.bincount(groups)


def constant_errors(truth: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each trainee's error under the best constant guess, chosen with hindsight.

    The `mean` baseline is too easy a rival for a test: leaving a trainee out moves the mean away
    from them, so that even a fixed guess beats it. This margin also covers what resampling cannot
    see, that each trainee's scores helped to train the models of the others.
    """
    rated = ~np.isnan(truth)
    videos_of_trainee = np.bincount(groups)[groups]
    weights = rated / (rated.sum(axis=1) * videos_of_trainee)[:, None]  # trainees count equally
    best = np.nansum(truth * weights, axis=0) / weights.sum(axis=0).clip(_TINY)
    return trainee_errors(truth, best, groups)


def p_value(baseline: np.ndarray, model: np.ndarray, compared: int = 1) -> float:
    """The chance that one of `compared` models looks this good if none beats the baseline.

    The arrays hold each trainee's error. The statistic is the log of their ratio, over its
    bootstrap standard error: their plain difference is so skewed that even a flawless model
    would often fail. The correction is Bonferroni's.
    """
    trainees = len(baseline)
    counts = np.vstack([np.ones(trainees), resample(trainees, DRAWS)])
    log_ratios = np.log((counts @ baseline + _TINY) / (counts @ model + _TINY))
    observed, resampled = log_ratios[0], log_ratios[1:]
    standard_error = np.std(resampled) * np.sqrt(trainees / (trainees - 1))
    t = observed / (standard_error + _TINY)
    return min(1.0, compared * float(stdtr(trainees - 1, -t)))


def gain(baseline: np.ndarray, model: np.ndarray) -> Estimate:
    """The share of the baseline's error that the model removes, from each trainee's error."""

    def share(counts: np.ndarray) -> dict[str, np.ndarray]:
        return {"gain": 1 - (counts @ model + _TINY) / (counts @ baseline + _TINY)}

    value = share(np.ones(len(model)))["gain"]
    return Estimate(float(value), interval=bootstrap(share, len(model)).get("gain"))
