"""Report sections on the raters and their comments."""

from collections.abc import Iterator

from surg.evaluate.skill.raters import (
    agreement,
    biases,
    distance_to_one_rater,
    mean_agreement,
    stated_score,
)
from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.trainees import given_scores
from surg.evaluate.traits import is_baseline, reads_comments
from surg.report.formats import shown
from surg.report.names import Names
from surg.report.parts import Block, Folded
from surg.report.skill.verdict import guess_of, in_words
from surg.report.tables import Cell, Table
from surg.study.model import Ratings

MOST_QUOTED = 200  # comments
LONGEST_QUOTE = 300  # characters


def raters(results: SkillResults, names: Names) -> Iterator[Block]:
    by_dimension = agreement(results.ratings)
    if not by_dimension:
        yield (
            "Videos were rated only once, so the raters' agreement is unknown. It is the ceiling "
            "for any model: have a second rater score some of the videos."
        )
        return
    average = mean_agreement(by_dimension.values())
    text = (
        f"Two raters of one video are {average.mae:.2f} points apart on average (ICC "
        f"{shown(average.icc, 2)}, where 1 is full agreement). That is the ceiling: if their "
        "differences are noise, even a perfect model would have an MSE of about "
        f"{average.floor:.2f} against their mean."
    )
    if best := results.verdict.best:
        text += f" On unseen trainees, {best.model.title} has {best.mse:.2f}."
        if distance := distance_to_one_rater(results.ratings, given_scores(results)):
            text += f" Held against one rater, as they are, it is {distance:.2f} points apart."
    yield text
    rows: list[list[Cell]] = [[name, *figures] for name, figures in by_dimension.items()]
    if len(rows) > 1:
        rows.append(["Average", *average])
    yield Table(
        "Agreement between raters",
        ["Dimension", "ICC, one rater", "ICC, their mean", "Kappa", "Points apart", "Least MSE"],
        rows,
        "One-way ICC(1,1) and ICC(1,k). Kappa has quadratic weights, over all pairs of ratings.",
    )
    if by_rater := biases(results.ratings):
        yield Table(
            "Each rater's bias",
            ["Rater", "Shared videos", "Points above the others"],
            [[names.rater(rater), *by_rater[rater]] for rater in sorted(by_rater, key=names.rater)],
            "Above 0 is more lenient than the other raters of the same videos; below 0, stricter.",
        )


def comments(results: SkillResults, names: Names) -> Iterator[Block]:
    if not results.ratings.comments:
        return
    yield (
        "The people who wrote the comments also gave the scores, so a model that reads them has "
        "an advantage that it will lack on an unrated video."
    )
    yield from _added_on_unseen_trainees(results) or _added_on_each_split(results)
    yield from _stated_scores(results.ratings, names)


def _added_on_unseen_trainees(results: SkillResults) -> list[str]:
    margins = [
        (standing, margin)
        for standing in sorted(results.verdict.standings, key=lambda standing: standing.mse)
        for margin in standing.margins
        if reads_comments(margin.baseline) and not is_baseline(standing.model)
    ]
    if not margins:
        return []
    best, margin = margins[0]
    adds = "adds" if margin.is_significant else "is not shown to add"
    comparison = in_words(margin.gain, f"that of {guess_of(margin.baseline)}")
    return [
        f"On unseen trainees the video {adds} to the comments. The squared error of "
        f"{best.model.title} is {comparison}."
    ]


def _added_on_each_split(results: SkillResults) -> list[str]:
    sentences = []
    for group in results.main:
        mse = {row.model: row.metrics["mse"].value for row in group.rows}
        alone = [model for model in mse if is_baseline(model) and reads_comments(model)]
        models = [model for model in mse if not is_baseline(model)]
        if alone and models:
            best = min(models, key=lambda model: mse[model])
            sentences.append(
                f"On the {group.split} split, MSE is {mse[alone[0]]:.2f} from the "
                f"comments alone and {mse[best]:.2f} for {best.title}."
            )
    return sentences


def _stated_scores(ratings: Ratings, names: Names) -> Iterator[Block]:
    columns = ["Video", "Rater", "Words"]
    if not names.anonymous:  # free text may name people
        columns.append("Comment")
    rows = []
    for rating in ratings.rows:
        if rating.comment and (words := stated_score(rating.comment, ratings.scale)):
            rater = names.rater(rating.rater) if rating.rater else ""
            row = [names.video(rating.video), rater, words, rating.comment[:LONGEST_QUOTE]]
            rows.append(row[: len(columns)])
    written = sum(map(len, ratings.comments.values()))
    if not rows:
        yield f"None of the {written} comments seems to state a score."
        return
    yield (
        f"{len(rows)} of the {written} comments seem to state a score, which a model can "
        "simply copy. Take the score out of them for a fair comparison."
    )
    note = f"The first {MOST_QUOTED}." if len(rows) > MOST_QUOTED else ""
    table = Table("Comments that state a score", columns, sorted(rows)[:MOST_QUOTED], note)
    yield Folded("Which comments", [table])
