import copy
import pickle
import traceback

import pytest
import simpy

from beliefsim.simulator import Agent, At, Every, Poisson, Simulation
from beliefsim.simulator.engine import Seat


@pytest.fixture
def sim():
    return Simulation(None, seed=1)


class Diarist(Agent):
    diary: list = []
    log: object = None

    def step(self):
        self.diary.append(self.rng.normal())
        if self.log:
            self.log((self.now, self.group.name))


def test_a_plain_agent_is_a_lasting_object_with_its_own_attributes(sim):
    group = sim.add(Diarist(), n=4)
    third = group[3]
    sim.run(2)
    group.remove(group["agent"] == 0)
    sim.run(3)
    assert third is group[2]
    assert type(third) is Diarist
    assert [len(agent.diary) for agent in group] == [3, 3, 3]
    assert len({x for agent in group for x in agent.diary}) == 9
    assert Diarist.diary == []


def test_plain_agents_run_in_time_order_across_groups(sim):
    log = []
    for schedule in (Poisson(2), Every(0.25), Poisson(3)):
        sim.add(Diarist(log=lambda entry: log.append(entry)), n=5, schedule=schedule)
    results = sim.run(5)
    assert log == sorted(log, key=lambda entry: entry[0])
    assert len(log) == results.summary.wakeups.sum()


class Patient(Agent):
    desk: simpy.Resource
    waited: float = 0
    measures = ("waited",)

    def run(self):
        arrived = self.now
        with self.desk.request() as turn:
            yield turn
            self.waited = self.now - arrived
            yield self.sim.clock.timeout(2)
        self.record()


def test_processes_share_a_resource(sim):
    sim.add(Patient(desk=simpy.Resource(sim.clock, 1)), n=3)
    results = sim.run()
    assert list(results.agents.waited) == [0, 2, 4]
    assert list(results.timeline.wakeups) == [0, 0, 1, 0, 1, 0, 1]


def test_wakeups_queue_while_a_process_is_busy(sim):
    sim.add(Patient(desk=simpy.Resource(sim.clock, 9)), schedule=At([0, 1, 1.5, 9]), trace=True)
    assert list(sim.run().trace.time) == [2, 4, 6, 11]


def test_a_removed_agent_gives_back_what_it_holds(sim):
    group = sim.add(Patient(desk=simpy.Resource(sim.clock, 1)), n=3)
    sim.run(1)
    group.remove(group["agent"] < 2)
    agents = sim.run().agents
    assert list(agents.wakeups) == [0, 0, 1]
    assert agents.waited[2] == 1


def test_a_process_can_be_interrupted(sim):
    class Sleeper(Agent):
        woke: float = -1

        def run(self):
            try:
                yield self.sim.clock.timeout(10)
            except simpy.Interrupt:
                self.woke = self.now

    group = sim.add(Sleeper(), n=2)
    sim.on(At([3]), lambda: group[1].process.interrupt())
    assert list(sim.run().agents.woke) == [-1, 3]


class Odd(Exception):
    def __init__(self, code, reason):
        super().__init__(code, reason)


class Stepper(Agent):
    def step(self):
        self.check()

    def check(self):
        if self.id == 2 and self.now > 2:
            raise Odd(1, "broken")


class Runner(Stepper):
    def run(self):
        yield self.sim.clock.timeout(3)
        self.check()


@pytest.mark.parametrize("kind", [Stepper, Runner])
def test_an_error_keeps_its_traceback_and_says_who_and_when(sim, kind):
    sim.add(kind(), n=4, name="crowd")
    with pytest.raises(Odd, match=f"{kind.__name__} agent 2 of group 'crowd' at time 3") as caught:
        sim.run(5)
    assert traceback.extract_tb(caught.value.__traceback__)[-1].name == "check"


def test_a_measure_must_be_a_field_and_a_number(sim):
    class Misspelt(Agent):
        wealth: float = 0
        measures = ("welth",)

    class Wordy(Agent):
        mood: float = 0
        measures = ("mood",)

        def step(self):
            self.mood = "fine"

    with pytest.raises(TypeError, match=r"'welth'.*wealth"):
        sim.add(Misspelt())
    sim.add(Wordy())
    with pytest.raises(TypeError, match=r"Wordy.mood must be a number"):
        sim.run(1)


def test_a_field_cannot_hide_a_built_in_name():
    with pytest.raises(TypeError, match="'now'"):

        class Clash(Agent):
            now: float = 0


def test_a_field_may_be_called_id_or_process(sim):
    class Badge(Agent):
        id: int
        process: str = "slow"

    group = sim.add(Badge(id=[7, 8]), n=2)
    assert (group[1].id, group[1].process, list(group["agent"])) == (8, "slow", [0, 1])


def test_waiting_for_ever_does_not_keep_a_run_going(sim):
    class Idler(Agent):
        def run(self):
            yield self.sim.clock.timeout(2)
            yield self.sim.clock.timeout(float("inf"))

    sim.add(Idler())
    assert sim.run().time == 2


def test_a_simulation_cannot_be_pickled_and_a_live_agent_cannot_be_copied_deeply(sim):
    group = sim.add(Diarist())
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(sim)
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(group[0])
    with pytest.raises(TypeError, match="template"):
        sim.add(group[0])


def test_a_removed_agents_helper_process_runs_out_and_counts_for_nothing(sim):
    class Boss(Agent):
        def run(self):
            yield self.sim.clock.process(self.errand())

        def errand(self):
            yield self.sim.clock.timeout(2)
            self.record()

    group = sim.add(Boss(), n=2)
    sim.on(At([1]), lambda: group.remove([True, False]))
    assert list(sim.run().agents.wakeups) == [0, 1]


class Ticker(Agent):
    level: float = 0
    measures = ("level",)

    def run(self):
        while True:
            self.record()
            yield self.sim.clock.timeout(1)


def test_a_hook_comes_before_processes_at_its_time_and_woken_follows_their_records(sim):
    group = sim.add(Ticker(), trace=True)
    sim.on(At([0, 2]), lambda: group.set("level", sim.now + 1))
    assert list(sim.run(2.5).trace.level) == [1, 1, 3]
    sim.clock.run(group.woken)
    assert (sim.now, group[0].wakeups) == (3, 4)


class Sleeper(Agent):
    def run(self):
        yield self.sim.clock.timeout(10)


@pytest.mark.parametrize("interrupted", [False, True])
@pytest.mark.parametrize("time", [0, 3])
def test_whoever_waits_for_a_removed_agent_goes_on(sim, interrupted, time):
    group, woke = sim.add(Sleeper(), n=2), []
    process = group[0].process

    def wait():
        yield process
        woke.append(sim.now)

    def dismiss():
        if interrupted:
            process.interrupt()
        group.remove(group[0])

    sim.clock.process(wait())
    sim.on(At([time]), dismiss)
    sim.run()
    assert (woke, process.is_alive) == ([time], False)


def test_an_agent_may_remove_itself_or_one_that_waits_for_the_same_event(sim):
    bell = sim.clock.timeout(2)

    class Quitter(Agent):
        rang: bool = False

        def run(self):
            yield bell
            self.rang = True
            self.group.remove(self.group[1])
            self.group.remove(self)
            yield self.sim.clock.timeout(5)
            raise AssertionError("a removed agent went on")

    group = sim.add(Quitter(), n=2)
    processes = [agent.process for agent in group]
    assert list(sim.run().agents.rang) == [True, False]
    assert not any(process.is_alive for process in processes)


@pytest.mark.parametrize("schedule", [Every(1), Poisson(1)])
def test_leaving_one_by_one_moves_each_agent_only_a_few_times(sim, schedule, monkeypatch):
    class Mayfly(Agent):
        def step(self):
            self.group.remove(self)

    moves, place = [], Seat.place
    monkeypatch.setattr(Seat, "place", lambda *given: moves.append(1) or place(*given))
    sim.add(Mayfly(), n=2000, schedule=schedule)
    agents = sim.run(30).agents
    assert list(agents.wakeups) == [1] * 2000
    assert len(moves) < 4 * 2000
