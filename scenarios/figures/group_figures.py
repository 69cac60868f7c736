"""Each group's means as dots, for the reports on deciders and on labs."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from beliefsim.simulator.plots import colour, new_figure

from ..framework.findings import Outcome

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def means(outcome: Outcome, labels: Mapping[str, str]) -> "Figure":
    """A panel for each measure and its label. One that ends in "%" shows a share."""
    groups = outcome.groups
    figure, panels = new_figure(1, len(labels), height=0.6 + 0.3 * len(groups), sharey=True)
    for axes, (measure, label) in zip(panels, labels.items(), strict=True):
        for row, group in enumerate(groups):
            mean = outcome.estimate(measure, group)
            axes.plot([mean.low, mean.high], [row, row], color=colour(row), linewidth=2)
            axes.plot(mean.value, row, "o", color=colour(row), clip_on=False)
        if label.endswith("%"):
            axes.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}")
        axes.set_xlabel(label)
        axes.locator_params("x", nbins=4, steps=[1, 2, 5, 10])
        axes.margins(x=0.1)
    panels[0].set(yticks=range(len(groups)), yticklabels=groups, ylim=(len(groups) - 0.5, -0.5))
    return figure
