import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from scipy.special import betaln
from support import assert_never_falls, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import VBEM, Gibbs
from mixpipe.families import Gaussian, Mixed

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def field(size=2, seed=0):
    """Two clusters of 300 and 200 rows, and 100 strewn about."""
    rng = np.random.default_rng(seed)
    clusters = rng.normal(size=(500, size)) + np.repeat([-6, 6], [300, 200])[:, None]
    return np.vstack([clusters, rng.uniform(-25, 25, (100, size))])


def test_chevron_matches_mclust(shared_data):
    frame = pd.read_csv(shared_data / "studies" / "chevron.csv")[["x", "y"]]
    model = Mixture(family="gaussian", noise=True).fit(frame)
    assert model.log_likelihood_ == pytest.approx(-10525.21129682, abs=1e-3)
    found = [*np.sort(model.weights_), model.noise_weight_]
    assert_allclose(found, [0.11775496, 0.12833747, 0.75390757], atol=1e-4)


def test_the_density_is_the_plain_formula_with_counts_levels_and_missing_cells():
    rng, x = np.random.default_rng(1), with_missing(field(1), 0.1)[:, 0]
    visits, kind = rng.poisson(3, 600), rng.integers(3, size=600)
    frame = pd.DataFrame({"x": x, "visits": visits, "kind": np.array(list("abc"))[kind]})
    model = Mixture(2, family=Mixed({"poisson": ["visits"]}), noise=True).fit(frame)
    normal = stats.norm(model.gaussian_means_, np.sqrt(model.gaussian_covariances_[:, 0]))
    own = np.where(x == x, normal.pdf(x), 1) * stats.poisson(model.poisson_rates_).pmf(visits)
    own *= model.weights_[:, None] * model.categorical_probabilities_[:, 0, kind]
    flat = np.where(x == x, 1 / (np.nanmax(x) - np.nanmin(x)), 1) / (np.ptp(visits) + 1) / 3
    joint = np.vstack([own, model.noise_weight_ * flat])
    assert_allclose(model.score_samples(frame), np.log(joint.sum(axis=0)))
    assert_allclose(model.predict_proba(frame), (joint / joint.sum(axis=0)).T, atol=1e-12)
    assert_array_equal(model.predict(frame), np.array([0, 1, -1])[joint.argmax(axis=0)])
    assert model.log_likelihood_ == pytest.approx(np.log(joint.sum(axis=0)).sum())
    assert model.n_parameters_ == 2 * (2 + 1 + 2) + 2
    assert_never_falls(model.history_)
    drawn, labels = model.sample(3000, component=-1)
    assert set(labels) == {-1}
    assert (
        stats.kstest(
            drawn["x"], stats.uniform(np.nanmin(x), np.nanmax(x) - np.nanmin(x)).cdf
        ).pvalue
        > 1e-3
    )
    assert set(drawn["visits"]) == set(range(visits.min(), visits.max() + 1))


@pytest.mark.parametrize(
    "algorithm", ["em", "vbem", Gibbs(chains=2, draws=300, burn_in=50)], ids=["em", "vbem", "gibbs"]
)
def test_every_algorithm_finds_the_clusters_and_the_noise(algorithm, tmp_path):
    rows = with_missing(field(), 0.03)
    model = Mixture(algorithm=algorithm, noise=True).fit(rows, sample_weight=np.full(600, 1.0))
    assert_allclose(
        [*np.sort(model.weights_), model.noise_weight_], [1 / 3, 1 / 2, 1 / 6], atol=0.02
    )
    assert model.weights_.sum() + model.noise_weight_ == pytest.approx(1)
    assert (model.predict(rows[500:]) == -1).mean() > 0.85
    assert (model.sample(20_000)[1] == -1).mean() == pytest.approx(model.noise_weight_, abs=0.01)
    if algorithm != "em":
        table = pd.DataFrame(model.posterior_).set_index("parameter")
        assert table.sd["noise_weight[0]"] == pytest.approx((5 / 36 / 600) ** 0.5, rel=0.25)
    model.save(tmp_path / "model.h5")
    assert_array_equal(
        Mixture.load(tmp_path / "model.h5").predict_proba(rows), model.predict_proba(rows)
    )


def test_where_nothing_is_in_doubt_the_elbo_is_the_evidence():
    rows = np.r_[np.random.default_rng(0).normal(size=40), -1e9, 1e9, 3e8][:, None]
    family = Gaussian(m0=0, beta0=1, w0=1, nu0=2)
    model = Mixture(
        1, family=family, algorithm=VBEM(), noise=True, init={"means": [0], "covariances": [1]}
    )
    clean = Mixture(1, family=family, algorithm=VBEM()).fit(rows[:40]).history_[-1]
    expected = clean + betaln(1 + 3, 1 + 40) - 3 * np.log(2e9)
    assert model.fit(rows).history_[-1] == pytest.approx(expected, abs=1e-4)


def test_it_integrates_to_one_and_still_takes_a_row_beyond_its_box():
    rows, grid = field(1), np.linspace(-40, 40, 80_001)[:, None]
    model = Mixture(2, noise=True).fit(rows)
    assert trapezoid(np.exp(model.score_samples(grid)), grid[:, 0]) == pytest.approx(1, abs=1e-4)
    assert model.score(grid[::100]) == pytest.approx(model.score_samples(grid[::100]).mean())
    assert model.predict([[1000.0]]).tolist() == [-1]


def test_a_known_row_is_never_noise():
    rows, known = field(), np.full(600, None)
    known[[0, 599]], known[400] = "left", "right"
    assert Mixture(2, noise=True).fit_predict(rows, known=known)[[0, 400, 599]].tolist() == [
        0,
        1,
        0,
    ]


def test_fixed_weights_are_refused():
    with pytest.raises(MixpipeError, match="cannot be fixed"):
        Mixture(family=Gaussian(fixed={"weights": [0.5, 0.5]}), noise=True).fit(field())
