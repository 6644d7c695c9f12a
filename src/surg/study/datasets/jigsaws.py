"""A JIGSAWS task folder as released: a score file, transcribed gestures, two cameras a trial."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError
from surg.study.datasets.dataset import Dataset
from surg.study.sheets import Sheet, SheetRow, read_text
from surg.study.workflow.extents import Extent, segment_lengths
from surg.study.workflow.reading import (
    REPLACE,
    Collector,
    Recording,
    TaskLabels,
    has_entry,
    label_text,
    names_in,
)
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video

DIMENSIONS = (
    "Respect for Tissue",
    "Suture/Needle Handling",
    "Time and Motion",
    "Flow of Operation",
    "Overall Performance",
    "Quality of Final Product",
)
# G1 to G15, as in Gao et al. 2014.
GESTURE_WORDS = (
    "reaching for needle with right hand",
    "positioning needle",
    "pushing needle through tissue",
    "transferring needle from left to right",
    "moving to centre with needle in grip",
    "pulling suture with left hand",
    "pulling suture with right hand",
    "orienting needle",
    "using right hand to help tighten suture",
    "loosening more suture",
    "dropping suture and moving to end points",
    "reaching for needle with left hand",
    "making C loop around right hand",
    "reaching for suture with right hand",
    "pulling suture with both hands",
)
GESTURES = Vocabulary(
    "gesture",
    "one-of",
    tuple(f"G{number} {words}" for number, words in enumerate(GESTURE_WORDS, 1)),
    tuple(f"a photo of a surgical robot {words}." for words in GESTURE_WORDS),
)
FPS = 30
RATE = 3.0  # steps a second: 99 gestures in 100 last a second or more
META_FILE = r"meta_file_\w+\.txt"
_TRIAL = re.compile(r"\w+_(?P<trainee>[A-Za-z])(?P<attempt>\d{3})")
_TRANSCRIPTION = _TRIAL.pattern + r"\.txt"
_GESTURE_LINE = re.compile(r"(\d{1,6})\s+(\d{1,6})\s+G(1[0-5]|[1-9])")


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


def _has_transcriptions(root: Path) -> bool:
    return has_entry(root / "transcriptions", _TRANSCRIPTION)


def _read_transcriptions(root: Path, collector: Collector) -> None:
    for name in sorted(names_in(root / "transcriptions")):
        if trial := re.fullmatch(_TRANSCRIPTION, name, re.IGNORECASE):
            path = root / "transcriptions" / name
            with collector.attempt(path):
                _add_trial(path, trial["trainee"], collector)


def _add_trial(path: Path, person: str, collector: Collector) -> None:
    name, spans = path.stem, _spans(path)
    end = max(last for _, last, _ in spans)
    gestures = np.full(end + 1, -1)  # the column of each frame's gesture
    for first, last, gesture in spans:
        gestures[first : last + 1] = gesture - 1
    steps = np.arange(len(gestures) * collector.rate / FPS)
    on_show = np.unique((steps * FPS / collector.rate).round(6).astype(np.int64))
    numbers = on_show[gestures[on_show] >= 0]
    if not len(numbers):
        collector.notice(
            f"Left out, as no label falls on a step at {collector.rate:g} a second", name
        )
        return
    labels = {GESTURES.task: TaskLabels.one_of(gestures[numbers], len(GESTURES.labels))}
    lengths = segment_lengths((first, last + 1, gesture) for first, last, gesture in spans)
    extent = Extent("frame", end, numbers[-1], str(path), {GESTURES.task: lengths}, remedy=REPLACE)
    recording = Recording(
        name, JIGSAWS.name, name, "train", numbers, labels, person=person, fps=FPS, extent=extent
    )
    collector.add_numbered(recording)


def _spans(path: Path) -> list[list[int]]:
    """Each gesture's first frame, last frame and number."""
    spans = []
    for number, line in enumerate(label_text(path).splitlines(), 1):
        if not line.strip():
            continue
        fields = _GESTURE_LINE.fullmatch(line.strip())
        if not fields or int(fields[1]) > int(fields[2]):
            raise SurgError(
                f"{path}, line {number} should hold a first frame, a last frame and a gesture "
                f"from G1 to G15. {REPLACE}"
            )
        spans.append([int(field) for field in fields.groups()])
    if not spans:
        raise SurgError(f"{path} holds no gestures; it may be cut short. {REPLACE}")
    return spans


JIGSAWS = Dataset(
    "JIGSAWS",
    _is_jigsaws,
    rating_file=META_FILE,
    read_ratings=_read_meta_file,
    choose_videos=_one_camera,
    read_labels=_read_transcriptions,
    has_labels=_has_transcriptions,
    finds_footage=False,
    has_split=False,
    rate=RATE,
    tasks=(GESTURES,),
)
