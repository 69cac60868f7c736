"""Fitting processes to a series by maximum likelihood, and ranking them by AIC."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.simulator.checks import brief, choices
from beliefsim.simulator.estimation import Axis, maximise

from ..files.series import times_and_values
from ..gaussian.built_in import (
    BrownianMotion,
    Constant,
    FractionalBrownianMotion,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)
from ..gaussian.dense import DENSE_LIMIT
from ..gaussian.process import GaussianProcess
from .likelihood import Profile, likelihood

if TYPE_CHECKING:
    import pandas as pd

# What `calibrate` takes in place of a class, as a command line would.
PROCESS_NAMES: dict[str, type[GaussianProcess]] = {
    "brownian": BrownianMotion,
    "ou": OrnsteinUhlenbeck,
    "matern32": Matern,
    "matern52": Matern,
    "linear": LinearTrend,
    "constant": Constant,
    "matern": Matern,
    "squared-exponential": SquaredExponential,
    "periodic": Periodic,
    "fractional": FractionalBrownianMotion,
}
_COMPARED = ("brownian", "ou", "matern32", "matern52", "linear", "constant")
_SMOOTHNESS = {"matern32": (1.5,), "matern52": (2.5,)}

# A few values fix the whole path of these, so only noise can explain the rest.
_NEEDS_NOISE = (Constant, LinearTrend, Periodic)
_REVERTING = (OrnsteinUhlenbeck, Matern, SquaredExponential, Periodic)
_MOST_ROWS = {
    FractionalBrownianMotion: DENSE_LIMIT,
    SquaredExponential: 4 * DENSE_LIMIT,
    Periodic: 4 * DENSE_LIMIT,
}
# Less noise than this, as a share of the variance, leaves their covariances singular to rounding.
_LEAST_NOISE = {SquaredExponential: 2e-10, Periodic: 2e-10}


@dataclass(frozen=True)
class Calibration:
    """A fitted process, the variance of the noise around it, and how well the two fit."""

    process: GaussianProcess
    noise_variance: float
    log_likelihood: float
    n_parameters: int

    @property
    def aic(self) -> float:
        """Akaike's criterion. Lower is better, between fits of one series."""
        return 2 * self.n_parameters - 2 * self.log_likelihood


def calibrate(process: type[GaussianProcess] | str, series: Any, noise: bool = True) -> Calibration:
    """Fit a built-in process to a series by maximum likelihood, conditional on its first row.

    `process` is a class, or one of `PROCESS_NAMES`. `series` is a pandas Series indexed by time,
    or a plain sequence at unit steps. With `noise`, each row is the state plus independent noise;
    without, it is the state itself, and rows that share a time are averaged. For `Matern`, the
    result is the best of ν = ½, 3/2 and 5/2.

    Raises TypeError for another process, and ValueError if the series is constant, too short or
    too long for this one, or needs noise and has none.
    """
    return _fit(process, _Standardised(series, noise))


def compare_processes(
    series: Any, noise: bool = True, processes: Iterable[type[GaussianProcess] | str] | None = None
) -> pd.DataFrame:
    """Fits of several processes, best first, indexed by their names in `PROCESS_NAMES`.

    By default they are those of brownian, ou, matern32, matern52, linear and constant that the
    series can support. The columns are `aic`, `delta_aic` (from the best), `log_likelihood`,
    `n_parameters`, `noise_variance` and `process`. Raises as `calibrate` does.
    """
    import pandas as pd

    data = _Standardised(series, noise)
    if processes is None:
        processes = [name for name in _COMPARED if not _obstacle(PROCESS_NAMES[name], data)]
    elif isinstance(processes, str | type):
        processes = [processes]
    fits = {_name(process): _fit(process, data) for process in processes or _COMPARED}
    table = pd.DataFrame(map(vars, fits.values()), pd.Index(list(fits), name="name"))
    table["aic"] = [fit.aic for fit in fits.values()]
    table["delta_aic"] = table.aic - table.aic.min()
    columns = ["aic", "delta_aic", "log_likelihood", "n_parameters", "noise_variance", "process"]
    return table[columns].sort_values("aic", kind="stable")


class _Standardised:
    """A series with its first value at 0, in units of its `spread` and its mean `gap`."""

    def __init__(self, series: Any, noise: bool) -> None:
        if not isinstance(noise, bool | np.bool_):
            raise TypeError(f"noise must be True or False, but is {brief(noise)}.")
        times, values = times_and_values(series)
        distinct, first, rows = np.unique(times, return_index=True, return_counts=True)
        # Repeats that all agree are copies of a row. They would prove that there is no noise.
        if not noise or np.array_equal(values, np.repeat(values[first], rows)):
            times, values = distinct, np.add.reduceat(values, first) / rows
        if len(distinct) < 2:
            raise ValueError("A series needs two different times to be calibrated, but has one.")
        if np.ptp(values) == 0:
            raise ValueError(f"A series must vary to be calibrated, but is always {values[0]}.")
        if not 1e-90 < np.ptp(values) < 1e90:
            raise ValueError(f"The series spans {np.ptp(values):.3g}. Give it in other units.")
        self.noise = bool(noise)
        self.first, self.mean, self.spread = values[0], values.mean(), values.std(ddof=1)
        self.gap = float(times[-1]) / (len(distinct) - 1)
        self.shortest = max(float(np.diff(distinct).min()) / self.gap, 1e-6)
        self.times, self.values = times, (values - self.first) / self.spread
        self.steps = len(distinct) - 1


def _name(process: object) -> str:
    """The key in `PROCESS_NAMES` of a class, of its name, or of a key in any letter case."""
    if isinstance(process, GaussianProcess):
        raise TypeError(
            f"calibrate takes a class, not a process: write {type(process).__name__} alone."
        )
    names = {kind: name for name, kind in PROCESS_NAMES.items()}
    if isinstance(process, str):
        known = {kind.__name__.lower(): name for kind, name in names.items()}
        known |= {name.replace("-", ""): name for name in PROCESS_NAMES}
        if name := known.get("".join(filter(str.isalnum, process.lower()))):
            return name
        raise ValueError(f"There is no process {process!r}. {choices(process, PROCESS_NAMES)}")
    if not isinstance(process, type) or process not in names:
        raise TypeError(
            f"calibrate fits the built-in processes, not {brief(process)}. "
            f"They are: {', '.join(kind.__name__ for kind in names)}."
        )
    return names[process]


def _n_parameters(kind: type[GaussianProcess], noise: bool) -> int:
    """The scale, the noise, and the rest. A level that is diffuse is not estimated."""
    others = {Constant: -1, FractionalBrownianMotion: 1, Periodic: 3}
    return 1 + noise + others.get(kind, 2 if kind in _REVERTING else 0)


def _obstacle(kind: type[GaussianProcess], data: _Standardised) -> str | None:
    """Why the process can't be fitted to this series, if it can't."""
    rows, least = len(data.times), _n_parameters(kind, data.noise) + 1
    if kind in _NEEDS_NOISE and not data.noise:
        return "can't pass through every row of a series. Use noise=True."
    if rows < least:
        return f"needs at least {least} rows to be calibrated, but the series has {rows}."
    if rows > _MOST_ROWS.get(kind, math.inf):
        return (
            f"can be calibrated to at most {_MOST_ROWS[kind]:,} rows, but the series has {rows:,}. "
            "Use a part of it, or a process with no limit, such as Matern or BrownianMotion."
        )
    return None


def _fit(process: object, data: _Standardised) -> Calibration:
    name = _name(process)
    kind = PROCESS_NAMES[name]
    if obstacle := _obstacle(kind, data):
        raise ValueError(f"{kind.__name__} {obstacle}")
    fits = [_best(kind, *family, data) for family in _families(name, data)]
    best = max(fits, key=lambda fit: fit.log_likelihood)
    if best.log_likelihood == -math.inf:
        raise ValueError(
            f"{kind.__name__} can't pass through rows so close in time. Use noise=True."
        )
    return best


Family = tuple[Callable[..., GaussianProcess], Sequence[Axis]]


def _families(name: str, data: _Standardised) -> list[Family]:
    """Processes of about unit size as functions of their shape, and where to look for it."""
    gap, kind = data.gap, PROCESS_NAMES[name]
    lengths = Axis.even(math.log(data.shortest / 4), math.log(10 * data.steps), 0.7, beyond=4)

    def by_length(make: Callable[[float], GaussianProcess]) -> Family:
        return lambda log_length: make(gap * math.exp(log_length)), [lengths]

    if kind is Matern:
        return [by_length(partial(Matern, nu)) for nu in _SMOOTHNESS.get(name, (0.5, 1.5, 2.5))]
    if kind is Periodic:
        return [_periodic(data)]
    families: dict[type, Family] = {
        Constant: (Constant, []),
        BrownianMotion: (lambda: BrownianMotion(gap**-0.5), []),
        LinearTrend: (lambda: LinearTrend(1 / gap), []),
        OrnsteinUhlenbeck: by_length(OrnsteinUhlenbeck.from_half_life),
        SquaredExponential: by_length(SquaredExponential),
        FractionalBrownianMotion: (
            lambda hurst: FractionalBrownianMotion(hurst, gap**-hurst),
            [Axis(0.005, 0.995, (0.1, 0.3, 0.5, 0.7, 0.9), 0.1)],
        ),
    }
    return [families[kind]]


def _periodic(data: _Standardised) -> Family:
    """Periodic processes, by how many times they repeat in the series."""
    likely, span = _likely_cycles(data), data.times[-1]
    repeats = Axis(0.05, max(likely) + 1, likely, 0.05, scattered=True)
    lengths = Axis(math.log(0.1), math.log(100), np.log([0.12, 0.3, 0.8, 2, 6]).tolist(), 0.5)
    return lambda cycles, x: Periodic(span / cycles, math.exp(x)), [repeats, lengths]


def _likely_cycles(data: _Standardised) -> list[float]:
    """How often the series may repeat: the peaks of its periodogram, summed over harmonics."""
    fine, ticks = 16, round(data.steps * min(1 / data.shortest, 4))
    # On a grid of this many cells, a regular series is exact and any other close enough.
    cells = np.rint(data.times / data.times[-1] * 8 * ticks).astype(int)
    centred = np.bincount(cells, data.values - data.values.mean())
    power = np.abs(np.fft.fft(centred, fine * 8 * ticks)) ** 2
    tried = np.arange(fine // 2, fine * ticks // 2 + 1)
    found: list[float] = [0.5]
    for harmonics in (1, 3, 8):
        total = power[np.outer(np.arange(1, harmonics + 1), tried) % len(power)].sum(axis=0)
        padded = np.pad(total, 1)
        peaks = np.flatnonzero((total >= padded[:-2]) & (total > padded[2:]))
        for cycles in (tried[peaks[np.argsort(-total[peaks])[:4]]] / fine).tolist():
            if all(abs(cycles - other) > 0.1 for other in found):
                found.append(cycles)
    return found


def _best(
    kind: type[GaussianProcess],
    make: Callable[..., GaussianProcess],
    shape: Sequence[Axis],
    data: _Standardised,
) -> Calibration:
    """The best of one family. Its noise is sought as a multiple of the change over a mean gap."""

    @lru_cache(maxsize=1)
    def prepared(*point: float) -> tuple[Callable[[float], Profile], float]:
        process = make(*point)
        # The other families change by about 1 over a gap, or may not change at all.
        fades = kind in _REVERTING and kind is not Periodic
        change = 1 - float(process.covariance(0.0, data.gap)) if fades else 1.0
        return likelihood(process, data.times, data.values, diffuse=kind not in _REVERTING), change

    def fit(*point: float) -> tuple[Profile, float]:
        profile, change = prepared(*point[:-1])
        noise = change * math.exp(point[-1]) + data.noise * _LEAST_NOISE.get(kind, 0)
        return profile(noise), noise

    def height(*point: float) -> float:
        return fit(*point)[0].log_likelihood

    if kind is Constant:
        point: tuple[float, ...] = (0.0,)
    elif data.noise:
        loudest = (3 if kind is LinearTrend else 2) * math.log(len(data.times)) + 2
        point = _highest(height, [*shape, Axis.even(-8, loudest, 2, beyond=22)])
        if height(*point[:-1], -math.inf) > height(*point) - 1e-9:
            point = (*point[:-1], -math.inf)
    else:
        point = (*_highest(lambda *point: height(*point, -math.inf), shape), -math.inf)

    profile, noise = fit(*point)
    unit, n_parameters = make(*point[:-1]), _n_parameters(kind, data.noise)
    if profile.log_likelihood == -math.inf:
        return Calibration(unit, 0.0, -math.inf, n_parameters)
    size = data.spread * math.sqrt(profile.scale)
    fitted = {"sigma0": data.spread, "level": data.mean if kind is Constant else data.first}
    if kind in _REVERTING:
        fitted = {"sigma0": size, "level": data.first + data.spread * profile.level}
    if hasattr(unit, "sigma"):
        fitted["sigma"] = size * unit.sigma
    return Calibration(
        replace(unit, **fitted),  # type: ignore[type-var]
        float(noise * size**2),
        float(profile.log_likelihood - (len(data.times) - 1) * math.log(data.spread)),
        n_parameters,
    )


def _highest(height: Callable[..., float], axes: Sequence[Axis]) -> tuple[float, ...]:
    if not axes:
        return ()
    bounds = {str(k): axis for k, axis in enumerate(axes)}
    return tuple(maximise(lambda **point: height(*point.values()), bounds).parameters.values())
