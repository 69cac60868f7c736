"""The plot of a study: means and intervals against a parameter."""

import math
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from ..plots import COLOURS, add_legend, colour, new_figure, plain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_COUNTS = ("n", "wakeups")
_MOST_PANELS = 8
_MOST_MARKERS = 15  # a longer line gets a band in place of markers and bars
_DASHES = ("-", "--", ":", "-.")
_MARKERS = "os^D"


class Plotted(Protocol):
    """What the plot reads of a `Study`."""

    runs: "pd.DataFrame"
    parameters: list[str]
    keys: list[str]
    measures: list[str]
    replications: int

    @property
    def summary(self) -> "pd.DataFrame": ...


def plot_study(study: Plotted, measures: list[str], x: str | None) -> "Figure":
    summary = study.summary
    levels = {key: summary[key].nunique(dropna=False) for key in study.parameters + study.keys}
    x = x or _default_x(study, levels)
    measures = measures or _default_measures(study)
    if not measures:
        raise ValueError("The study has no numbers to plot.")
    others = [key for key in reversed(levels) if key != x and levels[key] > 1]
    lines = _lines(summary, others)
    places, ticks = _places(summary, x)

    columns = min(len(measures), 2)
    rows = math.ceil(len(measures) / columns)
    figure, axes = new_figure(rows, columns, height=3.4 if columns == 1 else 2.4)
    for panel, name in zip(axes, measures, strict=False):
        for k, (style, line) in enumerate(lines):
            at = places[line.index]
            if ticks is not None:
                at = at + (k - (len(lines) - 1) / 2) * min(0.12, 0.6 / len(lines))
                style = style | {"linestyle": "none"}
            elif len(at) <= _MOST_MARKERS and study.replications > 1:
                at = _shifted(
                    at, places, (k - (len(lines) - 1) / 2) * min(0.012, 0.06 / len(lines))
                )
            _draw(panel, at, line, name, style)
        panel.set(xlabel=_title(x or ""), ylabel=_title(name))
        _mark_x(panel, places, ticks, room=70 // columns)
    for spare in axes[len(measures) :]:
        spare.remove()
    add_legend(figure)
    for legend in figure.legends:  # a long one must not squeeze the panels
        figure.set_figheight(
            figure.get_figheight() + legend.get_window_extent().height / figure.dpi
        )
    figure.align_ylabels()
    n = study.replications
    note = f"Means of {n:,} replications, with 95 % intervals" if n > 1 else "One replication"
    figure.supxlabel(note, fontsize="small", color="0.4")
    return figure


def _default_x(study: Plotted, levels: dict[str, int]) -> str | None:
    numeric = [key for key in study.keys if study.summary[key].dtype.kind in "iuf"]
    for keys in (numeric, study.parameters, study.keys):
        if varied := [key for key in keys if levels[key] > 1]:
            return max(varied, key=levels.__getitem__)
    return next(reversed(levels), None)


def _default_measures(study: Plotted) -> list[str]:
    known = [name for name in study.measures if np.isfinite(study.summary[name]).any()]
    varied = [name for name in known if name not in _COUNTS and study.runs[name].nunique() > 1]
    return (varied or known)[:_MOST_PANELS]


def _lines(summary: "pd.DataFrame", keys: list[str]) -> list[tuple[dict[str, Any], "pd.DataFrame"]]:
    """Each line's style and rows. The first key sets the colour, and the others the dashes."""
    import pandas as pd

    if not keys:
        return [({"color": colour(0), "marker": "o"}, summary)]

    def numbered(keys: list[str]) -> "pd.Series":
        return summary.groupby(keys, sort=False, dropna=False).ngroup()

    hues = numbered(keys[:1])
    kinds = numbered(keys[1:]) if len(keys) > 1 else pd.Series(0, summary.index)
    if hues.max() >= len(COLOURS) or kinds.max() >= len(_DASHES):
        kinds, hues = divmod(numbered(keys), len(COLOURS))
    distinct = kinds.max() < len(_DASHES)
    lines = []
    for values, rows in summary.groupby(keys, sort=False, dropna=False):
        hue, kind = hues[rows.index[0]], kinds[rows.index[0]] % len(_DASHES)
        parts = [
            plain(value)
            if _speaks_for_itself(key, value)
            else f"{_title(key)} = {plain(_shown(value))}"
            for key, value in zip(keys, values, strict=True)
        ]
        style = {"color": colour(hue), "linestyle": _DASHES[kind], "marker": _MARKERS[kind]}
        lines.append((style | {"label": ", ".join(parts) if distinct else None}, rows))
    return lines


def _speaks_for_itself(key: str, value: object) -> bool:
    return key == "group" or (isinstance(value, str) and len(value) > 15)


def _places(summary: "pd.DataFrame", x: str | None) -> tuple[np.ndarray, list[str] | None]:
    """Where each row goes on the axis, and the labels if that is not a scale of numbers."""
    if x is None:
        return np.zeros(len(summary)), [""]
    column = summary[x]
    if column.dtype.kind in "iuf" and np.isfinite(column.astype(float)).all():
        return column.to_numpy(float), None
    codes, levels = column.factorize(use_na_sentinel=False)
    return codes, [plain(_shown(level)) for level in levels]


def _draw(
    panel: "Axes", at: np.ndarray, line: "pd.DataFrame", name: str, style: dict[str, Any]
) -> None:
    order = np.argsort(at)
    at = at[order]
    mean, low, high = (line[name + end].to_numpy()[order] for end in ("", "_low", "_high"))
    if len(at) > _MOST_MARKERS and style.get("linestyle") != "none":
        panel.fill_between(at, low, high, color=style["color"], alpha=0.18, linewidth=0)
        style = style | {"marker": None}
    else:
        panel.vlines(at, low, high, color=style["color"], linewidth=1.2)
    panel.plot(at, mean, linewidth=1.2, markersize=4, **style)


def _mark_x(panel: "Axes", places: np.ndarray, ticks: list[str] | None, room: int) -> None:
    """`room` is about how many letters fit along the axis."""
    if ticks is not None:
        crowded = (max(map(len, ticks)) + 2) * len(ticks) > room
        slant: dict[str, Any] = {"rotation": 30, "ha": "right"} if crowded else {}
        panel.set_xticks(range(len(ticks)), ticks, **slant)
        panel.set_xlim(-0.5, len(ticks) - 0.5)
        return
    values = np.unique(places)
    if _is_geometric(values):
        panel.set_xscale("log")
    if len(values) <= room // 6:
        panel.set_xticks(values, [_shown(value) for value in values])
        panel.set_xticks([], minor=True)


def _shifted(at: np.ndarray, places: np.ndarray, share: float) -> np.ndarray:
    """Moved by a share of the axis, so that one line's intervals do not hide another's."""
    values = np.unique(places)
    if _is_geometric(values):
        return at * (values[-1] / values[0]) ** share
    return at + share * (values[-1] - values[0])


def _is_geometric(values: np.ndarray) -> bool:
    """Whether these sorted values are much more evenly spaced on a log scale."""
    if len(values) < 3 or values[0] <= 0:
        return False
    return _unevenness(np.log(values)) < _unevenness(values) / 2


def _unevenness(values: np.ndarray) -> float:
    return np.diff(values).max() / np.diff(values).min()


def _shown(value: object) -> str:
    if isinstance(value, float):
        return "none" if math.isnan(value) else f"{value:g}"
    return str(value)


def _title(column: str) -> str:
    return plain(column.removesuffix("_parameter").replace("_", " "))
