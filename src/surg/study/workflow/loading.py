"""Joining the public datasets and the user's own sheet into one study's labels."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from surg.errors import Problem, SurgError
from surg.study.datasets import find_labelled
from surg.study.model import LabelledFrames, Labels, Task
from surg.study.settings import Settings
from surg.study.workflow.own import read_own
from surg.study.workflow.reading import Collector, Recording
from surg.study.workflow.vocabulary import Vocabulary, shipped, vocabularies
from surg.video import Video


def load_labels(
    root: Path, settings: Settings, cached: Mapping[str, Mapping[str, Any]] | None = None
) -> tuple[dict[str, Video], Labels, list[Problem]] | None:
    """The footage on disk, the labels and the problems, or None if this is no workflow study.

    `cached` is the cache's index. With it, videos stay in the study when their footage is gone.
    """
    places = [root / path.expanduser() for path in settings.data]
    found = find_labelled(places or [root])
    if not found and not settings.workflow.tasks:
        return None
    public = {**shipped(), **{task.task: task for dataset, _ in found for task in dataset.tasks}}
    tasks = vocabularies(settings.workflow, public)
    _refuse_trim(settings)
    if found:
        _refuse_redefined(public, tasks)
    collector = Collector(settings.workflow, cached or {})
    for dataset, folder in found:
        with collector.attempt(folder):
            assert dataset.read_labels
            dataset.read_labels(folder, collector)
    if settings.workflow.tasks:
        own_places = [place for place in places if not find_labelled([place])]
        own_settings = settings.model_copy(update={"data": own_places})
        own_tasks = [tasks[name] for name in settings.workflow.tasks]
        with collector.attempt(root):
            read_own(root, own_settings, own_tasks, collector)
    recordings = collector.recordings
    if not recordings and not collector.problems:
        message = "No labelled video is on disk or in the cache. Check `data` in surg.toml."
        collector.problems.append(Problem(message))
    videos = {name: recording.video for name, recording in recordings.items() if recording.video}
    return videos, _labels(recordings, tasks), collector.findings()


def _refuse_trim(settings: Settings) -> None:
    if any(view.trim for view in (settings.video, *settings.video.clips.values())):
        raise SurgError(
            "surg.toml: `trim` is for skill studies. Here the labels say which frames are used."
        )


def _refuse_redefined(public: dict[str, Vocabulary], tasks: dict[str, Vocabulary]) -> None:
    for name, known in public.items():
        if (tasks[name].kind, tasks[name].labels) != (known.kind, known.labels):
            raise SurgError(
                f"surg.toml: [workflow.tasks.{name}] redefines a task of the public datasets. "
                "Give your task another name, or leave out its kind and labels."
            )


def _labels(recordings: dict[str, Recording], known: dict[str, Vocabulary]) -> Labels:
    """Lay the tasks that have any label side by side."""
    used = {
        task
        for recording in recordings.values()
        for task, labels in recording.task_labels.items()
        if labels.observed.any()
    }
    present = [vocabulary for name, vocabulary in known.items() if name in used]
    tasks, width = [], 0
    for vocabulary in present:
        columns = range(width, width + len(vocabulary.labels))
        tasks.append(Task(vocabulary.task, vocabulary.kind, columns))
        width = columns.stop

    def frames(recording: Recording) -> LabelledFrames:
        positives = np.zeros((len(recording.numbers), width), bool)
        observed = np.zeros((len(recording.numbers), len(tasks)), bool)
        for index, task in enumerate(tasks):
            if labels := recording.task_labels.get(task.name):
                positives[:, task.columns.start : task.columns.stop] = labels.positives
                observed[:, index] = labels.observed
        return LabelledFrames(
            recording.dataset,
            recording.surgery,
            recording.numbers,
            positives,
            observed,
            recording.part,
        )

    return Labels(
        tuple(tasks),
        tuple(label for vocabulary in present for label in vocabulary.labels),
        tuple(prompt for vocabulary in present for prompt in vocabulary.prompts),
        {video: frames(recordings[video]) for video in sorted(recordings)},
    )
