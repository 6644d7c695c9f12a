"""One video file, gone through once from front to back and never trusted about its length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import av
import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Probe, sparse
from surg.extract.decode.container import COPY_AGAIN, Container, stamp_of
from surg.extract.decode.damage import Break, whole_packets, without_tainted
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.pictures import MAX_PIXELS
from surg.extract.decode.process import REPAIR
from surg.extract.decode.scaling import Orientation
from surg.extract.decode.sparse import Irregular, PacketIndex
from surg.video import BARE_SUFFIXES

MAX_THREADS = 8  # each holds frames of full size


class FrameClock:
    """Frame times as ffprobe's best effort gives them, except that they never run backwards."""

    def __init__(self, time_base: float, fps: float) -> None:
        self._time_base, self._step = time_base, 1 / fps
        self._last: dict[str, int] = {}
        self._faults = Counter[str]()
        self._offset = 0.0
        self._now: float | None = None

    def time_of(self, frame: av.VideoFrame) -> float:
        # AVI stores decoding times only, so trust whichever stamp has been in order more often.
        both = {"pts": frame.pts, "dts": frame.dts}
        stamps = {kind: stamp for kind, stamp in both.items() if stamp is not None}
        for kind, stamp in stamps.items():
            if kind in self._last and stamp <= self._last[kind]:
                self._faults[kind] += 1
        self._last |= stamps
        expected = 0.0 if self._now is None else self._now + self._step
        time = expected
        if stamps:
            trusted = min(stamps, key=lambda kind: self._faults[kind])
            time = stamps[trusted] * self._time_base + self._offset
        if self._now is not None and time < self._now:  # as where two recordings were joined
            self._offset += expected - time
            time = expected
        self._now = time
        return time


class Footage:
    """Its frames have the file's own times, and positions that pass over those that are lost."""

    def __init__(self, container: Container, threads: int, stream_fps: float | None) -> None:
        self.container = container
        self._stream = container.video_stream()
        self._codec = self._stream.codec_context
        self._codec.thread_type, self._codec.thread_count = "AUTO", min(threads, MAX_THREADS)
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        if self._codec.name == "hevc":  # this decoder otherwise passes over damage in silence
            self._codec.options["err_detect"] = "explode"
        self.fps = self._frame_rate(stream_fps)

    def close(self) -> None:
        self._codec.flush_buffers()  # decoding threads may be waiting for Python, to log
        self.container.close()

    def probe(self, count: bool) -> tuple[Probe, np.ndarray]:
        """The first frame's shape and, with `count`, each packet's seconds from the start."""
        stamps = []

        def noted(packet: av.Packet | Break) -> av.Packet | Break:
            if not isinstance(packet, Break) and not packet.is_discard:
                stamps.append(stamp_of(packet))
            return packet

        packets = map(noted, whole_packets(self.container, self._stream))
        frames = (frame for frame in self._decode(packets) if not isinstance(frame, Break))
        if (first := next(frames, None)) is None:
            raise self._no_frames()
        for _ in packets if count else ():
            pass
        times = np.arange(len(stamps)) / self.fps if np.isnan(stamps).any() else np.array(stamps)
        size, orientation = (first.width, first.height), Orientation(first)
        width, height = size[::-1] if orientation.transposed else size
        header = Probe(width, height, orientation.degrees, self.fps, frames=0)
        return header, times - times.min()

    def index(self) -> PacketIndex:
        """Walk the packets without decoding them. Raises `Irregular` if they cannot be trusted."""
        if self._codec.name not in sparse.CODECS or self.container.is_bare:
            raise Irregular
        index = PacketIndex.of(
            whole_packets(self.container, self._stream), self._codec.has_b_frames
        )
        if self.container.has_unflagged_gap:
            raise Irregular
        return index

    def promised_frames(self, index: PacketIndex) -> Iterator[DecodedFrame]:
        """The frames that decoding would give, with stamps for pictures."""
        stamps = index.shown
        times = stamps * float(self._stream.time_base or 0)
        steps = np.ones(len(stamps), int)
        for row in np.flatnonzero(np.isin(stamps, index.stamps[index.follows_loss])):
            steps[row] = self._frames_in(times[row] - times[row - 1])
        rows = zip((steps.cumsum() - 1).tolist(), times.tolist(), stamps.tolist(), strict=True)
        return (DecodedFrame(position, time, position, stamp) for position, time, stamp in rows)

    def wanted_frames(
        self, index: PacketIndex, wanted: Sequence[DecodedFrame]
    ) -> Iterator[DecodedFrame]:
        """Some of the `promised_frames`, with their pictures."""
        stamps = {int(index.shown[0]), *(frame.picture for frame in wanted)}
        packets = whole_packets(self.container, self._stream)
        pictures = sparse.decode_wanted(self._codec, packets, index, stamps)
        picture = next(pictures)
        orientation = Orientation(picture)
        for frame in wanted:
            if picture.pts != frame.picture:  # several labels may share a picture
                picture = next(pictures)
            yield frame._replace(picture=picture, orientation=orientation)

    def intact_frames(self, continues: bool, is_continued: bool) -> Iterator[DecodedFrame]:
        """All but those from damage to the next key frame. A broken first or last has no picture.

        A transport stream may be cut anywhere, so one that `continues` another file may begin
        between key frames, and one that `is_continued` may end within a frame.
        """
        time_base = float(self._stream.time_base or 0)
        clock = FrameClock(time_base, self.fps)
        stamps: list[int] = []  # of the packets so far
        may_be_cut = is_continued and self.container.is_transport

        def noted(packet: av.Packet | Break) -> av.Packet | Break:
            if not isinstance(packet, Break) and packet.pts is not None and not packet.is_discard:
                stamps.append(packet.pts)
            return packet

        last: DecodedFrame | None = None
        last_stamp = None
        breaks: set[Break] = set()  # since the last intact frame
        overdue = 0  # frames still to come that were decoded before a broken packet
        packets = map(noted, whole_packets(self.container, self._stream))
        for frame in without_tainted(self._decode(packets)):
            if isinstance(frame, Break):
                breaks.add(frame)
                overdue = self._codec.reorder_depth if frame is Break.BROKEN else 0
                continue
            if last and breaks and not frame.key_frame and self.container.is_timed:
                overdue -= 1
                continue  # tainted frames come out of order, and would put the clock forward
            time = clock.time_of(frame)
            # The B-frames that are shown before a cut stream's last frame are in the next file.
            skips = last is not None and self._frames_in(time - last.time) > 1
            is_past_cut = may_be_cut and skips and self.container.has_ended
            if frame.is_corrupt or is_past_cut:
                breaks.add(Break.BROKEN)
            if not last:
                orientation = Orientation(frame)
                earlier = [stamp for stamp in stamps if frame.pts is not None and stamp < frame.pts]
                if earlier and (continues or breaks):
                    breaks.add(Break.BROKEN)
                    last_stamp = min(earlier)
                    last = DecodedFrame(0, last_stamp * time_base, 0, None)
                elif breaks:
                    last, last_stamp = DecodedFrame(0, time, 0, None), frame.pts
                if last:
                    yield last
            overdue -= 1
            if breaks and (frame.is_corrupt or not frame.key_frame or overdue >= 0):
                continue
            position = last.position + 1 if last else 0
            if last and breaks:
                has_all = self.container.counts_losses or last.picture is None
                has_all &= Break.LOST not in breaks
                if has_all and last_stamp is not None and frame.pts is not None:
                    position += sum(last_stamp < stamp < frame.pts for stamp in stamps)
                else:  # which is right only at a steady rate
                    position = last.position + self._frames_in(time - last.time)
                if not self.container.is_timed and position == last.position + 1:
                    position, time = position + 1, time + 1 / self.fps  # its times hide the loss
                breaks.clear()
            last = DecodedFrame(position, time, position, frame, orientation=orientation)
            last_stamp = frame.pts
            yield last
        if not last:
            raise self._no_frames()
        if may_be_cut and breaks == {Break.BROKEN} and last_stamp is not None:
            position = last.position + sum(stamp > last_stamp for stamp in stamps)
            time = last.time + (position - last.position) / self.fps
            yield DecodedFrame(position, time, position, None)
        elif breaks:  # as in a copy that stopped
            raise SurgError(
                f"{self.container.path} is damaged or incomplete: its frames are broken from "
                f"number {last.position + 1} (about {last.position / self.fps:.1f} s) to its end. "
                f"{COPY_AGAIN} {REPAIR}"
            )

    def _frames_in(self, seconds: float) -> int:
        return max(1, round(seconds * self.fps))

    def _frame_rate(self, stream_fps: float | None) -> float:
        if not self.container.is_bare or self._codec.name not in sparse.CODECS:
            return float(self._stream.average_rate or self._stream.guessed_rate or 25)
        # The demuxer would say 25, whatever the stream does.
        if fps := self._codec.framerate or stream_fps:
            return float(fps)
        path = self.container.path
        rename = (
            "" if path.suffix.lower() in BARE_SUFFIXES else f", and name it *.{self._codec.name}"
        )
        raise SurgError(
            f"{path} is a bare stream that does not say its frame rate. Set the recorder's rate "
            f"as `fps` under [video] in surg.toml{rename}."
        )

    def _decode(self, packets: Iterator[av.Packet | Break]) -> Iterator[av.VideoFrame | Break]:
        started = False  # a recording may begin between key frames
        for item in chain(packets, [None]):
            packet = None if isinstance(item, Break) else item  # None drains the decoder
            started = started or bool(packet and packet.is_keyframe)
            try:
                yield from self._codec.decode(packet)
            except av.FFmpegError:
                if started:
                    yield Break.BROKEN
            if isinstance(item, Break):
                self._codec.flush_buffers()
                yield item

    def _no_frames(self) -> SurgError:
        path = self.container.path
        return SurgError(f"{path} has no frame that can be decoded. {COPY_AGAIN} {REPAIR}")
