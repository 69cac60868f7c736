"""When should a decider stop gathering evidence?

Four kinds of decider face the same choices between two options. The model, and the reasons for its
defaults, are in docs/scenarios/choice.md.
"""

import math
from typing import TYPE_CHECKING, Annotated

from beliefsim.agents import DDMSampler
from beliefsim.agents.ddm import UncertainDifference, speed_accuracy
from beliefsim.environments import ChoiceTask
from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import POSITIVE, count, counted

from . import Findings, Outcome, Paths, Scenario, Slider, listed
from .choice_fits import analyse
from .choice_verdict import PATTERNS
from .figures import choice_figures
from .models.choice_rules import expectations, rough_duration, rules_for

if TYPE_CHECKING:
    import pandas as pd

_MOST_CHOICES = 5_000_000  # in a group; each is a row of the results
_ENOUGH_CHOICES = 20_000  # in a group, on each of the answer's paths
_INTERVALS = 70  # of the timeline, roughly
_HEADINGS = {
    "group": "Rule",
    "n": None,
    "payoff": "Payoff per choice",
    "accuracy": "Correct, %",
    "rt": "Time per choice",
}


def build(
    seed: int | None = None,
    *,
    deciders: Annotated[
        int, "How many deciders of each of the four kinds.", Slider(1, 100_000, log=True)
    ] = 2000,
    trials: Annotated[
        int, "How many choices each makes, one after another.", Slider(1, 50, log=True)
    ] = 10,
    cost: Annotated[float, "The cost of a unit of time.", Slider(0.001, 1, log=True)] = 0.05,
    sigma0: Annotated[
        float, "The believed standard deviation of an option's value.", Slider(0.2, 5, log=True)
    ] = 1.0,
    alpha: Annotated[
        float, "The noise in the evidence about each option.", Slider(0.2, 5, log=True)
    ] = 1.0,
    stakes: Annotated[
        float,
        "How many times more the values truly vary than is believed.",
        Slider(0.1, 10, log=True),
    ] = 1.0,
) -> Simulation:
    """Deciders with four stopping rules, who are dealt the same problems.

    >>> build(seed=1, deciders=5, trials=2).run().summary.index.tolist()
    ['optimal', 'approximate', 'Wald', 'fixed-time']
    """
    choices = count("deciders", deciders, 1) * count("trials", trials, 1)
    count("deciders × trials", choices, most=_MOST_CHOICES)
    rules = rules_for(UncertainDifference(cost, sigma0, alpha))
    task = ChoiceTask(sigma0=POSITIVE.number("stakes", stakes) * sigma0)
    interval = rough_duration(rules, trials) / _INTERVALS
    sim = Simulation(task, seed, record_every=float(f"{interval:.1g}"))
    for name, rule in rules.items():
        decider = DDMSampler(cost=cost, alpha=alpha, rule=rule, trials=trials)
        sim.add(decider, n=deciders, name=name, stream="deciders")
    return sim


def paths(first: Outcome) -> Paths:
    """Deciders are independent, so fewer of them have the same means."""
    deciders, trials = first.options["deciders"], first.options["trials"]
    enough = min(deciders, math.ceil(_ENOUGH_CHOICES / trials))
    lighter = {"deciders": enough} if enough < deciders else {}
    return Paths.affordable(3e-6 * enough * trials, lighter)


def explain(outcome: Outcome) -> Findings:
    """Which rule earns most, and what it gives up for that."""
    options, decisions = outcome.options, outcome.results.decisions
    problem = UncertainDifference(options["cost"], options["sigma0"], options["alpha"])
    theory, patterns = expectations(problem, options["stakes"]), _patterns(decisions)
    answer = [_earnings(outcome), _accuracy(outcome), _trends(patterns)]
    if not outcome.varied:
        answer.append(_in_theory(theory, options["stakes"]))
    method = [
        f"Each rule has {counted(options['deciders'], 'decider')}, who make "
        f"{counted(options['trials'], 'choice')} each, and all rules are dealt the same choices.",
        "A choice pays half the difference in value if it is right, loses as much if it is wrong, "
        f"and costs {options['cost']:g} for each unit of time.",
        "The trend of accuracy with time is tested at 5 %, on the first path's choices.",
    ]
    return Findings(
        answer,
        choice_figures.figures(outcome, problem, theory),
        {"theory": theory, "speed_accuracy": patterns},
        method=method,
        titles={"theory": "Exact means", "speed_accuracy": None},
        headings=_HEADINGS,
    )


def _earnings(outcome: Outcome) -> str:
    ranked = sorted(outcome.groups, key=lambda rule: -outcome.mean("payoff", rule))
    top, leaders = ranked[0], outcome.best("payoff")

    def over(rule: str) -> str:
        return outcome.compare("payoff", top, rule).than(f"the {rule} rule", unit="")

    level = f"{outcome.mean('payoff', top):.3g} a choice, net of time"
    if len(leaders) == 1:
        return f"The {top} rule earns most, at {level}: {over(ranked[1])}, and {over(ranked[-1])}."
    beaten = [rule for rule in ranked if rule not in leaders] or ranked
    opening = f"The {listed(leaders, 'or')} rule earns most"
    if len(leaders) == len(ranked):
        opening = "One path cannot rank the rules" if outcome.paths == 1 else "No rule stands out"
    return f"{opening}: the {top} rule makes {level}, which is {over(beaten[-1])}."


def _accuracy(outcome: Outcome) -> str:
    """The optimal rule against the most accurate of the others."""
    others = [rule for rule in outcome.groups if rule != "optimal"]
    rival = max(others, key=lambda rule: outcome.mean("accuracy", rule))
    right, time = (outcome.compare(measure, "optimal", rival) for measure in ("accuracy", "rt"))
    return (
        f"The optimal rule picks the better option {100 * outcome.mean('accuracy', 'optimal'):.0f} "
        f"% of the time, which is {right.than(f'the {rival} rule', unit='points')}, and takes "
        f"{time.than('', 'more time', 'less time')}."
    )


def _trends(patterns: "pd.DataFrame") -> str:
    kinds = patterns.drop("fixed-time").groupby("verdict", sort=False).groups
    parts = [
        f"{PATTERNS[verdict]} under the {listed(list(rules))} rule{'s' * (len(rules) > 1)}"
        for verdict, rules in kinds.items()
    ]
    sentence = "; ".join(parts)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _in_theory(theory: "pd.DataFrame", stakes: float) -> str:
    best = theory.payoff.idxmax()
    wrong = f", since values vary {stakes:g} times as widely as the optimal rule assumes"
    return (
        f"Exact theory gives the {best} rule the highest payoff, {theory.payoff[best]:.4g}"
        f"{wrong * (best != 'optimal' and stakes != 1)}."
    )


def _patterns(decisions: "pd.DataFrame") -> "pd.DataFrame":
    """For each group, the mean times of correct and wrong choices, and a test of the pattern."""
    import pandas as pd

    rows = {}
    for name, own in decisions.dropna(subset="correct").groupby("group", sort=False):
        correct = own.correct.astype(bool)
        pattern = speed_accuracy(own.rt, correct)
        rows[name] = {
            "correct_rt": own.rt[correct].mean(),
            "wrong_rt": own.rt[~correct].mean(),
            "verdict": pattern.verdict,
            "p_value": pattern.p_value,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("group")


SCENARIO = Scenario(
    "beliefsim choice",
    "When to stop and choose: which rule does best, and which fits the data?",
    build,
    explain,
    headline=(
        "n",
        "trials",
        "payoff",
        "accuracy",
        "rt",
        "best",
        "aic_gain",
        "collapsing_gain",
    ),
    analyse=analyse,
    leading=("payoff", "rt"),
    paths=paths,
)

if __name__ == "__main__":
    SCENARIO.main()
