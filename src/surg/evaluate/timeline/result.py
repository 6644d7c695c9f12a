"""A surgery's predicted timeline: as JSON, as a table and as a picture."""

import shutil
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MultipleLocator
from scipy.special import expit

from surg.errors import Problem
from surg.evaluate.formats import for_terminal, printable, wrapped
from surg.evaluate.report.charts import COLOURS
from surg.evaluate.tables import Table
from surg.evaluate.timeline.model import Predictor
from surg.files import digest, new_file, slug, write_json
from surg.study.model import Task
from surg.study.tables import write_csv

MOST_SHOWN = 12  # labels of a task in the terminal and the picture; the files have them all
TICKS = (1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 86400)  # seconds


@dataclass(frozen=True)
class Timeline:
    video: str
    path: Path
    times: np.ndarray  # seconds from the start, of each frame that was scored
    step: float  # the usual time between those frames
    logits: np.ndarray
    predictor: Predictor
    names: Sequence[str]
    warnings: Sequence[str]

    @cached_property
    def shown(self) -> np.ndarray:
        return self.predictor.decide(self.logits)

    def spans(self, column: int) -> np.ndarray:
        """Each stretch of a label as its start and end in seconds. Missing frames end one."""
        following = np.append(self.times[1:], np.inf)
        ends = np.where(following - self.times > 1.5 * self.step, self.times + self.step, following)
        starts, ends = self.times[self.shown[:, column]], ends[self.shown[:, column]]
        return np.column_stack([np.setdiff1d(starts, ends), np.setdiff1d(ends, starts)]).round(3)

    def segments(self, task: Task) -> list[tuple[float, float, str]]:
        return sorted(
            (start, end, self.names[column])
            for column in task.columns
            for start, end in self.spans(column).tolist()
        )

    def to_json(self) -> dict[str, Any]:
        tasks = {}
        for task in self.predictor.tasks:
            scores = expit(self.logits[:, task.columns].astype(float)).round(4).T.tolist()
            cut = self.predictor.thresholds[task.columns].min()
            tasks[task.name] = {
                "kind": task.kind,
                "threshold": None if task.kind == "one-of" else round(float(expit(cut)), 4),
                "segments": [
                    {"label": label, "start": start, "end": end}
                    for start, end, label in self.segments(task)
                ],
                "scores": dict(zip((self.names[c] for c in task.columns), scores, strict=True)),
            }
        model = {
            k: v
            for k, v in asdict(self.predictor.model).items()
            if k not in ("kind", "setting", "sampler")
        }
        return {
            "video": self.video,
            "path": str(self.path),
            "model": model,
            "times": self.times.round(3).tolist(),
            "tasks": tasks,
            "warnings": list(self.warnings),
        }

    def summary(self) -> Table:
        rows: list[list[Any]] = []
        for task in self.predictor.tasks:
            for column in self._prominent(task):
                spans = self.spans(column)
                ends = [clock(spans[0, 0]), clock(spans[-1, 1])] if len(spans) else [None, None]
                total = clock(np.diff(spans).sum())
                rows.append([task.name, self.names[column], *ends, total, len(spans)])
        columns = ["Task", "Label", "First", "Last", "In all", "Stretches"]
        return Table(f"{self.video}: {len(self.times):,} frames", columns, rows)

    def save(self, folder: Path) -> list[Path]:
        name = slug(self.video)
        name += "" if name == self.video else f"-{digest(self.video)[:6]}"
        # The middle word keeps these from replacing a label file named after the video.
        paths = [folder / f"{name}.timeline.{suffix}" for suffix in ("json", "csv", "png")]
        write_json(paths[0], self.to_json())
        rows = [
            (self.video, task.name, label, start, end)
            for task in self.predictor.tasks
            for start, end, label in self.segments(task)
        ]
        write_csv(paths[1], ["video", "task", "label", "start", "end"], rows)
        style = {"text.parse_math": False, "font.size": 9}
        with new_file(paths[2]) as draft, rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self._picture().savefig(draft, dpi=130)
        return paths

    def _prominent(self, task: Task) -> list[int]:
        """All labels of a small task. Of a large one, the most frequent, by first appearance."""
        if len(task.columns) <= MOST_SHOWN:
            return list(task.columns)
        frames = self.shown.sum(0)
        most = sorted(task.columns, key=lambda column: -frames[column])[:MOST_SHOWN]
        return sorted((c for c in most if frames[c]), key=lambda c: self.shown[:, c].argmax())

    def _picture(self) -> Figure:
        tasks = self.predictor.tasks
        lanes = [self._prominent(task) for task in tasks]
        heights = [len(own) or 1 for own in lanes]
        size = (11, 0.24 * sum(heights) + 0.4 * len(tasks) + 0.9)
        figure = Figure(figsize=size, layout="constrained")
        axes = figure.subplots(len(tasks), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for number, (ax, task, columns) in enumerate(zip(axes, tasks, lanes, strict=True)):
            for lane, column in enumerate(columns):
                bars = [(start, end - start) for start, end in self.spans(column)]
                colour = COLOURS[number % len(COLOURS)]
                ax.broken_barh(bars, (lane - 0.35, 0.7), color=colour, linewidth=0.2)
            ax.set_yticks(range(len(columns)), [printable(self.names[c])[:48] for c in columns])
            ax.set(ylim=(max(len(columns), 1) - 0.5, -0.5), axisbelow=True)
            found = int(self.shown[:, task.columns].any(0).sum())
            part = f" (the {len(columns)} most frequent of {found} found)" * (found > len(columns))
            ax.set_title(printable(task.name) + part, loc="left", size=10, weight="bold")
            ax.grid(color="#E5E7EB")
            ax.spines[["top", "right"]].set_visible(False)
        start, end = self.times[0], self.times[-1] + self.step
        tick = next((tick for tick in TICKS if end - start <= 10 * tick), end - start)
        axes[-1].set(xlim=(start, end), xlabel="Time (h:mm:ss)")
        axes[-1].xaxis.set_major_locator(MultipleLocator(tick))
        axes[-1].xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: clock(seconds)))
        figure.suptitle(printable(f"{self.video}, as predicted by {title(self.predictor)}"))
        return figure


@dataclass(frozen=True)
class Timelines:
    timelines: Sequence[Timeline]
    written: Sequence[Path]
    problems: list[Problem]

    def to_json(self) -> list[dict[str, Any]]:
        return [timeline.to_json() for timeline in self.timelines]

    def __str__(self) -> str:
        width, lines = shutil.get_terminal_size().columns, []
        for timeline in self.timelines:
            lines.append(for_terminal(timeline.summary(), width))
            lines += [*(wrapped(f"Warning: {own}", width) for own in timeline.warnings), ""]
        if self.timelines:
            model = title(self.timelines[0].predictor)
            lines.append(
                wrapped(f"Predicted by {model}; `surg evaluate` gives its accuracy.", width)
            )
        return "\n".join([*lines, *(printable(f"Wrote {path}") for path in self.written)])


def title(predictor: Predictor) -> str:
    frozen = "frozen " * predictor.runs[0].details["frozen"]
    return f"{predictor.model.head} on {frozen}{predictor.model.backbone}"


def clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"
