import copy
import pickle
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

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.families import Bernoulli, Gaussian


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([Mixture(), Mixture(2, family=Gaussian("diag"), algorithm=VBEM())])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_each_sample_is_new_and_a_new_fit_repeats_the_sequence():
    rows = blobs()[0]
    model = Mixture(2).fit(rows)
    first, copy, second = model.sample(100)[0], pickle.dumps(model), model.sample(100)[0]
    assert not np.isin(first, second).any()
    assert_array_equal(pickle.loads(copy).sample(100)[0], second)
    assert_array_equal(model.fit(rows).sample(100)[0], first)
    assert_array_equal(*(model.sample(100, random_state=5)[0] for _ in range(2)))
    assert_array_equal(model.sample(100)[0], second)


@pytest.mark.slow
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
    start = settings.get("init", "auto")  # Which is not saved.
    assert_array_equal(loaded.set_params(init=start).fit(frame).history_, model.history_)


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


@pytest.mark.slow
def test_family_options_can_be_searched_over():
    search = GridSearchCV(
        Mixture(3, family=Gaussian()), {"family__covariance": ["spherical", "full"]}
    )
    assert search.fit(blobs(900)[0]).best_params_ == {"family__covariance": "full"}


def test_refitting_forgets_the_last_family():
    model = Mixture(2).fit(blobs()[0]).fit(coins()[0])
    assert model.probabilities_.shape == (2, 12)
    assert np.array_equal(model.means_, model.probabilities_)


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


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    "settings", [{}, {"algorithm": "vbem"}, {"algorithm": Gibbs(draws=50)}, {"bootstrap": 10}]
)
def test_an_assigned_parameter_takes_effect_and_the_old_outcome_goes(settings, tmp_path):
    rows = blobs()[0]
    model = Mixture(**settings, max_components=4).fit(rows)
    means, weights = model.means_ + 1, np.full(model.n_components_, 1 / model.n_components_)
    model.means_, model.weights_ = means, weights.tolist()
    expected = gaussian_log_density(rows, weights, means, model.covariances_)
    means += 1  # The model has its own copy.
    model.save(tmp_path / "model.h5")
    for each in (model, Mixture.load(tmp_path / "model.h5")):
        assert_allclose(each.score_samples(rows), expected)
        assert np.isnan(each.log_likelihood_)
        assert each.posterior_ is each.draws_ is each.selection_ is None
        assert (each.converged_, each.n_iter_, len(each.history_)) == (False, 0, 0)
        assert "max_iter" not in each._repr_html_()
        with pytest.raises(MixpipeError, match=r"set by hand|all rows at once"):
            each.partial_fit(rows)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("means_", np.zeros((3, 5)), r"shape \(3, 5\), but \(3, 3\)"),
        ("means_", np.nan, "finite"),
        ("covariances_", -1, "positive definite"),
        ("weights_", [0.2, 0.3, 0.5], "held by family.fixed"),
        ("n_features_in_", 5, "cannot be set"),
        ("feature_names_in_", ["a", "b", "c"], "cannot be set"),
        ("n_components_", 2, "cannot be set"),
        ("family_", Bernoulli(), "cannot be set"),
        ("precisions_cholesky_", np.eye(3), "cannot be set"),
    ],
)
def test_an_assignment_that_cannot_take_effect_raises(name, value, message):
    rows = blobs()[0]
    model = Mixture(3, family=Gaussian(fixed={"weights": [0.5, 0.25, 0.25]})).fit(rows)
    before = model.score(rows)
    with pytest.raises((MixpipeError, AttributeError), match=message):
        setattr(model, name, value)
    assert model.score(rows) == before


def test_an_unfitted_model_takes_no_parameters_but_a_subclass_keeps_its_own_attributes():
    class Labelled(Mixture):
        def fit(self, X):
            self.labels_ = super().fit(X).predict(X)
            return self

    with pytest.raises(AttributeError, match="init="):
        Mixture(2).means_ = [[0], [1]]
    assert len(Labelled(2).fit(blobs()[0]).fit(blobs(90)[0]).labels_) == 90


@pytest.mark.parametrize(
    "passed", [lambda same: same, copy.copy, copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))]
)
def test_results_cannot_be_edited_in_place(passed):
    frame = pd.DataFrame(blobs()[0]).add_prefix("c")
    model = passed(Mixture(bootstrap=5, max_components=4).fit(frame))
    tables = model.draws_, model.selection_, model.posterior_
    arrays = [model.means_, model.weights_, model.history_, model.feature_names_in_]
    for values in arrays + [values for table in tables for values in table.values()]:
        with pytest.raises(ValueError, match="read-only"):
            values[0] = values[-1]
    for table in tables:
        with pytest.raises(TypeError, match="read-only"):
            table["mean"] = 0


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize("fault", ["cell", "width", "interrupt"])
def test_a_failed_refit_leaves_the_old_model_whole(method, named, fault, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows = pd.DataFrame(blobs()[0]).add_prefix("c") if named else blobs()[0]
    model = Mixture(3).fit(rows)
    before, scores = vars(model).copy(), model.score_samples(rows)
    other = rows + 1 if (method, fault) == ("partial_fit", "interrupt") else blobs(size=5)[0]
    if fault == "interrupt":
        monkeypatch.setattr(EM, "update", interrupt)
    else:
        other = (other if fault == "width" else rows) * np.inf
    with pytest.raises((ValueError, KeyboardInterrupt)):
        getattr(model, method)(other)
    assert vars(model).keys() == before.keys()
    assert all(getattr(model, name) is value for name, value in before.items())
    assert_array_equal(model.score_samples(rows), scores)


@pytest.mark.parametrize("shape", [(4, 2), (4, 5), (20_000, 5)])
def test_a_model_gives_no_kernel_the_wrong_width(shape):
    model = Mixture(2).fit(blobs()[0])._fit.model
    for method in (model.log_density, model.impute, lambda rows: model.log_likelihood(Data(rows))):
        with pytest.raises(MixpipeError, match=f"have {shape[1]} columns, not 3"):
            method(np.zeros(shape))


def test_an_empty_row_counts_for_nothing_in_a_score_or_an_update():
    rows = blobs()[0]
    padded, model = np.vstack([rows, np.full((100, 3), np.nan)]), Mixture(3).fit(rows)
    for method in (model.score, model.bic, model.aic):
        assert method(padded) == pytest.approx(method(rows))
    expected = copy.deepcopy(model).partial_fit(rows + 1).covariances_
    assert_allclose(model.partial_fit(padded + 1).covariances_, expected)
