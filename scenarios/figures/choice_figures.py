"""The figures of the report on simulated deciders."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.agents.ddm import Looks, UncertainDifference, speed_accuracy
from beliefsim.simulator.plots import add_legend, colour, new_figure

from ..models.choice_rules import boundary_of, rules_for

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


def figures(
    problem: UncertainDifference, decisions: "pd.DataFrame", theory: "pd.DataFrame"
) -> dict[str, Callable[[], "Figure"]]:
    return {
        "Each kind of decider stops when the size of its evidence reaches its line.": partial(
            rules, problem, decisions
        ),
        "Means per choice: simulated dots with 95 % intervals, and exact black marks.": partial(
            against_theory, decisions, theory
        ),
        "Accuracy in ten classes of time, and time in ten classes of the stakes.": partial(
            speeds, decisions
        ),
    }


def rules(problem: UncertainDifference, decisions: "pd.DataFrame") -> "Figure":
    figure, (axes,) = new_figure()
    t = np.linspace(0, 1.1 * decisions.groupby("group").rt.quantile(0.99).max(), 400)
    for k, (name, rule) in enumerate(rules_for(problem).items()):
        if isinstance(rule, Looks):
            axes.axvline(rule.times[0], color=colour(k), label=name)
        else:
            axes.plot(t, boundary_of(rule)(t), color=colour(k), label=name)
    axes.set(xlabel="time", ylabel="boundary", xlim=(0, t[-1]), ylim=(0, None))
    add_legend(figure)
    return figure


def against_theory(decisions: "pd.DataFrame", theory: "pd.DataFrame") -> "Figure":
    seen = decisions.assign(accuracy=decisions.correct.astype(float)).groupby("group")
    figure, axes = new_figure(1, 3, height=1.8, sharey=True)
    for each, measure in zip(axes, theory, strict=True):
        means, errors = seen[measure].mean(), seen[measure].sem()
        for k, name in enumerate(theory.index):
            each.errorbar(means[name], k, xerr=1.96 * errors[name], fmt="o", color=colour(k))
        each.plot(theory[measure], range(len(theory)), "k|", markersize=14, zorder=3)
        each.set_xlabel("time" if measure == "rt" else measure)
        each.locator_params("x", nbins=4)
    axes[0].set(yticks=range(len(theory)), yticklabels=theory.index, ylim=(len(theory) - 0.5, -0.5))
    return figure


def speeds(decisions: "pd.DataFrame") -> "Figure":
    figure, (left, right) = new_figure(1, 2)
    for k, (name, own) in enumerate(
        decisions.dropna(subset="correct").groupby("group", sort=False)
    ):
        table = speed_accuracy(own.rt, own.correct.astype(bool)).table
        left.plot(table.rt, table.accuracy, "o-", markersize=4, color=colour(k), label=name)
        sizes = own.difference.abs()
        classes = np.ceil(sizes.rank(pct=True) * 10)
        means = sizes.groupby(classes).mean(), own.rt.groupby(classes).mean()
        right.plot(*means, "o-", markersize=4, color=colour(k))
    left.set(xlabel="time", ylabel="accuracy")
    right.set(xlabel="size of the difference in value", ylabel="mean time", ylim=(0, None))
    add_legend(figure)
    return figure
