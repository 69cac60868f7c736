"""The drift-diffusion model: densities, moments, samples and paths, in the user's units."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import (
    INSIDE,
    NON_NEGATIVE,
    UP_TO_INFINITY,
    as_floats,
    count,
)
from beliefsim.simulator.kernels import checked_seed

from .laws.quadrature import log_total
from .parameters import SHARE, Parameters, by_trial, check_lengths
from .passage.curves import SCALE
from .responses import Responses
from .sampling import draw_paths, draw_trials
from .stages import Stages
from .trials import as_codes, checked_sides

if TYPE_CHECKING:
    import pandas as pd

#: A float if every input is one number, and otherwise an array of their common shape.
Floats = Any

_MOST_TRIALS = 10**9
_MOST_POINTS = 10**8


class DDM(Parameters):
    """Evidence that drifts and diffuses from `start` until it meets ± the boundary.

    Choice 1 is the upper boundary and 0 the lower. A start on or outside it decides at once.
    `boundary` (if a number), `drift`, `noise`, `start`, `delay` and their spreads may be arrays,
    with one for each trial. Windows and the deadline are in response time, delay included.

    Args:
        boundary: A number, or a function of decision time, which leaves out `delay`. Where a
            function reaches zero, every trial still running stops on the side that it is on.
        drift: The mean evidence per unit of time, or `Stages` of it.
        drift_sd: The standard deviation of a normal spread of drifts about `drift`.
        drift_sign: 1 or −1 if the drift is known to have that sign, so that its spread is cut at
            zero. Use it for choices that are recorded as correct or wrong.
        flip: The chance that a trial's drift has the opposite sign.
        leak: The rate at which evidence Z decays: dZ = (drift − leak·Z) dt + noise dW.
        noise: The standard deviation of the evidence after one unit of time.
        start_range, delay_range: The full widths of uniform spreads about `start` and `delay`.
        delay: The non-decision time, added to every decision time.
        lapse: The chance of a coin flip, at a time uniform on [0, `lapse_window`].
        guess: The chance of a coin flip, at a time uniform on `guess_window`, (low, high).
        window: (low, high), if only trials with such times were kept. All is conditional on that.
        deadline: Trials still running then are omitted: their `rt` and `choice` are NaN.

    Raises:
        ValueError: For a bad parameter, or a boundary that the evidence may never reach.

    >>> round(DDM(1.0, drift=1.0).probability(1), 6)
    0.880797
    >>> DDM([1, 2], delay=0.3, delay_range=0.2).mean_rt().round(6)
    array([1.3, 4.3])
    """

    @classmethod
    def from_ratcliff(
        cls,
        a: ArrayLike,
        v: ArrayLike | Stages,
        t0: ArrayLike,
        z: ArrayLike = 0.5,
        sv: ArrayLike = 0.0,
        sz: ArrayLike = 0.0,
        st0: ArrayLike = 0.0,
        s: ArrayLike = 1.0,
        **options: Any,
    ) -> Self:
        """The model in Ratcliff's notation. `options` are further arguments of `DDM`.

        Args:
            a: The full separation of the boundaries.
            v, sv: The drift, and its standard deviation.
            t0, st0: The centre of the non-decision time's range, and that range.
            z: The start, as a share of `a` from the lower boundary.
            sz: The start's full range, in the units of `a`.
            s: The noise.

        >>> DDM.from_ratcliff(a=2, v=1, t0=0.3, z=0.75)
        DDM(boundary=1.0, drift=1.0, start=0.5, delay=0.3)
        """
        given = {"a": a, "t0": t0, "z": z, "sv": sv, "sz": sz, "st0": st0, "s": s}
        checks = {"a": SCALE, "z": SHARE, "s": SCALE}
        own = {k: by_trial(k, checks.get(k, NON_NEGATIVE), value) for k, value in given.items()}
        check_lengths({name: value for name, value in own.items() if np.ndim(value)})
        try:
            return cls(
                own["a"] / 2,
                drift=v,
                drift_sd=own["sv"],
                noise=own["s"],
                start=(own["z"] - 0.5) * own["a"],
                start_range=own["sz"],
                delay=own["t0"],
                delay_range=own["st0"],
                **options,
            )
        except ValueError as error:
            raise ValueError(
                f"{error} (Here drift is v, start_range is sz, and delay_range is st0.)"
            ) from None

    def logpdf(self, rt: ArrayLike, choice: ArrayLike) -> Floats:
        """The log-density of each response. `rt`, `choice` and arrays of parameters broadcast.

        For an omitted trial, whose `rt` and `choice` are NaN, it is the log of the chance of that.
        Raises ValueError for a negative time, a code other than 1 or 0, or a boundary that jumps.
        """
        shape, times, codes, trial = self._flat(
            "rt", as_floats("rt", rt), as_codes("choice", choice)
        )
        omitted = np.isnan(times)
        if not omitted.any():
            answered = UP_TO_INFINITY.array("rt", times), checked_sides("choice", codes)
            return self._responses.log_density(*answered, trial).reshape(shape)[()]
        if self.deadline is None or not np.isnan(codes[omitted]).all():
            raise ValueError(
                f"rt must be zero or more, but item {np.argmax(omitted)} is nan. An omitted trial "
                "needs a model with a deadline, and NaN for its choice too."
            )
        times = UP_TO_INFINITY.array("rt", np.where(omitted, 0, times))
        sides = checked_sides("choice", np.where(omitted, 0, codes))
        logs = self._responses.log_density(times, sides, trial)
        logs[omitted] = self._responses.log_omitted(trial[omitted])
        return logs.reshape(shape)[()]

    def pdf(self, rt: ArrayLike, choice: ArrayLike) -> Floats:
        """The density of each response. The two choices' masses, with omissions, sum to one."""
        return np.exp(self.logpdf(rt, choice))

    def cdf(self, rt: ArrayLike, choice: ArrayLike) -> Floats:
        """The chance of making `choice` by the time `rt`. It rises to `probability(choice)`."""
        asked = UP_TO_INFINITY.array("rt", rt), checked_sides("choice", choice)
        shape, times, side, trial = self._flat("rt", *asked)
        shares = self._responses.share_by(times, side, trial)
        return (shares * self._responses.probability(side, trial)).reshape(shape)[()]

    def quantile(self, q: ArrayLike, choice: ArrayLike) -> Floats:
        """The time by which the share `q` of the responses with this `choice` have been made.

        It is NaN for a choice that is never made.

        >>> DDM(1, drift=1, delay=0.3).quantile([0.1, 0.5, 0.9], choice=1).round(3)
        array([0.526, 0.892, 1.821])
        """
        shape, *asked = self._flat("q", INSIDE.array("q", q), checked_sides("choice", choice))
        return _plain(self._responses.quantile(*asked).reshape(shape))

    def probability(self, choice: ArrayLike) -> Floats:
        """The chance of `choice`: one for each trial, if any parameter is an array."""
        shape, _, side, trial = self._flat(None, np.zeros(()), checked_sides("choice", choice))
        return _plain(self._responses.probability(side, trial).reshape(shape))

    def omission_probability(self) -> Floats:
        """The chance that a trial is still running at the deadline, and so is omitted."""
        chances = np.exp(np.minimum(self._responses.log_omitted(np.arange(self.trials)), 0))
        return chances if self.varying else float(chances[0])

    def window_probability(self) -> Floats:
        """The chance that a trial falls within `window`, on which all else is conditional.

        >>> round(DDM(1, window=(0, 1)).window_probability(), 4)
        0.6292
        """
        chances = np.exp(np.minimum(self._responses.log_kept, 0))
        return chances if self.varying else float(chances[0])

    def mean_rt(self, choice: ArrayLike | None = None) -> Floats:
        """The mean time of responses, or of those with `choice`: one a trial, if there are arrays.

        It leaves out omissions, and is NaN for a choice that is never made.
        """
        sides = checked_sides("choice", 0 if choice is None else choice)
        shape, _, side, trial = self._flat(None, np.zeros(()), sides)
        responses = self._responses
        kind = responses.kinds[1][trial]
        masses = responses.log_totals
        times = responses.log_time_totals
        with np.errstate(invalid="ignore"):
            if choice is None:
                logs = (log_total(times) - log_total(masses))[kind]
            else:
                logs = (times - masses)[kind, side]
        return _plain(np.exp(logs).reshape(shape))

    def sample(self, n: int, seed: int | None = None) -> "pd.DataFrame":
        """A table of `rt`, `choice` and `drift` for `n` trials, with no time-step error.

        With `Stages`, `drift` is the first stage's. Raises ValueError unless `n` is a multiple of
        the length of any arrays of parameters, which repeat in order.
        """
        import pandas as pd

        n, seed = count("n", n, most=_MOST_TRIALS), checked_seed(seed)
        if n % self.trials:
            what = "drifts" if list(self.varying) == ["drift"] else "trials that the arrays are for"
            raise ValueError(f"n must be a multiple of the {self.trials} {what}, but is {n}.")
        return pd.DataFrame(draw_trials(self._responses, n, seed)._asdict(), copy=False)

    def paths(self, n: int, seed: int | None = None, *, points: int = 500) -> "pd.DataFrame":
        """A table of `path`, `time` and `evidence`: `points` exact values along each of `n` paths.

        Time is decision time, with no delay, coin flip, window or deadline. Each path ends on the
        boundary.
        """
        import pandas as pd

        points = count("points", points, least=2, most=_MOST_POINTS)
        n, seed = count("n", n, most=_MOST_POINTS // points), checked_seed(seed)
        times, evidence = draw_paths(self, n, seed, points)
        columns = {"time": times.ravel(), "evidence": evidence.ravel()}
        return pd.DataFrame({"path": np.arange(n).repeat(points), **columns})

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A DDM cannot be changed. Make a new one with this {name}.")

    @cached_property
    def _responses(self) -> Responses:
        return Responses(self)

    def _flat(
        self, name: str | None, values: np.ndarray, codes: np.ndarray
    ) -> tuple[tuple[int, ...], np.ndarray, np.ndarray, np.ndarray]:
        """The common shape of a question, and flat arrays of its values, codes and trials."""
        trial = np.arange(self.trials) if self.varying else np.zeros((), dtype=np.int64)
        try:
            shape = np.broadcast(values, codes, trial).shape
        except ValueError:
            shapes = {name: values.shape, "choice": codes.shape}
            shapes |= {key: (len(array),) for key, array in self.varying.items()}
            listed = ", ".join(f"{key} {shape}" for key, shape in shapes.items() if key)
            raise ValueError(
                f"Arrays must be for the same trials, but have the shapes: {listed}."
            ) from None
        # Copies, since kernels are compiled afresh for arrays that are read-only.
        flat = [np.full(shape, array).ravel() for array in (values, codes, trial)]
        return shape, flat[0], flat[1], flat[2]


def _plain(values: np.ndarray) -> Floats:
    return values if values.ndim else float(values)
