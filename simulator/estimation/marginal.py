"""The likelihood of a population, from a quadratic that stands for each subject's.

A *coordinate* is a varying parameter's logit, or a shared one's place in the unit cube. With
quadratics the subjects integrate out in closed form. docs/methods/estimation.md has the method.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .climbing import Peak, by_gradient
from .curvature import curvature

MOST_LOGIT = 12.0  # a median this far out is on its bound
_MOST_VARIANCE = 36.0  # of logits: most subjects are then at one bound or the other
SHARED_REACH = 0.2  # how far a shared coordinate may move in one step
_ALIGNED = 0.3  # a cosine
_STIFFEST = 2.0  # as a multiple of the rough curvature


class Prior(NamedTuple):
    """The mean and variance of each coordinate across subjects. A shared one has no variance."""

    mean: np.ndarray
    variance: np.ndarray

    def towards(self, other: "Prior", share: float) -> "Prior":
        """The prior that is this share of the way to another."""
        spread = (1 - share) * np.sqrt(self.variance) + share * np.sqrt(other.variance)
        return Prior(self.mean + share * (other.mean - self.mean), spread**2)


class Site(NamedTuple):
    """height + slope·x − ½ x·precision·x, where x is the coordinates less `centre`.

    `coupling[i, j]` is what the quadratic misses of the integral's cross-derivative in coordinate i
    and the variance of j, since a shared noise, say, changes the precision itself.
    With a further axis in front, it holds every subject's.
    """

    centre: np.ndarray
    height: np.ndarray
    slope: np.ndarray
    precision: np.ndarray
    coupling: np.ndarray

    def posterior(self, prior: Prior) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The log of the integral over `prior`, and the posterior's mean and precision.

        These two are of the scores (coordinate − mean) / spread, so that a spread may be zero.
        """
        spread, offset = np.sqrt(prior.variance), prior.mean - self.centre
        slope = self.slope - np.einsum("...ij,...j->...i", self.precision, offset)
        height = self.height + (offset * (self.slope + slope)).sum(axis=-1) / 2
        precision = np.eye(len(spread)) + self.precision * np.outer(spread, spread)
        pull = slope * spread
        mean = np.linalg.solve(precision, pull[..., None])[..., 0]
        log_determinant = np.linalg.slogdet(precision)[1]
        return height + ((pull * mean).sum(axis=-1) - log_determinant) / 2, mean, precision


class Marginal:
    """The log-likelihood of priors near the one at which these sites were made."""

    def __init__(self, sites: Sequence[Site], prior: Prior, varies: np.ndarray) -> None:
        raw = Site(*map(np.array, zip(*sites, strict=True)))
        self.prior, self.varies = prior, varies
        diagonal = np.einsum("sii->si", raw.precision)
        #: How far one subject's estimate typically falls from the mean, within reason.
        self.scale = np.sqrt(prior.variance + 1 / np.maximum(np.median(diagonal, axis=0), 1.0))
        self._information = abs(diagonal.sum(axis=0))

        # A site that curves upwards has no integral under a wide prior. It is flattened, and what
        # that takes from the height and from the slope in each variance is given back.
        raw, flattened = self._floored(raw, -0.9), self._floored(raw, 0.0)
        lost = raw.posterior(prior)[0] - flattened.posterior(prior)[0]
        self.sites = flattened._replace(height=raw.height + lost)
        self._tilt = (self._narrowing(flattened) - self._narrowing(raw)) / 2
        self._coupling = raw.coupling.sum(axis=0)
        self._stiffness = np.zeros((2 * varies.sum(),) * 2)
        self.height = self(prior)

    def __call__(self, prior: Prior) -> float:
        change = prior.variance - self.prior.variance
        slopes = self._tilt + (prior.mean - self.prior.mean) @ self._coupling
        tilt = slopes @ (change / (1 + abs(change) / self.scale**2))
        return float(self.sites.posterior(prior)[0].sum() + tilt)

    def site(self, subject: int) -> Site:
        """One subject's site."""
        return Site(*(part[subject] for part in self.sites))

    def best(
        self, held: tuple[int, float] | None, reach: ArrayLike = SHARED_REACH
    ) -> tuple[float, Prior]:
        """The highest prior within a safe step, perhaps with one coordinate's mean `held`."""
        region = _Region(self, self.prior, held, reach)

        def height(point: np.ndarray) -> float:
            prior = region.prior(point)
            step = self._step_to(prior)
            return self(prior) - step @ self._stiffness @ step / 2

        peak = by_gradient(height, region.start, region.information)
        return peak.height, region.prior(peak.point)

    def learn_from(self, earlier: "Marginal") -> None:
        """Shorten steps in the directions in which the slope fell faster than the sites foretold.

        Sites miss curvature where a likelihood is level on one side and steep on the other. Rounds
        would then swing about the top for ever. This is a secant update, which only ever stiffens.
        """
        step, stiffness = -self._step_to(earlier.prior), earlier._stiffness
        missed = earlier._slopes(earlier.prior) - self._slopes(earlier.prior) - stiffness @ step
        errors = self._errors()
        if (along := missed @ step) > 0:
            # Slopes that changed across the step, rather than along it, are the nodes' error.
            least = _ALIGNED * np.linalg.norm(missed * errors) * np.linalg.norm(step / errors)
            stiffness = stiffness + np.outer(missed, missed) * along / max(along, least) ** 2
        # With no limit, one wild step could stop the rounds short of the top.
        units = np.outer(errors, errors)
        strengths, directions = np.linalg.eigh(stiffness * units)
        self._stiffness = directions * np.minimum(strengths, _STIFFEST) @ directions.T / units

    def covariance(self, prior: Prior) -> tuple[np.ndarray, np.ndarray]:
        """The covariance of the means at the best prior, and which of them are unidentified."""
        region, size = _Region(self, prior, None, SHARED_REACH), len(self.varies)
        shape = curvature(region.height, Peak(self(prior), region.start))
        if shape.flat[size:].any():  # sites can miss all the curvature in a variance, so it is held
            means, variances = np.split(region.start, [size])
            shape = curvature(
                lambda point: region.height(np.append(point, variances)), Peak(self(prior), means)
            )
        widths = (region.high - region.low)[:size]
        return shape.covariance[:size, :size] * np.outer(widths, widths), shape.flat[:size]

    def information(self) -> np.ndarray:
        """A rough curvature in each mean, and then in each variance."""
        count = len(self.sites.height)
        means = np.where(self.varies, count / self.scale**2, self._information)
        return np.concatenate([means, count / 2 / self.scale[self.varies] ** 4])

    def _step_to(self, prior: Prior) -> np.ndarray:
        """The change in the means, and then in the variances, of the coordinates that vary."""
        return np.subtract(prior, self.prior)[:, self.varies].ravel()

    def _errors(self) -> np.ndarray:
        """Rough standard errors of the same."""
        means, variances = np.split(self.information(), [len(self.varies)])
        return np.append(means[self.varies], variances) ** -0.5

    def _slopes(self, prior: Prior) -> np.ndarray:
        """The slopes in the same, at `prior`."""
        steps, height = 1e-4 * self._errors(), self(prior)
        moves = np.eye(2 * len(self.varies))[np.tile(self.varies, 2)] * steps[:, None]
        ahead = [self(Prior(*np.add(prior, move.reshape(2, -1)))) for move in moves]
        return (np.array(ahead) - height) / steps

    def _floored(self, sites: Site, least: float) -> Site:
        block = np.ix_(np.arange(len(sites.height)), self.varies, self.varies)
        units = np.outer(self.scale, self.scale)[np.ix_(self.varies, self.varies)]
        strengths, directions = np.linalg.eigh(sites.precision[block] * units)
        raised = directions * np.maximum(least - strengths, 0)[:, None, :]
        precision = sites.precision.copy()
        precision[block] += raised @ directions.transpose(0, 2, 1) / units
        return sites._replace(precision=precision)

    def _narrowing(self, sites: Site) -> np.ndarray:
        """The slope of the summed log-determinants in each variance."""
        system = np.eye(len(self.varies)) + sites.precision * self.prior.variance
        return np.einsum("sii->i", np.linalg.solve(system, sites.precision))


class _Region:
    """The priors within a safe step of one, as a unit cube of means and then variances."""

    def __init__(
        self,
        marginal: Marginal,
        prior: Prior,
        held: tuple[int, float] | None,
        shared_reach: ArrayLike,
    ) -> None:
        self.marginal, varies, scale = marginal, marginal.varies, marginal.scale
        mean, variance = prior.mean.copy(), prior.variance[varies]
        reach = np.where(varies, 2 * scale, shared_reach)
        if held is not None:
            mean[held[0]], reach[held[0]] = held[1], 0.0
        lowest = np.maximum(mean - reach, np.where(varies, -MOST_LOGIT, 0))
        highest = np.minimum(mean + reach, np.where(varies, MOST_LOGIT, 1))
        widest = np.minimum(variance + 2 * scale[varies] ** 2, _MOST_VARIANCE)
        self.low = np.concatenate([lowest, np.zeros(len(variance))])
        self.high = np.concatenate([highest, widest])
        widths = self.high - self.low
        self.start = (np.concatenate([mean, variance]) - self.low) / np.where(widths, widths, 1)
        self.information = np.diag(marginal.information() * widths**2)

    def prior(self, point: np.ndarray) -> Prior:
        values, varies = self.low + point * (self.high - self.low), self.marginal.varies
        variance = np.zeros(len(varies))
        variance[varies] = np.maximum(values[len(varies) :], 0)
        return Prior(values[: len(varies)], variance)

    def height(self, point: np.ndarray) -> float:
        return self.marginal(self.prior(point))
