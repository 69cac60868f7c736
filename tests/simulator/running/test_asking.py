import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from beliefsim.agents import ForwardLookingAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, SquaredExponential
from beliefsim.simulator import Poisson, Simulation


class Restless(MyopicAgent):
    compiled = True
    fidgets: int = 0

    def fidget(self, times):
        self.fidgets += times
        self.receive(1.0, 2.0)
        return self.random() + self.fidgets

    def on_signal(self, signal):
        self.cost = 0.2 + self.random()


class PlainRestless(Restless):
    compiled = False


both = pytest.mark.parametrize("kind", [Restless, PlainRestless])


def market(agent, n=5, process=None, **options):
    sim = Simulation(Environment(process or BrownianMotion()), seed=1)
    group = sim.add(agent, n, name="g", **options)
    sim.run(2.5)
    return sim, group


@pytest.mark.parametrize(("kind", "n"), [(Restless, 9000), (PlainRestless, 300)])
def test_demand_is_the_myopic_formula_at_the_supposed_cost(kind, n):
    _, group = market(kind(cost=1), n, schedule=Poisson(1))
    for cost in (0.1, np.linspace(0.1, 9, n)):
        expected = np.maximum(cost**-0.5 - 1 / group["variance"], 0)
        np.testing.assert_allclose(group.ask("choose_precision", cost=cost), expected, atol=1e-12)


def test_a_prior_with_no_state_space_form_is_served():
    _, group = market(MyopicAgent(cost=[0.1, 0.3]), 2, SquaredExponential(1))
    expected = 10 - 1 / group["variance"]
    np.testing.assert_allclose(group.ask("choose_precision", cost=0.01), expected)


@both
def test_arguments_may_differ_by_agent_and_results_may_be_several(kind):
    _, group = market(kind(cost=1))
    np.testing.assert_allclose(group.ask("price", np.arange(5.0)), group["cost"] * np.arange(5))
    means, variances = group.ask("update", 3.0, np.inf)
    np.testing.assert_allclose([means, variances], [[3] * 5, [0] * 5])


@both
def test_asking_changes_nothing_and_uses_up_no_draw(kind):
    (sim, group), (untouched, _) = market(kind(cost=1)), market(kind(cost=1))
    first = group.ask("fidget", 2, fidgets=10)
    assert np.all((first > 12) & (first < 13))
    assert list(group.ask("fidget", 2, fidgets=10)) == list(first)
    assert_frame_equal(sim.run(6).agents, untouched.run(6).agents, check_exact=True)


def test_a_plain_agents_lists_and_generator_stay_as_they_were():
    class Diarist(MyopicAgent):
        compiled = False
        diary: list = []

        def write(self):
            self.diary.append(self.rng.random())
            return self.diary[-1]

    _, group = market(Diarist(cost=1), 2)
    diary, written = group[0].diary, group[0].write()
    asked = group.ask("write")
    assert (group[0].diary, group[0].diary is diary) == ([written], True)
    assert list(asked) == [agent.write() for agent in group]


def iter_events(sim):
    yield sim.clock.timeout(1)


@both
def test_with_a_short_memory_demand_is_what_is_then_bought(kind):
    sim, group = market(kind(cost=1, memory=2))
    sim.run(3)
    asked = group.ask("choose_precision")
    sim.run(3.5)
    np.testing.assert_allclose(asked, group["precision"])


def test_a_method_that_is_asked_cannot_remove_agents():
    class Quitter(PlainRestless):
        def quit(self):
            self.group.remove(self)

    _, group = market(Quitter(cost=1))
    with pytest.raises(RuntimeError, match="cannot add, remove or wake"):
        group.ask("quit")
    group.remove(group[0])
    assert len(group) == 4


def test_planners_answer_as_they_would_have_planned():
    sim, group = market(ForwardLookingAgent(cost=1, discount_factor=0.2), 1)
    sim.clock.process(iter_events(sim))  # which could not be copied
    target = 1 / (
        group.ask("choose_precision", cost=0.25, discount_factor=0.9) + 1 / group["variance"]
    )
    assert target.item() == pytest.approx(0.47602315)
    assert group["cost"].item() == 1


@both
def test_a_bad_question_is_refused_by_name(kind):
    _, group = market(kind(cost=1))
    for arguments, fields, message in [
        (("choose_precison",), {}, "Did you mean 'choose_precision'"),
        (("choose_precision",), {"cost": -1}, "cost must be positive"),
        (("choose_precision",), {"cots": 1}, "no field 'cots'"),
        (("price", [1, 2]), {}, "there are 5 agents"),
        (("price",), {}, "missing a required argument: 'precision'"),
        (("price", "dear"), {}, "must be numbers"),
    ]:
        with pytest.raises((ValueError, TypeError), match=message):
            group.ask(*arguments, **fields)
