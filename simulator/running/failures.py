"""Errors in a wake-up, told with the agent and the time."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from ..checks import brief
from ..engine.blocks import Blocks
from ..engine.layout import COLUMN, NOW, REFUSED, RUNNING
from ..engine.routine import GroupSetup


class Refused(Exception):
    """A method's result broke a rule. It holds the rule and, from plain Python, the result."""


class Failure(NamedTuple):
    """Where a group stopped halfway."""

    agent: int | None
    time: float
    place: str

    @classmethod
    def of(cls, setup: GroupSetup, agent: int | None, time: float) -> "Failure":
        who = "" if agent is None else f"{setup.kind.__name__} agent {agent} of "
        return cls(agent, time, f"{who}group {setup.name!r} at time {time:.12g}")


def explain(
    error: BaseException, setup: GroupSetup, work: Blocks, time: float
) -> tuple[Failure, BaseException]:
    """Where an error happened, as the work columns show, and the error to raise for it."""
    agent, value = None, None
    columns = work.flat.reshape(work.capacity, -1, COLUMN)
    running = np.argwhere(columns[:, RUNNING // COLUMN])
    if len(running):
        block, lane = running[0]
        lanes = columns[block, :, lane].tolist()
        agent, time = int(lanes[RUNNING // COLUMN]) - 1, lanes[NOW // COLUMN]
        value = lanes[REFUSED // COLUMN]
        columns[:, RUNNING // COLUMN] = 0
    failure = Failure.of(setup, agent, time)
    if not isinstance(error, Refused):
        error.add_note(f"This happened in {failure.place}.")
        return failure, error
    rule, value = error.args if len(error.args) == 2 else (error.args[0], value)
    shown = f"{value:g}" if isinstance(value, float) else brief(value)
    message = f"{setup.kind.__name__}.{rule}, but returned {shown} for {failure.place}."
    refusal = ValueError(message) if isinstance(value, Real) else TypeError(message)
    refusal.__suppress_context__ = True
    return failure, refusal
