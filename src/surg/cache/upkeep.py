"""Looking after a cache: what is there, whether it is whole, and what can go."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rich.filesize import decimal

from surg.cache.entry import DamagedEntry, Json
from surg.cache.sets import EntrySet
from surg.cache.store import LEVELS, Cache, open_cache
from surg.errors import Problem, unknown
from surg.files import leftovers, remove
from surg.progress import progress

UNUSED = "unused"


@dataclass(frozen=True)
class Listing:
    rows: list[Json]

    def to_json(self) -> list[Json]:
        return self.rows

    def __str__(self) -> str:
        lines = []
        for row in self.rows:
            title = ", ".join(row["names"]) or UNUSED
            lines.append(
                f"{row['set']}: {title}; {row['entries']} entries, {decimal(row['bytes'])}"
            )
            facts = {**row["settings"], "made with": row["machine"]}
            lines += [f"    {key}: {_words(value)}" for key, value in facts.items() if value]
        return "\n".join([*lines, f"In all: {decimal(sum(row['bytes'] for row in self.rows))}"])


@dataclass(frozen=True)
class Outcome:
    summary: str
    problems: list[Problem] = field(default_factory=list)

    def __str__(self) -> str:
        return self.summary


def list_cache(path: str | Path) -> Listing:
    """Every set, with the names that mean it, its size and its settings."""
    cache = open_cache(path)
    return Listing(
        [
            {
                "set": source.id,
                "names": [_title(record) for record in _records(cache, source).values()],
                "entries": len(source.entries()),
                "bytes": _size(source.path),
                **source.attrs,
            }
            for source in cache.sets()
        ]
    )


def verify_cache(path: str | Path) -> Outcome:
    """Check every stored byte. Damaged entries are set aside, for `extract` to rebuild."""
    cache = open_cache(path)
    videos = _videos_by_key(cache)
    sets = {source: source.entries() for source in cache.sets()}
    total = sum(map(len, sets.values()))
    problems = []
    with progress("Verifying", total, "entries") as advance:
        for source, entries in sets.items():
            causes = dict.fromkeys(source.damaged_keys(), "it was found damaged earlier")
            for key, entry in entries.items():
                try:
                    entry.verify()
                except DamagedEntry as error:
                    causes[key] = error.cause
                    source.set_aside(key, entry)
                advance(1)
            for key, cause in causes.items():
                what = f"video '{videos[key]}'" if key in videos else f"entry {key}"
                remedy = _remedy(cache, source, key in videos or source.level == "texts")
                problems.append(Problem(f"{source.id}: {what} is damaged: {cause}. {remedy}"))
    return Outcome(f"Checked {total} entries: {len(problems) or 'none'} damaged.", problems)


def collect_garbage(path: str | Path, names: Sequence[str] = (), *, yes: bool = False) -> Outcome:
    """List, and with `yes` remove, what killed commands left behind and what is named.

    A name is a feature set's, `frames` for all pixels, `clips` for those of pretraining, a set as
    `list_cache` shows it, or `unused` for what changed videos, weights and settings superseded.
    """
    cache = open_cache(path)
    sets = [source for name in names for source in _sets_named(cache, name)]
    stale = _superseded(cache) if UNUSED in names else []
    doomed = {p: _size(p) for p in [*abandoned(cache), *(s.path for s in sets), *stale]}
    lines = [f"{p.relative_to(cache.path).as_posix()}  {decimal(n)}" for p, n in doomed.items()]
    if not doomed:
        return Outcome("Nothing to remove.")
    total = decimal(sum(doomed.values()))
    if not yes:
        return Outcome("\n".join([*lines, f"Add --yes to remove these {total}."]))
    for source in sets:
        for name in _records(cache, source):
            cache.names.drop(name)
    for doomed_path in doomed:
        remove(doomed_path)
    return Outcome("\n".join([*lines, f"Removed {total}."]))


def abandoned(cache: Cache) -> list[Path]:
    """Unfinished writes whose process is gone."""
    tops = [cache.path / name for name in (*LEVELS, "videos", "footage", "names", "weights")]
    folders = [cache.path, *tops, *(source.path for source in cache.sets())]
    return [leftover for folder in folders for leftover in leftovers(folder)]


def _videos_by_key(cache: Cache) -> dict[str, str]:
    """The study's videos by their ids, and other footage by its path."""
    footage = {found["key"]: path for path, found in cache.footage.items()}
    return footage | {key: video for video, key in cache.keys.items()}


def _records(cache: Cache, source: EntrySet) -> dict[str, Json]:
    return {name: record for name, record in cache.names.items() if record["set"] == source.id}


def _title(record: Json) -> str:
    return f"{record['label']} ({record['sampler']})" if record["sampler"] else record["label"]


def _remedy(cache: Cache, source: EntrySet, in_use: bool) -> str:
    records = list(_records(cache, source).values())
    if not records or not in_use:
        return f"Nothing uses it; `surg cache gc {UNUSED} --yes` removes it."
    if source.level == "clips":
        return "`surg pretrain` rebuilds it."
    record = records[0]
    options = {"--backbone": record.get("backbone"), "--weights": record.get("weights")}
    options["--name"] = (
        record["label"] if options["--backbone"] not in (None, record["label"]) else None
    )
    options["--sampler"] = "ca" if source.level == "scans" else record["sampler"]
    words = [f"{option} {value}" for option, value in options.items() if value]
    command = " ".join(["surg extract", *words, *["--exact"] * bool(record.get("exact"))])
    return f"`{command}` rebuilds it."


def _sets_named(cache: Cache, name: str) -> list[EntrySet]:
    known: dict[str, list[EntrySet]] = {UNUSED: [], "frames": [], "clips": []}
    for source in cache.sets():
        labels = {record["label"] for record in _records(cache, source).values()} or {UNUSED}
        if source.level == "scans" and _builds_on(cache, source):
            labels = set()
        kinds = {"frames": ["frames"], "clips": ["frames", "clips"]}.get(source.level, [])
        for label in {*labels, source.id, *kinds}:
            known.setdefault(label, []).append(source)
    if name not in known:
        raise unknown("cache name", name, sorted(known))
    return known[name]


def _builds_on(cache: Cache, scans: EntrySet) -> bool:
    """Does a named feature set take its frames from these scans?"""
    features = [cache.find("features", *name).settings for name in cache.listed()]
    return any(scans.settings.items() <= settings.items() for settings in features)


def _superseded(cache: Cache) -> list[Path]:
    """Entries of no known video. A video that is absent is still known, through the index."""
    keys = _videos_by_key(cache)
    return [
        path
        for source in cache.sets()
        if source.level != "texts"
        for key, path in source.folders().items()
        if key not in keys
    ]


def _size(path: Path) -> int:
    if not path.is_dir():
        return path.stat().st_size
    return sum(
        os.stat(os.path.join(folder, name)).st_size  # noqa: PTH116, PTH118 - twice as quick
        for folder, _, names in os.walk(path)
        for name in names
    )


def _words(value: object) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key}={_words(item)}" for key, item in value.items())
    return str(value)
