"""Report sections on how well the models score."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from surg.evaluate.skill.findings import Findings
from surg.evaluate.skill.predictions import average_score, true_scores
from surg.evaluate.skill.verdict import Standing, exposures
from surg.metrics.intervals import mean_defined
from surg.report.charts import BLUE, GREY, ORANGE, chart
from surg.report.parts import Block, Callout, Folded
from surg.report.tables import Cell, Table
from surg.study.splits import UNSEEN

MOST_DRAWN = 8  # models, or dimensions
WORST = 10
_TERMS = {
    "MAE": "How many points a prediction is off on average. Lower is better.",
    "MSE": "The mean squared error, in which large misses weigh more. Lower is better.",
    "Kappa": "Agreement with the raters on whole grades (halves round up, quadratic weights): "
    "0 is chance and 1 is perfect.",
    "AUROC": "How often a video rated above the training videos' median is ranked above one "
    "that is not: 0.5 is chance and 1 is perfect.",
    "Spearman": "Whether videos come out in the raters' order: 0 is no relation and 1 is the "
    "same order. It is undefined (\N{EN DASH}) for a constant guess.",
    "mean": "A baseline that always guesses the average score of the training videos.",
    "duration": "A baseline that knows only how long the video is.",
    "text-only": "A baseline that reads the raters' comments and never sees the video.",
    "paper, auto": "Models that watch the video: the published design, and surg's own.",
    "Split, fold": "How videos are held out for testing, one fold at a time: by trainee "
    "(trainee), one trainee at a time (louo), by attempt (loso), by video (video) or as the sheet "
    "says (own).",
    "Backbone, sampler": "The network that describes the frames, and how the 16 frames are "
    "chosen: by content (ca) or evenly (uniform).",
}


def verdict(findings: Findings) -> Iterator[Block]:
    found = findings.verdict
    yield Callout(found.headline, found.reasons)
    if not found.standings:
        return
    blind = [s for s in found.standings if s.predictions.model.setting != "comments"]
    drawn = sorted((s for s in blind if "mean" in s.gains), key=lambda s: s.mse)
    drawn = [s for at, s in enumerate(drawn) if at < MOST_DRAWN or s.predictions.is_baseline]
    caption = (
        "Models that need no comments, on trainees that were held out. Right of the line is "
        "better than guessing the average; bars are 95% intervals."
    )
    yield chart(
        partial(_draw_gains, drawn),
        " ".join([caption, *exposures(drawn)]),
        height=0.9 + 0.42 * len(drawn),
    )
    yield Folded(
        "Every model on unseen trainees, and how the verdict is reached",
        [
            findings.unseen_table(),
            *findings.ranking(),
            "Each trainee's videos were scored by a model that was neither trained nor chosen on "
            "that trainee. A model and a baseline are compared trainee by trainee, and trainees "
            "are resampled to see how much the result owes to luck. The test is stricter than the "
            "intervals: it allows for every model that was tried, and holds each to the best "
            "constant guess, chosen with hindsight.",
        ],
    )


def results(findings: Findings) -> Iterator[Block]:
    yield (
        "Each figure is worked out per score dimension and then averaged. A range beneath it is a "
        f"95% interval from resampling {'trainees' if findings.ratings.trainees else 'videos'}. "
        "Models share a table only if they were scored on the same folds."
    )
    main, best = findings.main_boards, findings.verdict.best
    if best and any(board.rows[0].n < len(best.predictions.by_video) for board in main):
        yield "The answer above rests on every trainee, so it is surer than a table of few videos."
    yield Folded("What the words mean", [Table("Terms", ["Term", "Meaning"], [*_TERMS.items()])])
    for board in main:
        yield board.table()
        yield Folded("More detail on this table", board.details())
    if others := [board.table() for board in findings.boards if board not in main]:
        warning = "These videos chose each model's training epoch, so the figures flatter it."
        yield Folded("Validation videos", [warning, *others])


def errors(findings: Findings) -> Iterator[Block]:
    ratings, leading = findings.ratings, findings.leading
    videos = list(leading.by_video)
    truth = true_scores(ratings, videos)
    predicted = np.where(np.isnan(truth), np.nan, [*leading.by_video.values()])
    where = f"{leading.part} videos of the {leading.model.split} split"
    if leading.model.split == UNSEEN:
        where = "held-out trainees" if leading.encoder_saw else "trainees that it never saw"
    yield (
        f"These are the scores of {leading.model.title} for {where}. "
        "A dot is a video; on the line, model and raters agree."
    )
    panels = [(name, truth[:, at], predicted[:, at]) for at, name in enumerate(ratings.dimensions)]
    if len(panels) > 1:
        overall = mean_defined(truth, axis=1), mean_defined(predicted, axis=1)
        panels.insert(0, ("Average over the dimensions", *overall))
    for name, rated, scores in panels[: MOST_DRAWN + 1]:
        yield chart(partial(_draw_agreement, rated, scores, ratings.scale), name, height=2.6)

    misses = mean_defined(np.abs(predicted - truth), axis=1)
    rows: list[list[Cell]] = [
        [
            *(findings.names("video", videos[at]), findings.trainee(videos[at])),
            *(average_score(truth[at]), average_score(predicted[at]), float(misses[at])),
        ]
        for at in np.argsort(-misses, kind="stable")[:WORST]
    ]
    note = (
        "Averaged over the dimensions; in the error, misses up and down do not cancel. "
        "Watch these again: the model or the rating may be wrong."
    )
    yield Table(
        "The largest errors", ["Video", "Trainee", "Rated", "Predicted", "Error"], rows, note
    )


def _draw_gains(standings: list[Standing], axes: Axes) -> None:
    for line, standing in enumerate(standings):
        share, baseline = standing.gains["mean"].times(100), standing.predictions.is_baseline
        colour = ORANGE if baseline else BLUE
        marker = "<" if share.value < -100 else "s" if baseline else "o"
        axes.axhline(line, color=GREY, alpha=0.25, linewidth=0.6)
        axes.hlines(line, *(share.interval or (share.value, share.value)), color=colour)
        axes.plot(max(share.value, -100), line, marker, color=colour, clip_on=False)
        name = standing.predictions.model.title + " baseline" * baseline
        axes.text(-100, line - 0.2, name[:44], bbox={"color": "white", "pad": 0})
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=0)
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
