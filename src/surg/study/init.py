"""`surg init`: recognise the data, and write surg.toml and, if there is none, a blank sheet."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tomlkit

from surg.errors import Problem, SurgError, raise_errors, some
from surg.files import new_file
from surg.study import datasets
from surg.study.model import Study
from surg.study.names import name_in_sheet
from surg.study.opening import absolute, read_study
from surg.study.rating_sheet import SeveralSheets, has_content, rating_files, rating_sheets
from surg.study.settings import FILE_NAME, Settings, load_settings
from surg.study.sheets import SUFFIXES
from surg.study.summary import describe
from surg.study.tables import write_csv
from surg.study.videos import VIDEO_SUFFIXES, FoundFiles, find_files
from surg.study.workflow.label_studio import ASK_FOR_RATE, is_export, read_export
from surg.study.workflow.time_columns import is_by_time
from surg.study.workflow.vocabulary import label_key
from surg.video import WHOLE

BLANK_SHEET = "ratings.csv"
BLANK_DIMENSIONS = (
    "Respect for Tissue",
    "Time and Motion",
    "Instrument Handling",
    "Flow of Operation",
    "Knowledge of Instruments",
    "Overall Score",
)
_FIRST_LINE = "# This study's settings. Each has a default; surg's docs/settings.md lists them.\n"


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
        elif self.study.views[WHOLE]:
            then = "surg check, then surg run"
        else:
            then = f"put videos in {self.study.root / 'videos'} and run surg init again"
        return "\n".join([*describe(self.study), *self.steps, f"Next: {then}"])


def init_study(folder: str | Path = ".", data: Sequence[str | Path] = ()) -> Initialised:
    """Make `folder` a study of `data`, or of what it holds. It only ever adds to what is there."""
    root = absolute(folder)
    before = load_settings(root)
    places = list(dict.fromkeys(map(absolute, data)))
    exports = _exports(root, places, before)
    places = [place for place in places if place not in exports]
    for place in places:
        if not any(export.parent == place for export in exports):
            _require_data(place)
    root.mkdir(parents=True, exist_ok=True)
    path = root / FILE_NAME
    document = tomlkit.parse(path.read_text(encoding="utf-8-sig") if path.exists() else _FIRST_LINE)

    def as_written() -> Study:
        return read_study(root, Settings.model_validate(document.unwrap()), {})

    steps = _take_export(document, exports, root, before) if exports else []
    known = {absolute(root / place.expanduser()) for place in before.data}
    for place in places:
        if place.suffix.lower() in SUFFIXES and place not in known and is_by_time(place):
            document.setdefault("workflow", {})["sheet"] = _portable(place, root)
            steps.append(f"Took {place} as the labels.")
        elif place not in known:
            document.setdefault("data", []).append(_portable(place, root))
    study = as_written()
    if has_loose_videos(study):
        document["data"] = ["."]
        study = as_written()
    if places:
        raise_errors(problem for problem in study.problems if isinstance(problem, SeveralSheets))
    for place in places:
        if name := datasets.recognise(place):
            steps.append(f"Recognised {name} in {place}.")

    if study.kind == "skill" and not (study.ratings or study.settings.ratings.file):
        settings = study.settings
        files = find_files(root, settings).sheets
        usual = rating_files(root, settings, files)
        others = [file for file in files if file not in usual and _lists_videos(file, settings)]
        if len(others) == 1 and is_by_time(others[0]):
            document.setdefault("workflow", {}).setdefault("sheet", _portable(others[0], root))
        elif len(others) == 1 and not any(has_content(file, settings.ratings) for file in usual):
            document.setdefault("ratings", {})["file"] = _portable(others[0], root)
            steps.append(f"Took {others[0]} as the rating sheet.")
        elif study.videos and not (usual or others or settings.workflow.sheet):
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


def has_loose_videos(study: Study) -> bool:
    """Do its only videos lie in the study's folder itself, where they are not looked for?"""
    is_empty = not (study.views[WHOLE] or study.settings.data or datasets.recognise(study.root))
    return is_empty and bool(_files_in(study.root).videos)


def _exports(root: Path, places: Sequence[Path], settings: Settings) -> list[Path]:
    """The Label Studio exports that were named, or else any that a study without labels holds."""
    named = [place for place in places if place.is_file() and place.suffix.lower() == ".json"]
    if named or settings.workflow.tasks:
        return named
    files = {file for folder in (root, *places) for file in folder.glob("*.json")}
    return sorted(filter(is_export, files))


def _take_export(
    document: tomlkit.TOMLDocument, exports: Sequence[Path], root: Path, before: Settings
) -> list[str]:
    """Make the export the study's labels, and add its tasks and their labels to those named."""
    if len(exports) > 1:
        raise SurgError(
            f"A study takes one Label Studio export, and these are several: "
            f"{some(list(map(str, exports)))}. Name the newest with --data."
        )
    [path] = exports
    former = before.workflow.sheet
    has_sheet = (
        former.suffix.lower() != ".json"
        if former
        else any(file.suffix.lower() in SUFFIXES for file in root.glob("labels.*"))
    )
    if before.workflow.tasks and has_sheet:
        raise SurgError(
            f"{root} already has a sheet of labels. To use {path.name} in its place, name it with "
            "`sheet` under [workflow] in surg.toml, and run this again."
        )
    found = read_export(path).tasks()
    workflow = document.setdefault("workflow", {})
    workflow["sheet"] = _portable(path, root)
    tasks = workflow.setdefault("tasks", tomlkit.table(is_super_table=True))
    for name, task in found.items():
        labels = tasks.setdefault(name, task).get("labels")
        if labels:  # a task without any has the shipped ones
            known = set(map(label_key, labels))
            labels.extend(label for label in task["labels"] if label_key(label) not in known)
    steps = [f"Took {path} as the labels, with the tasks {', '.join(found)}."]
    return steps if before.workflow.label_studio_fps else [*steps, ASK_FOR_RATE]


def _require_data(place: Path) -> None:
    if not place.exists():
        raise SurgError(f"{place} does not exist. Check the path given with --data.")
    if place.is_file():
        known = place.suffix.lower() in {*VIDEO_SUFFIXES, *SUFFIXES, ".txt"}
    elif datasets.recognise(place):
        known = True
    else:
        found = _files_in(place)
        known = bool(found.videos or found.sheets)
    if not known:
        raise SurgError(
            f"Found no video, spreadsheet, public dataset or Label Studio export of "
            f"timeline labels at {place}. Check the path given with --data."
        )


def _files_in(folder: Path) -> FoundFiles:
    return find_files(folder, Settings.model_validate({"data": [folder]}))


def _portable(path: Path, root: Path) -> str:
    """What lies inside the study is named from its folder, so that the study can move."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _lists_videos(sheet: Path, settings: Settings) -> bool:
    try:
        return bool(rating_sheets(sheet, settings.ratings))
    except SurgError:
        return False


def _write_blank_sheet(study: Study) -> None:
    header = [
        "video",
        "trainee",
        "attempt",
        "date",
        "finished",
        "rater",
        *BLANK_DIMENSIONS,
        "comment",
    ]
    blanks = [""] * (len(header) - 1)
    rows = [[name_in_sheet(video), *blanks] for video in study.videos.values()]
    write_csv(study.root / BLANK_SHEET, header, rows)
