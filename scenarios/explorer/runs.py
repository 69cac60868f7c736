"""`Run`: one recipe's simulation, advanced a little at a time so that the page stays alive."""

import math
import time
import traceback
from dataclasses import replace

from beliefsim.simulator import Every

from ..framework.options import check_given
from ..framework.running import built
from ..framework.terminal import USER_MODULE
from .recipes import Change, Model, Recipe

#: What a model may raise. A script's `sys.exit` must not end the explorer.
MODEL_ERRORS = (Exception, SystemExit)
_OPEN_STEPS = 200  # for which a model with no horizon is run, until a person plays on


class Run:
    """A run gives the same results in any number of calls, so its script needs only its changes.

    Attributes:
        end: Its horizon, which is infinite if it has none.
        whole: The time up to which it is shown at first.
        failure: The message of the error that ended it, if one did.
    """

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        check_given(model.scenario.build, recipe.arguments)
        self.sim = built(model.scenario.build, seed=recipe.seed, **recipe.arguments)
        self.start = self.sim.now
        self.end = math.inf if self.sim.until is None else self.sim.until
        self.step = self.sim.record_every or (self.end / 100 if 0 < self.end < math.inf else 1.0)
        self.failure: str | None = None
        self._steps = Every(self.step)
        self.whole = self.end if self.end < math.inf else self.time_after(_OPEN_STEPS)
        self._made = 0  # how many of the recipe's changes

    @property
    def now(self) -> float:
        return self.sim.now

    @property
    def is_over(self) -> bool:
        if self.failure or self.now >= self.end:
            return True
        return self.end == math.inf and self.sim.clock.peek() == math.inf

    def time_after(self, steps: int) -> float:
        """The time at which so many more steps will have ended."""
        begun = self._steps.count_before(math.nextafter(self.now, math.inf))
        return min(self._steps.time(begun + steps - 1), self.end)

    def advance(self, goal: float, deadline: float) -> None:
        """Run until the time `goal`, or until about the `deadline` of `time.perf_counter`."""
        try:
            self._run_until(self.now)
            steps = 1
            while self.now < goal and not self.is_over:
                started = time.perf_counter()
                self._run_until(min(self.time_after(steps), goal))
                finished = time.perf_counter()
                if finished >= deadline:
                    break
                # A run with no horizon goes step by step, to end just after its last event.
                if self.end < math.inf:
                    affordable = steps * (deadline - finished) / max(finished - started, 1e-6)
                    steps = max(min(8 * steps, int(affordable)), 1)
        except MODEL_ERRORS as error:
            self.failure = f"The run stopped at time {self.now:g}. {described(error)}"

    def make(self, change: Change) -> None:
        """Make a change now, and add it to the recipe."""
        change.make(self.sim)
        done, later = self.recipe.changes[: self._made], self.recipe.changes[self._made :]
        self.recipe = replace(self.recipe, changes=(*done, change, *later))
        self._made += 1

    def _run_until(self, until: float) -> None:
        for change in self.recipe.changes[self._made :]:
            if change.time > until:
                break
            self.sim.run(until=change.time)
            change.make(self.sim)
            self._made += 1
        if until > self.now:
            self.sim.run(until=until)


def described(error: BaseException) -> str:
    """An error as a message, with the line of the user's file that led to it."""
    text = "".join(traceback.format_exception_only(error)).rstrip()
    text = text.removeprefix("ValueError: ")  # our refusals are whole sentences
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if frame.f_globals.get("__name__") == USER_MODULE:
            return f"{text}\nSee {frame.f_code.co_filename}, line {line}."
    return text
