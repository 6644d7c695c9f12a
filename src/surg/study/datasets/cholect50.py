"""CholecT50 and CholecT45: action triplets on pictures taken once a second."""

from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.study.datasets.dataset import Dataset
from surg.study.workflow.official import cholec_surgery, paper_part
from surg.study.workflow.reading import (
    PICTURE,
    REPLACE,
    SEPARATORS,
    Collector,
    Recording,
    TaskLabels,
    has_entry,
    in_time_order,
    label_json,
    label_text,
    refuse_cut_short,
    whole_number,
)
from surg.study.workflow.vocabulary import shipped
from surg.video import Video

DATASET = "CholecT50"  # CholecT45 is 45 of its surgeries, with the same ids and triplets
TRIPLETS = 100
TRIPLET_AT, PHASE_AT = 0, 14  # in each of a frame's vectors
JSON_FILE, TEXT_FILE = r"VID(\d+)\.json", r"VID(\d+)\.txt"


def _is_cholect50(root: Path) -> bool:
    return has_entry(root / "labels", JSON_FILE)


def _is_cholect45(root: Path) -> bool:
    return has_entry(root / "triplet", TEXT_FILE) and not _is_cholect50(root)


def _read_cholect50(root: Path, collector: Collector) -> None:
    labels = collector.numbered(root / "labels", JSON_FILE)
    folders = _folders(root / "videos", labels, collector)
    for number, path in labels.items():
        with collector.attempt(path):
            numbers, task_labels = _read_json(path, collector.settings.phases_from_cholect50)
            _add(collector, number, numbers, task_labels, _pictures(folders.get(number), collector))


def _read_cholect45(root: Path, collector: Collector) -> None:
    labels = collector.numbered(root / "triplet", TEXT_FILE)
    folders = _folders(root / "data", labels, collector)
    for number, path in labels.items():
        with collector.attempt(path):
            numbers, triplets = _read_text(path)
            if pictures := _pictures(folders.get(number), collector):
                refuse_cut_short(path, numbers, 1, max(pictures), folders[number])
            _add(collector, number, numbers, {"triplet": TaskLabels.everywhere(triplets)}, pictures)


def _folders(parent: Path, labels: dict[int, Path], collector: Collector) -> dict[int, Path]:
    folders = collector.numbered(parent, r"VID(\d+)")
    collector.notice_unlabelled(folders, labels)
    for number in sorted(folders.keys() - labels.keys()):
        pictures = _pictures(folders[number], collector)
        collector.add_footage(Video.of_pictures(_name(number), pictures, 1.0))
    return folders


def _name(number: int) -> str:
    return f"VID{number:02d}"


def _pictures(folder: Path | None, collector: Collector) -> dict[int, Path]:
    return collector.numbered(folder, rf"(\d+){PICTURE}") if folder else {}


def _add(
    collector: Collector,
    number: int,
    numbers: np.ndarray,
    task_labels: dict[str, TaskLabels],
    pictures: dict[int, Path],
) -> None:
    surgery, part = cholec_surgery(number), paper_part(DATASET, number)
    recording = Recording(_name(number), DATASET, surgery, part, numbers, task_labels, step=1)
    if spare := len(pictures.keys() - set(numbers.tolist())):
        collector.notice("Pictures without a label are left out", f"{spare} of {recording.id}")
    collector.add_pictures(recording, pictures, 1.0, lambda frame: f"{frame:06d}")


def _read_json(path: Path, with_phases: bool) -> tuple[np.ndarray, dict[str, TaskLabels]]:
    with label_json(path) as content:
        frames = content["annotations"]
        numbers = np.array([whole_number(frame) for frame in frames], np.int64)
        columns = _phase_columns(path, content["categories"]["phase"]) if with_phases else {}
        rows = np.zeros((len(frames), TRIPLETS + 1), np.int8)  # the last column holds the phase
        rows[:, -1] = -1
        for row, (frame, vectors) in zip(rows, frames.items(), strict=True):
            for vector in vectors:
                triplet = whole_number(vector[TRIPLET_AT], -1, TRIPLETS - 1)
                if triplet >= 0:  # -1: no triplet
                    row[triplet] = 1
                if with_phases and (phase := whole_number(vector[PHASE_AT], -1)) >= 0:
                    if phase not in columns:
                        raise ValueError(f"frame {frame} has phase {phase}, which has no name")
                    row[-1] = columns[phase]
    numbers, rows = in_time_order(path, numbers, rows)
    task_labels = {"triplet": TaskLabels.everywhere(rows[:, :-1].astype(bool))}
    if with_phases:
        task_labels["phase"] = TaskLabels.one_of(rows[:, -1], len(shipped()["phase"].labels))
    return numbers, task_labels


def _phase_columns(path: Path, names: dict[str, str]) -> dict[int, int]:
    try:
        return {
            whole_number(phase): shipped()["phase"].column(name) for phase, name in names.items()
        }
    except SurgError as error:
        raise SurgError(f"{path}, categories.phase: {error}") from None


def _read_text(path: Path) -> tuple[np.ndarray, np.ndarray]:
    numbers, rows = [], []
    for line_number, line in enumerate(label_text(path).splitlines(), 1):
        if not (cells := line.translate(SEPARATORS).split()):
            continue
        try:
            if len(cells) != TRIPLETS + 1:
                raise ValueError(f"{len(cells)} values, not {TRIPLETS + 1}; it may be cut short")
            numbers.append(whole_number(cells[0]))
            flags = {cell: bool(whole_number(cell, 0, 1)) for cell in set(cells[1:])}
            rows.append(bytes([flags[cell] for cell in cells[1:]]))
        except ValueError as error:
            raise SurgError(f"{path}, line {line_number}: {error}. {REPLACE}") from None
    triplets = np.frombuffer(b"".join(rows), bool).reshape(-1, TRIPLETS)
    return in_time_order(path, np.array(numbers, np.int64), triplets)


CHOLECT50 = Dataset("CholecT50", _is_cholect50, read_labels=_read_cholect50)
CHOLECT45 = Dataset("CholecT45", _is_cholect45, read_labels=_read_cholect45)
