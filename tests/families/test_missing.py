import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, stats
from scipy.special import logsumexp, softmax
from sklearn.metrics import adjusted_rand_score
from support import assert_never_falls, blobs, coins, counts, matrices, textbook, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.families import Gaussian, StudentT
from mixpipe.families.normal.structures import CODES


def marginal_scores(rows, weights, means, covariances, degrees_of_freedom=None):
    """N x K log joint densities, each from the observed cells' own SciPy distribution."""
    scores = np.tile(np.log(weights), (len(rows), 1))
    patterns, pattern_of = np.unique(~np.isnan(rows), axis=0, return_inverse=True)
    for p, seen in enumerate(patterns):
        for k, covariance in enumerate(matrices(covariances) if seen.any() else ()):
            shape = means[k, seen], covariance[np.ix_(seen, seen)]
            law = (
                stats.multivariate_normal(*shape)
                if degrees_of_freedom is None
                else stats.multivariate_t(*shape, degrees_of_freedom[k])
            )
            scores[pattern_of == p, k] += law.logpdf(rows[pattern_of == p][:, seen])
    return scores


def parameters(model):
    names = "weights", "means", "covariances", "degrees_of_freedom"
    return {name: getattr(model, f"{name}_") for name in names if hasattr(model, f"{name}_")}


@pytest.mark.parametrize("family", [Gaussian, StudentT])
@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("size", [1, 4, 11])
def test_scores_and_imputations_are_those_of_the_marginals(family, covariance, size):
    rows, labels = blobs(size=size, spacing=1)
    model = textbook(3, 3, family=family(covariance), init=labels).fit(rows)
    holed = with_missing(rows, 0.3)
    scores = marginal_scores(holed, **parameters(model))
    assert_allclose(model.score_samples(holed), logsumexp(scores, axis=1), atol=1e-10)

    expected = holed.copy()
    for row, shares in zip(expected, softmax(scores, axis=1), strict=True):
        seen, gone = ~np.isnan(row), np.isnan(row)
        row[gone] = shares @ [
            mean[gone]
            + matrix[gone][:, seen] @ np.linalg.solve(matrix[seen][:, seen], (row - mean)[seen])
            for mean, matrix in zip(model.means_, matrices(model.covariances_), strict=True)
        ]
    assert_allclose(model.impute(holed), expected, atol=1e-10)


@pytest.mark.parametrize("family", [Gaussian, StudentT])
@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_the_fit_is_a_maximum_of_the_observed_likelihood(family, covariance):
    rng = np.random.default_rng(0)
    rows = with_missing(blobs(size=2, n_components=2)[0] + rng.standard_t(3, (300, 2)))
    model = Mixture(2, family=family(covariance), algorithm=EM(tol=1e-13)).fit(rows)
    fitted = parameters(model)
    for name in fitted.keys() - {"weights"}:

        def moved(change, name=name):
            change = change.reshape(fitted[name].shape)
            change = change + change.mT if change.ndim == 3 else change
            return logsumexp(
                marginal_scores(rows, **fitted | {name: fitted[name] + change}), 1
            ).sum()

        assert_allclose(
            optimize.approx_fprime(np.zeros(fitted[name].size), moved, 1e-7), 0, atol=2e-3
        )


@given(st.integers(0, 999), st.sampled_from(CODES), st.sampled_from([Gaussian, StudentT]))
def test_the_likelihood_never_falls_under_any_structure(seed, code, family):
    rows = with_missing(blobs(seed=seed)[0], seed=seed)
    assert_never_falls(textbook(3, 15, family=family(code), random_state=seed).fit(rows).history_)


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [EM, VBEM])
@pytest.mark.parametrize(
    ("family", "make"),
    [("gaussian", blobs), ("bernoulli", coins), ("poisson", counts), ("categorical", coins)],
)
def test_default_fits_survive_holes(algorithm, family, make):
    rows, labels = make(900, size=12 if make is coins else 6)
    holed = with_missing(rows)
    holed[0] = np.nan
    model = Mixture(family=family, algorithm=algorithm()).fit(holed)
    assert model.n_components_ == 3
    assert adjusted_rand_score(labels, model.predict(holed)) > 0.85
    assert_allclose(model.predict_proba(holed[:1])[0], model.weights_)
    assert_never_falls(textbook(4, 20, algorithm, family=family).fit(holed).history_)
    filled = model.impute(holed)
    assert np.isfinite(filled).all()
    assert_array_equal(filled[~np.isnan(holed)], holed[~np.isnan(holed)])


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_holes_in_clusters_very_far_apart(algorithm):
    rows = np.random.default_rng(0).normal(size=(800, 3)) + np.tile([[0], [1e8]], (400, 1))
    model = Mixture(2, algorithm=algorithm).fit(with_missing(rows, 0.1))
    assert_allclose(model.covariances_, [np.eye(3)] * 2, atol=0.25)


def test_airquality_matches_the_published_fit(shared_data):
    frame = pd.read_csv(shared_data / "airquality.csv").iloc[:, :4]
    model = Mixture(1, family="gaussian").fit(frame)
    assert model.log_likelihood_ == pytest.approx(-2326.6974, abs=1e-4)
    assert_allclose(model.means_[0], [41.8712, 184.8468, 9.9575, 77.8824], atol=1e-4)


def test_a_column_with_no_values_is_named():
    with pytest.raises(MixpipeError, match="Column 'x3' has no values"):
        Mixture().fit(np.column_stack([blobs()[0], np.full(300, np.nan)]))


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_a_group_that_skips_a_column_does_not_collapse_in_it(covariance):
    labels = np.repeat([0, 1], 300)
    rows = np.random.default_rng(0).normal(size=(600, 3)) + 10 * labels[:, None]
    rows[labels == 1, 2] = np.nan
    model = Mixture(family=Gaussian(covariance)).fit(rows)
    assert model.predict([[10, 10, 1]]) == model.predict(rows[-1:])
    assert not model.warnings_


def test_none_and_masks_are_missing():
    rows = with_missing(blobs()[0])
    masked = np.ma.masked_equal(np.nan_to_num(rows, nan=-999), -999)
    expected = Mixture(2).fit(rows).log_likelihood_
    for form in (masked, masked.tolist()):
        assert Mixture(2).fit(form).log_likelihood_ == expected
