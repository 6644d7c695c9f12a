"""One job over many videos. Reading, encoding and writing overlap through bounded queues.

A single process, a shard and a Dask worker all run `run_job`, and nothing else.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass, field

import numpy as np

from surg.cache.entry import Json
from surg.errors import SurgError
from surg.extract.decode import Frames
from surg.extract.decode.process import STOP
from surg.extract.encoders import Vision
from surg.extract.frames import (
    labelled_frames,
    provenance,
    sampled_frames,
    stored_frames,
    video_facts,
)
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.models import Models
from surg.extract.scan import Scanner
from surg.video import LABELLED

READ_AHEAD = 16  # batches of frames, about 2.4 MB each
WRITE_BEHIND = 8  # videos


@dataclass(frozen=True)
class VideoOutcome:
    """The short record of one video; `error` says why it was not cached."""

    video: str
    error: str | None = None


@dataclass
class _Work:
    """One video on its way through."""

    item: WorkItem
    attrs: Json
    encode: bool
    error: str | None = None
    rows: dict[str, list[np.ndarray]] = field(default_factory=dict)

    def add(self, **arrays: np.ndarray) -> None:
        for name, array in arrays.items():
            self.rows.setdefault(name, []).append(array)


# Frames of a video, or None once it has no more.
_Piece = tuple[_Work, Frames | None]


def steps(job: ExtractionJob, items: Sequence[WorkItem]) -> int:
    """Progress counts frames where their number is known beforehand, and videos otherwise."""
    if job.sampler == LABELLED:
        return sum(len(item.video.numbers or ()) for item in items)
    return len(items)


def run_job(
    job: ExtractionJob,
    items: Sequence[WorkItem],
    models: Models,
    advance: Callable[[float], object],
) -> Generator[VideoOutcome]:
    """Yield each video's outcome once it is safely on disk, and `advance` by its `steps`."""
    writes: deque[Future[VideoOutcome]] = deque()
    scanner = None
    if job.scans and not all(item.entry(job.scans) for item in items):
        scanner = models.scanner(job.scans, job.options)  # here, where Ctrl-C can end a download
    pieces = _read_ahead(_read(job, items, scanner))
    try:
        with ThreadPoolExecutor(1) as writer:
            for work in _encode(job, _counted(job, pieces, advance), models):
                writes.append(writer.submit(_write, job, work))
                while writes and (writes[0].done() or len(writes) > WRITE_BEHIND):
                    yield writes.popleft().result()
            yield from (write.result() for write in writes)
    finally:
        pieces.close()


def _read(
    job: ExtractionJob, items: Sequence[WorkItem], scanner: Scanner | None
) -> Generator[_Piece]:
    for item in items:
        # Another command or worker may have got here first.
        encode = bool(job.features and not item.entry(job.features))
        work = _Work(item, provenance(item, job.frames[job.sampler]), encode)
        try:
            item.require_unchanged()
            if job.sampler == LABELLED:
                for frames in labelled_frames(job, item):
                    yield work, frames
            else:
                entry = sampled_frames(job, item, scanner)
                work.attrs |= video_facts(entry)
                for frames in stored_frames(entry):
                    yield work, frames
        except SurgError as error:
            work.error = str(error)
        yield work, None


def _read_ahead(source: Generator[_Piece]) -> Generator[_Piece]:
    pieces: queue.Queue[_Piece | BaseException | None] = queue.Queue(READ_AHEAD)
    stop = threading.Event()

    def fill() -> None:
        STOP.set(stop)
        try:
            with closing(source):
                for piece in source:
                    pieces.put(piece)
                    if stop.is_set():
                        break
            pieces.put(None)
        except BaseException as error:
            pieces.put(error)

    thread = threading.Thread(target=fill, daemon=True)
    thread.start()
    try:
        while (piece := _take(pieces)) is not None:
            if isinstance(piece, BaseException):
                raise piece
            yield piece
    finally:
        stop.set()
        while thread.is_alive():  # make room, so that it can unwind and drop its drafts
            with suppress(queue.Empty):
                pieces.get(timeout=0.02)


def _take(pieces: "queue.Queue[_Piece | BaseException | None]") -> _Piece | BaseException | None:
    while True:  # on Windows, Ctrl-C cannot end a wait that has no timeout
        with suppress(queue.Empty):
            return pieces.get(timeout=0.2)


def _counted(
    job: ExtractionJob, pieces: Iterable[_Piece], advance: Callable[[float], object]
) -> Iterator[_Piece]:
    for work, frames in pieces:
        yield work, frames
        if job.sampler == LABELLED:
            advance(len(frames.index) if frames else 0)
        elif frames is None:
            advance(1)


def _encode(job: ExtractionJob, pieces: Iterable[_Piece], models: Models) -> Iterator[_Work]:
    """Fill batches across videos, and yield each video when its last frame has been encoded."""
    vision: Vision | None = None
    batch: list[tuple[_Work, np.ndarray]] = []
    ended: list[_Work] = []
    whole_clips = bool(job.encoder and job.encoder.kind == "video")
    for work, frames in pieces:
        if frames is None:
            ended.append(work)
        elif work.encode:
            assert job.features and job.encoder
            vision = vision or models.vision(job.features, job.options, job.encoder)
            work.add(index=frames.index, times=frames.times)
            inputs = [frames.pixels] if whole_clips else frames.pixels
            for pixels in inputs:
                batch.append((work, pixels))
                if len(batch) >= vision.batch_size:
                    _run_batch(vision, batch)
        waiting = batch[0][0] if batch else None  # the earliest video that is not fully encoded
        while ended and ended[0] is not waiting:
            yield ended.pop(0)
    if vision and batch:
        _run_batch(vision, batch)
    yield from ended


def _run_batch(vision: Vision, batch: list[tuple[_Work, np.ndarray]]) -> None:
    features = vision(np.stack([pixels for _, pixels in batch]))
    for (work, _), tokens in zip(batch, features, strict=True):
        work.add(features=np.atleast_2d(tokens))
    batch.clear()


def _write(job: ExtractionJob, work: _Work) -> VideoOutcome:
    video = work.item.video.id
    if job.features and work.encode and not work.error:
        with job.features.write(work.item.key, video, work.attrs) as draft:
            draft.append(**{name: np.concatenate(rows) for name, rows in work.rows.items()})
    return VideoOutcome(video, work.error)
