"""A JIGSAWS task folder as released: a score file without a header, and two cameras a trial."""

import os
import re
from dataclasses import replace
from pathlib import Path

from surg.errors import Problem
from surg.study.datasets.dataset import Dataset
from surg.study.sheets import Sheet, SheetRow, read_text
from surg.study.workflow.reading import has_entry
from surg.video import Video

DIMENSIONS = (
    "Respect for Tissue",
    "Suture/Needle Handling",
    "Time and Motion",
    "Flow of Operation",
    "Overall Performance",
    "Quality of Final Product",
)
META_FILE = r"meta_file_\w+\.txt"
_TRIAL = re.compile(r"\w+_(?P<trainee>[A-Za-z])(?P<attempt>\d{3})")


def _is_jigsaws(root: Path) -> bool:
    # A closed folder, such as the lost+found of a drive, is passed over.
    return os.access(root, os.R_OK) and has_entry(root, META_FILE)


def _one_camera(videos: dict[str, Video]) -> dict[str, Video]:
    """One video a trial, under the trial's name: the first camera, or else the second."""
    trials: dict[str, Video] = {}
    for name in sorted(videos):
        trial = re.sub(r"_capture[12]$", "", name, flags=re.IGNORECASE)
        trials.setdefault(trial, replace(videos[name], id=trial))
    return trials


def _read_meta_file(path: Path) -> Sheet:
    """The score file as a rating sheet. The trial's name gives the trainee and the attempt."""
    sheet = Sheet(path, ["video", "trainee", "attempt", *DIMENSIONS], [], [], lettered=False)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()):
            continue
        name, scores = fields[0], fields[3:]  # a level and a total lie between
        trial = _TRIAL.fullmatch(name)
        if trial and len(scores) == len(DIMENSIONS):
            sheet.rows.append(SheetRow(number, [name, trial["trainee"], trial["attempt"], *scores]))
        else:
            sheet.problems.append(
                Problem(
                    f"{path}, row {number} should hold a trial such as Suturing_B001, a level, "
                    "a total and six scores. Mend it, or copy the file from the release again."
                )
            )
    return sheet


JIGSAWS = Dataset(
    "JIGSAWS",
    _is_jigsaws,
    rating_file=META_FILE,
    read_ratings=_read_meta_file,
    choose_videos=_one_camera,
)
