"""Figures for Fudenberg, Strack and Strzalecki (2015), at the parameters of its Figure 1."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.agents.ddm import DDM, UncertainDifference
from beliefsim.simulator.plots import add_legend, colour, new_figure

from ..choice_trials import Trials

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

#: How data are drawn.
DOTS: dict[str, Any] = {"fmt": "o", "color": "0.2", "markersize": 4, "elinewidth": 0.8}

_EXACT: dict[str, Any] = {"color": colour(0)}
_APPROXIMATE: dict[str, Any] = {"color": colour(1), "linestyle": "--", "zorder": 2.1}
_COST = 0.05
_CLASSES = 21
_FEWEST = 5  # choices of each option, for a dot


def figures(trials: Trials | None = None) -> dict[str, Callable[[], "Figure"]]:
    return {"fudenberg-figure-1": partial(time_gaps, trials), "fudenberg-boundaries": boundaries}


def time_gaps(trials: Trials | None = None) -> "Figure":
    """Figure 1: the option that is chosen more often is also chosen sooner."""
    problem, drifts = UncertainDifference(_COST), np.linspace(-3, 3, 121)
    laws = {
        "approximate boundary": DDM(
            problem.approximate_boundary, drift=drifts, noise=problem.noise
        ),
        "exact boundary": problem.ddm(drifts),
    }
    figure, (axes,) = new_figure(height=3.8)
    for style, (name, law) in zip((_APPROXIMATE, _EXACT), laws.items(), strict=True):
        left, gap = law.probability(1), law.mean_rt(1) - law.mean_rt(0)
        shown = abs(left - 0.5) < 0.495  # beyond, one option is hardly ever chosen
        axes.plot(left[shown], gap[shown], label=name, **style)
    axes.plot([0, 1], [0, 0], color=colour(2), linestyle=":", label="any constant boundary")
    if trials is not None:
        seen = observed_gaps(trials)
        axes.errorbar(
            seen.left, seen.gap, seen.error, label="data in seconds, ± one standard error", **DOTS
        )
    axes.set(xlabel="chance of choosing left", xlim=(0, 1))
    axes.set_ylabel("mean time of left choices\nminus that of right choices")
    _name_parameters(axes)
    add_legend(figure)
    return figure


def observed_gaps(trials: Trials) -> "pd.DataFrame":
    """For each difference in value: the share of `left`, the `gap` in mean times, and its `error`.

    Raises ValueError unless some difference has several choices of each option.
    """
    import pandas as pd

    rows = trials.rows
    classes = classes_of(rows.difference)
    left, right = (rows.rt.where(rows.choice == side).groupby(classes) for side in (1, 0))
    gaps = pd.DataFrame(
        {
            "left": rows.choice.groupby(classes).mean(),
            "gap": left.mean() - right.mean(),
            "error": np.hypot(left.sem(), right.sem()),
        }
    )[np.minimum(left.count(), right.count()) >= _FEWEST]
    if gaps.empty:
        raise ValueError(
            f"Figure 1 needs a difference in value at which each option was chosen {_FEWEST} times "
            "or more, and the data have none."
        )
    return gaps


def classes_of(differences: "pd.Series") -> "pd.Series":
    """The differences themselves if they are few, or else classes of about equal size."""
    # Decimal values such as 0.3 − 0.1 and 0.2 differ only by rounding.
    rounded = differences.astype(np.float32)
    if rounded.nunique() <= _CLASSES:
        return rounded
    return np.ceil(rounded.rank(pct=True) * np.clip(len(rounded) // 50, 3, _CLASSES))


def boundaries() -> "Figure":
    """The exact boundary against the paper's approximation, early on and in the long run."""
    problem = UncertainDifference(_COST)
    figure, (early, late) = new_figure(1, 2, height=3)
    for axes, t in ((early, np.linspace(0, 10, 400)), (late, np.geomspace(0.01, 1000, 400))):
        axes.plot(t, problem.approximate_boundary(t), label="approximate boundary", **_APPROXIMATE)
        axes.plot(t, problem.boundary(t), label="exact boundary", **_EXACT)
        axes.set_xlabel("time")
    early.set(title="early on", ylabel="evidence needed to stop", xlim=(0, 10), ylim=(0, None))
    late.set(title="on logarithmic scales", xscale="log", yscale="log")
    _name_parameters(early)
    add_legend(figure)
    return figure


def _name_parameters(axes: "Axes") -> None:
    text = f"c = {_COST:g}, σ₀ = α = 1"
    axes.text(0.98, 0.92, text, transform=axes.transAxes, ha="right", va="top", color="0.3")
