"""What a model must beat: the mean score, the clip's length, and the comments without the video."""

from collections.abc import Iterator, Sequence

import numpy as np

from surg.train.skill.examples import Examples
from surg.train.skill.head import Fitted, Head, Job, Lesson

PENALTIES = np.logspace(-3, 3, 13)  # per input


def _mean(lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    for job in jobs:
        mean = lesson.examples.mean(job.train)
        yield Fitted(np.tile(mean, (len(lesson.examples.ids), 1)), {"bias": mean})


def _duration(lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    inputs = np.log1p(lesson.examples.durations)[:, None]
    return (_ridge(inputs, lesson.examples, job.train) for job in jobs)


def _text_only(lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    inputs = np.stack([own.mean(axis=0, dtype=float) for own in lesson.examples.comments])
    return (_ridge(inputs, lesson.examples, job.train) for job in jobs)


def _ridge(inputs: np.ndarray, examples: Examples, train: np.ndarray) -> Fitted:
    """Ridge on standardised inputs, with the penalty that best predicts left-out training rows."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    scaler = StandardScaler().fit(inputs[train])
    standard = scaler.transform(inputs)
    bias = examples.mean(train)
    weight = np.zeros((len(bias), inputs.shape[1]))
    rated = np.isfinite(examples.targets[train]).T
    # Dimensions that are blank on the same videos share one fit.
    for pattern in np.unique(rated[rated.sum(axis=1) > 2], axis=0):
        rows, columns = train[pattern], (rated == pattern).all(axis=1)
        ridge = RidgeCV(PENALTIES * inputs.shape[1])
        ridge.fit(standard[rows], examples.targets[rows][:, columns])
        weight[columns], bias[columns] = ridge.coef_, ridge.intercept_
    scores = np.clip(standard @ weight.T + bias, *examples.ratings.scale)
    weights = {"centre": scaler.mean_, "spread": scaler.scale_, "weight": weight, "bias": bias}
    return Fitted(scores, weights)


MEAN = Head("mean", _mean, settings=("video",), baseline=True)
DURATION = Head("duration", _duration, settings=("video",), baseline=True)
TEXT_ONLY = Head("text-only", _text_only, settings=("comments",), baseline=True)
