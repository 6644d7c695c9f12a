"""The verdict in plain words."""

import math
from collections.abc import Iterable

from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.scoring import spearman_on_total
from surg.evaluate.skill.verdict import Margin, Obstacle, Standing, Verdict
from surg.evaluate.traits import built_in_head, is_baseline
from surg.metrics.intervals import Estimate
from surg.report.formats import counted, shown
from surg.runs.run import Model

OTHER_FOLDS = (
    "The tables of results compare models on a split's folds, so their errors can differ from the "
    "answer's, which holds out every trainee in turn and counts them equally."
)
_CANNOT_TELL = "We cannot tell whether a model can score a new trainee"
_WITHOUT_A_TEST = {
    Obstacle.NO_TRAINEES: "The sheet names no trainees. Add a `trainee` column and train again.",
    Obstacle.FEW_TRAINEES: "It takes rated videos of at least five trainees, and this study has "
    "{trainees}.",
    Obstacle.INCOMPLETE: "The model lacks up-to-date predictions for some trainee. "
    "Run `surg train-heads` without --fold, to score every trainee.",
    Obstacle.FROM_A_FILE: "These predictions come from a file: surg cannot check what was trained "
    "on.",
}
_DESPITE_A_WIN = {
    Obstacle.WINNER_WAS_PRETRAINED: "its encoder was pretrained on videos that it was tested on",
    Obstacle.WINNER_READS_COMMENTS: "it needs the raters' comments",
}


def headline(verdict: Verdict) -> str:
    best = verdict.best
    if not best:
        return f"{_CANNOT_TELL}."
    if verdict.obstacle:
        return (
            f"{_CANNOT_TELL}: it beats the average score, but {_DESPITE_A_WIN[verdict.obstacle]}."
        )
    if verdict.answer == "yes":
        return "Yes: the model beats simple guesses on trainees that it has never seen."
    if verdict.answer == "partly":
        return (
            "Partly: on unseen trainees the model beats the average score, "
            f"but is not shown to beat {guess_of(best.unbeaten[0])}."
        )
    if best.over_constant.gain.value > 0:
        return "Not proven: the model's lead over the average score could be chance."
    return "No: on unseen trainees, the model does not beat the average score."


def next_headline(verdict: Verdict) -> str:
    """On the later attempts of trainees who have rated ones."""
    best, question = verdict.best, "A known trainee's next attempt?"
    assert best
    if verdict.obstacle:
        return f"{question} We cannot tell, as {_DESPITE_A_WIN[verdict.obstacle]}."
    if verdict.answer == "yes":
        return f"{question} Yes: the model beats simple guesses, their earlier ratings included."
    if verdict.answer == "partly":
        hardest = min(best.margins, key=lambda margin: (margin.is_significant, margin.gain.value))
        return (
            f"{question} Partly: the model beats the average score, "
            f"but is not shown to beat {guess_of(hardest.baseline)}."
        )
    if best.over_constant.gain.value > 0:
        return f"{question} Not proven: its lead over the average score could be chance."
    return f"{question} No: the model does not beat the average score."


def advice(verdict: Verdict) -> str:
    """What was tested and what follows from it, or what is missing."""
    best = verdict.best
    if not best:
        assert verdict.obstacle
        return _WITHOUT_A_TEST[verdict.obstacle].format(trainees=verdict.trainees)
    unseen = "their ratings" if best.predictions.encoder_saw else "them"
    tested = f"Each of {verdict.trainees} trainees was scored by a model that never saw {unseen}."
    if verdict.answer in ("yes", "partly"):
        return tested
    return f"{tested} Do not rely on its scores for a new trainee."


def evidence(verdict: Verdict, used: Model | None = None) -> list[str]:
    """The statistics behind the headline, a paragraph each."""
    best = verdict.best
    if not best:
        return []
    why = "which `surg predict` uses" if used else "the best of those tried"
    paragraphs = [f"The answer is about {best.model.title}, {why}.", *margins_in_words(verdict)]
    tried = sum(not is_baseline(standing.model) for standing in verdict.standings)
    if best.over_constant.gain.value > 0:
        allowance = f", and allows for the {tried} models tried" if tried > 1 else ""
        paragraphs.append(f"The test of chance is stricter than the intervals{allowance}.")
    if notes := pretraining_notes(verdict.standings):
        if not best.predictions.encoder_saw:
            notes.append("Models on such an encoder do not count towards this answer.")
        paragraphs.append(" ".join(notes))
    if rival := verdict.rival:
        beaten = [guess_of(margin.baseline) for margin in rival.margins if margin.is_significant]
        paragraphs.append(
            f"Another model, {rival.model.title}, is shown to beat {' and '.join(beaten)}. "
            "`surg predict` takes it only if you name it."
        )
    return paragraphs


def margins_in_words(verdict: Verdict) -> list[str]:
    """A paragraph for each baseline, and one on what declining does to the error."""
    best = verdict.best
    assert best
    mae = {standing.model: standing.mae for standing in verdict.standings}
    paragraphs = [_against(margin, mae[margin.baseline]) for margin in best.margins]
    if verdict.declined:
        paragraphs.append(
            f"These figures leave out {counted(len(verdict.declined), 'declined attempt')}, for "
            f"every model. With nothing declined, the model is off by {best.mae_with_declined:.2f} "
            f"and the average score by {verdict.constant.mae_with_declined:.2f}."
        )
    return paragraphs


def ranking(results: SkillResults) -> list[str]:
    """A sentence on how the verdict's model ranks videos, in the terms of JIGSAWS papers."""
    verdict = results.verdict
    if not verdict.best:
        return []
    best = spearman_on_total(results.ratings, verdict.best.predictions)
    constant = spearman_on_total(results.ratings, verdict.constant.predictions)
    if math.isnan(best.pooled):
        return []
    text = "On the total score, its Spearman is "
    if not math.isnan(best.mean_of_folds):
        text += f"{shown(best.mean_of_folds, 2)} averaged over folds, and "
    text += f"{shown(best.pooled, 2)} with the folds pooled"
    if not math.isnan(constant.pooled):
        baseline = verdict.constant.model.title
        text += f" (where the {baseline} baseline gets {shown(constant.pooled, 2)})"
    return [f"{text}."]


def guess_of(baseline: Model) -> str:
    """As in "a guess from the comments alone"."""
    head = built_in_head(baseline)
    return head.guess if head and head.guess else f"the {baseline.title} baseline"


def pretraining_notes(standings: Iterable[Standing]) -> list[str]:
    """A sentence for each encoder to which these trainees were not new."""
    notes = []
    for standing in standings:
        if seen := standing.predictions.encoder_saw:
            scored = len(standing.predictions.by_video)
            notes.append(pretraining_note(standing.model.backbone, seen, scored))
    return list(dict.fromkeys(notes))


def pretraining_note(backbone: str | None, seen: int, scored: int) -> str:
    return f"The encoder {backbone} saw {seen} of these {scored} videos in pretraining."


def in_words(share: Estimate, reference: str) -> str:
    """A share of error removed, as in "31% below `reference` (95% interval: ...)"."""
    change = _change(share.value) if round(share.value, 2) else "level with"
    if not share.interval:
        return f"{change} {reference}"
    low, high = share.interval
    if low * high > 0:  # both on one side, which is said once
        least, most = sorted(share.interval, key=abs)
        interval = f"{abs(least):.0%} to {_change(most)}"
    else:
        interval = f"{_change(low)} to {_change(high)}"
    return f"{change} {reference} (95% interval: {interval})"


def _against(margin: Margin, baseline_mae: float) -> str:
    guess = guess_of(margin.baseline)
    text = (
        f"{guess[0].upper()}{guess[1:]} is off by {baseline_mae:.2f}. The model's "
        f"squared error is {in_words(margin.gain, 'that of this guess')}."
    )
    if margin.p is None or margin.gain.value <= 0:
        return text
    chance = "is unlikely to be chance" if margin.is_significant else "could be chance"
    return f"{text} That lead {chance} ({_p_value(margin.p)})."


def _p_value(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def _change(share: float) -> str:
    if not round(share, 2):
        return "0%"
    return f"{abs(share):.0%} {'below' if share > 0 else 'above'}"
