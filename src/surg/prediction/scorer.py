"""From one video's features to its scores and their intervals, or to the reason why it has none."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from surg.heads.catalogue import Catalogue
from surg.heads.contract import Learned
from surg.heads.inputs import Inputs
from surg.heads.skill.activity import Activity
from surg.heads.skill.auto.blocks import Norms, attempts_of, untrimmed_blocks, video_blocks
from surg.heads.skill.auto.descriptors import nothing_moves
from surg.heads.skill.screen import FROZEN, Screen
from surg.prediction.choice import head_to_apply
from surg.prediction.history import History
from surg.prediction.predictor import Predictor
from surg.prediction.trust import half_widths, model_warnings, video_warnings
from surg.runs.model_file import Declined, SkillModel
from surg.train.final import DESCRIBED_BY

MARKED = Declined("unfinished", "The rating sheet marks it as not finished.")


class Score(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class ScoredVideo:
    video: str
    file: str
    setting: str  # "comments" if they were used, else "video"
    scores: dict[str, Score]  # empty unless it is "scored"
    warnings: list[str]
    status: Literal["scored", "unfinished", "unlike"] = "scored"
    reason: str | None = None  # why it has no scores
    total: Score | None = None  # of the sum of the scores
    history: int = 0  # how many of the trainee's rated attempts were used
    activity: Activity | None = None
    content: str = ""  # the checksum of its file

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {
            "scores": {dimension: score._asdict() for dimension, score in self.scores.items()},
            "total": self.total and self.total._asdict(),
            "activity": self.activity and asdict(self.activity) | {"time": self.activity.time},
        }


class Scorer:
    def __init__(self, model: SkillModel, catalogue: Catalogue) -> None:
        self.model, version = model, model.method.code["head"]
        members: Mapping[str | None, list[Learned]] = {
            setting: [Learned(w, model.method.recipe, version=version) for w in ensemble.members]
            for setting, ensemble in model.ensembles.items()
        }
        head = head_to_apply(catalogue, "skill", model.head, version)
        self.predictor = Predictor(head, model.model(None), members, model.features)
        self._model_warnings: dict[tuple[str, bool], list[str]] = {}

    @property
    def uses_history(self) -> bool:
        return all(ensemble.followed is not None for ensemble in self.model.ensembles.values())

    def declines(self, inputs: Inputs, finished: bool | None = None) -> Declined | None:
        """`inputs` are of one video, here and below. `finished` is what the sheet says of it."""
        if finished is False:
            return MARKED
        declined = self._judge(inputs)
        return None if finished and declined and declined.status == "unfinished" else declined

    def _judge(self, inputs: Inputs) -> Declined | None:
        (attempt,) = attempts_of(inputs.declaring(DESCRIBED_BY))
        if not self._screen:  # an older file knows only whether its videos moved
            moves = not nothing_moves(self.model.familiar.centres["motion"])
            return FROZEN if moves and attempt.is_frozen else None
        distance = self._distances(inputs)["appearance"]
        return self._screen.judge(attempt, self._screen.passage(attempt), distance)

    def score(
        self,
        inputs: Inputs,
        file: str,
        declined: Declined | None,
        setting: str = "video",
        history: History | None = None,
    ) -> ScoredVideo:
        model, (video,) = self.model, inputs.videos
        (attempt,) = attempts_of(inputs.declaring(DESCRIBED_BY))
        facts = {
            "activity": attempt.activity(),
            "content": inputs.cache.identities[video]["content"],
        }
        if declined:
            return ScoredVideo(video, file, setting, {}, [], *declined, **facts)
        rated = len(history.rows) if history else 0
        if history and rated:
            values = history.follow(self.predictor, inputs, setting)
        else:
            values = self.predictor.apply(inputs, setting)[0]
        values = values.astype(float).clip(*model.scale)
        margins, of_total = half_widths(model, setting, rated)
        scores = {
            dimension: _score(value, margin, model.scale)
            for dimension, value, margin in zip(model.dimensions, values, margins, strict=True)
        }
        lowest, highest = (end * len(values) for end in model.scale)
        total = _score(values.sum(), of_total, (lowest, highest))
        warnings = [*video_warnings(self._distances(inputs)), *self._warnings(setting, rated > 0)]
        return ScoredVideo(
            video, file, setting, scores, warnings, total=total, history=rated, **facts
        )

    @cached_property
    def _screen(self) -> Screen | None:
        return Screen.of(self.model.screen) if self.model.screen else None

    def _distances(self, inputs: Inputs) -> dict[str, float]:
        """From the training videos, over the usual distance."""
        familiar, describe = self.model.familiar, video_blocks if self._screen else untrimmed_blocks
        blocks = describe(inputs.declaring(DESCRIBED_BY))
        distances = Norms(familiar.centres, familiar.spreads).distances(blocks)
        return {name: familiar.times_usual(name, own[0]) for name, own in distances.items()}

    def _warnings(self, setting: str, is_known: bool) -> list[str]:
        key = setting, is_known
        if key not in self._model_warnings:
            self._model_warnings[key] = list(model_warnings(self.model, setting, is_known))
        return self._model_warnings[key]


def _score(value: float, margin: float, scale: tuple[float, float]) -> Score:
    return Score(*np.clip([value, value - margin, value + margin], *scale).tolist())
