"""Time in each step of the exercise, from the study's labels or else from its model of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surg.errors import SurgError
from surg.heads.catalogue import Catalogue
from surg.heads.inputs import Inputs
from surg.heads.skill.activity import activities
from surg.prediction.choice import Wanted
from surg.prediction.timeline_model import choose_timeline_model
from surg.runs.store import RunStore
from surg.study.model import Labels, Task
from surg.video import TIMELINE


@dataclass(frozen=True)
class StepTimes:
    seconds: Mapping[str, float]  # for every step, in the order of the labels
    predicted: bool


def step_times(store: RunStore, videos: Sequence[str]) -> dict[str, StepTimes]:
    """The steps are the first task that has one label at a time. A video may have none."""
    labels = store.study.labels
    tasks = [task for task in labels.tasks if task.kind == "one-of"] if labels else []
    if not labels or not tasks:
        return {}
    times = {}
    for video in videos:
        frames = labels.videos.get(video)
        if frames and frames.positives[:, tasks[0].columns].any():
            seconds = _seconds(frames.positives, frames.rate or labels.rate, labels, tasks[0])
            times[video] = StepTimes(seconds, predicted=False)
    unlabelled = [video for video in videos if video not in times]
    return times | (_predicted(store, labels, tasks[0], unlabelled) if unlabelled else {})


def _seconds(shown: np.ndarray, rate: float, labels: Labels, task: Task) -> dict[str, float]:
    return {labels.names[column]: float(shown[:, column].sum() / rate) for column in task.columns}


def _predicted(
    store: RunStore, labels: Labels, task: Task, videos: Sequence[str]
) -> dict[str, StepTimes]:
    try:
        model = choose_timeline_model(store, Catalogue(store.study), Wanted(sampler=TIMELINE))
    except SurgError:  # none is trained, or it is out of date
        return {}
    if task not in model.tasks:
        return {}
    backbone = str(model.predictor.model.backbone)
    cached, rate = store.cache.features(backbone, TIMELINE), store.cache.timeline_rates()[backbone]
    at_work, times = activities(store.study, store.cache, videos), {}
    for video in filter(cached.__contains__, videos):
        inputs = Inputs(store.cache, [video], (), backbone, TIMELINE, labels=labels)
        shown = model.decide(model.predictor.apply(inputs))
        if activity := at_work.get(video):  # the model gives the waiting a step too
            clock = cached.entries[video].read("times")
            shown = shown[(activity.start <= clock) & (clock < activity.end)]
        times[video] = StepTimes(_seconds(shown, rate, labels, task), predicted=True)
    return times
