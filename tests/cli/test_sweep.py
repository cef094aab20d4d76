import csv
import json
import math
import os
import re
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import mixpipe
from mixpipe.datasets import Table
from mixpipe.store.recorder import Recorder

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
    alone = cli("n_components=3", "algorithm=em_gaussian", "viz=none")
    assert float(jobs[2]["bic"]) == alone.summary["bic"]
    assert (outcome.folder / "sweep.png").exists()
    assert "already" in cli("-m", "seed=1,2", f"hydra.sweep.dir={outcome.folder}").refusal
    assert "already" in cli(f"hydra.run.dir={outcome.folder}").refusal


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_job_whose_figures_fail_keeps_its_fit_and_counts_as_failed(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("mixpipe.viz.figures.weights.Weights.draw", lambda self, trace: 1 / 0)
        outcome = cli("-m", "viz=none,weights")
    assert outcome.status == 1
    job = lines(outcome.folder)[1]
    assert job["status"] == "converged"
    assert "ZeroDivisionError" in job["error"]
    assert cli("resume", outcome.folder / "1").status == cli("plot", outcome.folder).status == 0
    assert not lines(outcome.folder)[1]["error"]


SWEEPER = """
import json
from pathlib import Path
from hydra.core.config_store import ConfigStore
from hydra.core.plugins import Plugins
from hydra.plugins.sweeper import Sweeper

node = {"_target_": f"{__name__}.Tiny", "direction": "minimize", "trials": [0, 1, 2]}
ConfigStore.instance().store("tiny", node, group="hydra/sweeper")

class Tiny(Sweeper):
    def __init__(self, direction, trials):
        self.trials = trials

    def setup(self, **context):
        self.launcher = Plugins.instance().instantiate_launcher(**context)

    def sweep(self, arguments):
        values = []
        for number, size in enumerate(self.trials):
            (job,) = self.launcher.launch([[*arguments, f"n_components={size}"]], number)
            values.append(job.return_value)
        Path("returned.json").write_text(json.dumps(values))
"""
CALLBACK = """
from hydra.experimental.callback import Callback

class Witness(Callback):
    def on_job_end(self, config, job_return, **_):
        with open("statuses.txt", "a") as file:
            print(job_return.status.name, file=file)
"""
WITNESS = "+hydra.callbacks.witness._target_=witness.Witness"
STOPPER = """
import os, signal
from pathlib import Path
from mixpipe.store.recorder import Recorder

record = Recorder.__call__

def stop_once(self, progress):
    record(self, progress)
    if self.path.parent.name == "1" and not Path("stopped").exists():
        Path("stopped").touch()
        os.kill(os.getpid(), signal.{name})

Recorder.__call__ = stop_once
"""
QUICK = "family=gaussian", "search=false", "viz=none"
TABLE = "dataset=table", "dataset.path=data.csv"


@pytest.fixture
def data(tmp_path):
    """Two groups; and tied.csv, where a second component collapses onto the commonest value."""
    values = np.random.default_rng(0).normal(np.repeat([0, 10], 60))
    table = pd.DataFrame({"x": values, "group": np.repeat(["a", "b"], 60)})
    table.to_csv(tmp_path / "labelled.csv", index=False)
    table[["x"]].to_csv(tmp_path / "data.csv", index=False)
    pd.DataFrame({"x": [*values[:60], *[0.0] * 200]}).to_csv(tmp_path / "tied.csv", index=False)
    return tmp_path / "data.csv"


@pytest.fixture
def optimise(spawn, tmp_path):
    (tmp_path / "hydra_plugins").mkdir()
    (tmp_path / "hydra_plugins" / "tiny.py").write_text(SWEEPER)

    def run(*words, **options):
        words = "-m", "hydra/sweeper=tiny", "hydra.sweep.dir=sweep", *QUICK, *words
        return spawn(*words, **options).finish()

    return run


@pytest.fixture
def statuses(tmp_path, monkeypatch):
    (tmp_path / "witness.py").write_text(CALLBACK)
    monkeypatch.syspath_prepend(tmp_path)
    return lambda: (tmp_path / "statuses.txt").read_text().split()


def stopper(folder, name):
    """The environment in which job 1 gets a signal, once, after its first checkpoint."""
    (folder / "stopper.py").write_text(STOPPER.format(name=name))
    return {"MIXPIPE_PLUGINS": "stopper.py"}


def contents(folder):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns)
        for file in Path(folder).rglob("*")
        if file.is_file() and file.suffix != ".lock"
    }


def interrupted(cli, monkeypatch, *words):
    """A sweep in `sweep` that Ctrl-C stopped in job 1."""
    record = Recorder.__call__

    def stop(self, progress):
        record(self, progress)
        if self.path.parent.name == "1":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Recorder, "__call__", stop)
        outcome = cli("-m", *words, *QUICK, "hydra.sweep.dir=sweep")
    assert outcome.status == 130
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("sweep_metric=ari", "direction=maximize"),
        ("hydra.sweeper.direction=maximize", "direction=minimize"),
        ("hydra.sweeper.direction=[minimize,maximize]", "one value"),
    ],
)
def test_a_direction_that_contradicts_the_metric_is_refused(optimise, tmp_path, word, advice):
    assert advice in optimise(word).refusal
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["sweep_metric=bics"], "Did you mean 'bic'"),
        (["sweep_metric=bic,bics"], "Did you mean 'bic'"),
        (["sweep_metric=ari", *TABLE], "dataset.label"),
        (["hydra.sweep.subdir=same"], "a folder of its own"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_once_before_any_job(cli, data, words, message):
    assert message in cli("-m", "seed=0,1", *words, *QUICK).refusal
    assert not Path("outputs").exists()


@pytest.mark.slow
def test_a_sweeper_gets_the_worst_value_for_failed_and_collapsed_jobs(
    optimise, data, statuses, tmp_path
):
    outcome = optimise("dataset=table", "dataset.path=tied.csv", "family=gaussian", WITNESS)
    _, single, collapsed = lines(outcome.folder)
    assert float(collapsed["bic"]) < float(single["bic"])
    returned = json.loads((tmp_path / "returned.json").read_text())
    assert returned == [math.inf, float(single["bic"]), math.inf]
    assert statuses() == ["FAILED", "COMPLETED", "COMPLETED"]


@pytest.mark.slow
def test_a_sweeper_that_maximises_gets_the_metric_or_minus_infinity(optimise, data, tmp_path):
    words = "sweep_metric=log_likelihood", "hydra.sweeper.direction=maximize"
    scores = [job["log_likelihood"] for job in lines(optimise(*TABLE, *words).folder)]
    returned = json.loads((tmp_path / "returned.json").read_text())
    assert returned == [-math.inf, *map(float, scores[1:])]


def test_held_out_rows_rank_the_jobs_and_reach_a_sweeper(optimise, data, tmp_path):
    outcome = optimise(*TABLE, "sweep_metric=held_out", "hydra.sweeper.direction=maximize")
    scores = [float(job["held_out"] or -math.inf) for job in lines(outcome.folder)]
    assert json.loads((tmp_path / "returned.json").read_text()) == scores
    assert np.isfinite(scores).tolist() == [False, True, True]
    assert f"By held-out log-likelihood, the best is job {np.argmax(scores)}." in outcome.out


def test_callbacks_see_failed_jobs_and_runs(cli, statuses):
    assert cli("-m", "n_components=0,1", *QUICK, WITNESS).status == 1
    assert "absent.csv" in cli("dataset=table", "dataset.path=absent.csv", WITNESS).refusal
    assert cli("n_components=1", *QUICK, WITNESS).status == 0
    assert statuses() == ["FAILED", "COMPLETED"] * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "flaw"),
    [
        (["dataset=table", "dataset.path=tied.csv", "n_components=1,2"], "collapsed"),
        ([*TABLE, "n_components=1,2", "algorithm=gibbs", "algorithm.draws=20"], "not mixed"),
    ],
)
def test_a_collapsed_or_unmixed_job_is_never_the_best(cli, data, words, flaw):
    outcome = cli("-m", *words, *QUICK)
    first, second = lines(outcome.folder)
    assert float(second["bic"]) < float(first["bic"])
    assert re.search(rf"\n1 .* {flaw} ", outcome.out)
    for _ in ("as written", "as version 0.1.0 wrote it"):
        page = (outcome.folder / "report.html").read_text(encoding="utf-8")
        assert "job 1" in page.partition("Not ranked")[2]
        assert "job 1" not in page.partition("Not ranked")[0] + outcome.out
        for file in outcome.folder.glob("*/summary.json"):
            summary = json.loads(file.read_text())
            file.write_text(
                json.dumps({k: summary[k] for k in summary.keys() - {"collapsed", "mixed"}})
            )
        outcome = cli("plot", outcome.folder)


@pytest.mark.slow
def test_a_killed_sweep_is_finished_by_resume(spawn, cli, tmp_path, monkeypatch):
    words = "-m", "dataset=ring", "n_components=2", "seed=shuffle(range(4))", *QUICK
    killed = spawn(*words, "hydra.sweep.dir=sweep", environment=stopper(tmp_path, "SIGKILL"))
    assert killed.finish().status == -signal.SIGKILL
    Path("sweep").rename("moved")
    before = contents("moved/0")
    outcome = cli("resume", "moved")
    assert outcome.status == 0
    assert contents("moved/0") == before
    resumed, whole = (
        {job["seed"]: job["bic"] for job in lines(each.folder)} for each in (outcome, cli(*words))
    )
    assert resumed == whole
    assert len(whole) == 4
    assert "0 jobs of 4" in cli("resume", "moved").out


@pytest.mark.slow
def test_an_interrupted_sweep_names_resume_and_can_be_told_where_its_data_went(
    cli, data, monkeypatch
):
    words = "dataset=table", "dataset.path=labelled.csv", "dataset.label=group", "sweep_metric=ari"
    outcome = interrupted(cli, monkeypatch, *words, "n_components=1", "seed=0,1,2")
    assert outcome.err.strip().endswith(f"mixpipe resume {outcome.folder}")
    assert "1 more job did not start" in (outcome.folder / "report.html").read_text("utf-8")
    Path("elsewhere").mkdir()
    moved = Path("labelled.csv").rename("elsewhere/moved.csv")
    pd.read_csv(moved)[1:].to_csv("elsewhere/other.csv", index=False)
    monkeypatch.chdir("elsewhere")
    assert "seed" in cli("resume", outcome.folder, "seed=1").refusal
    assert "2 of 3 jobs failed" in cli("resume", outcome.folder, "dataset.path=other.csv").err
    finished = cli("resume", outcome.folder, "dataset.path=moved.csv")
    assert finished.status == 0
    assert "the best is job" in finished.out
    page = (outcome.folder / "report.html").read_text("utf-8")
    assert "dataset.path=elsewhere/moved.csv" in page
    assert "dataset.path" not in lines(outcome.folder)[0]


@pytest.mark.slow
def test_the_table_names_the_place_that_a_jobs_data_moved_to(cli, data, monkeypatch):
    words = "dataset=table", "dataset.path=tied.csv,data.csv", "n_components=1"
    folder = interrupted(cli, monkeypatch, *words).folder
    data.rename("moved.csv")
    assert cli("resume", "sweep").status == 1
    assert lines(folder)[1]["status"] == "interrupted"
    assert cli("resume", "sweep/1", "dataset.path=moved.csv").status == 0
    assert cli("plot", "sweep").status == 0
    assert [job["dataset.path"] for job in lines(folder)] == ["tied.csv", "moved.csv"]


@pytest.mark.slow
def test_one_place_cannot_stand_for_several_files(cli, data, monkeypatch):
    words = "dataset=table", "dataset.path=data.csv,tied.csv", "n_components=1"
    interrupted(cli, monkeypatch, *words)
    assert "differ" in cli("resume", "sweep", "dataset.path=data.csv").refusal


@pytest.mark.slow
@pytest.mark.parametrize("seeds", ["0,1,2", "2,1,0"], ids=["same_jobs", "other_jobs"])
def test_a_sweep_without_a_list_of_jobs_resumes_if_they_come_out_the_same(cli, monkeypatch, seeds):
    folder = interrupted(cli, monkeypatch, "n_components=2", "seed=0,1,2").folder
    # As version 0.1.0 wrote them.
    text = (folder / "multirun.yaml").read_text().partition("\ninvocation:")[0]
    (folder / "multirun.yaml").write_text(text.replace("seed=0,1,2", f"seed={seeds}"))
    for file in folder.glob("*/config.yaml"):
        file.write_text(re.sub(r"\n  (sweep|origin|fingerprint): .*", "", file.read_text()))
    outcome = cli("resume", folder)
    if seeds == "0,1,2":
        assert [job["status"] for job in lines(outcome.folder)] == ["converged"] * 3
    else:
        assert "no longer gives the same jobs" in outcome.refusal


@pytest.mark.slow
def test_resume_finishes_the_jobs_that_an_optimising_sweeper_started(optimise, cli, tmp_path):
    words, environment = "hydra.sweeper.trials=[1,2,3]", stopper(tmp_path, "SIGTERM")
    assert "mixpipe resume" in optimise(words, environment=environment).err
    outcome = cli("resume", "sweep")
    assert [job["status"] for job in lines(outcome.folder)] == ["converged"] * 2
    assert "cannot be continued" in " ".join(outcome.err.split())


@pytest.mark.slow
def test_a_requeued_job_resumes_itself(spawn, cli, tmp_path):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    words = "dataset=ring", "n_components=2", *QUICK
    # Slurm warns of preemption with this signal. With over ten minutes left, it is no timeout.
    launcher = "hydra/launcher=submitit_local", "hydra.launcher.timeout_min=60"
    command = spawn("-m", *words, "seed=0,1", *launcher, environment=stopper(tmp_path, "SIGUSR2"))
    outcome = command.finish()
    assert outcome.status == 0, outcome.err
    assert any("Requeued" in log.read_text() for log in outcome.folder.glob(".submitit/*/*.out"))
    assert float(lines(outcome.folder)[1]["bic"]) == cli(*words, "seed=1").summary["bic"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["sweep.csv", "sweep.png", "report.html", "multirun.yaml", "1/selection.csv"]
)
def test_a_sweep_replaces_a_file_only_when_told_to(cli, name):
    mine = Path("sweep", name)
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    words = "-m", "n_components=1,2", *QUICK, "hydra.sweep.dir=sweep"
    before = contents("sweep")
    assert "--overwrite" in cli(*words).refusal
    assert contents("sweep") == before
    assert cli(*words, "--overwrite").status == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["sweep.csv", "0/assignments.csv"])
def test_a_sweep_never_replaces_an_input(cli, data, name):
    mine = Path("sweep", name)
    mine.parent.mkdir(parents=True)
    mine.write_bytes(data.read_bytes())
    words = "dataset=table", f"dataset.path=data.csv,{mine}", "hydra.sweep.dir=sweep"
    assert "an input" in cli("-m", *words, *QUICK, "--overwrite").refusal
    assert mine.read_bytes() == data.read_bytes()


@pytest.mark.slow
def test_overwrite_fits_anew_and_compares_only_the_new_jobs(cli):
    words = "-m", *QUICK, "hydra.sweep.dir=sweep"
    cli(*words, "n_components=1,2,3,4")
    Path("sweep/3/notes.txt").write_text("mine")
    jobs = lines(cli(*words, "n_components=3,4", "--overwrite").folder)
    assert [job["n_components_found"] for job in jobs] == ["3", "4"]
    assert not Path("sweep/2").exists()
    assert [file.name for file in Path("sweep/3").glob("[!.]*")] == ["notes.txt"]
    cli("n_components=1", *QUICK, "hydra.run.dir=run")
    assert (
        cli("n_components=2", *QUICK, "hydra.run.dir=run", "--overwrite").summary["n_components"]
        == 2
    )


@pytest.mark.slow
@pytest.mark.parametrize("typo", ["dataset.path=mistyped.csv,data.csv", "algorithm.max_iter=-1"])
def test_a_sweep_is_overwritten_only_by_one_that_can_start(cli, data, typo):
    words = "-m", *TABLE, "n_components=1,2", *QUICK, "hydra.sweep.dir=sweep"
    before = contents(cli(*words).folder)
    assert cli(*words, typo, "--overwrite").refusal
    assert contents(Path("sweep").absolute()) == before


@pytest.mark.slow
def test_a_resumed_sweep_spares_a_file_that_came_later(cli, monkeypatch):
    interrupted(cli, monkeypatch, "n_components=1,2,3", "--overwrite")
    Path("sweep/2").mkdir()
    for name in ("1/report.html", "2/assignments.csv"):
        Path("sweep", name).write_text("mine")
    assert cli("resume", "sweep").status == 1
    assert {Path("sweep", n).read_text() for n in ("1/report.html", "2/assignments.csv")} == {
        "mine"
    }


@pytest.mark.slow
def test_a_sweep_that_fitted_nothing_does_not_block_a_second_try(cli, data):
    words = "-m", "dataset=table", "n_components=1,2", *QUICK, "hydra.sweep.dir=sweep"
    assert cli(*words, "dataset.path=mistyped.csv").status == 1
    assert cli(*words, "dataset.path=data.csv").status == 0


@pytest.mark.slow
def test_a_live_sweep_is_neither_joined_nor_resumed(spawn, cli, tmp_path):
    words = "-m", "n_components=1,2", *QUICK, "hydra.sweep.dir=sweep"
    live = spawn(*words, environment=stopper(tmp_path, "SIGSTOP"))
    os.waitpid(live.pid, os.WUNTRACED)
    for command in ([*words, "--overwrite"], ["resume", "sweep"], ["resume", "sweep/1"]):
        assert "still running" in cli(*command).refusal
    live.send_signal(signal.SIGCONT)
    assert live.finish().status == 0


def test_a_sweep_is_not_resumed_while_a_job_outlives_its_launcher(cli, monkeypatch):
    from mixpipe.store.guard import locked

    folder = interrupted(cli, monkeypatch, "n_components=1,2").folder
    with locked(folder / "1"):
        assert "still running" in cli("resume", folder).refusal


@pytest.mark.slow
def test_only_what_resume_reads_holds_absolute_paths(cli, data, tmp_path, monkeypatch):
    paths = [tmp_path / name / "data.csv" for name in ("north", "south", "absent")]
    for path in paths[:2]:
        path.parent.mkdir()
        path.write_bytes(data.read_bytes())
    load = Table.load
    monkeypatch.setattr(Table, "load", lambda self: 1 / 0 if "south" in self.path else load(self))
    words = "dataset=table", f"dataset.path={','.join(map(str, paths))}", "n_components=1"
    folder = cli("-m", *words, "viz=weights").folder
    shortened = [job["dataset.path"] for job in lines(folder)]
    assert shortened == ["north/data.csv", "south/data.csv", "absent/data.csv"]
    assert (folder / "1" / "traceback.txt").exists()
    package = Path(mixpipe.__file__).parents[1]
    for file, (content, _) in contents(folder).items():
        needed = file.name in ("config.yaml", "multirun.yaml")
        for path in (package, folder if needed else tmp_path):
            assert f"{path}{os.sep}".encode() not in content, file
            assert f"{path}\n".encode() not in content, file
