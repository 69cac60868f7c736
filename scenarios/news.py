"""How much attention should readers pay, given the length of the news cycle?

Readers with unequal costs check on a topic at their own random times. The model, and the reasons
for its defaults, are in docs/scenarios/news.md.
"""

import math
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from beliefsim.agents import BudgetAgent, ForwardLookingAgent, MyopicAgent
from beliefsim.simulator import At, Check, Poisson, Results, Simulation
from beliefsim.simulator.checks import BELOW_ONE, FINITE, NON_NEGATIVE, POSITIVE, count

from . import (
    Comparison,
    Findings,
    Outcome,
    Paths,
    Reading,
    Scenario,
    Slider,
    listed,
    reader_options,
)
from .figures import news_figures
from .models import news_topics

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("myopic", "forward-looking", "budget", "mistaken")
_MOST_CHECKS = 1e10  # about ten minutes on two cores
_FEWEST_READERS = 500  # on the answer's paths
_WHO = {
    "forward-looking": "readers who look ahead",
    "budget": "readers on a fixed budget",
    "mistaken": "readers who misjudge the news cycle",
}
_HEADINGS = {
    "precision": "Attention per check",
    "loss": "Loss per check",
    "never_bought": "Never read, %",
    "name": "Model",
    "fast_half_life": "Half-life of the fast part",
    "drift": "Trend",
    "fit": None,
}


def build(
    seed: int | None = None,
    *,
    readers: Annotated[
        int, "How many readers, shared among the four kinds.", Slider(4, 1_000_000, log=True)
    ] = 10_000,
    half_life: Annotated[
        float | None,
        "Days in which a topic fades by half.  [default: 4]",
        Slider(0.25, 64, log=True),
    ] = None,
    days: Annotated[
        float | None, "How long to run.  [default: 60, or all the data]", Slider(10, 1000, log=True)
    ] = None,
    checks: Annotated[
        float, "How often a reader checks, per day.", Slider(0.1, 10, log=True)
    ] = 1.0,
    cost: Annotated[
        float, "The median cost of attention, for a topic of variance 1.", Slider(0.01, 4, log=True)
    ] = 0.25,
    inequality: Annotated[float, "The standard deviation of the log of costs.", Slider(0, 2)] = 1.0,
    patience: Annotated[
        float, "The forward-looking readers' daily discount factor.", Slider(0, 0.99)
    ] = 0.9,
    budget: Annotated[float, "What readers on a budget spend at a check.", Slider(0, 1)] = 0.1,
    mistake: Annotated[
        float,
        "How many times too slow the mistaken think the topic is.",
        Slider(1 / 16, 16, log=True),
    ] = 4.0,
    alert: Annotated[
        float | None,
        "The day of the breaking news.  [default: halfway, or the data's top rise]",
        Slider(0, 59),
    ] = None,
    story: Annotated[
        float, "Its size in standard deviations; data bring their own.", Slider(-6, 6)
    ] = 3.0,
    paywall: Annotated[float | None, "The day from which costs are raised.", Slider(0, 59)] = None,
    markup: Annotated[
        float, "The factor by which the paywall raises them.", Slider(1, 100, log=True)
    ] = 4.0,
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


def paths(first: Outcome) -> Paths:
    """Readers do not affect each other, so fewer of them have the same expected means."""
    options, days = first.options, first.results.time
    is_sum = len(news_topics.terms(_topic(options).prior)) > 1  # and so slower to plan and follow
    each = options["checks"] * days * (7e-7 if is_sum else 1e-7)  # seconds for a reader
    readers = min(options["readers"], max(_FEWEST_READERS, int(float(f"{0.1 / each:.1g}"))))
    lighter = {"readers": readers} if readers < options["readers"] else {}
    count = Paths.affordable(readers * each + 5e-5 * min(days, 10_000) + 0.1 * is_sum).count
    # Beside a far larger saved run, ten paths add little to the wait.
    return Paths(max(count, 10) if options["readers"] >= 20 * readers else count, lighter)


def around_paywall(results: Results, options: Mapping[str, Any]) -> "pd.DataFrame":
    """Each kind's attention per check before the paywall and after it, if there is one."""
    table, timeline = results.summary[[]], results.timeline
    if options["paywall"]:
        is_early = timeline.time < options["paywall"]
        table = table.assign(
            precision_before=news_figures.attention_per_check(timeline[is_early]),
            precision_after=news_figures.attention_per_check(timeline[~is_early]),
        )
    return table


def explain(outcome: Outcome) -> Findings:
    """Who does best, with how much attention, and how that depends on the news cycle."""
    options, topic = outcome.options, _topic(outcome.options)
    belief = f"that news lasts {options['mistake']:.3g} times as long as it does"
    answer = [_who_does_best(outcome)]
    if options["data"] is not None:
        answer.append(news_topics.cycle(topic))
    elif not outcome.varied:
        answer.append(_by_cycle(options, topic))
    answer.append(f"Readers who think {belief} {_against_myopic(outcome, 'mistaken')}.")
    if options["paywall"] and not math.isnan(outcome.mean("precision_after", "myopic")):
        after, before = (outcome.values(f"precision_{s}", "myopic") for s in ("after", "before"))
        paid = Comparison.of(after, before).than("before it", "more attention", "less attention")
        answer.append(f"After the paywall, myopic readers pay {paid}.")
    elif not outcome.varied and outcome.mean("never_bought", "myopic"):
        myopic, patient = (outcome.estimate("never_bought", kind).words("%") for kind in KINDS[:2])
        answer.append(
            f"Of the myopic, {myopic} never read at all, and of those who look ahead, {patient}."
        )
    method = [
        "Attention is the precision bought at a check. Loss is the squared error at a check, plus "
        "what was paid for attention."
    ]
    tables = {}
    if options["data"] is not None:
        tables["processes"] = news_topics.table(topic)
        method += _about_series(options, topic, tables["processes"])
    figures = news_figures.figures(outcome, build, topic)
    headings = _HEADINGS | {"spending_rate": f"Spending per {topic.unit or 'unit of time'}"}
    titles = {"processes": "Models of the series, with the readers' own first"}
    return Findings(answer, figures, tables, tuple(tables), method, titles, headings)


def _who_does_best(outcome: Outcome) -> str:
    best, *tied = outcome.best("loss", lowest=True)
    if not tied and best != "myopic":
        return f"{_WHO[best].capitalize()} do best: they {_against_myopic(outcome, best)}."
    if not tied:
        opening = "Myopic readers do best"
    elif outcome.paths == 1:
        opening = "One path cannot say who does best"
    elif len(tied) == len(KINDS) - 1:
        opening = "No kind of reader clearly does best"
    else:
        opening = f"The {listed([best, *tied], 'or')} readers do best, and it is unclear which"
    return f"{opening}: those who look ahead {_against_myopic(outcome, 'forward-looking')}."


def _against_myopic(outcome: Outcome, kind: str) -> str:
    attention = outcome.compare("precision", kind, "myopic")
    paid = attention.than("myopic readers", "more attention", "less attention")
    return f"pay {paid}, and lose {outcome.compare('loss', kind, 'myopic').than('')}"


def _by_cycle(options: Mapping[str, Any], topic: news_topics.Topic) -> str:
    """What the closed form says of a cycle twice as long."""
    life, costs = news_topics.half_life(topic.prior), news_figures.usual_costs(options)
    now, later = (
        news_figures.myopic_attention(costs, h, options["checks"]) for h in (life, 2 * life)
    )
    if not now > 1e-9:
        return "At these costs, myopic readers do not read, however long the news cycle."
    return (
        f"Slower news needs less attention: if its half-life went from {life:.3g} to "
        f"{2 * life:.3g} days, theory says that myopic readers would pay "
        f"{100 * (1 - later / now):.2g} % less."
    )


def _about_series(
    options: Mapping[str, Any], topic: news_topics.Topic, fits: "pd.DataFrame"
) -> list[str]:
    why = "the best by AIC"
    if options["process"] is not None:
        why = "as asked"
    elif fits.delta_aic.iloc[0] > 0:
        why = "since nothing fits clearly better"
    return [
        f"The topic is {topic.rows:,} rows of {Path(options['data']).name}. What varies over paths "
        "is the readers' costs, checks and noise, and the topic between rows.",
        f"Readers model it as {fits.index[0]}, {why}.",
        *news_topics.description(topic),
    ]


SCENARIO = Scenario(
    "beliefsim news",
    "How much attention should readers pay, given the length of the news cycle?",
    build,
    explain,
    headline=("precision", "tracking_error", "spending_rate", "loss", "never_bought"),
    leading=("precision", "loss"),
    measure=around_paywall,
    paths=paths,
)

if __name__ == "__main__":
    SCENARIO.main()
