"""The figure of a comparison between groups, and any figure as a file."""

import io
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any

from .estimates import Comparison

if TYPE_CHECKING:
    from matplotlib.figure import Figure

#: Each format's options. Without a date, the same figure gives the same bytes.
FORMATS: dict[str, dict[str, Any]] = {
    "png": {"dpi": 160},
    "pdf": {"metadata": {"CreationDate": None}},
    "svg": {"metadata": {"Date": None}},
}


def as_file(figure: "Figure", kind: str = "png") -> bytes:
    """The figure in one of `FORMATS`. In PDF and SVG its text stays text."""
    import matplotlib

    buffer = io.BytesIO()
    # Journals refuse the default, Type 3 fonts. Without a salt, an SVG's identifiers are random.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "0"}):
        figure.savefig(buffer, format=kind, **FORMATS[kind])
    return buffer.getvalue()


def plot_comparisons(
    panels: Mapping[str, Mapping[str, Comparison]],
    groups: list[str],
    baseline: str,
    in_units: Collection[str],
) -> "Figure":
    """A panel for each label, with a dot and interval for each group. An unclear one is hollow."""
    from matplotlib.ticker import MaxNLocator

    from beliefsim.simulator.plots import colour, new_figure, percent_label, plain

    others = list(next(iter(panels.values())))
    figure, axes = new_figure(
        1, len(panels), height=0.75 + 0.3 * len(others), sharey=True, gridspec_kw={"wspace": 0.08}
    )
    for each, (label, comparisons) in zip(axes, panels.items(), strict=True):
        relative = label not in in_units and all(c.share for c in comparisons.values())
        for row, (group, comparison) in enumerate(comparisons.items()):
            size = comparison.share if relative and comparison.share else comparison.gap
            hue = colour(groups.index(group))
            each.plot([size.low, size.high], [row, row], color=hue, linewidth=2)
            each.plot(size.value, row, "o", color=hue, mfc=hue if comparison.sign else "white")
        each.axvline(0, color="0.3", linewidth=0.8)
        each.set_title(plain(label), fontsize="medium")
        each.xaxis.set_major_locator(
            MaxNLocator(max(4, 8 // len(panels)), steps=[1, 2, 2.5, 5, 10], min_n_ticks=3)
        )
        if relative:
            each.xaxis.set_major_formatter(percent_label)
        each.margins(x=0.1)
        each.spines["left"].set_visible(False)
        each.tick_params("y", length=0)
        each.tick_params("x", labelsize="small")
    axes[0].set_yticks(range(len(others)), [plain(group) for group in others])
    axes[0].set_ylim(len(others) - 0.5, -0.5)
    figure.supxlabel(f"difference from {plain(baseline)}", fontsize="medium")
    return figure
