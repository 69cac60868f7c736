"""How much can we learn from parents and mentors when the world moves on?

Dynasties on a network buy their own signals, and hear the generation before. The model, and the
reasons for its defaults, are in docs/scenarios/advice.md.
"""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from beliefsim.agents import Advice, MyopicAgent
from beliefsim.environments import Environment, OrnsteinUhlenbeck, read_network
from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import NON_NEGATIVE, POSITIVE, count

from . import (
    Comparison,
    Findings,
    Outcome,
    Paths,
    Reading,
    Scenario,
    Slider,
    cached_by_contents,
    reader_options,
)
from .figures import advice_figures
from .models.networks import Shape, standard_network

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

ALONE = "no advice"
MEASURES = ["squared_error", "variance", "spending", "loss"]
HALF_LIVES = (1, 2, 4, 8, 16)

_REPEATED, _REPEATS = (1, 4, 16), 7  # the half-lives that get intervals, and their paths
_SHARE_OF_RUNS = 2  # those take as long again as the answer's own paths
_SHAPE = {"network": "hubs", "dynasties": 200, "advisers": 4}
_read_network = cached_by_contents(read_network)


def build(
    seed: int | None = None,
    *,
    network: Annotated[Shape | None, "Who hears whom.  [default: hubs]"] = None,
    dynasties: Annotated[
        int | None, "How many dynasties.  [default: 200]", Slider(5, 10_000, log=True)
    ] = None,
    advisers: Annotated[
        int | None, "How many each hears, on average.  [default: 4]", Slider(2, 20)
    ] = None,
    generations: Annotated[int, "How many generations.", Slider(10, 3000, log=True)] = 300,
    half_life: Annotated[
        float, "Generations in which the state fades by half.", Slider(0.25, 64, log=True)
    ] = 4.0,
    cost: Annotated[
        float, "The median cost of precision, for a state of variance 1.", Slider(1e-3, 1, log=True)
    ] = 0.04,
    inequality: Annotated[float, "The standard deviation of the log of costs.", Slider(0, 2)] = 0.0,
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


def paths(first: Outcome) -> Paths:
    """Dynasties hear each other, so a smaller network would be another model."""
    sim, graph = first.sim, _graph_of(first)
    size, ties = len(graph), graph.size()
    seconds = 1e-5 * ties + first.results.time * (2e-4 + 4e-7 * size + 2e-8 * ties)
    if "bayes" in sim.groups:  # which follows a covariance for each pair, until they settle
        seconds += 2e-7 * size * (size + ties)
    return Paths.affordable(_SHARE_OF_RUNS * seconds)


def _graph_of(outcome: Outcome) -> "nx.Graph":
    options = outcome.options
    shape = {name: options[name] for name in _SHAPE}
    ties = {name: options[name] for name in ("seeker", "adviser", "weight", "mutual")}
    reading = {name: options[name] for name in Reading.__annotations__}
    data = options["data"]
    return _graph(outcome.sim.seed, data, shape, ties | reader_options(data, reading))


def by_speed(outcome: Outcome) -> tuple["pd.DataFrame", dict[float, Outcome]]:
    """The same run in worlds that move faster and slower, and some of them on several paths."""
    import pandas as pd

    own = outcome.options["half_life"]
    summaries, worlds = {own: outcome.results.summary}, {own: outcome}
    for half_life in sorted(set(HALF_LIVES) - {own}):
        options = {**outcome.options, "half_life": half_life}
        if half_life in _REPEATED:
            count = min(outcome.paths, _REPEATS)
            study = outcome.sweep(build, {"half_life": [half_life]}, count)
            worlds[half_life] = replace(outcome, options=options, study=study)
            summaries[half_life] = study.runs.query("replication == 0").set_index("group")
        else:
            summaries[half_life] = build(outcome.sim.seed, **options).run().summary
    table = pd.concat(dict(sorted(summaries.items())), names=["half_life"])
    return table[MEASURES].reset_index(), dict(sorted(worlds.items()))


def explain(outcome: Outcome) -> Findings:
    """What each rule gains, and how that depends on the speed of change."""
    options, data, graph = outcome.options, outcome.options["data"], _graph_of(outcome)
    places, (speeds, worlds) = by_place(outcome.results.agents, graph), by_speed(outcome)
    errors, believed = (outcome.values(name, "naive") for name in ("squared_error", "variance"))
    answer = [
        _worth(outcome),
        f"Naive dynasties, who count the same old news once for each adviser, lose "
        f"{_gap(outcome, 'loss', 'naive')}, and their squared errors are "
        f"{Comparison.of(errors, believed).than('they believe', 'larger', 'smaller')}.",
    ]
    if "half_life" not in outcome.varied:
        answer.append(_by_speed(worlds))
    if "bayes" in outcome.groups and (not outcome.varied or len(answer) < 3):
        spending = _gap(outcome, "spending", "bayes", "those with no advice")
        answer.append(f"On signals of their own, Bayesian dynasties spend {spending}.")
    source = Path(data).name if data else options["network"] or _SHAPE["network"]
    method = [
        f"{len(graph):,} dynasties ({source}) follow a state that fades by half in "
        f"{_generations(options['half_life'])}.",
        "A generation's loss is its squared error plus what it spends on signals.",
    ]
    if data:
        method += [graph.graph["description"], "The state and the signals vary over paths."]
    if outcome.paths > _REPEATS:
        method.append(f"Other half-lives have {_REPEATS} paths.")
    figures = advice_figures.figures(outcome, places, worlds, ALONE)
    tables = {"places": places, "speeds": speeds}
    return Findings(answer, figures, tables, method=method, titles=dict.fromkeys(tables))


def _gap(outcome: Outcome, measure: str, rule: str, whom: str = "") -> str:
    return outcome.compare(measure, rule, ALONE).than(whom)


def _worth(outcome: Outcome) -> str:
    rules = [rule for rule in ("average", "bayes") if rule in outcome.groups]
    if outcome.paths == 1:
        opening = "One path cannot say whether advice pays"
    elif any(outcome.compare("loss", rule, ALONE).sign < 0 for rule in rules):
        opening = "Advice pays"
    else:
        opening = "Advice does not clearly pay"
    averagers = _gap(outcome, "loss", "average", "those with no advice")
    bayesians = f", and Bayesian ones {_gap(outcome, 'loss', 'bayes')}" if "bayes" in rules else ""
    return f"{opening}: dynasties that average what they hear lose {averagers}{bayesians}."


def _by_speed(worlds: dict[float, Outcome]) -> str:
    fast, slow = min(worlds), max(worlds)
    return (
        f"In a fast world, which fades by half in {_generations(fast)}, those who average lose "
        f"{_gap(worlds[fast], 'loss', 'average')}; in a slow one, of {slow:g}, they lose "
        f"{_gap(worlds[slow], 'loss', 'average')} and the naive "
        f"{_gap(worlds[slow], 'loss', 'naive')}."
    )


def _generations(generations: float) -> str:
    return f"{generations:g} generation{'s' * (generations != 1)}"


SCENARIO = Scenario(
    "beliefsim advice",
    "How much can we learn from parents and mentors when the world moves on?",
    build,
    explain,
    headline=tuple(MEASURES),
    leading=("loss", "spending"),
    paths=paths,
)

if __name__ == "__main__":
    SCENARIO.main()
