"""Each compiled kernel against the plain form of the same arithmetic."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax
from scipy.stats import binomtest, chi2, kstest, norm
from sklearn.cluster import KMeans
from support import blobs

from mixpipe import kernels
from mixpipe.backends.block import UNWEIGHTED, assign_block, expect_block
from mixpipe.core.features import Features
from mixpipe.core.scorer import LinearScorer
from mixpipe.families.normal.geometry import pairs_of

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 40), st.sampled_from([0.01, 1, 30, 1e4]))
def test_softmax_matches_scipy(seed, n_components, scale):
    scores = np.random.default_rng(seed).normal(0, scale, (n_components, 77))
    responsibilities = scores.copy()
    log_density = kernels.softmax(responsibilities, UNWEIGHTED)
    assert_allclose(log_density, logsumexp(scores, axis=0), rtol=1e-14, atol=1e-15)
    assert_allclose(responsibilities, softmax(scores, axis=0), rtol=1e-14, atol=1e-25)


def test_softmax_ignores_impossible_components_and_keeps_nan():
    scores = np.array([[-np.inf, np.nan], [2.0, 0.0]])
    assert_array_equal(kernels.softmax(scores, UNWEIGHTED), [2, np.nan])
    assert_array_equal(scores[:, 0], [0, 1])


@given(seeds, st.integers(1, 600), st.integers(0, 26), st.integers(0, 130), st.integers(1, 19))
def test_fused_pass_matches_explicit_features(seed, n_rows, size, n_binary, n_components):
    rng = np.random.default_rng(seed)
    values, centre = rng.normal(size=(n_rows, size)), rng.normal(size=size)
    flags, pairs = rng.random((n_rows, n_binary)) < 0.3, np.column_stack(np.triu_indices(size))
    dense = Features.dense(values, centre, pairs)
    block = Features.binary(flags)._replace(values=dense.values, centre=centre, pairs=pairs)
    shifted = values - centre
    products = [shifted[:, i] * shifted[:, j] for i, j in pairs]
    features = np.column_stack([np.ones(n_rows), shifted, *products, flags])
    coefficients = rng.normal(size=(n_components, features.shape[1])) / (1 + size)
    log_weights, weights = rng.normal(size=n_components), rng.random(n_rows)
    scores = features @ coefficients.T + log_weights
    responsibilities = softmax(scores, axis=1)

    sums, total = expect_block(block, weights, LinearScorer(coefficients), log_weights)
    assert_allclose(sums, (responsibilities.T * weights) @ features, atol=1e-10)
    assert total == pytest.approx(weights @ logsumexp(scores, axis=1), abs=1e-9)
    assert_allclose(
        assign_block(block, LinearScorer(coefficients), log_weights)[2],
        responsibilities,
        atol=1e-12,
    )
    assert_allclose(block.scores(coefficients).T + log_weights, scores, atol=1e-12)
    assert_allclose(block.sums(responsibilities.T * weights), sums, atol=1e-10)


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


@given(seeds, st.integers(1, 500), st.integers(1, 40), st.booleans(), st.sampled_from([0.1, 1]))
def test_centred_forms_match_einsum(seed, n_rows, size, diagonal, density):
    rng = np.random.default_rng(seed)
    values, means = rng.normal(size=(n_rows, size)), rng.normal(size=(3, size))
    upper = np.triu(rng.normal(size=(3, size, size)))[[0, 1, 2] if seed % 2 else [0, 0, 0]]
    whiteners = upper[:, :, -1:].copy() if diagonal else upper
    block, nothing = Features.dense(values, None, pairs_of(size, diagonal)), np.empty((3, 0))
    offsets = values - means[:, None]
    white = offsets * whiteners.mT if diagonal else offsets @ whiteners
    assert_allclose(block.distances(means, whiteners, nothing), (white**2).sum(axis=2), rtol=1e-11)
    responsibilities = rng.random((3, n_rows)) * (rng.random((3, n_rows)) < density)
    products = offsets[:, :, block.pairs[:, 0]] * offsets[:, :, block.pairs[:, 1]]
    features = np.dstack([np.ones((3, n_rows)), offsets, products])
    expected = np.einsum("kn,knf->kf", responsibilities, features)
    assert_allclose(block.centred_sums(means, responsibilities, nothing), expected, atol=1e-10)


def test_drawn_normals_are_independent_and_normal_into_the_tails():
    labels = np.zeros(500_000, np.int64)
    rows = kernels.draw_normals(np.zeros((1, 2)), np.ones((1, 2, 1)), labels, 7)
    assert kstest(rows.ravel(), "norm").pvalue > 1e-3
    assert kstest((rows**2).sum(axis=1), chi2(2).cdf).pvalue > 1e-3
    assert binomtest(int((np.abs(rows) > 3.5).sum()), rows.size, 2 * norm.sf(3.5)).pvalue > 1e-3


@given(seeds, st.integers(1, 20))
def test_drawn_levels_follow_their_probabilities(seed, n_levels):
    chances = np.random.default_rng(seed).dirichlet(np.ones(n_levels))
    bounds = np.r_[0, chances, 0].cumsum()[None, None]
    drawn = kernels.draw_levels(bounds, np.zeros(20_000, np.int64), seed)[:, 0]
    counts = np.bincount(drawn, minlength=n_levels + 2)
    assert counts[0] == counts[-1] == 0
    assert_allclose(counts[1:-1] / len(drawn), chances, atol=5 * 0.5 / np.sqrt(len(drawn)))


def test_the_kernels_hold_with_narrower_vectors(tmp_path):
    from mixpipe.kernels.vectors import WIDTH

    if WIDTH == 4:
        pytest.skip("the other tests have run with those")
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "pytest", __file__, "-qk", "fused or centred"]
    subprocess.run([*command, "-p", "no:cacheprovider"], env=environment, check=True)


def test_what_has_no_chance_spoils_only_the_rows_that_need_it():
    block = Features.dense(np.array([[0.0], [1.0], [0.0]]))
    scorer = LinearScorer(np.array([[0.0, -np.inf], [0.0, 0.0]]))
    sums, total = expect_block(block, UNWEIGHTED, scorer, np.array([-np.inf, 0.0]))
    assert (sums.tolist(), total) == ([[0, 0], [3, 1]], 0)
    assert assign_block(block, scorer, np.array([0.0, -np.inf]))[1].tolist() == [0, -np.inf, 0]
