import copy
import itertools
import threading

import networkx as nx
import numpy as np
import pytest
import simpy
from pandas.testing import assert_frame_equal
from scipy.stats import lognorm

from beliefsim.agents import Advice, DDMSampler, ForwardLookingAgent, MyopicAgent, SavingAgent
from beliefsim.environments import (
    BrownianMotion,
    ChangePoints,
    Environment,
    Matern,
    SquaredExponential,
)
from beliefsim.simulator import Agent, At, Every, Mean, Poisson, Simulation
from beliefsim.simulator.results.results import TABLES

COSTS = lognorm(0.5, scale=0.25)
GRAPH = nx.cycle_graph(7)


class Herd(MyopicAgent):
    compiled = True
    crowd: float = 0.0

    def update(self, signal, precision):
        mean, variance = super().update(signal, precision)
        return 0.9 * mean + 0.1 * self.crowd + 0.01 * self.normal(), variance


class Diarist(Herd):
    diary: list = []

    def on_signal(self, signal):
        self.diary.append(self.rng.random())
        self.cost = 0.2 + sum(self.diary) / 50


def zoo():
    sim = Simulation(Environment(BrownianMotion()), seed=3)
    smooth = Environment(SquaredExponential(2), "smooth")
    for name, agent, options in [
        ("lazy", MyopicAgent(COSTS), {"schedule": Poisson(1), "trace": True}),
        ("linked", Herd(COSTS, crowd=Mean("mean", graph=GRAPH)), {"schedule": Poisson(1)}),
        ("plain", Diarist(COSTS, crowd=Mean("mean", of="linked")), {"schedule": Poisson(1)}),
        ("in step", Herd(COSTS, crowd=Mean("mean")), {}),
        (
            "planning",
            ForwardLookingAgent(0.25, 0.5, prior=Matern(1.5, 2)),
            {"schedule": Poisson(1)},
        ),
        ("saving", SavingAgent(1, 1, 0.75), {}),
        ("forgetful", MyopicAgent(COSTS, memory=2), {"schedule": At([1, 4, 4, 7])}),
        ("advised", MyopicAgent(0.25, advice=Advice(GRAPH)), {}),
        ("history", MyopicAgent(COSTS), {"environment": smooth}),
        ("jumps", MyopicAgent(COSTS, prior=ChangePoints(0.2)), {}),
        ("deciding", DDMSampler(0.05, trials=5), {}),
    ]:
        sim.add(agent, 7, name=name, **options)
    lazy, plain, calls = sim.groups["lazy"], sim.groups["plain"], []

    def tax():
        calls.append(sim.now)
        lazy["cost"] *= 1.1
        return {"calls": len(calls), "cost": lazy["cost"].mean()}

    sim.on(Poisson(1), tax)
    sim.on(At([2, 6]), lambda: plain.remove(plain[0]))
    sim.on(At([1.5, 5]), lambda: sim.shock(1))
    return sim


def assert_same(first, second):
    for name in TABLES:
        assert_frame_equal(getattr(first, name), getattr(second, name), check_exact=True)


@pytest.fixture(scope="module")
def unforked():
    return zoo().run(9)


@pytest.mark.parametrize("time", [0, 3.3])
def test_a_fork_that_is_left_alone_equals_its_original(time, unforked):
    sim = zoo()
    sim.run(time)
    twin = sim.fork()
    assert_same(sim.run(9), unforked)
    del sim
    assert_same(copy.deepcopy(twin).run(9), unforked)
    assert_same(twin.run(9), unforked)


def test_changing_a_fork_leaves_the_original_alone(unforked):
    sim = zoo()
    sim.run(3)
    twin = sim.fork()
    twin.shock(10)
    for group in twin.groups.values():
        group["cost"] *= 2
    twin.groups["in step"].add(600)
    assert not twin.run(9).summary.squared_error.eq(unforked.summary.squared_error).any()
    assert_same(sim.run(9), unforked)


def test_a_hook_may_fork_in_the_middle_of_a_run():
    sim, twins = Simulation(Environment(BrownianMotion()), seed=1), []
    sim.add(MyopicAgent(COSTS), 5)
    sim.on(At([2]), lambda: twins.append(sim.fork()))
    assert_same(sim.run(5), twins[0].run(5))


savers = None


def pay():
    savers["wealth"] += 1


class Saver(Agent):
    wealth: float = 0.0


def test_a_modules_function_acts_on_the_forks_copy_of_its_globals(monkeypatch):
    sim = Simulation(None)
    monkeypatch.setitem(globals(), "savers", sim.add(Saver(), name="savers"))
    sim.on(Every(1), pay)
    twin, group = copy.deepcopy((sim, savers))
    twin.run(3)
    assert (group["wealth"].item(), savers["wealth"].item()) == (3, 0)
    assert group is twin.groups["savers"]


class Patient(Agent):
    desk: simpy.Resource

    def run(self):
        with self.desk.request() as turn:
            yield turn
            yield self.sim.clock.timeout(1)
        self.record()


def test_a_live_process_is_refused_by_name_and_an_ended_one_is_not():
    sim = Simulation(None)
    sim.add(Patient(desk=simpy.Resource(sim.clock)), 2, schedule=At([0, 5]))
    sim.run(1.5)
    with pytest.raises(TypeError, match=r"cannot be forked: the generator Patient\.run"):
        sim.fork()
    sim.run(4)
    assert_same(sim.fork().run(), sim.run())


def test_what_cannot_be_copied_is_refused_by_name():
    sim, lock = Simulation(None), threading.Lock()
    sim.on(Every(1), lambda: lock.locked())
    with pytest.raises(TypeError, match=r"cannot be forked.*lock"):
        sim.fork()


def test_a_copy_of_an_agent_is_a_template_with_its_present_fields():
    for kind in (Herd, Diarist):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        group = sim.add(kind(cost=np.array([1.0, 2.0])), 2)
        twin = copy.copy(group[1])
        twin.cost *= 5
        group.add(5000, cost=1)
        assert (twin.cost, group[1].cost) == (10, 2)
        with pytest.raises(AttributeError, match="template"):
            twin.receive(1, 1)
        assert list(sim.add(twin)["cost"]) == [10]


def test_a_users_environment_names_the_forks_own_path():
    environment = Environment(BrownianMotion())
    sim = Simulation(environment, seed=1)
    twin = sim.fork()
    twin.shock(50, environment)
    group = twin.add(MyopicAgent(1), environment=environment)
    assert group.state() == pytest.approx(sim.state() + 50)


def test_a_deep_copy_of_a_users_model_is_one_whole():
    class Model:
        def __init__(self):
            self.sim = Simulation(None)
            self.group, self.log = self.sim.add(Saver()), []
            log = self.log
            self.sim.on(Every(1), self.pay)
            self.sim.on(Every(2), lambda: log.append(1))

        def pay(self):
            self.group["wealth"] += 1

    model = Model()
    twin = copy.deepcopy(model)
    twin.sim.run(3)
    assert (twin.group["wealth"].item(), twin.log) == (3, [1, 1])
    assert (model.group["wealth"].item(), model.log) == (0, [])


def test_a_class_whose_method_would_change_the_original_is_refused():
    class Taxman(Agent):
        def step(self):
            payers["wealth"] -= 1

    sim = Simulation(None)
    payers = sim.add(Saver())
    sim.add(Taxman())
    with pytest.raises(TypeError, match=r"Taxman\.step names `payers`"):
        sim.fork()


def test_a_counter_is_copied_as_it_is_and_agents_may_hold_each_other_in_a_long_chain():
    sim, counter = Simulation(None), itertools.count(0, 5)
    group = sim.add(Saver(), 3000, name="g", schedule=At([]))
    for agent, friend in itertools.pairwise(group):
        agent.friend = friend
    sim.on(Every(1), lambda: {"count": next(counter)})
    sim.run(1)
    twin = sim.fork()
    assert list(twin.run(3).records["count"]) == list(sim.run(3).records["count"]) == [0, 5, 10]
    assert twin.groups["g"][2998].friend is twin.groups["g"][2999]
