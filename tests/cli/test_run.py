import json
from pathlib import Path

import pytest
import yaml
from rich.progress import Progress

BRIEF = "family=gaussian", "n_components=1", "viz=none"
ROWS = "".join(f"{i % 7 + 10 * (i % 2)},{i * i % 11},{i % 2}\n" for i in range(40))


def stored(outcome):
    return yaml.safe_load((outcome.folder / "config.yaml").read_text(encoding="utf-8"))


@pytest.mark.slow
def test_the_bare_command_fits_reports_and_draws(cli):
    outcome = cli()
    assert outcome.status == 0
    assert outcome.folder.parent.parent == Path("outputs").absolute()
    assert {"summary.json", "trace.h5", "assignments.csv", "selection.csv"} < {
        file.name for file in outcome.folder.iterdir()
    }
    assert list(outcome.folder.glob("figures/*.gif"))
    assert (outcome.folder / "figures" / "selection.png").exists()
    assert outcome.summary["n_components"] == 3
    assert outcome.summary["metrics"]["accuracy"] > 0.95
    for word in ("log_likelihood", "loading", "fitting", "drawing"):
        assert word in outcome.out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (
            "family=gaussian criterion=held_out",
            "components by held-out log-likelihood, among {} models",
        ),
        (
            "family.covariance=auto max_components=3",
            "components and covariance by net evidence, among {} ",
        ),
        ("family.covariance=auto n_components=3 criterion=icl", "  covariance by ICL, among {} "),
        ("algorithm=vbem", "components by ELBO, among {} models"),
    ],
)
def test_the_result_says_what_was_chosen(cli, words, expected):
    outcome = cli(*words.split(), "viz=none")
    n_models = len((outcome.folder / "selection.csv").read_text().splitlines()) - 1
    assert expected.format(n_models) in outcome.out
    assert expected.format(n_models) in cli("resume", outcome.folder).out


def test_a_given_model_is_not_called_chosen(cli):
    assert "chosen" not in cli("n_components=3", "family.covariance=full", "viz=none").out


def test_the_progress_bar_says_what_is_tried_and_then_counts(cli, monkeypatch):
    shown = []
    monkeypatch.setenv("FORCE_COLOR", "1")  # Rich then takes stderr for a terminal.
    monkeypatch.setattr(Progress, "update", lambda *_, description, **__: shown.append(description))
    assert cli("viz=none").status == 0
    assert shown[0].startswith("trying 1 component: ")
    assert "log-likelihood" in shown[-1]


def test_no_run_overwrites_another(cli):
    first, second = cli("viz=none"), cli("viz=none")
    assert first.folder != second.folder
    before = {file: file.read_bytes() for file in first.folder.iterdir()}
    assert "already" in cli("seed=1", f"hydra.run.dir={first.folder}").refusal
    assert "already" in cli("-m", "seed=1,2", f"hydra.sweep.dir={first.folder}").refusal
    assert {file: file.read_bytes() for file in first.folder.iterdir()} == before


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("n_component=2", "Did you mean 'n_components'"),
        ("known=kind", "Did you mean 'dataset.known'?"),
        ("+n_component=2", "Did you mean 'n_components'"),
        ("algorithm.max_itr=2", "Did you mean 'algorithm.max_iter'"),
        ("++algorithm.max_itr=2", "Did you mean 'algorithm.max_iter'"),
        ("-m seed=0,1 algorithm.max_itr=2", "Did you mean 'algorithm.max_iter'"),
        ("algorithm.alpha0=2", "algorithm.alpha0 needs algorithm=gibbs or algorithm=vbem"),
        ("dataset.path=x.csv", "dataset.path needs dataset=table"),
        ("dataset.digits=[1]", "needs dataset=digits or dataset=mnist"),
        ("criterion=bics", "Did you mean 'bic'"),
        ("algorithm=vbem criterion=icl", "ELBO"),
        ("max_components=0", "max_components"),
        ("search=maybe", "search"),
        ("experiment=ring_em dataset=table dataset.n_samples=5", "dataset.n_samples needs"),
        ("dataset=rign", "Did you mean 'ring'"),
        ("-m dataset=ring,rign", "Did you mean 'ring'"),
        ("experiment=ring", "Did you mean 'ring_em'"),
        ("viz=densty", "Did you mean 'density'"),
        ("viz_options.density.resolutoin=5", "Did you mean 'viz_options.density.resolution'"),
        ("family.covariance=round", "spherical"),
        ("n_components=0", "n_components"),
        ("n_components=2.5", "n_components"),
        ("algorithm.tol=-1", "algorithm.tol"),
        ("sweep_metric=bics", "Did you mean 'bic'"),
        ("dataset=table", "dataset.path is required"),
        ("n_components=2,3", "-m"),
        ("n_components=[2", "Cannot read"),
        ("seed=${nowhere}", "nowhere"),
        ("dataset=null", "takes a name"),
        ("family.covariance=größe", "Cannot read 'family.covariance=größe'"),
        ("~dataset", "dataset"),
        ("resum", "neither a command"),
        ("--verbose", "--verbose"),
        ("--config-dir nowhere", "nowhere"),
        ("resume", "RUN_DIR"),
        ("resume nowhere", "nowhere"),
        ("plot nowhere", "nowhere"),
    ],
)
def test_a_bad_command_gets_one_line_and_leaves_no_run(cli, words, message):
    assert message in cli(*words.split()).refusal
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [("dataset=table dataset.path=[red]absent.csv", "[red]absent.csv"), ("family=bernoulli", "0")],
)
def test_unusable_data_gets_one_line_and_is_recorded(cli, words, message):
    assert message in cli(*words.split(), "hydra.run.dir=run").refusal
    summary = json.loads(Path("run/summary.json").read_text())
    assert summary["status"] == "failed"
    assert message in summary["error"]


def test_a_folder_that_cannot_be_made_gets_one_line(cli):
    Path("file").touch()
    assert "file" in cli("hydra.run.dir=file/run").refusal


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    ["a b, (c)=[d]", "größe 表", "${HOME}", "2024_01", "1e3", "it's \\${x}\\", "[bold]x[ :tada:"],
)
def test_paths_and_names_work_as_typed(cli, text):
    Path(text).write_text(f'a,b,"{text}"\n{ROWS}', encoding="utf-8")
    words = "dataset=table", f"dataset.path={text}", f"dataset.label={text}", *BRIEF
    outcome = cli(*words, f"hydra.run.dir=runs/{text}")
    assert outcome.folder == Path("runs", text).absolute()
    dataset = stored(outcome)["dataset"]
    assert dataset["path"] == dataset["label"] == text
    assert cli("resume", outcome.folder).status == 0
    assert cli("-m", *words, "seed=0,1", f"hydra.sweep.dir=sweeps/{text}").status == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("typed", "columns"),
    [
        ("[größe (cm, wet),01]", ["größe (cm, wet)", "01"]),
        ("['a,b', \"01\"]", ["a,b", "01"]),
        ("01", ["01"]),
    ],
)
def test_lists_of_names_work_as_typed(cli, typed, columns):
    Path("t.csv").write_text(f'"größe (cm, wet)",01,"a,b"\n{ROWS}', encoding="utf-8")
    outcome = cli("dataset=table", "dataset.path=t.csv", f"dataset.columns={typed}", *BRIEF)
    assert outcome.summary["columns"] == columns


@pytest.mark.slow
@pytest.mark.parametrize("word", ["family.fixed.weights=[0.5,0.5]", "family.fixed={weights:0.5}"])
def test_a_mapping_option_is_set_whole_or_by_key(cli, word):
    summary = cli("n_components=2", word, "viz=none").summary
    assert summary["parameters"]["weights"] == [0.5, 0.5]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("dataset=ring algorithm=em_gaussian family.covariance=spherical", "gaussian spherical em"),
        ("family.covariance=diag", "gaussian diag em"),
        ("experiment=ring_em algorithm=vbem", "gaussian spherical vbem"),
        ("+experiment=vbem_pruning algorithm=em", "gaussian full em"),
        ("experiment=vbem_pruning dataset=digits algorithm=em_bernoulli", "bernoulli None em"),
        ("experiment=ring_em dataset=digits algorithm=em_bernoulli", "bernoulli None em"),
        ("experiment=mnist_even_digits dataset=digits algorithm=vbem", "bernoulli None vbem"),
    ],
)
def test_groups_combine_and_swap_under_an_experiment(cli, words, expected):
    summary = cli(*words.split(), "algorithm.max_iter=3", "viz=none").summary
    assert "{family} {covariance} {algorithm}".format(**summary) == expected


def test_figures_are_chosen_and_given_options(cli):
    options = "viz_options.density.resolution=7", "viz_options.density.frames=2"
    outcome = cli("viz=[density,histogram]", *options)
    assert {file.stem for file in outcome.folder.glob("figures/*")} == {"density"}
    assert len(next(outcome.folder.rglob("density.tsv")).read_text().splitlines()) == 7
    assert "viz=histogram does not suit" in outcome.err
    assert cli("plot", outcome.folder, "viz=density", "viz_options.density.frames=3").status == 0
    assert len(next(outcome.folder.rglob("density.tsv")).read_text().splitlines()) == 7


def test_plot_needs_only_the_trace(cli):
    folder = cli("viz=none").folder
    for file in folder.iterdir():
        if file.name != "trace.h5":
            file.unlink()
    assert cli("plot", folder, "viz=objective").status == 0
    assert (folder / "figures" / "objective.png").exists()


@pytest.mark.slow
def test_hydras_own_flags_and_configs_work(cli):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/pair.yaml").write_text("# @package _global_\nn_components: 2\n")
    shown = cli("--config-dir", "mine", "experiment=pair", "--cfg", "job")
    assert yaml.safe_load(shown.out)["n_components"] == 2
    assert "Hydra" in cli("--hydra-help").out
    outcome = cli("viz=none", "seed=4", "hydra.run.dir=seed${seed}", "hydra.job.chdir=true")
    assert outcome.folder == Path("seed4").absolute()


@pytest.mark.slow
def test_a_run_never_imports_scikit_learn(spawn):
    outcome = spawn("viz=objective", environment={"PYTHONPROFILEIMPORTTIME": "1"}).finish()
    assert outcome.status == 0
    assert "matplotlib" in outcome.err
    assert "sklearn" not in outcome.err
