"""The ties of a file in a format made for networks, which networkx or SciPy reads."""

from __future__ import annotations

import io
import re
import shlex
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

import numpy as np

from beliefsim.simulator.checks import NON_NEGATIVE, brief, choices

from .source import Source
from .tables import name_key
from .ties import Ties, is_reversed

if TYPE_CHECKING:
    import networkx as nx

_HEAD = 10_000  # characters by which a format is known
_MOST_NODES = 10_000_000  # that a file may merely announce
_GML = r"(?m)^\s*graph\s*\["
_UNREAD = re.compile(r'\s*(\{\s*"|\[\s*[{\[]|(strict )?(di)?graph\b[^\n,;]*\{|dl\s+n\s*=)', re.I)


def graph_ties(
    source: Source, text: str, named: dict[str, str | None], weight: str | None
) -> Ties | None:
    """Its ties if the text is in one of these formats, and otherwise None."""
    import networkx as nx

    head = text[:_HEAD]
    kind = next((kind for kind, (sign, _) in _FORMATS.items() if re.search(sign, head)), None)
    kind = kind or _SUFFIXES.get(source.path.suffix.lower())
    if kind is None:
        if _UNREAD.match(head):
            raise ValueError(
                f"{source.name} is in a format that can't be read, such as JSON, DOT or DL. Save "
                f"it as a list of ties, a matrix, or one of: {', '.join(_FORMATS)}."
            )
        return None
    try:
        graph = _FORMATS[kind][1](io.StringIO(text, newline=None).read())
    except (nx.NetworkXError, ParseError, ValueError, LookupError, TypeError) as error:
        raise ValueError(f"{source.name} can't be read as {kind}: {error}") from None

    names = _names(graph)
    edges = list(graph.edges(data=True))
    ends = [names[u] for u, _, _ in edges], [names[v] for _, v, _ in edges]
    reverse = is_reversed(source.name, named["seeker"], named["adviser"], ("source", "target"))
    return Ties(
        seekers=ends[reverse],
        advisers=ends[not reverse],
        weights=np.ones(len(edges)) if weight is None else _weights(source.name, graph, weight),
        mutual=np.full(len(edges), not graph.is_directed()),
        direction="a target hears its source" if reverse else "a source hears its target",
        nodes=list(names.values()),
    )


def _names(graph: nx.Graph) -> dict[object, str]:
    """The nodes' labels or names if each has its own, and otherwise their ids."""
    for attribute in "label", "name":
        names = {node: str(name) for node, name in graph.nodes(attribute) if name not in (None, "")}
        if len(set(names.values())) == len(graph):
            return names
    return {node: str(node) for node in graph}


def _weights(file: str, graph: nx.Graph, weight: str) -> np.ndarray:
    defaults = graph.graph.get("edge_default", {})
    edges = [defaults | data for *_, data in graph.edges(data=True)]
    known = {name_key(name): name for data in edges for name in data}
    if name_key(weight) not in known:
        raise ValueError(f"No tie of {file} has {weight!r}. {choices(weight, known.values())}")
    given = [data.get(known[name_key(weight)], 1) for data in edges]
    try:
        return NON_NEGATIVE.array(f"In {file}, {weight}", [float(value) for value in given])
    except TypeError:
        raise ValueError(f"In {file}, {weight} must be numbers, but is {brief(given)}.") from None


def _graphml(text: str) -> nx.Graph:
    import networkx as nx

    return nx.parse_graphml(text)


def _gexf(text: str) -> nx.Graph:
    import networkx as nx

    return nx.read_gexf(io.StringIO(text))


def _gml(text: str) -> nx.Graph:
    import networkx as nx

    # Only networkx declares that a tie may be listed twice, and only networkx insists on it.
    declared = text if "multigraph" in text else re.sub(_GML, r"\g<0> multigraph 1 ", text, count=1)
    return nx.parse_gml(declared, label=None)


def _pajek(text: str) -> nx.Graph:
    """networkx takes all ties to be of the first section's kind, so it is given one at a time."""
    import networkx as nx

    graph = nx.MultiDiGraph()
    for section in re.split(r"(?m)^[ \t]*\*", text)[1:]:
        title, *lines = section.split("\n")
        kind, *sizes = title.lower().split()
        lines = [line for line in lines if line.strip() and not line.startswith("%")]
        if kind == "vertices":
            if len(graph):  # the rest is a partition, a vector or another network
                break
            graph.add_nodes_from(str(i + 1) for i in range(_announced(sizes[0])))
            for node, *label in map(_words, lines):
                graph.add_node(node, label=label[0] if label else node)
        elif kind == "matrix":
            rows = nx.from_numpy_array(np.loadtxt(lines, ndmin=2), create_using=nx.DiGraph)
            graph.add_edges_from((str(u + 1), str(v + 1), d) for u, v, d in rows.edges(data=True))
        elif kind in ("arcs", "edges", "arcslist", "edgeslist"):
            if kind.endswith("list"):
                lines = [f"{u} {v}" for u, *others in map(str.split, lines) for v in others]
            arcs = nx.parse_pajek(["*vertices 0", "*arcs", *lines]).edges(data=True)
            graph.add_edges_from(arcs)
            if kind.startswith("edges"):
                graph.add_edges_from((v, u, data) for u, v, data in arcs if u != v)
    return graph


def _words(line: str) -> list[str]:
    """The first words of a vertex's line. Only double quotes join words, as in "O'Neil"."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.quotes, lexer.commenters = True, '"', ""
    return list(lexer)


def _announced(size: str | int) -> int:
    if int(size) > _MOST_NODES:
        raise ValueError(f"it has {int(size):,} nodes, and the limit is {_MOST_NODES:,}.")
    return int(size)


def _matrix_market(text: str) -> nx.Graph:
    import networkx as nx
    from scipy import io as scipy_io
    from scipy.sparse import coo_array

    # SciPy warns that it will return an array in place of a matrix. Either will do.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        matrix = coo_array(scipy_io.mmread(io.BytesIO(text.encode())))
    _announced(matrix.shape[0])
    graph = nx.from_scipy_sparse_array(matrix, create_using=nx.DiGraph)
    return nx.convert_node_labels_to_integers(graph, first_label=1)


# How a file in each format is known, and what reads it.
_FORMATS: dict[str, tuple[str, Callable[[str], nx.Graph]]] = {
    "GraphML": (r"<graphml[\s>]", _graphml),
    "GEXF": (r"<gexf[\s>]", _gexf),
    "GML": (_GML, _gml),
    "Pajek": (r"(?im)^\s*\*vertices\s", _pajek),
    "Matrix Market": (r"^%%MatrixMarket", _matrix_market),
}
_SUFFIXES = {".graphml": "GraphML", ".gexf": "GEXF", ".gml": "GML"}
