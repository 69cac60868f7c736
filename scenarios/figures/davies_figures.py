"""Figures 1 and 2 of Davies (2026), "Learning about a changing state", from the simulator."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

import numpy as np

from beliefsim.agents import BudgetAgent, ForwardLookingAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, LinearTrend, OrnsteinUhlenbeck
from beliefsim.simulator import At, Simulation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PROCESSES = {
    "Brownian motion": BrownianMotion(),
    "Ornstein–Uhlenbeck": OrnsteinUhlenbeck(),
    "Linear": LinearTrend(),
}


def learning(seed: int = 1) -> "Figure":
    """Figure 1: beliefs about a Brownian path after up to three signals of precision 10."""
    process, times = BrownianMotion(), np.linspace(0, 4, 801)
    sim = Simulation(Environment(process), seed=seed)
    sim.add(BudgetAgent(cost=1, budget=10), schedule=At([1, 2, 3]), trace=True)
    trace = sim.run().trace

    figure, axes = _panels(2, 2, sharey=True)
    titles = ["Prior", "After one signal", "After two signals", "After three signals"]
    for count, (panel, title) in enumerate(zip(axes.flat, titles, strict=True)):
        seen = trace[:count]
        mean, variance = process.posterior(times, seen.time, seen.signal, seen.precision)
        margin = 1.96 * np.sqrt(variance)
        panel.fill_between(times, mean - margin, mean + margin, color="0.87", label="95 % interval")
        panel.plot(times, sim.state(times), color="tab:red", linewidth=0.8, label="State")
        panel.plot(times, mean, color="black", label="Mean")
        panel.plot(seen.time, seen.signal, "o", color="black", label="Signal")
        panel.set(title=title, xlim=(0, 4), xticks=range(5), ylabel="θ(t)")
    return _finished(figure, axes)


def precisions(cost: float = 0.25, discount_factor: float = 0.9, until: int = 10) -> "Figure":
    """Figure 2: what myopic and forward-looking agents buy, and the variances that result."""
    kinds = [
        ("Myopic", "black", 1.8, MyopicAgent(cost)),
        (
            f"Forward-looking, δ = {discount_factor:g}",
            "#56B4E9",
            0.9,  # thinner, so that the myopic line still shows where the two all but coincide
            ForwardLookingAgent(cost, discount_factor),
        ),
    ]
    figure, axes = _panels(2, len(_PROCESSES), sharey="row")
    for (top, bottom), (title, process) in zip(axes.T, _PROCESSES.items(), strict=True):
        for label, colour, width, agent in kinds:
            sim = Simulation(Environment(process), seed=1)
            (learner,) = sim.add(agent, trace=True)
            times, variances = np.linspace(range(until), range(1, until + 1), 21, axis=1), []
            for stretch in times:
                sim.run(until=np.nextafter(stretch[0], np.inf))
                variances += [learner.forecast(max(time, sim.now))[1] for time in stretch]
            trace = sim.results.trace
            top.plot(trace.time, trace.precision, "o", color=colour, markersize=4, label=label)
            bottom.plot(times.ravel(), variances, color=colour, linewidth=width)
        top.set(title=title, ylabel="Precision bought")
        bottom.set(ylabel="Posterior variance")
    for row in axes:
        row[0].set_ylim(0, 1.05 * row[0].get_ylim()[1])
    return _finished(figure, axes)


def _panels(rows: int, columns: int, sharey: bool | Literal["row"]) -> tuple["Figure", np.ndarray]:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 5.5), layout="constrained")
    return figure, figure.subplots(rows, columns, sharex=True, sharey=sharey)


def _finished(figure: "Figure", axes: np.ndarray) -> "Figure":
    for panel in axes.flat:
        panel.set_xlabel("Time")
        panel.spines[["top", "right"]].set_visible(False)
        panel.label_outer()
    handles, labels = axes[0, 0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
    return figure


FIGURES: dict[str, Callable[[], "Figure"]] = {
    "davies-figure-1": learning,
    "davies-figure-2": precisions,
}
