"""The figures of the report on a file of choices."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.agents.ddm import speed_accuracy
from beliefsim.simulator.plots import add_legend, colour, new_figure, plain

from ..choice_trials import Trials
from ..models.choice_models import MODELS, Constant, Uncertain
from .stopping_figures import DOTS, classes_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_DRIFTS = 400  # quantiles that stand for a group's differences in value
_NAMED = 60  # groups on an axis


def figures(trials: Trials, fits: "pd.DataFrame") -> dict[str, Callable[[], "Figure"]]:
    drawn: dict[str, Callable[..., Figure]] = {
        "The times of each kind of choice, and the fitted densities.": densities
    }
    if len(trials.judged()):
        caption = "Accuracy in ten classes of time, with 95 % intervals, and in the fitted models."
        drawn[caption] = accuracy
    if trials.differences is not None:
        caption = "Choices and mean times by the difference in value, with 95 % intervals."
        drawn[caption] = by_difference
    drawn["The fitted boundaries, each up to the time by which 99 % of its trials end."] = (
        boundaries
    )
    if trials.by is not None:
        drawn["By how much the uncertain-difference model has the lower AIC."] = gains
    return {caption: partial(draw, trials, fits) for caption, draw in drawn.items()}


def densities(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    judged = trials.judged()
    rt, above = (judged.rt, judged.correct) if len(judged) else (trials.rows.rt, trials.rows.choice)
    edges = np.linspace(0, 1.1 * rt.quantile(0.99), min(int(2 * len(rt) ** 0.4), 60) + 5)
    times = np.linspace(0, edges[-1], 300)
    figure, (axes,) = new_figure(height=3.2)
    for side, sign in ((1, 1), (0, -1)):
        heights = np.histogram(rt[above == side], edges)[0] / (len(rt) * edges[1])
        axes.stairs(sign * heights, edges, fill=True, color="0.82", label="data")
    for k, name in enumerate(MODELS):
        lower, upper = predicted(trials, fits, name, times)
        axes.plot(times, np.c_[upper, -lower], color=colour(k), label=[name, name])
    kinds = ("better option", "worse option") if len(judged) else ("left", "right")
    for kind, y, align in zip(kinds, (0.97, 0.03), ("top", "bottom"), strict=True):
        axes.text(0.99, y, kind, transform=axes.transAxes, ha="right", va=align, color="0.3")
    axes.axhline(0, color="0.3", linewidth=0.6)
    axes.yaxis.set_major_formatter(lambda y, _: f"{abs(y):g}")
    axes.set(xlabel="response time, in seconds", ylabel="density", xlim=(0, edges[-1]))
    add_legend(figure)
    return figure


def accuracy(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    judged = trials.judged()
    table = speed_accuracy(judged.rt, judged.correct).table
    times = np.linspace(table.rt.min(), table.rt.max(), 200)
    figure, (axes,) = new_figure()
    _shares(axes, table.rt, table.accuracy, table.trials)
    for k, name in enumerate(MODELS):
        wrong, right = predicted(trials, fits, name, times)
        axes.plot(times, right / (right + wrong), color=colour(k), label=name)
    axes.set(xlabel="response time, in seconds", ylabel="accuracy")
    add_legend(figure)
    return figure


def by_difference(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    import pandas as pd

    rows, classes = trials.rows, classes_of(trials.rows.difference)
    seen = rows.groupby(classes)
    place, sizes = seen.difference.mean(), seen.size()
    figure, (left, right) = new_figure(1, 2, sharex=True)
    _shares(left, place, seen.choice.mean(), sizes)
    right.errorbar(place, seen.rt.mean(), 1.96 * seen.rt.sem(), **DOTS)
    for k, name in enumerate(MODELS):
        parts = []
        for group, row in _groups(trials, fits, name):
            own = group.rows.difference.groupby(classes[group.rows.index]).agg(["mean", "size"])
            law = MODELS[name].build(row, own["mean"].to_numpy(), trials.scored)
            means = pd.DataFrame({"choice": law.probability(1), "rt": law.mean_rt()}, own.index)
            parts.append(means.mul(own["size"], axis=0))
        fitted = pd.concat(parts).groupby(level=0).sum().div(sizes, axis=0)
        left.plot(place, fitted.choice, color=colour(k), label=name)
        right.plot(place, fitted.rt, color=colour(k))
    left.set_ylabel("accuracy" if trials.scored else "share choosing left")
    right.set_ylabel("mean time, in seconds")
    figure.supxlabel("difference in value", fontsize="medium")
    add_legend(figure)
    return figure


def boundaries(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    figure, (axes,) = new_figure()
    style = {"alpha": 0.6, "linewidth": 1} if fits.group.nunique() > 4 else {}
    for k, (name, model) in enumerate(MODELS.items()):
        for group, row in _groups(trials, fits, name):
            t = np.linspace(0, 1, 200) ** 2 * max(group.rows.rt.quantile(0.99) - row.delay, 0)
            heights = model.boundary(row, t) / (np.sqrt(2) * row.alpha)
            axes.plot(t, heights, color=colour(k), label=name, **style)
    axes.set(xlabel="decision time, in seconds", ylabel="boundary, at unit noise")
    axes.set_ylim(0, 1.1 * axes.dataLim.y1)
    add_legend(figure)
    return figure


def gains(trials: Trials, fits: "pd.DataFrame") -> "Figure":
    aic = fits.pivot(index="group", columns="model", values="aic")
    gain = (aic[Constant.name] - aic[Uncertain.name]).sort_values(ascending=False)
    figure, (axes,) = new_figure(height=2.4)
    for k, (name, won) in enumerate(zip(MODELS, (gain > 0, gain <= 0), strict=True)):
        if won.any():
            axes.bar(np.flatnonzero(won), gain[won], color=colour(k), label=f"{name} is better")
    labels = [plain(name[:16]) for name in gain.index] if len(gain) <= _NAMED else []
    axes.set_xticks(range(len(labels)), labels, rotation=90 * (len(gain) > 4), fontsize=8)
    axes.set(xlabel=plain(trials.by), ylabel="gain in AIC")
    add_legend(figure)
    return figure


def predicted(trials: Trials, fits: "pd.DataFrame", model: str, times: np.ndarray) -> np.ndarray:
    """A model's densities of wrong and correct choices, averaged over the trials that have those.

    If no option is known to be better, they are the densities of right and left.
    """
    total, weight, sides = np.zeros((2, len(times))), 0, np.array([0, 1])[:, None, None]
    for group, row in _groups(trials, fits, model):
        sizes, count = None, len(group.rows)
        if group.differences is not None:
            sizes = abs(group.judged().difference.to_numpy())
            if not (count := len(sizes)):
                continue
            if count > _DRIFTS:
                sizes = np.quantile(sizes, (np.arange(_DRIFTS) + 0.5) / _DRIFTS)
        law = MODELS[model].build(row, sizes, trials.scored)
        total += count * np.exp(law.logpdf(times[:, None], sides)).mean(axis=-1)
        weight += count
    return total / weight


def _groups(trials: Trials, fits: "pd.DataFrame", model: str) -> Iterator[tuple[Trials, Any]]:
    """Each group's trials, with its row of `fits`."""
    rows = fits[fits.model == model].set_index("group")
    return ((group, rows.loc[name]) for name, group in trials.groups().items())


def _shares(axes: Any, place: Any, shares: Any, trials: Any) -> None:
    """Shares as dots, with Jeffreys's intervals."""
    from scipy.stats import beta

    low, high = beta.interval(0.95, shares * trials + 0.5, (1 - shares) * trials + 0.5)
    axes.errorbar(place, shares, np.maximum([shares - low, high - shares], 0), label="data", **DOTS)
