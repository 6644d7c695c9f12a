"""A frame between the decoder and the scaler."""

from typing import Any, NamedTuple


class DecodedFrame(NamedTuple):
    number: int  # that it is stored under: its position, or the label that it stands for
    time: float
    position: int  # counted from the file's first frame
    picture: Any  # an `av.VideoFrame`; or, until it is decoded, its stamp or its file
