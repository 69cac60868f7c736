"""The points of a sweep: their values, their labels in tables, and the replications' seeds."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .checks import brief
from .fingerprints import fingerprint
from .randomness import stream_key

MOST_RUNS = 10**7
#: Seeds made here fit the integers of R, Stata and `numpy.random.seed`.
SEEDS = 2**31 - 101

Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
_PLAIN = type(None) | bool | int | float | str


@dataclass(frozen=True)
class Point:
    """`values` go to `build`, and `labels` stand for them in tables.

    `key` is the same for the same values in any grid and any process.
    """

    values: dict[str, Any]
    labels: dict[str, Any]
    key: str = ""
    #: In a loaded study, the parameters whose values could not be saved.
    lost: tuple[str, ...] = ()

    @property
    def plain_values(self) -> dict[str, Any]:
        """The values that JSON can hold."""
        return {n: _item(v) for n, v in self.values.items() if isinstance(_item(v), _PLAIN)}

    def description(self) -> dict[str, Any]:
        """The point as a saved study has it."""
        plain = self.plain_values
        infinite = [n for n, v in plain.items() if isinstance(v, float) and not math.isfinite(v)]
        objects = [*self.lost, *(name for name in self.values if name not in plain)]
        return {"labels": self.labels, "values": plain, "objects": objects, "not_finite": infinite}

    @classmethod
    def described(cls, description: Mapping[str, Any]) -> "Point":
        numbers = {name: float(description["values"][name]) for name in description["not_finite"]}
        values, labels = description["values"] | numbers, description["labels"] | numbers
        return cls(values, labels, lost=tuple(description["objects"]))


def points_of(grid: Grid, replications: int) -> list[Point]:
    """The points of a dict of lists, with the last name varying fastest, or of a list of dicts."""
    rows = _rows(grid, replications)
    names = list(dict.fromkeys(name for row in rows for name in row))
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"A parameter's name must be text, but is {brief(name)}.")
        if name == "seed":
            raise ValueError("The grid cannot vary seed. Each replication gets its own from seed=.")
    labelled = {name: _labelled([row.get(name, _ABSENT) for row in rows]) for name in names}
    points: dict[str, Point] = {}
    for k, row in enumerate(rows):
        key = fingerprint(sorted((name, labelled[name][k][0]) for name in row))
        point = Point(row, {name: labelled[name][k][1] for name in names}, key)
        if points.setdefault(key, point) is not point:
            raise ValueError(
                f"The grid has the point {point.labels} twice. To repeat it, use replications=."
            )
    return list(points.values())


def replication_seeds(seed: int, replications: int) -> list[int]:
    """Distinct seeds, the first of which is `seed`. A longer list begins with the shorter."""
    seeds = {seed: None}
    for draw in itertools.count():
        if len(seeds) == replications:
            break
        seeds[int(stream_key(seed, "replication", draw)) % SEEDS] = None
    return list(seeds)


def _rows(grid: Any, replications: int) -> list[dict[str, Any]]:
    if isinstance(grid, Mapping):
        lists = [_listed(f"The values of {name}", values) for name, values in grid.items()]
        _check_size(math.prod(map(len, lists)), replications)
        return [dict(zip(grid, values, strict=True)) for values in itertools.product(*lists)]
    rows = grid.to_dict("records") if hasattr(grid, "columns") else grid
    rows = _listed("grid", rows) if isinstance(rows, Iterable) else [rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(f"grid must be a dict of lists or a list of dicts, but is {brief(grid)}.")
    _check_size(len(rows), replications)
    return [dict(row) for row in rows]


def _listed(what: str, values: Any) -> list[Any]:
    if isinstance(values, str | bytes | Mapping) or not np.iterable(values):
        raise TypeError(
            f"{what} must be a list, but got {brief(values)}. Write one value as [{brief(values)}]."
        )
    listed = list(itertools.islice(values, MOST_RUNS + 1))
    if not listed:
        raise ValueError(f"{what} must not be empty. For a single point, the grid is {{}}.")
    return listed


def _check_size(points: int, replications: int) -> None:
    if points * replications > MOST_RUNS:
        raise ValueError(
            f"{points:,} points with {replications:,} replications are more than the "
            f"{MOST_RUNS:,} runs that a sweep may have. Use fewer of either."
        )


_ABSENT = object()


def _labelled(values: Sequence[Any]) -> list[tuple[str, Any]]:
    """For each value of one parameter, its identity and a label that no other value has."""
    distinct = {id(value): _item(value) for value in values}
    identities = {k: _identity(value) for k, value in distinct.items()}
    labels = {identities[k]: _label(value) for k, value in distinct.items()}
    kinds = {float if type(x) is int else type(x) for x in labels.values() if x is not None}
    blanks = sum(label is None or label != label for label in labels.values())
    if len(kinds) > 1 or str in kinds or blanks > 1:
        taken: set[str] = set()
        for identity, label in labels.items():
            text = "default" if identity == "absent" else str(label)
            numbered = (f"{text} #{k}" if k > 1 else text for k in itertools.count(1))
            labels[identity] = next(name for name in numbered if name not in taken)
            taken.add(labels[identity])
    return [(identities[id(value)], labels[identities[id(value)]]) for value in values]


def _item(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def _identity(value: Any) -> str:
    if value is _ABSENT:
        return "absent"
    whole = isinstance(value, float) and value.is_integer()
    return fingerprint(int(value) if whole else value)


def _label(value: Any) -> Any:
    if value is _ABSENT:
        return None
    if type(value) in _PLAIN.__args__:
        return value
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen SciPy distribution
        arguments = [*map(str, value.args), *(f"{k}={v}" for k, v in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    text = " ".join(str(getattr(value, "__name__", value)).split())
    text = type(value).__name__ if re.search(r" at 0x\w+", text) else text
    return text if len(text) <= 100 else f"{text[:97]}..."
