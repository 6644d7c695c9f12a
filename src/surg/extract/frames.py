"""The frames that an encoder sees: read from the cache, or decoded and put there."""

from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing

import numpy as np

from surg.cache import Entry
from surg.cache.dropouts import as_attrs
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.extract.decode import Frames, probe, read_frames
from surg.extract.decode.thinning import Thinning
from surg.extract.job import ExtractionJob, WorkItem
from surg.extract.outputs.output import Measurement
from surg.extract.sampling import Sampled, sample_video
from surg.extract.scan import VERSION as SCAN_VERSION
from surg.extract.scan import Scanner
from surg.extract.timeline import Stepper
from surg.video import CLIP_FRAMES, Dropout


def provenance(item: WorkItem, frames: EntrySet | None = None) -> Json:
    """Where an entry came from. Of a video that has left the disk, its cached `frames` know."""
    stored = item.entry(frames) if frames and not item.on_disk else None
    if stored:
        return {"video": item.video.id, **_recorded(stored, "file", "parts", "crop", "trim")}
    return item.video.provenance()


def video_facts(entry: Entry) -> Json:
    """What a frames entry knows of the whole video, which its features carry on."""
    return _recorded(entry, "frames", "duration", "fallback", "dropouts")


def _recorded(entry: Entry, *keys: str) -> Json:
    return {key: entry.attrs[key] for key in keys if key in entry.attrs}


def stored_frames(entry: Entry) -> Iterator[Frames]:
    index, times = entry.read("index"), entry.read("times")
    for number, pixels in enumerate(entry.batches("pixels", CLIP_FRAMES)):
        rows = slice(number * CLIP_FRAMES, (number + 1) * CLIP_FRAMES)
        yield Frames(pixels, index[rows], times[rows])


def labelled_frames(job: ExtractionJob, item: WorkItem, attrs: Json) -> Generator[Frames]:
    """A surgery's labelled frames, in small batches. They are stored only if that was asked.

    At the end, any dropouts are put in `attrs`.
    """
    target = job.frames[job.sampler]
    if entry := item.intact(target):
        yield from stored_frames(entry)
        attrs |= _recorded(entry, "dropouts")
        return
    with ExitStack() as stack:
        draft = None
        if job.options.keep_frames or target.is_damaged(item.key):
            draft = stack.enter_context(target.write(item.key, item.video.id, provenance(item)))
        dropouts: list[Dropout] = []
        batches = read_frames(item.video, job.decoding, None, dropouts)
        for frames in stack.enter_context(closing(batches)):
            if draft:
                draft.append(**frames.arrays())
            yield frames
        item.require_unchanged()
        attrs |= as_attrs(dropouts)
        if draft:
            draft.attrs |= as_attrs(dropouts)


def sampled_frames(job: ExtractionJob, item: WorkItem, scanner: Scanner | None) -> Entry:
    """The entry of a skill video's chosen frames. One decoding makes all that is missing."""
    target = job.frames[job.sampler]
    entry = item.intact(target)
    needs_scan = job.scans is not None and not item.entry(job.scans)
    needs_outputs = item.on_disk and job.missing_outputs(item)
    if not entry or needs_scan or needs_outputs:
        _decode_and_store(job, item, scanner if needs_scan else None)
        entry = item.entry(target)
        assert entry
    return entry


def timeline_frames(
    job: ExtractionJob,
    item: WorkItem,
    scanner: Scanner | None,
    emit: Callable[[Frames], None] | None,
) -> Json:
    """Hand a video's steps to `emit`, if they are wanted, and say where it ends.

    The same decoding makes all that the other samplers and the outputs lack.
    """
    assert job.stepping
    start = item.video.trim[0] if item.video.trim else 0.0
    stepper = Stepper(job.stepping, start, emit) if emit else None
    needs_scan = job.scans is not None and not item.entry(job.scans)
    if needs_scan or job.missing_outputs(item) or not all(map(item.entry, job.frames.values())):
        sampled = _decode_and_store(job, item, scanner if needs_scan else None, stepper)
        source, dropouts = sampled.source, sampled.dropouts
    elif stepper:
        source, thinning = probe(item.video), Thinning(step_rate=job.stepping.frame_rate)
        dropouts = []
        with closing(read_frames(item.video, job.decoding, thinning, dropouts)) as batches:
            for frames in batches:
                stepper.watch(frames)
        item.require_unchanged()
    return stepper.finish(source.fps) | as_attrs(dropouts) if stepper else {}


def _decode_and_store(
    job: ExtractionJob, item: WorkItem, scanner: Scanner | None, stepper: Stepper | None = None
) -> Sampled:
    outputs = job.missing_outputs(item)
    measurements = {target: Measurement(output) for target, output in outputs.items()}
    # A cached scan says which frames to keep, so it is not run again.
    cached_scan = item.entry(job.scans) if job.scans else None
    selected = cached_scan.read("selected") if cached_scan else np.empty(0, np.int64)
    picked: list[Frames] = []

    def watch(frames: Frames) -> None:
        for measurement in measurements.values():
            measurement.watch(frames)
        if stepper:
            stepper.watch(frames)
        _, rows = np.nonzero(selected[:, None] == frames.index)  # as often as each is selected
        if len(rows):
            picked.append(frames.rows(rows))

    watched = Thinning(
        [output.rate for output in outputs.values()],
        index=selected.tolist(),
        step_rate=stepper.stepping.frame_rate if stepper else None,
    )
    sampled = sample_video(item.video, job.decoding, scanner=scanner, watch=watch, watched=watched)
    item.require_unchanged()
    attrs = {
        **provenance(item),
        "frames": sampled.count,
        "duration": sampled.duration,
        "rotation": sampled.source.rotation,
        **as_attrs(sampled.dropouts),
    }

    def store(target: EntrySet, arrays: dict[str, np.ndarray], fallback: bool = False) -> None:
        if not item.entry(target):
            with target.write(item.key, item.video.id, {**attrs, "fallback": fallback}) as draft:
                draft.append(**arrays)

    chosen = dict(sampled.frames)
    ca_fallback = False
    if job.scans and sampled.scan:
        ca_fallback = sampled.scan.fallback
        # A set can hold scans of several machines, and of an earlier release.
        attrs["scan"] = {"version": SCAN_VERSION, "precision": sampled.scan.precision}
        store(job.scans, sampled.scan.arrays(), ca_fallback)
    elif cached_scan:
        ca_fallback = cached_scan.attrs["fallback"]
        chosen["ca"] = Frames.join(picked)
    for target, measurement in measurements.items():
        store(target, measurement.meter.arrays())
    for sampler, target in job.frames.items():
        if sampler in chosen:
            store(target, chosen[sampler].arrays(), fallback=ca_fallback and sampler == "ca")
    return sampled
