"""Fitting `auto` on some of the rated videos.

What tells one trainee's attempts apart need not tell trainees apart: a person is often better when
they are quicker, though quick people may be no better than slow ones. So there are two regressions.
One sees each attempt's difference from its trainee's mean. The other sees only those means, and so
has as many rows as there are trainees; with few of them it stays close to zero.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surg.heads.skill.auto.blocks import Blocks, Norms, take
from surg.heads.skill.auto.descriptors import DESCRIPTORS
from surg.heads.skill.auto.regression import Prior, regress
from surg.heads.skill.levels import group_means, variances
from surg.heads.skill.rated import RatedVideos
from surg.metrics.intervals import mean_defined

ECONOMY = np.array([descriptor.economy for descriptor in DESCRIPTORS.values()], float)
TIME = list(DESCRIPTORS).index("time")
# Appearance is doubted most. It changes with the light and the camera, and tells who is operating.
WITHIN = Prior(economy=0.7, blocks={"motion": 0.6, "appearance": 0.1, "comments": 0.6})
BETWEEN = Prior(economy=0.4, blocks={"motion": 0.3, "appearance": 0.02, "comments": 0.6})
TOO_QUICK = 3.0  # standard deviations below the time of attempts that were rated as low


@dataclass(frozen=True)
class Linear:
    """Scores are `bias` plus each block of inputs times its `weights`."""

    weights: Mapping[str, np.ndarray]  # (inputs, dimensions)
    bias: np.ndarray

    def __call__(self, blocks: Blocks) -> np.ndarray:
        return self.bias + sum(blocks[name] @ weight for name, weight in self.weights.items())


def fit(
    blocks: Blocks, truth: RatedVideos, trainees: np.ndarray, rows: np.ndarray
) -> tuple[Linear, Linear]:
    """The models for a stranger and within a trainee. They have seen nothing but `rows`."""
    blocks, targets = take(blocks, rows), truth.targets[rows]
    groups = np.unique(trainees[rows], return_inverse=True)[1]
    expected = np.tile(truth.mean(rows), (len(rows), 1))
    # Blanks are filled from the video's other scores, and then from a first model as well.
    for _ in range(2 if np.isnan(targets).any() else 1):
        alone, within = _fit_levels(blocks, expected + _fill_blanks(targets - expected), groups)
        expected = alone(blocks)
    return alone, within


def given_up(blocks: Blocks, targets: np.ndarray) -> np.ndarray:
    """Which attempts are rated low, yet are far quicker than the others that are?"""
    times, scores = blocks["motion"][:, TIME], mean_defined(targets, axis=1)
    is_low = scores <= np.median(scores)
    usual = np.where(
        is_low, np.median(times[is_low]), np.median(times[scores >= np.median(scores)])
    )
    spread = 1.4826 * np.median(np.abs(times - usual))  # a standard deviation that outliers spare
    return is_low & (usual - times > TOO_QUICK * max(spread, 2 * DESCRIPTORS["time"].resolution))


def _fit_levels(blocks: Blocks, targets: np.ndarray, groups: np.ndarray) -> tuple[Linear, Linear]:
    norms, trainees = Norms.of(blocks), groups.max() + 1
    standard = norms.standardise(blocks)
    direction = ECONOMY / max((standard["motion"] @ ECONOMY).std(), 0.5)
    economy = standard["motion"] @ direction[:, None]

    def of_attempts(values: np.ndarray) -> np.ndarray:
        return values - group_means(values, groups)[groups]

    def of_trainees(values: np.ndarray) -> np.ndarray:
        means = group_means(values, groups)
        return means - means.mean(axis=0)

    within, between = (
        regress(
            {name: part(block) for name, block in standard.items()},
            part(economy)[:, 0],
            part(targets),
            freedom,
            prior,
        )
        for part, freedom, prior in (
            (of_attempts, len(groups) - trainees, WITHIN),
            (of_trainees, trainees - 1, BETWEEN),
        )
    )

    def for_stranger(values: np.ndarray, inside: np.ndarray, across: np.ndarray) -> np.ndarray:
        """One video shows partly what its trainee is like, and partly how this attempt went."""
        of_trainee, of_attempt = variances(values, groups)
        of_means = of_trainee + of_attempt * np.mean(1 / np.bincount(groups))
        return inside + (across - inside) * (of_means + 1e-12) / (of_trainee + of_attempt + 1e-12)

    def linear(weights: Mapping[str, np.ndarray], slope: np.ndarray) -> Linear:
        weights = {**weights, "motion": weights["motion"] + np.outer(direction, slope)}
        raw = {name: own / norms.spreads[name][:, None] for name, own in weights.items()}
        misses = targets - sum(blocks[name] @ own for name, own in raw.items())
        return Linear(raw, group_means(misses, groups).mean(axis=0))

    weights = {
        name: for_stranger(block, within.blocks[name], between.blocks[name])
        for name, block in standard.items()
    }
    slope = for_stranger(economy, within.economy, between.economy)
    return linear(weights, slope), linear(within.blocks, within.economy)


def _fill_blanks(errors: np.ndarray) -> np.ndarray:
    """Replace each NaN with what the row's other errors suggest for that column."""
    rated, known = ~np.isnan(errors), np.nan_to_num(errors)
    others = (known.sum(axis=1)[:, None] - known) / (rated.sum(axis=1)[:, None] - rated).clip(1)
    squares = (others**2 * rated).sum(axis=0) + (others**2).mean(axis=0) + 1e-9
    return np.where(rated, known, others * (others * known).sum(axis=0) / squares)
