"""The figures of the report on simulated deciders."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.agents.ddm import Looks, UncertainDifference, speed_accuracy
from beliefsim.simulator.plots import add_legend, colour, new_figure

from ..framework.findings import Outcome
from ..models.choice_rules import boundary_of, rules_for
from .group_figures import means

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_LABELS = {"payoff": "payoff, net of time", "accuracy": "correct, %", "rt": "time per choice"}


def figures(
    outcome: Outcome, problem: UncertainDifference, theory: "pd.DataFrame"
) -> dict[str, Callable[[], "Figure"]]:
    decisions = outcome.results.decisions
    over = "on one path" if outcome.paths == 1 else "over the paths, with 95 % intervals"
    return {
        f"What each rule earns, how often it is correct, and how long it takes. Dots are means "
        f"{over}, and black marks are exact.": partial(against_theory, outcome, theory),
        "Each rule stops when the size of its evidence reaches its line.": partial(
            rules, problem, decisions
        ),
        "On the first path: accuracy in each tenth of the times, and time in each tenth of the "
        "differences in value, with 95 % intervals.": partial(speeds, decisions),
    }


def rules(problem: UncertainDifference, decisions: "pd.DataFrame") -> "Figure":
    figure, (axes,) = new_figure()
    t = np.linspace(0, 1.1 * decisions.groupby("group").rt.quantile(0.99).max(), 400)
    for k, (name, rule) in enumerate(rules_for(problem).items()):
        if isinstance(rule, Looks):
            axes.axvline(rule.times[0], color=colour(k), label=name)
        else:
            dashes = "--" if name == "approximate" else "-"  # which ends up on the optimal one
            axes.plot(t, boundary_of(rule)(t), dashes, color=colour(k), label=name)
    axes.set(xlabel="time", ylabel="evidence needed to stop", xlim=(0, t[-1]), ylim=(0, None))
    add_legend(figure)
    return figure


def against_theory(outcome: Outcome, theory: "pd.DataFrame") -> "Figure":
    figure = means(outcome, _LABELS)
    for axes, measure in zip(figure.axes, _LABELS, strict=True):
        axes.plot(theory[measure], range(len(theory)), "k|", markersize=14, zorder=3)
    return figure


def speeds(decisions: "pd.DataFrame") -> "Figure":
    figure, (left, right) = new_figure(1, 2)
    for k, (name, own) in enumerate(
        decisions.dropna(subset="correct").groupby("group", sort=False)
    ):
        style: dict[str, Any] = {"fmt": "o-", "ms": 3.5, "color": colour(k), "elinewidth": 0.8}
        table = speed_accuracy(own.rt, own.correct.astype(bool)).table
        reach = share_errors(table.accuracy, table.trials)
        left.errorbar(table.rt, table.accuracy, reach, label=name, **style)
        sizes = own.difference.abs()
        classes = np.ceil(sizes.rank(pct=True) * 10)
        times = own.rt.groupby(classes)
        right.errorbar(sizes.groupby(classes).mean(), times.mean(), 1.96 * times.sem(), **style)
    left.set(xlabel="time taken", ylabel="share of choices that are correct", xlim=(0, None))
    right.set(xlabel="size of the difference in value", ylabel="mean time", ylim=(0, None))
    add_legend(figure)
    return figure


def share_errors(shares: "pd.Series", trials: "pd.Series") -> np.ndarray:
    """How far Jeffreys's 95 % intervals reach below and above these shares."""
    from scipy.special import betaincinv

    ends = np.array([[0.025], [0.975]])
    seen, count = shares.to_numpy(float), trials.to_numpy(float)
    low, high = betaincinv(seen * count + 0.5, (1 - seen) * count + 0.5, ends)
    return np.maximum([seen - low, high - seen], 0)
