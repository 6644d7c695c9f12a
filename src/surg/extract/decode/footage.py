"""One video file, gone through once from front to back and never trusted about its length."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

import av
import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Probe, sparse
from surg.extract.decode.container import COPY_AGAIN, Container, stamp_of
from surg.extract.decode.decoded import DecodedFrame
from surg.extract.decode.pictures import MAX_PIXELS, nothing_in_trim, trim_bounds
from surg.extract.decode.process import REPAIR
from surg.extract.decode.scaling import Orientation
from surg.extract.decode.sparse import Irregular, PacketIndex
from surg.video import Video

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
    orientation: Orientation  # known from the first decoded frame on

    def __init__(self, video: Video, container: Container, threads: int) -> None:
        self._video, self.container = video, container
        self._stream = container.video_stream()
        self._codec = self._stream.codec_context
        self._codec.thread_type, self._codec.thread_count = "AUTO", min(threads, MAX_THREADS)
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        if self._codec.name == "hevc":  # this decoder otherwise passes over damage in silence
            self._codec.options["err_detect"] = "explode"
        self.fps = float(self._stream.average_rate or self._stream.guessed_rate or 25)

    def close(self) -> None:
        self._codec.flush_buffers()  # decoding threads may be waiting for Python, to log
        self.container.close()

    def probe(self, count: bool) -> Probe:
        start, end = trim_bounds(self._video)
        stamps = []

        def noted(packet: av.Packet) -> av.Packet:
            if not packet.is_discard:
                stamps.append(stamp_of(packet))
            return packet

        packets = map(noted, self.container.packets(self._stream))
        first = next(self._decode(packets), None)
        if first is None:
            raise self._no_frames()
        seconds = self.container.seconds
        if count:
            for _ in packets:
                pass
            elapsed = np.array(stamps) - min(stamps)
            frames = len(stamps) - int(np.sum((elapsed < start) | (elapsed >= end)))
        elif seconds and start >= seconds:
            raise nothing_in_trim(self._video, seconds)
        else:
            frames = max(round((min(seconds, end) - start) * self.fps), 0)
        size = (first.width, first.height)
        width, height = size[::-1] if Orientation(first).transposed else size
        return Probe(width, height, round(first.rotation) % 360, self.fps, frames)

    def index(self) -> PacketIndex:
        """Walk the packets without decoding them. Raises `Irregular` if they cannot be trusted."""
        if self._codec.name not in sparse.CODECS:
            raise Irregular
        index = PacketIndex.of(self.container.packets(self._stream), self._codec.has_b_frames)
        if self.container.lost:
            raise Irregular
        return index

    def promised_frames(self, index: PacketIndex) -> Iterator[DecodedFrame]:
        """The frames within the trim that decoding would give, with stamps for pictures."""
        start, end = trim_bounds(self._video)
        stamps = index.shown
        times = stamps * float(self._stream.time_base or 0)
        elapsed = times - times[0]
        positions = np.flatnonzero((start <= elapsed) & (elapsed < end)).tolist()
        if not positions:
            raise nothing_in_trim(self._video, elapsed[-1] + 1 / self.fps)
        return (DecodedFrame(n, float(times[n]), n, int(stamps[n])) for n in positions)

    def wanted_frames(
        self, index: PacketIndex, wanted: Sequence[DecodedFrame]
    ) -> Iterator[DecodedFrame]:
        """Some of the `promised_frames`, with their pictures."""
        stamps = {int(index.shown[0]), *(frame.picture for frame in wanted)}
        packets = self.container.packets(self._stream)
        pictures = sparse.decode_wanted(self._codec, packets, index, stamps)
        picture = next(pictures)
        self.orientation = Orientation(picture)
        for frame in wanted:
            if picture.pts != frame.picture:  # several labels may share a picture
                picture = next(pictures)
            yield frame._replace(picture=picture)

    def intact_frames(self) -> Iterator[DecodedFrame]:
        """The frames within the trim. At the first damage they stop, and the rest is counted."""
        start, end = trim_bounds(self._video)
        container = self.container
        clock = FrameClock(float(self._stream.time_base or 0), self.fps)
        zero, elapsed = None, 0.0
        intact_until = None
        for position, frame in enumerate(self._decode(container.packets(self._stream))):
            time = clock.time_of(frame)
            if zero is None:
                zero, self.orientation = time, Orientation(frame)
            elapsed = time - zero
            if frame.key_frame and not frame.is_corrupt and elapsed <= start:
                container.lost = 0  # damage that is trimmed away does no harm
            if container.lost or elapsed < start:
                continue
            if elapsed >= end:
                break
            intact_until = elapsed
            yield DecodedFrame(position, time, position, frame)
        if zero is None:
            raise self._no_frames()
        if container.lost:
            raise SurgError(
                f"{container.path} is damaged or incomplete: {container.lost} frame(s) or more "
                f"are broken, from about {intact_until or 0:.1f} s. {COPY_AGAIN} {REPAIR}"
            )
        if intact_until is None:
            raise nothing_in_trim(self._video, elapsed + 1 / self.fps)

    def _decode(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        started = False  # a recording may begin between key frames
        for packet in chain(packets, [None]):  # None drains the decoder
            started = started or bool(packet and packet.is_keyframe)
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                if started:
                    self.container.lost += 1
                continue
            for frame in frames:
                if frame.is_corrupt:
                    self.container.lost += 1
                yield frame

    def _no_frames(self) -> SurgError:
        path = self._video.path
        return SurgError(f"{path} has no frame that can be decoded. {COPY_AGAIN} {REPAIR}")
