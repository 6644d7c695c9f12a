"""The Zarr cache: keys, entries, readers and upkeep. docs/cache.md gives the format."""

from surg.cache.entry import DamagedEntry, Entry
from surg.cache.store import Arrays, Cache, open_cache

__all__ = ["Arrays", "Cache", "DamagedEntry", "Entry", "open_cache"]
