import pytest

from mixpipe import MixpipeError
from mixpipe.datasets import Table


@pytest.fixture
def load(tmp_path):
    def load(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return Table(str(path), **options).load()

    return load


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("a,b\n1,2.5\n3,4\n", {}),
        ("a,b\n1,2.5\n3,4\n", {"name": "rows[1].csv"}),
        ("a\tb\n1\t2.5\n3\t4", {"name": "rows.TSV"}),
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


def test_a_late_fraction_among_whole_numbers_is_kept(load):
    assert load("a\n" + "1\n" * 300_000 + "2.6\n\n").rows[-1, 0] == 2.6


@pytest.mark.parametrize(
    ("cells", "labels"),
    [("10 2", [10, 2]), ("01 1", ["01", "1"]), ("NA None", ["NA", "None"])],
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
        ("a,b\n1,2\n3,NA\n", {}, "row 2, column 'b': 'NA'"),
        ("a,b\n1,inf\n", {}, "row 1, column 'b': 'inf'"),
        ("a,b\n1,2\n,4\n", {}, "row 2, column 'a': the cell is empty"),
        ("a,b\n1,2\n3\n5,6\n", {}, "row 2, column 'b': the cell is empty"),
        ("a,b\n1,2\n,\n5,6\n", {}, "row 2, column 'a': the cell is empty"),
        ("a\n1\n\n3\n", {}, "row 2, column 'a': the cell is empty"),
        ("a,b\n1,x\n2,\n", {"label": "b"}, "row 2, column 'b': the label is empty"),
        ("a,b\n1,2,3\n4,5,6\n", {}, "more cells than its first line"),
        ("a,b\n1,2\n4,5,6\n", {}, "line 3"),
        ("a\n1,5\n2,5\n", {}, "decimal points"),
        ("a;b\n1;2\n", {}, "dataset.separator"),
        ("1,2\n3,4\n", {}, "dataset.header=false"),
        ("a,a\n1,2\n", {}, "2 columns named 'a'"),
        (",a\n0,2\n", {}, "Column 1 .* has no name"),
        ("size,b\n1,2\n", {"columns": ["sise"]}, "Did you mean 'size'"),
        ("a,b\n1,2\n", {"label": "c"}, "Unknown column 'c'"),
        ("a,b\n1,2\n", {"label": "b", "columns": ["a", "b"]}, "name 'b' twice"),
        ("a\n1\n", {"label": "a"}, "no column to fit"),
        ("größe\n1\n".encode("cp1252"), {}, "dataset.encoding"),
        ("a,b\n", {}, "has no rows"),
        ("", {}, "is empty"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(load, content, options, message):
    with pytest.raises(MixpipeError, match=message):
        load(content, **options)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(MixpipeError, match=r"no file .*absent\.csv"):
        Table(str(tmp_path / "absent.csv")).load()
