"""Inputs that trip other mixture fitters, all under default settings."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.integrate import trapezoid
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from support import assert_never_falls, blobs, coins

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.families import Auto, Gaussian
from mixpipe.families.normal.structures import CODES

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
both_algorithms = pytest.mark.parametrize("algorithm", ["em", "vbem"])
any_size = pytest.mark.parametrize("n_components", [2, "auto"])
SIDE = np.repeat([0, 1], 200)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def two_clusters(distance=8.0, size=1):
    return normal(400, size) + distance * SIDE[:, None]


def assert_unit_variances(model, unit=1.0):
    covariances = model.covariances_
    variances = covariances if covariances.ndim == 2 else np.einsum("kii->ki", covariances)
    assert model.n_components_ == 2
    assert_allclose(variances / unit**2, 1, atol=0.25)


def assert_sound(model, rows):
    assert np.isfinite(model.log_likelihood_)
    assert_allclose(model.predict_proba(rows).sum(axis=1), 1)


def objective(model, rows):
    """What EM maximises, at the parameters that the model reports."""
    family, parameters = model._fit.model.family, model._fit.model.parameters
    scorer, penalty = family.penalised(parameters)
    scores = scorer.score(family.encode(rows))[0]
    return logsumexp(scores.T + np.log(model.weights_), axis=1).sum() - penalty


def notes(model):
    return " ".join(model.warnings_)


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(("shift", "dtype"), [(1e4, np.float32), (1e9, np.float64)])
@pytest.mark.parametrize("size", [1, 2])
def test_far_from_the_origin(code, shift, dtype, size):
    rows = (two_clusters(size=size) + shift).astype(dtype)
    assert_unit_variances(Mixture(2, family=Gaussian(code)).fit(rows))


@both_algorithms
@any_size
def test_tiny_units(algorithm, n_components):
    model = Mixture(n_components, algorithm=algorithm).fit(two_clusters() * 1e-5)
    assert_unit_variances(model, 1e-5)


def test_squeezed_into_the_unit_interval():
    rows = two_clusters()
    model = Mixture(5, algorithm="vbem").fit((rows - rows.min()) / np.ptp(rows))
    assert_unit_variances(model, 1 / np.ptp(rows))


@both_algorithms
@any_size
@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize("size", [1, 2])
def test_clusters_very_far_apart(algorithm, n_components, covariance, size):
    model = Mixture(n_components, family=Gaussian(covariance), algorithm=algorithm)
    assert_unit_variances(model.fit(two_clusters(1e8, size)))


@both_algorithms
@pytest.mark.parametrize("covariance", ["full", "tied", "diag"])
def test_beside_a_wide_noise_column(algorithm, covariance):
    rows = np.hstack([two_clusters(), 1000 * normal(400, 1, seed=1)])
    model = Mixture(2, family=Gaussian(covariance), algorithm=algorithm)
    labels = model.fit_predict(rows)
    assert adjusted_rand_score(SIDE, labels) == 1
    assert_array_equal(model.fit_predict(rows * [1, 1e-6]), labels)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, bool])
def test_whole_number_types(dtype):
    rows = coins()[0] if dtype is bool else (two_clusters(size=2) * 15 + 60).round()
    expected, model = Mixture().fit(rows), Mixture().fit(rows.astype(dtype))
    assert_allclose(model.score_samples(rows.astype(dtype)), expected.score_samples(rows))


@pytest.mark.parametrize(
    ("search", "outcome", "size"), [(True, "restarted", 2), (False, "dropped", 1)]
)
def test_a_start_far_from_every_row(search, outcome, size):
    model = Mixture(init={"means": [[4], [1e6]]}, search=search).fit(two_clusters())
    assert outcome in notes(model)
    assert model.n_components_ == size
    expected = Mixture(size, family="gaussian").fit(two_clusters())  # As given parameters imply.
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_)


@pytest.mark.parametrize("algorithm", [EM(), VBEM(), EM(accelerate=False)])
@pytest.mark.parametrize("search", [True, False])
@pytest.mark.parametrize("gap", [0, 1e-6, 1e-2])
def test_a_start_at_a_saddle(algorithm, search, gap):
    model = Mixture(algorithm=algorithm, init={"means": [[4 - gap], [4 + gap]]}, search=search)
    assert_unit_variances(model.fit(two_clusters()))


@pytest.mark.parametrize("seed", range(5))
def test_random_responsibilities_on_many_rows_are_a_saddle_too(seed):
    rows = np.tile(two_clusters(), (20, 1)) + normal(8000, 1) / 100
    model = Mixture(2, family=Gaussian("tied"), init="random", search=False, random_state=seed)
    assert_unit_variances(model.fit(rows))


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("covariance", ["full", "auto"])
@both_algorithms
def test_a_spike_on_tied_values_never_wins(seed, covariance, algorithm):
    rows = np.vstack([normal(100, 1, seed=seed), np.full((5, 1), 4.0)])
    model = Mixture(family=Gaussian(covariance), algorithm=algorithm).fit(rows)
    # BIC may still take a few of the draws that lie close by chance for a group.
    assert model.covariances_[model.predict(rows[-1:])].item() > 1e-2
    assert "components collapsed" not in notes(model)


@both_algorithms
@any_size
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (np.vstack([normal(80, 1), np.full((15, 1), 7.0)]), "column 'x0' is 7 in 16% of rows"),
        (np.hstack([two_clusters(), np.full((400, 1), 3.3)]), "Constant.*column 'x1'"),
        (
            np.hstack([two_clusters(size=2), two_clusters(size=2)[:, :1]]),
            "'x0', 'x2' are collinear",
        ),
    ],
)
def test_singular_data_is_fitted_and_explained(algorithm, n_components, rows, cause):
    with pytest.warns(UserWarning, match=cause):
        model = Mixture(n_components, algorithm=algorithm).fit(rows)
    assert_sound(model, rows)
    if len(rows) == 400:
        assert adjusted_rand_score(SIDE, model.predict(rows)) == 1
        assert "components collapsed" not in notes(model)


def test_a_column_that_is_constant_in_nearly_all_rows():
    rows = np.hstack([normal(200_000, 1), np.full((200_000, 1), 2020.0)])
    rows[:10, 1] = 2021
    assert_allclose(
        Mixture(1, family="gaussian").fit(rows).covariances_[0],
        np.cov(rows.T, bias=True),
        rtol=1e-6,
    )


def test_a_component_on_a_lone_outlier_is_reported():
    model = Mixture(init={"means": [[0, 0], [30, 30]]}, search=False)
    assert "Component '1' has no spread" in notes(model.fit(np.vstack([normal(300, 2), [30, 30]])))


@both_algorithms
def test_fewer_distinct_rows_than_components(algorithm):
    rows = np.repeat([[1.0], [5.0], [6.0]], 20, axis=0)
    model = Mixture(6, algorithm=algorithm).fit(rows)
    assert model.n_components_ <= 3
    assert_sound(model, rows)
    with pytest.raises(MixpipeError, match="more than the rows"):
        model.fit(rows[:5])


@pytest.mark.parametrize(
    ("algorithm", "covariance"), [("em", None), ("em", "full"), ("vbem", None)]
)
@any_size
def test_more_columns_than_rows(algorithm, n_components, covariance):
    model = Mixture(n_components, family=Auto(covariance), algorithm=algorithm).fit(normal(60, 80))
    assert "regularised" in notes(model) or model.family_.covariance == "diag"
    assert np.linalg.eigvalsh(model.covariances_).min() > 1e-3
    assert_sound(model, normal(60, 80))


@both_algorithms
@any_size
@pytest.mark.parametrize("rows", [coins(200, 3000)[0], normal(200, 1000)], ids=["binary", "real"])
def test_very_wide_rows(algorithm, n_components, rows):
    assert_sound(Mixture(n_components, algorithm=algorithm).fit(rows), rows)


@both_algorithms
def test_an_unseen_binary_value(algorithm):
    rows = np.hstack([coins()[0], np.tile([0, 1], (300, 1))])
    assert np.isfinite(Mixture(3, algorithm=algorithm).fit(rows).score_samples(1 - rows)).all()


@pytest.mark.parametrize("max_iter", [2, 1000])
@any_size
@pytest.mark.parametrize("family", ["auto", "gaussian"])
def test_everything_describes_the_returned_model(max_iter, n_components, family):
    rows, _ = blobs(spacing=1, n_components=5)
    model = Mixture(n_components, family=family, algorithm=EM(max_iter=max_iter))
    assert_array_equal(model.fit_predict(rows), model.fit(rows).predict(rows))
    assert model.log_likelihood_ == pytest.approx(300 * model.score(rows))
    assert model.history_[-1] == pytest.approx(objective(model, rows), rel=1e-12)
    assert (model.log_likelihood_ == model.history_[-1]) == (family == "gaussian")
    assert model.n_iter_ == len(model.history_) - 1 <= max_iter
    assert model.converged_ == (model.n_iter_ < max_iter)


@both_algorithms
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "fixed", [{"weights": [0.1, 0.9]}, {"covariances": [9, 1]}, {"means": [0, 20]}]
)
def test_fixed_values_find_their_own_clusters(algorithm, seed, fixed):
    rows = np.vstack([3 * normal(100, 1), normal(900, 1) + 20])
    model = Mixture(2, family=Gaussian(fixed=fixed), algorithm=algorithm, random_state=seed).fit(
        rows
    )
    assert_allclose(model.means_.ravel(), [0, 20], atol=0.5)


def test_a_shared_fixed_value_serves_any_number_of_components():
    model = Mixture(family=Gaussian(fixed={"covariances": 1})).fit(two_clusters())
    assert_array_equal(model.covariances_, np.ones((2, 1, 1)))
    assert model.n_parameters_ == 3


def test_parameter_count():
    assert Mixture(4, family=Gaussian("diag")).fit(blobs(size=5)[0]).n_parameters_ == 43


@both_algorithms
@any_size
@pytest.mark.parametrize("make", [blobs, coins])
def test_whole_weights_are_repeated_rows(algorithm, n_components, make):
    rows, weights = make()[0], np.random.default_rng(0).integers(0, 4, 300)
    weighted = Mixture(n_components, algorithm=algorithm).fit(rows, sample_weight=weights)
    repeated = Mixture(n_components, algorithm=algorithm).fit(rows.repeat(weights, axis=0))
    assert_allclose(weighted.history_, repeated.history_, rtol=1e-10)
    assert weighted.bic(rows, weights) == pytest.approx(repeated.bic(rows.repeat(weights, axis=0)))


def test_a_few_heavy_rows_among_very_many_are_seen():
    rows = np.vstack([normal(150_000, 1), [[20], [20.5], [21]]])
    model = Mixture(2).fit(rows, sample_weight=np.r_[np.ones(150_000), [1e4] * 3])
    assert_allclose(np.sort(model.means_.ravel()), [0, 20.5], atol=0.02)


def test_the_density_after_vbem_integrates_to_one():
    grid = np.linspace(-15, 25, 4001)
    model = Mixture(5, algorithm="vbem").fit(two_clusters()[::20])
    assert trapezoid(np.exp(model.score_samples(grid[:, None])), grid) == pytest.approx(1)


def test_the_stick_breaking_elbo_is_comparable_across_sizes():
    rows = normal(100, 2) + np.repeat([[0, 0], [9, 0], [0, 9]], [50, 30, 20], axis=0)
    algorithm, elbo = VBEM(alpha0=1, weights="stick_breaking"), {}
    for size in (2, 3, 4, 10):
        model = Mixture(size, algorithm=algorithm).fit(rows)
        assert_never_falls(model.history_)
        elbo[size] = model.history_[-1]
    assert elbo[2] < elbo[10] < elbo[3]
    assert elbo[10] == pytest.approx(elbo[4], abs=0.05)


@pytest.mark.parametrize(
    ("family", "cell", "weight", "message"),
    [
        ("auto", np.inf, 1, "Row 8, column 'x2' holds inf"),
        ("bernoulli", 2, 1, "Row 8, column 'x2' holds 2"),
        ("auto", 1, -1, "Row 8 has weight -1"),
    ],
)
def test_bad_cells_are_named(family, cell, weight, message):
    rows, weights = coins()[0], np.ones(300)
    rows[7, 2], weights[7] = cell, weight
    with pytest.raises(MixpipeError, match=message):
        Mixture(family=family).fit(rows, sample_weight=weights)


def test_no_rows():
    with pytest.raises(ValueError, match="0 sample"):
        Mixture().fit(np.empty((0, 2)))


def test_too_many_columns_for_full_covariances():
    with pytest.raises(MixpipeError, match=r"50,000 columns would need about 200.0 GB.*diag"):
        Mixture(family=Auto("full")).fit(normal(20, 50_000))


def three_clusters(seed=0):
    labels = np.arange(900) % 3
    return normal(900, 2, seed=seed) + np.array([[0, 0], [9, 1], [3, 8]])[labels], labels


@both_algorithms
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("strays", [[[500, 500]], [[-9999, 1]] * 15, [[500, 500], [0, -9999]]])
def test_stray_rows_do_not_hide_the_clusters(algorithm, seed, strays):
    rows, labels = three_clusters(seed)
    model = Mixture(algorithm=algorithm).fit(np.vstack([rows, strays]))
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.99


@both_algorithms
@pytest.mark.parametrize("n_components", [3, "auto"])
def test_a_cluster_in_which_a_column_is_constant(algorithm, n_components):
    rows, labels = three_clusters()
    rows = np.column_stack([rows, np.where(labels, 50 + 5 * normal(900, seed=1), 0)])
    assert (
        adjusted_rand_score(labels, Mixture(n_components, algorithm=algorithm).fit_predict(rows))
        > 0.99
    )


@both_algorithms
@pytest.mark.parametrize("seed", range(3))
def test_rounding_makes_no_clusters(algorithm, seed):
    assert Mixture(algorithm=algorithm).fit(three_clusters(seed)[0].round()).n_components_ == 3
    assert (
        Mixture(algorithm=algorithm).fit((2 * normal(2000, 1, seed=seed)).round()).n_components_
        == 1
    )


@both_algorithms
def test_tiny_clusters_far_apart(algorithm):
    rows = normal(10, 2) + np.repeat([[0, 0], [40, 20]], 5, axis=0)
    assert Mixture(algorithm=algorithm).fit(rows).n_components_ == 2


@both_algorithms
def test_wide_binary_noise_is_one_component(algorithm):
    assert Mixture(algorithm=algorithm).fit(normal(200, 3000) > 0).n_components_ == 1


def test_equal_weights_that_sum_to_one_change_nothing():
    rows, _ = three_clusters()
    weighted = Mixture().fit(rows, sample_weight=np.full(900, 1 / 900))
    assert weighted.log_likelihood_ == pytest.approx(Mixture().fit(rows).log_likelihood_)


def test_wide_data_is_regularised_for_its_own_rows_and_not_for_a_samples():
    rows = np.random.default_rng(0).normal(size=(3000, 1500)) * 0.1
    rows[:, 0] = rows[:, 1] + rows[:, 2] / 10
    model = Mixture(1, family=Gaussian(), algorithm=EM(max_iter=0), init=np.zeros(3000)).fit(rows)
    assert_allclose(model.covariances_[0], np.cov(rows.T, bias=True), atol=1e-6)
    assert not any("too few for full" in warning for warning in model.warnings_)
