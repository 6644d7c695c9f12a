"""Accuracy, the edit score and segmental F1, against values worked by hand and plain loops."""

from functools import cache
from itertools import groupby

import numpy as np
import pytest

from surg.evaluate import one_of_metrics

NAMES = ("accuracy", "edit", "f1_10", "f1_25", "f1_50")


def measured(truth, predicted, videos=None):
    metrics = one_of_metrics(list(truth), list(predicted), list(videos or "v" * len(truth)))
    return [metrics[name] for name in NAMES]


@pytest.mark.parametrize(
    ("truth", "predicted", "expected"),
    [
        ("aabbcc", "aabbcc", [1, 1, 1, 1, 1]),
        ("aaaa", "bbbb", [0, 0, 0, 0, 0]),
        ("a", "a", [1, 1, 1, 1, 1]),
        # A late border: a overlaps by 2/9 and b by 1/8.
        ("aabbbbbbbb", "aaaaaaaaab", [0.3, 1, 1, 0, 0]),
        # Exactly on a threshold counts: a overlaps by 1/4, and b by 3/6.
        ("aaaabbb", "abbbbbb", [4 / 7, 1, 1, 1, 0.5]),
        # A flicker: abab for ab. The first a overlaps by 4/10, the second by 5/10, and only one
        # of them can find it, so that 2 of 4 predicted segments are right.
        ("aaaaaaaaaabb", "aaaabaaaaabb", [11 / 12, 0.5, 2 / 3, 2 / 3, 2 / 3]),
        # The right labels in the wrong order: two replacements.
        ("aabbcc", "ccbbaa", [1 / 3, 1 / 3, 1 / 3, 1 / 3, 1 / 3]),
        # One predicted segment over two true ones finds the larger, by 4/7.
        ("aabaaaa", "aaaaaaa", [6 / 7, 1 / 3, 0.5, 0.5, 0.5]),
    ],
)
def test_by_hand(truth, predicted, expected):
    assert measured(truth, predicted) == pytest.approx(expected)


def test_each_video_counts_once_and_segments_end_with_their_video():
    assert measured("aaaaaaaa", "aaaaaabb", "xxxxxxyy") == [0.5] * 5


def plain_segments(frames):
    runs = groupby(range(len(frames)), frames.__getitem__)
    return [(label, set(places)) for label, places in runs]


def plain_metrics(truth, predicted):
    true, guessed = plain_segments(truth), plain_segments(predicted)

    @cache
    def distance(i, j):
        if not i or not j:
            return i + j
        replaced = distance(i - 1, j - 1) + (true[i - 1][0] != guessed[j - 1][0])
        return min(distance(i - 1, j) + 1, distance(i, j - 1) + 1, replaced)

    def f1(least):
        found = set()
        for label, frames in guessed:
            overlaps = [(label == name) * len(frames & of) / len(frames | of) for name, of in true]
            if max(overlaps) >= least:
                found.add(np.argmax(overlaps))
        precision, recall = len(found) / len(guessed), len(found) / len(true)
        return 2 * precision * recall / (precision + recall or 1)

    edit = 1 - distance(len(true), len(guessed)) / max(len(true), len(guessed))
    return [np.mean(truth == predicted), edit, f1(0.1), f1(0.25), f1(0.5)]


def test_random_sequences_score_as_in_plain_loops():
    rng = np.random.default_rng(0)
    for _ in range(100):
        truth, predicted = (
            rng.integers(0, 3, 60).repeat(rng.integers(1, rng.integers(2, 12), 60))[:60]
            for _ in range(2)
        )
        assert measured(truth, predicted) == pytest.approx(plain_metrics(truth, predicted))
