"""A trainee's learning curve. A template draws it in a millisecond, where matplotlib takes 100."""

import base64
import math
from collections.abc import Mapping

from surg.classlist.peers import Spread
from surg.classlist.records import Rubric, Trainee
from surg.report.page import templates
from surg.report.parts import Figure

LEFT, RIGHT, TOP, BOTTOM = 36, 412, 12, 172  # of the axes, in a picture 420 wide
MOST_TICKS = 12


def learning_curve(trainee: Trainee, rubric: Rubric, of_class: Mapping[int, Spread]) -> Figure:
    count = len(trainee.attempts)

    def x(number: float) -> float:
        return round(LEFT + (RIGHT - LEFT) * (number - 0.5) / count, 1)

    def y(total: float) -> float:
        share = (total - rubric.lowest) / (rubric.highest - rubric.lowest)
        return round(BOTTOM - (BOTTOM - TOP) * share, 1)

    span = rubric.highest - rubric.lowest
    svg = templates().get_template("curve.svg").render(
        x=x, y=y, left=LEFT, right=RIGHT, bottom=BOTTOM,
        attempts=trainee.attempts,
        scored=trainee.scored,
        of_class={number: spread for number, spread in of_class.items() if number <= count},
        pass_mark=rubric.pass_mark,
        totals=[rubric.lowest + span * quarter / 4 for quarter in range(5)],
        numbers=range(1, count + 1, math.ceil(count / MOST_TICKS)),
    )  # fmt: skip
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return Figure(source, "Your total at each attempt")
