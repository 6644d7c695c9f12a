"""One trainee's page. It says what was measured, gives no advice, and names nobody else."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Self

from surg.classlist.peers import Peers, Spread, example_for, measures_of, spreads
from surg.classlist.records import Attempt, ClassList, Trainee
from surg.classlist.steps import StepTimes
from surg.report.classlist.curve import learning_curve
from surg.report.classlist.privacy import Others
from surg.report.classlist.tables import (
    STANDINGS,
    cautions,
    day,
    points,
    source_of,
    standard_in_words,
    total_in_words,
)
from surg.report.formats import counted
from surg.report.page import render
from surg.report.parts import Block, Callout, Section
from surg.report.tables import Table
from surg.study.times import clock_time

MOST_PAUSES = 12  # that are listed: the longest


MEASURES = {
    "time": ("Time taken (min:s)", clock_time),
    "pauses": ("Pauses", points),
    "paused": ("Time in pauses (min:s)", clock_time),
    "path": ("Movement (picture widths)", points),
}


class Timed(str):
    """Text in which a time such as 1:05 means that moment of a video."""

    video: str

    @classmethod
    def of(cls, attempt: Attempt, text: str) -> Self:
        timed = cls(text)
        timed.video = attempt.video
        return timed


def latest_measured(trainee: Trainee) -> list[Attempt]:
    """The last two whole attempts. A give-up is short, and would pass for a quick one."""
    return [one for one in trainee.attempts if one.source not in ("unfinished", "unlike")][-2:]


def timed_videos(class_list: ClassList, peers: Peers) -> list[str]:
    """Those whose time in each step some page shows."""
    shown = [attempt for trainee in class_list.trainees for attempt in latest_measured(trainee)]
    return list(dict.fromkeys(attempt.video for attempt in [*shown, *peers.well_rated]))


class FeedbackPages:
    """What all of a class's pages share is worked out once."""

    def __init__(self, class_list: ClassList, peers: Peers, steps: Mapping[str, StepTimes]) -> None:
        self._rubric, self._note = class_list.rubric, class_list.note
        self._cautions = cautions(class_list)
        self._peers, self._steps = peers, steps
        self._others = Others(class_list.people)
        seconds = defaultdict(list)
        for attempt in peers.well_rated:
            if times := steps.get(attempt.video):
                for step, time in times.seconds.items():
                    seconds[step].append(time)
        self._usual_steps = spreads(seconds)

    def page(self, trainee: Trainee) -> str:
        note = self._others.hide(self._note, trainee.name)
        return render(f"Feedback for {trainee.name}", self.sections(trainee), note, contents=False)

    def sections(self, trainee: Trainee) -> list[Section]:
        latest = latest_measured(trainee)
        parts = {
            "Where you stand": self._standing(trainee),
            "Your scores, and what changed": [*self._changes(latest), *self._scores(trainee)],
            "Time, pauses and movement": [*self._measures(latest), *self._time_in_steps(latest)],
            "What the raters wrote": self._comments(trainee),
            "A good attempt to watch": self._example(trainee),
        }
        return [Section(title, blocks) for title, blocks in parts.items() if blocks]

    def _standing(self, trainee: Trainee) -> list[Block]:
        standing, standard = trainee.standing, standard_in_words(self._rubric)
        opening: Block = standard
        if standing.status:
            opening = Callout(
                STANDINGS[standing.status].capitalize(), [f"{standing.reason} {standard}"]
            )
        columns = ["Attempt", "Total", "Video"]
        rows = [
            [_title(attempt), _total_or_reason(attempt), self._file_name(attempt)]
            for attempt in trainee.attempts
        ]
        has_predictions = any(attempt.source == "predicted" for attempt in trainee.attempts)
        note = " ".join(["A computer made the predictions.", *self._cautions]) * has_predictions
        curve = learning_curve(trainee, self._rubric, self._peers.curve)
        return [opening, curve, Table("Your attempts", columns, rows, note)]

    def _file_name(self, attempt: Attempt) -> str:
        return "" if self._others.are_in(attempt.video, attempt.trainee) else attempt.video

    def _changes(self, latest: Sequence[Attempt]) -> list[Block]:
        if len(latest) < 2:
            return []
        before, now = latest
        changes = []
        if before.total is not None and now.total is not None:
            changes.append(
                f"your total went from {points(before.total)} ({source_of(before)}) to "
                f"{points(now.total)} ({source_of(now)})"
            )
        if before.activity and now.activity:
            gained = round(before.activity.time) - round(now.activity.time)
            longer = (
                f"{abs(gained)}\N{NO-BREAK SPACE}s {'less' if gained > 0 else 'more'}"
                if gained
                else "as long"
            )
            changes.append(f"you took {longer}")
        which = f"From attempt {before.number} to attempt {now.number}"
        return [f"{which}, {', and '.join(changes)}."] if changes else []

    def _scores(self, trainee: Trainee) -> list[Block]:
        """Only ratings: a model's scores move together, and say little of any one dimension."""
        rated = [attempt for attempt in trainee.attempts if attempt.source == "rated"][-2:]
        if not rated:
            return []
        rows = [
            [dimension, *(attempt.scores.get(dimension) for attempt in rated)]
            for dimension in self._rubric.dimensions
        ]
        low, high = self._rubric.scale
        columns = [f"Score, from {low:g} to {high:g}", *(f"Attempt {one.number}" for one in rated)]
        return [Table("Your latest ratings", columns, rows, digits=1)]

    def _measures(self, latest: Sequence[Attempt]) -> list[Block]:
        measured = [attempt for attempt in latest if attempt.activity]
        if not measured:
            return []
        values = {f"Attempt {attempt.number}": measures_of(attempt) for attempt in measured}
        note = "Waiting before and after the exercise does not count."
        table = _against_peers(
            "Measured from the video", "Measure", MEASURES, values, self._peers.measures, note
        )
        return [table, _pauses(measured[-1])]

    def _time_in_steps(self, latest: Sequence[Attempt]) -> list[Block]:
        known = {one.number: self._steps[one.video] for one in latest if one.video in self._steps}
        if not known:
            return []
        values = {
            f"Attempt {number}{' (predicted)' * times.predicted}": times.seconds
            for number, times in known.items()
        }
        usual = {step for step, spread in self._usual_steps.items() if spread.median}
        steps = {
            step: (step, clock_time)
            for step in next(iter(values.values()))
            if step in usual or any(round(own[step]) for own in values.values())
        }
        return [
            _against_peers("Time in each step (min:s)", "Step", steps, values, self._usual_steps)
        ]

    def _comments(self, trainee: Trainee) -> list[Block]:
        rows = [
            [_title(attempt), Timed.of(attempt, self._others.hide(comment, trainee.name))]
            for attempt in reversed(trainee.attempts)
            for comment in attempt.comments
        ]
        return [Table("Comments, the latest first", ["Attempt", "Comment"], rows)] if rows else []

    def _example(self, trainee: Trainee) -> list[Block]:
        if not (chosen := example_for(trainee, self._peers)):
            return []
        code, example = chosen
        which = (
            f"Ask your educator for example {code}."
            if example.trainee != trainee.name
            else f"Your own attempt {example.number}."
        )
        took = f", and took {clock_time(example.activity.time)}" if example.activity else ""
        return [
            f"{which} It was rated {points(example.total or 0)} of {self._rubric.highest:g}{took}."
        ]


def _title(attempt: Attempt) -> str:
    return f"{attempt.number}, on {day(attempt)}" if attempt.date else str(attempt.number)


def _total_or_reason(attempt: Attempt) -> str:
    if attempt.gave_up:
        return "Not finished"
    return f"Not scored. {attempt.reason}" if attempt.reason else total_in_words(attempt)


def _against_peers(
    title: str,
    heading: str,
    measures: Mapping[str, tuple[str, Callable[[float], str]]],
    values: Mapping[str, Mapping[str, float]],
    usual: Mapping[str, Spread],
    note: str = "",
) -> Table:
    """`measures` gives each row its label and its format. `values` are by column, then row."""
    rows = []
    for name, (label, shown) in measures.items():
        rows.append([label, *(shown(own[name]) for own in values.values())])
        if spread := usual.get(name):
            rows[-1].append(f"{shown(spread.median)} ({shown(spread.low)} to {shown(spread.high)})")
    if not usual:
        return Table(title, [heading, *values], rows, note)
    meaning = "Well rated: the median of the class's best-rated attempts, and their middle half."
    return Table(title, [heading, *values, "Well rated"], rows, f"{meaning} {note}".strip())


def _pauses(attempt: Attempt) -> str:
    pauses = attempt.activity.pauses if attempt.activity else ()
    if not pauses:
        return f"No pause was found in attempt {attempt.number}."
    longest = sorted(pauses, key=lambda pause: pause[0] - pause[1])[:MOST_PAUSES]
    listed = ", ".join(
        f"{clock_time(start)} ({end - start:.0f} s)" for start, end in sorted(longest)
    )
    which = ". The longest are" if len(longest) < len(pauses) else ","
    count = counted(len(pauses), "pause")
    text = f"The video of attempt {attempt.number} has {count}{which} at {listed}."
    return Timed.of(attempt, text)
