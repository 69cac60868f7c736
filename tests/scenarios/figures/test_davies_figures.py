"""The redrawn figures show the paper's numbers."""

import numpy as np
from numpy.testing import assert_allclose

from beliefsim.scenarios.figures.davies_figures import FIGURES


def test_figure_1_adds_a_signal_at_a_time_and_the_mean_is_flat_after_the_last():
    for count, panel in enumerate(FIGURES["davies-figure-1"]().axes):
        _, mean, signals = panel.lines
        assert list(signals.get_xdata()) == [1, 2, 3][:count]
        assert np.ptp(mean.get_ydata()[mean.get_xdata() >= count]) < 1e-12


def test_figure_2_shows_the_precisions_and_variances_of_both_kinds_of_agent():
    brownian, reverting, _, variances, *_ = FIGURES["davies-figure-2"]().axes
    assert_allclose([line.get_ydata()[-1] for line in brownian.lines], [4 / 3, 1.4232420])
    assert_allclose(reverting.lines[0].get_ydata()[:2], [1, 0.7746003])
    myopic = variances.lines[0].get_ydata()
    assert_allclose([myopic.min(), myopic.max()], [0.5, 1.5])
