"""A frame between the decoder and the scaler."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import av


class DecodedFrame(NamedTuple):
    number: int  # that it is stored under: its position, or the label that it stands for
    time: float
    position: int  # counted from the file's first frame
    picture: "av.VideoFrame"
