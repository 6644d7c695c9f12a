"""Tasks with their labels and prompts: the shipped table, and what surg.toml adds or rewords."""

import csv
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from importlib.resources import files
from typing import Literal

from surg.errors import SurgError, require_known, unknown
from surg.study.settings.workflow import TaskSettings, WorkflowSettings

# CholecT50 spells four of Cholec80's phases its own way.
SYNONYMS = {
    "carlot-triangle-dissection": "CalotTriangleDissection",
    "clipping-and-cutting": "ClippingCutting",
    "cleaning-and-coagulation": "CleaningCoagulation",
    "gallbladder-extraction": "GallbladderRetraction",
}


def label_key(name: str) -> str:
    """A name without the case, spacing and joining marks that people type differently."""
    return re.sub(r"[\s_,-]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Vocabulary:
    """The labels of one task."""

    task: str
    kind: Literal["one-of", "several-of"]
    labels: tuple[str, ...]
    prompts: tuple[str, ...]

    @cached_property
    def _columns(self) -> dict[str, int]:
        columns = {label_key(label): column for column, label in enumerate(self.labels)}
        for synonym, label in SYNONYMS.items():
            if label_key(label) in columns:
                columns.setdefault(label_key(synonym), columns[label_key(label)])
        return columns

    def __contains__(self, label: str) -> bool:
        return label_key(label) in self._columns

    def column(self, label: str) -> int:
        if label not in self:
            raise unknown(f"{self.task} label", label[:80], self.labels)
        return self._columns[label_key(label)]


@cache
def shipped() -> Mapping[str, Vocabulary]:
    """The 110 labels of laparoscopic cholecystectomy: phase, cvs and triplet."""
    table = files(__package__).joinpath("labels.csv").read_text(encoding="utf-8")
    rows = list(csv.DictReader(table.splitlines()))
    return {
        task: Vocabulary(
            task,
            "one-of" if task == "phase" else "several-of",
            tuple(row["label"] for row in rows if row["task"] == task),
            tuple(row["prompt"] for row in rows if row["task"] == task),
        )
        for task in dict.fromkeys(row["task"] for row in rows)
    }


def vocabularies(
    settings: WorkflowSettings, public: Mapping[str, Vocabulary]
) -> dict[str, Vocabulary]:
    """Every task that a study with these settings can have, in column order."""
    tasks = dict(public)
    for name, task in settings.tasks.items():
        tasks[name] = _own_task(name, task, public.get(name))
    for name, wordings in settings.prompts.items():
        try:
            require_known("task", [name], tasks)
            prompts = list(tasks[name].prompts)
            for label, wording in wordings.items():
                prompts[tasks[name].column(label)] = wording
        except SurgError as error:
            raise SurgError(f"surg.toml, [workflow.prompts.{name}]: {error}") from None
        tasks[name] = replace(tasks[name], prompts=tuple(prompts))
    return tasks


def _own_task(name: str, task: TaskSettings, known: Vocabulary | None) -> Vocabulary:
    """A task of surg.toml. What it leaves out comes from the `known` task of its name."""
    place = f"surg.toml, [workflow.tasks.{name}]"
    kind = task.kind or (known.kind if known else None)
    labels = task.labels or (known.labels if known else ())
    if not kind or not labels:
        raise SurgError(f'{place}: give `labels = [...]` and `kind = "one-of"` or "several-of".')
    if kind == "one-of" and len(labels) < 2:
        raise SurgError(f'{place}: a one-of task needs two labels or more; else use "several-of".')
    if len({label_key(label) for label in labels}) < len(labels):
        raise SurgError(f"{place}: two labels differ only in case or spacing. Rename one.")
    if known and not task.labels and "prompt" not in task.model_fields_set:
        return replace(known, kind=kind)
    prompts = (task.prompt.replace("{label}", label.replace("_", " ")) for label in labels)
    return Vocabulary(name, kind, tuple(labels), tuple(prompts))
