import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.mixture import GaussianMixture
from support import (
    COVARIANCES,
    assert_never_falls,
    blobs,
    coins,
    gaussian_log_density,
    matrices,
    textbook,
)

from mixpipe import Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.families import Bernoulli, Gaussian


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize(("n_rows", "size"), [(300, 1), (300, 3), (30_000, 5), (1500, 110)])
def test_matches_scikit_learn_from_the_same_start(covariance, n_rows, size):
    rows, labels = blobs(n_rows, size, spacing=2 / size**0.5)
    means = np.stack([rows[labels == k][:20].mean(axis=0) for k in range(3)])
    weights, unit = [0.2, 0.3, 0.5], np.eye(size)
    precisions = {
        "full": [unit] * 3,
        "tied": unit,
        "diag": np.ones((3, size)),
        "spherical": np.ones(3),
    }
    theirs = GaussianMixture(
        3,
        covariance_type=covariance,
        reg_covar=0,
        tol=0,
        max_iter=12,
        weights_init=weights,
        means_init=means,
        precisions_init=precisions[covariance],
    ).fit(rows)
    start = {"weights": weights, "means": means, "covariances": 1.0}
    ours = textbook(3, 12, family=Gaussian(covariance), init=start).fit(rows)
    assert ours.n_iter_ == 12
    assert ours.log_likelihood_ == pytest.approx(theirs.score(rows) * n_rows, rel=1e-8)
    assert ours.bic(rows) == pytest.approx(theirs.bic(rows), rel=1e-8)
    assert_allclose(ours.means_, theirs.means_, atol=1e-7)


def test_bernoulli_matches_the_textbook_loop():
    rows, _ = coins()
    weights = np.full(3, 1 / 3)
    probabilities = np.random.default_rng(1).uniform(0.25, 0.75, (3, 12))
    ours = textbook(3, 4, family="bernoulli", init={"probabilities": probabilities}).fit(rows)
    for objective in ours.history_:
        each = np.where(rows[:, None], probabilities, 1 - probabilities).prod(axis=2)
        scores = np.log(weights * each)
        assert objective == pytest.approx(logsumexp(scores, axis=1).sum(), rel=1e-9)
        shares = softmax(scores, axis=1)
        weights, probabilities = shares.mean(axis=0), shares.T @ rows / shares.sum(axis=0)[:, None]


def test_first_objective_is_the_density_at_the_given_start():
    rows, _ = blobs(size=2)
    covariances = [[[2, 1.2], [1.2, 1]], [[1, -0.9], [-0.9, 3]]]
    start = {"weights": [0.3, 0.7], "means": [[0, 1], [2, -1]], "covariances": covariances}
    model = textbook(2, 1, init=start).fit(rows)
    assert model.history_[0] == pytest.approx(gaussian_log_density(rows, **start).sum(), rel=1e-12)


@given(
    st.integers(0, 999),
    st.sampled_from([*COVARIANCES, "binary"]),
    st.sampled_from(["kmeans", "random", "uniform"]),
    st.integers(1, 5),
)
def test_log_likelihood_never_falls(seed, kind, init, n_components):
    rows = (coins if kind == "binary" else blobs)(seed=seed)[0]
    family = Bernoulli() if kind == "binary" else Gaussian(kind)
    model = textbook(n_components, 30, family=family, init=init, random_state=seed).fit(rows)
    assert_never_falls(model.history_)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(rows).sum())


@pytest.mark.parametrize("algorithm", [EM, VBEM])
@pytest.mark.parametrize("covariance", COVARIANCES)
@pytest.mark.parametrize("name", ["weights", "means", "covariances"])
def test_fixed_parameters_stay_exact_and_cost_nothing(algorithm, covariance, name):
    rows, labels = blobs()
    value = {"weights": [0.2, 0.3, 0.5], "means": rows[:3], "covariances": 1.7}[name]
    held = textbook(3, 20, algorithm, family=Gaussian(covariance, fixed={name: value}), init=labels)
    free = textbook(3, 20, algorithm, family=Gaussian(covariance), init=labels).fit(rows)
    held.fit(rows)
    assert_never_falls(held.history_)
    if name == "covariances":
        assert_array_equal(matrices(held.covariances_), [1.7 * np.eye(3)] * 3)
    else:
        assert_array_equal(getattr(held, f"{name}_"), value)
    saved = {"weights": 2, "means": 9, "covariances": free.n_parameters_ - 11}[name]
    assert held.n_parameters_ == free.n_parameters_ - saved


def test_covariance_about_a_fixed_mean():
    rows, _ = blobs()
    model = Mixture(1, family=Gaussian(fixed={"means": 0})).fit(rows)
    assert_allclose(model.covariances_[0], rows.T @ rows / len(rows))


@pytest.mark.parametrize("seed", range(3))
def test_leaps_get_further_than_five_times_as_many_textbook_passes(seed):
    rows, _ = blobs(3000, 1, seed=seed, spacing=1.0)
    quick = Mixture(3, family="gaussian", search=False).fit(rows)
    slow = textbook(3, 5 * 2 * quick.n_iter_, family="gaussian").fit(rows)
    assert quick.converged_
    assert quick.log_likelihood_ > slow.log_likelihood_
    assert_never_falls(quick.history_)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
def test_no_probability_is_left_stranded_near_zero(family):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        chances = rng.random((3, 8))[rng.integers(3, size=400)]
        rows = rng.binomial(1 if family == "bernoulli" else 2, chances)
        model = Mixture(5, family=family, search=False).fit(rows)
        start = {"weights": model.weights_, "probabilities": model.probabilities_}
        further = textbook(model.n_components_, 1000, family=family, init=start).fit(rows)
        assert further.log_likelihood_ - model.log_likelihood_ < 0.01
