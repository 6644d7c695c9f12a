"""Choosing a study's rating sheet among its files, and reading it."""

from collections.abc import Iterable
from pathlib import Path

from surg.errors import Problem, SurgError, some
from surg.study import datasets
from surg.study.columns import SETTINGS, find_columns, find_roles
from surg.study.entered import FILE_NAME, read_entered
from surg.study.model import Ratings
from surg.study.names import HEADINGS, VideoNames
from surg.study.ratings import read_ratings
from surg.study.settings import Settings
from surg.study.settings.ratings import RatingsSettings
from surg.study.sheets import NoHeader, Sheet, converted, heading_words, read_sheets
from surg.study.videos import FoundFiles

RatingsRead = tuple[Ratings | None, list[Problem]]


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
    """There are no ratings until there is a score."""
    ratings, problems = load_rows(root, settings, found, cached)
    return ratings if ratings and ratings.targets else None, problems


def load_rows(
    root: Path, settings: Settings, found: FoundFiles, cached: Iterable[str]
) -> RatingsRead:
    """Those of the user's sheet, and those that were entered in `surg review`."""
    entered = root / FILE_NAME
    paths = [path for path in rating_files(root, settings, found.sheets) if path != entered]
    notices = []
    if not paths and (found.sheets or not entered.exists()):
        remedy = (
            f"To use {some([path.name for path in found.sheets])}, set `file` {SETTINGS}."
            if found.sheets
            else "`surg init` writes a blank one, and `surg review` needs none."
        )
        message = f"There is no ratings.xlsx, .csv or .tsv in {root}. {remedy}"
        notices.append(Problem(message, notice=True))
    if not paths and not entered.exists():
        return None, notices
    # A blank sheet is no rival: it stays behind when the filled one is saved as .xlsx.
    filled = [
        path
        for path in paths
        if len(paths) == 1
        or _is_filled(_read(path, VideoNames.of(found, cached), settings.ratings))
    ]
    path, *rivals = converted(filled) or paths[:1] or [entered]
    if rivals:
        remedy = (
            "A study covers one exercise: its data should be one task's folder."
            if all(datasets.reader_of(path.name) for path in filled)
            else f"Keep one, or name it with `file` {SETTINGS}."
        )
        listed = some([str(path) for path in filled])
        return None, [SeveralSheets(f"There are several rating sheets: {listed}. {remedy}")]
    if unread := [str(other) for other in filled if other != path]:
        message = f"Not read, as {path.name} is there too: {some(unread)}."
        notices.append(Problem(f"{message} Keep the one that is up to date.", notice=True))
    own = path if paths else None
    ratings, problems = _read(own, VideoNames.of(found, cached), settings.ratings, root)
    if not _is_filled((ratings, problems)):
        notices.append(Problem(f"{path} has no scores yet.", notice=True))
    elif ratings:
        notices += _unknown_grades(ratings, settings.ratings)
    return ratings, problems + notices


def has_content(path: Path, settings: RatingsSettings) -> bool:
    """Is the sheet more than a list of videos that is still to be filled in?"""
    return _is_filled(_read(path, VideoNames({}), settings))


def blank_columns(path: Path, settings: RatingsSettings) -> list[str]:
    """The headings under which a sheet without scores seems to await them."""
    sheet = rating_sheets(path, settings)[0]
    taken = {*find_roles(sheet, settings).values(), *sheet.columns(*settings.ignore)}
    return [
        heading
        for column, heading in enumerate(sheet.header)
        if heading and column not in taken and not any(row.cells[column] for row in sheet.rows)
    ]


def _is_filled(reading: RatingsRead) -> bool:
    ratings, problems = reading
    return bool(ratings and ratings.targets) or not all(problem.notice for problem in problems)


def _read(
    path: Path | None, names: VideoNames, settings: RatingsSettings, entered_in: Path | None = None
) -> RatingsRead:
    try:
        sheets = _rated_worksheets(path, settings) if path else []
        entered = read_entered(entered_in) if entered_in else None
        ratings, problems = read_ratings(sheets, names, settings, entered)
    except SurgError as error:
        return None, [Problem(str(error))]
    return ratings, problems + names.notices()


def _rated_worksheets(path: Path, settings: RatingsSettings) -> list[Sheet]:
    sheets = rating_sheets(path, settings)
    if len(sheets) == 1 or settings.worksheets:
        return sheets
    rated = [sheet for sheet in sheets if _holds_scores(sheet, settings)]
    if len(rated) > 1:
        listed = ", ".join(f'"{sheet.worksheet}"' for sheet in rated)
        raise SurgError(
            f"{path} has ratings in several worksheets. List those to read {SETTINGS}: "
            f"worksheets = [{listed}] takes each as one rater's."
        )
    return rated or sheets[:1]


def _unknown_grades(ratings: Ratings, settings: RatingsSettings) -> list[Problem]:
    known = set(map(heading_words, ratings.dimensions))
    unknown = [name for name in settings.grades if heading_words(name) not in known]
    message = f"surg.toml describes the grades of {some(unknown)}, but no score has that heading."
    return [Problem(message, notice=True)] if unknown and known else []


def _holds_scores(sheet: Sheet, settings: RatingsSettings) -> bool:
    try:
        return bool(find_columns(sheet, find_roles(sheet, settings), settings).scores)
    except SurgError:  # it lacks a column that the settings name
        return False
