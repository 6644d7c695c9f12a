"""Kept predictions, so that a later rating can be set beside what was said before it.

They are filed by the video's content, which stays the same when it is renamed or joins the study.
"""

import json
from collections.abc import Iterable
from dataclasses import asdict
from datetime import date
from pathlib import Path

from surg.classlist.records import Forecast
from surg.errors import Problem, plain_os_error
from surg.files import write_json
from surg.prediction.scores import ScoredVideo
from surg.runs.store import RunStore


def forecast_of(scored: ScoredVideo) -> Forecast:
    scores = {dimension: round(score.value, 3) for dimension, score in scored.scores.items()}
    total, low, high = (round(end, 3) for end in scored.total) if scored.total else [None] * 3
    return Forecast(scored.status, scored.reason, scores, total, low, high, str(date.today()))


class Forecasts:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._folder = store.folder / "predictions"
        self.problems: list[Problem] = []

    def latest(self, video: str) -> Forecast | None:
        """Of one of the study's videos, unless the score columns have changed since."""
        identity = self._store.cache.identities.get(video)
        kept = self._read(self._folder / f"{identity['content']}.json") if identity else None
        dimensions = set(self._store.study.require_ratings().dimensions)
        return kept[-1] if kept and set(kept[-1].scores) in (dimensions, set()) else None

    def keep(self, videos: Iterable[ScoredVideo]) -> None:
        """A video that is rated already is passed over: its prediction is no test."""
        study, identities = self._store.study, self._store.cache.identities
        settled = {*study.videos_for("skill"), *(study.ratings.unfinished if study.ratings else ())}
        known = {identities[video]["content"] for video in settled if video in identities}
        try:
            for scored in videos:
                if scored.content not in known:
                    self._add(self._folder / f"{scored.content}.json", forecast_of(scored))
        except OSError as error:
            message = f"The predictions were not kept. {plain_os_error(error)}"
            self.problems.append(Problem(message, notice=True))

    def _add(self, path: Path, forecast: Forecast) -> None:
        kept = self._read(path)
        if kept is not None and kept[-1:] != [forecast]:
            write_json(path, [asdict(one) for one in [*kept, forecast]])

    def _read(self, path: Path) -> list[Forecast] | None:
        """From the first to the latest. A damaged file gives None, and is left as it is."""
        try:
            return [Forecast(**one) for one in json.loads(path.read_bytes())]
        except FileNotFoundError:
            return []
        except ValueError, TypeError:
            message = f"{path} is damaged. Restore it, or delete it and lose its predictions."
            self.problems.append(Problem(message, notice=True))
            return None
