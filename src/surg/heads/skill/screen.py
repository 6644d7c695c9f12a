"""Which videos cannot be scored: the frozen, the unfinished, and those of another exercise.

What a finished attempt is like is learned from the study's videos, with no label. Every limit is
set on videos of trainees that were held out.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from surg.heads.skill.activity import Attempt
from surg.heads.skill.course import Course, Passage, patterns_of, stride_for
from surg.runs.model_file import Declined, SkillModel
from surg.runs.run import Tensors

LOW, HIGH = 0.1, 0.9  # quantiles; a give-up or two among the training videos leave them alone
FEWEST_ATTEMPTS = 8  # that can say what is usual
CLEARANCE = 0.1  # of progress, at least, between the limit and nine in ten finished attempts
SHORTEST = 0.5  # of the time that nine in ten finished attempts exceed
UNLIKE = 1.5  # times the usual distance from the training videos' appearance

FROZEN = Declined("unfinished", "Nothing moves in this video. It may be blank or frozen.")
ANOTHER_EXERCISE = Declined(
    "unlike", "It is unlike the videos that were rated. It may show another exercise or set-up."
)


@dataclass(frozen=True)
class Screen:
    moves: bool  # do the training videos?
    least_time: float
    farthest: float = np.inf  # in appearance; see `judge`
    course: Course | None = None  # None if they are too few or too short to learn it from
    least_progress: float = 0.0
    usual_fit: float = np.inf  # see `Passage`

    @classmethod
    def fit(
        cls, attempts: Sequence[Attempt], folds: Iterable[tuple[np.ndarray, np.ndarray]]
    ) -> tuple[Screen, dict[int, Passage]]:
        """`folds` are training and test rows. Also gives each row's passage when held out."""
        moving = [row for row, attempt in enumerate(attempts) if not attempt.is_frozen]
        moves = len(moving) > len(attempts) / 2
        if len(attempts) < FEWEST_ATTEMPTS:
            return cls(moves, SHORTEST * min(attempt.time for attempt in attempts)), {}
        least_time = SHORTEST * float(np.quantile([attempt.time for attempt in attempts], LOW))
        stride = stride_for(attempts)
        patterns = {row: patterns_of(attempts[row], stride) for row in moving if moves}

        def learn(rows: Iterable[int]) -> Course | None:
            return Course.fit([patterns[row] for row in rows if row in patterns], stride)

        whole: dict[int, Passage] = {}
        halves: list[Passage] = []
        for train, test in folds:
            if course := learn(train):
                tested = [attempts[row] for row in test]
                whole |= dict(zip(test.tolist(), course.passages(tested), strict=True))
                halves += course.passages([own.steps(0, len(own.motion) // 2) for own in tested])
        if len(whole) < FEWEST_ATTEMPTS or not (course := learn(moving)):
            return cls(moves, least_time, 2 * UNLIKE), {}  # as appearance alone must decide
        finished, usual_fit = np.quantile(list(whole.values()), LOW, axis=0).tolist()
        half_done = float(np.quantile([passage.progress for passage in halves], HIGH))
        least_progress = min((half_done + finished) / 2, finished - CLEARANCE)
        return cls(moves, least_time, UNLIKE, course, least_progress, usual_fit), whole

    @classmethod
    def of(cls, tensors: Tensors) -> Screen:
        moves, least_time, farthest, least_progress, usual_fit = tensors["limits"].tolist()
        course = None
        if "stages" in tensors:
            stride, advance = tensors["pace"].tolist()
            centre, projection, stages = (tensors[n] for n in ("centre", "projection", "stages"))
            course = Course(int(stride), centre, projection, stages, advance)
        return cls(bool(moves), least_time, farthest, course, least_progress, usual_fit)

    @property
    def tensors(self) -> dict[str, np.ndarray]:
        limits = self.moves, self.least_time, self.farthest, self.least_progress, self.usual_fit
        tensors = {"limits": np.array(limits, float)}
        if course := self.course:
            tensors["pace"] = np.array([course.stride, course.advance])
            tensors |= {name: getattr(course, name) for name in ("centre", "projection", "stages")}
        return tensors

    def passage(self, attempt: Attempt) -> Passage | None:
        return self.course.passages([attempt])[0] if self.course else None

    def judge(self, attempt: Attempt, passage: Passage | None, distance: float) -> Declined | None:
        """`distance` is that of its appearance from the training videos', over the usual one."""
        if self.moves and attempt.is_frozen:
            return FROZEN
        stops_early = passage is not None and passage.progress < self.least_progress
        # Another light or bench is no reason to decline what is plainly the same exercise.
        takes_the_course = passage is not None and not stops_early and passage.fit >= self.usual_fit
        # On the same bench, another exercise looks only a little odd, but keeps no such order.
        strays = passage is not None and not stops_early and passage.fit < min(self.usual_fit, 0)
        if distance > (1 if strays else self.farthest) and not takes_the_course:
            return ANOTHER_EXERCISE
        if attempt.time < self.least_time:
            return Declined(
                "unfinished",
                f"It shows {attempt.time:.0f} s of work, and nearly all rated attempts took over "
                f"{self.least_time / SHORTEST:.0f} s.",
            )
        if passage and stops_early:
            share = max(round(passage.progress, 1), 0.1)
            return Declined(
                "unfinished", f"It seems to stop about {share:.0%} of the way through the exercise."
            )
        return None


def kinds_declined(model: SkillModel) -> tuple[str, ...]:
    return ("unfinished", "frozen", "unlike") if model.screen else ("frozen",)
