"""Links: fields through which agents read each other."""

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from .checks import brief
from .graphs import read_graph


class Link:
    """The value of a numeric field that is read afresh from other agents, just before each wake-up.

    Each of them counts with its value as of its own latest wake-up or outside change.

    Args:
        column: A numeric field, or an attribute such as a learner's `mean`.
        of: The name of a group, or a list of names. By default its own group, itself included.
        graph: To read only its neighbours: a networkx graph, in which an edge u → v means that u
            hears v, or a SciPy sparse matrix with that edge in row u. Agent i is `list(graph)[i]`,
            and hears itself only if it has a loop. It is read now.
        weight: The edge attribute to weigh by; True for "weight", or for a matrix's entries.
    """

    is_mean: ClassVar[bool]

    def __init__(
        self,
        column: str,
        *,
        of: str | Sequence[str] | None = None,
        graph: Any = None,
        weight: Hashable | None = None,
    ) -> None:
        kind = type(self).__name__
        if not isinstance(column, str):
            raise TypeError(f"{kind}'s column must be a name, but is {brief(column)}.")
        names = [of] if isinstance(of, str) else of
        is_list = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if names is not None and not (is_list and names):
            raise TypeError(
                f"{kind}'s `of` must be a group's name or a list of names, but is {brief(of)}."
            )
        self.column, self.of = column, tuple(dict.fromkeys(names or ()))
        self.edges: Edges | None = None
        weight = None if weight is False else weight
        if graph is not None:
            if len(self.of) > 1:
                raise ValueError(f"{kind} can follow a graph into one group only, not {self.of}.")
            self.edges = Edges(kind, graph, weight)
        elif weight is not None:
            raise ValueError(f"{kind}'s weight is that of a graph's edges, so it needs a graph.")

    def _refuse_arithmetic(self, *_: object) -> NoReturn:
        raise TypeError(
            f"{self} is not a number until an agent wakes. Give it to a field as it is, and do the "
            "arithmetic in the method that reads that field."
        )

    __add__ = __radd__ = __sub__ = __rsub__ = __neg__ = _refuse_arithmetic
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __pow__ = _refuse_arithmetic

    def __repr__(self) -> str:
        parts = [repr(self.column)]
        if self.of:
            parts.append(f"of={self.of[0] if len(self.of) == 1 else list(self.of)!r}")
        if self.edges:
            parts.append(f"graph=<{self.edges.shape[0]:,} nodes, {len(self.edges.heard):,} edges>")
        return f"{type(self).__name__}({', '.join(parts)})"


class Mean(Link):
    """A field that becomes the mean of a column. With nobody to hear, it stays as it is.

    >>> from beliefsim.simulator import Agent, Simulation
    >>> class Follower(Agent):
    ...     opinion: float
    ...     crowd: float = 0.0
    ...     def step(self):
    ...         self.opinion = (self.opinion + self.crowd) / 2
    >>> sim = Simulation(None)
    >>> people = sim.add(Follower(opinion=[0, 8], crowd=Mean("opinion")), n=2)
    >>> sim.run(until=2).agents.opinion.tolist()
    [3.0, 5.0]
    """

    is_mean = True


class Total(Link):
    """A field that becomes the total of a column. With nobody to hear, it is 0.

    >>> Total("precision", of=["readers", "editors"])
    Total('precision', of=['readers', 'editors'])
    """

    is_mean = False


class Edges:
    """A graph by rows: agent i hears `heard[starts[i]:starts[i + 1]]`, with any `weights`."""

    def __init__(self, owner: str, graph: Any, weight: Hashable | None) -> None:
        self.nodes, edges = read_graph(owner, graph, weight)
        matrix = edges.tocsr()
        matrix.eliminate_zeros()
        self.shape = matrix.shape
        self.starts, self.heard = matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32)
        self.weights = None if weight is None else np.array(matrix.data, float)
