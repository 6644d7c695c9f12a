"""Which of a file's frames its labels refer to."""

from collections.abc import Iterator
from itertools import count
from typing import TypeVar

from surg.errors import SurgError
from surg.video import Video

Picture = TypeVar("Picture")
SLACK = 1e-3  # seconds; containers round their timestamps


def labelled(
    video: Video, frames: Iterator[tuple[int, float, Picture]], step: float
) -> Iterator[tuple[int, float, Picture]]:
    """Yield a frame for each of `video.numbers`; without them, for every step of `video.rate`.

    `step` is the usual time between frames.
    """
    numbers = count() if video.numbers is None else iter(video.numbers)
    wanted = next(numbers, None)
    index, time, picture = next(frames)
    zero = time

    def precedes(number: int, next_index: int, next_time: float) -> bool:
        if video.rate:
            return number / video.rate + SLACK < next_time - zero
        return number < next_index

    for following in frames:
        while wanted is not None and precedes(wanted, *following[:2]):
            yield wanted, time, picture
            wanted = next(numbers, None)
        if wanted is None and not video.ends_before:
            return
        index, time, picture = following
        if video.ends_before and index >= video.ends_before[1]:
            raise SurgError(
                f"{video.ends_before[0]} is cut short: its labels stop before frame "
                f"{video.ends_before[1]}, and {video.path} goes on. Copy it again."
            )
    # Labels often run a frame, or a rounded second, past the end: they get the last frame.
    grace = 0 if video.numbers is None else 1 + 2 * SLACK
    while wanted is not None and precedes(wanted, index + 2, time + step + grace):
        yield wanted, time, picture
        wanted = next(numbers, None)
    if video.numbers and wanted is not None:
        last = video.numbers[-1]
        label = f"{last / video.rate:.1f} s" if video.rate else f"frame {last}"
        raise SurgError(
            f"{video.path} ends at frame {index} ({time + step - zero:.1f} s), but its labels go "
            f"on to {label}. Check that they belong to this video and that it is complete."
        )
