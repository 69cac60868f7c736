"""The four standard networks of the advice scenario."""

from functools import lru_cache
from typing import TYPE_CHECKING, Literal, get_args

from beliefsim.simulator.checks import choices, count

if TYPE_CHECKING:
    import networkx as nx

Shape = Literal["families", "small-world", "hubs", "complete"]
SHAPES = get_args(Shape)
TIE_LIMIT = 5_000_000

_REWIRED = 0.1


@lru_cache(maxsize=1)  # a report runs one network at several speeds
def standard_network(shape: str, dynasties: int, advisers: int, seed: int) -> "nx.Graph":
    """A network of mutual ties, with about this many advisers for each dynasty unless complete.

    >>> standard_network("families", dynasties=6, advisers=2, seed=1).size()
    6
    """
    import networkx as nx

    shape = shape.lower().replace("_", "-").replace(" ", "-")
    if shape not in SHAPES:
        raise ValueError(f"There is no network {shape!r}. {choices(shape, SHAPES)}")
    size, advisers = count("dynasties", dynasties, 1), count("advisers", advisers, 1)
    if shape in ("small-world", "hubs") and advisers % 2:
        raise ValueError(f"advisers must be even in the network {shape}, but is {advisers}.")
    advisers = size - 1 if shape == "complete" else min(advisers, size - 1)
    if size * advisers > TIE_LIMIT:
        raise ValueError(
            f"{size:,} dynasties with {advisers:,} advisers each make more than {TIE_LIMIT:,} "
            "ties. Use fewer, or give `Advice` a sparse matrix in Python."
        )
    if advisers == size - 1:
        return nx.complete_graph(size)
    if shape == "small-world":
        return nx.watts_strogatz_graph(size, advisers, _REWIRED, seed)
    if shape == "hubs":
        return nx.barabasi_albert_graph(size, advisers // 2, seed)
    whole, rest = divmod(size, advisers + 1)
    return nx.disjoint_union(nx.caveman_graph(whole, advisers + 1), nx.complete_graph(rest))
