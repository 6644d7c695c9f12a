"""Which of a file's frames its labels refer to."""

from collections.abc import Iterator
from itertools import count

from surg.errors import SurgError
from surg.extract.decode.decoded import DecodedFrame
from surg.video import SLACK, Video


def labelled(video: Video, frames: Iterator[DecodedFrame], step: float) -> Iterator[DecodedFrame]:
    """Yield a frame for each of `video.numbers`; without them, for every step of `video.rate`.

    `step` is the usual time between frames.
    """
    numbers = count() if video.numbers is None else iter(video.numbers)
    wanted = next(numbers, None)
    shown = next(frames)
    zero = shown.time

    def precedes(number: int, next_position: int, next_time: float) -> bool:
        if video.rate:
            return number / video.rate + SLACK < next_time - zero
        return number < next_position

    for following in frames:
        while wanted is not None and precedes(wanted, following.position, following.time):
            yield shown._replace(number=wanted)
            wanted = next(numbers, None)
        if wanted is None and not video.ends_before:
            return
        shown = following
        if video.ends_before and shown.position >= video.ends_before[1]:
            raise SurgError(
                f"{video.ends_before[0]} is cut short: its labels stop before frame "
                f"{video.ends_before[1]}, and {video.path} goes on. Copy it again."
            )
    # Labels often run a frame, or a rounded second, past the end: they get the last frame.
    grace = 0 if video.numbers is None else 1 + 2 * SLACK
    end = shown.time + step
    while wanted is not None and precedes(wanted, shown.position + 2, end + grace):
        yield shown._replace(number=wanted)
        wanted = next(numbers, None)
    if video.numbers and wanted is not None:
        last = video.numbers[-1]
        label = f"{last / video.rate:.1f} s" if video.rate else f"frame {last}"
        raise SurgError(
            f"{video.title} ends at frame {shown.position} ({end - zero:.1f} s), but its labels go "
            f"on to {label}. Check that they belong to this video and that it is complete."
        )
