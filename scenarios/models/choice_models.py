"""The two models that `beliefsim choice` fits to trials.

Each is searched in terms that the data pin down one by one, whatever the units of time and value,
and is reported in the paper's terms. See docs/scenarios/choice.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from beliefsim.agents.ddm import DDM, UncertainDifference, fit

from ..choice_trials import Trials

#: A model's parameters by name, as in a row of fits.csv.
Parameters = Mapping[str, Any]
Bounds = dict[str, tuple[float, float]]

_PRIOR_VARIANCE = 2.0  # of a difference between two values, when sigma0 is 1


class Model(ABC):
    """An account of choices and times, to which `fit` adds a delay and lapses."""

    name: str

    @abstractmethod
    def bounds(self, trials: Trials) -> Bounds:
        """The terms to search besides `pace`, which is (boundary(0) / alpha)², a time."""

    @abstractmethod
    def parameters(self, *, pace: float, **terms: float) -> dict[str, float]:
        """The parameters that those terms stand for."""

    @abstractmethod
    def boundary(self, parameters: Parameters, t: ArrayLike) -> Any:
        """The boundary at these decision times."""

    @abstractmethod
    def build(self, parameters: Parameters, differences: np.ndarray | None, scored: bool) -> Any:
        """The law of trials with these differences in value, if known. It has `logpdf`."""

    def fit(self, trials: Trials) -> dict[str, Any]:
        """A row of fits.csv."""
        rt, differences = trials.rows.rt.to_numpy(), trials.differences
        typical = float(np.median(rt))
        bounds = self.bounds(trials) | {
            "pace": (typical / 100, typical * 100),
            "delay": (0.0, typical),
            "lapse": (1e-4, 0.5),
        }

        def reported(delay: float, lapse: float, **terms: float) -> dict[str, float]:
            return self.parameters(**terms) | {"delay": delay, "lapse": lapse}

        def build(**terms: float) -> Any:
            return self.build(reported(**terms) | window, differences, trials.scored)

        window = {"lapse_window": float(rt.max())}
        found = fit(build, rt, trials.rows.choice, bounds)
        errors = found.standard_errors_of(reported)
        return {
            "model": self.name,
            "log_likelihood": found.log_likelihood,
            "aic": found.aic,
            **reported(**found.parameters),
            **window,
            **{f"{name}_se": error for name, error in errors.items()},
        }


class Uncertain(Model):
    """The optimal boundary of an agent who does not know how much the choice matters."""

    name = "uncertain-difference"
    #: The range of `shape`, cost·alpha²/sigma0³: from no prior to speak of to a constant boundary.
    VAGUE, FLAT = 1e-6, 30.0

    def bounds(self, trials: Trials) -> Bounds:
        shape = {"shape": (self.VAGUE, self.FLAT)}
        return shape if trials.differences is None else shape | _noise_bounds(trials)

    def parameters(self, *, pace: float, **terms: float) -> dict[str, float]:
        # The shape fixes the boundary up to the units of time and value. One unit of time is worth
        # as much evidence as the prior.
        unit = pace / float(UncertainDifference(terms["shape"]).boundary(0)) ** 2
        alpha = terms.get("alpha", math.sqrt(unit))
        sigma0 = alpha / math.sqrt(unit)
        return {"cost": terms["shape"] * sigma0 / unit, "sigma0": sigma0, "alpha": alpha}

    def boundary(self, parameters: Parameters, t: ArrayLike) -> Any:
        return self._problem(parameters).boundary(t)

    def build(self, parameters: Parameters, differences: np.ndarray | None, scored: bool) -> Any:
        problem = self._problem(parameters)
        if scored and differences is None:
            return _Scored(problem, **_responding(parameters))
        return problem.ddm(differences, **_responding(parameters))

    @staticmethod
    def _problem(parameters: Parameters) -> UncertainDifference:
        return UncertainDifference(parameters["cost"], parameters["sigma0"], parameters["alpha"])


class Constant(Model):
    """A constant boundary. Differences that are not known are normal about ±`drift`."""

    name = "constant-boundary"

    def bounds(self, trials: Trials) -> Bounds:
        spread = {"spread": (0.0, 1.0)} if trials.differences is None else {}
        return spread | _noise_bounds(trials)

    def parameters(self, *, pace: float, **terms: float) -> dict[str, float]:
        found = {"alpha": terms["alpha"], "boundary": terms["alpha"] * math.sqrt(pace)}
        if "spread" in terms:
            found["drift"] = math.sqrt(_PRIOR_VARIANCE * (1 - terms["spread"]))
            found["drift_sd"] = math.sqrt(_PRIOR_VARIANCE * terms["spread"])
        return found

    def boundary(self, parameters: Parameters, t: ArrayLike) -> Any:
        return np.full(np.shape(t), parameters["boundary"])

    def build(self, parameters: Parameters, differences: np.ndarray | None, scored: bool) -> Any:
        drifts: dict[str, Any] = {"drift": differences}
        if differences is None:
            drifts = {name: parameters[name] for name in ("drift", "drift_sd")}
            drifts["flip"] = 0.0 if scored else 0.5
        noise = math.sqrt(2) * parameters["alpha"]
        return DDM(parameters["boundary"], noise=noise, **drifts, **_responding(parameters))


MODELS = {model.name: model for model in (Uncertain(), Constant())}


@dataclass(frozen=True)
class _Scored:
    """An agent with a true prior, whose choice is recorded as 1 if it is the better option."""

    problem: UncertainDifference
    delay: float
    lapse: float
    lapse_window: float

    def logpdf(self, rt: ArrayLike, correct: ArrayLike) -> Any:
        from scipy.special import log_ndtr

        problem, times = self.problem, np.asarray(rt)
        # Whenever it stops, it is right as often as it then believes.
        t = np.maximum(times - self.delay, 0)
        deviation = np.sqrt(2 / (problem.sigma0**-2 + t / problem.alpha**2))
        right = log_ndtr(np.where(correct, 1, -1) * problem.belief_threshold(t) / deviation)
        stops = math.log(2 * (1 - self.lapse)) + problem.ddm(delay=self.delay).logpdf(times, 1)
        guess = math.log(self.lapse / 2 / self.lapse_window)
        return np.logaddexp(stops + right, np.where(times <= self.lapse_window, guess, -np.inf))


def _responding(parameters: Parameters) -> dict[str, Any]:
    return {name: parameters[name] for name in ("delay", "lapse", "lapse_window")}


def _noise_bounds(trials: Trials) -> Bounds:
    """From choices that are all but certain to ones that all but ignore the values."""
    square = _PRIOR_VARIANCE if trials.differences is None else np.mean(trials.differences**2)
    even = math.sqrt((square or 1.0) * trials.rows.rt.median())
    return {"alpha": (even / 30, even * 100)}
