"""`Frame`: all that the page shows at one moment, copied out of a session."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from beliefsim.environments import ChoiceTask

from ..framework.tables import in_blocks, readable
from . import curves
from .curves import Band, Curve
from .histograms import histograms, labels_of
from .recipes import Change, command, script
from .runs import MODEL_ERRORS, Run, described
from .session import Session

_ROWS = 100  # groups in the table, at most
_WIDTH = 110  # characters in a row of it
_LEADING = ("tracking_error", "loss", "payoff")
_PINNED = "↳ pinned"


@dataclass(frozen=True)
class Selection:
    """What a person has picked from the charts' menus. One that is not on offer means the first."""

    followed: str = ""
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
class Beliefs:
    """Mean beliefs, or another measure that is `followed`, against the truth.

    Attributes:
        banded: The group whose `band` is drawn.
        rows: The real rows, if the truth is recorded. It is then only simulated between them.
        truth: What to call it.
    """

    followed: Menu
    curves: list[Curve]
    banded: Menu
    band: Band | None
    rows: Curve | None
    truth: str


@dataclass(frozen=True)
class Picture:
    """A run's part of a frame.

    Attributes:
        last: The time up to which the charts go.
        parameters: The fields that can be changed, for each group.
        variables: The names of the state's variables, if it has several.
        summary: Its text, in blocks that fit the page, with a pinned row under each group's.
        pinned: How the pinned run differs, if there is one.
        command: The command that makes it again, if there is one.
    """

    now: float
    last: float
    step: float
    time_labels: dict[float, str]
    has_horizon: bool
    is_over: bool
    has_state: bool
    agents: int
    parameters: dict[str, tuple[str, ...]]
    variables: tuple[str, ...]
    changes: tuple[Change, ...]
    beliefs: Beliefs | None
    measures: list[tuple[Menu, list[Curve]]]
    column: Menu
    histograms: list[Curve]
    summary: list[pd.DataFrame]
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
    pinned, groups, environment = session.pinned, run.sim.groups, run.sim.environment
    leading = run.model.scenario.headline or _LEADING
    offered = _labelled(curves.measures_of(run.sim.results, leading))
    menus = [Menu.of(offered, wanted, place) for place, wanted in enumerate(selection.measures)]
    column = Menu.of({label: label for label in labels_of(run, leading)}, selection.column)

    has_run_out = run.end == math.inf and run.is_over
    last = max(run.now, pinned.now if pinned else 0, 0 if has_run_out else run.whole)
    is_plain = run.is_over and not (run.recipe.changes or run.failure)
    return Picture(
        now=run.now,
        last=last,
        step=run.step,
        time_labels=curves.time_labels(run, last),
        has_horizon=run.end < math.inf,
        is_over=run.is_over,
        has_state=not isinstance(environment, ChoiceTask | None),
        agents=sum(map(len, groups.values())),
        parameters={name: group.parameters for name, group in groups.items()},
        variables=_variables(run),
        changes=run.recipe.changes,
        beliefs=_beliefs(run, pinned, selection, offered),
        measures=[(menu, _lines(run, pinned, menu.chosen)) for menu in menus],
        column=column,
        histograms=histograms(run, pinned, column.chosen),
        summary=_summary(run, pinned),
        pinned=_difference(pinned, run) if pinned else None,
        command=command(run.model, run.recipe) if is_plain else None,
        script=script(run.model, run.recipe, run.now),
    )


def _beliefs(
    run: Run, pinned: Run | None, selection: Selection, measures: dict[str, str]
) -> Beliefs | None:
    groups, results = run.sim.groups, run.sim.results
    believers = {name: name for name, group in groups.items() if group.routine.predict}
    if not believers:
        return None
    followed = Menu.of({"mean": "mean belief", **measures}, selection.followed)
    lines = _lines(run, pinned, followed.chosen) + curves.truth_curves(results)
    if pinned:
        lines += _pinned(curves.truth_curves(pinned.sim.results))
    banded = Menu.of(believers if followed.chosen == "mean" else {}, selection.group)
    truth = "the truth of the first target" if _variables(run) else "the truth"
    band = curves.belief_band(results, banded.chosen)
    return Beliefs(followed, lines, banded, band, curves.real_rows(run), truth)


def _lines(run: Run, pinned: Run | None, measure: str) -> list[Curve]:
    lines = curves.measure_curves(run.sim.results, measure)
    if pinned:
        lines += _pinned(curves.measure_curves(pinned.sim.results, measure))
    return lines


def _labelled(names: list[str]) -> dict[str, str]:
    return {name: name.replace("_", " ") for name in names}


def _pinned(lines: list[Curve]) -> list[Curve]:
    return [each._replace(is_pinned=True) for each in lines]


def _variables(run: Run) -> tuple[str, ...]:
    process = run.sim.environment and run.sim.environment.process
    variables = getattr(process, "variables", None)
    return tuple(variables.names) if variables and np.ndim(run.sim.state()) else ()


def _summary(run: Run, pinned: Run | None) -> list[pd.DataFrame]:
    table = run.sim.results.summary.head(_ROWS).reset_index()
    if pinned:
        earlier = pinned.sim.results.summary.reindex(table.group).reset_index()
        earlier = (
            earlier.dropna(subset="n").assign(group=_PINNED).astype({"n": int, "wakeups": int})
        )
        table = pd.concat([table, earlier]).sort_index(kind="stable").reset_index(drop=True)
    text = readable(table)
    widths = {name: max([len(name), *map(len, text[name])]) + 3 for name in text}
    return in_blocks(text, run.model.scenario.headline, widths, _WIDTH)


def _difference(pinned_run: Run, present_run: Run) -> str:
    """What sets the pinned run apart from the present one."""
    pinned, present = pinned_run.recipe, present_run.recipe
    parts = [
        f"{name} = {'default' if value is None else value}"
        for name, value in pinned.arguments.items()
        if value != present.arguments.get(name)
    ]
    if pinned_run.model is not present_run.model:
        parts.append("the file before it was edited")
    if pinned.changes != present.changes:
        made = [f"{change} at time {change.time:g}" for change in pinned.changes]
        parts += made or ["no changes by hand"]
    return "; ".join(parts) or "the same so far: move a slider, or step in"
