"""How to read the rating sheet and split its videos."""

import codecs
import math
from pathlib import Path
from typing import Literal

from pydantic import Field, FiniteFloat, field_validator

from surg.study.settings.base import SettingsTable


class RatingsSettings(SettingsTable):
    file: Path | None = None
    worksheets: list[str] = Field(default_factory=list)
    encoding: str | None = None
    scale: tuple[float, float] = (1.0, 5.0)
    scores: list[str] = Field(default_factory=list)
    ignore: list[str] = Field(default_factory=list)
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    grades: dict[str, dict[float, str]] = Field(default_factory=dict)  # what each grade means
    # The heading of each column, where it is not a usual one.
    video: str | None = None
    trainee: str | None = None
    attempt: str | None = None
    rater: str | None = None
    comment: str | None = None
    split: str | None = None
    date: str | None = None
    finished: str | None = None
    start: str | None = None
    end: str | None = None

    @field_validator("scale")
    @classmethod
    def _ends_in_order(cls, scale: tuple[float, float]) -> tuple[float, float]:
        if not -math.inf < scale[0] < scale[1] < math.inf:
            raise ValueError("give [lowest, highest], as [1, 5]")
        return scale

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            return codecs.lookup(encoding).name.removesuffix("-sig")
        except LookupError:
            raise ValueError("give the name of a text encoding, as 'cp1250'") from None


class StandardSettings(SettingsTable):
    """When a trainee is ready."""

    total: FiniteFloat | None = None  # the pass mark, on the sum of the scores
    running: int = Field(default=2, ge=1)  # attempts in a row that must reach it


class SplitSettings(SettingsTable):
    name: Literal["trainee", "video", "louo", "loso", "next", "own"] | None = None
    folds: int = Field(default=5, ge=2)
    test: float = Field(default=0.1, gt=0, le=0.5)
