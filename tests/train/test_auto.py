from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support.auto import planted_study
from support.runs import material_of, skill_job

from surg.heads.skill import auto
from surg.heads.skill.auto import regression
from surg.heads.skill.auto.fitting import fit
from surg.prediction.trust import margins
from surg.train.final import group_folds


def trainees_of(material):
    return material.inputs.declaring(["trainees"]).trainees


def scores_of(material, train, targets=None, setting="video", scale=(1, 5)):
    """Every video's, from a fit on the rows `train`."""
    if targets is not None:
        material = replace(material, truth=replace(material.truth, targets=targets, scale=scale))
    (fitted,) = auto.HEAD.fit([skill_job(auto.HEAD, material, train, setting=setting)])
    return fitted.scores["test"]


def error_ratio(material, targets=None, setting="video"):
    """MSE on held-out trainees, over that of the training mean."""
    targets = material.truth.targets if targets is None else targets
    scores, mean = np.empty_like(targets), np.empty_like(targets)
    for train, test in group_folds(trainees_of(material)):
        scores[test] = scores_of(material, train, targets, setting)[test]
        mean[test] = np.nanmean(targets[train], axis=0)
    return np.nanmean((scores - targets) ** 2) / np.nanmean((mean - targets) ** 2)


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return material_of(planted_study(tmp_path_factory.mktemp("quick"), "quick"))


@pytest.mark.parametrize(
    "options",
    [
        {"signal": "quick"},
        {"signal": "slow"},  # against the prior
        {"signal": "appearance", "trainees": 20, "attempts": 2},
        {"signal": "quick", "blank": 0.5},
        {"signal": "quick", "named": False},
    ],
    ids=str,
)
def test_a_planted_signal_carries_over_to_new_trainees(tmp_path, options):
    assert error_ratio(material_of(planted_study(tmp_path, **options))) < 0.5


def test_comments_help_only_in_their_setting(tmp_path):
    planted_study(tmp_path, "comments", trainees=8)
    assert error_ratio(material_of(tmp_path), setting="comments") < 0.4
    assert error_ratio(material_of(tmp_path)) > 0.8


def test_looks_that_only_identify_the_trainee_cost_little(quick):
    """Each trainee has a level of their own, which nothing predicts."""
    rng, person = np.random.default_rng(0), trainees_of(quick)
    levels = (rng.normal(3, 0.7, (12, 1))[person] + rng.normal(0, 0.3, (36, 3)) for _ in range(8))
    assert 0.95 < np.mean([error_ratio(quick, targets) for targets in levels]) < 1.05


def test_a_fit_sees_nothing_of_other_videos(quick):
    blocks = auto.blocks_of(quick.inputs.declaring(auto.HEAD.reads_in("video")))
    train, targets = np.arange(20), quick.truth.targets.copy()
    targets[20:] = 1
    others = {name: np.concatenate([block[:20], 9 * block[20:]]) for name, block in blocks.items()}
    first = fit(blocks, quick.truth, trainees_of(quick), train)
    second = fit(others, replace(quick.truth, targets=targets), trainees_of(quick), train)
    np.testing.assert_array_equal([own(blocks) for own in first], [own(blocks) for own in second])


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2], [0, 3], [0, 3, 6, 9]], ids=str)
def test_tiny_training_sets_give_scores_on_the_scale(quick, rows):
    scores = scores_of(quick, rows)
    assert ((scores >= 1) & (scores <= 5)).all()


def test_constant_and_unrated_dimensions(quick):
    targets = quick.truth.targets.copy()
    targets[:, 1], targets[:, 2] = 4, np.nan
    scores = scores_of(quick, range(36), targets)
    np.testing.assert_allclose(scores[:, 1:], np.tile([4, 3], (36, 1)), atol=1e-6)
    durations = quick.inputs.declaring(["durations"]).durations
    assert np.corrcoef(scores[:, 0], -np.log(durations))[0, 1] > 0.9


def test_the_scale_does_not_matter(quick):
    large = scores_of(quick, range(30), 20 * quick.truth.targets, scale=(20, 100))
    np.testing.assert_allclose(large, 20 * scores_of(quick, range(30)), rtol=1e-5)


def test_the_average_equals_one_worked_from_dense_covariances():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(9, 3))
    inputs -= inputs.mean(axis=0)
    economy = inputs[:, 0] / inputs[:, 0].std()
    target = 0.5 * economy + inputs[:, 1] + 0.3 * rng.normal(size=9)
    target = (target - target.mean()) / target.std()
    kernel, prior = inputs @ inputs.T / 3, regression.Prior(np.eye(3)[0], 0.5, {"motion": 0.6})

    odds, predictions = [], []
    for (strength, strength_prior), (slope, slope_prior) in product(
        zip(regression.STRENGTHS, prior.strengths("motion"), strict=True),
        zip(regression.SLOPES, prior.slopes, strict=True),
    ):
        signal, rest = strength * kernel + 1e6, target - slope * economy  # with a flat intercept
        covariance = signal + np.eye(9)
        solved = np.linalg.solve(covariance, rest)
        # The noise level is integrated out; at zero the density is just its normaliser.
        density = multivariate_normal(cov=covariance, allow_singular=True).pdf(np.zeros(9))
        odds.append(strength_prior * slope_prior * density * (rest @ solved) ** -4)
        predictions.append(slope * economy + signal @ solved)

    weights = regression.regress({"motion": inputs}, target[:, None], 8, prior)
    found = inputs @ weights["motion"][:, 0]
    np.testing.assert_allclose(found, np.average(predictions, axis=0, weights=odds), atol=1e-4)


def test_intervals_cover_unseen_trainees(tmp_path):
    material = material_of(planted_study(tmp_path, "quick", trainees=40))
    targets, covered = material.truth.targets, []
    for start in range(0, 120, 24):  # eight trainees teach and calibrate; the others test
        inside, held_out = np.arange(start, start + 24), np.empty((24, 3))
        for train, test in group_folds(np.arange(24) // 3):
            held_out[test] = scores_of(material, inside[train])[inside[test]]
        errors = np.abs(scores_of(material, inside) - targets)
        is_inside = errors <= margins(targets[inside], held_out)
        covered.append(np.delete(is_inside, inside, axis=0).mean())
    assert 0.75 < np.mean(covered) < 0.88
