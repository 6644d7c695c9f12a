"""A cache folder: its sets, the names that point at them, and the identity of each video."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from surg.cache.entry import DamagedEntry, Entry, Json, read_group, write_group
from surg.cache.levels import RECIPE_CHOICES, levels_with, outputs_in
from surg.cache.sets import EntrySet, Records, children
from surg.errors import SurgError
from surg.files import digest, digest_files, slug
from surg.video import LABELLED, SAMPLERS, TIMELINE, WHOLE, Video, view_of

FORMAT = 1
VIEWS = (WHOLE, LABELLED)

Views = Mapping[str, Mapping[str, Video]]  # see `Study.views`


class Arrays(Mapping[str, np.ndarray]):
    """One array of each video's entry in a set, by video id, read on demand."""

    def __init__(self, source: EntrySet, keys: Mapping[str, str], array: str) -> None:
        self.set = source
        self._array = array
        stored = source.entries()
        self.entries: dict[str, Entry] = {
            video: stored[key] for video, key in keys.items() if key in stored
        }

    def fingerprint(self, videos: Iterable[str]) -> str:
        """Changes whenever the stored values of one of `videos` do."""
        present = sorted(self.entries.keys() & set(videos))
        return digest({video: self.entries[video].attrs["arrays"] for video in present})

    def __getitem__(self, video: str) -> np.ndarray:
        return self.entries[video].read(self._array)

    def __contains__(self, video: object) -> bool:
        return video in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)


class Cache:
    """See `open_cache`."""

    def __init__(
        self, path: Path, videos: Iterable[Video] = (), views: Views | None = None
    ) -> None:
        self.path = path
        self.weights = Records(path / "weights")  # local weight files -> their checksum
        self.index = Records(path / "videos")  # video id -> what it was when last extracted
        self.footage = Records(path / "footage")  # a video's path -> what pretraining found there
        self.names = Records(path / "names")  # "level/name/sampler" -> the set that it means now
        self.relabelled: set[str] = set()  # absent videos whose labelled frames are now others
        self._on_disk = {video.id: video for video in videos}
        self._views = views or {}
        self._keys: dict[str, dict[str, str]] = {}  # by view
        try:
            if (path / "zarr.json").exists():
                require_format(path, read_group(path).get("format", 0))
        except DamagedEntry:
            raise SurgError(
                f"{path / 'zarr.json'} is damaged. Delete that file, and `surg extract` writes it "
                "again. The features are not lost."
            ) from None

    def features(self, backbone: str, sampler: str | None = None) -> Arrays:
        """Video id -> float32 (tokens, width), or a row for each step or labelled frame."""
        return self._arrays("features", backbone, sampler, "features")

    def frames(self, sampler: str | None = None) -> Arrays:
        """Video id -> uint8 RGB (frames, 224, 224, 3)."""
        return self._arrays("frames", "frames", sampler, "pixels")

    def scans(self) -> Arrays:
        """Video id -> the indices of its CA-Frame pool."""
        return self._arrays("scans", "scan", None, "pool")

    def output(self, name: str) -> Arrays:
        """Video id -> the main array of something measured while decoding, such as "motion"."""
        return self._arrays(name, name, None, name)

    def _arrays(self, level: str, label: str, sampler: str | None, array: str) -> Arrays:
        record = self.named(level, label, sampler)
        keys = self.keys_of(view_of(record["sampler"]))
        return Arrays(EntrySet(self.path / record["set"]), keys, array)

    def texts(self, encoder: str, texts: Sequence[str]) -> np.ndarray:
        """The float32 (len(texts), width) embeddings of comments or prompts."""
        vectors = text_vectors(self.find("texts", encoder))
        if missing := [text for text in texts if digest(text) not in vectors]:
            raise SurgError(
                f"{len(missing)} comments or prompts are new or reworded, such as "
                f"{missing[0][:60]!r}. Run `surg extract` to encode them."
            )
        return np.stack([vectors[digest(text)] for text in texts])

    def listed(self, level: str = "features") -> list[tuple[str, str | None]]:
        """The name and sampler of everything cached at one level."""
        return [
            (record["label"], record["sampler"])
            for record in self.names.values()
            # A set's folder may have been deleted by hand.
            if record["level"] == level and (self.path / record["set"]).exists()
        ]

    def is_added(self, label: str | None, sampler: str | None) -> bool:
        """Were these features made elsewhere, so that surg cannot make them of a new video?"""
        return self.names.get(f"features/{label}/{sampler}", {}).get("added", False)

    def clip_features(self) -> list[tuple[str, str | None]]:
        """Those of `listed` that are of 16 frames a video, which skill heads read."""
        return [(label, sampler) for label, sampler in self.listed() if sampler in SAMPLERS]

    def timeline_rates(self) -> dict[str, float]:
        """The steps a second of each backbone's timelines."""
        return {
            label: self.find("features", label, sampler).settings[TIMELINE]["rate"]
            for label, sampler in self.listed()
            if sampler == TIMELINE
        }

    def views_in_use(self) -> set[str]:
        records = self.names.values()
        return {view_of(record["sampler"]) for record in records if record["sampler"]}

    def names_of(self, source: EntrySet) -> dict[str, Json]:
        return {name: record for name, record in self.names.items() if record["set"] == source.id}

    def videos_by_key(self) -> dict[str, str]:
        """The study's videos by their ids, and other footage by its path."""
        footage = {found["key"]: path for path, found in self.footage.items()}
        keys = [self.keys, *map(self.keys_of, VIEWS)]
        return footage | {key: video for of_view in keys for video, key in of_view.items()}

    def named(self, level: str, label: str, sampler: str | None = None) -> Json:
        """The record of a name: its `set`, and how `extract` was asked to make it."""
        cached = self.listed(level)
        samplers = [cached_sampler for name, cached_sampler in cached if name == label]
        if sampler is not None:
            samplers = [sampler] if sampler in samplers else []
        elif len(samplers) > 1 and TIMELINE in samplers:  # beside others, it has to be named
            samplers.remove(TIMELINE)
        if len(samplers) > 1:
            raise SurgError(f"'{label}' is cached for the samplers {samplers}. Name one of them.")
        if not samplers:
            wanted = f"{label} with the {sampler} sampler" if sampler else label
            message = f"{self.path} holds no {level} for {wanted}. Run `surg extract` first."
            if cached:
                message += f" It holds: {', '.join(name_title(*name) for name in cached)}."
            raise SurgError(message)
        return self.names[f"{level}/{label}/{samplers[0] or ''}"]

    def find(self, level: str, label: str, sampler: str | None = None) -> EntrySet:
        return EntrySet(self.path / self.named(level, label, sampler)["set"])

    def recipe(
        self, label: str, sampler: str | None = None, outputs: Container[str] | None = None
    ) -> Json:
        """How a feature set was made: all that is needed to treat a new video the same way.

        It covers the `outputs` that are named, or else all that are cached.
        """
        record = self.named("features", label, sampler)
        features = self.find("features", label, sampler)
        made = {"features": features}
        for output in outputs_in(self.path):
            if self.listed(output) and (outputs is None or output in outputs):
                made[output] = self.find(output, output)
        if ("gpt2", None) in self.listed("texts"):
            made["texts"] = self.find("texts", "gpt2")
        if "scan" in features.settings:
            scanned = {key: features.settings[key] for key in ("decoding", "scan")}
            made["scans"] = self.set_for("scans", "ca", scanned)
        recipe = {choice: record[choice] for choice in RECIPE_CHOICES}
        for level, source in made.items():
            recipe[level] = {key: source.attrs[key] for key in ("settings", "machine")}
        return recipe

    def sets(self) -> list[EntrySet]:
        folders = [self.path / level for level in levels_with(outputs_in(self.path))]
        return [EntrySet(folder / name) for folder in folders for name in children(folder)]

    @cached_property
    def identities(self) -> dict[str, Json]:
        """Video id -> its `content` checksum and entry `key`. Files on disk overrule the index."""
        identities = dict(self.index)
        for name, video in self._on_disk.items():
            now, then = self.identify(video), identities.get(name, {})
            identities[name] = then | now if then.get("key") == now["key"] else now
        return identities

    @cached_property
    def keys(self) -> dict[str, str]:
        return {video: identity["key"] for video, identity in sorted(self.identities.items())}

    def on_disk(self, view: str) -> Mapping[str, Video]:
        """The videos that it was opened with. Without views, each is taken as it is."""
        return self._views.get(view, self._on_disk)

    def keys_of(self, view: str) -> dict[str, str]:
        """Video id -> the key of its entries in the sets of one view."""
        if view not in self._keys:
            keys = {video: in_view(known, view)["key"] for video, known in self.identities.items()}
            for name, video in self.on_disk(view).items():
                if video != self._on_disk.get(name):
                    keys[name] = self.identify(video, self.identities.get(name))["key"]
            outdated = self.relabelled if view == LABELLED else ()
            self._keys[view] = {v: key for v, key in sorted(keys.items()) if v not in outdated}
        return self._keys[view]

    def identify_views(self, name: str, views: Iterable[str]) -> Json:
        """The index's record of a video on disk, with each of `views` that has another key."""
        record = self.identify(self._on_disk.get(name) or self.on_disk(WHOLE)[name])
        for view in sorted(views):
            if video := self.on_disk(view).get(name):
                identity = self.identify(video, record)
                if identity["key"] != record["key"]:
                    record[view] = identity
        return record

    def identify(self, video: Video, known: Json | None = None) -> Json:
        """What `video` is now. Its files are read only if they were touched since last time."""
        records = [known or {}, self.index.get(video.id, {})]
        files = identify_files(video.files, *(in_view(r, view) for r in records for view in VIEWS))
        view = [video.fps, video.numbers, video.rate, video.crop, video.trim]
        view += [video.stream_fps] if video.stream_fps else []  # other videos keep their keys
        return {
            **files,
            "key": digest([files["content"], *view]),
            "numbers": digest(video.numbers),
            **video.joined(),
        }

    def create(self) -> None:
        if not (self.path / "zarr.json").exists():
            write_group(self.path, {"format": FORMAT, "made_by": "surg"})

    def set_for(self, level: str, label: str, settings: Json) -> EntrySet:
        """Where entries made with `settings` belong. The set need not exist yet."""
        return EntrySet(self.path / level / f"{slug(label)}-{digest([FORMAT, settings])}", settings)

    def name(self, target: EntrySet, label: str, sampler: str | None = None, **how: object) -> None:
        """Make `label` and `sampler` mean `target` from now on."""
        level = target.level
        record = {"level": level, "label": label, "sampler": sampler, "set": target.id, **how}
        self.names.put(f"{level}/{label}/{sampler or ''}", record)


def in_view(record: Json, view: str) -> Json:
    """A record of the index describes one view of a video, and holds the other if that differs."""
    return record.get(view, record)


def name_title(label: str, sampler: str | None) -> str:
    return f"{label} ({sampler})" if sampler else label


def require_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise SurgError(
            f"{path} has cache format {found}; this surg reads up to {FORMAT}. Upgrade surg."
        )


def file_stamp(paths: Iterable[Path]) -> str:
    """Changes when a file does. The change time catches edits that restore size and date."""
    stats = (path.stat() for path in paths)
    return digest([(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats])


def identify_files(paths: Sequence[Path], *known: Json) -> Json:
    stamp = file_stamp(paths)
    content = next((record["content"] for record in known if record.get("stamp") == stamp), None)
    return {"content": content or digest_files(paths), "stamp": stamp}


def text_vectors(source: EntrySet) -> dict[str, np.ndarray]:
    """Every embedding in a set of texts, by the digest of its text."""
    vectors: dict[str, np.ndarray] = {}
    for entry in source.entries().values():
        vectors.update(zip(entry.attrs["texts"], entry.read("features"), strict=True))
    return vectors


def open_cache(path: str | Path, videos: Iterable[Video] = ()) -> Cache:
    """Open a study's `cache` folder for reading; this needs no videos, weights or torch.

    Given the study's `videos`, entries of files that have changed since extraction are left out.
    """
    path = Path(path)
    if not (path / "zarr.json").exists():
        raise SurgError(f"There is no cache at {path}. Run `surg extract` in the study first.")
    return Cache(path, videos)
