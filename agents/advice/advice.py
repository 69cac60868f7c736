"""`Advice`: learners on a graph, each generation of which hears the one before."""

from collections.abc import Callable, Collection, Hashable
from typing import Any

import numpy as np

from beliefsim.simulator.checks import brief, choices
from beliefsim.simulator.engine import GroupSetup

from ..beliefs import Beliefs
from . import pooling
from .correlated import Neighbourhoods
from .network import read_network
from .pooling import Compiled, Custom, Rule
from .routine import Advised, BayesAdvised

RULES = ("bayes", "naive", "average")


class Advice:
    """Puts a learner on a graph: `sim.add(MyopicAgent(cost, advice=Advice(graph)), n=len(graph))`.

    Each wake-up is a new generation. It pools the last estimates of its own predecessor and its
    advisers, forecasts that to the present, and then chooses its signal. The first holds the prior.
    Agent i is `list(graph)[i]`, named in the `node` column. See Dasaratha, Golub and Hak (2023).

    Args:
        graph: A networkx graph, where an edge u → v means that u hears v; or a SciPy sparse matrix,
            with that edge in row u. It is read now, so later changes to it have no effect.
        rule: "bayes" minimises the error, knowing how errors are correlated. "naive" weighs by
            believed precision, as if they were independent. "average" weighs equally.
            A function `rule(means, variances)` gets what one agent hears, its predecessor first,
            and returns a mean and a variance. An object with `pool(network, means, variances)`
            does that for all agents at once, and returns two arrays.
        weight: Under "average", the edge attribute to weigh by; True for "weight", or for a
            matrix's entries. The predecessor has the weight of the node's loop, or 1.

    Raises:
        TypeError, ValueError: If the graph, the rule or a weight is not usable, or the graph is too
            large for "bayes". `Simulation.add` refuses a learner that can't be served exactly.

    >>> import networkx as nx
    >>> Advice(nx.karate_club_graph(), "average")
    <Advice among 34 nodes, by the rule 'average'>
    """

    def __init__(
        self,
        graph: Any,
        rule: str | Rule | Callable[[np.ndarray, np.ndarray], Any] = "bayes",
        *,
        weight: Hashable | None = None,
    ) -> None:
        if isinstance(rule, str):
            if rule not in RULES:
                raise ValueError(f"Advice has no rule {rule!r}. {choices(rule, RULES)}")
        elif isinstance(rule, type):
            raise TypeError(f"Advice's rule must not be a class: write {rule.__name__}(...).")
        elif not (isinstance(rule, Rule) or callable(rule)):
            raise TypeError(
                f"Advice's rule must be one of {', '.join(RULES)}, a function, or an object with a "
                f"`pool` method, but is {brief(rule)}."
            )
        if isinstance(weight, bool):
            weight = "weight" if weight else None
        if weight is not None and rule != "average":
            raise ValueError(
                f"Edge weights count only under the rule 'average', not {brief(rule)}. "
                "Leave out `weight`."
            )
        self.rule, self.weight = rule, weight
        self.nodes, self._network = read_network(graph, weight)
        self._neighbourhoods = Neighbourhoods(self._network) if rule == "bayes" else None

    def __repr__(self) -> str:
        rule = getattr(self.rule, "__name__", None) or brief(self.rule)
        return f"<Advice among {len(self.nodes):,} nodes, by the rule {rule}>"

    def routine(self, setup: GroupSetup, beliefs: Beliefs, overridden: Collection[str]) -> Advised:
        """The wake-up of a group of learners on this graph, which `Learner` asks for."""
        if self._neighbourhoods:
            return BayesAdvised(setup, beliefs, overridden, self.nodes, self._neighbourhoods)
        network = self._network
        if isinstance(self.rule, str):
            rule: Rule = Compiled(getattr(pooling, self.rule), setup.threads)
        else:  # a user's rule gets a copy, because other groups may share this graph
            network, rule = network.copy(), Custom(self.rule, self.nodes)
        return Advised(setup, beliefs, overridden, (self.nodes, network), rule)
