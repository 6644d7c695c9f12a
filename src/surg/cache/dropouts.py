"""What the cache records of the damaged stretches that were left out of videos."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from surg.cache.entry import DamagedEntry, Entry, Json
from surg.cache.store import Cache, in_view
from surg.video import Dropout, view_of


def as_attrs(dropouts: Sequence[Dropout]) -> Json:
    return {"dropouts": list(map(asdict, dropouts))} if dropouts else {}


def dropouts_of(entry: Entry | None) -> list[Dropout]:
    try:
        return [Dropout(**lost) for lost in entry.attrs.get("dropouts", ())] if entry else []
    except DamagedEntry:  # whoever reads its arrays says so
        return []


def cached_dropouts(cache: Cache, videos: Iterable[str]) -> dict[str, list[Dropout]]:
    """By video, of those with any. Samplers decode different frames, so each may meet others."""
    found: dict[str, set[Dropout]] = {video: set() for video in videos if video in cache.index}
    for backbone, sampler in cache.listed():
        entries = cache.find("features", backbone, sampler).entries()
        for video, dropouts in found.items():
            key = in_view(cache.index[video], view_of(sampler))["key"]
            dropouts.update(dropouts_of(entries.get(key)))
    return {video: sorted(dropouts) for video, dropouts in found.items() if dropouts}
