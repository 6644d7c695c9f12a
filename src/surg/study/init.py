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
from surg.study.sheet import SeveralSheets, candidates, rating_tables
from surg.study.summary import describe
from surg.study.tables import write_csv
from surg.study.videos import find_files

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
    done: list[str]
    problems: list[Problem]  # all notices: judging the data is for `check`

    def __str__(self) -> str:
        return "\n".join([*describe(self.study), *self.done])


def init_study(folder: str | Path = ".", data: Sequence[str | Path] = ()) -> Initialised:
    """Make `folder` a study of `data`, or of what it holds. It only ever adds to what is there."""
    root = absolute(folder)
    before = load_settings(root)
    places = [absolute(place) for place in data]
    for place in places:
        _require_data(place, root)
    root.mkdir(parents=True, exist_ok=True)

    path = root / FILE_NAME
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else _OPENING)
    known = {absolute(root / place.expanduser()) for place in before.data}
    for place in dict.fromkeys(places):
        if place not in known:
            document.setdefault("data", []).append(_portable(place, root))
    settings = Settings.model_validate(document.unwrap())
    study = read_study(root, settings, {})
    if places:
        raise_errors(problem for problem in study.problems if isinstance(problem, SeveralSheets))

    done = [f"Recognised {name} in {place}." for place in places if (name := _layout(place))]
    sheets = find_files(root, settings).sheets if study.kind == "skill" else None
    if sheets is not None and not candidates(root, settings, sheets):
        usable = [sheet for sheet in sheets if _lists_videos(sheet, settings)]
        if len(usable) == 1:
            document.setdefault("ratings", {})["file"] = _portable(usable[0], root)
            done.append(f"Took {usable[0]} as the rating sheet.")
        elif study.videos and not usable:
            _write_blank_sheet(study)
            done.append(
                f"Wrote {root / BLANK_SHEET}. Fill it in, a row for each video and rater; "
                "rename, add or delete score columns as you need."
            )
        settings = Settings.model_validate(document.unwrap())
        study = read_study(root, settings, {})
    if settings != before or not path.exists():
        with new_file(path) as draft:
            draft.write_text(tomlkit.dumps(document), encoding="utf-8")
        done.append(f"Wrote {path}.")
    if study.videos or study.ratings:
        done.append("Next: surg check, then surg run")
    else:
        done.append(f"Next: put videos in {root / 'videos'} and run surg init again")
    return Initialised(study, done, [Problem(p.message, notice=True) for p in study.problems])


def _require_data(place: Path, root: Path) -> None:
    if not place.exists():
        raise SurgError(f"{place} does not exist. Check the path given with --data.")
    if place.is_dir() and place != root and not workflow.recognise(place):
        found = find_files(root, Settings(data=[place]))
        paths = [*found.sheets, *(video.path for video in found.videos.values())]
        if not any(
            path.resolve().is_relative_to(place.resolve()) or path.is_relative_to(place)
            for path in paths
        ):
            raise SurgError(
                f"{place} holds no video, rating sheet or public dataset that surg knows. "
                "Check the path given with --data."
            )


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
