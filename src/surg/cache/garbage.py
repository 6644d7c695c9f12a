"""`surg cache gc`: what can go, and never what a running command may need."""

from collections.abc import Sequence
from pathlib import Path

from rich.filesize import decimal

from surg.cache.sets import EntrySet
from surg.cache.store import Cache, open_cache
from surg.cache.upkeep import UNUSED, Outcome, abandoned, size_of
from surg.errors import SurgError, unknown
from surg.files import drafts, leftovers, remove


def collect_garbage(path: str | Path, names: Sequence[str] = (), *, yes: bool = False) -> Outcome:
    """List, and with `yes` remove, what killed commands left behind and what is named.

    A name is a feature set's, `frames` for all pixels, `clips` for those of pretraining, a set as
    `list_cache` shows it, or `unused` for what changed videos, weights and settings superseded.
    """
    cache = open_cache(path)
    named = {source.id: source for name in names for source in _sets_named(cache, name)}
    sets = [source for source in named.values() if not _has_other_name(cache, source, names)]
    stale = _superseded(cache) if UNUSED in names else []
    stale = [entry for entry in stale if all(entry.parent != source.path for source in sets)]
    labels = [
        name
        for source in named.values()
        for name, record in cache.names_of(source).items()
        if source in sets or record["label"] in names
    ]
    doomed = {p: size_of(p) for p in [*abandoned(cache), *(s.path for s in sets), *stale]}
    lines = [f"{p.relative_to(cache.path).as_posix()}  {decimal(n)}" for p, n in doomed.items()]
    lines += [f"Only a name of {s.id}, which has others" for s in named.values() if s not in sets]
    if not lines:
        return Outcome("Nothing to remove.")
    total = decimal(sum(doomed.values()))
    if not yes:
        return Outcome("\n".join([*lines, f"Add --yes to remove these {total}."]))
    if named or stale:
        _require_idle([cache.path, *(source.path for source in sets)])
    for name in labels:
        cache.names.drop(name)
    for doomed_path in doomed:
        remove(doomed_path)
    return Outcome("\n".join([*lines, f"Removed {total}."]))


def _require_idle(folders: list[Path]) -> None:
    """A set has no name until its first video is done, and looks unused until then."""
    for folder in folders:
        if running := sorted({*drafts(folder)} - {*leftovers(folder)}):
            raise SurgError(
                "Another command is writing to this cache, so nothing was removed. Wait for it, "
                f"or if it ran on another machine and has ended, delete {running[0]}."
            )


def _labels(cache: Cache, source: EntrySet) -> set[str]:
    return {record["label"] for record in cache.names_of(source).values()}


def _has_other_name(cache: Cache, source: EntrySet, names: Sequence[str]) -> bool:
    """`extract --name` can give one set several names."""
    by_label = source.level in ("features", "texts") and source.id not in names
    return by_label and not _labels(cache, source) <= {*names}


def _sets_named(cache: Cache, name: str) -> list[EntrySet]:
    known: dict[str, list[EntrySet]] = {UNUSED: [], "frames": [], "clips": []}
    for source in cache.sets():
        kinds = {"frames": ["frames"], "clips": ["frames", "clips"]}.get(source.level, [])
        for label in {*(_labels(cache, source) or {UNUSED}), source.id, *kinds}:
            known.setdefault(label, []).append(source)
    if name not in known:
        raise unknown("cache name", name, sorted(known))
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
