"""A predicted timeline as a picture: a lane for each label."""

import warnings
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator

from surg.files import new_file
from surg.prediction.timeline import Timeline
from surg.report.charts import COLOURS
from surg.report.formats import printable
from surg.study.model import Task

MOST_SHOWN = 12  # labels of a task in the terminal and the picture; the files have them all
TICKS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 86400)  # seconds


def draw_timeline(timeline: Timeline, path: Path) -> None:
    style = {"text.parse_math": False, "font.size": 9}
    with new_file(path) as draft, rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        _figure(timeline).savefig(draft, dpi=130)


def prominent(timeline: Timeline, task: Task) -> list[int]:
    """All labels of a small task. Of a large one, the most frequent, by first appearance."""
    if len(task.columns) <= MOST_SHOWN:
        return list(task.columns)
    frames = timeline.shown.sum(0)
    most = sorted(task.columns, key=lambda column: -frames[column])[:MOST_SHOWN]
    return sorted((c for c in most if frames[c]), key=lambda c: timeline.shown[:, c].argmax())


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def tick_step(seconds: float, most: int) -> float:
    """A round time that cuts `seconds` into no more than `most` parts."""
    return next((tick for tick in TICKS if seconds <= most * tick), seconds)


def _figure(timeline: Timeline) -> Figure:
    tasks = timeline.model.tasks
    lanes = [len(prominent(timeline, task)) or 1 for task in tasks]
    figure = Figure(figsize=(11, 0.24 * sum(lanes) + 0.4 * len(tasks) + 0.9), layout="constrained")
    panels = figure.subplots(len(tasks), sharex=True, height_ratios=lanes, squeeze=False)[:, 0]
    for number, (axes, task) in enumerate(zip(panels, tasks, strict=True)):
        _draw_task(axes, timeline, task, COLOURS[number % len(COLOURS)])
    start, end = timeline.times[0], timeline.times[-1] + timeline.step
    panels[-1].set(xlim=(start, end), xlabel="Time (h:mm:ss)")
    panels[-1].xaxis.set_major_locator(MultipleLocator(tick_step(end - start, 10)))
    panels[-1].xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
    title = timeline.model.predictor.model.title
    figure.suptitle(printable(f"{timeline.video}, as predicted by {title}"))
    return figure


def _draw_task(axes: Axes, timeline: Timeline, task: Task, colour: str) -> None:
    columns = prominent(timeline, task)
    for lane, column in enumerate(columns):
        bars = [(start, end - start) for start, end in timeline.spans(column)]
        axes.broken_barh(bars, (lane - 0.35, 0.7), color=colour, linewidth=0.2)
    axes.set_yticks(range(len(columns)), [printable(timeline.names[c])[:48] for c in columns])
    axes.set(ylim=(max(len(columns), 1) - 0.5, -0.5), axisbelow=True)
    title = printable(task.name)
    if (found := int(timeline.shown[:, task.columns].any(0).sum())) > len(columns):
        title += f" (the {len(columns)} most frequent of {found} found)"
    axes.set_title(title, loc="left", size=10, weight="bold")
    axes.grid(color="#E5E7EB")
    axes.spines[["top", "right"]].set_visible(False)
