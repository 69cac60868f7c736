import numpy as np
import pytest
from scipy import stats

from beliefsim.scenarios.models import drug_drift
from beliefsim.scenarios.models.drug_drift import Estimates, Variation


def simulated(rng, size, mutation, heterogeneity):
    years = np.sort(rng.choice(30, size, replace=size > 6)).astype(float)
    years -= years[0]
    errors = np.exp(rng.uniform(np.log(0.05), np.log(0.5), size))
    effect = np.cumsum(rng.normal(0, mutation * np.sqrt(np.diff(years, prepend=0))))
    return Estimates(years, rng.normal(effect - 0.3, np.hypot(errors, heterogeneity)), errors)


def test_the_likelihood_is_that_of_the_differences_from_the_first_trial():
    trials = simulated(np.random.default_rng(1), 9, 0.1, 0.2)
    covariance = 0.1**2 * np.minimum.outer(trials.years, trials.years)
    covariance += np.diag(trials.errors**2 + 0.2**2)
    contrasts = np.eye(9)[1:] - np.eye(9)[0]
    law = stats.multivariate_normal(cov=contrasts @ covariance @ contrasts.T)
    expected = law.logpdf(contrasts @ trials.values)
    assert trials.log_likelihood(Variation(0.1, 0.2)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(4))
def test_no_point_of_a_grid_fits_better_than_the_best_fit(seed):
    trials, grid = simulated(np.random.default_rng(seed), 25, 0.1, 0.1), np.linspace(0, 0.5, 26)
    highest = max(trials.log_likelihood(Variation(m, h)) for m in grid for h in grid)
    assert trials.log_likelihood(trials.best_fit()) > highest - 0.01


def share_found_to_drift(monkeypatch, files, *model):
    """With 19 fresh draws for each file, only the most extreme has p = 0.05."""
    rng = np.random.default_rng(2)
    monkeypatch.setattr(drug_drift, "_FEWEST_DRAWS", 19)
    monkeypatch.setattr(drug_drift, "_MOST_DRAWS", 19)
    return np.mean([simulated(rng, *model).drift_p_value(seed) <= 0.05 for seed in range(files)])


@pytest.mark.parametrize(("size", "heterogeneity"), [(4, 0.1), (6, 0.3), (25, 0), (25, 0.2)])
def test_trials_that_merely_differ_pass_for_drift_one_time_in_twenty(
    monkeypatch, size, heterogeneity
):
    share = share_found_to_drift(monkeypatch, 600, size, 0, heterogeneity)
    assert share == pytest.approx(0.05, abs=3 * (0.05 * 0.95 / 600) ** 0.5)


def test_real_drift_is_mostly_found(monkeypatch):
    assert share_found_to_drift(monkeypatch, 100, 25, 0.2, 0.1) > 0.7
