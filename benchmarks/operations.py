"""What users do with a simulation beside running it, at odd sizes."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from commands import COMMAND
from harness import Limit, Row, timed
from scipy import sparse
from scipy.stats import lognorm

from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Every, Mean, Results, Simulation, Total, maximum_likelihood

COSTS = lognorm(0.5, scale=0.25)

MODEL = """
from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

def build(seed=None):
    sim = Simulation(Environment(BrownianMotion()), seed, until=130)
    sim.add(MyopicAgent(cost=0.25), n=7300)
    return sim

if __name__ == "__main__":
    print(build(1).run().summary)
"""


class Listener(MyopicAgent):
    compiled = True
    heard: float = 0.0


def started(n, steps=3):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    group = sim.add(MyopicAgent(COSTS), n, name="readers")
    sim.run(steps)
    return sim, group


def forking(n=73_000, steps=130):
    sim, _ = started(n, steps)
    ours, twin = timed(sim.fork)
    theirs, (again, _) = timed(lambda: started(n, steps))
    assert twin.run(steps + 3).summary.equals(again.run(steps + 3).summary)
    return ours, theirs


def asking(n=73_000):
    _, group = started(n)
    prices = np.geomspace(0.01, 1, 20)

    def in_numpy():
        variance = group["variance"]
        return [np.maximum(price**-0.5 - 1 / variance, 0).sum() for price in prices]

    ours, demand = timed(lambda: [group.ask("choose_precision", cost=p).sum() for p in prices])
    theirs, expected = timed(in_numpy)
    np.testing.assert_allclose(demand, expected)
    return ours, theirs


def stretch(steps=7300):
    sim, _ = started(37, steps)
    timeline = sim.results.timeline

    def in_pandas():
        rows = timeline[timeline.time.between(100, steps - 101)]
        measures = rows[["precision", "variance", "squared_error", "spending", "loss"]]
        sums = measures.mul(rows.wakeups, axis=0).groupby(rows.group, observed=True).sum()
        return sums.div(rows.groupby("group", observed=True).wakeups.sum(), axis=0)

    ours, summary = timed(lambda: sim.results.between(100, steps - 100))
    theirs, expected = timed(in_pandas)
    np.testing.assert_allclose(summary[expected.columns], expected)
    return ours, theirs


def weighted_totals(n=31_700, steps=130, degree=7):
    heard = (np.arange(n)[:, None] + np.arange(1, degree + 1) * 1009) % n
    layout = heard.ravel(), np.arange(n + 1) * degree
    graph = sparse.csr_array((np.random.default_rng(1).random(n * degree), *layout))

    def run(link):
        sim = Simulation(Environment(BrownianMotion()), seed=1)
        group = sim.add(Listener(COSTS, heard=link("precision", graph=graph)), n)
        sim.run(steps)
        return group["heard"], group["precision"]

    ours, (totals, precisions) = timed(lambda: run(partial(Total, weight=True)))
    theirs, _ = timed(lambda: run(Mean))
    np.testing.assert_allclose(totals, graph @ precisions, rtol=1e-6)  # precisions have settled
    return ours, theirs


def turnover(n, steps=53):
    sim, group = started(n)

    def replace_some():
        group.remove(np.arange(n) % 50 == int(sim.now) % 50)
        group.add(n - len(group))

    sim.on(Every(1), replace_some)
    assert sim.run(steps).summary.wakeups.item() == n * steps


def saving(n):
    results = started(n)[0].results
    with tempfile.TemporaryDirectory() as folder:
        results.save(Path(folder, "run"))
        assert Results.load(Path(folder, "run")).agents.equals(results.agents)


def at_ten_times(job, n):
    return timed(lambda: job(10 * n), repeats=1)[0], 10 * timed(lambda: job(n))[0]


def logit(n=17_300):
    from statsmodels.base.model import GenericLikelihoodModel

    rng = np.random.default_rng(1)
    x = rng.normal(size=n)
    sides = np.where(rng.logistic(size=n) < x, 1.0, -1.0)

    def log_density(level, slope):
        return -np.logaddexp(0, -sides * (level + slope * x))

    class Model(GenericLikelihoodModel):
        def loglikeobs(self, params):
            return log_density(*params)

    def fit():
        trials, bounds = pd.DataFrame({"x": x}), {"level": (-5, 5), "slope": (-5, 5)}
        found = maximum_likelihood(lambda _, **named: log_density(**named), trials, bounds)
        return [list(found.parameters.values()), list(found.standard_errors.values())]

    def peer():
        found = Model(sides, np.column_stack([x**0, x])).fit(np.zeros(2), "bfgs", disp=False)
        return [found.params, found.bse]

    (ours, answer), (theirs, expected) = timed(fit), timed(peer)
    np.testing.assert_allclose(answer, expected, atol=2e-4)
    return ours, theirs


def own_file():
    """From launch to exit."""

    def launch(*words):
        return subprocess.run(words, check=True, capture_output=True, text=True).stdout

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "model.py")
        file.write_text(MODEL, "utf-8")
        ours, answer = timed(lambda: launch(*COMMAND, "run", file, "--seed", "1"), repeats=2)
        theirs, summary = timed(lambda: launch(sys.executable, file), repeats=2)
    assert "MyopicAgent" in answer and "MyopicAgent" in summary
    return ours, theirs


def rows():
    yield Limit("`fork` 73,000 learners after 130 steps", "running them again", 1, forking)
    note = "NumPy is given the policy's formula, and reads the variances once for all prices."
    yield Row("`ask` 73,000 learners at 20 prices", "NumPy", 0.5, asking, note=note)
    note = "pandas gives only the means over wake-ups, and we the whole summary."
    yield Row("`between` on 7,300 steps", "pandas", 1, stretch, note=note)
    job = "31,700 learners who read a weighted `Total` of 7 neighbours"
    yield Limit(job, "a plain `Mean`", 0.67, weighted_totals)
    for job, measure in {
        "31,700 learners, 2 % replaced at each step": partial(at_ten_times, turnover, 3170),
        "Save and load the results of 73,000 learners": partial(at_ten_times, saving, 7300),
    }.items():
        yield Limit(job, "10 × a tenth as many", 0.67, measure)
    note = "statsmodels makes one search from zero, with no bounds."
    yield Row("`maximum_likelihood`, a logit of 17,300 rows", "statsmodels", 1, logit, note=note)
    note = "The command also runs further paths, for its intervals."
    yield Limit(
        "`beliefsim run`, 7,300 learners", "the file as a script", 0.33, own_file, note=note
    )
