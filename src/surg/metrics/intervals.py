"""Intervals that resample whole groups: trainees, videos or surgeries."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy.special import ndtr, stdtrit

MIN_GROUPS = 5
DRAWS = 1000
Interval = tuple[float, float]
Statistic = Callable[[np.ndarray], Mapping[str, np.ndarray]]


@dataclass(frozen=True)
class Jackknife:
    replicates: np.ndarray  # a figure without each group in turn
    freedom: float  # one less than the groups, or fewer if some outweigh others


@dataclass(frozen=True)
class Estimate:
    """A figure with its standard deviation over folds or seeds, and its 95% interval."""

    value: float
    spread: float = math.nan
    interval: Interval | None = None
    jackknife: Jackknife | None = field(default=None, compare=False, repr=False)
    rank: Literal["best", "tied"] | None = None  # among a table's rows; "tied" is with the best

    def times(self, factor: float) -> Estimate:
        interval = None
        if self.interval:
            low, high = self.interval
            interval = (low * factor, high * factor)
        if jackknife := self.jackknife:
            jackknife = replace(jackknife, replicates=jackknife.replicates * factor)
        value, spread = self.value * factor, self.spread * factor
        return replace(self, value=value, spread=spread, interval=interval, jackknife=jackknife)


def bootstrap(statistic: Statistic, groups: int, draws: int = DRAWS) -> dict[str, Interval]:
    """A 95% interval for each named statistic; none from under five groups.

    `statistic` gets a (draws, groups) array that counts how often each group was drawn, and gives
    a value per draw, NaN where undefined. Equal numbers of groups get the same draws.
    """
    if groups < MIN_GROUPS:
        return {}
    # Plain percentiles are too narrow for a few groups; these match Student's t for a mean.
    tail = ndtr(np.sqrt(groups / (groups - 1)) * stdtrit(groups - 1, 0.025))
    intervals = {}
    for name, values in statistic(resample(groups, draws)).items():
        defined = values[np.isfinite(values)]
        if len(defined) >= draws / 2:
            low, high = np.quantile(defined, [tail, 1 - tail])
            intervals[name] = (float(low), float(high))
    return intervals


def jackknife(statistic: Statistic, sizes: np.ndarray) -> dict[str, Jackknife]:
    """Each statistic with every group left out in turn, for paired tests; none from under five.

    `sizes` says how much each group weighs in the statistic. Over `DRAWS` groups go out in that
    many blocks, which bounds the memory.
    """
    if len(sizes) < MIN_GROUPS:
        return {}
    blocks = min(len(sizes), DRAWS)
    is_left_out = np.arange(len(sizes)) % blocks == np.arange(blocks)[:, None]
    shares = is_left_out @ sizes / sizes.sum()
    freedom = max(1.0, float(1 / np.sum(shares**2) - 1))  # from Kish's effective sample size
    return {name: Jackknife(of, freedom) for name, of in statistic(1.0 - is_left_out).items()}


@lru_cache(16)
def resample(groups: int, draws: int) -> np.ndarray:
    """How often each group is drawn, as (draws, groups). Seeded, so that results repeat."""
    chances = np.full(groups, 1 / groups)
    counts = np.random.default_rng(0).multinomial(groups, chances, draws).astype(float)
    counts.flags.writeable = False  # shared by every caller
    return counts


def mean_defined(values: np.ndarray, axis: int | tuple[int, ...] | None = None) -> np.ndarray:
    """The mean of what is not NaN; NaN, without a warning, where nothing is."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / np.sum(~np.isnan(values), axis)


def spread(values: np.ndarray) -> float:
    """The sample standard deviation of what is not NaN; NaN for fewer than two values."""
    defined = values[~np.isnan(values)]
    return float(defined.std(ddof=1)) if len(defined) > 1 else np.nan
