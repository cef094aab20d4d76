"""Nothing of the user's is lost, leaked or misstated."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import blobs

from mixpipe import MixpipeError, Mixture
from mixpipe.datasets.table import memory
from mixpipe.store import recorder
from mixpipe.store.folder import RunFolder

TABLE = (
    "dataset=table",
    "dataset.path=mine.csv",
    "family.covariance=full",
    "n_components=3",
    "search=false",
    "viz=none",
)


@pytest.fixture
def frame(cli):
    frame = pd.DataFrame(blobs(120, 2)[0].round(3), columns=["a", "b"])
    frame.to_csv("mine.csv", index=False)
    return frame


def stop(monkeypatch, when):
    """Ctrl-C, with what was saved by then."""

    def interrupt(self, progress):
        if when == "midway":
            self.record(progress)
        raise KeyboardInterrupt

    monkeypatch.setattr(recorder.Recorder, "__call__", interrupt)


@pytest.mark.parametrize("command", [("sample", "run"), ("predict", "run", "new.csv")])
def test_an_output_replaces_nothing_unasked_and_never_an_input(cli, frame, command):
    cli(*TABLE, "hydra.run.dir=run")
    frame.to_csv("new.csv", index=False)
    Path("notes.csv").write_text("mine")
    Path("link.csv").symlink_to("mine.csv")
    before = Path("mine.csv").read_bytes()
    for name in ("mine.csv", "link.csv", "run/assignments.csv"):
        assert "is an input" in cli(*command, "-o", name, "--overwrite").refusal
    assert "--overwrite" in cli(*command, "-o", "notes.csv").refusal
    assert (Path("mine.csv").read_bytes(), Path("notes.csv").read_text()) == (before, "mine")
    assert cli(*command, "-o", "notes.csv", "--overwrite").status == 0
    assert "component" in pd.read_csv("notes.csv")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["report.html", "selection.csv", "config.yaml", "density.tsv"])
def test_a_run_spares_the_files_in_its_folder(cli, frame, name):
    Path(name).write_text("mine")
    assert "--overwrite" in cli(*TABLE, "hydra.run.dir=.").refusal
    assert Path(name).read_text() == "mine"
    assert cli(*TABLE, "hydra.run.dir=.", "--overwrite").status == 0


def test_a_run_never_replaces_its_input_or_the_users_figures(cli, frame):
    frame.to_csv("selection.csv", index=False)
    words = "dataset=table", "dataset.path=selection.csv", "hydra.run.dir=.", "--overwrite"
    assert "is an input" in cli(*words).refusal
    Path("run/figures").mkdir(parents=True)
    Path("run/figures/weights.png").write_text("mine")
    assert "weights.png already exists" in cli("hydra.run.dir=run").refusal


def test_a_figures_grid_spares_a_file_that_was_there_first(cli, frame, monkeypatch):
    monkeypatch.setattr(
        "mixpipe.viz.figures.weights.Weights.draw", lambda *_: [("notes", np.eye(2))]
    )
    Path("notes.tsv").write_text("mine")
    assert "notes.tsv. Move it" in cli("viz=weights", "hydra.run.dir=.").err
    assert Path("notes.tsv").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("has_ledger", [True, False], ids=["new", "from_0.1.0"])
def test_overwriting_removes_the_earlier_run_and_nothing_else(cli, has_ledger):
    cli("algorithm=vbem", "viz=weights", "hydra.run.dir=run")
    if not has_ledger:
        Path("run/.mixpipe.files").unlink()
    Path("run/mine.tsv").write_text("mine")
    Path("run/figures/my_plot.png").write_text("mine")
    words = "family=gaussian", "n_components=2", "viz=none"
    assert cli(*words, "hydra.run.dir=run", "--overwrite").status == 0
    left = {path.name for path in Path("run").rglob("[!.]*.*")}
    assert not left & {"posterior.csv", "selection.csv", "weights.png"}
    assert {"mine.tsv", "my_plot.png"} <= left
    assert "my_plot" not in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("typo", ["dataset.path=mien.csv", "dataset.label=c"])
def test_overwriting_waits_for_the_data(cli, frame, typo):
    run = cli(*TABLE, "hydra.run.dir=run").folder
    before = {file: file.read_bytes() for file in run.iterdir()}
    assert cli(*TABLE, typo, "hydra.run.dir=run", "--overwrite").refusal
    assert {file: file.read_bytes() for file in run.iterdir()} == before


@pytest.mark.slow
@pytest.mark.parametrize("name", ["assignments.csv", "report.html", "trace.h5"])
def test_resume_spares_a_file_that_came_later(cli, frame, name):
    cli(*TABLE, "dataset.path=mien.csv", "hydra.run.dir=run")
    frame.to_csv(mine := Path("run", name), index=False)
    for path in (mine, "mine.csv"):
        assert f"{name}. Move it" in cli("resume", "run", f"dataset.path={path}").refusal
    assert mine.read_bytes() == Path("mine.csv").read_bytes()
    mine.unlink()
    assert cli("resume", "run", "dataset.path=mine.csv").status == 0


def test_resume_never_replaces_its_input(cli, frame):
    cli(*TABLE, "dataset.path=mien.csv", "hydra.run.dir=run")
    Path("run/.mixpipe.files").unlink()  # As in a folder from version 0.1.0.
    frame.to_csv("run/assignments.csv", index=False)
    assert "is an input" in cli("resume", "run", "dataset.path=run/assignments.csv").refusal


@pytest.mark.slow
def test_plot_spares_a_file_that_came_later(cli, frame):
    cli(*TABLE, "hydra.run.dir=run")
    Path("run/density.tsv").write_text("mine")
    words = "plot", "run", "viz=[density,weights]", "viz_options.density.frames=1"
    assert "density.tsv. Move it" in cli(*words).refusal
    assert Path("run/density.tsv").read_text() == "mine"
    Path("run/density.tsv").unlink()
    assert cli(*words).status == 0


@pytest.mark.slow
@pytest.mark.parametrize("limit", [[], ["dataset.max_memory=2kB"]], ids=["whole", "streamed"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\r\n"])
def test_a_blank_line_between_rows_is_an_empty_row(cli, frame, monkeypatch, ending, limit):
    clean = cli(*TABLE)
    names, *rows = Path("mine.csv").read_text().splitlines()
    empty = {3: "", 4: ",", 5: " ", 100: ""}
    for index, line in empty.items():
        rows.insert(index, line)
    Path("mine.csv").write_bytes(ending.join([names, "", *rows, "", ""]).encode())
    monkeypatch.setattr(memory, "BATCH_BYTES", (2000, 2000))
    run = cli(*TABLE, *limit)
    assert run.summary["bic"] == pytest.approx(clean.summary["bic"], rel=1e-9)
    assert cli("predict", run.folder, "mine.csv", "-o", "out.csv").status == 0
    expected = pd.read_csv(clean.folder / "assignments.csv")["p0"]
    for file in (run.folder / "assignments.csv", "out.csv"):
        assert_allclose(pd.read_csv(file)["p0"].drop(list(empty)), expected, atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["csv", "streamed", "xlsx", "parquet"])
def test_every_input_row_has_its_line(cli, frame, monkeypatch, form):
    clean = cli(*TABLE)
    empty = [0, 1, 40, 41, 42, 99, *([] if form == "xlsx" else [126, 127])]
    padded = frame.set_axis(np.setdiff1d(range(120 + len(empty)), empty))
    padded = padded.reindex(range(120 + len(empty)))
    name = f"padded.{form.replace('streamed', 'csv')}"
    write = {"xlsx": padded.to_excel, "parquet": padded.to_parquet}.get(form, padded.to_csv)
    write(name, index=False)
    limit = ["dataset.max_memory=2kB"] * (form == "streamed")
    monkeypatch.setattr(memory, "BATCH_BYTES", (2000, 2000))
    run = cli(*TABLE, f"dataset.path={name}", *limit)
    assert ("streamed" in run.out) == bool(limit)
    for key in ("n_rows", "log_likelihood", "bic", "icl"):
        assert run.summary[key] == pytest.approx(clean.summary[key], rel=1e-9)
    assert run.summary["n_empty_rows"] == len(empty)

    lines = pd.read_csv(run.folder / "assignments.csv")
    assert list(lines)[-1] == "row"
    assert lines.pop("row").tolist() == list(range(1, len(padded) + 1))
    expected = Mixture.load(run.folder).predict_proba(padded)
    assert_allclose(lines.iloc[:, 1:], expected, atol=1e-9)
    assert_allclose(lines.iloc[empty, 1:], [run.summary["parameters"]["weights"]] * len(empty))
    least_likely = Mixture.load(run.folder).score_samples(padded).argmin()
    assert RunFolder(run.folder).trace().unlikely["row"][0] == least_likely + 1

    assert cli("predict", run.folder, name, "-o", "out.csv").status == 0
    labelled = pd.read_csv("out.csv")
    assert_allclose(labelled[["a", "b"]], padded)
    assert_allclose(labelled[list(lines)], lines, atol=1e-9)


def test_the_survey_with_thousands_of_empty_rows(cli, shared_data):
    path = shared_data / "studies" / "pisa.csv"
    run = cli("dataset=table", f"dataset.path={path}", "n_components=2", "viz=none")
    lines = pd.read_csv(run.folder / "assignments.csv")
    assert len(lines) == 5712
    assert (lines["component"] == Mixture.load(run.folder).predict(pd.read_csv(path))).all()


@pytest.mark.parametrize(
    ("cell", "family", "message"),
    [("x", "auto", "row 33, column 'b'"), ("-1", "poisson", "Row 33, column 'b'")],
)
def test_errors_count_the_empty_rows(cli, cell, family, message):
    lines = [f"{n % 7},{n % 5}" for n in range(30)]
    Path("mine.csv").write_text("\n".join(["a,b", ",", *lines, "", f"1,{cell}", *lines]))
    assert message in cli(*TABLE[:2], f"family={family}", "n_components=3").refusal


@pytest.mark.parametrize("when", ["early", "midway"])
def test_an_unfinished_run_has_no_model(cli, frame, monkeypatch, when):
    stop(monkeypatch, when)
    assert cli(*TABLE, "hydra.run.dir=run").status == 130
    assert "mixpipe resume run" in cli("sample", "run", "-o", "o.csv").refusal
    assert "mixpipe resume run" in cli("predict", "run", "mine.csv", "-o", "o.csv").refusal
    with pytest.raises(MixpipeError, match="mixpipe resume run"):
        Mixture.load("run")


@pytest.mark.parametrize("when", ["early", "midway"])
def test_resume_notices_other_data_and_takes_moved_data(cli, frame, monkeypatch, when):
    unbroken = cli(*TABLE).summary
    with monkeypatch.context() as patch:
        stop(patch, when)
        cli(*TABLE, "hydra.run.dir=run")
    Path("mine.csv").rename("moved, too.csv")
    assert "dataset.path=NEW" in cli("resume", "run").refusal
    assert RunFolder("run").summary()["status"] == "interrupted"
    (frame + 1).to_csv("mine.csv", index=False)
    assert "data has changed" in cli("resume", "run").refusal
    assert "n_components" in cli("resume", "run", "n_components=2").refusal
    resumed = cli("resume", "run", "dataset.path=moved, too.csv")
    assert resumed.summary["parameters"] == unbroken["parameters"]
    page = Path("run/report.html").read_text(encoding="utf-8")
    assert ("moved, too.csv" in page, "mine.csv" in page) == (True, False)
    assert "n_components" in cli("resume", "run", "n_components=2").refusal
    assert "is an input" in cli("sample", "run", "-o", "moved, too.csv", "--overwrite").refusal


@pytest.mark.slow
def test_a_live_run_keeps_others_out(cli, frame, spawn, monkeypatch):
    fit, others = RunFolder.fit, []

    def fit_in_company(*arguments):
        for words in (("resume", "run"), (*TABLE, "hydra.run.dir=run", "--overwrite")):
            others.append(spawn(*words).finish())
        return fit(*arguments)

    monkeypatch.setattr(RunFolder, "fit", fit_in_company)
    assert cli(*TABLE, "hydra.run.dir=run").status == 0
    assert ["still running" in other.refusal for other in others] == [True, True]


def test_a_mistyped_path_does_not_block_a_second_try(cli, frame):
    assert "no file" in cli(*TABLE, "dataset.path=mien.csv", "hydra.run.dir=run").refusal
    assert cli(*TABLE, "hydra.run.dir=run").summary["status"] == "converged"


def test_only_the_config_holds_absolute_paths(cli, frame, tmp_path):
    cli(*TABLE, f"dataset.path={tmp_path / 'mine.csv'}", f"hydra.run.dir={tmp_path / 'run'}")
    cli(*TABLE, "dataset.path=absent.csv", "hydra.run.dir=failed")
    Mixture.load("run").save("run/model.h5")
    files = [path for name in ("run", "failed") for path in Path(name).iterdir()]
    holders = {path.name for path in files if os.fsencode(tmp_path) in path.read_bytes()}
    assert holders == {"config.yaml"}
    assert "dataset.path=mine.csv" in Path("run/report.html").read_text(encoding="utf-8")


def test_a_failed_checkpoint_does_not_end_the_fit(cli, frame, monkeypatch, caplog):
    expected, write, failures = cli(*TABLE).summary, recorder.write_tree, []

    def held_by_a_viewer(path, tree):
        if tree["status"] == "interrupted":
            failures.append(path)
            raise PermissionError(13, "Access is denied", str(path))
        write(path, tree)

    monkeypatch.setattr(recorder, "write_tree", held_by_a_viewer)
    monkeypatch.setattr(recorder, "_MIN_SECONDS", 0)
    monkeypatch.setattr(recorder, "_WORK_PER_WRITE", 0)
    assert cli(*TABLE).summary["parameters"] == expected["parameters"]
    assert len(failures) > 1
    assert caplog.text.count("a checkpoint failed") == 1


@pytest.mark.slow
def test_a_closed_pipe_does_not_stop_the_run(frame):
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "mixpipe", *TABLE, "hydra.run.dir=run"]
    assert subprocess.run(command, stdout=writing, stderr=writing).returncode == 0
    os.close(writing)
    assert Path("run/report.html").exists()
