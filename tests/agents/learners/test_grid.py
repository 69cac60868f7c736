"""Every learner, with every process, on every schedule, plain and compiled."""

import numpy as np
import pytest

from beliefsim import environments as env
from beliefsim.agents import BudgetAgent, ForwardLookingAgent, MyopicAgent, SavingAgent
from beliefsim.simulator import At, Every, Poisson, Simulation


class Cauchy(env.GaussianProcess):
    def covariance(self, s, t):
        return 1 / (1 + (s - t) ** 2)


PROCESSES = [
    env.BrownianMotion(),
    env.OrnsteinUhlenbeck(),
    env.LinearTrend(),
    env.Constant(),
    env.Matern(1.5, 2),
    env.Matern(2.5, 2),
    env.Periodic(4, 2),
    env.SquaredExponential(2),
    env.FractionalBrownianMotion(0.75),
    env.BrownianMotion() + 2 * env.OrnsteinUhlenbeck(),
    Cauchy(),
]
LEARNERS = [
    (MyopicAgent, {}),
    (MyopicAgent, {"budget": 0.1, "memory": 2}),
    (ForwardLookingAgent, {"discount_factor": 0.6}),
    (BudgetAgent, {"budget": 0.3}),
    (SavingAgent, {"budget": 0.3, "outside_option": 0.75}),
]
PLAIN = {kind: type("Plain", (kind,), {"compiled": False}) for kind, _ in LEARNERS}


@pytest.mark.parametrize("process", PROCESSES, ids=repr)
@pytest.mark.parametrize("schedule", [Every(1), At([0, 0.1, 2, 2, 5.5]), Poisson(1)], ids=repr)
def test_plain_and_compiled_agree_and_end_with_the_posterior_of_their_signals(process, schedule):
    sim = Simulation(env.Environment(process), seed=1)
    for k, (kind, fields) in enumerate(LEARNERS):
        for name, cls in (f"compiled {k}", kind), (f"plain {k}", PLAIN[kind]):
            sim.add(cls(cost=0.25, **fields), name=name, schedule=schedule, stream="s", trace=True)
    traces = dict(list(sim.run(6).trace.groupby("group")))
    for k, (_, fields) in enumerate(LEARNERS):
        compiled, plain = (
            traces[f"{way} {k}"].drop(columns="group") for way in ("compiled", "plain")
        )
        np.testing.assert_allclose(plain, compiled, rtol=1e-9, atol=1e-12)
        bought = compiled[compiled.precision > 0].tail(fields.get("memory", 99))
        expected = process.posterior([7], bought.time, bought.signal, bought.precision)
        np.testing.assert_allclose(sim.groups[f"compiled {k}"].forecast(7), expected, atol=1e-7)
