"""How much room a job's features will take, before any is made."""

from collections.abc import Sequence
from contextlib import suppress
from math import ceil

from surg.errors import SurgError
from surg.extract.encoders import load_network
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.lengths import frames_of
from surg.video import CLIP_FRAMES, LABELLED, SIZE


def features_size(job: ExtractionJob, items: Sequence[WorkItem]) -> int:
    """In bytes. The network is run on shapes alone."""
    import torch

    assert job.encoder
    clip = [CLIP_FRAMES] if job.encoder.kind == "video" else []
    pixels = torch.empty(1, *clip, SIZE, SIZE, 3, dtype=torch.uint8, device="meta")
    with torch.no_grad():
        (output,) = load_network(job.encoder).to("meta")(pixels)
    if job.stepping:  # a window's steps are averaged
        steps = sum(ceil(_seconds(item) * job.stepping.rate) for item in items)
        return 4 * steps * (output[0] if clip else output).numel()
    if job.sampler == LABELLED:
        return 4 * sum(len(item.video.numbers or ()) for item in items) * output.numel()
    return 4 * len(items) * (1 if clip else CLIP_FRAMES) * output.numel()


def _seconds(item: WorkItem) -> float:
    with suppress(SurgError, OSError):  # the pipeline says what is wrong with it
        frames, fps = frames_of(item.video)
        start, end = item.video.trim or (0, len(frames) / fps)
        return max(0, min(end, len(frames) / fps) - start)
    return 0
