"""`beliefsim choice --data`: which boundary explains a file of choices?"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar, Unpack

from beliefsim.agents.ddm import speed_accuracy
from beliefsim.simulator import Pool

from . import Findings, Reading, choice_verdict
from .choice_trials import (
    FEWEST_TRIALS,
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
from .models.choice_checks import misfit, quantile_table, replicas
from .models.choice_estimates import Row, pooled_rows, rows_of
from .models.choice_models import (
    MODELS,
    PARAMETERS,
    Collapsing,
    ConstantBoundary,
    Subject,
    Uncertain,
)
from .models.choice_search import search

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")

_WORTH_WORKERS = 3  # groups
_HEADINGS: dict[str, str | None] = {
    "rt": "Mean time, s",
    "accuracy": "Correct, %",
    "best": "Best model",
    "aic_gain": "Optimal fall's gain in AIC",
    "collapsing_gain": "Plain decline's gain in AIC",
}


def analyse(
    data: Annotated[Path | None, "Trials to fit, in place of a simulation: CSV or xlsx."] = None,
    rt: RtColumn = None,
    choice: ChoiceColumn = None,
    correct: CorrectColumn = None,
    left: LeftColumn = None,
    right: RightColumn = None,
    difference: DifferenceColumn = None,
    by: Annotated[str | None, "Fit each value of this column apart, such as subject."] = None,
    pool: Annotated[bool, "Let the groups of --by inform each other, as one population."] = False,
    upper: UpperCode = None,
    scored: Annotated[
        bool | None, "Whether choices are correct or wrong, not sides.  [default: by their name]"
    ] = None,
    unit: TimeUnit = None,
    **reading: Unpack[Reading],
) -> Findings:
    """Fit the three models to the trials in `data`, and say what that shows."""
    if data is None:
        raise ValueError("There is nothing to fit without data.")
    if pool and by is None:
        raise ValueError("--pool needs --by, the column of the subjects to pool.")
    trials = read_trials(
        data,
        rt=rt,
        choice=choice,
        correct=correct,
        left=left,
        right=right,
        difference=difference,
        by=by,
        upper=upper,
        unit=unit,
        scored=scored,
        small_groups=pool,
        **reading,
    )
    if pool:
        compared, fits = pool_trials(trials)
        summary = _summary({"all": trials}, compared.assign(group="all"))
    else:
        compared = fits = fit_trials(trials)
        summary = _summary(trials.groups(), fits)
    drawn = {name: replicas(trials, fits, name) for name in MODELS}
    quantiles = quantile_table(trials, drawn)
    check = misfit(trials, drawn[choice_verdict.best_model(summary)])
    tables = {"parameters": _parameters(compared), "summary": summary, "quantiles": quantiles}
    tables["fits"] = fits.drop(columns="group")
    if trials.by is not None:
        name = "group" if trials.by.casefold() in fits else trials.by
        tables["fits"] = fits.rename(columns={"group": name})
    if pool:
        tables["population"] = compared
    if len(judged := trials.judged()):
        tables["speed_accuracy"] = speed_accuracy(judged.rt, judged.correct).table
    apart = len(summary) > 1
    title = "Parameters, with 95 % intervals"
    if trials.by is not None and (apart or pool):
        title = f"Parameters of the median {trials.by}{', with 95 % intervals' * pool}"
    return Findings(
        choice_verdict.answer(trials, summary, check, pool),
        choice_fit_figures.figures(trials, fits, drawn, quantiles, summary),
        tables,
        printed=("parameters", "summary"),
        method=list(choice_verdict.method(Path(data).name, trials, compared, pool)),
        titles=dict.fromkeys(tables)
        | {"parameters": title, "summary": "The trials and their fits"},
        headings=_HEADINGS | {"group": trials.by if apart else "Group"},
    )


def fit_trials(trials: Trials, errors: bool = True) -> "pd.DataFrame":
    """A row for each group and model: its likelihood, AIC and parameters.

    With `errors`, which take most of the time, also their standard errors and 95 % intervals.

    >>> from beliefsim.agents.ddm import DDM
    >>> DDM(1, drift=[-1, 1], delay=0.3).sample(100, seed=1).to_csv("trials.csv")
    >>> fit_trials(read_trials("trials.csv", difference="drift"), errors=False).model.tolist()
    ['uncertain-difference', 'constant-boundary', 'collapsing']
    """
    groups = trials.groups()
    with _workers(partial(rows_of, errors=errors), groups) as workers:
        found = workers.map(list(groups.values()), unit="group")
    named = zip(groups, found, strict=True)
    return _table([{"group": name, **row} for name, rows in named for row in rows])


def pool_trials(trials: Trials) -> tuple["pd.DataFrame", "pd.DataFrame"]:
    """Partly pooled fits: a row for each model's population, and one for each group and model.

    Raises ValueError unless there are two groups with enough trials to be fitted alone.
    """
    groups = trials.groups()
    large = {name: group for name, group in groups.items() if len(group.rows) >= FEWEST_TRIALS}
    if len(large) < 2:
        raise ValueError(
            f"--pool needs two values of {trials.by} with {FEWEST_TRIALS} trials or more, "
            f"but there {'is one' if large else 'are none'}."
        )
    with _workers(lambda group: search(Subject.of(group)), large) as workers:
        alone = dict(zip(large, workers.map(list(large.values()), unit="group"), strict=True))
    found = [pooled_rows(model, trials, alone) for model in MODELS.values()]
    modes = [{"group": name, **own[name]} for name in groups for _, own in found]
    return _table([population for population, _ in found]), _table(modes)


def _workers(
    function: Callable[[Trials], Result], groups: dict[str, Trials]
) -> Pool[Trials, Result]:
    if len(groups) < _WORTH_WORKERS:
        return Pool(function, workers=1)
    # Kernels that are loaded before the workers start need not be compiled by each.
    search(Subject.of(next(iter(groups.values()))))
    return Pool(function)


def _table(rows: list[Row]) -> "pd.DataFrame":
    import pandas as pd

    errors = [
        f"{name}_{end}" for ends in (["se"], ["low", "high"]) for name in PARAMETERS for end in ends
    ]
    first = ["group", "model", "log_likelihood", "aic", *PARAMETERS]
    return pd.DataFrame(rows).filter(
        [*first, "fastest", "guess_end", "lapse_window", *errors, "converged"]
    )


def _parameters(fits: "pd.DataFrame") -> "pd.DataFrame":
    """A row for each parameter and a column for each model: one fit's, or the median of several."""
    import pandas as pd

    names, columns = [name for name in PARAMETERS if name in fits], {}
    for model, own in fits.groupby("model", sort=False):
        for end in ("", "_low", "_high") if len(own) == 1 else ("",):
            columns[f"{model}{end}"] = [own[name + end].dropna().median() for name in names]
    table = pd.DataFrame(columns, pd.Index(names, name="parameter"))
    # These may end on a bound of 0, of which a search stops just short.
    bounded = table.index.isin(["decay", "start", "delay", "delay_range", "guess"])
    table[bounded] = table[bounded].round(8)
    return table


def _summary(groups: dict[str, Trials], fits: "pd.DataFrame") -> "pd.DataFrame":
    """A row for each group. A gain is positive where that model beats the constant boundary."""
    import pandas as pd

    aics = fits.pivot(index="group", columns="model", values="aic")
    rows = []
    for name, group in groups.items():
        row = {"group": name, "trials": len(group.rows), "rt": group.rows.rt.mean()}
        if len(judged := group.judged()):
            pattern = speed_accuracy(judged.rt, judged.correct)
            row["accuracy"] = judged.correct.mean()
            row |= {"verdict": pattern.verdict, "p_value": pattern.p_value}
        gains = aics.loc[name, ConstantBoundary.name] - aics.loc[name]
        row |= {"best": gains.idxmax(), "aic_gain": gains[Uncertain.name]}
        rows.append(row | {"collapsing_gain": gains[Collapsing.name]})
    return pd.DataFrame(rows)
