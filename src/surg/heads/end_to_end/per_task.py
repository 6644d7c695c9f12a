"""The task-specific baselines: a model for each task, whose scores make one run."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from surg.heads.contract import Fitted, Learned
from surg.heads.end_to_end.clip import finetune_clip
from surg.heads.end_to_end.resnet import finetune_resnet
from surg.heads.inputs import Inputs
from surg.heads.workflow import readout
from surg.heads.workflow.frames import WorkflowJob, dropped_positives
from surg.runs.run import Details
from surg.study.model import HELD_OUT, Task


def resnet(job: WorkflowJob) -> Iterator[Fitted]:
    return _per_task(job, finetune_resnet)


def clip(job: WorkflowJob) -> Iterator[Fitted]:
    return _per_task(job, finetune_clip)


def apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    assert inputs.labels and learned.details.models
    by_task = {}
    for task, details in learned.details.models.items():
        names = [name for name in learned.weights if name.rpartition("/")[0] == task]
        weights = {name.rpartition("/")[2]: learned.weights[name] for name in names}
        by_task[task] = readout.logits(weights, inputs.encoded_by(str(details.encoder)))
    frames = len(next(iter(by_task.values())))
    return np.hstack(
        [by_task.get(t.name, np.zeros((frames, len(t.columns)))) for t in inputs.labels.tasks]
    )


def _per_task(job: WorkflowJob, fit: Callable[[WorkflowJob], Iterable[Fitted]]) -> Iterator[Fitted]:
    jobs = {task: _job_for(task, job) for task in job.truth.labels.tasks}
    results = {task: list(fit(alone)) for task, alone in jobs.items() if len(alone.rows["train"])}
    dropped = _dropped(list(jobs.values())) if job.model.labels == "single" else None
    for checkpoint in range(len(job.checkpoints)):
        joined = _joined(job, {task: fits[checkpoint] for task, fits in results.items()})
        yield replace(joined, details=replace(joined.details, dropped_positives=dropped))


def _job_for(task: Task, job: WorkflowJob) -> WorkflowJob:
    """The same job with that task's frames and labels alone."""
    assert job.storage
    number = str(job.truth.labels.tasks.index(task) + 1)
    key, unfinished = f"{job.storage.key}-{number}", job.storage.unfinished / number
    storage = replace(job.storage, key=key, unfinished=unfinished)
    return replace(job, truth=job.truth.of_task(task), storage=storage)


def _joined(job: WorkflowJob, fits: Mapping[Task, Fitted]) -> Fitted:
    """A model scores only the frames that are labelled for its task. Other entries are 0."""
    width = len(job.truth.labels.names)
    scores = {part: np.zeros((len(job.rows[part]), width), np.float32) for part in HELD_OUT}
    weights: dict[str, np.ndarray] = {}
    curves: dict[str, list[float]] = {}
    for task, fitted in fits.items():
        for part in HELD_OUT:
            labelled = job.truth.observed[job.rows[part], task.columns.start]
            scores[part][labelled, task.columns.start : task.columns.stop] = fitted.scores[part]
        weights |= {f"{task.name}/{name}": value for name, value in fitted.weights.items()}
        curves |= {f"{task.name}/{name}": curve for name, curve in fitted.curves.items()}
    models = {task.name: fitted.details for task, fitted in fits.items()}
    state = next(iter(models.values())).encoder_state
    details = Details(tasks=tuple(models), models=models, encoder_state=state)
    epochs = max(fitted.epochs or 0 for fitted in fits.values())
    return Fitted(scores, weights, epochs, curves, details)


def _dropped(jobs: list[WorkflowJob]) -> float:
    shares = [dropped_positives(job) for job in jobs]
    counts = [job.truth.positive[job.rows["train"]].sum() for job in jobs]
    return float(np.dot(shares, counts) / max(1, sum(counts)))
