import csv
import json
from datetime import datetime
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from pyarrow import parquet

from mixpipe import Mixture
from mixpipe.datasets.table import memory


@pytest.fixture
def run(cli):
    rng = np.random.default_rng(0)
    rows = "".join(f"{rng.normal(10 * (n % 2)):.2f},{'ab'[n % 2]}\n" for n in range(60))
    Path("t.csv").write_text(f"Size,ward\n{rows}-99,a\n")
    words = "dataset=table dataset.path=t.csv dataset.missing=[-99] n_components=2 viz=none"
    return cli(*words.split()).folder


def test_predict_repeats_the_runs_assignments(cli, run):
    assert cli("predict", run, "t.csv", "-o", "out.csv").status == 0
    labelled, assigned = pd.read_csv("out.csv"), pd.read_csv(run / "assignments.csv")
    assert assigned.pop("row").tolist() == list(range(1, 62))
    assert list(labelled) == ["Size", "ward", "component", "p0", "p1", "log_density"]
    np.testing.assert_allclose(labelled[list(assigned)], assigned, atol=1e-9)
    model = Mixture.load(run)
    expected = model.score_samples(pd.read_csv("t.csv", na_values=[-99]))
    np.testing.assert_allclose(labelled["log_density"], expected)


def test_predict_keeps_cells_and_matches_names(cli, run):
    Path("new.csv").write_text(
        "id;WARD; size;component\n007;a;-0,50;=1+1\n008;c;10;größe\n", "utf-8"
    )
    Mixture.load(run).save("model.h5")
    assert (
        "'c', which the model never saw" in cli("predict", "model.h5", "new.csv", "-o", "o.csv").err
    )
    names, first, second = csv.reader(
        Path("o.csv").read_text("utf-8-sig").splitlines(), delimiter=";"
    )
    assert names[3:] == ["component", "component_2", "p0_2", "p1_2", "log_density_2"]
    assert first[:4] == ["007", "a", "-0,50", "'=1+1"]
    assert first[4] != second[4]
    assert float(first[-1].replace(",", ".")) < 0
    cli("predict", run, "new.csv", "-o", "o.xlsx")
    cells = openpyxl.load_workbook("o.xlsx").active[2][:4]
    assert [cell.value for cell in cells] == ["007", "a", -0.5, "=1+1"]
    assert cells[3].data_type == "s"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["new.csv", "new.parquet"])
def test_predict_goes_a_chunk_at_a_time(cli, run, monkeypatch, name):
    notes = ["plain", 'a "b", c', None, "=1", "two\nlines", "-1e-3", "@x", "+", "x", "größe"]
    frame = pd.DataFrame({"size": np.arange(10) - 0.5, "ward": "a", "note": notes, "ok": True})

    def predict():
        (frame.to_csv if name == "new.csv" else frame.to_parquet)(name, index=False)
        return cli("predict", run, name, "-o", "o.csv", "--overwrite")

    predict()
    whole = Path("o.csv").read_bytes()
    monkeypatch.setattr(memory, "BATCH_BYTES", (2000, 2000))
    assert "Wrote 10 rows" in predict().out
    assert Path("o.csv").read_bytes() == whole
    assert whole.startswith(b"\xef\xbb\xbfsize,")
    notes[2:4], notes[6] = ["", "'=1"], "'@x"
    assert pd.read_csv("o.csv", keep_default_na=False)["note"].tolist() == notes
    frame.loc[8, "size"] = np.inf
    assert "row 9, column 'size'" in predict().refusal
    assert Path("o.csv").read_bytes() == whole


def test_predict_takes_the_readers_options(cli, run):
    Path("new.csv").write_text("Export,2024\nsize,ward\nlost,b\n")
    cli("predict", run, "new.csv", "dataset.skip=1", "-o", "o.csv", "dataset.missing=[lost]")
    assert Path("o.csv").read_text().splitlines()[1].startswith("lost,b,")


@pytest.mark.slow
def test_mistakes_get_one_line_and_write_nothing(cli, run):
    Path("other.csv").write_text("sise,ward\n1,a\n")
    Path("words.csv").write_text("size,ward\nbig,a\n")
    for words, message in {
        "t.csv -o ./t.csv": "is an input",
        "t.csv -o o.pdf": "must end in",
        "other.csv -o o.csv": "Unknown column 'Size'",
        "words.csv -o o.csv": "row 1, column 'size': 'big'",
        "t.csv -o o.csv dataset.shet=a": "Did you mean 'dataset.sheet'",
    }.items():
        assert message in cli("predict", run, *words.split()).refusal
    assert "at least 1" in cli("sample", run, "-n", 0, "-o", "o.csv").refusal
    assert not Path("o.csv").exists()


def test_sample_draws_from_the_model_by_seed(cli, run):
    for name, seed in {"a.csv": 1, "b.csv": 1, "c.csv": 2}.items():
        cli("sample", run, "-n", 500, "--seed", seed, "-o", name)
    assert Path("a.csv").read_text() == Path("b.csv").read_text() != Path("c.csv").read_text()
    drawn = pd.read_csv("a.csv")
    assert (len(drawn), list(drawn)) == (500, ["Size", "ward", "component"])
    means = drawn.groupby("ward")["Size"].mean().to_dict()
    assert means == pytest.approx({"a": 0, "b": 10}, abs=0.8)


def test_a_workbook_keeps_its_cells_types_and_dates_are_no_counts(cli):
    from openpyxl import Workbook, load_workbook

    lines = [
        ["n", "code", "when", "paid"],
        *([row % 7, "1.10", datetime(2024, 1, 5, 9), True] for row in range(30)),
    ]
    book = Workbook()
    lines.insert(9, [None] * 4)
    for line in lines:
        book.active.append(line)
    book.save("in.xlsx")
    folder = cli(
        "dataset=table", "dataset.path=in.xlsx", "dataset.exclude=[code,paid]", "viz=none"
    ).folder
    assert cli("predict", folder, "in.xlsx", "-o", "out.xlsx").status == 0
    assert [list(line[:4]) for line in load_workbook("out.xlsx").active.values] == lines
    Path("dates.csv").write_text("n\n2024-01-05\n2024-01-06\n")
    assert (
        "'2024-01-05' is not a finite number"
        in cli("predict", folder, "dates.csv", "-o", "o.csv").refusal
    )


def test_a_cell_that_the_family_refuses_is_named_by_its_row_in_the_whole_file(cli, tmp_path):
    flags = np.random.default_rng(0).integers(2, size=(60_000, 3))
    pd.DataFrame(flags, columns=list("abc")).head(200).to_csv("few.csv", index=False)
    flags[55_000, 1] = 2
    pd.DataFrame(flags, columns=list("abc")).to_csv("many.csv", index=False)
    words = "dataset=table", "dataset.path=few.csv", "family=bernoulli", "n_components=2"
    run = cli(*words, "viz=none").folder
    refusal = cli("predict", run, "many.csv", "-o", "out.csv", "dataset.max_memory=1MB").refusal
    assert "Row 55001, column 'b' holds 2" in refusal
    assert not (tmp_path / "out.csv").exists()


@pytest.mark.parametrize("output", ["o.csv", "o.parquet", "o.xlsx"])
def test_predict_copies_typed_cells_unchanged(cli, run, output):
    end = pa.array([datetime(9999, 12, 31)], pa.timestamp("us"))
    own = pa.table({"size": [1.5], "ward": ["a"], "end": end, "long": [[*range(2000)]]})
    Path("lake/store=007").mkdir(parents=True)
    parquet.write_table(own.append_column("key", [[2**60 + 1]]), "lake/store=007/0.parquet")
    assert cli("predict", run, "lake", "-o", output).status == 0
    read = {"o.csv": pd.read_csv, "o.xlsx": pd.read_excel}.get(output)
    (row,) = read(output, dtype=str).to_dict("records") if read else pa_rows(output)
    assert (row["store"], str(row["key"])) == ("007", str(2**60 + 1))
    assert str(row["end"]).startswith("9999-12-31")
    assert json.loads(str(row["long"])) == [*range(2000)]


def pa_rows(path):
    return parquet.read_table(path).to_pylist()


def test_plain_numbers_of_a_text_file_are_numbers_in_parquet(cli, run):
    Path("new.csv").write_text("id,n,size,ward\n007,3,-0.5,a\n008,,10,b\n")
    cli("predict", run, "new.csv", "-o", "o.parquet")
    cells = [[*row.values()][:4] for row in pa_rows("o.parquet")]
    assert cells == [["007", 3, -0.5, "a"], ["008", None, 10, "b"]]


@pytest.mark.slow
@pytest.mark.parametrize("output", ["o.csv", "o.tsv", "o.xlsx", "o.parquet"])
@pytest.mark.parametrize("source", ["t.csv", "t.sav"])
def test_predict_reads_its_own_output(cli, source, output):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60).round(2), "sign": rng.integers(1, 5, 60)})
    frame["n"], labels = (
        rng.integers(50, size=60),
        {1: "=größe", 2: "+ve", 3: "so; so", 4: "Refused"},
    )
    if source == "t.sav":
        declared = {"variable_value_labels": {"sign": labels}, "missing_ranges": {"sign": [4]}}
        pyreadstat.write_sav(frame, source, **declared)
    else:
        frame["x"] = [f"{value:.2f} €".replace(".", ",") for value in frame.x]
        frame["n"] = [f"{1000 + 97 * n:,}".replace(",", ".") for n in frame.n]
        frame.replace({"sign": labels}).to_csv(source, sep=";", index=False)
    run = cli("dataset=table", f"dataset.path={source}", "n_components=2", "viz=none").folder
    for words in (source, "-o", output), (output, "-o", "again.parquet"):
        outcome = cli("predict", run, *words)
        assert (outcome.status, outcome.err) == (0, "")
    again = pd.read_parquet("again.parquet")
    np.testing.assert_allclose(again["log_density"], again["log_density_2"])


def test_predict_refuses_another_unit(cli):
    Path("t.csv").write_text("a\n" + "".join(f"{row / 4} mm\n" for row in range(30)))
    Path("new.csv").write_text("a\n1.5 cm\n")
    run = cli("dataset=table", "dataset.path=t.csv", "n_components=1", "viz=none").folder
    assert (
        "in cm, but the model's is in mm" in cli("predict", run, "new.csv", "-o", "o.csv").refusal
    )
