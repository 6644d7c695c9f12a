"""What each column of a rating sheet holds."""

import re
from dataclasses import dataclass, field

from surg.errors import Problem, SurgError
from surg.study.names import HEADINGS
from surg.study.settings.ratings import RatingsSettings
from surg.study.tables import Table, plain, to_number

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


def _people(*words: str) -> tuple[str, ...]:
    ends = ("", " id", " code", " name", " number", " no", " initials")
    return tuple(word + end for word in words for end in ends)


# The likeliest heading comes first.
ROLES = {
    "video": HEADINGS,
    "trainee": _people(
        "trainee", "student", "participant", "resident", "learner", "candidate", "subject",
        "operator", "surgeon",
    ),
    "attempt": ("attempt", "attempt number", "attempt no", "repetition"),
    "rater": _people(
        "rater", "assessor", "evaluator", "examiner", "reviewer", "grader", "investigator",
        "annotator", "judge",
    ),
    "comment": (
        "comment", "comments", "feedback", "remarks", "remark", "free text",
        "rater comment", "rater comments",
    ),
    "split": ("split",),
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
    *("task", "exercise", "time s", "time min", "length", "version"),
    *(heading for headings in ROLES.values() for heading in headings),
}
_MISTYPED_SCORE = re.compile(r"\d{1,2} ?[-\u2013/] ?\d{1,2}|\d ?[-\u2013=:(] ?[^\W\d].*|\d[+?*-]")


@dataclass
class Columns:
    roles: dict[str, int] = field(default_factory=dict)
    scores: list[int] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def find_roles(table: Table, settings: RatingsSettings) -> dict[str, int]:
    """The column of the video, the trainee and so on, for those that the sheet has."""
    named = {role: getattr(settings, role) for role in ROLES}
    roles = {role: _named(table, name, role) for role, name in named.items() if name}
    taken = {*roles.values(), *table.columns(*settings.ignore, *settings.scores)}
    for role, headings in ROLES.items():
        if role == "attempt" and _is_aixsuture(table):
            headings = ("time",)
        for heading in headings if role not in roles else ():
            if set(table.columns(heading)) - taken:
                roles[role] = _named(table, heading, role)
                break
    if "video" not in roles:
        raise SurgError(f"{table.source} has no video column. Name it with `video` {SETTINGS}.")
    return roles


def find_columns(table: Table, roles: dict[str, int], settings: RatingsSettings) -> Columns:
    """Add the score columns to `roles`, and say what was left out or cannot be decided."""
    columns = Columns(roles)
    if settings.scores:
        columns.scores = [_named(table, name, "scores") for name in dict.fromkeys(settings.scores)]
    elif _is_aixsuture(table):
        ignored = table.columns(*settings.ignore)
        columns.scores = [column for column in _osats(table) if column not in ignored]
    else:
        _infer_scores(table, columns, settings)
    return columns


def _named(table: Table, heading: str, setting: str) -> int:
    found = table.columns(heading)
    if not found:
        raise SurgError(
            f"{table.source} has no column '{heading}', which `{setting}` {SETTINGS} names. "
            f"Its columns are: {', '.join(filter(None, table.header))}."
        )
    if len(found) > 1:
        twins = " and ".join(map(table.label, found))
        raise SurgError(f"{table.source}: columns {twins} have the same heading. Rename one.")
    return found[0]


def _osats(table: Table) -> list[int]:
    return [column for column, name in enumerate(table.header) if plain(name).startswith("osats ")]


def _is_aixsuture(table: Table) -> bool:
    """Its count of sutures can pass for a score, and its TIME is PRE or POST training."""
    return bool(_osats(table) and table.columns("sutures") and table.columns("student"))


def _infer_scores(table: Table, columns: Columns, settings: RatingsSettings) -> None:
    low, high = settings.scale
    taken = {*columns.roles.values(), *table.columns(*settings.ignore)}
    verdicts = {
        column: _judge(name, [row.cells[column] for row in table.rows], low, high)
        for column, name in enumerate(table.header)
        if column not in taken
    }
    # A sheet that holds nothing but means holds each rater's mean.
    wanted = "score" if "score" in verdicts.values() else "total"
    likely = [column for column, verdict in verdicts.items() if verdict == wanted]
    for column, verdict in verdicts.items():
        if verdict in (wanted, "unsure") and _is_sum(table, column, likely, high):
            verdicts[column] = "other"
        elif verdict == wanted:
            columns.scores.append(_named(table, table.header[column], "scores"))
        elif verdict == "unsure":
            cause = (
                f"few of its cells are numbers from {low:g} to {high:g}. Mend them or set `scale`, "
                "or list the column in `scores` or in `ignore`,"
                if table.header[column]
                else "it has no heading. Give it one, or list the score columns in `scores`"
            )
            message = f"{table.source}, column {table.label(column)} may hold scores, but {cause}"
            columns.problems.append(Problem(f"{message} {SETTINGS}."))
    unused = [
        column
        for column, verdict in verdicts.items()
        if verdict in ("other", "total") or (verdict == "blank" and likely and table.header[column])
    ]
    if left_out := ", ".join(table.label(c) for c in unused if c not in columns.scores):
        message = (
            f"{table.source}: not taken as scores from {low:g} to {high:g}: {left_out}. "
            f"To change that, set `scores` or `scale` {SETTINGS}."
        )
        rated = any(to_number(row.cells[column]) for column in unused for row in table.rows)
        blank = any(table.header[c] for c in verdicts if verdicts[c] == "blank")  # to be filled in
        columns.problems.append(Problem(message, bool(columns.scores) or blank or not rated))


def _judge(heading: str, cells: list[str], low: float, high: float) -> str:
    """Is the column "blank", a "score", a "total" on the scale, "other", or are we "unsure"?"""
    filled = [cell for cell in cells if cell.lower() not in BLANKS]
    if not filled:
        return "blank"
    values = {cell: to_number(cell) for cell in set(filled)}
    numbers = [value for cell in filled if (value := values[cell]) is not None]
    mistyped = {cell for cell in values if _MISTYPED_SCORE.fullmatch(cell)}
    fitting = sum(low <= value <= high for value in numbers) + sum(c in mistyped for c in filled)
    words = plain(heading).split()
    counts_rows = numbers in ([*range(len(cells))], [*range(1, len(cells) + 1)])
    if (
        _FACT_WORDS.intersection(words)
        or " ".join(words) in _FACTS
        or (counts_rows and (not words or len(cells) > high - low + 1))
        or (low > 0 and {*numbers} <= {0, 1} and 0 in numbers)  # yes or no
    ):
        return "other"
    mostly = 2 * fitting >= len(filled)
    if TOTALS.intersection(words):
        return "total" if mostly else "other"
    if mostly:
        return "score" if words else "unsure"
    near = sum(low - 1 <= value <= 2 * high for value in numbers)
    return "unsure" if words and 4 * max(near, fitting) >= len(filled) else "other"


def _is_sum(table: Table, column: int, scores: list[int], high: float) -> bool:
    """A total under any heading: it passes the scale's end and adds up the scores in most rows."""
    totals = {n: to_number(row.cells[column]) or 0 for n, row in enumerate(table.rows[:200])}
    others = [other for other in scores if other != column]
    if len(others) < 2 or max(totals.values()) <= high:
        return False
    agreeing = sum(
        abs(total - sum(to_number(table.rows[n].cells[other]) or 0 for other in others)) < 0.01
        for n, total in totals.items()
    )
    return 2 * agreeing > len(totals)
