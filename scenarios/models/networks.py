"""The networks of the advice scenario: four standard shapes, and edge lists."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from beliefsim.environments import Table, read_table
from beliefsim.simulator.checks import NON_NEGATIVE, choices, count

if TYPE_CHECKING:
    import networkx as nx

SHAPES = ("families", "small-world", "hubs", "complete")
TIE_LIMIT = 5_000_000

_REWIRED = 0.1
_USUAL_NAMES = {
    "seeker": ("seeker", "source", "from", "ego"),
    "adviser": ("adviser", "advisor", "target", "to", "alter"),
}


@lru_cache(maxsize=1)  # a report runs one network at several speeds
def standard_network(shape: str, dynasties: int, advisers: int, seed: int) -> "nx.Graph":
    """A network of mutual ties, with about this many advisers for each dynasty unless complete."""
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


def read_edges(
    path: Path, seeker: str | None, adviser: str | None, weight: str | None
) -> "nx.MultiDiGraph":
    """Who hears whom, from a file with a row for each tie. Names are text, in a fixed order."""
    return _read_edges(Path(path), Path(path).stat().st_mtime_ns, seeker, adviser, weight)


@lru_cache(maxsize=1)
def _read_edges(
    path: Path, _: int, seeker: str | None, adviser: str | None, weight: str | None
) -> "nx.MultiDiGraph":
    import networkx as nx

    table = read_table(path)
    ends = _ends(table, {"seeker": seeker, "adviser": adviser}, weight)
    columns = {role: table.text(name) for role, name in ends.items()}
    if weight is not None:
        columns["weight"] = table.numbers(weight, NON_NEGATIVE)
    ties = table.complete(**columns)
    graph = nx.MultiDiGraph()
    # Sorted, so that the order of the rows changes nobody's luck.
    graph.add_nodes_from(sorted({*ties.seeker, *ties.adviser}, key=lambda name: (len(name), name)))
    weights = ties.get("weight", [1] * len(ties))
    graph.add_weighted_edges_from(zip(ties.seeker, ties.adviser, weights, strict=True))
    return graph


def _ends(table: Table, given: dict[str, str | None], weight: str | None) -> dict[str, str]:
    """The columns of seekers and advisers: as given, by a usual name, or else the two there are."""
    found = {
        role: table.find(*([name] if name else _USUAL_NAMES[role]))
        for role, name in given.items()
        if name or any(usual in table for usual in _USUAL_NAMES[role])
    }
    taken = [*found.values(), *([table.find(weight)] if weight else [])]
    others = [name for name in table.columns if name not in taken]
    missing = [role for role in given if role not in found]
    if not table.has_header:
        others = others[: len(missing)]
    if len(set(taken)) < len(taken) or (missing and len(others) != len(missing)):
        raise ValueError(
            f"{table.name} needs one column of seekers and another of advisers. Name them with "
            f"--seeker and --adviser. It has: {', '.join(table.columns)}."
        )
    return found | dict(zip(missing, others, strict=False))
