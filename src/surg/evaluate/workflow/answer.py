"""How well each task is recognised: beside a blind guess, and beside the other models."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from surg.evaluate.traits import is_baseline, is_model
from surg.evaluate.workflow.results import WorkflowResults, one_checkpoint_each
from surg.evaluate.workflow.scorers import OneOf
from surg.evaluate.workflow.task_result import RunScores, TaskResult
from surg.metrics.intervals import Estimate
from surg.metrics.paired import difference

RANDOM_GUESSES = 3
LEVEL_WITHIN = 0.0005  # figures this close are printed alike

# "untested": they differ, but there are too few surgeries to tell that from chance.
Outcome = Literal["ahead", "behind", "tied", "untested"]


@dataclass(frozen=True)
class Match:
    """How the featured model fares against another, on the same test videos."""

    other: TaskResult
    outcome: Outcome


@dataclass(frozen=True)
class TaskAnswer:
    result: TaskResult
    is_used: bool  # by `surg predict`
    metric: str
    guess: Match
    rivals: Sequence[Match]

    @property
    def figure(self) -> Estimate:
        return self.result.estimates[self.metric]

    @property
    def guess_figure(self) -> float:
        return self.guess.other.estimates[self.metric].value


def answers(results: WorkflowResults) -> list[TaskAnswer]:
    tested = one_checkpoint_each(results.chosen("test"))
    found = []
    for result in results.featured():
        metric = "accuracy" if isinstance(result.scorer, OneOf) else result.scorer.headline
        guess = _match(result, _blind_guess(result), metric)
        rivals = [_match(result, other, metric) for other in tested if _is_rival(other, result)]
        is_used = is_model(result.model, results.used)
        found.append(TaskAnswer(result, is_used, metric, guess, rivals))
    return found


def _is_rival(other: TaskResult, result: TaskResult) -> bool:
    def test_of(of: TaskResult) -> tuple[object, ...]:
        return of.task, of.model.split, of.tested

    is_itself = replace(other.model, checkpoint=result.model.checkpoint) == result.model
    return test_of(other) == test_of(result) and not is_itself and not is_baseline(other.model)


def _blind_guess(result: TaskResult) -> TaskResult:
    """The same test, taken without a look at the videos.

    A one-of task gets its commonest label, chosen with hindsight. The others get random scores,
    whose average precision is higher than a constant's where positives are few.
    """
    scorer, rng = result.scorer, np.random.default_rng(0)
    shares = np.mean([scorer.truth[video].mean(axis=0) for video in result.videos], axis=0)
    is_one_of = isinstance(scorer, OneOf)

    def guessed(video: str) -> tuple[str, object]:
        shape = scorer.truth[video].shape
        scores = np.broadcast_to(shares, shape) if is_one_of else rng.random(shape, "float32")
        return video, scorer.reduce(video, scores)

    videos_by_fold = {run.fold: [video for video, _ in run.reduced] for run in result.runs}
    runs = [
        RunScores([guessed(video) for video in videos], fold, seed)
        for seed in range(1 if is_one_of else RANDOM_GUESSES)
        for fold, videos in videos_by_fold.items()
    ]
    return replace(result, runs=runs)


def _match(result: TaskResult, other: TaskResult, metric: str) -> Match:
    lead = difference(result.estimates[metric], other.estimates[metric])
    if abs(lead.value) < LEVEL_WITHIN:
        return Match(other, "tied")
    if lead.p is None:
        return Match(other, "untested")
    if not lead.is_significant:
        return Match(other, "tied")
    return Match(other, "ahead" if lead.value > 0 else "behind")
