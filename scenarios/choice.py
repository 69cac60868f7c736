"""When should a decider stop gathering evidence?

Four kinds of decider face the same choices between two options. The model, and the reasons for its
defaults, are in docs/scenarios/choice.md.
"""

from typing import TYPE_CHECKING, Annotated

from beliefsim.agents import DDMSampler
from beliefsim.agents.ddm import UncertainDifference, speed_accuracy
from beliefsim.environments import ChoiceTask
from beliefsim.simulator import Simulation
from beliefsim.simulator.checks import POSITIVE, count

from . import Findings, Outcome, Scenario
from .choice_fits import analyse
from .choice_verdict import PATTERNS
from .figures import choice_figures
from .models.choice_rules import expectations, rules_for

if TYPE_CHECKING:
    import pandas as pd

_MOST_CHOICES = 5_000_000  # in a group; each is a row of the results


def build(
    seed: int | None = None,
    *,
    deciders: Annotated[int, "How many deciders of each of the four kinds."] = 2000,
    trials: Annotated[int, "How many choices each makes, one after another."] = 10,
    cost: Annotated[float, "The cost of a unit of time."] = 0.05,
    sigma0: Annotated[float, "The believed standard deviation of an option's value."] = 1.0,
    alpha: Annotated[float, "The noise in the evidence about each option."] = 1.0,
    stakes: Annotated[float, "How many times more the values truly vary than is believed."] = 1.0,
) -> Simulation:
    """Deciders with four stopping rules, who are dealt the same problems.

    >>> build(seed=1, deciders=5, trials=2).run().summary.index.tolist()
    ['optimal', 'approximate', 'Wald', 'fixed-time']
    """
    choices = count("deciders", deciders, 1) * count("trials", trials, 1)
    count("deciders × trials", choices, most=_MOST_CHOICES)
    rules = rules_for(UncertainDifference(cost, sigma0, alpha))
    task = ChoiceTask(sigma0=POSITIVE.number("stakes", stakes) * sigma0)
    sim = Simulation(task, seed, record_every=None)
    for name, rule in rules.items():
        decider = DDMSampler(cost=cost, alpha=alpha, rule=rule, trials=trials)
        sim.add(decider, n=deciders, name=name, stream="deciders")
    return sim


def explain(outcome: Outcome) -> Findings:
    options, mean, decisions = outcome.options, outcome.mean, outcome.results.decisions
    problem = UncertainDifference(options["cost"], options["sigma0"], options["alpha"])
    theory = expectations(problem, options["stakes"])
    patterns = _patterns(decisions)
    answer = [
        f"The optimal deciders earn {mean('payoff', 'optimal'):.3g} a choice, net of time, where "
        f"theory gives {theory.payoff['optimal']:.4g}. They take {mean('rt', 'optimal'):.3g} on "
        f"average, and choose the better option {mean('accuracy', 'optimal'):.1%} of the time.",
        *(
            f"The {name} deciders take {mean('rt', name):.3g}, and are right "
            f"{mean('accuracy', name):.1%} of the time. Their payoff differs from the optimal "
            f"deciders' by {outcome.difference('payoff', name, 'optimal')}, and in theory by "
            f"{theory.payoff[name] - theory.payoff['optimal']:+.3g}."
            for name in theory.index.drop("optimal")
        ),
    ]
    for verdict, rows in patterns.drop("fixed-time").groupby("verdict"):
        kinds = " and ".join(", ".join(rows.index).rsplit(", ", 1))
        answer.append(f"For the {kinds} deciders, {PATTERNS[verdict]} ({verdict}).")
    figures = choice_figures.figures(problem, decisions, theory)
    return Findings(answer, figures, {"theory": theory, "speed_accuracy": patterns})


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
        "verdict",
        "best",
        "aic_gain",
        "collapsing_gain",
    ),
    analyse=analyse,
)

if __name__ == "__main__":
    SCENARIO.main()
