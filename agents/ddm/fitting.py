"""Maximum likelihood for response times and choices, from bounds alone."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.estimation import Fit, FitWarning, maximum_likelihood

from .trials import checked_trials

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

__all__ = ["ChoiceFit", "Fit", "fit"]

_MILLISECONDS = 100  # no median time in seconds is this long


class Model(Protocol):
    """A law of responses, such as a `DDM`."""

    def logpdf(self, rt: ArrayLike, choice: ArrayLike) -> ArrayLike: ...


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ChoiceFit(Fit):
    """A `Fit` that also has the fitted `model`, and can plot it against the trials."""

    model: Any  # whatever `build` returns
    rt: np.ndarray
    choice: np.ndarray

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The data's histogram against the fitted density: choice 1 above, and choice 0 below."""
        import matplotlib.pyplot as plt

        ax = ax or plt.subplots(layout="constrained")[1]
        n = len(self.rt)
        edges = np.linspace(0, 1.1 * np.nanquantile(self.rt, 0.995), min(int(2 * n**0.4), 60) + 5)
        times = np.linspace(0, edges[-1], 200)
        for side, sign in ((1, 1), (0, -1)):
            heights = np.histogram(self.rt[self.choice == side], edges)[0] / (n * edges[1])
            ax.stairs(sign * heights, edges, fill=True, color="0.8", label="data" * side)
            # Every trial is asked, since each may have its own drift.
            logs = (self.model.logpdf(np.full(n, t), np.full(n, side)) for t in times)
            ax.plot(times, [sign * np.exp(log).mean() for log in logs], "C0", label="fit" * side)
        ax.axhline(0, color="0.3", linewidth=0.8)
        ax.yaxis.set_major_formatter(lambda y, _: f"{abs(y):g}")
        ax.set(xlabel="response time", ylabel="density: choice 1 above, choice 0 below")
        ax.legend(frameon=False)
        return ax


def fit(
    build: Callable[..., Model],
    rt: ArrayLike,
    choice: ArrayLike,
    bounds: Mapping[str, tuple[float, float]],
    *,
    start: Mapping[str, float] | None = None,
) -> ChoiceFit:
    """The parameters within `bounds` under which `build(**parameters)` makes the trials likeliest.

    `build` returns a `DDM`, or anything with `logpdf(rt, choice)`. Parameters for which it raises
    ValueError are passed over. This is `maximum_likelihood`, for one subject's trials.

    Raises ValueError for bad trials or bounds, or if no parameters can explain every trial.

    >>> from beliefsim.agents.ddm import DDM
    >>> trials = DDM(1, drift=0.5).sample(500, seed=1)
    >>> found = fit(lambda drift: DDM(1, drift=drift), trials.rt, trials.choice, {"drift": (-2, 2)})
    >>> round(found.parameters["drift"] * 2) / 2
    0.5
    """
    import pandas as pd

    times, sides = checked_trials(rt, "choice", choice, omissions=True)
    times, sides = times.copy(), sides.copy()
    trials = pd.DataFrame({"rt": times, "choice": sides})
    with warnings.catch_warnings(action="ignore", category=FitWarning):
        found = maximum_likelihood(_LogDensity(build, times, sides), trials, bounds, start=start)
    if found.notes and (median := np.nanmedian(times)) > _MILLISECONDS:
        remark = (
            f"The median time is {median:g}, which looks like milliseconds. If the model is in "
            "seconds, divide rt by 1000."
        )
        found = replace(found, remarks=(remark,))
    found.warn()
    return ChoiceFit(**vars(found), model=build(**found.parameters), rt=times, choice=sides)


@dataclass(frozen=True)
class _LogDensity:
    """It keeps the trials as arrays, which are quicker to read than a table's columns."""

    build: Callable[..., Model]
    rt: np.ndarray
    choice: np.ndarray

    def __call__(self, rows: "pd.DataFrame", /, **parameters: float) -> np.ndarray:
        # A model may give NaN for a time before its delay, which is simply impossible.
        return np.fmax(self.build(**parameters).logpdf(self.rt, self.choice), -math.inf)
