"""Workflow studies: labelled frames from public datasets and from users' own sheets."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from surg.errors import Problem, SurgError
from surg.study.model import LabelledFrames, Labels, Task
from surg.study.settings import Settings
from surg.study.workflow import cholec80, cholect50, endoscapes
from surg.study.workflow.own import read_own
from surg.study.workflow.reading import Reading, Recording, names_in
from surg.study.workflow.vocabulary import Vocabulary, shipped, vocabularies
from surg.video import Video


class Dataset(NamedTuple):
    name: str
    is_at: Callable[[Path], bool]  # goes by the label files, as the footage may have been moved
    read: Callable[[Path, Reading], None]


DATASETS = (
    Dataset("Cholec80", cholec80.is_cholec80, cholec80.read_cholec80),
    Dataset("CholecT50", cholect50.is_cholect50, cholect50.read_cholect50),
    Dataset("CholecT45", cholect50.is_cholect45, cholect50.read_cholect45),
    Dataset("Endoscapes2023", endoscapes.is_endoscapes, endoscapes.read_endoscapes),
)


def recognise(path: str | Path) -> str | None:
    """The names of the public datasets at `path` or one folder below it."""
    return ", ".join(dataset.name for dataset, _ in _find([Path(path)])) or None


def load(
    root: Path, settings: Settings, cached: Mapping[str, Mapping[str, Any]] | None = None
) -> tuple[dict[str, Video], Labels, list[Problem]] | None:
    """The footage on disk, the labels and the problems, or None if this is no workflow study.

    `cached` is the cache's index. With it, videos stay in the study when their footage is gone.
    """
    places = [root / path.expanduser() for path in settings.data]
    found = _find(places or [root])
    if not found and not settings.workflow.tasks:
        return None
    tasks = vocabularies(settings.workflow)
    _refuse_clashing_settings(settings, tasks, public=bool(found))
    reading = Reading(settings.workflow, cached or {})
    for dataset, folder in found:
        with reading.attempt(folder):
            dataset.read(folder, reading)
    if settings.workflow.tasks:
        private = settings.model_copy(update={"data": [p for p in places if not recognise(p)]})
        with reading.attempt(root):
            read_own(root, private, [tasks[name] for name in settings.workflow.tasks], reading)
    recordings = reading.recordings
    if not recordings and not reading.problems:
        message = "No labelled video is on disk or in the cache. Check `data` in surg.toml."
        reading.problems.append(Problem(message))
    videos = {name: own.video for name, own in recordings.items() if own.video}
    return videos, _labels(list(recordings.values()), tasks), reading.findings()


def _find(places: Iterable[Path]) -> list[tuple[Dataset, Path]]:
    def at(folders: Iterable[Path]) -> list[tuple[Dataset, Path]]:
        return [(kind, folder) for folder in folders for kind in DATASETS if kind.is_at(folder)]

    found = {}
    for place in places:
        below = (place / name for name in sorted(names_in(place)) if not name.startswith("."))
        for dataset, folder in at([place]) or at(below):
            found[DATASETS.index(dataset), folder.resolve()] = dataset, folder
    return [found[key] for key in sorted(found, key=lambda key: key[0])]


def _refuse_clashing_settings(
    settings: Settings, tasks: dict[str, Vocabulary], public: bool
) -> None:
    if any(view.trim for view in (settings.video, *settings.video.clips.values())):
        raise SurgError(
            "surg.toml: `trim` is for skill studies. Here the labels say which frames are used."
        )
    for name, known in shipped().items():
        if public and (tasks[name].kind, tasks[name].labels) != (known.kind, known.labels):
            raise SurgError(
                f"surg.toml: [workflow.tasks.{name}] redefines a task of the public datasets. "
                "Give your task another name, or leave out its kind and labels."
            )


def _labels(recordings: list[Recording], known: dict[str, Vocabulary]) -> Labels:
    """Lay the tasks that have any label side by side."""
    used = {task for own in recordings for task, marks in own.marks.items() if marks.observed.any()}
    present = [vocabulary for name, vocabulary in known.items() if name in used]
    tasks, width = [], 0
    for vocabulary in present:
        columns = range(width, width := width + len(vocabulary.labels))
        tasks.append(Task(vocabulary.task, vocabulary.kind, columns))

    def frames(own: Recording) -> LabelledFrames:
        positives = np.zeros((len(own.numbers), width), bool)
        observed = np.zeros((len(own.numbers), len(tasks)), bool)
        for place, task in enumerate(tasks):
            if marks := own.marks.get(task.name):
                positives[:, task.columns.start : task.columns.stop] = marks.positives
                observed[:, place] = marks.observed
        return LabelledFrames(own.dataset, own.surgery, own.numbers, positives, observed, own.part)

    return Labels(
        tuple(tasks),
        tuple(label for vocabulary in present for label in vocabulary.labels),
        tuple(prompt for vocabulary in present for prompt in vocabulary.prompts),
        {own.id: frames(own) for own in sorted(recordings, key=lambda own: own.id)},
    )
