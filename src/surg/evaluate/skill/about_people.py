"""Report sections on the raters, their comments and the trainees."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from surg.evaluate.skill.findings import Findings
from surg.evaluate.skill.predictions import average_score
from surg.evaluate.skill.raters import agreement, biases, stated_score
from surg.evaluate.skill.verdict import in_words
from surg.metrics.intervals import mean_defined
from surg.report.charts import BLUE, COLOURS, GREY, chart, label
from surg.report.formats import shown
from surg.report.parts import Block, Folded
from surg.report.tables import Cell, Table
from surg.text import natural_key

MOST_QUOTED = 200
Course = dict[int, float]  # a score by attempt


def raters(findings: Findings) -> Iterator[Block]:
    if not (agreed := agreement(findings.ratings)):
        yield (
            "Videos were rated only once, so the raters' agreement is unknown. It is the ceiling "
            "for any model: have a second rater score some of the videos."
        )
        return
    figures = np.array([[*own.values()] for own in agreed.values()])
    average = icc, _, _, apart, floor = mean_defined(figures, axis=0).tolist()
    best = findings.verdict.best
    yield (
        f"Two raters of one video are {apart:.2f} points apart on average (ICC {shown(icc, 2)}, "
        "where 1 is full agreement). That is the ceiling: if their differences are noise, even a "
        f"perfect model would have an MSE of about {floor:.2f} against their mean."
        + (f" On unseen trainees, the best model has {best.mse:.2f}." if best else "")
    )
    rows = [[name, *own] for name, own in zip(agreed, figures.tolist(), strict=True)]
    yield Table(
        "Agreement between raters",
        ["Dimension", "ICC, one rater", "ICC, their mean", "Kappa", "Points apart", "Least MSE"],
        [*rows, ["Average", *average]] if len(rows) > 1 else rows,
        "One-way ICC(1,1) and ICC(1,k). Kappa has quadratic weights, over all pairs of ratings.",
    )
    if leanings := {findings.names("rater", r): own for r, own in biases(findings.ratings).items()}:
        yield Table(
            "Each rater's bias",
            ["Rater", "Shared videos", "Points above the others"],
            [[rater, *leanings[rater]] for rater in sorted(leanings)],
            "Above 0 is more lenient than the other raters of the same videos; below 0, stricter.",
        )


def progress(findings: Findings) -> Iterator[Block]:
    ratings = findings.ratings
    rated = _courses(findings, ratings.targets)
    if not any(len(course) > 1 for course in rated.values()):
        yield "This needs `trainee` and `attempt` columns in the sheet, and repeated attempts."
        return
    predicted = _courses(findings, findings.leading.by_video)
    yield chart(
        partial(_draw_courses, [*rated], rated, ratings.scale),
        "The raters' scores, averaged over the dimensions.",
    )
    if any(len(course) > 1 for course in predicted.values()):
        caption = f"The scores of {findings.leading.model.title}."
        yield chart(partial(_draw_courses, [*rated], predicted, ratings.scale), caption)
    rows: list[list[Cell]] = [
        [trainee, len(course), _path(course), _slope(course), _slope(predicted.get(trainee, {}))]
        for trainee, course in rated.items()
    ]
    columns = ["Trainee", "Attempts", "Rated scores", "Rated trend", "Model's trend"]
    yield Table("Progress over attempts", columns, rows, "A trend is in points gained per attempt.")


def comments(findings: Findings) -> Iterator[Block]:
    ratings, names = findings.ratings, findings.names
    if not ratings.comments:
        return
    yield (
        "The people who wrote the comments also gave the scores, so a model that reads them has "
        "an advantage that it will lack on an unrated video."
    )
    helped = [s for s in findings.verdict.standings if "text-only" in s.p_values]
    if helped:
        best = min(helped, key=lambda standing: standing.mse)
        adds = "is not shown to add" if "text-only" in best.unbeaten else "adds"
        yield (
            f"On unseen trainees the video {adds} to the comments. The squared error of "
            f"{best.predictions.model.title} is "
            f"{in_words(best.gains['text-only'], 'that of a guess from the comments alone')}."
        )
    for board in findings.main_boards:
        alone = {row.model.head: row for row in board.rows}.get("text-only")
        if alone and not helped and (both := [row for row in board.rows if row.model.backbone]):
            row = min(both, key=lambda row: row.metrics["mse"].value)
            yield (
                f"On the {board.split} split, MSE is {alone.metrics['mse'].value:.2f} from the "
                f"comments alone and {row.metrics['mse'].value:.2f} for {row.model.title}."
            )
    written = sum(map(len, ratings.comments.values()))
    telling: list[list[Cell]] = []
    for rating in ratings.rows:
        if rating.comment and (words := stated_score(rating.comment, ratings.scale)):
            rater = names("rater", rating.rater) if rating.rater else ""
            quoted = [] if names.anonymous else [rating.comment[:300]]  # free text may name people
            telling.append([names("video", rating.video), rater, words, *quoted])
    if not telling:
        yield f"None of the {written} comments seems to state a score."
        return
    yield (
        f"{len(telling)} of the {written} comments seem to state a score, which a model can "
        "simply copy. Take the score out of them for a fair comparison."
    )
    columns = ["Video", "Rater", "Words", "Comment"][: len(telling[0])]
    note = f"The first {MOST_QUOTED}." if len(telling) > MOST_QUOTED else ""
    rows = sorted(telling, key=str)[:MOST_QUOTED]
    yield Folded("Which comments", [Table("Comments that state a score", columns, rows, note)])


def _courses(findings: Findings, scores: dict[str, np.ndarray]) -> dict[str, Course]:
    videos: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for video, own in scores.items():
        if (trainee := findings.trainee(video)) and video in findings.ratings.attempts:
            videos[trainee][findings.ratings.attempts[video]].append(average_score(own))
    return {
        trainee: {attempt: float(np.mean(own[attempt])) for attempt in sorted(own)}
        for trainee, own in sorted(videos.items(), key=lambda item: natural_key(item[0]))
    }


def _path(course: Course) -> str:
    return " → ".join(f"{score:.1f}" for score in course.values())


def _slope(course: Course) -> float | None:
    return float(np.polyfit([*course], [*course.values()], 1)[0]) if len(course) > 1 else None


def _draw_courses(
    trainees: list[str], courses: dict[str, Course], scale: tuple[float, float], axes: Axes
) -> None:
    """A few trainees are told apart; many are grey, under their mean."""
    if len(trainees) <= len(COLOURS):
        for trainee, colour, marker in zip(trainees, COLOURS, cycle("os^D"), strict=False):
            if course := courses.get(trainee):
                axes.plot(
                    [*course],
                    [*course.values()],
                    marker=marker,
                    markersize=4,
                    color=colour,
                    label=label(trainee, 12),
                )
    else:
        for course in courses.values():
            axes.plot([*course], [*course.values()], color=GREY, alpha=0.3, linewidth=0.7)
        attempts = sorted({attempt for course in courses.values() for attempt in course})
        means = [np.mean([c[at] for c in courses.values() if at in c]) for at in attempts]
        axes.plot(attempts, means, "o-", color=BLUE, linewidth=2, label="Mean")
    margin = (scale[1] - scale[0]) / 20
    axes.set(xlabel="Attempt", ylabel="Score", ylim=(scale[0] - margin, scale[1] + margin))
    axes.locator_params(axis="x", integer=True)
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1, handletextpad=0.2)
