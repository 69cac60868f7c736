"""The charts: beliefs against the truth, two measures over time, and how agents differ."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from bokeh.models import (
    BasicTicker,
    ColumnDataSource,
    HoverTool,
    NoOverlap,
    NumeralTickFormatter,
    Range1d,
    Select,
)
from bokeh.plotting import figure

from beliefsim.simulator.plots import COLOURS

from .curves import Curve
from .frames import Beliefs, Menu, Picture, Selection

_BLACK, _UNNAMED = "#1c2430", "#b4bbc4"


def colours_of(groups: Sequence[str]) -> dict[str, str]:
    """The groups that have a colour. Any more are grey."""
    return dict(zip(groups, COLOURS, strict=False))


def _menu(name: str, picked: Callable[[], None]) -> Select:
    menu = Select(name=name, sizing_mode="stretch_width", margin=0)
    menu.on_change("value", lambda attr, old, new: picked())
    return menu


def _offer(select: Select, menu: Menu) -> None:
    select.update(options=list(menu.options.items()), value=menu.chosen)


class Chart:
    """Lines, with a menu that picks what they show.

    Users' names appear only in menus and tooltips, which show text as it is. A title or an axis
    label would read `$$` as the start of a formula.
    """

    def __init__(self, name: str, height: int, over_time: bool, picked: Callable[[], None]) -> None:
        self.menu = _menu(f"{name}_menu", picked)
        self._labels: dict[float, str] = {}
        self.figure = figure(
            name=name, height=height, sizing_mode="stretch_width", tools=[], toolbar_location=None
        )
        self.figure.xgrid.visible, self.figure.outline_line_color = False, None
        self.figure.axis.minor_tick_line_color = None
        self.figure.axis.axis_label_text_font_style = "normal"
        self.figure.axis.major_label_text_font_size = "12px"
        self.figure.min_border_right = 14

        self._marks = ColumnDataSource({"x": []})
        self.figure.vspan("x", source=self._marks, line_color=_UNNAMED, line_width=2)
        self._lines = ColumnDataSource(_columns([], {}, _BLACK), name=f"{name}_lines")
        style = {key: key for key in ("line_color", "line_dash", "line_width", "line_alpha")}
        lines = self.figure.multi_line("xs", "ys", source=self._lines, **style)
        tips = [("", "@name"), ("x", "$snap_x"), ("y", "$snap_y")]
        self.figure.add_tools(HoverTool(renderers=[lines], tooltips=tips, line_policy="nearest"))

        if over_time:
            self.figure.x_range = Range1d(0, 1)
            self.figure.xaxis.axis_label = "time"
            self.figure.xaxis.major_label_policy = NoOverlap()
        else:
            self.figure.yaxis.formatter = NumeralTickFormatter(format="0%")
            self.figure.y_range.start = 0
            self.figure.xaxis.axis_label = "value"

    def draw(
        self, menu: Menu, curves: list[Curve], colours: dict[str, str], truth: str = _BLACK
    ) -> None:
        _offer(self.menu, menu)
        self._lines.data = _columns(curves, colours, truth)

    def span(self, picture: Picture) -> None:
        """Cover the run's times, and mark those of the changes by hand."""
        self.figure.x_range.update(start=0, end=picture.last or picture.step)
        times = [change.time for change in picture.changes]
        if times != list(self._marks.data["x"]):
            self._marks.data = {"x": times}
        if picture.time_labels != self._labels:
            self._labels = picture.time_labels
            self.figure.xaxis.ticker = list(self._labels) or BasicTicker()
            self.figure.xaxis.major_label_overrides = self._labels


class BeliefChart(Chart):
    """It also has one group's band, and the real rows of a recorded truth."""

    def __init__(self, picked: Callable[[], None]) -> None:
        super().__init__("beliefs", 270, True, picked)
        self.band_menu = _menu("band_menu", picked)
        self._band = ColumnDataSource({"x": [], "low": [], "high": []})
        self._area = self.figure.varea("x", "low", "high", source=self._band, fill_alpha=0.15)
        self._rows = ColumnDataSource({"x": [], "y": []})
        self.figure.scatter("x", "y", source=self._rows, size=3, color=_BLACK)

    def show(self, beliefs: Beliefs | None, colours: dict[str, str]) -> None:
        # The page's style leaves out what these classes mark.
        self.menu.css_classes = [] if beliefs else ["absent"]
        if beliefs is None:
            return
        self.band_menu.css_classes = [] if beliefs.banded.options else ["unbanded"]
        band, rows = beliefs.band, beliefs.rows
        self.draw(beliefs.followed, beliefs.curves, colours, _UNNAMED if rows else _BLACK)
        _offer(self.band_menu, beliefs.banded)
        self._rows.data = {"x": rows.x, "y": rows.y} if rows else {"x": [], "y": []}
        if band is None:
            self._band.data = {"x": [], "low": [], "high": []}
        else:
            self._band.data = {"x": band.x, "low": band.low, "high": band.high}
            self._area.glyph.fill_color = colours.get(band.group, _UNNAMED)


class Charts:
    """All four. `picked` is called when a menu changes."""

    def __init__(self, picked: Callable[[], None]) -> None:
        self._beliefs = BeliefChart(picked)
        self._measures = [Chart(f"measure_{k}", 220, True, picked) for k in (1, 2)]
        self._spread = Chart("spread", 220, False, picked)

    @property
    def roots(self) -> list[Any]:
        charts = [self._beliefs, *self._measures, self._spread]
        parts = [part for chart in charts for part in (chart.menu, chart.figure)]
        return [*parts, self._beliefs.band_menu]

    @property
    def selection(self) -> Selection:
        return Selection(
            followed=str(self._beliefs.menu.value),
            group=str(self._beliefs.band_menu.value),
            measures=tuple(str(chart.menu.value) for chart in self._measures),
            column=str(self._spread.menu.value),
        )

    def show(self, picture: Picture) -> None:
        colours = colours_of(list(picture.parameters))
        self._beliefs.show(picture.beliefs, colours)
        for chart, (menu, curves) in zip(self._measures, picture.measures, strict=True):
            chart.draw(menu, curves, colours)
        for chart in (self._beliefs, *self._measures):
            chart.span(picture)
        self._spread.draw(picture.column, picture.histograms, colours)


def _columns(curves: list[Curve], colours: dict[str, str], truth: str) -> dict[str, Any]:
    """Bokeh's table of lines. Grey and pinned ones come first, so that they lie beneath."""
    curves = sorted(curves, key=lambda c: (c.group is None or c.group in colours, not c.is_pinned))
    return {
        "xs": [np.asarray(curve.x, float) for curve in curves],
        "ys": [np.asarray(curve.y, float) for curve in curves],
        "name": [(c.group or "all") + (", pinned" if c.is_pinned else "") for c in curves],
        "line_color": [
            truth if c.group is None else colours.get(c.group, _UNNAMED) for c in curves
        ],
        "line_dash": ["dashed" if curve.is_pinned else "solid" for curve in curves],
        "line_width": [1.5 if curve.is_pinned else 2 for curve in curves],
        "line_alpha": [0.7 if curve.is_pinned else 1 for curve in curves],
    }
