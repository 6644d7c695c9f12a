"""Reads an outside model's predictions: a row per frame, as a sheet or as NumPy arrays."""

import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from surg.errors import Problem, SurgError, raise_errors, some
from surg.evaluate.workflow.scorers import Scorer
from surg.study.model import Labels
from surg.study.sheets import Sheet, read_sheet, to_number
from surg.study.workflow.vocabulary import Vocabulary, label_key

MAX_UNPACKED_BYTES = 2**30


@dataclass(frozen=True)
class _Rows:
    videos: list[str]
    frames: list[float]
    scores: dict[Scorer, np.ndarray]  # (rows, the task's labels); NaN: no prediction


def read_predictions(
    path: Path, labels: Labels, scorers: Sequence[Scorer], wanted: Collection[str]
) -> tuple[dict[Scorer, dict[str, np.ndarray]], list[str]]:
    """Each task's scores on the labelled frames of the `wanted` videos, and the other videos."""
    read = _read_arrays if path.suffix.lower() == ".npz" else _read_columns
    rows = read(path, scorers)
    if not rows.scores:
        examples = "; ".join(
            f"{s.task.name}_0 to {s.task.name}_{len(s.names) - 1}" for s in scorers
        )
        raise SurgError(f"{path} has scores for no task. A sheet needs the columns {examples}.")
    ids = {label_key(video): video for video in labels.videos}
    named = {
        name: name if name in labels.videos else ids.get(label_key(name), name)
        for name in set(rows.videos)
    }
    places: dict[str, dict[float, int]] = defaultdict(dict)
    for place, (name, frame) in enumerate(zip(rows.videos, rows.frames, strict=True)):
        if places[named[name]].setdefault(frame, place) != place:
            raise SurgError(f"{path} has frame {frame:.0f} of {name} twice. Keep one row.")
    predictions: dict[Scorer, dict[str, np.ndarray]] = {scorer: {} for scorer in rows.scores}
    problems = []
    for scorer, scores in rows.scores.items():
        given = ~np.isnan(scores).any(axis=1)
        for video in sorted(places.keys() & scorer.rows.keys() & set(wanted)):
            numbers = labels.videos[video].numbers[scorer.rows[video]]
            found = np.array([places[video].get(number, -1) for number in numbers.tolist()])
            lacking = numbers[(found < 0) | ~given[found]]
            if not len(lacking):
                predictions[scorer][video] = scores[found]
            elif given[list(places[video].values())].any():
                problems.append(
                    Problem(
                        f"{path} has no '{scorer.task.name}' prediction for {len(lacking)} "
                        f"labelled frames of {video}: {some(list(map(str, lacking)), 5)}. "
                        "Number the frames as the labels do, and predict them all."
                    )
                )
    raise_errors(problems)
    return predictions, sorted(places.keys() - set(wanted))


def _read_arrays(path: Path, scorers: Sequence[Scorer]) -> _Rows:
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise SurgError(f"{path} unpacks to over 1 GB. Keep only the held-out videos.")
        with np.load(path, allow_pickle=False) as arrays:
            videos, frames = arrays["video"].astype(str), arrays["frame"].astype(float)
            scores = {
                s: arrays[s.task.name].astype(float) for s in scorers if s.task.name in arrays
            }
    except (
        OSError,
        ValueError,
        KeyError,
        EOFError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise SurgError(
            f"{path} cannot be read ({error}). Write it with numpy.savez, with the arrays `video` "
            "(of strings, not objects), `frame` and one per task."
        ) from None
    _require_shape(path, "frame", frames, (videos.size,))
    _require_shape(path, "video", videos, (videos.size,))
    for scorer, array in scores.items():
        _require_shape(path, scorer.task.name, array, (videos.size, len(scorer.names)))
    return _Rows(videos.tolist(), frames.tolist(), scores)


def _require_shape(path: Path, name: str, array: np.ndarray, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise SurgError(f"{path}: `{name}` has the shape {array.shape}, and should have {shape}.")


def _read_columns(path: Path, scorers: Sequence[Scorer]) -> _Rows:
    sheet = read_sheet(path, ["video"])
    raise_errors(sheet.problems)
    video, frame = sheet.required_column("video"), sheet.required_column("frame")
    frames = _numbers(sheet, [frame])[:, 0]
    if np.isnan(frames).any():
        raise SurgError(f"{sheet.place(sheet.rows[np.isnan(frames).argmax()], frame)} is blank.")
    scores = {}
    for scorer in scorers:
        task = scorer.task
        spellings = [
            (f"{task.name}_{n}", f"{task.name}_{label}") for n, label in enumerate(scorer.names)
        ]
        if sheet.columns(*(name for names in spellings for name in names)):
            scores[scorer] = _numbers(sheet, [sheet.required_column(*names) for names in spellings])
        elif task.kind == "one-of" and (column := sheet.column(task.name)) is not None:
            scores[scorer] = _choices(sheet, column, scorer)
    return _Rows([row.cells[video] for row in sheet.rows], frames.tolist(), scores)


def _numbers(sheet: Sheet, columns: list[int]) -> np.ndarray:
    """Blank cells are NaN."""
    values = np.full((len(sheet.rows), len(columns)), np.nan)
    for row_values, row in zip(values, sheet.rows, strict=True):
        for place, column in enumerate(columns):
            if cell := row.cells[column]:
                if (number := to_number(cell)) is None:
                    raise SurgError(f"{sheet.place(row, column)}: '{cell[:40]}' is not a number.")
                row_values[place] = number
    return values


def _choices(sheet: Sheet, column: int, scorer: Scorer) -> np.ndarray:
    """A column of predicted labels, by name, as scores of 0 and 1."""
    vocabulary = Vocabulary(scorer.task.name, "one-of", scorer.names, ())
    scores = np.full((len(sheet.rows), len(scorer.names)), np.nan)
    for index, row in enumerate(sheet.rows):
        if cell := row.cells[column]:
            with sheet.errors_at(row, column):
                scores[index] = 0
                scores[index, vocabulary.column(cell)] = 1
    return scores
