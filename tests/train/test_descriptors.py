import numpy as np
import pytest

from surg.heads.skill.activity import Attempt
from surg.heads.skill.auto.descriptors import DESCRIPTORS, describe, nothing_moves

TIMES = np.arange(200) / 10


def described(velocity, columns=(1,)):
    """Four cells of each of `columns` move sideways at `velocity`."""
    motion = np.zeros((len(velocity), 8, 8, 2))
    motion[:, :4, list(columns), 0] = velocity[:, None, None]
    view = np.cumsum(velocity)[:, None] * np.ones(32) / 10
    values = describe(Attempt(motion, np.zeros((len(velocity), 2)), view, 0, len(velocity) / 10))
    return dict(zip(DESCRIPTORS, values, strict=True))


def test_values_worked_by_hand():
    found = described(np.where(TIMES % 4 >= 2, 0.4, 0))  # five strokes of two seconds
    assert np.expm1(found["time"]) == pytest.approx(20)
    assert np.exp(found["path length"]) - 0.1 == pytest.approx(4, rel=0.03)
    assert np.expm1(found["movements"]) == pytest.approx(5)
    assert found["idle share"] == pytest.approx(0.5, abs=0.05)
    assert found["reversals"] == found["two hands"] == 0
    assert found["spread"] == pytest.approx(4 / 64, abs=0.005)


def test_going_to_and_fro_is_told_from_going_on():
    steady, shaky = described(np.full(200, 0.2)), described(0.3 * np.sin(8 * TIMES))
    for name in ("reversals", "roughness", "recurrence"):
        assert shaky[name] > steady[name] + 5 * DESCRIPTORS[name].resolution


def test_both_sides_moving_are_two_hands():
    assert described(np.full(200, 0.2), (1, 6))["two hands"] == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("steps", [1, 2, 3, 4, 11, 5000])
def test_any_length_gives_finite_values(steps):
    still, moving = (np.array([*described(np.full(steps, v)).values()]) for v in (0.0, 0.3))
    assert np.isfinite([still, moving]).all()
    assert nothing_moves(still)
    assert not nothing_moves(moving)
