"""`beliefsim choice --data`: which boundary explains a file of choices?"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from beliefsim.agents.ddm import speed_accuracy
from beliefsim.simulator.kernels import available_threads

from .choice_trials import (
    ChoiceColumn,
    CorrectColumn,
    DifferenceColumn,
    LeftColumn,
    RightColumn,
    RtColumn,
    TimeUnit,
    Trials,
    UpperCode,
    read_trials,
)
from .figures import choice_fit_figures
from .framework.scenario import DecimalMark, Findings, Sheet
from .models.choice_models import MODELS, Constant, Model, Uncertain

if TYPE_CHECKING:
    import pandas as pd

PATTERNS = {
    "complementarity": "slower choices are less accurate",
    "tradeoff": "slower choices are more accurate",
    "independence": "accuracy shows no trend with time",
}

_PARAMETERS = ("cost", "sigma0", "alpha", "boundary", "drift", "drift_sd", "delay", "lapse")
_CLEAR = 4.0  # a smaller difference in AIC says little
_WORTH_WORKERS = 6  # groups


def analyse(
    data: Annotated[Path | None, "Trials to fit, in place of a simulation: CSV or xlsx."] = None,
    rt: RtColumn = None,
    choice: ChoiceColumn = None,
    correct: CorrectColumn = None,
    left: LeftColumn = None,
    right: RightColumn = None,
    difference: DifferenceColumn = None,
    by: Annotated[str | None, "Fit each value of this column apart, such as subject."] = None,
    upper: UpperCode = None,
    scored: Annotated[
        bool | None, "Whether choices are correct or wrong, not sides.  [default: by their name]"
    ] = None,
    unit: TimeUnit = None,
    decimal: DecimalMark = None,
    sheet: Sheet = None,
) -> Findings:
    """Fit both models to the trials in `data`, and say which does better."""
    if data is None:
        raise ValueError("There is nothing to fit without data.")
    columns = {"rt": rt, "choice": choice, "left": left, "right": right, "difference": difference}
    reading: dict[str, Any] = {"upper": upper, "unit": unit, "decimal": decimal, "sheet": sheet}
    trials = read_trials(data, by=by, correct=correct, scored=scored, **columns, **reading)
    fits = fit_trials(trials)
    summary = _summary(trials, fits)
    answer = [_opening(Path(data).name, trials), *_comparison(trials, fits, summary)]
    tables = {"summary": summary, "fits": fits.drop(columns="group")}
    if trials.by is not None:
        name = "group" if trials.by.casefold() in fits else trials.by
        tables["fits"] = fits.rename(columns={"group": name})
    if len(judged := trials.judged()):
        pattern = speed_accuracy(judged.rt, judged.correct)
        tables["speed_accuracy"] = pattern.table
        answer.append(
            f"The better option is chosen in {judged.correct.mean():.1%} of the trials that have "
            f"one, and {PATTERNS[pattern.verdict]}: {pattern.verdict} (p = {pattern.p_value:.2g}, "
            "with all trials pooled and taken as independent)."
        )
    figures = choice_fit_figures.figures(trials, fits)
    return Findings(answer, figures, tables, printed=("summary",))


def fit_trials(trials: Trials) -> "pd.DataFrame":
    """A row for each group and model: its likelihood, AIC, parameters and standard errors."""
    import pandas as pd
    from tqdm import tqdm

    groups = trials.groups()
    names = [name for name in groups for _ in MODELS]
    rows = _fitted([*MODELS.values()] * len(groups), [groups[name] for name in names])
    bar = partial(tqdm, total=len(names), unit="fit", delay=1, leave=False, disable=None)
    fits = pd.DataFrame(list(bar(rows))).assign(group=names)
    found = [name for name in _PARAMETERS if name in fits]
    errors = [f"{name}_se" for name in found]
    return fits[["group", "model", "log_likelihood", "aic", *found, "lapse_window", *errors]]


def _fitted(models: list[Model], groups: list[Trials]) -> Iterator[dict[str, Any]]:
    if available_threads() == 1 or len(groups) < _WORTH_WORKERS * len(MODELS):
        yield from map(Model.fit, models, groups)
        return
    from loky import ProcessPoolExecutor

    # Each worker has one core, so its linear algebra must not spread to the others.
    single = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    pool = ProcessPoolExecutor(min(available_threads(), len(groups)), env=single)
    try:
        # `map` would cancel its futures on Ctrl-C, over which loky's shutdown stumbles.
        futures = [pool.submit(Model.fit, *job) for job in zip(models, groups, strict=True)]
        yield from (future.result() for future in futures)
    finally:
        pool.shutdown(kill_workers=True)


def _summary(trials: Trials, fits: "pd.DataFrame") -> "pd.DataFrame":
    """A row for each group. `aic_gain` is positive where the uncertain-difference model wins."""
    import pandas as pd

    aic = fits.pivot(index="group", columns="model", values="aic")
    rows = []
    for name, group in trials.groups().items():
        row = {"group": name, "trials": len(group.rows), "rt": group.rows.rt.mean()}
        if len(judged := group.judged()):
            pattern = speed_accuracy(judged.rt, judged.correct)
            row["accuracy"] = judged.correct.mean()
            row |= {"verdict": pattern.verdict, "p_value": pattern.p_value}
        gain = aic.loc[name, Constant.name] - aic.loc[name, Uncertain.name]
        rows.append(row | {"best": aic.loc[name].idxmin(), "aic_gain": gain})
    return pd.DataFrame(rows)


def _opening(file: str, trials: Trials) -> str:
    side = "the better option" if trials.scored else "the upper boundary"
    drift = "Each trial's drift is its difference in value."
    if trials.differences is None:
        drift = "With no values given, the drifts are unknown, and sigma0 is fixed at 1."
    return (
        f"{file} has {len(trials.rows):,} trials, with a median time of "
        f"{trials.rows.rt.median():.3g} seconds. The choice {trials.upper!r} is taken to be "
        f"{side}. {drift}"
    )


def _comparison(trials: Trials, fits: "pd.DataFrame", summary: "pd.DataFrame") -> Iterator[str]:
    gains = summary.aic_gain
    best = Uncertain.name if gains.sum() > 0 else Constant.name
    verdict = f"the {best} model does better, by {abs(gains.sum()):,.1f} in AIC"
    if trials.by is None:
        weak = ", which is too little to rule out the other" * bool(abs(gains.sum()) < _CLEAR)
        yield f"With all trials pooled, {verdict}{weak}."
    else:
        yield (
            f"With a fit for each {trials.by}, {verdict} in all. It is ahead in "
            f"{(summary.best == best).sum()} of the {len(gains)}, and by more than {_CLEAR:g} in "
            f"{(abs(gains[summary.best == best]) > _CLEAR).sum()}."
        )
    for name, rows in fits.groupby("model", sort=False):
        medians = rows.filter(_PARAMETERS).dropna(axis=1).median()
        listed = ", ".join(f"{key} {value:.3g}" for key, value in medians.items())
        yield f"The {name} model has {'these medians: ' * (len(rows) > 1)}{listed}."
    own = fits[fits.model == Uncertain.name]
    shapes = own.cost * own.alpha**2 / own.sigma0**3
    for limit, reached in (
        ("optimal boundary is all but constant", shapes > Uncertain.FLAT / 3),
        ("prior is all but flat", shapes < Uncertain.VAGUE * 3),
    ):
        if reached.any():
            where = f"In {reached.sum()} of the fits the" if trials.by else "The"
            yield f"{where} {limit}, and so the data do not pin down each parameter by itself."
    if trials.by is None and best == Constant.name:
        yield "Pooling people of different speeds can hide falling boundaries: --by parts them."
    if trials.judged().empty:
        yield (
            "This rests on the times alone, which say little about a boundary's shape. If you can, "
            "give the values as --left and --right, or whether each choice was correct as --choice."
        )
