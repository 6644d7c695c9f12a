"""Choosing a study's rating sheet among its files, and reading it."""

from collections.abc import Iterable
from pathlib import Path

from surg.errors import Problem, SurgError, some
from surg.study import datasets
from surg.study.columns import SETTINGS, find_columns, find_roles
from surg.study.model import Ratings
from surg.study.names import HEADINGS, VideoNames
from surg.study.ratings import read_ratings
from surg.study.settings import Settings
from surg.study.settings.ratings import RatingsSettings
from surg.study.sheets import NoHeader, Sheet, converted, read_sheets
from surg.study.videos import FoundFiles

RatingsRead = tuple[Ratings | None, list[Problem]]  # None: there is no score yet


class SeveralSheets(Problem):
    """More than one file could be the rating sheet."""


def rating_files(root: Path, settings: Settings, files: Iterable[Path]) -> list[Path]:
    """The sheet in the settings, or else those named by convention or by a public dataset."""
    if settings.ratings.file:
        return [root / settings.ratings.file.expanduser()]
    listed = {root / location.expanduser() for location in settings.data}
    return [
        path
        for path in files
        if path in listed or path.stem.lower() == "ratings" or datasets.rated_in(path.name)
    ]


def rating_sheets(path: Path, settings: RatingsSettings) -> list[Sheet]:
    if read := datasets.reader_of(path.name):
        return [read(path)]
    keys = [settings.video] if settings.video else HEADINGS
    try:
        return read_sheets(path, keys, worksheets=settings.worksheets, encoding=settings.encoding)
    except NoHeader as error:
        raise NoHeader(f"{error} Rename it, or give its heading as `video` {SETTINGS}.") from None


def load_ratings(
    root: Path, settings: Settings, found: FoundFiles, cached: Iterable[str]
) -> RatingsRead:
    paths = rating_files(root, settings, found.sheets)
    if not paths:
        remedy = (
            f"To use {some([path.name for path in found.sheets])}, set `file` {SETTINGS}."
            if found.sheets
            else "`surg init` writes a blank one."
        )
        message = f"There is no ratings.xlsx, .csv or .tsv in {root}. {remedy}"
        return None, [Problem(message, notice=True)]
    readings = {path: _read(path, VideoNames.of(found, cached), settings.ratings) for path in paths}
    # A blank sheet is no rival: it stays behind when the filled one is saved as .xlsx.
    filled = {path: reading for path, reading in readings.items() if _is_filled(reading)}
    if not filled:
        notice = Problem(f"{paths[0]} has no scores yet.", notice=True)
        _, problems = readings[paths[0]]
        return None, [*problems, notice]
    path, *rivals = converted(list(filled))
    if rivals:
        remedy = (
            "A study covers one exercise: its data should be one task's folder."
            if all(datasets.reader_of(path.name) for path in filled)
            else f"Keep one, or name it with `file` {SETTINGS}."
        )
        listed = some([str(path) for path in filled])
        return None, [SeveralSheets(f"There are several rating sheets: {listed}. {remedy}")]
    ratings, problems = filled.pop(path)
    if filled:
        message = f"Not read, as {path.name} is there too: {some([str(path) for path in filled])}."
        problems.append(Problem(f"{message} Keep the one that is up to date.", notice=True))
    return ratings, problems


def has_content(path: Path, settings: RatingsSettings) -> bool:
    """Is the sheet more than a list of videos that is still to be filled in?"""
    return _is_filled(_read(path, VideoNames({}), settings))


def _is_filled(reading: RatingsRead) -> bool:
    ratings, problems = reading
    return ratings is not None or not all(problem.notice for problem in problems)


def _read(path: Path, names: VideoNames, settings: RatingsSettings) -> RatingsRead:
    try:
        sheets = rating_sheets(path, settings)
        if len(sheets) > 1 and not settings.worksheets:
            rated = [sheet for sheet in sheets if _holds_scores(sheet, settings)]
            if len(rated) > 1:
                listed = ", ".join(f'"{sheet.worksheet}"' for sheet in rated)
                raise SurgError(
                    f"{path} has ratings in several worksheets. List those to read {SETTINGS}: "
                    f"worksheets = [{listed}] takes each as one rater's."
                )
            sheets = rated or sheets[:1]
        ratings, problems = read_ratings(sheets, names, settings)
    except SurgError as error:
        return None, [Problem(str(error))]
    return ratings, problems + names.notices()


def _holds_scores(sheet: Sheet, settings: RatingsSettings) -> bool:
    try:
        return bool(find_columns(sheet, find_roles(sheet, settings), settings).scores)
    except SurgError:  # it lacks a column that the settings name
        return False
