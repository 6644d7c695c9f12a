"""The rows of a label sheet, gathered by video."""

from collections import defaultdict
from collections.abc import Container, Sequence, Set
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from surg.errors import Problem, SurgError, require_known
from surg.study.columns import ROLES
from surg.study.model import PART_NAMES, PARTS
from surg.study.names import HEADINGS, VideoNames, folded
from surg.study.people import person_key
from surg.study.sheets import Sheet, SheetRow
from surg.study.workflow.reading import Collector
from surg.study.workflow.sheet import TaskColumns
from surg.study.workflow.time_columns import TimeColumns
from surg.study.workflow.vocabulary import Vocabulary

MAX_FRAMES = 5_000_000  # over all rows
MAX_ENTRIES = 500_000_000  # frames x labels
MAX_PROBLEMS = 100
_SURGERIES = ("patient", "case", "surgery", "operation")  # a patient may have several
FACTS = {
    "surgery": tuple(word + end for word in _SURGERIES for end in ("", " id", " number", " no")),
    "person": ROLES["trainee"],
    "split": ROLES["split"],
}


class Span(NamedTuple):
    row: SheetRow
    start: float  # in the sheet's frames, or in seconds
    end: float
    frames: range
    labels: dict[str, set[int] | None]  # by task; None where blank


@dataclass
class LabelSheet:
    """A label sheet, video by video."""

    sheet: Sheet
    times: TimeColumns
    spans: dict[str, list[Span]] = field(default_factory=lambda: defaultdict(list))
    facts: dict[tuple[str, str], str] = field(default_factory=dict)  # by video and kind
    spellings: dict[str, str] = field(default_factory=dict)  # of each person, by `person_key`

    def every_span(self) -> list[Span]:
        return [span for spans in self.spans.values() for span in spans]

    def person_in(self, video: str) -> str | None:
        """A video of an unknown person could sit on the wrong side of a split."""
        if self.spellings and (video, "person") not in self.facts:
            raise SurgError(
                f"{self.sheet.place(self.spans[video][0].row)}: the person of {video} is blank. "
                "Fill it in, or list the column in `ignore` under [workflow] in surg.toml."
            )
        return self.facts.get((video, "person"))


def read_rows(
    sheet: Sheet, tasks: Sequence[Vocabulary], names: VideoNames, collector: Collector
) -> LabelSheet:
    task_columns = [TaskColumns.of(sheet, task) for task in tasks]
    video_column = sheet.columns(*HEADINGS)[0]
    taken = {video_column, *sheet.columns(*collector.settings.ignore)}
    taken.update(column for task in task_columns for column in task.columns)
    times = TimeColumns.of(sheet, taken)
    facts = _fact_columns(sheet, taken)
    notices = times.undone()
    if continued := _continue_videos(sheet, video_column):
        notices.append(f"a row without a video, such as row {continued[0]}, is of the video above")
    if unused := sheet.unused({*taken, times.start, times.end, *facts.values()}):
        notices.append(f"not used: {', '.join(unused)}. {_what_is_read(facts)}")
    collector.problems += [Problem(f"{sheet.source}: {text}.", notice=True) for text in notices]
    label_sheet = LabelSheet(sheet, times)
    ids: dict[str, str | None] = {}
    errors = [problem.message for problem in sheet.problems]
    for row in sheet.rows:
        try:
            if (name := row.cells[video_column]) not in ids:
                ids[name] = None  # so that a missing video is named once
                with sheet.errors_at(row, video_column):
                    if not name:
                        raise SurgError("the video is blank. Fill it in, or delete the row.")
                    ids[name] = names.find(name)
            start, end = times.bounds(sheet, row)
            frames = times.frames(start, end, collector.rate, collector.settings.every)
            labels = {task.vocabulary.task: task.labels(sheet, row) for task in task_columns}
            if video := ids[name]:
                _note_facts(label_sheet, video, row, facts)
                label_sheet.spans[video].append(Span(row, start, end, frames, labels))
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
    if sum(len(span.frames) for span in label_sheet.every_span()) > most:
        raise SurgError(
            f"{sheet.source} labels more than {most:,} frames. Check that times are in seconds, "
            "or take fewer frames with `rate` or `every` under [workflow]."
        )
    return label_sheet


def _continue_videos(sheet: Sheet, column: int) -> list[int]:
    """Saved as CSV, a merged name stays only in its first row. Gives the rows that were filled."""
    continued = []
    for above, row in pairwise(sheet.rows):
        if above.cells[column] and not row.cells[column] and row.number == above.number + 1:
            row.cells[column] = above.cells[column]
            continued.append(row.number)
    return continued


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
    label_sheet: LabelSheet, video: str, row: SheetRow, columns: dict[str, int]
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
