"""`Frame`: all that the page shows at one moment, copied out of a session."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..framework.tables import readable
from . import curves
from .curves import Band, Curve
from .recipes import Change, Recipe, command, script
from .runs import MODEL_ERRORS, Run, described
from .session import Session

_ROWS = 100  # groups in the table, at most


@dataclass(frozen=True)
class Selection:
    """What a person has picked from the charts' menus. One that is not on offer means the first."""

    group: str = ""
    measures: tuple[str, ...] = ("", "")
    column: str = ""


@dataclass(frozen=True)
class Menu:
    """The names on offer with their labels, and the one that is shown."""

    options: dict[str, str]
    chosen: str

    @classmethod
    def of(cls, options: dict[str, str], wanted: str, default: int = 0) -> "Menu":
        names = list(options)
        if wanted in names or not names:
            return cls(options, wanted if names else "")
        return cls(options, names[min(default, len(names) - 1)])


@dataclass(frozen=True)
class Picture:
    """A run's part of a frame.

    Attributes:
        start, now, last, step: The times that the charts span, and the length of a step.
        parameters: The fields that can be changed, for each group.
        variables: The names of the state's variables, if it has several.
        summary: Its text, with the pinned run's in `pinned_summary`.
        pinned: How the pinned run differs, if there is one.
        command: The command that makes it again, if there is one.
    """

    start: float
    now: float
    last: float
    step: float
    has_horizon: bool
    agents: int
    parameters: dict[str, tuple[str, ...]]
    variables: tuple[str, ...]
    changes: tuple[Change, ...]
    beliefs: list[Curve]
    banded: Menu
    band: Band | None
    measures: list[tuple[Menu, list[Curve]]]
    column: Menu
    histograms: list[Curve]
    summary: pd.DataFrame
    pinned_summary: pd.DataFrame | None
    pinned: str | None
    command: str | None
    script: str


@dataclass(frozen=True)
class Frame:
    """It has no `picture` until there is a run."""

    problems: list[str]
    notes: list[str]
    is_playing: bool
    is_behind: bool
    picture: Picture | None


def frame_of(session: Session, selection: Selection) -> Frame:
    problems, picture = session.problems, None
    try:
        if session.run:
            picture = _picture(session, session.run, selection)
    except MODEL_ERRORS as error:
        problems.append(f"The results cannot be shown. {described(error)}")
    return Frame(problems, list(session.notes), session.is_playing, session.is_behind, picture)


def _picture(session: Session, run: Run, selection: Selection) -> Picture:
    results, pinned, groups = run.sim.results, session.pinned, run.sim.groups
    headline = session.model.scenario.headline or ("tracking_error", "loss", "payoff")

    offered = _labelled(curves.measures_of(results, headline))
    measures = []
    for place, wanted in enumerate(selection.measures):
        menu = Menu.of(offered, wanted, place)
        lines = curves.measure_curves(results, menu.chosen)
        if pinned:
            lines += _pinned(curves.measure_curves(pinned.sim.results, menu.chosen))
        measures.append((menu, lines))

    beliefs = curves.belief_curves(results)
    believers = {name: name for name, group in groups.items() if group.routine.predict}
    banded = Menu.of(believers, selection.group)
    if pinned:
        beliefs += _pinned(curves.belief_curves(pinned.sim.results))
    column = Menu.of(_labelled(curves.columns_of(run, headline)), selection.column)

    changes = run.recipe.changes
    is_plain = not changes and run.is_over and not run.failure
    return Picture(
        start=run.start,
        now=run.now,
        last=run.now if run.end == math.inf and run.is_over else max(run.whole, run.now),
        step=run.step,
        has_horizon=run.end < math.inf,
        agents=sum(map(len, groups.values())),
        parameters={name: group.parameters for name, group in groups.items()},
        variables=_variables(run),
        changes=changes,
        beliefs=beliefs,
        banded=banded,
        band=curves.belief_band(results, banded.chosen),
        measures=measures,
        column=column,
        histograms=curves.histograms(run, pinned, column.chosen),
        summary=_summary(session, run),
        pinned_summary=_summary(session, pinned) if pinned else None,
        pinned=_difference(pinned.recipe, run.recipe) if pinned else None,
        command=command(session.model, run.recipe) if is_plain else None,
        script=script(session.model, run.recipe, run.now),
    )


def _labelled(names: list[str]) -> dict[str, str]:
    return {name: "belief" if name == "mean" else name.replace("_", " ") for name in names}


def _pinned(lines: list[Curve]) -> list[Curve]:
    return [each._replace(is_pinned=True) for each in lines]


def _variables(run: Run) -> tuple[str, ...]:
    process = run.sim.environment and run.sim.environment.process
    variables = getattr(process, "variables", None)
    return tuple(variables.names) if variables and np.ndim(run.sim.state()) else ()


def _summary(session: Session, run: Run) -> pd.DataFrame:
    summary = run.sim.results.summary.head(_ROWS)
    shown = [name for name in session.model.scenario.headline if name in summary]
    return readable(summary[shown] if shown else summary).set_index("group")


def _difference(pinned: Recipe, present: Recipe) -> str:
    """What sets the pinned run apart from the present one."""
    parts = [
        f"{name} = {'default' if value is None else value}"
        for name, value in pinned.arguments.items()
        if value != present.arguments[name]
    ]
    if pinned.changes != present.changes:
        made = [f"{change} at time {change.time:g}" for change in pinned.changes]
        parts += made or ["no changes by hand"]
    return "; ".join(parts) or "the same so far: move a slider, or step in"
