"""The table of `predict --table`. It grows from week to week, and keeps what was typed into it."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

from surg.errors import SurgError, raise_errors
from surg.evaluate.skill.outside import SCORED_VIDEO
from surg.files import digest
from surg.prediction.scores import ScoredVideo
from surg.study.sheets import read_sheet, to_number
from surg.study.tables import write_csv

TOTAL = "sum of scores"  # a study may have a dimension that is called "total"
KEY = "footage"  # tells videos apart, whatever their names
ENDS = ("", " low", " high")

Row = dict[str, object]


def check_table(path: Path, dimensions: Sequence[str]) -> None:
    """Refuse before any work is done."""
    if path.suffix.lower() != ".csv":
        raise SurgError(f"The table is CSV, which Excel opens. Name it {path.stem}.csv.")
    _earlier_rows(path, dimensions)


def add_scores(
    path: Path,
    videos: Sequence[ScoredVideo],
    dimensions: Sequence[str],
    trainee: str | None,
    trim: tuple[float, float] | None,
) -> None:
    """Footage that is scored again has its row brought up to date."""
    rows = _earlier_rows(path, dimensions)
    by_key = {(row.get(KEY), row.get("file")): row for row in rows}
    for video in videos:
        row = _row(video, dimensions, trainee, trim)
        if earlier := by_key.get((row[KEY], row["file"])):
            earlier.update(row)
        else:
            rows.append(row)
    header = list(dict.fromkeys(heading for row in rows for heading in row))
    write_csv(path, header, [[row.get(heading) for heading in header] for row in rows])


def _row(
    video: ScoredVideo,
    dimensions: Sequence[str],
    trainee: str | None,
    trim: tuple[float, float] | None,
) -> Row:
    row: Row = {SCORED_VIDEO: video.video}
    for name, score in {**dict.fromkeys(dimensions), **video.scores, TOTAL: video.total}.items():
        figures = [round(figure, 2) for figure in score] if score else [None] * len(ENDS)
        row |= {f"{name}{end}": figure for end, figure in zip(ENDS, figures, strict=True)}
    return row | {
        "used comments": "yes" if video.setting == "comments" else "no",
        "warnings": " ".join(video.warnings),
        "file": video.file,
        "status": video.status,
        "reason": video.reason,
        "trainee": trainee,
        "scored on": date.today().isoformat(),
        KEY: f"x{digest([video.content, trim])[:10]}",  # Excel takes no such text for a number
    }


def _earlier_rows(path: Path, dimensions: Sequence[str]) -> list[Row]:
    if not path.exists():
        return []
    if SCORED_VIDEO.encode() not in path.read_bytes()[:20]:
        raise SurgError(f"{path} exists and is not a table of predictions. Choose another name.")
    sheet = read_sheet(path, [SCORED_VIDEO])
    raise_errors(sheet.problems)
    if not set(dimensions) <= set(sheet.header):
        raise SurgError(f"{path} holds other scores than this model's. Choose another name.")
    if len(set(sheet.header)) < len(sheet.header):
        raise SurgError(f"{path} cannot be added to. Give each column a heading of its own.")
    figures = {f"{name}{end}" for name in [*dimensions, TOTAL] for end in ENDS}

    def value(heading: str, cell: str) -> object:
        """Excel may have saved the figures with decimal commas."""
        number = to_number(cell) if heading in figures else None
        return cell if number is None else number

    return [
        {title: value(title, cell) for title, cell in zip(sheet.header, row.cells, strict=True)}
        for row in sheet.rows
    ]
