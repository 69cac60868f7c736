import math

import networkx as nx
import numpy as np
import pytest
import simpy
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

from beliefsim.agents import DDMSampler, ForwardLookingAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, ChoiceTask, Environment, SquaredExponential
from beliefsim.simulator import Agent, At, Every, Mean, Poisson, Simulation, Total


class Follower(Agent):
    compiled = True
    opinion: float = 0.0
    heard: float = -1.0
    measures = ("opinion", "heard")

    def step(self):
        self.opinion = 0.6 * self.opinion + 0.3 * self.heard + 1


class PlainFollower(Follower):
    compiled = False


class Forecaster(MyopicAgent):
    compiled = True
    action: float = 0.0
    crowd: float = 0.0

    def action_loss(self, state):
        self.action = 0.7 * self.mean + 0.3 * self.crowd
        return (self.action - state) ** 2


class PlainForecaster(Forecaster):
    compiled = False


both = pytest.mark.parametrize("kind", [Follower, PlainFollower])


def opinions(n, seed=0):
    return np.random.default_rng(seed).normal(size=n)


def weighted_graph(n):
    """Directed, with a loop, a parallel edge, and a node that hears nobody."""
    graph = nx.MultiDiGraph(nx.gnp_random_graph(n, 4 / n, seed=1, directed=True))
    graph.add_edges_from([(1, 1), (2, 3), (2, 3)])
    graph.remove_edges_from(list(graph.out_edges(0, keys=True)))
    for k, edge in enumerate(graph.edges):
        graph.edges[edge]["trust"] = 1 + k % 3
    return graph


def matrix_of(graph, weight):
    matrix = nx.to_numpy_array(graph, weight=weight)
    return matrix if weight else (matrix > 0) * 1.0


def heard_through(link, matrix, values, before):
    total, weight = matrix @ values, matrix.sum(axis=-1)
    if link is Total:
        return total
    return np.where(weight > 0, total / np.where(weight > 0, weight, 1), before)


@both
@pytest.mark.parametrize("link", [Mean, Total])
@pytest.mark.parametrize("network", [None, "plain", "trust"])
def test_on_a_timetable_all_read_before_any_acts(kind, link, network):
    n, graph, weight = 300, weighted_graph(300), "trust" if network == "trust" else None
    options = {"graph": graph, "weight": weight} if network else {}
    matrix = matrix_of(graph, weight) if network else np.ones((n, n))
    sim = Simulation(None)
    group = sim.add(kind(opinion=opinions(n), heard=link("opinion", **options)), n)
    assert list(group["heard"]) == [-1] * n
    sim.run(4)
    opinion, heard = opinions(n), np.full(n, -1.0)
    for _ in range(4):
        heard = heard_through(link, matrix, opinion, heard)
        opinion = 0.6 * opinion + 0.3 * heard + 1
    np.testing.assert_allclose(group["opinion"], opinion, rtol=1e-12)


def simpy_model(wakeups, start, read):
    """Each agent as a process, at the times of the trace. `read(name, i, opinions, heard)`."""
    clock, opinion = simpy.Environment(), {name: values.copy() for name, values in start.items()}

    def agent(name, i, times):
        heard = -1.0
        for time in times:
            yield clock.timeout(time - clock.now)
            heard = read(name, i, opinion, heard)
            opinion[name][i] = 0.6 * opinion[name][i] + 0.3 * heard + 1

    for (name, i), rows in wakeups.groupby(["group", "agent"]):
        clock.process(agent(name, i, rows.time))
    clock.run()
    return opinion


@both
@pytest.mark.parametrize("on_graph", [False, True])
def test_under_poisson_agents_act_in_the_order_of_their_times(kind, on_graph):
    n, graph = 280, weighted_graph(280)
    matrix = matrix_of(graph, "trust") if on_graph else np.ones((n, n))
    link = Mean("opinion", graph=graph, weight="trust") if on_graph else Mean("opinion")
    sim = Simulation(None, seed=1)
    agent = kind(opinion=opinions(n), heard=link)
    group = sim.add(agent, n, schedule=Poisson(stats.uniform(0.5)), name="g", trace=True)
    trace = sim.run(3).trace

    def read(name, i, opinion, heard):
        return heard_through(Mean, matrix[i], opinion["g"], heard)

    expected = simpy_model(trace, {"g": opinions(n)}, read)["g"]
    np.testing.assert_allclose(group["opinion"], expected, rtol=1e-12)
    assert sim.results.timeline.wakeups.tolist() == trace.groupby(trace.time // 1).size().tolist()


@pytest.mark.parametrize("second", [Follower, PlainFollower])
@both
@pytest.mark.parametrize("schedule", [Poisson(1), At([0.5, 2])])
def test_groups_read_each_other_under_any_mixture_of_schedules(kind, second, schedule):
    start = {"a": opinions(20), "b": opinions(1, 1), "c": opinions(9, 2)}
    sim = Simulation(None, seed=1)
    for name, agent, when in [
        ("a", kind(opinion=start["a"], heard=Mean("opinion", of=["b", "c"])), Poisson(2)),
        ("b", second(opinion=start["b"], heard=Total("opinion", of="a")), schedule),
        ("c", Follower(opinion=start["c"]), Poisson(1)),
    ]:
        sim.add(agent, len(start[name]), name=name, schedule=when, trace=True)

    def read(name, i, opinion, heard):
        means = {"a": np.r_[opinion["b"], opinion["c"]].mean(), "b": opinion["a"].sum()}
        return means.get(name, heard)

    for name, expected in simpy_model(sim.run(4).trace, start, read).items():
        np.testing.assert_allclose(sim.groups[name]["opinion"], expected, rtol=1e-12)


@both
def test_a_later_group_sees_what_an_earlier_one_just_did(kind):
    sim = Simulation(None)
    early = sim.add(kind(opinion=10, heard=Mean("opinion", of="late")), name="early")
    late = sim.add(kind(opinion=20, heard=Mean("opinion", of="early")), name="late")
    sim.run(1)
    assert (early["heard"].item(), late["heard"].item()) == (20, 13)


@pytest.mark.parametrize("kind", [Forecaster, PlainForecaster])
@pytest.mark.parametrize("process", [BrownianMotion(drift=5), SquaredExponential(3)], ids=repr)
@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_a_learners_mean_counts_as_of_its_latest_wakeup(kind, process, schedule):
    class Logged(kind):
        compiled, measures = kind.compiled, ("crowd",)

    sim = Simulation(Environment(process), seed=1)
    sim.add(Logged(cost=0.25, crowd=Mean("mean")), 4, schedule=schedule, trace=True)
    trace, means = sim.run(5).trace, np.zeros(4)
    assert len(trace) > 10
    for _, rows in trace.groupby("time"):
        np.testing.assert_allclose(rows.crowd, means.mean(), rtol=1e-12)
        means[rows.agent] = rows["mean"]


@both
@pytest.mark.parametrize("schedule", [At([]), Poisson(1e-9)])
def test_outside_changes_births_and_deaths_count_at_once(kind, schedule):
    sim = Simulation(None, seed=1)
    group = sim.add(kind(opinion=[1, 2, 3]), 3, name="g", schedule=schedule)
    reader = sim.add(kind(heard=Mean("opinion", of="g")), trace=True)
    sim.on(At([1]), lambda: group.set("opinion", 9, where=[True, False, False]))
    sim.on(At([2]), lambda: group.remove([False, True, False]))
    sim.on(At([3]), lambda: group.add(598, opinion=1))
    sim.on(At([4]), lambda: group.remove(np.ones(600, bool)))
    assert list(sim.run(5).trace.heard) == pytest.approx([2, 14 / 3, 6, 610 / 600, 610 / 600])
    assert len(reader) == 1


def test_received_signals_and_set_beliefs_reach_a_link():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(MyopicAgent(cost=1), 2, name="g", schedule=At([]))
    sim.add(Follower(heard=Total("mean", of="g")), trace=True)
    sim.on(At([1]), lambda: group.receive(3, math.inf, where=[True, False]))
    sim.on(At([2]), lambda: setattr(group[1], "mean", 4))
    assert list(sim.run(3).trace.heard) == [0, 3, 7]


@both
def test_an_extra_wakeup_reads_first_even_before_a_run(kind):
    group = Simulation(None).add(kind(opinion=[2, 4, 9], heard=Mean("opinion")), 3)
    group.wake([True, True, False])
    assert list(group["heard"]) == [5, 5, -1]


def test_a_process_reads_whenever_it_resumes():
    class Talker(Agent):
        said: float = 0.0
        pause: float
        total: float = 0.0

        def run(self):
            while True:
                yield self.sim.clock.timeout(self.pause)
                self.said = self.total + 1

    sim = Simulation(None)
    group = sim.add(Talker(pause=[2, 3], total=Total("said")), 2)
    sim.run(4.5)  # at the times 2, 3 and 4
    assert list(group["said"]) == [4, 2]


def test_a_group_added_during_a_run_may_name_one_added_after_it():
    sim = Simulation(None)

    def arrive():
        sim.add(Follower(heard=Mean("opinion", of="second")), name="first")
        sim.add(Follower(opinion=7), name="second")

    sim.on(At([2]), arrive)
    assert sim.run(3).summary.heard["first"] == 7


def test_a_matrix_may_lead_from_one_group_into_another():
    sim = Simulation(None)
    shops = sparse.csr_array([[1, 0, 3], [0, 0, 0]])
    link = Mean("opinion", of="sellers", graph=shops, weight=True)
    buyers = sim.add(Follower(heard=link), 2)
    sim.add(Follower(opinion=[4, 5, 8]), 3, name="sellers")
    sim.run(1)
    assert list(buyers["heard"]) == [7, -1]


def test_agents_on_a_graph_are_labelled_by_their_nodes():
    sim = Simulation(None)
    sim.add(Follower(heard=Mean("opinion", graph=nx.Graph([("x", "y")]))), 2)
    assert list(sim.run(1).agents.node) == ["x", "y"]


@pytest.mark.parametrize("schedule", [Every(1), Poisson(0.5)])
@pytest.mark.parametrize("on_graph", [False, True])
def test_threads_change_nothing(schedule, on_graph):
    n = 60_000
    ring = sparse.diags_array([1.0, 1.0], offsets=[1, -700], shape=(n, n)) if on_graph else None

    def run(threads):
        sim = Simulation(Environment(BrownianMotion()), seed=1, threads=threads)
        agent = Forecaster(cost=stats.lognorm(0.5), crowd=Mean("action", graph=ring))
        sim.add(agent, n, schedule=schedule)
        return sim.run(3)

    one, three = run(1), run(3)
    for name in ("summary", "timeline", "agents"):
        assert_frame_equal(getattr(one, name), getattr(three, name), check_exact=True)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_being_read_leaves_a_group_as_it_was(schedule):
    def agents(read):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        sim.add(MyopicAgent(cost=stats.lognorm(0.5)), 300, schedule=schedule, name="g")
        sim.run(2)
        if read:
            sim.add(Follower(heard=Mean("mean", of="g")), schedule=Poisson(3))
        return sim.run(6).agents.query("group == 'g'").dropna(axis=1)

    assert_frame_equal(agents(True), agents(False), check_exact=True)


def added(agent, n=3, environment=None):
    sim = Simulation(environment)
    group = sim.add(agent, n)
    sim.run(1)
    return group


TRIANGLE = nx.cycle_graph(3)


class Counter(Follower):
    count: int = 0
    label: str = ""


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: added(Follower(heard=Mean("opinon"))), "no numeric column 'opinon'. Did you"),
        (lambda: added(Follower(heard=Mean("opinion", of="x"))), "no group 'x'. There are: Fol"),
        (lambda: added(Follower(heard=Mean("opinion", graph=TRIANGLE)), 4), "3 nodes, but.* 4 ag"),
        (lambda: added(Follower(heard=Mean("opinion", graph=TRIANGLE))).add(), "none can be added"),
        (lambda: added(Follower()).set("heard", Mean("opinion")), "only in the template"),
        (lambda: added(Counter(count=Mean("opinion"))), "count .* annotated float"),
        (lambda: Counter(label=Mean("opinion")), "label .* annotated float"),
        (lambda: added(DDMSampler(cost=Mean("rt")), 1, ChoiceTask()), "compiled = False"),
        (lambda: Mean(3), "column must be a name"),
        (lambda: Total("x", of=[]), "must be a group's name"),
        (lambda: Mean("x", weight="trust"), "needs a graph"),
        (lambda: Mean("x", graph=[(0, 1)]), "Mean's graph must be a networkx graph"),
        (lambda: Mean("x", graph=-sparse.eye_array(2), weight=True), "not negative"),
    ],
)
def test_a_bad_link_is_refused_by_name(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


@both
@pytest.mark.parametrize("schedule", [Every(1), Poisson(5)])
def test_a_field_that_is_set_on_one_agent_counts_from_then_on(kind, schedule):
    sim = Simulation(None, seed=1)
    group = sim.add(kind(opinion=1), 2, name="g", schedule=At([]))
    sim.add(Follower(heard=Mean("opinion", of="g")), schedule=schedule, trace=True)
    sim.on(At([2]), lambda: setattr(group[0], "opinion", 9))
    trace = sim.run(4).trace
    assert list(trace.heard) == [5 if time >= 2 else 1 for time in trace.time]


def test_a_change_of_cost_leaves_the_belief_that_others_read():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(Follower(heard=Mean("variance", of="g")), trace=True)
    group = sim.add(MyopicAgent(cost=1), name="g")
    sim.on(Every(1), lambda: group.set("cost", 1))
    assert list(sim.run(3).trace.heard) == pytest.approx([1, 1, 1])


def test_processes_that_start_together_all_read_first():
    class Once(Agent):
        said: float = 0.0
        total: float = 0.0

        def run(self):
            self.said = self.total + 1

    sim = Simulation(None)
    group = sim.add(Once(total=Total("said", of=["first", "second"])), 2, name="first")
    sim.add(Once(), name="second")
    sim.run()
    assert list(group["said"]) == [2, 2]


def test_a_field_that_agents_plan_by_cannot_be_linked():
    with pytest.raises(ValueError, match=r"cost cannot be Mean.*plan by it"):
        added(ForwardLookingAgent(Mean("variance"), 0.9), 1, Environment(BrownianMotion()))


@both
def test_a_graph_leads_to_the_living_of_a_group_that_has_lost_an_agent(kind):
    sim = Simulation(None)
    source = sim.add(kind(opinion=[1, 2, 3, 4]), 4, name="g", schedule=At([]))
    source.remove(source[0])
    readers = sim.add(Follower(heard=Total("opinion", of="g", graph=sparse.eye_array(3))), 3)
    sim.run(1)
    assert list(readers["heard"]) == [2, 3, 4]
