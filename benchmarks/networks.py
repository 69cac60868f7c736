"""Advice on networks: from the graph to the answers, against the same rules in SciPy and NumPy."""

from functools import partial

import networkx as nx
import numpy as np
from harness import Row, timed
from scipy import sparse

from beliefsim.agents import Advice, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

WORLD, COST = Environment(BrownianMotion()), 0.25


def ten_advisers(size, local):
    """Each agent hears its ten nearest on a ring, which suits the cache, or ten at random."""
    seekers = np.repeat(np.arange(size, dtype=np.int32), 10)
    if local:
        steps = np.tile([-5, -4, -3, -2, -1, 1, 2, 3, 4, 5], size)
    else:
        steps = np.random.default_rng(1).integers(1, size, len(seekers))
    advisers = ((seekers + steps) % size).astype(np.int32)
    return sparse.csr_array((np.ones(len(seekers)), (seekers, advisers)), shape=(size, size))


def dynasties(graph, size, rule, generations):
    """The last generation's precisions, and the mean squared error of all."""
    sim = Simulation(WORLD, seed=1)
    group = sim.add(MyopicAgent(cost=COST, advice=Advice(graph, rule)), n=size)
    summary = sim.run(until=generations).summary
    return group["precision"], summary.squared_error.item()


def bought(variances):
    return np.maximum(COST**-0.5 - 1 / variances, 0)


def scipy_pooling(graph, rule, generations):
    """Two sparse products a generation. It returns what `dynasties` does."""
    size, rng, path = graph.shape[0], np.random.default_rng(1), WORLD.realise(1)
    heard = graph.sign() + sparse.eye_array(size, format="csr")
    counts, timeline = heard.sum(axis=1), []
    means, variances, totals = np.zeros(size), np.zeros(size), np.zeros((3, size))
    for generation, state in enumerate(path.at(np.arange(float(generations)))):
        if generation and rule == "naive":
            known = 1 / variances
            variances = 1 / (heard @ known)
            means = variances * (heard @ (known * means))
        elif generation:
            means, variances = heard @ means / counts, heard @ variances / counts
        precisions = bought(variances + 1)
        variances = 1 / (1 / (variances + 1) + precisions)
        noise = np.sqrt(precisions) * rng.standard_normal(size)
        means += variances * (precisions * (state - means) + noise)
        errors = (means - state) ** 2
        for total, measure in zip(totals, (precisions, variances, errors), strict=True):
            total += measure
        timeline.append((precisions.mean(), errors.mean(), means.mean(), means.std()))
    return precisions, totals[2].mean() / generations


def against_scipy(size, local, rule, generations=10):
    graph = ten_advisers(size, local)
    ours, (precisions, error) = timed(lambda: dynasties(graph, size, rule, generations))
    theirs, expected = timed(lambda: scipy_pooling(graph, rule, generations))
    np.testing.assert_allclose(precisions, expected[0], rtol=1e-9)
    np.testing.assert_allclose(error, expected[1], rtol=0.01)
    return ours, theirs


def numpy_bayes(graph, generations):
    """A solve for each node, and two products. Returns the last generation's precisions."""
    size, rng = len(graph), np.random.default_rng(1)
    circles = [np.array([node, *graph[node]]) for node in graph]
    covariance, means, state = np.ones((size, size)), np.zeros(size), rng.normal()
    for generation in range(generations):
        if generation:
            weights = np.zeros((size, size))
            for node, heard in enumerate(circles):
                solution = np.linalg.solve(covariance[np.ix_(heard, heard)], np.ones(len(heard)))
                weights[node, heard] = solution / solution.sum()
            if size > 1000:  # few are heard, so sparse products are the quicker
                weights = sparse.csr_array(weights)
            covariance, means = weights @ (weights @ covariance).T + 1, weights @ means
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
    ours, (precisions, _) = timed(lambda: dynasties(graph, len(graph), "bayes", generations))
    theirs, expected = timed(lambda: numpy_bayes(graph, generations), repeats=1)
    np.testing.assert_allclose(precisions, expected, rtol=1e-9)
    return ours, theirs


def rows():
    for rule, size, local in [
        ("naive", 10**6, True),
        ("naive", 123_457, False),
        ("average", 10**6, False),
    ]:
        shape = "a ring" if local else "a random graph"
        job = f"Advice, {rule}: 10 generations of {size:,} agents on {shape} of degree 10"
        yield Row(job, "NumPy and SciPy", 2, partial(against_scipy, size, local, rule))
    note = "The peer keeps no measures or timeline."
    graphs = {
        "2,000 agents in a small world": partial(nx.watts_strogatz_graph, 2000, 10, 0.1, seed=1),
        "2,000 agents with hubs": partial(nx.barabasi_albert_graph, 2000, 5, seed=1),
        "300 agents who hear a third of all": partial(nx.gnp_random_graph, 300, 1 / 3, seed=1),
        "the karate club's 34 agents": nx.karate_club_graph,
    }
    for name, make_graph in graphs.items():
        target = 3 if name.startswith("2,000") else 2
        measure = partial(against_numpy, make_graph, 10)
        yield Row(
            f"Advice, bayes: 10 generations of {name}",
            "NumPy and SciPy",
            target,
            measure,
            note=note,
        )
