import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score
from support import blobs, coins

from mixpipe import MixpipeError, Mixture
from mixpipe.families import Auto, Gaussian
from mixpipe.fitting.criteria import MAXIMISED

# The BIC of mclust 6.0.0's Mclust() with its defaults.
MCLUST = {
    "faithful": 2314.316296,
    "iris": 561.728463,
    "banknote": 1607.573641,
    "acidity": 392.072311,
    "gvhd_pos": 417511.6,
}


def grid(n_clusters, seed=0, each=80):
    labels = np.arange(n_clusters * each) % n_clusters
    noise = np.random.default_rng(seed).normal(size=(len(labels), 2))
    return 12 * np.column_stack(divmod(labels, 6)) + noise, labels


@pytest.mark.slow
@pytest.mark.parametrize("table", MCLUST)
def test_bic_is_as_good_as_mclusts(table, request):
    if table == "iris":
        rows = load_iris().data
    else:
        path = request.getfixturevalue("shared_data") / f"{table}.csv"
        rows = pd.read_csv(path).select_dtypes("number")
    model = Mixture(family=Gaussian("auto")).fit(rows)
    assert model.bic(rows) <= MCLUST[table]
    assert model.weights_.min() * len(rows) > 10
    assert not model.warnings_
    chosen = pd.DataFrame(model.selection_).query("chosen").squeeze()
    assert chosen.bic == pytest.approx(model.bic(rows), abs=1e-3)
    assert (chosen.covariance, chosen.n_components) == (
        model.family_.covariance,
        model.n_components_,
    )


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["em", "vbem"])
@pytest.mark.parametrize("seed", range(3))
def test_the_range_grows_to_thirty_clusters(algorithm, seed):
    rows, labels = grid(30, seed)
    model = Mixture(algorithm=algorithm, random_state=seed).fit(rows)
    assert model.n_components_ == 30
    assert adjusted_rand_score(labels, model.predict(rows)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["em", "vbem"])
@pytest.mark.parametrize("seed", range(5))
def test_noise_is_one_component_and_coins_are_three(algorithm, seed):
    noise = np.random.default_rng(seed).normal(size=(200, 1 + seed))
    assert Mixture(algorithm=algorithm).fit(noise).n_components_ == 1
    assert Mixture(algorithm=algorithm).fit(coins(600, 20, seed=seed)[0]).n_components_ == 3


@pytest.mark.slow
@pytest.mark.parametrize("criterion", ["net_evidence", "evidence", "bic", "icl", "aic", "held_out"])
def test_the_winner_is_best_by_its_criterion(criterion):
    rows, _ = blobs(600, spacing=5)
    model = Mixture(criterion=criterion, max_components=5).fit(rows)
    table = pd.DataFrame(model.selection_).query("not collapsed")
    best = table[criterion].idxmax() if criterion in MAXIMISED else table[criterion].idxmin()
    assert table.chosen[best]
    assert table.n_components[best] == model.n_components_ >= 3
    assert model.log_likelihood_ == pytest.approx(600 * model.score(rows))


def test_icl_prefers_clusters_that_can_be_told_apart():
    rows = np.random.default_rng(0).normal(size=(4000, 1)) + np.tile([[0], [2.2]], (2000, 1))
    assert [Mixture(criterion=name).fit(rows).n_components_ for name in ("bic", "icl")] == [2, 1]


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["em", "vbem"])
@pytest.mark.parametrize("n_components", [4, "auto"])
def test_round_equal_clusters_get_the_simplest_structure(algorithm, n_components):
    model = Mixture(n_components, family=Gaussian("auto"), algorithm=algorithm, max_components=6)
    model.fit(grid(4)[0])
    assert (model.family_.covariance, model.n_components_) == ("EII", 4)


def items(rng, n_rows, size, shift):
    """Two equal classes, in which every item's probability is so far above and below a half."""
    return rng.random((n_rows, size)) < 0.5 + shift * rng.choice([-1, 1], (n_rows, 1))


def test_weak_latent_classes_that_predict_better_are_found():
    found = []
    for seed in range(10):
        rows, unseen = np.split(items(np.random.default_rng(seed), 21_000, 6, 0.11), [1000])
        model = Mixture().fit(rows)
        found.append(model.score(unseen) > Mixture(1).fit(rows).score(unseen) + 1e-6)
    assert sum(found) >= 8


def test_a_probability_of_zero_is_charged_less():
    """Plain AIC3 would leave one group: the second class gains under 6 with 4 parameters."""
    patterns = np.indices((2, 2, 2)).reshape(3, -1).T
    counts = 40 + 36 * patterns.all(axis=1)
    model = Mixture().fit(patterns.repeat(counts, axis=0))
    assert 4.5 < np.diff(model.selection_["log_likelihood"])[0] < 6
    assert model.n_components_ == 2


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(100, 3, 2), (3000, 4, 2), (300, 10, 2), (500, 6, 4)])
def test_independent_levels_are_one_group(shape):
    tables = (np.random.default_rng(seed).integers(shape[2], size=shape[:2]) for seed in range(20))
    assert sum(Mixture().fit(rows).n_components_ == 1 for rows in tables) >= 19


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"criterion": "evidence"}, {"family": Gaussian("spherical")}])
def test_no_limit_binds_unless_one_is_set(settings):
    rng = np.random.default_rng(0)
    rows = rng.uniform(-10, 10, (110, 20)).repeat(20, axis=0) + rng.normal(size=(2200, 20))
    model = Mixture(**settings).fit(rows)
    assert model.n_components_ == 110
    assert not model.warnings_


def test_the_upper_limit_is_reported():
    with pytest.warns(UserWarning, match="max_components=4"):
        assert Mixture(family="gaussian", max_components=4).fit(grid(12)[0]).n_components_ == 4


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"n_components": 12}, {"algorithm": "vbem"}])
def test_large_data_is_searched_on_a_sample_and_fitted_whole(settings, monkeypatch):
    rows, labels = grid(12, each=500)
    settings = settings | {"family": Auto("full")}  # On round clusters `diag` all but ties with it.
    whole = Mixture(**settings, init=labels).fit(rows)
    monkeypatch.setattr("mixpipe.fitting.search.subsample_size", lambda *_: 1000)
    assert Mixture(**settings).fit(rows).log_likelihood_ == pytest.approx(whole.log_likelihood_)


def test_vbem_takes_no_other_criterion():
    with pytest.raises(MixpipeError, match="ELBO"):
        Mixture(algorithm="vbem", criterion="aic").fit(grid(2)[0])
