"""Times in a video, as people type them and as Excel rewrites them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import date

from surg.errors import SurgError
from surg.study.sheets import to_number

DAY = 86_400  # seconds. Excel keeps a time as a share of a day
EXCEL_DAY_ZERO = date(1899, 12, 31)
SECONDS_IN = {"": 1, "s": 1, "ms": 0.001, "min": 60, "h": 3600}
_CLOCK = re.compile(
    r"(?:(?P<days>\d) days?, |(?P<date>1899-12-31|1900-01-0[1-9]) )?"  # Excel's, past 24:00
    r"(?:(?P<hours>\d{1,3}):(?=[0-5]?\d:))?(?P<minutes>\d{1,4}):(?P<seconds>[0-5]\d(?:[.,]\d+)?)"
    r"(?:\s?(?P<noon>[ap])m)?"
)
_DOTTED = re.compile(r"(\d{1,4})(?:[.,]([0-5]\d?)0*)?")  # 4.05, or 1.3 as Excel keeps 1.30
_SPELT = re.compile(r"(?:(\d{1,3}) ?h ?)?(?:([\d.,]+) ?m(?:in)? ?)?(?:([\d.,]+) ?s(?:ec)?)?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([.,'\u2019\s])\d{3}(?:\1\d{3})*(?:(?!\1)([.,])\d+)?")
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")  # 1,200 is 1200 or 1.2
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class Notation:
    """How a column writes its times. One cell may not show that, where all of them together do."""

    unit: str = ""  # as a heading names it: "frame", one of `SECONDS_IN`, mm:ss, h:mm or h:mm:ss
    decimal_mark: str | None = None
    day_shares: bool = False  # Excel's times, in cells of the format General
    sixty_fold: bool = False  # Excel took each typed mm:ss for h:mm

    @classmethod
    def of(cls, unit: str, cells: Collection[str]) -> Notation:
        may_be_excels = unit not in ("frame", "ms", "min", "h")
        return cls(
            unit,
            _decimal_mark(cells, whole=unit in ("frame", "ms")),
            day_shares=may_be_excels and _are_day_shares(cells),
            sixty_fold=unit == "mm:ss" and _are_hours_and_minutes(cells),
        )

    def frame(self, cell: str) -> float:
        is_unclear = not self.decimal_mark and _EITHER_WAY.fullmatch(cell)
        number = None if is_unclear else self._number(cell)
        if number is None or number < 0 or not number.is_integer():
            raise SurgError(f"'{cell[:40]}' is not a frame number. Write plain digits, as 1250.")
        return number

    def seconds(self, cell: str) -> float:
        seconds = self._seconds(cell.lower())
        if seconds is None or seconds < 0:
            forms = "seconds, m:ss or h:mm:ss" if self.unit in ("", "s") else f"it as {self.unit}"
            raise SurgError(f"'{cell[:40]}' is not a time. Write {forms}.")
        return seconds

    def _seconds(self, cell: str) -> float | None:
        excels_factor = 60 if self.sixty_fold else 1
        last_part = 60 if self.unit in ("h:mm", "h") else 1  # seconds, in the 30 of 1:30
        if clock := _CLOCK.fullmatch(cell):
            seconds = _clock_seconds(clock)
            return seconds / excels_factor if clock["hours"] else seconds * last_part
        if (number := self._number(cell)) is None:
            return self._spelt(cell)
        if self.day_shares:
            return round(number * DAY / excels_factor, 2)
        if self.unit in SECONDS_IN or number == 0:
            return number * SECONDS_IN.get(self.unit, 1)
        # Among times with a colon, a bare 90 may be minutes or seconds.
        if self.unit == "h:mm:ss" or not self.decimal_mark:
            return None
        dotted = dotted_seconds(cell)
        return None if dotted is None else dotted * last_part

    def _spelt(self, cell: str) -> float | None:
        """A time that names its own units, as 90 s or 1 min 30 s."""
        if not cell or not (spelt := _SPELT.fullmatch(cell)):
            return None
        hours, minutes, seconds = (self._number(part) for part in spelt.groups("0"))
        if hours is None or minutes is None or seconds is None:
            return None
        return 3600 * hours + 60 * minutes + seconds

    def _number(self, cell: str) -> float | None:
        if not (grouped := _GROUPED.fullmatch(cell)):
            return to_number(cell)
        mark = grouped[1]
        if _EITHER_WAY.fullmatch(cell):
            if mark == (self.decimal_mark or "."):
                return to_number(cell)
            if not self.decimal_mark:
                raise SurgError(
                    f"'{cell}' may be {cell.replace(mark, '')} or {to_number(cell):g}. Write the "
                    "one that is meant. In Excel, give the column the format General."
                )
        return to_number(cell.replace(mark, ""))


def to_seconds(text: str) -> float | None:
    """Seconds, m:ss or h:mm:ss; None if it is none of them, or could be two."""
    try:
        return Notation().seconds(text)
    except SurgError:
        return None


def dotted_seconds(cell: str) -> float | None:
    """The time that 4.05 means as minutes and seconds; None if the cell cannot be that."""
    dotted = _DOTTED.fullmatch(cell)
    return 60 * int(dotted[1]) + int((dotted[2] or "").ljust(2, "0")) if dotted else None


def clock_time(seconds: float) -> str:
    """As a player shows it: 4:05 or 1:30:00."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{rest:02}" if hours else f"{minutes}:{rest:02}"


def _clock_seconds(clock: re.Match[str]) -> float:
    days, hours, minutes = (int(clock[part] or 0) for part in ("days", "hours", "minutes"))
    if clock["date"]:
        days = (date.fromisoformat(clock["date"]) - EXCEL_DAY_ZERO).days
    afternoon = 12 if clock["noon"] == "p" else 0
    if clock["noon"] and clock["hours"]:  # Excel shows 0:01:30 as 12:01:30 AM
        hours = hours % 12 + afternoon
    elif clock["noon"]:
        minutes = minutes % 12 + afternoon
    return days * DAY + 3600 * hours + 60 * minutes + float(clock["seconds"].replace(",", "."))


def _decimal_mark(cells: Iterable[str], whole: bool) -> str | None:
    """The one that the unambiguous numbers agree on. Among `whole` numbers, 1,200 is not 1.2."""
    marks: set[str | None] = set()
    for cell in cells:
        if _EITHER_WAY.fullmatch(cell) and (not whole or cell.endswith("000")):
            continue
        if grouped := _GROUPED.fullmatch(cell):
            marks.add(grouped[2] or _OTHER_MARK.get(grouped[1]))
        elif to_number(cell) is not None:
            marks.update(_OTHER_MARK.keys() & cell)
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _are_day_shares(cells: Iterable[str]) -> bool:
    """Nobody labels only the first second of each video, and to four decimals."""
    numbers = [number for number in map(to_number, cells) if number]
    return all(number < 1 for number in numbers) and any(round(n, 3) != n for n in numbers)


def _are_hours_and_minutes(cells: Collection[str]) -> bool:
    """Are the times that Excel wrote all whole minutes, and some an hour or more?"""
    clocks = (_CLOCK.fullmatch(cell.lower()) for cell in cells)
    times = [_clock_seconds(clock) for clock in clocks if clock and clock["hours"]]
    if _are_day_shares(cells):
        times += [round(number * DAY) for number in map(to_number, cells) if number]
    return all(time % 60 == 0 for time in times) and any(time >= 3600 for time in times)
