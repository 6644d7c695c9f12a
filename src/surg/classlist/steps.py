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


@dataclass(frozen=True)
class Steps:
    """A video's steps, at a steady rate."""

    names: Sequence[str]
    shown: np.ndarray  # (times, steps) bool
    rate: float
    times: np.ndarray | None  # in seconds; None where the labels number the video's frames
    predicted: bool


def step_times(store: RunStore, videos: Sequence[str]) -> dict[str, StepTimes]:
    return {
        video: StepTimes(
            dict(zip(steps.names, (steps.shown.sum(axis=0) / steps.rate).tolist(), strict=True)),
            steps.predicted,
        )
        for video, steps in steps_of(store, videos).items()
    }


def steps_of(store: RunStore, videos: Sequence[str]) -> dict[str, Steps]:
    """The steps are the first task that has one label at a time. A video may have none."""
    labels = store.study.labels
    tasks = [task for task in labels.tasks if task.kind == "one-of"] if labels else []
    if not labels or not tasks:
        return {}
    task, steps = tasks[0], {}
    names = [labels.names[column] for column in task.columns]
    for video in videos:
        frames = labels.videos.get(video)
        if frames and (shown := frames.positives[:, task.columns]).any():
            times = frames.numbers / frames.rate if frames.rate else None
            steps[video] = Steps(names, shown, frames.rate or labels.rate, times, predicted=False)
    unlabelled = [video for video in videos if video not in steps]
    return steps | (_predicted(store, labels, task, unlabelled) if unlabelled else {})


def _predicted(
    store: RunStore, labels: Labels, task: Task, videos: Sequence[str]
) -> dict[str, Steps]:
    try:
        model = choose_timeline_model(store, Catalogue(store.study), Wanted(sampler=TIMELINE))
    except SurgError:  # none is trained, or it is out of date
        return {}
    if task not in model.tasks:
        return {}
    backbone = str(model.predictor.model.backbone)
    cached, rate = store.cache.features(backbone, TIMELINE), store.cache.timeline_rates()[backbone]
    at_work, steps = activities(store.study, store.cache, videos), {}
    names = [labels.names[column] for column in task.columns]
    for video in filter(cached.__contains__, videos):
        inputs = Inputs(store.cache, [video], (), backbone, TIMELINE, labels=labels)
        shown = model.decide(model.predictor.apply(inputs))[:, task.columns]
        times = cached.entries[video].read("times")
        if activity := at_work.get(video):  # the model gives the waiting a step too
            during = (activity.start <= times) & (times < activity.end)
            shown, times = shown[during], times[during]
        steps[video] = Steps(names, shown, rate, times, predicted=True)
    return steps
