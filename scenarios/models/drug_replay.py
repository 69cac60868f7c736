"""Real trials, replayed in order to a lab that believes the effect to be a random walk."""

import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import simpy

from beliefsim.agents import Learner
from beliefsim.agents.ddm import UncertainDifference
from beliefsim.environments import BrownianMotion, Environment, read_table
from beliefsim.simulator import Check, Simulation
from beliefsim.simulator.checks import POSITIVE

from .. import DayFirst, DecimalMark, Findings, Sheet
from ..figures import drug_figures

if TYPE_CHECKING:
    import pandas as pd

MOST_TRIALS = 20_000
Mutation = Annotated[
    float | None,
    "The standard deviation of a year's change in the advantage; 0 is a fixed effect.  "
    "[default: 0.1, or the data's best fit]",
]
SPEED = Check("from 0 to 1e20", lambda x: 0 <= x <= 1e20)

_WIDE = 100  # the prior's standard deviation, as a multiple of the largest |value| + error
_CONFIDENCE = Check("above 0.5 and below 1", lambda x: 0.5 < x < 1)
_ERROR = Check("positive (from 1e-20 to 1e20)", lambda x: (x >= 1e-20) & (x <= 1e20))
_VALUE = Check("from -1e20 to 1e20", lambda x: abs(x) <= 1e20)
# The names under which a column is found, if the user gives none.
_USUAL = {
    "time": ("year", "date", "time"),
    "value": ("effect", "estimate", "value", "log_odds_ratio", "yi"),
    "error": ("standard_error", "se", "error", "sei"),
    "trial": ("trial", "study", "name"),
}


def analyse(
    *,
    data: Annotated[Path | None, "Real trials to replay, a row each: CSV, TSV or xlsx."] = None,
    time: Annotated[str | None, "The data's column of years or dates."] = None,
    value: Annotated[str | None, "The data's column of estimated effects."] = None,
    error: Annotated[str | None, "The data's column of their standard errors."] = None,
    mutation: Mutation = None,
    confidence: Annotated[
        float | None, "How sure of the data's sign a lab must be to stop.  [default: 0.999]"
    ] = None,
    trial_cost: Annotated[
        float | None, "In its place, stop optimally: what a median trial costs, in units of effect."
    ] = None,
    day_first: DayFirst = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
) -> Findings:
    """The belief after each trial of a file, and when a lab would have stopped testing."""
    import pandas as pd

    if confidence is not None and trial_cost is not None:
        raise ValueError("confidence and trial_cost are two rules for stopping. Give one of them.")
    confidence = 0.999 if confidence is None else _CONFIDENCE.number("confidence", confidence)
    trial_cost = None if trial_cost is None else POSITIVE.number("trial_cost", trial_cost)
    mutation = None if mutation is None else SPEED.number("mutation", mutation)
    assert data is not None
    table = read_table(data, dayfirst=day_first, decimal=decimal, sheet=sheet)
    trials, years = _trials(table, time=time, value=value, error=error)

    fitted = best_mutation(trials, years)
    speeds = {"fixed effect": 0.0, "best fit": fitted}
    speeds |= {} if mutation is None or mutation in speeds.values() else {"as asked": mutation}
    rows, replays = {}, {}
    for name, speed in speeds.items():
        beliefs, likelihood = replay(trials, years, speed)
        beliefs["settled"] = _settled(beliefs, confidence, trial_cost)
        stop = int(beliefs.settled.argmax()) if beliefs.settled.any() else None
        replays[speed] = beliefs, stop
        rows[name] = {
            "mutation": speed,
            "log_likelihood": likelihood,
            **beliefs[["mean", "sd"]].iloc[-1],
            "trials_needed": math.nan if stop is None else stop + 1,
            "trials_after": 0 if stop is None else len(trials) - stop - 1,
        }
    summary = pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")
    used = fitted if mutation is None else mutation
    evidence, stop = replays[used]

    rule = "once no more evidence is worth its cost"
    rule = rule if trial_cost else f"once it is {100 * confidence:.10g} % sure of the effect's sign"
    span = " to ".join(dict.fromkeys(map(_when, trials.time.iloc[[0, -1]])))
    answer = [
        f"{Path(data).name} has {_counted(len(trials), 'trial')}, from {span}.",
        _about_change(summary) if years[-1] else "No time passes, so no change could show.",
        f"With a mutation of {used:.3g} a year{' (a fixed effect)' * (used == 0)}, a lab ends "
        f"believing in an effect of {evidence['mean'].iloc[-1]:.4g}, with standard deviation "
        f"{evidence.sd.iloc[-1]:#.3g}.",
        *_about_stopping(evidence, stop, rule),
    ]
    caption = (
        "Each trial with its 95 % interval, and the lab's belief after it with a 95 % band. Below, "
        "how far that belief is from no effect; filled dots are where no more trials were needed."
    )
    pooled = replays[0.0][0] if used else None
    figure = partial(drug_figures.evidence, evidence, pooled, stop, trials.attrs["names"])
    tables = {"summary": summary, "evidence": evidence}
    return Findings(answer, {caption: figure}, tables, printed=("summary",))


def _trials(table: Any, **named: str | None) -> tuple["pd.DataFrame", np.ndarray]:
    """The trials in order of time, and then of the file, and the years since the first."""
    if len(table) > MOST_TRIALS:
        raise ValueError(f"{table.name} has {len(table):,} rows, and the limit is {MOST_TRIALS:,}.")
    names = {}
    for role, given in named.items():
        if given is None and not any(name in table for name in _USUAL[role]):
            known = ", ".join(table.columns)
            raise ValueError(
                f"Name the column of {role}s with --{role}. {table.name} has: {known}."
            )
        names[role] = table.find(*_USUAL[role]) if given is None else table.find(given)
    if len(set(names.values())) < len(names):
        raise ValueError("time, value and error must be three different columns.")
    trials = table.complete(
        time=table.times(names["time"]),
        value=table.numbers(names["value"], _VALUE),
        error=table.numbers(names["error"], _ERROR),
    )
    for label in [name for name in _USUAL["trial"] if name in table][:1]:
        trials.insert(0, "trial", table.text(label))
    trials = trials.sort_values("time", kind="stable").reset_index(drop=True)
    trials.attrs["names"], elapsed = names, trials.time - trials.time.iloc[0]
    if elapsed.dtype.kind == "m":
        return trials, elapsed.dt.total_seconds().to_numpy() / (365.25 * 86_400)
    if (trials.time % 1 == 0).all() and trials.time.abs().max() < 2**53:
        trials["time"] = trials.time.astype(int)
    return trials, elapsed.to_numpy(float)


class _Reader(Learner):
    """Reads each trial when it comes out, and notes its belief before and after."""

    trials: list[list[float]]
    cost: float = 1.0

    def run(self) -> Iterator[simpy.Event]:
        self.notes: list[tuple[float, ...]] = []
        for year, value, error in self.trials:
            yield self.sim.clock.timeout(max(year - self.now, 0))
            before = self.mean, self.variance
            self.receive(value, error**-2)
            self.notes.append((*before, self.mean, self.variance))


def replay(
    trials: "pd.DataFrame", years: np.ndarray, mutation: float
) -> tuple["pd.DataFrame", float]:
    """The trials with the `mean` and `sd` of the belief after each, and their log-likelihood."""
    values, errors = trials.value.to_numpy(), trials.error.to_numpy()
    effect = BrownianMotion(mutation, sigma0=_WIDE * (abs(values) + errors).max())
    sim = Simulation(Environment(effect), seed=0, record_every=None)
    (lab,) = sim.add(_Reader(trials=np.column_stack([years, values, errors]).tolist()))
    sim.clock.run()
    forecast, doubt, mean, variance = np.array(lab.notes).T
    spread = doubt + errors**2
    likelihood = -(np.log(2 * math.pi * spread) + (values - forecast) ** 2 / spread).sum() / 2
    return trials.assign(mean=mean, sd=np.sqrt(variance)), float(likelihood)


def best_mutation(trials: "pd.DataFrame", years: np.ndarray) -> float:
    """The speed of change under which the trials are the most likely."""
    from scipy.optimize import minimize_scalar

    gaps, width = np.diff(np.unique(years)), np.ptp(trials.value)
    if not (len(gaps) and width):
        return 0.0
    # From a change that all the trials together could not show, to one that explains any gap.
    least = min((trials.error**-2).sum() ** -0.5, width) / 10 / math.sqrt(years[-1])
    speeds = np.append(0.0, np.geomspace(least, 2 * width / math.sqrt(gaps.min()), 16))

    def misfit(speed: float) -> float:
        return -replay(trials, years, speed)[1]

    misfits = [misfit(speed) for speed in speeds]
    best = int(np.argmin(misfits))
    if not best:
        return 0.0
    low, high = speeds[best - 1], speeds[min(best + 1, len(speeds) - 1)]
    found = minimize_scalar(misfit, bounds=(low, high), options={"xatol": 1e-5 * high})
    return float(found.x if found.fun < misfits[best] else speeds[best])


def _settled(beliefs: "pd.DataFrame", confidence: float, trial_cost: float | None) -> "pd.Series":
    """After which trials a lab would want no other."""
    from scipy.special import ndtri

    if trial_cost is None:
        return beliefs["mean"].abs() >= ndtri(confidence) * beliefs.sd
    # A unit of time is a trial of median precision.
    alpha = (2 * (beliefs.error**-2).median()) ** -0.5
    problems = (UncertainDifference(trial_cost, sd / math.sqrt(2), alpha) for sd in beliefs.sd)
    return beliefs["mean"].abs() >= np.array([problem.belief_threshold(0) for problem in problems])


def _about_change(summary: "pd.DataFrame") -> str:
    fixed, best = summary.loc["fixed effect"], summary.loc["best fit"]
    if not best.mutation:
        return "They show no sign that the effect changes: a fixed one fits best."
    # Half the usual p-value of a likelihood ratio, since a mutation cannot be negative.
    p = math.erfc(math.sqrt(best.log_likelihood - fixed.log_likelihood)) / 2
    verdict = "does not keep still" if p < 0.05 else "may well be fixed"
    return (
        f"The effect {verdict}: a mutation of {best.mutation:.3g} a year fits best, with "
        f"p = {p:.2g} against a fixed effect."
    )


def _about_stopping(evidence: "pd.DataFrame", stop: int | None, rule: str) -> list[str]:
    if stop is None:
        return [f"A lab that stops {rule} would never have stopped testing."]
    then, later = evidence.iloc[stop], evidence.iloc[stop + 1 :]
    sentences = [
        f"A lab that stops {rule} would have stopped testing in {_when(then.time)}, after "
        f"{_counted(stop + 1, 'trial')}, at {then['mean']:.3g}. "
        f"{_counted(len(later), 'trial')} came after."
    ]
    doubts = later[~later.settled | (later["mean"] * then["mean"] < 0)]
    if len(doubts):
        sentences.append(
            f"Had it read on, it would have been unsure again, or changed its mind, after "
            f"{len(doubts):,} of those, first in {_when(doubts.time.iloc[0])}."
        )
    return sentences


def _when(time: Any) -> str:
    return f"{time:%Y-%m-%d}" if hasattr(time, "year") else f"{time:.10g}"


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
