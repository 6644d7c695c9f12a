"""The charts of a workflow report. Each draws on the axes that it is given."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from surg.report.charts import BLUE, GREY, shortened
from surg.study.model import Labels

NAMED_UP_TO = 25  # more labels than this would hide the chart


def ap_by_frequency(
    axes: Axes, shares: np.ndarray, precision: np.ndarray, chance: np.ndarray, labels: Sequence[str]
) -> None:
    """Classes come in falling order of frequency; the first three are named."""
    axes.vlines(shares, chance, precision, color=GREY, linewidth=0.5, alpha=0.5)
    axes.plot(shares, chance, "_", color=GREY, label="A constant score")
    axes.plot(shares, precision, "o", color=BLUE, markersize=4, label="The model", clip_on=False)
    for label, share, value, marker in zip(_short(labels), shares, precision, "s^D", strict=False):
        axes.plot(share, value, f"k{marker}", label=label, fillstyle="none", ms=9, clip_on=False)
    axes.set(xscale="log", ylim=(0, 104), xlabel="Frames that show the class (%)", ylabel="AP (%)")
    axes.set_xlim(min(0.7 * shares.min(), 1), 110)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.figure.legend(loc="outside lower left")


def label_graph(axes: Axes, links: np.ndarray, labels: Labels) -> None:
    linked = np.where(links > 0, links, np.nan)  # the weights differ little, so zeros stay blank
    image = axes.imshow(linked, cmap="viridis", interpolation="none")
    axes.figure.colorbar(image, ax=axes, label="Weight (blank: no link)", shrink=0.8)
    if len(links) <= NAMED_UP_TO:
        _name_cells(axes, labels.names)
    else:
        middles = [(task.columns[0] + task.columns[-1]) / 2 for task in labels.tasks]
        _name_cells(axes, [task.name for task in labels.tasks], middles)
    for task in labels.tasks[1:]:
        axes.axhline(task.columns.start - 0.5, color="black", linewidth=0.6)
        axes.axvline(task.columns.start - 0.5, color="black", linewidth=0.6)


def _name_cells(axes: Axes, labels: Sequence[str], places: Sequence[float] = ()) -> None:
    places = places or range(len(labels))
    axes.set_xticks(places, _short(labels), rotation=40, ha="right", rotation_mode="anchor")
    axes.set_yticks(places, _short(labels))


def _short(labels: Sequence[str]) -> list[str]:
    return [shortened(label, 32) for label in labels]
