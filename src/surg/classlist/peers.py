"""What one trainee's attempts are set against: the class, and its well-rated attempts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from surg.classlist.records import Attempt, ClassList, Trainee
from surg.files import digest

FEWEST = 3  # values in a summary: of fewer, it would give one person's away
EXAMPLES = 3


class Spread(NamedTuple):
    """The quartiles."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class Peers:
    curve: Mapping[int, Spread]  # the class's totals at each attempt number
    well_rated: Sequence[Attempt]  # the best first
    measures: Mapping[str, Spread]  # of the well-rated attempts; see `measures_of`
    examples: Mapping[str, Attempt]  # the very best, by a code that names nobody


def peers_of(class_list: ClassList) -> Peers:
    totals = defaultdict(list)
    for attempt in class_list.attempts:
        if attempt.total is not None:
            totals[attempt.number].append(attempt.total)
    well_rated = _well_rated(class_list)
    measures = defaultdict(list)
    for attempt in well_rated:
        for name, value in measures_of(attempt).items():
            measures[name].append(value)
    examples = {f"X{digest(one.video)[:4].upper()}": one for one in well_rated[:EXAMPLES]}
    return Peers(spreads(totals), well_rated, spreads(measures), examples)


def is_behind(trainee: Trainee, peers: Peers) -> bool:
    """Is their latest rating in the class's lowest quarter at that attempt?"""
    rated = [attempt for attempt in trainee.attempts if attempt.source == "rated"]
    usual = peers.curve.get(rated[-1].number) if rated else None
    is_low = usual is not None and (rated[-1].total or 0) < usual.low
    return is_low and trainee.standing.status in ("not yet", None)


def example_for(trainee: Trainee, peers: Peers) -> tuple[str, Attempt] | None:
    """A code and its attempt: the best of someone else's, if there is one."""
    others_first = sorted(peers.examples.items(), key=lambda one: one[1].trainee == trainee.name)
    return next(iter(others_first), None)


def measures_of(attempt: Attempt) -> dict[str, float]:
    """In seconds, and for the path in widths of the picture. Empty until it is extracted."""
    if not (activity := attempt.activity):
        return {}
    return {
        "time": activity.time,
        "pauses": len(activity.pauses),
        "paused": sum(end - start for start, end in activity.pauses),
        "path": activity.path_length,
    }


def spreads[Key](values: Mapping[Key, Sequence[float]]) -> dict[Key, Spread]:
    enough = {key: own for key, own in values.items() if len(own) >= FEWEST}
    return {key: Spread(*np.percentile(own, [25, 50, 75]).tolist()) for key, own in enough.items()}


def _well_rated(class_list: ClassList) -> list[Attempt]:
    """The best quarter of the rated attempts. With a pass mark, only those that reach it."""
    rated = [one for one in class_list.attempts if one.source == "rated" and not one.doubt]
    rated.sort(key=lambda attempt: -(attempt.low or 0))
    best = rated[: max(len(rated) // 4, min(FEWEST, len(rated) // 2))]
    mark = class_list.rubric.pass_mark
    return [attempt for attempt in best if mark is None or (attempt.low or 0) >= mark]
