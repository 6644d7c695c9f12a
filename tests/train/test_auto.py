from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.stats import multivariate_normal
from support.auto import planted_study

from surg.heads.contract import Job, Lesson
from surg.heads.skill import auto
from surg.heads.skill.auto import regression
from surg.heads.skill.auto.blocks import take
from surg.heads.skill.auto.fitting import fit, folds, held_out
from surg.heads.skill.rated import load_examples
from surg.prediction.trust import margins
from surg.workspace import load_study


def lesson_of(folder, setting="video"):
    return Lesson(load_examples(*load_study(folder), "dinov2", "uniform"), setting, {})


def with_targets(examples, targets):
    changed = replace(examples)
    vars(changed)["targets"] = targets
    return changed


def error_ratio(lesson, targets=None):
    """MSE on held-out trainees, over that of the training mean."""
    examples = lesson.examples if targets is None else with_targets(lesson.examples, targets)
    scores = held_out(auto.lesson_blocks(lesson), examples, examples.trainees)
    mean = np.empty_like(scores)
    for train, test in folds(examples.trainees):
        mean[test] = examples.mean(train)
    return np.nanmean((scores - examples.targets) ** 2) / np.nanmean((mean - examples.targets) ** 2)


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    return lesson_of(planted_study(tmp_path_factory.mktemp("quick"), "quick"))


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
    assert error_ratio(lesson_of(planted_study(tmp_path, **options))) < 0.5


def test_comments_help_only_in_their_setting(tmp_path):
    planted_study(tmp_path, "comments", trainees=8)
    assert error_ratio(lesson_of(tmp_path, "comments")) < 0.4
    assert error_ratio(lesson_of(tmp_path, "video")) > 0.8


def test_looks_that_only_identify_the_trainee_cost_little(quick):
    """Each trainee has a level of their own, which nothing predicts."""
    rng, person = np.random.default_rng(0), quick.examples.trainees
    levels = (rng.normal(3, 0.7, (12, 1))[person] + rng.normal(0, 0.3, (36, 3)) for _ in range(8))
    assert 0.95 < np.mean([error_ratio(quick, targets) for targets in levels]) < 1.05


def test_a_fit_sees_nothing_of_other_videos(quick):
    blocks, train = auto.lesson_blocks(quick), np.arange(20)
    targets = quick.examples.targets.copy()
    targets[20:] = 1
    others = {name: np.concatenate([block[:20], 9 * block[20:]]) for name, block in blocks.items()}
    first = fit(blocks, quick.examples, train)
    second = fit(others, with_targets(quick.examples, targets), train)
    np.testing.assert_array_equal(first(blocks), second(blocks))


@pytest.mark.parametrize("rows", [[0], [0, 1], [0, 1, 2], [0, 3], [0, 3, 6, 9]], ids=str)
def test_tiny_training_sets_give_scores_on_the_scale(quick, rows):
    (fitted,) = auto.HEAD.fit(quick, [Job(1, 0, np.array(rows), np.array([], int))])
    assert ((fitted.scores >= 1) & (fitted.scores <= 5)).all()


def test_constant_and_unrated_dimensions(quick):
    targets = quick.examples.targets.copy()
    targets[:, 1], targets[:, 2] = 4, np.nan
    blocks = auto.lesson_blocks(quick)
    scores = fit(blocks, with_targets(quick.examples, targets), np.arange(36))(blocks)
    np.testing.assert_allclose(scores[:, 1:], np.tile([4, 3], (36, 1)), atol=1e-6)
    assert np.corrcoef(scores[:, 0], -np.log(quick.examples.durations))[0, 1] > 0.9


def test_the_scale_does_not_matter(quick):
    blocks, rows = auto.lesson_blocks(quick), np.arange(30)
    small = fit(blocks, quick.examples, rows)(blocks)
    large = fit(blocks, with_targets(quick.examples, 20 * quick.examples.targets), rows)(blocks)
    np.testing.assert_allclose(large, 20 * small, rtol=1e-5)


def test_the_average_equals_one_worked_from_dense_covariances():
    rng = np.random.default_rng(0)
    person, inputs = np.array([0, 0, 0, 1, 1, 2, 3, 3, 4]), rng.normal(size=(9, 3))
    economy = inputs[:, 0] / inputs[:, 0].std()
    target = 0.5 * economy + inputs[:, 1] + 0.3 * rng.normal(size=9)
    target = (target - target.mean()) / target.std()
    kernel, same = inputs @ inputs.T / 3, person[:, None] == person

    odds, predictions = [], []
    for (strength, prior), share, (slope, slope_prior) in product(
        regression.STRENGTHS.items(),
        regression.TRAINEE_SHARES,
        zip(regression.SLOPES, regression.SLOPE_PRIOR, strict=True),
    ):
        signal, rest = strength * kernel + 1e6, target - slope * economy
        covariance = signal + share * same + (1 - share) * np.eye(9)
        solved = np.linalg.solve(covariance, rest)
        # The noise level is integrated out; at zero the density is just its normaliser.
        density = multivariate_normal(cov=covariance, allow_singular=True).pdf(np.zeros(9))
        odds.append(prior * slope_prior * density * (rest @ solved) ** -4)
        predictions.append(slope * economy + signal @ solved)

    blocks = {"motion": inputs}
    model = regression.regress(blocks, np.array([1.0, 0, 0]), target[:, None], person)
    expected = np.average(predictions, axis=0, weights=odds)
    np.testing.assert_allclose(model(blocks)[:, 0], expected, atol=1e-4)


def test_intervals_cover_unseen_trainees(tmp_path):
    lesson = lesson_of(planted_study(tmp_path, "quick", trainees=40))
    examples, blocks = lesson.examples, auto.lesson_blocks(lesson)
    covered = []
    for start in range(0, 120, 24):  # eight trainees teach and calibrate; the others test
        inside = np.arange(start, start + 24)
        own = replace(examples, ids=examples.ids[start : start + 24])
        margin = margins(own.targets, held_out(take(blocks, inside), own, own.trainees))
        errors = np.abs(fit(blocks, examples, inside)(blocks).clip(1, 5) - examples.targets)
        covered.append(np.delete(errors <= margin, inside, axis=0).mean())
    assert 0.75 < np.mean(covered) < 0.88
