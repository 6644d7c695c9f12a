"""Give-ups that the sheet does not mark. One would teach a model that quick attempts are poor."""

import numpy as np

from surg.metrics.intervals import mean_defined

TOO_QUICK = 3.0  # standard deviations below the time of attempts that were rated as low
LEAST_SPREAD = 0.2  # of the logarithm of time


def too_quick(log_times: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Which attempts are rated low, yet are far quicker than the others that are?"""
    scores = mean_defined(targets, axis=1)
    is_low, is_high = scores <= np.median(scores), scores >= np.median(scores)
    usual = np.where(is_low, np.median(log_times[is_low]), np.median(log_times[is_high]))
    shortfall = usual - log_times
    spread = 1.4826 * np.median(np.abs(shortfall))  # a standard deviation that outliers spare
    return is_low & (shortfall > TOO_QUICK * max(spread, LEAST_SPREAD))
