import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

from beliefsim.simulator.estimation import FitWarning, compare_fits, maximum_likelihood

pytestmark = pytest.mark.filterwarnings("error")

BOUNDS = {"mean": (-20, 20), "sd": (0.01, 20)}
DATA = pd.DataFrame({"y": np.random.default_rng(1).normal(3, 2, 25), "subject": np.arange(25) % 5})


def normal(rows, mean, sd):
    return -(((rows.y.to_numpy() - mean) / sd) ** 2) / 2 - math.log(sd * math.sqrt(2 * math.pi))


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999])
def test_normal_data_get_the_closed_forms(level):
    found, n, mean, sd = (
        maximum_likelihood(normal, DATA, BOUNDS),
        25,
        DATA.y.mean(),
        DATA.y.std(ddof=0),
    )
    assert found.parameters == pytest.approx({"mean": mean, "sd": sd}, rel=1e-4)
    np.testing.assert_allclose(found.covariance, np.diag([1, 0.5]) * sd**2 / n, atol=2e-4)
    assert found.bic == pytest.approx(2 * math.log(n) + n * math.log(2 * math.pi * math.e * sd**2))

    fall = stats.chi2.ppf(level, 1) / n
    reach = sd * math.sqrt(math.expm1(fall))
    ratios = [brentq(lambda r: 2 * math.log(r) + r**-2 - 1 - fall, 1, end) for end in (0.1, 9)]
    expected = [[mean - reach, mean + reach], np.multiply(sd, ratios)]
    np.testing.assert_allclose(found.intervals(level), expected, rtol=5e-4)


def test_an_estimate_on_a_bound_says_so_and_has_a_one_sided_interval():
    misses = pd.DataFrame({"hit": np.zeros(30)})
    with pytest.warns(FitWarning, match="chance ended on its lower bound, 0"):
        found = maximum_likelihood(
            lambda rows, chance: stats.bernoulli.logpmf(rows.hit, chance),
            misses,
            {"chance": (0, 1)},
        )
    high = -math.expm1(-stats.chi2.ppf(0.95, 1) / 60)
    assert found.intervals().loc["chance"].tolist() == pytest.approx([0, high], rel=1e-3)
    assert math.isnan(found.standard_errors["chance"])


@pytest.mark.parametrize("by", [None, "subject"])
@pytest.mark.parametrize(
    ("mean", "names"),
    [(lambda a, b: a * b, "ab"), (lambda a, b: a + b, "ab"), (lambda a, b: a, "b")],
)
def test_what_the_data_do_not_identify_is_named(mean, names, by):
    bounds = {"a": (0.5, 4), "b": (0, 2), "sd": (0.1, 9)}
    with pytest.warns(FitWarning, match=f"do not identify {', '.join(names)}:"):
        found = maximum_likelihood(
            lambda rows, a, b, sd: normal(rows, mean(a, b), sd), DATA, bounds, by=by
        )
    assert [name for name, se in found.standard_errors.items() if se == math.inf] == list(names)


def test_refused_parameters_are_passed_over_and_a_start_is_used():
    def picky(rows, mean, sd):
        if mean > 5 or sd < 1:
            raise ValueError("not here")
        return normal(rows, mean, sd)

    for start in (None, {"mean": 0, "sd": 3}, {"mean": 9}):
        found = maximum_likelihood(picky, DATA, BOUNDS, start=start)
        assert found.parameters["mean"] == pytest.approx(DATA.y.mean(), rel=1e-4)


def test_a_density_need_not_be_defined_on_its_bounds():
    def coin(rows, p):
        return rows.hit * np.log(p) + (1 - rows.hit) * np.log(1 - p)

    found = maximum_likelihood(coin, pd.DataFrame({"hit": [1] * 49 + [0]}), {"p": (0, 1)})
    assert found.parameters["p"] == pytest.approx(0.98, abs=1e-4)
    assert maximum_likelihood(normal, DATA, BOUNDS | {"sd": (0, 900)}).intervals().high["sd"] < 3


def test_fits_are_ranked_only_on_the_same_data():
    free = maximum_likelihood(normal, DATA, BOUNDS)
    centred = maximum_likelihood(lambda rows, sd: normal(rows, 0, sd), DATA, {"sd": (0.1, 9)})
    table = compare_fits({"centred": centred, "free": free})
    gain = 25 * math.log((DATA.y**2).mean() / DATA.y.var(ddof=0)) - 2
    assert table.delta_aic.to_dict() == pytest.approx({"free": 0, "centred": gain})
    assert table.index[0] == "free" and table.weight.sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="25 rows, and part to 9 rows"):
        compare_fits({"free": free, "part": maximum_likelihood(normal, DATA[:9], BOUNDS)})


@pytest.mark.parametrize(
    ("changes", "error", "said"),
    [
        ({"log_density": lambda rows, **p: normal(rows, **p).sum()}, ValueError, "Don't sum"),
        ({"log_density": lambda rows, **p: normal(rows, **p)[1:]}, ValueError, "wrong length"),
        ({"log_density": lambda rows, **p: rows.y * np.nan}, ValueError, "NaN for row 0, at mean"),
        ({"log_density": lambda rows, **p: -np.inf * abs(rows.y)}, ValueError, r"row 0 \(y = "),
        ({"log_density": lambda rows, **p: stats.norm(1, 2).ppf([[1], []])}, ValueError, "shape"),
        ({"data": DATA.assign(y=DATA.y.mask(DATA.index == 7))}, ValueError, "row 7.*has no y"),
        ({"data": DATA[:0]}, ValueError, "no rows"),
        ({"data": [1, 2]}, TypeError, "DataFrame"),
        ({"bounds": BOUNDS | {"sd": (2, 1)}}, ValueError, "bounds of sd"),
        ({"bounds": BOUNDS | {"sd": (1, math.inf)}}, ValueError, "bounds of sd must be finite"),
        ({"start": {"sd": 50}}, ValueError, "start of sd"),
        ({"shared": ["sdd"]}, ValueError, "Did you mean 'sd'"),
    ],
)
@pytest.mark.parametrize("by", [None, "subject"])
def test_bad_input_is_refused_by_name(changes, error, said, by):
    with pytest.raises(error, match=said):
        maximum_likelihood(
            **{"log_density": normal, "data": DATA, "bounds": BOUNDS} | changes, by=by
        )


@pytest.mark.parametrize(
    ("data", "options", "said"),
    [
        (DATA, {"by": "subjet"}, "'subjet'. Did you mean 'subject'"),
        (DATA, {"shared": ["sd"]}, "needs by"),
        (DATA.assign(subject=1), {"by": "subject"}, "two subjects"),
        (
            DATA.assign(subject=DATA.subject.mask(DATA.index == 3)),
            {"by": "subject"},
            "Row 3 has no",
        ),
    ],
)
def test_bad_subjects_are_refused_by_name(data, options, said):
    with pytest.raises(ValueError, match=said):
        maximum_likelihood(normal, data, BOUNDS, **options)
