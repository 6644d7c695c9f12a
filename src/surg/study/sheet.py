"""Choosing a study's rating sheet among its files, and reading it."""

import re
from collections.abc import Iterable
from pathlib import Path

from surg.errors import Problem, SurgError, some
from surg.study import jigsaws
from surg.study.columns import SETTINGS, find_columns, find_roles
from surg.study.model import Ratings
from surg.study.names import HEADINGS, VideoNames
from surg.study.ratings import read_ratings
from surg.study.settings import Settings
from surg.study.settings.ratings import RatingsSettings
from surg.study.tables import NoHeader, Table, read_tables
from surg.study.videos import OTHER_SHEET_SUFFIXES, Found

Reading = tuple[Ratings | None, list[Problem]]


class SeveralSheets(Problem):
    """More than one file could be the rating sheet."""


def candidates(root: Path, settings: Settings, sheets: Iterable[Path]) -> list[Path]:
    """The sheet in the settings, or else those named by convention or by a public dataset."""
    if settings.ratings.file:
        return [root / settings.ratings.file.expanduser()]
    listed = {root / location.expanduser() for location in settings.data}
    paths = [
        path
        for path in sheets
        if path in listed
        or re.fullmatch("ratings|osats(_miccai.*)?", path.stem, re.IGNORECASE)
        or jigsaws.is_meta_file(path)
    ]
    # The original of a sheet that was converted as asked may stay beside it.
    return [path for path in paths if path.suffix.lower() not in OTHER_SHEET_SUFFIXES] or paths


def rating_tables(path: Path, settings: RatingsSettings) -> list[Table]:
    if jigsaws.is_meta_file(path):
        return [jigsaws.read_meta_file(path)]
    keys = [settings.video] if settings.video else HEADINGS
    try:
        return read_tables(path, keys, worksheets=settings.worksheets, encoding=settings.encoding)
    except NoHeader as error:
        raise NoHeader(f"{error} Rename it, or give its heading as `video` {SETTINGS}.") from None


def load_ratings(root: Path, settings: Settings, found: Found, cached: Iterable[str]) -> Reading:
    paths = candidates(root, settings, found.sheets)
    if not paths:
        remedy = (
            f"To use {some([path.name for path in found.sheets])}, set `file` {SETTINGS}."
            if found.sheets
            else "`surg init` writes a blank one."
        )
        message = f"There is no ratings.xlsx, .csv or .tsv in {root}. {remedy}"
        return None, [Problem(message, notice=True)]
    readings = {
        path: _read(path, VideoNames(found.videos, cached), settings.ratings) for path in paths
    }
    # A blank sheet is no rival: it stays behind when the filled one is saved as .xlsx.
    filled = {path: reading for path, reading in readings.items() if _is_filled(reading)}
    if not filled:
        notice = Problem(f"{paths[0]} has no scores yet.", notice=True)
        return None, [*readings[paths[0]][1], notice]
    if len(filled) > 1:
        remedy = (
            "A study covers one exercise: its data should be one task's folder."
            if all(map(jigsaws.is_meta_file, filled))
            else f"Keep one, or name it with `file` {SETTINGS}."
        )
        listed = some([str(path) for path in filled])
        return None, [SeveralSheets(f"There are several rating sheets: {listed}. {remedy}")]
    return next(iter(filled.values()))


def has_content(path: Path, settings: RatingsSettings) -> bool:
    """Is the sheet more than a list of videos that is still to be filled in?"""
    return _is_filled(_read(path, VideoNames({}), settings))


def _is_filled(reading: Reading) -> bool:
    return reading[0] is not None or not all(problem.notice for problem in reading[1])


def _read(path: Path, names: VideoNames, settings: RatingsSettings) -> Reading:
    try:
        tables = rating_tables(path, settings)
        if len(tables) > 1 and not settings.worksheets:
            rated = [table for table in tables if _holds_scores(table, settings)]
            if len(rated) > 1:
                listed = ", ".join(f'"{table.worksheet}"' for table in rated)
                raise SurgError(
                    f"{path} has ratings in several worksheets. List those to read {SETTINGS}: "
                    f"worksheets = [{listed}] takes each as one rater's."
                )
            tables = rated or tables[:1]
        ratings, problems = read_ratings(tables, names, settings)
    except SurgError as error:
        return None, [Problem(str(error))]
    return ratings, problems + names.notices()


def _holds_scores(table: Table, settings: RatingsSettings) -> bool:
    try:
        return bool(find_columns(table, find_roles(table, settings), settings).scores)
    except SurgError:  # it lacks a column that the settings name
        return False
