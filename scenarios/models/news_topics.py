"""What the readers of `beliefsim news` follow: an invented topic, or a real series.

docs/scenarios/news.md says how a process is chosen for a series.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from beliefsim.environments import (
    BrownianMotion,
    Calibration,
    Constant,
    Environment,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    Replay,
    Sum,
    calibrate,
    compare_processes,
    read_series,
)

from .. import cached_by_contents

if TYPE_CHECKING:
    import pandas as pd

# What each kind of slow part, a fast part and a trend must add to twice the log-likelihood. AIC
# alone would find a half-life in a third of all random walks, and a trend in a sixth.
_HURDLES = {"brownian": 0.0, "ou": 8.0, "matern32": 5.0, "matern52": 5.0}
_FAST, _TREND, _FADING_ABOUT_TREND = 8.0, 6.0, 4.0
_SETTLED = ("trend", "linear", "constant", "periodic")
_CLASS_NAMES = {"brownianmotion": "brownian", "ornsteinuhlenbeck": "ou", "lineartrend": "linear"}
_FEWEST_ROWS = 12  # that can show a fast part or a trend
_FAR = 2.0  # standard deviations between a prior's mean and the first row


@dataclass(frozen=True)
class Topic:
    """The truth, the readers' prior, and the standard deviation that sets the unit of costs."""

    environment: Environment | Replay
    prior: GaussianProcess
    scale: float = 1.0
    days: float = 60.0
    #: For a series: its unit of time, if it has dates, and the fit of each kind, the prior's first.
    unit: str | None = "day"
    rows: int = 0
    fits: dict[str, Calibration] | None = None
    #: What its two columns are called, and its rows less any noise.
    columns: tuple[str, str] = ("day", "the topic")
    lasting: np.ndarray | None = None

    @property
    def each(self) -> str:
        """One unit of time, in words."""
        return "an hour" if self.unit == "hour" else f"a {self.unit or 'unit of time'}"

    def alert(self, days: float) -> float:
        """When the story breaks: halfway, or at a series' sharpest rise that is not noise."""
        if not isinstance(self.environment, Replay) or self.lasting is None:
            return days / 2
        # A rise counts from the highest of three rows, so that a return from a dip is no story.
        before = np.lib.stride_tricks.sliding_window_view(np.pad(self.lasting, (2, 0), "edge"), 3)
        times, rises = self.environment.times[1:], self.lasting[1:] - before[:-1].max(axis=1)
        return float(times[rises[times < days].argmax()]) if times[0] < days else days / 2


def topic_of(half_life: float | None, data: Path | None, **about_data: Any) -> Topic:
    """The topic that a command's options ask for."""
    if data is not None:
        if half_life is not None:
            raise ValueError("With data, the half-life is calibrated. Leave out half_life.")
        return _replayed(data, **{k: v for k, v in about_data.items() if v is not None})
    for name, given in about_data.items():
        if given is not None:
            raise ValueError(f"{name} describes a file, so it needs data.")
    process = OrnsteinUhlenbeck.from_half_life(4.0 if half_life is None else half_life)
    return Topic(Environment(process), process)


@cached_by_contents
def _replayed(data: Path, process: str | None = None, unit: str | None = None, **how: Any) -> Topic:
    series = read_series(data, **how)
    fits = _ranked(series, unit, process)
    prior = next(iter(fits.values())).process
    replay = Replay(series, prior, unit=unit)
    # A known trend is nothing to learn about, so it must not raise the price of learning.
    scale = float(np.std(replay.values - prior.mean(replay.times)))
    unit = (unit or "day").lower().removesuffix("s") if series.index.dtype.kind in "Mm" else None
    columns = str(series.index.name or "time"), str(series.name or "the topic")
    return Topic(
        replay, prior, scale, replay.end, unit, len(series), fits, columns, _lasting(replay)
    )


def _noise(replay: Replay) -> list[GaussianProcess]:
    """The terms of its process that are mostly gone by the next row."""
    gap = float(np.median(np.diff(replay.times)))
    return [term for term in terms(replay.process) if half_life(term) < gap / 2]


def _lasting(replay: Replay) -> np.ndarray:
    """The rows, or the best estimate of what lies under their noise."""
    noise = _noise(replay)
    rest = [term for term in terms(replay.process) if term not in noise]
    if not noise or not any(half_life(term) > 0 for term in rest):
        return replay.values
    values = replay.values - sum(term.mean(replay.times) for term in noise)
    precisions = np.full(len(values), 1 / sum(_deviation(term) ** 2 for term in noise))
    lasting = Sum(rest) if len(rest) > 1 else rest[0]
    return lasting.posterior(replay.times, replay.times, values, precisions)[0]


def _ranked(series: "pd.Series", unit: str | None, asked: str | None) -> dict[str, Calibration]:
    """The best model with each kind of slow part, by AIC, but with the readers' own first."""
    kinds = compare_processes(series, noise=False, unit=unit).index
    best = {kind: _best_with(kind, series, unit) for kind in kinds}
    by_aic = sorted(best.values(), key=lambda model: model.fit.aic)
    walk = best["brownian"]
    chosen = next(model for model in by_aic if model.merit >= walk.merit)
    first = {chosen.name: chosen.fit}
    if asked is not None:
        name = _model_name(asked)
        if name == "matern":
            name = min(set(best) - {"brownian"} or best, key=lambda kind: best[kind].fit.aic)
        if name in best:
            first = {best[name].name: best[name].fit}
        else:
            first = {name: calibrate(name, series, noise=False, unit=unit)}
    return first | {model.name: model.fit for model in by_aic}


def _model_name(asked: str) -> str:
    """The usual name of a model that readers can follow, and the mistaken think slower."""
    words = ["".join(filter(str.isalnum, word.lower())) for word in asked.split("+")]
    names = [_CLASS_NAMES.get(word, word) for word in words]
    moving = {*_HURDLES, "matern"}
    if not moving & set(names) or set(names) - moving - set(_SETTLED):
        raise ValueError(
            f"process must be one of {', '.join(_HURDLES)}, or a sum of them and of "
            f"{', '.join(_SETTLED)}, such as 'brownian + ou + periodic'. It is {asked!r}."
        )
    return " + ".join(names)


@dataclass(frozen=True)
class _Candidate:
    name: str
    fit: Calibration
    merit: float  # twice the log-likelihood, less the hurdles


def _best_with(slow: str, series: "pd.Series", unit: str | None) -> _Candidate:
    """This slow part, with a fast one and a trend if the series clearly shows them."""
    trend = _TREND + (0 if slow == "brownian" else _FADING_ABOUT_TREND)
    hurdles = {"": 0.0, " + trend": trend, " + ou": _FAST, " + ou + trend": _FAST + trend}
    best = None
    for extra, hurdle in hurdles.items():
        if extra and series.index.nunique() < _FEWEST_ROWS:
            break
        fit = calibrate(slow + extra, series, noise=False, unit=unit)
        if extra and _deviation(fit.process) < 1e-5 * series.std():
            continue  # the series is a straight line, which would leave nothing to read about
        merit = 2 * fit.log_likelihood - _HURDLES[slow] - hurdle
        if best is None or merit > best.merit:
            best = _Candidate(slow + extra, fit, merit)
    assert best is not None
    first, process = series.dropna().sort_index().iloc[0], best.fit.process
    if slow == "brownian" or abs(first - process.mean(0.0)) < _FAR * _deviation(process):
        return best
    # With an unknown constant the prior starts at the first row, and readers learn the level.
    name = f"{best.name} + constant"
    fit = calibrate(name, series, noise=False, unit=unit)
    return _Candidate(name, fit, best.merit + 2 * (fit.log_likelihood - best.fit.log_likelihood))


def _deviation(process: GaussianProcess) -> float:
    return math.sqrt(process.covariance(0.0, 0.0))


def terms(process: GaussianProcess) -> list[GaussianProcess]:
    """The terms of a sum, or the process alone."""
    return list(process.terms) if isinstance(process, Sum) else [process]


def slower(process: GaussianProcess, factor: float) -> GaussianProcess:
    """The same process, with the time of its random moves stretched."""
    if isinstance(process, Sum):
        return Sum([slower(term, factor) for term in process.terms])
    if isinstance(process, Matern):
        return replace(process, length=process.length * factor)
    if isinstance(process, BrownianMotion | OrnsteinUhlenbeck):
        return replace(process, sigma=process.sigma / math.sqrt(factor))
    return process


def half_life(term: GaussianProcess) -> float:
    """The time in which a term's correlation falls to a half. It is NaN if it has none."""
    if isinstance(term, OrnsteinUhlenbeck):
        return term.half_life
    if isinstance(term, Matern):
        lags = np.linspace(2, 0, 2001) * term.length
        return float(np.interp(0.5, term.covariance(0.0, lags) / term.sigma0**2, lags))
    return math.inf if isinstance(term, BrownianMotion) else math.nan


def table(topic: Topic) -> "pd.DataFrame":
    """A row for each fit: its AIC, the half-lives of its slow and fast parts, and its drift."""
    import pandas as pd

    rows = {}
    for name, fit in (topic.fits or {}).items():
        lives = sorted((h for h in map(half_life, terms(fit.process)) if h > 0), reverse=True)
        rows[name] = {
            "aic": fit.aic,
            "half_life": lives[0] if lives else math.nan,
            "fast_half_life": lives[-1] if len(lives) > 1 else math.nan,
            "drift": _drift(fit.process),
            "fit": "; ".join(map(_rounded, terms(fit.process))),
        }
    fits = pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")
    fits.insert(1, "delta_aic", fits.aic - fits.aic.min())
    return fits


def cycle(topic: Topic) -> str:
    """How long a series' news lasts, in a sentence."""
    assert isinstance(topic.environment, Replay)
    noise, units = _noise(topic.environment), f"{topic.unit}s" if topic.unit else "units of time"
    lives = sorted(h for t in terms(topic.prior) if t not in noise and (h := half_life(t)) > 0)
    if not lives:
        return "News in this series is mostly gone by the next row."
    fading = [
        "shows no clear sign of fading"
        if life > 10 * topic.days
        else f"fades by half in about {_roughly(life)} {units}"
        for life in lives
    ]
    if fading[0] != fading[-1]:
        return f"Some news in this series {fading[0]}, and some {fading[-1]}."
    return f"{'Under its noise, news' if noise else 'News'} in this series {fading[0]}."


def _roughly(number: float) -> str:
    return f"{float(f'{number:.2g}'):,g}"


def description(topic: Topic) -> list[str]:
    """What the readers' prior says of a series, in words."""
    assert isinstance(topic.environment, Replay) and topic.fits
    units = f"{topic.unit}s" if topic.unit else "units of time"
    moving = [term for term in terms(topic.prior) if not isinstance(term, Constant | LinearTrend)]
    moving.sort(key=lambda term: -np.nan_to_num(half_life(term)))
    parts = []
    for k, term in enumerate(moving):
        life, size = half_life(term), _deviation(term)
        if isinstance(term, BrownianMotion):
            parts.append(f"a random walk, with steps of {term.sigma:.3g} over {topic.each}")
        elif term in _noise(topic.environment):
            parts.append(f"noise of standard deviation {size:.3g}, mostly gone by the next row")
        elif isinstance(term, Periodic):
            parts.append(
                f"a cycle of {term.period:.3g} {units}, with a standard deviation of {size:.3g}"
            )
        else:
            pace = "a part" if len(moving) == 1 else "a fast part" if k else "a slow part"
            parts.append(
                f"{pace} with a half-life of {life:.3g} {units} and a standard deviation of "
                f"{size:.3g}"
            )
    if any(isinstance(term, Constant) for term in terms(topic.prior)):
        parts.append("a level that they must learn")
    if any(isinstance(term, LinearTrend) and term.sigma for term in terms(topic.prior)):
        parts.append("a slope that they must learn")
    if drift := _drift(topic.prior):
        parts.append(f"a trend of {drift:+.3g} {topic.each}, which they know")
    sentences = [f"To them it is {'; plus '.join(parts)}."]
    if topic.days / 5 < (life := half_life(moving[0])) < math.inf:
        sentence = f"The series spans only {topic.days / life:.1f} half-lives, so that one is rough"
        for name, fit in list(topic.fits.items())[1:]:
            if name.split()[0] == "ou":
                other = half_life(terms(fit.process)[0])
                sentence += f": as {name}, the slow part has a half-life of {other:.3g} {units}"
        sentences.append(f"{sentence}.")
    return sentences


def _drift(process: GaussianProcess) -> float:
    return sum(getattr(term, "drift", 0.0) for term in terms(process))


def _rounded(term: GaussianProcess) -> str:
    numbers = {name: value for name, value in vars(term).items() if isinstance(value, float)}
    return ", ".join(f"{name} {value:.4g}" for name, value in numbers.items() if value)
