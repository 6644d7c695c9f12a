"""The class list's tables, which the terminal, the page and the workbook share."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from surg.classlist.peers import Peers, measures_of
from surg.classlist.records import Attempt, ClassList, Rubric, Trainee
from surg.prediction.trust import COVERAGE
from surg.report.formats import counted
from surg.report.tables import Cell, Table
from surg.study.dates import in_words

STANDINGS = {"ready": "ready", "not yet": "not yet", "rate": "needs a rating"}


def points(total: float) -> str:
    return f"{total:z.1f}".removesuffix(".0")


def day(attempt: Attempt) -> str:
    return in_words(attempt.date) if attempt.date else ""


def source_of(attempt: Attempt) -> str:
    if attempt.source == "rated" and attempt.low != attempt.high:
        return "partly rated"
    return attempt.source or "not scored yet"


def total_in_words(attempt: Attempt) -> str:
    """The total with where it came from: "17.2 predicted (14 to 20.4)"."""
    if attempt.total is None or attempt.low is None or attempt.high is None:
        return source_of(attempt)
    ends = f" ({points(attempt.low)} to {points(attempt.high)})"
    return f"{points(attempt.total)} {source_of(attempt)}{ends * (attempt.low != attempt.high)}"


def standard_in_words(rubric: Rubric) -> str:
    scale = f"Totals run from {rubric.lowest:g} to {rubric.highest:g}."
    if rubric.pass_mark is None:
        return scale
    attempts = (
        "a rated attempt" if rubric.running == 1 else f"{rubric.running} rated attempts in a row"
    )
    return f"{scale} To be ready takes {attempts} at {rubric.pass_mark:g} or more."


def headline(class_list: ClassList) -> str:
    trainees = counted(len(class_list.trainees), "trainee")
    if class_list.rubric.pass_mark is None:
        return f"{trainees}. To see who is ready, set `total` under [standard] in surg.toml."
    counts = Counter(trainee.standing.status for trainee in class_list.trainees)
    need = "needs" if counts["rate"] == 1 else "need"
    return (
        f"{trainees}: {counts['ready']} ready, {counts['not yet']} not yet, "
        f"{counts['rate']} {need} a rating."
    )


def cautions(class_list: ClassList) -> list[str]:
    """About the predictions, if there are any."""
    if all(attempt.source != "predicted" for attempt in class_list.attempts):
        return []
    meaning = f"A rating falls within a prediction's range about {COVERAGE:.0%} of the time."
    return [meaning, *class_list.cautions]


def without_empty_columns(table: Table) -> Table:
    columns = range(len(table.columns))
    kept = [
        c for c in columns if not table.rows or any(row[c] not in ("", None) for row in table.rows)
    ]
    rows = [[row[column] for column in kept] for row in table.rows]
    return Table(table.title, [table.columns[c] for c in kept], rows, table.note, digits=1)


def trainees_table(class_list: ClassList) -> Table:
    def row(trainee: Trainee) -> list[Cell]:
        latest, standing = trainee.attempts[-1], trainee.standing
        status = STANDINGS[standing.status] if standing.status else ""
        rated = sum(attempt.source == "rated" for attempt in trainee.attempts)
        return [
            trainee.name, status, len(trainee.attempts), rated, latest.total, source_of(latest),
            day(latest), standing.reason,
        ]  # fmt: skip

    columns = ["Trainee", "Standing", "Attempts", "Rated", "Latest total", "From", "Date", "Why"]
    rows = [row(trainee) for trainee in class_list.trainees]
    return without_empty_columns(Table("Trainees", columns, rows))


def to_rate_table(class_list: ClassList) -> Table:
    """It shows no total, which would sway the rater."""
    rows = [
        [entry.attempt.video, entry.attempt.trainee, f"{entry.why.capitalize()}. {entry.reason}"]
        for entry in class_list.to_rate
    ]
    return Table("Rate next", ["Video", "Trainee", "Why"], rows)


def attempts_table(class_list: ClassList, *, in_full: bool = False) -> Table:
    """`in_full` adds each score, what was measured and the comments."""
    dimensions = class_list.rubric.dimensions
    measures = {
        "time": "Time (s)", "pauses": "Pauses", "paused": "Paused (s)",
        "path": "Movement (picture widths)",
    }  # fmt: skip
    columns = ["Trainee", "Date", "Video", "Attempt", "Total", "From", "Low", "High", "Note"]
    if in_full:
        columns += [*dimensions, *measures.values(), "Comments"]
    rows = []
    for attempt in class_list.attempts:
        ends = [None, None] if attempt.low == attempt.high else [attempt.low, attempt.high]
        row: list[Cell] = [
            attempt.trainee, day(attempt), attempt.video, attempt.number, attempt.total,
            source_of(attempt), *ends, attempt.reason or attempt.doubt or "",
        ]  # fmt: skip
        if in_full:
            row += map(attempt.scores.get, dimensions)
            row += [*map(measures_of(attempt).get, measures), " | ".join(attempt.comments)]
        rows.append(row)
    return without_empty_columns(Table("Attempts", columns, rows))


def checked_table(class_list: ClassList) -> Table:
    """Each rating beside the prediction that was made before it."""
    rows: list[list[Cell]] = []
    errors, covered = [], 0
    for attempt in class_list.attempts:
        before, rated = attempt.predicted_before, attempt.total
        if not before or rated is None:
            continue
        if before.total is None or before.low is None or before.high is None:
            outcome = f"declined as {before.status}"
        else:
            is_within = before.low <= rated <= before.high
            errors.append(abs(before.total - rated))
            covered += is_within
            outcome = "within the range" if is_within else "outside the range"
        figures = [rated, before.total, before.low, before.high]
        rows.append([attempt.video, attempt.trainee, *figures, outcome, before.made])
    note = ""
    if errors:
        note = (
            f"Of {counted(len(errors), 'prediction')} since rated, {covered} held the rating "
            f"within the range. They were off by {sum(errors) / len(errors):.1f} points on average."
        )
    columns = ["Video", "Trainee", "Rated", "Predicted", "Low", "High", "Outcome", "Predicted on"]
    return Table("Predicted, then rated", columns, rows, note, digits=1)


def examples_table(peers: Peers) -> Table:
    rows = [[code, one.video, one.trainee, one.total] for code, one in peers.examples.items()]
    note = "The trainees' pages name each example by its code. Ask its owner before you show it."
    return Table("Examples to watch", ["Code", "Video", "Trainee", "Total"], rows, note, digits=1)


def as_json(class_list: ClassList) -> list[dict[str, Any]]:
    listed = {entry.attempt.video: entry for entry in class_list.to_rate}

    def of_attempt(attempt: Attempt) -> dict[str, Any]:
        entry, before = listed.get(attempt.video), attempt.predicted_before
        return {
            **{key: getattr(attempt, key) for key in ("video", "source", "total", "low", "high")},
            "date": attempt.date and attempt.date.date().isoformat(),
            "scores": attempt.scores,
            "reason": attempt.reason,
            "rate_next": entry and {"why": entry.why, "reason": entry.reason},
            "predicted_before": before and asdict(before),
        }

    return [
        {
            "trainee": trainee.name,
            "standing": trainee.standing.status,
            "reason": trainee.standing.reason or None,
            "attempts": list(map(of_attempt, trainee.attempts)),
        }
        for trainee in class_list.trainees
    ]
