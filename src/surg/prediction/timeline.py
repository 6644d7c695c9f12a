"""What happens when, in a new surgery."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from surg.cache import Entry
from surg.cache.entry import Json
from surg.errors import Problem
from surg.prediction.predictor import Scratch
from surg.prediction.timeline_model import TimelineModel
from surg.prediction.videos import find_videos, framed, framing_warnings
from surg.runs.store import RunStore
from surg.runs.view import Framing, framing_of
from surg.study.model import Labels, Task
from surg.video import LABELLED, TIMELINE, Video

SPARSEST = 5  # times a temporal head's own step; far beyond it, the head mostly reads empty slots


@dataclass(frozen=True)
class Timeline:
    video: str
    path: Path
    times: np.ndarray  # seconds from the start, of each frame that was scored
    step: float  # the usual time between those frames
    logits: np.ndarray
    model: TimelineModel
    names: Sequence[str]
    warnings: Sequence[str]
    content: str  # the footage's checksum

    @cached_property
    def shown(self) -> np.ndarray:
        return self.model.decide(self.logits)

    def spans(self, column: int) -> np.ndarray:
        """Each stretch of a label as its start and end in seconds. Missing frames end one."""
        following = np.append(self.times[1:], np.inf)
        ends = np.where(following - self.times > 1.5 * self.step, self.times + self.step, following)
        starts, ends = self.times[self.shown[:, column]], ends[self.shown[:, column]]
        return np.column_stack([np.setdiff1d(starts, ends), np.setdiff1d(ends, starts)]).round(3)

    def segments(self, task: Task) -> list[tuple[float, float, str]]:
        return sorted(
            (start, end, self.names[column])
            for column in task.columns
            for start, end in self.spans(column).tolist()
        )


def draw_timelines(
    store: RunStore,
    model: TimelineModel,
    paths: Sequence[Path],
    scratch: Scratch,
    later: Json | None = None,
) -> tuple[list[Timeline], list[Problem]]:
    """`later` is the recipe of a skill model that will score the same videos."""
    study, predictor = store.study, model.predictor
    assert study.labels
    timeline = predictor.features and predictor.features["features"]["settings"].get(TIMELINE)
    rate = timeline["rate"] if timeline else model.runs[0].details.rate or study.labels.rate
    found, problems = find_videos(paths, study, study.settings.video.fps)
    framing, entries = _framing(store, model)
    found = framed(found, framing, study, store.cache, entries)
    videos = found if timeline else [_sampled(video, rate) for video in found]
    seen = _learned_from(model, study.labels)
    seen_contents = {store.cache.identities[v]["content"] for v in seen & store.cache.keys.keys()}
    seen_paths = {study.videos[video].path.resolve() for video in seen & study.videos.keys()}

    timelines = []
    new = scratch.extract(predictor, videos, later=later)
    for video in new.videos:
        entry = new.entries[video.id]
        times = entry.read("times") if timeline else entry.read("index") / (video.fps or rate)
        step = float(np.median(np.diff(times))) if len(times) > 1 else 1 / rate
        warnings = []
        content = new.cache.identities[video.id]["content"]
        if content in seen_contents or video.path.resolve() in seen_paths:
            warnings.append("The model has learned from this surgery, so this is no test of it.")
        warnings += [*framing_warnings(framing, study), *model.warnings]
        warnings += _too_sparse(step, rate, model)
        logits = predictor.apply(new.inputs(video))
        names = study.labels.names
        timelines.append(
            Timeline(video.id, video.path, times, step, logits, model, names, warnings, content)
        )
    return timelines, [*model.problems, *new.problems, *problems]


def _framing(store: RunStore, model: TimelineModel) -> tuple[Framing, dict[str, Entry]]:
    """How the training videos were cropped, from their features or else their frames."""
    cache, made = store.cache, model.predictor.model
    if model.predictor.features:
        entries = cache.features(str(made.backbone), made.sampler).entries
    else:
        entries = cache.frames(LABELLED).entries if cache.listed("frames") else {}
    entries = {
        video: entries[video] for video in store.study.videos_for("workflow") if video in entries
    }
    framing = framing_of(store.study, entries)
    if (view := model.runs[0].details.view) is not None:
        framing = replace(framing, crop=view.get("crop") and tuple(view["crop"]))
    return framing, entries


def _learned_from(model: TimelineModel, labels: Labels) -> set[str]:
    """The videos of the training and validation surgeries, in whichever dataset."""
    videos = {video for run in model.runs for video in run.videos["train"] + run.videos["val"]}
    surgeries = {labels.videos[video].surgery for video in videos}
    return {video for video, frames in labels.videos.items() if frames.surgery in surgeries}


def _too_sparse(step: float, rate: float, model: TimelineModel) -> Iterator[str]:
    if step > 2 / rate:
        yield (
            f"The pictures' numbers put them {step:g} s apart. If they count the frames of "
            "a video, set its frame rate as `fps` under [video] in surg.toml."
        )
    learned = model.runs[0].details.time_step
    if learned and step > SPARSEST * learned:
        yield (
            f"'{model.predictor.head.name}' learned from frames {learned:g} s apart, and "
            f"these are {step:g} s apart. A per-frame head, such as `linear`, may do better."
        )


def _sampled(video: Video, rate: float) -> Video:
    """The video at no more than `rate` frames a second."""
    if video.fps is None:
        return replace(video, rate=rate)
    numbers = np.array(video.numbers)
    steps = ((numbers - numbers[0]) * rate / video.fps).round(6) // 1
    _, kept = np.unique(steps, return_index=True)
    files = tuple(video.files[place] for place in kept)
    return replace(video, files=files, numbers=tuple(numbers[kept].tolist()))
