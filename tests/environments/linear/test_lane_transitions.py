"""Transitions for a block of lanes, against SciPy and plain sums, and against one lane alone."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm

from beliefsim.environments import Component, StateSpace
from beliefsim.environments.linear import lane_transitions
from beliefsim.simulator.engine import COLUMN
from beliefsim.simulator.kernels import kernel, pointer

DRIFT = np.array([[-0.2, 1, 0], [-2, -0.5, 0], [0, 1, -1]])
SHOCKS = np.array([[1.0, 0], [0.5, 0], [0, 2]])
SPRING = Component.continuous(DRIFT, SHOCKS)
STEPPED = Component.discrete(DRIFT / 1.5, SHOCKS, step=0.1)


@kernel
def _fill(records, since, now, size, out, room):
    lanes = pointer(since), pointer(now), size
    lane_transitions.fill_blocks(
        pointer(records), *lanes, pointer(out), pointer(room), np.bool_(True)
    )


def by_lane(part, since, now):
    """A and Q, with the lanes on the first axis."""
    space, d = StateSpace([part]), part.dimension
    out, room = (
        np.empty((2 * d * d, COLUMN)),
        np.empty((lane_transitions.room_width(space), COLUMN)),
    )
    addresses = [a.ctypes.data for a in (lane_transitions.separate_dynamics(space), since, now)]
    _fill(*addresses, len(now), out.ctypes.data, room.ctypes.data)
    return out[:, : len(now)].reshape(2, d, d, -1).transpose(0, 3, 1, 2)


def test_a_continuous_component_is_exact_within_its_table_at_its_edge_and_beyond():
    gaps = SPRING.span * np.array([0, 1e-9, 0.5, 1, 7.3, 127, 127.999, 128, 128.5, 128.5, 900])
    A, Q = by_lane(SPRING, 0 * gaps, gaps)
    expected = expm(DRIFT * gaps[:, None, None])
    assert_allclose(A, expected, atol=1e-13)
    assert_allclose(Q, SPRING.initial - expected @ SPRING.initial @ expected.mT, atol=1e-13)
    assert_allclose(Q[1], gaps[1] * SHOCKS @ SHOCKS.T, rtol=1e-8, atol=1e-19)


def test_a_discrete_component_makes_the_steps_that_fall_between_two_times():
    steps = [0, 1, 2, 127, 128, 300, 5]
    A, Q = by_lane(STEPPED, np.full(len(steps), 0.3), 0.35 + 0.1 * np.array(steps))
    powers = np.array([np.linalg.matrix_power(DRIFT / 1.5, k) for k in range(301)])
    terms = powers @ SHOCKS @ SHOCKS.T @ powers.mT
    assert_allclose(A, powers[steps], atol=1e-13)
    assert_allclose(Q, [terms[:count].sum(axis=0) for count in steps], rtol=1e-12)


@pytest.mark.parametrize(
    "part",
    [SPRING, STEPPED, Component.markov(1, 0.3, 2), Component.matern(2.5, 2, 0.7)],
    ids=["continuous", "discrete", "markov", "matern"],
)
def test_a_lane_gets_the_same_bits_alone_as_among_others(part):
    since, gaps = np.random.default_rng(1).lognormal(0, 2, (2, 37))
    together = by_lane(part, since, since + gaps)
    for i in range(len(gaps)):
        assert_array_equal(by_lane(part, since[[i]], (since + gaps)[[i]])[:, 0], together[:, i])
