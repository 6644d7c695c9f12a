"""Trainees over their attempts, and how much it helps a model to have seen them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from surg.evaluate.skill.predictions import average_score, true_scores
from surg.evaluate.skill.results import SkillResults
from surg.metrics.intervals import mean_defined
from surg.runs.run import Model
from surg.study.model import Ratings
from surg.study.splits import UNSEEN

SEEN_SPLITS = ("loso", "video")  # they test on trainees whom they also train on

Course = dict[int, float]  # a trainee's average score by attempt, in order


@dataclass(frozen=True)
class SeenGap:
    """A model's error on the same videos, with their trainees in training and without."""

    model: Model
    videos: int
    seen_mse: float
    unseen_mse: float


def seen_gaps(results: SkillResults) -> list[SeenGap]:
    gaps = []
    for seen in results.predictions:
        unseen = results.verdict.standing_of(replace(seen.model, split=UNSEEN))
        if unseen and seen.part == "test" and seen.model.split in SEEN_SPLITS:
            videos = [video for fold in seen.folds for video in fold.videos]
            truth = true_scores(results.ratings, videos)
            if_seen = np.vstack([fold.scores for fold in seen.folds])
            if_unseen = np.vstack([unseen.predictions.by_video[video] for video in videos])
            errors = _mse(truth, if_seen), _mse(truth, if_unseen)
            gaps.append(SeenGap(seen.model, len(seen.by_video), *errors))
    return gaps


def courses(ratings: Ratings, scores: Mapping[str, np.ndarray]) -> dict[str, Course]:
    """By trainee, from the rated or predicted `scores` of each video."""
    averages: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for video, row in scores.items():
        if video in ratings.trainees and video in ratings.attempts:
            averages[ratings.trainees[video]][ratings.attempts[video]].append(average_score(row))
    return {
        trainee: {attempt: float(np.mean(by_attempt[attempt])) for attempt in sorted(by_attempt)}
        for trainee, by_attempt in averages.items()
    }


def trend(course: Course) -> float | None:
    """Points gained per attempt, by a straight line."""
    if len(course) < 2:
        return None
    slope, _ = np.polyfit(list(course), list(course.values()), 1)
    return float(slope)


def _mse(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(mean_defined((predicted - truth) ** 2))
