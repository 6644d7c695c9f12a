"""One video's features as they are encoded. A long video's are saved in parts, to resume from."""

import time
from dataclasses import dataclass, field

import numpy as np

from surg.cache import DamagedEntry
from surg.cache.entry import Json
from surg.cache.sets import EntrySet
from surg.extract.job import WorkItem
from surg.files import remove

# A part is saved when it reaches either.
PART_ROWS = 256
PART_SECONDS = 30
ARRAYS = ("index", "times", "features")


@dataclass
class FeatureRows:
    """A part is an entry of the same set, under the video's key and the part's first row."""

    target: EntrySet
    item: WorkItem
    index: list[int] = field(default_factory=list)  # these two run ahead of the features
    times: list[float] = field(default_factory=list)
    features: list[np.ndarray] = field(default_factory=list)
    _parts: list[int] = field(default_factory=list)  # the first row of each
    _saved: int = 0
    _saved_at: float | None = None

    def resume(self) -> int:
        """Take in what a killed extraction saved, and give the number of those rows."""
        while part := self.target.get(self._part_key(self._saved), self.item.video.id):
            try:
                index, times, features = map(part.read, ARRAYS)
            except DamagedEntry, FileNotFoundError:  # or another command has just finished
                remove(part.path)
                break
            self.index += index.tolist()
            self.times += times.tolist()
            self.features += list(features)
            self._parts.append(self._saved)
            self._saved = len(self.features)
        return self._saved

    def due_part(self) -> range | None:
        """The rows to pass to `save_part` now, if there are enough or it has been a while."""
        rows, now = range(self._saved, len(self.features)), time.monotonic()
        self._saved_at = self._saved_at or now
        if not rows or (len(rows) < PART_ROWS and now - self._saved_at < PART_SECONDS):
            return None
        self._parts.append(rows.start)
        self._saved, self._saved_at = rows.stop, now
        return rows

    def save_part(self, rows: range) -> None:
        if self.item.is_unchanged():
            self._write(self._part_key(rows.start), slice(rows.start, rows.stop), {})

    def publish(self, attrs: Json) -> None:
        self._write(self.item.key, slice(None), attrs)
        self.drop_parts()

    def drop_parts(self) -> None:
        for start in self._parts:
            if part := self.target.get(self._part_key(start), self.item.video.id):
                remove(part.path)

    def _part_key(self, start: int) -> str:
        return f"{self.item.key}_{start}"

    def _write(self, key: str, rows: slice, attrs: Json) -> None:
        with self.target.write(key, self.item.video.id, attrs) as draft:
            draft.append(
                index=np.array(self.index[rows], np.int64),
                times=np.array(self.times[rows], np.float64),
                features=np.stack(self.features[rows]),
            )
