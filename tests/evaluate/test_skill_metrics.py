import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import surg
from surg.metrics.intervals import bootstrap
from surg.metrics.skill import FEW_VIDEOS, score_dimension, total_spearman


def by_libraries(truth, predicted, median):
    grades = [np.clip(np.floor(scores + 0.5), 1, 5).astype(int) for scores in (truth, predicted)]
    return [
        metrics.mean_absolute_error(truth, predicted),
        metrics.mean_squared_error(truth, predicted),
        metrics.cohen_kappa_score(*grades, labels=[1, 2, 3, 4, 5], weights="quadratic"),
        metrics.roc_auc_score(truth > median, predicted),
        stats.spearmanr(truth, predicted).statistic,
    ]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("videos", [30, 2 * FEW_VIDEOS])
def test_metrics_equal_the_libraries_on_videos_repeated_by_weight(videos, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(2, 11, videos) / 2
    predicted = (truth + rng.normal(size=videos)).round(1)  # ties, halves and scores off the scale
    truth[rng.integers(videos)] = np.nan
    weights = np.column_stack([np.ones(videos, int), rng.integers(0, 4, videos)])
    found = score_dimension(truth, predicted, weights.astype(float), 3, (1, 5))
    for draw, counts in enumerate(weights.T * ~np.isnan(truth)):
        expected = by_libraries(truth.repeat(counts), predicted.repeat(counts), 3)
        np.testing.assert_allclose(found[:, draw], expected, atol=1e-12)


def test_kappa_keeps_unused_grades_and_rounds_halves_up():
    # Squared gaps: 0 + 9 + 0 seen, and 67 / 3 by chance.
    assert surg.evaluate.quadratic_kappa([1, 2, 5], [1, 5, 5]) == pytest.approx(1 - 9 / (67 / 3))
    assert surg.evaluate.quadratic_kappa([2.5, 4.5, 1], [3, 7.2, -1]) == 1
    assert surg.evaluate.quadratic_kappa([0, 10], [0, 12], scale=(0, 10)) == 1


def test_kappa_refuses_another_scale_and_unequal_lengths():
    with pytest.raises(surg.SurgError, match="scale="):
        surg.evaluate.quadratic_kappa([1, 9], [1, 9])
    with pytest.raises(surg.SurgError, match="one length"):
        surg.evaluate.quadratic_kappa([1, 2], [1])


def test_a_constant_guess_is_at_chance_and_what_is_undefined_is_nan():
    def scores(truth, predicted):
        ones = np.ones((len(truth), 1))
        return score_dimension(np.array(truth), np.array(predicted), ones, 3, (1, 5))[:, 0]

    np.testing.assert_equal(scores([2.0, 4], [3.0, 3]), [1, 1, 0, 0.5, np.nan])
    np.testing.assert_equal(scores([3.0, 3], [3.0, 3]), [0, 0, np.nan, np.nan, np.nan])
    assert np.isnan(scores([np.nan], [3.0])).all()


def test_total_spearman_sums_dimensions_of_fully_rated_videos():
    truth = np.array([[1, 2], [3, 3], [5, 2], [1, np.nan], [4, 5]])
    predicted = np.array([[1, 1], [4, 4], [3, 3], [5, 5], [5, 4]])
    # Ranks 1 2 3 4 against 1 3 2 4.
    assert total_spearman(truth, predicted) == pytest.approx(1 - 6 * 2 / (4 * 15))


@pytest.mark.parametrize(("groups", "least"), [(5, 0.87), (8, 0.92), (40, 0.92)])
def test_intervals_cover_a_mean_nearly_as_often_as_they_say(groups, least):
    samples = np.random.default_rng(0).normal(size=(600, groups))
    found = bootstrap(lambda counts: dict(enumerate(samples @ counts.T / groups)), groups)
    assert least < np.mean([low < 0 < high for low, high in found.values()]) < 0.98


def test_no_interval_from_under_five_groups():
    assert bootstrap(lambda counts: {"x": counts[:, 0]}, 4) == {}
