"""Each compiled kernel against the plain form of the same arithmetic."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from sklearn.cluster import KMeans
from support import blobs

from mixpipe import kernels
from mixpipe.backends.block import UNWEIGHTED, assign_block, expect_block
from mixpipe.core.features import Features
from mixpipe.core.scorer import LinearScorer

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 40), st.sampled_from([0.01, 1, 30, 1e4]))
def test_softmax_matches_scipy(seed, n_components, scale):
    scores = np.random.default_rng(seed).normal(0, scale, (n_components, 77))
    shares = scores.copy()
    log_density = kernels.softmax(shares, UNWEIGHTED)
    assert_allclose(log_density, logsumexp(scores, axis=0), rtol=1e-14, atol=1e-15)
    assert_allclose(shares, softmax(scores, axis=0), rtol=1e-14, atol=1e-25)


def test_softmax_ignores_impossible_components_and_keeps_nan():
    scores = np.array([[-np.inf, np.nan], [2.0, 0.0]])
    assert_array_equal(kernels.softmax(scores, UNWEIGHTED), [2, np.nan])
    assert_array_equal(scores[:, 0], [0, 1])


@given(seeds, st.integers(1, 600), st.integers(0, 4), st.integers(0, 30), st.integers(1, 19))
def test_fused_pass_matches_explicit_features(seed, n_rows, size, n_binary, n_components):
    rng = np.random.default_rng(seed)
    values, centre = rng.normal(size=(n_rows, size)), rng.normal(size=size)
    flags, pairs = rng.random((n_rows, n_binary)) < 0.3, np.column_stack(np.triu_indices(size))
    dense = Features.dense(values, centre, pairs)
    block = Features.binary(flags)._replace(values=dense.values, centre=centre, pairs=pairs)
    shifted = values - centre
    products = [shifted[:, i] * shifted[:, j] for i, j in pairs]
    features = np.column_stack([np.ones(n_rows), shifted, *products, flags])
    coefficients = rng.normal(size=(n_components, features.shape[1]))
    log_weights, weights = rng.normal(size=n_components), rng.random(n_rows)
    scores = features @ coefficients.T + log_weights
    shares = softmax(scores, axis=1)

    sums, total = expect_block(block, weights, LinearScorer(coefficients), log_weights)
    assert_allclose(sums, (shares.T * weights) @ features, atol=1e-10)
    assert total == pytest.approx(weights @ logsumexp(scores, axis=1), abs=1e-9)
    assert_allclose(
        assign_block(block, LinearScorer(coefficients), log_weights)[1], shares, atol=1e-12
    )
    assert_allclose(block.scores(coefficients).T + log_weights, scores, atol=1e-12)
    assert_allclose(block.sums(shares.T * weights), sums, atol=1e-10)


@given(seeds, st.integers(1, 20))
def test_whitening_inverts(seed, size):
    factors = np.random.default_rng(seed).normal(size=(3, size, size + 2))
    covariances = factors @ factors.mT
    whiteners, log_scales = kernels.whiten(covariances)
    assert_allclose(whiteners @ whiteners.mT, np.linalg.inv(covariances), rtol=1e-7, atol=1e-9)
    assert_allclose(log_scales, -0.5 * np.linalg.slogdet(covariances)[1], atol=1e-9)


def test_whitening_marks_what_is_not_positive_definite():
    assert np.isnan(kernels.whiten(np.array([[[1.0, 2], [2, 1]]]))[1]).all()


def test_lloyd_matches_scikit_learn():
    rows, _ = blobs(spacing=1.5)
    weights, start = np.random.default_rng(0).random(len(rows)), rows[:4].copy()
    theirs = KMeans(4, init=start, n_init=1, tol=0).fit(rows, sample_weight=weights)
    assert_array_equal(kernels.lloyd(rows.T.copy(), weights, start, 300), theirs.labels_)
