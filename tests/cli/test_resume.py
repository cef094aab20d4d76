import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from support import STOPPER

from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow

resource = pytest.importorskip("resource", reason="needs POSIX signals and limits")

# Long enough to pass several checkpoints, and still moving at its end, so that a lost or repeated
# iteration would show.
LONG_RUN = (
    "dataset=ring",
    "dataset.n_samples=30000",
    "family.covariance=full",
    "n_components=20",
    "algorithm.max_iter=1500",
    "algorithm.tol=0",
    "algorithm.accelerate=false",
    "viz=none",
)


# A search has thousands of iterations, whose checkpoints a stop in the final run does not need.
SPARING = """
record = recorder.Recorder.__call__

def record_sparingly(self, progress):
    self.due = 0 if progress.final else float("inf")
    record(self, progress)

recorder.Recorder.__call__ = record_sparingly
"""


def wait_for(path, command):
    while not path.exists():
        assert command.poll() is None, command.finish().err
        time.sleep(0.005)


def assert_same_result(path, unbroken):
    folders = RunFolder(path), RunFolder(unbroken)
    actual, expected = (folder.summary() | {"seconds": None} for folder in folders)
    assert actual == expected
    np.testing.assert_array_equal(*(folder.trace().history for folder in folders))
    assert folders[0].trace().moves == folders[1].trace().moves
    tables = [
        {file.name: file.read_bytes() for file in run.glob("*.csv")} for run in (path, unbroken)
    ]
    assert "assignments.csv" in tables[0]
    assert tables[0] == tables[1]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    from mixpipe.cli import main

    path = tmp_path_factory.mktemp("unbroken")
    assert main([*LONG_RUN, f"hydra.run.dir={path}"]) == 0
    return path


def test_a_run_killed_at_random_moments_resumes_to_the_same_result(spawn, cli, unbroken):
    # Starting up and writing the results take about a second besides the fit.
    lifetime = 1 + sum(RunFolder(unbroken).summary()["seconds"].values())
    kills, attempt = 0, 0
    while kills < int(os.environ.get("MIXPIPE_TEST_KILLS", "3")):
        attempt += 1
        path = Path(f"run{attempt}").absolute()
        command = spawn(*LONG_RUN, f"hydra.run.dir={path}")
        wait_for(path / "config.yaml", command)
        time.sleep(delay := random.uniform(0, lifetime))
        command.kill()
        if command.finish().status != -signal.SIGKILL:
            lifetime = delay
            continue
        kills += 1
        outcome = cli("resume", path)
        assert outcome.status == 0, f"killed after {delay:.3f} s: {outcome.err}"
        assert_same_result(path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_request_to_stop_saves_and_says_how_to_resume(spawn, cli, unbroken, number):
    path = Path("my run").absolute()
    # A shell's background jobs inherit an ignored SIGINT.
    listen = lambda: signal.signal(number, signal.SIG_DFL)  # noqa: E731
    command = spawn(*LONG_RUN, f"hydra.run.dir={path}", preexec_fn=listen)
    wait_for(path / "trace.h5", command)
    command.send_signal(number)
    outcome = command.finish()
    assert outcome.status == 128 + number
    assert outcome.refusal.endswith(f"mixpipe resume '{path}'")
    assert RunFolder(path).summary()["status"] == "interrupted"
    assert cli("resume", path).status == 0
    assert_same_result(path, unbroken)


@pytest.fixture(scope="module", params=["moves", "selection"])
def searched(request, tmp_path_factory):
    """A command, its unbroken run, and an iteration in the midst of it, between moves if any."""
    from mixpipe.cli import main

    moving = request.param == "moves"
    # With few components the restarts leave the moves nothing to improve.
    model = (
        ("dataset=digits", "n_components=24")
        if moving
        else ("family.covariance=auto", "max_components=4")
    )
    for seed in range(20):
        words, path = (*model, f"seed={seed}", "viz=none"), tmp_path_factory.mktemp("searched")
        assert main([*words, f"hydra.run.dir={path}"]) == 0
        trace = RunFolder(path).trace()
        assert (path / "selection.csv").exists() != moving
        if moving and len(trace.moves) > 1:
            return words, path, trace.moves[-1][0] - 1
        if not moving and trace.iterations[-1] > 1:
            return words, path, int(trace.iterations[-1]) - 1
    pytest.fail("No run is long enough to stop in the middle.")


@pytest.mark.parametrize(
    ("name", "early"), [("SIGKILL", True), ("SIGINT", False)], ids=["searching", "midway"]
)
def test_a_search_resumes_to_the_same_result(spawn, cli, searched, name, early):
    (words, unbroken, middle), number = searched, int(signal.Signals[name])
    place = "searching" if early else middle
    Path("stopper.py").write_text(
        STOPPER.format(place=place, number=number) + SPARING * (not early)
    )
    command = spawn(*words, "hydra.run.dir=run", environment={"MIXPIPE_PLUGINS": "stopper.py"})
    assert command.finish().status == (130 if name == "SIGINT" else -number)
    assert Path("run/trace.h5").exists()
    if not early:
        assert RunFolder("run").trace().iterations[-1] == middle
    assert cli("resume", "run").status == 0
    assert_same_result(Path("run"), unbroken)


@pytest.mark.parametrize(
    ("name", "sweep"), [("SIGINT", 10), ("SIGKILL", 44)], ids=["burning_in", "between_kept_draws"]
)
def test_chains_resume_to_the_same_posterior(spawn, cli, name, sweep):
    lengths = "algorithm.burn_in=20", "algorithm.draws=90", "algorithm.thin=5"
    words, number = ("experiment=two_gaussians_gibbs", *lengths, "viz=none"), signal.Signals[name]
    Path("stopper.py").write_text(STOPPER.format(place=sweep, number=int(number)))
    command = spawn(*words, "hydra.run.dir=run", environment={"MIXPIPE_PLUGINS": "stopper.py"})
    assert command.finish().status == (130 if name == "SIGINT" else -number)
    assert RunFolder("run").trace().iterations[-1] == sweep
    assert cli("plot", "run", "viz=[objective,chains]").status == 0
    assert cli("resume", "run").status == 0
    assert Path("run/posterior.csv").exists()
    assert_same_result(Path("run"), cli(*words).folder)


@pytest.mark.parametrize("limit", [4_000, 2_000_000])
def test_a_full_disk_gets_one_line_and_the_run_resumes(spawn, cli, unbroken, limit):
    def restrict():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    outcome = spawn(*LONG_RUN, "hydra.run.dir=run", preexec_fn=restrict).finish()
    *warnings, last = outcome.err.splitlines()
    assert outcome.status == 1
    assert all("a checkpoint failed" in line for line in warnings)
    assert "File too large" in last
    assert "mixpipe resume" in last
    assert cli("resume", "run").status == 0
    assert_same_result(Path("run"), unbroken)


def test_a_relative_data_path_resumes_from_another_folder(cli, monkeypatch):
    assert cli("dataset=table", "dataset.path=late.csv", "viz=none", "hydra.run.dir=run").status
    Path("late.csv").write_text("a\n" + "".join(f"{i * i % 17}\n" for i in range(30)))
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert cli("resume", "../run").summary["n_rows"] == 30


def test_a_finished_run_says_so_and_gets_its_missing_figures(cli):
    folder = cli("viz=[objective,weights]").folder
    before = (folder / "summary.json").read_bytes()
    (folder / "figures" / "weights.png").unlink()
    assert "already finished" in cli("resume", folder).out
    assert {file.name for file in folder.glob("figures/*")} == {"objective.png", "weights.png"}
    assert (folder / "summary.json").read_bytes() == before
