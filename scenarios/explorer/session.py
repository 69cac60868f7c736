"""`Session`: what one page is exploring. Its methods are the things that a person can do.

They only note what is wanted. `work` then brings the runs closer to that, so that ten moves of a
slider during one run cost one more run, and not ten.
"""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from beliefsim.environments import DataWarning
from beliefsim.simulator.checks import FINITE

from ..framework.options import arguments_of
from .recipes import Change, FieldChange, Model, Recipe, Shock
from .runs import MODEL_ERRORS, Run, described


class Session:
    """The present run, and a pinned one that has the same seed and is kept at the same time.

    Attributes:
        recipe: What the controls say. If `build` refuses it, `run` is the last that worked.
        duration: The seconds in which a whole run is played.
    """

    def __init__(self, model: Model, recipe: Recipe) -> None:
        self.model, self.recipe = model, recipe
        self.run: Run | None = None
        self.pinned: Run | None = None
        self.is_playing = False
        self.duration = 15.0
        self.notes: list[str] = []
        self._goal: float | None = None  # the time to show; None for the whole run
        self._needs_building = True
        self._refusal: str | None = None  # by `build`
        self._complaint: str | None = None  # about the latest thing done
        self._outdated: str | None = None  # why an edit of the file has not been taken up
        self._steps_due, self._played_at = 0.0, 0.0

    @property
    def problems(self) -> list[str]:
        refusal = self._refusal
        if refusal and self.run:
            refusal += "\nThe charts show the last run that could be built."
        pinned = self.pinned and self.pinned.failure and f"Pinned run: {self.pinned.failure}"
        found = [self._complaint, self._outdated, refusal, self.run and self.run.failure, pinned]
        return [each for each in found if isinstance(each, str)]

    @property
    def is_behind(self) -> bool:
        """Whether there is more to run before the time that is wanted."""
        if self.run is None:
            return False
        goals = [(self.run, self._target(self.run))]
        if self.pinned:
            goals.append((self.pinned, _alongside(self.pinned, self.run)))
        return any(run.now < goal and not run.is_over for run, goal in goals)

    def do(self, action: Callable[["Session"], None]) -> None:
        """Do something that a person asked for. If it fails, that becomes a message."""
        self._complaint = None
        try:
            with self._taking_notes():
                action(self)
        except MODEL_ERRORS as error:
            self._complaint = described(error)

    def work(self, seconds: float) -> None:
        """Build what has changed, and run for about so long."""
        deadline = time.perf_counter() + seconds
        with self._taking_notes():
            if self._needs_building:
                self._build()
            if self.run is None:
                return
            if self.is_playing:
                self._move_goal(self.run)
            self.run.advance(self._target(self.run), deadline)
            self._bring_pinned_along(self.run, deadline)
        if self.run.is_over:
            self.is_playing = False
            if self.run.failure is None:
                self._goal = None  # so that a longer horizon is shown whole too

    def set_argument(self, name: str, value: object) -> None:
        self._want(replace(self.recipe, arguments={**self.recipe.arguments, name: value}))

    def set_seed(self, seed: int) -> None:
        self._want(replace(self.recipe, seed=seed))

    def follow_edit(self, load: Callable[[], Model]) -> None:
        """The user's file has been edited. A pinned run keeps the model as it was."""
        stale = "The page keeps the file as it was, so its script would not make this run again."
        try:
            model = load()
        except MODEL_ERRORS as error:
            self._outdated = f"{described(error)}\n{stale}"
            return
        if _controls(model) != _controls(self.model):
            self._outdated = f"The arguments of build have changed: reload this page. {stale}"
        else:
            self.model, self._outdated, self._needs_building = model, None, True

    def complain(self, error: ValueError) -> None:
        self._complaint = described(error)

    def set_duration(self, seconds: float) -> None:
        self.duration = seconds

    def play(self) -> None:
        """Play on or, if the run is over, from its start."""
        if self.run is None:
            return
        self.go_to(0.0 if self.run.is_over or self._is_whole(self.run) else self.run.now)
        self.is_playing, self._steps_due, self._played_at = True, 1.0, time.perf_counter()

    def pause(self) -> None:
        self.is_playing = False
        if self.run and not self._needs_building and not self.run.is_over:
            self._goal = self.run.now

    def step(self) -> None:
        self.is_playing = False
        if self.run and not self.run.is_over:
            # Steps that are asked for faster than they are made add up.
            waiting = self._goal is not None and self._goal > self.run.now
            ahead = round((self._target(self.run) - self.run.now) / self.run.step) if waiting else 0
            self._goal = self.run.time_after(ahead + 1)

    def go_to(self, moment: float) -> None:
        self._goal = moment
        if self.run and moment < self.run.now:
            self._needs_building = True

    def reset(self) -> None:
        """Go back to the start, and forget the changes made by hand."""
        self.is_playing, self._goal = False, 0.0
        self._want(replace(self.recipe, changes=()))

    def change_field(
        self, groups: tuple[str, ...], field: str, amount: float, multiplies: bool
    ) -> None:
        number = FINITE.number("The amount", amount)
        self._make(FieldChange(self._unfinished().now, groups, field, number, multiplies))

    def shock(self, size: float, variable: str | None) -> None:
        number = FINITE.number("A shock's size", size)
        self._make(Shock(self._unfinished().now, number, variable))

    def undo(self) -> None:
        """Take back the last of the changes."""
        self._want(replace(self.recipe, changes=self.recipe.changes[:-1]))

    def pin(self) -> None:
        if self.run:
            self.pinned = Run(self.run.model, self.run.recipe)

    def unpin(self) -> None:
        self.pinned = None

    def _want(self, recipe: Recipe) -> None:
        self.recipe, self._needs_building = recipe, True

    def _build(self) -> None:
        self._needs_building = False
        try:
            self.run, self._refusal = Run(self.model, self.recipe), None
        except MODEL_ERRORS as error:
            self._refusal, self.is_playing = described(error), False
            return
        self.notes = []
        if self.run.sim.seed != self.recipe.seed:
            self.notes.append(
                "build does not give its seed to the Simulation, so runs do not share their luck."
            )
        if self.run.sim.record_every is None:
            self.notes.append(
                "The Simulation has record_every=None, so it has no timeline to draw."
            )

    def _target(self, run: Run) -> float:
        return run.whole if self._goal is None else min(self._goal, run.end)

    def _is_whole(self, run: Run) -> bool:
        """Whether it is on its way to the horizon."""
        return self._goal is None and run.end < math.inf

    def _move_goal(self, run: Run) -> None:
        now = time.perf_counter()
        elapsed, self._played_at = now - self._played_at, now
        if run.now < self._target(run):
            return  # it is catching up, and so plays more slowly than it was asked to
        self._steps_due += (run.whole - run.start) / run.step * min(elapsed, 0.5) / self.duration
        steps, self._steps_due = divmod(self._steps_due, 1)
        if steps:
            self._goal = run.time_after(int(steps))

    def _bring_pinned_along(self, run: Run, deadline: float) -> None:
        pinned = self.pinned
        if pinned is None:
            return
        goal = _alongside(pinned, run)
        # While a rebuilt run catches up, the pinned one waits for it at the time that is wanted.
        furthest = goal if run.is_over else max(self._target(run), goal)
        if pinned.now > furthest or pinned.recipe.seed != run.recipe.seed:
            try:
                pinned = Run(pinned.model, replace(pinned.recipe, seed=run.recipe.seed))
            except MODEL_ERRORS as error:
                self.pinned, self._complaint = None, f"Pinned run: {described(error)}"
                return
        self.pinned = pinned
        pinned.advance(goal, max(deadline, time.perf_counter() + 0.1))

    def _unfinished(self) -> Run:
        """The run, brought to the time that is wanted, if a change could still affect it."""
        while self._needs_building or self.is_behind:
            self.work(1.0)
        if self.run is None or self._refusal:
            raise ValueError("Nothing can be changed until the model can be built.")
        if self.run.is_over:
            raise ValueError("This run is over. Play it, or go back to a time, and then step in.")
        return self.run

    def _make(self, change: Change) -> None:
        assert self.run
        try:
            self.run.make(change)
        except MODEL_ERRORS:
            self._needs_building = True  # some groups may have taken the change
            raise
        self.recipe = self.run.recipe

    @contextmanager
    def _taking_notes(self) -> Iterator[None]:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", DataWarning)
            try:
                yield
            finally:
                self.notes = list(dict.fromkeys([*self.notes, *(str(w.message) for w in caught)]))


def _alongside(pinned: Run, run: Run) -> float:
    """When to show a pinned run. If `run` has nothing left to do, it may finish too."""
    has_run_out = run.end == math.inf and run.is_over and not run.failure
    return max(pinned.whole, run.now) if has_run_out else run.now


def _controls(model: Model) -> list[str]:
    """What the page's controls were made from, in a form that two loadings of a file share."""
    return [
        repr((each.name, each.kind, each.default)) if each.has_plain_default else each.name
        for each in arguments_of(model.scenario.build)
    ]
