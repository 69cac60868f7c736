"""The three models that `beliefsim choice` fits to trials. They differ in their boundaries.

Each is searched in *terms* that the data pin down one by one, whatever the units of time and value,
and is reported in the paper's *parameters*. See docs/scenarios/choice.md.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from beliefsim.agents.ddm import DDM, UncertainDifference, exponential_boundary

from ..choice_trials import Trials

#: Numbers by name: a model's terms, or its parameters as in a row of fits.csv.
Values = Mapping[str, float]
Bounds = dict[str, tuple[float, float]]

#: All that any model has, in the order of the tables.
PARAMETERS = (
    *("cost", "sigma0", "alpha", "boundary", "decay", "drift", "drift_sd", "flip"),
    *("start", "delay", "delay_range", "guess", "lapse"),
)

_PRIOR_VARIANCE = 2.0  # of a difference between two values, when sigma0 is 1
_FLIPS = ("guess", "lapse")
_LEAST_LAPSE = 1e-4  # so that no trial is impossible


@dataclass(frozen=True, eq=False)
class Subject:
    """One group's trials as arrays, with the windows that all its models share.

    Attributes:
        better: If there are no `differences`: 1 or −1 for the better side, or None if unknown.
        window: The fastest and the slowest response. Lapses come at any time up to its end.
        guess_end: Guesses come from the start of the window until this time.
    """

    rt: np.ndarray
    choice: np.ndarray
    differences: np.ndarray | None
    better: np.ndarray | float | None
    scored: bool
    typical: float
    window: tuple[float, float]
    guess_end: float

    @classmethod
    def of(cls, trials: Trials) -> Self:
        rt, differences = trials.rows.rt.to_numpy(), trials.differences
        better = None
        if differences is None and trials.better.any():
            better = 1.0 if trials.scored else trials.better
        fastest, early, typical, slowest = np.quantile(rt, [0, 0.08, 0.5, 1]).tolist()
        guess_end = max(early, fastest + typical / 20)
        choice, window = trials.rows.choice.to_numpy(), (fastest, slowest)
        return cls(rt, choice, differences, better, trials.scored, typical, window, guess_end)

    @cached_property
    def guess_density(self) -> np.ndarray:
        """Of each trial, if it were a guess."""
        return (self.rt <= self.guess_end) / (2 * (self.guess_end - self.window[0]))


class Model(ABC):
    """An account of choices and times, with all that an experiment adds to a decision."""

    name: str
    #: The range of the term `fall`, which is 0 for a constant boundary, and a moderate value of it.
    falls: tuple[float, float] | None = None
    moderate_fall = 0.0

    def bounds(self, subject: Subject) -> Bounds:
        """The terms to search. `pace` is (boundary(0) / alpha)², a time."""
        typical, differences = subject.typical, subject.differences
        square = _PRIOR_VARIANCE if differences is None else np.mean(differences**2)
        even = math.sqrt((square or 1.0) * typical)
        bounds = {
            "pace": (typical / 20, typical * 100),
            # From choices that are all but certain to ones that all but ignore the values.
            "alpha": (even / 30, even * 100),
            "bias": (0.0 if subject.scored else -0.8, 0.8),
            "delay": (0.0, typical),
            "variation": (0.0, 1.0),
            "guess": (0.0, 0.45),
            "lapse": (0.0, 0.45),
        }
        if self.falls:
            bounds["fall"] = self.falls
        if differences is None:
            bounds["spread"] = (0.0, 1.0)
            if subject.better is None:
                bounds["lean"] = (-1.0, 1.0)
        return bounds

    def parameters(self, terms: Values, typical: float) -> dict[str, float]:
        """The parameters that the terms stand for, where the median time is `typical`."""
        found = self.deciding(terms, typical)
        return found | {
            "start": terms["bias"] * found["alpha"] * math.sqrt(terms["pace"]),
            "delay": terms["delay"],
            # The likelihood depends on the square of a small range, so the term is that square.
            "delay_range": 2 * terms["delay"] * math.sqrt(terms["variation"]),
            "guess": terms["guess"],
            "lapse": terms["lapse"] + _LEAST_LAPSE,
        }

    def deciding(self, terms: Values, typical: float) -> dict[str, float]:
        """The parameters of the evidence and the boundary."""
        found = {"alpha": terms["alpha"], "boundary": terms["alpha"] * math.sqrt(terms["pace"])}
        if "spread" in terms:
            found["drift"] = math.sqrt(_PRIOR_VARIANCE * (1 - terms["spread"]))
            found["drift_sd"] = math.sqrt(_PRIOR_VARIANCE * terms["spread"])
        if "lean" in terms:
            found["flip"] = (1 - terms["lean"]) / 2
        return found

    @abstractmethod
    def boundary(self, parameters: Values) -> float | Callable[[np.ndarray], np.ndarray]:
        """The boundary, as `DDM` takes it."""

    def unknown_drifts(self, parameters: Values, subject: Subject) -> dict[str, Any]:
        """`DDM`'s arguments for drifts that the file does not give: normal about ±`drift`."""
        drift, spread = parameters["drift"], parameters["drift_sd"]
        if subject.better is None:
            return {"drift": drift, "drift_sd": spread, "flip": parameters["flip"]}
        return {"drift": drift * subject.better, "drift_sd": spread}

    def laws(self, parameters: Values, subject: Subject) -> list[DDM]:
        """Equally likely laws of the subject's trials, with coin flips if `parameters` has them.

        There are two if choices are scored, since the favoured side is then the correct one in
        half of the trials.
        """
        options: dict[str, Any] = {"drift": subject.differences}
        if subject.differences is None:
            options = self.unknown_drifts(parameters, subject)
        options |= {name: parameters[name] for name in ("delay", "delay_range")}
        options |= {"noise": math.sqrt(2) * parameters["alpha"], "window": subject.window}
        if "guess" in parameters:
            options |= {name: parameters[name] for name in _FLIPS}
            options["guess_window"] = subject.window[0], subject.guess_end
            options["lapse_window"] = subject.window[1]
        boundary, signs = self.boundary(parameters), (1, -1) if subject.scored else (1,)
        return [DDM(boundary, start=sign * parameters["start"], **options) for sign in signs]

    def log_density_at(self, subject: Subject, /, **terms: float) -> np.ndarray:
        """`log_density` at the parameters that these terms stand for."""
        return self.log_density(self.parameters(terms, subject.typical), subject)

    def log_density(self, parameters: Values, subject: Subject) -> np.ndarray:
        """Of each of the subject's trials, under `laws`.

        The coin flips are mixed in here, since most steps of a search change nothing else.
        """
        guess, lapse, (fastest, slowest) = parameters["guess"], parameters["lapse"], subject.window
        flipped = guess * subject.guess_density + lapse / (2 * slowest)
        flips_kept, deciding = guess + lapse * (1 - fastest / slowest), 1 - guess - lapse
        others = tuple(item for item in parameters.items() if item[0] not in _FLIPS)
        densities = [
            (deciding * density + flipped) / (deciding * kept + flips_kept)
            for density, kept in _decisions(self, others, subject)
        ]
        return np.log(densities[0] if len(densities) == 1 else np.mean(densities, axis=0))


class ConstantBoundary(Model):
    """A boundary that stays where it is."""

    name = "constant-boundary"

    def boundary(self, parameters: Values) -> float:
        return parameters["boundary"]


class Collapsing(Model):
    """A plain decline: boundary·exp(−decay·t). Its `fall` is the decay in a typical time."""

    name = "collapsing"
    falls, moderate_fall = (0.0, 8.0), 0.3

    def deciding(self, terms: Values, typical: float) -> dict[str, float]:
        return super().deciding(terms, typical) | {"decay": terms["fall"] / typical}

    def boundary(self, parameters: Values) -> Callable[[np.ndarray], np.ndarray]:
        height, noise = parameters["boundary"], math.sqrt(2) * parameters["alpha"]
        # This little more leaves a constant boundary constant, and gives it a finite half-life.
        decay = parameters["decay"] + 1e-6 * (noise / height) ** 2
        return exponential_boundary(height, math.log(2) / decay, noise)


class Uncertain(Model):
    """The optimal boundary of an agent who does not know how much the choice matters."""

    name = "uncertain-difference"
    #: The range of shapes, cost·alpha²/sigma0³, up to a constant boundary. Under a vaguer prior the
    #: boundary rises severalfold before it falls, and a start that varies would pass for that.
    VAGUE, FLAT = 1e-3, 30.0
    # A boundary that is nearly constant falls in proportion to 1/shape². The term `fall` follows
    # that at first, and later the logarithm of its logarithm, as the boundary does.
    _BEND = 0.25
    falls, moderate_fall = (0.0, math.log1p(2 * math.log(_BEND / VAGUE))), 0.6

    def bounds(self, subject: Subject) -> Bounds:
        bounds = super().bounds(subject)
        if subject.differences is None:  # the agent's prior is true, and sets the unit of value
            del bounds["alpha"], bounds["spread"]
        return bounds

    def deciding(self, terms: Values, typical: float) -> dict[str, float]:
        shape = (math.expm1(math.expm1(terms["fall"])) / self._BEND**2 + self.FLAT**-2) ** -0.5
        # The shape fixes the boundary up to the units of time and value. One unit of time is worth
        # as much evidence as the prior.
        unit = terms["pace"] / _first_height(shape) ** 2
        alpha = terms.get("alpha", math.sqrt(unit))
        sigma0 = alpha / math.sqrt(unit)
        found = {"cost": shape * sigma0 / unit, "sigma0": sigma0, "alpha": alpha}
        if "lean" in terms:
            found["drift"] = 3 * math.sqrt(_PRIOR_VARIANCE) * terms["lean"]
        return found

    def boundary(self, parameters: Values) -> Callable[[np.ndarray], np.ndarray]:
        cost, sigma0, alpha = parameters["cost"], parameters["sigma0"], parameters["alpha"]
        return UncertainDifference(cost, sigma0, alpha).boundary

    def unknown_drifts(self, parameters: Values, subject: Subject) -> dict[str, Any]:
        spread = math.sqrt(_PRIOR_VARIANCE)
        if subject.better is None:
            return {"drift": parameters["drift"], "drift_sd": spread}
        return {"drift_sd": spread, "drift_sign": subject.better}


MODELS = {model.name: model for model in (Uncertain(), ConstantBoundary(), Collapsing())}


@lru_cache(maxsize=16)
def _decisions(
    model: Model, parameters: tuple[tuple[str, float], ...], subject: Subject
) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each law without coin flips: the trials' densities, and the mass within the window."""
    found = []
    for law in model.laws(dict(parameters), subject):
        kept = law.window_probability()
        found.append((kept * law.pdf(subject.rt, subject.choice), kept))
    return found


@lru_cache(maxsize=8)
def _first_height(shape: float) -> float:
    return float(UncertainDifference(shape).boundary(0))
