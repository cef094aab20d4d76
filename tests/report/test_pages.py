import html
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from mixpipe.cli import main
from mixpipe.report import pictures
from mixpipe.report.run import write_run_page
from mixpipe.store.folder import RunFolder

QUICK = "search=false", "viz=none"


def text_of(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def repeating_command(folder):
    command = re.search(r'<pre id="command">(.*?)</pre>', text_of(folder), re.DOTALL)[1]
    return shlex.split(html.unescape(command))


def repeating_words(folder):
    return repeating_command(folder)[1:]


def rankings(folder):
    tables = re.findall(r'<table class="ranking">.*?</table>', text_of(folder), re.DOTALL)
    return [[int(job) for job in re.findall(r">job (\d+)<", table)] for table in tables]


def test_the_command_repeats_the_run(run, awkward_table, monkeypatch):
    monkeypatch.chdir(awkward_table.parents[1])
    columns = "dataset.columns=[visits,kind,it's $a$ {{ 7*7 }} ${b} 重量]"
    words = "family=mixed", "family.groups={poisson:[visits]}", "algorithm.tol=1e-7"
    data = "dataset=table", f"dataset.path={awkward_table}", columns
    first = run(*data, *words, "n_components=2", *QUICK)
    again = RunFolder(run(*repeating_words(first)))
    assert again.trace().config["dataset"] == RunFolder(first).trace().config["dataset"]
    assert again.summary() | {"seconds": 0} == RunFolder(first).summary() | {"seconds": 0}


@pytest.mark.parametrize("sweep", [[], ["-m"]], ids=["run", "sweep"])
def test_the_command_names_config_folders_and_plugin_files(run, tmp_path, monkeypatch, sweep):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment" / "two.yaml").write_text("# @package _global_\nn_components: 2\n")
    (tmp_path / "root.yaml").write_text("defaults: [config, _self_]\n")
    plugin = tmp_path / f"no plugins {len(sweep)}.py"
    plugin.touch()
    monkeypatch.setenv("MIXPIPE_PLUGINS", str(plugin))
    monkeypatch.setenv("PYTHONPATH", "")  # Loading a plugin file adds to it.
    words = [f"--config-dir={tmp_path}", "--config-name=root", *sweep, "experiment=two", *QUICK]
    monkeypatch.chdir(tmp_path)
    expected = [f"MIXPIPE_PLUGINS={plugin.name}", "mixpipe", "--config-dir=.", *words[1:]]
    assert repeating_command(run(*words)) == expected


@pytest.mark.slow
def test_a_page_without_figures_needs_no_matplotlib(tmp_path):
    code = (
        "import sys, mixpipe.report; assert 'hydra' not in sys.modules;"
        "from mixpipe.cli import main; main(['viz=none', 'n_components=2', 'hydra.run.dir=run']);"
        "assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert "<img" not in text_of(tmp_path / "run")


@pytest.mark.parametrize("command", ["plot", "resume"])
def test_returning_to_a_run_writes_its_page(run, command):
    folder = run("n_components=2", *QUICK)
    before = text_of(folder)
    (folder / "report.html").unlink()
    assert main([command, str(folder), *["viz=none"] * (command == "plot")]) == 0
    assert text_of(folder) == before


def test_an_unfinished_run_says_so(run):
    folder = RunFolder(run("n_components=2", *QUICK))
    (folder.path / "summary.json").unlink()
    write_run_page(folder, replace(folder.trace(), status="interrupted", unlikely=None))
    assert "did not finish" in text_of(folder.path)
    assert "least likely" not in text_of(folder.path)


def test_figures_beyond_the_budget_or_unreadable_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "BUDGET", 100)
    for name, size in {"mine.png": 60, "other.png": 60, "broken.gif": 20}.items():
        (tmp_path / name).write_bytes(bytes(size))
    gallery = pictures.gather(sorted(tmp_path.iterdir()))
    assert (list(gallery.stills), gallery.left_out) == (["mine"], ["other.png", "broken.gif"])


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("data") / "counts.csv", np.random.default_rng(0)
    rows = rng.poisson(np.tile([[5], [40]], (50, 2)))
    np.savetxt(path, rows, "%d", ",", header="a,b", comments="")
    return "-m", "dataset=table", f"dataset.path={path}", *QUICK


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "groups"),
    [
        ("n_components=1,2", [[1, 0]]),
        ("n_components=1,2 sweep_metric=log_likelihood", [[1, 0]]),
        ("n_components=2 family=gaussian,poisson", [[0], [1]]),
        ("n_components=2 dataset.columns=[a],[b]", [[0], [1]]),
        ("algorithm=em,vbem n_components=1,2 sweep_metric=objective", [[1, 0], [3, 2]]),
    ],
)
def test_jobs_are_ranked_only_on_what_they_share(run, counts, words, groups):
    folder = run(*counts, *words.split())
    assert rankings(folder) == groups
    assert ("no overall winner" in text_of(folder)) == (len(groups) > 1)


def test_different_rows_are_not_ranked_together(run):
    words = "dataset=ring", "dataset.seed=1,2", "n_components=1", *QUICK
    folder = run("-m", *words)
    assert rankings(folder) == [[0], [1]]
    assert repeating_words(folder) == ["-m", *words]


def test_levels_and_point_masses_are_not_ranked_against_densities(run, tmp_path):
    rng = np.random.default_rng(0)
    spent = rng.lognormal(6, 1, 200).round(2) * (rng.random(200) < 0.7)
    rows = np.c_[spent, rng.integers(1, 6, 200)]
    np.savetxt(tmp_path / "rows.csv", rows, "%g", ",", header="a,b", comments="")
    words = "dataset=table", f"dataset.path={tmp_path / 'rows.csv'}", "n_components=1", *QUICK
    folder = run("-m", *words, "family.groups.gaussian=[],[a],[b]")
    assert rankings(folder) == [[0], [1], [2]]
    assert "continuous with point masses" in text_of(folder)
