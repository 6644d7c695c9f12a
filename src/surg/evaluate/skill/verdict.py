"""Does any model beat the baselines on trainees that it never saw? The answer, in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from surg.evaluate.skill.predictions import Predictions, exposure_note, true_scores
from surg.metrics.comparison import LEVEL, constant_errors, gain, p_value, trainee_errors
from surg.metrics.intervals import MIN_GROUPS, Estimate, mean_defined
from surg.study.model import Ratings

_CANNOT_TELL = "We cannot tell whether a model can score a new trainee"
_GUESSES = {
    "mean": "always guessing the average score",
    "duration": "a guess from the video's length alone",
    "text-only": "a guess from the comments alone",
}


@dataclass(frozen=True)
class Standing:
    """How one model did on unseen trainees, who count equally. Baselines are not tested."""

    predictions: Predictions
    mae: float
    mse: float
    gains: Mapping[str, Estimate]  # by baseline: the share of its squared error that is removed
    p_values: Mapping[str, float]  # by baseline, corrected for the number of models

    @property
    def unbeaten(self) -> list[str]:
        """The baselines that this model is not shown to beat."""
        return [baseline for baseline, p in self.p_values.items() if p > LEVEL]


@dataclass(frozen=True)
class Verdict:
    answer: str  # "yes", "partly", "no" or "cannot tell"
    headline: str
    reasons: str  # a paragraph to a line
    standings: Sequence[Standing] = ()
    best: Standing | None = None

    def baseline(self, head: str) -> Standing:
        return next(own for own in self.standings if own.predictions.model.head == head)


def judge(ratings: Ratings, unseen: Sequence[Predictions]) -> Verdict:
    """`unseen` holds each model's test predictions for the split that leaves out every trainee."""
    if not ratings.trainees:
        return cannot_tell("The sheet names no trainees. Add a `trainee` column and train again.")
    left_out = {video for own in unseen for video in own.left_out}
    videos = [v for v in ratings.targets if v in ratings.trainees and v not in left_out]
    trainees = len({ratings.trainees[video] for video in videos})
    if trainees < MIN_GROUPS:
        return cannot_tell(
            f"It takes rated videos of at least five trainees, and this study has {trainees}."
        )
    complete = [
        own for own in unseen if own.by_video.keys() >= set(videos) and _honest(ratings, own)
    ]
    if all(own.is_baseline for own in complete) or "mean" not in [o.model.head for o in complete]:
        return cannot_tell(
            "No model has up-to-date predictions for every trainee. "
            "Run `surg train-heads` without --fold."
        )
    standings = _standings(ratings, complete, videos)
    models = [standing for standing in standings if not standing.predictions.is_baseline]
    # A new video has no comments yet, so models that need them are shown only if no others are.
    blind = [model for model in models if model.predictions.model.setting != "comments"]
    # The same goes for those whose encoder was pretrained on the videos that they are judged by.
    clean = [model for model in blind or models if not model.predictions.encoder_saw]
    best = min(
        clean or blind or models, key=lambda m: ("mean" in m.unbeaten, bool(m.unbeaten), m.mse)
    )
    answer, headline = _answer(best)
    reasons = [*_reasons(best, standings, trainees)]
    if notes := exposures(standings):
        notes += ["Models on such an encoder do not count towards this answer."] * bool(clean)
        reasons.append(" ".join(notes))
    winners = {m.predictions.model.head for m in clean if "mean" not in m.unbeaten}
    if answer in ("yes", "partly") and "auto" not in winners:
        reasons.append("But `surg predict` uses `auto`, which is not shown to beat the average.")
    return Verdict(answer, headline, "\n".join(reasons), standings, best)


def exposures(standings: Sequence[Standing]) -> list[str]:
    """A sentence for each encoder to which these trainees were not new."""
    notes = (
        exposure_note(own.model.backbone, own.encoder_saw, len(own.by_video))
        for own in (standing.predictions for standing in standings)
        if own.encoder_saw
    )
    return list(dict.fromkeys(notes))


def cannot_tell(reason: str) -> Verdict:
    return Verdict("cannot tell", f"{_CANNOT_TELL}.", reason)


def in_words(share: Estimate, reference: str) -> str:
    """A share of error removed, as in "31% below `reference` (95% interval: ...)"."""
    text = f"{_change(share.value) if round(share.value, 2) else 'level with'} {reference}"
    if share.interval:
        low, high = share.interval
        start, end = _change(low), _change(high)
        if low * high > 0:
            least, most = sorted(share.interval, key=abs)
            start, end = f"{abs(least):.0%}", _change(most)
        text += f" (95% interval: {start} to {end})"
    return text


def _honest(ratings: Ratings, predictions: Predictions) -> bool:
    """Was no fold trained or chosen on a trainee that it scores?"""
    for fold in predictions.folds:
        seen = [*fold.run.videos["train"], *fold.run.videos.get("val", ())] if fold.run else []
        tested = {ratings.trainees.get(video) for video in fold.videos} - {None}
        if any(ratings.trainees.get(video) in tested for video in seen):
            return False
    return True


def _standings(ratings: Ratings, every: Sequence[Predictions], videos: list[str]) -> list[Standing]:
    truth, groups = true_scores(ratings, videos), ratings.trainee_numbers(videos)
    scores = [np.array([own.by_video[video] for video in videos]) for own in every]
    errors = [trainee_errors(truth, predicted, groups) for predicted in scores]
    baselines = {o.model.head: e for o, e in zip(every, errors, strict=True) if o.is_baseline}
    hurdles = baselines | {"mean": constant_errors(truth, groups)}
    compared = len(every) - len(baselines)
    standings = []
    for own, predicted, error in zip(every, scores, errors, strict=True):
        rivals = [b for b in baselines if b != "text-only" or own.model.setting == "comments"]
        gains = {b: gain(baselines[b], error) for b in rivals if b != own.model.head}
        tested = [] if own.is_baseline else rivals
        p_values = {b: p_value(hurdles[b], error, compared) for b in tested}
        distance = mean_defined(np.abs(predicted - truth), axis=1)
        mae = np.average(distance, weights=1 / np.bincount(groups)[groups])
        standings.append(Standing(own, float(mae), float(error.mean()), gains, p_values))
    return standings


def _answer(best: Standing) -> tuple[str, str]:
    if "mean" in best.unbeaten:
        if best.gains["mean"].value > 0:
            return "no", "Not proven: no model is shown to beat the average on unseen trainees."
        return "no", "No: on unseen trainees, the best model does not beat the average score."
    one = f"{_CANNOT_TELL}: one beats the average score, but"
    if best.predictions.encoder_saw:
        return "cannot tell", f"{one} its encoder was pretrained on videos that it was tested on."
    if best.predictions.model.setting == "comments":
        return "cannot tell", f"{one} it needs the raters' comments."
    if not best.unbeaten:
        return "yes", "Yes: a model beats the baselines on trainees that it has never seen."
    return "partly", (
        "Partly: on unseen trainees a model beats the average score, "
        f"but is not shown to beat {_GUESSES[best.unbeaten[0]]}."
    )


def _reasons(best: Standing, standings: Sequence[Standing], trainees: int) -> Iterator[str]:
    unseen = "their ratings" if best.predictions.encoder_saw else "them"
    yield (
        f"Each of {trainees} trainees was scored by a model that never saw {unseen}. The best, "
        f"{best.predictions.model.title}, is off by {best.mae:.2f} points on average."
    )
    baselines = {s.predictions.model.head: s for s in standings if s.predictions.is_baseline}
    for name, p in best.p_values.items():
        text = (
            f"{_GUESSES[name].capitalize()} is off by {baselines[name].mae:.2f}. The model's "
            f"squared error is {in_words(best.gains[name], 'that of this guess')}."
        )
        sure = "could be chance" if p > LEVEL else "is unlikely to be chance"
        chance = "p < 0.001" if p < 0.001 else f"p = {p:.{3 if p < 0.1 else 2}f}"
        yield f"{text} That lead {sure} ({chance})." if best.gains[name].value > 0 else text
    if best.gains["mean"].value <= 0:
        yield "Do not rely on its scores for a new trainee."
    else:
        tried = len(standings) - len(baselines)
        allowing = f", and allows for the {tried} models tried" * (tried > 1)
        yield f"The test of chance is stricter than the intervals{allowing}."


def _change(share: float) -> str:
    return f"{abs(share):.0%} {'below' if share > 0 else 'above'}" if round(share, 2) else "0%"
