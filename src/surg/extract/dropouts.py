"""Recording which damaged stretches of a video were left out, and telling the user."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from surg.cache import Cache, Entry
from surg.cache.entry import DamagedEntry, Json
from surg.cache.store import in_view
from surg.errors import Problem
from surg.extract.decode import Dropout
from surg.video import view_of


def as_attrs(dropouts: Sequence[Dropout]) -> Json:
    return {"dropouts": list(map(asdict, dropouts))} if dropouts else {}


def dropout_notice(video: str, dropouts: Sequence[Dropout]) -> list[Problem]:
    message = (
        f"{video} is damaged {Dropout.in_words(dropouts)}, which is left out. "
        "The other frames keep their times and numbers."
    )
    return [Problem(message, notice=True)] if dropouts else []


def recorded_notice(video: str, entry: Entry | None) -> list[Problem]:
    try:
        recorded = entry.attrs.get("dropouts", ()) if entry else ()
    except DamagedEntry:  # whoever reads its arrays says so
        return []
    return dropout_notice(video, [Dropout(**lost) for lost in recorded])


def dropout_notices(cache: Cache, videos: Iterable[str]) -> list[Problem]:
    """Of indexed videos that have features."""
    notices: dict[str, list[Problem]] = {video: [] for video in videos}
    for backbone, sampler in cache.listed():
        entries = cache.find("features", backbone, sampler).entries()
        for video, known in notices.items():
            key = in_view(cache.index[video], view_of(sampler))["key"]
            notices[video] = known or recorded_notice(video, entries.get(key))
    return [notice for found in notices.values() for notice in found]
