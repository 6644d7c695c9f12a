"""How far a new video's scores can be trusted: their intervals, and what to warn of."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from surg.heads.skill import screen
from surg.metrics.comparison import beats_mean
from surg.metrics.intervals import MIN_GROUPS, mean_defined
from surg.runs.model_file import SkillModel
from surg.study.model import total

COVERAGE = 0.8
# How many times the usual distance from the training videos makes a video unlike them.
UNLIKE = {"appearance": (screen.UNLIKE, "looks"), "motion": (2.0, "moves, or lasts,")}


class Evidence(NamedTuple):
    """Of the held-out videos that a model did not decline."""

    truth: np.ndarray
    scores: np.ndarray
    groups: np.ndarray  # numbered from 0
    rows: np.ndarray


def evidence(model: SkillModel, setting: str, is_known: bool = False) -> Evidence:
    """For a new trainee, or for a known one, whose earlier ratings were used."""
    ensemble = model.ensembles[setting]
    scores = ensemble.followed if is_known and ensemble.followed is not None else ensemble.held_out
    tested = np.flatnonzero(np.isfinite(scores).all(axis=1))
    rows = np.setdiff1d(tested, list(model.declined))
    groups = np.unique(model.groups[rows], return_inverse=True)[1]
    return Evidence(model.truth[rows], scores[rows], groups, rows)


def half_widths(model: SkillModel, setting: str, rated: int) -> tuple[np.ndarray, float]:
    """Of each dimension's interval and the total's, where `rated` of the trainee's attempts are."""
    new, known = (evidence(model, setting, is_known) for is_known in (False, True))
    widths = _with_total(new.truth, new.scores)
    if rated and model.order is not None and len(known.rows):
        relative = _doubt(rated) / _doubt(model.order[known.rows])[:, None]
        expected = np.nan_to_num(known.truth + (known.scores - known.truth) * relative)
        scores = np.where(np.isnan(known.truth), known.scores, expected)
        widths = np.minimum(widths, _with_total(known.truth, scores))
    return widths[:-1], float(widths[-1])


def _doubt(rated: np.ndarray | int) -> np.ndarray:
    """An attempt's own noise, and that of a level known from so many ratings and the video."""
    return np.sqrt(1 + 1 / (np.asarray(rated) + 1))


def _with_total(truth: np.ndarray, scores: np.ndarray) -> np.ndarray:
    rated = np.where(np.isnan(truth), np.nan, scores)
    return np.append(margins(truth, scores), margins(total(truth)[:, None], total(rated)[:, None]))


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


def model_warnings(model: SkillModel, setting: str, is_known: bool = False) -> Iterator[str]:
    """What holds for every score of this model."""
    truth, held_out, groups, _ = evidence(model, setting, is_known)
    beats = beats_mean(truth, held_out, groups, model.compared)
    unit = "trainees" if model.by_trainee else "videos"
    tested = "the later attempts of known" if is_known else "held-out"
    if beats is None:
        yield (
            f"The model is not shown to beat the mean score: it was tested on under {MIN_GROUPS} "
            f"{unit}, too few to tell. Do not rely on its scores."
        )
    elif not beats:
        yield (
            f"The model did not beat the mean score beyond chance on {tested} {unit} "
            f"({groups.max() + 1} in all). Do not rely on its scores."
        )
    if not model.by_trainee and not is_known:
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


def video_warnings(distances: Mapping[str, float]) -> Iterator[str]:
    """What is amiss with one video, from its distances over the usual ones."""
    for name, (limit, verb) in UNLIKE.items():
        if distances[name] > limit:
            yield (
                f"This video {verb} unlike the training videos ({distances[name]:.1f} times the "
                "usual distance). If it shows another exercise or set-up, neither its score nor "
                "its interval holds."
            )
