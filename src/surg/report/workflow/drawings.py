"""The charts of a workflow report. Each draws on the axes that it is given."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from surg.report.charts import BLUE, COLOURS, GREY
from surg.study.model import Labels

RIBBON_PIXELS = 1200
NAMED_UP_TO = 25  # more labels than this would hide the chart


def label_colours(count: int) -> np.ndarray:
    """RGBA rows, as distinct as `count` allows."""
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS[:count])
    palette = colormaps["tab20"] if count <= 20 else colormaps["turbo"].resampled(count)
    return palette(range(count))


def ribbons(axes: Axes, pairs: Mapping[str, np.ndarray], labels: Sequence[str]) -> None:
    """`pairs` has a (2, frames) array of true and predicted labels for each video."""
    colours = label_colours(len(labels))
    bands = np.ones((len(pairs), 12, RIBBON_PIXELS, 4))  # two stripes each, on white
    for band, pair in zip(bands, pairs.values(), strict=True):
        frame_of_pixel = np.arange(RIBBON_PIXELS) * pair.shape[1] // RIBBON_PIXELS
        true, predicted = pair[:, frame_of_pixel]
        band[1:5], band[6:10] = colours[true], colours[predicted]
    axes.imshow(np.concatenate(list(bands)), aspect="auto", interpolation="none")
    axes.set_yticks(12 * np.arange(len(pairs)) + 5, _short(list(pairs)))
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    if len(labels) <= NAMED_UP_TO:
        keys = [Patch(color=colour) for colour in colours]
        axes.figure.legend(keys, _short(labels), loc="outside lower center", ncols=4)


def confusion(axes: Axes, table: np.ndarray, labels: Sequence[str]) -> None:
    with np.errstate(invalid="ignore"):
        shares = 100 * table / table.sum(axis=1, keepdims=True)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, interpolation="none")
    axes.set(xlabel="Predicted", ylabel="True")
    if len(labels) <= NAMED_UP_TO:
        _name_cells(axes, labels)
        for row, column in np.argwhere(shares >= 0.5):
            share = shares[row, column]
            axes.text(
                column,
                row,
                f"{share:.0f}",
                ha="center",
                va="center",
                size=8,
                color="white" if share > 55 else "black",
            )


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
    return [label if len(label) <= 32 else f"{label[:31]}…" for label in labels]
