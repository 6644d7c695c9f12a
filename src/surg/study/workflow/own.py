"""A user's own tasks: their sheet of frames or time ranges, joined to their videos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surg.errors import Problem, SurgError, some, unknown
from surg.study.model import PART_NAMES, PARTS
from surg.study.names import HEADINGS, VideoNames, folded
from surg.study.settings import Settings
from surg.study.tables import SUFFIXES, Row, Table, read_table
from surg.study.videos import Found, find_files
from surg.study.workflow.reading import OWN, UNLABELLED, Marks, Reading, Recording
from surg.study.workflow.sheet import Clock, TaskColumns, at, one_column
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video

MAX_FRAMES = 5_000_000  # over all rows
MAX_ENTRIES = 500_000_000  # frames x labels
MAX_PROBLEMS = 100
FACTS = {"surgery": ("surgery", "case", "patient", "operation"), "split": ("split",)}


class _Span(NamedTuple):
    row: Row
    frames: range
    labels: dict[str, set[int] | None]  # by task; None where blank


@dataclass
class _Sheet:
    """A label sheet, video by video."""

    table: Table
    clock: Clock
    spans: dict[str, list[_Span]] = field(default_factory=lambda: defaultdict(list))
    facts: dict[tuple[str, str], str] = field(default_factory=dict)  # by video and kind


def read_own(root: Path, settings: Settings, tasks: Sequence[Vocabulary], reading: Reading) -> None:
    found = find_files(root, settings)
    reading.problems += found.problems
    path = _choose_sheet(root, settings, found)
    names = VideoNames(found.videos, reading.cached)
    sheet = _read_sheet(
        read_table(path, HEADINGS, worksheet=settings.workflow.worksheet), tasks, names, reading
    )
    reading.problems += names.notices()
    blank_is_none = {task.task: _blank_is_none(task, sheet, reading) for task in tasks}
    for name, spans in sheet.spans.items():
        with reading.attempt(path):
            numbers = np.unique(np.concatenate([_array(span.frames) for span in spans]))
            marks = {t.task: _marks(t, spans, numbers, sheet, blank_is_none[t.task]) for t in tasks}
            surgery, part = (
                sheet.facts.get((name, "surgery"), name),
                sheet.facts.get((name, "split"), "train"),
            )
            recording = Recording(name, OWN, surgery, part, numbers, marks)
            recording = recording.select(np.any([own.observed for own in marks.values()], axis=0))
            if len(recording.numbers):
                _join(recording, found.videos.get(name), sheet.clock, reading)
            else:
                reading.notice(UNLABELLED, name)
    reading.notice(UNLABELLED, *sorted(found.videos.keys() - sheet.spans.keys()))


def _choose_sheet(root: Path, settings: Settings, found: Found) -> Path:
    if settings.workflow.sheet:
        return root / settings.workflow.sheet.expanduser()
    sheets = [path for path in found.sheets if path.suffix.lower() in SUFFIXES]
    sheets = [path for path in sheets if path.stem.lower() == "labels"] or sheets
    if len(sheets) != 1:
        cause = f"It could be {some(list(map(str, sheets)))}" if sheets else "There is none"
        raise SurgError(
            f"[workflow.tasks] needs one sheet of labels. {cause}. Save it in the study as "
            "labels.xlsx, .csv or .tsv, or name it with `sheet` under [workflow] in surg.toml."
        )
    return sheets[0]


def _read_sheet(
    table: Table, tasks: Sequence[Vocabulary], names: VideoNames, reading: Reading
) -> _Sheet:
    sheet = _Sheet(table, Clock.of(table))
    columns = [TaskColumns.of(table, task) for task in tasks]
    video = table.columns(*HEADINGS)[0]
    facts = {kind: one_column(table, *headings) for kind, headings in FACTS.items()}
    ids: dict[str, str | None] = {}
    errors = [problem.message for problem in table.problems]
    for row in table.rows:
        try:
            if (name := row.cells[video]) not in ids:
                ids[name] = None  # so that a missing video is named once
                with at(table, row, video):
                    ids[name] = names.find(name)
            frames = sheet.clock.frames(table, row, reading.settings)
            labels = {own.vocabulary.task: own.labels(table, row) for own in columns}
            if found := ids[name]:
                _note_facts(sheet, found, row, facts)
                sheet.spans[found].append(_Span(row, frames, labels))
            if not frames and sheet.clock.start != sheet.clock.end:
                setting = "rate" if sheet.clock.unit == "second" else "every"
                reading.notice(
                    f"Too short to hold a frame (see the setting `{setting}`), in {table.source}",
                    f"row {row.number}",
                )
        except SurgError as error:
            errors.append(str(error))
            if len(errors) > MAX_PROBLEMS:
                errors.append(f"{table.place(row)}: stopped here. Mend the faults above first.")
                break
    reading.problems += map(Problem, errors)
    most = min(MAX_FRAMES, MAX_ENTRIES // sum(len(task.labels) for task in tasks))
    if sum(len(span.frames) for spans in sheet.spans.values() for span in spans) > most:
        raise SurgError(
            f"{table.source} labels more than {most:,} frames. Check that times are in seconds, "
            "or take fewer frames with `rate` or `every` under [workflow]."
        )
    return sheet


def _note_facts(sheet: _Sheet, video: str, row: Row, columns: dict[str, int | None]) -> None:
    """A video's surgery and part may stand on any of its rows, but must agree."""
    for kind, column in columns.items():
        if column is None or not (value := folded(row.cells[column])):
            continue
        with at(sheet.table, row, column):
            if kind == "split":
                if value not in PART_NAMES:
                    raise unknown("part", value[:40], PARTS)
                value = PART_NAMES[value]
            if (known := sheet.facts.setdefault((video, kind), value)) != value:
                raise SurgError(
                    f"{video} has the {kind} '{value}' here and '{known}' above. Keep one."
                )


def _blank_is_none(task: Vocabulary, sheet: _Sheet, reading: Reading) -> bool:
    """A sheet that never writes `none` can only say it with a blank."""
    if task.kind == "one-of":
        return False
    if chosen := reading.settings.tasks[task.task].blank:
        return chosen == "none"
    cells = [span.labels[task.task] for spans in sheet.spans.values() for span in spans]
    is_none = set() not in cells
    if None in cells:
        meaning = "show none of the labels" if is_none else "were not labelled"
        reading.notice(
            f"A blank cell means that the frames {meaning} (see the setting `blank`), in the task",
            task.task,
        )
    return is_none


def _marks(
    task: Vocabulary, spans: list[_Span], numbers: np.ndarray, sheet: _Sheet, blank_is_none: bool
) -> Marks:
    positives = np.zeros((len(numbers), len(task.labels)), bool)
    source = np.full(len(numbers), -1)  # the span that labelled each frame
    for place, span in sorted(enumerate(spans), key=lambda item: item[1].frames.start):
        if (labels := span.labels[task.task]) is None or not span.frames:
            continue
        first = numbers.searchsorted(span.frames.start)
        rows = slice(first, first + len(span.frames))
        if task.kind == "one-of":
            before = spans[source[first]].frames
            if sheet.clock.unit == "frame" and before.start < before.stop - 1 == span.frames.start:
                # In "0-100, 100-200", the later one has 100.
                source[first], positives[first] = -1, False
            clashes = source[rows][(source[rows] >= 0) & ~positives[rows, min(labels)]]
            if len(clashes):
                raise SurgError(
                    f"{sheet.table.place(span.row)} overlaps row {spans[clashes[0]].row.number} "
                    f"with another label of the one-of task '{task.task}'. Mend one of them."
                )
        positives[rows, list(labels)] = True
        source[rows] = place
    return Marks(positives, (source >= 0) | (blank_is_none and positives.any()))


def _join(recording: Recording, video: Video | None, clock: Clock, reading: Reading) -> None:
    numbers = tuple(recording.numbers.tolist())
    rate = reading.settings.rate if clock.unit == "second" else None
    if video is None:
        reading.add(recording)
    elif video.fps is None:
        reading.add(replace(recording, video=replace(video, numbers=numbers, rate=rate)))
    else:
        assert video.numbers
        fps, first, last = video.fps, video.numbers[0], video.numbers[-1]

        def picture(number: int) -> int:
            if rate is None:
                return number
            shown = first + int(round(number / rate * fps, 6))
            return last if last < shown <= last + fps else shown  # an end time may be rounded up

        files = dict(zip(video.numbers, video.files, strict=True))
        if lacking := [str(picture(n)) for n in numbers if picture(n) not in files]:
            raise SurgError(
                f"{video.path} is missing the labelled frames {some(lacking, 5)}. It has "
                f"the numbers {first} to {last}, at {fps:g} a second (the setting video.fps)."
            )
        chosen = tuple(files[picture(number)] for number in numbers)
        reading.add(replace(recording, video=Video(video.id, chosen, rate or fps, numbers)))


def _array(frames: range) -> np.ndarray:
    return np.arange(frames.start, frames.stop, frames.step, dtype=np.int64)
