"""The regression behind `auto`: many simple linear models, averaged by their evidence.

    score = slope * economy + motion + appearance + comments + noise

Each model is a ridge regression that gives every block of inputs one of a few strengths, none
included. Picking the best of them overfits when rows are few, so all are averaged, each by its
prior times its marginal likelihood.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

STRENGTHS = np.array([0.0, 0.2, 1.5, 12.0])  # a block's variance over the unexplained variance
IF_USED = np.array([3, 2, 1]) / 6  # the prior of those above zero
RANK = 64  # principal components kept of a block, so that time is linear in the videos
SLOPES = np.linspace(-1, 1, 21)  # standard deviations of skill for one of economy
_TINY = 1e-9


@dataclass(frozen=True)
class Prior:
    """The chances, before any data, that each input says something of skill."""

    economy: np.ndarray  # the weights of the motion inputs that make it up
    chance: float  # that it goes with skill; there is a tenth more that it goes either way
    blocks: Mapping[str, float]

    @property
    def slopes(self) -> np.ndarray:
        bell = np.exp(-0.5 * ((SLOPES - 0.6) / 0.25) ** 2)
        unrelated = (0.9 - self.chance) * (SLOPES == 0)
        return 0.1 / len(SLOPES) + unrelated + self.chance * bell / bell.sum()

    def strengths(self, block: str) -> np.ndarray:
        return np.array([1 - self.blocks[block], *self.blocks[block] * IF_USED])


def regress(
    blocks: Mapping[str, np.ndarray], targets: np.ndarray, freedom: int, prior: Prior
) -> dict[str, np.ndarray]:
    """Each block's (inputs, dimensions) weights, for (rows, dimensions) targets without blanks.

    Blocks and targets are centred, which has left `freedom` independent rows.
    """
    bases = {name: _basis(block) for name, block in blocks.items()}
    direction = prior.economy / max((blocks["motion"] @ prior.economy).std(), 0.2)
    # The first factor is the skill that all dimensions share. The others are mostly noise, and
    # each is shrunk by its own evidence.
    _, _, loadings = np.linalg.svd(targets, full_matrices=False)
    loadings[0] *= np.copysign(1, loadings[0].sum())
    factors = targets @ loadings.T
    spreads = factors.std(axis=0) + _TINY

    columns = {name: blocks[name] @ basis for name, basis in bases.items()}
    found, slope = _average(
        columns, blocks["motion"] @ direction, factors / spreads, freedom, prior
    )
    to_scores = spreads[:, None] * loadings
    parts = np.split(found @ to_scores, np.cumsum([basis.shape[1] for basis in bases.values()]))
    weights = {
        name: basis @ part for (name, basis), part in zip(bases.items(), parts, strict=False)
    }
    weights["motion"] += np.outer(direction, slope @ to_scores)
    return weights


def _basis(block: np.ndarray) -> np.ndarray:
    """Principal directions, scaled so that a wide block weighs no more than a narrow one."""
    if min(block.shape) <= RANK:  # all are kept, and the exact ones come sooner
        directions = np.linalg.svd(block, full_matrices=False)[2]
    else:
        from sklearn.utils.extmath import randomized_svd

        directions = randomized_svd(block, RANK, n_iter=2, random_state=0)[2]
    return directions.T / np.sqrt(block.shape[1])


def _average(
    blocks: Mapping[str, np.ndarray],
    economy: np.ndarray,
    factors: np.ndarray,
    freedom: int,
    prior: Prior,
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means for each factor: the blocks' weights, and the slope."""
    table = np.column_stack([*blocks.values(), factors, economy])
    scales, log_prior = _ridge_priors(blocks, prior)
    solutions, residual, log_determinant = _solve_ridges(table.T @ table, scales)
    of_model = log_prior - log_determinant / 2
    of_misfit = freedom / 2 * np.log(_misfit(residual).clip(_TINY))
    belief = _posterior(of_model[:, None, None] - of_misfit, prior)  # (models, factors, slopes)

    # A model's weights are those that predict the factor, less the slope times those that predict
    # economy. Both are linear, so the average is taken of each.
    for_factors, for_economy = solutions[..., :-1], solutions[..., -1]
    slopes = belief @ SLOPES
    weights = np.einsum("mif,mf->if", for_factors, belief.sum(axis=2)) - for_economy.T @ slopes
    return weights, slopes.sum(axis=0)


def _ridge_priors(blocks: Mapping[str, np.ndarray], prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """For each choice of the blocks' strengths: every input's prior scale, and its log prior."""
    strengths = np.array(list(product(STRENGTHS, repeat=len(blocks))))
    chances = np.array(list(product(*map(prior.strengths, blocks))))
    widths = [block.shape[1] for block in blocks.values()]
    return np.repeat(np.sqrt(strengths), widths, axis=1)[..., None], np.log(chances).sum(axis=1)


def _solve_ridges(gram: np.ndarray, scales: np.ndarray) -> tuple[np.ndarray, ...]:
    """Regress the table's last columns, the factors and economy, on its inputs, once per prior.

    Gives the weights, the cross products of what they leave, and the systems' log determinants.
    """
    inputs = scales.shape[1]
    system = scales * gram[:inputs, :inputs] * scales.mT + np.eye(inputs)
    solution = scales * np.linalg.solve(system, scales * gram[:inputs, inputs:])
    residual = gram[inputs:, inputs:] - gram[inputs:, :inputs] @ solution
    return solution, residual, np.linalg.slogdet(system)[1]


def _misfit(residual: np.ndarray) -> np.ndarray:
    """The sum of squares of each factor minus each slope times economy, after the regression."""
    squares = residual.diagonal(axis1=1, axis2=2)[..., None]
    of_factors, of_economy = squares[:, :-1], squares[:, -1:]
    crossed = residual[:, :-1, -1:]
    return of_factors - 2 * crossed * SLOPES + of_economy * SLOPES**2


def _posterior(log_odds: np.ndarray, prior: Prior) -> np.ndarray:
    """Each factor's probabilities over models and slopes. Only the first factor has a slope."""
    log_odds[:, 0] += np.log(prior.slopes)
    log_odds[:, 1:, SLOPES != 0] = -np.inf
    belief = np.exp(log_odds - log_odds.max(axis=(0, 2), keepdims=True))
    return belief / belief.sum(axis=(0, 2), keepdims=True)
