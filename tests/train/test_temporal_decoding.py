"""The hidden Markov model of the temporal heads, against values worked by hand and brute force."""

from itertools import product

import numpy as np
import pytest

from surg.heads.workflow.temporal_decoding import UNKNOWN, decode, states_of, transitions_of


def test_a_stretch_is_cut_in_thirds_across_steps_without_a_label():
    labels = np.array([UNKNOWN, 1, 1, 1, UNKNOWN, 1, 1, 1, 0, 2, 2, 2])
    assert states_of(labels).tolist() == [UNKNOWN, 3, 3, 4, UNKNOWN, 4, 5, 5, 1, 6, 7, 8]
    assert states_of(np.full(2, UNKNOWN)).tolist() == [UNKNOWN] * 2


def test_transitions_count_lengths_and_changes():
    """Label 0 lasts 27 steps, though only its first has a label, and is followed by label 2."""
    video = np.array([0, *[UNKNOWN] * 26, 2, 2])
    transitions = transitions_of([video, np.full(3, UNKNOWN)], 3)
    np.testing.assert_allclose(transitions.sum(1), 1)
    leaving = 3 * 1.5 / 30
    np.testing.assert_allclose(transitions[0, :3], [1 - leaving, leaving, 0])
    np.testing.assert_allclose(transitions[2, [3, 6]], leaving * np.array([0.05, 1.05]) / 1.1)
    np.testing.assert_allclose(transitions_of([np.zeros(5, int)], 1).sum(1), 1)


@pytest.mark.parametrize("causal", [True, False])
def test_decoding_sums_over_every_sequence(causal):
    rng = np.random.default_rng(0)
    evidence, transitions = rng.normal(0, 2, (4, 6)), rng.dirichlet(np.ones(6), 6)
    expected = np.zeros((4, 2))
    for step in range(4):
        seen = step + 1 if causal else 4
        for path in map(np.array, product(range(6), repeat=seen)):
            chance = np.exp(evidence[range(seen), path].sum())
            expected[step, path[step] // 3] += chance * transitions[path[:-1], path[1:]].prod()
    expected /= expected.sum(1, keepdims=True)
    np.testing.assert_allclose(decode(evidence, transitions, causal), expected, atol=1e-8)


def test_a_flicker_is_ignored_and_an_order_that_training_never_showed_is_followed():
    transitions = transitions_of([np.repeat([0, 1, 2], 20)] * 10, 3)
    truth = np.repeat([2, 1, 0], 20)
    shown = truth.copy()
    shown[10] = 0
    evidence = 3.0 * np.eye(3)[shown].repeat(3, 1)
    assert decode(evidence, transitions, causal=False).argmax(1).tolist() == truth.tolist()
    assert np.isfinite(decode(1e4 * evidence, transitions, causal=False)).all()
