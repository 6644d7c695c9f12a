"""How well the raters agree, which bounds how well any model can."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple

import numpy as np

from surg.metrics.intervals import Estimate, bootstrap, mean_defined
from surg.metrics.skill import quadratic_kappa
from surg.study.model import Rating, Ratings

_FIGURE = r"(?:\d{1,3}(?:[.,]\d{1,2})?|one|two|three|four|five)"
_NOT_A_COUNT = r"(?=\s?(?:$|[^\w\s/-]|(?:for|on|in|overall|because|as|but|and|here|today)\b))"
_STATED_SCORE = re.compile(
    rf"\b{_FIGURE}\s?(?:/|out of)\s?(?P<top>{_FIGURE})\b(?!/)"
    rf"|\b(?:scored?|scores|scoring|rated?|rating|graded?|mark|overall|give|gave|deserves|solid)"
    rf"(?:\s(?:of|is|it|this|him|her|them|as|an?)\b){{0,3}}\s?[:=]?\s?{_FIGURE}\b{_NOT_A_COUNT}"
    rf"|\b{_FIGURE}\s(?:stars?|points)\b",
    re.IGNORECASE,
)


class Agreement(NamedTuple):
    icc: float  # ICC(1,1), the reliability of one rater; it allows other raters for each video
    icc_mean: float  # ICC(1,k), the reliability of the raters' mean
    kappa: float  # quadratic, over all pairs of ratings of one video
    mae: float  # the mean distance within those pairs
    floor: float  # the MSE that a perfect model would still have, if raters differ by noise alone


class Bias(NamedTuple):
    """One rater's, against the other raters of the same videos."""

    shared_videos: int
    points: Estimate  # above the others


def agreement(ratings: Ratings) -> dict[str, Agreement]:
    """For each dimension on which at least two videos were rated more than once."""
    videos = [np.array([row.scores for row in rows]) for rows in _by_video(ratings)]
    found = {}
    for column, dimension in enumerate(ratings.dimensions):
        scores = [video[~np.isnan(video[:, column]), column] for video in videos]
        if sum(len(video) > 1 for video in scores) >= 2:
            found[dimension] = _agreement([video for video in scores if len(video)], ratings.scale)
    return found


def mean_agreement(dimensions: Iterable[Agreement]) -> Agreement:
    return Agreement(*mean_defined(np.array(list(dimensions)), axis=0).tolist())


def distance_to_one_rater(ratings: Ratings, predicted: Mapping[str, np.ndarray]) -> float | None:
    """The mean distance of predictions from single ratings, on the videos that have several."""
    misses = [
        np.abs(predicted[row.video] - row.scores)
        for rows in _by_video(ratings)
        for row in rows
        if len(rows) > 1 and row.video in predicted
    ]
    return float(mean_defined(np.array(misses))) if misses else None


def biases(ratings: Ratings) -> dict[str, Bias]:
    gaps = defaultdict(list)
    for rows in _by_video(ratings):
        scores = np.array([row.scores for row in rows])
        for place, row in enumerate(rows):
            others = mean_defined(np.delete(scores, place, axis=0), axis=0)
            gap = mean_defined(scores[place] - others)
            if row.rater and not np.isnan(gap):
                gaps[row.rater].append(gap)
    return {rater: Bias(len(gaps[rater]), _mean(np.array(gaps[rater]))) for rater in gaps}


def stated_score(comment: str, scale: tuple[float, float]) -> str | None:
    """The words with which an English comment gives a score away, as "4/5" or "I rate it a 3"."""
    tops = {None, f"{scale[1]:g}", "5", "five", "10", "100"}  # not a "3/0" suture
    matches = _STATED_SCORE.finditer(" ".join(comment.lower().split()))
    return next((match[0] for match in matches if match["top"] in tops), None)


def _agreement(videos: list[np.ndarray], scale: tuple[float, float]) -> Agreement:
    """From each video's scores on one dimension, by a one-way analysis of variance."""
    repeated = [scores for scores in videos if len(scores) > 1]
    sizes = np.array([len(scores) for scores in repeated])
    means = np.array([scores.mean() for scores in repeated])
    total, count = sizes.sum(), len(repeated)
    grand_mean = sizes @ means / total
    between = sizes @ (means - grand_mean) ** 2 / (count - 1)
    within = sum(scores.var() * len(scores) for scores in repeated) / (total - count)
    raters = (total - sizes @ sizes / total) / (count - 1)  # per video, where that number varies
    one, other = np.array([pair for scores in repeated for pair in combinations(scores, 2)]).T
    return Agreement(
        icc=_ratio(between - within, between + (raters - 1) * within),
        icc_mean=_ratio(between - within, between),
        kappa=quadratic_kappa(one, other, scale),
        mae=float(np.abs(one - other).mean()),
        floor=float(within * np.mean([1 / len(scores) for scores in videos])),
    )


def _ratio(top: float, bottom: float) -> float:
    return float(top / bottom) if bottom else np.nan


def _by_video(ratings: Ratings) -> list[list[Rating]]:
    videos = defaultdict(list)
    for row in sorted(ratings.rows, key=lambda row: row.rater or ""):
        videos[row.video].append(row)
    return list(videos.values())


def _mean(values: np.ndarray) -> Estimate:
    intervals = bootstrap(lambda counts: {"mean": counts @ values / len(values)}, len(values))
    return Estimate(float(values.mean()), interval=intervals.get("mean"))
