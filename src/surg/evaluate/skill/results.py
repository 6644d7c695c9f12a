"""Scores a skill study: its rows, its tables and the verdict."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from surg.errors import Problem, raise_errors, some
from surg.evaluate.names import Names
from surg.evaluate.rows import Row, Scored
from surg.evaluate.skill.boards import score_boards
from surg.evaluate.skill.findings import Findings
from surg.evaluate.skill.outside import read_predictions
from surg.evaluate.skill.predictions import (
    Predictions,
    saved_predictions,
    true_scores,
)
from surg.evaluate.skill.verdict import Verdict, cannot_tell, judge
from surg.report.parts import Section
from surg.runs.run import Run
from surg.runs.store import RunStore
from surg.study.model import Ratings
from surg.study.names import VideoNames
from surg.study.splits import UNSEEN


def score_skill(store: RunStore, runs: Sequence[Run], names: Names) -> Scored:
    ratings = store.study.require_ratings()
    every, problems = [], []
    for own in saved_predictions(store, runs):
        if _is_finite(ratings, own):
            every.append(own)
        else:
            cause = "predicted something that is not a number and is left out"
            remedy = "Lower its learning rate in surg.toml and train again."
            problems.append(Problem(f"{own.model.title} {cause}. {remedy}"))
    if not every:
        raise_errors(problems)
    if left_out := sorted({video for own in every for video in own.left_out}):
        message = (
            f"These rated videos had no features at training, and were left out: {some(left_out)}. "
            "`surg run` adds those that can be read."
        )
        problems.append(Problem(message, notice=True))
    verdict = judge(ratings, [o for o in every if (o.model.split, o.part) == (UNSEEN, "test")])
    # The verdict's split is tabled only when no other was trained.
    rows, boards = score_boards(ratings, [o for o in every if o.model.split != UNSEEN] or every)
    problems += [_exposed(row) for row in rows if row.part == "test" and row.details["encoder_saw"]]
    findings = Findings(store, ratings, names, every, boards, verdict)
    return _scored(findings, [_with_standing(row, verdict) for row in rows], problems)


def score_outside(store: RunStore, path: Path, names: Names) -> Scored:
    ratings = store.study.require_ratings()
    every, notices = read_predictions(
        path, ratings, VideoNames(store.study.videos, store.cache.index)
    )
    rows, boards = score_boards(ratings, every)
    verdict = cannot_tell(
        "These predictions come from a file: surg cannot check what was trained on."
    )
    return _scored(Findings(store, ratings, names, every, boards, verdict), rows, notices)


def _scored(findings: Findings, rows: Sequence[Row], problems: Sequence[Problem]) -> Scored:
    def sections() -> Sequence[Section]:
        from surg.evaluate.skill.sections import skill_sections  # matplotlib

        return skill_sections(findings)

    main, verdict = findings.main_boards, findings.verdict
    more = [table for board in main for table in board.details()]
    more += [board.table() for board in findings.boards if board not in main]
    more += [findings.unseen_table()] if verdict.standings else []
    tables = [board.table() for board in main]
    summary = [verdict.headline, *verdict.reasons.splitlines(), *findings.ranking()]
    problems = list(dict.fromkeys(problems))
    return Scored(rows, tables, sections, summary, problems, findings.per_video, more)


def _exposed(row: Row) -> Problem:
    message = (
        f"The encoder {row.model.backbone} saw {row.details['encoder_saw']} of the {row.n} test "
        f"videos of the {row.model.split} split in pretraining, so its results there may flatter "
        "it. For a clean test, pretrain on other footage: `surg pretrain --videos DIR`."
    )
    return Problem(message, notice=True)


def _is_finite(ratings: Ratings, predictions: Predictions) -> bool:
    return all(
        (np.isfinite(fold.scores) | np.isnan(true_scores(ratings, fold.videos))).all()
        for fold in predictions.folds
    )


def _with_standing(row: Row, verdict: Verdict) -> Row:
    """The row, with how the same head and features did on unseen trainees."""
    for own in verdict.standings:
        if own.predictions.model == replace(row.model, split=UNSEEN):
            against = {
                baseline: {"gain": g.value, "interval": g.interval, "p": own.p_values.get(baseline)}
                for baseline, g in own.gains.items()
            }
            unseen = {"mae": own.mae, "mse": own.mse, "against": against}
            unseen["encoder_saw"] = own.predictions.encoder_saw
            return replace(row, details={**row.details, "unseen": unseen})
    return replace(row, details={**row.details, "unseen": None})
