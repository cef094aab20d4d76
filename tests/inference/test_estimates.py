"""Standard errors, against closed forms and against likelihoods written out here."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import logsumexp, softmax

from mixpipe import Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Gaussian, StudentT
from mixpipe.fitting import information

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def fitted(rows, size=2, weights=None, known=None, **settings):
    settings = {"search": False, "algorithm": EM(tol=1e-13, max_iter=5000)} | settings
    return Mixture(size, **settings).fit(rows, sample_weight=weights, known=known)


def lines(model, parameter=None):
    table = pd.DataFrame(model.estimates_)
    return table if parameter is None else table[table.parameter == parameter]


def two_groups(seed=0, n_rows=400, n_columns=2):
    rng = np.random.default_rng(seed)
    classes = (rng.random(n_rows) < 0.4).astype(int)
    mixing = np.eye(n_columns) + 0.3 * rng.normal(size=(2, n_columns, n_columns))
    rows = (mixing[classes] @ rng.normal(size=(n_rows, n_columns, 1)))[..., 0]
    return rows + 3.0 * classes[:, None], classes


def jacobian(function, point, step=1e-4):
    rises = [function(point + each) - function(point - each) for each in step * np.eye(len(point))]
    return np.stack(rises, axis=-1) / (2 * step)


def naive_errors(log_densities, point, reported=lambda point: point, weights=None):
    """From differences of the whole likelihood, in any coordinates."""
    point, own = np.array(point), 1 if weights is None else weights
    hessian = jacobian(lambda at: jacobian(lambda p: (own * log_densities(p)).sum(), at), point)
    covariance = np.linalg.inv(-hessian)
    if weights is not None:
        totals = weights[:, None] * jacobian(log_densities, point)
        covariance = covariance @ (len(totals) * np.cov(totals.T)) @ covariance
    slopes = jacobian(reported, point)
    return np.sqrt(np.diag(slopes @ covariance @ slopes.T))


def matrix(entries):
    return np.array(entries)[[[0, 1], [1, 2]]]


def triangle(values):
    return values[np.triu_indices(2)]


def with_volume(volume, shape):
    return volume * np.array([[shape[0], shape[1]], [shape[1], (1 + shape[1] ** 2) / shape[0]]])


def volume_and_shape(values):
    return [volume := np.sqrt(np.linalg.det(values)), *values[0] / volume]


STRUCTURES = {  # From the two covariances to their free numbers, and back.
    "full": (lambda c: [*triangle(c[0]), *triangle(c[1])], lambda p: [matrix(p), matrix(p[3:])]),
    "tied": (lambda c: triangle(c[0]), lambda p: [matrix(p)] * 2),
    "diag": (np.ravel, lambda p: [p[:2], p[2:]]),
    "spherical": (lambda c: c[:, 0], lambda p: [p[[0, 0]], p[[1, 1]]]),
    "VEI": (lambda c: [*c[0], c[1, 0] / c[0, 0]], lambda p: [p[:2], p[2] * p[:2]]),
    "VEE": (
        lambda c: [*triangle(c[0]), c[1, 0, 0] / c[0, 0, 0]],
        lambda p: [matrix(p), p[3] * matrix(p)],
    ),
    "EVV": (
        lambda c: volume_and_shape(c[0]) + volume_and_shape(c[1])[1:],
        lambda p: [with_volume(p[0], p[1:3]), with_volume(p[0], p[3:])],
    ),
}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("structure", STRUCTURES)
def test_gaussian_errors_are_those_of_the_likelihood(structure, weighted):
    rows, (pack, unpack) = two_groups()[0], STRUCTURES[structure]
    weights = np.random.default_rng(1).uniform(0.2, 3, len(rows)) if weighted else None
    model = fitted(rows, weights=weights, family=Gaussian(structure))

    def log_densities(p):
        each = zip([p[0], 1 - p[0]], p[1:5].reshape(2, 2), unpack(p[5:]), strict=True)
        return np.log(sum(w * stats.multivariate_normal(m, c).pdf(rows) for w, m, c in each))

    def reported(p):
        spreads = [each if each.ndim == 1 else triangle(each) for each in unpack(p[5:])]
        return np.r_[p[0], 1 - p[0], p[1:5], *spreads]

    point = np.r_[model.weights_[0], model.means_.ravel(), pack(model.covariances_)]
    table = lines(model)
    np.testing.assert_allclose(table.estimate, reported(point), rtol=1e-6)
    np.testing.assert_allclose(
        table.se, naive_errors(log_densities, point, reported, weights), 1e-3
    )


def test_noise_known_classes_and_missing_cells():
    rows, classes = two_groups(n_columns=2)
    rng = np.random.default_rng(2)
    rows[:40] = rng.uniform(-12, 15, (40, 2))
    rows[60:90, 1] = np.nan
    known = np.where(np.arange(len(rows)) >= 370, classes, np.nan)
    model = fitted(rows, known=known, family=Gaussian("diag"), noise=True)
    flat = np.where(np.isnan(rows), 1, 1 / (np.nanmax(rows, 0) - np.nanmin(rows, 0))).prod(axis=1)

    def log_densities(p):
        cells = stats.norm.logpdf(rows[:, None], p[2:6].reshape(2, 2), p[6:].reshape(2, 2) ** 0.5)
        allowed = np.isnan(known)[:, None] | (known[:, None] == [0, 1])
        own = (np.exp(np.nansum(cells, axis=2)) * allowed) @ p[:2]
        return np.log(own + (1 - p[:2].sum()) * flat * np.isnan(known))

    point = np.r_[model.weights_, model.means_.ravel(), model.covariances_.ravel()]
    expected = naive_errors(log_densities, point, lambda p: np.r_[p[:2], 1 - p[:2].sum(), p[2:]])
    np.testing.assert_allclose(lines(model).se, expected, rtol=1e-3)
    assert lines(model, "noise_weight").component.tolist() == [-1]


def test_ordinal_errors_respect_the_common_intercepts():
    rng = np.random.default_rng(0)
    rows = np.digitize(rng.normal(1.6 * (rng.random((600, 1)) < 0.4), 1, (600, 4)), [0, 1.2])
    model = fitted(rows, family="ordinal")

    def chances(p):
        intercepts = np.column_stack([np.zeros(4), p[1:9].reshape(4, 2)])
        return softmax([intercepts, intercepts + np.outer(p[9:], range(3))], axis=2)

    def log_densities(p):
        return np.log([p[0], 1 - p[0]] @ chances(p)[:, range(4), rows].prod(axis=2))

    logits = np.log(model.probabilities_[..., 1:] / model.probabilities_[..., :1])
    point = np.r_[model.weights_[0], logits[0].ravel(), (logits[1] - logits[0])[:, 0]]
    expected = naive_errors(log_densities, point, lambda p: chances(p).ravel())
    np.testing.assert_allclose(lines(model, "probabilities").se, expected, rtol=1e-3)


def test_mixed_columns_and_covariates_are_named_and_right():
    rows, classes = two_groups(n_columns=1)
    rng = np.random.default_rng(3)
    year, is_west = rng.normal(classes), rng.random(400) < 0.3 + 0.3 * classes
    says_yes = rng.random(400) < 0.2 + 0.6 * classes
    frame = pd.DataFrame({"size": rows[:, 0], "says": np.where(says_yes, "yes", "no")})
    frame = frame.assign(year=2000 + year, side=np.where(is_west, "west", "east"))
    model = fitted(frame, family="mixed", covariates=["year", "side"])
    table = lines(model)

    def log_densities(p):
        logits = np.outer(p[0] + p[1] * year + p[2] * is_west, [0, 1])
        joint = logits + stats.norm.logpdf(rows, p[3:5], np.sqrt(p[5:7]))
        joint += stats.bernoulli.logpmf(says_yes[:, None], p[7:])
        return logsumexp(joint, axis=1) - logsumexp(logits, axis=1)

    shown = table[(table.parameter != "weights") & (table.level != "no")]
    assert shown.column.tolist() == ["intercept", "year", "side", *["size"] * 4, "says", "says"]
    assert shown[shown.parameter == "logit"].level.tolist() == ["", "", "west"]
    point = shown.estimate.to_numpy().copy()
    point[0] += 2000 * point[1]
    expected = naive_errors(log_densities, point, lambda p: np.r_[p[0] - 2000 * p[1], p[1:]])
    np.testing.assert_allclose(shown.se, expected, rtol=1e-3)


@pytest.mark.parametrize("n_factors", [1, 2])
def test_factor_errors(n_factors):
    rng = np.random.default_rng(0)
    loadings = (
        rng.uniform(0.6, 1.2, (6, n_factors))
        * np.sign(np.arange(6) % 2 - [[0.5], [-1]]).T[:, :n_factors]
    )
    rows = rng.normal(size=(500, n_factors)) @ loadings.T + rng.normal(size=(500, 6))
    model = fitted(rows, 1, family=Gaussian("factor", n_factors=n_factors))
    turned, free = np.linalg.qr(model.loadings_[0].T)[1].T, np.tril_indices(6, m=n_factors)

    def log_densities(p):
        own = np.zeros_like(turned)
        own[free] = p[6:]
        return stats.multivariate_normal(rows.mean(axis=0), own @ own.T + np.diag(p[:6])).logpdf(
            rows
        )

    expected = naive_errors(log_densities, np.r_[model.noise_variances_[0], turned[free]])
    np.testing.assert_allclose(lines(model, "noise_variances").se, expected[:6], rtol=2e-3)
    if n_factors == 1:
        np.testing.assert_allclose(lines(model, "loadings").se, expected[6:], rtol=2e-3)
    else:
        assert set(lines(model, "loadings").note) == {"depends on the rotation"}


def test_one_component_has_the_textbook_errors():
    rng = np.random.default_rng(0)
    counts, flags = rng.poisson(4, (200, 1)), rng.random((200, 1)) < 0.3
    rate, chance = counts.mean(), flags.mean()
    line = lines(fitted(counts, 1, family="poisson"), "rates").iloc[0]
    assert line.se == pytest.approx(np.sqrt(rate / 200), rel=1e-5)
    assert line.upper == pytest.approx(rate * np.exp(stats.norm.ppf(0.975) * line.se / rate))
    line = lines(fitted(flags, 1, family="bernoulli"), "probabilities").iloc[0]
    assert line.se == pytest.approx(np.sqrt(chance * (1 - chance) / 200), rel=1e-5)
    directions = stats.vonmises_fisher([0.6, 0, 0.8], 20).rvs(300, random_state=0)
    model = fitted(directions, 1, family="von_mises_fisher")
    information = model.concentrations_[0] * np.linalg.norm(directions.sum(axis=0))
    expected = np.sqrt((1 - model.directions_[0] ** 2) / information)
    np.testing.assert_allclose(lines(model, "directions").se, expected, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_errors_follow_units_and_repeats(seed, monkeypatch):
    rows, rng = two_groups(seed)[0], np.random.default_rng(seed)
    repeats, scale = rng.integers(0, 4, len(rows)), 10 ** rng.uniform(-6, 6)
    plain = fitted(rows.repeat(repeats, axis=0), family="gaussian")
    expected = lines(plain, "means").sort_values(["column", "estimate"]).se * scale
    monkeypatch.setattr(information, "_CELLS", 2000)  # Many blocks.
    other = fitted((rows + 1000) * scale, weights=repeats, family="gaussian", weight_kind="counts")
    found = lines(other, "means").sort_values(["column", "estimate"]).se
    np.testing.assert_allclose(found, expected, rtol=1e-3)


def test_the_default_model_has_means_in_the_users_units():
    rows = np.exp(two_groups(n_rows=1000)[0] / 2)
    model = fitted(rows, 1)
    table = lines(model, "means")
    np.testing.assert_allclose(table.estimate, model.means_.ravel())
    np.testing.assert_allclose(table.se, stats.sem(rows), rtol=0.3)
    assert len(lines(model, "latent_means")) == 2


def test_what_is_fixed_has_no_error():
    rows = two_groups(n_columns=1)[0]
    model = fitted(rows, 1, family=Gaussian(fixed={"covariances": 4.0}))
    assert lines(model).note.tolist() == ["fixed", "", "fixed"]
    assert lines(model, "means").se.item() == pytest.approx(2 / np.sqrt(400), rel=1e-5)


def test_a_boundary_gets_no_interval():
    rows, classes = two_groups()
    flags = np.random.default_rng(0).random((400, 5)) < 0.15 + 0.7 * classes[:, None]
    flags[:, 0] &= classes == 1
    table = lines(fitted(flags, known=classes, family="bernoulli"))
    marked = table[table.note != ""]
    assert marked[["component", "column", "note"]].to_numpy().tolist() == [
        [0, "x0", "on the boundary"]
    ]
    assert marked[["se", "lower", "upper"]].isna().all(axis=None)
    flat = np.random.default_rng(0).uniform(size=rows.shape)  # Lighter tails than any t has.
    assert lines(fitted(flat, 1, family=StudentT())).note.iloc[-1] == "on the boundary"


def test_an_unidentified_model_gets_no_interval():
    rng = np.random.default_rng(0)
    flags = rng.random((500, 2)) < 0.2 + 0.6 * (rng.random((500, 1)) < 0.5)
    table = lines(fitted(flags, family="bernoulli"))
    assert set(table.note) == {"not identified"}
    assert table.se.isna().all()
    # Two factors of three columns leave the means identified, and nothing else.
    table = lines(fitted(two_groups(n_columns=3)[0], 1, family=Gaussian("factor", n_factors=2)))
    assert table[table.se.notna()].parameter.tolist() == ["means"] * 3


def test_a_fit_that_stopped_short_gets_no_interval():
    start = {"means": [[-1, -1], [0, 0]]}
    model = fitted(two_groups()[0], family="gaussian", algorithm=EM(max_iter=1), init=start)
    assert set(lines(model).note) == {"not at a maximum"}


def test_a_covariate_that_separates_the_classes_gets_no_interval():
    rows, classes = two_groups()
    rows = np.column_stack([rows + 5 * classes[:, None], classes + np.linspace(0, 0.5, 400)])
    model = fitted(rows, family="gaussian", covariates=[2])
    assert set(lines(model, "logit").note) == {"on the boundary"}
    assert lines(model, "means").se.notna().all()


def test_a_constant_column_leaves_the_others_their_errors():
    rows = two_groups()[0]
    table = lines(fitted(np.column_stack([rows, np.ones(400)]), family="gaussian"), "means")
    assert set(table[table.column == "x2"].note) == {"on the boundary"}
    expected = lines(fitted(rows, family="gaussian"), "means").se
    np.testing.assert_allclose(sorted(table.se.dropna()), sorted(expected), rtol=1e-3)
