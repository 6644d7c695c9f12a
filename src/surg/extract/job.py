"""What one pass of the pipeline makes, and where in the cache each part belongs."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from surg.cache import Cache, DamagedEntry, Entry
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.cache.store import file_stamp, identify_files
from surg.errors import SurgError
from surg.extract.encoders import Encoder
from surg.extract.outputs import Output
from surg.extract.scan import scan_settings
from surg.extract.timeline import Stepping
from surg.progress import log
from surg.video import LABELLED, SAMPLERS, TIMELINE, Decoding, Video


@dataclass(frozen=True)
class WorkItem:
    """A video with the identity that it had when the work was planned."""

    video: Video  # without files if only the cache still has it
    key: str
    stamp: str

    @classmethod
    def absent(cls, video: str, key: str) -> WorkItem:
        return cls(Video(video, ()), key, file_stamp(()))

    @property
    def on_disk(self) -> bool:
        return bool(self.video.files)

    def entry(self, source: EntrySet) -> Entry | None:
        return source.get(self.key, self.video.id)

    def intact(self, source: EntrySet) -> Entry | None:
        """The video's entry, unless it fails its checksum: then it is set aside to be rebuilt."""
        if entry := self.entry(source):
            try:
                entry.verify()
            except DamagedEntry:
                log.warning("Rebuilding the damaged entry of '%s' in %s", self.video.id, source.id)
                source.set_aside(self.key, entry)
                return None
        return entry

    def is_unchanged(self) -> bool:
        try:
            self.require_unchanged()
        except SurgError:
            return False
        return True

    def require_unchanged(self) -> None:
        """What was decoded must be what the key stands for."""
        try:
            stamp = file_stamp(self.video.files)
        except OSError as error:
            raise SurgError(f"{self.video.path} cannot be read: {error.strerror}.") from None
        if stamp != self.stamp:
            raise SurgError(
                f"{self.video.path} changed while it was being read. "
                "Let any copying finish, then run the command again."
            )


@dataclass(frozen=True)
class ExtractionOptions:
    """The choices that all jobs of one command share."""

    samplers: Sequence[str]
    decoder: str
    exact: bool = False
    device: str = "auto"
    keep_frames: bool = False
    outputs: Sequence[Output] = ()  # to measure, where a sampler goes through the whole video
    scan: Json | None = None  # the key of the scans, where it is another cache's

    def decoding(self, sampler: str) -> Decoding:
        # Each paper has its own resize. A timeline shares the skill paper's decoding.
        return Decoding(self.decoder, "bicubic" if sampler == LABELLED else "bilinear")


@dataclass(frozen=True)
class ExtractionJob:
    """One encoder on one sampler's frames. Without an encoder, only the frames are made."""

    options: ExtractionOptions
    sampler: str
    encoder: Encoder | None
    features: EntrySet | None
    frames: dict[str, EntrySet]  # of every sampler that keeps any, and shares this one's decoding
    scans: EntrySet | None
    outputs: dict[EntrySet, Output]  # by the set that each goes to
    stepping: Stepping | None = None  # of a timeline, whose frames are not kept

    @property
    def decoding(self) -> Decoding:
        return self.options.decoding(self.sampler)

    def missing_outputs(self, item: WorkItem) -> dict[EntrySet, Output]:
        return {target: output for target, output in self.outputs.items() if not item.entry(target)}

    def is_done(self, item: WorkItem) -> bool:
        """Checks the entries that hold no pixels, which is quick, and sets damaged ones aside."""
        stages = [item.intact(target) for target in (self.features, self.scans) if target]
        outputs = [item.intact(target) for target in self.outputs]
        if self.stepping:  # the scan is the `ca` job's to miss
            return bool(stages[0]) and (all(outputs) or not item.on_disk)
        frames = self.frames[self.sampler]
        if not all(stages) or (self.options.keep_frames and not item.entry(frames)):
            return False
        if not item.on_disk:  # the rest could only be made by decoding
            return True
        return all(outputs) and not frames.is_damaged(item.key)

    def feasible(self, item: WorkItem) -> WorkItem | None:
        """The item to work on. A video that has left the disk needs its scan and frames cached."""
        if item.on_disk:
            return item
        frames = None if self.stepping else item.intact(self.frames[self.sampler])
        if not frames or (self.scans and not item.entry(self.scans)):
            return None
        numbers = tuple(frames.read("index").tolist())  # for the progress bar
        return replace(item, video=replace(item.video, numbers=numbers))


def plan_job(
    cache: Cache,
    options: ExtractionOptions,
    encoder: Encoder | None,
    sampler: str,
    rate: float = 1.0,
) -> ExtractionJob:
    """Each set's settings include those of the level before it, so a change misses downstream.

    `rate` is a timeline's.
    """
    decoded = {"decoding": options.decoding(sampler).settings()}
    scanned = {**decoded, "scan": options.scan or _scan_settings(cache, options.exact)}

    def sampled(name: str) -> Json:
        return {**(scanned if name == "ca" else decoded), "sampler": name}

    features, stepping = None, None
    if encoder:
        settings = {**sampled(sampler), **encoder_settings(cache, encoder, options.exact)}
        if sampler == TIMELINE:
            stepping = Stepping(float(rate), windows=encoder.kind == "video")
            settings[TIMELINE] = stepping.settings()
        features = cache.set_for("features", f"{encoder.name}-{sampler}", settings)
    if sampler == LABELLED:  # which sees only the frames that have labels
        frames = {sampler: cache.set_for("frames", sampler, sampled(sampler))}
        return ExtractionJob(options, sampler, encoder, features, frames, None, {})

    clips = [name for name in options.samplers if name in SAMPLERS]
    frames = {name: cache.set_for("frames", name, sampled(name)) for name in clips}
    is_scanned = sampler == "ca" or (sampler == TIMELINE and "ca" in clips)
    scans = cache.set_for("scans", "ca", scanned) if is_scanned else None
    outputs = {}
    for output in options.outputs:
        if stepping or not output.timeline_only:
            settings = {**decoded, output.name: output.settings}
            outputs[cache.set_for(output.name, output.name, settings)] = output
    return ExtractionJob(options, sampler, encoder, features, frames, scans, outputs, stepping)


def _scan_settings(cache: Cache, exact: bool) -> Json:
    stored = []
    for source in cache.sets():
        with suppress(SurgError):  # damaged, which its own job reports
            stored.append(source.settings)
    return scan_settings(exact, stored)


def encoder_settings(cache: Cache, encoder: Encoder, exact: bool) -> Json:
    settings = {"encoder": encoder.settings(), "precision": "float32" if exact else "auto"}
    files = encoder.files
    if files:
        name = str(files[0])
        cache.weights.put(name, identify_files(files, cache.weights.get(name, {})))
        settings["weights"] = cache.weights[name]["content"]
    return settings
