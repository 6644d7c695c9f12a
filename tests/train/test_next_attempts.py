"""Scoring a known trainee: the `next` split, the `history` baseline, and `auto` with ratings."""

from dataclasses import replace

import numpy as np
import pytest
from support.auto import planted_study
from support.runs import material_of, saved_runs

import surg
from surg.errors import SurgError
from surg.heads.contract import Job
from surg.heads.skill import auto, baselines
from surg.heads.skill.levels import PERSISTENCE, Levels, Readings
from surg.prediction.trust import half_widths
from surg.runs.run import Model
from surg.runs.store import RunStore
from surg.study.model import Fold


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Six trainees with five attempts each, and no videos."""
    folder = planted_study(tmp_path_factory.mktemp("next"), "quick", trainees=6, attempts=5)
    surg.train_heads(folder, heads=["auto"], split="next")
    return folder


def test_each_fold_learns_two_of_a_trainees_attempts_and_tests_the_rest(study):
    ids = [f"v{row:03}" for row in range(30)]
    runs = saved_runs(study, head="history", split="next")
    tested = sorted(list(run.videos["test"]) for run in runs)
    assert tested == [ids[first + 2 : first + 5] for first in range(0, 30, 5)]
    for run in runs:
        assert sorted(video for part in run.videos.values() for video in part) == ids


def test_ratings_beat_the_mean_and_the_video_adds_to_them(study):
    rows = surg.evaluate_runs(study).to_json()
    mse = {
        r["head"]: r["metrics"]["mse"] for r in rows if (r["split"], r["part"]) == ("next", "test")
    }
    assert mse["auto"] < mse["history"] < mse["mean"]


@pytest.mark.parametrize("head", [auto.HEAD, baselines.HISTORY], ids=lambda head: head.name)
def test_a_later_attempt_follows_the_earlier_ratings_and_never_its_own(study, head):
    material = material_of(study)
    ids, inputs = material.inputs.videos, material.inputs.declaring(head.reads_in("video"))
    fold = Fold(1, (*ids[:2], *ids[5:]), (), tuple(ids[2:5]))

    def scores(raised):
        targets = material.truth.targets.copy()
        targets[raised] += 1
        truth = replace(material.truth, targets=targets, scale=(0, 9))
        (fitted,) = head.fit([Job(Model("skill", head.name, "next"), fold, 0, None, inputs, truth)])
        return fitted.scores["test"]

    np.testing.assert_array_equal(scores([2, 3, 4]), scores([]))
    assert 0.2 < (scores([0, 1]) - scores([])).mean() < 1.1


def test_one_rating_counts_by_the_trainees_share_of_the_variance():
    """By hand: it is 1 above what was expected, overall, and 0.5 off in each dimension."""
    levels, expected = Levels(np.array([0.8, 0.4]), 0, 0), np.full((1, 2), 3.0)
    rated, new = (Readings(expected, expected, np.array([order])) for order in (0, 1))
    found = levels.follow(new, rated, np.array([[4.5, 3.5]]))
    assert found == pytest.approx(3 + PERSISTENCE * np.array([0.8 + 0.2, 0.8 - 0.2]))


def test_intervals_narrow_with_each_rated_attempt(tmp_path):
    folder = planted_study(tmp_path, None, trainees=10, attempts=4)
    surg.train_heads(folder, heads=["auto"], folds=[1])
    (model,) = RunStore(folder).final_models()[0]
    totals = [half_widths(model, "video", rated)[1] for rated in (0, 1, 2, 6)]
    assert (np.diff(totals) < 0).all()


def test_the_split_says_what_it_needs(tmp_path):
    with pytest.raises(SurgError, match="one with 3 rated attempts"):
        surg.train_heads(planted_study(tmp_path, None, trainees=3, attempts=2), split="next")
