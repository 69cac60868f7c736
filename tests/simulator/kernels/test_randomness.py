import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from beliefsim.agents import BudgetAgent
from beliefsim.environments import Constant, Environment
from beliefsim.simulator import Simulation
from beliefsim.simulator.kernels import elementary
from beliefsim.simulator.kernels.randomness import Word, philox


def word(low, high):
    return Word(low | high << 32)


@pytest.mark.parametrize(
    ("counter", "key", "answer"),
    [  # The known answers published with Random123.
        ((0,) * 4, (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
        ((2**32 - 1,) * 4, (2**32 - 1,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
        ),
    ],
)
def test_philox_gives_its_published_answers(counter, key, answer):
    result = philox(word(*key), word(*counter[:2]), word(*counter[2:]))
    assert result == (word(*answer[:2]), word(*answer[2:]))


@given(st.floats(1e-300, 1e300))
def test_log_agrees_with_the_standard_library(x):
    assert elementary.log(x) == pytest.approx(math.log(x), rel=1e-15, abs=0)


@given(st.floats(-1e6, 0))
def test_expm1_agrees_with_the_standard_library(x):
    assert elementary.expm1(x) == pytest.approx(math.expm1(x), rel=1e-15, abs=0)


def test_signal_noise_is_normal_and_independent_across_agents_and_wakeups():
    n = 50_000
    sim = Simulation(Environment(Constant(sigma0=0)), seed=1)
    sim.add(BudgetAgent(cost=1, budget=1), n=n, trace=True)
    noise = sim.run(until=4).trace.signal.to_numpy().reshape(4, n)
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.001
    series = np.vstack([noise, noise**2, np.roll(noise[0], 1)])
    assert np.abs(np.corrcoef(series) - np.eye(9)).max() < 5 * math.sqrt(5 / 2 / n)


@pytest.mark.parametrize("seed", [-1, 1.5, "1", True])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises((ValueError, TypeError), match="seed"):
        Simulation(None, seed)
