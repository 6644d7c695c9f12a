"""A video file's packets, with a count of what is missing among them."""

import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import av

from surg.errors import SurgError
from surg.extract.decode.pictures import MAX_PIXELS, too_large
from surg.extract.decode.process import REPAIR
from surg.extract.decode.wholeness import announced_size, ends_abruptly, ends_unwritten

# Self-contained formats only: a playlist could name any file or address.
# The sound formats are here so that they can be told apart from junk.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,asf,flv,mxf,ogg,dv,gif,nut,ivf,wtv,rm,yuv4mpegpipe,"
    "h264,hevc,m4v,mpegvideo,mjpeg,jpeg_pipe,mp3,wav,aac,flac"
)
# Those in which the frames after a loss still have their true times.
TIMED = ("mov", "matroska", "mpegts", "avi", "flv", "asf")
# Formats whose length FFmpeg estimates, having no header to read it from.
GUESSED_LENGTH = (av.format.Flags.ts_discont | av.format.Flags.no_timestamps).value
COPY_AGAIN = "Copy it again from the original."
LONGEST_DROPOUT = 30  # seconds
LATE_BY = 3  # a loss is counted within so many packets of it
CHUNK_HEADER = 8  # bytes, before each packet of an AVI file
_REFUSED_SIZE = re.compile(r"Picture size (\d+)x(\d+)")  # in FFmpeg's log
_UNCOUNTED = "Continuity check failed"  # there too, at the level of debugging


def stamp_of(packet: av.Packet) -> float:
    """A packet's time in seconds, or NaN."""
    stamp = packet.dts if packet.pts is None else packet.pts
    return math.nan if stamp is None else stamp * float(packet.time_base or 0)


def _skips_frames(last_dts: int | None, packet: av.Packet) -> bool:
    if last_dts is None or packet.dts is None or not packet.duration:
        return False
    gap = packet.dts - last_dts
    return gap > 1.5 * packet.duration and gap * float(packet.time_base or 0) <= LONGEST_DROPOUT


class Container:
    def __init__(self, path: Path, pulse: Callable[[], None]) -> None:
        self.path, self.pulse = path, pulse
        self.lost = 0  # pieces of the file found unreadable so far
        self.has_unflagged_gap = False  # in a transport stream: a pause, or a loss
        self.has_ended = False  # its last packet has been read
        self._is_interrupted = False  # a transport stream, since the picture's last packet
        self._skipped = 0  # frames that an AVI file's stamps have passed over
        self.warnings: list[str] = []
        self._sized = self._holds_announced_size()
        av.logging.set_level(av.logging.ERROR)
        av.logging.set_skip_repeated(False)
        with av.logging.Capture() as self._opening_logs:
            self._file = self._open()
        self._format = self._file.format.name
        self.is_bare = bool(self._file.format.flags & av.format.Flags.no_timestamps.value)
        self.is_transport = self._format == "mpegts"
        self._is_streamed_avi = self._format == "avi" and not self._sized
        self.is_timed = self._format.startswith(TIMED) and not self._is_streamed_avi
        self.counts_losses = self._format.startswith(("mov", "matroska"))  # none goes unnoticed
        # PyAV asks FFmpeg to invent missing timestamps, and in AVI they come out of order.
        self._file.flags &= ~av.container.Flags.gen_pts.value
        self.seconds = (self._file.duration or 0) / av.time_base  # as announced

    def close(self) -> None:
        self._file.close()

    def video_stream(self) -> av.VideoStream:
        """The largest picture, as ffmpeg chooses."""
        cover = av.stream.Disposition.attached_pic
        streams = [s for s in self._file.streams.video if not s.disposition & cover]
        if not streams:
            held = "sound only (audio, no video)" if self._file.streams.audio else "no video"
            raise SurgError(f"{self.path} holds {held}. Export it again with the picture.")
        streams = [stream for stream in streams if stream.codec_context]
        if not streams:
            raise SurgError(f"{self.path} uses a codec that FFmpeg lacks. Export it as H.264.")
        areas = [stream.codec_context.width * stream.codec_context.height for stream in streams]
        # A bare stream has no header, and a decoder that refuses its size leaves that at zero.
        refused = _REFUSED_SIZE.findall(" ".join(text for _, _, text in self._opening_logs))
        if (max(areas) or max((int(w) * int(h) for w, h in refused), default=0)) > MAX_PIXELS:
            raise too_large(self.path)
        if ends_abruptly(self.path, self._format):
            raise self._incomplete("stops in mid-stream, as a half-copied file does")
        return streams[areas.index(max(areas))]

    def packets(self, stream: av.VideoStream) -> Iterator[av.Packet]:
        unseen = len(stream.index_entries)
        since_flag = 0  # packets from a corrupt one on, with no key frame among those after it
        last_dts = None
        flag_age = gap_age = math.inf  # packets since the last of each
        packets = self._all_packets()
        for packet in self._restamped(packets, stream) if self._format == "avi" else packets:
            if packet.stream_index != stream.index:
                continue
            if packet.size or packet.dts is not None:
                unseen -= 1
            if not packet.size:
                continue
            if self.is_transport:
                # Its packets are also flagged where two recordings were joined, but there a key
                # frame follows at once, and no short stretch of time is missing before it.
                # A loss may flag no frame: the picture's counter has just 16 values, for one.
                flag_age = 0 if packet.is_corrupt or self._is_interrupted else flag_age + 1
                self._is_interrupted = False
                gap_age = 0 if _skips_frames(last_dts, packet) else gap_age + 1
                last_dts = packet.dts
                if min(flag_age, gap_age) == 0 and max(flag_age, gap_age) < LATE_BY:
                    self.lost += 1
                    gap_age = math.inf
                self.has_unflagged_gap |= gap_age == LATE_BY
                if since_flag and not packet.is_keyframe:
                    since_flag += 1
                else:
                    since_flag = 1 if packet.is_corrupt else 0
                if since_flag == LATE_BY:
                    self.lost += 1
            elif packet.is_corrupt:
                self.lost += 1
            yield packet
        self.lost += max(unseen - self._skipped, 0)
        self.has_ended = True

    def _restamped(
        self, packets: Iterator[av.Packet], stream: av.VideoStream
    ) -> Iterator[av.Packet]:
        """AVI's stamps count the packets that were read, so only its index knows of lost ones."""
        stamps = {entry.pos + CHUNK_HEADER: entry.timestamp for entry in stream.index_entries}
        for packet in packets:
            if packet.stream_index == stream.index and packet.dts is not None:
                behind = stamps.get(packet.pos or 0, 0) - packet.dts
                if behind > self._skipped:
                    self._skipped, self.lost = behind, self.lost + 1
                packet.dts += self._skipped
                packet.pts = None if packet.pts is None else packet.pts + self._skipped
            yield packet

    def _all_packets(self) -> Iterator[av.Packet]:
        """Sound too, because the announced length covers every stream."""
        first = 0.0 if self._sized else math.inf
        last = -math.inf
        packets = self._file.demux()
        ends_unreadable = False
        while True:
            # A demuxer that skips an unreadable stretch says so only in its log.
            with av.logging.Capture() as logs:
                av.logging.set_level(av.logging.DEBUG if self.is_transport else av.logging.ERROR)
                packet = next(packets, None)
                av.logging.set_level(av.logging.ERROR)
            said = [(level, text) for level, source, text in logs if source == self._format]
            self._is_interrupted |= any(_UNCOUNTED in text for _, text in said)
            if any(level <= av.logging.ERROR for level, _ in said):
                self.lost += 1
                ends_unreadable = True
            if packet is None:
                break
            ends_unreadable &= not packet.size
            self.pulse()
            time = stamp_of(packet)
            if not math.isnan(time):
                first = min(first, time)
                last = max(last, time + (packet.duration or 0) * float(packet.time_base or 0))
            yield packet
        if not ends_unreadable:  # which is refused as damage
            self._compare_length(last - first)

    def _compare_length(self, seconds: float) -> None:
        if self._file.format.flags & GUESSED_LENGTH or self._is_streamed_avi:
            return
        if 0 < seconds < self.seconds - max(1, 0.02 * self.seconds):
            gap = f"holds {seconds:.1f} s of the {self.seconds:.1f} s that its header announces"
            if not self._sized or ends_unwritten(self.path):
                raise self._incomplete(gap)
            self.warnings.append(f"{self.path} {gap}. The file is whole, so the header is ignored.")

    def _holds_announced_size(self) -> bool:
        """False if it announces none; an error if it holds less."""
        if not self.path.is_file():
            raise SurgError(f"{self.path} is not there, or is not a file. Check the path.")
        size = self.path.stat().st_size
        if not size:
            raise SurgError(f"{self.path} is empty. {COPY_AGAIN}")
        announced = announced_size(self.path)
        if announced and announced > size + 1:  # some writers count a padding byte that is absent
            raise self._incomplete(
                f"stops after {size:,} of at least {announced:,} bytes, as a half-copied file does"
            )
        return announced is not None

    def _open(self) -> av.container.InputContainer:
        try:
            return av.open(
                str(self.path),
                options={"max_pixels": str(MAX_PIXELS)},
                container_options={"format_whitelist": FORMATS, "protocol_whitelist": "file"},
            )
        except av.InvalidDataError, av.ArgumentError, av.EOFError:
            if self._sized:
                raise self._incomplete("has no readable index") from None
            raise SurgError(f"{self.path} is not a video file. {COPY_AGAIN} {REPAIR}") from None

    def _incomplete(self, sign: str) -> SurgError:
        return SurgError(f"{self.path} is incomplete: it {sign}. {COPY_AGAIN} {REPAIR}")
