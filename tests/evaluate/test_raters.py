import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from surg.evaluate.skill.raters import agreement, biases, distance_to_one_rater, stated_score
from surg.evaluate.skill.standard import Decisions, decisions
from surg.evaluate.skill.trainees import trend
from surg.study.model import Rating, Ratings

# Shrout and Fleiss (1979), table 2: six targets, four judges.
JUDGED = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]


def rated(table, scale=(1, 10)):
    rows = [
        Rating(f"v{video}", f"r{rater}", (score,))
        for video, scores in enumerate(table)
        for rater, score in enumerate(scores)
    ]
    return Ratings(("skill",), scale, tuple(rows))


def test_icc_equals_the_published_example():
    found = agreement(rated(JUDGED))["skill"]
    assert (round(found.icc, 2), round(found.icc_mean, 2)) == (0.17, 0.44)
    assert found.floor == pytest.approx(6.26 / 4, abs=0.01)  # their within-target mean square


def test_two_raters_kappa_is_cohens():
    one, other = np.array(JUDGED)[:, [0, 3]].T
    found = agreement(rated(zip(one, other, strict=True)))["skill"]
    expected = cohen_kappa_score(one, other, labels=range(1, 11), weights="quadratic")
    assert found.kappa == pytest.approx(expected)
    assert found.mae == pytest.approx(8 / 6)


def test_bias_is_against_the_same_videos_and_skips_blanks():
    found = biases(rated([[4, 3], [2, np.nan], [5, 3], [np.nan, 1]]))
    assert {rater: (n, gap.value) for rater, (n, gap) in found.items()} == {
        "r0": (2, 1.5),
        "r1": (2, -1.5),
    }


def test_a_model_is_held_against_single_raters_only_where_there_are_several():
    predicted = {"v0": np.array([3.5]), "v1": np.array([2.0]), "v2": np.array([9.0])}
    assert distance_to_one_rater(rated([[3, 4], [1, 4], [1]]), predicted) == 1
    assert distance_to_one_rater(rated([[3], [1]]), predicted) is None


def test_wrong_passes_and_fails_by_hand():
    """A total that meets the mark passes, and a blank counts as the mean of the other scores."""
    given = {"a": (3, 3), "b": (3, 2), "c": (4, np.nan), "d": (1, 1), "e": (5, 5)}
    ratings = Ratings(("x", "y"), (1, 5), tuple(Rating(v, None, s) for v, s in given.items()))
    predicted = {"a": (2.9, 3), "b": (2, 4), "c": (2, 2), "d": (2, 2), "e": (3, 3)}
    assert decisions(ratings, predicted, 6) == Decisions(5, 3, wrongly_passed=1, wrongly_failed=2)


def test_a_trend_and_its_interval_are_scipys():
    course = {1: 2.0, 2: 2.5, 4: 2.4, 5: 3.8}
    line = stats.linregress(list(course), list(course.values()))
    assert trend(course).interval == pytest.approx(
        stats.t.interval(0.95, 2, line.slope, line.stderr)
    )
    assert (trend({1: 2, 3: 3}).value, trend({1: 2})) == (pytest.approx(0.5), None)


def test_one_rater_has_no_agreement_and_one_grade_is_undefined():
    assert agreement(rated([[3], [4]])) == {}
    assert np.isnan(agreement(rated([[3, 3], [3, 3]]))["skill"].icc)


@pytest.mark.parametrize(
    ("comment", "words"),
    [
        ("Good flow, 4/5.", "4/5"),
        ("3.5 out of 5 at best", "3.5 out of 5"),
        ("FOUR out of five", "four out of five"),
        ("I'd give it a 3", "give it a 3"),
        ("Score: 2, rough with tissue", "score: 2"),
        ("A solid four for handling", "solid four"),
        ("Used 3/0 silk, then 4-0 vicryl", None),
        ("Gave 2 throws too few; overall 3 knots slipped", None),
        ("Seen on 4/5/2024; 2 out of 3 knots held", None),
        ("Smooth and economical", None),
    ],
)
def test_comments_that_state_a_score(comment, words):
    assert stated_score(comment, (1, 5)) == words
