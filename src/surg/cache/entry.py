"""One cache entry: a Zarr group of arrays that is written once and checked on every read.

Each array is a single uncompressed chunk. Its file is then the array's own bytes, so it can be
appended to in bounded memory, checksummed, and read or mapped at the speed of the disk.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from surg.errors import SurgError
from surg.files import digest, digest_files, new_folder, write_json

Json = dict[str, Any]
HUGE_PAGE = 2**21  # bytes


class DamagedEntry(SurgError):
    """Stored bytes differ from what was written."""

    def __init__(self, what: str, cause: str) -> None:
        super().__init__(what, cause)
        self.what, self.cause = what, cause

    def __str__(self) -> str:
        return (
            f"{self.what} is damaged: {self.cause}. "
            "Run `surg cache verify`, then `surg extract` to rebuild it."
        )


def write_group(folder: Path, attributes: Json, *, beside: Path | None = None) -> None:
    group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
    write_json(folder / "zarr.json", group, beside=beside, sweep=False)


def read_group(folder: Path) -> Json:
    try:
        return json.loads((folder / "zarr.json").read_bytes())["attributes"]
    except FileNotFoundError, ValueError, KeyError, TypeError:
        raise DamagedEntry(str(folder), "its zarr.json is missing or unreadable") from None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _chunk(folder: Path, name: str, shape: list[int]) -> Path:
    """Zarr names a chunk by its position along each axis."""
    return folder.joinpath(name, "c", *("0" for _ in shape))


def _zarr_array(shape: list[int], dtype: np.dtype) -> Json:
    """What `zarr.create_array` would write, at more cost than all the rest of a small entry."""
    chunk = [max(1, size) for size in shape]
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": shape,
        "data_type": dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": dtype.type(0).item(),
        "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    }


def _buffer(size: int) -> np.ndarray:
    """A large one lies on whole huge pages, as faults on small ones cost more than the reading."""
    if size < 2 * HUGE_PAGE:
        return np.empty(size, np.uint8)
    padded = np.empty(size + 2 * HUGE_PAGE, np.uint8)
    return padded[-padded.ctypes.data % HUGE_PAGE :][:size]


@dataclass(frozen=True)
class Entry:
    path: Path

    @cached_property
    def attrs(self) -> Json:
        """What the writer recorded, with each array's shape, type and checksum under `arrays`."""
        attrs = read_group(self.path)
        if attrs.pop("checksum", None) != digest(attrs):
            raise DamagedEntry(str(self.path), "its zarr.json was altered")
        return attrs

    def shape(self, name: str) -> list[int]:
        return self.attrs["arrays"][name]["shape"]

    def read(self, name: str) -> np.ndarray:
        spec = self.attrs["arrays"][name]
        path = self._file(name)
        data = _buffer(path.stat().st_size)
        with path.open("rb") as file:
            file.readinto(data.data)
        self._expect(name, xxhash.xxh3_128_hexdigest(data.data))
        return data.view(spec["dtype"]).reshape(spec["shape"])

    def map(self, name: str) -> np.ndarray:
        """The array, checked once and left on disk: for pixels that do not fit in memory."""
        spec = self.attrs["arrays"][name]
        self._expect(name, digest_files([self._file(name)]))
        return np.memmap(self._file(name), spec["dtype"], "r", shape=tuple(spec["shape"]))

    def batches(self, name: str, rows: int) -> Iterator[np.ndarray]:
        """The array, checked at once and then read in order a few rows at a time."""
        count = len(self.map(name))
        return (self.part(name, start, min(start + rows, count)) for start in range(0, count, rows))

    def part(self, name: str, start: int, stop: int) -> np.ndarray:
        """Some rows of an array that has been checked already. No file stays open or mapped."""
        spec = self.attrs["arrays"][name]
        rows = np.empty((stop - start, *spec["shape"][1:]), spec["dtype"])
        with self._file(name).open("rb") as file:
            file.seek(start * rows[:1].nbytes)
            if file.readinto(rows.data) != rows.nbytes:
                raise self._damaged(f"the data of its '{name}' is cut")
        return rows

    def verify(self) -> None:
        for name, spec in self.attrs["arrays"].items():
            self._expect(name, digest_files([self._file(name)]))
            try:
                described = json.loads((self.path / name / "zarr.json").read_bytes())["shape"]
            except FileNotFoundError, ValueError, KeyError:
                described = None
            if described != spec["shape"]:
                raise self._damaged(f"the description of its '{name}' is lost or altered")

    def _file(self, name: str) -> Path:
        path = _chunk(self.path, name, self.attrs["arrays"][name]["shape"])
        if not path.is_file():
            raise self._damaged(f"the data of its '{name}' is lost")
        return path

    def _expect(self, name: str, checksum: str) -> None:
        if checksum != self.attrs["arrays"][name]["checksum"]:
            raise self._damaged(f"the data of its '{name}' is cut or altered")

    def _damaged(self, cause: str) -> DamagedEntry:
        video = self.attrs.get("video")
        what = f"{self.path}, of video '{video}'," if video else str(self.path)
        return DamagedEntry(what, cause)


@dataclass
class Draft:
    """An entry being built. Add to `attrs` at any time before it is published."""

    path: Path
    attrs: Json
    arrays: Json = field(default_factory=dict)
    _checksums: dict[str, xxhash.xxh3_128] = field(default_factory=dict)

    def append(self, **arrays: np.ndarray) -> None:
        """Extend each named array along its first axis."""
        for name, rows in arrays.items():
            empty = {"shape": [0, *rows.shape[1:]], "dtype": rows.dtype.newbyteorder("<").str}
            spec = self.arrays.setdefault(name, empty)
            data = np.ascontiguousarray(rows, spec["dtype"]).reshape(-1).view(np.uint8).data
            chunk = _chunk(self.path, name, spec["shape"])
            chunk.parent.mkdir(parents=True, exist_ok=True)
            with chunk.open("ab") as file:
                file.write(data)
            self._checksums.setdefault(name, xxhash.xxh3_128()).update(data)
            spec["checksum"] = self._checksums[name].hexdigest()
            spec["shape"][0] += len(rows)

    def _describe(self) -> None:
        for name, spec in self.arrays.items():
            described = json.dumps(_zarr_array(spec["shape"], np.dtype(spec["dtype"])), indent=1)
            (self.path / name / "zarr.json").write_text(described, encoding="utf-8")
        attrs = json.loads(json.dumps({"created": now(), **self.attrs, "arrays": self.arrays}))
        write_group(self.path, {**attrs, "checksum": digest(attrs)})


@contextmanager
def new_entry(path: Path, attrs: Json) -> Iterator[Draft]:
    with new_folder(path, sweep=False) as folder:
        draft = Draft(folder, dict(attrs))
        yield draft
        draft._describe()
