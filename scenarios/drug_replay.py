"""`beliefsim drug-testing --data`: real trials, replayed in order to a lab."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

import numpy as np
import simpy

from beliefsim.agents import Learner
from beliefsim.agents.ddm import UncertainDifference
from beliefsim.environments import BrownianMotion, Environment, read_table
from beliefsim.simulator import Check, Simulation
from beliefsim.simulator.checks import POSITIVE, counted

from . import Estimate, Findings, Reading, reader_options
from .figures import drug_figures
from .models.drug_drift import Estimates, Variation
from .models.drug_trials import CONFIDENCE, Columns, Trials, read_trials

if TYPE_CHECKING:
    import pandas as pd

Mutation = Annotated[
    float | None,
    "The standard deviation of a year's change in the advantage; 0 is a fixed effect.  "
    "[default: 0.1, or what the data show]",
]
SPEED = Check("from 0 to 1e20", lambda x: 0 <= x <= 1e20)
#: The columns of the summary that are shown.
SUMMARY = ("mutation", "heterogeneity", "p_value", "mean", "sd", "trials_needed", "trials_after")

_WIDE = 100  # the prior's standard deviation, as a multiple of the largest |value| + error
_SIGNIFICANT = 0.05
_CAPTION = (
    "Each trial with its 95 % interval, and the lab's belief after it with a 95 % band. Below, "
    "how far that belief is from no effect; filled dots are where no more trials were needed."
)
_TITLES = {"summary": "The same trials under each model", "evidence": "The belief after each trial"}
_HEADINGS = {
    "mutation": "Yearly drift",
    "heterogeneity": "Spread of trials",
    "p_value": "p-value of drift",
    "value": "Its effect",
    "error": "Its standard error",
    "mean": "Believed effect",
    "sd": "Standard deviation",
    "settled": "Sure enough",
}


@dataclass(frozen=True, eq=False)
class Replay:
    """A lab's reading of the trials.

    Attributes:
        beliefs: The trials, with the `mean` and `sd` after each, and whether that `settled` it.
        stop: The first that did.
    """

    beliefs: "pd.DataFrame"
    log_likelihood: float
    stop: int | None


def analyse(
    *,
    data: Annotated[Path | None, "Real trials to replay, a row each: CSV, TSV or xlsx."] = None,
    time: Annotated[str | None, "The data's column of years or dates."] = None,
    value: Annotated[str | None, "The data's column of estimated effects."] = None,
    error: Annotated[str | None, "The data's column of their standard errors."] = None,
    variance: Annotated[str | None, "Or of their variances."] = None,
    lower: Annotated[str | None, "Or of their intervals' lower ends."] = None,
    upper: Annotated[str | None, "The data's column of the upper ends."] = None,
    coverage: Annotated[float | None, "The level of those intervals.  [default: 0.95]"] = None,
    ratio: Annotated[
        bool | None, "Whether the effects are ratios, to be taken in logs.  [default: by the data]"
    ] = None,
    counts: Annotated[
        str | None, "Or four columns, with commas: treated events and total, control the same."
    ] = None,
    mutation: Mutation = None,
    heterogeneity: Annotated[
        float | None,
        "The standard deviation of the data's trials about the effect, beyond their errors.  "
        "[default: fitted, or 0 with --mutation]",
    ] = None,
    confidence: Annotated[
        float | None, "How sure of the data's sign a lab must be to stop.  [default: 0.999]"
    ] = None,
    trial_cost: Annotated[
        float | None, "In its place, stop optimally: what a median trial costs, in units of effect."
    ] = None,
    **reading: Unpack[Reading],
) -> Findings:
    """The belief after each trial of a file, and when a lab would have stopped testing.

    >>> _ = Path("trials.csv").write_text("year,yi,vi\\n1991,-0.4,0.04\\n1994,-0.2,0.04\\n")
    >>> fixed = analyse(data=Path("trials.csv")).tables["summary"].loc["fixed effect"]
    >>> print(f"{fixed['mean']:.3f} ± {fixed.sd:.3f}")
    -0.300 ± 0.141
    """
    if data is None:
        raise ValueError("There is nothing to replay without data.")
    if confidence is not None and trial_cost is not None:
        raise ValueError("confidence and trial_cost are two rules for stopping. Give one of them.")
    confidence = 0.999 if confidence is None else CONFIDENCE.number("confidence", confidence)
    trial_cost = None if trial_cost is None else POSITIVE.number("trial_cost", trial_cost)
    asked = None
    if mutation is not None or heterogeneity is not None:
        asked = Variation(
            SPEED.number("mutation", mutation or 0),
            SPEED.number("heterogeneity", heterogeneity or 0),
        )
    columns = Columns(time, value, error, variance, lower, upper, coverage, ratio, counts)
    trials = read_trials(read_table(data, **reader_options(data, reading)), columns)

    estimates = Estimates(trials.years, trials.rows.value.to_numpy(), trials.rows.error.to_numpy())
    models = {
        "fixed effect": Variation(),
        "random effects": estimates.best_fit(drift=False),
        "best fit": estimates.best_fit(),
    }
    p_value = estimates.drift_p_value()
    used = asked or models["best fit" if p_value <= _SIGNIFICANT else "random effects"]
    if used not in models.values():
        models["as asked"] = used
    replays = {each: replay(trials, each, confidence, trial_cost) for each in set(models.values())}

    evidence, stop = replays[used].beliefs, replays[used].stop
    rule = "once no more evidence is worth its cost"
    rule = rule if trial_cost else f"once it is {100 * confidence:.10g} % sure of the effect's sign"
    span = " to ".join(dict.fromkeys(map(_when, evidence.time.iloc[[0, -1]])))
    last = evidence.iloc[-1]
    ending = Estimate(last["mean"], last["mean"] - 1.96 * last.sd, last["mean"] + 1.96 * last.sd)
    stopping, *doubts = _about_stopping(evidence, stop, rule)
    answer = [
        stopping,
        *doubts,
        f"After {'its one trial' if len(evidence) == 1 else f'all {len(evidence):,} trials'} it "
        f"puts the effect at {ending.words()}.",
        _about_change(estimates, models, p_value),
    ]
    method = [
        f"{Path(data).name} has {counted(len(evidence), 'trial')}, from {span}. {trials.source}",
        f"The lab reads them in order, and assumes {_named(used)}.",
    ]
    if used != Variation() and asked is None:
        method.append("That is estimated from the whole file, which a real lab would not yet have.")
    method.append("The bracket holds 95 % of its belief.")
    pooled = None if used == Variation() else replays[Variation()].beliefs
    figure = partial(drug_figures.evidence, evidence, pooled, stop, trials.time, trials.effect)
    tables = {"summary": _summary(models, replays, p_value), "evidence": evidence}
    return Findings(answer, {_CAPTION: figure}, tables, ("summary",), method, _TITLES, _HEADINGS)


def _summary(
    models: dict[str, Variation], replays: dict[Variation, Replay], p_value: float
) -> "pd.DataFrame":
    import pandas as pd

    rows = {}
    for name, variation in models.items():
        beliefs, stop = replays[variation].beliefs, replays[variation].stop
        rows[name] = {
            "mutation": variation.mutation,
            "heterogeneity": variation.heterogeneity,
            "log_likelihood": replays[variation].log_likelihood,
            "p_value": p_value if name == "best fit" else math.nan,
            **beliefs[["mean", "sd"]].iloc[-1],
            "trials_needed": math.nan if stop is None else stop + 1,
            "trials_after": 0 if stop is None else len(beliefs) - stop - 1,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("model")


class _Reader(Learner):
    """Reads each trial when it comes out, and notes its belief before and after."""

    trials: list[list[float]]
    cost: float = 1.0

    def run(self) -> Iterator[simpy.Event]:
        self.notes: list[tuple[float, ...]] = []
        for year, value, error in self.trials:
            yield self.sim.clock.timeout(max(year - self.now, 0))
            before = self.mean, self.variance
            self.receive(value, error**-2)
            self.notes.append((*before, self.mean, self.variance))


def replay(
    trials: Trials, variation: Variation, confidence: float, trial_cost: float | None
) -> Replay:
    """Give the trials to a lab that believes in this variation."""
    values, reported = trials.rows.value.to_numpy(), trials.rows.error.to_numpy()
    errors = np.hypot(reported, variation.heterogeneity)
    effect = BrownianMotion(variation.mutation, sigma0=_WIDE * (abs(values) + reported).max())
    sim = Simulation(Environment(effect), seed=0, record_every=None)
    (lab,) = sim.add(_Reader(trials=np.column_stack([trials.years, values, errors]).tolist()))
    sim.clock.run()
    forecast, forecast_variance, mean, variance = np.array(lab.notes).T
    total = forecast_variance + errors**2
    likelihood = -(np.log(2 * math.pi * total) + (values - forecast) ** 2 / total).sum() / 2
    sd = np.sqrt(variance)
    settled = abs(mean) >= _thresholds(sd, errors, confidence, trial_cost)
    beliefs = trials.rows.assign(mean=mean, sd=sd, settled=settled)
    return Replay(beliefs, float(likelihood), int(settled.argmax()) if settled.any() else None)


def _thresholds(
    sds: np.ndarray, errors: np.ndarray, confidence: float, trial_cost: float | None
) -> np.ndarray:
    """How far from 0 a belief with each standard deviation must be, to want no other trial."""
    from scipy.special import ndtri

    if trial_cost is None:
        return ndtri(confidence) * sds
    # A unit of time is a trial of median precision.
    alpha = (2 * np.median(errors**-2)) ** -0.5
    problems = (UncertainDifference(trial_cost, sd / math.sqrt(2), alpha) for sd in sds)
    return np.array([problem.belief_threshold(0) for problem in problems])


def _about_change(estimates: Estimates, models: dict[str, Variation], p_value: float) -> str:
    if not estimates.years[-1]:
        return "No time passes, so no change could show."
    if math.isnan(p_value):
        return "Two trials are too few to tell a change over time from any other difference."
    is_least = p_value == 1 / (1 + estimates.draws)
    test = f"p = {p_value:.2g}{' or less' if is_least else ''}"
    mutation, heterogeneity = models["best fit"].mutation, models["random effects"].heterogeneity
    if p_value <= _SIGNIFICANT and mutation:
        return (
            f"The effect does not keep still ({test}): its change in a year has a standard "
            f"deviation of about {mutation:.2g}."
        )
    if p_value <= _SIGNIFICANT:
        return (
            f"The trials follow time more closely than chance would have it ({test}), but too "
            "slightly, beside their errors, for any mutation to fit better than none."
        )
    differ = (
        f"though trials differ beyond their errors, by a standard deviation of {heterogeneity:.2g}"
        if heterogeneity
        else "and trials differ no more than their errors explain"
    )
    return f"There is no clear sign that the effect changes over time ({test}), {differ}."


def _named(variation: Variation) -> str:
    if variation.mutation:
        own = f" and a heterogeneity of {variation.heterogeneity:.3g}"
        return (
            f"a mutation of {variation.mutation:.3g} a year{own if variation.heterogeneity else ''}"
        )
    if variation.heterogeneity:
        return f"random effects, of standard deviation {variation.heterogeneity:.3g}"
    return "a fixed effect"


def _about_stopping(evidence: "pd.DataFrame", stop: int | None, rule: str) -> list[str]:
    if stop is None:
        return [f"A lab that stops {rule} would never have stopped testing."]
    then, later = evidence.iloc[stop], evidence.iloc[stop + 1 :]
    sentences = [
        f"A lab that stops {rule} would have stopped testing in {_when(then.time)}, after "
        f"{counted(stop + 1, 'trial')}, and {counted(len(later), 'trial')} came after."
    ]
    doubts = later[~later.settled | (later["mean"] * then["mean"] < 0)]
    if len(doubts):
        sentences.append(
            f"Had it read on, it would have been unsure again, or changed its mind, after "
            f"{len(doubts):,} of those, first in {_when(doubts.time.iloc[0])}."
        )
    return sentences


def _when(time: "float | pd.Timestamp") -> str:
    return f"{time:%Y-%m-%d}" if hasattr(time, "year") else f"{time:.10g}"
