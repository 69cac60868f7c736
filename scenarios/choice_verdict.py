"""What the fits to a file of choices show, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from .choice_trials import Trials
from .models.choice_checks import Misfit
from .models.choice_models import PARAMETERS, Collapsing, ConstantBoundary, Uncertain

if TYPE_CHECKING:
    import pandas as pd

#: A smaller difference in AIC says little. Constant boundaries reach it in under 1 file of 20.
CLEAR = 5.0

PATTERNS = {
    "complementarity": "slower choices are less accurate",
    "tradeoff": "slower choices are more accurate",
    "independence": "accuracy shows no trend with time",
}


def opening(file: str, trials: Trials) -> str:
    side = "the better option" if trials.scored else "the upper boundary"
    drift = "Each trial's drift is its difference in value."
    if trials.differences is None:
        drift = "With no values given, the drifts are unknown, and sigma0 is fixed at 1."
    return (
        f"{file} has {len(trials.rows):,} trials, with a median time of "
        f"{trials.rows.rt.median():.3g} seconds. The choice {trials.upper!r} is taken to be "
        f"{side}. {drift}"
    )


def comparison(trials: Trials, summary: "pd.DataFrame", pooled: bool) -> Iterator[str]:
    """Whether the boundary falls, and if so whether optimally."""
    optimal, plain = summary.aic_gain.sum(), summary.collapsing_gain.sum()
    how = "With all trials pooled"
    if trials.by is not None:
        how = f"With a fit for each {trials.by}" + (", partly pooled" if pooled else ", summed")
    yield (
        f"{how}, the {Uncertain.name} model {_gains(optimal)} in AIC against a constant boundary, "
        f"and the {Collapsing.name} model {_gains(plain)}."
    )
    # Without values, the optimal model also differs in its drifts, and may gain by that alone.
    evidence = plain if trials.differences is None else max(optimal, plain)
    if evidence <= CLEAR < optimal:
        yield (
            "That is no evidence against a constant boundary: without values, the "
            f"{Uncertain.name} model also assumes other drifts, and may gain by those alone."
        )
    elif evidence <= CLEAR:
        yield f"That is no evidence against a constant boundary: it takes a gain above {CLEAR:g}."
    elif optimal > plain + CLEAR:
        yield "So the boundary falls, and the optimal fall fits better than a plain decline."
    elif plain > optimal + CLEAR:
        yield "So the boundary falls, but a plain decline fits better than the optimal fall."
    else:
        yield "So the boundary falls. The data do not tell the optimal fall from a plain decline."
    if len(summary) > 1:
        wins = ", ".join(f"{name} in {n}" for name, n in summary.best.value_counts().items())
        yield f"Of the {len(summary)} fits, the best model is {wins}."
    if trials.by is None and evidence <= CLEAR:
        yield "Pooling people of different speeds can hide a boundary's shape: --by parts them."


def adequacy(best: str, misfit: Misfit | None) -> str:
    if misfit is None:
        return f"There are too few trials to check whether the best model, {best}, fits at all."
    miss = f"its quantiles of time, by condition, miss by {misfit.miss:.2g} seconds on average"
    if misfit.p_value < 0.01:
        return (
            f"Even the best model, {best}, does not fit (p = {misfit.p_value:.2g}): {miss}. "
            "So the comparison is between wrong models."
        )
    return f"The best model, {best}, shows no clear misfit (p = {misfit.p_value:.2g}): {miss}."


def estimates(trials: Trials, fits: "pd.DataFrame", pooled: bool) -> Iterator[str]:
    """Each model's parameters, and reasons to doubt them."""
    for name, rows in fits.groupby("model", sort=False):
        medians = rows.filter(PARAMETERS).dropna(axis=1).median().round(12)
        listed = ", ".join(f"{key} {value:.3g}" for key, value in medians.items())
        which = "these medians: " if pooled or len(rows) > 1 else ""
        yield f"The {name} model has {which}{listed}."
    own = fits[fits.model == Uncertain.name]
    shapes = own.cost * own.alpha**2 / own.sigma0**3
    for limit, reached in (
        ("optimal boundary is all but constant", shapes > Uncertain.FLAT / 3),
        ("prior is as vague as the search allows", shapes < Uncertain.VAGUE * 1.5),
    ):
        if reached.any():
            where = f"In {reached.sum()} of the fits the" if len(own) > 1 else "The"
            yield f"{where} {limit}, and so the data do not pin down each parameter by itself."
    if not fits.converged.all():
        yield f"{(~fits.converged).sum()} of the searches did not converge: see `converged`."
    if trials.judged().empty:
        yield (
            "This rests on the times alone, which say little about a boundary's shape. If you can, "
            "give the values as --left and --right, or whether each choice was right as --correct."
        )


def best_model(summary: "pd.DataFrame") -> str:
    """The model with the lowest AIC in all."""
    gains = {Uncertain.name: summary.aic_gain.sum(), Collapsing.name: summary.collapsing_gain.sum()}
    best = max(gains, key=gains.__getitem__)
    return best if gains[best] > 0 else ConstantBoundary.name


def _gains(gain: float) -> str:
    return f"{'gains' if gain > 0 else 'loses'} {abs(gain):,.1f}"
