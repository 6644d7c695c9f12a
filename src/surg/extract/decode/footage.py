"""One video file, decoded front to back and never trusted about its length."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain

import av
import numpy as np
from PIL import Image

from surg.errors import SurgError
from surg.extract.decode import Decoding, Probe
from surg.extract.decode.labelled import labelled
from surg.extract.decode.pictures import MAX_PIXELS, nothing_in_trim, squash, too_large, trim_bounds
from surg.extract.decode.process import REPAIR
from surg.extract.decode.scaling import Orientation, Scaler
from surg.extract.decode.wholeness import announced_size, ends_mid_packet
from surg.video import Video

# Self-contained formats only: a playlist could name any file or address.
# The sound formats are here so that they can be told apart from junk.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,dv,gif,nut,ivf,wtv,rm,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe,mp3,wav,aac,flac"
)
COPY_AGAIN = "Copy it again from the original."


class Clock:
    """Frame times as ffprobe's best effort gives them, except that they never run backwards."""

    def __init__(self, time_base: float, fps: float) -> None:
        self._time_base, self._step = time_base, 1 / fps
        self._last: dict[str, int] = {}
        self._faults = Counter[str]()
        self._offset = 0.0
        self._now: float | None = None

    def time_of(self, frame: av.VideoFrame) -> float:
        # AVI stores decoding times only, so trust whichever stamp has been in order more often.
        stamps = {k: v for k, v in (("pts", frame.pts), ("dts", frame.dts)) if v is not None}
        self._faults.update(k for k, v in stamps.items() if v <= self._last.get(k, v - 1))
        self._last |= stamps
        expected = 0.0 if self._now is None else self._now + self._step
        time = expected
        if stamps:
            time = stamps[min(stamps, key=self._faults.__getitem__)] * self._time_base
            time += self._offset
        if self._now is not None and time < self._now:  # as where two recordings were joined
            self._offset += expected - time
            time = expected
        self._now = time
        return time


class Footage:
    def __init__(self, video: Video, threads: int, pulse: Callable[[], None]) -> None:
        self.video, self.path, self._pulse = video, video.path, pulse
        self.warnings: list[str] = []
        self._container = self._open()
        try:
            self._stream = self._video_stream()
        except SurgError:
            self._container.close()
            raise
        # PyAV asks FFmpeg to invent missing timestamps, and in AVI they come out of order.
        self._container.flags &= ~av.container.Flags.gen_pts.value
        self._codec = self._stream.codec_context
        self._codec.thread_type, self._codec.thread_count = "AUTO", min(threads, 8)
        self._codec.options = {"max_pixels": str(MAX_PIXELS)}
        if self._codec.name == "hevc":  # this decoder otherwise passes over damage in silence
            self._codec.options["err_detect"] = "explode"
        self._fps = float(self._stream.average_rate or self._stream.guessed_rate or 25)
        self._time_base = float(self._stream.time_base or 0)
        self._lost = 0  # pieces of the file found unreadable so far

    def close(self) -> None:
        self._codec.flush_buffers()  # decoding threads may be waiting for Python, to log
        self._container.close()

    def probe(self, count: bool) -> Probe:
        start, end = trim_bounds(self.video)
        stamps: list[int | None] = []

        def noted(packet: av.Packet) -> av.Packet:
            if packet.size and not packet.is_discard:
                stamps.append(packet.dts if packet.pts is None else packet.pts)
            return packet

        packets = map(noted, self._packets())
        first = next(self._decode(packets), None)
        if first is None:
            raise self._no_frames()
        if count:
            for _ in packets:
                pass
            times = np.array(stamps, float) * self._time_base
            frames = int(np.sum(~(times - times.min() < start) & ~(times - times.min() >= end)))
        else:
            seconds = self._announced_seconds()
            if seconds and start >= seconds:
                raise nothing_in_trim(self.video, seconds)
            frames = max(round((min(seconds, end) - start) * self._fps), 0)
        size = (first.width, first.height)
        width, height = size[::-1] if Orientation(first).transposed else size
        return Probe(width, height, round(first.rotation) % 360, self._fps, frames)

    def read(self, decoding: Decoding) -> Iterator[tuple[int, float, np.ndarray]]:
        """Yield the index, time and pixels of each frame that the video asks for."""
        frames = self._sound_frames()
        first = next(frames)
        render = self._renderer(first[2][1], decoding)
        frames = chain([first], frames)
        if self.video.numbers is not None or self.video.rate:
            frames = labelled(self.video, frames, 1 / self._fps)
        for number, time, (index, frame) in frames:
            yield number, time, render(index, frame)

    def _renderer(
        self, first: av.VideoFrame, decoding: Decoding
    ) -> Callable[[int, av.VideoFrame], np.ndarray]:
        if decoding.decoder == "pyav":
            scale = Scaler(first, self.video.crop, decoding.resize)
            return lambda _, frame: scale(frame)
        # decord hides damage and misreports times, so it supplies the pixels and nothing else.
        from surg.extract.decode.with_decord import DecordFrames

        frames = DecordFrames(self.path)
        resize = partial(squash, video=self.video, resize=decoding.resize)
        return lambda index, _: resize(Image.fromarray(frames.advance_to(index, self._pulse)))

    def _sound_frames(self) -> Iterator[tuple[int, float, tuple[int, av.VideoFrame]]]:
        """The frames within the trim. At the first damage they stop, and the rest is counted."""
        start, end = trim_bounds(self.video)
        clock = Clock(self._time_base, self._fps)
        zero, elapsed, kept = None, 0.0, 0
        damage_from = None
        for index, frame in enumerate(self._decode(self._packets())):
            time = clock.time_of(frame)
            zero = time if zero is None else zero
            elapsed = time - zero
            if elapsed >= end and not self._lost:
                break
            if frame.key_frame and not frame.is_corrupt and not kept and elapsed <= start:
                self._lost = 0  # damage that is trimmed away does no harm
            if elapsed >= start:
                if self._lost and damage_from is None:
                    damage_from = elapsed
                if not self._lost:
                    kept += 1
                    yield index, time, (index, frame)
        else:
            if zero is None:
                raise self._no_frames()
            if self._lost:
                raise SurgError(
                    f"{self.path} is damaged or incomplete: {self._lost} frame(s) or more are "
                    f"broken, from about {elapsed if damage_from is None else damage_from:.1f} s. "
                    f"{COPY_AGAIN} {REPAIR}"
                )
        if not kept:
            raise nothing_in_trim(self.video, elapsed + 1 / self._fps)

    def _decode(self, packets: Iterator[av.Packet]) -> Iterator[av.VideoFrame]:
        started = False  # a recording may begin between key frames
        for packet in packets:
            started = started or packet.is_keyframe
            try:
                frames = self._codec.decode(packet if packet.size else None)
            except av.FFmpegError:
                self._lost += started
                continue
            for frame in frames:
                self._lost += frame.is_corrupt
                yield frame

    def _packets(self) -> Iterator[av.Packet]:
        """The picture's packets and one empty one, which drains the decoder."""
        listed, seen = len(self._stream.index_entries), 0
        first, last = np.inf, -np.inf
        packets = self._container.demux()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        while True:
            # A demuxer that skips an unreadable stretch says so only in its log.
            with av.logging.Capture() as logs:
                packet = next(packets, None)
            self._lost += any(source == self._container.format.name for _, source, _ in logs)
            if packet is None:
                break
            self._pulse()
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                first = min(first, stamp * float(packet.time_base))
                last = max(last, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.size and packet.stream.index == self._stream.index:
                seen += 1
                self._lost += packet.is_corrupt and self._container.format.name != "mpegts"
                yield packet
        yield av.Packet()
        self._lost += max(listed - seen, 0)
        self._compare_length(last - min(first, 0) if self._sized else last - first)

    def _compare_length(self, seconds: float) -> None:
        announced = self._announced_seconds()
        if self._lost or not 0 < seconds < announced - max(1, 0.02 * announced):
            return
        gap = f"holds {seconds:.1f} s of the {announced:.1f} s that its header announces"
        with self.path.open("rb") as file:
            file.seek(-64, 2)
            unwritten = not any(file.read())  # some programs reserve the space before they copy
        if unwritten or not self._sized:
            raise SurgError(f"{self.path} is incomplete: it {gap}. {COPY_AGAIN} {REPAIR}")
        self.warnings.append(f"{self.path} {gap}. The file is whole, so the header is ignored.")

    def _announced_seconds(self) -> float:
        return (self._container.duration or 0) / av.time_base

    def _open(self) -> "av.container.InputContainer":
        path = self.path
        if not path.is_file():
            raise SurgError(f"{path} is not there, or is not a file. Check the path.")
        if not (size := path.stat().st_size):
            raise SurgError(f"{path} is empty. {COPY_AGAIN}")
        announced = announced_size(path)
        self._sized = announced is not None
        if announced and announced > size + 1:  # some writers count a padding byte that is absent
            raise SurgError(
                f"{path} is incomplete: it stops after {size:,} of at least {announced:,} bytes, "
                f"as a half-copied file does. {COPY_AGAIN}"
            )
        try:
            return av.open(
                str(path),
                options={"max_pixels": str(MAX_PIXELS)},
                container_options={"format_whitelist": FORMATS, "protocol_whitelist": "file"},
            )
        except (av.InvalidDataError, av.ArgumentError, av.EOFError):
            cause = "is incomplete: its index is missing" if self._sized else "is not a video file"
            raise SurgError(f"{path} {cause}. {COPY_AGAIN} {REPAIR}") from None

    def _video_stream(self) -> av.VideoStream:
        cover = av.stream.Disposition.attached_pic
        streams = [s for s in self._container.streams.video if not s.disposition & cover]
        if not streams:
            held = "sound only (audio, no video)" if self._container.streams.audio else "no video"
            raise SurgError(f"{self.path} holds {held}. Export it again with the picture.")
        if not (streams := [stream for stream in streams if stream.codec_context]):
            raise SurgError(f"{self.path} uses a codec that FFmpeg lacks. Export it as H.264.")
        stream = max(streams, key=lambda stream: stream.width * stream.height)
        if stream.width * stream.height > MAX_PIXELS:
            raise too_large(self.path)
        if self._container.format.name == "mpegts" and ends_mid_packet(self.path):
            raise SurgError(
                f"{self.path} is incomplete: it stops in the middle of a packet, "
                f"as a half-copied file does. {COPY_AGAIN} {REPAIR}"
            )
        return stream

    def _no_frames(self) -> SurgError:
        return SurgError(f"{self.path} has no frame that can be decoded. {COPY_AGAIN} {REPAIR}")
