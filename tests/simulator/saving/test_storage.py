"""Saved results come back whole, and saving harms nothing of the user's."""

import ast
import csv
import json
import math
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from beliefsim.agents import BudgetAgent, MyopicAgent
from beliefsim.environments import BrownianMotion, Environment
from beliefsim.simulator import Every, Folder, Results, Simulation, Study, sweep
from beliefsim.simulator.results.results import TABLES
from beliefsim.simulator.saving import archives, swapping

SAMPLES = Path(__file__).parent / "saved"


def build(seed, budget=math.inf, trace=True):
    sim = Simulation(Environment(BrownianMotion()), seed, until=3)
    sim.add(MyopicAgent(cost=0.25, budget=budget), n=2, name="=1+1", trace=trace)
    sim.add(BudgetAgent(cost=1, budget=0.5), n=1, name="NA")
    sim.on(Every(2), lambda: {"note": 'déjà "vu",\nagain', "late": sim.now > 0})
    return sim


@pytest.fixture
def results():
    return build(1).run()


def visible(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}


def saved_and_loaded(table, folder):
    archives.save(folder, "results", {}, {"table": table})
    return archives.load(folder, "results")[1]["table"]


def test_results_come_back_exactly(results, tmp_path):
    loaded = Results.load(results.save(tmp_path / "new" / "folder"))
    for name in TABLES:
        assert_frame_equal(getattr(loaded, name), getattr(results, name), check_exact=True)
    for name in ("seed", "time", "version", "parameters"):
        assert getattr(loaded, name) == getattr(results, name)


def test_a_study_comes_back_exactly(tmp_path):
    grid = {"budget": [0.5, math.inf, -1], "trace": [False, None]}
    with pytest.warns(RuntimeWarning):
        study = sweep(build, grid, replications=2, seed=2**52 - 1, workers=1)
    loaded = Study.load(study.save(tmp_path))
    for name in ("runs", "summary", "failures"):
        assert_frame_equal(getattr(loaded, name), getattr(study, name), check_exact=True)
    assert_frame_equal(loaded.compare("trace"), study.compare("trace"))
    row = loaded.runs.iloc[-2]
    assert loaded.rerun(row, build=build).summary.loss["=1+1"] == row.loss
    assert visible(loaded.save(tmp_path / "again")) == visible(tmp_path)


def test_the_files_are_plain_csv_and_strict_json(results, tmp_path):
    results.save(tmp_path)
    with (tmp_path / "summary.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["group"] for row in rows] == ["'=1+1", "NA"]
    assert [float(row["loss"]) for row in rows] == results.summary.loss.tolist()
    assert pd.read_csv(tmp_path / "records.csv", dtype=str).late.tolist() == ["0", "1"]
    facts = json.loads((tmp_path / "results.json").read_text(), parse_constant=pytest.fail)
    assert (facts["format_version"], facts["seed"], facts["version"]) == (2, 1, results.version)


TEXT = st.text("'=+-@\t\r\n\", aé1") | st.sampled_from(["NA", "nan", "007", "true", "'=1"])


@given(st.lists(st.tuples(TEXT | st.none(), st.floats()), min_size=1), TEXT)
def test_any_text_and_number_comes_back_and_no_text_is_a_formula(tmp_path_factory, rows, name):
    folder = tmp_path_factory.mktemp("table")
    table = pd.DataFrame([("text", 0.5), *rows], columns=[name, "number"])
    assert_frame_equal(saved_and_loaded(table, folder), table, check_exact=True)
    with (folder / "table.csv").open(newline="", encoding="utf-8") as file:
        assert not any(row[0].startswith(tuple("=+-@\t\r")) for row in csv.reader(file))


def test_columns_keep_their_types_and_other_objects_become_text(tmp_path):
    typed = {
        "correct": pd.array([True, None], dtype="boolean"),
        "count": pd.array([2**62 + 1, None], dtype="Int64"),
        "small": np.array([0.1, 2], dtype="float32"),
        "day": pd.to_datetime(["2020-01-02", None]),
        "moment": pd.to_datetime(["2020-01-02 03:04:05", None], utc=True),
    }
    loaded = saved_and_loaded(pd.DataFrame(typed | {"node": [(0, 1), "=a"]}), tmp_path)
    assert loaded.pop("node").tolist() == ["(0, 1)", "=a"]
    assert_frame_equal(loaded, pd.DataFrame(typed), check_exact=True)


@pytest.mark.parametrize("edited", [False, True])
def test_a_users_file_is_neither_overwritten_nor_removed(results, tmp_path, edited):
    if edited:
        results.save(tmp_path)
    (tmp_path / "agents.csv").write_text("mine")
    before, folder = visible(tmp_path), Folder(tmp_path)
    for attempt in (
        lambda: build(2).run().save(tmp_path),
        lambda: folder.check(["summary.csv", "agents.csv"]),
        lambda: folder.write_bytes("agents.csv", b""),
        lambda: folder.write_table("agents.csv", results.summary),
        lambda: folder.remove("agents.csv"),
    ):
        with pytest.raises(FileExistsError, match=r"agents\.csv"):
            attempt()
    assert visible(tmp_path) == before


def test_saving_again_clears_our_stale_files_and_no_others(results, tmp_path):
    folder = Folder(results.save(tmp_path))
    folder.write_report({"report.html": b"old", "theory.csv": results.summary})
    (tmp_path / "theory.csv").write_text("edited")
    (tmp_path / "notes.txt").write_text("mine")
    build(2, trace=False).run().save(tmp_path)
    ours = {
        "summary.csv",
        "timeline.csv",
        "agents.csv",
        "records.csv",
        "weights.csv",
        "results.json",
    }
    assert set(visible(tmp_path)) == ours | {"theory.csv", "notes.txt"}


def test_results_and_studies_never_replace_each_other(results, tmp_path):
    study = sweep(build, {}, replications=1, out=tmp_path / "study")
    results.save(tmp_path / "results")
    before = visible(tmp_path / "study"), visible(tmp_path / "results")
    for attempt, held in [
        (lambda: results.save(tmp_path / "study"), "a saved study"),
        (lambda: Folder(tmp_path / "study").write_report({}, alone=True), "a saved study"),
        (lambda: Folder(tmp_path / "study").write_bytes("runs.csv", b""), "part of a save"),
        (lambda: study.save(tmp_path / "results"), "saved results"),
        (lambda: sweep(build, {}, replications=1, out=tmp_path / "results"), "saved results"),
    ]:
        with pytest.raises(FileExistsError, match=held):
            attempt()
    assert (visible(tmp_path / "study"), visible(tmp_path / "results")) == before
    with pytest.raises(FileNotFoundError, match=r"Use Study\.load"):
        Results.load(tmp_path / "study")


def test_a_commands_single_run_gives_way_to_a_study(results, tmp_path):
    Folder(results.save(tmp_path)).write_report({"report.html": b"One run"})
    sweep(build, {}, replications=1, out=tmp_path)
    assert set(visible(tmp_path)) == {"summary.csv", "runs.csv", "study.json"}


def test_a_commands_study_gives_way_only_when_it_is_cleared(results, tmp_path):
    sweep(build, {}, replications=1, out=tmp_path)
    Folder(tmp_path).write_report({"report.html": b"A study"})
    with pytest.raises(FileExistsError, match="a saved study"):
        results.save(tmp_path)
    Folder(tmp_path).write_bytes("notes.txt", b"About the study")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        Folder(tmp_path).clear_report()
    Folder(tmp_path).remove("notes.txt")
    Folder(tmp_path).clear_report()
    assert Results.load(results.save(tmp_path)).seed == 1


@pytest.mark.parametrize("roles_recorded", [True, False], ids=["now", "in version 0.1.0"])
def test_files_that_were_added_are_neither_removed_nor_left_stale(
    results, tmp_path, roles_recorded
):
    folder = Folder(results.save(tmp_path))
    folder.write_table("deciles.csv", results.summary)
    if not roles_recorded:
        for record in (folder.private / "checksums").iterdir():
            record.write_text(record.read_text().split()[0])
    before = visible(tmp_path)
    with pytest.raises(FileExistsError, match=r"deciles\.csv, written with Folder"):
        build(2).run().save(tmp_path)
    build(1).run().save(tmp_path)  # the same script again
    assert visible(tmp_path) == before
    folder.clear()
    assert Results.load(build(2).run().save(tmp_path)).seed == 2


def test_a_sweep_goes_on_beside_the_files_that_were_added(tmp_path):
    sweep(build, {}, replications=1, out=tmp_path)
    notes = Folder(tmp_path).write_bytes("notes.txt", b"mine")
    assert sweep(build, {}, replications=2, out=tmp_path, workers=1).replications == 2
    assert notes.read_bytes() == b"mine"


def test_long_arrays_in_records_come_back_with_every_digit(tmp_path):
    values, sim = np.arange(100_000) / 7, build(1)
    sim.on(Every(1), lambda: {"all": values, "nested": {"some": values[:2000]}})
    records = Results.load(sim.run().save(tmp_path)).records.dropna(subset="all")
    assert [json.loads(cell) for cell in records["all"]] == [values.tolist()] * 3
    assert ast.literal_eval(records.nested.iloc[0]) == {"some": values[:2000].tolist()}


@pytest.mark.parametrize(
    ("column", "loaded"),
    [
        (np.array([0.1, 65504, 6e-8], "float16"), np.array([0.1, 65504, 6e-8], "float16")),
        (np.array([1.5], ">f8"), [1.5]),
        (pd.arrays.SparseArray([0.0, 1.5]), [0.0, 1.5]),
        (pd.Categorical([0.5, 2.0]), [0.5, 2.0]),
        (pd.Series([2**60 + 1, 0.5], dtype=object), [str(2**60 + 1), "0.5"]),
        (pd.Series([1.5, pd.NA], dtype=object), [1.5, math.nan]),
        (np.array(["20000-01-01"], "datetime64[s]"), ["20000-01-01 00:00:00"]),
        (pd.Series([b"\xff", "\udc80"], dtype=object), [r"b'\xff'", r"\udc80"]),
        ([pd.Series({"low": 0.1}), 1], ["{'low': 0.1}", "1"]),
    ],
)
def test_unusual_columns_save_and_load(tmp_path, column, loaded):
    table = saved_and_loaded(pd.DataFrame({"x": column}), tmp_path)
    assert_frame_equal(table, pd.DataFrame({"x": loaded}), check_exact=True)


def test_columns_that_would_share_a_header_are_refused(tmp_path):
    with pytest.raises(ValueError, match="two columns named 1"):
        saved_and_loaded(pd.DataFrame([[1, 2]], columns=[1, "1"]), tmp_path)


def test_a_save_that_runs_out_of_room_leaves_the_last_one_whole(results, tmp_path):
    resource = pytest.importorskip("resource")
    before, other = visible(results.save(tmp_path)), build(2).run()
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before["results.json"]) - 50, usual[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            other.save(tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert visible(tmp_path) == before
    assert not list(tmp_path.rglob("*.draft"))
    assert Results.load(other.save(tmp_path)).seed == 2


@pytest.mark.parametrize("held", ["summary.csv", "records.csv", "trace.csv", "results.json"])
@pytest.mark.parametrize("has_links", [True, False])
def test_a_file_open_elsewhere_leaves_the_last_save_whole(
    results, tmp_path, monkeypatch, held, has_links
):
    def as_on_windows(function, fails):
        def guarded(*paths, **options):
            if fails(paths):
                raise PermissionError(13, "The file is being used by another process")
            return function(*paths, **options)

        monkeypatch.setattr(os, function.__name__, guarded)

    before, other = visible(results.save(tmp_path)), build(2, trace=False).run()
    for function in (os.replace, os.rename, os.unlink):
        as_on_windows(function, lambda paths: tmp_path / held in paths)
    as_on_windows(os.link, lambda _: not has_links)
    with pytest.raises(PermissionError, match=f"{held} cannot be replaced"):
        other.save(tmp_path)
    assert visible(tmp_path) == before
    monkeypatch.undo()
    assert Results.load(other.save(tmp_path)).seed == 2


@pytest.mark.parametrize("killed", [False, True])
def test_a_save_broken_off_midway_leaves_the_last_one_to_load(
    results, tmp_path, monkeypatch, killed
):
    def replace(draft, target):
        if target.name == "agents.csv":
            raise KeyboardInterrupt
        return os.replace(draft, target)

    results.save(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace)
        if killed:  # and so with no chance to tidy up
            patch.setattr(swapping, "_restore", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            build(2).run().save(tmp_path)
    assert_frame_equal(Results.load(tmp_path).summary, results.summary)
    assert Results.load(build(3).run().save(tmp_path)).seed == 3
    assert not swapping.backups(Folder(tmp_path).private)


def test_only_files_directly_in_a_real_folder_are_written(tmp_path):
    with pytest.raises(ValueError, match="directly in the folder"):
        Folder(tmp_path / "out").write_bytes("../elsewhere", b"")
    with pytest.raises(FileExistsError, match="is a file"):
        Folder(Folder(tmp_path).write_bytes("file", b"")).check([])


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("results.json", lambda text: text.replace('_version": 2', '_version": 3'), "Upgrade"),
        ("results.json", lambda text: text[:50], "damaged"),
        ("agents.csv", lambda text: text[: text.rindex("\n", 0, -1) + 1], "2 rows in place of 3"),
        ("agents.csv", lambda text: text.replace(",", ";"), r"agents\.csv has been changed"),
    ],
)
def test_a_damaged_or_later_save_is_refused_by_name(results, tmp_path, file, damage, message):
    path = results.save(tmp_path) / file
    path.write_text(damage(path.read_text()))
    with pytest.raises(ValueError, match=message):
        Results.load(tmp_path)


def test_results_saved_in_format_1_still_open():
    results = Results.load(SAMPLES / "results-1")
    assert (results.seed, results.time, results.version) == (1, 3, "0.1.0")
    assert results.summary.wakeups.to_dict() == {"=1+1": 6, "NA": 3}
    assert results.summary.variance["=1+1"] == pytest.approx(math.sqrt(0.25))
    assert results.agents.budget.tolist() == [math.inf, math.inf, 0.5]
    assert results.records.note[0] == 'déjà "vu",\nagain'
    assert (len(results.trace), len(results.timeline), len(results.decisions)) == (6, 6, 0)


@pytest.mark.parametrize("sample", ["results-1", "results-2"])
def test_a_stretch_of_results_in_any_format_agrees_with_their_summary(sample):
    results = Results.load(SAMPLES / sample)
    whole = results.between(0)
    assert {"loss", "tracking_error", "spending_rate"} < set(whole)
    assert_frame_equal(whole, results.summary[whole.columns], rtol=1e-12)


def test_a_study_saved_in_format_1_still_opens():
    study = Study.load(SAMPLES / "study-1")
    assert (study.seed, study.replications, study.parameters) == (1, 2, ["budget"])
    assert study.summary.budget.tolist() == [0.1, 0.1, math.inf, math.inf]
    assert study.failures.budget.tolist() == [-1, -1]
    # At each wake-up the budgeted agent spends 0.5, and the myopic one its limit.
    assert study.compare().spending[0] == pytest.approx(0.5 - 0.1)
    assert study.rerun({"budget": math.inf}, 1, build=build).seed == study.runs.seed.iloc[-1]
