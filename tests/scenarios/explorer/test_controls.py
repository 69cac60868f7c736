from pathlib import Path
from typing import Annotated, Literal, Unpack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefsim.scenarios import Reading, Slider
from beliefsim.scenarios.explorer.controls import controls_of
from beliefsim.scenarios.framework.options import arguments_of


def controls(build, **given):
    values = {each.name: each.default for each in arguments_of(build)} | given
    return {each.argument.name: each for each in controls_of(build, values)}


def test_only_numbers_and_listed_choices_have_controls():
    def build(
        seed=None,
        n=10,
        cost=0.5,
        rate: float | None = None,
        social=True,
        rule: Literal["a", "b"] | None = None,
        formula="x + 1",
        data: Path = Path("views.csv"),
        weights=(1, 2),
        anything=None,
        **reading: Unpack[Reading],
    ): ...

    found = controls(build)
    assert list(found) == ["n", "cost", "rate", "social", "rule"]
    assert found["social"].values == (True, False)
    assert found["rule"].values == (None, "a", "b")
    assert found["rate"].stops == ()


def test_a_count_stays_whole_and_an_empty_box_is_the_default():
    def build(n=10, size: int = 3, cost: float = 1): ...

    found = controls(build)
    assert [repr(found["n"].accept(typed)) for typed in ("2e1", "2.5", " ")] == ["20", "2.5", "10"]
    assert repr(found["cost"].accept("2")) == "2.0"
    assert all(isinstance(stop, int) for stop in found["size"].stops)


@pytest.mark.parametrize("typed", ["0,25", "100,000", "1/4", "40%", "nan", "__import__('os')"])
def test_what_is_not_plainly_a_number_is_refused(typed):
    with pytest.raises(ValueError, match="Write cost as a number"):
        controls(lambda cost=0.5: None)["cost"].accept(typed)


def test_a_log_slider_spends_as_much_of_its_length_on_each_decade():
    def build(cost: Annotated[float, Slider(0.01, 100, log=True)] = 1.0): ...

    stops = controls(build)["cost"].stops
    assert [stops.index(each) for each in (0.01, 0.1, 1, 10, 100)] == [0, 25, 50, 75, 100]


@given(st.one_of(st.integers(-(10**9), 10**9), st.floats(-1e12, 1e12, allow_subnormal=False)))
def test_any_default_is_a_stop_of_a_slider_that_can_move(default):
    def build(value=default): ...

    control = controls(build)["value"]
    assert control.stops[control.nearest_stop(default)] == default
    assert 2 <= len(control.stops) <= 102


@pytest.mark.parametrize("ends", [(1, 1), (2, 1), (0, float("inf")), (float("nan"), 1)])
def test_a_slider_with_no_range_is_refused(ends):
    with pytest.raises(ValueError, match="the low below the high"):
        Slider(*ends)
