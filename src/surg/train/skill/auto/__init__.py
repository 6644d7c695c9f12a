"""The `auto` head: made to score trainees whom it has never seen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from surg.errors import SurgError
from surg.study.model import Study
from surg.study.splits import group_videos
from surg.train.skill.auto.fitting import fit, folds, held_out
from surg.train.skill.auto.inputs import Blocks, Norms, comment_block, take, video_blocks
from surg.train.skill.auto.model import RECIPE, SavedModel, model_path, training_inputs, usable
from surg.train.skill.examples import Examples
from surg.train.skill.head import Fitted, Head, Job, Lesson


def lesson_blocks(lesson: Lesson) -> Blocks:
    examples = lesson.examples
    assert examples.backbone
    blocks = video_blocks(examples.cache, examples.ids, examples.backbone, examples.sampler)
    return blocks | (comment_block(examples.comments) if lesson.setting == "comments" else {})


def _fit_folds(lesson: Lesson, jobs: Sequence[Job]) -> Iterator[Fitted]:
    blocks = lesson_blocks(lesson)
    for job in jobs:
        model = fit(blocks, lesson.examples, job.train)
        scores = model(blocks).clip(*lesson.examples.ratings.scale)
        yield Fitted(scores, {**model.weights, "bias": model.bias})


def _fit_all(study: Study, lesson: Lesson) -> None:
    """Save the model that `surg predict` uses. One file serves with comments and without."""
    examples = lesson.examples
    path = model_path(study.runs_dir, examples.backbone, examples.sampler)
    model = usable(path)
    if not model or not model.is_current(study, examples.cache):
        model = _video_model(study, replace(lesson, setting="video"))
        model.save(path)
    if lesson.setting not in model.scorers:
        blocks = lesson_blocks(lesson)
        model.scorers[lesson.setting] = fit(blocks, examples, np.arange(len(examples.ids)))
        model.held_out[lesson.setting] = held_out(blocks, examples, model.groups)
        model.save(path)


def _video_model(study: Study, lesson: Lesson) -> SavedModel:
    examples, blocks = lesson.examples, lesson_blocks(lesson)
    assert examples.backbone
    cache, names = examples.cache, (examples.backbone, examples.sampler)
    groups, by_trainee = _groups(examples)
    distances = [
        Norms.of(take(blocks, train)).distances(take(blocks, test)) for train, test in folds(groups)
    ]
    return SavedModel(
        dimensions=list(examples.ratings.dimensions),
        scale=examples.ratings.scale,
        features=cache.recipe(*names),
        view=study.settings.video.model_dump(include={"crop", "trim", "fps"}),
        inputs=training_inputs(study, cache, *names),
        by_trainee=by_trainee,
        usual={
            name: float(np.quantile(np.concatenate([fold[name] for fold in distances]), 0.9))
            for name in blocks
        },
        norms=Norms.of(blocks),
        truth=examples.targets,
        groups=groups,
        scorers={"video": fit(blocks, examples, np.arange(len(examples.ids)))},
        held_out={"video": held_out(blocks, examples, groups)},
    )


def _groups(examples: Examples) -> tuple[np.ndarray, bool]:
    """Numbers for what is held out together, and whether those are trainees or just videos."""
    contents = {video: examples.cache.identities[video]["content"] for video in examples.ids}
    named = {v: name for v, name in examples.ratings.trainees.items() if v in contents}
    for people in (named, {}):
        groups = group_videos(contents, people)
        if len(groups) > 1:
            number = {video: count for count, group in enumerate(groups) for video in group}
            return np.array([number[video] for video in examples.ids]), len({*people.values()}) > 1
    raise SurgError("A model needs at least two different rated videos. Rate some more.")


HEAD = Head("auto", _fit_folds, recipe=lambda _: RECIPE, fit_all=_fit_all)
