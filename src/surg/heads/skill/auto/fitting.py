"""Fitting `auto` on some of the rated videos.

What tells one trainee's attempts apart need not tell trainees apart: a person is often better when
they are quicker, though quick people may be no better than slow ones. So there are two regressions.
One sees each attempt's difference from its trainee's mean. The other sees only those means, and so
has as many rows as there are trainees; with few of them it stays close to zero.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from surg.heads.skill.auto.blocks import Blocks, Norms, take
from surg.heads.skill.auto.descriptors import DESCRIPTORS
from surg.heads.skill.auto.regression import Prior, regress
from surg.heads.skill.give_ups import too_quick
from surg.heads.skill.levels import group_means, variances
from surg.heads.skill.rated import RatedVideos

ECONOMY = np.array([descriptor.economy for descriptor in DESCRIPTORS.values()]) / 4
TIME = list(DESCRIPTORS).index("time")
# Between trainees, time alone stands for economy: how much they move is partly their style.
QUICKNESS = -np.eye(len(DESCRIPTORS))[TIME]
# One trainee's attempts differ in appearance little more than two samples of one video's frames do,
# so that needs strong evidence. So does all that would tell trainees apart, since much does that
# has nothing to do with skill.
WITHIN = Prior(ECONOMY, 0.7, {"motion": 0.6, "appearance": 0.02, "comments": 0.6})
BETWEEN = Prior(QUICKNESS, 0.25, {"motion": 0.1, "appearance": 0.1, "comments": 0.6})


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
    return too_quick(blocks["motion"][:, TIME], targets)


def _fit_levels(blocks: Blocks, targets: np.ndarray, groups: np.ndarray) -> tuple[Linear, Linear]:
    norms, trainees = Norms.of(blocks), groups.max() + 1
    standard = norms.standardise(blocks)
    within = _slopes(_of_attempts, standard, targets, groups, len(groups) - trainees, WITHIN)
    between = _slopes(_of_trainees, standard, targets, groups, trainees - 1, BETWEEN)

    def linear(weights: Mapping[str, np.ndarray]) -> Linear:
        raw = {name: own / norms.spreads[name][:, None] for name, own in weights.items()}
        misses = targets - sum(blocks[name] @ own for name, own in raw.items())
        return Linear(raw, group_means(misses, groups).mean(axis=0))

    # A stranger's one video shows partly what they are like, and partly how this attempt went.
    alone = {}
    for name, block in standard.items():
        of_attempt = 1 - _typical(block @ within[name], groups)
        alone[name] = (
            of_attempt * within[name] + _typical(block @ between[name], groups) * between[name]
        )
    return linear(alone), linear(within)


def _of_attempts(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return values - group_means(values, groups)[groups]


def _of_trainees(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    means = group_means(values, groups)
    return means - means.mean(axis=0)


def _slopes(
    level: Callable[[np.ndarray, np.ndarray], np.ndarray],
    blocks: Blocks,
    targets: np.ndarray,
    groups: np.ndarray,
    freedom: int,
    prior: Prior,
) -> dict[str, np.ndarray]:
    parts = {name: level(block, groups) for name, block in blocks.items()}
    return regress(parts, level(targets, groups), freedom, prior)


def _typical(values: np.ndarray, groups: np.ndarray) -> float:
    """The slope of a trainee's mean value on that of one of their videos."""
    of_trainee, of_attempt = variances(values, groups)
    of_means = of_trainee + of_attempt * np.mean(1 / np.bincount(groups))
    return (of_means + 1e-12) / (of_trainee + of_attempt + 1e-12)


def _fill_blanks(errors: np.ndarray) -> np.ndarray:
    """Replace each NaN with what the row's other errors suggest for that column."""
    rated, known = ~np.isnan(errors), np.nan_to_num(errors)
    others = (known.sum(axis=1)[:, None] - known) / (rated.sum(axis=1)[:, None] - rated).clip(1)
    squares = (others**2 * rated).sum(axis=0) + (others**2).mean(axis=0) + 1e-9
    return np.where(rated, known, others * (others * known).sum(axis=0) / squares)
