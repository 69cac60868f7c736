import pickle
from dataclasses import dataclass
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from sklearn.gaussian_process import kernels

from beliefsim.environments import (
    BrownianMotion,
    Constant,
    FractionalBrownianMotion,
    GaussianProcess,
    LinearTrend,
    Matern,
    OrnsteinUhlenbeck,
    Periodic,
    SquaredExponential,
)

WITH_STATE_SPACE = [
    BrownianMotion(2, 0.5, drift=1, level=3),
    LinearTrend(0.3, 2) + BrownianMotion(),
    OrnsteinUhlenbeck(2, 3) + Constant(2),
    Matern(0.5, 3),
    Matern(1.5, 3, sigma0=2),
    Matern(2.5, 3, sigma0=2),
    Periodic(4, 0.4),
    3 * (Matern(2.5, 1) - Periodic(2, 1)) + Periodic(2, 2) + 1,
]


@pytest.mark.parametrize(
    ("process", "peer"),
    [
        *[(Matern(nu, 2), kernels.Matern(2, nu=nu)) for nu in (0.5, 1, 1.5, 2.5, 7.3, np.inf)],
        (SquaredExponential(2, sigma0=3), 9 * kernels.RBF(2)),
        (2 * Periodic(4, 0.7), 4 * kernels.ExpSineSquared(0.7, 4)),
        (LinearTrend(1, 2), kernels.DotProduct(2)),
        (OrnsteinUhlenbeck(1, 2) + Constant(3), 4 * kernels.Matern(8, nu=0.5) + 9),
    ],
    ids=repr,
)
def test_covariances_are_scikit_learns(process, peer):
    t = np.linspace(0, 9, 14)
    np.testing.assert_allclose(process.covariance(t[:, None], t), peer(t[:, None]), atol=1e-12)


@pytest.mark.parametrize("process", WITH_STATE_SPACE, ids=repr)
@given(start=st.floats(0, 50), gap=st.floats(0, 50))
def test_state_space_form_has_the_mean_and_covariance_of_its_process(process, start, gap):
    space = process.state_space
    A, Q = space.step(start)
    covariance = space.loading @ space.step(gap)[0] @ (A @ space.initial @ A.T + Q) @ space.loading
    assert covariance == pytest.approx(process.covariance(start, start + gap), abs=1e-10, rel=1e-12)
    assert space.level + space.drift * start == pytest.approx(process.mean(start))


@pytest.mark.parametrize("gap", [1e-12, 1e-5, 0.49, 0.51, 3])
@pytest.mark.parametrize(
    ("nu", "strength", "response"),
    [
        (0.5, 2, lambda s: [1]),
        (1.5, 4, lambda s: [s, 1 - s]),
        (2.5, 16 / 3, lambda s: [s * s / 2, s - s * s / 2, 1 - 2 * s + s * s / 2]),
    ],
)
def test_noise_over_any_gap_is_the_integral_of_the_impulse_response(nu, strength, response, gap):
    _, Q = Matern(nu, length=np.sqrt(2 * nu)).state_space.step(gap)

    def product(s, i, j):
        return strength * response(s)[i] * response(s)[j] * np.exp(-2 * s)

    for i, j in np.ndindex(Q.shape):
        assert Q[i, j] == pytest.approx(quad(product, 0, gap, (i, j))[0], rel=1e-11, abs=0)


@pytest.mark.parametrize("nu", [0.5, 1.5, 2.5])
def test_a_huge_gap_forgets_everything(nu):
    space = Matern(nu, 1e-9).state_space
    A, Q = space.step(1e300)
    assert not A.any()
    np.testing.assert_allclose(Q, space.initial, atol=1e-15)


def test_components_that_move_alike_are_merged():
    space = (BrownianMotion(3) + Constant(2) + 2 * BrownianMotion(2, 0)).state_space
    assert (space.dimension, space.decay, space.diffusion, space.initial[0, 0]) == (1, 0, 25, 5)
    assert (BrownianMotion() + LinearTrend()).state_space.dimension == 2
    assert not space.stationary
    assert (Matern(1.5, 1) + Constant()).state_space.stationary


def test_fractional_covariance_survives_one_time_dwarfing_the_other():
    with localcontext(prec=60):
        s, t, p = Decimal("0.001"), Decimal(10**9), Decimal("1.5")
        exact = float((s**p + t**p - (t - s) ** p) / 2)
    process = FractionalBrownianMotion(0.75, sigma0=0)
    assert process.covariance(1e-3, 1e9) == pytest.approx(exact, rel=1e-13)


def test_correlation_halves_in_a_half_life():
    process = OrnsteinUhlenbeck.from_half_life(4, sigma0=3)
    assert process.covariance(1, 5) == pytest.approx(4.5)
    assert process.half_life == pytest.approx(4)


def test_a_subclass_that_changes_the_formula_loses_the_shortcuts():
    class Seasonal(OrnsteinUhlenbeck):
        def mean(self, t):
            return np.sin(t)

    class Renamed(OrnsteinUhlenbeck):
        pass

    assert Seasonal().state_space is None
    assert (Seasonal() + Constant()).state_space is None
    assert Seasonal(sigma0=0).sample([1.0]) == np.sin(1)
    assert Renamed().state_space.dimension == 1


def test_a_users_process_may_be_a_dataclass():
    @dataclass
    class Cauchy(GaussianProcess):
        length: float

        def covariance(self, s, t):
            return 1 / (1 + ((s - t) / self.length) ** 2)

    assert Cauchy(1).posterior(1, [0], [2], np.inf) == pytest.approx((1, 0.75))


@pytest.mark.parametrize("process", WITH_STATE_SPACE, ids=repr)
def test_processes_are_values(process):
    assert process.state_space is not None
    assert pickle.loads(pickle.dumps(process)) == process == eval(repr(process))
    assert len({process, eval(repr(process)), np.float64(2) * process}) == 2


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda: BrownianMotion(sigma=-1), ValueError, "BrownianMotion.sigma"),
        (lambda: Constant(level=np.nan), ValueError, "Constant.level"),
        (lambda: Matern(1.5, 0), ValueError, "Matern.length"),
        (lambda: Periodic("week", 1), TypeError, "Periodic.period"),
        (lambda: FractionalBrownianMotion(1), ValueError, "hurst"),
        (lambda: OrnsteinUhlenbeck.from_half_life(0), ValueError, "half_life"),
        (lambda: np.inf * Constant(), ValueError, "factor"),
        (lambda: Constant() * Constant(), TypeError, "unsupported"),
    ],
)
def test_bad_parameters_are_refused_by_name(build, error, words):
    with pytest.raises(error, match=words):
        build()
