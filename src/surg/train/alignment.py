"""Which step of a timeline stands for each labelled frame."""

import numpy as np

from surg.cache import Entry
from surg.errors import SurgError
from surg.study.model import LabelledFrames


def steps_of(video: str, frames: LabelledFrames, timeline: Entry) -> np.ndarray:
    """The last step at or before each labelled frame, so that a causal head stays causal."""
    times, last_frame = timeline.read("times"), timeline.attrs["last_frame"]
    end = times[0] + timeline.attrs["duration"]
    if frames.rate:
        steps, wanted = times.round(6), (frames.numbers / frames.rate).round(6)
        past_the_end = wanted[-1] > end + 1 and f"{wanted[-1]:.1f} s"  # an end may be rounded up
    else:
        steps, wanted = timeline.read("index"), frames.numbers
        past_the_end = wanted[-1] > last_frame + 1 and f"frame {wanted[-1]}"
    if past_the_end:
        raise SurgError(
            f"{video} ends at frame {last_frame} ({end:.1f} s), but its labels go on to "
            f"{past_the_end}. Check that they belong to this video and that it is complete."
        )
    return (steps.searchsorted(wanted, "right") - 1).clip(0)
