"""A user's own tasks: their sheet of frames or time ranges, joined to their videos."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence, Set
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from surg.errors import Problem, SurgError, require_known, some
from surg.study.columns import ROLES
from surg.study.model import PART_NAMES, PARTS
from surg.study.names import HEADINGS, VideoNames, folded
from surg.study.people import person_key
from surg.study.settings.workflow import WorkflowSettings
from surg.study.sheets import SUFFIXES, Sheet, SheetRow, read_sheet
from surg.study.videos import FoundFiles
from surg.study.workflow.extents import Extent, Length, segment_lengths
from surg.study.workflow.label_studio import CHECK_RATE, export_sheet
from surg.study.workflow.reading import OWN, UNLABELLED, Collector, Recording, TaskLabels
from surg.study.workflow.sheet import TaskColumns
from surg.study.workflow.time_columns import TimeColumns
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video

MAX_FRAMES = 5_000_000  # over all rows
MAX_ENTRIES = 500_000_000  # frames x labels
MAX_PROBLEMS = 100
_SURGERIES = ("patient", "case", "surgery", "operation")  # a patient may have several
FACTS = {
    "surgery": tuple(word + end for word in _SURGERIES for end in ("", " id", " number", " no")),
    "person": ROLES["trainee"],
    "split": ROLES["split"],
}


class _Span(NamedTuple):
    row: SheetRow
    start: float  # in the sheet's frames, or in seconds
    end: float
    frames: range
    labels: dict[str, set[int] | None]  # by task; None where blank


@dataclass
class _LabelSheet:
    """A label sheet, video by video."""

    sheet: Sheet
    times: TimeColumns
    spans: dict[str, list[_Span]] = field(default_factory=lambda: defaultdict(list))
    facts: dict[tuple[str, str], str] = field(default_factory=dict)  # by video and kind
    spellings: dict[str, str] = field(default_factory=dict)  # of each person, by `person_key`

    def person_in(self, video: str) -> str | None:
        """A video of an unknown person could sit on the wrong side of a split."""
        if self.spellings and (video, "person") not in self.facts:
            raise SurgError(
                f"{self.sheet.place(self.spans[video][0].row)}: the person of {video} is blank. "
                "Fill it in, or list the column in `ignore` under [workflow] in surg.toml."
            )
        return self.facts.get((video, "person"))


def read_own(root: Path, found: FoundFiles, cached: Iterable[str], collector: Collector) -> None:
    settings = collector.settings
    tasks = [collector.tasks[name] for name in settings.tasks]
    path = collector.sheet = _choose_sheet(root, settings, found)
    names = VideoNames(found.videos, cached)
    is_export = path.suffix.lower() == ".json"
    if is_export:
        sheet = export_sheet(path, [*cached, *found.videos], collector)
    else:
        sheet = read_sheet(path, HEADINGS, worksheet=settings.worksheet)
    label_sheet = _read_rows(sheet, tasks, names, collector)
    collector.problems += names.notices()
    collector.has_split |= any(kind == "split" for _, kind in label_sheet.facts)
    blank_is_none = {task.task: _blank_is_none(task, label_sheet, collector) for task in tasks}
    rate = collector.rate if label_sheet.times.unit == "second" else None
    for name, spans in label_sheet.spans.items():
        with collector.attempt(path):
            numbers = np.unique(np.concatenate([_array(span.frames) for span in spans]))
            task_labels = {
                task.task: _task_labels(task, spans, numbers, label_sheet, blank_is_none[task.task])
                for task in tasks
            }
            surgery = label_sheet.facts.get((name, "surgery"), name)
            part = label_sheet.facts.get((name, "split"), "train")
            person = label_sheet.person_in(name)
            recording = Recording(
                name, OWN, surgery, part, numbers, task_labels, person=person, rate=rate
            )
            observed = np.any([labels.observed for labels in task_labels.values()], axis=0)
            if not observed.any():
                collector.notice(UNLABELLED, name)
                continue
            extent = _extent(label_sheet, spans, numbers[observed][-1] / (rate or 1))
            if is_export:
                extent = replace(extent, remedy=CHECK_RATE)
            _require_fit(extent, collector.footage.get(name))
            collector.add_numbered(replace(recording.select(observed), extent=extent))
    unlabelled = found.videos.keys() - label_sheet.spans.keys() - collector.recordings.keys()
    collector.notice(UNLABELLED, *sorted(unlabelled))


def _choose_sheet(root: Path, settings: WorkflowSettings, found: FoundFiles) -> Path:
    if settings.sheet:
        return root / settings.sheet.expanduser()
    sheets = [path for path in found.sheets if path.suffix.lower() in SUFFIXES]
    sheets = [path for path in sheets if path.stem.lower() != "ratings"] or sheets
    sheets = [path for path in sheets if path.stem.lower() == "labels"] or sheets
    if len(sheets) != 1:
        cause = f"It could be {some(list(map(str, sheets)))}" if sheets else "There is none"
        raise SurgError(
            f"[workflow.tasks] needs one sheet of labels. {cause}. Save it in the study as "
            "labels.xlsx, .csv or .tsv, or name it with `sheet` under [workflow] in surg.toml."
        )
    return sheets[0]


def _read_rows(
    sheet: Sheet, tasks: Sequence[Vocabulary], names: VideoNames, collector: Collector
) -> _LabelSheet:
    task_columns = [TaskColumns.of(sheet, task) for task in tasks]
    video_column = sheet.columns(*HEADINGS)[0]
    taken = {video_column, *sheet.columns(*collector.settings.ignore)}
    taken.update(column for task in task_columns for column in task.columns)
    times = TimeColumns.of(sheet, taken)
    facts = _fact_columns(sheet, taken)
    notices = times.undone()
    if unused := sheet.unused({*taken, times.start, times.end, *facts.values()}):
        notices.append(f"not used: {', '.join(unused)}. {_what_is_read(facts)}")
    collector.problems += [Problem(f"{sheet.source}: {text}.", notice=True) for text in notices]
    label_sheet = _LabelSheet(sheet, times)
    ids: dict[str, str | None] = {}
    errors = [problem.message for problem in sheet.problems]
    for row in sheet.rows:
        try:
            if (name := row.cells[video_column]) not in ids:
                ids[name] = None  # so that a missing video is named once
                with sheet.errors_at(row, video_column):
                    ids[name] = names.find(name)
            start, end = times.bounds(sheet, row)
            frames = times.frames(start, end, collector.rate, collector.settings.every)
            labels = {task.vocabulary.task: task.labels(sheet, row) for task in task_columns}
            if video := ids[name]:
                _note_facts(label_sheet, video, row, facts)
                label_sheet.spans[video].append(_Span(row, start, end, frames, labels))
            if not frames and times.start != times.end:
                setting = "rate" if times.unit == "second" else "every"
                collector.notice(
                    f"Too short to hold a frame (see the setting `{setting}`), in {sheet.source}",
                    sheet.row_name(row),
                )
        except SurgError as error:
            errors.append(str(error))
            if len(errors) > MAX_PROBLEMS:
                errors.append(f"{sheet.place(row)}: stopped here. Mend the faults above first.")
                break
    collector.problems += map(Problem, errors)
    most = min(MAX_FRAMES, MAX_ENTRIES // sum(len(task.labels) for task in tasks))
    if sum(len(span.frames) for spans in label_sheet.spans.values() for span in spans) > most:
        raise SurgError(
            f"{sheet.source} labels more than {most:,} frames. Check that times are in seconds, "
            "or take fewer frames with `rate` or `every` under [workflow]."
        )
    return label_sheet


def _fact_columns(sheet: Sheet, taken: Set[int]) -> dict[str, int]:
    """Of a trainee's and a surgeon's column, the trainee's is taken."""
    columns = {}
    for kind, headings in FACTS.items():
        for heading in headings:
            if set(sheet.columns(heading)) - taken:
                columns[kind] = sheet.required_column(heading)
                break
    return columns


def _what_is_read(facts: Container[str]) -> str:
    advice = "A column is read if it is a task under [workflow.tasks] in surg.toml"
    if "person" in facts:
        return advice
    return f"{advice}. If one says who operates, head it `trainee` or `surgeon`"


def _note_facts(
    label_sheet: _LabelSheet, video: str, row: SheetRow, columns: dict[str, int]
) -> None:
    """A video's surgery, person and part may stand on any of its rows, but must agree."""
    for kind, column in columns.items():
        if not (value := folded(row.cells[column])):
            continue
        with label_sheet.sheet.errors_at(row, column):
            if kind == "split":
                value = PART_NAMES.get(value, value[:40])
                require_known("part", [value], PARTS)
            elif kind == "person":
                name = " ".join(row.cells[column].split())
                value = label_sheet.spellings.setdefault(person_key(name), name)
            if (known := label_sheet.facts.setdefault((video, kind), value)) != value:
                raise SurgError(
                    f"{video} has the {kind} '{value}' here and '{known}' above. Keep one."
                )


def _blank_is_none(task: Vocabulary, label_sheet: _LabelSheet, collector: Collector) -> bool:
    """A sheet that never writes `none` can only say it with a blank."""
    if task.kind == "one-of":
        return False
    if chosen := collector.settings.tasks[task.task].blank:
        return chosen == "none"
    cells = [span.labels[task.task] for spans in label_sheet.spans.values() for span in spans]
    is_none = set() not in cells
    if None in cells:
        meaning = "show none of the labels" if is_none else "were not labelled"
        collector.notice(
            f"A blank cell means that the frames {meaning} (see the setting `blank`), in the task",
            task.task,
        )
    return is_none


def _task_labels(
    task: Vocabulary,
    spans: list[_Span],
    numbers: np.ndarray,
    label_sheet: _LabelSheet,
    blank_is_none: bool,
) -> TaskLabels:
    positives = np.zeros((len(numbers), len(task.labels)), bool)
    source = np.full(len(numbers), -1)  # the span that labelled each frame
    for index, span in sorted(enumerate(spans), key=lambda item: item[1].frames.start):
        labels = span.labels[task.task]
        if labels is None or not span.frames:
            continue
        first = numbers.searchsorted(span.frames.start)
        rows = slice(first, first + len(span.frames))
        if task.kind == "one-of":
            before = spans[source[first]].frames
            starts_on_its_end = before.start < span.frames.start == before.stop - 1
            if label_sheet.times.unit == "frame" and starts_on_its_end:
                # In "0-100, 100-200", the later one has 100.
                source[first], positives[first] = -1, False
            [label] = labels
            has_another_label = (source[rows] >= 0) & ~positives[rows, label]
            if has_another_label.any():
                other = spans[source[rows][has_another_label.argmax()]]
                sheet = label_sheet.sheet
                raise SurgError(
                    f"{sheet.place(span.row)} overlaps {sheet.row_name(other.row)} "
                    f"with another label of the one-of task '{task.task}'. Mend one of them."
                )
        positives[rows, list(labels)] = True
        source[rows] = index
    if blank_is_none and positives.any():
        return TaskLabels.everywhere(positives)
    return TaskLabels(positives, observed=source >= 0)


def _extent(label_sheet: _LabelSheet, spans: list[_Span], last_taken: float) -> Extent:
    times = label_sheet.times
    last = max(spans, key=lambda span: span.end)
    segments = {}
    if times.start != times.end:  # single frames say nothing of how long a label lasts
        included = 1 if times.unit == "frame" else 0
        for task in last.labels:
            segments[task] = segment_lengths(
                (span.start, span.end + included, label)
                for span in spans
                for label in span.labels[task] or ()
            )
    return Extent(
        times.unit,
        last.end,
        last_taken,
        label_sheet.sheet.place(last.row, times.end),
        segments,
        times.other_reading([span.row for span in spans], last.row),
    )


def _require_fit(extent: Extent, video: Video | None) -> None:
    """The length of a folder of pictures is known here. That of a file takes a decoder."""
    if video and video.fps and video.numbers:
        first, last = video.numbers[0], video.numbers[-1]
        length = Length((last - first + 1) / video.fps, last + 1)
        if problem := extent.doubt(video.id, length) or extent.overshoot(video.id, length):
            raise SurgError(problem.message)


def _array(frames: range) -> np.ndarray:
    return np.arange(frames.start, frames.stop, frames.step, dtype=np.int64)
