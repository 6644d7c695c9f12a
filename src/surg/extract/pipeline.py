"""One job over many videos. Reading, encoding and writing overlap through bounded queues.

A single process, a shard and a Dask worker all run `run_job`, and nothing else.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from surg.cache.entry import Json
from surg.errors import SurgError
from surg.extract.decode import Frames
from surg.extract.encoders import Vision
from surg.extract.frames import (
    labelled_frames,
    provenance,
    sampled_frames,
    stored_frames,
    timeline_frames,
    video_facts,
)
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.models import Models
from surg.extract.readers import read_ahead
from surg.extract.rows import FeatureRows
from surg.extract.scan import NetworkFault, Scanner
from surg.extract.trial import trial_inputs
from surg.video import LABELLED, SAMPLERS

WRITE_BEHIND = 8  # videos, or parts of one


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
    rows: FeatureRows | None  # None if there is nothing to encode
    resumed: int = 0  # how many of the frames to come were encoded before a kill
    batch: list[np.ndarray | None] = field(default_factory=list)  # waiting for the encoder
    error: str | None = None


# Frames of a video, or None once it has no more.
_Piece = tuple[_Work, Frames | None]
_Emit = Callable[[_Piece], None]
# For the writer's thread. It gives an outcome if it ends a video.
_Write = Callable[[], VideoOutcome | None]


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
    writes: deque[Future[VideoOutcome | None]] = deque()
    scanner = None
    if job.scans and not all(item.entry(job.scans) for item in items):
        scanner = models.scanner(job.scans, job.options)  # here, where Ctrl-C can end a download

    def load_vision() -> Vision:
        assert job.features and job.encoder
        trial = partial(trial_inputs, job, items)
        return models.vision(job.features, job.options, job.encoder, trial)

    pieces = read_ahead([partial(_read, job, item, scanner) for item in items])
    try:
        with ThreadPoolExecutor(1) as writer:
            for write in _encode(job, _counted(job, pieces, advance), load_vision):
                writes.append(writer.submit(write))
                while writes and (writes[0].done() or len(writes) > WRITE_BEHIND):
                    if outcome := writes.popleft().result():
                        yield outcome
            yield from filter(None, (write.result() for write in writes))
    finally:
        pieces.close()


def _read(job: ExtractionJob, item: WorkItem, scanner: Scanner | None, emit: _Emit) -> None:
    work = _Work(item, provenance(item, job.frames.get(job.sampler)), None)
    # Another command or worker may have got here first.
    if job.features and not item.entry(job.features):
        work.rows = FeatureRows(job.features, item)
    try:
        item.require_unchanged()
        _read_video(job, work, scanner, emit)
    except NetworkFault:
        raise
    except SurgError as error:
        work.error = str(error)
    emit((work, None))


def _read_video(job: ExtractionJob, work: _Work, scanner: Scanner | None, emit: _Emit) -> None:
    def emit_frames(frames: Frames) -> None:
        emit((work, frames))

    if job.sampler in SAMPLERS:
        entry = sampled_frames(job, work.item, scanner)
        work.attrs |= video_facts(entry)
        for frames in stored_frames(entry):
            emit_frames(frames)
        return
    work.resumed = work.rows.resume() if work.rows else 0
    if job.stepping:
        work.attrs |= timeline_frames(job, work.item, scanner, emit_frames if work.rows else None)
    else:
        with closing(labelled_frames(job, work.item, work.attrs)) as batches:
            for frames in batches:
                emit_frames(frames)


def _counted(
    job: ExtractionJob, pieces: Iterable[_Piece], advance: Callable[[float], object]
) -> Iterator[_Piece]:
    for work, frames in pieces:
        yield work, frames
        if job.sampler == LABELLED:
            advance(len(frames.index) if frames else 0)
        elif frames is None:
            advance(1)


def _encode(
    job: ExtractionJob, pieces: Iterable[_Piece], load: Callable[[], Vision]
) -> Iterator[_Write]:
    """Yield each video's writing once all of it is encoded.

    A batch holds one video, so that its features do not depend on which others were read beside it.
    """
    vision: Vision | None = None
    for work, frames in pieces:
        if frames is None:
            if vision and work.batch and not work.error:
                _run_batch(job, vision, work)
            yield partial(_write, work)
        elif rows := work.rows:
            vision = vision or load()
            for pixels in _inputs(job, work, rows, frames):
                work.batch.append(pixels)
                if len(work.batch) >= vision.batch_size:
                    _run_batch(job, vision, work)
            if job.sampler not in SAMPLERS and (part := rows.due_part()):
                yield partial(rows.save_part, part)


def _inputs(
    job: ExtractionJob, work: _Work, rows: FeatureRows, frames: Frames
) -> list[np.ndarray | None]:
    """What the encoder is to be given. None is a step that shows the same as the one before."""
    done = min(work.resumed, len(frames.index))
    work.resumed -= done
    frames = frames.rows(slice(done, None))
    repeats = frames.index == np.array([rows.index[-1] if rows.index else -1, *frames.index])[:-1]
    rows.index += frames.index.tolist()
    rows.times += frames.times.tolist()
    if job.stepping:
        return [
            None if same else pixels for pixels, same in zip(frames.pixels, repeats, strict=True)
        ]
    return [frames.pixels] if job.encoder and job.encoder.kind == "video" else list(frames.pixels)


def _run_batch(job: ExtractionJob, vision: Vision, work: _Work) -> None:
    rows, batch = work.rows, work.batch
    assert rows
    inputs = [pixels for pixels in batch if pixels is not None]
    outputs = iter(vision(np.stack(inputs)) if inputs else ())
    for pixels in batch:
        if pixels is None:
            rows.features.append(rows.features[-1])
        elif job.stepping and job.stepping.windows:
            rows.features.append(next(outputs).mean(axis=0))
        elif job.encoder and job.encoder.kind == "video":
            rows.features.extend(next(outputs))
        else:
            rows.features.append(next(outputs))
    batch.clear()


def _write(work: _Work) -> VideoOutcome:
    if work.rows and work.error:
        work.rows.drop_parts()
    elif work.rows:
        work.rows.publish(work.attrs)
    return VideoOutcome(work.item.video.id, work.error)
