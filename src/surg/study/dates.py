"""Dates as people type them. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta
from functools import lru_cache

from surg.errors import SurgError
from surg.study.sheets import to_number

ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_NUMBERS = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})(?!\d)")
_EXCELS_DAY_ZERO = datetime(1899, 12, 30)
_EXCELS_DAYS = (25_569, 73_051)  # 1970 to 2100: a date in a cell that has lost its format
_YEARS = range(1970, 2101)


@lru_cache(maxsize=4096)
def readings(cell: str) -> dict[str, datetime]:
    """What a cell means in each of the `ORDERS` in which it is a date at all."""
    days = None if cell.startswith("0") else to_number(cell)
    if days is not None and _EXCELS_DAYS[0] <= days <= _EXCELS_DAYS[1]:
        return dict.fromkeys(ORDERS, _EXCELS_DAY_ZERO + timedelta(days=days))
    numbers = _NUMBERS.search(cell)
    if not numbers or len(numbers[1]) == 4:
        date = _parsed(cell)
        return dict.fromkeys(ORDERS, date) if date else {}
    first, separator, second, third = numbers.groups()
    spelt = {"dmy": (third, second, first), "mdy": (third, first, second)}
    if separator == "-" and len(first) == len(third) == 2:  # 24-03-04
        spelt["ymd"] = first, second, third
    dates = {}
    for order, (year, month, day) in spelt.items():
        full_year = f"20{year}" if len(year) == 2 else year
        as_iso = cell.replace(numbers[0], f"{full_year}-{month:0>2}-{day:0>2}")
        if len(full_year) == 4 and int(month) <= 12 and (date := _parsed(as_iso)):
            dates[order] = date
    return dates


def _parsed(text: str) -> datetime | None:
    """A date with its day, month and year, which the parser would otherwise take from a default."""
    from dateutil.parser import parse

    defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
    try:
        one, other = (parse(text[:60], default=default, ignoretz=True) for default in defaults)
    except ValueError, ArithmeticError:
        return None
    says_its_order = re.search(r"(?<!\d)(19|20)\d\d[-/. ]+\d|^\d{8}|[^\W\d]{3}", text)
    return one if one == other and one.year in _YEARS and says_its_order else None


def settle_order(cells: Collection[str]) -> str:
    """The one order in which all of a column's dates can be read."""
    possible, telling = set(ORDERS), ""
    for cell in cells:
        fitting = possible & readings(cell).keys()
        if not fitting:
            raise SurgError(
                f"'{telling}' and '{cell}' have their day and month in different orders. "
                "Type them all alike, best as 2027-03-04."
            )
        if fitting != possible:
            possible, telling = fitting, cell
    for cell in cells:
        meanings = {order: readings(cell)[order] for order in ORDERS if order in possible}
        if len(set(meanings.values())) > 1:
            days = " or ".join(dict.fromkeys(map(in_words, meanings.values())))
            choices = " or ".join(f'"{order}" ({ORDERS[order]})' for order in meanings)
            raise SurgError(
                f"'{cell}' could be {days}, and no other date settles it. Type the dates as "
                f"2027-03-04, or set `date_order` to {choices} under [ratings] in surg.toml."
            )
    return min(possible)


def half_converted(cells: Collection[str]) -> str | None:
    """A date that Excel left as text, where it may have swapped day and month in the others.

    Set to the other order, Excel converts 03/04 wrongly and leaves 13/04 alone.
    """
    converted = {cell: readings(cell)["ymd"] for cell in cells if re.match(r"\d{4}-", cell)}
    as_text = [cell for cell in cells if cell not in converted]
    could_swap = all(date.day <= 12 for date in converted.values())
    would_change = any(date.day != date.month for date in converted.values())
    only_refused = all(len(readings(cell)) == 1 for cell in as_text)
    return as_text[0] if as_text and could_swap and would_change and only_refused else None


def in_words(date: datetime) -> str:
    return f"{date.day} {date:%b %Y}"
