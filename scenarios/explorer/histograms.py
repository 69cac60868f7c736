"""How agents differ: the numbers that each has, and their histograms."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from beliefsim.simulator import Group

from .curves import Curve
from .runs import Run

_BINS = 40  # at most
_SAMPLE = 2000  # agents of each group, from whom the range of a histogram is chosen


def labels_of(run: Run, leading: Sequence[str]) -> list[str]:
    """What can be shown of any group: beliefs first, and then the `leading` measures."""
    labels = [label for group in run.sim.groups.values() for label in _readers(run, group)]
    first = [label for label in labels if label.startswith("belief")]
    first += [label for name in leading if (label := _mean_label(name)) in labels]
    return list(dict.fromkeys([*first, *labels]))


def histograms(run: Run, pinned: Run | None, label: str) -> list[Curve]:
    """The share of each group's agents in each of the same bins, which span nearly all of them."""
    found = [(name, values, False) for name, values in _values(run, label).items()]
    if pinned:
        found += [(name, values, True) for name, values in _values(pinned, label).items()]
    if not found:
        return []
    samples = [values[:: len(values) // _SAMPLE + 1] for _, values, _ in found]
    ends = np.array([np.quantile(each, [0.005, 0.995], method="nearest") for each in samples])
    low, high = ends.min(), ends.max()
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(high) or 1) / 2
    bins = min(_BINS, 2 * math.isqrt(max(len(values) for _, values, _ in found)) + 1)
    curves = []
    for name, values, is_pinned in found:
        counts, edges = np.histogram(values, bins, (low, high))
        heights = np.concatenate([[0], np.repeat(counts / len(values), 2), [0]])
        curves.append(Curve(name, np.repeat(edges, 2), heights, is_pinned))
    return curves


def _values(run: Run, label: str) -> dict[str, np.ndarray]:
    """For each group that has any, its agents' finite values."""
    found = {}
    for name, group in run.sim.groups.items():
        read = _readers(run, group).get(label)
        if read and len(group):
            values = np.asarray(read(), float)
            if len(values := values[np.isfinite(values)]):
                found[name] = values
    return found


def _readers(run: Run, group: Group) -> dict[str, Callable[[], np.ndarray]]:
    """By label, how to read one number for each agent. A planner's bookkeeping is left out."""
    setup, attributes = group.routine.setup, group.routine.attributes
    readers: dict[str, Callable[[], np.ndarray]] = {}
    for place, variable in enumerate(getattr(group, "variables", ())):
        readers[f"belief about {variable}"] = partial(_belief, group, place)
    for name in setup.measures:
        readers[_mean_label(name)] = partial(_own_means, run, group, name)
    for name in group.columns:
        is_setting = name in setup.fields and name not in group.parameters
        is_array = bool(getattr(attributes.get(name), "shape", ()))
        is_only_a_mean = name in setup.measures and name not in (*attributes, *setup.fields)
        if not (is_setting or is_array or is_only_a_mean or name == "agent"):
            label = "belief" if name == "mean" else name.replace("_", " ")
            label = f"latest {label}" if name in setup.measures else label
            readers[label] = partial(group.__getitem__, name)
    return readers


def _mean_label(measure: str) -> str:
    return f"own mean of {measure.replace('_', ' ')}"


def _belief(group: Group, place: int) -> np.ndarray:
    return group["mean"][:, place]


def _own_means(run: Run, group: Group, measure: str) -> np.ndarray:
    agents = run.sim.results.agents
    return agents[measure].to_numpy()[(agents.group == group.name) & agents.left.isna()]
