"""Endoscapes2023: the Critical View of Safety, rated on one picture every five seconds."""

import os
import re
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError
from surg.study.datasets.dataset import Dataset
from surg.study.model import PARTS
from surg.study.workflow.official import ENDOSCAPES_AS_CHOLEC, cholec_surgery
from surg.study.workflow.reading import (
    PICTURE,
    REPLACE,
    Collector,
    Recording,
    TaskLabels,
    in_time_order,
    label_json,
    label_text,
    whole_number,
)
from surg.video import Video

DATASET = "Endoscapes"
FPS = 25.0
RATINGS = "annotation_ds_coco.json"  # the other files repeat ratings on frames that nobody rated
FRAME_FILE = rf"(\d+)_(\d+){PICTURE}"


def _is_endoscapes(root: Path) -> bool:
    # Unlike Path.is_file, this passes over a closed folder, such as the lost+found of a drive.
    return any(os.path.isfile(root / part / RATINGS) for part in PARTS)  # noqa: PTH113


def _read_endoscapes(root: Path, collector: Collector) -> None:
    places: dict[int, dict[str, Path]] = defaultdict(dict)  # video -> part -> the file that says so
    for part in PARTS:
        listed, rated = root / f"{part}_vids.txt", root / part / RATINGS
        if listed.exists():
            with collector.attempt(listed):
                for number in _read_ids(listed):
                    places[number][part] = listed
        if rated.parent.exists():
            with collector.attempt(rated):
                for number in _read_part(rated, part, collector):
                    places[number][part] = rated
    for number, files in sorted(places.items()):
        if len(files) > 1:
            collector.problems.append(
                Problem(
                    f"Surgery endoscapes{number} is on both sides of the split: it is in "
                    f"{' and '.join(map(str, files.values()))}. Keep it in one part."
                )
            )


def _read_part(path: Path, part: str, collector: Collector) -> list[int]:
    """Add the videos of one part, and return their numbers."""
    ratings = _read_ratings(path)
    pictures: dict[int, dict[int, Path]] = defaultdict(dict)
    for (number, frame), picture in collector.listing(path.parent, FRAME_FILE, r".*\.json").items():
        pictures[number][frame] = picture
    for number, rows in sorted(ratings.items()):
        with collector.attempt(path):
            frames = np.array([frame for frame, _ in rows])
            criteria = np.array([met for _, met in rows])
            numbers, met = in_time_order(path, frames, criteria)
            name = f"endoscapes{number}"
            shared = ENDOSCAPES_AS_CHOLEC.get(number)
            surgery = cholec_surgery(shared) if shared else name
            recording = Recording(
                name, DATASET, surgery, part, numbers, {"cvs": TaskLabels.everywhere(met)}
            )
            collector.add_pictures(recording, pictures[number], FPS, partial(_stem, number))
    for number in sorted(pictures.keys() - ratings.keys()):
        collector.add_footage(Video.of_pictures(f"endoscapes{number}", pictures[number], FPS))
    return list(ratings)


def _stem(number: int, frame: int) -> str:
    return f"{number}_{frame}"


def _read_ratings(path: Path) -> dict[int, list[tuple[int, list[bool]]]]:
    ratings = defaultdict(list)
    with label_json(path) as content:
        for image in content["images"]:
            name, votes = image["file_name"], image["ds"]
            if image.get("is_ds_keyframe") is False:
                continue
            if not (match := re.search(f"{FRAME_FILE}$", name, re.IGNORECASE)):
                raise ValueError(f"'{name}' is not named like 8_14775.jpg")
            if len(votes) != 3 or not all(0 <= vote <= 1 for vote in votes):
                raise ValueError(f"`ds` of {name} is not three numbers from 0 to 1")
            # Each number is the mean of three raters' votes, and the majority decides.
            number, frame = map(whole_number, match.groups())
            ratings[number].append((frame, [vote > 0.5 for vote in votes]))
    return ratings


def _read_ids(path: Path) -> list[int]:
    try:
        return [whole_number(word) for word in label_text(path).split()]
    except ValueError as error:
        raise SurgError(f"{path} should hold one video id a line: {error}. {REPLACE}") from None


ENDOSCAPES = Dataset("Endoscapes2023", _is_endoscapes, read_labels=_read_endoscapes)
