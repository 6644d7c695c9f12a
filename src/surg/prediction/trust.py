"""How far a new video's scores can be trusted: their intervals, and what to warn of."""

from collections.abc import Iterator

import numpy as np

from surg.heads.skill.auto.blocks import Blocks, Norms
from surg.heads.skill.auto.descriptors import nothing_moves
from surg.metrics.comparison import beats_mean
from surg.metrics.intervals import MIN_GROUPS, mean_defined
from surg.runs.model_file import SkillModel

COVERAGE = 0.8
# How many times the usual distance from the training videos makes a video unlike them.
UNLIKE = {"appearance": (1.5, "looks"), "motion": (2.0, "moves, or lasts,")}


def evidence(model: SkillModel, setting: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ratings, held-out scores and groups, numbered from 0, of the videos that were tested."""
    held_out = model.ensembles[setting].held_out
    tested = np.isfinite(held_out).all(axis=1)
    groups = np.unique(model.groups[tested], return_inverse=True)[1]
    return model.truth[tested], held_out[tested], groups


def margins(truth: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Half the width of each dimension's interval; infinite where too few scores say.

    Each dimension has its own typical error. They share the multiple of it that covers the
    held-out errors, because a small study has too few of them for a quantile apiece. A dimension
    whose scores are all equal has no errors, and would narrow the others' intervals.
    """
    errors = np.abs(held_out - truth)
    typical = np.sqrt(mean_defined(errors**2, axis=0)) + 1e-9
    counts = np.isfinite(errors).sum(axis=0)
    level = COVERAGE * (1 + 1 / len(errors))  # as in conformal prediction
    varied = ~_all_equal(truth) & (counts > 0)
    multiple = np.nanquantile((errors / typical)[:, varied], min(level, 1)) if varied.any() else 0
    return np.where(counts >= round(COVERAGE / (1 - COVERAGE)), multiple * typical, np.inf)


def _all_equal(truth: np.ndarray) -> np.ndarray | np.bool:
    return np.isclose(np.fmin.reduce(truth), np.fmax.reduce(truth))


def model_warnings(model: SkillModel, setting: str) -> Iterator[str]:
    """What holds for every score of this model."""
    truth, held_out, groups = evidence(model, setting)
    beats = beats_mean(truth, held_out, groups, model.compared)
    unit = "trainees" if model.by_trainee else "videos"
    if beats is None:
        yield (
            f"The model is not shown to beat the mean score: it was tested on under {MIN_GROUPS} "
            f"{unit}, too few to tell. Do not rely on this score."
        )
    elif not beats:
        yield (
            f"The model did not beat the mean score beyond chance on held-out {unit} "
            f"({groups.max() + 1} in all). Do not rely on this score."
        )
    if not model.by_trainee:
        yield (
            "No whole trainee was held out, so the model was never tested on a new person, for "
            "whom the intervals may be too narrow. That takes a `trainee` column with two names."
        )
    if "training" in model.features["features"]["settings"].get("encoder", {}):
        yield (
            "The encoder may have been pretrained on the videos that the intervals come from, "
            "so they may be too narrow."
        )
    for dimension, scores in zip(model.dimensions, model.truth.T, strict=True):
        if np.isnan(scores).all():
            yield f"No training video was rated on '{dimension}', so that score says nothing."
        elif _all_equal(scores):
            yield f"All training videos were rated alike on '{dimension}', so every video will be."
    if setting == "comments":
        yield (
            "This score used the comments. They often give the rating away, so it is not "
            "comparable with a score from the video alone."
        )


def video_warnings(model: SkillModel, blocks: Blocks) -> Iterator[str]:
    """What is amiss with one video, given as blocks of one row."""
    familiar = model.familiar
    distances = Norms(familiar.centres, familiar.spreads).distances(blocks)
    if nothing_moves(blocks["motion"][0]) and not nothing_moves(familiar.centres["motion"]):
        yield "Nothing moves in this video, unlike in the training videos. Is it blank or frozen?"
    for name, (limit, verb) in UNLIKE.items():
        usual = max(familiar.usual[name], 1.0)
        if distances[name][0] > limit * usual:
            yield (
                f"This video {verb} unlike the training videos ({distances[name][0] / usual:.1f} "
                "times the usual distance). If it shows another exercise or set-up, neither its "
                "score nor its interval holds."
            )
