"""The frames that an encoder sees: read from the cache, or decoded and put there."""

from collections.abc import Iterator
from contextlib import ExitStack, closing

import numpy as np

from surg.cache import Entry
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.extract.decode import Frames, read_frames
from surg.extract.decode.thinning import Thinning
from surg.extract.job import Item, Job
from surg.extract.motion import RATE, Motion
from surg.extract.sampling import sample_video
from surg.extract.scan import Scanner
from surg.video import CLIP_FRAMES


def provenance(item: Item, frames: EntrySet | None = None) -> Json:
    """Where an entry came from. Of a video that has left the disk, its cached `frames` know."""
    video = item.video
    if not video.files and frames and (stored := item.entry(frames)):
        return {"video": video.id} | {key: stored.attrs[key] for key in ("file", "crop", "trim")}
    return video.provenance()


def facts(entry: Entry) -> Json:
    """What a frames entry knows of the whole video, which its features carry on."""
    return {key: entry.attrs[key] for key in ("frames", "duration", "fallback")}


def stored_frames(entry: Entry) -> Iterator[Frames]:
    index, times = entry.read("index"), entry.read("times")
    for number, pixels in enumerate(entry.batches("pixels", CLIP_FRAMES)):
        rows = slice(number * CLIP_FRAMES, (number + 1) * CLIP_FRAMES)
        yield Frames(pixels, index[rows], times[rows])


def labelled_frames(job: Job, item: Item) -> Iterator[Frames]:
    """A surgery's labelled frames, in small batches. They are stored only if that was asked."""
    target = job.frames[job.sampler]
    if entry := item.intact(target):
        yield from stored_frames(entry)
        return
    with ExitStack() as stack:
        draft = None
        if job.options.keep_frames or target.is_damaged(item.key):
            draft = stack.enter_context(target.write(item.key, item.video.id, provenance(item)))
        for frames in stack.enter_context(closing(read_frames(item.video, job.options.decoding))):
            if draft:
                draft.append(pixels=frames.pixels, index=frames.index, times=frames.times)
            yield frames
        item.require_unchanged()


def sampled_frames(job: Job, item: Item, scanner: Scanner | None) -> Entry:
    """The entry of a skill video's chosen frames. One decoding makes all that is missing."""
    assert job.motion
    entry = item.intact(job.frames[job.sampler])
    scan = item.entry(job.scans) if job.scans else None
    needs_scan, needs_motion = bool(job.scans and not scan), not item.entry(job.motion)
    if entry and not needs_scan and not needs_motion:
        return entry

    motion = Motion()
    selected = scan.read("selected") if scan else np.empty(0, np.int64)
    picked: list[Frames] = []  # a cached scan says which frames to keep, so it is not run again

    def watch(frames: Frames) -> None:
        if needs_motion:
            motion.add(frames)
        if (rows := np.nonzero(selected[:, None] == frames.index)[1]).size:
            picked.append(frames.rows(rows))

    scanner = scanner if needs_scan else None
    watched = Thinning(RATE, index=selected.tolist())
    sampled = sample_video(
        item.video, job.options.decoding, scanner=scanner, watch=watch, watched=watched
    )
    item.require_unchanged()
    fallback = sampled.scan.fallback if sampled.scan else bool(scan and scan.attrs["fallback"])
    attrs = {**provenance(item), "frames": sampled.count, "duration": sampled.duration}
    attrs["rotation"] = sampled.source.rotation

    def store(target: EntrySet, parts: list[dict[str, np.ndarray]], fallback: bool) -> None:
        if not item.entry(target):
            with target.write(item.key, item.video.id, {**attrs, "fallback": fallback}) as draft:
                for arrays in parts:
                    draft.append(**arrays)

    if job.scans and sampled.scan:
        store(job.scans, [sampled.scan.arrays()], fallback)
    if needs_motion:
        store(job.motion, [motion.arrays()], False)
    chosen = {"ca": picked} | {name: [frames] for name, frames in sampled.frames.items()}
    for sampler, target in job.frames.items():
        if batches := chosen[sampler]:
            parts = [{"pixels": f.pixels, "index": f.index, "times": f.times} for f in batches]
            store(target, parts, fallback and sampler == "ca")
    entry = item.entry(job.frames[job.sampler])
    assert entry
    return entry
