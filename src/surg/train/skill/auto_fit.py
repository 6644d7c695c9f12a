"""Fitting `auto` on some of the rated videos, and measuring it on the others."""

from collections.abc import Iterator

import numpy as np

from surg.cache.entry import Json
from surg.train.skill.auto_inputs import Blocks, Norms, take
from surg.train.skill.auto_regression import Linear, regress
from surg.train.skill.descriptors import DESCRIPTORS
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


def held_out(
    blocks: Blocks, examples: Examples, groups: np.ndarray, share: float = 1
) -> np.ndarray:
    """Each video's scores from a model that saw none of its group, and `share` of the others."""
    scores = np.empty_like(examples.targets)
    for train, test in folds(groups, share):
        scores[test] = fit(blocks, examples, train)(take(blocks, test))
    return scores.clip(*examples.ratings.scale)


def folds(groups: np.ndarray, share: float = 1) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows. A smaller `share` trains on part of a larger one's groups."""
    for fold in np.unique(groups % FOLDS):
        test = groups % FOLDS == fold
        others = np.random.default_rng(fold).permutation(np.unique(groups[~test]))
        kept = others[: max(1, round(share * len(others)))]
        yield np.flatnonzero(np.isin(groups, kept)), np.flatnonzero(test)


def checks(blocks: Blocks, examples: Examples, groups: np.ndarray, unseen: np.ndarray) -> Json:
    """For the report: the error with fewer videos, and with each trainee's other videos."""

    def measure(by: np.ndarray, share: float = 1, known: np.ndarray | None = None) -> Json:
        scores = held_out(blocks, examples, by, share) if known is None else known
        errors = np.abs(scores - examples.targets)
        by_video = np.nanmean(errors**2, axis=1)
        return {
            "videos": float(np.mean([len(train) for train, _ in folds(by, share)])),
            "mae": float(np.nanmean(errors)),
            "mse": float(np.nanmean(errors**2)),
            "errors": (np.bincount(groups, by_video) / np.bincount(groups)).tolist(),
        }

    found: Json = {"unseen": measure(groups, known=unseen), "curve": []}
    if groups.max() + 1 >= 4:
        found["curve"] = [measure(groups, 1 / 3), measure(groups, 2 / 3), found["unseen"]]
    if groups.max() + 1 < len(groups):
        # Numbered trainee by trainee, so that each one's videos fall into different folds.
        found["seen"] = measure(np.argsort(np.argsort(groups, kind="stable")))
    return found
