"""Looking after a cache: what is there, and whether it is whole."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from rich.filesize import decimal

from surg.cache.entry import DamagedEntry, Json
from surg.cache.sets import EntrySet
from surg.cache.store import LEVELS, RECORDS, Cache, open_cache
from surg.errors import Problem, SurgError
from surg.files import leftovers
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
                "names": [_title(record) for record in cache.names_of(source).values()],
                "entries": len(source.entries()),
                "bytes": size_of(source.path),
                **source.attrs,
            }
            for source in cache.sets()
        ]
    )


def verify_cache(path: str | Path) -> Outcome:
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
    return Outcome(f"Checked {total} entries: {len(problems) or 'none'} damaged.", problems)


def abandoned(cache: Cache) -> list[Path]:
    """Unfinished writes whose process is gone."""
    tops = [cache.path / name for name in (*LEVELS, *RECORDS)]
    folders = [cache.path, *tops, *(source.path for source in cache.sets())]
    return [leftover for folder in folders for leftover in leftovers(folder)]


def _title(record: Json) -> str:
    return f"{record['label']} ({record['sampler']})" if record["sampler"] else record["label"]


def _remedy(cache: Cache, source: EntrySet, in_use: bool) -> str:
    records = list(cache.names_of(source).values())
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
