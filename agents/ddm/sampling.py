"""Exact trials and paths of a drift-diffusion model."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.kernels import Word, generator, in_parts, kernel, stream_key

from .laws.choosing import natural_units
from .parameters import ByTrial, Parameters, any_of, of_trials
from .passage.changing import walk_walls
from .passage.curves import FLAT
from .passage.inversion import Tables
from .passage.law import passage
from .passage.walk import NEVER, walk
from .responses import Responses, coin_flips
from .stages import Stages

_FEW_TRIALS = 2000  # fewer are walked in less time than a solve takes
_MOST_REDRAWS = 10**8
_ROUND = 2**20  # trials redrawn at once, unless more than that are outside the window


class Drawn(NamedTuple):
    """The columns of a sample."""

    rt: np.ndarray
    choice: np.ndarray
    drift: np.ndarray


def draw_trials(responses: Responses, n: int, seed: int) -> Drawn:
    """`n` recorded trials. One that falls outside the window is drawn again."""
    model = responses.model
    trials = np.arange(n) % model.trials if model.trials > 1 else np.broadcast_to(0, n)
    drawn = _Draws(model, trials, seed).responses()
    if model.window:
        low, high = responses.low, responses.last_kept
        pending = np.flatnonzero((drawn.rt < low) | (drawn.rt > high))
        attempt = 0
        while len(pending):
            attempt += 1
            slots = pending.repeat(max(min(2 ** (attempt // 2), _ROUND // len(pending)), 1))
            if len(slots) > _ROUND // 16:
                _check_reachable(responses, trials[pending], n)
            new_seed = int(stream_key(seed, "again", attempt))
            again = _Draws(model, trials[slots], new_seed).responses()
            kept = np.flatnonzero((again.rt >= low) & (again.rt <= high))
            filled, first = np.unique(slots[kept], return_index=True)
            for column, new in zip(drawn, again, strict=True):
                column[filled] = new[kept[first]]
            pending = np.setdiff1d(pending, filled, assume_unique=True)
    if model.deadline is None:
        return drawn
    omitted = drawn.rt > model.deadline
    drawn.rt[omitted] = math.nan
    return drawn._replace(choice=np.where(omitted, math.nan, drawn.choice))


def draw_paths(model: Parameters, n: int, seed: int, points: int) -> tuple[np.ndarray, np.ndarray]:
    """Decision times and the evidence then, with a row for each path."""
    draws = _Draws(model, np.arange(n) % model.trials, seed)
    key = stream_key(seed, "paths")
    times, evidence = np.empty((2, n, points))
    for k in range(n):
        times[k], evidence[k] = draws.path(k, key, points)
    return times * np.reshape(draws.duration, (-1, 1)), evidence * np.reshape(draws.length, (-1, 1))


def _check_reachable(responses: Responses, trials: np.ndarray, n: int) -> None:
    logs = responses.log_kept[trials]
    if np.exp(-np.maximum(logs, -100)).sum() > max(_MOST_REDRAWS, 100 * n):
        raise ValueError(
            f"Only {math.exp(logs.min()):.2g} of trials fall within window="
            f"{responses.model.window}, which is too few to draw {n:,} from. Widen it."
        )


class _Draws:
    """What each of `trials` draws before its evidence runs, and the running of it.

    `start` and `drift` are in natural units. With `Stages`, `drift` is added to every stage's.
    """

    def __init__(self, model: Parameters, trials: np.ndarray, seed: int) -> None:
        self.model, self.trials, self.seed, self.n = model, trials, seed, len(trials)
        self.length, self.duration = (self._each(unit) for unit in natural_units(model))
        self.speed = self.length / self.duration
        self.start = self._uniform("starts", model.start, model.start_range) / self.length
        self.signs: ByTrial = 1.0
        if model.flip:
            self.signs = np.where(generator(seed, "flips").random(self.n) < model.flip, -1.0, 1.0)
        self.stages = model.drift if isinstance(model.drift, Stages) else None
        self.drifts = self._drifts(0.0 if self.stages else self._each(model.drift))
        moving = model.moving_boundary
        self.curve, self.origin = (moving.curve, moving.origin) if moving else (FLAT, 0.0)
        self.gain: ByTrial = moving.noise / self._each(model.noise) if moving else 1.0

    def responses(self) -> Drawn:
        """Trials as they happen, before any window or deadline."""
        model, drifts = self.model, self.drifts
        rt, choice = np.empty(self.n), np.empty(self.n, dtype=np.int64)
        key = stream_key(self.seed, "trials")
        delay = self._uniform("delays", model.delay, model.delay_range)
        fill, least_threaded = self._decider(key, rt, choice)

        def decide(first: int, stop: int) -> None:
            fill(first, stop)
            rt[first:stop] *= self.duration[first:stop] if np.ndim(self.duration) else self.duration
            rt[first:stop] += delay[first:stop] if np.ndim(delay) else delay

        in_parts(decide, self.n, threads=1 if self.n < least_threaded else None)
        if flips := coin_flips(model).values():
            rng = generator(self.seed, "lapses")
            lots, taken = rng.random(self.n), 0.0
            for flip in flips:
                flipped = np.flatnonzero((lots >= taken) & (lots < taken + flip.chance))
                rt[flipped] = rng.uniform(flip.low, flip.high, len(flipped))
                choice[flipped] = rng.integers(2, size=len(flipped))
                taken += flip.chance
        if self.stages:
            first = self.stages.offsets[self.trials % len(self.stages)]
            drifts = drifts + self.signs * self.stages.drifts[first]
        return Drawn(rt, choice, drifts)

    def path(self, k: int, key: Word, points: int) -> tuple[np.ndarray, np.ndarray]:
        """Times and evidence along the `k`th trial, in natural units."""
        start, gain, speed, duration, sign = (
            value[k] if np.ndim(value) else value
            for value in (self.start, self.gain, self.speed, self.duration, self.signs)
        )
        drift, agent = self.drifts[k] / speed, Word(k)
        if not self.stages and not self.model.leak:
            decision = self.curve.cells, self.origin, gain, start, drift, Word(key), agent, Word(0)
            rt, end = walk(*decision, NEVER)
            times = np.linspace(0, rt, points)
            evidence = times[:-1].copy()
            walk(*decision, evidence)
            return times, np.append(evidence, end)
        stages = self.stages or _ONE_STAGE
        sequence = self.trials[k] % len(stages)
        own = slice(*stages.offsets[sequence : sequence + 2])
        drifts, begins = drift + sign * stages.drifts[own] / speed, stages.begins[own] / duration
        path = np.full((2, 4 * points), [[0.0], [start]])
        leak = self.model.leak * duration
        rt, end, noted = walk_walls(start, drifts, begins, leak, Word(key), agent, path)
        times, evidence = path[:, np.arange(points - 1) * noted // (points - 1)]
        return np.append(times, rt), np.append(evidence, end)

    def _decider(self, key: Word, rt: np.ndarray, choice: np.ndarray) -> tuple[partial, int]:
        """What fills a part of `rt` and `choice`, and from how many trials threads pay."""
        model, key = self.model, Word(key)
        if self.stages or model.leak:
            stages = self.stages or _ONE_STAGE
            columns = self._columns(
                self.start, self.drifts / self.speed, self.signs / self.speed, self.duration
            )
            sequences = stages.drifts, stages.begins, stages.offsets, self.trials % len(stages)
            return partial(_walk_changing, columns, *sequences, model.leak, key, rt, choice), 2000
        shared = not any(map(np.ndim, (self.start, self.gain, self.speed)))
        if shared and self.n >= _FEW_TRIALS and self.curve.jump == math.inf:
            alike = np.size(model.drift) == 1 and not any_of(model.drift_sd) and not model.flip
            natural = (self.drifts[:1] if alike else self.drifts) / self.speed
            law = passage(self.curve.scaled(self.gain), self.origin, self.start)
            if tables := Tables.worth_making(law, natural, self.n):
                return partial(tables.draw, natural, key, rt, choice), 100_000
        columns = self._columns(self.start, self.drifts / self.speed, self.gain)
        return partial(_walk_each, self.curve.cells, self.origin, columns, key, rt, choice), 2000

    def _columns(self, *values: ByTrial) -> np.ndarray:
        return np.array([np.broadcast_to(value, self.n) for value in values])

    def _each(self, values: ByTrial) -> ByTrial:
        return of_trials(values, self.trials)

    def _uniform(self, stream: str, centre: ByTrial, width: ByTrial) -> ByTrial:
        if not any_of(width):
            return self._each(centre)
        shares = generator(self.seed, stream).random(self.n) - 0.5
        return self._each(centre) + self._each(width) * shares

    def _drifts(self, mean: ByTrial) -> np.ndarray:
        model, drifts = self.model, np.full(self.n, mean)
        if any_of(model.drift_sd):
            spread = self._each(model.drift_sd)
            deviates = generator(self.seed, "drifts").standard_normal(self.n)
            if any_of(model.drift_sign):
                from scipy.special import log_ndtr, ndtri_exp

                # The same quantile of the part of the normal that has the right sign.
                sign = self._each(model.drift_sign)
                cut = ndtri_exp(log_ndtr(deviates) + log_ndtr(sign * mean / spread))
                deviates = np.where(sign, -sign * cut, deviates)
            drifts += spread * deviates
        if model.flip:
            drifts *= self.signs
        return drifts


_ONE_STAGE = Stages([0.0], [])


@kernel
def _walk_each(
    cells: np.ndarray,
    origin: float,
    columns: np.ndarray,
    key: Word,
    rt: np.ndarray,
    choice: np.ndarray,
    first: int,
    stop: int,
) -> None:
    never = np.empty(0)
    for i in range(first, stop):
        start, drift, gain = columns[0, i], columns[1, i], columns[2, i]
        rt[i], end = walk(cells, origin, gain, start, drift, key, Word(i), Word(0), never)
        choice[i] = end > 0


@kernel
def _walk_changing(
    columns: np.ndarray,
    drifts: np.ndarray,
    begins: np.ndarray,
    offsets: np.ndarray,
    sequence: np.ndarray,
    leak: float,
    key: Word,
    rt: np.ndarray,
    choice: np.ndarray,
    first: int,
    stop: int,
) -> None:
    no_path = np.empty((2, 0))
    for i in range(first, stop):
        start, added, factor, duration = columns[0, i], columns[1, i], columns[2, i], columns[3, i]
        low, count = offsets[sequence[i]], offsets[sequence[i] + 1] - offsets[sequence[i]]
        own_drifts, own_begins = np.empty(count), np.empty(count)
        for k in range(count):
            own_drifts[k] = added + factor * drifts[low + k]
            own_begins[k] = begins[low + k] / duration
        rt[i], end, _ = walk_walls(
            start, own_drifts, own_begins, leak * duration, key, Word(i), no_path
        )
        choice[i] = end > 0
