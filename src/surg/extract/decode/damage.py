"""Keeps damage, and all that depends on it, away from the frames that are used."""

import math
from collections.abc import Iterable, Iterator
from enum import Enum, auto

import av
from av.video.frame import PictureType

from surg.extract.decode.container import LATE_BY, Container

MOST_B_FRAMES = 16  # in a row, as encoders allow


class Break(Enum):
    LOST = auto()  # packets are missing here, and the next one is a key frame
    BROKEN = auto()  # the decoder refused a packet


def whole_packets(container: Container, stream: av.VideoStream) -> Iterator[av.Packet | Break]:
    """The packets, less those from a little before each loss up to the next key frame.

    The cut is made before an anchor, a frame that is shown later than all before it in the file.
    The frames that remain then follow each other without a hole.
    """
    runs: list[list[av.Packet]] = []  # held back; each begins with an anchor
    known_losses, is_skipping = 0, False
    latest = resumed_at = -math.inf
    for number, packet in enumerate(container.packets(stream)):
        stamp = math.nan if packet.pts is None else packet.pts
        if not number:  # even if it is broken, the first frame starts the clock
            yield packet
        if container.lost > known_losses:
            known_losses, runs, is_skipping = container.lost, [], True
            yield Break.LOST
        if not number:
            continue
        if packet.is_keyframe and not (is_skipping and packet.is_corrupt):
            resumed_at = stamp if is_skipping else -math.inf
            latest, is_skipping = -math.inf, False
        if is_skipping or stamp < resumed_at:  # an open group's first frames refer to what is lost
            continue
        if stamp < latest and len(runs[-1]) <= 2 * MOST_B_FRAMES:
            runs[-1].append(packet)
        else:
            latest = stamp
            runs.append([packet])
        while sum(map(len, runs[1:])) > LATE_BY:
            yield from runs.pop(0)
    for run in runs:
        yield from run
    if container.lost > known_losses:
        yield Break.LOST


def without_tainted(frames: Iterable[av.VideoFrame | Break]) -> Iterator[av.VideoFrame | Break]:
    """B-frames are shown before the frame that they refer to, so they wait until it is seen."""
    waiting: list[av.VideoFrame] = []
    for frame in frames:
        if frame is Break.BROKEN or (frame is not Break.LOST and frame.is_corrupt):
            waiting.clear()
        elif frame is not Break.LOST and frame.pict_type == PictureType.B:
            waiting.append(frame)
            if len(waiting) > MOST_B_FRAMES:
                yield waiting.pop(0)
            continue
        yield from waiting
        waiting.clear()
        yield frame
    yield from waiting
