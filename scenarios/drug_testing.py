"""How much should a lab spend on a trial, given its earlier trials and a pathogen that mutates?

Labs with five designs of trial meet the same candidates. The model, and the reasons for its
defaults, are in docs/scenarios/drug-testing.md.
"""

import math
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import simpy

from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Check, Poisson, Results, Simulation
from beliefsim.simulator.checks import count, counted

from . import Findings, Outcome, Paths, Scenario, Slider, listed
from .drug_replay import SPEED, SUMMARY, Mutation, analyse
from .figures import drug_figures
from .models.drug_designs import DESIGNS, MEASURES, WORTH

if TYPE_CHECKING:
    import pandas as pd

MOST_CANDIDATES = 10**7

_SIZE = Check("positive (from 1e-8 to 1e8)", lambda x: 1e-8 <= x <= 1e8)
_SIGNED = Check("from -1e8 to 1e8", lambda x: abs(x) <= 1e8)
_SECONDS = 4.5e-4  # of one core, for all five designs to judge a candidate
_BACKLOG = 0.1  # a design that leaves this share of its candidates unjudged has not kept up
_HEADINGS = {
    "group": "Design",
    "net_benefit": "Net benefit",
    "patients": "Number of patients",
    "trials": "Had a trial, %",
    "wrong_adoptions": "Wrongly adopted, %",
    "wrong_rejections": "Wrongly rejected, %",
    "waiting_time": "Wait, years",
}


def build(
    seed: int | None = None,
    *,
    labs: Annotated[int, "How many labs use each design.", Slider(1, 200, log=True)] = 8,
    sites: Annotated[
        int, "How many trials the labs of one design can run at once.", Slider(1, 100, log=True)
    ] = 4,
    years: Annotated[float, "How long to run.", Slider(5, 200, log=True)] = 40.0,
    candidates: Annotated[
        float, "How many reach a lab in a year, on average.", Slider(0.1, 10, log=True)
    ] = 1.0,
    mutation: Annotated[Mutation, Slider(0, 1)] = None,
    spread: Annotated[
        float,
        "The standard deviation of the advantage, in the long run.",
        Slider(0.02, 1, log=True),
    ] = 0.2,
    level: Annotated[float, "Its mean, in the long run.", Slider(-0.5, 0.5)] = 0.0,
    cost: Annotated[
        float,
        "Of a patient, where adopting an advantage of 1 is worth 1.",
        Slider(1e-6, 1e-2, log=True),
    ] = 1e-4,
    recruitment: Annotated[
        float, "How many patients a site enrols in a year.", Slider(100, 20_000, log=True)
    ] = 2000.0,
    effect: Annotated[
        float | None,
        "The advantage that wald and obrien-fleming plan for.  [default: the spread]",
        Slider(0.02, 1, log=True),
    ] = None,
) -> Simulation:
    """A group of labs for each design, with its own sites, and all facing one pathogen.

    >>> list(build(seed=1, labs=2).groups)
    ['sequential', 'forgetful', 'fixed', 'wald', 'obrien-fleming']
    """
    labs, sites = count("labs", labs, 1, 10**6), count("sites", sites, 1)
    total = labs * _SIZE.number("years", years) * _SIZE.number("candidates", candidates)
    if total > MOST_CANDIDATES:
        raise ValueError(
            f"Each design would meet {total:,.0f} candidates, and the limit is "
            f"{MOST_CANDIDATES:,}. Use fewer labs, years or candidates."
        )
    advantage = OrnsteinUhlenbeck(
        sigma=0.1 if mutation is None else SPEED.number("mutation", mutation),
        sigma0=_SIZE.number("spread", spread),
        level=_SIGNED.number("level", level),
    )
    fields = {
        "cost": _SIZE.number("cost", cost),
        "recruitment": _SIZE.number("recruitment", recruitment),
        "effect": spread if effect is None else _SIZE.number("effect", effect),
    }
    sim = Simulation(Environment(advantage), seed, until=years, record_every=years / 100)
    for name, design in DESIGNS.items():
        lab = design(sites=simpy.Resource(sim.clock, sites), **fields)
        sim.add(lab, n=labs, name=name, schedule=Poisson(candidates), stream="labs")
    return sim


def measure(results: Results, options: Mapping[str, Any]) -> "pd.DataFrame":
    """The net benefit less the sequential design's, which takes out the luck of the path."""
    net = results.summary.net_benefit
    return ((net - net["sequential"]) / options["cost"]).to_frame(WORTH)


def paths(first: Outcome) -> Paths:
    """Labs share their sites, and learn as they go, so a smaller run would be another model."""
    options = first.options
    return Paths.affordable(_SECONDS * options["labs"] * options["years"] * options["candidates"])


def explain(outcome: Outcome) -> Findings:
    """Which design does best, and what memory and a test of significance are each worth."""
    options = outcome.options
    half_life = outcome.sim.groups["sequential"].prior.half_life
    change = f"fades by half in {half_life:.3g} years" if half_life < 1e100 else "never changes"
    method = [
        f"Each design has {counted(options['labs'], 'lab')} and "
        f"{counted(options['sites'], 'site')} for {options['years']:g} years, and all meet the "
        f"same candidates, whose advantage {change}.",
        "Net benefit is the advantage of an adopted candidate, less the cost of its trial. A "
        f"patient's worth is the cost of enrolling one, {options['cost']:g}.",
        "Means are per candidate, and leave out those that are not yet judged at the end.",
    ]
    if idle := [name for name in DESIGNS if math.isnan(outcome.mean("net_benefit", name))]:
        answer = [f"No candidate was judged in time under {listed(idle)}. Run for more years."]
        return Findings(answer, method=method, headings=_HEADINGS)

    behind = _behind(outcome)
    answer = [
        _best(outcome, behind),
        _against(outcome, "forgetful", "forget their earlier trials", behind),
        _against(outcome, "obrien-fleming", "test for significance (obrien-fleming)", behind),
    ]
    if behind:
        (method if outcome.varied else answer).append(
            f"With {counted(options['sites'], 'site')}, {listed(list(behind))} labs cannot keep "
            f"up: as many as {100 * max(behind.values()):.0f} % of the first path's candidates are "
            "unjudged at the end, so their net benefit is for other candidates than the rest's."
        )
    figures = drug_figures.figures(outcome)
    return Findings(answer, figures, method=method, headings=_HEADINGS)


def _behind(outcome: Outcome) -> dict[str, float]:
    """The designs whose queues have grown, with the share of candidates that they left."""
    shares = {}
    for name, labs in outcome.sim.groups.items():
        pending = int(labs["pending"].sum())
        arrived = pending + outcome.results.summary.wakeups[name]
        if pending > max(_BACKLOG * arrived, 2 * len(labs)):
            shares[name] = pending / arrived
    return shares


def _best(outcome: Outcome, behind: Collection[str]) -> str:
    able = [name for name in DESIGNS if name not in behind]
    if len(able) < 2:
        return "The designs cannot be ranked, since too few of them keep up with their candidates."
    ranked = sorted(able, key=lambda name: -outcome.mean(WORTH, name))
    top, leaders = ranked[0], outcome.best(WORTH, among=able)
    rival = leaders[1] if len(leaders) > 1 else ranked[1]
    opening = (
        f"The {listed(leaders, 'or')} design does best{' of those that keep up' * bool(behind)}"
    )
    if len(leaders) == len(ranked):
        opening = (
            "One path cannot rank the designs" if outcome.paths == 1 else "No design stands out"
        )
    patients = outcome.estimate("patients", top).words("patients a candidate")
    gap = _net(outcome, top, rival, f"{rival} labs")
    return f"{opening}: {top} labs enrol {patients}, and net {gap}."


def _against(outcome: Outcome, design: str, habit: str, behind: Collection[str]) -> str:
    gap = outcome.compare("patients", design, "sequential")
    patients = gap.than("sequential labs", "more patients", "fewer patients", unit="")
    if design in behind or "sequential" in behind:
        return f"Labs that {habit} enrol {patients}."
    return f"Labs that {habit} enrol {patients}, and net {_net(outcome, design, 'sequential', '')}."


def _net(outcome: Outcome, design: str, baseline: str, whom: str) -> str:
    return outcome.compare(WORTH, design, baseline).than(whom, unit="patients' worth")


SCENARIO = Scenario(
    "beliefsim drug-testing",
    "How much should a lab spend on a trial, given its earlier trials and a pathogen that mutates?",
    build,
    explain,
    headline=(*MEASURES, "trials", *SUMMARY),
    analyse=analyse,
    leading=("patients", WORTH),
    measure=measure,
    paths=paths,
)

if __name__ == "__main__":
    SCENARIO.main()
