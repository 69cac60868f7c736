"""The points of a sweep: their values, their labels in tables, and the replications' seeds."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..checks import brief
from ..kernels import checked_seed, stream_key
from .fingerprints import fingerprint

MOST_RUNS = 10**7
#: Seeds made here fit the integers of R, Stata and `numpy.random.seed`.
SEEDS = 2**31 - 101

Grid = Mapping[str, Iterable[Any]] | Iterable[Mapping[str, Any]]
_PLAIN = (type(None), bool, int, float, str)
_ABSENT = object()  # a parameter that some points of a list leave to its default


@dataclass(frozen=True)
class Point:
    """`values` go to `build`, `labels` stand for them in tables, and `identities` tell them apart.

    A loaded study has only the values that JSON can hold.
    """

    values: dict[str, Any]
    labels: dict[str, Any]
    identities: dict[str, str]

    @cached_property
    def key(self) -> str:
        """The same for the same values, in any grid and any process."""
        return fingerprint(sorted(self.identities.items()))

    @cached_property
    def plain_values(self) -> dict[str, Any]:
        return {n: _item(v) for n, v in self.values.items() if type(_item(v)) in _PLAIN}

    def description(self) -> dict[str, Any]:
        """The point as a saved study has it."""
        return {"values": self.plain_values, "labels": self.labels, "identities": self.identities}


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
        labels = {name: labelled[name][k][1] for name in names}
        point = Point(row, labels, {name: labelled[name][k][0] for name in row})
        if points.setdefault(point.key, point) is not point:
            raise ValueError(
                f"The grid has the point {point.labels} twice. To repeat it, use replications=."
            )
    return list(points.values())


def first_seed(seed: int | None) -> int:
    """The seed of replication 0: the one given, or a fresh one."""
    return checked_seed(None) % SEEDS if seed is None else checked_seed(seed)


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


def _labelled(values: Sequence[Any]) -> list[tuple[str, Any]]:
    """For each value of one parameter, its identity and a label that no other value has.

    The labels are all numbers, all truth values or all text, so that they make one column.
    """
    distinct = {id(value): value for value in values}
    identities = {k: "" if v is _ABSENT else identity(v) for k, v in distinct.items()}
    labels = {identities[k]: label_of(_item(value)) for k, value in distinct.items()}
    kinds = {float if type(x) is int else type(x) for x in labels.values() if x is not None}
    blanks = sum(label is None or label != label for label in labels.values())
    if len(kinds) > 1 or str in kinds or blanks > 1:
        taken: set[str] = set()
        for known_as, label in labels.items():
            text = str(label) if known_as else "default"
            numbered = (f"{text} #{k}" if k > 1 else text for k in itertools.count(1))
            labels[known_as] = next(name for name in numbered if name not in taken)
            taken.add(labels[known_as])
    return [(identities[id(value)], labels[identities[id(value)]]) for value in values]


def _item(value: Any) -> Any:
    return value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value


def identity(value: Any) -> str:
    """What a parameter's value is known by. 2, 2.0 and NumPy's 2 are one value."""
    value = _item(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return fingerprint(value, label_of(value))


def is_known_by_label(value: object) -> bool:
    """Whether a study of version 0.1.0 knew such a value by what has changed since.

    That is where beliefsim's own classes are defined, and the caches of SciPy's new-style
    distributions.
    """
    kind = value if isinstance(value, type) else type(value)
    return any(
        base.__module__.startswith(("beliefsim.", "scipy.stats._probability_distribution"))
        for base in kind.__mro__
    )


def label_of(value: Any) -> Any:
    """What stands for a value in a table."""
    if value is _ABSENT:
        return None
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "dist") and hasattr(value, "kwds"):  # a frozen SciPy distribution
        arguments = [*map(str, value.args), *(f"{k}={v}" for k, v in value.kwds.items())]
        return f"{value.dist.name}({', '.join(arguments)})"
    text = " ".join(str(getattr(value, "__name__", value)).split())
    text = type(value).__name__ if re.search(r" at 0x\w+", text) else text
    return text if len(text) <= 100 else f"{text[:97]}..."
