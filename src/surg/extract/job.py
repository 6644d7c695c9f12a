"""What one pass of the pipeline makes, and where in the cache each part belongs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from surg.cache import Cache, DamagedEntry, Entry
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.cache.store import file_stamp, identify_files
from surg.errors import SurgError
from surg.extract import motion
from surg.extract.encoders import Encoder
from surg.extract.scan import scan_settings
from surg.progress import log
from surg.video import LABELLED, Decoding, Video


@dataclass(frozen=True)
class Item:
    """A video with the identity that it had when the work was planned."""

    video: Video  # without files if only the cache still has it
    key: str
    stamp: str

    @classmethod
    def absent(cls, video: str, key: str) -> "Item":
        return cls(Video(video, ()), key, file_stamp(()))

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
class Options:
    """The choices that all jobs of one command share."""

    samplers: Sequence[str]
    decoder: str
    exact: bool = False
    device: str = "auto"
    keep_frames: bool = False

    @property
    def decoding(self) -> Decoding:
        # Each paper has its own resize.
        return Decoding(self.decoder, "bicubic" if LABELLED in self.samplers else "bilinear")


@dataclass(frozen=True)
class Job:
    """One encoder on one sampler's frames. Without an encoder, only the frames are made."""

    options: Options
    sampler: str
    encoder: Encoder | None
    features: EntrySet | None
    frames: dict[str, EntrySet]  # of every sampler, so that one decoding serves them all
    scans: EntrySet | None
    motion: EntrySet | None

    @property
    def small_sets(self) -> list[EntrySet]:
        """The results that hold no pixels, and so are quick to check on every run."""
        return [source for source in (self.features, self.scans, self.motion) if source]

    def is_done(self, item: Item) -> bool:
        frames = self.frames[self.sampler]
        # A list, so that every damaged entry is set aside.
        intact = [item.intact(source) for source in self.small_sets]
        if self.options.keep_frames and not item.entry(frames):
            return False
        return all(intact) and not (item.video.files and frames.is_damaged(item.key))

    def feasible(self, item: Item) -> Item | None:
        """The item to work on. A video that has left the disk needs all but its features cached."""
        if item.video.files:
            return item
        earlier = [source for source in (self.scans, self.motion) if source]
        frames = item.intact(self.frames[self.sampler])
        if not frames or not all(map(item.entry, earlier)):
            return None
        numbers = tuple(frames.read("index").tolist())  # for the progress bar
        return replace(item, video=replace(item.video, numbers=numbers))


def plan_job(cache: Cache, options: Options, encoder: Encoder | None, sampler: str) -> Job:
    """Each set's settings include those of the level before it, so a change misses downstream."""
    decoded = {"decoding": options.decoding.settings()}
    scanned = {**decoded, "scan": scan_settings(options.exact)}
    sampled = {
        name: {**(scanned if name == "ca" else decoded), "sampler": name}
        for name in options.samplers
    }
    features = None
    if encoder:
        settings = {**sampled[sampler], **encoder_settings(cache, encoder, options.exact)}
        features = cache.set_for("features", f"{encoder.name}-{sampler}", settings)
    moving = {**decoded, "motion": motion.SETTINGS}
    return Job(
        options,
        sampler,
        encoder,
        features,
        frames={name: cache.set_for("frames", name, own) for name, own in sampled.items()},
        scans=cache.set_for("scans", "ca", scanned) if sampler == "ca" else None,
        motion=cache.set_for("motion", "motion", moving) if sampler != LABELLED else None,
    )


def encoder_settings(cache: Cache, encoder: Encoder, exact: bool) -> Json:
    settings = {"encoder": encoder.settings(), "precision": "float32" if exact else "auto"}
    if files := list(encoder.files):
        name = str(files[0])
        cache.weights.put(name, identify_files(files, cache.weights.get(name, {})))
        settings["weights"] = cache.weights[name]["content"]
    return settings
