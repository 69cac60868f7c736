"""Partial pooling: the population under which all the subjects' rows are likeliest."""

import itertools
import math
import time
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..pool import Pool
from .bounds import Bounds, on_bound
from .densities import Likelihood, confounded
from .fit import Fit
from .marginal import MOST_LOGIT, SHARED_REACH, Marginal, Prior, Site
from .population import Population
from .profiles import interval_end
from .search import maximise
from .subjects import REFUSED, Subject
from .watching import on_one_thread, watching

if TYPE_CHECKING:
    import pandas as pd

_PILOT = 4  # how many subjects, taken as one, say where to begin
_MOST_PILOTS = 8
_WORTH_WORKERS = 1.5e-3  # seconds for one call on every subject; a fit makes hundreds
_MOST_ROUNDS, _ROUGH_ROUNDS = 40, 3
_VAGUE = 2.0  # a median whose logit has a larger standard error is not pinned down


class _Job(NamedTuple):
    """Make a subject's site, from its `last` one."""

    subject: int
    prior: Prior
    last: Site | None
    rough: bool


class _Climb(NamedTuple):
    """Find a subject's posterior mode."""

    subject: int
    prior: Prior
    site: Site


class _Solution(NamedTuple):
    height: float
    prior: Prior
    marginal: Marginal
    converged: bool


class Pooled:
    """The subjects' likelihoods, and which parameters vary among them."""

    def __init__(
        self, likelihoods: list[Likelihood], box: Bounds, varies: np.ndarray, workers: int | None
    ) -> None:
        self.likelihoods, self.box, self.varies, self.workers = likelihoods, box, varies, workers
        self.subjects = [
            Subject(partial(self._heights, each), each.size, number, varies)
            for number, each in enumerate(likelihoods)
        ]

    def fit(self, index: "pd.Index", start: Mapping[str, float] | None) -> Fit:
        """The fit, with `index` naming the subjects."""
        import pandas as pd

        box, varies = self.box, self.varies
        with watching():
            point, began = self._pilot(start), time.process_time()
            silent = confounded(self.likelihoods, box, point)
            seconds = (time.process_time() - began) / (2 * len(box))
            if self.workers is None and seconds < _WORTH_WORKERS:
                self.workers = 1
            first = Prior(self._coordinates(point), np.where(varies & ~silent, 1.0, 0.0))
            with Pool(self._work, workers=self.workers) as pool:
                found = self._solve(pool, first, None)
                prior, marginal = found.prior, found.marginal
                jobs = [_Climb(k, prior, marginal.site(k)) for k in range(len(self.subjects))]
                modes = pool.map(jobs, progress=False)
        subjects = pd.DataFrame(self._values(np.array(modes)), index, box.names)
        for likelihood, mode in zip(self.likelihoods, subjects.to_dict("records"), strict=True):
            likelihood.exactly(mode)

        covariance, flat = marginal.covariance(prior)
        errors = np.sqrt(np.diag(covariance))
        vague = varies & (flat | (errors > _VAGUE) | (errors == 0))
        at_bounds = np.where(varies, vague & (abs(prior.mean) > 3), on_bound(prior.mean))
        medians = self._values(prior.mean)
        slopes = np.where(
            varies,
            (medians - box.low) * (box.high - medians) / (box.high - box.low),
            box.slopes(box.point(medians)),
        )
        parameters = dict(zip(box.names, medians.tolist(), strict=True))
        spreads = dict(zip(box.names, np.sqrt(prior.variance).tolist(), strict=True))
        return Fit(
            parameters=parameters,
            bounds=box.ranges,
            matrix=covariance * np.outer(slopes, slopes),
            converged=found.converged,
            at_bounds=tuple(itertools.compress(box.names, at_bounds)),
            unidentified=tuple(itertools.compress(box.names, silent | (flat | vague) & ~at_bounds)),
            log_likelihood=found.height,
            n_rows=sum(each.size for each in self.likelihoods),
            profile=partial(self._interval, found, errors),
            subjects=subjects,
            populations={
                name: Population(parameters[name], spreads[name], *box.ranges[name])
                for name in itertools.compress(box.names, varies)
            },
        )

    def _pilot(self, start: Mapping[str, float] | None) -> np.ndarray:
        """A point that suits a few of the subjects together."""
        if start is not None and len(start) == len(self.box):
            return self.box.start(start)
        few = self.likelihoods[:: math.ceil(len(self.likelihoods) / _PILOT)]

        def together(**parameters: float) -> float:
            return sum(each(**parameters) for each in few)

        for _ in range(_MOST_PILOTS):
            found = maximise(together, self.box.ranges, start=start, rows=sum(f.size for f in few))
            if found.height == -math.inf:
                for each in few:
                    each.exactly(found.parameters)
            # A shared delay, say, must leave room for everyone's fastest trial.
            misfits = [each.impossible_rows(found.parameters) for each in self.likelihoods]
            worst = self.likelihoods[int(np.argmax(misfits))]
            if self.varies.all() or not max(misfits) or worst in few:
                break
            few.append(worst)
        return found.point

    def _solve(
        self,
        pool: Pool[_Job | _Climb, Any],
        prior: Prior,
        last: Marginal | None,
        held: tuple[int, float] | None = None,
    ) -> _Solution:
        """Alternate between the subjects' sites under a prior, and the best prior for them."""
        rough, retreats, reach = last is None, 0, np.full(len(self.box), SHARED_REACH)
        slack = 1 + 0.2 * math.sqrt(len(self.subjects))  # for the integrals' own errors
        settled = min(0.02 * math.sqrt(len(self.subjects)), 0.1)  # a gain that those errors hide
        steps: list[Marginal] = []  # those that were kept, with as many nodes as now
        for number in range(_MOST_ROUNDS):
            marginal = self._marginal(pool, prior, last, rough)
            if steps and marginal.height < steps[-1].height - slack and retreats < 6:
                prior, retreats = steps[-1].prior.towards(prior, 0.4), retreats + 1
                reach = np.maximum(abs(prior.mean - steps[-1].prior.mean) / 2, reach / 100)
                continue
            if steps:
                marginal.learn_from(steps[-1])
            height, prior = marginal.best(held)
            gain = height - marginal.height
            if not rough and gain < settled:
                return _Solution(height, prior, marginal, True)
            if (reach < SHARED_REACH).any():
                prior = marginal.best(held, reach)[1]
                reach = np.minimum(reach * (1 if retreats else 3), SHARED_REACH)
            last, retreats = marginal, 0
            steps.append(marginal)
            if rough and (gain < 1 or number + 1 >= _ROUGH_ROUNDS):
                rough, steps = False, []
        marginal = max(steps or [marginal], key=lambda step: step.height)
        return _Solution(marginal.height, marginal.prior, marginal, False)

    def _marginal(
        self, pool: Pool[_Job | _Climb, Any], prior: Prior, last: Marginal | None, rough: bool
    ) -> Marginal:
        count, sites = len(self.subjects), {}
        jobs = [_Job(k, prior, last.site(k) if last else None, rough) for k in range(count)]
        with watching() as report:
            for k, site in pool.completed(jobs):
                sites[k] = site
                report(last.height if last else -math.inf)
        return Marginal([sites[k] for k in range(count)], prior, self.varies)

    @on_one_thread()
    def _work(self, job: _Job | _Climb) -> Site | np.ndarray:
        if isinstance(job, _Climb):
            return self.subjects[job.subject].mode(job.prior, job.site)
        site = self.subjects[job.subject].site(job.prior, job.last, job.rough)
        if job.last is None and site.height < REFUSED / 2:  # raise what the log-density raises
            values = self._values(site.centre).tolist()
            self.likelihoods[job.subject].exactly(dict(zip(self.box.names, values, strict=True)))
        return site

    def _interval(
        self, found: _Solution, errors: np.ndarray, name: str, level: float, precision: float
    ) -> tuple[float, float]:
        from scipy.special import ndtri, stdtrit

        k, count = self.box.names.index(name), len(self.subjects)
        centre, reach = found.prior.mean[k], ndtri((1 + level) / 2)
        faces = (-MOST_LOGIT, MOST_LOGIT) if self.varies[k] else (0.0, 1.0)
        if self.varies[k]:
            # With this fall, balanced normal data get Student's interval, however few the subjects.
            t = stdtrit(count - 1, (1 + level) / 2)
            reach = math.sqrt(count * math.log1p(t**2 / (count - 1)))
        # The sites hold good while a median moves by a part of its spread. Else they are made anew.
        quick = self.varies[k] and 0 < errors[k] < min(found.marginal.scale[k] / 2, 0.25)

        def fall(value: float) -> float:
            height, prior = found.marginal.best(held=(k, value))
            if not quick:
                height = self._solve(pool, prior, found.marginal, held=(k, value)).height
            return found.height - height

        means = np.array([found.prior.mean] * 2)
        with watching(), Pool(self._work, workers=self.workers) as pool:
            close = precision if quick else max(precision, 0.04)
            means[:, k] = [interval_end(fall, centre, f, errors[k], reach, close) for f in faces]
        low, high = np.where(means[:, k] == faces, self.box.ranges[name], self._values(means)[:, k])
        return float(low), float(high)

    def _heights(self, likelihood: Likelihood, coordinates: np.ndarray) -> np.ndarray:
        names, rows = self.box.names, self._values(coordinates).tolist()
        return np.array([likelihood(**dict(zip(names, row, strict=True))) for row in rows])

    def _values(self, coordinates: np.ndarray) -> np.ndarray:
        """The parameters for each row of coordinates."""
        box = self.box
        # Far out, a logit would round to the bound itself, where a model is often undefined.
        shares = 1 / (1 + np.exp(-np.clip(coordinates, -25, 25)))
        varying = box.low + (box.high - box.low) * shares
        return np.where(self.varies, varying, box.values(np.clip(coordinates, 0, 1)))

    def _coordinates(self, point: np.ndarray) -> np.ndarray:
        """Starting coordinates, clear of the bounds, near which logits hardly matter."""
        box = self.box
        shares = (box.values(np.clip(point, 0.02, 0.98)) - box.low) / (box.high - box.low)
        logits = np.clip(np.log(shares / (1 - shares)), 1 - MOST_LOGIT, MOST_LOGIT - 1)
        return np.where(self.varies, logits, point)
