"""Mixtures of regressions, against plain formulas and published fits."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, softmax
from support import REGRESSED, regressed

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.backends import CPU, Dask
from mixpipe.cli import main
from mixpipe.datasets.table import Table
from mixpipe.families import Mixed, Regression

RESPONSES = ["gaussian", "binomial", "poisson", "negative_binomial"]
each_response = pytest.mark.parametrize("response", RESPONSES)


def fitted(response, size=2, frame=None, **settings):
    formula, rows = regressed(response)
    model = Mixture(size, family=Regression(formula, response), **settings)
    return model.fit(rows if frame is None else frame)


def design_of(frame):
    return np.c_[np.ones(len(frame)), frame["x"], frame["g"] == "b"], np.log(frame["t"].to_numpy())


def log_densities(response, y, linear, extra):
    if response == "gaussian":
        return stats.norm.logpdf(y, linear, np.sqrt(extra))
    if response == "binomial":
        return stats.binom.logpmf(y, 30, expit(linear))
    if response == "poisson":
        return stats.poisson.logpmf(y, np.exp(linear))
    return stats.nbinom.logpmf(y, extra, extra / (extra + np.exp(linear)))


def naive_irls(response, frame):
    (design, offset), y = design_of(frame), frame["y"].to_numpy()
    linear, extra = np.full(len(y), 1.0), 1.0

    def loss(log_extra):
        return -log_densities(response, y, linear, np.exp(log_extra)).sum()

    for _ in range(30):
        mean = slope = variance = np.exp(linear)
        if response == "gaussian":
            mean, slope, variance = linear, 1.0, np.ones(len(y))
        elif response == "binomial":
            mean = 30 * expit(linear)
            slope = variance = mean * expit(-linear)
        elif response == "negative_binomial":
            variance = mean + mean**2 / extra
        weighted, working = design.T * slope**2 / variance, linear - offset + (y - mean) / slope
        coefficients = np.linalg.solve(weighted @ design, weighted @ working)
        linear = design @ coefficients + offset
        if response in ("gaussian", "negative_binomial"):
            extra = np.exp(minimize_scalar(loss, (-1, 1)).x)
    return coefficients, -loss(np.log(extra))


@each_response
def test_one_component_is_a_generalised_linear_model(response):
    coefficients, log_likelihood = naive_irls(response, regressed(response)[1])
    model = fitted(response, 1)
    np.testing.assert_allclose(model.coefficients_[0], coefficients, atol=1e-5)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=1e-6)
    assert model.terms_.tolist() == ["intercept", "x", "g[b]"]


@each_response
def test_it_recovers_two_regressions_and_scores_as_scipy_does(response):
    frame = regressed(response, 2000)[1]
    model = fitted(response, frame=frame)
    np.testing.assert_allclose(model.coefficients_, REGRESSED, atol=0.12)
    design, offset = design_of(frame)
    extra = getattr(model, "variances_", getattr(model, "sizes_", np.ones(2)))[:, None]
    each = log_densities(
        response, frame["y"].to_numpy(), model.coefficients_ @ design.T + offset, extra
    )
    np.testing.assert_allclose(model.score_samples(frame), np.log(model.weights_ @ np.exp(each)))
    assert model.n_parameters_ == 7 + 2 * (response in ("gaussian", "negative_binomial"))


@each_response
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_no_step_lowers_the_likelihood_from_any_start(response):
    for seed in range(8):
        rng, frame = np.random.default_rng(seed), regressed(response, 80, seed)[1]
        frame["x"] *= rng.lognormal(0, 1, 80)
        init = {"coefficients": rng.normal(0, 1, (2, 3))}
        plain = EM(max_iter=40, tol=0, accelerate=False)
        history = fitted(response, 2, frame, init=init, algorithm=plain, search=False).history_
        assert (np.diff(history) > -1e-9 * np.abs(history[1:])).all()


@pytest.mark.parametrize("response", ["gaussian", "poisson"])
def test_units_change_only_the_coefficients(response):
    frame = regressed(response)[1]
    usual, moved = fitted(response), fitted(response, 2, frame.assign(x=1e9 + 1e3 * frame["x"]))
    assert moved.log_likelihood_ == pytest.approx(usual.log_likelihood_, abs=1e-5)
    np.testing.assert_allclose(1e3 * moved.coefficients_[:, 1], usual.coefficients_[:, 1], 1e-4)


@each_response
def test_incomplete_rows_count_for_nothing_and_other_columns_are_ignored(response):
    frame = regressed(response)[1]
    frame.loc[:9, "y"], frame.loc[10:19, "x"], frame.loc[20:29, "g"] = np.nan, np.nan, None
    wide = frame.assign(day=pd.Timestamp("2020-01-01"), empty=np.nan)
    with pytest.warns(UserWarning, match="as incomplete: 30 rows"):
        model = fitted(response, 2, wide)
    complete = fitted(response, 2, frame.dropna())
    np.testing.assert_allclose(model.coefficients_, complete.coefficients_, atol=1e-4)
    assert model.bic(wide) == pytest.approx(complete.bic(frame.dropna()))
    np.testing.assert_allclose(model.predict_proba(wide)[:30], np.tile(model.weights_, (30, 1)))
    np.testing.assert_allclose(model.score_samples(wide)[:30], 0, atol=1e-12)


def test_weights_are_repeats():
    formula, frame = regressed("poisson")
    counts = np.arange(len(frame)) % 3
    weighted = Mixture(2, family=Regression(formula, "poisson"), weight_kind="counts")
    weighted.fit(frame, sample_weight=counts)
    repeated = fitted("poisson", 2, frame.loc[frame.index.repeat(counts)])
    np.testing.assert_allclose(weighted.coefficients_, repeated.coefficients_, atol=1e-4)


def test_the_expected_response_follows_the_covariates_and_survives_saving(tmp_path):
    frame = regressed("poisson")[1]
    frame["z"] = np.random.default_rng(1).normal(frame["y"] > 10)
    fitted("poisson", 2, frame, covariates=["x", "z"]).save(tmp_path / "model.h5")
    model, (design, offset) = Mixture.load(tmp_path / "model.h5"), design_of(frame)
    priors = softmax(model.logits_ @ np.c_[np.ones(400), frame[["x", "z"]]].T, axis=0)
    expected = (priors * np.exp(model.coefficients_ @ design.T + offset)).sum(axis=0)
    np.testing.assert_allclose(model.predict_response(frame), expected)
    new = frame[["z", "t", "g", "x"]].copy()
    new.loc[0, "x"] = expected[0] = np.nan
    np.testing.assert_allclose(model.predict_response(new), expected)
    with pytest.raises(MixpipeError, match="lack the model's column 'z'"):
        model.predict_response(frame.drop(columns="z"))


def test_a_response_of_two_words_and_an_array():
    frame = regressed("gaussian")[1]
    high = frame["y"] > 1
    model = Mixture(1, family=Regression("y ~ x", "binomial"))
    words = model.fit(frame.assign(y=np.where(high, "yes", "no"))).predict_response(frame[["x"]])
    rows = np.c_[frame["x"], frame["t"], high]
    model = Mixture(1, family=Regression("x2 ~ x0", "binomial")).fit(rows)
    np.testing.assert_allclose(model.predict_response(rows), words)


def test_what_needs_a_model_of_the_predictors_is_refused():
    model, frame = fitted("gaussian"), regressed("gaussian")[1]
    for attempt in (model.sample, lambda: model.impute(frame), lambda: model.marginal(["y"])):
        with pytest.raises(MixpipeError, match="no model of its predictors"):
            attempt()
    assert not hasattr(model, "means_")
    for settings, cause in [
        ({"noise": True}, "noise is flat"),
        ({"algorithm": "vbem"}, "conjugate prior"),
        ({"covariates": ["y"]}, "is the response"),
    ]:
        with pytest.raises(MixpipeError, match=cause):
            fitted("gaussian", **settings)
    mixed = Mixed(groups={"regression": ["y", "x"]}, options={"regression": {"formula": "y ~ x"}})
    with pytest.raises(MixpipeError, match="Use it alone"):
        Mixture(2, family=mixed).fit(frame)
    with pytest.raises(MixpipeError, match=r"column 'y' holds .* whole numbers"):
        fitted("poisson", 2, frame)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_narrow_line_is_found_and_a_line_through_a_few_rows_is_not():
    rng = np.random.default_rng(0)
    x, noise, rank = rng.normal(size=150), rng.normal(size=150), np.arange(150)
    for n_narrow, size in [(45, 2), (6, 1)]:
        y = np.where(rank < n_narrow, 0.5 * x + 0.002 * noise, x + noise)
        model = Mixture(family=Regression("x1 ~ x0"), max_components=2).fit(np.c_[x, y])
        assert model.n_components_ == size


@pytest.mark.slow
@each_response
def test_the_number_of_regressions_is_found(response):
    assert fitted(response, "auto").n_components_ == 2


@pytest.mark.slow
@pytest.mark.parametrize("response", ["gaussian", "negative_binomial"])
@pytest.mark.filterwarnings("ignore:Left out of the fit")
def test_memory_streaming_and_dask_agree(response, tmp_path):
    distributed = pytest.importorskip("distributed")
    dd = pytest.importorskip("dask.dataframe")
    frame = regressed(response, 12_000)[1]
    frame.loc[::50, "x"] = np.nan
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    streamed = Table(str(path), max_memory="100KB", scratch=str(tmp_path)).load()
    assert not isinstance(streamed.rows, np.ndarray)
    usual = fitted(response, 2, frame, covariates=["t"])
    others = [fitted(response, 2, streamed, covariates=["t"], backend=CPU(1, 777))]
    local = {"processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(n_workers=1, **local):
        parts = dd.from_pandas(frame, npartitions=3)
        others.append(fitted(response, 2, parts, covariates=["t"], backend=Dask()))
        lazy = others[-1].predict_response(parts).compute()
        assert (others[-1].predict(parts).compute() == usual.predict(frame)).all()
    np.testing.assert_allclose(lazy, usual.predict_response(frame), atol=1e-6)
    for other in others:
        np.testing.assert_allclose(other.coefficients_, usual.coefficients_, atol=1e-7)
        assert other.log_likelihood_ == pytest.approx(usual.log_likelihood_, abs=1e-6)


@pytest.mark.slow
def test_the_command_line(tmp_path, capsys):
    frame = regressed("binomial")[1].rename(columns={"x": "dose, mg"}).assign(remark="none")
    frame.loc[0, "y"] = np.nan
    frame.to_csv(path := tmp_path / "rows.csv", index=False)
    formula, run = "cbind(y, no) ~ poly(`dose, mg`, 2) + C(g) + offset(log(t))", tmp_path / "run"
    words = ["dataset=table", f"dataset.path={path}", "family=regression", "n_components=2"]
    words += [f"family.formula={formula}", "family.response=binomial", f"hydra.run.dir={run}"]
    assert not main([*words, "viz=curves"])
    assert "g[b]" in capsys.readouterr().out
    assert (run / "figures/curves.png").exists()
    assert "g[b]" in (run / "report.html").read_text()
    assert json.loads((run / "summary.json").read_text())["n_rows"] == 399
    frame.drop(columns="remark").to_csv(path := tmp_path / "new.csv", index=False)
    assert not main(["predict", str(run), str(path), "-o", str(tmp_path / "out.csv")])
    found = pd.read_csv(tmp_path / "out.csv")["component"]
    np.testing.assert_array_equal(found, Mixture.load(run).predict(frame))


@pytest.mark.skipif("MIXPIPE_TEST_DATA" not in os.environ, reason="needs the reference tables")
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("file", "family", "log_likelihood"),
    [  # By mixtools 2.0.0 from a chosen start, and by flexmix 2.3-18.
        ("tone", Regression("tuned ~ stretchratio"), 145.41684816),
        (
            "bioChemists",
            Regression("art ~ fem + mar + kid5 + phd + ment", "poisson"),
            -1561.0708721,
        ),
    ],
)
def test_published_fits(file, family, log_likelihood, seed):
    frame = pd.read_csv(Path(os.environ["MIXPIPE_TEST_DATA"], "studies", f"{file}.csv"))
    model = Mixture(2, family=family, random_state=seed).fit(frame)
    assert model.log_likelihood_ == pytest.approx(log_likelihood, abs=1e-4)


def test_standard_errors_of_one_line_are_those_of_least_squares():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(5, 2, 200)})
    frame["y"] = 1 + 2 * frame.x + rng.normal(size=200)
    model = Mixture(1, family=Regression("y ~ x")).fit(frame)
    design = np.column_stack([np.ones(200), frame.x])
    expected = np.sqrt(model.variances_[0] * np.linalg.inv(design.T @ design).diagonal())
    table = pd.DataFrame(model.estimates_).query("parameter == 'coefficients'")
    np.testing.assert_allclose(table["se"], expected, rtol=1e-3)
    assert not len(model.residuals_["residual"])


def test_the_likelihood_ratio_test_is_refused():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["x", "y"])
    with pytest.raises(MixpipeError, match="lrt cannot simulate a regression"):
        Mixture(family=Regression("y ~ x"), lrt=19).fit(frame)
