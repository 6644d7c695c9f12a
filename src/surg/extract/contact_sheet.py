"""The chosen frames as the models see them, above the distances that led to them."""

import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from surg.extract.sampling import Sampled
from surg.extract.scan.walk import THRESHOLD
from surg.files import new_file

COLUMNS = 8
CURVE, KEY, CHOSEN = "#9aa5b1", "#1f5fa8", "#d9730d"


def draw_contact_sheet(sampled: Sampled, title: str, path: Path) -> None:
    scan, chosen = sampled.scan, sampled.frames["ca"]
    assert scan
    figure = Figure(figsize=(16, 7.6), layout="constrained")
    figure.suptitle(title, parse_math=False)
    grid = figure.add_gridspec(3, COLUMNS, height_ratios=[1, 1, 1.2])
    for n, pixels in enumerate(chosen.pixels):
        axes = figure.add_subplot(grid[divmod(n, COLUMNS)])
        axes.imshow(pixels)
        axes.set_title(f"frame {chosen.index[n]}, {chosen.times[n]:.2f} s", fontsize=10)
        axes.set_axis_off()

    axes = figure.add_subplot(grid[2, :])
    seen, keys = np.isfinite(scan.distance), scan.key_rows
    axes.plot(scan.times[seen], scan.distance[seen], color=CURVE, linewidth=0.8)
    axes.plot(scan.times[keys], scan.distance[keys], ".", color=KEY, markersize=5, label="pool")
    axes.axhline(THRESHOLD, color="black", linewidth=0.8, linestyle="--", label="threshold")
    full_height = axes.get_xaxis_transform()
    axes.vlines(chosen.times, 0, 1, transform=full_height, color=CHOSEN, zorder=1, label="chosen")
    axes.set(xlabel="seconds", ylabel="distance from the last key frame", ylim=(0, None))
    axes.margins(x=0.005)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, frameon=False)
    with new_file(path) as draft, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a name in a script the font lacks
        figure.savefig(draft, dpi=120)
