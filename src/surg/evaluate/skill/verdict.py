"""Does the model beat the baselines on trainees that it never saw, and on known trainees' later
attempts? The report words the answers."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any, Literal

import numpy as np

from surg.evaluate.skill.predictions import Predictions, true_scores
from surg.evaluate.traits import is_baseline, is_constant_guess, is_model, reads_comments
from surg.metrics.comparison import constant_errors, gain, p_value, trainee_errors
from surg.metrics.intervals import MIN_GROUPS, Estimate, mean_defined
from surg.metrics.paired import LEVEL
from surg.runs.model_file import Declined
from surg.runs.run import Model
from surg.study.model import Ratings

Answer = Literal["yes", "partly", "no", "cannot tell"]


class Obstacle(Enum):
    """Why we cannot tell."""

    NO_TRAINEES = auto()
    FEW_TRAINEES = auto()
    INCOMPLETE = auto()  # the model, or the constant guess, has not scored every trainee
    FROM_A_FILE = auto()
    WINNER_WAS_PRETRAINED = auto()  # on the videos that it was tested on
    WINNER_READS_COMMENTS = auto()


@dataclass(frozen=True)
class Margin:
    """How far a model is ahead of one baseline."""

    baseline: Model
    gain: Estimate  # the share of the baseline's squared error that is removed
    p: float | None  # corrected for the number of models; None between two baselines

    @property
    def is_significant(self) -> bool:
        return self.p is not None and self.p <= LEVEL


@dataclass(frozen=True)
class Standing:
    """How one model did on the videos of a verdict. Trainees count equally."""

    predictions: Predictions
    mae: float
    mse: float
    margins: Sequence[Margin]
    # The errors if the declined videos were scored all the same.
    mae_with_declined: float
    mse_with_declined: float

    @property
    def model(self) -> Model:
        return self.predictions.model

    @property
    def over_constant(self) -> Margin:
        """Every standing has this margin, but the constant guess's."""
        return next(margin for margin in self.margins if is_constant_guess(margin.baseline))

    @property
    def unbeaten(self) -> list[Model]:
        """The baselines that this model is not shown to beat."""
        return [margin.baseline for margin in self.margins if not margin.is_significant]

    def to_json(self) -> dict[str, Any]:
        against = {
            margin.baseline.head: {
                "gain": margin.gain.value,
                "interval": margin.gain.interval,
                "p": margin.p,
            }
            for margin in self.margins
        }
        errors = ("mae", "mse", "mae_with_declined", "mse_with_declined")
        figures = {name: getattr(self, name) for name in errors}
        return figures | {"against": against, "encoder_saw": self.predictions.encoder_saw}


@dataclass(frozen=True)
class Verdict:
    answer: Answer
    obstacle: Obstacle | None = None
    trainees: int = 0
    standings: Sequence[Standing] = ()
    best: Standing | None = None  # the model that the answer is about
    rival: Standing | None = None  # another, which is shown to beat more of the baselines
    videos: Sequence[str] = ()  # that the standings count
    declined: Mapping[str, Declined] = field(default_factory=dict)  # they count for no model

    @property
    def constant(self) -> Standing:
        return next(standing for standing in self.standings if is_constant_guess(standing.model))

    def standing_of(self, model: Model) -> Standing | None:
        return next((standing for standing in self.standings if standing.model == model), None)


def judge(
    ratings: Ratings,
    unseen: Sequence[Predictions],
    used: Model | None = None,
    declined: Mapping[str, Declined] = {},
    passed_over: Collection[Model] = (),
) -> Verdict:
    """`unseen` holds each model's test predictions for the split that leaves out every trainee.

    The answer is about the model that is `used` on new videos or, without one, about the best.
    Variants that validation has `passed_over` cannot be that, but the correction counts them.
    """
    if not ratings.trainees:
        return Verdict("cannot tell", Obstacle.NO_TRAINEES, declined=declined)
    left_out = {video for predictions in unseen for video in predictions.left_out}
    videos = [v for v in ratings.targets if v in ratings.trainees and v not in left_out]
    honest = [predictions for predictions in unseen if _holds_trainees_out(ratings, predictions)]
    return _judge(ratings, honest, videos, used, declined, passed_over)


def judge_next(
    ratings: Ratings,
    known: Sequence[Predictions],
    used: Model | None = None,
    declined: Mapping[str, Declined] = {},
    passed_over: Collection[Model] = (),
) -> Verdict | None:
    """As `judge`, for the split that tests on later attempts. None if it was not trained."""
    videos = sorted({video for predictions in known for video in predictions.by_video})
    return _judge(ratings, known, videos, used, declined, passed_over) if videos else None


def _judge(
    ratings: Ratings,
    every: Sequence[Predictions],
    tested: Sequence[str],
    used: Model | None,
    declined: Mapping[str, Declined],
    passed_over: Collection[Model],
) -> Verdict:
    videos = [video for video in tested if video not in declined]
    trainees = len({ratings.trainees[video] for video in videos})
    declined = {video: declined[video] for video in tested if video in declined}
    untold = Verdict("cannot tell", Obstacle.INCOMPLETE, trainees, videos=videos, declined=declined)
    if trainees < MIN_GROUPS:
        return replace(untold, obstacle=Obstacle.FEW_TRAINEES)
    complete = [predictions for predictions in every if set(tested).issubset(predictions.by_video)]
    models = [predictions.model for predictions in complete]
    if all(map(is_baseline, models)) or not any(map(is_constant_guess, models)):
        return untold

    standings = _standings(ratings, complete, videos, tested)
    leader = min(_candidates(standings), key=lambda s: (s.model in passed_over, _rank(s)))
    judged = next((s for s in standings if is_model(s.model, used)), None) if used else leader
    if not judged:
        return replace(untold, standings=standings)
    answer, obstacle = _answer(judged)
    is_ahead = _answer(leader)[0] in ("yes", "partly") and _answer(leader)[0] != answer
    rival = leader if is_ahead and answer != "yes" else None
    return Verdict(answer, obstacle, trainees, standings, judged, rival, videos, declined)


def _holds_trainees_out(ratings: Ratings, predictions: Predictions) -> bool:
    """Was no fold trained or chosen on a trainee that it scores?"""
    for fold in predictions.folds:
        seen = (*fold.run.videos["train"], *fold.run.videos["val"]) if fold.run else ()
        tested = {ratings.trainees[video] for video in fold.videos if video in ratings.trainees}
        if any(ratings.trainees.get(video) in tested for video in seen):
            return False
    return True


def _standings(
    ratings: Ratings, every: Sequence[Predictions], videos: Sequence[str], tested: Sequence[str]
) -> list[Standing]:
    truth, trainees = true_scores(ratings, videos), ratings.trainee_numbers(videos)
    scores = {p.model: np.array([p.by_video[video] for video in videos]) for p in every}
    errors = {model: trainee_errors(truth, scores[model], trainees) for model in scores}
    best_constant = constant_errors(truth, trainees)
    baselines = [model for model in scores if is_baseline(model)]
    tried = len(scores) - len(baselines)

    def margin(model: Model, baseline: Model) -> Margin:
        hurdle = best_constant if is_constant_guess(baseline) else errors[baseline]
        p = None if is_baseline(model) else p_value(hurdle, errors[model], tried)
        return Margin(baseline, gain(errors[baseline], errors[model]), p)

    standings = []
    for predictions in every:
        model = predictions.model
        margins = [margin(model, baseline) for baseline in baselines if _is_rival(baseline, model)]
        mae, mse = _errors(ratings, predictions, videos)
        standings.append(
            Standing(predictions, mae, mse, margins, *_errors(ratings, predictions, tested))
        )
    return standings


def _errors(
    ratings: Ratings, predictions: Predictions, videos: Sequence[str]
) -> tuple[float, float]:
    """The mean absolute and squared error, with trainees counting equally."""
    misses = np.array([predictions.by_video[v] for v in videos]) - true_scores(ratings, videos)
    trainees = ratings.trainee_numbers(videos)
    by_video = [mean_defined(errors, axis=1) for errors in (np.abs(misses), misses**2)]
    mae, mse = np.average(by_video, axis=1, weights=1 / np.bincount(trainees)[trainees])
    return float(mae), float(mse)


def _is_rival(baseline: Model, model: Model) -> bool:
    """A model that does without comments need not beat a baseline that has them."""
    return baseline != model and (reads_comments(model) or not reads_comments(baseline))


def _candidates(standings: Sequence[Standing]) -> list[Standing]:
    """The models that the answer may rest on."""
    models = [standing for standing in standings if not is_baseline(standing.model)]
    # A new video has no comments yet, so models that need them count only if there is no other.
    models = [standing for standing in models if not reads_comments(standing.model)] or models
    # The same goes for those whose encoder was pretrained on the videos that they are judged by.
    return [standing for standing in models if not standing.predictions.encoder_saw] or models


def _rank(standing: Standing) -> tuple[bool, bool, float]:
    """First those that beat every baseline, then those that beat a constant; each by error."""
    return not standing.over_constant.is_significant, bool(standing.unbeaten), standing.mse


def _answer(best: Standing) -> tuple[Answer, Obstacle | None]:
    if not best.over_constant.is_significant:
        return "no", None
    if best.predictions.encoder_saw:
        return "cannot tell", Obstacle.WINNER_WAS_PRETRAINED
    if reads_comments(best.model):
        return "cannot tell", Obstacle.WINNER_READS_COMMENTS
    if best.unbeaten:
        return "partly", None
    return "yes", None
