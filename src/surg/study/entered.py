"""The layout of the sheet that holds what is entered in `surg review`."""

from pathlib import Path

from surg.errors import SurgError
from surg.study.settings.ratings import RatingsSettings
from surg.study.sheets import Sheet, heading_words, read_sheet

FILE_NAME = "surg-review.csv"
# The scores stand between these two groups of columns.
BEFORE = ("video", "trainee", "date", "finished", "start", "end", "rater")
AFTER = ("comment", "saved", "after seeing scores", "first scores")


def read_entered(root: Path) -> Sheet | None:
    path = root / FILE_NAME
    return read_sheet(path, ["video"]) if path.exists() else None


def score_headings(sheet: Sheet) -> list[str]:
    rater, comment = (sheet.required_column(heading) for heading in ("rater", "comment"))
    if comment < rater:
        raise SurgError(
            f"{sheet.source}: the scores must stand after the column 'rater' and before 'comment'. "
            "Move the columns back."
        )
    between = sheet.header[rater + 1 : comment]
    return [heading for heading in between if heading_words(heading) not in ("", *BEFORE, *AFTER)]


def settings_for(sheet: Sheet, study: RatingsSettings) -> RatingsSettings:
    """How to read it. Of the study's settings, the headings are about the user's own sheet."""
    chosen = set(sheet.columns(*study.scores or sheet.header)) - set(sheet.columns(*study.ignore))
    headings = score_headings(sheet)
    scores = [heading for heading in headings if sheet.header.index(heading) in chosen]
    ignore = [*AFTER[1:], *(heading for heading in headings if heading not in scores)]
    return RatingsSettings(
        scale=study.scale, date_order=study.date_order, scores=scores, ignore=ignore
    )
