import csv
import math
import os
from pathlib import Path

import pytest

from mixpipe.cli import sweep

PLUGIN = """
import os
import numpy as np
from threadpoolctl import threadpool_info
from mixpipe import Data, register

@register("dataset", "probe")
class Probe:
    def __init__(self, broken: bool = False):
        self.broken = broken

    def load(self):
        assert not self.broken, "a bug"
        blas = max(pool["num_threads"] for pool in threadpool_info())
        columns = str(os.getpid()), f"{blas} {os.environ['OMP_NUM_THREADS']}"
        return Data(np.random.default_rng(0).normal(size=(50, 2)), columns)
"""


def lines(folder):
    with (folder / "sweep.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_a_sweep_has_a_line_per_job_and_a_figure(cli):
    outcome = cli("-m", "n_components=2,3", "algorithm=em_gaussian,vbem", "viz=none")
    assert outcome.status == 0
    jobs = lines(outcome.folder)
    assert [(job["job"], job["n_components"], job["algorithm"]) for job in jobs] == [
        ("0", "2", "em_gaussian"),
        ("1", "2", "vbem"),
        ("2", "3", "em_gaussian"),
        ("3", "3", "vbem"),
    ]
    assert "viz" not in jobs[0]
    assert float(jobs[2]["bic"]) == cli("n_components=3", "viz=none").summary["bic"]
    assert (outcome.folder / "sweep.png").exists()
    assert "already" in cli("-m", "seed=1,2", f"hydra.sweep.dir={outcome.folder}").refusal
    assert "already" in cli(f"hydra.run.dir={outcome.folder}").refusal


def test_failed_jobs_are_listed_and_do_not_stop_the_others(cli):
    Path("=1+1.csv").write_text("a\n" + "".join(f"{i * i % 17}\n" for i in range(30)))
    words = "dataset=table", "dataset.path=absent.csv,=1+1.csv", "n_components=0,1", "viz=none"
    outcome = cli("-m", *words)
    assert outcome.status == 1
    assert "3 of 4 jobs failed" in outcome.err
    jobs = lines(outcome.folder)
    assert [job["status"] for job in jobs] == ["failed"] * 3 + ["converged"]
    assert "n_components" in jobs[0]["error"]
    assert "absent.csv" in jobs[1]["error"]
    assert jobs[3]["dataset.path"] == "'=1+1.csv"
    assert (outcome.folder / "sweep.png").exists()


def test_an_interrupted_sweep_is_compared_and_can_be_completed(cli, monkeypatch):
    from mixpipe.datasets import Ring

    def interrupt(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Ring, "load", interrupt)
        outcome = cli("-m", "dataset=synthetic_2d,ring", "n_components=1", "viz=none")
    assert outcome.status == 130
    assert [job["status"] for job in lines(outcome.folder)] == ["converged", "interrupted"]
    assert cli("resume", outcome.folder / "1").status == 0
    assert cli("plot", outcome.folder).status == 0
    assert [job["status"] for job in lines(outcome.folder)] == ["converged"] * 2


@pytest.mark.parametrize(("metric", "worst"), [("bic", math.inf), ("ari", -math.inf)])
def test_the_task_returns_the_sweep_metric(cli, monkeypatch, metric, worst):
    returned, run_job = [], sweep.run_job
    monkeypatch.setattr(sweep, "run_job", lambda config: returned.append(run_job(config)))
    outcome = cli("-m", "n_components=0,2", f"sweep_metric={metric}", "viz=none")
    assert returned == [worst, float(lines(outcome.folder)[1][metric])]


def test_parallel_workers_get_the_plugin_file_and_share_the_cores(spawn, tmp_path, monkeypatch):
    pytest.importorskip("hydra_plugins.hydra_joblib_launcher")
    from joblib import cpu_count

    from mixpipe.store.folder import RunFolder

    for name in [name for name in os.environ if name.endswith("_NUM_THREADS")]:
        monkeypatch.delenv(name)
    (tmp_path / "probe_plugin.py").write_text(PLUGIN)
    launcher = "hydra/launcher=joblib", "hydra.launcher.n_jobs=2"
    words = "-m", "dataset=probe", "dataset.broken=true,false", "seed=0,1", "viz=none", *launcher
    command = spawn(*words, environment={"MIXPIPE_PLUGINS": "probe_plugin.py"})
    outcome = command.finish()
    assert outcome.status == 1
    assert "Traceback" not in outcome.err
    assert [job["error"] for job in lines(outcome.folder)] == ["AssertionError: a bug"] * 2 + [
        ""
    ] * 2
    assert "probe_plugin.py" in (outcome.folder / "0" / "traceback.txt").read_text()
    process, threads = RunFolder(outcome.folder / "3").summary()["columns"]
    assert int(process) != command.pid
    assert max(map(int, threads.split())) <= max(1, cpu_count() // 2)


def test_a_job_whose_figures_fail_keeps_its_fit_and_counts_as_failed(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mixpipe.viz.weights.Weights.draw", lambda self, trace: 1 / 0)
        outcome = cli("-m", "viz=none,weights")
    assert outcome.status == 1
    job = lines(outcome.folder)[1]
    assert job["status"] == "converged"
    assert "ZeroDivisionError" in job["error"]
    assert cli("resume", outcome.folder / "1").status == cli("plot", outcome.folder).status == 0
    assert not lines(outcome.folder)[1]["error"]
