import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from beliefsim.environments import DataWarning, read_network
from beliefsim.scenarios.advice import build, by_place
from beliefsim.scenarios.cli import main
from beliefsim.scenarios.models.networks import standard_network

TIES = [("007", "7"), ("7", "NA"), ("=1+1", "7"), ("<script>", "$x_$"), ("$x_$", "007")]


def command(*words):
    return CliRunner().invoke(main, ["advice", "--seed", "1", "--workers", "1", *map(str, words)])


def saved(folder, text):
    (folder / "edges.csv").write_text(text)
    return folder / "edges.csv"


def last_purchases(**options):
    sim = build(1, generations=30, **options)
    sim.run()
    return {name: group["precision"] for name, group in sim.groups.items()}


def test_families_buy_what_the_closed_forms_say():
    bought = last_purchases(network="families", dynasties=11)
    fading, target = 0.25 ** (1 / 4), 0.2

    def needed(pooled):
        return 1 / target - 1 / (fading * pooled + 1 - fading)

    assert np.allclose(bought["no advice"], needed(target))
    assert np.allclose(bought["average"], needed(target))
    assert np.allclose(bought["naive"], [needed(target / 5)] * 10 + [needed(target)])
    assert needed(target / 5) < bought["bayes"][0] < needed(target)
    assert bought["bayes"][10] == pytest.approx(needed(target))


def test_naive_dynasties_stop_buying_in_a_slow_world():
    bought = last_purchases(network="complete", dynasties=10, half_life=16)
    assert not bought["naive"].any()
    assert bought["bayes"].all()


def test_the_groups_share_their_costs_and_luck():
    agents = build(1, dynasties=20, generations=1, inequality=1).run().agents
    for column in "cost", "squared_error":
        table = agents.pivot(index="node", columns="group", values=column)
        assert (table.nunique(axis=1) == 1).all()
        assert table["bayes"].nunique() == 20


def test_the_better_connected_ride_more_freely():
    agents = build(1, generations=10).run().agents
    places = by_place(agents, standard_network("hubs", 200, 4, 1)).query("group == 'bayes'")
    assert places.dynasties.sum() == 200
    assert len(places) > 2
    assert (places.fewest_advisers.to_numpy()[1:] > places.most_advisers.to_numpy()[:-1]).all()
    assert (np.diff(places.spending) < 0).all()


@pytest.mark.parametrize("shape", ["families", "small world", "Hubs", "complete"])
def test_each_network_has_the_size_and_about_the_degree_asked_for(shape):
    for size in 1, 2, 5, 6, 63:
        graph = standard_network(shape, size, 4, 1)
        assert list(graph) == list(range(size))
    assert 2 * graph.size() / 63 == pytest.approx(62 if shape == "complete" else 4, rel=0.05)


@pytest.mark.parametrize(
    ("header", "order"),
    [("seeker,adviser", 1), ("Advisor,Seeker", -1), ("from,to", 1), ("pupil,mentor", 1)],
)
def test_an_edge_list_is_read_by_its_column_names_or_order(tmp_path, header, order):
    rows = [",".join(tie[::order]) for tie in TIES[::order]]
    graph = read_network(saved(tmp_path, "\n".join([header, *rows])))
    assert list(graph) == ["7", "NA", "007", "$x_$", "=1+1", "<script>"]
    assert set(graph.edges()) == set(TIES)


@pytest.mark.parametrize("text", ["1,2\n2,3\n3,1", "Ann,Bob\nBob,Eve\nEve,Ann"])
def test_an_edge_list_needs_no_header(tmp_path, text):
    graph = read_network(saved(tmp_path, text))
    assert nx.is_isomorphic(graph, nx.cycle_graph(3, nx.MultiDiGraph))


def test_half_a_tie_is_left_out_aloud(tmp_path):
    with pytest.warns(DataWarning, match="left out 1 row with no adviser"):
        graph = read_network(saved(tmp_path, "seeker,adviser\na,b\nc,\nb,a"))
    assert list(graph) == ["a", "b"]


def test_weights_count_only_when_asked_for(tmp_path):
    data = saved(tmp_path, "seeker,adviser,weight\na,b,0\nb,a,0")
    for weight, same in (None, False), ("weight", True):
        loss = build(1, data=data, weight=weight, generations=5).run().summary.loss
        assert math.isclose(loss["average"], loss["no advice"]) == same


def test_node_names_stay_text_in_the_tables_and_the_report(tmp_path):
    data = saved(tmp_path, "\n".join(["seeker,adviser", *map(",".join, TIES)]))
    result = command("--data", data, "--generations", 5, "--out", tmp_path / "out")
    assert result.exit_code == 0, result.output
    agents = pd.read_csv(tmp_path / "out" / "agents.csv", dtype=str, keep_default_na=False)
    assert set(agents.node.str.removeprefix("'")) == {name for tie in TIES for name in tie}
    page = (tmp_path / "out" / "report.html").read_text("utf-8")
    assert "<script>" not in page
    summary = pd.read_csv(tmp_path / "out" / "summary.csv")
    assert list(summary.group) == ["no advice", "bayes", "naive", "average"]


def test_the_command_says_what_it_read_and_takes_the_readers_options(tmp_path):
    data = saved(tmp_path, "mentor;mentee;weight\nAda;Ben;1.250\nAda;Cal;2.500\n")
    words = "--data", data, "--generations", 2, "--weight", "weight"
    assert "--decimal" in command(*words).output
    said = "3 nodes and 2 ties. In each row, mentee hears mentor: so Ben hears Ada."
    assert said in command(*words, "--decimal", ".").output
    assert "4 ties: 2 mutual ties" in command(*words, "--decimal", ".", "--mutual").output


def test_the_answer_and_the_speeds_are_those_of_the_same_paths(tmp_path):
    small = {"dynasties": 30, "generations": 60}
    result = command("--dynasties", 30, "--generations", 60, "--answer-paths", 4, "--out", tmp_path)
    means = pd.read_csv(tmp_path / "intervals.csv", index_col="group").loss
    gain = 100 * (1 - means["average"] / means["no advice"])
    assert result.output.startswith(
        f"Advice pays: dynasties that average what they hear lose {gain:.1f}"
    )
    speeds = pd.read_csv(tmp_path / "speeds.csv").set_index(["half_life", "group"]).loss
    for half_life in 1, 2, 4, 16:
        again = build(1, half_life=half_life, **small).run().summary.loss
        assert speeds[half_life].to_dict() == pytest.approx(again.to_dict())


def test_an_unknown_network_is_refused_with_the_choices():
    assert "'small-world', 'hubs'" in command("--network", "hub").output
    with pytest.raises(ValueError, match="Did you mean 'hubs'"):
        build(network="hub")


def test_the_lawyers_gain_from_bayesian_advice_and_grow_overconfident_if_naive(data_file):
    summary = build(1, data=data_file("law_advice_edges.csv")).run().summary
    assert (summary.n == 71).all()
    assert summary.loss["bayes"] < summary.loss["no advice"]
    assert summary.squared_error["naive"] > 1.1 * summary.variance["naive"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--dynasties 0", "dynasties must be at least 1"),
        ("--generations 0", "generations must be at least 1"),
        ("--advisers 3", "must be even"),
        ("--network complete --dynasties 100000", "more than 5,000,000 ties"),
        ("--dynasties 10001", "--no-bayes"),
        ("--mutual", "need data"),
        ("--decimal ,", "needs data"),
        ("--seeker from", "need data"),
        ("--data FILE --dynasties 5", "The data are the network"),
        ("--data FILE", "Name them with --seeker and --adviser"),
        ("--data FILE --seeker boss --adviser boss", "another of advisers"),
    ],
)
def test_a_bad_option_gets_a_plain_message(tmp_path, words, message):
    data = saved(tmp_path, "year,boss,clerk\n1990,a,b\n1991,b,c")
    result = command(*(data if word == "FILE" else word for word in words.split()))
    assert result.exit_code == 1
    assert message in result.output
