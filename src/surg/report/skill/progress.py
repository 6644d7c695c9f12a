"""The report's section on each trainee's progress."""

from collections.abc import Iterator, Mapping
from functools import partial

from matplotlib.axes import Axes

from surg.evaluate.skill.results import SkillResults
from surg.evaluate.skill.trainees import Course, courses, given_scores, trend
from surg.report.charts import BLUE, GREY, ORANGE, chart
from surg.report.formats import UNDEFINED
from surg.report.names import Names
from surg.report.parts import Block
from surg.report.skill.first_screen import pass_mark_in_words
from surg.report.tables import Cell, Table
from surg.text import natural_key

MOST_CHARTS = 40


def progress(results: SkillResults, pass_mark: float | None, names: Names) -> Iterator[Block]:
    ratings, featured = results.ratings, results.featured
    rated = _as_shown(courses(ratings, ratings.targets), names)
    repeating = [trainee for trainee, course in rated.items() if len(course) > 1]
    if not repeating:
        yield (
            "This needs a `trainee` column in the sheet, an `attempt` or `date` column, and "
            "repeated attempts."
        )
        return
    predicted = _as_shown(courses(ratings, given_scores(results)), names)
    key = (
        "Scores by attempt, averaged over the dimensions. Blue dots are the raters', and orange "
        f"squares are those of {featured.model.title} when it was tested on that video."
    )
    mark = None
    if pass_mark is not None:
        mark = pass_mark / len(ratings.dimensions)
        key += f" The dotted line is the {pass_mark_in_words(ratings, pass_mark)}."
    if len(repeating) > MOST_CHARTS:
        key += f" The first {MOST_CHARTS} trainees are drawn, and the table has all."
    yield key
    for trainee in repeating[:MOST_CHARTS]:
        draw = partial(_draw, rated[trainee], predicted.get(trainee, {}), ratings.scale, mark)
        yield chart(draw, trainee, small=True, height=1.5)

    rows: list[list[Cell]] = []
    for trainee, course in rated.items():
        by_model = predicted.get(trainee, {})
        paths = _path(course, course), _path(by_model, course)
        rows.append([trainee, len(course), *paths, trend(course), trend(by_model)])
    columns = ["Trainee", "Attempts", "Rated scores", "Model's scores"]
    columns += ["Rated trend", "Model's trend"]
    note = "A trend is in points gained per attempt, with its 95% interval."
    yield Table("Progress over attempts", columns, rows, note)


def _as_shown(by_trainee: Mapping[str, Course], names: Names) -> dict[str, Course]:
    renamed = {names.trainee(trainee): course for trainee, course in by_trainee.items()}
    return {name: renamed[name] for name in sorted(renamed, key=natural_key)}


def _path(course: Course, attempts: Course) -> str:
    return " → ".join(f"{course[at]:.1f}" if at in course else UNDEFINED for at in attempts)


def _draw(
    rated: Course, predicted: Course, scale: tuple[float, float], mark: float | None, axes: Axes
) -> None:
    if mark is not None:
        axes.axhline(mark, color=GREY, linestyle=":", linewidth=1)
    axes.plot(list(rated), list(rated.values()), "o-", color=BLUE, markersize=4)
    axes.plot(
        list(predicted), list(predicted.values()), "s--", color=ORANGE, fillstyle="none", ms=5, lw=1
    )
    lowest, highest = scale
    margin = (highest - lowest) / 15
    axes.set(xlabel="Attempt", ylim=(lowest - margin, highest + margin))
    axes.margins(x=0.08)
    axes.locator_params(integer=True, nbins=5)
