import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import lognorm

from beliefsim.agents import DDMSampler, MyopicAgent
from beliefsim.environments import BrownianMotion, ChoiceTask, Environment
from beliefsim.simulator import At, Every, Poisson, Results, Simulation

MEASURES = ["precision", "variance", "squared_error", "spending", "loss"]


@pytest.fixture(scope="module")
def results():
    sim = Simulation(Environment(BrownianMotion()), seed=1, record_every=2)
    agent = MyopicAgent(cost=lognorm(0.5, scale=0.25))
    readers = sim.add(agent, 50, schedule=Poisson(1), name="readers", trace=True)
    sim.add(agent, 5, schedule=Every(5), name="rare")
    ties = ChoiceTask(differences=[0, 2])
    sim.add(DDMSampler(0.05, trials=30), 20, environment=ties, name="deciders")
    sim.on(At([7]), lambda: readers.remove(readers["agent"] < 10))
    sim.on(At([9]), lambda: readers.add(30))
    return sim.run(15)


def test_the_whole_timeline_gives_the_summary(results):
    whole = results.between(0)
    assert {"tracking_error", "spending_rate", "accuracy", *MEASURES} < set(whole)
    assert_frame_equal(whole, results.summary[whole.columns], rtol=1e-12)


def test_a_stretch_has_the_means_of_its_own_wakeups(results):
    stretch = results.between(4, 12)
    trace = results.trace.query("4 <= time < 12")
    np.testing.assert_allclose(stretch.loc["readers", MEASURES], trace[MEASURES].mean())
    lived = 50 * 3 + 40 * 2 + 70 * 3
    assert stretch.spending_rate["readers"] == pytest.approx(trace.spending.sum() / lived)
    ended = results.decisions.query("4 <= time + rt < 12")
    assert stretch.accuracy["deciders"] == pytest.approx(ended.correct.mean())
    assert stretch.wakeups.tolist() == [len(trace), 10, len(ended)]


def test_the_tracking_error_follows_a_policy():
    sim = Simulation(Environment(BrownianMotion()), seed=1, record_every=50)
    group = sim.add(MyopicAgent(cost=0.25), 100)
    sim.on(At([2000]), lambda: group.set("cost", 4))
    results = sim.run(4000)
    # It is √cost + ½. Over seeds, the two have standard deviations of 0.02 and 0.06.
    assert results.between(0, 2000).tracking_error.item() == pytest.approx(1.0, abs=0.08)
    assert results.between(2000).tracking_error.item() == pytest.approx(2.5, abs=0.24)


def test_saved_results_give_the_same(results, tmp_path):
    assert_frame_equal(Results.load(results.save(tmp_path)).between(4), results.between(4))


@pytest.mark.parametrize(
    ("stretch", "message"),
    [((3,), "such as 2 or 4"), ((2, 5), "stop must be where"), ((16,), "before 15"), ((4, 2), "2")],
)
def test_a_stretch_must_be_whole_intervals(results, stretch, message):
    with pytest.raises(ValueError, match=message):
        results.between(*stretch)


def test_a_group_that_had_not_joined_has_no_means():
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    assert sim.run(2).between(0).empty
    sim.add(MyopicAgent(cost=1), 3)
    before = sim.run(4).between(0, 2).iloc[0]
    assert before.wakeups == 0
    assert before.drop("wakeups").isna().all()
