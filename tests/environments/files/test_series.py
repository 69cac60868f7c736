from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefsim.environments.files.series import read_series, times_and_values
from beliefsim.environments.files.source import DataWarning

pytestmark = pytest.mark.filterwarnings("error")

DAYS = pd.to_datetime(["2017-08-20", "2017-09-01", "2017-08-05", "2017-08-20", "2018-01-02"])
DAY_FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%y", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d.%m.%y"),
    *("%b %d %Y", "%B %d, %Y", "%d %b %Y", "%d-%b-%y", "%d%b%Y", "%A, %d %B %Y", "%a %d/%m/%Y"),
]


@pytest.fixture
def series(tmp_path):
    def read(content, **options):
        (tmp_path / "data.csv").write_text(content)
        return read_series(tmp_path / "data.csv", **options)

    return read


def dated(cells):
    return "when,y\n" + "".join(f'"{cell}",{i}\n' for i, cell in enumerate(cells))


@pytest.mark.parametrize("form", DAY_FORMS)
def test_dates_in_any_form_give_the_same_sorted_series(series, form):
    found = series(dated(DAYS.strftime(form)))
    assert list(found.index) == sorted(DAYS)
    assert list(found) == [2, 0, 3, 1, 4]


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["8/20/17", "9/1/17"], ["2017-08-20", "2017-09-01"]),
        (["2017-08-01", "20.8.2017", "Sep 2nd 2017"], ["2017-08-01", "2017-08-20", "2017-09-02"]),
        (["8/20/17 1:05 PM", "9/1/17 0:30"], ["2017-08-20 13:05", "2017-09-01 00:30"]),
        (["2017-08-20T01:00+02:00", "2017-08-20T00:00Z"], ["2017-08-19 23:00", "2017-08-20 00:00"]),
        (["2017082013", "2017082014"], ["2017-08-20 13:00", "2017-08-20 14:00"]),
        (["2017Q4", "2018-Q1", "Q2 2018"], ["2017-10-01", "2018-01-01", "2018-04-01"]),
        (["2017-08", "2017m9", "10/2017"], ["2017-08-01", "2017-09-01", "2017-10-01"]),
        (["192607", "192608"], ["1926-07-01", "1926-08-01"]),
        (["Dec-99", "Jan-00", "Feb-00"], ["1999-12-01", "2000-01-01", "2000-02-01"]),
        (["2017-W01", "2017-W02"], ["2017-01-02", "2017-01-09"]),
        (["12/31/60", "12/31/99", "12/31/17"], ["1960-12-31", "1999-12-31", "2017-12-31"]),
        (["1/1/2001", "1/1/2002"], ["2001-01-01", "2002-01-01"]),
    ],
)
def test_clock_times_and_periods_are_dates_too(series, cells, meant):
    assert list(series(dated(cells)).index) == list(pd.to_datetime(meant))


@pytest.mark.parametrize("day", ["2017-08-20", "20.08.2017", "Aug 20 2017"])
@pytest.mark.parametrize(
    ("zone", "utc"),
    [
        ("GMT+2", "10:00"),
        ("UTC+02:00", "10:00"),
        ("UTC−5", "17:00"),
        ("UTC +5:30", "06:30"),
        ("GMT+0200 (Central European Summer Time)", "10:00"),
        ("+02:00", "10:00"),
    ],
)
def test_an_offset_is_ahead_of_utc_with_or_without_a_name(series, day, zone, utc):
    found = series(dated([f"{day} 12:00:00 {zone}"] * 2))
    assert found.index[0] == pd.Timestamp(f"2017-08-20 {utc}")


@pytest.mark.parametrize(("summer", "winter"), [("EDT", "EST"), ("CEST", "CET"), ("BST", "GMT")])
def test_an_hour_passes_when_the_clocks_go_back(series, summer, winter):
    found = series(dated(f"2017-10-29 01:30 {zone}" for zone in (summer, winter)))
    assert found.index[1] - found.index[0] == pd.Timedelta(hours=1)
    assert list(found) == [0, 1]


def test_an_unknown_zone_is_local_time_unless_there_are_others(series):
    assert series(dated(["2017-10-29 01:30 IST"] * 2)).index[0].hour == 1
    with pytest.raises(ValueError, match=r"line 3.*unknown offset"):
        series(dated(["2017-10-29 01:30 UTC", "2017-10-29 01:30 IST"]))


ACROSS = """"Source","Made up",

"Country","Code","Indicator",{},
"North","NOR","People","10","","12","13",
"North","NOR","Farms","1","2","3","4",
"South","SOU","People","50","51","52","53",
"""


@pytest.mark.parametrize(
    ("form", "first"),
    [("{}", 2001), ("{0} [YR{0}]", 2001), ("X{}", 2001), ("1/22/{}", pd.Timestamp("2001-01-22"))],
)
def test_times_may_run_across_the_header(series, form, first):
    content = ACROSS.format(",".join(form.format(year) for year in range(2001, 2005)))
    found = series(content, value="south")
    assert (found.index[0], list(found)) == (first, [50, 51, 52, 53])
    with pytest.warns(DataWarning, match=r"left out 1 column with no value on line 4 .*2002"):
        assert list(series(content, value="NOR; people")) == [10, 12, 13]
    with pytest.raises(ValueError, match=r"run across.*--value.*'North', 'South'"):
        series(content)
    with pytest.raises(ValueError, match="'North; People', 'North; Farms'"):
        series(content, value="North")
    with pytest.raises(ValueError, match="Did you mean 'South'"):
        series(content, value="Soth")


def test_years_in_the_header_are_only_names_if_the_times_run_down(series):
    content = "month,2019,2020,2021\n1,5,6,7\n2,8,3,10\n"
    assert series(content, value="2020").to_dict() == {1: 6, 2: 3}


def test_day_and_month_that_cannot_be_told_apart_need_the_option(series):
    content = dated(["01/01/2017", "01/02/2017", "01/03/2017"])
    with pytest.raises(ValueError, match=r"line 3.*01/02/2017.*dayfirst=.*--day-first or --month"):
        series(content)
    assert list(series(content, dayfirst=True).index.month) == [1, 2, 3]
    assert list(series(content, dayfirst=False).index.day) == [1, 2, 3]


def test_dayfirst_does_not_swap_a_date_that_starts_with_its_year(series):
    found = series(dated(["2017-01-02", "2017/01/03 1:00 PM"]), dayfirst=True)
    assert list(found.index.day) == [2, 3]


@pytest.mark.parametrize(
    ("cells", "options", "said"),
    [
        (["8/20/17", "8/21/17", "22/8/17"], {}, "line 4.*22/8/17.*with the month first"),
        (["8/20/17", "8/21/17"], {"dayfirst": True}, "line 2.*with the day first"),
        (["2017-08-20", "2017-02-30", "2017-08-21"], {}, "line 3.*not a date"),
        (["2017-08-20", "2017-13-01", "2017-08-21"], {}, "line 3.*not a date"),
        (["2017-08-20", "today", "2017-08-21", "2017-08-22"], {}, "line 3.*not a date"),
        ([*range(20170820, 20170829), 20171345], {}, "line 11.*not a date"),
        (["Aug 20", "Aug 21"], {}, "line 2.*not a date"),
        (["17-08-20", "17-08-21", "17-08-22"], {}, "year first or last"),
        ([f"12/31/{year:02}" for year in range(100)], {}, "need their century"),
        (["1871", "c. 1872", "1873", "1874"], {}, "line 3.*'c. 1872' is not a number"),
    ],
)
def test_a_time_that_is_wrong_or_doubtful_is_refused_by_line(series, cells, options, said):
    with pytest.raises(ValueError, match=said):
        series(dated(cells), **options)


@given(
    st.lists(st.dates(date(1950, 1, 1), date(2025, 1, 1)), max_size=8), st.sampled_from(DAY_FORMS)
)
def test_any_dates_come_back(tmp_path_factory, days, form):
    path, days = tmp_path_factory.mktemp("any") / "x.csv", [date(1999, 12, 31), *days]
    path.write_text(dated(day.strftime(form) for day in days))
    assert list(read_series(path).index.date) == sorted(days)


@pytest.mark.parametrize(
    "content",
    [
        "a,b\n1872,6.5\n1871,5\n",
        "1872,6.5\n1871,5\n",
        "x,T\n1872,6.5\n1871,5\n",
        "flow,Year\n6.5,1872\n5,1871\n",
        "river,year,flow,remarks\nNile,1872,6.5,\nNile,1871,5,checked\n",
        '"","when","flow"\n"1",1872,6.5\n"2",1871,5\n',
        ",flow\n1872,6.5\n1871,5\n",
    ],
)
def test_years_stay_numbers_and_the_columns_are_found(series, content):
    found = series(content)
    assert found.index.dtype.kind == "i"
    assert list(found.items()) == [(1871, 5), (1872, 6.5)]


def test_a_second_column_called_time_is_the_time_if_it_alone_rises(series):
    assert series("y,time\n9,1\n4,2\n7,3\n").to_dict() == {1: 9, 2: 4, 3: 7}
    assert series("trial,time\n1,9\n2,4\n3,7\n").to_dict() == {1: 9, 2: 4, 3: 7}


@pytest.mark.parametrize("missing", ["NA", ""])
def test_a_lone_column_counts_its_rows_past_a_missing_value(series, missing):
    with pytest.warns(DataWarning, match=r"1 row with no y \(line 3\)"):
        assert series(f"y\n5\n{missing}\n7\n8\n").to_dict() == {0: 5, 2: 7, 3: 8}


def test_a_choice_of_columns_is_left_to_the_user(series):
    content = "Date,Harvey,Irma\n8/20/17,1,2\n8/21/17,3,4\n"
    with pytest.raises(ValueError, match=r"Harvey, Irma.*--value"):
        series(content)
    assert list(series(content, value=" irma")) == [2, 4]
    assert series(content, time="harvey", value="Irma").to_dict() == {1: 2, 3: 4}
    with pytest.raises(ValueError, match=r"'year', which repeats, or in 'month'.*--time"):
        series("year,month,y\n2017,1,5\n2017,2,6\n", value="y")
    with pytest.raises(ValueError, match="no column of values"):
        series("year\n1871\n1872\n")


def test_a_spreadsheet_keeps_its_dates(tmp_path):
    pd.DataFrame({"y": [1.234, 5, 6, 7, 8], "on": DAYS}).to_excel(tmp_path / "a.xlsx", index=False)
    found = read_series(tmp_path / "a.xlsx")
    assert list(found.index) == sorted(DAYS)
    assert list(found) == [6, 1.234, 7, 5, 8]


def test_the_wikipedia_series_is_read_as_pandas_reads_it(data_file):
    path = data_file("wikipedia_log_views.csv")
    plain = pd.read_csv(path, parse_dates=["ds"], index_col="ds")
    found, plain = read_series(path), plain.y.sort_index()
    assert list(found.index) == list(plain.index)
    np.testing.assert_allclose(found, plain, rtol=1e-15)


@pytest.mark.parametrize(
    "index",
    [
        [1874, 1870, 1871, 1874.0],
        pd.to_datetime(["2017-08-24", "2017-08-20", "2017-08-21", "2017-08-24"]),
        pd.PeriodIndex(["2017-08-24", "2017-08-20", "2017-08-21", "2017-08-24"], freq="D"),
        [date(2017, 8, day) for day in (24, 20, 21, 24)],
        pd.to_timedelta([96, 0, 24, 96], unit="h"),
    ],
)
def test_time_counts_from_the_first_value_and_dates_count_in_days(index):
    times, values = times_and_values(pd.Series([1, None, 3, 4], index))
    assert (list(times), list(values)) == ([0, 3, 3], [3, 1, 4])


def test_a_plain_sequence_has_unit_steps():
    times, values = times_and_values([5, np.nan, 7])
    assert (list(times), list(values)) == ([0, 2], [5, 7])


@pytest.mark.parametrize(
    ("bad", "error", "said"),
    [
        ([], ValueError, "no values"),
        ([1, np.inf], ValueError, "finite"),
        (pd.Series([1, 2], [0, np.nan]), ValueError, "Every time"),
        (["a", "b"], TypeError, "must be numbers"),
        (pd.Series([1, 2], ["a", "b"]), TypeError, "numbers or dates"),
        (np.ones((3, 2)), TypeError, "one column"),
        ("nile.csv", TypeError, "read_series"),
    ],
)
def test_what_is_no_series_is_refused(bad, error, said):
    with pytest.raises(error, match=said):
        times_and_values(bad)
