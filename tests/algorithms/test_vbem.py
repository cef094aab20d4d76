import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax
from sklearn.mixture import BayesianGaussianMixture
from support import COVARIANCES, assert_never_falls, blobs, chained_evidence, coins, textbook

from mixpipe import Mixture
from mixpipe.algorithms import VBEM
from mixpipe.families import Bernoulli, Gaussian
from mixpipe.mixing.weights import dirichlet, stick_breaking

PRIOR = {"beta0": 0.3, "m0": 0.5, "w0": 0.7, "nu0": 4.5}
WEIGHTS = ["dirichlet", "stick_breaking"]


def joint_normal(rows, beta0, m0):
    """The mean and the covariance, for unit variance, of all cells of the rows together."""
    return np.full(rows.size, m0), np.kron(np.eye(len(rows)) + 1 / beta0, np.eye(rows.shape[1]))


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_elbo_is_the_evidence_with_one_gaussian(covariance, weights):
    rows, _ = blobs(40)
    if covariance == "diag":
        expected = sum(chained_evidence(column[:, None], **PRIOR) for column in rows.T)
    elif covariance == "spherical":
        mean, shape = joint_normal(rows, PRIOR["beta0"], PRIOR["m0"])
        shape /= PRIOR["w0"] * PRIOR["nu0"]
        expected = stats.multivariate_t(mean, shape, PRIOR["nu0"]).logpdf(rows.ravel())
    else:
        expected = chained_evidence(rows, **PRIOR)
    model = Mixture(1, family=Gaussian(covariance, **PRIOR), algorithm=VBEM(weights=weights))
    assert model.fit(rows).history_[-1] == pytest.approx(expected, rel=1e-11)


def test_elbo_is_the_evidence_with_a_known_variance():
    rows, _ = blobs(40)
    mean, shape = joint_normal(rows, PRIOR["beta0"], PRIOR["m0"])
    model = Mixture(1, family=Gaussian(fixed={"covariances": 2}, **PRIOR), algorithm="vbem")
    expected = stats.multivariate_normal(mean, 2 * shape).logpdf(rows.ravel())
    assert model.fit(rows).history_[-1] == pytest.approx(expected, rel=1e-11)


def test_elbo_is_the_evidence_with_one_bernoulli():
    rows, _ = coins(40)
    ones = (0.4 + np.cumsum(rows, axis=0) - rows) / (2.4 + np.arange(40)[:, None])
    model = Mixture(1, family=Bernoulli(a0=0.4, b0=2), algorithm="vbem").fit(rows)
    assert model.history_[-1] == pytest.approx(np.log(np.where(rows, ones, 1 - ones)).sum())


def test_elbo_of_certain_assignments_is_their_joint_evidence():
    rows, labels = blobs(30, spacing=100)
    prior = PRIOR | {"beta0": 1e-4}
    model = Mixture(3, family=Gaussian(**prior), algorithm=VBEM(alpha0=2), init=labels).fit(rows)
    urn = sum(np.log((2 + (labels[:n] == k).sum()) / (6 + n)) for n, k in enumerate(labels))
    expected = urn + sum(chained_evidence(rows[labels == k], **prior) for k in range(3))
    assert model.history_[-1] == pytest.approx(expected, rel=1e-10)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterations_match_scikit_learn():
    rows, labels = blobs(spacing=1)

    class Started(BayesianGaussianMixture):
        def _initialize_parameters(self, X, *_, **__):
            self._initialize(X, np.eye(3)[labels])

    theirs = Started(
        n_components=3,
        max_iter=15,
        tol=0,
        reg_covar=0,
        weight_concentration_prior_type="dirichlet_distribution",
        weight_concentration_prior=2,
        mean_precision_prior=0.3,
        mean_prior=[0.5] * 3,
        covariance_prior=np.eye(3) / 0.7,
        degrees_of_freedom_prior=4.5,
    ).fit(rows)
    ours = textbook(3, 15, VBEM, {"alpha0": 2}, family=Gaussian(**PRIOR), init=labels).fit(rows)
    for name in ("weights_", "means_", "covariances_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8)


@given(
    st.integers(0, 999),
    st.sampled_from([*COVARIANCES, "binary"]),
    st.sampled_from(WEIGHTS),
    st.sampled_from([1e-3, 1, 20]),
    st.integers(1, 7),
)
def test_elbo_never_falls(seed, kind, weights, alpha0, n_components):
    rows = (coins if kind == "binary" else blobs)(seed=seed)[0]
    family = Bernoulli() if kind == "binary" else Gaussian(kind)
    options = {"weights": weights, "alpha0": alpha0}
    model = textbook(
        n_components, 60, VBEM, options, family=family, init="random", random_state=seed
    )
    assert_never_falls(model.fit(rows).history_)


def test_weight_posteriors_match_simulation():
    counts, rng, n_draws = np.array([3.0, 9.0, 1.0]), np.random.default_rng(0), 400_000
    first, second = rng.beta(1 + 9, 0.5 + 4, n_draws), rng.beta(1 + 3, 0.5 + 1, n_draws)
    sticks = np.column_stack([(1 - first) * second, first, (1 - first) * (1 - second)])
    gammas = softmax(np.log(rng.gamma(counts + 0.5, size=(n_draws, 3))), axis=1)
    for posterior, draws in ((stick_breaking, sticks), (dirichlet, gammas)):
        assert_allclose(posterior(counts, 0.5).mean, draws.mean(axis=0), atol=1e-3)
        assert_allclose(posterior(counts, 0.5).mean_log, np.log(draws).mean(axis=0), atol=1e-2)
    ratio = stats.beta(10, 4.5).logpdf(first) + stats.beta(4, 1.5).logpdf(second)
    ratio -= stats.beta(1, 0.5).logpdf(first) + stats.beta(1, 0.5).logpdf(second)
    assert stick_breaking(counts, 0.5).divergence == pytest.approx(ratio.mean(), abs=1e-2)
