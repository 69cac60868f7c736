import math
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from beliefsim.simulator import Agent, Simulation, checks, quotas
from beliefsim.simulator.checks import FINITE, as_floats, check_memory, count
from beliefsim.simulator.kernels import available_threads, threads

MASKED = np.ma.masked_equal([1, -999], -999)


@pytest.mark.parametrize(
    "values",
    [
        MASKED,
        MASKED.astype(float),
        np.ma.array([1, None], mask=[0, 1]),
        [1, np.ma.masked],
        [[MASKED]],
        [1, pd.NA],
        pd.Series([1, None], dtype="Int64"),
        pd.Series([True, None], dtype="boolean"),
        pd.DataFrame({"a": [1], "b": pd.array([None], dtype="Float64")}),
    ],
)
def test_a_masked_or_missing_entry_becomes_nan(values):
    np.testing.assert_array_equal(as_floats("x", values).ravel(), [1, math.nan])
    with pytest.raises(ValueError, match="x must be finite, but item 1 is nan"):
        FINITE.array("x", values)


class Holder(Agent):
    level: float = 0.0
    table: np.ndarray


@pytest.mark.parametrize("value", [np.ma.masked, np.ma.array(5.0, mask=True), pd.NA])
def test_a_single_missing_value_is_refused_by_name(value):
    assert np.isnan(as_floats("x", value))
    with pytest.raises(ValueError, match="n must be a whole number, but is nan"):
        count("n", value)
    with pytest.raises(ValueError, match=r"Holder\.level must be a number, but is nan"):
        Holder(level=value)


def test_an_array_field_keeps_its_mask_as_nan():
    group = Simulation(None).add(Holder(table=MASKED))
    np.testing.assert_array_equal(group[0].table, [1, math.nan])


@pytest.mark.skipif(not hasattr(stats, "Normal"), reason="needs SciPy's new distributions")
def test_a_distribution_with_a_parameter_for_each_agent_is_drawn_once_for_each():
    means = np.arange(200_000.0)
    template = Holder(level=stats.Normal(mu=means, sigma=2))
    noise = Simulation(None, seed=1).add(template, n=len(means))["level"] - means
    assert abs(noise.std() - 2) < 4 * 2 / math.sqrt(2 * len(means))
    with pytest.raises(ValueError, match=r"Holder\.level .* \(200000,\), but there are 3 agents"):
        Simulation(None).add(template, n=3)


def test_an_annotation_may_name_what_is_not_yet_defined():
    quote = "" if sys.version_info >= (3, 14) else '"'
    names = {"Agent": Agent}
    exec(
        "from typing import ClassVar\n"
        "class Node(Agent):\n"
        f"    friend: {quote}Node | None{quote} = None\n"
        f"    everyone: {quote}ClassVar[list[Node]]{quote}\n"
        "    level: float = 1\n",
        names,
    )
    assert repr(names["Node"](level=2, friend="a")) == "Node(friend=a, level=2.0)"


@pytest.mark.parametrize(
    ("groups", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "150000 100000", "memory.max": "5000"}, 1.5, 5000),
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, math.inf, math.inf),
        (
            "0::/job/step",
            {"job/cpu.max": "2 1", "job/step/cpu.max": "3 1", "job/step/memory.max": "7"},
            2,
            7,
        ),
        (
            "4:memory:/docker/1\n3:cpu,cpuacct:/docker/1\n2:cpuset:/",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "9000",
            },
            0.5,
            9000,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1"}, *[math.inf] * 2),
        ("", {}, math.inf, math.inf),
    ],
)
def test_quotas_are_read_from_either_version_of_control_groups(
    tmp_path, groups, files, cores, memory
):
    paths = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **paths}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quotas.core_quota(str(tmp_path)) == cores
    assert quotas.memory_quota(str(tmp_path)) == memory


def test_threads_and_memory_stay_within_the_quotas(monkeypatch):
    monkeypatch.setattr(threads, "core_quota", lambda: 0.5)
    monkeypatch.setattr(checks, "memory_quota", lambda: 5e8)
    assert available_threads() == 1
    check_memory("It", 3e8, "")
    with pytest.raises(ValueError, match=r"0\.6 GB .* limited to 0\.5 GB"):
        check_memory("It", 6e8, "")
