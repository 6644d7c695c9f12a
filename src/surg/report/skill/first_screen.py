"""The answer for someone who reads no further: in points, with no statistic or model's name."""

from collections.abc import Iterator

from surg.evaluate.skill.raters import agreement, mean_agreement
from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.standard import Decisions, decisions
from surg.evaluate.skill.verdict import Verdict
from surg.evaluate.traits import is_history_guess
from surg.report.formats import either
from surg.report.parts import Block, Callout, KeyFigure, KeyFigures
from surg.report.skill.verdict import (
    OTHER_FOLDS,
    advice,
    evidence,
    headline,
    next_headline,
    ranking,
)
from surg.study.model import Ratings
from surg.study.splits.next import GIVEN

_DECLINES = {"unfinished": "unfinished", "frozen": "frozen", "unlike": "like another exercise"}


def first_screen(results: SkillResults, pass_mark: float | None) -> Iterator[Block]:
    verdict = results.verdict
    yield Callout(headline(verdict), [advice(verdict)])
    if verdict.best:
        figures = [
            _error(results.ratings, verdict),
            _between_raters(results.ratings),
            _pass_or_fail(results.ratings, verdict, pass_mark),
        ]
        yield KeyFigures([*figures, _declined(results)] if results.declines else figures)
    if results.next and results.next.best:
        details = _next_attempt(results.ratings, results.next, pass_mark)
        yield Callout(next_headline(results.next), [details])


def summary(results: SkillResults, pass_mark: float | None) -> list[str]:
    """The paragraphs that follow the tables in the terminal. The plainest come last."""
    paragraphs = []
    if results.verdict.best:
        statistics = [OTHER_FOLDS, *evidence(results.verdict, results.used), *ranking(results)]
        paragraphs.append(" ".join(statistics))
    for block in first_screen(results, pass_mark):
        if isinstance(block, Callout):
            paragraphs += [block.headline, *block.paragraphs]
        elif isinstance(block, KeyFigures):
            paragraphs += [f"{f.label}: {f.value} {f.detail}" for f in block.figures]
    return paragraphs


def scale_in_words(ratings: Ratings) -> str:
    lowest, highest = ratings.scale
    whose = "each item's" if len(ratings.dimensions) > 1 else "a"
    return f"{whose} scale of {lowest:g} to {highest:g}"


def pass_mark_in_words(ratings: Ratings, pass_mark: float) -> str:
    return f"pass mark of {pass_mark:g} out of {ratings.scale[1] * len(ratings.dimensions):g}"


def _error(ratings: Ratings, verdict: Verdict) -> KeyFigure:
    assert verdict.best
    detail = (
        f"from the rating on average, on {scale_in_words(ratings)}. "
        f"Giving everyone the average score is off by {verdict.constant.mae:.2f}."
    )
    return KeyFigure("Error for a new trainee", f"{verdict.best.mae:.2f} points", detail)


def _between_raters(ratings: Ratings) -> KeyFigure:
    label = "Between two raters"
    if not (by_dimension := agreement(ratings)):
        return KeyFigure(label, "Not known", "until a second rater scores some of the videos.")
    detail = (
        "apart on average, on the same scale. The model is held against their mean, which is "
        "easier to hit than one rater."
    )
    return KeyFigure(label, f"{mean_agreement(by_dimension.values()).mae:.2f} points", detail)


def _pass_or_fail(ratings: Ratings, verdict: Verdict, pass_mark: float | None) -> KeyFigure:
    label = "Wrong pass or fail"
    if pass_mark is None:
        remedy = "until you set a pass mark: `total`, under `[standard]` in surg.toml."
        return KeyFigure(label, "Not known", remedy)
    made = _decisions(ratings, verdict, pass_mark)
    mark = pass_mark_in_words(ratings, pass_mark)
    detail = (
        f"attempts ({made.wrong / made.attempts:.0%}), at a {mark}: "
        f"{made.wrongly_passed} wrongly passed and {made.wrongly_failed} wrongly failed. "
        f"{'Passing' if made.passed > made.failed else 'Failing'} everyone would get "
        f"{min(made.passed, made.failed)} wrong."
    )
    return KeyFigure(label, f"{made.wrong} of {made.attempts}", detail)


def _decisions(ratings: Ratings, verdict: Verdict, pass_mark: float) -> Decisions:
    assert verdict.best
    scores = verdict.best.predictions.by_video
    return decisions(ratings, {video: scores[video] for video in verdict.videos}, pass_mark)


def _declined(results: SkillResults) -> KeyFigure:
    declined, scored = len(results.verdict.declined), len(results.verdict.videos)
    kinds = either([_DECLINES[kind] for kind in results.declines])
    detail = f"rated attempts. A video that looks {kinds} gets no score, and needs a person."
    if declined:
        detail += " The other figures leave these out."
    return KeyFigure("Declined", f"{declined} of {declined + scored}", detail)


def _next_attempt(ratings: Ratings, verdict: Verdict, pass_mark: float | None) -> str:
    assert verdict.best
    text = (
        f"Given the ratings of a trainee's first {GIVEN} attempts, it is off by "
        f"{verdict.best.mae:.2f} points on their later ones."
    )
    for standing in verdict.standings:
        if is_history_guess(standing.model):
            text += f" Going by those ratings alone is off by {standing.mae:.2f}."
    if pass_mark is not None:
        made = _decisions(ratings, verdict, pass_mark)
        text += f" Pass or fail would be wrong for {made.wrong} of {made.attempts} attempts."
    return text
