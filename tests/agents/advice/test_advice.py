import math
from decimal import Decimal, localcontext

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from beliefsim.agents import Advice, BudgetAgent, ForwardLookingAgent, Learner, MyopicAgent
from beliefsim.environments import (
    BrownianMotion,
    Constant,
    Environment,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    SquaredExponential,
)
from beliefsim.simulator import At, CompileError, Every, Poisson, Simulation

RULES = ("bayes", "naive", "average")
WALK, FADING = BrownianMotion(), OrnsteinUhlenbeck.from_half_life(3, level=2)
# A persistence of 0.9 and a shock variance of 1 in each step.
PERSISTENT = OrnsteinUhlenbeck.from_half_life(math.log(0.5, 0.9), sigma0=0.19**-0.5)
PAIR = nx.DiGraph([("child", "mentor")])


class Scripted(Learner):
    """Buys the precision in row `wakeups` and its own column of a table."""

    script: np.ndarray

    def choose_precision(self):
        return self.script[self.wakeups, self.id]


class PlainMyopic(Learner):
    def choose_precision(self):
        return max(self.cost**-0.5 - 1 / self.variance, 0)


def on_graph(graph, rule, kind=MyopicAgent, process=WALK, seed=1, schedule=None, **fields):
    sim = Simulation(Environment(process), seed=seed)
    advice = rule if isinstance(rule, Advice) else Advice(graph, rule)
    agent = kind(**{"cost": 0.25, **fields}, advice=advice)
    return sim, sim.add(agent, len(advice.nodes), name="heirs", schedule=schedule, trace=True)


def by_generation(results, column):
    trace = results.trace.query("group == 'heirs'")
    return trace[column].to_numpy().reshape(-1, trace.agent.nunique())


class Reference:
    """The model, with each error kept as its loadings on all the independent shocks so far."""

    def __init__(self, graph, rule, process):
        place = {node: i for i, node in enumerate(graph)}
        self.circles = [[i, *{place[v] for v in graph[u]} - {i}] for u, i in place.items()]
        self.rule, self.process, self.time = rule, process, 0.0
        self.means = np.full(len(graph), process.mean(0.0))
        self.variances = np.full(len(graph), process.covariance(0.0, 0.0))
        self.errors = np.sqrt(self.variances)[:, None]

    @property
    def true_variances(self):
        return (self.errors**2).sum(axis=1)

    def pool(self, listeners=None):
        weights, believed = np.eye(len(self.means)), self.variances.copy()
        for i in range(len(weights)) if listeners is None else listeners:
            heard = self.circles[i]
            variances = self.variances[heard]
            if self.rule == "bayes":
                gaps = self.errors[i] - self.errors[heard[1:]]
                left, sizes, right = np.linalg.svd(gaps, full_matrices=False)
                real = sizes > 1e-8
                others = left[:, real] @ (right[real] @ self.errors[i] / sizes[real])
                weights[i, heard] = 1 - others.sum(), *others
                believed[i] = ((weights[i] @ self.errors) ** 2).sum()
            elif self.rule == "naive":
                trust = 1 / variances if variances.min() else 1.0 * (variances == 0)
                weights[i, heard] = trust / trust.sum()
                believed[i] = 1 / trust.sum() if variances.min() else 0
            else:
                weights[i, heard], believed[i] = 1 / len(heard), variances.mean()
        self.means, self.errors = weights @ self.means, weights @ self.errors
        self.variances = believed

    def forecast(self, time):
        mean, covariance, last = self.process.mean, self.process.covariance, self.time
        slope = covariance(last, time) / covariance(last, last)
        shocks = max(covariance(time, time) - slope * covariance(last, time), 0)
        self.means = mean(time) + slope * (self.means - mean(last))
        self.variances, self.time = slope**2 * self.variances + shocks, time
        self.errors = np.c_[slope * self.errors, np.full(len(self.means), shocks**0.5)]

    def observe(self, precisions, signals=0.0, public=False):
        precisions = np.minimum(precisions, 1e100)
        kept = 1 / (1 + self.variances * precisions)
        noise = kept * self.variances * np.sqrt(precisions)
        self.means = kept * self.means + (1 - kept) * np.nan_to_num(signals)
        self.variances = np.where(precisions < 1e100, kept * self.variances, 0)
        self.errors = np.c_[kept[:, None] * self.errors, noise if public else np.diag(noise)]

    def follow(self, trace):
        """Go through one traced wake-up, and check the beliefs after it."""
        if self.errors.shape[1] > 1:
            self.pool(trace.agent)
        self.forecast(trace.time.iloc[0])
        everyone = trace.set_index("agent").reindex(range(len(self.means))).fillna({"precision": 0})
        self.observe(everyone.precision.to_numpy(), everyone.signal.to_numpy())
        assert trace.variance.to_numpy() == pytest.approx(self.variances[trace.agent], abs=1e-7)
        assert trace["mean"].to_numpy() == pytest.approx(self.means[trace.agent], abs=1e-6)


def followed(results, graph, rule, process):
    reference = Reference(graph, rule, process)
    assert len(results.trace) >= 2 * len(graph)  # the first generation hears nothing
    for start in range(0, len(results.trace), len(graph)):
        reference.follow(results.trace[start : start + len(graph)])
    return reference


@pytest.mark.parametrize(
    ("graph", "rule", "expected"),
    [
        (nx.complete_graph(10), "bayes", 0.83087972),
        (nx.complete_graph(10), "naive", 0.90733370),
        (nx.complete_graph(10), "average", 0.81826652),
        (nx.karate_club_graph(), "bayes", 0.84210781),
        (nx.karate_club_graph(), "naive", 0.89995698),
        (nx.karate_club_graph(), "average", 0.83181216),
    ],
)
def test_long_run_errors_are_the_reference_values(graph, rule, expected):
    sim, _ = on_graph(graph, rule, BudgetAgent, PERSISTENT, cost=1, budget=0.5)
    reference = followed(sim.run(until=25), graph, rule, PERSISTENT)
    assert reference.true_variances.mean() == pytest.approx(expected, abs=2e-8)


@pytest.mark.parametrize(
    ("rule", "bought", "error"), [("bayes", 1.18867296, 0.5), ("naive", 1.04761905, 0.56284039)]
)
def test_myopic_heirs_buy_less_than_they_would_alone(rule, bought, error):
    graph = nx.complete_graph(10)
    sim, group = on_graph(graph, rule)
    reference = followed(sim.run(until=25), graph, rule, WALK)
    assert np.allclose(group["precision"], bought, rtol=0, atol=1e-8)
    assert np.allclose(by_generation(sim.results, "variance"), 0.5)
    assert np.allclose(reference.true_variances, error, rtol=0, atol=1e-8)


@pytest.mark.parametrize("rule", RULES)
@given(
    size=st.integers(1, 7),
    density=st.sampled_from([0.2, 0.5, 1]),
    seed=st.integers(0, 10**6),
    process=st.sampled_from([BrownianMotion(drift=0.5, level=-3), FADING, Constant(sigma0=3)]),
    menu=st.sampled_from([(0.5, 2), (0, 0, 1), (0, 0.3, 4, math.inf)]),
)
def test_beliefs_follow_the_model_whoever_buys_what(rule, size, density, seed, process, menu):
    rng, graph = np.random.default_rng(seed), nx.gnp_random_graph(size, density, seed, True)
    times, script = rng.choice([0, 0.5, 1, 2], 8).cumsum(), rng.choice(menu, (8, size)) * 1.0
    sim, _ = on_graph(graph, rule, Scripted, process, seed, At(times), script=script)
    followed(sim.run(), graph, rule, process)


def test_bayes_matches_long_arithmetic_when_most_only_pass_on_what_they_hear():
    graph, budgets = nx.watts_strogatz_graph(20, 4, 0.3, seed=2), np.arange(20) % 10 == 0
    sim, _ = on_graph(graph, "bayes", BudgetAgent, cost=1, budget=1.0 * budgets)
    covariance = np.full((20, 20), Decimal(1))
    with localcontext(prec=200):
        for variances in by_generation(sim.run(until=25), "variance"):
            before = covariance.diagonal().copy()
            kept = 1 / (1 + before * budgets.astype(object))
            covariance = covariance * np.outer(kept, kept)
            np.fill_diagonal(covariance, before * kept)
            assert variances == pytest.approx((before * kept).astype(float), rel=1e-9)
            weights = np.full((20, 20), Decimal(0))
            for i in graph:
                heard = [i, *graph[i]]
                weights[i, heard] = best_weights(covariance[np.ix_(heard, heard)])
            covariance = weights @ covariance @ weights.T + 1


def best_weights(covariance):
    """Gauss–Jordan elimination in decimals, with a ridge far below what a float can see."""
    size = len(covariance)
    rows = np.c_[covariance + np.diag([Decimal("1e-70")] * size), [Decimal(1)] * size]
    for k in range(size):
        pivot = rows[k] / rows[k, k]
        rows -= np.outer(rows[:, k], pivot)
        rows[k] = pivot
    return rows[:, -1] / rows[:, -1].sum()


@pytest.mark.parametrize("rule", [*RULES, lambda means, variances: (0, 1)])
@pytest.mark.parametrize(
    ("kind", "fields"), [(MyopicAgent, {}), (ForwardLookingAgent, {"discount_factor": 0.9})]
)
def test_a_lone_dynasty_is_the_long_lived_agent(rule, kind, fields):
    costs = np.array([0.1, 0.25, 9])
    sim, heirs = on_graph(nx.empty_graph(3), rule, kind, cost=costs, **fields)
    alone = sim.add(kind(cost=costs, **fields), 3, stream="heirs")
    timeline = sim.run(until=20).timeline.set_index("group")
    assert np.array_equal(heirs["mean"], alone["mean"])
    assert np.array_equal(heirs["spent"], alone["spent"])
    np.testing.assert_allclose(timeline.loc["heirs"], timeline.loc[alone.name])


def test_bayesian_errors_are_as_large_as_believed_and_naive_ones_larger():
    graph, costs = nx.barabasi_albert_graph(12, 2, seed=1), np.geomspace(0.05, 2, 12)
    advice = {rule: Advice(graph, rule) for rule in ("bayes", "naive")}
    excess = []
    for seed in range(60):
        sim = Simulation(Environment(FADING), seed, record_every=None)
        for each in advice.values():
            sim.add(MyopicAgent(costs, advice=each), 12)
        agents = sim.run(until=40).agents
        excess.append((agents.squared_error - agents.variance).to_numpy().reshape(2, 12))
    bayes, naive = np.mean(excess, axis=0) / (np.std(excess, axis=0) / len(excess) ** 0.5)
    assert np.abs(bayes).max() < 3.5
    assert naive.mean() > 5


@pytest.mark.parametrize("rule", RULES)
def test_a_wrong_prior_is_used_as_if_it_were_right(rule):
    graph = nx.path_graph(4)
    sim, _ = on_graph(graph, rule, process=WALK, prior=FADING)
    followed(sim.run(until=6), graph, rule, FADING)


@pytest.mark.parametrize("rule", RULES)
def test_a_late_group_starts_from_the_prior(rule):
    graph, sim = nx.star_graph(3), Simulation(Environment(WALK), seed=1)
    sim.run(until=4.5)
    sim.add(MyopicAgent(0.25, advice=Advice(graph, rule)), 4, trace=True)
    results = sim.run(until=9)
    assert results.trace.precision[0] == pytest.approx(2 - 1 / 6)
    followed(results, graph, rule, WALK)


@pytest.mark.parametrize("kind", [MyopicAgent, PlainMyopic])
@pytest.mark.parametrize("rule", RULES)
def test_extra_wakeups_and_public_signals_enter_later_pools(rule, kind):
    graph, some = nx.lollipop_graph(3, 2), np.array([True, False, True, True, False])
    sim, group = on_graph(graph, rule, kind, FADING, cost=np.linspace(0.05, 0.3, 5))
    sim.on(At([1.5]), lambda: group.wake(where=some))
    sim.on(At([2.5]), lambda: group.receive(1.7, 3, at=2.25, where=~some))
    sim.on(At([3.5]), lambda: group.receive(math.nan, 3))
    sim.on(At([4.5]), group.wake)
    reference = Reference(graph, rule, FADING)
    generations = sim.run(until=7).trace.groupby("time")
    assert len(generations) > 2
    for time, trace in generations:
        if time == 3:
            reference.forecast(2.25)
            reference.observe(3.0 * ~some, 1.7, public=True)
        reference.follow(trace)


@pytest.mark.parametrize("rule", RULES)
def test_plain_and_compiled_heirs_agree_however_the_run_is_cut(rule):
    graph, schedule = nx.karate_club_graph(), At([0, 0.4, 1, 1, 2.5, 3, 6])
    whole, _ = on_graph(graph, rule, MyopicAgent, schedule=schedule)
    cut, group = on_graph(graph, rule, PlainMyopic, schedule=schedule)
    for until in 0.2, 1, 2.7:
        cut.run(until)
        group.forecast(9)
    for table in "timeline", "trace":
        pd.testing.assert_frame_equal(*(getattr(sim.run(8), table) for sim in (whole, cut)))


@pytest.mark.parametrize(("rule", "size"), [("bayes", 500), ("naive", 120_000)])
def test_threads_change_nothing(rule, size):
    advice = Advice(
        sparse.random(size, size, 8 / size, "csr", None, np.random.default_rng(1)), rule
    )
    means = []
    for threads in 1, 3:
        sim = Simulation(Environment(FADING), seed=1, threads=threads)
        group = sim.add(MyopicAgent(0.25, advice=advice), size)
        sim.run(until=4)
        means.append(group["mean"])
    assert np.array_equal(*means)


def test_the_timeline_does_not_see_advice_before_it_is_heard():
    sim, _ = on_graph(nx.star_graph(4), "average", schedule=Every(3))
    timeline = sim.run(until=7).timeline
    assert timeline.dispersion[2] == pytest.approx(timeline.dispersion[0])
    assert timeline.dispersion[3] == pytest.approx(by_generation(sim.results, "mean")[1].std())


class Patient(Learner):
    """Buys half a step after its generation begins."""

    heard: float = 0.0

    def run(self):
        self.heard = self.variance
        yield self.sim.clock.timeout(0.5)
        self.observe(2.0)


def test_a_run_process_starts_from_the_pool():
    sim, group = on_graph(PAIR, "naive", Patient, schedule=Every(1))
    sim.run(until=1.2)
    after_signal = 1 / (1 / 1.5 + 2)
    assert list(group["heard"]) == pytest.approx([after_signal / 2 + 0.5, after_signal + 0.5])


def final_means(graph, rule="average", **options):
    sim, group = on_graph(graph, Advice(graph, rule, **options))
    sim.run(until=5)
    return list(group["mean"])


@pytest.mark.parametrize("rule", RULES)
def test_loops_parallel_edges_and_weights_count_for_nothing_unless_asked(rule):
    plain = nx.Graph([(0, 1), (1, 2)])
    messy = nx.MultiGraph([(0, 1), (0, 1), (1, 1), (1, 2, {"weight": -7})])
    forms = (
        messy,
        plain.to_directed(),
        nx.to_scipy_sparse_array(messy),
        sparse.coo_matrix(nx.adjacency_matrix(plain)),
    )
    for form in forms:
        assert final_means(form, rule) == final_means(plain, rule)


def test_weights_add_up_and_a_loop_sets_the_weight_on_oneself():
    graph = nx.MultiDiGraph()
    graph.add_weighted_edges_from([("a", "b", 2), ("a", "b", 3)], "trust")
    graph.add_weighted_edges_from(
        [("b", "b", 0), ("b", "c", 4), ("c", "c", 0), ("c", "a", 0)], "trust"
    )
    graph.add_edge("a", "c")
    expected = np.array([[1 / 7, 5 / 7, 1 / 7], [0, 0, 1], [0, 0, 1]])
    script = np.array([[1.0, 2, 3], [0, 0, 0]])
    matrix = nx.to_scipy_sparse_array(graph, weight="trust")
    for form, weight in (graph, "trust"), (matrix, True):
        sim, _ = on_graph(form, Advice(form, "average", weight=weight), Scripted, script=script)
        means, variances = (by_generation(sim.run(2), name) for name in ("mean", "variance"))
        assert means[1] == pytest.approx(expected @ means[0])
        assert variances[1] == pytest.approx(expected @ variances[0] + 1)


def test_nodes_keep_their_labels():
    graph = nx.Graph([("007", (1, 2)), ((1, 2), 7), ("=1+1", "NA")])
    graph.add_node((3, 4))
    sim, group = on_graph(graph, "bayes")
    sim.add(MyopicAgent(0.25), 2)
    assert list(group["node"]) == list(sim.run(until=2).agents.node[:6]) == list(graph)


def test_a_rule_can_be_a_function_of_what_one_agent_hears():
    def naive(means, variances):
        return np.average(means, weights=1 / variances), 1 / (1 / variances).sum()

    graph = nx.karate_club_graph()
    assert final_means(graph, naive) == pytest.approx(final_means(graph, "naive"))
    stubborn = final_means(graph, lambda means, variances: (means[0], variances[0]))
    assert stubborn == pytest.approx(final_means(nx.empty_graph(34)))


def test_a_rule_can_pool_for_everyone_at_once():
    class DeGroot:
        def pool(self, network, means, variances):
            return network @ means, network @ variances

    graph = nx.karate_club_graph()
    assert final_means(graph, DeGroot()) == pytest.approx(final_means(graph, "average"))


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        ((0, -1), ValueError, "variance that is finite and not negative.* -1 for node 'child'"),
        ((math.nan, 1), ValueError, "mean that is finite"),
        (0.5, TypeError, "must return a mean and a variance, but returned 0.5"),
    ],
)
def test_a_rules_bad_answer_stops_the_run(answer, error, message):
    sim, _ = on_graph(PAIR, lambda means, variances: answer)
    with pytest.raises(error, match=message) as caught:
        sim.run(until=3)
    assert "group 'heirs' at time 1" in caught.value.__notes__[0]
    with pytest.raises(RuntimeError, match="cannot go on"):
        sim.run(until=3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": Poisson(1)}, "must wake together"),
        ({"kind": Patient}, "`run` process"),
        ({"memory": 3}, "memory"),
        ({"process": LinearTrend()}, "not enough to forecast LinearTrend"),
        ({"prior": Matern(1.5, 2)}, "one-dimensional Markov"),
        ({"process": SquaredExponential(2)}, "one-dimensional Markov"),
    ],
)
def test_what_cannot_be_served_exactly_is_refused_with_the_reason(options, message):
    with pytest.raises(ValueError, match=message):
        on_graph(PAIR, "bayes", **options)


def test_there_is_always_one_agent_for_each_node():
    sim, group = on_graph(PAIR, "naive")
    with pytest.raises(ValueError, match="n must be 2, but is 1"):
        sim.add(group.template)
    for change in group.add, lambda: group.remove([True, False]):
        with pytest.raises(ValueError, match="none can be added or removed"):
            change()


def test_bayes_refuses_evidence_whose_noise_it_cannot_place():
    class Gossip(MyopicAgent):
        compiled = True

        def on_signal(self, signal):
            self.receive(signal, 1.0)

    sim, group = on_graph(PAIR, "bayes", PlainMyopic)
    sim.run(until=1.5)
    before = group["mean"]
    for receive in (
        lambda: group.receive([1, 2], 1),
        lambda: group.receive(1, [1, 2]),
        lambda: group[0].receive(1, 1),
    ):
        with pytest.raises(ValueError, match="whose signals share their noise"):
            receive()
    assert np.array_equal(group["mean"], before)
    with pytest.raises(CompileError, match="whose signals share their noise"):
        on_graph(PAIR, "bayes", Gossip)


@pytest.mark.parametrize(
    ("graph", "options", "error", "message"),
    [
        ([(0, 1)], {}, TypeError, "networkx graph or a SciPy sparse matrix"),
        (nx.Graph(), {}, ValueError, "no nodes"),
        (sparse.eye(2, 3), {}, ValueError, "square"),
        (sparse.eye(10_001), {}, ValueError, "at most 10,000 nodes"),
        (PAIR, {"rule": "baies"}, ValueError, "Did you mean 'bayes'"),
        (PAIR, {"rule": 3}, TypeError, "a function, or an object"),
        (PAIR, {"rule": dict}, TypeError, "not be a class"),
        (PAIR, {"weight": "weight"}, ValueError, "only under the rule 'average'"),
        (PAIR, {"rule": "average", "weight": "trust"}, ValueError, "No edge has"),
        (-sparse.eye(2), {"rule": "average", "weight": True}, ValueError, "from 0 to 0 is -1"),
        (nx.Graph([(0, 1, {"w": "2"})]), {"rule": "average", "weight": "w"}, TypeError, "numbers"),
    ],
)
def test_a_bad_graph_or_rule_is_refused_where_it_is_given(graph, options, error, message):
    with pytest.raises(error, match=message):
        Advice(graph, **options)


def test_bayes_refuses_a_dense_graph_that_would_take_hours():
    dense = sparse.csr_array(np.random.default_rng(1).random((1300, 1300)) < 0.8)
    with pytest.raises(ValueError, match="past the limit"):
        Advice(dense)
