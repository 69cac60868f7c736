"""How much should a lab spend on a trial, given its earlier trials and a pathogen that mutates?

Labs with five designs of trial meet the same candidates. The model, and the reasons for its
defaults, are in docs/scenarios/drug-testing.md.
"""

from typing import Annotated

import simpy

from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Check, Poisson, Simulation
from beliefsim.simulator.checks import count

from . import Findings, Outcome, Scenario
from .drug_replay import SPEED, Mutation, analyse
from .figures import drug_figures
from .models.drug_designs import DESIGNS, MEASURES

MOST_CANDIDATES = 10**7

_SIZE = Check("positive (from 1e-8 to 1e8)", lambda x: 1e-8 <= x <= 1e8)
_SIGNED = Check("from -1e8 to 1e8", lambda x: abs(x) <= 1e8)


def build(
    seed: int | None = None,
    *,
    labs: Annotated[int, "How many labs use each design."] = 8,
    sites: Annotated[int, "How many trials the labs of one design can run at once."] = 4,
    years: Annotated[float, "How long to run."] = 40.0,
    candidates: Annotated[float, "How many reach a lab in a year, on average."] = 1.0,
    mutation: Mutation = None,
    spread: Annotated[float, "The standard deviation of the advantage, in the long run."] = 0.2,
    level: Annotated[float, "Its mean, in the long run."] = 0.0,
    cost: Annotated[float, "Of a patient, where adopting an advantage of 1 is worth 1."] = 1e-4,
    recruitment: Annotated[float, "How many patients a site enrols in a year."] = 2000.0,
    effect: Annotated[
        float | None, "The advantage that wald and obrien-fleming plan for.  [default: the spread]"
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


def explain(outcome: Outcome) -> Findings:
    """How each design does against the sequential one."""
    options, mean, summary = outcome.options, outcome.mean, outcome.results.summary
    pending = {name: int(group["pending"].sum()) for name, group in outcome.sim.groups.items()}
    arrived = summary.wakeups["sequential"] + pending["sequential"]
    half_life = outcome.sim.groups["sequential"].prior.half_life
    change = f"fades by half in {half_life:.3g} years" if half_life < 1e100 else "never changes"
    answer = [f"Each design meets {arrived:,} candidates, whose advantage {change}."]
    judged = [name for name in DESIGNS if summary.wakeups[name]]
    if "sequential" not in judged:
        return Findings([*answer, "The sequential labs judged none in time. Run for more years."])

    others = [name for name in judged if name != "sequential"]
    answer.append(
        f"The sequential labs net {mean('net_benefit', 'sequential'):.3g} a candidate, with "
        f"{_effort(outcome, 'sequential')}."
    )
    answer += [
        f"The design {name} changes that by "
        f"{outcome.difference('net_benefit', name, 'sequential')}, with {_effort(outcome, name)}."
        for name in others
    ]
    best = max(judged, key=lambda name: mean("net_benefit", name))
    answer.append(
        "No design nets more than sequential here."
        if best == "sequential"
        else f"So {best} nets the most here. That may be luck, or because sequential gives no "
        "weight to what a trial teaches about later candidates."
    )
    slowest = max(judged, key=lambda name: mean("waiting_time", name))
    sites = "1 site" if options["sites"] == 1 else f"{options['sites']:,} sites"
    answer.append(
        f"With {sites} for each design, candidates "
        f"wait longest under {slowest}: {mean('waiting_time', slowest):.3g} years, against "
        f"{mean('waiting_time', 'sequential'):.3g}."
    )
    if left := [f"{count:,} under {name}" for name, count in pending.items() if count]:
        answer.append(f"Not yet judged at the end, and so not counted: {', '.join(left)}.")
    return Findings(answer, drug_figures.figures(outcome, build))


def _effort(outcome: Outcome, design: str) -> str:
    patients, needless = outcome.mean("patients", design), 1 - outcome.mean("trials", design)
    skipped = f" and no new trial for {needless:.0%} of candidates" if needless >= 0.005 else ""
    return f"{patients:,.{0 if patients >= 10 else 1}f} patients on average{skipped}"


SCENARIO = Scenario(
    "beliefsim drug-testing",
    "How much should a lab spend on a trial, given its earlier trials and a pathogen that mutates?",
    build,
    explain,
    headline=MEASURES,
    analyse=analyse,
)

if __name__ == "__main__":
    SCENARIO.main()
