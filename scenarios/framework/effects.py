"""What a varied option changes, in words."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .estimates import Comparison, listed
from .findings import by_path

if TYPE_CHECKING:
    from beliefsim.simulator import Study

_MOST_NAMED = 5  # groups in a sentence


def first_point(study: Study) -> str:
    """The first value of each varied option, such as "cost 1 and half-life 4"."""
    runs = study.runs
    return listed([f"{as_option(name)} {_shown(runs[name].iloc[0])}" for name in study.parameters])


def effects(study: Study, name: str, measure: str, words: str) -> list[str]:
    """An option's last value against its first, unless one between them lies beyond both.

    The other options are at their first values. `words` are the measure's.
    """
    import pandas as pd

    runs = study.runs
    for other in study.parameters:
        if other != name:
            runs = runs[runs[other].factorize(use_na_sentinel=False)[0] == 0]
    levels = {
        _shown(level): by_path(rows, [measure])[measure]
        for level, rows in runs.groupby(name, sort=False, dropna=False)
    }
    if len(levels) < 2:
        return []
    table = pd.concat(levels, axis=1).swaplevel(axis=1)  # a row for each path
    groups = [g for g in table.columns.unique(0) if table[g].count().gt(0).sum() == len(levels)]
    first, *between, last = levels
    # Each group has a comparison of the ends, and two for each value between them.
    among = len(groups) * len(study.parameters) * (1 + 2 * len(between))
    unit = "" if measure == "payoff" else None  # a payoff has no natural zero

    def gap(group: str, level: str, base: str) -> Comparison:
        return Comparison.of(table[group, level], table[group, base], among)

    turns: dict[str, str] = {}
    for group in groups:
        beyond = [k for k in between if gap(group, k, first).sign * gap(group, k, last).sign > 0]
        if beyond:
            sizes = {k: abs(gap(group, k, first).gap.value) for k in beyond}
            turns[group] = max(sizes, key=sizes.__getitem__)
    sentences = []
    if turns:
        (group, level), *others = turns.items()
        both = [
            gap(group, level, k).than(f"with {k}", "higher", "lower", unit) for k in (first, last)
        ]
        also = f"; a value between also stands out for {_named([g for g, _ in others])}"
        sentences.append(
            f"With {as_option(name)} {level}, the {words} for {group} is {listed(both)}"
            f"{also * bool(others)}."
        )
    if ends := {group: gap(group, last, first) for group in groups if group not in turns}:
        sentences.append(
            f"With {as_option(name)} {last} in place of {first}, the {words} is "
            f"{_changes(ends, unit)}."
        )
    return sentences


def _changes(gaps: dict[str, Comparison], unit: str | None) -> str:
    """Each clear change with its size, and then the groups that show none."""
    kinds: dict[str, list[str]] = {}
    for group, gap in gaps.items():
        if gap.gap.value == 0 and not gap.gap.high > 0:
            kind = "unchanged"
        elif not gap.sign and not math.isnan(gap.gap.low):
            kind = "not clearly changed"
        else:
            kind = "higher" if gap.gap.value > 0 else "lower"
        kinds.setdefault(kind, []).append(group)
    parts = []
    for kind, groups in sorted(kinds.items()):
        if kind not in ("higher", "lower") or len(gaps) > _MOST_NAMED:
            parts.append(f"{kind} for {_named(groups)}")
            continue
        for group in groups:
            size, bracket, interval = gaps[group].than("", "higher", "lower", unit).partition(" (")
            parts.append(f"{size} for {group}{bracket}{interval}")
    return listed(parts)


def _named(groups: list[str]) -> str:
    return listed(groups) if len(groups) <= _MOST_NAMED else f"{len(groups)} groups"


def as_option(name: str) -> str:
    """An argument's name as its option has it."""
    return name.removesuffix("_parameter").replace("_", "-")


def _shown(level: object) -> str:
    return f"{level:.12g}" if isinstance(level, float) else str(level)
