"""From decisions to what an experiment records: delays, coin flips, a window and a deadline.

Everything is kept as logarithms, so that a choice or an omission too rare for a float still has
its density, its mean time and its quantiles.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from beliefsim.simulator.kernels import kernel

from .laws.base import Law, distinct
from .laws.choosing import law_of
from .laws.quadrature import log_total
from .parameters import Parameters, any_of, of_trials
from .stages import Stages


class CoinFlip(NamedTuple):
    """A response that ignores the evidence, at a time uniform from `low` to `high`."""

    chance: float
    low: float
    high: float


def coin_flips(model: Parameters) -> dict[str, CoinFlip]:
    """The lapses and the guesses, if there are any."""
    flips = {}
    if model.lapse and model.lapse_window:
        flips["lapses"] = CoinFlip(model.lapse, 0.0, model.lapse_window)
    if model.guess and model.guess_window:
        flips["guesses"] = CoinFlip(model.guess, *model.guess_window)
    return flips


class Responses:
    """The law of recorded responses. Methods take flat arrays, with an entry for each question.

    Attributes:
        low, high: The earliest and the latest time that is recorded.
        omits: Whether trials still running at `high` are recorded as omitted, or else dropped.
    """

    def __init__(self, model: Parameters) -> None:
        self.model, self.flips = model, list(coin_flips(model).values())
        self.low, high = model.window or (-math.inf, math.inf)
        self.high = min(high, model.deadline or math.inf)
        self.omits = model.deadline is not None and model.deadline <= high
        #: No trial after this is recorded, even as an omission.
        self.last_kept = math.inf if self.omits else self.high
        deciding = 1 - model.lapse - model.guess
        self.log_deciding = math.log(deciding) if deciding > 0 else -math.inf

    @cached_property
    def law(self) -> Law:
        return law_of(self.model)

    def log_density(self, rt: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        logs = self._log_delayed(rt, side, trial)
        if self.flips:
            flipped = sum(
                ((rt >= low) & (rt <= high)) * (chance / 2 / (high - low))
                for chance, low, high in self.flips
            )
            with np.errstate(divide="ignore"):
                logs = np.logaddexp(logs + self.log_deciding, np.log(flipped))
        if self.model.window or self.omits:
            logs[(rt < self.low) | (rt > self.high)] = -math.inf
        if self.model.window:
            logs -= self.log_kept[trial]
        return logs

    def log_omitted(self, trial: np.ndarray) -> np.ndarray:
        """The log of the chance that a recorded trial is an omission."""
        if not self.omits:
            return np.full(len(trial), -math.inf)
        logs = self._for_each_kind(lambda own: log_total(own._log_masses(self.high, math.inf)))
        return logs[self.kinds[1][trial]] - self.log_kept[trial]

    @cached_property
    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """The first trial with each distinct set of parameters, and each trial's set."""
        trials = self.model.trials
        columns = [
            np.arange(trials) if isinstance(values, Stages) else values
            for values in self.model.varying.values()
            if len(values) == trials
        ]
        return distinct(columns or [np.zeros(1)])

    @cached_property
    def log_kept(self) -> np.ndarray:
        """For each trial, the log of the chance that it is recorded at all."""
        if not self.model.window:
            return np.zeros(self.model.trials)
        logs = self._for_each_kind(lambda own: log_total(own._log_masses(self.low, self.last_kept)))
        if logs.min() == -math.inf:
            raise ValueError(f"No response can fall within window={self.model.window}.")
        return logs[self.kinds[1]]

    @cached_property
    def log_totals(self) -> np.ndarray:
        """For each kind of trial and side, the log of the mass from `low` to `high`."""
        whole = totals = self._for_each_kind(lambda own: own._log_masses(self.low, self.high))
        if self.model.window or self.omits:
            whole = self._for_each_kind(lambda own: own._log_masses(-math.inf, math.inf))
        if not np.all(abs(log_total(whole)) < 1e-4):
            if self.model.leak:
                raise ValueError("The noise is too small, beside this drift, for a leak's density.")
            raise ValueError(
                "The boundary changes too sharply, beside the noise, for its density to be "
                "computed. Give a smoother function."
            )
        return totals

    @cached_property
    def log_time_totals(self) -> np.ndarray:
        """As `log_totals`, with each response weighted by its time."""
        return self._for_each_kind(lambda own: own._log_masses(self.low, self.high, timed=True))

    def probability(self, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        logs = self.log_totals[self.kinds[1][trial], side] - self.log_kept[trial]
        return np.exp(np.minimum(logs, 0))

    def share_by(self, rt: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The share of a side's responses that come by `rt`, or 0 if it has none."""
        kind = self.kinds[1][trial]
        order = np.lexsort((rt, side, kind))
        times, side, kind = np.clip(rt[order], self.low, self.high), side[order], kind[order]
        # Each time needs only the mass since the one before it, of the same kind and side.
        begins = np.diff(2 * kind + side, prepend=-1) != 0
        before = np.where(begins, self.low, np.roll(times, 1))
        totals = np.maximum(self.log_totals[kind, side], -1e300)
        steps = np.exp(self._log_mass(before, times, side, trial[order]) - totals)
        sums = np.cumsum(steps)
        shares = np.empty(len(rt))
        shares[order] = sums - (sums - steps)[begins][np.cumsum(begins) - 1]
        return np.clip(shares, 0, 1)

    def quantile(self, q: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The earliest time by which the share `q` of a side's responses have come."""
        model = self.model
        delay, half = of_trials(model.delay, trial), of_trials(model.delay_range, trial) / 2
        low, high = np.full(len(q), delay - half), self.law.latest(trial) + delay + half
        high = np.maximum(high, 2 * self.low + self.law.latest(trial))
        for flip in self.flips:
            low, high = np.minimum(low, flip.low), np.maximum(high, flip.high)
        low, high = np.maximum(low, max(self.low, 0)), np.minimum(high, self.high)
        kind = self.kinds[1][trial]
        totals = self.log_totals[kind, side] - self.log_kept[trial]
        times = (low + high) / 2
        active, step = np.flatnonzero(totals > -math.inf), high - low
        while len(active):
            # Newton's method, but halving the bracket wherever that would do no better.
            t, asked = times[active], (side[active], trial[active])
            excess = self.share_by(t, *asked) - q[active]
            low[active] = np.where(excess < 0, t, low[active])
            high[active] = np.where(excess < 0, high[active], t)
            with np.errstate(all="ignore"):
                newton = t - excess * np.exp(totals[active] - self.log_density(t, *asked))
            good = (newton >= low[active]) & (newton <= high[active])
            good &= abs(newton - t) < step[active] / 2
            times[active] = np.where(good, newton, (low[active] + high[active]) / 2)
            step[active] = abs(times[active] - t)
            active = active[step[active] > 1e-10 * times[active] + 1e-300]
        return np.where(totals > -math.inf, times, math.nan)

    def _log_delayed(self, rt: np.ndarray, side: np.ndarray, trial: np.ndarray) -> np.ndarray:
        """The log-density of a decision's time plus its delay."""
        t = rt - of_trials(self.model.delay, trial)
        if not any_of(self.model.delay_range):
            return self.law.log_density(t[:, None], side, trial)[:, 0]
        half = of_trials(self.model.delay_range, trial) / 2
        low, high = t - half, t + half
        spread = low < high
        if spread.all():
            return self.law.log_mass(low, high, side, trial) - np.log(high - low)
        logs = self.law.log_density(t[:, None], side, trial)[:, 0]
        low, high = low[spread], high[spread]
        logs[spread] = self.law.log_mass(low, high, side[spread], trial[spread])
        logs[spread] -= np.log(high - low)
        return logs

    def _log_masses(self, low: float, high: float, timed: bool = False) -> np.ndarray:
        """`_log_mass` with a row for each kind of trial and a column for each side."""
        trial = self.kinds[0]
        ends = np.full(2 * len(trial), low), np.full(2 * len(trial), high)
        side = np.arange(2 * len(trial)) % 2
        return self._log_mass(*ends, side, trial.repeat(2), timed).reshape(-1, 2)

    def _log_mass(
        self,
        low: np.ndarray,
        high: np.ndarray,
        side: np.ndarray,
        trial: np.ndarray,
        timed: bool = False,
    ) -> np.ndarray:
        """The log of the chance of a response from `low` to `high`; if `timed`, times its time."""
        logs = self._log_decided(low, high, side, trial, timed)
        if not self.flips:
            return logs
        flipped = np.zeros(len(low))
        for flip in self.flips:
            first, last = (np.minimum(np.maximum(end, flip.low), flip.high) for end in (low, high))
            mass = (last - first) * (flip.chance / 2 / (flip.high - flip.low))
            flipped += mass * (first + last) / 2 if timed else mass
        with np.errstate(divide="ignore"):
            return np.logaddexp(logs + self.log_deciding, np.log(flipped))

    def _log_decided(
        self, low: np.ndarray, high: np.ndarray, side: np.ndarray, trial: np.ndarray, timed: bool
    ) -> np.ndarray:
        """`_log_mass` for the responses that follow the evidence."""
        delay = np.full(len(trial), of_trials(self.model.delay, trial))
        if not any_of(self.model.delay_range):
            by_time = (lambda t, row: t + delay[row, None]) if timed else None
            return self.law.log_mass(low - delay, high - delay, side, trial, by_time)
        half = np.full(len(trial), of_trials(self.model.delay_range, trial) / 2)

        def weight(t: np.ndarray, part: np.ndarray) -> np.ndarray:
            return _delay_weights(t, part // 3, low, high, delay, half, timed)

        # The weight rises, stays level and falls, so each of those parts is integrated apart.
        corners = np.sort([low - half, low + half, high - half, high + half], axis=0).T
        corners = corners - delay[:, None]
        parts = corners[:, :-1].ravel(), corners[:, 1:].ravel(), side.repeat(3), trial.repeat(3)
        return log_total(self.law.log_mass(*parts, weight).reshape(-1, 3))

    def _for_each_kind(self, logs_of: "Callable[[Responses], np.ndarray]") -> np.ndarray:
        """`logs_of(self)`, a row for each kind of trial; interpolated, if they are many drifts."""
        model, first = self.model, self.kinds[0]
        if list(model.varying) != ["drift"] or isinstance(model.drift, Stages):
            return logs_of(self)
        drifts, boundary = model.drift[first], model.moving_boundary or model.boundary
        centre, reach = (drifts[-1] + drifts[0]) / 2, (drifts[-1] - drifts[0]) / 2
        for size in (32, 64, 128):
            if len(drifts) <= 1.5 * size:
                break
            x = chebyshev.chebpts1(size)
            few = Responses(replace(model, boundary=boundary, drift=centre + reach * x))
            logs = logs_of(few)[few.kinds[1]]
            if not np.isfinite(logs).all():
                break
            terms = np.cos(np.outer(np.arange(size), np.arccos(x))) @ logs * (2 / size)
            if abs(terms[-4:]).max() < 1e-8:
                return chebyshev.chebval((drifts - centre) / reach, terms).T - terms[0] / 2
        return logs_of(self)


@kernel
def _delay_weights(
    t: np.ndarray,
    rows: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    delay: np.ndarray,
    half: np.ndarray,
    timed: bool,
) -> np.ndarray:
    """The chance that delay ± `half` brings a decision at `t` within its row's interval.

    If `timed`, it is multiplied by the mean response time when that happens.
    """
    weights = np.empty(t.shape)
    for i, row in enumerate(rows):
        reach = max(half[row], 1e-300)
        for j in range(t.shape[1]):
            centre = t[i, j] + delay[row]
            first, last = max(low[row] - centre, -reach), min(high[row] - centre, reach)
            chance = max(last - first, 0.0) / (2 * reach)
            weights[i, j] = chance * (centre + (first + last) / 2) if timed and chance else chance
    return weights
