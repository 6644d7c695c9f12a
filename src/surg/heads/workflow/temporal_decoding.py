"""Turns a network's scores into a likely sequence, with a hidden Markov model of the labels.

A label passes through `PARTS` states in order, from its beginning to its end. The network scores
each state, so a label seldom lasts a step or two, and never ends before it has begun.
"""

from collections.abc import Sequence

import numpy as np

from surg.metrics.segments import Segments

PARTS = 3
UNKNOWN = -1  # the label or state of a step that has none
UNSEEN_CHANGE = 0.05  # how often a change of label counts as seen, if training never shows it
LEAST_CHANCE = 1e-12  # of a state at a step, so that every video has a possible sequence


def states_of(labels: np.ndarray) -> np.ndarray:
    """Each step's state, from its label and how far it lies into that label's stretch."""
    states = np.full(len(labels), UNKNOWN)
    known = np.flatnonzero(labels != UNKNOWN)
    if len(known):
        segments = Segments.of(labels[known])
        own = segments.holding(np.arange(len(known)))
        progress = (np.arange(len(known)) - segments.starts[own] + 0.5) / segments.lengths[own]
        states[known] = labels[known] * PARTS + (progress * PARTS).astype(int)
    return states


def stretches_of(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The label and the length in steps of each stretch. One lasts until the next begins."""
    known = np.flatnonzero(labels != UNKNOWN)
    if not len(known):
        return known, known
    segments = Segments.of(labels[known])
    return segments.labels, np.diff(known[segments.starts], append=known[-1] + 1)


def transitions_of(videos: Sequence[np.ndarray], size: int) -> np.ndarray:
    """(states, states): the chance of each next state, from each step's label in some videos."""
    changes = UNSEEN_CHANGE * (1 - np.eye(size)) if size > 1 else np.ones((1, 1))
    steps, stretches = np.full(size, float(PARTS)), np.full(size, 0.5)
    for video in videos:
        labels, lengths = stretches_of(video)
        np.add.at(changes, (labels[:-1], labels[1:]), 1)
        np.add.at(steps, labels, lengths)
        np.add.at(stretches, labels, 1)
    leaving = np.minimum(PARTS * stretches / steps, 0.9).repeat(PARTS)
    onward = np.kron(np.eye(size), np.eye(PARTS, k=1))
    onward[PARTS - 1 :: PARTS, ::PARTS] = changes / changes.sum(1, keepdims=True)
    return np.diag(1 - leaving) + leaving[:, None] * onward


def decode(evidence: np.ndarray, transitions: np.ndarray, causal: bool) -> np.ndarray:
    """Each label's probability (steps, labels), from the states' log-likelihood at each step.

    This is the forward-backward algorithm, or its forward half alone if `causal`.
    """
    chances = np.exp(evidence - evidence.max(1, keepdims=True), dtype=float) + LEAST_CHANCE
    beliefs = np.empty_like(chances)
    expected = np.ones(len(transitions))  # a video may begin anywhere
    for step, chance in enumerate(chances):
        belief = expected * chance
        beliefs[step] = belief / belief.sum()
        expected = beliefs[step] @ transitions
    if not causal:
        future = np.ones(len(transitions))
        for step in range(len(chances) - 1, 0, -1):
            future = transitions @ (future * chances[step])
            future /= future.sum()
            beliefs[step - 1] *= future
    by_label = beliefs.reshape(len(beliefs), -1, PARTS).sum(2)
    return by_label / by_label.sum(1, keepdims=True)
