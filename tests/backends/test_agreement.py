"""Every family under every algorithm gives the CPU's result, wherever the rows are."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, coins, counts, with_missing

from examples.exponential import Exponential
from mixpipe import Data, Mixture
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.backends import CPU, GPU, Dask
from mixpipe.datasets.table.stored import FileArray, Stored
from mixpipe.families import Auto, Bernoulli, Categorical, Gaussian, Mixed, Poisson, StudentT

pytestmark = pytest.mark.slow

N_ROWS = 600
REALS, LABELS = blobs(N_ROWS, spacing=5.0)
COUNTS = counts(N_ROWS, size=6)[0]
FLAWED = with_missing(np.c_[np.exp(REALS[:, 0] / 3), REALS[:, 1:]], 0.05)
FLAWED[::9, 1], FLAWED[5, 2] = -999, 790
FAMILIES = {
    "gaussian": (Gaussian(), REALS),
    "tied": (Gaussian("tied"), REALS),
    "VEV": (Gaussian("VEV"), REALS),
    "far apart": (Gaussian("diag"), REALS + 1e5 * LABELS[:, None]),
    "missing cells": (Gaussian(), with_missing(REALS, 0.1)),
    "student_t": (StudentT(), REALS),
    "factor": (Gaussian("factor", n_factors=2), blobs(N_ROWS, size=6, spacing=5.0)[0]),
    "bernoulli": (Bernoulli(), with_missing(coins(N_ROWS, 20)[0], 0.1)),
    "categorical": (Categorical(), np.minimum(COUNTS // 4, 3)),
    "poisson": (Poisson(), COUNTS),
    "mixed": (Mixed({"poisson": [3]}), np.c_[REALS, COUNTS[:, 0], coins(N_ROWS, 3)[0]]),
    "default": (Auto("full"), np.c_[FLAWED, np.minimum(COUNTS[:, :2] // 4, 3)]),
    "plugin": (Exponential(), np.random.default_rng(0).exponential(30.0**LABELS, (4, N_ROWS)).T),
}
TEXTBOOK = {"max_iter": 6, "tol": 0, "accelerate": False}
ALGORITHMS = {
    "em": EM(**TEXTBOOK),
    "vbem": VBEM(**TEXTBOOK),
    "mini-batch": EM(max_iter=2, tol=0, batch_size=100),
    "gibbs": Gibbs(chains=4, draws=10, burn_in=2),
}
PAIRS = [
    (family, name)
    for family in FAMILIES
    for name, algorithm in ALGORITHMS.items()
    if not (algorithm.bayesian and family in ("VEV", "student_t", "factor", "default"))
    # A backend sees the same passes under these as under EM.
    and not (name in ("vbem", "mini-batch") and family in ("tied", "VEV", "far apart", "plugin"))
]
# Missing cells are drawn block by block, so these chains agree only in distribution.
DRAWN_BY_BLOCK = ("missing cells", "gibbs")


def fitted(family, algorithm, data, backend):
    settings = {"family": FAMILIES[family][0], "algorithm": ALGORITHMS[algorithm]}
    if (family, algorithm) == DRAWN_BY_BLOCK:
        settings["algorithm"] = Gibbs(chains=4, draws=40, burn_in=10)
    return Mixture(3, **settings, init=LABELS, search=False, backend=backend).fit(data)


def in_memory(family):
    weights = np.arange(N_ROWS) // 3 % 3.0 if family in ("tied", "poisson") else None
    return Data(FAMILIES[family][1], weights=weights)


@cache
def on_the_cpu(family, algorithm):
    return fitted(family, algorithm, in_memory(family), CPU())


@pytest.fixture(params=["file", "dask", "gpu"])
def elsewhere(request, tmp_path):
    """A backend, and what puts the data where it is to be fitted from."""

    def written(name, values):
        values.tofile(tmp_path / name)
        return FileArray(tmp_path / name, values.dtype, values.shape)

    def stored(data):
        weights = None if data.weights is None else written("weights", data.weights)
        return replace(data, rows=Stored(written("rows", data.rows), weights), weights=None)

    if request.param == "file":
        return CPU(block_rows=128), stored
    if request.param == "dask":
        return Dask(request.getfixturevalue("cluster").address, workers=2), lambda data: data
    torch = pytest.importorskip("torch")
    return GPU(device="cuda" if torch.cuda.is_available() else "cpu"), lambda data: data


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(("family", "algorithm"), PAIRS)
def test_each_backend_gives_the_result_of_the_cpu(family, algorithm, elsewhere):
    backend, put = elsewhere
    expected = on_the_cpu(family, algorithm)
    data = put(in_memory(family))
    actual = fitted(family, algorithm, data, backend)
    if (family, algorithm) == DRAWN_BY_BLOCK:
        ours, theirs = actual.posterior_, expected.posterior_
        error = np.hypot(*(each["sd"] / np.sqrt(each["ess_bulk"]) for each in (ours, theirs)))
        assert_array_equal(ours["parameter"], theirs["parameter"])
        assert not (np.abs(ours["mean"] - theirs["mean"]) > 5 * error).any()
        assert np.median(ours["sd"] / theirs["sd"].clip(1e-300)) == pytest.approx(1, abs=0.15)
        return
    assert_allclose(actual.history_, expected.history_, rtol=1e-9)
    for name, values in expected._fit.model.parameters.items():
        assert_allclose(getattr(actual, f"{name}_"), values, rtol=1e-9, atol=1e-13)
    with backend.hosting(data) as hosted:
        assert_allclose(actual.score_samples(hosted), expected.score_samples(data), rtol=1e-9)
        assert_allclose(actual.predict_proba(hosted), expected.predict_proba(data), atol=1e-9)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_so_do_known_classes_covariates_and_noise(elsewhere):
    backend, put = elsewhere
    codes = np.where(np.arange(N_ROWS) < 30, LABELS, np.nan)
    data = Data(np.c_[REALS, COUNTS[:, 0], codes], known=np.arange(3))
    settings = {"algorithm": ALGORITHMS["em"], "search": False, "covariates": [3], "noise": True}
    actual = Mixture(3, backend=backend, **settings).fit(put(data))
    assert_allclose(actual.history_, Mixture(3, **settings).fit(data).history_, rtol=1e-9)


@pytest.fixture(scope="module")
def searched():
    data = Data(blobs(120_000, 2)[0])
    return data, Mixture(max_components=4).fit(data)


def test_so_does_a_search_with_defaults(elsewhere, searched):
    (backend, put), (data, expected) = elsewhere, searched
    backend = backend if backend.remote else CPU()  # So many rows fill several blocks anyway.
    actual = Mixture(max_components=4, backend=backend).fit(put(data))
    assert actual.n_components_ == expected.n_components_ == 3
    assert actual.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-9)


def test_the_bootstrap_is_as_wide_as_theory_says(elsewhere):
    backend, put = elsewhere
    rows = np.random.default_rng(0).normal(size=(N_ROWS, 40))
    model = Mixture(1, family=Gaussian("diag"), bootstrap=7, backend=backend)
    spread = model.fit(put(Data(rows))).draws_["means"].var(axis=1, ddof=1).mean() ** 0.5
    assert spread == pytest.approx(N_ROWS**-0.5, rel=0.2)


def test_a_tensor_is_fitted_and_scored_like_an_array():
    torch = pytest.importorskip("torch")
    device, weights = "cuda" if torch.cuda.is_available() else "cpu", np.arange(N_ROWS) % 4
    rows, own = (torch.tensor(values, device=device) for values in (REALS, weights))
    model = Mixture(3, backend=GPU(device=device)).fit(rows.requires_grad_(), sample_weight=own)
    expected = Mixture(3).fit(REALS, sample_weight=weights)
    assert model.bic(rows, own) == pytest.approx(expected.bic(REALS, weights), rel=1e-9)
    assert_allclose(model.predict_proba(rows), expected.predict_proba(REALS), atol=1e-6)
