"""Rows that can be compared, because their models were scored on the same folds and videos."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from surg.evaluate.skill.predictions import FoldVideos, Predictions
from surg.evaluate.skill.scoring import SkillRow, score
from surg.evaluate.traits import is_baseline, reads_comments
from surg.runs.run import Model
from surg.study.model import Ratings


@dataclass(frozen=True, eq=False)
class MatchedRows:
    """The models of one setting that share their folds, after the baselines on just those folds."""

    part: str
    split: str
    setting: str | None
    rows: Sequence[SkillRow]


class _Conditions(NamedTuple):
    part: str
    split: str
    setting: str | None
    fold_videos: FoldVideos


def score_matched(
    ratings: Ratings, every: Sequence[Predictions], passed_over: Collection[Model] = ()
) -> tuple[list[SkillRow], list[MatchedRows]]:
    """A row for each of `every` on all its folds, and the groups that compare like with like.

    The variants that validation has `passed_over` are in no group.
    """

    @cache
    def row_on(predictions: Predictions, fold_videos: FoldVideos) -> SkillRow | None:
        limited = predictions.limited_to(fold_videos)
        return score(ratings, limited) if limited else None

    matched = []
    chosen = [predictions for predictions in every if predictions.model not in passed_over]
    for conditions, models in _models_by_conditions(chosen):
        part, split, setting, fold_videos = conditions
        members = [*_baselines_for(conditions, every), *models]
        rows = [row_on(member, fold_videos) for member in members]
        matched.append(MatchedRows(part, split, setting, [row for row in rows if row]))
    rows = [row_on(predictions, predictions.fold_videos) for predictions in every]
    return [row for row in rows if row], matched


def _models_by_conditions(
    every: Sequence[Predictions],
) -> list[tuple[_Conditions, list[Predictions]]]:
    """Baselines get a group of their own only on a split that has no model."""
    splits_with_models = {p.model.split for p in every if not is_baseline(p.model)}
    groups: dict[_Conditions, list[Predictions]] = defaultdict(list)
    for predictions in every:
        model = predictions.model
        key = _Conditions(predictions.part, model.split, model.setting, predictions.fold_videos)
        if not is_baseline(model):
            groups[key].append(predictions)
        elif model.split not in splits_with_models:
            groups.setdefault(key, [])
    order = sorted(groups, key=lambda key: (key.part, key.split, key.setting == "comments"))
    return [(key, groups[key]) for key in order]


def _baselines_for(conditions: _Conditions, every: Sequence[Predictions]) -> list[Predictions]:
    return [
        predictions
        for predictions in every
        if is_baseline(predictions.model)
        and (predictions.part, predictions.model.split) == (conditions.part, conditions.split)
        and (conditions.setting == "comments" or not reads_comments(predictions.model))
    ]
