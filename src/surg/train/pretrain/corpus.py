"""The cached clips that one pretraining uses, and which of them it trains on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from surg.cache import Cache, Entry
from surg.cache.entry import Json
from surg.errors import Problem, SurgError, raise_errors
from surg.files import digest
from surg.loop.processes import Processes
from surg.study.model import Study
from surg.study.settings.pretrain import PretrainRecipe
from surg.train.pretrain.clips import cache_clips, count_clips
from surg.train.pretrain.footage import find_sources
from surg.video import Decoding

MEASURED = 64  # held-out clips, at most


@dataclass(frozen=True)
class ClipTable:
    """Every cached clip is a row, video after video."""

    entries: Sequence[Entry]
    left_out: Sequence[bool]  # of each video
    trained_videos: dict[str, str]  # the id and checksum of each that is not left out

    @cached_property
    def fingerprint(self) -> str:
        return digest([[entry.attrs["arrays"] for entry in self.entries], self.left_out])

    @cached_property
    def counts(self) -> np.ndarray:
        return np.array([count_clips(entry) for entry in self.entries])

    @cached_property
    def ends(self) -> np.ndarray:
        return self.counts.cumsum()

    @cached_property
    def held_out(self) -> np.ndarray:
        """Clips of the videos that are left out, or else the last clips of videos with several."""
        if any(self.left_out):
            rows = np.flatnonzero(np.repeat(self.left_out, self.counts))
        else:
            tenths = np.ceil(self.counts / 10).astype(int)
            starts = self.ends - np.minimum(tenths, self.counts - 1)
            rows = np.concatenate(list(map(np.arange, starts, self.ends, strict=True)))
        return rows[np.linspace(0, len(rows) - 1, min(len(rows), MEASURED)).astype(int)]

    @cached_property
    def train(self) -> np.ndarray:
        is_left_out = np.repeat(self.left_out, self.counts)
        return np.setdiff1d(np.flatnonzero(~is_left_out), self.held_out)

    def locate(self, row: int) -> tuple[Entry, int]:
        """A row's video, and the clip's number in it."""
        video = int(self.ends.searchsorted(row, "right"))
        start = self.ends[video] - self.counts[video]
        return self.entries[video], row - start


def gather_clips(
    study: Study, cache: Cache, folder: Path | None, recipe: PretrainRecipe, processes: Processes
) -> tuple[ClipTable, list[Problem]]:
    """The leader fills the cache, and every process gets the same table of it."""
    found = processes.from_leader(lambda: _fill_cache(study, cache, folder, recipe))
    videos = found["videos"]
    table = ClipTable(
        entries=[Entry(cache.path / video["entry"]) for video in videos],
        left_out=[video["held_out"] for video in videos],
        trained_videos={video["id"]: video["content"] for video in videos if not video["held_out"]},
    )
    return table, [Problem(**problem) for problem in found["problems"]]


def _fill_cache(study: Study, cache: Cache, folder: Path | None, recipe: PretrainRecipe) -> Json:
    problems: list[Problem] = []
    sources = find_sources(study, cache, folder, problems)
    decoding = Decoding(study.settings.video.decoder)
    cached = cache_clips(cache, sources, recipe, decoding, problems) if sources else []
    if all(source.held_out for source, _ in cached):
        raise_errors(problems)
        raise SurgError("All these videos are the study's test videos. Give --videos others.")
    videos = [
        {
            "id": source.item.video.id,
            "content": source.content,
            "held_out": source.held_out,
            "entry": entry.path.relative_to(cache.path).as_posix(),
        }
        for source, entry in cached
    ]
    return {"videos": videos, "problems": [asdict(problem) for problem in problems]}
