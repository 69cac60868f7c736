"""All that fixes a run of the explorer, and the command and script that make it again."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from beliefsim.simulator import Simulation

from ..framework.options import as_typed, is_default, options_of
from ..framework.scenario import Scenario


@dataclass(frozen=True)
class Model:
    """What is explored: one of our scenarios, or that of a user's `file`.

    Attributes:
        has_added_horizon: Whether the argument `until` is not the file's own, but sets `sim.until`.
    """

    scenario: Scenario
    file: Path | None = None
    has_added_horizon: bool = False


@dataclass(frozen=True)
class FieldChange:
    """At `time`, a field of some groups is set to `amount`, or multiplied by it."""

    time: float
    groups: tuple[str, ...]
    field: str
    amount: float
    multiplies: bool

    def __str__(self) -> str:
        how = "times" if self.multiplies else "set to"
        return f"{self.field} {how} {self.amount:g} for {', '.join(self.groups)}"

    def make(self, sim: Simulation) -> None:
        for name in self.groups:
            if name not in sim.groups:
                raise ValueError(f"There is no longer a group {name!r}. Undo that change.")
            if self.multiplies:
                sim.groups[name][self.field] *= self.amount
            else:
                sim.groups[name][self.field] = self.amount

    def as_python(self) -> list[str]:
        sign = "*=" if self.multiplies else "="
        return [
            f"sim.groups[{name!r}][{self.field!r}] {sign} {_literal(self.amount)}"
            for name in self.groups
        ]


@dataclass(frozen=True)
class Shock:
    """At `time`, the state jumps by `size`; or one `variable` does, if it has several."""

    time: float
    size: float
    variable: str | None = None

    def __str__(self) -> str:
        return f"a shock of {self.size:+g}" + (f" to {self.variable}" if self.variable else "")

    def make(self, sim: Simulation) -> None:
        sim.shock(self._sizes())

    def as_python(self) -> list[str]:
        return [f"sim.shock({self._sizes()!r})"]

    def _sizes(self) -> float | dict[str, float]:
        return self.size if self.variable is None else {self.variable: self.size}


Change = FieldChange | Shock


@dataclass(frozen=True)
class Recipe:
    """The `seed` and other `arguments` of `build`, and the `changes` by hand, in time order."""

    seed: int
    arguments: Mapping[str, Any]
    changes: tuple[Change, ...] = ()


def new_seed() -> int:
    """One that is short enough to read out."""
    return secrets.randbelow(10**6)


def command(model: Model, recipe: Recipe) -> str:
    """The command that runs this one path to its horizon, with no changes by hand."""
    options = as_typed(options_of(model.scenario.build).values(), recipe.arguments)
    return " ".join(
        filter(None, [model.scenario.command, options, f"--seed {recipe.seed}", "--answer-paths 1"])
    )


def script(model: Model, recipe: Recipe, until: float) -> str:
    """A Python script that makes the run again, up to a time."""
    build = model.scenario.build
    options = options_of(build)
    given = {name: v for name, v in recipe.arguments.items() if not is_default(v, options[name])}
    horizon = given.pop("until", None) if model.has_added_horizon else None
    lines = []
    if any(isinstance(value, Path) for value in given.values()):
        lines += ["from pathlib import Path"]
    if model.file is None:
        lines += [f"from {build.__module__} import build", ""]
    else:
        file = model.file.resolve()
        lines += ["import runpy", "import sys", "", f"sys.path.insert(0, {str(file.parent)!r})"]
        lines += [f"build = runpy.run_path({str(file)!r})['build']"]
    keywords = [f"{name}={_literal(value)}" for name, value in given.items()]
    lines += [f"sim = build({', '.join([f'seed={recipe.seed}', *keywords])})"]
    if horizon is not None:
        lines += [f"sim.until = {horizon!r}"]
    for change in recipe.changes:
        if change.time <= until:
            lines += [f"sim.run(until={change.time!r})", *change.as_python()]
    lines += [f"results = sim.run(until={until!r})", "print(results.summary)"]
    return "\n".join(lines) + "\n"


def _literal(value: object) -> str:
    if isinstance(value, Path):
        return f"Path({str(value.resolve())!r})"
    if repr(value) in ("inf", "-inf", "nan"):
        return f"float('{value}')"
    return repr(value)
