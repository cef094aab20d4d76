"""The same table in each form that people save it in."""

import bz2
import gzip
import lzma

import h5py
import numpy as np
import pandas as pd
import pytest

from mixpipe import MixpipeError
from mixpipe.datasets import Table

pytestmark = pytest.mark.slow

SMALL = "größe,city,n\n" + "".join(
    f"{1.5 + row % 4},{['Zürich', 'New York'][row % 2]},{row % 3 or ''}\n" for row in range(12)
)


def german(frame):
    return frame.to_csv(index=False, sep=";", decimal=",")


def plain(frame, **options):
    return frame.to_csv(index=False, **options)


FORMS = {
    "semicolons.csv": lambda frame: german(frame).encode("cp1252"),
    "bom.csv": lambda frame: plain(frame, lineterminator="\r\n").encode("utf-8-sig"),
    "unicode.txt": lambda frame: plain(frame, sep="\t").encode("utf-16"),
    "title.csv": lambda frame: f"Survey, 2024\n\n{german(frame)}".encode(),
    "exported.csv": lambda frame: f"Survey{',' * (frame.shape[1] - 1)}\n{plain(frame)}".encode(),
    "blank.csv": lambda frame: plain(frame).replace("\n", "\n\n,\n", 2).encode(),
    "spaces.dat": lambda frame: plain(frame, sep=" ", na_rep="NA").replace("\n", "\n  ").encode(),
    "index.csv": lambda frame: frame.to_csv(na_rep="n/a").encode(),
    "rows.tsv.gz": lambda frame: gzip.compress(plain(frame, sep="\t").encode()),
    "rows.csv.bz2": lambda frame: bz2.compress(plain(frame).encode()),
    "rows.csv.xz": lambda frame: lzma.compress(plain(frame).encode()),
    "r.tsv": lambda frame: frame.to_csv(sep="\t", index_label=False).encode(),
    "concatenated.csv": lambda frame: frame.set_axis(frame.index % 7).to_csv().encode(),
    "mac.csv": lambda frame: plain(frame, lineterminator="\r").encode(),
    "doubled.csv": lambda frame: plain(frame, lineterminator="\r\r\n").encode(),
    "footnote.csv": lambda frame: f"{plain(frame)}\nSource: our own survey\n".encode(),
    "rows.jsonl": lambda frame: frame.to_json(orient="records", lines=True).encode(),
    "rows.json": lambda frame: frame.to_json(orient="records", indent=1).encode(),
}


@pytest.fixture(params=["small", "faithful", "penguins", "election"])
def clean(request, tmp_path):
    text = SMALL
    if request.param != "small":
        file = request.getfixturevalue("shared_data") / f"{request.param}.csv"
        text = "".join(file.read_text(encoding="utf-8").splitlines(keepends=True)[:350])
    (tmp_path / "clean.csv").write_text(text, encoding="utf-8")
    return tmp_path / "clean.csv"


@pytest.mark.parametrize("name", [*FORMS, "book.xlsx", "rows.parquet", "rows.feather", "rows.zip"])
def test_each_form_gives_the_clean_rows(clean, tmp_path, name, alike):
    frame, path = pd.read_csv(clean), tmp_path / name
    if name == "book.xlsx":
        frame.to_excel(path, index=False, startrow=2, startcol=1)
    elif name == "rows.parquet":
        frame.to_parquet(path)
    elif name == "rows.feather":
        frame.to_feather(path)
    elif name == "rows.zip":
        frame.to_csv(path, index=False)
    else:
        path.write_bytes(FORMS[name](frame))
    data = alike(path, [] if name == "book.xlsx" else [20 * frame.size])
    expected = Table(str(clean)).load()
    assert (data.columns, data.levels) == (tuple(frame), expected.levels)
    np.testing.assert_array_equal(data.rows, expected.rows)


def test_a_file_without_names_keeps_its_first_row(clean, tmp_path):
    (tmp_path / "bare.csv").write_bytes(clean.read_bytes().partition(b"\n")[2])
    data = Table(str(tmp_path / "bare.csv")).load()
    np.testing.assert_array_equal(data.rows, Table(str(clean)).load().rows)
    assert "no line of names" in data.reading[0]


def test_arrays_are_read_and_chosen_by_name(tmp_path):
    rows = np.array([[1.5, 2], [3, -99]])
    np.save(tmp_path / "a.npy", rows.astype(">f4"))
    np.savez(tmp_path / "a.npz", height=rows[:, 0], group=np.array(["u", "v"]))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["scan/rows"], file["other"] = rows, np.zeros(3)
    data = Table(str(tmp_path / "a.npy"), missing=["-99"]).load()
    np.testing.assert_array_equal(data.rows, [[1.5, 2], [3, np.nan]])
    data = Table(str(tmp_path / "a.npz"), label="group").load()
    assert (data.columns, data.labels.tolist()) == (("height",), ["u", "v"])
    assert Table(str(tmp_path / "a.h5"), sheet="/scan/rows").load().rows.tolist() == rows.tolist()
    with pytest.raises(MixpipeError, match=r"'other', 'scan/rows'.*dataset\.sheet"):
        Table(str(tmp_path / "a.h5")).load()


def test_pickled_arrays_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}]))
    with pytest.raises(MixpipeError, match="pickled objects are never loaded"):
        Table(str(tmp_path / "a.npy")).load()


@pytest.mark.parametrize(
    "suffix", ["xlsx", "parquet", "npy", "npz", "h5", "csv.gz", "feather", "sav", "jsonl"]
)
def test_a_damaged_file_gets_a_message(tmp_path, suffix, alike):
    (path := tmp_path / f"a.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(MixpipeError, match="Cannot read"):
        alike(path, [] if suffix == "xlsx" else [1])


def lines(make, count=60):
    return "".join(f"{make(row)}\n" for row in range(count))


BODY = lines(lambda row: f"{'xy'[row % 2]},{row % 7 + 0.5},{row % 5}")


@pytest.mark.parametrize(
    ("above", "below", "said"),
    [
        ("", "Summe,204,120\n", "1 row below the table left out: 'Summe'"),
        ("", ",204,120\nAverage,3.4,2\n", "2 rows below the table left out: '204', 'Average'"),
        ("", ",,\nMedian,3.5,2\nMean,3.4,2\nStd dev,2.02,1.43\n", "3 rows below"),
        ("", ",,\nSource: CRM,,\n", "left out: 'Source: CRM'"),
        ("", "\nSource: CRM, 2024\n", "1 line below the table left out"),
        ("", "Sum,204,120\n,,\nNotes,,\nSource: ONS,,\nNote: provisional,,\n", "4 rows below"),
        ("", "Min,0.5,0\nMax,6.5,4\n", "left out: 'Min', 'Max'"),
        ("", "Median,3.5,2\n", "left out: 'Median'"),
        (",mm,kg\n", "", "1 line below the names left out"),
        ('Group?,How long?,How many?\n"{id:1}","{id:2}","{id:3}"\n', "", "2 lines below the names"),
    ],
)
def test_what_is_not_a_row_is_left_out_and_said(load, above, below, said):
    data, clean = load(f"g,a,b\n{above}{BODY}{below}"), load(f"g,a,b\n{BODY}")
    assert (data.columns, data.levels) == (clean.columns, clean.levels)
    np.testing.assert_array_equal(data.rows, clean.rows)
    assert said in data.reading[0]


def test_a_second_line_of_names_over_words_is_left_out(load):
    body = lines(lambda row: f"{'yn'[row % 2]},{'ynn'[row % 3]}")
    assert load(f"q1,q2\nHappy?,Rich?\n{body}").levels == {"q1": ("n", "y"), "q2": ("n", "y")}


@pytest.mark.parametrize(
    "text",
    [
        "dose,x\n" + lines(lambda row: f"{2**row},{row % 3}", 12),
        "dose\n" + lines(lambda row: 2**row, 12),
        "g,a,b\n" + BODY + "Average,6.5,4\n",
        "g,a,b\n" + BODY + "Total,9,1\n",
        "g,a,b\n" + BODY + "Max,3.5,2\n",
        "g,a,b\n" + BODY + "Total Recall,1.5,3\n",
        "who,a\nAnn,<1\n" + lines(lambda row: f"P-{row},{row % 7}"),
        "party,vote\nGreen,abstain\n" + lines(lambda row: f"{'LC'[row % 2]},{'yn'[row % 2]}"),
        "country,2000,2005\n" + BODY,
        "who,a\n" + lines(lambda row: f"P-{row},{row % 7}") + "P-99,\n",
    ],
)
def test_rows_that_only_look_like_a_foot_are_kept(load, text):
    assert load(text).n_rows == text.count("\n") - 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a,c\n" + lines(lambda row: f"{row % 7},{chr(34) if row in (10, 30) else 'x'}"),
            "column 'c': the quote",
        ),
        (
            "a\tu\n" + lines(lambda row: f"{row % 7}\t{800 + 37 * row:,}".replace(",", ".")),
            "decimals or thousands",
        ),
    ],
)
def test_what_may_be_misread_is_refused(tmp_path, text, message, alike):
    (tmp_path / "table.txt").write_text(text)
    with pytest.raises(MixpipeError, match=message):
        alike(tmp_path / "table.txt")


def grouped(total, first=False):
    """Three regions of five rows, each with one more row."""
    text = ""
    for n, region in enumerate(["North", "East", "West"]):
        rows = [f"{region},2024,{n + row * 1.5}\n" for row in range(5)]
        rows.insert(0 if first else 5, f"{region} Total,2024,{total(n)}\n")
        text += "".join(rows)
    return f"region,year,sales\n{text}" + "South,2024,4\n" * 5


@pytest.mark.parametrize(("first", "row"), [(False, 6), (True, 1)])
def test_subtotals_are_refused_but_not_the_mere_word(tmp_path, alike, first, row):
    (path := tmp_path / "table.csv").write_text(grouped(lambda n: 5 * n + 15, first))
    with pytest.raises(MixpipeError, match=f"Row {row} .* holds subtotals"):
        alike(path, [2000])
    path.write_text(grouped(lambda n: 15, first))
    assert len(alike(path, [2000]).rows) == 23


def test_columns_are_judged_by_their_cells_as_well_as_their_names(tmp_path, alike):
    row = np.arange(120)
    kept = {
        "days to due date": row % 30,
        "uses phone": row % 2,
        "income": row**3,
        "population": 1_000_000_000 + row // 2 * 7_000_000,
        "response time": 900 + row**2,
        "Amount paid": 17 + row**3,
        "Winning bid": 5 + row**3,
        "Sales to date": 1200.5 + row**2,
        "wealth rank": np.random.default_rng(0).permutation(120) + 1,
        "Lifetime revenue": 1_000_000_000 + row**4,
        "No of pets": row % 4,
    }
    left_out = {
        "Order #": 500 + 97 * row,
        "CUSTOMERID": 97 * row,
        "Respondent": row + (row > 30),
        "Datum": 20240101 + row % 28,
        "created_at": 1.7e9 + row**4 / 8,
        "time seen": 1_700_000_000_000 + row // 2 * 60_000,
        "Monat": [f"{n % 12 + 1:02}/2024" for n in row],
        "Tag": [f"{n % 9 + 1}. März 2024" for n in row],
        "comment": [f"call back,\nabout {n}" if n % 30 == 0 else "" for n in row],
    }
    pd.DataFrame(kept | left_out).to_csv(tmp_path / "table.csv", index=False)
    assert alike(tmp_path / "table.csv", [20_000]).columns == tuple(kept)


def test_a_line_without_end_is_refused(tmp_path):
    (path := tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"1" * 2**25, 1))
    with pytest.raises(MixpipeError, match="has a line of over"):
        Table(str(path)).load()


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", ["Besançon", "Malmö", "São Paulo"]),
        ("cp1250", ["Győr", "Plzeň", "Łódź"]),
        ("cp1251", ["Казань", "Москва", "Самара"]),
    ],
)
def test_the_encoding_is_detected_and_said(load, encoding, words):
    data = load(("city,n\n" + lines(lambda row: f"{words[row % 3]},{row % 7}")).encode(encoding))
    assert data.levels == {"city": tuple(words)}
    assert encoding in data.reading[0]


@pytest.mark.parametrize(
    ("name", "n_rows", "columns"),
    [
        ("paid.csv", 60, 4),
        ("hidden_first_sheet.xlsx", 272, 2),
        ("cover_sheet.xlsx", 272, 2),
        ("average_row.csv", 150, 5),
        ("pd_multiindex_rows_merged.xlsx", 333, 8),
        ("thousands.csv", 200, 2),
        ("qualtrics.csv", 200, 6),
        ("two_header_units.csv", 272, 2),
        ("r_table.tsv", 153, 6),
        ("pd_concat_index.csv", 272, 2),
        ("side_notes.xlsx", 272, 2),
        ("electric.sav", 240, 12),
        ("gss82.dta", 1202, 4),
        *((f"cell_{kind}.csv", 200, 3) for kind in ("currency", "percent", "nps", "spssnull")),
    ],
)
def test_files_as_people_saved_them(shared_data, name, n_rows, columns):
    assert Table(str(shared_data / "forms" / name)).load().rows.shape == (n_rows, columns)


def test_a_comment_may_have_several_lines(load):
    assert load(f'g,a,b\n"Good.\nFast, cheap, friendly",1,2\n{BODY}').n_rows == 61


def test_numbers_that_a_file_types_keep_their_value(load, tmp_path):
    frame = pd.DataFrame({"a": [1.234, 2.125, "n/a"], "b": ["1,5", "2,25", "3,5"]})
    frame.to_excel(tmp_path / "t.xlsx", index=False)
    expected = [[1.234, 1.5], [2.125, 2.25], [np.nan, 3.5]]
    np.testing.assert_array_equal(Table(str(tmp_path / "t.xlsx")).load().rows, expected)
    np.testing.assert_array_equal(load(frame.to_json(orient="records"), "t.json").rows, expected)
    with pytest.raises(MixpipeError, match="one record for each row"):
        load(frame.to_json(), "t.json")
