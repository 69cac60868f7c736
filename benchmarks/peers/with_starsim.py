"""A Starsim module. Its states are single precision, as by default."""

import numpy as np
import starsim as ss

RESULTS = ("variance", "precision", "error", "spending", "centre", "spread")


class Readers(ss.Module):
    def __init__(self):
        super().__init__()
        zeros = ("belief", "doubt", "own_error", "own_spending", "own_loss")
        self.define_states(
            ss.FloatArr("cost", default=ss.lognorm_im(mean=np.log(0.25), sigma=0.5)),
            *(ss.FloatArr(name, default=0.0) for name in zeros),
        )
        self.noise, self.path, self.truth = ss.normal(), np.random.default_rng(1), 0.0

    def init_results(self):
        super().init_results()
        self.define_results(*(ss.Result(name, scale=False) for name in RESULTS))

    def step(self):
        self.truth += float(self.path.standard_normal())
        cost, mean, known = self.cost.values, self.belief.values, 1 / (self.doubt.values + 1)
        precision = np.maximum(1 / np.sqrt(cost) - known, 0)
        self.doubt[:] = variance = 1 / (known + precision)
        noise = np.sqrt(precision) * self.noise.rvs(self.sim.people.auids)
        self.belief[:] = mean = mean + variance * (precision * (self.truth - mean) + noise)
        error, spending = (mean - self.truth) ** 2, cost * precision
        self.own_error[:] += error
        self.own_spending[:] += spending
        self.own_loss[:] += error + spending
        row = (*(x.mean() for x in (variance, precision, error, spending, mean)), mean.std())
        for name, value in zip(RESULTS, row, strict=True):
            self.results[name][self.ti] = value


def simulate(n, steps):
    sim = ss.Sim(n_agents=n, custom=Readers(), dur=steps - 1, dt=1, verbose=0).run()
    means = [float(np.mean(sim.results.readers[name].values)) for name in RESULTS[:4]]
    variance, precision, error, spending = means
    return [variance, precision, error, error + spending]
