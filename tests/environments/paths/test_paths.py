import copy
import pickle
from dataclasses import replace

import numpy as np
import pytest

from beliefsim.environments import (
    ARMA,
    BrownianMotion,
    Environment,
    Matern,
    OrnsteinUhlenbeck,
    SquaredExponential,
)


def test_only_an_environment_with_no_name_shares_its_stream():
    unnamed, named = Environment(BrownianMotion()), Environment(BrownianMotion(), "state")
    assert (unnamed, unnamed.name, hash(unnamed)) == (named, "state", hash(named))
    assert unnamed.realise(1).at_one(2) == named.realise(1).at_one(2)
    assert named.stream is None
    copies = copy.deepcopy(unnamed), pickle.loads(pickle.dumps(unnamed))
    for twin in unnamed, *copies, replace(unnamed, process=OrnsteinUhlenbeck()):
        assert twin.stream == "state"


def test_the_expected_state_is_conditioned_on_earlier_draws_and_draws_nothing():
    process = SquaredExponential(2, level=1)
    path, twin = (Environment(2 * process).realise(1) for _ in range(2))
    drawn, asked = np.arange(4.0), np.array([3.5, 1, 1.5, 9])
    assert np.transpose(path.expected(asked)).tolist() == [[2, 4]] * 4
    values = path.at(drawn)
    means, variances = path.expected(asked)
    for time, mean, variance in zip(asked, means, variances, strict=True):
        known = drawn <= time
        exact = (2 * process).posterior(time, drawn[known], values[known], np.inf)
        assert (mean, variance) == pytest.approx(exact, abs=1e-7)
    twin.at(drawn)
    assert path.at_one(10) == twin.at_one(10)
    assert path.expected(asked)[0].tolist() == means.tolist()
    path.shock(3.5, 1)
    assert path.expected(asked)[0] - means == pytest.approx([1, 0, 0, np.exp(-(5.5**2) / 8)])


class Halving(OrnsteinUhlenbeck):
    def impulse_response(self, s, t):
        return 0.5 ** (t - s)


@pytest.mark.parametrize(
    "process",
    [BrownianMotion() + OrnsteinUhlenbeck(), Matern(2.5, 3), ARMA([0.9], [0.5]), 2 * Halving()],
    ids=repr,
)
def test_many_shocks_in_any_order_add_up(process):
    rng = np.random.default_rng(0)
    (starts, times), sizes = rng.uniform(0, 30, (2, 60)), rng.normal(size=60)
    path = Environment(process).realise(1)
    before = path.at(times)
    for start, size in zip(starts, sizes, strict=True):
        path.shock(start, size)
    responses = process.impulse_response(starts, np.maximum(times[:, None], starts))
    expected = (responses * (times[:, None] >= starts)) @ sizes
    np.testing.assert_allclose(path.at(times) - before, expected, atol=1e-11)
