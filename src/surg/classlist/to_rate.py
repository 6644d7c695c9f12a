"""Which videos are most worth a rater's time. No reason gives a total away."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

from surg.classlist.records import Attempt, Rubric, ToRate, Trainee
from surg.files import digest

AUDITED = 0.1  # of the predicted attempts
# As shares of the total's range. A quarter is a point on each score from 1 to 5.
JUMP = 0.25
DISAGREEMENT = 0.25
DISAGREEMENT_ABOUT_PASSING = 0.125
IF_DECLINED = "Rate it, or mark it as not finished."


def to_rate(trainees: Sequence[Trainee], rubric: Rubric, seed: int) -> list[ToRate]:
    """A short list: a few of each kind, so that no kind crowds out the others."""
    attempts = [attempt for trainee in trainees for attempt in trainee.attempts]
    kinds = [
        (_borderline(trainees, rubric), 6),
        (_of_new_trainees(trainees), 3),
        (_odd(trainees, rubric), 3),
        (_disputed(attempts, rubric), 2),
        (_audit(attempts, seed), 2),
    ]
    chosen: dict[str, ToRate] = {}
    for candidates, most in kinds:
        unlisted = (entry for entry in candidates if entry.attempt.video not in chosen)
        for entry in islice(unlisted, most):
            chosen[entry.attempt.video] = entry
    return list(chosen.values())


def _borderline(trainees: Sequence[Trainee], rubric: Rubric) -> Iterator[ToRate]:
    """First the trainees whom the fewest ratings would settle, and of those the likeliest."""

    def promise(trainee: Trainee) -> tuple[int, float]:
        totals = [attempt.total or 0 for attempt in trainee.scored[-rubric.running :]]
        return len(trainee.standing.to_rate), -min(totals, default=rubric.lowest)

    for trainee in sorted((one for one in trainees if one.standing.to_rate), key=promise):
        for attempt in trainee.standing.to_rate:
            reason = "It decides whether they are ready."
            if attempt.reason:
                reason += f" {attempt.reason} {IF_DECLINED}"
            elif attempt.source == "rated":
                reason += " Some of its scores are blank."
            yield ToRate(attempt, "borderline", reason)


def _of_new_trainees(trainees: Sequence[Trainee]) -> Iterator[ToRate]:
    for trainee in trainees:
        sources = {attempt.source for attempt in trainee.attempts}
        unrated = [attempt for attempt in trainee.attempts if attempt.source in ("predicted", None)]
        if unrated and "rated" not in sources:
            reason = "They have no rating yet, and one improves all their predictions."
            yield ToRate(unrated[-1], "new trainee", reason)


def _odd(trainees: Sequence[Trainee], rubric: Rubric) -> Iterator[ToRate]:
    """First those without any score, then sudden changes, then those that the model doubts."""
    attempts = [attempt for trainee in trainees for attempt in trainee.attempts]
    for attempt in attempts:
        if attempt.source in ("unfinished", "unlike") and not attempt.gave_up:
            yield ToRate(attempt, "odd", f"{attempt.reason} {IF_DECLINED}")
    far = JUMP * (rubric.highest - rubric.lowest)
    for trainee in trainees:
        last_rating = None
        for attempt in trainee.scored:
            if attempt.source == "rated":
                last_rating = attempt.total
            elif last_rating is not None and abs((attempt.total or 0) - last_rating) >= far:
                yield ToRate(attempt, "odd", "It is predicted far from their last rating.")
    for attempt in attempts:
        if attempt.doubt:
            yield ToRate(attempt, "odd", attempt.doubt)


def _disputed(attempts: Sequence[Attempt], rubric: Rubric) -> Iterator[ToRate]:
    """A third rating settles it. The widest gaps come first."""
    pairs = [(sorted(one.raters_totals), one) for one in attempts if len(one.raters_totals) == 2]
    for (lower, higher), attempt in sorted(pairs, key=lambda pair: pair[0][0] - pair[0][1]):
        about_passing = rubric.pass_mark is not None and lower < rubric.pass_mark <= higher
        limit = DISAGREEMENT_ABOUT_PASSING if about_passing else DISAGREEMENT
        if higher - lower >= limit * (rubric.highest - rubric.lowest):
            reason = f"Its two raters are {higher - lower:.3g} points apart. Ask a third."
            yield ToRate(attempt, "raters disagree", reason)


def _audit(attempts: Sequence[Attempt], seed: int) -> Iterator[ToRate]:
    """Those rated since stay in the draw, so that rating one does not call up another."""
    predicted = [one for one in attempts if one.source == "predicted" or one.predicted_before]
    shuffled = sorted(predicted, key=lambda attempt: digest([seed, attempt.video]))
    for attempt in shuffled[: math.ceil(AUDITED * len(shuffled))]:
        if attempt.source == "predicted":
            yield ToRate(attempt, "audit", "It was drawn at random, to check the predictions.")
