"""Looking after a cache: what is there, and whether it is whole."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from rich.filesize import decimal

from surg.cache.entry import DamagedEntry, Json
from surg.cache.sets import EntrySet
from surg.cache.store import Cache, name_title, open_cache
from surg.errors import Problem, Result, SurgError
from surg.files import leftovers, signposted
from surg.progress import progress
from surg.video import TIMELINE

UNUSED = "unused"


@dataclass(frozen=True)
class CacheListing:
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
class UpkeepResult(Result):
    summary: str
    problems: list[Problem] = field(default_factory=list)

    def text(self) -> str:
        return self.summary


def list_cache(path: str | Path) -> CacheListing:
    """Every set, with the names that mean it, its size and its settings."""
    cache = open_cache(path)
    rows = []
    for source in cache.sets():
        records = cache.names_of(source).values()
        rows.append(
            {
                "set": source.id,
                "names": [name_title(record["label"], record["sampler"]) for record in records],
                "entries": len(source.entries()),
                "bytes": size_of(source.path),
                **source.attrs,
            }
        )
    return CacheListing(rows)


def verify_cache(path: str | Path) -> UpkeepResult:
    """Check every stored byte. Damaged entries are set aside, for `extract` to rebuild."""
    cache = open_cache(path)
    videos = cache.videos_by_key()
    sets = {source: source.entries() for source in cache.sets()}
    total = sum(map(len, sets.values()))
    problems = []
    with progress("Verifying", total, "entries") as advance:
        for source, entries in sets.items():
            try:
                source.attrs  # noqa: B018 - reading them is the check
            except SurgError as error:
                problems.append(Problem(str(error)))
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
    return UpkeepResult(f"Checked {total} entries: {len(problems) or 'none'} damaged.", problems)


def abandoned(cache: Cache) -> list[Path]:
    """Unfinished writes whose process is gone. Those of exports come before the signs to them."""
    levels = [path for path in sorted(cache.path.glob("[!.]*")) if path.is_dir()]
    outside = {place.resolve() for place in [cache.path.parent, *signposted(cache.path)]}
    folders = [*sorted(outside), cache.path, *levels, *(source.path for source in cache.sets())]
    return [leftover for folder in folders for leftover in leftovers(folder)]


def _remedy(cache: Cache, source: EntrySet, in_use: bool) -> str:
    records = list(cache.names_of(source).values())
    if not records or not in_use:
        return f"Nothing uses it; `surg cache gc {UNUSED} --yes` removes it."
    if source.level == "clips":
        return "`surg pretrain` rebuilds it."
    record = records[0]
    if record.get("added"):
        return "Give those features to `add_features` again."
    backbone = record.get("backbone")
    options = {
        "--backbone": backbone,
        "--weights": record.get("weights"),
        "--name": record["label"] if backbone and backbone != record["label"] else None,
        "--sampler": "ca" if source.level == "scans" else record["sampler"],
        "--rate": source.settings.get(TIMELINE, {}).get("rate"),
    }
    words = ["surg extract", *(f"{option} {value}" for option, value in options.items() if value)]
    if record.get("exact"):
        words.append("--exact")
    return f"`{' '.join(words)}` rebuilds it."


def size_of(path: Path) -> int:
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
