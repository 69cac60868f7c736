"""`follow`: a learner's beliefs after given signals, with no simulation to set up."""

import copy
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.simulator import At, Simulation, StatePath
from beliefsim.simulator.checks import FINITE_OR_MISSING, NON_NEGATIVE, Check, brief
from beliefsim.simulator.engine import (
    ESTIMATE,
    ID,
    NOW,
    call_stage,
    fill,
    matrix_at,
    run_stages,
    vector_at,
)
from beliefsim.simulator.kernels import Pointer, kernel, shifted

from ..beliefs.columns import (
    EVIDENCE,
    EVIDENCE_PRECISION,
    FOLLOWED_BELIEFS,
    FOLLOWED_PRECISIONS,
    FOLLOWED_SIGNALS,
    FOLLOWED_TIMES,
    PREDICTING,
    PRESENT,
    RECEIVING,
    VARIANCE,
)
from ..beliefs.kalman import new_if
from .group import LearnerGroup
from .learner import Learner

_PRECISION_OR_MISSING = Check("zero or more, or NaN for a missing signal", lambda x: ~np.less(x, 0))
_NEVER, _NOTHING = At([]), np.empty(0)


def follow(
    agent: Learner,
    signals: ArrayLike,
    precisions: ArrayLike,
    times: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The means and the variances that a learner would hold after each of these signals.

    It takes them in as `receive` does, by its own `update` if it has one.

    Args:
        agent: A template with a `prior`. A field may have a value for each row of `signals`.
        signals: One sequence, or a row for each of many. NaN is missing.
        precisions: Anything that broadcasts to the signals' shape.
        times: One for each signal of a row, in order. By default they are 0, 1, 2, …
        seed: Fixes the template's draws, if it makes any.

    Returns:
        Two arrays with the shape of `signals`.

    >>> from beliefsim.agents import MyopicAgent
    >>> from beliefsim.environments import Constant
    >>> follow(MyopicAgent(cost=1, prior=Constant(sigma0=1)), [2.0, math.nan, 4.0], 1)
    (array([1., 1., 2.]), array([0.5       , 0.5       , 0.33333333]))
    """
    if not isinstance(agent, Learner):
        raise TypeError(f"follow needs a Learner, but was given {brief(agent)}.")
    if agent.prior is None:
        raise ValueError(
            "follow has no environment to take a prior from, so give the agent prior=."
        )
    if agent.advice is not None:
        raise ValueError("follow takes each row by itself, so the agent cannot have advice.")
    given = FINITE_OR_MISSING.array("signals", signals)
    if given.ndim not in (1, 2):
        raise ValueError(f"signals must be a sequence or rows of them, not of shape {given.shape}.")
    rows = np.atleast_2d(given)
    weights = _checked_precisions(precisions, given.shape)
    when = _checked_times(times, rows.shape[1])

    beliefs = np.empty((2, *rows.T.shape))
    if rows.size:
        sim = Simulation(_Unknown(), seed, record_every=None)
        group = sim.add(_with_a_policy(agent), len(rows), schedule=_NEVER)
        assert isinstance(group, LearnerGroup)
        if group.routine.receives_natively:
            _in_machine_code(group, rows, weights, when, beliefs.reshape(2 * len(when), -1))
        else:
            _from_python(group, rows, np.broadcast_to(weights, rows.shape), when, beliefs)
    return beliefs[0].T.reshape(given.shape), beliefs[1].T.reshape(given.shape)


def _checked_precisions(precisions: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    weights = _PRECISION_OR_MISSING.array("precisions", precisions)
    try:
        np.broadcast_to(weights, shape)
    except ValueError:
        raise ValueError(
            f"precisions of shape {weights.shape} do not fit signals of shape {shape}."
        ) from None
    return np.atleast_2d(np.where(np.isnan(weights), 0.0, weights))


def _checked_times(times: ArrayLike | None, count: int) -> np.ndarray:
    when = np.arange(float(count)) if times is None else NON_NEGATIVE.array("times", times)
    if when.shape != (count,):
        raise ValueError(f"There must be {count:,} times, one for each signal, not {when.shape}.")
    if np.any(when[1:] < when[:-1]):
        raise ValueError("times must not fall from one to the next. Sort the signals by them.")
    return when


class _Unknown(StatePath):
    """Nobody buys a signal, so the truth is of no account."""

    def at(self, times: np.ndarray, threads: int = 1) -> np.ndarray:
        return np.zeros(len(times))


def _with_a_policy(agent: Learner) -> Learner:
    """A class that is only ever followed need not say what it would buy."""
    kind: Any = type(agent)
    if kind.has_process() or kind.choose_precision is not Learner.choose_precision:
        return agent
    twin = copy.copy(agent)
    twin.__class__ = _buying_nothing(kind)
    return twin


@lru_cache(maxsize=64)
def _buying_nothing(kind: type[Learner]) -> type[Learner]:
    compiled = kind.is_compiled() or kind is Learner  # which has no method that needs Python
    members = {"compiled": compiled, "choose_precision": _nothing}
    return type(kind.__name__, (kind,), members | {"__module__": kind.__module__})


def _nothing(self: Learner) -> float:
    return 0.0


def _from_python(
    group: LearnerGroup,
    signals: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    out: np.ndarray,
) -> None:
    for k, time in enumerate(times.tolist()):
        group.sim.clock.run(time)
        group.receive(signals[:, k], weights[:, k])
        out[:, k] = group.forecast(time)


def _in_machine_code(
    group: LearnerGroup,
    signals: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    out: np.ndarray,
) -> None:
    table = group.routine.table
    places = FOLLOWED_SIGNALS, FOLLOWED_PRECISIONS, FOLLOWED_TIMES, FOLLOWED_BELIEFS
    for place, array in zip(places, (signals, weights, times, out), strict=True):
        table.set_constant(place, array)
    group.run_stage(_follow, effort=len(times) / 4)
    for place in places:  # the table lasts until garbage is next collected, and these need not
        table.set_constant(place, _NOTHING)


@kernel
def _follow(cells: Pointer, work: Pointer, size: int, constants: Pointer) -> None:
    first, times = int(cells[ID]), vector_at(constants, FOLLOWED_TIMES)
    signals = matrix_at(constants, FOLLOWED_SIGNALS)[first:]
    weights, out = matrix_at(constants, FOLLOWED_PRECISIONS), matrix_at(constants, FOLLOWED_BELIEFS)
    by_row, by_time = weights.shape[0] > 1, weights.shape[1] > 1
    for k in range(len(times)):
        fill(shifted(work, NOW), size, times[k])
        fill(shifted(work, PRESENT), size, times[k])
        call_stage(constants[PREDICTING], cells, work, size, constants)
        for i in range(size):
            work[EVIDENCE + i] = signals[i, k]
        if by_row:
            for i in range(size):
                work[EVIDENCE_PRECISION + i] = weights[first + i, k * by_time]
        else:
            fill(shifted(work, EVIDENCE_PRECISION), size, weights[0, k * by_time])
        for i in range(size):
            is_missing = math.isnan(work[EVIDENCE + i])
            work[EVIDENCE_PRECISION + i] = new_if(is_missing, 0.0, work[EVIDENCE_PRECISION + i])
        run_stages(constants, RECEIVING, cells, work, size)
        means, variances = out[k, first:], out[len(times) + k, first:]
        for i in range(size):
            means[i] = work[ESTIMATE + i]
        for i in range(size):
            variances[i] = work[VARIANCE + i]
