"""Fits a state to a panel's outcomes, and then each kind of forecaster to its moments."""

import math
import warnings
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.environments import OrnsteinUhlenbeck, calibrate
from beliefsim.simulator import Fit, FitWarning, Results, match_moments, progress_bar

from .forecast_moments import freedom, long_run_covariance
from .forecast_panels import Panel
from .forecasters import BIASES, KINDS, Survey

if TYPE_CHECKING:
    import pandas as pd

_REPLICATIONS, _ROUGH_REPLICATIONS = 20, 4
_MOST_FORECASTERS, _MOST_FORECASTS = 100, 50_000  # in one simulated panel
_NUDGE = 1e-3


def survey_like(panel: Panel) -> Survey:
    """A simulated survey of the panel's size, so that its moments have the same small biases."""
    try:
        state = calibrate("ou", panel.outcomes, noise=False).process
    except ValueError as error:
        raise ValueError(f"No state can be fitted to the outcomes. {error}") from None
    assert isinstance(state, OrnsteinUhlenbeck)
    persistence = math.exp(-0.5 * (state.sigma / state.sigma0) ** 2)
    forecasters = min(panel.usual_size, _MOST_FORECASTERS)
    horizons = tuple(panel.pairs.horizons)
    surveys = min(panel.surveys, max(100, _MOST_FORECASTS // (forecasters * len(horizons))))
    return Survey(max(persistence, 1e-9), state.sigma0, forecasters, surveys, horizons)


def fit_kinds(panel: Panel, design: Survey) -> dict[str, Fit]:
    """Each kind's fit. The seeds are fixed, so a file has one answer."""
    fits = {}
    with progress_bar(len(KINDS), unit="kind") as bar:
        for kind in KINDS:
            fits[kind] = fit_kind(kind, panel, design)
            bar.update()
    # Each kind includes the Bayesians, so it cannot be rejected where they are not.
    least = fits["Bayesian"].p_value
    return {kind: replace(fit, p_value=max(fit.p_value, least)) for kind, fit in fits.items()}


def fit_kind(kind: str, panel: Panel, design: Survey) -> Fit:
    """A rough fit shows how far the state's own error moves the moments; the second counts that."""
    # From buying nearly all of a period's news to nearly none. At spread⁴ nobody would buy any.
    news = design.spread**2 * (1 - design.persistence**2)
    costs = 1e-4 * news**2, min(1e4 * news**2, 0.9 * design.spread**4)
    bounds, start = {"cost": costs}, {"cost": min(news**2, costs[1] / 2)}
    if bias := BIASES.get(kind):
        bounds[bias.name], start[bias.name] = bias.bounds, bias.usual
    build, moments = partial(design.simulation, [kind]), partial(_moments, design)
    match = partial(match_moments, build, moments, panel.pairs.moments(), bounds, seed=1)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        covariance = panel.pairs.covariance()
        rough = match(covariance=covariance, start=start, replications=_ROUGH_REPLICATIONS)
        covariance = _with_state(panel, design, _sensitivity(kind, design, rough.parameters))
        return match(covariance=covariance, start=rough.parameters, replications=_REPLICATIONS)


def _moments(design: Survey, results: Results) -> dict[str, float]:
    return design.pairs(results.trace).moments()


def _sensitivity(kind: str, design: Survey, parameters: dict[str, float]) -> np.ndarray:
    """The moments' slopes in the logs of the state's rate of reversion and of its shocks."""

    def mean_moments(other: Survey) -> np.ndarray:
        sims = [other.simulation([kind], seed, **parameters) for seed in range(_REPLICATIONS)]
        return np.mean([list(_moments(other, sim.run()).values()) for sim in sims], axis=0)

    factor = math.exp(_NUDGE)
    faster = replace(
        design, persistence=design.persistence**factor, spread=design.spread / math.sqrt(factor)
    )
    wider = replace(design, spread=design.spread * factor)
    return (np.array([mean_moments(faster), mean_moments(wider)]) - mean_moments(design)) / _NUDGE


def _with_state(panel: Panel, design: Survey, sensitivity: np.ndarray) -> np.ndarray:
    """The covariance of the data's moments less the model's, whose state the same data gave."""
    of_surveys = panel.pairs.influences()
    of_outcomes = _state_influences(panel.outcomes, design) @ sensitivity
    # An outcome goes with the survey that forecast it.
    periods = np.round(panel.outcomes.index[1:]).to_numpy(int) - min(design.horizons)
    first = min(periods[0], 0)
    influences = np.zeros((max(periods[-1] + 1, len(of_surveys)) - first, of_surveys.shape[1]))
    influences[np.arange(len(of_surveys)) - first] = of_surveys
    np.subtract.at(influences, periods - first, of_outcomes)
    horizon = max(design.horizons)
    return long_run_covariance(influences, horizon) * _widening(freedom(len(influences), horizon))


def _widening(degrees: float) -> float:
    """Hotelling's 5 % point over χ²'s, for two extra moments: the covariance is itself unsure."""
    from scipy.special import chdtri, fdtri

    return 2 * degrees / (degrees - 1) * fdtri(2, degrees - 1, 0.95) / chdtri(2, 0.05)


def _state_influences(outcomes: "pd.Series", design: Survey) -> np.ndarray:
    """Each later outcome's part in the errors of those two logs: its score over the information."""
    values = outcomes.to_numpy() - outcomes.mean()
    decays = -math.log(design.persistence) * np.diff(outcomes.index)
    kept, renewed = np.exp(-decays), -np.expm1(-2 * decays)
    deviations = design.spread * np.sqrt(renewed)
    surprises = (values[1:] - kept * values[:-1]) / deviations

    # The slopes of each outcome's mean, in deviations, and of the log of its deviation.
    of_mean = np.column_stack([-decays * kept * values[:-1] / deviations, np.zeros(len(kept))])
    of_deviation = np.column_stack([decays * kept**2 / renewed - 0.5, np.ones(len(kept))])
    scores = of_mean * surprises[:, None] + of_deviation * (surprises**2 - 1)[:, None]
    information = of_mean.T @ of_mean + 2 * of_deviation.T @ of_deviation
    return np.linalg.solve(information, (scores - scores.mean(axis=0)).T).T
