"""The drift-diffusion model: densities, moments, samples and paths, in the user's units."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator.checks import FINITE, NON_NEGATIVE, POSITIVE, UP_TO_INFINITY, Check, count
from beliefsim.simulator.kernels import checked_seed, generator, in_parts, stream_key

from .passage.curves import SCALE, Boundary, Function
from .passage.inversion import Tables
from .passage.law import Passage, Spread, passage
from .stopping import CurveStopping
from .trials import checked_sides

if TYPE_CHECKING:
    import pandas as pd

_SHARE = Check("from 0 to 1", lambda x: (x >= 0) & (x <= 1))
_MOST_TRIALS = 10**9
_MOST_POINTS = 10**8
_FEW_TRIALS = 2000  # fewer are walked in less time than a solve takes
_CHUNK = 2**18  # numbers in an intermediate array


class DDM:
    """Evidence that drifts and diffuses from `start` until it meets ± the boundary.

    Choice 1 is the upper boundary and 0 the lower. A start on or outside it decides at once.

    Args:
        boundary: A number, or a function of decision time, which leaves out `delay`. Where a
            function reaches zero, every trial still running stops on the side that it is on.
        drift: A number, or an array with one for each trial.
        drift_sd: The standard deviation of a normal spread of drifts about `drift`.
        flip: The chance that a trial's drift has the opposite sign.
        noise: The standard deviation of the evidence after one unit of time.
        delay: The non-decision time, added to every decision time.
        lapse: The chance of a coin flip, at a time uniform on [0, `lapse_window`].

    Raises:
        ValueError: For a bad parameter, or a boundary that the evidence may never reach.

    >>> round(DDM(1.0, drift=1.0).probability(1), 6)
    0.880797
    """

    def __init__(
        self,
        boundary: float | Function,
        *,
        drift: ArrayLike = 0.0,
        drift_sd: float = 0.0,
        flip: float = 0.0,
        noise: float = 1.0,
        start: float = 0.0,
        delay: float = 0.0,
        lapse: float = 0.0,
        lapse_window: float | None = None,
    ) -> None:
        drifts = FINITE.array("drift", drift).copy()
        if drifts.ndim > 1 or not drifts.size:
            raise ValueError(
                f"drift must be one number, or one a trial, but has shape {drifts.shape}."
            )
        drifts.flags.writeable = False
        self.boundary = boundary
        self.drift: Any = drifts if drifts.ndim else float(drifts)
        self.drift_sd = NON_NEGATIVE.number("drift_sd", drift_sd)
        self.flip = _SHARE.number("flip", flip)
        self.noise = SCALE.number("noise", noise)
        self.start = FINITE.number("start", start)
        self.delay = NON_NEGATIVE.number("delay", delay)
        self.lapse = _SHARE.number("lapse", lapse)
        if lapse_window is None and self.lapse:
            raise ValueError(f"lapse={lapse} needs a lapse_window: the latest time of a lapse.")
        self.lapse_window = (
            None if lapse_window is None else POSITIVE.number("lapse_window", lapse_window)
        )
        least = 0.0 if self.drift_sd else abs(drifts).min()
        self._boundary = Boundary.of(boundary, self.noise, least)
        self._drift = drifts / self._boundary.speed
        self._spread = Spread(self.drift_sd / self._boundary.speed, self.flip)
        self._window = self.lapse_window or 1.0
        self._frozen = True

    def __setattr__(self, name: str, value: Any) -> None:
        if "_frozen" in vars(self):
            raise AttributeError(f"A DDM cannot be changed. Make a new one with this {name}.")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        public = (f"{name}={value!r}" for name, value in vars(self).items() if name[0] != "_")
        return f"DDM({', '.join(public)})"

    def logpdf(self, rt: ArrayLike, choice: ArrayLike) -> Any:
        """The log-density of each response. `rt`, `choice` and the drifts broadcast.

        Raises ValueError for a negative time, a code other than 1 or 0, or a boundary that jumps.
        """
        times, sides, drifts = self._trials(rt, choice)
        duration = self._boundary.duration
        log = self._passage.log_density(
            (times - self.delay) / duration, sides, drifts, self._spread
        )
        log -= math.log(duration)
        if self.lapse:
            guess = np.where(
                times <= self._window, math.log(self.lapse / 2 / self._window), -np.inf
            )
            kept = math.log1p(-self.lapse) if self.lapse < 1 else -math.inf
            log = np.logaddexp(log + kept, guess)
        return log[()]

    def pdf(self, rt: ArrayLike, choice: ArrayLike) -> Any:
        """The density of each response. The two choices' masses sum to one."""
        return np.exp(self.logpdf(rt, choice))

    def cdf(self, rt: ArrayLike, choice: ArrayLike) -> Any:
        """The chance of making `choice` by the time `rt`. It rises to `probability(choice)`."""
        times, sides, drifts = np.broadcast_arrays(*self._trials(rt, choice))
        t, side = (times.ravel() - self.delay) / self._boundary.duration, sides.ravel()
        distinct, which = np.unique(drifts, return_inverse=True)
        order = np.argsort(which, axis=None, kind="stable")
        rank = which.ravel()[order]
        chance, edges = np.empty(len(t)), self._edges
        for first, _, masses, left in self._laws(distinct):
            before = np.cumsum(np.insert(masses.sum(axis=2), 0, 0, axis=1), axis=1)
            trials = order[slice(*np.searchsorted(rank, [first, first + len(left)]))]
            for part in np.array_split(trials, len(trials) * 16 // _CHUNK + 1):
                row, upto = which.ravel()[part] - first, np.clip(t[part], 0, edges[-1])
                edge = np.searchsorted(edges, upto, "right") - 1
                drift = distinct[row + first, None, None]
                rest = self._passage.masses(edges[edge], upto, drift, self._spread)[1].sum(axis=1)
                closed = t[part, None] >= self._passage.closing
                both = before[row, edge] + rest + closed * left[row]
                chance[part] = both[np.arange(len(part)), side[part]]
        guessed = self.lapse / 2 * np.minimum(times / self._window, 1)
        return np.minimum((1 - self.lapse) * chance.reshape(times.shape) + guessed, 1)[()]

    def probability(self, choice: ArrayLike) -> Any:
        """The chance of `choice`: one for each trial, if the drift is an array."""
        return _plain(np.choose(checked_sides("choice", choice), self._moments[0]))

    def mean_rt(self, choice: ArrayLike | None = None) -> Any:
        """The mean response time, overall or given `choice`: one a trial, if the drift is an array.

        It is NaN for a choice whose chance is zero.
        """
        chance, time = self._moments
        if choice is None:
            return _plain(time.sum(axis=0))
        with np.errstate(invalid="ignore"):
            means = time / chance
        if np.any(chance < 1e-200) and self._passage.closing > 0:
            means = np.where(chance < 1e-200, self._rare_means(), means)
        return _plain(np.choose(checked_sides("choice", choice), means))

    def _rare_means(self) -> np.ndarray:
        """Each side's mean time from logarithms, for sides whose chance underflows."""
        times, _ = self._passage.masses(self._edges[:-1], self._edges[1:], 0.0, self._spread)
        weights = np.outer(np.diff(self._edges), np.polynomial.legendre.leggauss(8)[1]).ravel()
        t, sides = times.ravel(), np.array([0, 1]).reshape(2, *[1] * (self._drift.ndim + 1))
        logs = self._passage.log_density(t, sides, self._drift[..., None], self._spread)
        masses = np.exp(logs - logs.max(axis=-1, keepdims=True)) * weights
        return masses @ t / masses.sum(axis=-1) * self._boundary.duration + self.delay

    def sample(self, n: int, seed: int | None = None) -> "pd.DataFrame":
        """A table of `rt`, `choice` and `drift` for `n` trials, with no time-step error.

        Raises ValueError unless `n` is a multiple of the number of drifts, which repeat in order.
        """
        import pandas as pd

        n, seed = count("n", n, most=_MOST_TRIALS), checked_seed(seed)
        if n % np.size(self.drift):
            raise ValueError(
                f"n must be a multiple of the {np.size(self.drift)} drifts, but is {n}."
            )
        drifts = self._draw_drifts(n, seed)
        rt, choice = self._decide(drifts, seed)
        if self.lapse:
            rng = generator(seed, "lapses")
            lapsed = np.flatnonzero(rng.random(n) < self.lapse)
            rt[lapsed] = rng.uniform(0, self._window, len(lapsed))
            choice[lapsed] = rng.integers(2, size=len(lapsed))
        return pd.DataFrame({"rt": rt, "choice": choice, "drift": drifts}, copy=False)

    def paths(self, n: int, seed: int | None = None, *, points: int = 500) -> "pd.DataFrame":
        """A table of `path`, `time` and `evidence`: `points` exact values along each of `n` paths.

        Time is decision time, without delay or lapses. Each path ends on the boundary.
        """
        import pandas as pd

        points = count("points", points, least=2, most=_MOST_POINTS)
        n, seed = count("n", n, most=_MOST_POINTS // points), checked_seed(seed)
        times, evidence = np.empty((2, n, points))
        for path, drift in enumerate(self._draw_drifts(n, seed)):
            decision = drift, stream_key(seed, "paths"), path, 0
            rt, _, end = self._stopping.one(*decision)
            times[path] = np.linspace(0, rt, points)
            evidence[path] = np.append(self._stopping.evidence(times[path, :-1], *decision), end)
        columns = {"time": times.ravel(), "evidence": evidence.ravel() + self.start}
        return pd.DataFrame({"path": np.arange(n).repeat(points), **columns})

    @cached_property
    def _stopping(self) -> CurveStopping:
        return CurveStopping.on(self._boundary, self.noise, self.start)

    @cached_property
    def _passage(self) -> Passage:
        boundary = self._boundary
        if boundary.curve.jump < math.inf:
            raise ValueError(
                f"The boundary jumps at t = {boundary.curve.jump * boundary.duration:g}, so the "
                "model has no density. Make it continuous, or use only sample and paths."
            )
        return passage(boundary.curve, boundary.origin, self.start / boundary.length)

    @cached_property
    def _edges(self) -> np.ndarray:
        return self._passage.edges(self._drift, self._spread)

    @cached_property
    def _moments(self) -> np.ndarray:
        """The chance of each choice, and the mean time multiplied by it: (moment, side, trial)."""
        distinct, which = np.unique(self._drift, return_inverse=True)
        chance, time = moments = np.empty((2, len(distinct), 2))
        for first, times, masses, left in self._laws(distinct):
            rows = slice(first, first + len(left))
            chance[rows] = np.minimum(masses.sum(axis=(1, 2)) + left, 1)
            time[rows] = (masses * times).sum(axis=(1, 2)) + left * self._edges[-1]
        time[:] = time * self._boundary.duration + chance * self.delay
        guessed = np.array([1, self._window / 2])[:, None, None] / 2
        return ((1 - self.lapse) * moments + self.lapse * guessed).transpose(0, 2, 1)[..., which]

    def _laws(self, drifts: np.ndarray) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """`Passage.law` for a few of the drifts at a time, each after the index of its first."""
        size = _CHUNK // (16 * len(self._edges)) + 1
        for first in range(0, len(drifts), size):
            yield first, *self._passage.law(self._edges, drifts[first : first + size], self._spread)

    def _trials(self, rt: ArrayLike, choice: ArrayLike) -> tuple[np.ndarray, ...]:
        trials = UP_TO_INFINITY.array("rt", rt), checked_sides("choice", choice), self._drift
        shapes = [np.shape(column) for column in trials]
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            raise ValueError(
                f"rt, choice and drift must be for the same trials, but have shapes {shapes}."
            ) from None
        return trials

    def _draw_drifts(self, n: int, seed: int) -> np.ndarray:
        drifts = np.resize(self.drift, n) if np.ndim(self.drift) else np.full(n, self.drift)
        if self.drift_sd:
            drifts += generator(seed, "drifts").normal(0, self.drift_sd, n)
        if self.flip:
            drifts[generator(seed, "flips").random(n) < self.flip] *= -1
        return drifts

    def _decide(self, drifts: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Response times and choices: from tables if they pay for themselves, or else walked."""
        n, key, boundary = len(drifts), stream_key(seed, "trials"), self._boundary
        alike = np.size(self.drift) == 1 and not self.drift_sd and not self.flip
        natural = (drifts[:1] if alike else drifts) / boundary.speed
        smooth = n >= _FEW_TRIALS and boundary.curve.jump == math.inf
        tables = Tables.worth_making(self._passage, natural, n) if smooth else None
        if tables is None:
            rt, choice, _ = self._stopping.many(drifts, key)
            return rt + self.delay, choice
        rt, choice = np.empty(n), np.empty(n, dtype=np.int64)

        def draw(start: int, stop: int) -> None:
            tables.draw(natural, key, start, stop, rt, choice)
            rt[start:stop] *= boundary.duration
            rt[start:stop] += self.delay

        in_parts(draw, n, threads=1 if n < 100_000 else None)
        return rt, choice


def _plain(values: Any) -> Any:
    return values if np.ndim(values) else float(values)
