import io
import math
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from threadpoolctl import threadpool_info, threadpool_limits

from beliefsim.simulator.estimation import Axis, least_squares, maximise, refine
from beliefsim.simulator.pool import bars

BOX = {"x": (-5, 5), "y": (-5, 5)}
GRID = {"x": Axis.even(-4, 4, 1, beyond=1), "y": Axis.even(-4, 4, 1, beyond=1)}


def two_hills(x, y):
    return np.logaddexp(-((x + 2) ** 2) - y**2, 1 - 4 * (x - 3) ** 2 - 4 * (y - 2) ** 2)


@pytest.mark.parametrize("bounds", [BOX, GRID])
def test_the_higher_and_narrower_of_two_peaks_is_found(bounds):
    found = maximise(two_hills, bounds)
    assert found.parameters == pytest.approx({"x": 3, "y": 2}, abs=1e-3)
    assert found.converged


@settings(max_examples=15)
@given(st.floats(-7, 7), st.floats(-7, 7), st.floats(0, 5))
def test_a_round_hill_peaks_at_the_nearest_point_of_the_box(a, b, log_size):
    def hill(x, y):
        return -(10**log_size) * ((x - a) ** 2 + (y - b) ** 2)

    found = maximise(hill, BOX)
    assert found.height == pytest.approx(hill(*np.clip([a, b], -5, 5)), abs=1e-4, rel=1e-7)
    assert {"x"} <= set(found.at_bounds) or abs(a) < 5.01


@pytest.mark.parametrize("jitter", [1e-8, 1e-5, 1e-3])
def test_a_search_ends_near_the_top_however_the_likelihood_jitters(jitter):
    rng, trials = np.random.default_rng(1), []

    def valley(x, y):
        return -500 * (x - y) ** 2 - 20 * (x + y - 2) ** 2

    def noisy(x, y):
        trials.append(x)
        return valley(x, y) + jitter * rng.normal()

    found = maximise(noisy, BOX, rows=1000)
    assert valley(**found.parameters) > -0.01 and found.converged
    assert len(trials) < 1500


def test_kinks_and_cliffs_do_not_stop_a_search_short():
    def tent(x, y):
        return -50 * abs(x - y) - 9 * abs(x + y - 4) if x < 2.001 else math.nan

    assert maximise(tent, BOX).height > -0.05


def test_nothing_possible_has_not_converged():
    assert not maximise(lambda x, y: -math.inf, BOX).converged


def test_refining_and_least_squares_give_the_regression_line():
    t, noise = np.random.default_rng(2).normal(size=(2, 200))
    values = 1 + 2 * t + noise
    line = dict(zip("yx", np.polyfit(t, values, 1), strict=True))
    near = refine(lambda x, y: -((values - x - y * t) ** 2) / 2, BOX, {"x": 0.5, "y": 1.5})
    assert near.parameters == pytest.approx(line, abs=0.005)
    assert least_squares(lambda x, y: values - x - y * t, BOX).parameters == pytest.approx(line)


def test_a_search_has_one_thread_of_blas_and_gives_the_others_back():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    def log_densities(x, y):
        if len(seen) < 5:
            seen.append(threads())
        return np.array([two_hills(x, y)])

    searches = (
        lambda: maximise(lambda x, y: log_densities(x, y)[0], BOX),
        lambda: refine(log_densities, BOX, {"x": 0, "y": 0}),
        lambda: least_squares(log_densities, BOX),
    )
    for search in searches:
        seen = []
        with threadpool_limits(2):
            before = threads()
            search()
            assert seen == [{1}] * 5 and threads() >= before


def test_a_terminal_sees_progress_and_ctrl_c_tells_the_best_so_far(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    monkeypatch.setattr(bars, "_PATIENCE", 0)
    trials = iter(range(50))

    def interrupted(x, y):
        if next(trials, None) is None:
            raise KeyboardInterrupt
        return two_hills(x, y)

    with pytest.raises(KeyboardInterrupt) as stopped:
        maximise(interrupted, BOX)
    assert "best so far was {'x'" in stopped.value.__notes__[0]
    assert "trials" in sys.stderr.getvalue()
