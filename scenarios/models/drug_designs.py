"""Labs that test drug candidates, one class for each design of trial."""

import math
from collections.abc import Generator
from functools import cached_property
from typing import Any

import numpy as np
import simpy

from beliefsim.agents import Learner
from beliefsim.agents.ddm import (
    CertainDifference,
    Decision,
    Looks,
    UncertainDifference,
    best_fixed_time,
    decide,
)
from beliefsim.simulator import Positive

MEASURES = ("net_benefit", "patients", "wrong_adoptions", "wrong_rejections", "waiting_time")
#: A study's column for the net benefit less the sequential design's, in units of a patient's cost.
WORTH = "net_above_sequential"

_NO_TRIAL = Decision(choice=0, rt=0.0, signal=math.nan, precision=0.0)
_LOOKS, _CRITICAL = 5, 2.040
_DRIFT = 2.84  # the mean of the last z-score at which those looks have 80 % power


class Lab(Learner):
    """Adopts or rejects each candidate, after a trial at one of the `sites` if it wants one.

    Its `cost` is per patient. A patient's outcome has standard deviation 1, and half of the
    patients get the candidate. A design is a subclass that writes `plan`, and may write `adopts`.

    >>> class Hasty(Lab):
    ...     def plan(self, mean, variance):
    ...         return Looks([10 / self.recruitment])
    >>> from beliefsim.environments import Constant, Environment
    >>> from beliefsim.simulator import Simulation
    >>> sim = Simulation(Environment(Constant()), seed=1)
    >>> sites = simpy.Resource(sim.clock)
    >>> labs = sim.add(Hasty(cost=1e-4, sites=sites, recruitment=100, effect=0.2))
    >>> round(float(sim.run(3).summary.patients.iloc[0]))
    10
    """

    sites: simpy.Resource
    recruitment: Positive  # patients a year, at a site
    effect: Positive  # the advantage that a trial judged alone is planned for
    pending: int = 0  # candidates that have arrived, and are not yet judged

    measures = (*MEASURES, "trials")
    net_benefit = patients = wrong_adoptions = wrong_rejections = waiting_time = trials = 0.0

    def plan(
        self, mean: float, variance: float
    ) -> UncertainDifference | CertainDifference | Looks | None:
        """The rule by which to stop a trial, given the lab's belief; or `None` for no trial."""
        raise NotImplementedError

    def belief(self) -> tuple[float, float]:
        """The mean and variance of the advantage, as the design sees it now."""
        return self.mean, self.variance

    def adopts(self, mean: float, variance: float, trial: Decision) -> bool:
        """Whether to adopt, given the belief before the trial. By default, if that pays."""
        return mean + (variance * trial.signal * trial.precision if trial.precision else 0) > 0

    @property
    def alpha(self) -> float:
        """The noise of each arm's evidence, in a year of a trial."""
        return math.sqrt(2 / self.recruitment)

    @property
    def yearly_cost(self) -> float:
        return self.cost * self.recruitment

    @cached_property
    def desk(self) -> simpy.Resource:
        """The lab takes its candidates one at a time."""
        return simpy.Resource(self.sim.clock)

    def run(self) -> None:
        self.pending += 1
        self.sim.clock.process(self.judge(arrived=self.now))

    def judge(self, arrived: float) -> Generator[simpy.Event, Any, None]:
        with self.desk.request() as turn:
            yield turn
            begun, belief, trial = self.now, self.belief(), _NO_TRIAL
            if rule := self.plan(*belief):
                with self.sites.request() as site:
                    yield site
                    if self.now > begun:  # the pathogen has moved on
                        begun, belief = self.now, self.belief()
                        rule = self.plan(*belief)
                    if rule:
                        trial = yield decide(self, self.group.state(), rule, self.alpha)
                self.receive(trial.signal, trial.precision, at=begun)
            advantage, adopted = self.group.state(begun), self.adopts(*belief, trial)
            self.trials, self.patients = trial.rt > 0, trial.rt * self.recruitment
            self.net_benefit = adopted * advantage - self.cost * self.patients
            self.wrong_adoptions = adopted and advantage <= 0
            self.wrong_rejections = not adopted and advantage > 0
            self.waiting_time, self.pending = begun - arrived, self.pending - 1
            self.record()

    def price(self, precision: float) -> float:
        return self.cost * self.patients

    def action_loss(self, state: float) -> float:
        return -self.net_benefit - self.cost * self.patients


class Sequential(Lab):
    """Stops optimally for the candidate at hand."""

    def plan(self, mean: float, variance: float) -> UncertainDifference | None:
        problem = UncertainDifference(self.yearly_cost, math.sqrt(variance / 2), self.alpha, mean)
        # A trial ends on the boundary, where rounding alone must not start another.
        return problem if abs(problem.start) < problem.boundary(0) * (1 - 1e-7) else None


class Forgetful(Sequential):
    """The same, as if it had never run a trial."""

    def belief(self) -> tuple[float, float]:
        prior = self.group.prior
        return float(prior.mean(self.now)), float(prior.covariance(self.now, self.now))


class Fixed(Lab):
    """Fixes the number of patients in advance, at the best for its forecast."""

    def plan(self, mean: float, variance: float) -> Looks | None:
        time = best_fixed_time(self.yearly_cost, math.sqrt(variance / 2), self.alpha, mean)
        return Looks([time]) if time else None


class Wald(Lab):
    """Stops as would be optimal if the advantage were plus or minus `effect`, at even odds."""

    def plan(self, mean: float, variance: float) -> CertainDifference:
        return self.test

    @cached_property
    def test(self) -> CertainDifference:
        return CertainDifference(self.yearly_cost, self.effect, self.alpha)

    def adopts(self, mean: float, variance: float, trial: Decision) -> bool:
        return trial.choice == 1


class OBrienFleming(Lab):
    """Looks five times, and adopts only what is significantly better, at 5 % two-sided."""

    def plan(self, mean: float, variance: float) -> Looks:
        return self.looks

    @cached_property
    def looks(self) -> Looks:
        """Critical z-scores of 2.040·√(5/k) are one threshold on the evidence, at every look."""
        last = 2 * (_DRIFT * self.alpha / self.effect) ** 2
        times = last * np.arange(1, _LOOKS + 1) / _LOOKS
        return Looks(times, _CRITICAL * self.alpha * math.sqrt(2 * last))

    def adopts(self, mean: float, variance: float, trial: Decision) -> bool:
        return trial.signal * trial.rt >= self.looks.thresholds[0]


DESIGNS: dict[str, type[Lab]] = {
    "sequential": Sequential,
    "forgetful": Forgetful,
    "fixed": Fixed,
    "wald": Wald,
    "obrien-fleming": OBrienFleming,
}
