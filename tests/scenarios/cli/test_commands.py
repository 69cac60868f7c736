import html
import re
import shlex
import subprocess
import sys

import pandas as pd
import pytest
from click.testing import CliRunner

from beliefsim.environments import DataWarning, read_series
from beliefsim.scenarios import cached_by_contents, cli

SMALL = "news --readers 40 --days 10"

MODEL = '''
"""Is <b>more</b> better?"""
from beliefsim.agents import Learner, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Simulation

class Mine(Learner):
    def choose_precision(self):
        return 1 / (self.cost - 3) ** 2

def build(seed=None, cost=1.0, label="mine"):
    sim = Simulation(Environment(BrownianMotion()), seed, until=5)
    sim.add(MyopicAgent(cost=cost), n=3)
    sim.add(Mine(cost=cost), n=3, name=label)
    return sim
'''


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "model.py").write_text(MODEL)
    return tmp_path


def run(line, status=0):
    result = CliRunner().invoke(cli.main, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


@pytest.mark.parametrize("command", ["", *cli.main.list_commands(None)])
def test_help_loads_no_numba_and_the_first_page_no_numpy(command):
    heavy = "numba" if command else "numpy"
    code = (
        "import sys; from beliefsim.scenarios.cli import main;"
        f"main({[*command.split(), '--help']}, standalone_mode=False);"
        f"sys.exit({heavy!r} in sys.modules)"
    )
    assert b"Usage" in subprocess.run([sys.executable, "-c", code], check=True, stdout=-1).stdout


def test_a_second_run_beside_a_users_agents_file_compiles_nothing(folder):
    (folder / "agents.py").write_text("raise ImportError")
    code = (
        "from numba.core import event; from beliefsim.scenarios.news import build\n"
        "with event.install_recorder('numba:compile') as compiled:\n"
        "    build(1, readers=8).run().summary\n"
        "print(len(compiled.buffer))"
    )
    runs = [subprocess.run([sys.executable, "-c", code], check=True, stdout=-1) for _ in range(2)]
    assert runs[1].stdout.strip() == b"0"


def test_the_report_is_self_contained_and_its_command_makes_it_again(folder):
    assert "means over 20 simulated paths" in run(f"{SMALL} --paywall 4 --out out")
    page = (folder / "out/report.html").read_text("utf-8")
    summary = (folder / "out/summary.csv").read_bytes()
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert page.count("<img") == 5
    again = html.unescape(re.search(r"<pre>beliefsim (.*)</pre>", page)[1])
    run(again.replace("--out out", "--out other"))
    assert (folder / "other/summary.csv").read_bytes() == summary


def test_a_plain_run_saves_its_first_path_and_the_means_apart(folder):
    printed = run("run model.py --seed 3 --out plain")
    assert run("run model.py --seed 3 --workers 1").split("To")[0] in printed
    run("run model.py --seed 3 --out alone --answer-paths 1")
    run("run model.py --seed 3 --out study --replications 20 --workers 1")
    for name in "summary.csv", "timeline.csv", "agents.csv":
        assert (folder / "plain" / name).read_bytes() == (folder / "alone" / name).read_bytes()
    assert (folder / "plain/intervals.csv").read_text() == (
        folder / "study/summary.csv"
    ).read_text()
    run("run model.py --seed 3 --out plain --answer-paths 1")
    assert not (folder / "plain/intervals.csv").exists()


def test_a_build_that_keeps_its_own_seed_gets_one_path_and_a_note(folder):
    (folder / "model.py").write_text(MODEL.replace("), seed, until", "), 7, until"))
    printed = run("run model.py")
    assert "does not pass its seed on" in printed
    assert "One path cannot" in printed


def test_what_a_model_prints_and_the_doubt_of_one_path_come_once(folder):
    (folder / "model.py").write_text(
        MODEL.replace("    return sim", "    print('!')\n    return sim")
    )
    assert run("run model.py --answer-paths 3 --workers 1").count("!") == 1
    sentences = run("news --readers 40 --answer-paths 1").split("\n\n")[0]
    assert sentences.lower().count("one path") == 1


def test_a_middle_value_that_beats_both_ends_is_not_missed():
    lines = run("run model.py --vary cost=1,2.9,5 --seed 1 --workers 1").splitlines()
    assert re.match(
        r"With cost 2.9, the loss for mine is .* higher than with 1 .* than with 5", lines[0]
    )
    assert re.match(r"With cost 5 in place of 1, the loss is .* for MyopicAgent\.$", lines[1])


def test_the_report_has_the_default_settings_and_draws_a_hooks_records(folder):
    hook = "    sim.on(Every(1), lambda: {'level': sim.state()})\n    return sim"
    model = MODEL.replace("    return sim", hook).replace("import Sim", "import Every, Sim")
    (folder / "model.py").write_text(model)
    run("run model.py --answer-paths 1 --out out --figure-format svg")
    assert "cost&nbsp;1.0; label&nbsp;mine." in (folder / "out/report.html").read_text("utf-8")
    assert ">level</text>" in (folder / "out/figure-2.svg").read_text("utf-8")


def test_a_varied_option_comes_first_in_the_answer():
    first, second = run("run model.py --vary cost=1,2 --seed 1 --workers 1").splitlines()[:2]
    assert re.match(r"With cost 2 in place of 1, the loss is \d+ % higher for MyopicAgent", first)
    assert second.startswith("With cost 1: ")


@pytest.mark.parametrize(("kind", "text"), [("svg", b">mine</text>"), ("pdf", b"/ToUnicode")])
def test_figures_are_saved_with_their_text_and_the_same_bytes(folder, kind, text):
    line = f"run model.py --seed 1 --workers 1 --answer-paths 2 --figure-format {kind} --out out"
    run(line)
    figure = folder / f"out/figure-1.{kind}"
    first = figure.read_bytes()
    assert text in first
    assert b"/Type3" not in first
    assert b"Date" not in first.replace(b"dc:date", b"Date")
    run(line)
    assert figure.read_bytes() == first
    figure.write_text("edited")
    assert figure.name in run(line, 1)
    assert figure.read_text() == "edited"


def test_a_study_has_runs_and_intervals_and_the_folder_can_be_used_again(folder):
    line = "run model.py --vary cost=1,2 --vary until=3,4 --replications 3 --workers 1 --out out"
    assert "95 % interval" in run(line)
    runs, summary = (pd.read_csv(folder / f"out/{name}.csv") for name in ("runs", "summary"))
    assert len(runs) == 3 * len(summary) == 24
    assert summary.query("group == 'mine'").groupby("cost").precision.mean().tolist() == [0.25, 1]
    run(line.replace("--vary cost=1,2", "--cost 2.5"))
    run("run model.py --out out")
    assert not (folder / "out/runs.csv").exists()


@pytest.mark.parametrize("label", ["<script>", "$x_$", "=1+1"])
def test_a_users_text_stays_text(folder, label):
    run(f"run model.py --label '{label}' --out out")
    page = (folder / "out/report.html").read_text("utf-8")
    assert f">{html.escape(label)}</td>" in page
    assert "<script>" not in page
    assert "<b>" not in page
    assert not re.search(r'^"?=', (folder / "out/summary.csv").read_text("utf-8"), re.MULTILINE)


READS_DATA = """
from pathlib import Path
from typing import Unpack
from beliefsim.agents import MyopicAgent
from beliefsim.environments import BrownianMotion, Environment, read_series
from beliefsim.scenarios import Reading, cached_by_contents, reader_options
from beliefsim.simulator import Simulation

AT_THE_TOP = read_series("top.csv")
costs = cached_by_contents(read_series)

def build(seed=None, data: Path = None, **reading: Unpack[Reading]):
    sim = Simulation(Environment(BrownianMotion()), seed, until=2)
    sim.add(MyopicAgent(cost=costs(data, **reader_options(data, reading)).sum()), n=2)
    return sim
"""


@pytest.mark.parametrize("study", ["", "--replications 2 --workers 1"])
def test_each_note_is_printed_once_and_is_in_the_report(folder, study):
    (folder / "reads.py").write_text(READS_DATA)
    (folder / "top.csv").write_text("t,<y>\n1,1\n2,\n3,3\n")
    (folder / "costs.csv").write_text("t;cost\n1;1.250\n2;NA\n3;NA\n4;2.500\n")
    printed = run(f"run reads.py --data costs.csv --decimal . --out out {study}")
    notes = re.findall("^Note: (.*)", printed, re.MULTILINE)
    assert notes == [
        "top.csv: left out 1 row with no <y> (line 3).",
        "costs.csv: left out 2 rows with no cost (lines 3, 4).",
    ]
    page = (folder / "out/report.html").read_text("utf-8")
    assert all(html.escape(note) in page for note in notes)


def test_a_cached_reading_follows_the_file_and_repeats_its_notes(folder):
    read, calls = cached_by_contents(read_series), []
    for last in 3, 3, 4:
        (folder / "a.csv").write_text(f"t,y\n1,1\n2,\n3,{last}\n")
        with pytest.warns(DataWarning, match="left out 1 row"):
            calls.append(read(folder / "a.csv"))
    assert calls[0] is calls[1]
    assert list(calls[2]) == [1, 4]


@pytest.mark.parametrize(("encoding", "shown"), [("cp1252", "\\u03b2"), ("utf-8", "β")])
def test_a_name_that_the_output_cannot_encode_is_escaped(encoding, shown):
    result = CliRunner(charset=encoding).invoke(cli.main, ["run", "model.py", "--label", "β"])
    assert result.exit_code == 0, result.exception
    assert f" {shown} " in result.output


def test_a_users_file_in_the_folder_is_left_alone(folder):
    (folder / "report.html").write_text("mine")
    assert "report.html" in run(f"{SMALL} --out .", 1)
    assert (folder / "report.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("news --readers 2", 1, "readers must be at least 4"),
        ("news --readers 1000000000000", 1, "the limit is"),
        ("news --half-life 0", 1, "half_life must be positive"),
        ("news --cost nan", 1, "cost must be positive"),
        ("news --patience 1", 1, "patience must be"),
        ("news --story inf", 1, "story must be"),
        ("news --paywall 99", 1, "paywall must be a day"),
        ("news --data missing.csv", 2, "does not exist"),
        ("news --data series.csv --value price", 1, "year, flow"),
        ("news --data series.csv --days 50", 1, "ends at time 4"),
        ("news --data series.csv --process cubic", 1, "cubic"),
        ("news --time year", 1, "needs data"),
        ("news --vary halflife=1,2", 1, "Did you mean 'half-life'"),
        ("news --vary half-life", 1, "OPTION=V1,V2"),
        ("news --vary half-life=1,x", 2, "not a valid float"),
        ("news --vary half-life=1,-1", 1, "half_life must be positive"),
        ("news --half-life 2 --vary half-life=1", 1, "both set and varied"),
        ("news --figure-format pdf", 2, "needs --out"),
        ("news --answer-paths 3 --replications 3", 2, "set by --replications"),
        ("news --replications 0", 2, "replications"),
        ("run model.py --cost -1", 1, "model.py, line 13"),
        ("run needy.py", 1, "no default for cost"),
        ("run empty.py", 1, "no function build"),
    ],
)
def test_bad_input_gets_a_message_and_no_traceback(folder, line, status, cause):
    (folder / "series.csv").write_text("year,flow\n1,3\n2,5\n3,4\n4,8\n5,6\n")
    (folder / "empty.py").write_text("")
    (folder / "needy.py").write_text(MODEL.replace("seed=None, cost=1.0", "seed, cost"))
    assert cause in run(line, status)


def test_an_error_in_a_users_agent_keeps_its_traceback():
    with pytest.raises(ZeroDivisionError, match="Mine agent 0"):
        run("run model.py --cost 3")


def test_figures_are_written_as_pictures(folder):
    names = re.findall(r"^drawn.*", run("figures --out drawn --figure-format pdf"), re.MULTILINE)
    assert len(names) >= 4
    assert all((folder / name).read_bytes().startswith(b"%PDF") for name in names)
