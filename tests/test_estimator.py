import subprocess
import sys

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import COVARIANCES, blobs, coins, gaussian_log_density, matrices

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.families import Bernoulli, Gaussian


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([Mixture(), Mixture(2, family=Gaussian("diag"), algorithm=VBEM())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_scores_and_samples_follow_the_reported_parameters(algorithm, covariance):
    rows, _ = blobs()
    model = Mixture(3, family=Gaussian(covariance), algorithm=algorithm).fit(rows)
    expected = gaussian_log_density(rows, model.weights_, model.means_, model.covariances_)
    assert_allclose(model.score_samples(rows), expected)
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    drawn, labels = model.sample(60_000)
    assert drawn.shape == (60_000, 3)
    assert (np.diff(labels) < 0).any()
    assert_allclose(np.bincount(labels) / 60_000, model.weights_, atol=0.01)
    assert_allclose(drawn[labels == 1].mean(axis=0), model.means_[1], atol=0.05)
    assert_allclose(np.cov(drawn[labels == 1].T), matrices(model.covariances_)[1], atol=0.15)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (blobs, {"family": Gaussian("diag", fixed={"weights": np.array([0.5, 0.25, 0.25])})}),
        (blobs, {"algorithm": VBEM(weights="stick_breaking"), "init": blobs()[1]}),
        (coins, {"family": Bernoulli(a0=2), "algorithm": "vbem"}),
    ],
)
def test_save_and_load(tmp_path, make, settings):
    frame = pd.DataFrame(make()[0]).add_prefix("größe ${")
    model = Mixture(3, **settings).fit(frame)
    model.save(tmp_path / "model.h5")
    loaded = Mixture.load(tmp_path / "model.h5")
    assert_array_equal(loaded.predict_proba(frame), model.predict_proba(frame))
    for name in (
        "history_",
        "weights_",
        "n_iter_",
        "converged_",
        "n_parameters_",
        "feature_names_in_",
    ):
        assert_array_equal(getattr(loaded, name), getattr(model, name))
    assert_array_equal(loaded.fit(frame).history_, model.history_)


def test_files_that_cannot_be_loaded_say_why(tmp_path):
    path = tmp_path / "model.h5"
    with pytest.raises(MixpipeError, match="does not exist"):
        Mixture.load(path)
    Mixture(2).fit(blobs()[0]).save(path)
    with h5py.File(path, "a") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(MixpipeError, match="upgrade mixpipe"):
        Mixture.load(path)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(MixpipeError, match="damaged"):
        Mixture.load(path)


def test_family_options_can_be_searched_over():
    search = GridSearchCV(
        Mixture(3, family=Gaussian()), {"family__covariance": ["spherical", "full"]}
    )
    assert search.fit(blobs(900)[0]).best_params_ == {"family__covariance": "full"}


def test_refitting_forgets_the_last_family():
    model = Mixture(2).fit(blobs()[0]).fit(coins()[0])
    assert model.probabilities_.shape == (2, 12)
    assert not hasattr(model, "means_")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_components": 0}, "n_components=0"),
        ({"n_components": 2.5}, "n_components=2.5"),
        ({"n_components": 301}, "more than the rows"),
        ({"family": "gausian"}, "Did you mean 'gaussian'"),
        ({"family": Gaussian}, "name or an instance"),
        ({"family": "bernoulli"}, "Row 1, column 'x0' .* only 0 and 1"),
        ({"family": Gaussian("ful")}, "Did you mean 'full'"),
        ({"family": Gaussian(fixed={"mean": 0})}, "Did you mean 'means'"),
        ({"family": Gaussian(fixed={"covariances": -1})}, "positive definite"),
        ({"family": Gaussian(fixed={"weights": [1, 1, 1]})}, "sum to 1"),
        ({"family": Gaussian(nu0=1), "algorithm": "vbem"}, "must exceed 2"),
        ({"algorithm": EM(tol=-1)}, "algorithm.tol=-1"),
        ({"init": "best"}, "Unknown init"),
        ({"init": [0, 1]}, "one label for each"),
        ({"init": {"means": np.zeros((2, 3))}}, r"shape \(2, 3\), but \(3, 3\)"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(**{"n_components": 3} | settings).fit(blobs()[0])


def test_fitting_writes_nothing_and_imports_neither_hydra_nor_matplotlib(tmp_path):
    code = (
        "import sys, numpy; from mixpipe import Mixture;"
        "Mixture().fit(numpy.random.default_rng(0).normal(size=(50, 2)));"
        "assert not {'hydra', 'matplotlib', 'h5py'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_columns_with_numbers_for_names_must_keep_their_order():
    frame = pd.DataFrame(blobs()[0], columns=[3, 1, 2])
    with pytest.raises(ValueError, match="fit's order"):
        Mixture(2).fit(frame).score(frame[[1, 2, 3]])
