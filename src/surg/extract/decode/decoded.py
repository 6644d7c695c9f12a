"""A frame between the decoder and the scaler."""

from typing import Any, NamedTuple


class DecodedFrame(NamedTuple):
    number: int  # that it is stored under: its position, or the label that it stands for
    time: float
    position: int  # counted from the file's first frame
    picture: Any  # an `av.VideoFrame`, or the path of a picture that is yet to be opened
