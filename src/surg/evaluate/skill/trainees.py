"""Trainees over their attempts, and how much it helps a model to have seen them."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from surg.evaluate.skill.predictions import average_score, true_scores
from surg.evaluate.skill.results import SkillResults
from surg.metrics.intervals import Estimate, mean_defined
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


def given_scores(results: SkillResults) -> dict[str, np.ndarray]:
    """The featured model's held-out scores, but for the videos that it would decline."""
    scores, declined = results.featured.by_video, results.verdict.declined
    return {video: scores[video] for video in scores if video not in declined}


def courses(ratings: Ratings, scores: Mapping[str, np.ndarray]) -> dict[str, Course]:
    """By trainee, from the rated or predicted `scores` of each video."""
    averages: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trainee, videos in ratings.histories.items():
        for place, video in enumerate(videos, 1):
            attempt = place if ratings.dates else ratings.attempts.get(video)
            if video in scores and attempt is not None:
                averages[trainee][attempt].append(average_score(scores[video]))
    return {
        trainee: {attempt: float(np.mean(by_attempt[attempt])) for attempt in sorted(by_attempt)}
        for trainee, by_attempt in averages.items()
    }


def trend(course: Course) -> Estimate | None:
    """Points gained per attempt, by a straight line. Its interval takes three attempts."""
    attempts, scores = list(course), list(course.values())
    if len(course) < 2:
        return None
    if len(course) == 2:
        return Estimate(float(np.polyfit(attempts, scores, 1)[0]))
    (slope, _), covariance = np.polyfit(attempts, scores, 1, cov=True)
    margin = float(stdtrit(len(course) - 2, 0.975) * np.sqrt(covariance[0, 0]))
    return Estimate(float(slope), interval=(slope - margin, slope + margin))


def _mse(truth: np.ndarray, predicted: np.ndarray) -> float:
    return float(mean_defined((predicted - truth) ** 2))
