"""Counts and amounts, with and without extra zeros, against SciPy and direct optimisation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize
from scipy.special import expit, logit, logsumexp
from support import assert_never_falls, textbook, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import Gibbs
from mixpipe.core import registry
from mixpipe.families import Gamma, LogNormal, Mixed, NegativeBinomial, Poisson
from mixpipe.inference.profiles import profiles_of

PLAIN = {
    "poisson": lambda rates: stats.poisson(rates),
    "negative_binomial": lambda means, sizes: stats.nbinom(sizes, sizes / (sizes + means)),
    "gamma": lambda means, shapes: stats.gamma(shapes, scale=means / shapes),
    "lognormal": lambda log_means, log_variances: stats.lognorm(
        np.sqrt(log_variances), scale=np.exp(log_means)
    ),
}
FIRST, SECOND = np.array([[1.5, 9], [7, 2.5]]), np.array([[2.0, 5], [1.2, 3]])
TRUTH = {
    "poisson": {"rates": FIRST},
    "negative_binomial": {"means": FIRST, "sizes": SECOND},
    "gamma": {"means": FIRST, "shapes": SECOND},
    "lognormal": {"log_means": np.log(FIRST), "log_variances": 1 / SECOND},
}
WEIGHTS, ZEROS = np.array([0.4, 0.6]), np.array([[0.3, 0.1], [0.2, 0.45]])
CASES = [(name, inflated) for name in PLAIN for inflated in (False, True)]


def family_of(name, inflated, **options):
    return registry.create("family", name, {"zero_inflated": inflated, **options})


def true_model(name, inflated):
    zeros = {"zero_probabilities": ZEROS} if inflated else {}
    return Mixture.from_parameters(
        family_of(name, inflated), weights=WEIGHTS, **TRUTH[name], **zeros
    )


def log_cells(name, rows, zero_probabilities=0, **parameters):
    """N x K x D, and 0 where a cell is missing."""
    plain, cells = PLAIN[name](**parameters), rows[:, None]
    with np.errstate(divide="ignore"):
        if hasattr(plain.dist, "pmf"):
            own = plain.logpmf(cells)
        else:
            own = np.where(cells == 0, -np.inf, plain.logpdf(cells))
        extra = np.log(zero_probabilities * (cells == 0))
    return np.logaddexp(extra, np.log1p(-zero_probabilities) + np.nan_to_num(own)) * ~np.isnan(
        cells
    )


@pytest.mark.parametrize(("name", "inflated"), CASES)
def test_scores_moments_and_conditionals_are_scipys(name, inflated):
    model, zeros = true_model(name, inflated), ZEROS * inflated
    rows = with_missing(model.sample(200, random_state=0)[0])
    joint = np.log(WEIGHTS) + log_cells(name, rows, zeros, **TRUTH[name]).sum(axis=2)
    assert_allclose(model.score_samples(rows), logsumexp(joint, axis=1), atol=1e-9)

    plain = PLAIN[name](**TRUTH[name])
    means, squares = (1 - zeros) * plain.mean(), (1 - zeros) * plain.moment(2)
    expected = model.predict_proba(rows) @ means
    assert_allclose(model.impute(rows), np.where(np.isnan(rows), expected, rows))
    profiles = profiles_of(model._fit.model.family.parts, model._fit.model.parameters)
    assert_allclose(np.hstack([each.centres for each in profiles]), means)
    assert_allclose(np.hstack([each.spreads for each in profiles]) ** 2, squares - means**2)

    parts = model.marginal([0]).score([[3]]) + model.conditional({0: 3}).score([[2]])
    assert_allclose(parts, model.score([[3, 2]]))


@pytest.mark.parametrize("held", [None, 0, -1])
@pytest.mark.parametrize(("name", "inflated"), CASES)
def test_no_optimiser_improves_on_a_weighted_fit(name, inflated, held):
    truth = true_model(name, inflated)
    rows = with_missing(truth.sample(200, component=0, random_state=1)[0])[:, :1]
    weights, names = np.arange(200) % 3, list(truth.family_.parameters)
    fixed = {} if held is None else {names[held]: 0.4}
    model = Mixture(1, family=family_of(name, inflated, fixed=fixed))
    model.fit(rows, sample_weight=weights)
    links = {"log_means": (float, float), "zero_probabilities": (logit, expit)}
    free = {key: links.get(key, (np.log, np.exp)) for key in names if key not in fixed}

    def cost(point):
        own = {key: link[1](value) for (key, link), value in zip(free.items(), point, strict=True)}
        return -weights @ log_cells(name, rows, **own, **fixed).ravel()

    point = [link[0](getattr(model, f"{key}_").item()) for key, link in free.items()]
    assert_allclose(-cost(point), model.log_likelihood_, atol=1e-6)
    assert not free or minimize(cost, point).fun > cost(point) - 1e-5


@pytest.mark.filterwarnings("ignore:.*collapsed")
@example(("negative_binomial", True), 0.8984, 2.7128, 0.17543, 347)  # A size leaves its bound.
@given(
    st.sampled_from(CASES),
    st.floats(-1, 4),
    st.floats(-1.5, 3),
    st.floats(0, 0.9),
    st.integers(0, 1000),
)
def test_no_step_lowers_the_likelihood_of_rounded_rows(case, log_mean, log_shape, zeros, seed):
    (name, inflated), rng = case, np.random.default_rng(seed)
    rows = rng.poisson(rng.gamma(10**log_shape, 10 ** (log_mean - log_shape), (60, 2)))
    rows = (rows + (name in ("gamma", "lognormal"))) * (rng.random((60, 2)) >= zeros * inflated)
    model = textbook(3, 8, family=family_of(name, inflated), init="random")
    assert_never_falls(model.fit(with_missing(rows, 0.1)).history_)
    assert np.isfinite(model.history_).all()


@pytest.mark.filterwarnings("ignore:.*collapsed")
@pytest.mark.parametrize("family", [Gamma(), LogNormal()])
def test_a_tied_value_gets_no_more_than_its_probability(family):
    rows = np.append(np.random.default_rng(0).gamma(3, 8, 200).round(1), [90.0] * 40)[:, None]
    model = Mixture(2, family=family, init=rows[:, 0] == 90, search=False).fit(rows)
    assert_allclose(0.1 * np.exp(model.score([[90.0]])), 40 / 240, rtol=0.01)
    assert "collapsed" in model.warnings_[0]


@pytest.mark.parametrize("family", [Gamma, LogNormal])
def test_amounts_ignore_their_units_and_say_what_to_do_with_zeros(family):
    rows = true_model("gamma", True).sample(300, random_state=0)[0]
    small, large = (
        textbook(2, 10, family=family(zero_inflated=True)).fit(rows * unit) for unit in (1e-9, 1e12)
    )
    assert_allclose(small.predict_proba(rows * 1e-9), large.predict_proba(rows * 1e12), atol=1e-8)
    with pytest.raises(MixpipeError, match=r"holds 0.*zero_inflated"):
        Mixture(1, family=family()).fit(rows)


@pytest.mark.parametrize("name", PLAIN)
def test_a_column_of_zeros_scores_any_cell(name):
    rows = true_model(name, True).sample(100, random_state=0)[0] * [1, 0]
    model = textbook(2, 5, family=family_of(name, True)).fit(rows)
    assert_allclose(model.marginal([1]).score([[0]]), 0, atol=1e-6)
    assert np.isfinite(model.score([[1, 5]]))


def test_counts_without_extra_variance_or_zeros_get_the_poissons_likelihood():
    rows = np.random.default_rng(0).binomial(8, 0.3, (500, 2))
    plain = Mixture(1, family="poisson").fit(rows)
    for family in (Poisson(zero_inflated=True), NegativeBinomial(zero_inflated=True)):
        model = Mixture(1, family=family).fit(rows)
        assert model.converged_ and model.n_iter_ < 10
        assert_allclose(model.log_likelihood_, plain.log_likelihood_, atol=1e-3)


def test_the_two_part_lognormals_elbo_is_its_evidence():
    rows = true_model("lognormal", True).sample(60, component=0, random_state=0)[0][:, :1]
    model = Mixture(1, family=LogNormal(zero_inflated=True), algorithm="vbem").fit(rows)
    logs = np.log(rows[rows > 0])
    # The prior is centred on the data, whose logarithms form one cluster.
    scale = logs.var() / 1.005 * (np.eye(len(logs)) + 100)
    evidence = stats.multivariate_t(np.full(len(logs), logs.mean()), scale, 2.01).logpdf(logs)
    zeros = stats.betabinom.logpmf(len(logs), 60, 0.5, 0.5) - stats.binom.logpmf(len(logs), 60, 0.5)
    assert_allclose(model.history_[-1], evidence - logs.sum() + zeros - 60 * np.log(2), atol=0.01)


@pytest.mark.slow
def test_gibbs_draws_cover_a_two_part_lognormal():
    rows = true_model("lognormal", True).sample(400, component=0, random_state=0)[0]
    sampler = Gibbs(draws=200, burn_in=10)
    model = Mixture(1, family=LogNormal(zero_inflated=True), algorithm=sampler).fit(rows)
    for name, truth in (TRUTH["lognormal"] | {"zero_probabilities": ZEROS}).items():
        draws = model.draws_[name]
        assert (np.abs(draws.mean(axis=(0, 1)) - truth[0]) < 4 * draws.std(axis=(0, 1))).all()


def test_they_mix_and_are_saved(tmp_path):
    tables = [true_model(name, True).sample(150, random_state=0)[0] for name in PLAIN]
    groups = {name: [2 * index, 2 * index + 1] for index, name in enumerate(PLAIN)}
    family = Mixed(groups, {name: {"zero_inflated": True} for name in PLAIN})
    model = textbook(2, 5, family=family).fit(rows := with_missing(np.hstack(tables)))
    joint = np.log(model.weights_)
    for name, columns in groups.items():
        own = {
            key: getattr(model, f"{name}_{key}_") for key in (*TRUTH[name], "zero_probabilities")
        }
        joint = joint + log_cells(name, rows[:, columns], **own).sum(axis=2)
    model.save(tmp_path / "model.h5")
    found = Mixture.load(tmp_path / "model.h5").score_samples(rows)
    assert_allclose(found, logsumexp(joint, axis=1), atol=1e-6)


def study(shared_data, file, column):
    return pd.read_csv(shared_data / "studies" / file)[[column]]


def test_doctor_visits_as_mass_and_direct_optimisation_fit_them(shared_data):
    visits = study(shared_data, "NMES1988.csv", "visits")
    one, two = (Mixture(size, family="negative_binomial").fit(visits) for size in (1, 2))
    assert_allclose([one.log_likelihood_, one.bic(visits)], [-12492.82937, 25002.44019], atol=1e-4)
    assert_allclose([one.means_.item(), one.sizes_.item()], [5.77439855, 0.99493083], rtol=1e-6)
    assert two.converged_ and two.log_likelihood_ > -12447.03089


def test_articles_as_statsmodels_fits_them(shared_data):
    articles = study(shared_data, "bioChemists.csv", "art")
    model = Mixture(1, family=Poisson(zero_inflated=True)).fit(articles)
    found = model.log_likelihood_, model.zero_probabilities_.item(), model.rates_.item()
    assert_allclose(found, [-1679.391084, 0.2066166, 2.1337817], atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_medical_expenses_at_least_as_well_as_mclust_fits_them(shared_data, seed):
    expenses = study(shared_data, "MedExp.csv", "med")
    model = Mixture(2, family=LogNormal(zero_inflated=True), random_state=seed).fit(expenses)
    assert model.converged_ and not model.warnings_ and model.log_likelihood_ > -28192.37642
    assert_allclose(model.weights_ @ model.zero_probabilities_, 0.23196986, rtol=1e-6)
