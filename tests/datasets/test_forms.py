"""The same table in each form that people save it in."""

import gzip

import h5py
import numpy as np
import pandas as pd
import pytest

from mixpipe import MixpipeError
from mixpipe.datasets import Table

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
    "unmarked.txt": lambda frame: plain(frame, sep="\t").encode("utf-16-le"),
    "title.csv": lambda frame: f"Survey, 2024\n\n{german(frame)}".encode(),
    "exported.csv": lambda frame: f"Survey{',' * (frame.shape[1] - 1)}\n{plain(frame)}".encode(),
    "blank.csv": lambda frame: plain(frame).replace("\n", "\n\n,\n", 2).encode(),
    "spaces.dat": lambda frame: plain(frame, sep=" ", na_rep="NA").replace("\n", "\n  ").encode(),
    "index.csv": lambda frame: frame.to_csv(na_rep="n/a").encode(),
    "rows.tsv.gz": lambda frame: gzip.compress(plain(frame, sep="\t").encode()),
}


@pytest.fixture(params=["small", "faithful", "penguins", "election"])
def clean(request, tmp_path):
    if request.param != "small":
        return request.getfixturevalue("shared_data") / f"{request.param}.csv"
    (tmp_path / "small.csv").write_text(SMALL, encoding="utf-8")
    return tmp_path / "small.csv"


@pytest.mark.parametrize("name", [*FORMS, "book.xlsx", "rows.parquet"])
def test_each_form_gives_the_clean_rows(clean, tmp_path, name):
    frame, path = pd.read_csv(clean), tmp_path / name
    if name == "book.xlsx":
        frame.to_excel(path, index=False, startrow=2, startcol=1)
    elif name == "rows.parquet":
        frame.to_parquet(path)
    else:
        path.write_bytes(FORMS[name](frame))
    data, expected = Table(str(path)).load(), Table(str(clean)).load()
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


def test_sheets_are_chosen_by_name(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        for value, name in enumerate(["First", "Wave 2"]):
            pd.DataFrame({"a": [value, 7]}).to_excel(book, sheet_name=name, index=False)
    assert "dataset.sheet also takes 'Wave 2'" in Table(str(path)).load().reading[0]
    assert Table(str(path), sheet="wave 2").load().rows.tolist() == [[1], [7]]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "npy", "npz", "h5", "csv.gz"])
def test_a_damaged_file_gets_a_message(tmp_path, suffix):
    (path := tmp_path / f"a.{suffix}").write_text("a,b\n1,2\n")
    with pytest.raises(MixpipeError, match="Cannot read"):
        Table(str(path)).load()
