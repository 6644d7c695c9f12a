"""The 16 frames that each sampler takes from a video, in bounded memory and one decoding."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from typing import BinaryIO

import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Decoding, Frames, Probe, probe, read_frames
from surg.extract.scan import Scanner
from surg.extract.scan.search import Scan, evenly
from surg.progress import log
from surg.video import CLIP_FRAMES, SIZE, Video

SPOOL_FRAMES = 2000  # 300 MB on disk; a video with more candidates is decoded a second time


@dataclass(frozen=True)
class Sampled:
    frames: dict[str, Frames]  # by sampler
    count: int
    duration: float  # seconds
    scan: Scan | None
    source: Probe


def sample_video(
    video: Video, decoding: Decoding, *, scanner: Scanner | None, watch: Callable[[Frames], object]
) -> Sampled:
    """Sample uniformly and, given a scanner, by CA-Frame. `watch` sees every frame once."""
    source = probe(video, count=True)
    seen: list[tuple[np.ndarray, np.ndarray]] = []
    with ExitStack() as stack:
        spool = _Spool(stack.enter_context(tempfile.TemporaryFile(buffering=0)))

        def first_reading() -> Iterator[Frames]:
            likely, start = evenly(source.frames), 0
            for batch in stack.enter_context(closing(read_frames(video, decoding))):
                watch(batch)
                seen.append((batch.index, batch.times))
                rows = np.arange(start, start := start + len(batch.index))
                spool.keep(batch.rows(np.isin(rows, likely)))
                yield batch

        def read() -> Iterator[Frames]:
            if seen:
                return stack.enter_context(closing(read_frames(video, decoding)))
            return first_reading()

        scan = scanner.scan(read, source.frames, spool.keep) if scanner else None
        if not scan:
            for _ in read():
                pass
        index, times = map(np.concatenate, zip(*seen, strict=True))
        if scan and len(scan.index) != len(index):
            raise SurgError(f"{video.path} changed while it was being read. Run the command again.")
        chosen = {"uniform": evenly(len(index))} | ({"ca": scan.selected_rows} if scan else {})
        pixels = spool.fetch(video, decoding, index[np.concatenate(list(chosen.values()))])

    count = len(index)
    if count < CLIP_FRAMES:
        log.warning("%s has only %d frame(s); they are repeated to make 16.", video.path, count)
    frames = {
        sampler: Frames(np.stack([pixels[n] for n in index[rows]]), index[rows], times[rows])
        for sampler, rows in chosen.items()
    }
    # The last frame is on show for as long as an average one.
    duration = (times[-1] - times[0]) * count / (count - 1) if count > 1 else 1 / source.fps
    return Sampled(frames, count, float(duration), scan, source)


class _Spool:
    """Frames that may yet be chosen, waiting in a nameless temporary file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[int, int] = {}
        self._lock = threading.Lock()

    def keep(self, frames: Frames) -> None:
        with self._lock:
            for number, pixels in zip(frames.index.tolist(), frames.pixels, strict=True):
                if number not in self._offsets and len(self._offsets) < SPOOL_FRAMES:
                    offset = self._file.seek(len(self._offsets) * pixels.nbytes)
                    try:
                        if self._file.write(pixels.data) == pixels.nbytes:
                            self._offsets[number] = offset
                    except OSError:  # a full temporary folder only costs a second decoding
                        return

    def fetch(self, video: Video, decoding: Decoding, index: np.ndarray) -> dict[int, np.ndarray]:
        """The pixels of each frame in `index`, decoded again if they were not kept."""
        wanted = set(index.tolist())
        pixels = {}
        for number in wanted & self._offsets.keys():
            self._file.seek(self._offsets[number])
            data = self._file.read(SIZE * SIZE * 3)
            pixels[number] = np.frombuffer(data, np.uint8).reshape(SIZE, SIZE, 3)
        if missing := sorted(wanted - pixels.keys()):
            for batch in read_frames(_only(video, missing), decoding):
                pixels.update(zip(batch.index.tolist(), batch.pixels, strict=True))
        return pixels


def _only(video: Video, numbers: list[int]) -> Video:
    if video.fps is None:
        return replace(video, numbers=tuple(numbers))
    files = dict(zip(video.numbers or range(len(video.files)), video.files, strict=True))
    return replace(
        video, files=tuple(map(files.__getitem__, numbers)), numbers=tuple(numbers), trim=None
    )
