"""How well the raters agree, which bounds how well any model can."""

import re
from collections import defaultdict
from itertools import combinations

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


def agreement(ratings: Ratings) -> dict[str, dict[str, float]]:
    """For each dimension on which at least two videos were rated more than once:

    `icc`       ICC(1,1), the reliability of one rater; it allows other raters for each video
    `icc_mean`  ICC(1,k), the reliability of the raters' mean
    `kappa`     quadratic kappa over all pairs of ratings of one video
    `mae`       the mean distance within those pairs
    `floor`     the MSE that a perfect model would still have, if raters differ by noise alone
    """
    videos = [np.array([row.scores for row in rows]) for rows in _by_video(ratings)]
    found = {}
    for at, dimension in enumerate(ratings.dimensions):
        rated = [scores[~np.isnan(scores[:, at]), at] for scores in videos]
        repeated = [scores for scores in rated if len(scores) > 1]
        if len(repeated) < 2:
            continue
        sizes = np.array([len(scores) for scores in repeated])
        means = np.array([scores.mean() for scores in repeated])
        total, count = sizes.sum(), len(repeated)
        between = sizes @ (means - sizes @ means / total) ** 2 / (count - 1)
        within = sum(scores.var() * len(scores) for scores in repeated) / (total - count)
        raters = (total - sizes @ sizes / total) / (count - 1)
        one, other = np.array([pair for scores in repeated for pair in combinations(scores, 2)]).T
        found[dimension] = {
            "icc": (between - within) / (between + (raters - 1) * within or np.nan),
            "icc_mean": (between - within) / (between or np.nan),
            "kappa": quadratic_kappa(one, other, ratings.scale),
            "mae": np.abs(one - other).mean(),
            "floor": within * np.mean([1 / len(scores) for scores in rated if len(scores)]),
        }
    return found


def biases(ratings: Ratings) -> dict[str, tuple[int, Estimate]]:
    """For each rater, how many videos they share with others, and how much higher they score."""
    gaps = defaultdict(list)
    for rows in _by_video(ratings):
        scores = np.array([row.scores for row in rows])
        for at, row in enumerate(rows):
            gap = mean_defined(scores[at] - mean_defined(np.delete(scores, at, axis=0), axis=0))
            if row.rater and not np.isnan(gap):
                gaps[row.rater].append(gap)
    return {rater: (len(own), _mean(np.array(own))) for rater, own in gaps.items()}


def stated_score(comment: str, scale: tuple[float, float]) -> str | None:
    """The words with which an English comment gives a score away, as "4/5" or "I rate it a 3"."""
    tops = {None, f"{scale[1]:g}", "5", "five", "10", "100"}  # not a "3/0" suture
    matches = _STATED_SCORE.finditer(" ".join(comment.lower().split()))
    return next((match[0] for match in matches if match["top"] in tops), None)


def _by_video(ratings: Ratings) -> list[list[Rating]]:
    videos = defaultdict(list)
    for row in sorted(ratings.rows, key=lambda row: row.rater or ""):
        videos[row.video].append(row)
    return list(videos.values())


def _mean(values: np.ndarray) -> Estimate:
    intervals = bootstrap(lambda counts: {"mean": counts @ values / len(values)}, len(values))
    return Estimate(float(values.mean()), interval=intervals.get("mean"))
