"""What a report is made of. Every string is plain text; the page escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass

from surg.report.tables import Table


@dataclass(frozen=True)
class Figure:
    """Neighbouring figures share a line where the page is wide, unless they are `wide`."""

    source: str  # a data URI
    caption: str
    wide: bool = False


@dataclass(frozen=True)
class Callout:
    """A sentence or two that must not be missed."""

    headline: str
    paragraphs: Sequence[str] = ()


@dataclass(frozen=True)
class Folded:
    """Detail that stays closed until it is clicked."""

    title: str
    blocks: Sequence["Block"]


Block = str | Table | Figure | Callout | Folded  # a string is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
