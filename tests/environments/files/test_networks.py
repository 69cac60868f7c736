import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import io, sparse

from beliefsim.environments import DataWarning, read_network

pytestmark = pytest.mark.filterwarnings("error")

TIES = {("Ada", "Ben"): 1.125, ("Ada", "Cal"): 2, ("Ben", "Ada"): 3, ("Cal", "Dot Lee"): 0.5}
NAMES = ["Ada", "Ben", "Cal", "Dot Lee", "Eli"]


@pytest.fixture
def network(tmp_path):
    def read(text, name="ties.csv", **options):
        (tmp_path / name).write_text(text, "utf-8")
        return read_network(tmp_path / name, **options)

    return read


def firm(kind=nx.DiGraph):
    graph = nx.empty_graph(NAMES, kind)
    graph.add_weighted_edges_from((*ends, weight) for ends, weight in TIES.items())
    return graph


def weights(graph):
    assert graph.size() == len(set(graph.edges()))
    return {(u, v): weight for u, v, weight in graph.edges(data="weight")}


def heard(graph):
    return " ".join(sorted(f"{u}>{v}" for u, v in graph.edges()))


@pytest.mark.parametrize("kind", [nx.DiGraph, nx.Graph])
@pytest.mark.parametrize("form", ["graphml", "gml", "pajek", "gexf"])
def test_what_networkx_writes_comes_back(tmp_path, form, kind):
    getattr(nx, f"write_{form}")(firm(kind), tmp_path / "firm.txt")
    found = read_network(tmp_path / "firm.txt", weight="Weight")
    assert sorted(found) == NAMES
    assert weights(found) == weights(firm(kind).to_directed())
    turned = read_network(tmp_path / "firm.txt", seeker="target")
    assert set(turned.edges()) == set(found.reverse().edges())


def test_pajek_may_have_arcs_and_edges_and_lists_of_them(network):
    text = '*Vertices 4\n1 "Ann"\n2 O\'Neil\n3 "Cy"\n4 "Di"\n'
    text += "*Arcs\n1 2\n*Edges\n2 3\n*Arcslist\n4 1 3\n"
    assert heard(network(text, "a.net")) == "Ann>O'Neil Cy>O'Neil Di>Ann Di>Cy O'Neil>Cy"
    assert heard(network("*vertices 3\r\n*matrix\r\n0 1.5 0\r\n0 0 0\r\n1 0 0\r\n")) == "1>2 3>1"


def test_gml_needs_no_labels_and_may_list_a_tie_twice(network):
    tie = "edge [ source 0 target 1 ]"
    found = network(f"graph\n[ node [ id 0 ] node [ id 1 ] {tie} {tie} ]", "a.gml")
    assert found.graph["description"].startswith("a.gml has 2 nodes and 2 ties: 1 mutual tie")


def test_matrix_market_is_read(tmp_path):
    io.mmwrite(tmp_path / "a.mtx", sparse.coo_array([[0, 1, 0], [1, 0, 1], [0, 1, 0]]))
    assert heard(read_network(tmp_path / "a.mtx")) == "1>2 2>1 2>3 3>2"


@pytest.mark.parametrize("title", ["", "Advice in the firm\n\n"])
@pytest.mark.parametrize(
    "saving",
    [
        {},
        {"index": False},
        {"header": False},
        {"index_label": "name"},
        {"index_label": False, "sep": " "},
        {"sep": ";", "decimal": ","},
        {"columns": NAMES[::-1]},
    ],
)
def test_a_matrix_is_read_with_names_on_either_side(network, title, saving):
    found = network(title + nx.to_pandas_adjacency(firm()).to_csv(**saving), weight="weight")
    assert sorted(found) == NAMES
    assert weights(found) == TIES


def test_a_matrix_may_be_a_spreadsheet_with_blanks_and_may_be_turned(tmp_path):
    nx.to_pandas_adjacency(firm(), nonedge=np.nan).to_excel(tmp_path / "a.xlsx")
    found = read_network(tmp_path / "a.xlsx", adviser="rows", weight="weight")
    assert weights(found.reverse()) == TIES


@given(st.integers(3, 7), st.integers(0, 999), st.booleans(), st.booleans())
def test_any_matrix_of_ties_comes_back(tmp_path_factory, size, seed, index, header):
    matrix = (np.random.default_rng(seed).random((size, size)) < 0.4).astype(int)
    matrix[0, 1] = 1
    path = tmp_path_factory.mktemp("any") / "x.csv"
    pd.DataFrame(matrix).to_csv(path, index=index, header=header)
    assert (nx.to_numpy_array(read_network(path)) == matrix).all()


@pytest.mark.parametrize(
    ("text", "options", "ties"),
    [
        ("mentor,mentee\nA,B\nA,C", {}, "B>A C>A"),
        ("year,Teacher ID,pupil_id\n1990,A,B\n1991,A,C", {}, "B>A C>A"),
        ("supervisor,clerk,weight\nA,B,1\nA,C,2", {}, "B>A C>A"),
        ("boss,clerk\nA,B\nA,C", {"adviser": "boss"}, "B>A C>A"),
        ("Boss,Clerk\nAl,Bo\nAl,Cy", {"seeker": "clerk"}, "Bo>Al Cy>Al"),
        ("node1,node2\nA,B\nB,A\nA,C", {"mutual": True}, "A>B A>C B>A C>A"),
        ("Source,Target,Type\nA,B,Undirected\nB,C,Directed", {}, "A>B B>A B>C"),
        ("Source,Target,Type\nA,B,friend\nB,C,kin", {}, "A>B B>C"),
        ("% asym unweighted\n% 3 3 3\n1 2\n1 3\n2 3", {}, "1>2 1>3 2>3"),
        ("% sym unweighted\n1 2\n2 3", {}, "1>2 2>1 2>3 3>2"),
        ("# Undirected graph\n# FromNodeId\tToNodeId\n1\t2\n2\t3", {}, "1>2 2>1 2>3 3>2"),
        ("# Advice from one to another\nA B\nB C", {}, "A>B B>C"),
        ("# Law firm\n1 2\n2 3", {}, "1>2 2>3"),
        ("A B {}\nB C {}", {}, "A>B B>C"),
        ("1,2\n2,3", {}, "1>2 2>3"),
        ("0,1\n1,2\n2,0", {}, "0>1 1>2 2>0"),
        ("0,1,1\n1,2,1\n2,0,1", {}, "0>1 1>2 2>0"),
        ("5,1,2\n1,3,4\n2,4,1", {}, "1>3 2>4 5>1"),
        ("mentor,mentee,weight\nA,B,NA\nC,D,1\nC,E,2\nD,E,2", {}, "B>A D>C E>C E>D"),
        ("mentor,mentee,weight\nA,B,ca. 1\nA,D,1\nC,E,2\nD,E,2", {}, "B>A D>A E>C E>D"),
        ("1,2,1\n2,3,1", {}, "1>2 2>3"),
        ("from,to,weight\n0,1,1\n1,0,1", {}, "0>1 1>0"),
    ],
)
def test_a_list_of_ties_says_who_hears_whom(network, text, options, ties):
    assert heard(network(text, **options)) == ties


def test_a_first_row_that_looks_like_the_others_is_a_tie(network):
    with pytest.warns(DataWarning, match="read line 1, Ada, Ben, as a tie"):
        found = network("Ada,Ben\nCal,Dot\nDot,Eli\nEli,Cal\n")
    assert found.graph["description"] == (
        "ties.csv has 5 nodes and 4 ties. In each row, column 1 hears column 2: so Ada hears Ben."
    )


def test_a_mutual_tie_weighs_the_same_if_listed_once_or_both_ways(network):
    found = network("a,b,w\nA,B,2\nB,A,2\nA,C,3", weight="w", mutual=True)
    assert weights(found) == {("A", "B"): 2, ("B", "A"): 2, ("A", "C"): 3, ("C", "A"): 3}


@pytest.mark.parametrize(
    ("text", "options", "said"),
    [
        ("lawyer,other\nAnn,Bob\nBob,Cy", {}, "does not say whether 'lawyer' hears 'other'"),
        ("Sender,Receiver\nAnn,Bob\nBob,Cy", {}, "--seeker and --adviser, or give --mutual"),
        ("Person A,Person B\nAnn,Bob\nBob,Cy", {}, "does not say"),
        ("parent,teacher\nAnn,Bob\nBob,Cy", {}, "does not say"),
        ("Ann likes Bob\nBob likes Cy", {}, "needs one column of seekers"),
        ("0,1,1,0,1\n1,0,0,0,1\n1,0,0,1,0", {}, "looks like a matrix"),
        (",A,B,C\nA,0,1,1\nB,1,0,0\nD,1,0,0", {}, "looks like a matrix"),
        ("C,B,A,\n2,1,0,A\n0,0,3,B\n0,0,1,C", {}, "looks like a matrix"),
        (",A,B,C\n,n,n,n\nA,0,1,1\nB,1,0,0\nC,1,0,0", {}, "looks like a matrix"),
        (",A,B\nA,0,-1\nB,1,0", {}, "line 2, column 3: '-1' must be"),
        (",A,B\nA,0,0\nB,0,0", {}, "no ties"),
        (",A,B\nA,0,1\nB,0,0", {"seeker": "A"}, "'row' or 'column'"),
        ("from;to;w\nA;B;1.250\nB;C;2.500", {"weight": "w"}, "--decimal"),
        ("digraph G {\na -> b\n}", {}, "format that can't be read"),
        ("graph [ node [ id 0 ]", {}, "can't be read as GML"),
        ("<graphml><graph>", {}, "can't be read as GraphML"),
        ("*Vertices 99999999999", {}, "the limit is"),
        ("*Vertices 2\n*Arcs\n1 2", {"weight": "strength"}, "No tie of ties.csv has 'strength'"),
    ],
)
def test_a_doubtful_network_is_refused_with_its_cause(network, text, options, said):
    with pytest.raises(ValueError, match=said):
        network(text, **options)


@pytest.mark.parametrize(("a", "b", "mark"), [("1", "2", "NA"), ("Ada", "NA", "#N/A")])
def test_a_mark_for_a_missing_adviser_is_no_node(a, b, mark, network):
    with pytest.warns(DataWarning, match="left out 2 rows with no adviser"):
        found = network(f"seeker,adviser\n{a},{b}\n{a},{mark}\n{b},{a}\n{b},{mark}\n")
    assert sorted(found.edges()) == [(a, b), (b, a)]
