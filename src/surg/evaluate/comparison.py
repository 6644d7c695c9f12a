"""The test behind the verdict: does a model's error on unseen trainees lie below a baseline's?

Trainees are the unit. Each has one mean squared error per model, and they count equally.
"""

from collections.abc import Sequence

import numpy as np

from surg.evaluate.intervals import MIN_GROUPS, mean_defined, resample

LEVEL = 0.05
_DRAWS = 4000
_TINY = 1e-12  # keeps a flawless model, or one equal to its baseline, finite


def beats_mean(
    truth: np.ndarray,
    predicted: np.ndarray,
    trainees: Sequence[object] | np.ndarray,
    rivals: Sequence[np.ndarray] = (),
) -> bool | None:
    """Do these predictions beat the mean beyond chance? None with under five trainees.

    `truth` and `predicted` are (videos, dimensions), each video predicted by a model that never
    saw its trainee. `rivals` are the predictions of the models that this one was picked from.
    """
    names, groups = np.unique(np.asarray(trainees), return_inverse=True)
    if len(names) < MIN_GROUPS:
        return None
    errors = np.stack([trainee_errors(truth, scores, groups) for scores in (predicted, *rivals)])
    return bool(p_values(constant_errors(truth, groups), errors)[0] <= LEVEL)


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
    weights = rated / (rated.sum(axis=1) * np.bincount(groups)[groups])[:, None]
    best = np.nansum(truth * weights, axis=0) / (weights.sum(axis=0) + _TINY)
    return trainee_errors(truth, best, groups)


def p_values(baseline: np.ndarray, models: np.ndarray) -> np.ndarray:
    """For each model, the chance that any of them looks this good if none beats the baseline.

    `baseline` is (trainees,) and `models` (models, trainees). This is Westfall and Young's
    bootstrap of the largest t, here of the log ratio of the errors: their plain difference is so
    skewed that even a flawless model would often fail.
    """
    trainees = len(baseline)
    gain, error = _log_ratio(baseline, models, np.ones((1, trainees)))
    drawn_gain, drawn_error = _log_ratio(baseline, models, resample(trainees, _DRAWS))
    luckiest = ((drawn_gain - gain) / drawn_error).max(axis=1, keepdims=True)
    return (1 + (luckiest >= gain / error).sum(axis=0)) / (1 + _DRAWS)


def _log_ratio(
    baseline: np.ndarray, models: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """log(baseline's error / model's) and its standard error, each (draws, models)."""
    trainees = len(baseline)
    theirs, ours = baseline[:, None] + _TINY, models.T + _TINY
    share = counts / trainees
    mean_theirs, mean_ours = share @ theirs, share @ ours
    variance = (
        share @ theirs**2 / mean_theirs**2
        - 2 * share @ (theirs * ours) / (mean_theirs * mean_ours)
        + share @ ours**2 / mean_ours**2
    )
    return np.log(mean_theirs / mean_ours), np.sqrt(variance.clip(_TINY) / (trainees - 1))
