"""Report sections on how well the models score."""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from surg.evaluate.skill.predictions import Predictions, average_score, true_scores
from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.trainees import given_scores
from surg.evaluate.skill.verdict import Standing, Verdict
from surg.evaluate.traits import is_baseline, is_constant_guess, reads_comments
from surg.metrics.intervals import MIN_GROUPS, mean_defined
from surg.report.charts import BLUE, GREY, ORANGE, chart, shortened
from surg.report.comparison import variant_tables
from surg.report.names import Names
from surg.report.parts import Block, Figure, Folded
from surg.report.skill.tables import detail_tables, metrics_table, standings_table, style
from surg.report.skill.verdict import (
    OTHER_FOLDS,
    evidence,
    margins_in_words,
    pretraining_notes,
    ranking,
)
from surg.report.tables import Cell, Table
from surg.study.splits import KNOWN, NEXT, UNSEEN
from surg.study.splits.next import GIVEN

MOST_DRAWN = 8  # models, or dimensions
WORST = 10


def grounds(results: SkillResults) -> Iterator[Block]:
    verdict = results.verdict
    if not verdict.standings:
        return
    yield (
        "Each trainee's videos were scored by a model that was neither trained nor chosen on "
        "that trainee. A model and a baseline are compared trainee by trainee, and trainees are "
        "resampled to see how much the result owes to luck. In place of the average, the test "
        "takes the best constant guess, chosen with hindsight."
    )
    yield from evidence(verdict, results.used)
    yield _gains_chart(verdict)
    yield standings_table("Every trainee held out in turn", verdict)
    yield from ranking(results)


def next_attempts(results: SkillResults) -> Iterator[Block]:
    verdict = results.next
    if not verdict:
        return
    if not verdict.best:
        yield (
            f"We cannot tell. It takes at least {MIN_GROUPS} trainees with more than {GIVEN} rated "
            f"attempts, and up-to-date predictions for all. This study has {verdict.trainees}."
        )
        return
    yield (
        f"For each of {verdict.trainees} trainees, the model learned from the others and from this "
        f"one's first {GIVEN} rated attempts, and was tested on the rest: {len(verdict.videos)} in "
        "all. `surg predict --trainee NAME` uses a trainee's ratings in the same way."
    )
    yield from margins_in_words(verdict)
    yield standings_table("Each trainee's later attempts", verdict)


def declined(results: SkillResults, names: Names) -> Iterator[Block]:
    rows = [
        [names.video(video), names.trainee_of(video, results.ratings), why.reason]
        for video, why in results.verdict.declined.items()
    ]
    if rows:
        note = "Each was judged as if its trainee were new. The charts below leave them out."
        yield Table("Rated attempts with no score", ["Video", "Trainee", "Why"], sorted(rows), note)


def result_tables(results: SkillResults) -> Iterator[Block]:
    yield (
        "Each figure is worked out per score dimension and then averaged. "
        "Models share a table only if they were scored on the same folds."
    )
    if results.verdict.best:
        yield OTHER_FOLDS
    for group in results.main:
        yield metrics_table(group)
        yield Folded("More detail on this table", detail_tables(group))
    yield from variant_tables(results.tabled, style(results))
    if results.secondary:
        warning = "These videos chose each model's training epoch, so the figures flatter it."
        yield Folded("Validation videos", [warning, *map(metrics_table, results.secondary)])


def errors(results: SkillResults, names: Names) -> Iterator[Block]:
    ratings, featured = results.ratings, results.featured
    if not (given := given_scores(results)):
        return
    videos = list(given)
    truth = true_scores(ratings, videos)
    predicted = np.where(np.isnan(truth), np.nan, list(given.values()))
    yield (
        f"These are the scores of {featured.model.title} for {_scored_videos(featured)}. "
        "A dot is a video; on the line, model and raters agree."
    )
    overall = mean_defined(truth, axis=1), mean_defined(predicted, axis=1)
    panels = list(zip(ratings.dimensions, truth.T, predicted.T, strict=True))
    caption = "Average over the dimensions" if len(panels) > 1 else ratings.dimensions[0]
    yield chart(partial(_draw_agreement, *overall, ratings.scale), caption, height=2.6)
    for name, rated, scores in panels[:MOST_DRAWN] if len(panels) > 1 else ():
        draw = partial(_draw_agreement, rated, scores, ratings.scale)
        yield chart(draw, name, small=True, height=1.8)

    misses = mean_defined(np.abs(predicted - truth), axis=1)
    rows: list[list[Cell]] = []
    for row in np.argsort(-misses, kind="stable")[:WORST]:
        video, trainee = names.video(videos[row]), names.trainee_of(videos[row], ratings)
        figures = average_score(truth[row]), average_score(predicted[row]), float(misses[row])
        rows.append([video, trainee, *figures])
    note = (
        "Averaged over the dimensions; in the error, misses up and down do not cancel. "
        "Watch these again: the model or the rating may be wrong."
    )
    columns = ["Video", "Trainee", "Rated", "Predicted", "Error"]
    yield Table("The largest errors", columns, rows, note)


def _scored_videos(predictions: Predictions) -> str:
    if predictions.model.split in (NEXT, KNOWN):
        return "the later attempts of trainees whom it knew"
    if predictions.model.split != UNSEEN:
        return f"{predictions.part} videos of the {predictions.model.split} split"
    return "held-out trainees" if predictions.encoder_saw else "trainees that it never saw"


def _gains_chart(verdict: Verdict) -> Figure:
    """The best models, and the baselines wherever they come."""
    without_comments = [
        standing
        for standing in sorted(verdict.standings, key=lambda standing: standing.mse)
        if not reads_comments(standing.model) and not is_constant_guess(standing.model)
    ]
    drawn = [
        standing
        for rank, standing in enumerate(without_comments)
        if rank < MOST_DRAWN or is_baseline(standing.model)
    ]
    caption = (
        "Models that need no comments, on trainees that were held out. Right of the line is "
        "better than guessing the average; bars are 95% intervals."
    )
    caption = " ".join([caption, *pretraining_notes(drawn)])
    return chart(partial(_draw_gains, drawn), caption, height=0.9 + 0.42 * len(drawn))


def _draw_gains(standings: Sequence[Standing], axes: Axes) -> None:
    for line, standing in enumerate(standings):
        percent = standing.over_constant.gain.times(100)
        if is_baseline(standing.model):
            name, colour, marker = f"{standing.model.title} baseline", ORANGE, "s"
        else:
            name, colour, marker = standing.model.title, BLUE, "o"
        if percent.value < -100:  # off the axis
            marker = "<"
        low, high = percent.interval or (percent.value, percent.value)
        axes.axhline(line, color=GREY, alpha=0.25, linewidth=0.6)
        axes.vlines(0, line - 0.17, line + 0.3, color=GREY, linewidth=0.8)  # clear of the names
        axes.hlines(line, low, high, color=colour)
        axes.plot(max(percent.value, -100), line, marker, color=colour, clip_on=False)
        axes.text(-100, line - 0.27, shortened(name, 44))
    axes.set(xlim=(-100, 100), ylim=(len(standings) - 0.6, -0.7), yticks=[])
    axes.set_xlabel("Less error than guessing the average (%)")
    axes.spines["left"].set_visible(False)


def _draw_agreement(
    rated: np.ndarray, predicted: np.ndarray, scale: tuple[float, float], axes: Axes
) -> None:
    axes.plot(scale, scale, color=GREY, linewidth=0.8)
    axes.plot(
        rated,
        predicted,
        "o",
        markersize=4,
        alpha=0.55,
        markeredgewidth=0,
        rasterized=len(rated) > 500,
    )
    axes.set(xlabel="Rated", ylabel="Predicted")
