"""How often predicted scores would put an attempt on the wrong side of the pass mark."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from surg.evaluate.skill.predictions import true_scores
from surg.study.model import Ratings, total


@dataclass(frozen=True)
class Decisions:
    """Counts of attempts. The raters' mean says which passed."""

    attempts: int
    passed: int
    wrongly_passed: int
    wrongly_failed: int

    @property
    def wrong(self) -> int:
        return self.wrongly_passed + self.wrongly_failed

    @property
    def failed(self) -> int:
        return self.attempts - self.passed


def decisions(ratings: Ratings, predicted: Mapping[str, np.ndarray], pass_mark: float) -> Decisions:
    """`predicted` has the held-out scores of each video."""
    passed = total(true_scores(ratings, predicted)) >= pass_mark
    would_pass = total(np.array(list(predicted.values()))) >= pass_mark
    return Decisions(
        attempts=len(passed),
        passed=int(passed.sum()),
        wrongly_passed=int((would_pass & ~passed).sum()),
        wrongly_failed=int((passed & ~would_pass).sum()),
    )
