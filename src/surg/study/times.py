"""Times in a video, as people type them."""

import re

from surg.study.sheets import to_number

_CLOCK = re.compile(r"(?:(\d{1,3}):(?=[0-5]?\d:))?(\d{1,4}):([0-5]\d(?:[.,]\d+)?)")


def to_seconds(text: str) -> float | None:
    """Seconds, m:ss or h:mm:ss; None if it is none of them."""
    if clock := _CLOCK.fullmatch(text):
        hours, minutes, seconds = clock.groups("0")
        return 3600 * int(hours) + 60 * int(minutes) + float(seconds.replace(",", "."))
    number = to_number(text.removesuffix("s").strip())
    return None if number is None or number < 0 else number
