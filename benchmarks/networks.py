"""Advice on networks: the cost of a generation, against SciPy and plain NumPy."""

from functools import partial

import networkx as nx
import numpy as np
from harness import Row, timed
from scipy import sparse

from beliefsim.agents import Advice, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

COST = 0.25


def ten_advisers(size, local):
    """Each agent hears its ten nearest on a ring, which suits the cache, or ten at random."""
    seekers = np.repeat(np.arange(size, dtype=np.int32), 10)
    if local:
        steps = np.tile([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5], size)
    else:
        steps = np.random.default_rng(1).integers(1, size, len(seekers))
    advisers = ((seekers + steps) % size).astype(np.int32)
    return sparse.csr_array((np.ones(len(seekers)), (seekers, advisers)), shape=(size, size))


def dynasties(graph, size, rule):
    sim = Simulation(Environment(BrownianMotion()), seed=1)
    return sim, sim.add(MyopicAgent(cost=COST, advice=Advice(graph, rule)), n=size)


def bought(variances):
    return np.maximum(COST**-0.5 - 1 / variances, 0)


def against_products(size, local, rule, generations=5):
    graph = ten_advisers(size, local)
    sim, group = dynasties(graph, size, rule)
    ours, _ = timed(lambda: sim.run(until=sim.now + generations).time)
    vector = np.random.default_rng(2).random(size)
    theirs, _ = timed(lambda: graph @ vector, repeats=10)
    heard = graph.sign() @ np.ones(size) + 1
    pooled = COST**0.5 / (heard if rule == "naive" else 1)
    np.testing.assert_allclose(group["precision"], bought(pooled + 1))
    return ours / generations, 5 * theirs


def numpy_bayes(graph, generations):
    """A solve for each node, and dense products. Returns the last generation's precisions."""
    size, rng = len(graph), np.random.default_rng(1)
    circles = [np.array([node, *graph[node]]) for node in graph]
    covariance, means, state = np.ones((size, size)), np.zeros(size), rng.normal()
    for generation in range(generations):
        if generation:
            weights = np.zeros((size, size))
            for node, heard in enumerate(circles):
                solution = np.linalg.solve(covariance[np.ix_(heard, heard)], np.ones(len(heard)))
                weights[node, heard] = solution / solution.sum()
            covariance, means = weights @ covariance @ weights.T + 1, weights @ means
            state += rng.normal()
        before = covariance.diagonal().copy()
        precisions = bought(before)
        kept = 1 / (1 + before * precisions)
        means += (1 - kept) * (state + rng.normal(size=size) / np.sqrt(precisions) - means)
        covariance *= np.outer(kept, kept)
        np.fill_diagonal(covariance, before * kept)
    return precisions


def against_numpy(make_graph, generations):
    graph = make_graph()

    def run():
        sim, group = dynasties(graph, len(graph), "bayes")
        sim.run(until=generations)
        return group["precision"]

    ours, precisions = timed(run)
    theirs, expected = timed(lambda: numpy_bayes(graph, generations), repeats=1)
    np.testing.assert_allclose(precisions, expected, rtol=1e-9)
    return ours, theirs


def rows():
    for rule in "naive", "average":
        for size, local in (10**6, True), (10**6, False), (10**5, False):
            shape = "a ring" if local else "a random graph"
            job = f"Advice, {rule}: a generation of {size:,} agents on {shape} of degree 10"
            measure = partial(against_products, size, local, rule)
            yield Row(job, "five SciPy sparse products", 1, measure)
    graphs = {
        "2,000 agents in a small world": partial(nx.watts_strogatz_graph, 2000, 10, 0.1, seed=1),
        "2,000 agents with hubs": partial(nx.barabasi_albert_graph, 2000, 5, seed=1),
        "300 agents who hear a third of all": partial(nx.gnp_random_graph, 300, 1 / 3, seed=1),
        "the karate club's 34 agents": nx.karate_club_graph,
    }
    for name, make_graph in graphs.items():
        target = 3 if name.startswith("2,000") else 2
        measure = partial(against_numpy, make_graph, 10)
        yield Row(f"Advice, bayes: 10 generations of {name}", "NumPy", target, measure)
