import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Replay, SquaredExponential, calibrate
from beliefsim.simulator import Simulation

WALK = BrownianMotion()


def dated(index):
    return pd.Series(np.random.default_rng(0).normal(size=len(index)).cumsum(), index)


@pytest.mark.parametrize(
    ("frequency", "unit"),
    [
        *((frequency, "quarter") for frequency in ("QS", "QE", "BQE", "BQS")),
        *(("ME", "month"), ("MS", "Months"), ("YE", "year"), ("W", "week"), ("h", "hour")),
        *(("min", "minute"), ("s", "second"), ("D", "day")),
    ],
)
def test_regular_dates_are_whole_units_apart(frequency, unit):
    series = dated(pd.date_range("1970-01-01", periods=202, freq=frequency, tz="UTC"))
    assert Replay(series[::-1], WALK, unit=unit).times.tolist() == list(range(202))


@given(st.sets(st.integers(0, 400), min_size=2), st.integers(1, 28))
def test_months_are_counted_whatever_is_missing(months, day):
    months = sorted(months)
    series = dated([pd.Timestamp(1990 + m // 12, 1 + m % 12, day).date() for m in months])
    series.iloc[0] = np.nan if len(months) > 2 else 0
    kept = np.array(months)[series.notna()]
    assert Replay(series, WALK, unit="month").times.tolist() == (kept - kept[0]).tolist()


def test_daily_rows_stay_evenly_spaced_in_years():
    times = Replay(dated(pd.date_range("2020-01-01", periods=90)), WALK, unit="year").times
    assert times == pytest.approx(np.arange(90) / 365.2425)


def test_quarters_make_one_wake_up_each_and_a_process_in_quarters():
    series = dated(pd.period_range("1959Q1", periods=203, freq="Q"))
    replay = Replay(series, unit="quarter")
    sim = Simulation(replay, seed=1)
    sim.add(MyopicAgent(cost=1), trace=True)
    assert sim.run(until=replay.end).trace.state.tolist() == series.tolist()[:-1]
    assert calibrate("ou", series, unit="quarter") == calibrate("ou", series.to_numpy())


@pytest.mark.parametrize("process", [WALK, SquaredExponential(1)])
def test_a_held_row_lasts_until_the_next(process):
    series = pd.Series([5.0, 7, 6, 9], np.array([0.1, 0.2, 0.4, 0.7]) + 1)
    sim = Simulation(Replay(series, process, hold=True), seed=1)
    assert sim.state([0, 0.0999, 0.1, 0.29, 0.3, 0.59, 0.6]).tolist() == [5, 5, 7, 7, 6, 6, 9]
    with pytest.raises(ValueError, match="ends at time"):
        sim.state(0.7)


def test_named_replays_fill_their_gaps_independently():
    def middles(**name):
        return Replay(np.zeros(2000), WALK, **name).realise(1).at(np.arange(1999) + 0.5)

    assert abs(np.corrcoef(middles(), middles(name="other"))[0, 1]) < 4 / 1999**0.5


def test_the_expected_state_draws_nothing():
    process, rows = SquaredExponential(1.0, level=2), np.array([1.0, 3, 2])
    path, twin = (Replay(rows, process).realise(1) for _ in range(2))
    times = np.array([0.3, 1, 1.5])
    np.testing.assert_allclose(
        path.expected(times), process.posterior(times, range(3), rows, np.inf), atol=1e-9
    )
    assert path.at_one(1.7) == twin.at_one(1.7)


@pytest.mark.parametrize("seed", range(3))
def test_the_default_prior_starts_where_a_drifting_series_does(seed):
    series = (1 + 0.3 * np.random.default_rng(seed).normal(size=300)).cumsum()
    process = Replay(series).process
    assert abs(process.mean(0) - series[0]) < 3 * process.covariance(0, 0) ** 0.5


@pytest.mark.parametrize(
    ("options", "error", "said"),
    [
        ({"unit": "quater"}, ValueError, "Did you mean 'quarter'"),
        ({"unit": "year"}, ValueError, "plain numbers"),
        ({"hold": "yes"}, TypeError, "hold must be True or False"),
    ],
)
def test_bad_options_are_refused(options, error, said):
    with pytest.raises(error, match=said):
        Replay([1, 2, 3], WALK, **options)


@pytest.mark.parametrize("unit", [None, "hour", "month", "year"])
@pytest.mark.parametrize("kind", ["stamps", "periods", "dates", "zoned"])
def test_recorded_rows_have_their_dates(kind, unit):
    stamps = pd.to_datetime(["2020-04-01", "2020-01-01", "2020-04-01", "2020-02-01", "2019-01-01"])
    index = {
        "stamps": stamps,
        "periods": stamps.to_period("M"),
        "dates": stamps.date,
        "zoned": stamps.tz_localize("UTC").tz_convert("Asia/Tokyo"),
    }[kind]
    replay = Replay(pd.Series([1, 2, 3, 4, None], index), WALK, unit=unit)
    expected = np.array(["2020-01-01", "2020-02-01", "2020-04-01"], "datetime64[us]")
    assert (replay.recorded.labels == expected).all()


def test_rows_with_no_dates_keep_their_own_numbers():
    years = Replay(pd.Series([1, 2, None], [1872, 1871, 1870]), WALK).recorded
    assert [each.tolist() for each in years] == [[0, 1], [2, 1], [1871, 1872]]
    durations = Replay(pd.Series([1, 2], pd.to_timedelta([1, 2], "D")), WALK)
    assert durations.recorded.labels[0] == np.timedelta64(1, "D")
