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
SLOPE_PRIOR = 0.1 / len(SLOPES) + 0.2 * (SLOPES == 0)
SLOPE_PRIOR += 0.7 * (bell := np.exp(-0.5 * ((SLOPES - 0.5) / 0.25) ** 2)) / bell.sum()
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
    strengths = np.array(list(product(STRENGTHS, repeat=len(blocks))))
    log_prior = np.log(list(product(STRENGTHS.values(), repeat=len(blocks)))).sum(axis=1)
    scales = np.repeat(np.sqrt(strengths), [block.shape[1] for block in blocks], axis=1)
    scales = np.column_stack([np.full(len(scales), _FLAT), scales])[..., None]
    inputs = scales.shape[1]

    solutions, evidence = [], []
    for gram, log_volume in _cross_products(table, trainees):
        system = scales * gram[:inputs, :inputs] * scales.mT + np.eye(inputs)
        solution = scales * np.linalg.solve(system, scales * gram[:inputs, inputs:])
        left = gram[inputs:, inputs:] - gram[inputs:, :inputs] @ solution
        # What the inputs leave of each factor minus each slope times economy.
        squares = left.diagonal(axis1=1, axis2=2)[..., None]
        misfit = squares[:, :-1] - 2 * left[:, :-1, -1:] * SLOPES + squares[:, -1:] * SLOPES**2
        log_odds = log_prior - (log_volume + np.linalg.slogdet(system)[1]) / 2
        evidence.append(log_odds[:, None, None] - (len(table) - 1) / 2 * np.log(misfit.clip(_TINY)))
        solutions.append(solution)

    odds = np.concatenate(evidence)  # (models, factors, slopes)
    odds[:, 0] += np.log(SLOPE_PRIOR)
    odds[:, 1:, SLOPES != 0] = -np.inf
    belief = np.exp(odds - odds.max(axis=(0, 2), keepdims=True))
    belief /= belief.sum(axis=(0, 2), keepdims=True)
    stack, slopes = np.concatenate(solutions), belief @ SLOPES
    weights = np.einsum("mif,mf->if", stack[..., :-1], belief.sum(axis=2))
    return weights - stack[..., -1].T @ slopes, slopes.sum(axis=0)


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
