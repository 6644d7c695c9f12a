"""The `auto` head: made to score a trainee whom it has never seen, and one whom it knows."""

from collections.abc import Iterator, Sequence

import numpy as np

from surg.heads.contract import Fitted, Head, Learned
from surg.heads.inputs import Inputs
from surg.heads.skill.auto.blocks import Blocks, take, untrimmed_blocks, video_blocks
from surg.heads.skill.auto.fitting import Linear, fit, given_up
from surg.heads.skill.baselines import mean_comment
from surg.heads.skill.levels import Levels, Readings
from surg.heads.skill.rated import SkillJob
from surg.runs.run import Tensors
from surg.study.splits import WITH_HISTORY

REACH = 0.5  # how far beyond the training videos' motion it extrapolates, in standard deviations


def blocks_of(inputs: Inputs) -> Blocks:
    return {**video_blocks(inputs), **_comments(inputs)}


def readings_of(weights: Tensors, blocks: Blocks, order: np.ndarray) -> Readings:
    blocks = {**blocks, "motion": blocks["motion"].clip(*weights["range"])}
    alone, within = (_linear(weights, blocks, level)(blocks) for level in ("", "within "))
    return Readings(alone, within, order)


def _comments(inputs: Inputs) -> Blocks:
    return {"comments": mean_comment(inputs)} if "comments" in inputs.reads else {}


def _linear(weights: Tensors, blocks: Blocks, level: str = "") -> Linear:
    return Linear({name: weights[level + name] for name in blocks}, weights[f"{level}bias"])


def _fit(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    inputs = jobs[0].inputs
    blocks, trainees, order = blocks_of(inputs), inputs.trainees, inputs.order
    for job in jobs:
        train, targets = job.rows["train"], job.truth.targets
        train = train[inputs.vouched[train] | ~given_up(take(blocks, train), targets[train])]
        alone, within = fit(blocks, job.truth, trainees, train)
        motion = blocks["motion"][train]
        reach = REACH * motion.std(axis=0)
        weights = {"range": np.stack([motion.min(axis=0) - reach, motion.max(axis=0) + reach])}
        for level, model in {"": alone, "within ": within}.items():
            weights |= {level + name: own for name, own in model.weights.items()}
            weights[f"{level}bias"] = model.bias

        readings = readings_of(weights, blocks, order)
        levels = Levels.fit(readings[train], targets[train], trainees[train], practice=True)
        scores = readings.alone
        if job.model.split in WITH_HISTORY:
            scores = levels.follow_all(readings, targets, trainees, train)
        yield Fitted(job.held_out(scores.clip(*job.truth.scale)), weights | levels.weights)


def _read(learned: Learned, inputs: Inputs) -> Readings:
    return readings_of(learned.weights, blocks_of(inputs), inputs.order)


def _apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    if learned.version == "1":
        blocks = {**untrimmed_blocks(inputs), **_comments(inputs)}
        return _linear(learned.weights, blocks)(blocks)
    return _read(learned, inputs).alone


HEAD = Head(
    "auto",
    "skill",
    reads=("features", "motion", "trainees", "attempts", "comments"),
    fit=_fit,
    apply=_apply,
    read=_read,
    version="3",
    summary="surg's own model, which watches the video and how it moves.",
    trains_by_default=True,
    predicts_by_default=True,
    validates=False,
)
