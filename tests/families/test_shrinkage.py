"""Shrunk fits against their penalised likelihood, written out and maximised by SciPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from support import (
    COVARIANCES,
    assert_never_falls,
    blobs,
    coins,
    gaussian_log_density,
    matrices,
    textbook,
    with_missing,
)

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Auto, Bernoulli, Categorical, Gaussian, Mixed, StudentT
from mixpipe.families.normal.structures import CODES

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
amounts = st.sampled_from([0.01, 0.3, 0.9, 1, "auto"])


def converged(family, rows, labels):
    return Mixture(family=family, algorithm=EM(tol=1e-13), init=labels, search=False).fit(rows)


def maximised(objective, start, bounds):
    """The bounds are those of the last few numbers."""
    bounds = [(None, None)] * (len(start) - len(bounds)) + bounds
    options = {"ftol": 1e-15, "gtol": 1e-7, "maxcor": 40}
    return minimize(lambda x: -objective(x), start, bounds=bounds, options=options).x


def log_bounds(amount, n_rows, least, most):
    """Those of the number of imaginary rows."""
    return np.log([least, most] if amount == "auto" else [n_rows * amount / (1 - amount)] * 2)


def cost(imaginary, divergence, n_free, n_rows, spent=0):
    return imaginary * divergence + n_free / 2 * np.log1p(n_rows / (imaginary - spent))


def structured(numbers, covariance):
    """Four 2 x 2 matrices: the components', then what they share, then a diagonal one."""
    roots = np.zeros((4, 2, 2))
    roots[:, [0, 1], [0, 1]] = np.exp(numbers[:, [0, 0 if covariance == "spherical" else 1]])
    roots[:3, 1, 0] = numbers[:3, 2] * (covariance in ("full", "tied"))
    return (roots @ roots.mT)[[0, 0 if covariance == "tied" else 1, 2, 3]]


@pytest.mark.parametrize("amount", [0.3, "auto"])
@pytest.mark.parametrize("covariance", COVARIANCES)
def test_gaussians_maximise_the_penalised_likelihood(covariance, amount):
    rows, labels = blobs(80, size=2, n_components=2, seed=1)
    rows = rows @ [[1, 0.5], [0, 1]] * (1 + labels[:, None])
    model = converged(Gaussian(covariance, shrinkage=amount), rows := rows.round(1), labels)
    rounding, has_pairs = model.family_.facts["step"] ** 2 / 12, covariance in ("full", "tied")
    n_free = {"full": 3, "tied": 0, "diag": 2, "spherical": 1}[covariance]
    spent = has_pairs and amount == "auto"  # Half the columns.

    def unpacked(x):
        return (
            softmax([x[0], 0]),
            x[1:5].reshape(2, 2),
            structured(x[5:17].reshape(4, 3), covariance),
        )

    def objective(x):
        weights, means, (*own, pooled, diagonal) = unpacked(x)
        precisions, volumes = np.linalg.inv(own), np.linalg.slogdet(own)[1]
        offsets = rows[:, None] - means
        squares = np.einsum("nki,kij,nkj->nk", offsets, precisions, offsets)
        squares += np.einsum("kii,i->k", precisions, rounding)
        total = logsumexp(np.log(weights / (2 * np.pi)) - (volumes + squares) / 2, axis=1).sum()

        def divergence(target):
            traces = np.einsum("kij,ji->k", precisions, target)
            return (traces - 2 + volumes - np.linalg.slogdet(target)[1]).sum() / 2

        total -= cost(np.exp(x[17]), divergence(pooled), n_free, 40, spent) if n_free else 0
        return total - has_pairs * cost(np.exp(x[18]), divergence(diagonal) / 2, 1, 80, spent)

    bounds = [log_bounds(amount, 40, 4 if has_pairs else 3, 4000)]
    bounds.append(log_bounds(amount, 80, 2 * 80 / 78, 820))
    centres = [rows[labels == k].mean(axis=0) for k in range(2)]
    best = maximised(objective, np.r_[0, *centres, np.zeros(12), 2, 2], bounds)
    weights, means, covariances = unpacked(best)
    assert model.history_[-1] == pytest.approx(objective(best), abs=1e-6)
    assert_allclose(model.weights_, weights, atol=1e-4)
    assert_allclose(model.means_, means, atol=1e-3)
    assert_allclose(matrices(model.covariances_), covariances[:2], atol=1e-3)
    assert model.log_likelihood_ == pytest.approx(
        gaussian_log_density(rows, model.weights_, model.means_, model.covariances_).sum()
    )


@pytest.mark.parametrize("amount", [0.1, "auto"])
@pytest.mark.parametrize(("cls", "n_levels"), [(Bernoulli, 2), (Categorical, 3)])
def test_levels_maximise_the_penalised_likelihood(cls, n_levels, amount):
    labels = np.arange(120) % 2
    chances = np.array([[0.1, 0.15, 0.2, 0.5], [0.9, 0.8, 0.85, 0.5]])
    rows = np.random.default_rng(0).binomial(n_levels - 1, chances[labels])
    model = converged(cls(shrinkage=amount), rows, labels)
    cells = rows[:, :, None] == np.arange(n_levels)
    overall = (cells.sum(axis=0) + 0.01) / (120 + 0.01 * n_levels)

    def probabilities(x):
        return softmax(x[1:-4].reshape(2, 4, n_levels), axis=2)

    def objective(x):
        logs = np.log(probabilities(x))
        scores = np.log(softmax([x[0], 0])) + np.einsum("ndl,kdl->nk", cells, logs)
        divergences = (overall * (np.log(overall) - logs)).sum(axis=(0, 2))
        penalties = cost(np.exp(x[-4:]), divergences, n_levels - 1, 60)
        return logsumexp(scores, axis=1).sum() - penalties.sum()

    start = np.log([cells[labels == k].mean(axis=0) + 0.01 for k in range(2)])
    best = maximised(
        objective, np.r_[0, start.ravel(), [0] * 4], [log_bounds(amount, 60, 1, 6000)] * 4
    )
    assert model.history_[-1] == pytest.approx(objective(best), abs=1e-5)
    expected = probabilities(best)
    assert_allclose(
        model.probabilities_, expected[:, :, 1] if cls is Bernoulli else expected, atol=1e-3
    )


def test_a_shrinkage_of_1_leaves_one_diagonal_covariance():
    rows, labels = blobs(spacing=20)
    model = converged(Gaussian(shrinkage=1), rows, labels)
    expected = converged(Gaussian("EEI"), rows, labels)
    assert_allclose(model.covariances_, matrices(expected.covariances_), atol=1e-3)


@settings(max_examples=60)
@given(
    st.integers(0, 9999),
    st.sampled_from([Gaussian, StudentT]),
    st.sampled_from([*COVARIANCES, "factor"]) | st.sampled_from(CODES),
    amounts,
    st.sampled_from([(12, 8), (40, 1), (40, 3), (150, 5)]),
    st.sampled_from([0, 1, 9]),
    st.sampled_from([0, 0.2]),
)
def test_the_objective_of_numbers_never_falls(seed, cls, code, amount, shape, decimals, missing):
    rows = with_missing(blobs(*shape, seed=seed)[0].round(decimals), missing, seed)
    family = cls(code, shrinkage=amount, n_factors=1 if code == "factor" else None)
    model = textbook(3, 15, family=family, init="random", random_state=seed)
    assert_never_falls(model.fit(rows).history_)


@given(st.integers(0, 9999), st.sampled_from([Bernoulli, Categorical]), amounts)
def test_the_objective_of_levels_never_falls(seed, cls, amount):
    rows = coins(60, seed=seed)[0] + (cls is Categorical) * coins(60, seed=seed + 1)[0]
    model = textbook(3, 15, family=cls(shrinkage=amount), init="random", random_state=seed)
    assert_never_falls(model.fit(with_missing(rows, seed=seed)).history_)


@pytest.mark.parametrize("algorithm", ["vbem", "gibbs"])
@pytest.mark.parametrize(
    "family",
    [
        Auto(shrinkage=0.3),
        Gaussian(shrinkage="auto"),
        Bernoulli(shrinkage=0.3),
        Mixed(options={"bernoulli": {"shrinkage": 1}}),
    ],
    ids=lambda family: type(family).__name__,
)
def test_a_bayesian_algorithm_refuses_a_shrinkage(family, algorithm):
    with pytest.raises(MixpipeError, match="shrinkage is for EM"):
        Mixture(2, family=family, algorithm=algorithm).fit(coins()[0])
