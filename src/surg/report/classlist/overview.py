"""The whole class at a glance, as a page and in the terminal. It is for the educator alone."""

from dataclasses import replace

from surg.classlist.peers import Peers
from surg.classlist.records import Attempt, ClassList
from surg.report.classlist import tables
from surg.report.formats import for_terminal, wrapped
from surg.report.page import render
from surg.report.parts import Callout, Section
from surg.report.tables import Table

SHOWN = 6  # of each trainee's latest attempts, in the terminal
MARKS = {"unfinished": "x", "unlike": "?", None: "-"}
KEY = "~ predicted, x unfinished, ? unlike the rated videos, - not scored yet."


def class_page(class_list: ClassList, peers: Peers, title: str) -> str:
    return render(title, class_sections(class_list, peers), class_list.note, contents=False)


def who_is_ready(class_list: ClassList) -> Section:
    headline, _, remedy = tables.headline(class_list).partition(". ")
    opening = Callout(headline, [f"{tables.standard_in_words(class_list.rubric)} {remedy}"])
    trainees = tables.trainees_table(class_list)
    trainees = replace(trainees, note=" ".join(tables.cautions(class_list)))
    return Section("Who is ready", [opening, trainees])


def class_sections(class_list: ClassList, peers: Peers) -> list[Section]:
    details = {
        "What to rate next": tables.to_rate_table(class_list),
        "How the predictions held up": tables.checked_table(class_list),
        "Every attempt": tables.attempts_table(class_list),
        "For feedback": tables.examples_table(peers),
    }
    sections = [who_is_ready(class_list)]
    sections += [Section(heading, [table]) for heading, table in details.items() if table.rows]
    return sections


def for_the_terminal(class_list: ClassList, width: int) -> str:
    rows = []
    for trainee in class_list.trainees:
        totals = [_briefly(attempt) for attempt in trainee.attempts[-SHOWN:]]
        earlier = ["..."] if len(trainee.attempts) > SHOWN else []
        standing = tables.STANDINGS.get(trainee.standing.status or "", "")
        rows.append(
            [trainee.name, standing, tables.day(trainee.attempts[-1]), " ".join(earlier + totals)]
        )
    columns = ["Trainee", "Standing", "Latest", "Totals, in order"]
    all_rated = all(attempt.source == "rated" for attempt in class_list.attempts)
    note = f"{'' if all_rated else KEY} {tables.standard_in_words(class_list.rubric)}".strip()
    trainees = tables.without_empty_columns(Table(tables.headline(class_list), columns, rows, note))
    paragraphs = [for_terminal(trainees, width)]
    if class_list.to_rate:
        lines = [
            wrapped(f"{place}. {video} ({trainee}): {why}", width)
            for place, (video, trainee, why) in enumerate(tables.to_rate_table(class_list).rows, 1)
        ]
        paragraphs.append("\n".join(["Rate next:", *lines]))
    remarks = " ".join(
        [tables.checked_table(class_list).note, *tables.cautions(class_list)]
    ).strip()
    return "\n\n".join(filter(None, [*paragraphs, wrapped(remarks, width)]))


def _briefly(attempt: Attempt) -> str:
    if attempt.total is None:
        return MARKS[attempt.source]
    return "~" * (attempt.source == "predicted") + tables.points(attempt.total)
