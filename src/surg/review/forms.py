"""What the pages send, checked and saved."""

import datetime
import math
import re
from typing import Annotated

import tomlkit
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, FiniteFloat

from surg.errors import SurgError, some
from surg.files import digest, new_file
from surg.review.desk import Desk
from surg.review.entries import FACTS, Row, number_cell
from surg.review.opened import Opened
from surg.review.rater import Rater
from surg.review.trainee_page import trainee_in, unseen
from surg.study import dates, entered, settings
from surg.study.init import has_loose_videos
from surg.study.ratings import MAX_COMMENT
from surg.study.sheets import heading_words, to_number

MOST_DIMENSIONS = 40
_UNPRINTABLE = (
    r"[\x00-\x08\x0b-\x1f\x7f\u200b\u200e\u200f\ufeff]"  # a sheet would not give them back
)


def _printable(text: str) -> str:
    return re.sub(_UNPRINTABLE, " ", text.replace("\r\n", "\n")).strip()


def _one_line(text: str) -> str:
    return " ".join(_printable(text).split())


_Blank = BeforeValidator(lambda value: None if value == "" else value)
Name = Annotated[str, Field(max_length=100), AfterValidator(_one_line)]
Number = Annotated[FiniteFloat | None, _Blank]
Seconds = Annotated[Annotated[float, Field(ge=0, lt=1e6)] | None, _Blank]
Day = Annotated[datetime.date | None, _Blank]


class Unconfirmed(SurgError):
    """It is saved if the form is sent again with these `fields`."""

    def __init__(self, message: str, **fields: str) -> None:
        super().__init__(message)
        self.fields = fields


class WhoForm(BaseModel):
    rater: Name
    hide: bool = False


class SeenForm(BaseModel):
    """The rater asks to see the scores of videos that they have not rated."""

    rater: Name
    trainee: str  # and not the videos, as one of them is known to be well rated

    def save(self, desk: Desk) -> None:
        if found := desk.last_class:
            rater = Rater(desk, desk.opened(), self.rater, hides_names=False)
            videos = unseen(rater, found, trainee_in(found, self.trainee))
            desk.entries.mark_seen(self.rater, videos)


class SetupForm(BaseModel):
    dimensions: str = Field(max_length=4000)
    lowest: FiniteFloat
    highest: FiniteFloat
    total: Number = None

    def save(self, desk: Desk) -> None:
        opened = desk.opened(None)
        if opened.ratings.dimensions:
            raise SurgError("This study has its dimensions already. Reload the page.")
        names = self._names()
        if self.lowest >= self.highest:
            raise SurgError("The lowest score must be below the highest.")
        least, most = self.lowest * len(names), self.highest * len(names)
        if self.total is not None and not least < self.total <= most:
            raise SurgError(f"The pass mark is on the sum, which runs from {least:g} to {most:g}.")
        with desk.entries.changing(opened, names):
            self._write_settings(opened)

    def _names(self) -> list[str]:
        names = list(filter(None, map(_one_line, self.dimensions.splitlines())))
        if not 0 < len(names) <= MOST_DIMENSIONS:
            raise SurgError(f"Name from 1 to {MOST_DIMENSIONS} dimensions, each on its own line.")
        taken = {"", *(heading.replace(" ", "") for heading in (*entered.BEFORE, *entered.AFTER))}
        for name in names:
            key = heading_words(name).replace(" ", "")
            if key in taken or to_number(name) is not None:
                raise SurgError(f"'{name}' is there twice, or cannot head a score. Reword it.")
            taken.add(key)
        return names

    def _write_settings(self, opened: Opened) -> None:
        before, path = opened.study.settings, opened.study.root / settings.FILE_NAME
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        document = tomlkit.parse(text)
        if has_loose_videos(opened.study):
            document["data"] = ["."]
        if (self.lowest, self.highest) != before.ratings.scale:
            document.setdefault("ratings", {})["scale"] = [self.lowest, self.highest]
        if self.total not in (None, before.standard.total):
            document.setdefault("standard", {})["total"] = self.total
        if tomlkit.dumps(document) != text:
            with new_file(path) as draft:
                draft.write_text(tomlkit.dumps(document), encoding="utf-8")


class TraineesForm(BaseModel):
    """A row for each new video. One without a trainee is left for later."""

    video: list[str]
    trainee: list[Name]
    date: list[Day]

    def save(self, desk: Desk) -> None:
        opened = desk.opened(None)
        rows = list(zip(self.video, self.trainee, self.date, strict=False))
        if any(day and not trainee for _, trainee, day in rows):
            raise SurgError("A video with a date needs its trainee too.")
        with desk.entries.changing(opened, opened.ratings.dimensions) as sheet:
            for code, trainee, day in (row for row in rows if row[1]):
                video = opened.video(code)
                if opened.ratings.trainees.get(video.id, trainee) != trainee:
                    raise SurgError(f"{video.id} has been given a trainee since. Reload the page.")
                sheet.set_facts(video, {"trainee": trainee} | ({"date": _iso(day)} if day else {}))


class RatingForm(BaseModel):
    video: str
    rater: Name
    score: list[Number]
    unfinished: bool = False
    # These five are sent only if they were changed, so that a tab cannot undo another's.
    comment: Annotated[str, Field(max_length=MAX_COMMENT), AfterValidator(_printable)] = ""
    start: Seconds = None
    end: Seconds = None
    trainee: Name = ""
    date: Day = None
    # What the page was made from.
    rubric: str
    version: str
    blanks_are_meant: bool = False

    def save(self, desk: Desk) -> None:
        opened = desk.opened(None)
        video, dimensions = opened.video(self.video), opened.ratings.dimensions
        self._check_scores(opened)
        verdict = dict(
            zip(map(heading_words, dimensions), map(number_cell, self.score), strict=True)
        )
        verdict["finished"] = "no" if self.unfinished else "yes"
        if "comment" in self.model_fields_set:
            verdict["comment"] = self.comment
        with desk.entries.changing(opened, dimensions) as sheet:
            rater = Rater(desk, opened, self.rater, hides_names=False)
            before = sheet.by(self.rater).get(video.id)
            if not before and video.id in rater.rated:
                raise SurgError("Your rating sheet has your rating of this video. Change it there.")
            is_same = before is not None and all(before.get(k, "") == v for k, v in verdict.items())
            if version_of(before) != self.version and not is_same:
                raise Unconfirmed(
                    "You have saved another rating of this video since this page was opened. "
                    "Save again to replace it.",
                    version=version_of(before),
                )
            row = sheet.row_for(video, self.rater)
            if not is_same:
                if before and not before.get("first scores"):
                    row["first scores"] = _in_one_cell(before, [*dimensions, "finished", "comment"])
                has_seen = bool(before) or video.id in rater.seen
                row |= verdict | {"rater": self.rater, "saved": _now()}
                row["after seeing scores"] = "yes" if has_seen else "no"
            sheet.set_facts(video, self._facts(opened, video.id))

    def _check_scores(self, opened: Opened) -> None:
        dimensions, (low, high) = opened.ratings.dimensions, opened.ratings.scale
        if not self.rater:
            raise SurgError("Give your name as the rater first.")
        if self.rubric != rubric_of(opened) or len(self.score) != len(dimensions):
            raise SurgError("The study's dimensions or scale have changed. Reload the page.")
        scores = dict(zip(dimensions, self.score, strict=True))
        for name, score in scores.items():
            if score is not None and not low <= score <= high:
                raise SurgError(f"{name}: {score:g} is off the scale, {low:g} to {high:g}.")
        blank = [name for name, score in scores.items() if score is None]
        if self.unfinished or not blank:
            return
        if len(blank) == len(scores):
            raise SurgError("Give a score, or mark the attempt as not finished.")
        if not self.blanks_are_meant:
            message = f"No score for {some(blank)}. Save again to leave that blank."
            raise Unconfirmed(message, blanks_are_meant="true")

    def _facts(self, opened: Opened, video: str) -> Row:
        sent, ratings = self.model_fields_set, opened.ratings
        start, end = ratings.spans.get(video, (None, None))
        start, end = self.start if "start" in sent else start, self.end if "end" in sent else end
        if (start or 0) >= (math.inf if end is None else end):
            raise SurgError("The end mark must come after the start mark.")
        trainee = self.trainee if "trainee" in sent else ratings.trainees.get(video)
        if not trainee and ratings.trainees:
            raise SurgError("Name the trainee, as the study's other videos do.")
        facts = {"start": number_cell(start), "end": number_cell(end), "trainee": self.trainee}
        facts["date"] = _iso(self.date) if self.date else ""
        return {name: cell for name, cell in facts.items() if name in sent}


def rubric_of(opened: Opened) -> str:
    return digest([opened.ratings.dimensions, opened.ratings.scale])


def version_of(row: Row | None) -> str:
    """Of a rater's verdict, which is apart from what anyone may say about the video."""
    return digest({k: v for k, v in (row or {}).items() if v and k not in FACTS})


def _in_one_cell(row: Row, headings: list[str]) -> str:
    cells = {heading: row.get(heading_words(heading)) for heading in headings}
    return ", ".join(f"{heading}: {cell}" for heading, cell in cells.items() if cell)


def _iso(day: datetime.date) -> str:
    if not dates.readings(day.isoformat()):
        raise SurgError(f"Check the year of the date {day}.")
    return day.isoformat()


def _now() -> str:
    return f"{datetime.datetime.now():%Y-%m-%d %H:%M:%S}"
