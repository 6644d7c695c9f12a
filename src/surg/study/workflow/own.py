"""A user's own tasks: their sheet of frames or time ranges, joined to their videos."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from surg.errors import SurgError, some
from surg.study.names import HEADINGS, VideoNames
from surg.study.settings.workflow import WorkflowSettings
from surg.study.sheets import SUFFIXES, converted, read_sheet
from surg.study.videos import FoundFiles
from surg.study.workflow.extents import Extent, Length, segment_lengths
from surg.study.workflow.label_studio import CHECK_RATE, export_sheet
from surg.study.workflow.reading import OWN, UNLABELLED, Collector, Recording, TaskLabels
from surg.study.workflow.rows import FACTS, LabelSheet, Span, read_rows
from surg.study.workflow.vocabulary import Vocabulary
from surg.video import Video


def read_own(root: Path, found: FoundFiles, cached: Iterable[str], collector: Collector) -> None:
    settings = collector.settings
    tasks = [collector.tasks[name] for name in settings.tasks]
    path = collector.sheet = _choose_sheet(root, settings, found)
    if not settings.sheet:
        twins = [other for other in found.sheets if other != path and other.stem == path.stem]
        collector.notice(f"Not read, as {path.name} is there too", *twins)
    names = VideoNames.of(found, cached)
    is_export = path.suffix.lower() == ".json"
    if is_export:
        facts = {heading for headings in FACTS.values() for heading in headings}
        sheet = export_sheet(path, [*cached, *found.videos, *found.part_of], facts, collector)
    else:
        sheet = read_sheet(path, HEADINGS, worksheet=settings.worksheet)
    label_sheet = read_rows(sheet, tasks, names, collector)
    collector.problems += names.notices()
    collector.has_split |= any(kind == "split" for _, kind in label_sheet.facts)
    blank_is_none = {task.task: _blank_is_none(task, label_sheet, collector) for task in tasks}
    for task in tasks:
        if not any(span.labels[task.task] for span in label_sheet.every_span()):
            collector.notice(f"No row of {sheet.source} has a label of the task", task.task)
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
                fps = settings.label_studio_fps
                given = fps if isinstance(fps, float) else None
                extent = replace(extent, remedy=CHECK_RATE, counted_at=given)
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
    sheets = converted(sheets)
    if len(sheets) != 1:
        cause = f"It could be {some(list(map(str, sheets)))}" if sheets else "There is none"
        raise SurgError(
            f"[workflow.tasks] needs one sheet of labels. {cause}. Save it in the study as "
            "labels.xlsx, .csv or .tsv, or name it with `sheet` under [workflow] in surg.toml."
        )
    return sheets[0]


def _blank_is_none(task: Vocabulary, label_sheet: LabelSheet, collector: Collector) -> bool:
    """A sheet that never writes `none` can only say it with a blank."""
    if task.kind == "one-of":
        return False
    if chosen := collector.settings.tasks[task.task].blank:
        return chosen == "none"
    cells = [span.labels[task.task] for span in label_sheet.every_span()]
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
    spans: list[Span],
    numbers: np.ndarray,
    label_sheet: LabelSheet,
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


def _extent(label_sheet: LabelSheet, spans: list[Span], last_taken: float) -> Extent:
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
