"""What each column of a rating sheet holds."""

import re
from collections import Counter
from dataclasses import dataclass, field

from surg.errors import Problem, SurgError
from surg.study import datasets
from surg.study.names import HEADINGS
from surg.study.settings.ratings import RatingsSettings
from surg.study.sheets import Sheet, heading_words, to_number

BLANKS = {
    "",
    "-",
    "--",
    "\N{EN DASH}",
    "\N{EM DASH}",
    ".",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "nan",
    "null",
}
SETTINGS = "under [ratings] in surg.toml"


def _person_headings(*words: str) -> tuple[str, ...]:
    ends = ("", " id", " code", " name", " number", " no", " initials")
    return tuple(word + end for word in words for end in ends)


def _time_headings(word: str) -> tuple[str, ...]:
    return tuple(word + unit for unit in ("", " s", " sec", " seconds", " m ss", " mm ss"))


# The likeliest heading comes first.
ROLES = {
    "video": HEADINGS,
    "trainee": _person_headings(
        "trainee", "student", "participant", "resident", "learner", "candidate", "subject",
        "operator", "surgeon",
    ),
    "attempt": ("attempt", "attempt number", "attempt no", "repetition"),
    "rater": _person_headings(
        "rater", "assessor", "evaluator", "examiner", "reviewer", "grader", "investigator",
        "annotator", "judge",
    ),
    "comment": (
        "comment", "comments", "feedback", "remarks", "remark", "free text",
        "rater comment", "rater comments",
    ),
    "split": ("split",),
    "date": ("date", "attempt date", "date of attempt", "session date", "recording date", "datum"),
    "finished": ("finished", "completed"),
    "start": _time_headings("start"),
    "end": _time_headings("end"),
}  # fmt: skip
TOTALS = {"total", "totals", "sum", "mean", "average", "avg", "median", "sd", "stdev"}
# Facts about a recording may well be small numbers. They show by a word, or by the whole heading.
_FACT_WORDS = {
    *("date", "timestamp", "group", "cohort", "year", "years", "pgy", "age", "id", "duration"),
    *("seconds", "sec", "secs", "minutes", "mins", "count", "number", "unnamed", "semester"),
}
_FACTS = {
    *("no", "nr", "n", "row", "index", "order", "case", "trial", "take", "session", "round", "day"),
    *("week", "month", "site", "centre", "center", "hospital", "station", "room", "camera", "arm"),
    *("batch", "class", "team", "level", "training level", "experience", "sex", "gender", "fold"),
    *("task", "exercise", "time s", "time min", "length", "version", "start time", "end time"),
    *(heading for headings in ROLES.values() for heading in headings),
}
_MISTYPED_SCORE = re.compile(r"\d{1,2} ?[-\u2013/] ?\d{1,2}|\d ?[-\u2013=:(] ?[^\W\d].*|\d[+?*-]")


@dataclass
class Columns:
    roles: dict[str, int] = field(default_factory=dict)
    scores: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def find_roles(sheet: Sheet, settings: RatingsSettings) -> dict[str, int]:
    """The column of the video, the trainee and so on, for those that the sheet has."""
    named = {role: getattr(settings, role) for role in ROLES}
    roles = {role: _named_by_setting(sheet, name, role) for role, name in named.items() if name}
    taken = {*roles.values(), *sheet.columns(*settings.ignore, *settings.scores)}
    usual = dict(ROLES)
    if known := datasets.known_columns(sheet):
        usual |= {role: (heading,) for role, heading in known.headings.items()}
    for role, headings in usual.items():
        if role in roles:
            continue
        for heading in headings:
            if set(sheet.columns(heading)) - taken:
                roles[role] = sheet.required_column(heading)
                break
    if "video" not in roles:
        raise SurgError(f"{sheet.source} has no video column. Name it with `video` {SETTINGS}.")
    return roles


def find_columns(sheet: Sheet, roles: dict[str, int], settings: RatingsSettings) -> Columns:
    """Add the score columns to `roles`, and say what was left out or cannot be decided."""
    columns = Columns(roles)
    if settings.scores:
        columns.scores = [
            _named_by_setting(sheet, name, "scores") for name in dict.fromkeys(settings.scores)
        ]
    elif known := datasets.known_columns(sheet):
        ignored = sheet.columns(*settings.ignore)
        columns.scores = [column for column in known.scores if column not in ignored]
    else:
        _infer_scores(sheet, columns, settings)
        return columns
    if unused := sheet.unused({*roles.values(), *columns.scores, *sheet.columns(*settings.ignore)}):
        message = f"{sheet.source}: not used: {', '.join(unused)}."
        columns.problems.append(Problem(message, notice=True))
    return columns


def _named_by_setting(sheet: Sheet, heading: str, setting: str) -> int:
    return sheet.required_column(heading, remedy=f"Add it, or mend `{setting}` {SETTINGS}.")


def _infer_scores(sheet: Sheet, columns: Columns, settings: RatingsSettings) -> None:
    low, high = settings.scale
    taken = {*columns.roles.values(), *sheet.columns(*settings.ignore)}
    kinds = {
        column: _kind(heading, [row.cells[column] for row in sheet.rows], low, high)
        for column, heading in enumerate(sheet.header)
        if column not in taken
    }
    # A sheet that holds nothing but means holds each rater's mean.
    wanted = "score" if "score" in kinds.values() else "total"
    likely = [column for column, kind in kinds.items() if kind == wanted]
    for column, kind in kinds.items():
        if kind in (wanted, "unsure") and _is_sum(sheet, column, likely, high):
            kinds[column] = "other"
        elif kind == wanted:
            columns.scores.append(sheet.required_column(sheet.header[column]))
        elif kind == "unsure":
            columns.problems.append(_undecided(sheet, column, low, high))
    to_fill_in = [column for column in kinds if kinds[column] == "blank" and sheet.header[column]]
    unused = [column for column in kinds if kinds[column] in ("other", "total")]
    if likely:
        unused = sorted(unused + to_fill_in)
    if left_out := [sheet.label(column) for column in unused if column not in columns.scores]:
        message = (
            f"{sheet.source}: not taken as scores from {low:g} to {high:g}: {', '.join(left_out)}. "
            f"To change that, set `scores` or `scale` {SETTINGS}."
        )
        has_numbers = any(to_number(row.cells[column]) for column in unused for row in sheet.rows)
        scores_missed = has_numbers and not columns.scores and not to_fill_in
        columns.problems.append(Problem(message, notice=not scores_missed))


def _undecided(sheet: Sheet, column: int, low: float, high: float) -> Problem:
    if sheet.header[column]:
        cause = (
            f"few of its cells are numbers from {low:g} to {high:g}. Mend them or set `scale`, "
            "or list the column in `scores` or in `ignore`,"
        )
    else:
        cause = "it has no heading. Give it one, or list the score columns in `scores`"
    place = f"{sheet.source}, column {sheet.label(column)}"
    return Problem(f"{place} may hold scores, but {cause} {SETTINGS}.")


def _kind(heading: str, cells: list[str], low: float, high: float) -> str:
    """Is the column "blank", a "score", a "total" on the scale, "other", or are we "unsure"?"""
    filled = [cell for cell in cells if cell.lower() not in BLANKS]
    if not filled:
        return "blank"
    numbers = [number for number in map(to_number, filled) if number is not None]
    words = heading_words(heading).split()
    names_a_fact = bool(_FACT_WORDS.intersection(words)) or " ".join(words) in _FACTS
    is_serial = numbers in (list(range(len(cells))), list(range(1, len(cells) + 1)))
    counts_rows = is_serial and (not words or len(cells) > high - low + 1)
    is_yes_or_no = low > 0 and set(numbers) in ({0}, {0, 1})
    if names_a_fact or counts_rows or is_yes_or_no:
        return "other"
    mistyped = sum(n for cell, n in Counter(filled).items() if _MISTYPED_SCORE.fullmatch(cell))
    fitting = mistyped + sum(low <= number <= high for number in numbers)
    mostly_fits = fitting >= len(filled) / 2
    if TOTALS.intersection(words):
        return "total" if mostly_fits else "other"
    if mostly_fits:
        return "score" if words else "unsure"
    near = sum(low - 1 <= number <= 2 * high for number in numbers)
    return "unsure" if words and max(near, fitting) >= len(filled) / 4 else "other"


def _is_sum(sheet: Sheet, column: int, scores: list[int], high: float) -> bool:
    """A total under any heading: it passes the scale's end and adds up the scores in most rows."""
    rows = sheet.rows[:200]
    totals = [to_number(row.cells[column]) or 0 for row in rows]
    others = [other for other in scores if other != column]
    if len(others) < 2 or max(totals) <= high:
        return False
    sums = [sum(to_number(row.cells[other]) or 0 for other in others) for row in rows]
    agreeing = sum(abs(total - added) < 0.01 for total, added in zip(totals, sums, strict=True))
    return agreeing > len(rows) / 2
