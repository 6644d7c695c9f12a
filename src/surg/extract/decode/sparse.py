"""Decodes just the packets on which the wanted frames depend."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

import av
import numpy as np

from surg.extract.decode.damage import Break, without_tainted

CODECS = ("h264", "hevc")  # where a packet is a frame, and says whether others refer to it


class Irregular(Exception):
    """The stream is not what its packets promise. Only decoding all of it can tell why."""


@dataclass(frozen=True)
class PacketIndex:
    """A stream's packets in the order of the file, which is that of decoding."""

    stamps: np.ndarray  # presentation times, in the stream's time base
    is_key: np.ndarray
    is_shown: np.ndarray  # an edit list hides some, though others may refer to them
    follows_loss: np.ndarray

    @classmethod
    def of(cls, packets: Iterable[av.Packet | Break], reorders: bool) -> PacketIndex:
        """Raises `Irregular` unless the frames must come out in the order of their stamps."""
        rows, follows_loss = [], False
        for packet in packets:
            if not isinstance(packet, Break):
                rows.append((packet.pts, packet.is_keyframe, not packet.is_discard, follows_loss))
            follows_loss = isinstance(packet, Break)
        if not rows or follows_loss or any(stamp is None for stamp, *_ in rows):
            raise Irregular
        index = cls(*map(np.array, zip(*rows, strict=True)))
        stamps, keys = index.stamps, np.flatnonzero(index.is_key)
        starts_cleanly = index.is_key[0] and index.is_shown.any() and index.shown[0] >= stamps[0]
        is_distinct = len(np.unique(stamps)) == len(stamps)
        is_one_recording = (stamps[keys] == np.maximum.accumulate(stamps)[keys]).all()
        has_decoding_times = reorders and (np.diff(stamps) > 0).all()  # a careless muxer's work
        if not (starts_cleanly and is_distinct and is_one_recording) or has_decoding_times:
            raise Irregular
        return index

    @property
    def shown(self) -> np.ndarray:
        """The stamp of each frame that a player shows, in order."""
        return np.sort(self.stamps[self.is_shown])

    def needed_for(self, wanted: Collection[int]) -> np.ndarray:
        """Which packets lie between a wanted frame and the last key frame shown before it."""
        keys = np.flatnonzero(self.is_key)
        rows = np.flatnonzero(np.isin(self.stamps, list(wanted)))
        # By stamp and not by place, as an open group's first frames refer to the group before.
        firsts = keys[np.searchsorted(self.stamps[keys], self.stamps[rows], side="right") - 1]
        needed = np.zeros(len(self.stamps), bool)
        for first, last in dict(zip(firsts, rows, strict=True)).items():
            needed[first : last + 1] = True
        return needed


def decode_wanted(
    codec: av.VideoCodecContext,
    packets: Iterable[av.Packet | Break],
    index: PacketIndex,
    wanted: set[int],
) -> Iterator[av.VideoFrame]:
    """The frames with the `wanted` stamps, in order. Any surprise or damage is `Irregular`."""
    due = sorted(wanted, reverse=True)
    try:
        for frame in without_tainted(_decode(codec, packets, index, wanted)):
            # Interlaced footage may have a packet for each field.
            if isinstance(frame, Break) or frame.is_corrupt or frame.interlaced_frame:
                raise Irregular
            if frame.pts in wanted:
                if frame.pts != due.pop():
                    raise Irregular
                yield frame
                if not due:
                    return
    except av.FFmpegError:
        raise Irregular from None
    raise Irregular


def _decode(
    codec: av.VideoCodecContext,
    packets: Iterable[av.Packet | Break],
    index: PacketIndex,
    wanted: set[int],
) -> Iterator[av.VideoFrame]:
    needed = index.needed_for(wanted)
    ends_run = needed & ~np.append((needed & ~index.follows_loss)[1:], False)
    whole = (packet for packet in packets if not isinstance(packet, Break))
    for packet, is_needed, is_last in zip(whole, needed, ends_run, strict=False):
        if is_needed:
            codec.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
            yield from codec.decode(packet)
        if is_last:  # the next packet to be decoded is a key frame, as after a seek
            yield from codec.decode(None)
            codec.flush_buffers()
