"""`surg init`: recognise the data, and write surg.toml and, if there is none, a blank sheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from surg.errors import Problem, SurgError, raise_errors
from surg.files import new_file
from surg.study import jigsaws, workflow
from surg.study.model import Study
from surg.study.opening import absolute, read_study
from surg.study.settings import FILE_NAME, Settings, load_settings
from surg.study.sheet import SeveralSheets, candidates, has_content, rating_tables
from surg.study.summary import describe
from surg.study.tables import SUFFIXES, write_csv
from surg.study.videos import VIDEO_SUFFIXES, Found, find_files

BLANK_SHEET = "ratings.csv"
BLANK_DIMENSIONS = (
    "Respect for Tissue",
    "Time and Motion",
    "Instrument Handling",
    "Flow of Operation",
    "Knowledge of Instruments",
    "Overall Score",
)
_OPENING = "# This study's settings. Each has a default; surg's docs/settings.md lists them.\n"


@dataclass(frozen=True)
class Initialised:
    study: Study
    steps: list[str]

    @property
    def problems(self) -> list[Problem]:
        """Notices only: the study is set up, and its faults are for `check` to list."""
        return [problem for problem in self.study.problems if problem.notice]

    def __str__(self) -> str:
        if errors := len(self.study.problems) - len(self.problems):
            then = f"surg check, which lists the errors to mend ({errors})"
        elif self.study.videos:
            then = "surg check, then surg run"
        else:
            then = f"put videos in {self.study.root / 'videos'} and run surg init again"
        return "\n".join([*describe(self.study), *self.steps, f"Next: {then}"])


def init_study(folder: str | Path = ".", data: Sequence[str | Path] = ()) -> Initialised:
    """Make `folder` a study of `data`, or of what it holds. It only ever adds to what is there."""
    root = absolute(folder)
    before = load_settings(root)
    places = list(dict.fromkeys(map(absolute, data)))
    for place in places:
        _require_data(place)
    root.mkdir(parents=True, exist_ok=True)
    path = root / FILE_NAME
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else _OPENING)

    def as_written() -> Study:
        return read_study(root, Settings.model_validate(document.unwrap()), {})

    known = {absolute(root / place.expanduser()) for place in before.data}
    for place in places:
        if place not in known:
            document.setdefault("data", []).append(_portable(place, root))
    study = as_written()
    if study.kind == "skill" and not (study.videos or study.settings.data) and _within(root).videos:
        document["data"] = ["."]
        study = as_written()
    if places:
        raise_errors(problem for problem in study.problems if isinstance(problem, SeveralSheets))
    steps = [f"Recognised {name} in {place}." for place in places if (name := _layout(place))]

    if study.kind == "skill" and not (study.ratings or study.settings.ratings.file):
        sheets = find_files(root, study.settings).sheets
        usual = candidates(root, study.settings, sheets)
        others = [s for s in sheets if s not in usual and _lists_videos(s, study.settings)]
        if len(others) == 1 and not any(has_content(s, study.settings.ratings) for s in usual):
            document.setdefault("ratings", {})["file"] = _portable(others[0], root)
            steps.append(f"Took {others[0]} as the rating sheet.")
        elif study.videos and not (usual or others):
            _write_blank_sheet(study)
            steps.append(
                f"Wrote {root / BLANK_SHEET}. Fill it in, a row for each video and rater; "
                "rename, add or delete score columns as you need."
            )
        study = as_written()
    if study.settings != before or not path.exists():
        with new_file(path) as draft:
            draft.write_text(tomlkit.dumps(document), encoding="utf-8")
        steps.append(f"Wrote {path}.")
    return Initialised(study, steps)


def _require_data(place: Path) -> None:
    if not place.exists():
        raise SurgError(f"{place} does not exist. Check the path given with --data.")
    if place.is_file():
        known = place.suffix.lower() in {*VIDEO_SUFFIXES, *SUFFIXES, ".txt"}
    else:
        known = bool(workflow.recognise(place) or (found := _within(place)).videos or found.sheets)
    if not known:
        raise SurgError(
            f"Found no video, rating sheet (.xlsx, .csv, .tsv) or public dataset at {place}. "
            "Check the path given with --data."
        )


def _within(folder: Path) -> Found:
    return find_files(folder, Settings.model_validate({"data": [folder]}))


def _layout(place: Path) -> str | None:
    if not place.is_dir():
        return None
    return (
        "JIGSAWS" if any(map(jigsaws.is_meta_file, place.iterdir())) else workflow.recognise(place)
    )


def _portable(path: Path, root: Path) -> str:
    """What lies inside the study is named from its folder, so that the study can move."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _lists_videos(sheet: Path, settings: Settings) -> bool:
    try:
        return bool(rating_tables(sheet, settings.ratings))
    except SurgError:
        return False


def _write_blank_sheet(study: Study) -> None:
    header = ["video", "trainee", "attempt", "rater", *BLANK_DIMENSIONS, "comment"]
    rows = []
    for name, video in study.videos.items():
        # Excel would turn 007 into 7, and 3-4 or mar1 into a date; it leaves 007.mp4 alone.
        at_risk = re.fullmatch(r"[\d\W_eE]+|[A-Za-z]{3}\W?\d+|\d+\W?[A-Za-z]{3}", name)
        suffix = video.path.suffix if at_risk and video.fps is None else ""
        rows.append([name.removesuffix(suffix) + suffix, *[""] * (len(header) - 1)])
    write_csv(study.root / BLANK_SHEET, header, rows)
