"""What a skill head learns: the scores of the rated videos, row by row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from surg.heads.contract import Job
from surg.study.model import Ratings


@dataclass(frozen=True)
class RatedVideos:
    ids: Sequence[str]
    targets: np.ndarray  # (videos, dimensions): the mean over raters, NaN where all left it blank
    scale: tuple[float, float]

    @classmethod
    def of(cls, ratings: Ratings, ids: Sequence[str]) -> RatedVideos:
        return cls(ids, np.stack([ratings.targets[video] for video in ids]), ratings.scale)

    @property
    def unit(self) -> float:
        """Networks learn in quarters of the scale, so that a recipe for 1 to 5 suits any."""
        return (self.scale[1] - self.scale[0]) / 4

    def rows(self, videos: Iterable[str]) -> np.ndarray:
        return np.array([self._row_of[video] for video in videos], int)

    def mean(self, rows: np.ndarray) -> np.ndarray:
        """The mean score of `rows` on each dimension; mid-scale where none of them has one."""
        scores = np.ma.masked_invalid(self.targets[rows])
        return scores.mean(axis=0).filled(np.mean(self.scale))

    def mae(self, rows: np.ndarray, scores: np.ndarray) -> float:
        """The error of the `scores` of those rows, averaged over the dimensions that are rated."""
        errors = np.abs(scores - self.targets[rows])
        counts = np.isfinite(errors).sum(axis=0)
        return float(np.mean(np.nansum(errors, axis=0)[counts > 0] / counts[counts > 0]))

    @cached_property
    def _row_of(self) -> dict[str, int]:
        return {video: row for row, video in enumerate(self.ids)}


SkillJob = Job[RatedVideos]
