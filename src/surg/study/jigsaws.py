"""A JIGSAWS task folder as released: a score file without a header, and two cameras a trial."""

import re
from dataclasses import replace
from pathlib import Path

from surg.errors import Problem
from surg.study.tables import Row, Table, read_text
from surg.video import Video

DIMENSIONS = (
    "Respect for Tissue",
    "Suture/Needle Handling",
    "Time and Motion",
    "Flow of Operation",
    "Overall Performance",
    "Quality of Final Product",
)
_TRIAL = re.compile(r"\w+_([A-Za-z])(\d{3})")


def is_meta_file(path: Path | str) -> bool:
    return re.fullmatch(r"meta_file_\w+\.txt", Path(path).name, re.IGNORECASE) is not None


def one_camera(videos: dict[str, Video]) -> dict[str, Video]:
    """One video a trial, under the trial's name: the first camera, or else the second."""
    trials: dict[str, Video] = {}
    for name in sorted(videos):
        trial = re.sub(r"_capture[12]$", "", name, flags=re.IGNORECASE)
        trials.setdefault(trial, replace(videos[name], id=trial))
    return trials


def read_meta_file(path: Path) -> Table:
    """The score file as a rating sheet. The trial's name gives the trainee and the attempt."""
    table = Table(path, ["video", "trainee", "attempt", *DIMENSIONS], [], [], lettered=False)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()):
            continue
        trial = _TRIAL.fullmatch(fields[0])
        if trial and len(fields) == 3 + len(DIMENSIONS):
            table.rows.append(Row(number, [fields[0], trial[1], trial[2], *fields[3:]]))
        else:
            table.problems.append(
                Problem(
                    f"{path}, row {number} should hold a trial such as Suturing_B001, a level, "
                    "a total and six scores. Mend it, or copy the file from the release again."
                )
            )
    return table
