"""How a trainee's rated attempts inform the score of another of theirs.

    score = the trainee's level + what the video shows + practice + noise

The level drifts, so recent ratings count for more. Where a trainee has few ratings, it is drawn
towards what their videos alone suggest.
"""

from dataclasses import dataclass

import numpy as np

from surg.metrics.intervals import mean_defined
from surg.runs.run import Tensors

PERSISTENCE = 0.95  # the correlation of a trainee's level at one rated attempt and the next
USUAL_SHARE = 0.6  # of the variance that lies between trainees, before any data
USUAL_WEIGHT = 2  # as if that many trainees had shown it


@dataclass(frozen=True)
class Readings:
    """What a model makes of some videos. The first two are (videos, dimensions)."""

    alone: np.ndarray  # the scores, were the trainee a stranger
    within: np.ndarray  # its differences are those expected between one trainee's attempts
    order: np.ndarray  # how many of the trainee's rated attempts came before

    def __getitem__(self, rows: np.ndarray | list[int]) -> Readings:
        return Readings(self.alone[rows], self.within[rows], self.order[rows])


@dataclass(frozen=True)
class Levels:
    shares: np.ndarray  # of the variance that is the trainee's: overall, and in the profile
    practice: float  # points gained for each unit of log(1 + order)
    usual_practice: float  # that logarithm's mean in training

    @classmethod
    def fit(
        cls, readings: Readings, targets: np.ndarray, trainees: np.ndarray, *, practice: bool
    ) -> Levels:
        groups = np.unique(trainees, return_inverse=True)[1]
        unexplained = targets - readings.within
        overall, profile = _split(unexplained - mean_defined(unexplained, axis=0))
        experience = np.log1p(readings.order)[:, None]
        gained, practised = (
            own - group_means(own, groups)[groups] for own in (overall, experience)
        )
        # A ridge: a gain is expected to be about as large as the noise of one attempt.
        slope = (gained * practised).sum() / ((practised**2).sum() + 1) if practice else 0.0
        shares = [_share(part, groups) for part in (overall - slope * experience, profile)]
        return cls(np.array(shares), float(slope), float(experience.mean()))

    @classmethod
    def of(cls, weights: Tensors) -> Levels:
        return cls(weights["shares"], *weights["practice"].tolist())

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {"shares": self.shares, "practice": np.array([self.practice, self.usual_practice])}

    def follow(self, new: Readings, rated: Readings, scores: np.ndarray) -> np.ndarray:
        """The scores of one `new` video, given the `scores` of its trainee's `rated` ones."""
        if not len(scores):
            return new.alone[0]
        suggested = np.vstack([own.alone - own.within for own in (rated, new)]).mean(axis=0)
        surprises = _split(scores - self._shown(rated) - suggested)
        among = PERSISTENCE ** np.abs(rated.order[:, None] - rated.order)
        with_new = PERSISTENCE ** np.abs(rated.order - new.order)
        level = suggested
        for share, surprise in zip(self.shares, surprises, strict=True):
            covariance = share * among + (1 - share) * np.eye(len(scores))
            level = level + np.linalg.solve(covariance, share * with_new) @ surprise
        return level + self._shown(new)[0]

    def follow_all(
        self, readings: Readings, targets: np.ndarray, trainees: np.ndarray, rated: np.ndarray
    ) -> np.ndarray:
        """Every video's scores, given the targets of its trainee's videos in the rows `rated`."""
        scores = readings.alone.copy()
        for row in np.setdiff1d(np.arange(len(scores)), rated):
            own = rated[trainees[rated] == trainees[row]]
            scores[row] = self.follow(readings[[row]], readings[own], targets[own])
        return scores

    def _shown(self, readings: Readings) -> np.ndarray:
        experience = np.log1p(readings.order)[:, None] - self.usual_practice
        return readings.within + self.practice * experience


def group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean row of each group. They are numbered from 0."""
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values)
    return sums / np.bincount(groups)[:, None]


def variances(values: np.ndarray, groups: np.ndarray) -> tuple[float, float]:
    """Between groups and within them, summed over the columns, by one-way analysis of variance."""
    means, sizes = group_means(values, groups), np.bincount(groups)
    within = ((values - means[groups]) ** 2).sum() / max(len(values) - len(sizes), 1)
    of_means = ((means - means.mean(axis=0)) ** 2).sum() / max(len(sizes) - 1, 1)
    return max(of_means - within * np.mean(1 / sizes), 0.0), within


def _split(errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean, and how its dimensions differ from that; a blank does not."""
    overall = mean_defined(errors, axis=1)[:, None]
    return overall, np.nan_to_num(errors - overall)


def _share(values: np.ndarray, groups: np.ndarray) -> float:
    between, within = variances(values, groups)
    repeated = np.count_nonzero(np.bincount(groups) > 1)
    found = between / (between + within + 1e-12)
    return (repeated * found + USUAL_WEIGHT * USUAL_SHARE) / (repeated + USUAL_WEIGHT)
