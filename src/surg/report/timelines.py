"""Predicted timelines as JSON, as tables and in the terminal."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from surg.errors import Problem, Result
from surg.files import digest, slug, write_json
from surg.prediction.timeline import Timeline
from surg.report.formats import for_terminal, printable, wrapped
from surg.report.tables import Cell, Table
from surg.report.timeline_picture import clock, draw_timeline, prominent
from surg.study.tables import write_csv

MODEL_KEYS = ("head", "split", "backbone", "loss", "labels", "checkpoint")


@dataclass(frozen=True)
class Timelines(Result):
    timelines: Sequence[Timeline]
    written: Sequence[Path]
    problems: list[Problem]

    def to_json(self) -> list[dict[str, Any]]:
        return [_as_json(timeline) for timeline in self.timelines]

    def text(self) -> str:
        width, lines = shutil.get_terminal_size().columns, []
        for timeline in self.timelines:
            lines.append(for_terminal(_summary(timeline), width))
            lines += [wrapped(f"Warning: {warning}", width) for warning in timeline.warnings]
            lines.append("")
        if self.timelines:
            title = self.timelines[0].model.predictor.model.title
            lines.append(
                wrapped(f"Predicted by {title}; `surg evaluate` gives its accuracy.", width)
            )
        return "\n".join([*lines, *(printable(f"Wrote {path}") for path in self.written)])


def save_timeline(timeline: Timeline, folder: Path) -> list[Path]:
    """It replaces only an earlier timeline of the same video. A namesake's gets a number."""
    stem = slug(timeline.video)
    if stem != timeline.video:
        stem += f"-{digest(timeline.video)[:6]}"
    names = (f"{stem}-{number}" if number > 1 else stem for number in count(1))
    name = next(n for n in names if _is_free(folder / f"{n}.timeline.json", timeline))
    # The middle word keeps these from replacing a label file named after the video.
    as_json, table, picture = (folder / f"{name}.timeline.{end}" for end in ("json", "csv", "png"))
    write_json(as_json, _as_json(timeline))
    rows = [
        (timeline.video, task.name, label, start, end)
        for task in timeline.model.tasks
        for start, end, label in timeline.segments(task)
    ]
    write_csv(table, ["video", "task", "label", "start", "end"], rows)
    draw_timeline(timeline, picture)
    return [as_json, table, picture]


def _is_free(path: Path, timeline: Timeline) -> bool:
    try:
        earlier = json.loads(path.read_bytes())
    except FileNotFoundError:
        return True
    except ValueError:
        return False
    if "content" in earlier:
        return earlier["content"] == timeline.content
    return earlier.get("path") == str(timeline.path)  # from before checksums were saved


def _as_json(timeline: Timeline) -> dict[str, Any]:
    tasks = {}
    for task in timeline.model.tasks:
        scores = expit(timeline.logits[:, task.columns].astype(float)).round(4).T.tolist()
        cut = timeline.model.thresholds[task.columns].min()
        tasks[task.name] = {
            "kind": task.kind,
            "threshold": None if task.kind == "one-of" else round(float(expit(cut)), 4),
            "segments": [
                {"label": label, "start": start, "end": end}
                for start, end, label in timeline.segments(task)
            ],
            "scores": dict(zip((timeline.names[c] for c in task.columns), scores, strict=True)),
        }
    return {
        "video": timeline.video,
        "path": str(timeline.path),
        "content": timeline.content,
        "model": {key: getattr(timeline.model.predictor.model, key) for key in MODEL_KEYS},
        "times": timeline.times.round(3).tolist(),
        "tasks": tasks,
        "warnings": list(timeline.warnings),
    }


def _summary(timeline: Timeline) -> Table:
    rows: list[list[Cell]] = []
    for task in timeline.model.tasks:
        for column in prominent(timeline, task):
            spans = timeline.spans(column)
            first, last = (clock(spans[0, 0]), clock(spans[-1, 1])) if len(spans) else (None, None)
            total = clock(np.diff(spans).sum())
            rows.append([task.name, timeline.names[column], first, last, total, len(spans)])
    columns = ["Task", "Label", "First", "Last", "In all", "Stretches"]
    return Table(f"{timeline.video}: {len(timeline.times):,} frames", columns, rows)
