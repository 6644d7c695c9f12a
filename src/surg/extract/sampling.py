"""The 16 frames that each sampler takes from a video, in bounded memory and one decoding."""

import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from surg.extract.decode import Frames, Probe, probe, read_frames
from surg.extract.decode.thinning import Thinning
from surg.extract.scan import Scanner
from surg.extract.scan.search import Scan, evenly
from surg.progress import log
from surg.video import CLIP_FRAMES, SIZE, Decoding, Dropout, Video

SPOOL_FRAMES = 2000  # 300 MB on disk; a video with more candidates is decoded a second time
NOTHING = Thinning()


@dataclass(frozen=True)
class Sampled:
    frames: dict[str, Frames]  # by sampler
    count: int
    duration: float  # seconds
    scan: Scan | None
    source: Probe
    dropouts: list[Dropout]


def sample_video(
    video: Video,
    decoding: Decoding,
    *,
    scanner: Scanner | None,
    watch: Callable[[Frames], object],
    watched: Thinning = NOTHING,
) -> Sampled:
    """Sample uniformly and, given a scanner, by CA-Frame.

    `watch` sees each decoded frame once, among them all that are `watched`.
    """
    source = probe(video, count=True)
    likely_rows = evenly(source.frames)  # of the uniform frames, if the file's count is right
    thinning = None
    scan_rate = scanner.frame_rate(source) if scanner else None
    if (scan_rate or not scanner) and not (video.fps or video.numbers or video.rate):
        rates = [*watched.rates, *([scan_rate] if scan_rate else [])]
        thinning = replace(watched, rates=rates, rows=likely_rows.tolist())
    numbers: list[int] = []  # the index of every frame so far, by row
    dropouts: list[Dropout] = []
    with ExitStack() as stack:
        spool = _Spool(stack.enter_context(tempfile.TemporaryFile(buffering=0)))

        def read() -> Iterator[Frames]:
            batches = read_frames(video, decoding, thinning, dropouts)
            for batch in stack.enter_context(closing(batches)):
                watch(batch)
                for number in batch.index.tolist():
                    if thinning and numbers:  # a gap is of frames that were passed over
                        numbers.extend(range(numbers[-1] + 1, number))
                    numbers.append(number)
                likely = [numbers[row] for row in likely_rows if 0 <= row < len(numbers)]
                spool.keep(batch.rows(np.isin(batch.index, likely)))
                yield batch

        scan = scanner.scan(read(), source, spool.keep) if scanner else None
        if not scan:
            for _ in read():
                pass
        chosen = {"ca": scan.index[scan.selected_rows]} if scan else {}
        while True:  # decoding other frames may bring more damage to light
            index = _intact(np.array(numbers), dropouts)
            chosen["uniform"] = _spread(index) if dropouts else index[evenly(len(index))]
            found, met = spool.fetch(video, decoding, np.concatenate(list(chosen.values())))
            if set(met) <= set(dropouts):
                break
            dropouts[:] = sorted({*dropouts, *met})

    count = len(index)
    if count < CLIP_FRAMES:
        log.warning("%s has only %d frame(s); they are repeated to make 16.", video.path, count)
    frames = {}
    for sampler, picks in chosen.items():
        frames[sampler] = Frames.join(found[number] for number in picks)
    times = frames["uniform"].times  # from the first frame to the last
    # The last frame is on show for as long as an average one.
    span = index[-1] - index[0] + 1 if dropouts else count
    duration = (times[-1] - times[0]) * span / (span - 1) if span > 1 else 1 / source.fps
    return Sampled(frames, count, float(duration), scan, source, dropouts)


def _intact(index: np.ndarray, dropouts: Sequence[Dropout]) -> np.ndarray:
    for lost in dropouts:
        index = index[(index < lost.first_frame) | (index > lost.last_frame)]
    return index


def _spread(index: np.ndarray) -> np.ndarray:
    """The undamaged video's uniform frames, and for each that is lost the last one before it."""
    wanted = index[0] + evenly(index[-1] - index[0] + 1)
    return index[index.searchsorted(wanted, "right") - 1]


class _Spool:
    """Frames that may yet be chosen, waiting in a nameless temporary file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._kept: dict[int, tuple[int, float]] = {}  # by index: the offset and the time
        self._lock = threading.Lock()

    def keep(self, frames: Frames) -> None:
        with self._lock:
            for number, time, pixels in zip(
                frames.index.tolist(), frames.times, frames.pixels, strict=True
            ):
                if number not in self._kept and len(self._kept) < SPOOL_FRAMES:
                    offset = self._file.seek(len(self._kept) * pixels.nbytes)
                    try:
                        if self._file.write(pixels.data) == pixels.nbytes:
                            self._kept[number] = offset, time
                    except OSError:  # a full temporary folder only costs a second decoding
                        return

    def fetch(
        self, video: Video, decoding: Decoding, index: np.ndarray
    ) -> tuple[dict[int, Frames], list[Dropout]]:
        """Each frame in `index` by itself, decoded again if it was not kept, and the damage met."""
        dropouts: list[Dropout] = []
        wanted = set(index.tolist())
        found = {}
        for number in wanted & self._kept.keys():
            offset, time = self._kept[number]
            self._file.seek(offset)
            pixels = np.frombuffer(self._file.read(SIZE * SIZE * 3), np.uint8)
            found[number] = Frames(
                pixels.reshape(1, SIZE, SIZE, 3), np.array([number]), np.array([time])
            )
        if missing := sorted(wanted - found.keys()):
            for batch in read_frames(_only(video, missing), decoding, None, dropouts):
                for number in batch.index.tolist():
                    found[number] = batch.rows(batch.index == number)
        return found, dropouts


def _only(video: Video, numbers: list[int]) -> Video:
    if video.fps is None:
        return replace(video, numbers=tuple(numbers))
    files = dict(zip(video.numbers or range(len(video.files)), video.files, strict=True))
    kept = tuple(files[number] for number in numbers)
    return replace(video, files=kept, numbers=tuple(numbers), trim=None)
