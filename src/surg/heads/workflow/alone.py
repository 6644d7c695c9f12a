"""Training on one task of the labels, as if the study had no other."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from surg.errors import SurgError
from surg.heads.contract import Fitted, Head
from surg.heads.workflow.frames import NEVER, FrameTable, WorkflowJob
from surg.study.folds import limited
from surg.study.model import Labels, Task


def fit_alone(head: Head, jobs: Sequence[WorkflowJob]) -> Iterator[Fitted]:
    """As `head.fit`. The scores keep the rows and columns of the whole study."""
    table, inputs = jobs[0].truth, jobs[0].inputs
    task = table.labels.task(str(jobs[0].model.task))
    if head.untrained:
        for fitted in head.fit(jobs):
            yield replace(fitted, details=replace(fitted.details, tasks=(task.name,)))
        return

    labels, rows = _narrowed(table.labels, task)
    steps = {v: inputs.scored[v][own] if inputs.scored else own for v, own in rows.items()}
    inputs = replace(inputs.of(list(rows)), labels=labels, scored=steps)
    truth = FrameTable(labels)
    narrow = [replace(j, fold=limited(j.fold, rows), inputs=inputs, truth=truth) for j in jobs]
    for job in narrow:
        if not job.fold.train or not job.fold.val:
            raise SurgError(
                f"Fold {job.fold.number} of the {job.model.split} split lacks a training or a "
                f"validation video with labels for '{task.name}'. Choose another --split."
            )
    results = iter(head.fit(narrow))
    for job in jobs:
        for _, fitted in zip(job.checkpoints, results, strict=False):
            scores = {}
            for part, found in fitted.scores.items():
                is_labelled = table.observed[job.rows[part], task.columns.start]
                scores[part] = np.full((len(is_labelled), len(table.labels.names)), NEVER)
                scores[part][np.ix_(is_labelled, task.columns)] = found
            details = replace(fitted.details, tasks=(task.name,))
            yield replace(fitted, scores=scores, details=details)


def among_all(logits: np.ndarray, labels: Labels, task: str) -> np.ndarray:
    """What a model of one `task` predicts, in the columns of all the labels."""
    if logits.shape[1] == len(labels.names):  # an untrained head scores them all
        return logits
    wide = np.full((len(logits), len(labels.names)), NEVER)
    wide[:, labels.task(task).columns] = logits
    return wide


def _narrowed(labels: Labels, task: Task) -> tuple[Labels, dict[str, np.ndarray]]:
    """The task's own frames and columns, and which of each video's rows those frames are."""
    alone = FrameTable(labels).of_task(task).labels
    videos, rows = {}, {}
    for video, frames in alone.videos.items():
        if len(own := np.flatnonzero(frames.observed[:, 0])):
            rows[video] = own
            videos[video] = replace(
                frames,
                numbers=frames.numbers[own],
                positives=frames.positives[own],
                observed=frames.observed[own],
            )
    return replace(
        labels, tasks=alone.tasks, names=alone.names, prompts=alone.prompts, videos=videos
    ), rows
