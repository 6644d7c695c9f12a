"""Turns matplotlib drawings and pictures into figures of the report, all in one style."""

import base64
import io
import re
import warnings
from collections.abc import Callable

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure as Canvas
from PIL.Image import Image

from surg.report.parts import Figure

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#56B4E9", "#CC79A7", "#F0E442", "#000000")
BLUE, ORANGE = COLOURS[:2]
GREY = "#6B7280"
# Black would be lost on a dark page.
_MORE_COLOURS = ("#8C8C8C", "#882255", "#7B5FD1", "#8C6D31", "#B5DE8B", "#F6B8B0", "#2F5D3A")
_STYLE = {
    "axes.prop_cycle": f"cycler(color={COLOURS})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar sign in a name is a dollar sign
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "surg",  # the same results give the same file
}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def chart(
    draw: Callable[[Axes], object],
    caption: str,
    *,
    wide: bool = False,
    small: bool = False,
    height: float = 2.8,
) -> Figure:
    """Call `draw` on fresh axes that fit a phone, half of one if `small`, or the page if `wide`.

    Draw for a white page. The style sheet turns the chart for a dark one.
    """
    svg = io.StringIO()
    inches = 8 if wide else 2 if small else 3.6
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        canvas = Canvas(figsize=(inches, height), layout="constrained")
        draw(canvas.add_subplot())
        canvas.savefig(svg, format="svg", dpi=150, transparent=True, metadata={"Date": None})
    source = _uri("svg+xml", _NOT_XML.sub(" ", svg.getvalue()).encode())
    return Figure(source, caption, wide, small)


def label_colours(count: int) -> list[str]:
    """As distinct as `count` allows, on a light page and on a dark one."""
    chosen = [*COLOURS[:-1], *_MORE_COLOURS]
    # Each golden angle lands far from the hues before it.
    further = [f"hsl({137.5 * n % 360} 60% {40 + 15 * (n % 3)}%)" for n in range(count)]
    return [*chosen, *further][:count]


def label(name: str, most: int) -> str:
    """For a legend, in which matplotlib would hide a name that starts with an underscore."""
    return f" {shortened(name, most)}"


def shortened(name: str, most: int) -> str:
    """Long names often differ only at the end, so the middle goes."""
    if len(name) <= most:
        return name
    half = most // 2
    return f"{name[: half - 1]}…{name[-half:]}"


def picture(image: Image, caption: str) -> Figure:
    jpeg = io.BytesIO()
    image.convert("RGB").save(jpeg, "JPEG", quality=80)
    return Figure(_uri("jpeg", jpeg.getvalue()), caption, wide=True)


def _uri(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
