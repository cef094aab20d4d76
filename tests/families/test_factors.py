"""Factor analysers, against scikit-learn and against the same models with dense covariances."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score
from support import analysed, assert_never_falls, textbook, with_missing

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.core.family import bound_to
from mixpipe.families import Gaussian, Mixed, StudentT
from mixpipe.families.normal.sketch import Sketch

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

ROWS, LABELS = analysed()
both = pytest.mark.parametrize("kind", [Gaussian, StudentT])


def factors(n_factors=2, kind=Gaussian, **options):
    return kind("factor", n_factors=n_factors, **options)


def dense(loadings, noise):
    return loadings @ loadings.mT + noise[:, :, None] * np.eye(noise.shape[1])


def twins(kind, seed):
    """A random model of factors, with a near Heywood case, and the same with full covariances."""
    rng = np.random.default_rng(seed)
    size = rng.integers(4, 9)
    units, n_factors = 10 ** rng.uniform(-1, 1, size), int(rng.integers(1, 4))
    loadings = rng.normal(size=(3, size, n_factors)) * units[:, None]
    noise = rng.uniform(0.1, 2, (3, size)) * units**2
    noise[0, 0] *= 1e-8
    common = {"weights": rng.dirichlet([5] * 3), "means": rng.normal(size=(3, size)) * units}
    if kind is StudentT:
        common["degrees_of_freedom"] = rng.uniform(3, 20, 3)
    return (
        Mixture.from_parameters(
            factors(n_factors, kind), **common, loadings=loadings, noise_variances=noise
        ),
        Mixture.from_parameters(kind(), **common, covariances=dense(loadings, noise)),
    )


@both
@pytest.mark.parametrize("seed", range(4))
def test_densities_are_scipys_over_the_observed_cells(kind, seed):
    model, full = twins(kind, seed)
    complete = full.sample(12, random_state=seed)[0]

    def plain(row, k):
        seen = row == row
        shape = full.means_[k, seen], full.covariances_[k][np.ix_(seen, seen)]
        if kind is StudentT:
            return multivariate_t(*shape, full.degrees_of_freedom_[k]).logpdf(row[seen])
        return multivariate_normal(*shape).logpdf(row[seen])

    for rows in complete, np.c_[with_missing(complete[:, :-1], 0.3, seed), complete[:, -1]]:
        scores = [[plain(row, k) for k in range(3)] for row in rows]
        expected = logsumexp(scores + np.log(full.weights_), axis=1)
        assert_allclose(model.score_samples(rows), expected, atol=1e-7)


@both
@pytest.mark.parametrize("seed", range(4))
def test_it_imputes_conditions_and_narrows_as_its_dense_twin(kind, seed):
    model, full = twins(kind, seed)
    rows = with_missing(full.sample(30, random_state=seed)[0], 0.3, seed)
    assert_allclose(model.impute(rows), full.impute(rows), atol=1e-6)
    assert_allclose(model.covariances_, full.covariances_)
    for narrow in lambda m: m.conditional({0: 0.3, 2: -0.1}), lambda m: m.marginal([3, 1]):
        own, other = narrow(model), narrow(full)
        assert own.family_.covariance == "factor"
        for name in "weights_", "means_", "covariances_":
            assert_allclose(getattr(own, name), getattr(other, name), rtol=1e-6, atol=1e-9)
        points = other.sample(5, random_state=0)[0]
        assert_allclose(own.score_samples(points), other.score_samples(points), atol=1e-6)


@both
@pytest.mark.parametrize("share", [0, 0.3])
def test_its_statistics_are_a_sketch_of_the_dense_scatter(kind, share):
    models = twins(kind, 1)
    rows = with_missing(models[1].sample(50, random_state=0)[0], share)
    responsibilities = np.random.default_rng(0).dirichlet([1] * 3, 50).T.copy()

    def statistics(model):
        scorer = model.family_.scorer(model._fit.model.parameters)
        return scorer.finish(scorer.score(model.family_.encode(rows))[1](responsibilities))

    own, full, size = *map(statistics, models), rows.shape[1]
    sketch = Sketch.of_lines(own, size, models[0].family_.n_factors)
    scatter = full[:, -(size**2) :].reshape(3, size, size)
    assert_allclose(own[:, : full.shape[1] - size**2], full[:, : -(size**2)], 1e-6)
    assert_allclose(sketch.variances, scatter.diagonal(axis1=1, axis2=2), 1e-6)
    assert_allclose(sketch.products, scatter @ sketch.anchor.probes, 1e-6, 1e-9)


@pytest.mark.parametrize("n_factors", [1, 2, 3])
def test_one_analyser_is_scikit_learns(n_factors):
    rows = load_wine().data
    rows = rows / rows.std(axis=0)
    peer = FactorAnalysis(n_factors, tol=1e-8, max_iter=5000, svd_method="lapack").fit(rows)
    model = Mixture(1, family=factors(n_factors)).fit(rows)
    assert model.score(rows) == pytest.approx(peer.score(rows), abs=1e-6)
    assert_allclose(model.covariances_[0], peer.get_covariance(), atol=1e-3)
    assert model.n_parameters_ == 13 * (2 + n_factors) - n_factors * (n_factors - 1) // 2


@pytest.mark.parametrize("accelerate", [True, False])
def test_a_heywood_case_is_reached_quickly_and_is_no_collapse(accelerate):
    """The factor becomes the petal's length, on which the other columns are regressed."""
    rows = load_iris().data
    rows = rows + np.random.default_rng(0).normal(0, 1e-3, rows.shape)  # So the floor is tiny.
    model = Mixture(1, family=factors(1), algorithm=EM(accelerate=accelerate)).fit(rows)
    scatter = np.cov(rows.T, bias=True)
    residual = scatter.diagonal() - scatter[2] ** 2 / scatter[2, 2]
    assert_allclose(model.noise_variances_[0], residual, atol=1e-6)
    assert model.converged_ and model.n_iter_ < 20 and not model.warnings_


@both
@pytest.mark.parametrize("seed", range(4))
def test_no_step_lowers_the_likelihood(kind, seed):
    """With more factors than the rows have, which makes Heywood cases."""
    rows = with_missing(analysed(80, 6, n_factors=1, seed=seed)[0], 0.15 * (seed % 2), seed)
    model = textbook(2, 30, family=factors(3, kind), init="random", random_state=seed).fit(rows)
    assert_never_falls(model.history_)


def test_units_and_distance_between_components_change_nothing():
    units, shifts = 10.0 ** np.arange(-8, 8, 2), 1e8 * LABELS[:, None]
    near, far = (
        Mixture(2, family=factors(), init=LABELS, search=False).fit(rows)
        for rows in (ROWS + 1e-6 * shifts, (ROWS + shifts) * units)
    )
    assert_allclose(far.loadings_ / units[:, None], near.loadings_, atol=1e-4)
    assert far.log_likelihood_ + 300 * np.log(units).sum() == pytest.approx(near.log_likelihood_)
    assert not far.warnings_


def test_merged_components_are_nearly_the_analyser_of_all_their_rows():
    family = bound_to(factors(5), Data(rows := analysed(size=30)[0]))
    statistics = family.statistics(family.encode(rows), np.eye(2)[LABELS].T.copy())
    merged = family.estimate(family.combine(statistics[:1], statistics[1:]), None)
    covariance = dense(merged["loadings"], merged["noise_variances"])[0]
    score = multivariate_normal(merged["means"][0], covariance).logpdf(rows).mean()
    assert score == pytest.approx(FactorAnalysis(5).fit(rows).score(rows), abs=0.02)


@pytest.mark.slow
def test_the_search_finds_the_components_and_factors_of_planes_that_cross():
    rows, labels = analysed(450, 12, n_components=3, spacing=0)
    model = Mixture(family=Gaussian("factor"), max_components=5).fit(rows)
    known = Mixture(3, family=factors(), init=labels, search=False).fit(rows)
    assert (model.n_components_, model.family_.n_factors) == (3, 2)
    assert model.log_likelihood_ >= known.log_likelihood_ - 0.01


@pytest.mark.slow
def test_wide_rows_need_no_dense_matrix(tmp_path):
    rows, labels = analysed(60, size := 3000)
    Mixture(2, family=factors(), search=False).fit(ROWS)._repr_html_()  # Loads the kernels.
    tracemalloc.start()
    try:
        model = Mixture(family=factors(), max_components=2, search=False).fit(rows)
        model.save(tmp_path / "model.h5")
        loaded = Mixture.load(tmp_path / "model.h5")
        loaded.impute(with_missing(loaded.sample(10, random_state=0)[0]))
        loaded.conditional({0: 1.0})
        assert loaded._repr_html_()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * size**2 / 2
    assert adjusted_rand_score(labels, loaded.predict(rows)) == 1


def test_batches_and_partial_fits_come_near_the_whole_fit():
    rows = analysed(3000)[0]
    best, online = Mixture(2, family=factors()).fit(rows).score(rows), Mixture(2, family=factors())
    for piece in np.array_split(rows, 15):
        online.partial_fit(piece)
    method = EM(batch_size=100, max_iter=3, tol=0)
    batched = Mixture(2, family=factors(), algorithm=method, search=False).fit(rows)
    assert min(online.score(rows), batched.score(rows)) > best - 0.01


@pytest.mark.parametrize("name", ["means", "loadings", "noise_variances"])
def test_with_one_parameter_fixed_the_others_reach_a_maximum(name):
    rows, rng = ROWS[::2], np.random.default_rng(0)
    free = Mixture(1, family=factors()).fit(rows)
    value = 1.2 * getattr(free, f"{name}_")[0]
    model = Mixture(1, family=factors(fixed={name: value})).fit(rows)
    assert_array_equal(getattr(model, f"{name}_")[0], value)
    assert model.n_parameters_ == free.n_parameters_ - (15 if name == "loadings" else 8)

    def score(step):
        at = {key: getattr(model, f"{key}_") + step * way for key, way in ways.items()}
        covariance = dense(at["loadings"], at["noise_variances"])[0]
        return multivariate_normal(at["means"][0], covariance).logpdf(rows).mean()

    ways = {
        key: (key != name) * rng.normal(size=getattr(model, f"{key}_").shape)
        for key in ("means", "loadings", "noise_variances")
    }
    assert abs(score(1e-5) - score(-1e-5)) / 2e-5 < 1e-3


def test_collinear_columns_are_named_and_a_spike_is_a_collapse():
    model = Mixture(2, family=factors(3), search=False).fit(np.c_[ROWS, ROWS[:, 0]])
    [warning] = model.warnings_
    assert "'x0', 'x8'" in warning and model.converged_
    spike = textbook(2, 2, family=factors(), init=np.arange(150) < 3).fit(ROWS[::2])
    assert any("collapsed" in warning for warning in spike.warnings_)


def test_within_a_mixed_family():
    flags = np.random.default_rng(0).random(300) < 0.2 + 0.6 * LABELS
    family = Mixed(options={"gaussian": {"n_factors": 2}}, covariance="factor")
    model = Mixture(2, family=family).fit(with_missing(np.c_[flags, ROWS], 0.05))
    assert model.gaussian_loadings_.shape == (2, 8, 2)
    own = dense(model.gaussian_loadings_, model.gaussian_noise_variances_)
    assert_allclose(model.covariances_[:, 1:, 1:], own)
    assert_allclose(np.sort(model.means_[:, 0]), [0.2, 0.8], atol=0.1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": Gaussian(n_factors=2)}, "needs family.covariance=factor"),
        ({"family": factors(9)}, "more than the 8 columns"),
        ({"family": factors(), "algorithm": "vbem"}, "no conjugate prior"),
        ({"family": factors(fixed={"loadings": np.ones((8, 1))})}, "set n_factors=1"),
        ({"family": factors(fixed={"noise_variances": 0})}, "must be positive"),
    ],
)
def test_what_is_refused(settings, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(2, **settings).fit(ROWS)
