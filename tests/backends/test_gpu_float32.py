"""The numeric hard cases in float32, with no search, so that the device does the work."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, coins, textbook

from mixpipe import Mixture
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.backends import CPU, GPU
from mixpipe.families import Gaussian

torch = pytest.importorskip("torch")
SINGLE = GPU("float32", "cuda" if torch.cuda.is_available() else "cpu")
SIDE = np.repeat([0, 1], 200)[:, None]
pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def variances(model):
    covariances = model.covariances_
    return covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)


def both(rows, size=2, **settings):
    settings = {"search": False} | settings
    return [Mixture(size, backend=backend, **settings).fit(rows) for backend in (SINGLE, CPU())]


TWO = normal(400, 2) + 8 * SIDE
HARD = {
    "far in float32": (TWO + 1e4).astype(np.float32),
    "far in float64": TWO + 1e9,
    "tiny": TWO * 1e-5,
    "below float32": TWO * 1e-60,
    "beyond float32": TWO * 1e60,
    "100 apart": normal(400, 2) + 100 * SIDE,
    "1e4 apart": normal(400, 2) + 1e4 * SIDE,
    "1e8 apart": normal(400, 2) + 1e8 * SIDE,
    "wide noise": np.hstack([TWO, 1000 * normal(400, 1, seed=1)]),
    "constant column": np.hstack([TWO, np.full((400, 1), 3.3)]),
    "identical columns": np.hstack([TWO, TWO[:, :1]]),
    "nearly identical columns": np.hstack([TWO, TWO[:, :1] + normal(400, 1, seed=1) / 100]),
    "tied values": np.vstack([normal(80, 1), np.full((15, 1), 7.0)]),
    "stray row": np.vstack([TWO, [1e25, 0]]),
    "more columns than rows": normal(60, 80),
}


@pytest.mark.parametrize("case", HARD)
@pytest.mark.parametrize("covariance", ["full", "diag"])
@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_hard_cases_end_where_float64_does(case, covariance, algorithm):
    found, expected = both(HARD[case], family=Gaussian(covariance), algorithm=algorithm)
    assert found.converged_
    assert_allclose(variances(found), variances(expected), rtol=1e-3)
    assert_array_equal(found.predict(HARD[case]), expected.predict(HARD[case]))


@pytest.mark.parametrize("distance", [1e3, 1e8])
def test_a_broad_start_loses_no_variance(distance):
    start = {"means": [0, distance], "covariances": [distance**2 / 100] * 2}
    model = textbook(2, 2, init=start, backend=SINGLE).fit(normal(400, 1) + distance * SIDE)
    assert_allclose(variances(model), 1, atol=0.25)


def test_gibbs_on_clusters_very_far_apart():
    sampler = Gibbs(chains=2, draws=40, burn_in=10)
    model = Mixture(2, algorithm=sampler, backend=SINGLE).fit(HARD["1e8 apart"])
    assert_allclose(variances(model), 1, atol=0.25)


def test_large_counts():
    rows = np.random.default_rng(0).poisson(1e8 + 3e4 * SIDE).astype(float)
    found, expected = both(rows, family="poisson")
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=1e-3)
    assert_allclose(found.weights_, expected.weights_, atol=1e-4)


@pytest.mark.parametrize("rows", [coins(200, 3000)[0], normal(200, 1000)], ids=["binary", "real"])
def test_very_wide_rows(rows):
    found, expected = both(rows, family="bernoulli" if rows.min() == 0 else Gaussian("diag"))
    assert found.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-6)


@pytest.mark.parametrize("algorithm", [EM(), VBEM(), EM(accelerate=False)])
@pytest.mark.parametrize("gap", [0, 1e-6, 1e-2])
def test_a_start_at_a_saddle(algorithm, gap):
    start = {"means": [[4 - gap], [4 + gap]]}
    model = Mixture(algorithm=algorithm, init=start, search=False, backend=SINGLE)
    assert_allclose(variances(model.fit(normal(400, 1) + 8 * SIDE)), 1, atol=0.25)


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_fits_stop_though_rounding_exceeds_the_tolerance(algorithm):
    for seed in range(30):  # Rounding sends a few in a hundred round a cycle.
        rows = normal(400, 2, seed=seed) + 3 * SIDE
        found, expected = both(rows, algorithm=algorithm)
        assert found.converged_
        assert found.n_iter_ <= expected.n_iter_ + 10
        assert found.score(rows) == pytest.approx(expected.score(rows), abs=1e-5)


def test_the_users_shorter_precisions_are_not_used():
    rows, model = blobs(2000, 4, spacing=1)[0], textbook(3, 3, backend=SINGLE)
    expected = textbook(3, 3).fit(rows).history_
    with torch.autocast(SINGLE.device, torch.bfloat16):
        assert_allclose(model.fit(rows).history_, expected, rtol=1e-6)
    torch.set_float32_matmul_precision("medium")
    try:
        assert_allclose(model.fit(rows).history_, expected, rtol=1e-6)
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")
