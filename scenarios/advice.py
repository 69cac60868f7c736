"""How much can we learn from parents and mentors when the world moves on?

Dynasties on a network buy their own signals, and hear the generation before. The model, and the
reasons for its defaults, are in docs/scenarios/advice.md.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from beliefsim.agents import Advice, MyopicAgent
from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE, count

from . import Findings, Outcome, Scenario
from .figures import advice_figures
from .models.networks import read_edges, standard_network

if TYPE_CHECKING:
    import pandas as pd

ALONE = "no advice"
MEASURES = ["squared_error", "variance", "spending", "loss"]
HALF_LIVES = (1, 2, 4, 8, 16)


def build(
    seed: int | None = None,
    *,
    network: Annotated[
        str | None, "families, small-world, hubs or complete.  [default: hubs]"
    ] = None,
    dynasties: Annotated[int | None, "How many dynasties.  [default: 200]"] = None,
    advisers: Annotated[int | None, "How many each hears, on average.  [default: 4]"] = None,
    generations: Annotated[int, "How many generations."] = 300,
    half_life: Annotated[float, "Generations in which the state fades by half."] = 4.0,
    cost: Annotated[float, "The median cost of precision, for a state of variance 1."] = 0.04,
    inequality: Annotated[float, "The standard deviation of the log of costs."] = 0.0,
    bayes: Annotated[bool, "Whether to run the rule bayes, which is the slowest."] = True,
    data: Annotated[Path | None, "An edge list (seeker, adviser): CSV, TSV or xlsx."] = None,
    seeker: Annotated[str | None, "The data's column of those who ask."] = None,
    adviser: Annotated[str | None, "The data's column of those whom they hear."] = None,
    weight: Annotated[str | None, "The data's column of weights, for the rule average."] = None,
) -> Simulation:
    """A group for each rule and one for no advice, with the same network, costs and luck."""
    import networkx as nx

    world = Environment(OrnsteinUhlenbeck.from_half_life(half_life))
    sim = Simulation(world, seed, until=count("generations", generations, 1))
    graph = _graph(sim.seed, network, dynasties, advisers, data, seeker, adviser, weight)
    spread, draws = NON_NEGATIVE.number("inequality", inequality), np.random.default_rng(sim.seed)
    costs = POSITIVE.number("cost", cost) * draws.lognormal(0, spread, len(graph))

    advice = {ALONE: Advice(nx.empty_graph(graph), "average")}  # a graph, to name the nodes
    if bayes:
        try:
            advice["bayes"] = Advice(graph, "bayes")
        except ValueError as too_large:
            too_large.add_note("To run the other rules alone, add --no-bayes.")
            raise
    advice["naive"] = Advice(graph, "naive")
    advice["average"] = Advice(graph, "average", weight=weight is not None)
    for name, heard in advice.items():
        sim.add(MyopicAgent(cost=costs, advice=heard), n=len(graph), name=name, stream="dynasties")
    return sim


def _graph(
    seed: int, network: Any, dynasties: Any, advisers: Any, data: Any, *columns: str | None
) -> Any:
    if data is not None:
        if (network, dynasties, advisers) != (None,) * 3:
            raise ValueError("The data are the network. Leave out network, dynasties and advisers.")
        return read_edges(data, *columns)
    if any(columns):
        raise ValueError("seeker, adviser and weight are columns of a file, so they need data.")
    size, degree = 200 if dynasties is None else dynasties, 4 if advisers is None else advisers
    return standard_network("hubs" if network is None else network, size, degree, seed)


def by_place(agents: "pd.DataFrame", graph: Any) -> "pd.DataFrame":
    """Means over the dynasties with 0, 1, 2, 3, 4–5, 6–7, 8–11, … advisers."""
    heard = agents.node.map({node: len(graph[node].keys() - {node}) for node in graph})
    # The best connected twentieth share a class, since a lone hub's error would be mostly luck.
    _, sizes = np.frexp(heard.clip(upper=heard.quantile(0.95, "lower")) ** 2)
    classes = agents.assign(advisers=heard).groupby([sizes, "group"], sort=False, observed=True)
    table = classes.advisers.agg(fewest_advisers="min", most_advisers="max", dynasties="size")
    table = table.join(classes[MEASURES].mean()).reset_index("group")
    return table.sort_index(kind="stable").reset_index(drop=True)


def by_speed(outcome: Outcome) -> "pd.DataFrame":
    """The same run, in worlds that move faster and slower."""
    import pandas as pd

    own = outcome.options["half_life"]
    summaries = {own: outcome.results.summary}
    for half_life in set(HALF_LIVES) - {own}:
        sim = build(outcome.sim.seed, **{**outcome.options, "half_life": half_life})
        summaries[half_life] = sim.run().summary
    table = pd.concat(dict(sorted(summaries.items())), names=["half_life"])
    return table[MEASURES].reset_index()


def explain(outcome: Outcome) -> Findings:
    options, mean = outcome.options, outcome.mean
    shape = ("network", "dynasties", "advisers", "data", "seeker", "adviser", "weight")
    graph = _graph(outcome.sim.seed, *(options[name] for name in shape))
    places, speeds = by_place(outcome.results.agents, graph), by_speed(outcome)
    rules = [name for name in outcome.sim.groups if name != ALONE]
    source = Path(options["data"]).name if options["data"] else options["network"] or "hubs"
    answer = [
        f"{len(graph):,} dynasties ({source}) follow a state whose half-life, in generations, "
        f"is {options['half_life']:g}. With no advice, a generation's loss is "
        f"{mean('loss', ALONE):.3g}: an error of {mean('squared_error', ALONE):.3g} and spending "
        f"of {mean('spending', ALONE):.3g}."
    ]
    for rule in rules:
        answer.append(
            f"Under {rule}, advice changes the loss by {outcome.difference('loss', rule, ALONE)}. "
            f"A generation spends {mean('spending', rule):.3g}, and its error is "
            f"{mean('squared_error', rule) / mean('variance', rule):.2f} times what it believes."
        )
    if places.most_advisers.nunique() > 1:
        trend = _trend(places, "most_advisers", "loss", rules)
        answer.append(f"From the worst connected dynasties to the best, {trend}")
    # One path says little about errors in a slow world, but spending does not depend on the path.
    span = f"{speeds.half_life.min():g} to {speeds.half_life.max():g}"
    trend = _trend(speeds, "half_life", "spending", rules)
    answer.append(f"As the half-life grows from {span}, {trend}")
    figures = advice_figures.figures(outcome.results, graph, places, speeds, ALONE)
    return Findings(answer, figures, {"places": places, "speeds": speeds})


def _trend(table: "pd.DataFrame", key: str, measure: str, rules: list[str]) -> str:
    values = table.pivot(index=key, columns="group", values=measure)
    effects = (values.div(values[ALONE], axis=0) - 1).fillna(0)  # nobody spends at a high cost
    first, last = effects.iloc[0], effects.iloc[-1]
    moves = ", ".join(f"{first[rule]:+z.1%} to {last[rule]:+z.1%} under {rule}" for rule in rules)
    return f"the effect of advice on {measure} goes from {moves} (from one path)."


SCENARIO = Scenario(
    "beliefsim advice",
    "How much can we learn from parents and mentors when the world moves on?",
    build,
    explain,
    headline=("n", *MEASURES),
)

if __name__ == "__main__":
    SCENARIO.main()
