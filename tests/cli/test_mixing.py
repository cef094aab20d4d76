"""Known classes, subclasses, covariates and noise, from the command line."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from mixpipe import Mixture
from mixpipe.cli import main
from mixpipe.store import recorder
from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow
N_ROWS, N_OUTLIERS = 360, 30
TABLE = (
    "dataset=table",
    "dataset.weight=w",
    "dataset.columns=[x,y]",
    "max_components=4",
    "viz=none",
)
CASES = {
    "known": ("dataset.known=Kind",),
    "subclasses": ("dataset.known=side", "subclasses=true"),
    "covariates": ("covariates=[AGE,ward]",),
    "noise": ("noise=true",),
}


def survey(n_outliers=0):
    """Three clusters, of which age predicts the first, and two have a name in some rows."""
    rng, group = np.random.default_rng(0), np.arange(N_ROWS) % 3
    cells = rng.normal(np.array([[0, 0], [9, 0], [0, 9]])[group])
    cells[rng.random(N_ROWS) < 0.1, 1] = np.nan
    cells[:n_outliers] = rng.uniform(-40, 40, (n_outliers, 2))
    frame = pd.DataFrame(cells, columns=["x", "y"]).assign(
        group=group,
        w=rng.integers(1, 3, N_ROWS) / 2,  # A weight above 1 would repeat a row exactly.
        age=rng.normal(40 + 10 * (group == 0), 10).round(),
        ward=rng.choice(["east", "west"], N_ROWS),
        kind=np.where(np.arange(N_ROWS) < 60, np.array(["=b", "a", None])[group], None),
        side=np.where(np.arange(N_ROWS) < 300, np.array([10, 2, 10])[group], np.nan),
    )
    frame.loc[100, "age"] = np.nan
    return frame


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """For a case: its words, its file and its finished run."""
    folder = tmp_path_factory.mktemp("mixing")

    def run(case):
        file, path = folder / f"{case}.csv", folder / case
        words = (*TABLE, f"dataset.path={file}", *CASES[case])
        if not path.exists():
            survey(N_OUTLIERS * (case == "noise")).to_csv(file, index=False)
            assert main([*words, f"hydra.run.dir={path}"]) == 0
        return words, file, path

    return run


def assignments(path):
    return pd.read_csv(path / "assignments.csv").drop(columns="row")


def results(path):
    return RunFolder(path).summary() | {"seconds": None}, (path / "assignments.csv").read_bytes()


def shown(cli, path):
    """The terminal's summary, with single spaces."""
    return [" ".join(line.split()) for line in cli("resume", path).out.splitlines()]


def test_known_classes_come_first_and_others_are_found(cli, runs):
    _, file, path = runs("known")
    summary = RunFolder(path).summary()
    assert (summary["classes"], summary["columns"]) == (["=b", "a"], ["x", "y"])
    complete = survey()["y"].notna()
    assert (assignments(path)["component"] == survey()["group"])[complete].all()
    assert "classes =b (0), a (1)" in shown(cli, path)
    cli("predict", path, file, "-o", "out.csv")
    named = pd.read_csv("out.csv")["class"].fillna("")
    assert (named == np.take(["'=b", "a", ""], assignments(path)["component"])).all()
    cli("predict", path, file, "-o", "out.xlsx")
    *_, last = openpyxl.load_workbook("out.xlsx").active.columns
    assert [cell.value for cell in last[:4]] == ["class", "=b", "a", None]


def test_a_class_gets_the_components_that_it_needs(cli, runs):
    _, file, path = runs("subclasses")
    assert RunFolder(path).summary()["component_classes"] == [2, 10, 10]
    assert "classes 2 (0), 10 (1, 2)" in shown(cli, path)
    pd.read_csv(file)[["y", "x"]].to_csv("new.csv", index=False)
    assert cli("predict", path, "new.csv", "-o", "out.csv").status == 0
    assert (pd.read_csv("out.csv")["class"] == np.take([10, 2, 10], survey()["group"])).all()


def test_a_class_adds_up_its_components(cli):
    x = np.r_[np.linspace(-3, -1, 50), np.linspace(1, 3, 50), np.linspace(-9, 9, 100)]
    pd.DataFrame({"x": x, "class": np.repeat(["a", "b"], 100)}).to_csv("t.csv", index=False)
    words = "dataset.path=t.csv", "dataset.known=class", "subclasses=true", "n_components=4"
    path = cli("dataset=table", *words, "viz=none").folder
    pd.DataFrame({"x": np.linspace(-9, 9, 2000), "class": None}).to_csv("new.csv", index=False)
    cli("predict", path, "new.csv", "-o", "out.csv")
    out, owners = pd.read_csv("out.csv"), np.array(RunFolder(path).summary()["component_classes"])
    of_a = out.filter(regex=r"^p\d").to_numpy() @ (owners == "a")
    assert (out["class_2"] == np.where(of_a > 0.5, "a", "b")).all()
    assert (out["class_2"] != owners[out["component"]]).any()


def test_covariates_predict_the_component_and_are_not_modelled(cli, runs):
    _, file, path = runs("covariates")
    summary, frame = RunFolder(path).summary(), pd.read_csv(file)
    assert summary["column_families"] == {"gaussian": ["x", "y"]}
    assert summary["predictors"] == ["intercept", "age", "ward[west]"]
    slopes = np.array(summary["parameters"]["logits"])[:, 1]
    # At the optimum, the logits are a logistic regression of the responsibilities.
    told = frame["age"].notna()
    design = np.c_[frame["age"], frame["ward"] == "west"][told].repeat(3, axis=0)
    counts = assignments(path).filter(regex=r"^p\d").mul(frame["w"], axis=0)[told].to_numpy()
    peer = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-8)
    peer.fit(design, np.tile(range(3), told.sum()), counts.ravel())
    assert_allclose(slopes, peer.coef_[:, 0] - peer.coef_[0, 0], atol=1e-4)
    assert f"on age {' '.join(f'{slope:#.4g}' for slope in slopes)}" in shown(cli, path)
    assert any("lack of a covariate: 1 row" in text for text in summary["warnings"])
    frame.drop(columns="age").to_csv("new.csv", index=False)
    assert "column 'age'" in cli("predict", path, "new.csv", "-o", "out.csv").refusal
    cli("sample", path, "-o", "drawn.csv")
    assert list(pd.read_csv("drawn.csv")) == ["x", "y", "component"]


@pytest.mark.parametrize("other", ["dataset.columns=[x]", "dataset.exclude=[01]", "seed=0"])
def test_a_covariate_is_read_whatever_would_leave_it_out(cli, other):
    days = pd.date_range("2024-01-01", periods=N_ROWS)
    frame = survey()[["x"]].assign(**{"01": np.random.default_rng(0).permutation(N_ROWS)}, day=days)
    frame.to_csv("t.csv", index=False)
    words = "dataset.path=t.csv", "covariates=[01,Day]", "n_components=2", "viz=none"
    run = cli("dataset=table", *words, other)
    assert run.summary["predictors"] == ["intercept", "01", "day"]
    assert cli("predict", run.folder, "t.csv", "-o", "out.csv").status == 0


def test_a_sweep_reads_each_jobs_covariates(cli, runs):
    words = *runs("covariates")[0][:-1], "n_components=2", "covariates=null,age,[age,ward]"
    folder = cli("-m", *words).folder
    found = [RunFolder(folder / job).summary()["predictors"] for job in "012"]
    assert found == [None, ["intercept", "age"], ["intercept", "age", "ward[west]"]]


def test_noise_takes_the_outliers(cli, runs):
    path = runs("noise")[2]
    summary, noisy = RunFolder(path).summary(), assignments(path)["component"] == -1
    assert summary["n_components"] == 3
    assert noisy[:N_OUTLIERS].mean() > 0.8 > 0.02 > noisy[N_OUTLIERS:].mean()
    assert f"noise weight {summary['noise_weight']:.3f}" in shown(cli, path)
    new = pd.DataFrame({"x": [0.0, 1000.0], "y": 0.0})
    new.to_csv("new.csv", index=False)
    cli("predict", path, "new.csv", "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert out["p_noise"].round().tolist() == [0, 1]
    assert_allclose(out["log_density"], Mixture.load(path).score_samples(new))


@pytest.mark.parametrize("component", [1, -1])
def test_one_component_is_sampled(cli, runs, component):
    path = runs("noise")[2]
    cli("sample", path, "--component", component, "-o", "drawn.csv")
    drawn = pd.read_csv("drawn.csv")
    assert set(drawn["component"]) == {component}
    assert drawn["x"].std() == pytest.approx(1 if component == 1 else 23, rel=0.2)
    assert "-1 to 2" in cli("sample", path, "--component", 3, "-o", "none.csv").refusal
    assert not Path("none.csv").exists()


@pytest.mark.parametrize("case", CASES)
def test_predict_repeats_the_assignments(cli, runs, case):
    _, file, path = runs(case)
    assert cli("predict", path, file, "-o", "out.csv").status == 0
    assert_allclose(pd.read_csv("out.csv")[list(assignments(path))], assignments(path), atol=1e-9)


def test_predict_holds_rows_to_their_class_unless_told_not_to(cli, runs):
    path = runs("known")[2]
    Mixture.load(path).save("model.h5")

    def classes(model, *options):
        outcome = cli("predict", model, "new.csv", *options, "-o", "out.csv", "--overwrite")
        return outcome.refusal if outcome.status else pd.read_csv("out.csv")["class"].tolist()

    Path("new.csv").write_text("x,y,KIND\n0,0,a\n,,\n9,0,NA\n")
    assert classes(path)[::2] == classes("model.h5", "dataset.known=kind")[::2] == ["a", "a"]
    assert classes(path, "dataset.known=null")[::2] == classes("model.h5")[::2] == ["'=b", "a"]
    assert "column 'sort'" in classes(path, "dataset.known=sort")
    assert "no known classes" in classes(runs("noise")[2], "dataset.known=kind")
    Path("new.csv").write_text("x,y,kind\n0,0,a\n9,0,c\n")
    assert "row 2, column 'kind': 'c' is not among the model's classes" in classes(path)


@pytest.mark.parametrize("case", CASES)
def test_a_streamed_run_is_the_same(cli, runs, case):
    words, _, path = runs(case)
    streamed = cli(*words, "dataset.max_memory=1kB", "dataset.scratch=.")
    assert "streamed, " in streamed.out
    assert results(streamed.folder) == results(path)


@pytest.mark.parametrize("case", CASES)
def test_a_run_on_dask_is_the_same(cli, runs, cluster, case):
    words, file, path = runs(case)
    pd.read_csv(file).to_parquet("t.parquet")
    on_dask = "backend=dask", f"backend.address={cluster.address}", "backend.workers=2"
    outcome = cli(*words, "dataset.path=t.parquet", *on_dask)
    assert "read by the workers" in outcome.out
    assert outcome.summary["bic"] == pytest.approx(RunFolder(path).summary()["bic"], rel=1e-9)
    assert_allclose(assignments(outcome.folder), assignments(path), atol=1e-6)


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("final", [False, True], ids=["searching", "fitting"])
def test_a_stopped_run_resumes_to_the_same_result(cli, runs, case, final, monkeypatch):
    (words, _, path), fit, seen = runs(case), RunFolder.fit, []

    def stop(progress):
        seen.append(progress.final)
        if progress.final if final else len(seen) == 12:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(recorder, "_MIN_SECONDS", np.inf)  # Stopping writes the only checkpoint.
        patch.setattr(RunFolder, "fit", lambda self, data, plan, *_: fit(self, data, plan, stop))
        assert cli(*words, "hydra.run.dir=run").status == 130
    assert (seen[-1], Path("run/trace.h5").exists()) == (final, True)
    assert results(cli("resume", "run").folder) == results(path)


def test_all_of_them_work_together_and_are_drawn(cli, runs):
    words = *runs("noise")[0], *CASES["subclasses"], *CASES["covariates"], "dataset.label=side"
    run = cli(*words, "n_components=2", "viz=auto", "viz_options.density.resolution=20")
    assert run.status == 0
    assert "side: the known classes ('2', '10'), 60 missing" in run.out
    cli("predict", run.folder, runs("noise")[1], "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert_allclose(out[list(assignments(run.folder))], assignments(run.folder), atol=1e-9)
    assert (out["class"] == out["side"])[out["side"].notna() & (out["p_noise"] < 0.5)].all()
    assert out["class"][out["p_noise"] > 0.5].isna().all()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("dataset.known=knid", "Did you mean 'kind'?"),
        ("dataset.known=x", "cannot also be fitted"),
        ("dataset.known=w", "cannot also be fitted, a covariate or the weight"),
        ("dataset.known=kind covariates=[kind]", "cannot also be fitted, a covariate"),
        ("dataset.known=kind n_components=1", "fewer than the 2 known classes"),
        ("subclasses=true", "subclasses needs known classes"),
        ("covariates=[aeg]", "Did you mean 'age'?"),
        ("covariates=[x,y]", "leaves none to model"),
        ("covariates=[age] algorithm=vbem", "Use algorithm=em"),
        ("covariates=[age] algorithm=gibbs", "Use algorithm=em"),
        ("noise=maybe", "noise='maybe' is not valid"),
    ],
)
def test_what_cannot_be_fitted_is_refused(cli, words, message):
    survey().to_csv("t.csv", index=False)
    assert message in cli(*TABLE, "dataset.path=t.csv", *words.split()).refusal


def test_a_generated_dataset_has_covariates_too(cli):
    assert cli("covariates=Y", "n_components=2", "viz=none").summary["predictors"][1:] == ["y"]
