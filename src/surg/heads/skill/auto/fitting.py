"""Fitting `auto` on some of the rated videos."""

import numpy as np

from surg.heads.skill.auto.blocks import Blocks, Norms, take
from surg.heads.skill.auto.descriptors import DESCRIPTORS
from surg.heads.skill.auto.regression import Linear, regress
from surg.heads.skill.rated import RatedVideos

ECONOMY = np.array([descriptor.economy for descriptor in DESCRIPTORS.values()], float)


def fit(blocks: Blocks, truth: RatedVideos, trainees: np.ndarray, rows: np.ndarray) -> Linear:
    """A model of the raw inputs that has seen nothing but `rows`."""
    norms = Norms.of(take(blocks, rows))
    standard = norms.standardise(take(blocks, rows))
    targets = truth.targets[rows]
    expected = np.tile(truth.mean(rows), (len(rows), 1))
    # Blanks are filled from the video's other scores, and then from a first model as well.
    for _ in range(2 if np.isnan(targets).any() else 1):
        filled = expected + _fill_blanks(targets - expected)
        model = regress(standard, ECONOMY, filled, trainees[rows])
        expected = model(standard)
    weights = {name: w / norms.spreads[name][:, None] for name, w in model.weights.items()}
    return Linear(weights, model.bias - sum(norms.centres[n] @ w for n, w in weights.items()))


def _fill_blanks(errors: np.ndarray) -> np.ndarray:
    """Replace each NaN with what the row's other errors suggest for that column."""
    rated, known = ~np.isnan(errors), np.nan_to_num(errors)
    others = (known.sum(axis=1)[:, None] - known) / (rated.sum(axis=1)[:, None] - rated).clip(1)
    squares = (others**2 * rated).sum(axis=0) + (others**2).mean(axis=0) + 1e-9
    return np.where(rated, known, others * (others * known).sum(axis=0) / squares)
