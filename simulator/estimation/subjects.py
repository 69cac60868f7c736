"""One subject's likelihood, integrated over the population and summed up as a `Site`.

The site is the quadratic that gives the true integral, and the true posterior mean and covariance,
as in expectation propagation. docs/methods/estimation.md has the method.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .climbing import Peak, by_gradient, highest, jitter
from .curvature import curvature
from .marginal import Prior, Site

#: A subject's log-likelihood at each row of coordinates.
Heights = Callable[[np.ndarray], np.ndarray]

#: Stands for the log-likelihood of parameters that are refused.
REFUSED = -1e12

_MOST_SCORE = 12.0  # no subject is sought further out than this many standard deviations
_WIDENING = 1.3  # nodes reach further than a normal's would, in case a tail is heavy
_POOR = 0.3  # a smaller share of effective nodes means that they have missed the posterior


class _Cloud(NamedTuple):
    """Weighted nodes that stand for a posterior, in standard scores of the prior."""

    scores: np.ndarray
    weights: np.ndarray
    heights: np.ndarray
    log_integral: float
    efficiency: float


class Subject:
    """The likelihood of one subject, whose `number` fixes the nodes of its integrals."""

    def __init__(self, heights: Heights, rows: int, number: int, varies: np.ndarray) -> None:
        self.heights, self.rows, self.number, self.varies = heights, rows, number, varies
        self._nodes: dict[tuple[int, int], tuple[np.ndarray, np.ndarray]] = {}

    def site(self, prior: Prior, last: Site | None, rough: bool) -> Site:
        """The site under `prior`. The `last` one says where to look, and `rough` saves nodes."""
        size, spread = len(prior.mean), np.sqrt(prior.variance)
        scores, precision, known = np.zeros(size), np.eye(size), np.zeros(size)
        if last is not None:
            (_, scores, precision), known = last.posterior(prior), np.diag(last.precision)
        # Nodes cannot show the shape of the likelihood in a coordinate that hardly varies.
        wide = (prior.variance * known > 0.2) | (spread > 0.3)
        slab = _Slab(self.heights, prior, scores, wide)
        count = int(wide.sum())
        few = 2 ** math.ceil(math.log2(2 * count + 2))
        nodes = self._standard_nodes(count, few if rough else 4 * few)

        mean, covariance = scores[wide], np.linalg.inv(precision[np.ix_(wide, wide)])
        cloud = None if last is None and count else slab.cloud(mean, covariance, nodes)
        if cloud is None or (cloud.efficiency < _POOR / 2 and count):
            guesses = [mean] if cloud is None else [mean, cloud.scores[cloud.weights.argmax()]]
            if last is None:
                guesses += [*np.eye(count), *-np.eye(count)]
            mode, around = slab.laplace(guesses, self.rows)
            again = slab.cloud(mode, around, nodes)
            if cloud is None or again.efficiency > cloud.efficiency:
                cloud, covariance = again, around
        mean = cloud.weights @ cloud.scores
        offsets = cloud.scores - mean
        # Few effective nodes would understate the covariance.
        trust = min(cloud.efficiency / _POOR, 1.0) * 0.999999
        covariance = trust * (offsets.T * cloud.weights) @ offsets + (1 - trust) * covariance

        centre, slope, curve = slab.coordinates(mean), np.zeros(size), np.zeros((size, size))
        height = cloud.log_integral + (mean @ mean - np.linalg.slogdet(covariance)[1]) / 2
        slope[wide] = mean / spread[wide]
        units = np.outer(spread[wide], spread[wide])
        curve[np.ix_(wide, wide)] = (np.linalg.inv(covariance) - np.eye(count)) / units
        site = Site(centre, np.array(height), slope, curve, np.zeros((size, size)))
        if not wide.all():
            if not rough and count:
                cloud = slab.cloud(mean, covariance, self._standard_nodes(count, few))
            self._add_narrow(site, slab, cloud, known[~wide])
        return site

    def mode(self, prior: Prior, site: Site) -> np.ndarray:
        """The coordinates at which the posterior is highest."""
        _, scores, precision = site.posterior(prior)
        wide = prior.variance > 0
        slab = _Slab(self.heights, prior, scores, wide)
        if not wide.any():
            return prior.mean
        peak = slab.climb([scores[wide]], precision[np.ix_(wide, wide)], tolerance=1e-5)
        return slab.coordinates(_scores(peak.point))

    def _add_narrow(self, site: Site, slab: "_Slab", cloud: _Cloud, known: np.ndarray) -> None:
        """Fill in the coordinates that hardly vary, by differences at each node."""
        wide, narrow = slab.wide, np.flatnonzero(~slab.wide)
        steps = np.where(known, np.minimum(0.03 / np.sqrt(abs(known) + 1e-9), 1e-2), 1e-4)
        # Near a bound a likelihood often changes fast. On it, it is studied from just inside.
        at = site.centre[narrow]
        room = np.where(self.varies[narrow], math.inf, np.minimum(at, 1 - at))
        steps = np.minimum(steps, np.maximum(room / 20, 1e-6))
        inwards = np.where(room < steps, np.clip(at, steps, 1 - steps) - at, 0)
        kept = cloud.weights > 1e-6
        places = slab.coordinates(cloud.scores[kept])
        places[:, narrow] += inwards
        size, moves = len(narrow), np.eye(len(wide))[narrow] * steps[:, None]
        i, j = np.triu_indices(size, 1)
        stencil = np.vstack([moves, -moves, moves[i] + moves[j], 0 * moves[: int(inwards.any())]])
        # One node at a time, for the sake of a log-density that remembers its last few calls.
        around = np.transpose([self.heights(place + stencil) for place in places])
        here = around[-1] if inwards.any() else cloud.heights[kept]
        ahead, behind, both, _ = np.split(around, [size, 2 * size, 2 * size + len(i)])
        falls = np.empty((size, size, len(places)))
        with np.errstate(invalid="ignore"):
            slopes = (ahead - behind) / (2 * steps[:, None])
            falls[np.diag_indices(size)] = 2 * here - ahead - behind
            falls[i, j] = falls[j, i] = ahead[i] + ahead[j] - both - here
        usable = np.isfinite(falls).all(axis=(0, 1))
        if not usable.any():
            return
        weights = cloud.weights[kept][usable] / cloud.weights[kept][usable].sum()
        offsets = (places - site.centre)[np.ix_(usable, wide)]
        design = np.column_stack([np.ones(len(offsets)), offsets]) * np.sqrt(weights)[:, None]
        observed = (slopes[:, usable] * np.sqrt(weights)).T
        fitted = np.linalg.lstsq(design, observed, rcond=1e-9)[0]
        rest = observed - design @ fitted
        curve = falls[..., usable] @ weights / np.outer(steps, steps) - rest.T @ rest
        site.slope[narrow] = fitted[0] + curve @ inwards
        site.precision[np.ix_(narrow, narrow)] = curve
        site.precision[np.ix_(wide, narrow)] = -fitted[1:]
        site.precision[np.ix_(narrow, wide)] = -fitted[1:].T
        variance_scores = (offsets / slab.axes.sum(axis=1) ** 2) ** 2 / 2
        site.coupling[np.ix_(narrow, wide)] = (rest.T * np.sqrt(weights)) @ variance_scores

    def _standard_nodes(self, size: int, pairs: int) -> tuple[np.ndarray, np.ndarray]:
        """Nodes and weights that have a standard normal's first three moments exactly."""
        from scipy.special import ndtri
        from scipy.stats.qmc import Sobol

        if not size:
            return np.zeros((1, 0)), np.ones(1)
        if (size, pairs) not in self._nodes:
            # Each subject has other nodes, so that their errors cancel in the sum.
            shares = Sobol(size, seed=self.number).random(pairs)
            shares[:, 0] /= 2  # the mirror images fill the other half
            nodes = _WIDENING * ndtri(np.vstack([shares, 1 - shares]))
            weights = np.exp(-(nodes**2).sum(axis=1) * (1 - _WIDENING**-2) / 2)
            weights /= weights.sum()
            strengths, directions = np.linalg.eigh((nodes.T * weights) @ nodes)
            whitening = directions / np.sqrt(strengths) @ directions.T
            self._nodes[size, pairs] = nodes @ whitening, weights
        return self._nodes[size, pairs]


class _Slab:
    """A posterior over the `wide` coordinates' standard scores, with the rest held at `scores`."""

    def __init__(
        self, heights: Heights, prior: Prior, scores: np.ndarray, wide: np.ndarray
    ) -> None:
        spread = np.sqrt(prior.variance)
        self.heights, self.wide = heights, wide
        self.origin = prior.mean + np.where(wide, 0, spread * scores)
        self.axes = np.diag(spread)[wide]

    def coordinates(self, scores: np.ndarray) -> np.ndarray:
        return self.origin + scores @ self.axes

    def cloud(
        self, mean: np.ndarray, covariance: np.ndarray, standard: tuple[np.ndarray, np.ndarray]
    ) -> _Cloud:
        """Importance sampling from a normal, which is exact if that is the posterior."""
        (nodes, base), root = standard, np.linalg.cholesky(covariance)
        scores = mean + nodes @ root.T
        heights = self.heights(self.coordinates(scores))
        logs = np.maximum(heights, REFUSED) + ((nodes**2).sum(axis=1) - (scores**2).sum(axis=1)) / 2
        weights = base * np.exp(logs - logs.max())
        log_integral = logs.max() + math.log(weights.sum()) + np.log(root.diagonal()).sum()
        weights /= weights.sum()
        return _Cloud(scores, weights, heights, log_integral, 1 / (weights**2 / base).sum())

    def laplace(self, guesses: list[np.ndarray], rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The posterior's mode, and the inverse of its curvature there."""
        size = len(self.axes)
        peak = self.climb(
            guesses, np.eye(size) + rows * self.axes @ self.axes.T / 4, tolerance=0.01
        )
        if peak.height == -math.inf:
            return _scores(peak.point), np.eye(size)
        shape = curvature(self._height, peak, jitter(self._height, peak.point))
        strengths, directions = np.linalg.eigh(shape.covariance * (2 * _MOST_SCORE) ** 2)
        # Where there is no curvature to go by, the prior's will do.
        strengths = np.where(strengths > 1e-14, np.minimum(strengths, 1), 1)
        mode, deviations = _scores(peak.point), np.sqrt(strengths)
        for k, direction in enumerate(directions.T):
            # On a kink or a cliff the curvature is boundless, though the posterior is not narrow.
            while deviations[k] < 0.3:
                move = deviations[k] * direction
                if max(self._at(mode + move), self._at(mode - move)) < peak.height - 0.1:
                    break
                deviations[k] *= 3
        return mode, directions * deviations**2 @ directions.T

    def climb(self, guesses: list[np.ndarray], precision: np.ndarray, tolerance: float) -> Peak:
        points = [np.clip(0.5 + guess / (2 * _MOST_SCORE), 0, 1) for guess in guesses]
        start = highest([Peak(self._height(point), point) for point in points]).point
        return by_gradient(
            self._height, start, precision * (2 * _MOST_SCORE) ** 2, tolerance=tolerance
        )

    def _height(self, point: np.ndarray) -> float:
        return self._at(_scores(point))

    def _at(self, scores: np.ndarray) -> float:
        return float(self.heights(self.coordinates(scores[None]))[0] - scores @ scores / 2)


def _scores(point: np.ndarray) -> np.ndarray:
    return (point - 0.5) * 2 * _MOST_SCORE
