"""`surg cache gc`: what can go, and never what a running command may need."""

from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from surg.cache.levels import PLAYABLE
from surg.cache.sets import EntrySet
from surg.cache.store import Cache, open_cache
from surg.cache.upkeep import UNUSED, UpkeepResult, abandoned, size_of
from surg.errors import SurgError, require_known, some
from surg.files import drafts, leftovers, remove, signposted


def collect_garbage(
    path: str | Path, names: Sequence[str] = (), *, yes: bool = False
) -> UpkeepResult:
    """List, and with `yes` remove, what killed commands left behind and what is named.

    A name is a feature set's or an output's, `frames` for all pixels, `clips` for those of
    pretraining, a set as `list_cache` shows it, or `unused` for what changed videos, weights and
    settings superseded.
    """
    cache = open_cache(path)
    named = {source.id: source for name in names for source in _sets_named(cache, name)}
    spared = [source for source in named.values() if _has_other_name(cache, source, names)]
    doomed_sets = [source for source in named.values() if source not in spared]
    set_folders = [source.path for source in doomed_sets]
    superseded = _superseded(cache) if UNUSED in names else []
    superseded = [entry for entry in superseded if entry.parent not in set_folders]
    copies = list(cache.path.glob(PLAYABLE)) if "frames" in names else []
    everything = [*abandoned(cache), *set_folders, *superseded, *copies]
    sizes = {doomed: size_of(doomed) for doomed in everything}

    lines = [f"{_title(cache, doomed)}  {decimal(size)}" for doomed, size in sizes.items()]
    lines += [f"Only a name of {source.id}, which has others" for source in spared]
    if not lines:
        return UpkeepResult("Nothing to remove.")
    total = decimal(sum(sizes.values()))
    if not yes:
        return UpkeepResult("\n".join([*lines, f"Add --yes to remove these {total}."]))

    if named or superseded or copies:
        _require_idle([*signposted(cache.path), cache.path, *set_folders, *copies])
    for source in named.values():
        for name, record in cache.names_of(source).items():
            if source in doomed_sets or record["label"] in names:
                cache.names.drop(name)
    for doomed in sizes:
        remove(doomed)
    return UpkeepResult("\n".join([*lines, f"Removed {total}."]))


def _title(cache: Cache, path: Path) -> str:
    is_inside = path.is_relative_to(cache.path)
    return path.relative_to(cache.path).as_posix() if is_inside else str(path)


def _require_idle(folders: list[Path]) -> None:
    """A set has no name until its first video is done, and looks unused until then."""
    running = [str(path) for folder in folders for path in {*drafts(folder)} - {*leftovers(folder)}]
    if running:
        raise SurgError(
            "Another command is writing to this cache or exporting it, so nothing was removed. "
            "Wait for it, or if it ran on another machine or in a container and has ended, "
            f"delete {some(running)}."
        )


def _labels(cache: Cache, source: EntrySet) -> set[str]:
    return {record["label"] for record in cache.names_of(source).values()}


def _has_other_name(cache: Cache, source: EntrySet, names: Sequence[str]) -> bool:
    """`extract --name` can give one set several names."""
    by_label = source.level in ("features", "texts") and source.id not in names
    return by_label and not _labels(cache, source).issubset(names)


def _sets_named(cache: Cache, name: str) -> list[EntrySet]:
    known: dict[str, list[EntrySet]] = {UNUSED: [], "frames": [], "clips": []}
    for source in cache.sets():
        aliases = _labels(cache, source) or {UNUSED}
        aliases.add(source.id)
        if source.level in ("frames", "clips"):  # both hold pixels
            aliases.update(["frames", source.level])
        for alias in aliases:
            known.setdefault(alias, []).append(source)
    require_known("cache name", [name], sorted(known))
    return [
        source for source in known[name] if name == source.id or not _is_built_on(cache, source)
    ]


def _is_built_on(cache: Cache, source: EntrySet) -> bool:
    """Is it a set of scans from which a named feature set takes its frames?"""
    return source.level == "scans" and any(
        source.settings.items() <= cache.find("features", *name).settings.items()
        for name in cache.listed()
    )


def _superseded(cache: Cache) -> list[Path]:
    """Entries of no known video. A video that is absent is still known, through the index."""
    keys = cache.videos_by_key()
    return [
        path
        for source in cache.sets()
        if source.level != "texts"
        for key, path in source.folders().items()
        if key not in keys
    ]
