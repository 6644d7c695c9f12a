"""Training curves, for skill and workflow alike."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from surg.report.charts import COLOURS, chart, label
from surg.report.parts import Figure
from surg.runs.run import Model, Run

LONGEST_NAME = 44
Trainings = Mapping[Model, Sequence[Run]]


def curve_chart(trainings: Trainings, curve: str, name: str, caption: str) -> Figure:
    """A line for each model: the mean of that curve over its runs."""
    lines = sum(1 + len(model.variant) for model in trainings)
    return chart(partial(_draw, trainings, curve, name), caption, height=2.4 + 0.17 * lines)


def _draw(trainings: Trainings, curve: str, name: str, axes: Axes) -> None:
    """Models that differ only in their sampler share a colour."""
    families = list(dict.fromkeys(replace(model, sampler=None) for model in trainings))
    samplers = sorted({model.sampler or "" for model in trainings})
    for model, runs in trainings.items():
        epochs = min(len(run.curves[curve]) for run in runs)
        mean = np.mean([run.curves[curve][:epochs] for run in runs], axis=0)
        family = families.index(replace(model, sampler=None))
        axes.plot(
            np.arange(1, epochs + 1),
            mean,
            linestyle="--" if samplers.index(model.sampler or "") else "-",
            marker="o" if epochs == 1 else "",
            linewidth=1.2,
            color=COLOURS[family % len(COLOURS)],
            label=_legend(model),
        )
    axes.set(xlabel="Epoch", ylabel=name)
    axes.locator_params(axis="x", integer=True)
    axes.figure.legend(loc="outside lower center", fontsize=8, handletextpad=0.2)


def _legend(model: Model) -> str:
    """A line for each setting, as shortening would cut just what tells variants apart."""
    title = replace(model, setting=None, variant=()).title  # the caption has the setting
    settings = [replace(model, variant=(change,)).variant_name for change in model.variant]
    return "\n".join(label(line, LONGEST_NAME) for line in [title, *settings])
