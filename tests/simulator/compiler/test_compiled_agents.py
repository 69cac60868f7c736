import inspect
import math
import random
import traceback

import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Agent, At, CompileError, Simulation

SCALE = 2.0


def squash(x, power=2):
    return math.tanh(x) ** power * SCALE


def run(agent, until=6, n=3):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(agent, n=n, name="group", trace=True)
    return sim.run(until)


class Everything(MyopicAgent):
    compiled = True
    streak: int = 0
    keen: bool = True
    plan: np.ndarray
    floor = 0.01
    measures = ("streak", "keen")

    @classmethod
    def prepare(cls, group):
        group.set("plan", np.outer(np.arange(1, 10), group["cost"]))

    @property
    def doubt(self):
        return math.sqrt(self.forecast(self.now + 1)[1])

    @staticmethod
    def half(x):
        return x / 2

    def blend(self, a, b, weight=0.5):
        return weight * a + (1 - weight) * b

    def choose_precision(self):
        self.keen = not self.keen
        usual = super().choose_precision() + MyopicAgent.choose_precision(self)
        for k in range(3):
            usual += self.random() / (k + 1)
        planned = self.plan[self.wakeups, self.id] / self.plan.shape[0]
        return max(self.blend(self.half(usual), squash(self.doubt), weight=planned), self.floor)

    def price(self, precision):
        return super().price(precision) + abs(self.mean)

    def on_signal(self, signal):
        self.streak = self.streak + 1 if signal > self.mean else 0
        self.receive(0.0, 0.1)

    def action_loss(self, state):
        return min(super().action_loss(state), 1)


def test_all_that_may_be_compiled_agrees_with_plain_python():
    class Plain(Everything):
        compiled = False

    compiled, plain = (run(kind(cost=[0.1, 0.2, 0.3])) for kind in (Everything, Plain))
    assert_frame_equal(compiled.trace, plain.trace, rtol=1e-12)
    assert_frame_equal(compiled.agents, plain.agents, rtol=1e-12)


def test_overriding_a_method_makes_a_subclass_plain():
    class Renamed(MyopicAgent):
        budget: float = 1

    class Mixin:
        def price(self, precision):
            return 0

    class Mixed(Mixin, MyopicAgent):
        pass

    class Overridden(MyopicAgent):
        def choose_precision(self):
            return len([1, 2])

    assert [kind.is_compiled() for kind in (Renamed, Mixed, Overridden)] == [True, False, False]
    assert run(Overridden(cost=1)).summary.precision.item() == 2


def test_a_changed_constant_or_helper_is_compiled_again():
    def kind(amount):
        def helper():
            return amount

        class Fixed(Learner):
            compiled = True

            def choose_precision(self):
                return helper()

        return Fixed

    assert [run(kind(x)(cost=1)).summary.precision.item() for x in (1.0, 2.0, 1.0)] == [1, 2, 1]


def test_a_class_with_no_source_file_compiles():
    names = {"MyopicAgent": MyopicAgent}
    source = (
        "class A(MyopicAgent):\n compiled = True\n def price(self, p): return -super().price(p)"
    )
    exec(source, names)
    assert run(names["A"](cost=0.25), until=1).summary.spending.item() == -0.25


def prints(self):
    print(self.count)


def draws_from_numpy(self):
    self.level = np.random.normal()


def draws_from_random(self):
    self.level = random.random()


def makes_a_list(self):
    self.level = [self.level, 1][0]


def reads_the_group(self):
    self.level = len(self.group)


def misspells(self):
    self.level = self.levle


def invents_a_field(self):
    self.other = 1


def sets_the_time(self):
    self.now = 1


def truncates(self):
    self.count = self.level / 2


def adds_text(self):
    self.level = self.level + "one"


@pytest.mark.parametrize(
    "step",
    [
        prints,
        draws_from_numpy,
        draws_from_random,
        makes_a_list,
        reads_the_group,
        misspells,
        invents_a_field,
        sets_the_time,
        truncates,
        adds_text,
    ],
)
def test_anything_else_is_an_error_that_names_the_line(step):
    body = {"__annotations__": {"count": int, "level": float}, "count": 0, "level": 1.0}
    kind = type("Odd", (Agent,), {**body, "compiled": True, "step": step})
    lines, first = inspect.getsourcelines(step)
    with pytest.raises(CompileError) as caught:
        Simulation(None).add(kind())
    assert f"line {first + 1}\n    {lines[1].strip()}" in str(caught.value)


def test_an_error_in_machine_code_says_who_when_and_where():
    class Fragile(Agent):
        compiled = True
        count: int = 0

        def step(self):
            self.count += 1
            if self.count == 3 and self.id == 700:
                raise ArithmeticError("snapped")

    with pytest.raises(ArithmeticError, match=r"snapped\n.*Fragile agent 700 .* time 2") as caught:
        run(Fragile(), n=1000)
    assert "snapped" in traceback.extract_tb(caught.value.__traceback__)[-1].line


def test_an_index_past_an_arrays_end_is_an_error():
    with pytest.raises(IndexError, match=r"Everything agent 0 .* time 9"):
        run(Everything(cost=[0.1, 0.2, 0.3]), until=12)


def test_a_process_cannot_be_compiled():
    class Both(Agent):
        compiled = True

        def run(self):
            yield

    with pytest.raises(TypeError, match="cannot be compiled"):
        run(Both())


def test_powers_of_integers_are_pythons():
    class Halving(Learner):
        compiled = True

        def choose_precision(self):
            return 2**-self.wakeups + pow(2, -self.wakeups) + self.wakeups**2 / 10**20

    expected = [2 * 2**-k + k**2 / 10**20 for k in range(70)]
    assert list(run(Halving(cost=1), 70, n=1).trace.precision) == pytest.approx(expected, abs=0)


def test_a_constant_may_change_between_runs_but_not_during_one():
    class Steady(Learner):
        compiled = True
        sharpness = 1.0

        def choose_precision(self):
            return self.sharpness

    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(Steady(cost=1), trace=True)
    sim.run(1)
    Steady.sharpness = 4.0
    assert list(sim.run(2).trace.precision) == [1, 4]
    sim.on(At([3]), lambda: setattr(Steady, "sharpness", 9.0))
    with pytest.raises(RuntimeError, match="sharpness changed"):
        sim.run(5)


def test_super_follows_a_mixin_applied_twice_and_cannot_skip_a_class():
    def doubled(base):
        class Doubled(base):
            compiled = True

            def choose_precision(self):
                return 2 * super(Doubled, self).choose_precision()  # noqa: UP008

        return Doubled

    class Skipping(doubled(MyopicAgent)):
        compiled = True

        def price(self, precision):
            return super(MyopicAgent, self).price(precision)

    assert run(doubled(doubled(MyopicAgent))(cost=0.25), 1).summary.precision.item() == 4
    with pytest.raises(CompileError, match="super"):
        run(Skipping(cost=1))


def test_an_undeclared_field_is_an_error_that_says_how_to_declare_it():
    kind = type("Odd", (Agent,), {"compiled": True, "step": invents_a_field})
    with pytest.raises(CompileError, match=r"`other: float = 0\.0`"):
        Simulation(None).add(kind())
