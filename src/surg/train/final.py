"""The model of all rated videos, which `surg predict` uses in a skill study."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from surg.errors import SurgError
from surg.heads.catalogue import Catalogue, method_of
from surg.heads.contract import Fitted, Head, Job, Learned
from surg.heads.inputs import Inputs
from surg.heads.skill.auto.blocks import Norms, attempts_of, take, video_blocks
from surg.heads.skill.auto.fitting import given_up
from surg.heads.skill.levels import Levels
from surg.heads.skill.rated import RatedVideos
from surg.heads.skill.screen import Screen
from surg.runs.fingerprints import ABSENT
from surg.runs.model_file import ALL_VIDEOS, Declined, Ensemble, Familiar, SkillModel
from surg.runs.run import Method, Model
from surg.runs.splits import contents_of
from surg.runs.store import RunStore
from surg.runs.view import framing_of
from surg.study.model import Fold
from surg.study.splits import group_videos
from surg.train.grid import Material

FOLDS = 10  # at most, for the errors behind the intervals
DESCRIBED_BY = ("features", "motion", "attempts")  # they tell if a new video is like the others


def fit_final(store: RunStore, catalogue: Catalogue, head: Head, material: Material) -> SkillModel:
    """Make sure of a current model file. One serves with comments and without."""
    inputs, recipe = material.inputs, catalogue.recipe(head)
    method = method_of(head, None, recipe)
    has_comments = bool(store.study.require_ratings().comments)
    base = Model("skill", head.name, ALL_VIDEOS, inputs.backbone, inputs.sampler)
    keys = {
        setting: store.fingerprints.of(base, [*head.reads_in(setting), *DESCRIBED_BY])
        for setting in head.settings
        if has_comments or setting == "video"
    }
    keys = {s: key for s, key in keys.items() if key.get("comments") != ABSENT}
    for saved in store.final_models()[0]:
        saved_keys = {setting: ensemble.inputs for setting, ensemble in saved.ensembles.items()}
        if (saved.model(None), saved.method, saved_keys) == (base, method, keys):
            return saved

    groups, by_trainee = hold_out_groups(store, inputs.videos)
    ids = np.array(inputs.videos)
    folds = [Fold(0, tuple(inputs.videos), (), ())]
    for number, (train, test) in enumerate(group_folds(groups), 1):
        folds.append(Fold(number, tuple(ids[train].tolist()), (), tuple(ids[test].tolist())))
    ensembles = {}
    for setting, key in keys.items():
        model, declared = replace(base, setting=setting), inputs.declaring(head.reads_in(setting))
        seed = store.study.settings.seed
        jobs = [Job(model, fold, seed, recipe, declared, material.truth) for fold in folds]
        whole, *others = head.fit(jobs)
        held_out = np.empty((len(ids), len(store.study.require_ratings().dimensions)))
        for job, fitted in zip(jobs[1:], others, strict=True):
            held_out[job.rows["test"]] = fitted.scores["test"]
        followed = _followed(head, jobs[1:], others) if head.read else None
        ensembles[setting] = Ensemble([whole.weights], held_out, key, followed)
    final = skill_model(store, head.name, method, inputs, by_trainee, ensembles)
    store.publish_final(final)
    return final


def _followed(head: Head, jobs: Sequence[Job[Any]], fits: Sequence[Fitted]) -> np.ndarray:
    """Each tested video's scores, given the ratings of its trainee's earlier attempts."""
    assert head.read
    inputs, truth = jobs[0].inputs, jobs[0].truth
    trainees, scores = inputs.trainees, np.full_like(truth.targets, np.nan)
    is_finished = ~_given_up(inputs, truth.targets)
    for job, fitted in zip(jobs, fits, strict=True):
        readings = head.read(Learned(fitted.weights, version=head.version), inputs)
        for row in job.rows["test"]:
            earlier = (
                is_finished & (trainees == trainees[row]) & (readings.order < readings.order[row])
            )
            if earlier.any():
                levels = Levels.of(fitted.weights)
                scores[row] = levels.follow(
                    readings[[row]], readings[earlier], truth.targets[earlier]
                )
    return scores.clip(*truth.scale)


def _given_up(inputs: Inputs, targets: np.ndarray) -> np.ndarray:
    return given_up(video_blocks(inputs), targets) & ~inputs.vouched


def skill_model(
    store: RunStore,
    head: str,
    method: Method,
    inputs: Inputs,
    by_trainee: bool,
    ensembles: dict[str, Ensemble],
) -> SkillModel:
    """All that scoring a new video takes. The ensembles' held-out scores are of `inputs.videos`."""
    ratings, backbone = store.study.require_ratings(), str(inputs.backbone)
    groups, _ = hold_out_groups(store, inputs.videos)
    reads = {*DESCRIBED_BY, *(name for ensemble in ensembles.values() for name in ensemble.inputs)}
    entries = store.cache.features(backbone, inputs.sampler).entries
    described = inputs.declaring(DESCRIBED_BY)
    truth = RatedVideos.of(ratings, inputs.videos).targets
    familiar, distances = _familiar(described, groups)
    screen, declined = _screen(described, groups, familiar, distances)
    return SkillModel(
        head=head,
        method=method,
        dimensions=list(ratings.dimensions),
        scale=ratings.scale,
        features=store.cache.recipe(backbone, inputs.sampler, reads),
        framing=framing_of(store.study, {v: entries[v] for v in ratings.targets if v in entries}),
        familiar=familiar,
        truth=truth,
        groups=groups,
        by_trainee=by_trainee,
        ensembles=ensembles,
        screen=screen.tensors,
        declined=declined,
        given_up=np.flatnonzero(_given_up(described, truth)).tolist(),
        order=described.order,
    )


def hold_out_groups(store: RunStore, videos: Sequence[str]) -> tuple[np.ndarray, bool]:
    """Numbers for what is held out together, and whether those are trainees or just videos."""
    contents = contents_of(store.cache)
    contents = {video: contents[video] for video in videos}
    trainees = store.study.require_ratings().trainees
    named = {video: trainees[video] for video in videos if video in trainees}
    for people in (named, {}):
        groups = group_videos(contents, people)
        if len(groups) > 1:
            number = {video: count for count, group in enumerate(groups) for video in group}
            return np.array([number[video] for video in videos]), len({*people.values()}) > 1
    raise SurgError("A model needs at least two different rated videos. Rate some more.")


def group_folds(groups: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows, with every group tested once."""
    numbers = groups % FOLDS
    for fold in np.unique(numbers):
        yield np.flatnonzero(numbers != fold), np.flatnonzero(numbers == fold)


def _familiar(inputs: Inputs, groups: np.ndarray) -> tuple[Familiar, np.ndarray]:
    """With the distance of each video's appearance when it was held out."""
    blocks = video_blocks(inputs)
    distances = {name: np.empty(len(groups)) for name in blocks}
    for train, test in group_folds(groups):
        for name, found in Norms.of(take(blocks, train)).distances(take(blocks, test)).items():
            distances[name][test] = found
    usual = {name: float(np.quantile(found, 0.9)) for name, found in distances.items()}
    norms = Norms.of(blocks)
    return Familiar(norms.centres, norms.spreads, usual), distances["appearance"]


def _screen(
    inputs: Inputs, groups: np.ndarray, familiar: Familiar, distances: np.ndarray
) -> tuple[Screen, dict[int, Declined]]:
    """With the rows that it would decline, were their trainees new to it."""
    attempts, vouched = attempts_of(inputs), inputs.vouched
    screen, passages = Screen.fit(attempts, group_folds(groups))
    declined = {}
    for row, attempt in enumerate(attempts):
        distance = familiar.times_usual("appearance", distances[row])
        why = screen.judge(attempt, passages.get(row), distance)
        if why and not (why.status == "unfinished" and vouched[row]):
            declined[row] = why
    return screen, declined
