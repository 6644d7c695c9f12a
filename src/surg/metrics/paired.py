"""The paired test of two models on the same people or surgeries.

Each group is left out in turn (the jackknife), and the difference over its standard error is
compared with Student's t. For a mean over groups that is the paired t test exactly, and it serves
pooled metrics too. With five groups, a bootstrap's percentiles would call chance a lead too often,
and flipping signs could never give p under 0.0625.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtr, stdtrit

from surg.metrics.intervals import Estimate, Interval

LEVEL = 0.05
ROUNDING = 1e-9  # a smaller difference is none


@dataclass(frozen=True)
class Difference:
    """One figure less another. The 95% interval and two-sided p are None if there is no test."""

    value: float
    interval: Interval | None = None
    p: float | None = None

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p < LEVEL


def difference(a: Estimate, b: Estimate) -> Difference:
    """Both must have been measured on the same groups."""
    value = a.value - b.value
    if a.jackknife is None or b.jackknife is None:
        return Difference(value)
    replicates = a.jackknife.replicates - b.jackknife.replicates
    if not np.isfinite([value, *replicates]).all():  # the metric rests on one group, or on none
        return Difference(value)
    freedom = a.jackknife.freedom
    standard_error = float(np.sqrt((len(replicates) - 1) * replicates.var()))
    margin = float(stdtrit(freedom, 1 - LEVEL / 2)) * standard_error
    if abs(value) < ROUNDING:
        return Difference(0.0, (-margin, margin), 1.0)
    t = abs(value) / standard_error if standard_error else np.inf
    return Difference(value, (value - margin, value + margin), 2 * float(stdtr(freedom, -t)))


def ranked[Key](
    rivals: Mapping[Key, Estimate], lower_is_better: bool = False
) -> dict[Key, Estimate]:
    """`rivals`, with the best marked if it is told from every other, and else those that tie."""
    defined = {key: rival for key, rival in rivals.items() if np.isfinite(rival.value)}
    if len(defined) < 2 or any(rival.jackknife is None for rival in defined.values()):
        return dict(rivals)
    best = (min if lower_is_better else max)(defined.values(), key=lambda rival: rival.value)
    level = [key for key, rival in defined.items() if not difference(best, rival).is_significant]
    marked = {key: replace(rivals[key], rank="tied" if level[1:] else "best") for key in level}
    return {**rivals, **marked}
