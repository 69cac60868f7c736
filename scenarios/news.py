"""How much attention should readers pay, given the length of the news cycle?

Readers with unequal costs check on a topic at their own random times. The model, and the reasons
for its defaults, are in docs/scenarios/news.md.
"""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from beliefsim.agents import BudgetAgent, ForwardLookingAgent, MyopicAgent
from beliefsim.environments import (
    Environment,
    Matern,
    OrnsteinUhlenbeck,
    Replay,
    compare_processes,
    read_series,
    times_and_values,
)
from beliefsim.simulator import At, Poisson, Simulation
from beliefsim.simulator.checks import BELOW_ONE, FINITE, NON_NEGATIVE, POSITIVE, count

from . import DayFirst, DecimalMark, Findings, Outcome, Scenario, Sheet
from .figures import news_figures

KINDS = ("myopic", "forward-looking", "budget", "mistaken")
_MOST_CHECKS = 1e10  # about ten minutes on two cores
_READING = ("time", "value", "day_first", "decimal", "sheet", "process")


def build(
    seed: int | None = None,
    *,
    readers: Annotated[int, "How many readers, shared among the four kinds."] = 10_000,
    half_life: Annotated[float | None, "Days in which a topic fades by half.  [default: 4]"] = None,
    days: Annotated[float | None, "How long to run.  [default: 60, or all the data]"] = None,
    checks: Annotated[float, "How often a reader checks, per day."] = 1.0,
    cost: Annotated[float, "The median cost of attention, for a topic of variance 1."] = 0.25,
    inequality: Annotated[float, "The standard deviation of the log of costs."] = 1.0,
    patience: Annotated[float, "The forward-looking readers' daily discount factor."] = 0.9,
    budget: Annotated[float, "What readers on a budget spend at a check."] = 0.1,
    mistake: Annotated[float, "How many times too slow the mistaken think the topic is."] = 4.0,
    alert: Annotated[
        float | None, "The day of the breaking news.  [default: halfway, or the data's top rise]"
    ] = None,
    story: Annotated[float, "Its size in standard deviations; data bring their own."] = 3.0,
    paywall: Annotated[float | None, "The day from which costs are raised."] = None,
    markup: Annotated[float, "The factor by which the paywall raises them."] = 4.0,
    data: Annotated[Path | None, "A real series to be the topic: CSV, TSV or xlsx."] = None,
    time: Annotated[str | None, "The data's column of times."] = None,
    value: Annotated[str | None, "The data's column of values."] = None,
    day_first: DayFirst = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
    process: Annotated[str | None, "brownian, ou, matern32 or matern52.  [default: best]"] = None,
) -> Simulation:
    """Four kinds of reader, with the same costs, checks and luck, following one topic."""
    from scipy.stats import lognorm

    environment: Environment | Replay
    reading = dict(zip(_READING, (time, value, day_first, decimal, sheet, process), strict=True))
    if data is None:
        for name in (name for name, given in reading.items() if given is not None):
            raise ValueError(f"{name} describes a file, so it needs data.")
        topic = OrnsteinUhlenbeck.from_half_life(4.0 if half_life is None else half_life)
        environment, scale, last_day = Environment(topic), 1.0, 60.0
    elif half_life is not None:
        raise ValueError("With data, the half-life is calibrated. Leave out half_life.")
    else:
        series, fits = _calibrated(data, reading)
        topic, (times, values) = fits.process.iloc[0], times_and_values(series)
        environment, scale, last_day = Replay(series, topic), float(values.std()), float(times[-1])
    days = last_day if days is None else POSITIVE.number("days", days)

    # Spending is a variance, and precision is one over a variance.
    median = POSITIVE.number("cost", cost) * scale**4
    spread = NON_NEGATIVE.number("inequality", inequality)
    costs: Any = lognorm(spread, scale=median) if spread else median
    kinds = (
        MyopicAgent(cost=costs),
        ForwardLookingAgent(cost=costs, discount_factor=BELOW_ONE.number("patience", patience)),
        BudgetAgent(cost=costs, budget=NON_NEGATIVE.number("budget", budget) * scale**2),
        MyopicAgent(cost=costs, prior=_slower(topic, POSITIVE.number("mistake", mistake))),
    )
    # A long series in small units of time gets a coarser timeline, not an endless one.
    sim = Simulation(environment, seed, until=days, record_every=math.ceil(days / 10_000))
    readers, schedule = (
        count("readers", readers, len(KINDS)),
        Poisson(POSITIVE.number("checks", checks)),
    )
    if readers * checks * days > _MOST_CHECKS:
        raise ValueError(
            f"{readers:,} readers would check {readers * checks * days:.3g} times in {days:g} "
            f"units of time, and the limit is {_MOST_CHECKS:g}. Lower checks, which is per unit of "
            "the data's time, or readers or days."
        )
    for k, (name, agent) in enumerate(zip(KINDS, kinds, strict=True)):
        share = (readers + len(KINDS) - 1 - k) // len(KINDS)
        sim.add(agent, n=share, name=name, schedule=schedule, stream="readers")

    def break_news() -> dict[str, str]:
        if data is None:
            sim.shock(story)
        for group in sim.groups.values():
            group.wake()
        return {"event": "alert"}

    def raise_costs() -> dict[str, str]:
        for group in sim.groups.values():
            group["cost"] *= markup
        return {"event": "paywall"}

    FINITE.number("story", story)
    if paywall is not None:
        POSITIVE.number("markup", markup)
        sim.on(At([_day("paywall", paywall, days)]), raise_costs)
    if alert is not None:
        alert = _day("alert", alert, days)
    elif data is None:
        alert = days / 2
    else:
        alert = times[1 + np.argmax(np.where(times[1:] < days, np.diff(values), -np.inf))]
    sim.on(At([alert]), break_news)
    return sim


def _day(name: str, day: float, days: float) -> float:
    if not 0 <= day < days:
        raise ValueError(f"{name} must be a day from 0 to before {days:g}, but is {day}.")
    return day


def _slower(process: Any, factor: float) -> Any:
    """The same process with its time stretched."""
    if isinstance(process, Matern):
        return replace(process, length=process.length * factor)
    return replace(process, sigma=process.sigma / math.sqrt(factor))


def _calibrated(data: Path, options: Mapping[str, Any]) -> Any:
    """The series, and the processes fitted to it: the one that readers believe first."""
    contents = hash(Path(data).read_bytes())
    return _read_and_fit(data, contents, *(options[name] for name in _READING))


@lru_cache(maxsize=4)  # replications share the work
def _read_and_fit(data: Path, _: int, *reading: Any) -> Any:
    time, value, day_first, decimal, sheet, process = reading
    series = read_series(data, time, value, dayfirst=day_first, decimal=decimal, sheet=sheet)
    fits = compare_processes(series, noise=False)
    if process is not None:
        chosen = compare_processes(series, noise=False, processes=process)
        same = fits.process.map(repr) == repr(chosen.process.iloc[0])
        if not same.any():
            raise ValueError(f"process must be one of {', '.join(fits.index)}, but is {process!r}.")
        fits = fits.iloc[np.argsort(~same.to_numpy(), kind="stable")]
    return series, fits


def _rounded(process: Any) -> str:
    return ", ".join(f"{f.name} {getattr(process, f.name):.4g}" for f in fields(process))


def explain(outcome: Outcome) -> Findings:
    options, mean, topic = outcome.options, outcome.mean, outcome.sim.groups["myopic"].prior
    best = min(KINDS, key=lambda kind: mean("tracking_error", kind))
    worst = max(KINDS, key=lambda kind: mean("tracking_error", kind))
    tables, each = {}, "a day"
    if options["data"] is None:
        opening = f"The topic has a {topic.half_life:.3g}-day half-life."
    else:
        series, fits = _calibrated(options["data"], options)
        tables["processes"] = fits[["aic", "delta_aic"]].assign(fit=fits.process.map(_rounded))
        each = each if series.index.dtype.kind == "M" else "a unit of time"
        why = "the best by AIC" if options["process"] is None else "as asked"
        opening = (
            f"The topic is {len(series):,} rows of {Path(options['data']).name}, and readers "
            f"model it as {fits.index[0]}, {why}."
        )
    never = ", ".join(f"{mean('never_bought', kind):.1%} of {kind}" for kind in KINDS)
    answer = [
        opening,
        f"The {best} readers stay best informed: their tracking error is "
        f"{mean('tracking_error', best):.3g}, for {mean('spending_rate', best):.3g} {each}. The "
        f"{worst} readers do worst, by {outcome.difference('tracking_error', worst, best)}, and "
        f"pay {mean('spending_rate', worst):.3g} {each}.",
        "Against the myopic readers' loss per check, looking ahead makes a difference of "
        f"{outcome.difference('loss', 'forward-looking', 'myopic')}, and mistaking the news cycle "
        f"{outcome.difference('loss', 'mistaken', 'myopic')}.",
        f"Some never read: {never} readers.",
    ]
    if options["paywall"] is not None:
        days = outcome.results.timeline.query("group == 'myopic'")
        sides = days[days.time < options["paywall"]], days[days.time >= options["paywall"]]
        before, after = ((s.precision * s.wakeups).sum() / max(s.wakeups.sum(), 1) for s in sides)
        change = f"from {before:.3g} to {after:.3g}" if options["paywall"] else f"to {after:.3g}"
        answer.append(f"On one path, the paywall moves myopic attention per check {change}.")
    return Findings(answer, news_figures.figures(outcome, build), tables, printed=tuple(tables))


SCENARIO = Scenario(
    "beliefsim news",
    "How much attention should readers pay, given the length of the news cycle?",
    build,
    explain,
    headline=("n", "precision", "tracking_error", "spending_rate", "loss", "never_bought"),
)

if __name__ == "__main__":
    SCENARIO.main()
