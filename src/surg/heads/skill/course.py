"""The course that finished attempts take, and how far along it another attempt gets.

It is a hidden Markov model whose stages follow one another in order, each with its own pattern of
movement. A stage may last any time, so a slow attempt and a quick one end in the same place, and an
exercise that repeats itself is counted round by round. It is learned from motion alone, with no
label: the attempts are only assumed to start at the first stage and end at the last.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surg.heads.skill.activity import Attempt

GRID = 8  # cells a side in the cached motion
STEPS = 250  # about so many observations of a typical attempt, however long it takes
STEPS_A_STAGE = 4
FEWEST_STAGES = 5
COMPONENTS = 16  # of the pattern of movement
TEMPER = 0.5  # neighbouring observations repeat each other, so each counts for this much
ROUNDS = 4  # of Baum-Welch
PRIOR_STEPS = 5  # as if each stage had also shown the average pattern so often
QUICKEST = 0.1  # the quantile of the attempts' lengths that sets the pace for new ones
LONGEST = 20 * STEPS  # observations; of a longer video, each covers more
MOST_ATTEMPTS = 100  # that are learned from


class Passage(NamedTuple):
    progress: float  # from 0 at the first stage to 1 at the last
    fit: float  # by how much an observation is likelier in this order than in none, as a logarithm


@dataclass(frozen=True)
class Course:
    stride: int  # steps of the cached series in one observation
    centre: np.ndarray  # (inputs,)
    projection: np.ndarray  # (inputs, components), which makes the noise white
    stages: np.ndarray  # (stages, components)
    advance: float  # the chance of going on to the next stage

    @classmethod
    def fit(cls, patterns: Sequence[np.ndarray], stride: int) -> Course | None:
        """From `patterns_of` finished attempts. None if they are too short to have stages."""
        count = int(np.median([len(own) for own in patterns] or [0])) // STEPS_A_STAGE
        patterns = [own for own in patterns if len(own) >= count]
        if count < FEWEST_STAGES:
            return None
        patterns = patterns[:: -(-len(patterns) // MOST_ATTEMPTS)]
        rows = np.concatenate(patterns)
        centre = rows.mean(axis=0)
        spreads, directions = np.linalg.eigh(np.cov(rows.T))
        basis = directions[:, -COMPONENTS:] / np.sqrt(spreads[-COMPONENTS:] + 1e-6)
        series = [(own - centre) @ basis for own in patterns]
        advance = min(count * len(series) / len(rows), 0.5)

        rows = np.concatenate(series)
        belief = np.concatenate([_even_pace(len(own), count) for own in series])
        for _ in range(ROUNDS):
            stages, whitening = _estimate(rows, belief)
            belief = _align([own @ whitening for own in series], stages, advance)
        stages, whitening = _estimate(rows, belief)
        # A slow attempt can wait in a stage, but a quick one could not outrun the usual pace.
        brisk = min(count / float(np.quantile([len(own) for own in series], QUICKEST)), 0.5)
        return cls(stride, centre, basis @ whitening, stages, brisk)

    def passages(self, attempts: Sequence[Attempt]) -> list[Passage]:
        """Each as filmed or in a mirror, whichever fits: a left-hander takes the same course."""
        filmed = [patterns_of(attempt, self.stride) for attempt in attempts]
        series = [(own - self.centre) @ self.projection for own in (*filmed, *map(_mirror, filmed))]
        beliefs, fits = _forward([_evidence(own, self.stages) for own in series], self.advance)
        along = np.linspace(0, 1, len(self.stages))
        both = [
            Passage(float(belief[-1] @ along), float(fit / len(belief)))
            for belief, fit in zip(beliefs, fits, strict=True)
        ]
        pairs = zip(both[: len(filmed)], both[len(filmed) :], strict=True)
        return [max(pair, key=lambda passage: passage.fit) for pair in pairs]


def stride_for(attempts: Sequence[Attempt]) -> int:
    return max(1, round(float(np.median([len(own.motion) for own in attempts])) / STEPS))


def patterns_of(attempt: Attempt, stride: int) -> np.ndarray:
    """(observations, inputs): where things move, and which way."""
    from scipy.ndimage import gaussian_filter, uniform_filter1d  # slow to import

    stride = max(stride, -(-len(attempt.motion) // LONGEST))
    field = uniform_filter1d(attempt.motion, stride, axis=0)
    field = field[min(stride // 2, len(field) - 1) :: stride]
    # The root of the speed, and blurred, as people differ in how fast and just where they work.
    field = field / np.sqrt(np.linalg.norm(field, axis=-1, keepdims=True) + 0.01)
    with_speed = np.concatenate([field, np.linalg.norm(field, axis=-1, keepdims=True)], axis=-1)
    return gaussian_filter(with_speed, 0.8, axes=(1, 2)).reshape(len(field), -1)


def _mirror(patterns: np.ndarray) -> np.ndarray:
    cells = patterns.reshape(len(patterns), GRID, GRID, 3)  # each has x, y and speed
    return (cells[:, :, ::-1] * np.array([-1, 1, 1], np.float32)).reshape(patterns.shape)


def _even_pace(length: int, stages: int) -> np.ndarray:
    """A first guess at each observation's stage."""
    gaps = np.linspace(0, 1, length)[:, None] - np.linspace(0, 1, stages)
    belief = np.exp(-0.5 * (gaps / 0.04) ** 2)
    return belief / belief.sum(axis=1, keepdims=True)


def _estimate(rows: np.ndarray, belief: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each stage's mean once the noise is white, and the matrix that makes it so."""
    counts = belief.sum(axis=0)
    means = belief.T @ rows / (counts[:, None] + PRIOR_STEPS)
    noise = (rows.T @ rows - (means.T * counts) @ means) / len(rows)
    whitening = np.linalg.cholesky(np.linalg.inv(noise + 0.01 * np.eye(len(noise))))
    return means @ whitening, whitening


def _evidence(series: np.ndarray, stages: np.ndarray) -> np.ndarray:
    """(observations, stages): the likelihood of each stage, over that of the average pattern."""
    log_ratios = TEMPER * (series @ stages.T - 0.5 * (stages**2).sum(axis=1))
    return np.exp(log_ratios.clip(-30, 30))


def _align(series: Sequence[np.ndarray], stages: np.ndarray, advance: float) -> np.ndarray:
    """Each observation's belief over the stages, if every attempt ends at the last one."""
    evidence = [_evidence(own, stages) for own in series]
    # Read backwards, an attempt passes through the same stages in reverse.
    beliefs, _ = _forward([*evidence, *(own[::-1, ::-1] for own in evidence)], advance)
    forward = np.concatenate(beliefs[: len(series)])
    backward = np.concatenate([own[::-1, ::-1] for own in beliefs[len(series) :]])
    belief = forward * backward / np.concatenate(evidence) + 1e-300
    return belief / belief.sum(axis=1, keepdims=True)


def _forward(evidence: Sequence[np.ndarray], advance: float) -> tuple[list[np.ndarray], np.ndarray]:
    """Of each series: the belief over the stages after each observation, and the log likelihood."""
    lengths, count = np.array([len(own) for own in evidence]), evidence[0].shape[1]
    table = np.ones((lengths.max(), len(evidence), count))
    for column, own in enumerate(evidence):
        table[: len(own), column] = own
    moves = (1 - advance) * np.eye(count) + advance * np.eye(count, k=1)
    expected, totals = np.eye(1, count), np.empty(table.shape[:2])
    for belief, total in zip(table, totals, strict=True):
        belief *= expected
        total[:] = belief.sum(axis=1)
        belief /= total[:, None]
        expected = belief @ moves
    beliefs = [table[:length, column] for column, length in enumerate(lengths)]
    return beliefs, np.log(totals).cumsum(axis=0)[lengths - 1, np.arange(len(lengths))]
