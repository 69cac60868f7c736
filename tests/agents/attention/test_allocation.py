"""One wake-up's choice among given sources, against the conditions for a convex optimum."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from beliefsim.agents.attention.allocation import allocate, scratch_shape

S = np.diag([0.0975, 0.86] / (1 - np.array([0.95, 0.4]) ** 2))
SOURCES, COSTS = np.array([[1, 0], [0, 1], [1, -0.5]]), np.array([0.1, 0.2, 0.05])


def allocated(S, W, sources, costs, budget=math.inf, start=0.0):
    precisions = np.full(len(sources), start)
    scratch = np.empty(scratch_shape(*sources.shape))
    allocate(S, W, sources, costs, 1.0, budget, precisions, scratch)
    return precisions


@pytest.mark.parametrize(
    ("budget", "expected"),
    [(math.inf, [2.1622777, 1.2593238, 0]), (0.2, [1.0518021, 0.4740990, 0]), (0.0, [0, 0, 0])],
)
def test_myopic_precisions_are_the_reference_values(budget, expected):
    assert_allclose(allocated(S, np.ones((2, 2)), SOURCES, COSTS, budget), expected, 0, 1e-6)


@given(
    seed=st.integers(0, 9999),
    shape=st.tuples(st.integers(1, 8), st.integers(1, 4)),
    cost=st.sampled_from([1e-6, 0.01, 1]),
    budget=st.sampled_from([math.inf, 0.3, 1e-4]),
    twin=st.sampled_from([None, 0, 1e-6, 1e-2]),
    start=st.sampled_from([0.0, 50.0]),
)
def test_no_source_is_worth_more_at_the_margin_than_those_bought(
    seed, shape, cost, budget, twin, start
):
    rng, d = np.random.default_rng(seed), shape[1]
    sources, costs = rng.normal(size=shape), cost * rng.lognormal(size=shape[0])
    if twin is not None:
        sources[0], costs[0] = sources[-1] + twin * rng.normal(size=d), costs[-1] * (1 + twin)
    L, H = rng.normal(size=(d, rng.integers(1, d + 1))), rng.normal(size=(rng.integers(1, 3), d))
    precisions = allocated(L @ L.T, H.T @ H, sources, costs, budget, start)

    P = L @ np.linalg.inv(np.eye(L.shape[1]) + L.T @ sources.T * precisions @ sources @ L) @ L.T
    returns = np.square(sources @ P @ H.T).sum(axis=1) / costs
    assert precisions.min() >= 0
    assert costs @ precisions <= budget * (1 + 1e-12)
    best = returns.max() if costs @ precisions > budget * (1 - 1e-9) else 1
    assert best >= 1 - 1e-6
    assert returns.max() <= best * (1 + 1e-6)
    assert_allclose(returns[precisions > 0], best, rtol=1e-6)


def test_of_two_sources_that_are_the_same_only_the_cheaper_is_bought():
    costs = np.array([0.2500001, 0.25])
    assert_allclose(allocated(np.eye(1), np.eye(1), np.ones((2, 1)), costs), [0, 1], atol=1e-9)


def test_a_prior_variance_far_above_the_target_costs_no_accuracy():
    sources, costs = np.array([[1.0, 0], [0, 1], [1, 1]]), np.array([0.25, 0.04, 10])
    precisions = allocated(np.diag([1e10, 1]), np.eye(2), sources, costs)
    assert_allclose(precisions, [2, 4, 0], rtol=1e-8)
