"""What must not change a default fit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, coins

from mixpipe import Mixture
from mixpipe.backends import CPU
from mixpipe.families import Gaussian

pytestmark = pytest.mark.slow

seeds = st.integers(0, 9999)
sizes = st.sampled_from([2, 3, "auto"])
algorithms = st.sampled_from(["em", "vbem"])
exponents = st.lists(st.floats(-6, 6), min_size=3, max_size=3)


@given(seeds, sizes, algorithms, st.sampled_from(["full", "tied", "diag"]), exponents, exponents)
def test_units(seed, size, algorithm, covariance, scale, shift):
    rows, scale = blobs(seed=seed)[0], 10.0 ** np.array(scale)
    moved = (rows + 10.0 ** np.array(shift)) * scale
    one, other = (Mixture(size, family=Gaussian(covariance), algorithm=algorithm) for _ in range(2))
    assert_allclose(
        one.fit(rows).predict_proba(rows), other.fit(moved).predict_proba(moved), atol=1e-3
    )
    assert_allclose(one.score(rows), other.score(moved) + np.log(scale).sum(), atol=1e-5)


@given(seeds, sizes, algorithms, st.sampled_from([blobs, coins]))
def test_row_order(seed, size, algorithm, make):
    rows = make(seed=seed)[0]
    shuffled = np.random.default_rng(seed).permutation(rows)
    one, other = (Mixture(size, algorithm=algorithm).fit(each) for each in (rows, shuffled))
    assert_array_equal(one.history_, other.history_)
    assert_array_equal(one.predict_proba(rows), other.predict_proba(rows))


@given(
    seeds,
    sizes,
    algorithms,
    st.sampled_from([blobs, coins]),
    st.integers(1, 3),
    st.integers(60, 300),
)
def test_threads_and_block_size(seed, size, algorithm, make, threads, block_rows):
    rows = make(seed=seed)[0]
    one = Mixture(size, algorithm=algorithm).fit(rows)
    other = Mixture(size, algorithm=algorithm, backend=CPU(threads, block_rows)).fit(rows)
    assert_allclose(one.predict_proba(rows), other.predict_proba(rows), atol=1e-3)
    assert_allclose(one.score(rows), other.score(rows), atol=1e-5)
