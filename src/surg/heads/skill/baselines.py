"""What a model must beat: the mean score, the clip's length, the comments, and earlier ratings."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from surg.heads.contract import Fitted, Head, Learned
from surg.heads.inputs import Inputs
from surg.heads.skill.give_ups import too_quick
from surg.heads.skill.levels import Levels, Readings
from surg.heads.skill.rated import SkillJob

PENALTIES = np.logspace(-3, 3, 13)  # per input

Describe = Callable[[Inputs], np.ndarray]  # (videos, numbers)


def _fit_mean(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    for job in jobs:
        weights = {"bias": job.truth.mean(job.rows["train"])}
        yield Fitted(job.held_out(_apply_mean(Learned(weights), job.inputs)), weights)


def _apply_mean(learned: Learned, inputs: Inputs) -> np.ndarray:
    return np.tile(learned.weights["bias"], (len(inputs.videos), 1))


def _fit_history(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    """The trainee's rated attempts, drawn towards the mean as far as they are few and noisy."""
    for job in jobs:
        train, targets, trainees = _finished(job), job.truth.targets, job.inputs.trainees
        mean = np.tile(job.truth.mean(train), (len(targets), 1))
        readings = Readings(mean, mean, job.inputs.order)
        levels = Levels.fit(readings[train], targets[train], trainees[train], practice=False)
        scores = levels.follow_all(readings, targets, trainees, train)
        yield Fitted(job.held_out(scores.clip(*job.truth.scale)))


def _log_duration(inputs: Inputs) -> np.ndarray:
    return np.log1p(inputs.durations)[:, None]


def _finished(job: SkillJob) -> np.ndarray:
    """The training rows without likely give-ups. A rival that they misled would be easy to beat."""
    train = job.rows["train"]
    return train[~too_quick(_log_duration(job.inputs)[train, 0], job.truth.targets[train])]


def mean_comment(inputs: Inputs) -> np.ndarray:
    return np.stack([vectors.mean(axis=0, dtype=float) for vectors in inputs.comments])


def _fit_duration(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    return (_ridge(_log_duration(job.inputs), job, _finished(job)) for job in jobs)


def _fit_comments(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    numbers = mean_comment(jobs[0].inputs)
    return (_ridge(numbers, job, job.rows["train"]) for job in jobs)


def _ridge(numbers: np.ndarray, job: SkillJob, train: np.ndarray) -> Fitted:
    """Ridge on standardised inputs, with the penalty that best predicts left-out training rows."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    targets = job.truth.targets
    scaler = StandardScaler().fit(numbers[train])
    standard = scaler.transform(numbers)
    bias = job.truth.mean(train)
    weight = np.zeros((len(bias), numbers.shape[1]))
    rated = np.isfinite(targets[train]).T
    # Dimensions that are blank on the same videos share one fit.
    for pattern in np.unique(rated[rated.sum(axis=1) > 2], axis=0):
        rows, columns = train[pattern], (rated == pattern).all(axis=1)
        ridge = RidgeCV(PENALTIES * numbers.shape[1])
        ridge.fit(standard[rows], targets[rows][:, columns])
        weight[columns], bias[columns] = ridge.coef_, ridge.intercept_
    scores = np.clip(standard @ weight.T + bias, *job.truth.scale)
    weights = {"centre": scaler.mean_, "spread": scaler.scale_, "weight": weight, "bias": bias}
    return Fitted(job.held_out(scores), weights)


def _apply_ridge(describe: Describe, learned: Learned, inputs: Inputs) -> np.ndarray:
    weights = learned.weights
    standard = (describe(inputs) - weights["centre"]) / weights["spread"]
    return standard @ weights["weight"].T + weights["bias"]


_baseline = partial(Head, kind="skill", baseline=True, validates=False)

MEAN = _baseline(
    name="mean",
    reads=(),
    fit=_fit_mean,
    apply=_apply_mean,
    summary="A baseline that always guesses the average score of the training videos.",
    guess="always guessing the average score",
)
DURATION = _baseline(
    name="duration",
    reads=("durations",),
    fit=_fit_duration,
    version="2",
    apply=partial(_apply_ridge, _log_duration),
    summary="A baseline that knows only how long the video is.",
    guess="a guess from the video's length alone",
)
TEXT_ONLY = _baseline(
    name="text-only",
    reads=("comments",),
    fit=_fit_comments,
    apply=partial(_apply_ridge, mean_comment),
    summary="A baseline that reads the raters' comments and never sees the video.",
    guess="a guess from the comments alone",
)
HISTORY = _baseline(
    name="history",
    reads=("trainees", "attempts", "durations"),
    fit=_fit_history,
    version="2",
    summary="A baseline that knows the trainee's rated attempts and never sees the video.",
    guess="a guess from the trainee's earlier ratings alone",
    needs_history=True,
)
