"""How much attention should readers pay, given the length of the news cycle?

Readers with unequal costs check on a topic at their own random times. The model, and the reasons
for its defaults, are in docs/scenarios/news.md.
"""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Unpack

from beliefsim.agents import BudgetAgent, ForwardLookingAgent, MyopicAgent
from beliefsim.simulator import At, Check, Poisson, Simulation
from beliefsim.simulator.checks import BELOW_ONE, FINITE, NON_NEGATIVE, POSITIVE, count

from . import Findings, Outcome, Reading, Scenario, reader_options
from .figures import news_figures
from .models import news_topics

KINDS = ("myopic", "forward-looking", "budget", "mistaken")
_MOST_CHECKS = 1e10  # about ten minutes on two cores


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
    process: Annotated[
        str | None, "brownian, ou, matern32, matern52, or a sum with +.  [default: the best]"
    ] = None,
    unit: Annotated[str | None, "What counts as a day in dated data, such as quarter."] = None,
    **reading: Unpack[Reading],
) -> Simulation:
    """Four kinds of reader, with the same costs, checks and luck, following one topic.

    >>> list(build(seed=1, readers=40, days=5).run().summary.index)
    ['myopic', 'forward-looking', 'budget', 'mistaken']
    """
    from scipy.stats import lognorm

    about_data = {"time": time, "value": value, "process": process, "unit": unit}
    topic = news_topics.topic_of(half_life, data, **about_data, **reader_options(data, reading))
    days = topic.days if days is None else days
    _require(POSITIVE, days=days, checks=checks, cost=cost, mistake=mistake, markup=markup)
    _require(NON_NEGATIVE, inequality=inequality, budget=budget)
    _require(BELOW_ONE, patience=patience)
    _require(FINITE, story=story)
    _check_size(count("readers", readers, least=len(KINDS)), checks, days)

    median = cost * topic.scale**4  # spending is a variance, and precision is one over a variance
    costs = lognorm(inequality, scale=median) if inequality else median
    kinds = [
        MyopicAgent(cost=costs),
        ForwardLookingAgent(cost=costs, discount_factor=patience),
        BudgetAgent(cost=costs, budget=budget * topic.scale**2),
        MyopicAgent(cost=costs, prior=news_topics.slower(topic.prior, mistake)),
    ]
    sim = Simulation(topic.environment, seed, until=days, record_every=math.ceil(days / 10_000))
    for k, (name, agent) in enumerate(zip(KINDS, kinds, strict=True)):
        share = math.ceil((readers - k) / len(KINDS))
        sim.add(agent, n=share, name=name, schedule=Poisson(checks), stream="readers")
    if paywall is not None:
        sim.on(_day("paywall", paywall, days), partial(raise_costs, sim, markup))
    alert = topic.alert(days) if alert is None else alert
    sim.on(_day("alert", alert, days), partial(break_news, sim, story if data is None else 0))
    return sim


def break_news(sim: Simulation, story: float) -> dict[str, str]:
    """The topic jumps by `story`, and everyone gets an extra check."""
    if story:
        sim.shock(story)
    for group in sim.groups.values():
        group.wake()
    return {"event": "alert"}


def raise_costs(sim: Simulation, markup: float) -> dict[str, str]:
    """A paywall multiplies everyone's cost."""
    for group in sim.groups.values():
        group["cost"] *= markup
    return {"event": "paywall"}


def _require(check: Check, **numbers: float) -> None:
    for name, number in numbers.items():
        check.number(name, number)


def _check_size(readers: int, checks: float, days: float) -> None:
    if (total := readers * checks * days) > _MOST_CHECKS:
        raise ValueError(
            f"{readers:,} readers would check {total:.3g} times in {days:g} units of time, and "
            f"the limit is {_MOST_CHECKS:g}. Lower checks, which is per unit of the data's time, "
            "or readers or days."
        )


def _day(name: str, day: float, days: float) -> At:
    if not 0 <= day < days:
        raise ValueError(f"{name} must be a day from 0 to before {days:g}, but is {day}.")
    return At([day])


def _topic(options: Mapping[str, Any]) -> news_topics.Topic:
    """The topic of a finished run. A series' fits come from the cache."""
    about_data = {name: options[name] for name in ("time", "value", "process", "unit")}
    reading: Any = {name: options.get(name) for name in Reading.__annotations__}
    about_data |= reader_options(options["data"], reading)
    return news_topics.topic_of(options["half_life"], options["data"], **about_data)


def explain(outcome: Outcome) -> Findings:
    """Who stays best informed, and at what price."""
    options, mean, topic = outcome.options, outcome.mean, _topic(outcome.options)
    best = min(KINDS, key=lambda kind: mean("tracking_error", kind))
    worst = max(KINDS, key=lambda kind: mean("tracking_error", kind))
    tables, each = {}, topic.each
    if options["data"] is None:
        opening = [f"The topic has a {news_topics.half_life(topic.prior):.3g}-day half-life."]
    else:
        fits = tables["processes"] = news_topics.table(topic)
        why = "the best by AIC"
        if options["process"] is not None:
            why = "as asked"
        elif fits.delta_aic.iloc[0] > 0:
            why = "since nothing fits clearly better"
        opening = [
            f"The topic is {topic.rows:,} rows of {Path(options['data']).name}, and readers "
            f"model it as {fits.index[0]}, {why}.",
            *news_topics.description(topic),
        ]
    never = ", ".join(f"{mean('never_bought', kind):.1%} of {kind}" for kind in KINDS)
    answer = [
        *opening,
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
    return Findings(
        answer,
        news_figures.figures(outcome, build, topic.unit or "time"),
        tables,
        printed=tuple(tables),
    )


SCENARIO = Scenario(
    "beliefsim news",
    "How much attention should readers pay, given the length of the news cycle?",
    build,
    explain,
    headline=("n", "precision", "tracking_error", "spending_rate", "loss", "never_bought"),
)

if __name__ == "__main__":
    SCENARIO.main()
