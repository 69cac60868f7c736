"""Reading networks and quoted files, and testing trials for drift."""

import csv
import tempfile
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from data import PANDAS
from harness import Limit, Row, timed

from beliefsim.environments import read_network, read_table
from beliefsim.scenarios.drug_replay import analyse


def quoted(n=10**6):
    rng = np.random.default_rng(1)
    trials = pd.DataFrame({"choice": rng.choice(["left", "right"], n), "rt": rng.random(n)})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        trials.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")

        def read():
            table = read_table(path)
            return table.complete(choice=table.text("choice"), rt=table.numbers("rt"))

        ours, found = timed(read)
        theirs, table = timed(lambda: pd.read_csv(path, engine="pyarrow"))
    assert (found.to_numpy() == trials.to_numpy()).all() and table.equals(trials)
    return ours, theirs


def matrix(n=2000):
    ties = np.random.default_rng(2).random((n, n)) < 5 / n
    names = [f"p{i}" for i in range(n)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "matrix.csv")
        pd.DataFrame(ties.astype(int), names, names).to_csv(path)
        ours, found = timed(lambda: read_network(path))
        theirs, graph = timed(
            lambda: nx.from_pandas_adjacency(pd.read_csv(path, index_col=0), nx.DiGraph)
        )
    assert set(found.edges()) == set(graph.edges())
    return ours, theirs


def drift(n=100):
    rng = np.random.default_rng(3)
    trials = {"year": rng.integers(1980, 2020, n), "yi": rng.normal(0, 0.3, n), "vi": 0.04}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials.csv")
        pd.DataFrame(trials).to_csv(path, index=False)
        seconds, findings = timed(lambda: analyse(data=path))
    assert 0 < findings.tables["summary"].p_value["best fit"] <= 1
    return seconds, 1


def rows():
    yield Row(
        "Read 10⁶ trials, quoted as R writes them", "pandas.read_csv", 1 / 3, quoted, note=PANDAS
    )
    yield Row("Read a matrix of 2,000 nodes", "pandas and networkx", 1 / 3, matrix)
    yield Limit("Replay 100 trials, and test for drift", "1 s", 1, drift)
