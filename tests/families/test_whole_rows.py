"""The multinomial and von Mises-Fisher families, against SciPy and quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import minimize
from scipy.special import gammaln, logsumexp, softmax
from support import with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import Gibbs
from mixpipe.families import Mixed, sphere
from mixpipe.inference.profiles import profiles_of

WEIGHTS, KAPPA = np.array([0.3, 0.7]), np.array([6.0, 15])
SHARES = np.array([[5, 1, 3, 1], [1, 4, 2, 3]]) / 10
DIRECTIONS = np.array([[1, 1, -1, 1], [-1.2, 0, 1.6, 0]]) / 2
COUNTS = Mixture.from_parameters("multinomial", weights=WEIGHTS, probabilities=SHARES)
UNITS = Mixture.from_parameters(
    "von_mises_fisher", weights=WEIGHTS, directions=DIRECTIONS, concentrations=KAPPA
)


def counts(n_rows):
    rng = np.random.default_rng(0)
    return with_missing(rng.multinomial(rng.integers(0, 30, n_rows), SHARES[0]))


def log_multinomial(rows, shares):
    """Of each row's observed cells, given their total."""
    cells, own = np.nan_to_num(rows), shares * ~np.isnan(rows) + 1e-300
    return stats.multinomial.logpmf(cells, cells.sum(axis=1), own / own.sum(axis=1)[:, None])


def log_direction(rows):
    each = map(stats.vonmises_fisher, DIRECTIONS, KAPPA)
    return logsumexp([one.logpdf(rows) for one in each], axis=0, b=WEIGHTS[:, None])


def test_observed_counts_are_a_multinomial_of_their_own():
    rows = counts(100)
    each = [log_multinomial(rows, shares) for shares in SHARES]
    assert_allclose(COUNTS.score_samples(rows), logsumexp(each, 0, WEIGHTS[:, None]), atol=1e-9)
    row = np.array([[4, 2, np.nan, 1]])
    assert_allclose(COUNTS.marginal([0, 1, 3]).score([[4, 2, 1]]), COUNTS.score(row))
    chances = COUNTS.predict_proba(row)[0]
    assert_allclose(COUNTS.impute(row)[0, 2], chances @ [7 * 3 / 7, 7 * 2 / 8])
    assert_allclose(COUNTS.conditional({0: 4, 1: 2}).probabilities_, [[0.75, 0.25], [0.4, 0.6]])


def test_a_multinomial_with_missing_cells_is_fitted_as_by_direct_optimisation():
    rows = counts(150)
    best = minimize(lambda at: -log_multinomial(rows, softmax([0, *at])).sum(), np.zeros(3))
    model = Mixture(1, family="multinomial").fit(rows)
    assert_allclose(model.probabilities_[0], softmax([0, *best.x]), atol=1e-5)


@pytest.mark.slow
def test_gibbs_draws_the_missing_counts():
    """Only the last rows say anything, so the posterior is Beta(12.5, 4.5)."""
    rows = np.array([[3, np.nan]] * 4 + [[3, 1]] * 4)
    model = Mixture(1, family="multinomial", algorithm=Gibbs(draws=1000)).fit(rows)
    draws, exact = model.draws_["probabilities"][..., 0], stats.beta(12.5, 4.5)
    assert_allclose([draws.mean(), draws.std()], [exact.mean(), exact.std()], atol=0.006)


def test_the_multinomials_elbo_is_its_evidence():
    rows = np.nan_to_num(counts(40))
    model, sums = Mixture(1, family="multinomial", algorithm="vbem").fit(rows), rows.sum(axis=0)
    orders = gammaln(rows.sum(axis=1) + 1).sum() - gammaln(rows + 1).sum()
    pooled = stats.dirichlet_multinomial.logpmf(sums, [0.5] * 4, sums.sum())
    pooled += gammaln(sums + 1).sum() - gammaln(sums.sum() + 1)
    assert_allclose(model.history_[-1], orders + pooled)


def test_directions_score_and_fit_as_scipys_whatever_their_lengths():
    rows = UNITS.sample(200, random_state=0)[0]
    stretched = rows * np.geomspace(1e-30, 1e30, 200)[:, None]
    assert_allclose(UNITS.score_samples(stretched), log_direction(rows))
    model = Mixture(1, family="von_mises_fisher").fit(stretched)
    direction, kappa = stats.vonmises_fisher.fit(rows)
    assert_allclose([*model.directions_[0], *model.concentrations_], [*direction, kappa])


@pytest.mark.parametrize("row", [[0, 0, 0, 0], [3, np.nan, 0, 0], [np.inf, 0, 0, 0]])
def test_a_row_without_a_direction_is_named(row):
    with pytest.raises(MixpipeError, match=r"Row 2 is not valid.*length 1"):
        UNITS.score([[1, 0, 0, 0], row])


def test_missing_coordinates_are_integrated_over_the_rest_of_the_sphere():
    angles, seen = np.linspace(0, 2 * np.pi, 200, endpoint=False), [0.3, -0.4]
    rest = np.sqrt(0.75) * np.column_stack([np.cos(angles), np.sin(angles)])
    densities = np.exp(log_direction(np.column_stack([np.tile(seen, (200, 1)), rest])))
    row, total = np.array([[*seen, np.nan, np.nan]]), 2 * np.pi * densities.mean()
    assert_allclose([UNITS.score(row), UNITS.marginal([0, 1]).score([seen])], np.log(total))
    assert_allclose(UNITS.impute(row)[0, 2:], densities @ rest / densities.sum())

    given = UNITS.conditional({0: 0.3, 1: -0.4})
    assert_allclose(np.exp(given.score_samples(rest)), densities / total / np.sqrt(0.75))
    assert_allclose(np.linalg.norm(given.sample(5)[0], axis=1), np.sqrt(0.75))


def test_a_coordinates_marginal_is_a_density_and_has_its_draws_and_moments(tmp_path):
    UNITS.conditional({1: 0.5}).marginal([0]).save(tmp_path / "model.h5")
    model, edge = Mixture.load(tmp_path / "model.h5"), np.sqrt(0.75)
    grid = np.linspace(-edge, edge, 2001)
    masses = np.exp(model.score_samples((grid[1:] + grid[:-1])[:, None] / 2)) * np.diff(grid)
    assert_allclose(masses.sum(), 1, atol=1e-5)
    draws = model.sample(4000, random_state=0)[0][:, 0]
    assert stats.kstest(draws, lambda x: np.interp(x, grid[1:], masses.cumsum())).pvalue > 0.001
    (profile,) = profiles_of(model._fit.model.family.parts, model._fit.model.parameters)
    mean = masses @ (middles := (grid[1:] + grid[:-1]) / 2)
    spread = np.sqrt(masses @ (middles - mean) ** 2)
    assert_allclose([profile.overall[0], profile.overall_spreads[0]], [mean, spread], atol=1e-5)


@given(st.sampled_from([2, 3, 10, 101, 102, 768, 4096]), st.floats(-6, 12))
def test_the_partition_function_is_its_integral(size, exponent):
    kappa, half = 10**exponent, (size - 1) / 2

    def log_integrand(angle):
        return (size - 2) * np.log(np.sin(angle)) - 2 * kappa * np.sin(angle / 2) ** 2

    angles = np.geomspace(1e-9, 3.14, 2000)
    peak, width = angles[log_integrand(angles).argmax()], 12 / np.sqrt(kappa + size)
    ends = max(0, peak - width), min(np.pi, peak + width)
    top = log_integrand(peak)
    area = quad(lambda at: np.exp(log_integrand(at) - top), *ends, epsabs=0, epsrel=1e-11)[0]
    expected = np.log(2 * area) + top + half * np.log(np.pi) - gammaln(half)
    assert_allclose(sphere.log_partition(size, np.array(kappa)), expected, rtol=0, atol=1e-8)


@pytest.mark.parametrize("kappa", [2e3, 1e5, 1e8])
def test_embeddings_give_back_their_concentration(kappa):
    truth = {"weights": [0.5, 0.5], "directions": np.eye(1536)[:2], "concentrations": kappa}
    rows = Mixture.from_parameters("von_mises_fisher", **truth).sample(400, random_state=0)[0]
    model = Mixture(2, family="von_mises_fisher", search=False).fit(rows.astype(np.float32))
    assert model.converged_
    assert_allclose(model.concentrations_, kappa, rtol=0.02)


@pytest.mark.filterwarnings("ignore:.*collapsed")
def test_equal_rows_have_a_bounded_concentration():
    model = Mixture(1, family="von_mises_fisher").fit(np.tile([1.0, 2, 2], (20, 1)))
    assert_allclose(model.concentrations_, 2e6)
    assert "collapsed" in model.warnings_[0]


def test_both_mix_with_missing_cells():
    rows = np.hstack([counts(80), with_missing(UNITS.sample(80, random_state=0)[0], seed=1)])
    family = Mixed({"multinomial": [0, 1, 2, 3], "von_mises_fisher": [4, 5, 6, 7]})
    whole = Mixture(1, family=family).fit(rows).log_likelihood_
    parts = zip(family.groups, np.hsplit(rows, 2), strict=True)
    assert_allclose(whole, sum(Mixture(1, family=f).fit(x).log_likelihood_ for f, x in parts))
