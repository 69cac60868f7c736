"""The best terms of each choice model for one subject.

A comparison is fair only if every model's search gets equally far. So each model also climbs from
wherever another has found a better account of delays and guesses.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from beliefsim.simulator.estimation import refine

from .choice_models import MODELS, ConstantBoundary, Model, Subject, Uncertain, Values

_TOLERANCE = 0.003  # in log-likelihood
_VAGUE_FALL = 2.3
_LATEST_GUESSES = 0.35  # the quantile of times by which guesses have ended


class Peak(NamedTuple):
    """A model's best terms so far, and their log-likelihood."""

    terms: dict[str, float]
    height: float
    converged: bool


class Found(NamedTuple):
    """The subject, with its guesses' window settled, and each model's peak by name."""

    subject: Subject
    peaks: dict[str, Peak]


def search(subject: Subject) -> Found:
    """Fit the constant boundary, and then the falling ones from there."""
    constant = MODELS[ConstantBoundary.name]
    first = _climb(constant, subject, _first_guess(constant, subject))
    settled = _with_guess_window(constant, first.terms, subject)
    if settled is not subject:
        subject, first = settled, _climb(constant, settled, first.terms)
    peaks = {constant.name: first}
    for model in MODELS.values():
        if model.falls:
            start = first.terms | {"fall": model.moderate_fall}
            start["pace"] *= 1.25  # a falling boundary begins higher
            peaks[model.name] = _climb(model, subject, start)
    # Under a vague prior the optimal boundary rises before it falls, which makes a peak of its own.
    vague = first.terms | {"fall": _VAGUE_FALL, "pace": first.terms["pace"] / 2}
    again = _climb(MODELS[Uncertain.name], subject, vague)
    peaks[Uncertain.name] = max(peaks[Uncertain.name], again, key=_height)
    return levelled(Found(subject, peaks))


def levelled(found: Found) -> Found:
    """Let each model climb from where the best one is, and from the constant boundary."""
    subject, peaks, constant = found.subject, dict(found.peaks), MODELS[ConstantBoundary.name]
    leader = max(peaks, key=lambda name: peaks[name].height)
    for name, model in MODELS.items():
        for source in dict.fromkeys((leader, constant.name)):
            if _worth_trying(peaks[name], peaks[source], subject):
                start = _borrowed(peaks[name], peaks[source], nested=source == constant.name)
                peaks[name] = max(peaks[name], _climb(model, subject, start), key=_height)
    return Found(subject, {name: peaks[name] for name in MODELS})


def _height(peak: Peak) -> float:
    return peak.height


def _climb(model: Model, subject: Subject, start: Values) -> Peak:
    bounds = model.bounds(subject)
    inside = {name: min(max(start[name], low), high) for name, (low, high) in bounds.items()}
    if subject.scored:  # the bias then counts in both directions, so it has no slope at zero
        inside["bias"] = max(inside["bias"], 0.1)
    # At a chance of zero, one outlier would make the slopes, and so the first steps, far too short.
    inside |= {name: max(inside[name], 0.01) for name in ("guess", "lapse")}
    top = refine(partial(model.log_density_at, subject), bounds, inside, _TOLERANCE)
    return Peak(top.parameters, top.height, top.converged)


def _first_guess(model: Model, subject: Subject) -> Values:
    """The likeliest of a few delays and noises, each with the pace that suits the mean time."""
    early, mean = float(np.quantile(subject.rt, 0.2)), float(subject.rt.mean())
    even = 30 * model.bounds(subject)["alpha"][0]
    usual = {"bias": 0.0, "variation": 0.05, "guess": 0.02, "lapse": 0.02}
    if subject.differences is None:
        usual["spread"] = 0.3
        if subject.better is None:
            usual["lean"] = float(2 * subject.choice.mean() - 1) * 0.9
    guesses = [
        usual | {"delay": share * early, "alpha": alpha, "pace": slack * (mean - share * early)}
        for share in (0.4, 0.6, 0.8)
        for alpha, slack in (
            (2 * even, 2.2),
            (0.7 * even, 3.0),
            (0.35 * even, 4.5),
            (0.2 * even, 8),
        )
    ]
    return max(guesses, key=lambda terms: model.log_density_at(subject, **terms).sum())


def _with_guess_window(model: Model, terms: Values, subject: Subject) -> Subject:
    """The subject with the end of guesses that is likeliest, given the rest of a fit."""
    parameters = model.parameters(terms, subject.typical) | {"guess": 0.0}
    others = np.exp(model.log_density(parameters, subject))
    fastest = subject.window[0]
    ends = np.quantile(subject.rt, np.linspace(0, _LATEST_GUESSES, 71), method="higher")
    ends = np.append(subject.guess_end, np.maximum(ends, fastest + subject.typical / 20))
    shares = np.geomspace(0.005, 0.45, 16)[:, None]
    order = np.argsort(subject.rt)
    counts = np.searchsorted(subject.rt[order], ends, "right")
    gains = []
    for end, count in zip(ends, counts, strict=True):
        ratios = 1 / (2 * (end - fastest) * others[order[:count]])
        within = np.log(1 - shares + shares * ratios).sum(axis=1)
        gains.append(np.max(within + (len(order) - count) * np.log1p(-shares[:, 0])))
    best = int(np.argmax(gains))
    return replace(subject, guess_end=float(ends[best])) if gains[best] > gains[0] + 1 else subject


def _worth_trying(own: Peak, other: Peak, subject: Subject) -> bool:
    """Whether `other` is higher, and either is a special case of this model or is elsewhere."""
    if other.height < own.height + 0.02:
        return False
    mine, theirs = own.terms, other.terms
    if theirs.keys() < mine.keys():
        return True
    moved = abs(mine["delay"] - theirs["delay"]) / subject.typical
    spread = abs(math.sqrt(mine["variation"]) - math.sqrt(theirs["variation"]))
    return moved > 0.05 or spread > 0.2


def _borrowed(own: Peak, other: Peak, nested: bool) -> dict[str, float]:
    """A start with the other's terms: all of them if it is a special case, or else its delays."""
    if nested and other.terms.keys() < own.terms.keys():
        return other.terms | {"fall": 0.0}
    shared = ("bias", "delay", "variation", "guess", "lapse")
    return own.terms | {name: other.terms[name] for name in shared}
