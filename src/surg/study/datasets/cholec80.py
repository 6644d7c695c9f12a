"""Cholec80: a phase for every frame of 25-fps videos, of which one frame a second is used."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.study.datasets.dataset import Dataset
from surg.study.workflow.official import cholec_surgery, paper_part
from surg.study.workflow.reading import (
    MAX_FRAME,
    PICTURE,
    REPLACE,
    SEPARATORS,
    Collector,
    Recording,
    TaskLabels,
    has_entry,
    in_time_order,
    is_dense,
    label_text,
    refuse_cut_short,
    whole_number,
)
from surg.study.workflow.vocabulary import shipped
from surg.video import Video

DATASET = "Cholec80"
FPS = 25
PHASE_FILE = r"video(\d+)-phase\.txt"


def _is_cholec80(root: Path) -> bool:
    return has_entry(root / "phase_annotations", PHASE_FILE)


def _read_cholec80(root: Path, collector: Collector) -> None:
    """Read the video release or the frame archive. With both, the videos are used."""
    labels = collector.numbered(root / "phase_annotations", PHASE_FILE)
    tool_files = collector.numbered(root / "tool_annotations", r"video(\d+)-tool\.txt")
    video_files = collector.numbered(
        root / "videos", r"video(\d+)\.mp4", r"video\d+-timestamp\.txt"
    )
    folders = collector.numbered(root / "frames", r"video(\d+)")
    collector.notice_unlabelled(folders | video_files, labels)
    for number in sorted((folders | video_files).keys() - labels.keys()):
        if number in video_files:
            collector.add_footage(Video(_name(number), (video_files[number],)))
        else:
            pictures, _ = _archive(folders[number], collector)
            collector.add_footage(Video.of_pictures(_name(number), pictures, float(FPS)))
    for number, path in labels.items():
        with collector.attempt(path):
            recording = _read_recording(number, path)
            if number in tool_files:
                refuse_cut_short(
                    path,
                    recording.numbers,
                    FPS,
                    _last_frame(tool_files[number]),
                    tool_files[number],
                )
            if number in video_files:
                collector.add(
                    replace(recording, video=_video(recording, video_files[number], path))
                )
            elif number in folders:
                _add_archive(recording, folders[number], path, collector)
            else:
                collector.add(recording)


def _name(number: int) -> str:
    return f"video{number:02d}"


def _video(recording: Recording, file: Path, labels: Path) -> Video:
    numbers = recording.numbers
    # Only decoding tells a video's length, so the decoder looks out for labels that end early.
    limit = (labels, int(numbers[-1]) + FPS + 1) if is_dense(numbers, FPS) else None
    return Video(recording.id, (file,), numbers=tuple(numbers.tolist()), ends_before=limit)


def _archive(folder: Path, collector: Collector) -> tuple[dict[int, Path], int]:
    """The pictures by frame number, and the number in the name of frame 0."""
    files = collector.numbered(folder, rf"{folder.name}_(\d+){PICTURE}")
    first = 0 if 0 in files else 1  # the released archive counts seconds from 1
    return {(second - first) * FPS: file for second, file in files.items()}, first


def _add_archive(recording: Recording, folder: Path, labels: Path, collector: Collector) -> None:
    pictures, first = _archive(folder, collector)
    if pictures:
        refuse_cut_short(labels, recording.numbers, FPS, max(pictures), folder)
    collector.add_pictures(
        recording, pictures, float(FPS), lambda frame: f"{folder.name}_{frame // FPS + first:06d}"
    )


def _read_recording(number: int, path: Path) -> Recording:
    numbers, phases = in_time_order(path, *_read_phases(path))
    sampled = numbers % FPS == 0
    if not sampled.any():
        raise SurgError(f"{path} labels none of the frames 0, 25, 50 and so on. {REPLACE}")
    task_labels = {"phase": TaskLabels.one_of(phases[sampled], len(shipped()["phase"].labels))}
    surgery, part = cholec_surgery(number), paper_part(DATASET, number)
    return Recording(_name(number), DATASET, surgery, part, numbers[sampled], task_labels, FPS)


def _read_phases(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The frame number and the phase's column in each row."""
    text = label_text(path).translate(SEPARATORS)
    words = text.split()
    start = 2 if words and words[0].lower() == "frame" else 0
    frames, names = words[start::2], words[start + 1 :: 2]
    try:  # the release has 4.6 million rows, so they are taken in bulk
        columns = {name: shipped()["phase"].column(name) for name in set(names)}
        numbers = np.fromiter(map(float, frames), float, len(frames))
    except SurgError, ValueError:
        return _read_rows(path, text)
    are_frame_numbers = np.array_equal(numbers, numbers.round().clip(0, MAX_FRAME))
    if len(frames) != len(names) or not are_frame_numbers:
        return _read_rows(path, text)
    phases = np.fromiter(map(columns.get, names), np.int8, len(names))
    return numbers.astype(np.int64), phases


def _read_rows(path: Path, text: str) -> tuple[np.ndarray, np.ndarray]:
    """Line by line, which can say where a fault is and allows spaces in names."""
    lines = text.rstrip().splitlines()
    numbers, phases = [], []
    for line_number, line in enumerate(lines, 1):
        frame, *name = line.split() or [""]
        if frame.lower() in ("", "frame"):
            continue
        try:
            numbers.append(whole_number(frame))
            phases.append(shipped()["phase"].column(" ".join(name)))
        except (SurgError, ValueError) as error:
            message = f"{path}, line {line_number}: {str(error).rstrip('.')}."
            if line_number == len(lines):
                message += " This is its last line: the file may be cut short."
            raise SurgError(message) from None
    return np.array(numbers, np.int64), np.array(phases, np.int8)


def _last_frame(tool_file: Path) -> int:
    """The last frame in a tool file, whose only use here is to tell the video's length."""
    last_line = label_text(tool_file).strip().rpartition("\n")[2].split()
    return int(last_line[0]) if last_line and re.fullmatch(r"\d{1,9}", last_line[0]) else 0


CHOLEC80 = Dataset("Cholec80", _is_cholec80, read_labels=_read_cholec80)
