"""Plans against Davies's propositions, reference values and a plain dense solver."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize

from beliefsim.agents import ForwardLookingAgent, MyopicAgent, optimal_plan
from beliefsim.environments import (
    BrownianMotion,
    Component,
    Constant,
    Environment,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
    StateSpace,
)
from beliefsim.simulator import At, Every, Simulation

IRREGULAR = np.array([0, 0.1, 0.2, 3, 3.05, 7, 7.5, 12])
PROCESSES = [
    BrownianMotion(),
    BrownianMotion(0.3, sigma0=0),
    OrnsteinUhlenbeck(),
    Constant(),
    LinearTrend(),
    LinearTrend(0.5, sigma0=0),
    Matern(1.5, 2),
    Matern(2.5, 2) + BrownianMotion(0.2) + OrnsteinUhlenbeck(),
    Periodic(4, 1),
    SquaredExponential(2),
    FractionalBrownianMotion(0.01, sigma0=0),
    FractionalBrownianMotion(0.99),
]


def simulated(process, times, cost, discount_factor=0):
    sim = Simulation(Environment(process), seed=1)
    agent = ForwardLookingAgent(cost, discount_factor) if discount_factor else MyopicAgent(cost)
    sim.add(agent, schedule=At(times), trace=True)
    return sim.run().trace


@pytest.fixture(params=[optimal_plan, simulated])
def plan(request):
    return request.param


def present_value(table, cost, factor):
    return (table.variance + cost * table.precision) @ factor**table.time


def plain_problem(process, times, cost, factor):
    """The present value and its gradient, with each posterior from a fresh linear solve."""
    K = process.covariance(times[:, None], times)

    def objective(p):
        value, gradient = cost * p @ factor**times, cost * factor**times
        for n, time in enumerate(times, 1):
            row = np.linalg.solve(np.eye(n) + K[:n, :n] * p[:n], K[:n, n - 1])
            value += factor**time * row[-1]
            gradient[:n] -= factor**time * row**2
        return value, gradient

    return objective


def assert_optimal(process, table, cost, factor):
    """The problem is convex, so no gain at the margin means no gain at all."""
    times, p = table.time.to_numpy(), table.precision.to_numpy()
    value, gradient = plain_problem(process, times, cost, factor)(p)
    margins = gradient / (cost * factor**times)
    assert present_value(table, cost, factor) == pytest.approx(value, rel=1e-9, abs=1e-12)
    assert np.abs(np.minimum(p, margins)).max() < 1e-8


@pytest.mark.parametrize("cost", [0.25, 2, 16])
def test_proposition_1_a_myopic_agent_waits_and_then_holds_its_variance(plan, cost):
    target, prior = cost**0.5, 1 + 0.64 * IRREGULAR
    was_buying = np.append(False, prior[:-1] > target)
    before = np.where(was_buying, target + 0.64 * np.diff(IRREGULAR, prepend=0), prior)
    table = plan(BrownianMotion(sigma=0.8), IRREGULAR, cost)
    assert_allclose(table.precision, np.maximum(1 / target - 1 / before, 0), atol=1e-12)
    assert_allclose(table.variance, np.minimum(prior, target))


@pytest.mark.parametrize(("cost", "factor"), [(0.25, 0.9), (30, 0.5), (30, 0.9999), (1e-8, 0.99)])
def test_proposition_2_a_forward_looking_agent_does_so_with_a_lower_target(plan, cost, factor):
    target = brentq(lambda v: v**-2 - factor / (v + 1) ** 2 - 1 / cost, 1e-9, 10, xtol=1e-18)
    prior = 1 + np.arange(20)
    before = np.minimum(prior, np.append(np.inf, np.full(19, target + 1)))
    table = plan(BrownianMotion(), range(60), cost, factor)[:20]
    assert_allclose(table.precision, np.maximum(1 / target - 1 / before, 0), rtol=1e-9)
    assert_allclose(table.variance, np.minimum(prior, target), rtol=1e-9)


@pytest.mark.parametrize("cost", [0.25, 15.9, 16, 20])
def test_proposition_3_about_a_reverting_state_it_buys_always_or_never(plan, cost):
    kept = np.append(0, np.exp(-np.diff(IRREGULAR) / 4))
    expected = cost**-0.5 - 1 / (kept * cost**0.5 + (1 - kept) * 4) if cost < 16 else 0
    table = plan(OrnsteinUhlenbeck(sigma=1, sigma0=2), IRREGULAR, cost)
    assert_allclose(table.precision, expected, atol=1e-12)


@pytest.mark.parametrize(
    ("process", "precisions"),
    [
        (BrownianMotion(), [1, 4 / 3, 4 / 3]),
        (OrnsteinUhlenbeck(), [1, 0.7746003, 0.7746003]),
        (LinearTrend(), [1, 1.3333333, 1.4193548, 1.1974948, 1.0071236, 0.8586959, 0.7436099]),
        (Matern(1.5, 2), [1, 0.5548625, 0.6507468, 0.6349805]),
        (SquaredExponential(2), [1, 0.3622656, 0.5793631, 0.5342533]),
        (Periodic(4, 1), [1, 0.9274211, 0.9274211, 0.8576876, 0, 0]),
        (FractionalBrownianMotion(0.75), [1, 1.3333333, 1.4117259, 1.3936708]),
        (BrownianMotion() + OrnsteinUhlenbeck(), [1.5, 1.5079097, 1.5282078, 1.5348661]),
    ],
)
def test_myopic_precisions_are_the_reference_values(plan, process, precisions):
    table = plan(process, range(len(precisions)), 0.25)
    assert_allclose(table.precision, precisions, rtol=0, atol=1e-7)


def test_demand_for_signals_of_a_line_dies_away(plan):
    assert plan(LinearTrend(), range(400), 0.25).precision[399] == pytest.approx(
        0.0110975, abs=1e-7
    )


@pytest.mark.parametrize(
    ("process", "cost", "first", "later"),
    [
        (BrownianMotion(), 0.25, 1.1007382, 1.4232420),
        (OrnsteinUhlenbeck(), 0.25, 1.1237924, 0.8820789),
        (OrnsteinUhlenbeck(), 1.1, 0.1266617, 0.0835196),
    ],
)
def test_forward_looking_precisions_are_the_reference_values(plan, process, cost, first, later):
    table = plan(process, range(50), cost, 0.9)
    assert_allclose(table.precision[:20], [first] + 19 * [later], rtol=0, atol=1e-7)


@pytest.mark.parametrize(
    ("process", "forward", "myopic"),
    [
        (BrownianMotion(), 5.33681809, 5.34434633),
        (OrnsteinUhlenbeck(), 4.56280741, 4.57424245),
        (LinearTrend(), 4.70045614, 4.89419308),
    ],
)
def test_present_values_of_ten_wakeups_are_the_reference_values(plan, process, forward, myopic):
    values = [present_value(plan(process, range(10), 0.25, d), 0.25, 0.9) for d in (0.9, 0)]
    assert_allclose(values, [forward, myopic], rtol=0, atol=1e-7)


def test_the_plan_for_a_line_buys_early_and_stops_before_the_end(plan):
    early = [1.2807466, 1.5323115, 1.7398321, 1.6048718, 1.4755838]
    late = [1.3655204, 1.2734857, 1.1966150, 0.7126846, 0]
    assert_allclose(plan(LinearTrend(), range(10), 0.25, 0.9).precision, early + late, 0, 1e-7)


def test_a_plan_skips_a_wakeup_that_closely_follows_another(plan):
    table = plan(BrownianMotion(), IRREGULAR, 0.25, 0.9)
    expected = [2.0800836, 0.4785306, 0, 2.5234171, 0, 2.0205520, 0.9473362, 1.7999380]
    assert_allclose(table.precision, expected, rtol=0, atol=1e-7)
    assert list(table.precision == 0) == [p == 0 for p in expected]
    assert present_value(table, 0.25, 0.9) == pytest.approx(3.82174747, abs=1e-7)


@pytest.mark.parametrize("process", PROCESSES, ids=str)
def test_a_general_solver_finds_the_same_plan(process):
    objective = plain_problem(process, IRREGULAR, 0.25, 0.9)
    options = {"ftol": 0, "gtol": 1e-12, "maxcor": 30}
    found = minimize(objective, np.ones(8), jac=True, bounds=[(0, None)] * 8, options=options)
    table = optimal_plan(process, IRREGULAR, 0.25, 0.9)
    assert_allclose(table.precision, found.x, atol=1e-5)
    assert present_value(table, 0.25, 0.9) <= found.fun + 1e-10


@pytest.mark.parametrize("process", PROCESSES, ids=str)
@given(
    gaps=st.lists(st.sampled_from([0, 1e-9, 0.01, 0.1, 0.5, 1, 4]), min_size=1, max_size=15),
    cost=st.sampled_from([0.001, 0.25, 1.1, 30]),
    factor=st.sampled_from([0.05, 0.9, 0.9999]),
)
def test_no_change_of_a_precision_improves_a_plan(process, gaps, cost, factor):
    assert_optimal(process, optimal_plan(process, np.cumsum(gaps), cost, factor), cost, factor)


class Stepping(GaussianProcess):
    """A user's own process, which keeps still between steps."""

    def __init__(self, *components):
        self.space = StateSpace(components)

    @property
    def state_space(self):
        return self.space


OWN_PROCESSES = {
    "AR(1)": Stepping(Component.discrete(0.8, 1)),
    "explosive": Stepping(Component.discrete(-1.1, 1, covariance0=1)),
    "white": Stepping(Component.discrete(0, 1)),
    "mixed": Stepping(
        Component.discrete([[0.5, 0.3], [1, 0]], [[1], [0]], loading=[0, -2], step=0.7),
        Component.continuous([[0, 1], [-4, -1]], [[0], [2]], loading=[0.5, 0.1]),
    ),
    "ten lags": Stepping(Component.discrete(np.eye(10, k=-1), np.eye(10, 1), np.ones(10))),
}


@pytest.mark.parametrize("process", OWN_PROCESSES.values(), ids=OWN_PROCESSES)
def test_a_users_own_state_space_process_is_planned_optimally(process):
    assert_optimal(process, optimal_plan(process, np.arange(20) * 0.4, 0.5, 0.9), 0.5, 0.9)


@pytest.mark.parametrize("interval", [0.5, 2])
@pytest.mark.parametrize("process", OWN_PROCESSES.values(), ids=OWN_PROCESSES)
def test_agents_plan_for_a_state_that_moves_in_steps(process, interval):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    agent = ForwardLookingAgent(0.5, 0.7, prior=process)
    group = sim.add(agent, schedule=Every(interval, start=0.25))
    plan = optimal_plan(process, 0.25 + interval * np.arange(150), 0.5, 0.7)
    assert group["target"][0] == pytest.approx(plan.variance[0], rel=1e-7)


def test_a_smooth_state_is_planned_on_a_grid_that_is_singular_to_rounding():
    process = SquaredExponential(1)
    assert_optimal(process, optimal_plan(process, np.arange(100) / 30, 0.25, 0.9), 0.25, 0.9)


class Unrecognised(GaussianProcess):
    """Hides a state-space form."""

    def __init__(self, process):
        self.process = process

    def covariance(self, s, t):
        return self.process.covariance(s, t)


def test_dense_windows_join_up_to_the_recursive_plan():
    process = Matern(1.5, 1)
    times = np.random.default_rng(1).exponential(size=530).cumsum()
    dense, recursive = (optimal_plan(p, times, 0.1, 0.9) for p in (Unrecognised(process), process))
    assert_allclose(dense, recursive, atol=1e-8)


def test_recursive_windows_join_up_to_the_one_dimensional_plan():
    times = np.random.default_rng(2).exponential(0.3, size=10_000).cumsum()
    with_a_trace = BrownianMotion() + 1e-8 * OrnsteinUhlenbeck()
    two, one = (optimal_plan(p, times, 0.25, 0.9) for p in (with_a_trace, BrownianMotion()))
    assert_allclose(two, one, atol=1e-8)


def test_a_constant_is_learnt_at_once_however_long_the_horizon():
    table = optimal_plan(Constant(), range(100_000), 0.25, 0.9999)
    discounts = (1 - 0.9999**100_000) / (1 - 0.9999)
    assert table.precision[0] == pytest.approx((discounts / 0.25) ** 0.5 - 1, rel=1e-9)
    assert not table.precision[1:].any()


@pytest.mark.parametrize("process", [BrownianMotion(), LinearTrend(), SquaredExponential(2)])
@pytest.mark.parametrize("unit", [1e-6, 1e9])
def test_a_plan_does_not_depend_on_the_states_units(plan, process, unit):
    usual = optimal_plan(process, IRREGULAR, 0.25, 0.9)
    scaled = plan(unit * process, IRREGULAR, 0.25 * unit**4, 0.9)
    assert_allclose(scaled.precision * unit**2, usual.precision, atol=1e-9)
    assert_allclose(scaled.variance / unit**2, usual.variance, atol=1e-9)


@pytest.mark.parametrize("process", [OrnsteinUhlenbeck(), Matern(2.5, 2), SquaredExponential(2)])
def test_a_stationary_plan_is_the_same_near_time_1e9_and_in_any_order(process):
    times = np.array([3, 0, 0.5, 3, 0.25, 9])
    late, early = (optimal_plan(process, t, 0.25, 0.9) for t in (times + 1e9, sorted(times)))
    assert_allclose(late.precision, early.precision, atol=1e-9)


def test_a_factor_of_zero_is_myopic_even_about_a_repeated_time():
    assert list(optimal_plan(BrownianMotion(), [0, 0], 0.25).precision) == [1, 0]
    assert optimal_plan(BrownianMotion(), [0, 0], 0.25, 1e-9).precision[0] == pytest.approx(
        8**0.5 - 1
    )


@pytest.mark.parametrize("process", [Constant(0), Matern(1.5, 1, 0), SquaredExponential(1, 0)])
def test_nothing_is_bought_about_a_known_state_or_at_no_times(process):
    assert not optimal_plan(process, range(5), 0.25, 0.9).precision.any()
    assert list(optimal_plan(process, [], 0.25, 0.9)) == ["time", "precision", "variance"]


class Boxcar(GaussianProcess):
    def covariance(self, s, t):
        return 1.0 * (np.abs(s - t) < 1.5)


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"cost": 0}, ValueError, "cost must be positive"),
        ({"cost": [1, 2]}, TypeError, "cost must be a number"),
        ({"discount_factor": 1}, ValueError, "discount_factor must be at least 0 and below 1"),
        ({"times": [0, np.nan]}, ValueError, "times must be finite"),
        ({"times": [[0, 1]]}, ValueError, "flat list"),
        ({"process": BrownianMotion}, TypeError, "not its class"),
        ({"process": 1e9 * LinearTrend()}, ArithmeticError, "lost in rounding"),
        ({"process": Boxcar()}, ValueError, "not positive semi-definite"),
        ({"process": SquaredExponential(1), "times": range(6000)}, ValueError, "limited to 5,000"),
    ],
)
def test_bad_input_is_refused_by_name(change, error, message):
    arguments = {"process": BrownianMotion(), "times": range(9), "cost": 1, "discount_factor": 0.9}
    with pytest.raises(error, match=message):
        optimal_plan(**arguments | change)
