"""What the class list knows. `report.classlist` shows it, in each of its forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from surg.heads.skill.activity import Activity

Source = Literal["rated", "predicted", "unfinished", "unlike"]
Status = Literal["ready", "not yet", "rate"]
Why = Literal["borderline", "new trainee", "odd", "raters disagree", "audit"]


@dataclass(frozen=True)
class Forecast:
    """What a model said of a video that nobody had rated."""

    status: str  # scored, unfinished or unlike
    reason: str | None
    scores: Mapping[str, float]  # empty unless it was scored
    total: float | None
    low: float | None  # the total's interval
    high: float | None
    made: str = field(default="", compare=False)  # the day, as 2027-03-04


@dataclass(frozen=True)
class Attempt:
    video: str
    trainee: str
    number: int  # its place among the trainee's attempts, from 1
    date: datetime | None
    source: Source | None  # None: it has neither a rating nor a prediction yet
    total: float | None = None
    # A prediction's interval. For a rating, the total if its blank scores were lowest and highest.
    low: float | None = None
    high: float | None = None
    scores: Mapping[str, float] = field(default_factory=dict)  # without the blank ones
    reason: str | None = None  # why it is unfinished or unlike
    gave_up: bool = False  # so says the sheet, and not only a model
    doubt: str | None = None  # what a model finds odd, although it has a total
    raters_totals: Sequence[float] = ()
    comments: Sequence[str] = ()
    predicted_before: Forecast | None = None  # the last prediction before it was rated
    activity: Activity | None = None


@dataclass(frozen=True)
class Standing:
    status: Status | None  # None without a pass mark
    reason: str = ""
    to_rate: Sequence[Attempt] = ()  # the attempts whose ratings would settle it


@dataclass(frozen=True)
class Trainee:
    name: str
    attempts: Sequence[Attempt]  # from first to latest
    standing: Standing

    @property
    def scored(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.total is not None]


@dataclass(frozen=True)
class ToRate:
    attempt: Attempt
    why: Why
    reason: str


@dataclass(frozen=True)
class Rubric:
    dimensions: Sequence[str]
    scale: tuple[float, float]  # of one dimension
    pass_mark: float | None
    running: int

    @property
    def lowest(self) -> float:
        return self.scale[0] * len(self.dimensions)

    @property
    def highest(self) -> float:
        return self.scale[1] * len(self.dimensions)


@dataclass(frozen=True)
class ClassList:
    rubric: Rubric
    trainees: Sequence[Trainee]  # by name
    to_rate: Sequence[ToRate]  # the most useful first
    people: Sequence[str] = ()  # all whom the study names, to be kept off the pages of others
    cautions: Sequence[str] = ()  # what holds for every prediction
    note: str = ""  # the study's

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for trainee in self.trainees for attempt in trainee.attempts]
