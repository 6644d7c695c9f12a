"""A few of a job's real frames, on which to try an encoder's precisions."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice

import numpy as np

from surg.errors import SurgError
from surg.extract.decode import Frames, read_frames
from surg.extract.decode.thinning import Thinning
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.scan.search import evenly
from surg.video import CLIP_FRAMES

SECONDS = 8  # from the start of each video, so that a long one costs no more
VIDEOS, FRAMES, CLIPS = 4, 8, 2


def trial_inputs(job: ExtractionJob, items: Sequence[WorkItem]) -> np.ndarray | None:
    """Frames, or clips for a video encoder. None if no video can be read."""
    is_video = job.encoder and job.encoder.kind == "video"
    spread = items[:: max(1, len(items) // VIDEOS)]
    if is_video:
        clips = [
            frames[evenly(len(frames))] for frames in islice(_read(job, spread, CLIP_FRAMES), CLIPS)
        ]
        return np.stack(clips) if clips else None
    each = -(-FRAMES // min(len(spread), VIDEOS))
    found = [_some(frames, each) for frames in islice(_read(job, spread, each), VIDEOS)]
    return np.concatenate(found) if found else None


def _read(job: ExtractionJob, items: Sequence[WorkItem], count: int) -> Iterator[np.ndarray]:
    """About `count` frames of each video. The pipeline reports those that cannot be read."""
    for item in items[: 2 * VIDEOS]:
        video = item.video
        with suppress(SurgError):
            if not item.on_disk:
                entry = item.entry(job.frames[job.sampler])
                assert entry
                yield next(entry.batches("pixels", CLIP_FRAMES))
                continue
            if video.fps is None:
                video = replace(video, numbers=None, rate=None, ends_before=None)
            start, end = video.trim or (0, np.inf)
            opening = replace(video, trim=(start, min(end, start + SECONDS)))
            thinning = Thinning([(count - 1) / SECONDS])
            yield Frames.join(read_frames(opening, job.decoding, thinning)).pixels


def _some(frames: np.ndarray, count: int) -> np.ndarray:
    return frames[np.unique(np.linspace(0, len(frames) - 1, count).round().astype(int))]
