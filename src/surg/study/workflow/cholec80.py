"""Cholec80: a phase for every frame of 25-fps videos, of which one frame a second is used."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.study.workflow.official import cholec_surgery, paper_part
from surg.study.workflow.reading import (
    MAX_FRAME,
    PICTURE,
    REPLACE,
    SEPARATORS,
    Marks,
    Reading,
    Recording,
    holds,
    in_time_order,
    is_dense,
    label_text,
    refuse_cut_short,
    whole,
)
from surg.study.workflow.vocabulary import shipped
from surg.video import Video

DATASET = "Cholec80"
FPS = 25
PHASE_FILE = r"video(\d+)-phase\.txt"


def is_cholec80(root: Path) -> bool:
    return holds(root / "phase_annotations", PHASE_FILE)


def read_cholec80(root: Path, reading: Reading) -> None:
    """Read the video release or the frame archive. With both, the videos are used."""
    labels = reading.numbered(root / "phase_annotations", PHASE_FILE)
    tools = reading.numbered(root / "tool_annotations", r"video(\d+)-tool\.txt")
    films = reading.numbered(root / "videos", r"video(\d+)\.mp4", r"video\d+-timestamp\.txt")
    folders = reading.numbered(root / "frames", r"video(\d+)")
    reading.notice_unlabelled(folders | films, labels)
    for number, path in labels.items():
        with reading.attempt(path):
            recording = _read_recording(number, path)
            if number in tools:
                refuse_cut_short(
                    path, recording.numbers, FPS, _last_row(tools[number]), tools[number]
                )
            if number in films:
                reading.add(replace(recording, video=_film(recording, films[number], path)))
            elif number in folders:
                _add_archive(recording, folders[number], path, reading)
            else:
                reading.add(recording)


def _film(recording: Recording, film: Path, labels: Path) -> Video:
    numbers = recording.numbers
    # Only decoding tells a video's length, so the decoder looks out for labels that end early.
    limit = (labels, int(numbers[-1]) + FPS + 1) if is_dense(numbers, FPS) else None
    return Video(recording.id, (film,), numbers=tuple(numbers.tolist()), ends_before=limit)


def _add_archive(recording: Recording, folder: Path, labels: Path, reading: Reading) -> None:
    files = reading.numbered(folder, rf"{folder.name}_(\d+){PICTURE}")
    first = 0 if 0 in files else 1  # the released archive counts seconds from 1
    pictures = {(second - first) * FPS: file for second, file in files.items()}
    if pictures:
        refuse_cut_short(labels, recording.numbers, FPS, max(pictures), folder)
    reading.add_pictures(
        recording, pictures, float(FPS), lambda frame: f"{folder.name}_{frame // FPS + first:06d}"
    )


def _read_recording(number: int, path: Path) -> Recording:
    numbers, phases = in_time_order(path, *_read_phases(path))
    sampled = numbers % FPS == 0
    if not sampled.any():
        raise SurgError(f"{path} labels none of the frames 0, 25, 50 and so on. {REPLACE}")
    marks = {"phase": Marks.one_of(phases[sampled], len(shipped()["phase"].labels))}
    surgery, part = cholec_surgery(number), paper_part(DATASET, number)
    return Recording(f"video{number:02d}", DATASET, surgery, part, numbers[sampled], marks, FPS)


def _read_phases(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """The frame number and the phase's column in each row."""
    text = label_text(path).translate(SEPARATORS)
    words = text.split()
    start = 2 if words and words[0].lower() == "frame" else 0
    frames, names = words[start::2], words[start + 1 :: 2]
    try:  # the release has 4.6 million rows, so they are taken in bulk
        columns = {name: shipped()["phase"].column(name) for name in set(names)}
        numbers = np.fromiter(map(float, frames), float, len(frames))
    except (SurgError, ValueError):
        return _read_rows(path, text)
    if len(frames) != len(names) or not np.array_equal(numbers, numbers.round().clip(0, MAX_FRAME)):
        return _read_rows(path, text)
    return numbers.astype(np.int64), np.frombuffer(bytes(map(columns.__getitem__, names)), np.int8)


def _read_rows(path: Path, text: str) -> tuple[np.ndarray, np.ndarray]:
    """Line by line, which can say where a fault is and allows spaces in names."""
    lines = text.rstrip().splitlines()
    numbers, phases = [], []
    for place, line in enumerate(lines, 1):
        frame, *name = line.split() or [""]
        if frame.lower() in ("", "frame"):
            continue
        try:
            numbers.append(whole(frame))
            phases.append(shipped()["phase"].column(" ".join(name)))
        except (SurgError, ValueError) as error:
            end = " This is its last line: the file may be cut short." * (place == len(lines))
            raise SurgError(f"{path}, line {place}: {str(error).rstrip('.')}.{end}") from None
    return np.array(numbers, np.int64), np.array(phases, np.int8)


def _last_row(tools: Path) -> int:
    """The last frame in a tool file, whose only use here is to tell the video's length."""
    last_line = label_text(tools).strip().rpartition("\n")[2].split()
    return int(last_line[0]) if last_line and last_line[0].isdecimal() else 0
