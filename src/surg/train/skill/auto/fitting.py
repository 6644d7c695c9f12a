"""Fitting `auto` on some of the rated videos, and measuring it on the others."""

from collections.abc import Iterator

import numpy as np

from surg.train.skill.auto.descriptors import DESCRIPTORS
from surg.train.skill.auto.inputs import Blocks, Norms, take
from surg.train.skill.auto.regression import Linear, regress
from surg.train.skill.examples import Examples

FOLDS = 10  # at most, for the errors behind the intervals
ECONOMY = np.array([descriptor.economy for descriptor in DESCRIPTORS.values()], float)


def fit(blocks: Blocks, examples: Examples, rows: np.ndarray) -> Linear:
    """A model of the raw inputs that has seen nothing but `rows`."""
    norms = Norms.of(take(blocks, rows))
    standard = norms.standardise(take(blocks, rows))
    targets = examples.targets[rows]
    expected = np.tile(examples.mean(rows), (len(rows), 1))
    # Blanks are filled from the video's other scores, and then from a first model as well.
    for _ in range(2 if np.isnan(targets).any() else 1):
        filled = expected + _fill_blanks(targets - expected)
        model = regress(standard, ECONOMY, filled, examples.trainees[rows])
        expected = model(standard)
    weights = {name: w / norms.spreads[name][:, None] for name, w in model.weights.items()}
    return Linear(weights, model.bias - sum(norms.centres[n] @ w for n, w in weights.items()))


def _fill_blanks(errors: np.ndarray) -> np.ndarray:
    """Replace each NaN with what the row's other errors suggest for that column."""
    rated, known = ~np.isnan(errors), np.nan_to_num(errors)
    others = (known.sum(axis=1)[:, None] - known) / (rated.sum(axis=1)[:, None] - rated).clip(1)
    squares = (others**2 * rated).sum(axis=0) + (others**2).mean(axis=0) + 1e-9
    return np.where(rated, known, others * (others * known).sum(axis=0) / squares)


def held_out(blocks: Blocks, examples: Examples, groups: np.ndarray) -> np.ndarray:
    """Each video's scores from a model that saw none of its group."""
    scores = np.empty_like(examples.targets)
    for train, test in folds(groups):
        scores[test] = fit(blocks, examples, train)(take(blocks, test))
    return scores.clip(*examples.ratings.scale)


def folds(groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows, with every group tested once."""
    numbers = groups % FOLDS
    for fold in np.unique(numbers):
        yield np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)
