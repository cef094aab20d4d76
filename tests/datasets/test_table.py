import numpy as np
import pytest

from mixpipe import MixpipeError
from mixpipe.datasets import Table


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\n1,2.5\n3,4\n", {}),
        ("a,b\n1,2.5\n3,4\n", {"name": "rows[1].csv"}),
        ("a\tb\n1\t2.5\n3\t4", {"name": "rows.TSV"}),
        ("a,b\n-,-\n1,2.5\n3,4\n", {}),
        ("a;b\n1;2.5\n3;4\n", {"separator": ";"}),
        ("\ufeffa,b\r\n1,2.5\r\n3,4\r\n", {}),
        ('\n"a", b \n\n 1,"2.5"\n\n3,4e0\n,\n\n', {}),
        ("a,b\n1,2.5\n3,4\n".encode("utf-16"), {"encoding": "utf-16"}),
        (",b,note,a\n0,2.5,,1\n1,4,x,3\n", {"columns": ["a", "b"]}),
    ],
)
def test_clean_files_give_the_same_rows(load, content, options):
    data = load(content, **options)
    assert data.columns == ("a", "b")
    assert data.rows.tolist() == [[1, 2.5], [3, 4]]


@pytest.mark.slow
def test_a_late_fraction_among_whole_numbers_is_kept(load):
    assert load("a\n" + "1\n" * 300_000 + "2.6\n\n").rows[-1, 0] == 2.6


@pytest.mark.parametrize(
    ("cells", "labels"),
    [("10 2", [10, 2]), ("01 1", ["01", "1"]), ("NA None", ["(unknown)", "None"])],
)
def test_labels_are_kept_as_written_and_not_fitted(load, cells, labels):
    data = load("a,group\n1,{}\n2,{}\n".format(*cells.split()), label="group")
    assert data.columns == ("a",)
    assert data.labels.tolist() == labels


def test_the_header_option_settles_a_first_line_of_numbers(load):
    assert load("0,1\n3,4\n", header=False).rows.tolist() == [[0, 1], [3, 4]]
    assert load("0,1\n3,4\n", header=True).rows.tolist() == [[3, 4]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b\n1,2\n3,high\n", {}, "row 2, column 'b': 'high' is not a finite number"),
        ("a,b\n1,inf\n", {}, "row 1, column 'b': 'inf'"),
        ("a\n1\n2\nlow\nlow\nlow\n", {}, r"row 3, .*missing={a:\[low\]}.*text=\[a\]"),
        ("a;b\nx;1,5\ny;2,5\nx;1.5\n", {}, "row 3, column 'b': '1.5' has another decimal mark"),
        ("a\n3.5 mm\n4 mm\n5 cm\n", {}, "row 3, column 'a': '5 cm' is not a finite number in mm"),
        ("a\n" + "1\n2\n" * 9 + "#DIV/0!\n", {}, "row 19, column 'a'"),
        ("a,b\n1,2\na,b\n3,4\n", {}, "repeats its line of names"),
        ("a\n5k\n6k\n7k\n800\n", {}, "row 4, column 'a': '800' is not a finite number in k"),
        ("a\n$5\n$6\n€7\n", {}, "row 3, column 'a': '€7'"),
        ("a,b\n1,2\n3\n5,6\n", {}, "Line 3 .* has 1 cell, not 2"),
        ("a,b\n1,\n2,NA\n", {"label": "b"}, "must name 1 to .* classes .*, not 0"),
        ("a,w\n1,2\n2,\n", {"weight": "w"}, "row 2, column 'w': '' is not a weight"),
        ("a,w\n1,2\n2,-1\n", {"weight": "w"}, "row 2, column 'w': '-1' is not a weight"),
        ("a,w\n1,x\n2,y\n", {"weight": "w"}, "row 1, column 'w': 'x'"),
        ("a,w\n1,0\n", {"weight": "w"}, "column 'w': every weight is 0"),
        ("a,w\n1,2\n", {"weight": "w", "columns": ["a", "w"]}, "name 'w' twice"),
        ("x,2\ny,4\n", {}, "dataset.header=false"),
        ("yes,no\nno,no\nyes,yes\n", {}, "dataset.header=false"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "Line 2 .* has 3 cells, not 2"),
        ("a,b\n1,2\n4,5,6\n", {}, "Line 3"),
        ("a\n1,5\n2,5\n", {}, "dataset.separator=;"),
        ("1,2\n3,4\n", {}, "dataset.header=false"),
        ("a,a\n1,2\n", {}, "2 columns named 'a'"),
        (",a\n0.5,2\n", {}, "Column 1 .* has no name"),
        ("size,b\n1,2\n", {"columns": ["sise"]}, "Did you mean 'size'"),
        ("a,b\n1,2\n", {"label": "c"}, "Unknown column 'c'"),
        ("a,b\n1,2\n", {"label": "b", "columns": ["a", "b"]}, "name 'b' twice"),
        ("a\n1\n", {"label": "a"}, "no column to fit"),
        ("a,b\n", {}, "has no rows"),
        ("", {}, "is empty"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(load, content, options, message):
    with pytest.raises(MixpipeError, match=message):
        load(content, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("content", "options", "rows"),
    [
        *(
            (f"a,b\n1,2\n3,{spelling}\n", {}, [[1, 2], [3, np.nan]])
            for spelling in ("", " ", "NA", "n/a", " NaN ", "NULL", "#N/A", "None", "?", "-")
        ),
        ("a\n1\n\n3\nNA\n", {}, [[1], [np.nan], [3], [np.nan]]),
        ("a,b\n-99,lost\n3,4\n", {"missing": ["-99", "Lost"]}, [[np.nan, np.nan], [3, 4]]),
        ("a;b\n1,5;NA\n3;2,5\n", {"separator": ";", "decimal": ","}, [[1.5, np.nan], [3, 2.5]]),
        ("a,b\nTRUE,true\nFALSE,NA\n", {}, [[1, 1], [0, np.nan]]),
    ],
)
def test_missing_cells_keep_their_rows(load, content, options, rows):
    data = load(content, **options)
    np.testing.assert_array_equal(data.rows, rows)
    assert not data.levels


def test_words_become_levels(load):
    data = load("pain,b\n Mild ,1\nNone,2\nn/a,3\nMild,4\n")
    assert data.levels == {"pain": ("Mild", "None")}
    np.testing.assert_array_equal(data.rows[:, 0], [0, 1, np.nan, 0])


def test_na_is_missing_beside_other_codes_or_when_it_is_said_to_be(load):
    assert load("a,b\nCA,1\nNA,NA\nNY,3\n").levels == {"a": ("CA", "NY")}
    assert load("a,b\nEU,1\nNA,NA\n", missing=["NA"]).levels == {"a": ("EU",)}


def test_options_settle_what_is_a_level(load):
    data = load("code,region\n01,NA\n1,EU\n3+,\n", text=["code"], missing=[])
    assert data.levels == {"code": ("01", "1", "3+"), "region": ("EU", "NA")}


def test_weights_are_not_fitted(load):
    data = load("w,a\n0,1\n2.5,3\n", weight="w")
    assert (data.columns, data.weights.tolist()) == (("a",), [0, 2.5])


def test_unknown_labels_are_announced(load, caplog):
    assert load("a,b\n1,x\n2,\n", label="b").labels.tolist() == ["x", "(unknown)"]
    assert "'b' is missing in 1 of 2 rows" in caplog.text


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MixpipeError, match=r"no file .*absent\.csv"):
        Table(str(tmp_path / "absent.csv")).load()


CUSTOMERS = "no,customerID,seen,note,Spend ,plan,spare\n" + "".join(
    f"{row + 1},{row * 7},1970-01-{row + 2:02},call {row},{row % 5 or ''},{'ab'[row % 2]},\n"
    for row in range(24)
)


@pytest.mark.slow
def test_the_reading_says_what_is_fitted_and_what_is_not(load):
    assert load(CUSTOMERS).reading == (
        "Read 24 rows and 7 columns from rows.csv (utf-8; separated by commas)",
        "  Spend: numbers, 5 missing",
        "  plan: 2 levels",
        "  Left out as row numbers: 'no'",
        "  Left out as identifiers, by name: 'customerID'",
        "  Left out as dates or times: 'seen'",
        "  Left out as identifiers or free text: 'note'",
        "  Left out as empty: 'spare'",
    )
    assert load(CUSTOMERS, columns=["plan"]).reading[1:] == (
        "  plan: 2 levels",
        "  6 other columns not chosen",
    )


@pytest.mark.slow
def test_named_columns_are_fitted_whatever_they_hold_and_however_they_are_cased(load):
    data = load(CUSTOMERS, columns=["CUSTOMERID", " seen"])
    assert (data.columns, data.rows[1].tolist()) == (("customerID", "seen"), [7, 2])
    assert load(CUSTOMERS, exclude=["spend"]).columns == ("plan",)


def test_many_columns_are_summarised_and_too_many_refused(load):
    def wide(width):
        return ",".join(f"c{index}" for index in range(width)) + "\n" + "1," * (width - 1) + "1"

    assert load(wide(40)).reading[1].endswith("'c5' and 34 more: numbers")
    with pytest.raises(MixpipeError, match="10,001 columns; the limit is 10,000"):
        load(wide(10_001))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a;b\n1,234;5\n2,500;6\n", {}, "column 'a': '1,234' .*dataset.decimal=,"),
        ("a;b\n1.234;5\n2.500;6\n", {}, "'1.234' may hold decimals or thousands"),
        ("a\n01/02/2024\n", {"columns": ["a"]}, "row 1, column 'a': .* is not a date written"),
        ("a,b\nEU,1\nNA,2\n", {}, r"column 'a': 'NA' may be .*text=\[a\]"),
        ("a,b\nEU,1\nNA,2\n", {"label": "a"}, "'NA' may be missing"),
        ("a,b\nx\0y,1\nzz,2\n", {}, "zero bytes"),
        ("a,b\n1,2\n".encode("utf-16"), {"encoding": "utf-8"}, "dataset.encoding"),
    ],
)
def test_what_is_ambiguous_is_refused(load, content, options, message):
    with pytest.raises(MixpipeError, match=message):
        load(content, **options)


def test_skip_settles_a_title_as_wide_as_the_table(load):
    assert load("Survey,2024\na,b\n1,2\n", skip=1).rows.tolist() == [[1, 2]]


@pytest.mark.slow
def test_a_late_word_is_found(load):
    with pytest.raises(MixpipeError, match="row 600001, column 'a': 'lost'"):
        load("a,b\n" + "1,2\n" * 600_000 + "lost,2\n")


def test_missing_codes_of_one_column_add_to_the_usual_ones(load):
    text = "day,years\n9,9\nNA,12\n3,lost\n"
    for missing in {"DAY": 9, "years": ["lost"]}, [("day", ["9.0"]), ("years", ["lost"])]:
        rows = load(text, missing=missing).rows
        np.testing.assert_array_equal(rows, [[np.nan, 9], [np.nan, 12], [3, np.nan]])
    with pytest.raises(MixpipeError, match="Did you mean 'day'"):
        load(text, missing={"dya": 9})
