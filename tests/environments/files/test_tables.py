import csv
import io
import warnings

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from beliefsim.environments import DataWarning, read_table
from beliefsim.environments.files import source
from beliefsim.environments.files.delimited import split_text
from beliefsim.simulator.checks import POSITIVE

pytestmark = pytest.mark.filterwarnings("error")

TRIALS = (
    "trial,year,patients,log_odds\n"
    "Müller – Ørn,1959,23,-1.25\n"
    "European 1,1963,1742,0.375\n"
    "NA,1969,963,-0.5\n"
    "007,1971,17187,2\n"
)
CLEAN = {
    "name": ["Müller – Ørn", "European 1", "NA", "007"],
    "time": [1959, 1963, 1969, 1971],
    "n": [23, 1742, 963, 17187],
    "value": [-1.25, 0.375, -0.5, 2],
}
EUROPEAN = TRIALS.replace(",", ";").replace(".", ",")


@pytest.fixture
def table(tmp_path):
    def read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options)

    return read


def trials(table):
    return table.complete(
        name=table.text("trial"),
        time=table.times("year"),
        n=table.numbers("patients"),
        value=table.numbers("log_odds"),
    ).to_dict("list")


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def saved(book):
    book.save(file := io.BytesIO())
    return file.getvalue()


FORMS = {
    "clean": TRIALS,
    "byte-order mark": TRIALS.encode("utf-8-sig"),
    "UTF-16 with tabs": TRIALS.replace(",", "\t").encode("utf-16"),
    "Windows-1252": TRIALS.replace("\n", "\r\n").encode("cp1252"),
    "old Mac line ends": TRIALS.replace("\n", "\r"),
    "separate accents": TRIALS.replace("ü", "u\u0308"),
    "semicolons": TRIALS.replace(",", ";"),
    "bars": TRIALS.replace(",", " | "),
    "decimal commas": EUROPEAN,
    "decimal commas, quoted": '"' + EUROPEAN.replace(";", '","').replace("\n", '"\n"')[:-1],
    "padded quotes": TRIALS.replace("1742", '  "1,742"').replace("NA", ' "NA"'),
    "thousands commas": TRIALS.replace("1742", '"1,742"').replace("17187", '"17,187"'),
    "thousands points": EUROPEAN.replace("1742", "1.742").replace("17187", "17.187"),
    "thousands spaces": EUROPEAN.replace("1742", "1\u00a0742").replace("17187", "17\u202f187"),
    "minus signs": TRIALS.replace("-", "−"),
    "title": "Streptokinase, 1959 to 1971\n\n" + EUROPEAN,
    "export details": "Exported,2024-01-31\nRows,4\n,,,\n" + TRIALS,
    "separator line": "sep=;\n" + EUROPEAN,
    "names of groups": "Study,,Result,\n" + TRIALS,
    "other names": TRIALS.replace("trial,year", " TRIAL , Year").replace("log_odds", "Log Odds"),
    "empty rows": TRIALS.replace("\nNA", "\n\n  \n,,,\nNA") + ",,,\n\n",
    "empty columns": "," + TRIALS.replace("\n", ",,\n,"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_result(table, form):
    assert trials(table(FORMS[form])) == CLEAN


def test_a_subscript_says_how_to_get_a_column(table):
    with pytest.raises(TypeError, match=r"\.numbers\('year'\)"):
        table(TRIALS)["year"]


def test_a_spreadsheet_gives_the_clean_result(table):
    rows = [["Trials"], [], [None, "Trial", "Year", "Patients", "Log odds"]]
    rows += [[None, *row] for row in zip(*CLEAN.values(), strict=True)]
    found = table(saved(workbook(data=rows)), "trials.XLSX")
    assert trials(found) == CLEAN
    assert list(found.lines) == [4, 5, 6, 7]


def test_the_largest_sheet_is_read_unless_another_is_named(table):
    book = saved(workbook(About=[["a", "b"], [1, 2]], Data=[["t", "y"], [1, 5], [2, 6]]))
    with pytest.warns(DataWarning, match="'Data', the largest of 2"):
        assert table(book, "b.xlsx").columns == ["t", "y"]
    assert table(book, "b.xlsx", sheet="about").columns == ["a", "b"]
    with pytest.raises(ValueError, match="There are: About, Data"):
        table(book, "b.xlsx", sheet="results")


def test_a_merged_cell_belongs_to_each_of_its_rows(table):
    book = workbook(data=[["subject", "rt"], [7, 0.5], [None, 1.234], [8, 0.7]])
    book["data"].merge_cells("A2:A3")
    assert list(table(saved(book), "b.xlsx").text("subject")) == ["7", "7", "8"]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (TRIALS + "Total,,19915,0.625\n", r"1 row of totals or notes.*line 6"),
        (TRIALS + "\nSource: Lau, 1992\nAll preliminary\n", r"2 rows of totals.*lines 7, 8"),
        (TRIALS.replace("odds\n", "odds\n,(AD),people,-\n"), r"1 row with no data.*line 2"),
        (TRIALS + "Late,1980,5,\nLater,1981,5,#DIV/0!\n", r"2 rows with no log_odds.*lines 6, 7"),
        (TRIALS + "Short,1980\n", r"1 row with no patients.*line 6"),
    ],
)
def test_rows_left_out_are_counted_aloud(table, content, said):
    with pytest.warns(DataWarning, match=f"data.csv: left out {said}"):
        assert trials(table(content)) == CLEAN


@pytest.mark.parametrize("cell", ["about 3", "inf", "1e999", "(0.5)", "1_0", "1.2.3", '"1,23,4"'])
@pytest.mark.parametrize(("old", "line"), [("-1.25", 2), ("-0.5", 4)])
def test_a_bad_number_is_refused_by_line_and_value(table, cell, old, line):
    with pytest.raises(ValueError, match=f"data.csv, line {line}, log_odds: ") as error:
        trials(table(TRIALS.replace(old, cell)))
    assert cell.strip('"') in str(error.value)


def test_lines_are_those_of_the_file_past_a_cell_of_two_lines(table):
    found = table('Title\n\nname,x\n"two\nlines",1\n\nb,-2\n')
    with pytest.raises(ValueError, match="line 7, x: '-2' must be positive"):
        found.numbers("x", POSITIVE)


@pytest.mark.parametrize(
    ("content", "decimal", "numbers"),
    [
        ("t;y\n1;1.120\n2;1.160\n", ",", [1120, 1160]),
        ("t;y\n1;1.120\n2;1.160\n", ".", [1.12, 1.16]),
        ('t,y\n1,"1,120"\n2,"1,160"\n', ".", [1120, 1160]),
        ("y\n1,5\n2,25\n", ",", [1.5, 2.25]),
    ],
)
def test_a_decimal_mark_that_the_file_leaves_open_must_be_given(table, content, decimal, numbers):
    with pytest.raises(ValueError, match="decimal="):
        table(content).numbers("y")
    assert list(table(content, decimal=decimal).numbers("y")) == numbers


@pytest.mark.parametrize(
    ("content", "numbers"),
    [
        ("t,y\n1,1.120\n2,963\n3,813\n", [1.12, 963, 813]),
        ("t;y\n1;1.120\n2;963\n3;813\n", [1120, 963, 813]),
        ("t;y\n1;1.120\n2;0.963\n", [1.12, 0.963]),
        ("t;y\n0,5;1.120\n1,5;1.160\n", [1120, 1160]),
        ("t;y\n1;3,808\n2;1,913\n", [3.808, 1.913]),
        ('t\ty\n1\t1,234,567,890\n2\t"$2,000.50"\n3\t45%\n', [1234567890, 2000.5, 0.45]),
        ("y\n1,5\n2\n2,25\n", [1.5, 2, 2.25]),
    ],
)
def test_a_decimal_mark_that_the_file_shows_is_used(table, content, numbers):
    assert list(table(content).numbers("y")) == numbers


@pytest.mark.parametrize(
    "above", ["", "who,whom\n", "# Advice, 1991\n", "Advice\n\nwho,whom\n", "By,Lazega\nfrom,to\n"]
)
@pytest.mark.parametrize("edges", ["007,NA\n7,007\nNA,null\n", "ann,bob\nbob,cy\n", "1,2\n2,3\n"])
def test_an_edge_list_keeps_every_edge_and_name_with_or_without_a_header(table, above, edges):
    found = table(above + edges)
    rows = found.complete(source=found.text(0), target=found.text(1))
    assert rows.to_numpy().tolist() == [line.split(",") for line in edges.split()]


def test_columns_may_be_set_apart_by_spaces(table):
    found = table("# time value\n1  0.5\n2 -0.25\n")
    assert list(found.numbers("value")) == [0.5, -0.25]


def test_the_header_can_be_given_by_line_or_ruled_out(table):
    assert len(table("a,b\nc,d\n", header=False)) == 2
    assert table("Flow, yearly\n\n2019,2020\n1,2\n", header=3).columns == ["2019", "2020"]


def test_names_that_look_alike_stay_apart_aloud(table):
    found = table("from,to\nAnn  Lee,Bob\nBOB,Ann\u00a0Lee\n")
    assert list(found.text("from")) == ["Ann Lee", "BOB"]
    with pytest.warns(DataWarning, match="'BOB' and 'Bob' as two names"):
        assert list(found.text("to")) == ["Bob", "Ann Lee"]


def test_keywords_are_read_in_any_letter_case(table):
    found = table("left,right,choice\n1,2,LEFT\n3,4, right.\n5,6,NA\n7,8,1.0\n")
    codes = found.codes("choice", {"left": 1, "right": 0, "1": 1})
    np.testing.assert_array_equal(codes, [1, 0, np.nan, 1])
    with pytest.raises(ValueError, match=r"line 5, choice: '1\.0' must be one of left, right"):
        found.codes("choice", {"left": 1, "right": 0})


def test_an_unknown_column_lists_those_there_are(table):
    found = table(TRIALS)
    assert "YEAR" in found
    assert found.find("date", "Year ") == "year"
    with pytest.raises(ValueError, match=r"'yaer'.*There are: trial, year, patients, log_odds"):
        found.numbers("yaer")
    with pytest.raises(ValueError, match="2 columns 'y'"):
        table("t,y,y\n1,2,3\n").numbers("y")


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        ("", "a.csv", "is empty"),
        ("\n,,\n", "a.csv", "is empty"),
        ("t,y\n", "a.csv", "no rows of data"),
        ("t,y\n1,2.5\n2,3,5\n3,4\n", "a.csv", "line 3: the row '2,3,5' has 3 cells"),
        ('t,y,note\n1,2,"oops\n2,3,\n3,4,\n', "a.csv", "quote that is not closed"),
        (b"PK\x03\x04", "a.csv", "not a text file"),
        (TRIALS, "a.xlsx", "can't be opened as a spreadsheet"),
    ],
)
def test_a_file_that_holds_no_sound_table_is_refused(table, content, name, said):
    with pytest.raises(ValueError, match=said):
        table(content, name)


@pytest.mark.parametrize("decimal", [None, ".", ","])
def test_a_spreadsheets_numbers_have_no_decimal_mark_to_guess(table, decimal):
    rows = [["x", "note"], [1.125, "0,5"], [963, "1,5"], [813, "2,5"], ["12", "3,5"]]
    found = table(saved(workbook(data=rows)), "b.xlsx", decimal=decimal)
    assert list(found.numbers("x")) == [1.125, 963, 813, 12]


@pytest.mark.parametrize(
    "note", [[None, "provisional", "estimated"], ["*", "the last is provisional", None]]
)
def test_a_note_under_the_numbers_is_left_out(table, note):
    rows = [["year", "price", "index"], *([2000 + i, i / 4, 100] for i in range(6)), note]
    with pytest.warns(DataWarning, match=r"1 row of totals or notes.*line 8"):
        assert len(table(saved(workbook(data=rows)), "b.xlsx").numbers("price")) == 6


def test_below_one_is_a_half_and_is_counted(table):
    with pytest.warns(DataWarning, match=r"read '<1' as 0.5 in 3 cells \(lines 4, 5, 7\)"):
        found = table("Category: All\n\nweek,kites\n1,<1\n2,<1\n3,2\n4,<1\n").numbers("kites")
    assert list(found) == [0.5, 0.5, 2, 0.5]
    with pytest.raises(ValueError, match="'<5' is not a number"):
        table("week,kites\n1,<5\n2,7\n").numbers("kites")


@pytest.mark.parametrize("header", ["# RESPONSE TIME", "#RESPONSE\tTIME", "% RESPONSE TIME"])
@pytest.mark.parametrize("row", ["\t{}\t{}", "  {}   {}", "{}\t\t{}", "{} \t{} "])
def test_tabs_and_spaces_may_indent_and_align_the_rows(table, header, row):
    found = table("\n".join([header, *(row.format(i % 2, i / 4) for i in range(5))]))
    assert list(found.numbers("time")) == [0, 0.25, 0.5, 0.75, 1]
    assert list(found.numbers("response")) == [0, 1, 0, 1, 0]


@pytest.mark.parametrize("separator", [" ", ",", "\t"])
def test_comments_are_no_data(table, separator):
    lines = ["% made up by hand", "% 3 3", "1 2", "# checked up to here", "2 3", "3 4"]
    text = "\n".join(line if line[0] in "#%" else line.replace(" ", separator) for line in lines)
    with pytest.warns(DataWarning, match=r"1 row of comments \(line 4\)"):
        assert list(table(text).numbers(1)) == [2, 3, 4]


def test_text_can_take_the_marks_of_a_missing_value_for_one(table):
    found = table("key,rt\nleft,1\nNone,2\nn/a,3\n").text("key", missing=True)
    assert list(found.isna()) == [False, True, True]


def test_a_file_past_the_size_limit_is_refused_unread(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(source.LARGEST_FILE + 1)
    with pytest.raises(ValueError, match="the limit is 500 MB"):
        read_table(tmp_path / "huge.csv")


LONG = 50_000


def long_text(changes=(), separator=",", mark="."):
    """A file of more than a megabyte. Row i is on line i + 3, and holds i and i / 8."""
    days = np.datetime64("1900-01-01") + np.arange(LONG)
    rows = [[str(day), f"{i:06}", str(i / 8), ["NA", "b"][i % 2]] for i, day in enumerate(days)]
    for i, cells_of_row in dict(changes).items():
        rows[i] = cells_of_row
    lines = [separator.join(row).replace(".", mark) for row in [["day", "i", "x", "name"], *rows]]
    return "Title\r\n" + "\r\n".join(lines) + "\r\n\r\n"


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_a_long_file_is_read_like_a_short_one(table, separator, mark):
    found = table(long_text((), separator, mark))
    assert list(found.lines) == list(range(3, LONG + 3))
    np.testing.assert_array_equal(found.numbers("x"), np.arange(LONG) / 8)
    np.testing.assert_array_equal(
        found.times("day"), np.datetime64("1900") + np.arange(LONG, dtype="m8[D]")
    )
    assert list(found.text("name")[:2]) == ["NA", "b"]
    assert found.text("i")[25_003] == "025000"


@pytest.mark.parametrize(
    ("row", "said"),
    [
        (["1968-06-13", "1", "inf", "a"], "line 25004, x: 'inf'"),
        (["1968-06-13", "1", "about 3", "a"], "line 25004, x: 'about 3'"),
        (["1968-06-31", "1", "3", "a"], "line 25004, day: '1968-06-31'"),
        (["1968-06-13", "1", "3", "5", "a"], "line 25004: the row"),
        (["1968-06-13", "1", "3", '"a'], "quote that is not closed"),
    ],
)
def test_a_fault_deep_in_a_long_file_is_named(table, row, said):
    with pytest.raises(ValueError, match=said):
        found = table(long_text({25_001: row}))
        found.complete(time=found.times("day"), x=found.numbers("x"))


@pytest.mark.parametrize("above", [["1950-01-01", "1", "2", "a"], [], ["", "", "", ""]])
def test_a_row_left_out_of_a_long_file_is_counted_at_its_line(table, above):
    found = table(long_text({20_000: above, 25_001: ["1968-06-13", "1", "NA", "a"]}))
    with pytest.warns(DataWarning, match=r"1 row with no x \(line 25004\)"):
        assert len(found.complete(x=found.numbers("x"))) == LONG - 1 - (not any(above))


@pytest.mark.parametrize(
    "cell", ["0.30000000000000004", "1e-320", "N/A", "True", "45%", '"1,234"', " 7 ", "0x10", "<1"]
)
def test_a_cell_is_read_alike_in_a_long_file_and_a_short_one(table, cell):
    def third(rows):
        try:
            return repr(table(f"t,x\n0,0.5\n1,2.5\n2,{cell}\n" + "3,1.25\n" * rows).numbers("x")[4])
        except ValueError as error:
            return str(error)

    with warnings.catch_warnings(action="ignore", category=DataWarning):
        assert third(200_000) == third(2)


@given(st.lists(st.lists(st.text('ab ,"\n', max_size=4), min_size=1, max_size=4), max_size=6))
def test_ragged_rows_and_their_lines_are_those_that_were_written(rows):
    rows = [[str(i), "0.5", "1.5", *row] for i, row in enumerate([[""], *rows])]
    text, lines = io.StringIO(), []
    for row in rows:
        lines.append(text.getvalue().count("\n") + 1)
        csv.writer(text).writerow(row)
    cells = split_text("x.csv", text.getvalue(), None)
    assert cells.rows() == [[cell.strip() for cell in row] for row in rows]
    assert list(cells.lines) == lines


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1, max_size=20),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_numbers_come_back_to_the_last_bit(tmp_path_factory, numbers, separator, mark, encoding):
    path, numbers = tmp_path_factory.mktemp("any") / "x.csv", [0.5, *numbers]
    with open(path, "w", encoding=encoding, newline="") as file:
        rows = [(f"é, {i}; x", repr(x).replace(".", mark)) for i, x in enumerate(numbers)]
        csv.writer(file, delimiter=separator).writerows([("name", "größe"), *rows])
    assert list(read_table(path).numbers("GRÖSSE")) == numbers


@given(st.text('ab1 2.,;\t"\n#-/', max_size=40))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("any") / "x.csv"
    path.write_text(text)
    with warnings.catch_warnings(action="ignore", category=DataWarning):
        try:
            found = read_table(path)
            assert len(found.times(0)) == len(found.text(0)) == len(found)
        except ValueError as error:
            assert str(error).startswith("x.csv")
