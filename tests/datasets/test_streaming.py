"""A file gives the same data, or the same error, whichever chunk holds the evidence."""

import os
import pickle
from contextlib import suppress

import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mixpipe import MixpipeError
from mixpipe.core.source import Source
from mixpipe.datasets import Table
from mixpipe.datasets.table import memory, reader
from mixpipe.datasets.table.columnar import Parquet
from mixpipe.testing import check_dataset

pytestmark = pytest.mark.slow

N = 1500
"""More rows than are kept of a column's head."""
ROW = np.arange(N)
RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=N).round(2)
CHUNKS = [4000]


def ending(cells, *last):
    return [*np.resize(cells, N - len(last)).tolist(), *last]


COLUMNS = {
    "sorted levels": np.repeat(["z", "m", "a"], N // 3),
    "late level": ending(["y", "n"], "maybe"),
    "late twin": ending(["yes", "no"], "Yes"),
    "late word": ending(NOISE, "lost"),
    "late NA": ending(NOISE, "NA", "-"),
    "late infinity": ending(NOISE, np.inf),
    "late fraction": ending(ROW % 50, 0.5),
    "late missing cell": ending(ROW % 50, None),
    "late thousands": ending(ROW % 50, "1,250"),
    "late number": ending([None], 2.5),
    "late text": ending([None], "u", "u", "v"),
    "late truth": ending([True, False], None),
    "words after numbers": ending(["01"], *["u", "v"] * 400),
    "words after truths": ending(["TRUE"], "perhaps"),
    "row numbers": ROW,
    "late ranks": RNG.permutation(N),
    "free text": [f"call {row} back" for row in ROW],
    "days": 20240101 + ROW % 28,
    "dates": pd.date_range("2020-01-01", periods=N).astype(str),
    "empty": ending([None]),
}
VERDICTS = {
    "late word": "row 1500, .*'lost'",
    "late infinity": "row 1500, .*'inf'",
}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize("case", COLUMNS)
def test_evidence_counts_wherever_it_lies(alike, tmp_path, monkeypatch, case, suffix):
    monkeypatch.setattr(reader, "_SURVEYED_CELLS", 0)
    cells = pd.Series(COLUMNS[case], dtype=object)
    frame, path = pd.DataFrame({"a": cells, "b": NOISE}), tmp_path / f"rows.{suffix}"
    if suffix == "csv":
        frame.to_csv(path, index=False)
    else:
        mixed = len({type(cell) is str for cell in cells.dropna()}) > 1
        frame.astype({"a": "string"} if mixed else {}).to_parquet(path, row_group_size=400)
    if case in VERDICTS:
        with pytest.raises(MixpipeError, match=VERDICTS[case]):
            alike(path, CHUNKS)
    else:
        kept = case.startswith(("late", "words", "sorted"))
        assert ("a" in alike(path, CHUNKS).columns) == kept


CELLS = ["1", "2", "02", "-0", "2.5", "", " ", "NA", "-", "u", "v", "True", "false", "2024-01-31"]
RUNS = st.lists(st.tuples(st.sampled_from(CELLS), st.integers(1, 12)), min_size=1, max_size=4)
OPTIONS = [{}, {"label": "a"}, {"weight": "a"}, {"text": ["a"]}, {"columns": ["a"]}]


@settings(max_examples=int(os.environ.get("MIXPIPE_TEST_EXAMPLES", "60")))
@example([[("1", 1), ("02", 1), ("u", 1), ("v", 2)]], {}, 400)
@given(
    st.lists(RUNS, min_size=1, max_size=2),
    st.sampled_from([*OPTIONS, {"missing": ["2", "u"]}]),
    st.integers(400, 3000),
)
def test_any_runs_of_cells_stream_as_they_load(alike, tmp_path_factory, columns, options, n_bytes):
    cells = [np.resize(np.repeat(*zip(*runs, strict=True)), 24) for runs in columns]
    lines = ["ab"[: len(cells)], *zip(*cells, strict=True)]
    path = tmp_path_factory.getbasetemp() / "runs.csv"
    path.write_text("".join(",".join(line) + "\n" for line in lines))
    with suppress(MixpipeError):
        alike(path, [n_bytes], **options)


def test_a_cut_off_last_line_is_named(alike, tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n" + "1,2\n" * N + "1")
    with pytest.raises(MixpipeError, match="Line 1502 "):
        alike(path, CHUNKS)


def test_a_streamed_file_leaves_nothing_behind(tmp_path):
    names = ["late NA", "late text", "row numbers", "sorted levels"]
    pd.DataFrame({name: COLUMNS[name] for name in names}).to_csv(path := tmp_path / "rows.csv")
    data = Table(str(path), max_memory="1kB", scratch=str(tmp_path / "scratch")).load()
    assert "streamed" in data.reading[0]
    assert os.name == "nt" or not any((tmp_path / "scratch").iterdir())


@pytest.fixture
def frame():
    return pd.DataFrame({"x": NOISE, "w": ROW % 3, "k": ROW // 140, "g": COLUMNS["late level"]})


@pytest.mark.parametrize("name", ["rows.parquet", "rows.npy", "rows.npz", "rows.h5"])
def test_weights_labels_and_dates_survive(alike, tmp_path, frame, name):
    frame["when"] = COLUMNS["dates"]
    path, records = tmp_path / name, frame.to_records(False, {"g": "S5", "when": "S10"})
    vectors = {field: records[field] for field in frame}
    if name == "rows.h5":
        with h5py.File(path, "w") as file:
            file.update(vectors)
    elif name == "rows.npz":
        np.savez_compressed(path, **vectors)
    else:
        np.save(path, records) if name == "rows.npy" else frame.to_parquet(path)
    data = alike(path, [10**5], weight="w", label="k", columns=["when", "g", "x"])
    assert data.source.classes.tolist() == list(range(11))
    with pytest.raises(MixpipeError, match="row 1, column 'when'"):
        alike(path, [10**5], weight="when")


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", ">f8", "f2", "?"])
@pytest.mark.parametrize("form", ["C.npy", "F.npy", "plain.h5", "gzip.h5", "rows.npz"])
def test_plain_arrays_are_not_copied(alike, tmp_path, form, dtype):
    rows, path = np.c_[NOISE * 3, -NOISE, ROW % 4].astype(dtype), tmp_path / form
    if path.suffix == ".h5":
        with h5py.File(path, "w", userblock_size=512) as file:
            file.create_dataset("rows", data=rows, compression="gzip" if "gzip" in form else None)
    else:
        save = np.save if path.suffix == ".npy" else np.savez_compressed
        save(path, np.asfortranarray(rows) if form == "F.npy" else rows)
    np.testing.assert_array_equal(alike(path, [10**5]).rows, rows)
    Table(str(path), max_memory=1, scratch=str(tmp_path / "scratch")).load()
    plain = dtype in ("f8", "f4", "i2") and form not in ("gzip.h5", "rows.npz")
    assert (tmp_path / "scratch").exists() != plain


@pytest.fixture
def folder(tmp_path, frame):
    for k, part in frame.groupby("k"):
        (inner := tmp_path / "rows" / f"k={k}").mkdir(parents=True)
        part = part.drop(columns="k").astype({"w": float if k else int})
        part.to_parquet(inner / "part-0.parquet", index=False, row_group_size=100)
        for name in ("_SUCCESS", ".part-0.parquet.crc"):
            (inner / name).write_text("x")
    return tmp_path / "rows"


def test_a_folder_is_one_table_in_natural_order(alike, folder, frame):
    data = alike(folder, CHUNKS, label="g")
    assert data.columns == ("x", "w", "k")
    np.testing.assert_array_equal(data.rows, frame[["x", "w", "k"]])
    check_dataset(Table(str(folder), max_memory=1, scratch=str(folder.parent)))


def test_a_folder_that_is_not_one_table_is_refused(folder, tmp_path):
    pd.DataFrame({"x": [1.0]}).to_parquet(folder / "z.parquet")
    with pytest.raises(MixpipeError, match=r"z\.parquet has 'g', 'k', 'w'"):
        Table(str(folder)).load()
    (folder / "z.parquet").write_text("notes")
    with pytest.raises(MixpipeError, match=r"Cannot read .*z\.parquet"):
        Table(str(folder)).load()
    (tmp_path / "none").mkdir()
    with pytest.raises(MixpipeError, match="holds no Parquet files"):
        Table(str(tmp_path / "none")).load()


def test_a_lake_is_refused_by_name(folder):
    (folder / "_delta_log").mkdir()
    with pytest.raises(MixpipeError, match="Delta Lake"):
        Table(str(folder)).load()


def test_located_rows_are_a_small_recipe(folder, frame, monkeypatch):
    whole, frames = [], Parquet._columns

    def spy(self, indices, rows):
        whole[:] = [self.names[index] for index in indices]
        return frames(self, indices, rows)

    monkeypatch.setattr(Parquet, "_columns", spy)
    monkeypatch.setattr(reader, "_SURVEYED_CELLS", 0)
    monkeypatch.setattr(memory, "BATCH_BYTES", (2000, 2000))
    monkeypatch.chdir(folder.parent)
    source = Table("rows", weight="w").locate().rows
    assert whole == ["g"]
    assert source.portable
    assert source.cuts[:4] == [0, 100, 140, 240]
    recipe = pickle.dumps(source)
    assert len(recipe) < 5000
    monkeypatch.chdir(folder)
    piece = pickle.loads(recipe).read(slice(130, 420))
    np.testing.assert_array_equal(piece.rows[:, 0], frame.x[130:420])
    np.testing.assert_array_equal(piece.weights, frame.w[130:420])


def test_packed_files_are_judged_by_their_size_in_memory(tmp_path):
    frame = pd.DataFrame({"a": np.tile([0.5, 1.5], 50_000)})
    frame.to_csv(tmp_path / "rows.csv.gz", index=False)
    frame.to_parquet(tmp_path / "rows.parquet")
    for name in ("rows.csv.gz", "rows.parquet"):
        for size, streamed in (("500kB", True), ("50 MiB", False)):
            data = Table(str(tmp_path / name), max_memory=size, scratch=str(tmp_path)).load()
            assert isinstance(data.rows, Source) == streamed


def test_a_workbook_over_the_limit_is_refused(tmp_path, frame):
    frame.head().to_excel(tmp_path / "book.xlsx")
    with pytest.raises(MixpipeError, match=r"cannot be streamed.*dataset\.max_memory"):
        Table(str(tmp_path / "book.xlsx"), max_memory=1000).load()


def test_an_unusable_scratch_folder_is_named(folder):
    with pytest.raises(MixpipeError, match=r"dataset\.scratch"):
        Table(str(folder), max_memory=1, scratch=str(folder / "k=0" / "_SUCCESS")).load()


@pytest.mark.parametrize(
    ("size", "n_bytes"), [("500MB", 5e8), ("2 GiB", 2**31), ("1.5g", 1.5e9), (1e9, 1e9), (70, 70)]
)
def test_sizes(size, n_bytes):
    assert memory.allowance(size) == n_bytes


@pytest.mark.parametrize("size", ["lots", "0MB", -1, "50%", "1,5GB"])
def test_what_is_not_a_size_is_refused(size):
    with pytest.raises(MixpipeError, match=r"dataset\.max_memory"):
        Table("rows.csv", max_memory=size)


def test_the_default_respects_a_job_s_limit(tmp_path, monkeypatch):
    (tmp_path / "own").write_text("0::/job/step\n")
    (tmp_path / "job" / "step").mkdir(parents=True)
    (tmp_path / "job" / "step" / "memory.max").write_text("max\n")
    (tmp_path / "job" / "memory.max").write_text("1000\n")
    monkeypatch.setattr(memory, "OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(memory, "GROUPS", tmp_path)
    assert memory.allowance(None) <= 1000
