"""The regression behind `auto`: many simple linear models, averaged by their evidence.

    score = mean + slope * economy + motion + appearance + comments + trainee + noise

Each model is a ridge regression that gives every block of inputs one of a few strengths, none
included. Picking the best of them overfits when trainees are few, so all are averaged, each by its
prior times its marginal likelihood. The trainee's own level is part of the noise: inputs earn
little by telling who is operating, and prediction needs no name.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

# A block's variance over the unexplained variance -> prior probability.
STRENGTHS = {0.0: 0.4, 0.2: 0.3, 1.5: 0.2, 12.0: 0.1}
TRAINEE_SHARES = (0.0, 0.3, 0.6, 0.85)  # of the unexplained variance; equally likely
RANK = 64  # principal components kept of a block, so that time is linear in the videos
# Standard deviations of skill for one of economy. Expected to be positive, but data can overrule.
SLOPES = np.linspace(-1, 1, 21)
_BELL = np.exp(-0.5 * ((SLOPES - 0.5) / 0.25) ** 2)
SLOPE_PRIOR = 0.1 / len(SLOPES) + 0.2 * (SLOPES == 0) + 0.7 * _BELL / _BELL.sum()
_FLAT = 1e3  # the prior standard deviation of the intercept
_TINY = 1e-9


@dataclass(frozen=True)
class Linear:
    """Scores are `bias` plus each block of inputs times its `weights`."""

    weights: dict[str, np.ndarray]  # (inputs, dimensions)
    bias: np.ndarray

    def __call__(self, blocks: Mapping[str, np.ndarray]) -> np.ndarray:
        return self.bias + sum(blocks[name] @ weight for name, weight in self.weights.items())


def regress(
    blocks: Mapping[str, np.ndarray], economy: np.ndarray, targets: np.ndarray, trainees: np.ndarray
) -> Linear:
    """Fit (videos, dimensions) targets without blanks on standardised (videos, inputs) blocks.

    `economy` gives the weights of the motion inputs whose sum is expected to rise with skill.
    """
    bases = {name: _basis(block) for name, block in blocks.items()}
    economy = economy / max((blocks["motion"] @ economy).std(), 0.5)
    mean = targets.mean(axis=0)
    # The first factor is the skill that all dimensions share. The others are mostly noise, and
    # each is shrunk by its own evidence.
    _, _, loadings = np.linalg.svd(targets - mean, full_matrices=False)
    loadings[0] *= np.copysign(1, loadings[0].sum())
    factors = (targets - mean) @ loadings.T
    spreads = factors.std(axis=0) + _TINY

    columns = [blocks[name] @ basis for name, basis in bases.items()]
    found, slope = _average(columns, blocks["motion"] @ economy, factors / spreads, trainees)
    to_scores = spreads[:, None] * loadings
    intercept, *parts = np.split(
        found @ to_scores, np.cumsum([1] + [c.shape[1] for c in columns[:-1]])
    )
    weights = {name: basis @ part for (name, basis), part in zip(bases.items(), parts, strict=True)}
    weights["motion"] += np.outer(economy, slope @ to_scores)
    return Linear(weights, mean + intercept[0])


def _basis(block: np.ndarray) -> np.ndarray:
    """Principal directions, scaled so that a wide block weighs no more than a narrow one."""
    from sklearn.utils.extmath import randomized_svd

    directions = randomized_svd(block, min(RANK, *block.shape), n_iter=2, random_state=0)[2]
    return directions.T / np.sqrt(block.shape[1])


def _average(
    blocks: list[np.ndarray], economy: np.ndarray, factors: np.ndarray, trainees: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Posterior means for each factor: the intercept and the blocks' weights, and the slope."""
    table = np.column_stack([np.ones(len(factors)), *blocks, factors, economy])
    scales, log_prior = _ridge_priors([block.shape[1] for block in blocks])
    solutions, log_odds = [], []
    for gram, log_volume in _cross_products(table, trainees):
        solution, residual, log_determinant = _solve_ridges(gram, scales)
        of_model = log_prior - (log_volume + log_determinant) / 2
        of_misfit = (len(table) - 1) / 2 * np.log(_misfit(residual).clip(_TINY))
        log_odds.append(of_model[:, None, None] - of_misfit)
        solutions.append(solution)
    belief = _posterior(np.concatenate(log_odds))  # (models, factors, slopes)

    # A model's weights are those that predict the factor, less the slope times those that predict
    # economy. Both are linear, so the average is taken of each.
    every = np.concatenate(solutions)
    for_factors, for_economy = every[..., :-1], every[..., -1]
    slopes = belief @ SLOPES
    weights = np.einsum("mif,mf->if", for_factors, belief.sum(axis=2)) - for_economy.T @ slopes
    return weights, slopes.sum(axis=0)


def _ridge_priors(widths: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """For each choice of the blocks' strengths: every input's prior scale, and its log prior."""
    strengths = np.array(list(product(STRENGTHS, repeat=len(widths))))
    chances = np.array(list(product(STRENGTHS.values(), repeat=len(widths))))
    of_inputs = np.repeat(np.sqrt(strengths), widths, axis=1)
    of_intercept = np.full(len(strengths), _FLAT)
    return np.column_stack([of_intercept, of_inputs])[..., None], np.log(chances).sum(axis=1)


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


def _posterior(log_odds: np.ndarray) -> np.ndarray:
    """Each factor's probabilities over models and slopes. Only the first factor has a slope."""
    log_odds[:, 0] += np.log(SLOPE_PRIOR)
    log_odds[:, 1:, SLOPES != 0] = -np.inf
    belief = np.exp(log_odds - log_odds.max(axis=(0, 2), keepdims=True))
    return belief / belief.sum(axis=(0, 2), keepdims=True)


def _cross_products(table: np.ndarray, trainees: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """table.T @ inv(C) @ table and log det C, for each covariance C of the noise."""
    _, groups, sizes = np.unique(trainees, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), table.shape[1]))
    np.add.at(sums, groups, table)
    plain = table.T @ table
    for share in TRAINEE_SHARES if sizes.max() > 1 else (0.0,):
        joint = 1 - share + sizes * share
        gram = (plain - sums.T * (share / joint) @ sums) / (1 - share)
        yield gram, np.log(joint).sum() + (sizes - 1).sum() * np.log1p(-share)
