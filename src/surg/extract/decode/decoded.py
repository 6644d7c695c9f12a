"""A frame between the decoder and the scaler."""

from typing import Any, NamedTuple


class DecodedFrame(NamedTuple):
    number: int  # that it is stored under: its position, or the label that it stands for
    time: float
    position: int  # counted from the recording's first frame
    picture: Any  # an `av.VideoFrame`; or, until it is decoded, its stamp or its file
    part: int = 0  # which of the recording's files it is in
    orientation: Any = None  # of that file, once the frame is decoded
