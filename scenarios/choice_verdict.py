"""What the fits to a file of choices show, in sentences."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from beliefsim.agents.ddm import speed_accuracy

from .choice_trials import Trials
from .models.choice_checks import Misfit
from .models.choice_models import Collapsing, ConstantBoundary, Uncertain

if TYPE_CHECKING:
    import pandas as pd

#: A smaller difference in AIC says little. Constant boundaries reach it in under 1 file of 20.
CLEAR = 5.0

PATTERNS = {
    "complementarity": "slower choices are less accurate",
    "tradeoff": "slower choices are more accurate",
    "independence": "accuracy shows no trend with time",
}


def answer(
    trials: Trials, summary: "pd.DataFrame", misfit: Misfit | None, pooled: bool
) -> list[str]:
    """Whether the boundary falls, whether any model fits, and what would tell more."""
    optimal, plain = summary.aic_gain.sum(), summary.collapsing_gain.sum()
    # Without values, the optimal model also differs in its drifts, and may gain by that alone.
    falls = (plain if trials.differences is None else max(optimal, plain)) > CLEAR
    sentences = [_verdict(optimal, plain, falls), _adequacy(best_model(summary), misfit)]
    if not len(judged := trials.judged()):
        advice = (
            "Times alone say little about a boundary's shape: if you can, give the values as "
            "--left and --right, or whether each choice was right as --correct."
        )
        return [*sentences, advice]
    pattern = speed_accuracy(judged.rt, judged.correct)
    sentences.append(
        f"The better option is chosen {100 * judged.correct.mean():.0f} % of the time, and "
        f"{PATTERNS[pattern.verdict]} ({_p(pattern.p_value)})."
    )
    if not falls and trials.by is None:
        sentences.append("Mixing people of different speeds can hide a fall: --by parts them.")
    elif not falls and not pooled and len(summary) > 2:
        sentences.append("Separate fits can miss a slight fall that all share: --pool tests that.")
    return sentences


def _verdict(optimal: float, plain: float, falls: bool) -> str:
    gains = (
        f"in AIC, the optimal fall does {_gains(optimal)} than a constant boundary, and a plain "
        f"decline {_gains(plain)}"
    )
    if not falls:
        doubt = "" if max(optimal, plain) <= 0 else f", and chance can give up to {CLEAR:g}"
        if optimal > CLEAR:
            doubt = ", and without values the first may gain by its other drifts alone"
        return f"There is no clear sign that the stopping boundary falls: {gains}{doubt}."
    how = "though the data cannot tell whether optimally"
    if optimal > plain + CLEAR:
        how = "more like the optimal one than like a plain decline"
    elif plain > optimal + CLEAR:
        how = "but not as the optimal one does"
    return f"The stopping boundary falls as a choice drags on, {how}: {gains}."


def _adequacy(best: str, misfit: Misfit | None) -> str:
    if misfit is None:
        return f"There are too few trials to check whether the best model, {best}, fits at all."
    miss = f"the quantiles of time by about {misfit.miss:.2g} seconds"
    if misfit.p_value < 0.01:
        return (
            f"That compares wrong models, since even the best, {best}, does not fit "
            f"({_p(misfit.p_value)}): it misses {miss}."
        )
    return (
        f"The best model, {best}, shows no clear misfit ({_p(misfit.p_value)}), and misses {miss}."
    )


def method(file: str, trials: Trials, fits: "pd.DataFrame", pooled: bool) -> Iterator[str]:
    """How the file was read and fitted, and reasons to doubt the parameters."""
    side = "the better option" if trials.scored else "the upper boundary"
    yield (
        f"{file} has {len(trials.rows):,} trials, with a median time of "
        f"{trials.rows.rt.median():.3g} seconds. The choice {trials.upper!r} is taken to be {side}."
    )
    if trials.differences is None:
        yield "With no values given, the drifts are unknown, and sigma0 is fixed at 1."
    else:
        yield "Each trial's drift is its difference in value."
    how = "to all trials as one"
    if trials.by is not None:
        how = f"for each {trials.by}, " + ("partly pooled" if pooled else "and their AICs summed")
    yield (
        f"Three boundaries are fitted {how}: the optimal fall ({Uncertain.name}), a plain decline "
        f"({Collapsing.name}) and a constant one."
    )
    if len(trials.judged()):
        yield "The trend of accuracy with time is over all trials, taken as independent."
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


def best_model(summary: "pd.DataFrame") -> str:
    """The model with the lowest AIC in all."""
    gains = {Uncertain.name: summary.aic_gain.sum(), Collapsing.name: summary.collapsing_gain.sum()}
    best = max(gains, key=gains.__getitem__)
    return best if gains[best] > 0 else ConstantBoundary.name


def _gains(gain: float) -> str:
    return f"{abs(gain):,.{int(abs(gain) < 10)}f} {'better' if gain > 0 else 'worse'}"


def _p(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.2g}"
