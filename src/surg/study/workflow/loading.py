"""Joining the public datasets and the user's own sheet into one study's labels."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from surg.errors import SurgError
from surg.study.datasets import find_labelled
from surg.study.model import LabelledFrames, Labels, Task
from surg.study.settings import Settings
from surg.study.videos import FoundFiles
from surg.study.workflow.own import read_own
from surg.study.workflow.reading import Collector, Extracted, Recording
from surg.study.workflow.vocabulary import Vocabulary, shipped, vocabularies


def collect_labels(
    root: Path, settings: Settings, found: FoundFiles, cached: Iterable[str], extracted: Extracted
) -> Collector | None:
    """The recordings of every dataset and of the user's sheet, or None if the study has neither."""
    places = [root / path.expanduser() for path in settings.data]
    datasets = find_labelled(places or [root])
    workflow = settings.workflow
    if not datasets and not workflow.tasks:
        return None
    public = {**shipped(), **{task.task: task for dataset, _ in datasets for task in dataset.tasks}}
    tasks = vocabularies(workflow, public)
    if datasets:
        _refuse_redefined(public, tasks)
    usual_rate = max((dataset.rate for dataset, _ in datasets), default=1.0)
    rate = extracted.rate or workflow.rate or usual_rate
    collector = Collector(workflow, tasks, rate, extracted, dict(found.videos))
    for dataset, folder in datasets:
        with collector.attempt(folder):
            assert dataset.read_labels
            dataset.read_labels(folder, collector)
        collector.has_split |= dataset.has_split
    if workflow.tasks:
        with collector.attempt(root):
            read_own(root, found, cached, collector)
    return collector


def _refuse_redefined(public: dict[str, Vocabulary], tasks: dict[str, Vocabulary]) -> None:
    for name, known in public.items():
        if (tasks[name].kind, tasks[name].labels) != (known.kind, known.labels):
            raise SurgError(
                f"surg.toml: [workflow.tasks.{name}] redefines a task of the public datasets. "
                "Give your task another name, or leave out its kind and labels."
            )


def labels_of(collector: Collector) -> Labels:
    """Lay the tasks that have any label side by side."""
    recordings = collector.recordings
    used = {
        task
        for recording in recordings.values()
        for task, labels in recording.task_labels.items()
        if labels.observed.any()
    }
    present = [vocabulary for name, vocabulary in collector.tasks.items() if name in used]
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
            recording.person,
            recording.rate,
        )

    return Labels(
        tuple(tasks),
        tuple(label for vocabulary in present for label in vocabulary.labels),
        tuple(prompt for vocabulary in present for prompt in vocabulary.prompts),
        {video: frames(recordings[video]) for video in sorted(recordings)},
        collector.rate,
        collector.has_split,
        {video: known.extent for video, known in sorted(recordings.items()) if known.extent},
    )
