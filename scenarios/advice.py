"""How much can we learn from parents and mentors when the world moves on?

Dynasties on a network buy their own signals, and hear the generation before. The model, and the
reasons for its defaults, are in docs/scenarios/advice.md.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from beliefsim.agents import Advice, MyopicAgent
from beliefsim.environments import Environment, OrnsteinUhlenbeck, read_network
from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE, count

from . import Findings, Outcome, Reading, Scenario, cached_by_contents, reader_options
from .figures import advice_figures
from .models.networks import standard_network

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

ALONE = "no advice"
MEASURES = ["squared_error", "variance", "spending", "loss"]
HALF_LIVES = (1, 2, 4, 8, 16)

_SHAPE = {"network": "hubs", "dynasties": 200, "advisers": 4}
_read_network = cached_by_contents(read_network)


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
    data: Annotated[
        Path | None, "A network: a list of ties, a matrix, GraphML, GML or Pajek."
    ] = None,
    seeker: Annotated[str | None, "The data's column of those who ask."] = None,
    adviser: Annotated[str | None, "The data's column of those whom they hear."] = None,
    weight: Annotated[str | None, "The data's column of weights, for the rule average."] = None,
    mutual: Annotated[bool, "Whether each of the data's ties goes both ways."] = False,
    **reading: Unpack[Reading],
) -> Simulation:
    """A group for each rule and one for no advice, with the same network, costs and luck.

    >>> list(build(seed=1, network="families", dynasties=10).groups)
    ['no advice', 'bayes', 'naive', 'average']
    """
    import networkx as nx

    world = Environment(OrnsteinUhlenbeck.from_half_life(half_life))
    sim = Simulation(world, seed, until=count("generations", generations, 1))
    shape = {"network": network, "dynasties": dynasties, "advisers": advisers}
    ties = {"seeker": seeker, "adviser": adviser, "weight": weight, "mutual": mutual}
    graph = _graph(sim.seed, data, shape, ties | reader_options(data, reading))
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


def _graph(seed: int, data: Path | None, shape: dict[str, Any], ties: dict[str, Any]) -> "nx.Graph":
    """The network in `data`, whose `ties` are read as those options say, or one of this `shape`."""
    given = {name: value for name, value in shape.items() if value is not None}
    if data is not None:
        if given:
            raise ValueError("The data are the network. Leave out network, dynasties and advisers.")
        return _read_network(data, **ties)
    if any(ties.values()):
        raise ValueError("seeker, adviser, weight and mutual describe a file, so they need data.")
    shape = _SHAPE | given
    return standard_network(shape["network"], shape["dynasties"], shape["advisers"], seed)


def by_place(agents: "pd.DataFrame", graph: "nx.Graph") -> "pd.DataFrame":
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
    """What each rule gains, by a dynasty's place and by the speed of change."""
    options, mean, data = outcome.options, outcome.mean, outcome.options["data"]
    shape = {name: options[name] for name in _SHAPE}
    ties = {name: options[name] for name in ("seeker", "adviser", "weight", "mutual")}
    reading = {name: options[name] for name in Reading.__annotations__}
    graph = _graph(outcome.sim.seed, data, shape, ties | reader_options(data, reading))
    places, speeds = by_place(outcome.results.agents, graph), by_speed(outcome)
    rules = [name for name in outcome.sim.groups if name != ALONE]
    source = Path(data).name if data else options["network"] or _SHAPE["network"]
    answer = [graph.graph["description"]] if data else []
    answer += [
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
