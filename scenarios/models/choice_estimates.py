"""Estimates with their errors and intervals, as rows of tables: by subject, or partly pooled."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from beliefsim.simulator import Fit, FitWarning, maximum_likelihood

from ..choice_trials import Trials
from .choice_models import MODELS, Model, Subject, Values
from .choice_search import Found, Peak, levelled, search

if TYPE_CHECKING:
    import pandas as pd

Row = dict[str, str | float | bool]

# A subject's few guesses and lapses, and the spread of its delays, say little by themselves.
_SHARED = ("variation", "guess", "lapse")
_NORMAL = 1.96  # standard errors to the ends of a 95 % interval
_PRECISION = 0.15  # of an interval's ends, in standard errors


def rows_of(trials: Trials, errors: bool = True) -> list[Row]:
    """A row of fits.csv for each model, fitted to these trials alone."""
    subject, peaks = search(Subject.of(trials))
    if not errors:
        return [_fit_row(MODELS[name], peak, subject) for name, peak in peaks.items()]
    fits = {name: _finished(MODELS[name], peak, subject, trials) for name, peak in peaks.items()}
    if any(fits[name].log_likelihood > peak.height + 0.1 for name, peak in peaks.items()):
        # One model has found higher ground along a ridge, where the others must look too.
        higher = levelled(Found(subject, {name: _peak(fit) for name, fit in fits.items()})).peaks
        for name, peak in higher.items():
            if peak.height > fits[name].log_likelihood + 0.01:
                fits[name] = _finished(MODELS[name], peak, subject, trials)
    rows = []
    for name, fit in fits.items():
        model = MODELS[name]
        parameters = partial(model.parameters, typical=subject.typical)
        intervals = _term_intervals(fit, partial(model.log_density_at, subject))
        rows.append(_fit_row(model, _peak(fit), subject) | _errors(fit, intervals, parameters))
    return rows


def pooled_rows(
    model: Model, trials: Trials, alone: Mapping[str, Found]
) -> tuple[Row, dict[str, Row]]:
    """The row of the population's medians, and of each subject's posterior mode.

    `alone` has the separate fits of those subjects who have enough trials for one.
    """
    whole = Subject.of(trials)
    subjects = {}
    for name, own in trials.groups().items():
        windows = alone[name].subject if name in alone else whole
        # One unit of time makes the terms mean the same for all.
        subjects[name] = replace(
            Subject.of(own),
            typical=whole.typical,
            window=windows.window,
            guess_end=windows.guess_end,
        )
    slowest = max(found.subject.typical for found in alone.values())
    bounds = model.bounds(whole) | {"delay": (0.0, slowest)}
    peaks = [found.peaks[model.name].terms for found in alone.values()]
    start = {name: float(np.median([peak[name] for peak in peaks])) for name in bounds}
    start |= {name: max(start[name], 0.01) for name in _SHARED}
    if model.falls:
        start["fall"] = max(start["fall"], model.moderate_fall / 3)
    start = {name: float(np.clip(value, *bounds[name])) for name, value in start.items()}

    # A row's label is far quicker to read than its group.
    table = trials.rows.reset_index(drop=True)
    owners = [subjects[name] for name in table.group]

    def log_density(rows: "pd.DataFrame", **terms: float) -> np.ndarray:
        return model.log_density_at(owners[rows.index[0]], **terms)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        found = maximum_likelihood(
            log_density, table, bounds, by="group", shared=_SHARED, start=start
        )
    assert found.subjects is not None
    modes = {str(name): terms for name, terms in found.subjects.to_dict("index").items()}
    parameters = partial(model.parameters, typical=whole.typical)
    population: Row = {
        "model": model.name,
        "log_likelihood": found.log_likelihood,
        "aic": found.aic,
        "converged": found.converged,
        **parameters(found.parameters),
        **_errors(found, _population_intervals(found), parameters),
    }
    return population, {name: _row(model, modes[name], own) for name, own in subjects.items()}


def _finished(model: Model, peak: Peak, subject: Subject, trials: Trials) -> Fit:
    """The fit at that peak, or at a higher one nearby."""

    def log_density(_: "pd.DataFrame", **terms: float) -> np.ndarray:
        return model.log_density_at(subject, **terms)

    with warnings.catch_warnings(action="ignore", category=FitWarning):
        return maximum_likelihood(log_density, trials.rows, model.bounds(subject), start=peak.terms)


def _peak(fit: Fit) -> Peak:
    return Peak(fit.parameters, fit.log_likelihood, fit.converged)


def _fit_row(model: Model, peak: Peak, subject: Subject) -> Row:
    aic = 2 * len(peak.terms) - 2 * peak.height
    return _row(model, peak.terms, subject) | {"aic": aic, "converged": peak.converged}


def _row(model: Model, terms: Values, subject: Subject) -> Row:
    parameters = model.parameters(terms, subject.typical)
    return {
        "model": model.name,
        "log_likelihood": float(model.log_density(parameters, subject).sum()),
        **parameters,
        "fastest": subject.window[0],
        "guess_end": subject.guess_end,
        "lapse_window": subject.window[1],
    }


def _term_intervals(found: Fit, log_density: Callable[..., np.ndarray]) -> dict[str, list[float]]:
    """Each term's 95 % interval.

    The delay and the fall are far from normal, and get the likelihood's profile. For all terms that
    would take minutes. So the rest reach 1.96 standard errors, or further if the likelihood allows
    that with the other terms held.
    """
    from scipy.optimize import brentq

    def room(value: float, term: str) -> float:
        height = log_density(**found.parameters | {term: value}).sum()
        return height - found.log_likelihood + _NORMAL**2 / 2

    def end(term: str, sign: int, bound: float) -> float:
        centre, (low, high) = found.parameters[term], found.bounds[term]
        error = found.standard_errors[term]
        move = 0.0 if math.isnan(error) else sign * _NORMAL * error
        # A term that is kept above zero is a scale, and is more nearly normal in its logarithm.
        near = centre * math.exp(min(move / centre, 50)) if low > 0 else centre + move
        near = min(max(near, low), high)
        if room(near, term) <= 0:
            return near
        if room(bound, term) > 0:
            return bound
        return brentq(room, near, bound, (term,), rtol=0.01)

    assert found.profile is not None
    return {
        term: list(found.profile(term, 0.95, _PRECISION))
        if term in ("delay", "fall")
        else [end(term, -1, low), end(term, 1, high)]
        for term, (low, high) in found.bounds.items()
    }


def _population_intervals(found: Fit) -> dict[str, list[float]]:
    """Student's intervals for the medians, on the logit scale. Profiles would take many minutes."""
    from scipy.special import expit, logit, stdtrit

    assert found.subjects is not None
    reach = stdtrit(len(found.subjects) - 1, 0.975) * np.array([-1, 1])
    intervals = {}
    for term, value in found.parameters.items():
        (low, high), error = found.bounds[term], found.standard_errors[term]
        share = (value - low) / (high - low)
        if not math.isfinite(error):
            ends = np.array([low, high])
        elif term in _SHARED:
            ends = np.clip(value + reach * error, low, high)
        else:
            slope = (high - low) * share * (1 - share)
            ends = low + (high - low) * expit(logit(share) + reach * error / slope)
        intervals[term] = ends.tolist()
    return intervals


def _errors(
    found: Fit, intervals: dict[str, list[float]], parameters: Callable[[Values], dict[str, float]]
) -> Row:
    """Each parameter's standard error and 95 % interval, given the terms' `intervals`.

    A parameter of several terms joins theirs by the terms' correlations, each side by itself.
    """
    errors = found.standard_errors_of(lambda **terms: parameters(terms))
    centre = parameters(found.parameters)
    # The cost first rises and then falls with the shape, so the ends alone would miss its range.
    places = np.array([np.linspace(low, high, 13) for low, high in intervals.values()])
    along = [
        [parameters(found.parameters | {term: place}) for place in own]
        for term, own in zip(found.parameters, places, strict=True)
    ]
    directions = np.sign(places - np.array(list(found.parameters.values()))[:, None])
    covariance = np.nan_to_num(found.covariance.to_numpy(), posinf=0)
    deviations = np.sqrt(np.diag(covariance)) + 1e-300
    correlation = covariance / deviations / deviations[:, None]
    # A term whose interval reaches a bound is far from normal, and its correlations would mislead.
    confined = [
        low < intervals[term][0] and intervals[term][1] < high
        for term, (low, high) in found.bounds.items()
    ]
    correlation *= np.outer(confined, confined)
    np.fill_diagonal(correlation, 1)
    row: Row = {}
    for name, value in centre.items():
        values = np.array([[each[name] for each in own] for own in along])
        logarithmic = min(values.min(), value) > 0
        changes = np.log(values / value) if logarithmic else values - value
        row[f"{name}_se"] = errors[name]
        for side, sign in (("low", -1), ("high", 1)):
            # How far each term can take the parameter this way, and whether by rising or falling.
            furthest = np.arange(len(places)), (sign * changes).argmax(axis=1)
            moves = np.maximum(sign * changes[furthest], 0) * directions[furthest]
            reach = sign * np.sqrt(max(moves @ correlation @ moves, 0))
            end = value * np.exp(reach) if logarithmic else value + reach
            signed = name == "start" or values.min() < 0
            row[f"{name}_{side}"] = float(end if signed else max(end, 0))
    return row
