"""The task-specific baselines: a model for each task, whose scores make one run."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from surg.train.workflow.baselines.resnet import finetune_resnet
from surg.train.workflow.clip import finetune_clip
from surg.train.workflow.job import HELD_OUT, Job, Trained


def resnet(job: Job) -> Iterator[Trained]:
    return per_task(job, finetune_resnet)


def clip(job: Job) -> Iterator[Trained]:
    return per_task(job, finetune_clip)


def per_task(job: Job, train: Callable[[Job], Iterable[Trained]]) -> Iterator[Trained]:
    """A model scores only the frames that are labelled for its task. Other entries are 0."""
    jobs = {task: job.for_task(task) for task in job.labels.tasks}
    results = {task: list(train(own)) for task, own in jobs.items() if len(own.rows["train"])}
    for index, checkpoint in enumerate(job.checkpoints):
        width = len(job.labels.names)
        scores = {part: np.zeros((len(job.rows[part]), width), np.float32) for part in HELD_OUT}
        weights: dict[str, np.ndarray] = {}
        curves: dict[str, list[float]] = {}
        models = {}
        for task, each in results.items():
            trained = each[index]
            for part, table in scores.items():
                own = job.table.observed[job.rows[part], task.columns.start]
                table[own, task.columns.start : task.columns.stop] = trained.scores[part]
            weights |= {f"{task.name}/{name}": value for name, value in trained.weights.items()}
            curves |= {f"{task.name}/{name}": curve for name, curve in trained.curves.items()}
            models[task.name] = trained.details
        epochs = max(each[index].epochs or 0 for each in results.values())
        details: dict[str, object] = {"tasks": list(models), "models": models}
        if job.model.labels == "single":
            shares = [own.dropped_positives for own in jobs.values()]
            counts = [own.table.positive[own.rows["train"]].sum() for own in jobs.values()]
            details["dropped_positives"] = float(np.dot(shares, counts) / max(1, sum(counts)))
        yield Trained(scores, weights, checkpoint, epochs, curves, details)
