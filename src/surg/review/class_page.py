"""The first screen: who is ready, what to rate, and the new videos."""

from dataclasses import replace
from typing import Any

from markupsafe import Markup

from surg.classlist.peers import is_behind
from surg.report.classlist import tables
from surg.report.classlist.overview import who_is_ready
from surg.report.formats import counted
from surg.report.parts import Block, Section
from surg.report.tables import Table
from surg.review.desk import Class
from surg.review.opened import code_of
from surg.review.rater import Rater
from surg.text import natural_key

NEXT_SHOWN = 10  # videos, unless more are worth rating
NEW_SHOWN = 30
DISPUTED = "Its two raters disagree, and a third rating settles it."
BEHIND = Markup(
    "<strong>Falling behind:</strong> {}. "
    "Their latest rating is in the class's lowest quarter at that attempt."
)


def link(page: str, name: str, text: str = "") -> Markup:
    return Markup('<a href="{}?id={}">{}</a>').format(page, code_of(name), text or name)


def class_page(rater: Rater, the_class: Class | None) -> dict[str, Any]:
    opened = rater.opened
    named = {video for video, row in rater.desk.entries.read(opened).rows if row.get("trainee")}
    new = sorted(opened.videos.keys() - opened.ratings.trainees.keys() - named, key=natural_key)
    new.sort(key=lambda video: video not in opened.ratings.targets)  # these hold up the class
    to_rate = rater.to_rate()
    return {
        "ready": the_class and _ready(rater, the_class),
        "to_rate": _next_table(rater, the_class, to_rate),
        "first": code_of(to_rate[0]) if to_rate else None,
        "new": new[:NEW_SHOWN],
        "more_new": len(new[NEW_SHOWN:]),
    }


def _ready(rater: Rater, the_class: Class) -> Section:
    section = who_is_ready(rater.view_of(the_class.class_list))
    opening, table = section.blocks
    assert isinstance(table, Table)
    rows = [[link("trainee", str(row[0])), *row[1:]] for row in table.rows]
    hidden = "A total is left out until you have rated that video or asked to see its scores."
    is_blind = any(map(rater.must_not_see, the_class.class_list.attempts))
    blocks: list[Block] = [opening]
    trainees = the_class.class_list.trainees
    if behind := [one.name for one in trainees if is_behind(one, the_class.peers)]:
        names = Markup(", ").join(link("trainee", name) for name in behind)
        blocks.append(BEHIND.format(names))
    note = f"{hidden * is_blind} {table.note}".strip()
    columns = ["Latest" if name == "From" else name for name in table.columns]  # it may stand alone
    return replace(section, blocks=[*blocks, Table(table.title, columns, rows, note, table.digits)])


def _next_table(rater: Rater, the_class: Class | None, to_rate: list[str]) -> Table:
    reasons = {
        # How far apart the raters are can give their scores away.
        one.attempt.video: DISPUTED if one.why == "raters disagree" else one.reason
        for one in (the_class.class_list.to_rate if the_class else ())
        if one.attempt.video in to_rate
    }
    shown = to_rate[: max(NEXT_SHOWN, len(reasons))]
    note = f"You have {counted(len(to_rate), 'video')} left that you could rate."
    return videos_table(rater, "Rate next", shown, reasons, note)


def videos_table(
    rater: Rater, title: str, videos: list[str], reasons: dict[str, str], note: str = ""
) -> Table:
    ratings = rater.opened.ratings

    def state(video: str) -> str:
        if video in rater.rated:
            return "You have rated it."
        if video in ratings.targets or video in ratings.unfinished:
            return "Someone else has rated it."
        return "Nobody has rated it."

    rows = [
        [
            link("rate", video, rater.title_of(video)),
            "" if rater.hides_names else ratings.trainees.get(video, ""),
            reasons.get(video) or state(video),
        ]
        for video in videos
    ]
    return tables.without_empty_columns(Table(title, ["Video", "Trainee", "Note"], rows, note))
