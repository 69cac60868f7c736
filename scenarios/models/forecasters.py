"""Four kinds of forecaster, who all pay for signals as a myopic agent does, and their survey."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from beliefsim.agents import MyopicAgent
from beliefsim.environments import Environment, OrnsteinUhlenbeck
from beliefsim.simulator import Check, NonNegative, Positive, Simulation

from .forecast_moments import Pairs

if TYPE_CHECKING:
    import pandas as pd

CHANCE = Check("above 0 and at most 1", lambda x: (x > 0) & (x <= 1))

_BURN_IN = 40  # periods before the first survey, in which forecasters come to disagree


class Overconfident(MyopicAgent):
    """Takes each signal to be `trust` times as precise as it is, when buying and when updating.

    >>> sim = Simulation(Environment(OrnsteinUhlenbeck()), seed=1)
    >>> group = sim.add(Overconfident(cost=1, trust=4))
    >>> sim.run(until=1).summary[["precision", "variance"]].to_numpy().tolist()
    [[0.25, 0.5]]
    """

    compiled = True
    trust: Positive = 2.0

    def choose_precision(self) -> float:
        target = math.sqrt(self.cost / self.trust)
        return max(1 / target - 1 / self.variance, 0.0) / self.trust

    def update(self, signal: float, precision: float) -> tuple[float, float]:
        return super().update(signal, self.trust * precision)


class Sticky(MyopicAgent):
    """Looks at the news with the chance `attention` at each wake-up, and is otherwise a Bayesian.

    >>> Sticky(cost=1, attention=0.25).attention
    0.25
    """

    compiled = True
    attention: Annotated[float, CHANCE] = 0.5

    def choose_precision(self) -> float:
        return super().choose_precision() if self.random() < self.attention else 0.0


class Diagnostic(MyopicAgent):
    """Believes what a Bayesian would, plus `theta` times the Bayesian's latest revision.

    The excess lasts until its next signal. `persistence` is the share of it that is left by then,
    which is the state's autocorrelation if it buys one at each wake-up.

    >>> sim = Simulation(Environment(OrnsteinUhlenbeck()), seed=1)
    >>> group = sim.add(Diagnostic(cost=0.25, theta=1, persistence=0.6), trace=True)
    >>> first = sim.run(until=1).trace.iloc[0]
    >>> print(round(first["mean"] / first["signal"], 6))  # where a Bayesian's gain is 0.5
    1.0
    """

    compiled = True
    persistence: NonNegative
    theta: NonNegative = 0.5
    excess: float = 0.0

    def update(self, signal: float, precision: float) -> tuple[float, float]:
        forecast = self.mean - self.persistence * self.excess
        variance = 1 / (1 / self.variance + precision)
        revision = variance * precision * (signal - forecast)
        self.excess = self.theta * revision
        return forecast + revision + self.excess, variance


class Bias(NamedTuple):
    """The field by which a kind departs from Bayes's rule, with the range that a fit searches."""

    name: str
    usual: float
    bounds: tuple[float, float]


KINDS: dict[str, type[MyopicAgent]] = {
    "Bayesian": MyopicAgent,
    "overconfident": Overconfident,
    "sticky": Sticky,
    "diagnostic": Diagnostic,
}
BIASES = {
    "overconfident": Bias("trust", 2.0, (1, 100)),
    "sticky": Bias("attention", 0.5, (0.02, 1)),
    "diagnostic": Bias("theta", 0.5, (0, 5)),
}


@dataclass(frozen=True)
class Survey:
    """So many `surveys` of so many `forecasters` of each kind, about an AR(1) state.

    Attributes:
        persistence: The state's autocorrelation from one survey to the next.
        spread: Its standard deviation.
        horizons: How many periods ahead they forecast.

    >>> design = Survey(persistence=0.9, spread=1, forecasters=5, surveys=30, horizons=(3,))
    >>> results = design.simulation(["sticky"], seed=1, cost=0.1, attention=0.5).run()
    >>> len(design.pairs(results.trace).error)
    150
    """

    persistence: float
    spread: float
    forecasters: int
    surveys: int
    horizons: tuple[int, ...]

    def simulation(
        self, kinds: Sequence[str], seed: int | None, cost: float, **biases: float
    ) -> Simulation:
        """A traced group of each of these kinds, all with the same luck."""
        sigma = self.spread * math.sqrt(-2 * math.log(self.persistence))
        state = Environment(OrnsteinUhlenbeck(sigma, self.spread))
        sim = Simulation(state, seed, until=_BURN_IN + self.surveys + max(self.horizons))
        for kind in kinds:
            fields = {"cost": cost}
            if bias := BIASES.get(kind):
                fields[bias.name] = biases[bias.name]
            if KINDS[kind] is Diagnostic:
                fields["persistence"] = self.persistence
            sim.add(KINDS[kind](**fields), self.forecasters, name=kind, trace=True, stream="panel")
        return sim

    def pairs(self, trace: "pd.DataFrame") -> Pairs:
        """The revisions and errors in one group's trace."""
        return Pairs.of_trace(trace, self.persistence, self.horizons, _BURN_IN)
