"""The linear probe: each task's logistic regression, solved, with its penalty chosen on validation.

The objective is scikit-learn's, on standardised features: the summed cross-entropy, plus alpha
times half the squared weights. Tasks share nothing, not even the standardisation.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from surg.heads.contract import Fitted
from surg.heads.workflow import readout
from surg.heads.workflow.frames import NEVER, WorkflowJob, moments
from surg.metrics.precision import average_precision
from surg.runs.run import Details
from surg.study.model import Task

ALPHAS = (1e5, 1e4, 1e3, 100.0, 10.0, 1.0, 0.1, 0.01)
USUAL_ALPHA = 100.0  # where validation has nothing to choose by
PATIENCE = 2  # weaker penalties that are tried, past the usual one, after the best so far
# A step that promises less than this share of the objective is not taken. Over many frames a pass
# is dear, and the looser share still ends within 1% of the least objective.
TOLERANCE, LOOSE_TOLERANCE, MANY_FRAMES = 1e-5, 1e-3, 20_000
MAX_ITERATIONS = 300
MEMORY = 10  # steps
BLOCK = 512  # frames that stay in the processor's cache between their two products


def fit(jobs: Sequence[WorkflowJob]) -> Iterator[Fitted]:
    """Nothing is drawn at random, so a fold's seeds share one solution."""
    fold = None
    for job in jobs:
        if job.fold != fold:
            fold, fitted = job.fold, _fit_fold(job)
        yield fitted


def _fit_fold(job: WorkflowJob) -> Fitted:
    labels, frames = job.truth.labels, job.inputs.frames
    width = frames(job.rows["train"][:1]).shape[1]
    vectors = np.zeros((len(labels.names), width), np.float32)
    bias, chosen = np.full(len(labels.names), NEVER), {}
    for task in labels.tasks:
        train, val = (_labelled(job, task, part) for part in ("train", "val"))
        counts = job.truth.positive[train][:, task.columns].sum(0)
        bias[np.compress((counts > 0) & (counts == len(train)), task.columns)] = -NEVER
        columns = np.compress((counts > 0) & (counts < len(train)), task.columns)
        if len(columns):
            chosen[task.name], vectors[columns], bias[columns] = _tuned(
                job, task, columns, train, val
            )
    weights = {"vectors": vectors, "bias": bias}
    details = Details(alpha=chosen, tasks_apart=True)
    return Fitted(readout.held_out(weights, job), weights, details=details)


def _labelled(job: WorkflowJob, task: Task, part: str) -> np.ndarray:
    """The part's rows that tell something of the task."""
    rows = job.rows[part]
    if task.kind == "one-of":
        return rows[job.truth.positive[rows][:, task.columns].any(1)]
    return rows[job.truth.observed[rows, task.columns.start]]


def _tuned(
    job: WorkflowJob, task: Task, columns: np.ndarray, train: np.ndarray, val: np.ndarray
) -> tuple[float, np.ndarray, np.ndarray]:
    """The best alpha, with its vectors and biases for features as they are cached."""
    mean, spread = moments(job.inputs.frames, train)
    features, val_features = job.inputs.frames(train), job.inputs.frames(val)
    for of_part in (features, val_features):
        of_part -= mean
        of_part /= spread
    positive, val_positive = (job.truth.positive[rows][:, columns] for rows in (train, val))
    regression = Regression(features, positive, one_of=task.kind == "one-of")
    can_choose = val_positive.any() and not val_positive.all()

    solutions, merits = [], []
    for alpha in ALPHAS:
        vectors, bias = regression.solve(alpha)
        solutions.append((alpha, vectors / spread, bias - vectors @ (mean / spread)))
        if can_choose:
            merits.append(_merit(task, val_positive, val_features @ vectors.T + bias))
        elif alpha == USUAL_ALPHA:
            return solutions[-1]
        if alpha < USUAL_ALPHA and len(merits) - 1 - np.argmax(merits) >= PATIENCE:
            break
    return solutions[np.argmax(merits)]


def _merit(task: Task, positive: np.ndarray, logits: np.ndarray) -> float:
    """A one-of task shows its top label, of which a ranking by AP says little."""
    if task.kind == "one-of":
        return float(log_softmax(logits, 1)[positive].mean())
    return float(np.nanmean(average_precision(positive, logits)))


class _Point(NamedTuple):
    """The mean cross-entropy at some weights, without the penalty."""

    weights: np.ndarray  # (labels, axes + 1): the last column is the bias
    loss: float
    gradient: np.ndarray
    curvature: np.ndarray  # (labels,) of the loss, by each label's logit

    def objective(self, penalty: np.ndarray) -> float:
        return self.loss + float(np.vdot(penalty * self.weights, self.weights)) / 2


class Regression:
    """Logistic regression on centred features, for one penalty after another.

    Passes over the frames are all that it costs, and SciPy's L-BFGS would begin each penalty
    blind. This one keeps its weights and memory, and works in the features' principal axes, where
    the curvature is nearly known.
    """

    def __init__(self, features: np.ndarray, positive: np.ndarray, *, one_of: bool) -> None:
        self._features, self._positive, self._one_of = features, positive, one_of
        variances, self._axes = _principal_axes(features)
        self._variances = np.append(variances, 1)  # the last is the bias's
        shares = positive.mean(0)
        weights = np.zeros((len(shares), len(self._variances)))
        weights[:, -1] = np.log(shares if one_of else shares / (1 - shares))
        self._point = self._at(weights)
        # The latest steps, each with the change in the loss's gradient.
        self._memory: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=MEMORY)

    def solve(self, alpha: float) -> tuple[np.ndarray, np.ndarray]:
        """The vectors (labels, width) and the biases."""
        penalty = np.full(len(self._variances), alpha / len(self._features))
        penalty[-1] = 0
        tolerance = LOOSE_TOLERANCE if len(self._features) > MANY_FRAMES else TOLERANCE
        for _ in range(MAX_ITERATIONS):
            here, objective = self._point, self._point.objective(penalty)
            gradient = here.gradient + penalty * here.weights
            step = -self._over_curvature(gradient, penalty)
            while (gain := -np.vdot(gradient, step)) > tolerance * objective:
                there = self._at(here.weights + step)
                if there.objective(penalty) <= objective - 1e-4 * gain:
                    break
                step /= 3
            else:
                break
            self._memory.append((step, there.gradient - here.gradient))
            self._point = there
        return self._readout(self._point.weights)

    def _over_curvature(self, gradient: np.ndarray, penalty: np.ndarray) -> np.ndarray:
        """The inverse Hessian times `gradient`, by L-BFGS's two loops."""
        pairs = [(step, change + penalty * step) for step, change in self._memory]
        pairs = [(step, change) for step, change in pairs if np.vdot(step, change) > 0]
        result, shares = gradient.copy(), []
        for step, change in reversed(pairs):
            shares.append(np.vdot(step, result) / np.vdot(step, change))
            result -= shares[-1] * change
        diagonal = np.outer(self._point.curvature.clip(1e-6), self._variances) + penalty
        result /= diagonal
        if pairs:
            step, change = pairs[-1]
            result *= np.vdot(step, change) / np.vdot(change, change / diagonal)
        for (step, change), share in zip(pairs, reversed(shares), strict=True):
            result += (share - np.vdot(change, result) / np.vdot(step, change)) * step
        return result

    def _readout(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        weights = weights.astype(np.float32)
        return weights[:, :-1] @ self._axes.T, weights[:, -1]

    def _at(self, weights: np.ndarray) -> _Point:
        vectors, bias = self._readout(weights)
        count, loss = len(self._features), 0.0
        by_vector = np.zeros_like(vectors)
        by_bias, curvature = np.zeros((2, len(bias)))
        for start in range(0, count, BLOCK):
            features = self._features[start : start + BLOCK]
            positive = self._positive[start : start + BLOCK].T
            logits = vectors @ features.T + bias[:, None]
            normalisers, chances = (_softmax if self._one_of else _sigmoid)(logits)
            loss += normalisers.sum(dtype=float) - logits[positive].sum(dtype=float)
            curvature += (chances * (1 - chances)).sum(1)
            chances -= positive
            by_vector += chances @ features
            by_bias += chances.sum(1)
        gradient = np.column_stack([by_vector @ self._axes, by_bias])
        return _Point(weights, loss / count, gradient / count, curvature / count)


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The variances, and the axes (width, axes), of those along which centred features vary."""
    count, width = features.shape
    is_wide = width > count  # then the frames' products give the same axes, from a smaller matrix
    products = features @ features.T if is_wide else features.T @ features
    squares, axes = np.linalg.eigh(products)
    kept = squares > 1e-6 * squares[-1]
    squares, axes = squares[kept], np.ascontiguousarray(axes[:, kept])
    return squares / count, features.T @ axes / np.sqrt(squares) if is_wide else axes


def _softmax(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log of each frame's normaliser, and the probabilities, of logits (labels, frames)."""
    top = logits.max(0)
    odds = np.exp((logits - top).clip(NEVER))  # tinier numbers would slow the products down
    total = odds.sum(0)
    return top + np.log(total), odds / total


def _sigmoid(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_softmax`, with each label against its absence."""
    normalisers = logits.clip(0) + np.log1p(np.exp((-np.abs(logits)).clip(NEVER)))
    return normalisers, np.exp((logits - normalisers).clip(NEVER))
