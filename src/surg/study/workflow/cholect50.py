"""CholecT50 and CholecT45: action triplets on pictures taken once a second."""

from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.study.workflow.official import cholec_surgery, paper_part
from surg.study.workflow.reading import (
    PICTURE,
    REPLACE,
    SEPARATORS,
    Marks,
    Reading,
    Recording,
    holds,
    in_time_order,
    label_json,
    label_text,
    refuse_cut_short,
    whole,
)
from surg.study.workflow.vocabulary import shipped

DATASET = "CholecT50"  # CholecT45 is 45 of its surgeries, with the same ids and triplets
TRIPLETS = 100
TRIPLET_AT, PHASE_AT = 0, 14  # in each of a frame's vectors
JSON_FILE, TEXT_FILE = r"VID(\d+)\.json", r"VID(\d+)\.txt"


def is_cholect50(root: Path) -> bool:
    return holds(root / "labels", JSON_FILE)


def is_cholect45(root: Path) -> bool:
    return holds(root / "triplet", TEXT_FILE) and not is_cholect50(root)


def read_cholect50(root: Path, reading: Reading) -> None:
    labels = reading.numbered(root / "labels", JSON_FILE)
    folders = _folders(root / "videos", labels, reading)
    for number, path in labels.items():
        with reading.attempt(path):
            numbers, marks = _read_json(path, reading.settings.phases_from_cholect50)
            _add(reading, number, numbers, marks, _pictures(folders.get(number), reading))


def read_cholect45(root: Path, reading: Reading) -> None:
    labels = reading.numbered(root / "triplet", TEXT_FILE)
    folders = _folders(root / "data", labels, reading)
    for number, path in labels.items():
        with reading.attempt(path):
            numbers, triplets = _read_text(path)
            if pictures := _pictures(folders.get(number), reading):
                refuse_cut_short(path, numbers, 1, max(pictures), folders[number])
            _add(reading, number, numbers, {"triplet": Marks.everywhere(triplets)}, pictures)


def _folders(parent: Path, labels: dict[int, Path], reading: Reading) -> dict[int, Path]:
    folders = reading.numbered(parent, r"VID(\d+)")
    reading.notice_unlabelled(folders, labels)
    return folders


def _pictures(folder: Path | None, reading: Reading) -> dict[int, Path]:
    return reading.numbered(folder, rf"(\d+){PICTURE}") if folder else {}


def _add(
    reading: Reading,
    number: int,
    numbers: np.ndarray,
    marks: dict[str, Marks],
    pictures: dict[int, Path],
) -> None:
    surgery, part = cholec_surgery(number), paper_part(DATASET, number)
    recording = Recording(f"VID{number:02d}", DATASET, surgery, part, numbers, marks, step=1)
    if spare := len(pictures.keys() - set(numbers.tolist())):
        reading.notice("Pictures without a label are left out", f"{spare} of {recording.id}")
    reading.add_pictures(recording, pictures, 1.0, lambda frame: f"{frame:06d}")


def _read_json(path: Path, with_phases: bool) -> tuple[np.ndarray, dict[str, Marks]]:
    with label_json(path) as content:
        frames = content["annotations"]
        numbers = np.array([whole(frame) for frame in frames], np.int64)
        columns = _phase_columns(path, content["categories"]["phase"]) if with_phases else {}
        rows = np.zeros((len(frames), TRIPLETS + 1), np.int8)  # the last column holds the phase
        rows[:, -1] = -1
        for row, (frame, vectors) in zip(rows, frames.items(), strict=True):
            for vector in vectors:
                if (triplet := whole(vector[TRIPLET_AT], -1, TRIPLETS - 1)) >= 0:  # -1: no triplet
                    row[triplet] = 1
                if with_phases and (phase := whole(vector[PHASE_AT], -1)) >= 0:
                    if phase not in columns:
                        raise ValueError(f"frame {frame} has phase {phase}, which has no name")
                    row[-1] = columns[phase]
    numbers, rows = in_time_order(path, numbers, rows)
    marks = {"triplet": Marks.everywhere(rows[:, :-1].astype(bool))}
    if with_phases:
        marks["phase"] = Marks.one_of(rows[:, -1], len(shipped()["phase"].labels))
    return numbers, marks


def _phase_columns(path: Path, names: dict[str, str]) -> dict[int, int]:
    try:
        return {whole(phase): shipped()["phase"].column(name) for phase, name in names.items()}
    except SurgError as error:
        raise SurgError(f"{path}, categories.phase: {error}") from None


def _read_text(path: Path) -> tuple[np.ndarray, np.ndarray]:
    numbers, rows = [], []
    for place, line in enumerate(label_text(path).splitlines(), 1):
        if not (cells := line.translate(SEPARATORS).split()):
            continue
        try:
            if len(cells) != TRIPLETS + 1:
                raise ValueError(f"{len(cells)} values, not {TRIPLETS + 1}; it may be cut short")
            numbers.append(whole(cells[0]))
            flags = {cell: bool(whole(cell, 0, 1)) for cell in set(cells[1:])}
            rows.append(bytes(map(flags.__getitem__, cells[1:])))
        except ValueError as error:
            raise SurgError(f"{path}, line {place}: {error}. {REPLACE}") from None
    triplets = np.frombuffer(b"".join(rows), bool).reshape(-1, TRIPLETS)
    return in_time_order(path, np.array(numbers, np.int64), triplets)
