"""The cache's two containers: sets of entries made the same way, and small named records."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from surg.cache.entry import (
    DamagedEntry,
    Draft,
    Entry,
    Json,
    new_entry,
    now,
    read_group,
    write_group,
)
from surg.errors import SurgError
from surg.files import digest, new_folder, remove, rename, slug

DAMAGED = ".damaged"
_PUBLISHED = re.compile(r"[\w-]+-\w+")


def ensure_group(folder: Path, attributes: Json) -> None:
    """Create a Zarr group unless it exists. Of two processes, the first one's attributes stay."""
    if not folder.exists():
        with new_folder(folder, sweep=False) as draft:
            write_group(draft, attributes)


def children(folder: Path) -> list[str]:
    """The published groups in `folder`: no drafts, nor what a NAS or a sync program adds."""
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 - much the quickest
    return sorted(filter(_PUBLISHED.fullmatch, names))


class EntrySet:
    """Entries made with the same settings, by the key of their input."""

    def __init__(self, path: Path, settings: Json | None = None) -> None:
        self.path = path
        self._settings = settings

    def __reduce__(self) -> tuple[type, tuple[Path, Json | None]]:
        return EntrySet, (self.path, self._settings)  # a worker lists the folder for itself

    @property
    def id(self) -> str:
        return f"{self.level}/{self.path.name}"

    @property
    def level(self) -> str:
        return self.path.parent.name

    @property
    def settings(self) -> Json:
        return self._settings or self.attrs["settings"]

    @cached_property
    def attrs(self) -> Json:
        """`settings`, which name the set, and `machine`: what its first writer chose by itself."""
        try:
            return read_group(self.path)
        except DamagedEntry:
            raise SurgError(
                f"{self.path} is damaged: the record of how it was made is lost. "
                f"Run `surg cache gc {self.id} --yes`, then `surg extract` to rebuild it."
            ) from None

    def create(self, machine: Json) -> None:
        ensure_group(self.path.parent, {})
        ensure_group(self.path, {"settings": self.settings, "machine": machine, "created": now()})

    @cached_property
    def _folders(self) -> dict[str, str]:
        return {name.rpartition("-")[2]: name for name in children(self.path)}

    def entries(self) -> dict[str, Entry]:
        return {key: Entry(self.path / name) for key, name in self._folders.items()}

    def get(self, key: str, label: str) -> Entry | None:
        """The entry for `key`. With its label it is found even if published since the listing."""
        path = self._entry_path(key, label)
        return Entry(path) if path.exists() else None

    @contextmanager
    def write(self, key: str, label: str, attrs: Json) -> Iterator[Draft]:
        """Build an entry aside and publish it. `label` only makes its folder readable."""
        self.create({})
        path = self._entry_path(key, label)
        with new_entry(path, attrs) as draft:
            yield draft
        self._folders[key] = path.name
        self.unmark(key)

    def set_aside(self, key: str, entry: Entry) -> None:
        """Hide a damaged entry from readers, and mark it for rebuilding."""
        self.unmark(key)
        with suppress(FileNotFoundError):  # another process was quicker
            rename(entry.path, self._mark(key))
        self._folders.pop(key, None)

    def unmark(self, key: str) -> None:
        remove(self._mark(key))

    def is_damaged(self, key: str) -> bool:
        return self._mark(key).exists()

    def folders(self) -> dict[str, Path]:
        """Where each key's bytes are, whole or damaged."""
        marks = {key: self._mark(key) for key in self.damaged_keys()}
        return marks | {key: entry.path for key, entry in self.entries().items()}

    def damaged_keys(self) -> list[str]:
        return sorted(path.stem for path in self.path.glob(f"[!.]*{DAMAGED}"))

    def _entry_path(self, key: str, label: str) -> Path:
        return self.path / self._folders.get(key, f"{slug(label)}-{key}")

    def _mark(self, key: str) -> Path:
        return self.path / (key + DAMAGED)


class Records(Mapping[str, Json]):
    """Small facts by name. Each is its own file, so that concurrent writers lose nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def _records(self) -> dict[str, Json]:
        records = {}
        for child in children(self.path):
            with suppress(DamagedEntry):  # the next `extract` writes it again
                record = read_group(self.path / child)
                records[record.pop("name")] = record
        return dict(sorted(records.items()))

    def put(self, name: str, record: Json) -> None:
        if self._records.get(name) != record:
            ensure_group(self.path, {})
            folder = self._folder(name)  # drafts lie beside it, where one listing finds them all
            write_group(folder, {"name": name, **record}, beside=folder)
            self._records[name] = record

    def drop(self, name: str) -> None:
        remove(self._folder(name))
        self._records.pop(name, None)

    def _folder(self, name: str) -> Path:
        return self.path / f"{slug(name)}-{digest(name)}"

    def __getitem__(self, name: str) -> Json:
        return self._records[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._records)

    def __len__(self) -> int:
        return len(self._records)
