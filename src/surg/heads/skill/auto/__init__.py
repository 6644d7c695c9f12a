"""The `auto` head: made to score trainees whom it has never seen."""

from collections.abc import Iterator, Sequence

import numpy as np

from surg.heads.contract import Fitted, Head, Learned
from surg.heads.inputs import Inputs
from surg.heads.skill.auto.blocks import Blocks, video_blocks
from surg.heads.skill.auto.fitting import fit
from surg.heads.skill.auto.regression import Linear
from surg.heads.skill.baselines import mean_comment
from surg.heads.skill.rated import SkillJob


def blocks_of(inputs: Inputs) -> Blocks:
    comments = {"comments": mean_comment(inputs)} if "comments" in inputs.reads else {}
    return {**video_blocks(inputs), **comments}


def _fit(jobs: Sequence[SkillJob]) -> Iterator[Fitted]:
    blocks, trainees = blocks_of(jobs[0].inputs), jobs[0].inputs.trainees
    for job in jobs:
        model = fit(blocks, job.truth, trainees, job.rows["train"])
        scores = model(blocks).clip(*job.truth.scale)
        yield Fitted(job.held_out(scores), {**model.weights, "bias": model.bias})


def _apply(learned: Learned, inputs: Inputs) -> np.ndarray:
    weights = dict(learned.weights)
    bias = weights.pop("bias")
    return Linear(weights, bias)(blocks_of(inputs))


HEAD = Head(
    "auto",
    "skill",
    reads=("features", "motion", "trainees", "comments"),
    fit=_fit,
    apply=_apply,
    summary="surg's own model, which watches the video and how it moves.",
    trains_by_default=True,
    predicts_by_default=True,
    validates=False,
)
