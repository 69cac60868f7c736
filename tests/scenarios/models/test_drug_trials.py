import numpy as np
import pytest
from scipy import stats

from beliefsim.environments import DataWarning, read_table
from beliefsim.scenarios.models.drug_trials import Columns, read_trials

pytestmark = pytest.mark.filterwarnings("error")

VALUES, ERRORS = np.array([-0.4, 0.1, -0.25]), np.array([0.3, 0.25, 0.2])
ENDS = [VALUES + z * ERRORS for z in stats.norm.interval(0.95)]
ENDS_90 = [VALUES + z * ERRORS for z in stats.norm.interval(0.9)]
RATIOS = np.exp([VALUES, *ENDS])
TOTALS = [[4, 11, 30], [40, 95, 310], [9, 15, 41], [42, 90, 305]]


@pytest.fixture
def trials(tmp_path):
    def read(header, columns, **given):
        rows = [",".join(map(str, row)) for row in zip([1991, 1994, 1996], *columns, strict=True)]
        (tmp_path / "trials.csv").write_text("\n".join([f"year,{header}", *rows]))
        return read_trials(read_table(tmp_path / "trials.csv"), Columns(**given)).rows

    return read


@pytest.mark.parametrize(
    ("header", "columns", "given"),
    [
        ("yi,vi", [VALUES, ERRORS**2], {}),
        ("TE,seTE", [VALUES, ERRORS], {}),
        ("effect,s2", [VALUES, ERRORS**2], {"variance": "s2"}),
        ("or,ci.lb,ci.ub", RATIOS, {}),
        ("Hazard ratio,95% CI lower,95% CI upper", RATIOS, {}),
        ("RR,se,LCL,UCL", [RATIOS[0], ERRORS * RATIOS[0], *RATIOS[1:]], {}),
        ("HR,lower 90%,upper 90%", np.exp([VALUES, *ENDS_90]), {}),
        ("estimate,conf.low,conf.high", [VALUES, *ENDS], {}),
        ("md,a,b", [VALUES, *ENDS_90], {"lower": "a", "upper": "b", "coverage": 0.9}),
        ("a,b", RATIOS[1:], {"lower": "a", "upper": "b", "ratio": True}),
        ("OR,95% CI", [RATIOS[0], [f"{a}-{b}" for a, b in RATIOS[1:].T]], {}),
        ("effect,CI", [VALUES, [f'"[{a}, {b}]"' for a, b in np.transpose(ENDS)]], {}),
        ("OR,SE(log OR)", [RATIOS[0], ERRORS], {"error": "SE(log OR)"}),
        ("OR,se", [RATIOS[0], ERRORS], {"ratio": True}),
    ],
)
def test_every_way_to_report_the_same_trials_gives_the_same(trials, header, columns, given):
    found = trials(header, columns, **given)
    np.testing.assert_allclose([found.value, found.error], [VALUES, ERRORS])


def test_variances_given_as_errors_are_still_variances(trials):
    with pytest.warns(DataWarning, match="read vi as variances"):
        np.testing.assert_allclose(trials("yi,vi", [VALUES, ERRORS**2], error="vi").error, ERRORS)


def test_ratios_are_known_by_their_lopsided_intervals(trials):
    with pytest.warns(DataWarning, match="took estimate for ratios"):
        np.testing.assert_allclose(trials("estimate,lower,upper", RATIOS).value, VALUES)
    positive = trials("estimate,lower,upper", np.array([VALUES, *ENDS]) + 2)
    np.testing.assert_allclose(positive.value, VALUES + 2)


@pytest.mark.parametrize(
    ("header", "given"),
    [
        ("ai,n1i,ci,n2i", {}),
        ("ai,bi,ci,di", {}),
        ("tpos,tneg,cpos,cneg", {}),
        ("event.e,n.e,event.c,n.c", {}),
        ("Events 1,Total 1,Events 2,Total 2", {}),
        ("treated_deaths,treated_patients,control_deaths,control_patients", {}),
        ("w,x,y,z", {"counts": "w, x, y, z"}),
    ],
)
def test_counts_give_the_log_odds_ratios_of_statsmodels(trials, header, given):
    from statsmodels.stats.contingency_tables import Table2x2

    a, treated, c, control = np.array(TOTALS)
    cells = np.array([a, treated - a, c, control - c])
    found = trials(header, cells if "bi" in header or "neg" in header else TOTALS, **given)
    tables = [Table2x2(each.reshape(2, 2)) for each in cells.T]
    np.testing.assert_allclose(found.value, [table.log_oddsratio for table in tables])
    np.testing.assert_allclose(found.error, [table.log_oddsratio_se for table in tables])


def test_a_zero_gets_a_half_and_a_trial_with_no_events_is_left_out(trials):
    with pytest.warns(DataWarning) as notes:
        found = trials("ai,n1i,ci,n2i", [[0, 0, 2], [10, 10, 10], [3, 0, 2], [10, 10, 10]])
    assert list(found.value) == pytest.approx([np.log(0.5 * 7.5 / (10.5 * 3.5)), 0])
    assert "nobody had the event" in str(notes[0].message)
    assert "added 0.5" in str(notes[1].message)


@pytest.mark.parametrize(
    ("header", "columns", "given", "said"),
    [
        ("or,se", [RATIOS[0], ERRORS], {}, "--ratio for the log"),
        ("a,b", RATIOS[1:], {"lower": "a", "upper": "b"}, "--ratio or --no-ratio"),
        ("a,b", RATIOS[1:], {"lower": "a"}, "both --lower and --upper"),
        ("yi,ci.lb,ci.ub", [VALUES, *RATIOS[1:]], {}, "line 2, yi.*inside its interval"),
        ("or,ci.ub,ci.lb", RATIOS, {}, "above the interval's lower end"),
        ("or,lower,upper", [RATIOS[0], [0, 0.5, 0.5], RATIOS[2]], {}, "above 0"),
        ("or,lower,upper", RATIOS, {"coverage": 95}, "coverage must be"),
        ("n1i,ai,ci,n2i", TOTALS, {}, "ai: '40' must be at most n1i"),
        ("ai,n1i,ci,n2i", np.array(TOTALS) / 4, {}, "must be a count"),
        ("ai,n1i,ci,n2i", TOTALS, {"counts": "ai,ci"}, "four columns"),
        ("yi,vi", [VALUES, -ERRORS], {}, "line 2, vi"),
        ("yi,vi", [VALUES, ERRORS], {"error": "vi", "variance": "vi"}, "Give one of them"),
    ],
)
def test_doubtful_trials_are_refused_with_the_way_out(trials, header, columns, given, said):
    with pytest.raises(ValueError, match=said):
        trials(header, columns, **given)
