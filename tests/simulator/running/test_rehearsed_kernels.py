"""What a first run compiles in other processes must be what the run itself then asks for."""

import pytest

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Every, Poisson, Simulation
from beliefsim.simulator.recording.stops import post
from beliefsim.simulator.running.strides import prepare_strides, run_together
from beliefsim.simulator.scheduling.arrivals import draw_arrivals, prepare_arrivals, run_arrivals


@pytest.mark.parametrize(
    ("schedule", "prepare", "kernels"),
    [
        (Every(1), prepare_strides, [run_together, post]),
        (Poisson(1), prepare_arrivals, [run_arrivals, draw_arrivals, post]),
    ],
)
def test_a_run_needs_no_more_of_a_prepared_kernel(schedule, prepare, kernels, monkeypatch):
    for kernel in kernels:
        vars(kernel).pop("native", None)  # forgets the types that earlier tests gave it
    prepare()
    for kernel in kernels:
        monkeypatch.setattr(kernel, "machine_code", lambda types: pytest.fail(str(types)))
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    sim.add(MyopicAgent(cost=0.25), n=1000, schedule=schedule)
    assert sim.run(until=20).summary.wakeups.item() == pytest.approx(20_000, rel=0.03)
