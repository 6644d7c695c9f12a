"""Scores a skill study's runs, or an outside model's predictions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from surg.errors import Problem, raise_errors, some
from surg.evaluate.skill.matched import MatchedRows, score_matched
from surg.evaluate.skill.outside import read_predictions
from surg.evaluate.skill.predictions import Predictions, saved_predictions, true_scores
from surg.evaluate.skill.scoring import SkillResult, SkillRow
from surg.evaluate.skill.verdict import Obstacle, Verdict, judge, judge_next
from surg.evaluate.traits import is_baseline, is_model, reads_comments
from surg.evaluate.variants import passed_over
from surg.heads.skill.screen import kinds_declined
from surg.metrics.intervals import MIN_GROUPS
from surg.runs.learned_from import declined_videos, doubts_about
from surg.runs.run import Model, Run
from surg.runs.splits import split_of_ratings
from surg.runs.store import RunStore
from surg.study.model import Ratings
from surg.study.names import VideoNames
from surg.study.splits import FOR_VERDICT, KNOWN, UNSEEN


@dataclass(frozen=True)
class SkillResults:
    ratings: Ratings
    predictions: Sequence[Predictions]
    rows: Sequence[SkillRow]
    matched: Sequence[MatchedRows]
    verdict: Verdict
    problems: Sequence[Problem]
    used: Model | None = None  # by `surg predict`
    next: Verdict | None = None  # on known trainees' later attempts
    declines: tuple[str, ...] = ()  # the kinds of video that the model in use can decline

    @property
    def main(self) -> list[MatchedRows]:
        """The test rows, and the validation rows of a split that has no test part."""
        tested = {group.split for group in self.matched if group.part == "test"}
        return [g for g in self.matched if g.part == "test" or g.split not in tested]

    @property
    def secondary(self) -> list[MatchedRows]:
        """The other validation rows."""
        main = self.main
        return [group for group in self.matched if group not in main]

    @cached_property
    def tabled(self) -> list[SkillResult]:
        """The results on the splits that have rows."""
        return self._on({row.model.split for row in self.rows})

    @property
    def comparable(self) -> list[SkillResult]:
        """Those, and the verdict's on every trainee if they test too few for a paired test."""
        if any(result.groups >= MIN_GROUPS for result in self.tabled if result.part == "test"):
            return self.tabled
        return self._on({UNSEEN, *(row.model.split for row in self.rows)})

    def _on(self, splits: Collection[str]) -> list[SkillResult]:
        return [SkillResult(self.ratings, p) for p in self.predictions if p.model.split in splits]

    @property
    def featured(self) -> Predictions:
        """The predictions that illustrate the report. Without a model in use, the best one's."""
        if self.verdict.best:
            return self.verdict.best.predictions

        def rank(row: SkillRow) -> tuple[bool, bool, bool, float]:
            model, mse = row.model, row.metrics["mse"].value
            return not is_model(model, self.used), is_baseline(model), reads_comments(model), mse

        best = min((row for group in self.main for row in group.rows), key=rank)
        return next(p for p in self.predictions if (p.model, p.part) == (best.model, best.part))


def score_runs(store: RunStore, runs: Sequence[Run], used: Model | None = None) -> SkillResults:
    ratings = store.study.require_ratings()
    every, problems = [], []
    for predictions in saved_predictions(store, runs):
        if _is_finite(ratings, predictions):
            every.append(predictions)
        else:
            problems.append(_diverged(predictions))
    if not every:
        raise_errors(problems)
    if left_out := {video for predictions in every for video in predictions.left_out}:
        problems.append(_lacked_features(sorted(left_out)))

    final = next((model for model in store.final_models()[0] if model.model("video") == used), None)
    declined = declined_videos(store, final) if final else {}
    problems += doubts_about(store, final) if final else []
    unseen, known = (
        [p for p in every if p.model.split == split and p.part == "test"]
        for split in (UNSEEN, KNOWN)
    )
    losers = _passed_over(ratings, every)
    verdict = judge(ratings, unseen, used, declined, losers)
    # The verdict's splits get rows only when no other was trained.
    on_other_splits = [p for p in every if p.model.split not in FOR_VERDICT]
    rows, matched = score_matched(ratings, on_other_splits or every, losers)
    rows = [_with_standing(row, verdict) for row in rows]
    problems += [_flattered(row) for row in rows if row.part == "test" and row.encoder_saw]
    return SkillResults(
        ratings,
        every,
        rows,
        matched,
        verdict,
        problems,
        used,
        judge_next(ratings, known, used, declined, losers),
        kinds_declined(final) if final else (),
    )


def score_outside(
    store: RunStore, path: Path, split_name: str | None = None, runs: Sequence[Run] = ()
) -> SkillResults:
    """On a split that is named, the file's models stand beside that split's `runs`."""
    study, ratings = store.study, store.study.require_ratings()
    split = None
    if split_name:  # a file needs no features
        usable = store.fingerprints.durations or ratings.targets
        split = split_of_ratings(study, store.cache, split_name, usable, (), save=False)
    videos = VideoNames(study.videos, store.cache.index)
    outside, notices = read_predictions(path, ratings, videos, split)
    saved = [
        predictions
        for predictions in saved_predictions(store, runs)
        if predictions.model.split == split_name and _is_finite(ratings, predictions)
    ]
    baselines = {p.model.head for p in saved if is_baseline(p.model)}
    every = [*saved, *(p for p in outside if p.model.head not in baselines)]
    rows, matched = score_matched(ratings, every, _passed_over(ratings, every))
    verdict = Verdict("cannot tell", Obstacle.FROM_A_FILE)
    return SkillResults(ratings, every, rows, matched, verdict, notices)


def _passed_over(ratings: Ratings, every: Sequence[Predictions]) -> set[Model]:
    return passed_over(SkillResult(ratings, predictions) for predictions in every)


def _is_finite(ratings: Ratings, predictions: Predictions) -> bool:
    """Is there a number for every rated score?"""
    for fold in predictions.folds:
        is_rated = ~np.isnan(true_scores(ratings, fold.videos))
        if not np.isfinite(fold.scores[is_rated]).all():
            return False
    return True


def _with_standing(row: SkillRow, verdict: Verdict) -> SkillRow:
    return replace(row, unseen=verdict.standing_of(replace(row.model, split=UNSEEN)))


def _diverged(predictions: Predictions) -> Problem:
    return Problem(
        f"{predictions.model.title} predicted something that is not a number and is left out. "
        "Lower its learning rate in surg.toml and train again."
    )


def _lacked_features(videos: Sequence[str]) -> Problem:
    message = (
        f"These rated videos had no features at training, and were left out: {some(videos)}. "
        "`surg run` adds those that can be read."
    )
    return Problem(message, notice=True)


def _flattered(row: SkillRow) -> Problem:
    message = (
        f"The encoder {row.model.backbone} saw {row.encoder_saw} of the {row.n} test "
        f"videos of the {row.model.split} split in pretraining, so its results there may flatter "
        "it. For a clean test, pretrain on other footage: `surg pretrain --videos DIR`."
    )
    return Problem(message, notice=True)
