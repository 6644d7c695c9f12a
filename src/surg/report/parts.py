"""What a report is made of. Every string is plain text; the page escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from surg.report.tables import Table


@dataclass(frozen=True)
class Figure:
    """Neighbouring figures share a line where the page is wide, unless they are `wide`."""

    source: str  # a data URI
    caption: str
    wide: bool = False
    small: bool = False  # one of many that are alike


@dataclass(frozen=True)
class Callout:
    """A sentence or two that must not be missed."""

    headline: str
    paragraphs: Sequence[str] = ()


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str  # a number or a few words, in large type
    detail: str = ""


@dataclass(frozen=True)
class KeyFigures:
    """They stand side by side, to be taken in at a glance."""

    figures: Sequence[KeyFigure]


@dataclass(frozen=True)
class Glossary:
    meanings: Mapping[str, str]  # by term


@dataclass(frozen=True)
class Ribbon:
    """One video's labels over time. Places are shares of its length, from 0 to 1."""

    title: str
    detail: str
    lanes: Mapping[str, Mapping[int, Sequence[tuple[float, float]]]]  # each label's stretches
    ticks: Mapping[str, float]


@dataclass(frozen=True)
class Ribbons:
    ribbons: Sequence[Ribbon]
    labels: Sequence[str]
    colours: Sequence[str]  # of each label


@dataclass(frozen=True)
class Folded:
    """Detail that stays closed until it is clicked."""

    title: str
    blocks: Sequence[Block]


# A string is a paragraph.
Block = str | Table | Figure | Callout | KeyFigures | Glossary | Ribbons | Folded


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    is_answer: bool = False  # answers come first, above the contents
