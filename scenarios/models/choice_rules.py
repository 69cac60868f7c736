"""The four stopping rules of `beliefsim choice`, and what each is expected to earn."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.agents.ddm import DDM, CertainDifference, Looks, UncertainDifference, best_fixed_time

if TYPE_CHECKING:
    import pandas as pd


def rules_for(problem: UncertainDifference) -> dict[str, Any]:
    """The rules of deciders who all face `problem`, by name."""
    assert not callable(problem.cost)
    mean_size = 2 * problem.sigma0 / math.sqrt(math.pi)
    return {
        "optimal": problem,
        "approximate": problem.approximate_boundary,
        "Wald": CertainDifference(problem.cost, mean_size, problem.alpha),
        "fixed-time": Looks([best_fixed_time(problem.cost, problem.sigma0, problem.alpha)]),
    }


def rough_duration(rules: dict[str, Any], trials: int) -> float:
    """About how long the slowest of many deciders takes over so many choices."""
    wald = rules["Wald"]
    close_choice = float(wald.boundary(0) / wald.noise) ** 2
    return (trials + 5) * max(close_choice, rules["fixed-time"].times[0])


def boundary_of(rule: Any) -> Any:
    """The function of time behind any of the rules but the fixed time."""
    return getattr(rule, "boundary", rule)


def expectations(problem: UncertainDifference, stakes: float = 1.0) -> "pd.DataFrame":
    """Each rule's exact payoff, accuracy and time, if values vary `stakes` times as believed."""
    import pandas as pd
    from scipy.special import ndtr

    # Quadrature over the size of the difference, finest near zero, where accuracy changes fast.
    nodes, weights = np.polynomial.legendre.leggauss(96)
    z = 7 * ((nodes + 1) / 2) ** 4
    weights *= (nodes + 1) ** 3 * np.exp(-z * z / 2)
    weights /= weights.sum()
    sizes = z * math.sqrt(2) * problem.sigma0 * stakes
    rows = {}
    for name, rule in rules_for(problem).items():
        if isinstance(rule, Looks):
            times = np.full(len(sizes), rule.times[0])
            right = ndtr(sizes * np.sqrt(times) / problem.noise)
        else:
            law = DDM(boundary_of(rule), drift=sizes, noise=problem.noise)
            right, times = law.probability(1), law.mean_rt()
        rows[name] = (
            np.array([(right - 0.5) * sizes - problem.cost * times, right, times]) @ weights
        )
    table = pd.DataFrame.from_dict(rows, orient="index", columns=["payoff", "accuracy", "rt"])
    return table.rename_axis("group")
