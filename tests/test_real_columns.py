"""Columns as tables really hold them, under default settings.

`MIXPIPE_TEST_SEEDS=10` runs each generated case on so many seeds, of which nine in ten must hold.
"""

import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.datasets import load_digits, make_blobs
from sklearn.metrics import adjusted_rand_score as ari
from sklearn.model_selection import StratifiedKFold, cross_val_score

from mixpipe import Mixture, MixtureClassifier
from mixpipe.families import Auto, Gaussian

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
N_SEEDS = int(os.environ.get("MIXPIPE_TEST_SEEDS", "1"))


def holds(check):
    outcomes = [check(np.random.default_rng(seed), seed) for seed in range(N_SEEDS)]
    assert np.mean(outcomes) >= 0.9, outcomes


def normals(rng, sizes, means, deviations):
    """Rows, their groups, and the groups that the true parameters would give."""
    groups, means = np.repeat(np.arange(len(sizes)), sizes), np.array(means, float)
    deviations = np.broadcast_to(deviations, len(sizes))[:, None]
    rows = rng.normal(means[groups], deviations[groups])
    scores = stats.norm.logpdf(rows[:, None], means, deviations).sum(axis=2)
    return rows, groups, (scores + np.log(sizes)).argmax(axis=1)


def counts(rng):
    rates, groups = np.array([[0.5, 0.5, 1], [5, 6, 4]]), np.arange(500) % 2
    rows = rng.poisson(rates[groups])
    return rows, groups, stats.poisson.logpmf(rows[:, None], rates).sum(axis=2).argmax(axis=1)


def beside_counts(rng):
    rows, groups, best = normals(rng, [250, 250], [[0, 0], [3, 3]], 1)
    return np.column_stack([rows, rng.poisson(0.4, 500)]), groups, best


def far_apart(n_rows, size, count=5):
    return lambda rng: normals(
        rng, [n_rows // count] * count, rng.uniform(-10, 10, (count, size)), 1
    )


def close_blobs(rng):
    seed = rng.integers(1000)
    rows, groups = make_blobs(1000, 100, centers=4, center_box=(-1, 1), random_state=seed)
    return rows, groups, groups


def topics(rng):
    rows, groups, best = normals(rng, [50] * 4, rng.normal(size=(4, 48)), 1)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True), groups, best


def on_a_grid(rng):
    means = 7 * np.indices((6, 5)).reshape(2, -1).T + rng.uniform(-1, 1, (30, 2))
    return normals(rng, [100] * 30, means, 1)


GENERATED = {
    "counts": counts,
    "beside counts": beside_counts,
    "a knot": lambda rng: normals(rng, [480, 20], [[0, 0], [0.5, 0.5]], [1, 0.02]),
    "a knot in 3-D": lambda rng: normals(rng, [1960, 40], [[0] * 3, [0.5] * 3], [1, 0.05]),
    "500 x 30": far_apart(500, 30),
    "1,000 x 50": far_apart(1000, 50),
    "5,000 x 100": far_apart(5000, 100),
    "60 x 10": far_apart(60, 10, 6),
    "close blobs": close_blobs,
    "topics": topics,
    "thirty on a grid": on_a_grid,
    "overlapping": lambda rng: normals(rng, [1000] * 3, [[0], [3.5], [7]], 1),
}


@pytest.mark.parametrize("name", GENERATED)
def test_the_groups_are_found(name):
    def found(rng, seed):
        rows, groups, best = GENERATED[name](rng)
        model = Mixture(random_state=seed).fit(rows)
        is_close = ari(groups, model.predict(rows)) >= ari(groups, best) - 0.05
        return is_close and model.n_components_ == groups.max() + 1

    holds(found)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.lognormal(3, 1, (1000, 1)),
        lambda rng: rng.lognormal(0, 0.4, (1000, 1)),
        lambda rng: rng.integers(1, 5, (500, 6)),
        lambda rng: (
            rng.normal(size=(80, 8)) @ rng.normal(size=(8, 100)) + rng.normal(size=(80, 100))
        ),
    ],
    ids=["lognormal", "mildly skewed", "ratings", "wide and correlated"],
)
def test_one_population_is_one_group(make):
    holds(lambda rng, seed: Mixture(random_state=seed).fit(make(rng)).n_components_ == 1)


def test_with_k_given_the_textbook_search_prefers_no_overfit():
    def found(rng, seed):
        rows, groups, _ = close_blobs(rng)
        return (
            ari(groups, Mixture(4, family="gaussian", random_state=seed).fit_predict(rows)) > 0.95
        )

    holds(found)


def test_zeros_among_amounts_are_drawn_as_zeros():
    def alike(rng, seed):
        rows = np.r_[np.zeros(400), rng.lognormal(3, 1, 600)][:, None]
        drawn = Mixture(random_state=seed).fit(rows).sample(20_000)[0]
        return drawn.min() == 0 and abs((drawn == 0).mean() - 0.4) < 0.015

    holds(alike)


def test_a_limit_takes_no_component():
    def found(rng, seed):
        rows = np.vstack([normals(rng, [600, 370], [[1], [2.5]], 0.25)[0], np.full((30, 1), 4.5)])
        means = Mixture(2, random_state=seed).fit(rows).means_.ravel()
        return np.allclose(np.sort(means), [1, 2.5], atol=0.05)

    holds(found)


@pytest.fixture
def table(shared_data):
    return lambda name: pd.read_csv(shared_data / f"{name}.csv")


def test_coded_answers_are_as_words(table):
    codes = table("studies/gss82")
    words = codes.map(["none", "good", "depends", "waste"].__getitem__)
    coded, worded = Mixture().fit(codes), Mixture().fit(words)
    assert coded.n_components_ == worded.n_components_ == 3
    assert ari(coded.predict(codes), worded.predict(words)) == 1
    assert coded.log_likelihood_ == pytest.approx(-2754.5454, abs=0.01)  # poLCA's.


def test_an_election_has_classes_that_follow_party_and_vote(table):
    frame = table("election")
    groups = frame.groupby(Mixture().fit_predict(frame))
    assert 3 <= len(groups) <= 8
    parties, votes = (
        groups["PARTY"].mean(),
        groups["VOTE3"].agg(lambda own: (own == 2).sum() / own.count()),
    )
    assert parties.min() < 2.5
    assert parties.max() > 5.5
    assert np.corrcoef(parties, votes)[0, 1] > 0.95


def test_ratings_give_the_same_graded_classes_from_every_seed(table):
    frame = table("studies/bfi")[["N1", "N2", "N3", "N4", "N5"]]
    first, *others = (Mixture(random_state=seed).fit(frame) for seed in range(max(2, N_SEEDS)))
    assert first.n_components_ > 2
    assert (np.diff(first.means_[first.means_[:, 0].argsort()], axis=0) > 0).all()
    assert all(ari(first.predict(frame), other.predict(frame)) > 0.99 for other in others)


@pytest.mark.parametrize("family", [Auto("EEI"), Gaussian("EEI")], ids=["auto", "gaussian"])
def test_no_class_is_one_value_of_a_scale(table, family):
    frame = table("studies/pisa_cc")
    labels = Mixture(family=family).fit_predict(frame)
    assert frame.groupby(labels).nunique().min(axis=None) > 1


def test_medical_spending_has_its_zeros_and_no_class_of_one_row(table):
    frame = table("studies/MedExp")
    model = Mixture().fit(frame)
    drawn = np.asarray(model.sample(20_000)[0])
    assert drawn.min() == 0
    assert (drawn == 0).mean() == pytest.approx((frame["med"] == 0).mean(), abs=0.015)
    assert model.weights_.min() * len(frame) > 50


def test_a_mistyped_cell_is_the_least_likely_and_no_group(table):
    clean = table("faithful")
    frame = clean.copy()
    frame.loc[0, "waiting"] = 790
    model = Mixture().fit(frame)
    assert ari(Mixture().fit_predict(clean), model.predict(frame)) == 1
    assert model.score_samples(frame).argmin() == 0


def test_a_code_is_named_and_leaves_the_groups_alone(table):
    frame = table("faithful")
    clean = Mixture().fit(frame)
    labels = clean.predict(frame)
    frame.loc[::10, "waiting"] = -99
    model = Mixture().fit(frame)
    assert ari(labels, model.predict(frame)) == 1
    assert_allclose(model.means_, clean.means_, rtol=0.01)
    assert "column 'waiting' is -99" in " ".join(model.warnings_)


def test_any_number_gets_a_score_that_falls_with_its_distance():
    rows = load_digits().data
    model = Mixture(3, search=False).fit(rows[np.arange(len(rows)) % 4 > 0])
    assert np.isfinite(model.score_samples(rows[::4])).all()
    assert model.covariances_.shape == (3, 64, 64)
    for values in ([17.5, 30, 1e3, 1e9], [-1.5, -30, -1e3, -1e9]):
        moved = np.tile(rows[1], (64, 4, 1))
        moved[np.arange(64), :, np.arange(64)] = values
        scores = model.score_samples(moved.reshape(-1, 64)).reshape(64, 4)
        assert np.isfinite(scores).all()
        assert (np.diff(scores, axis=1) < 0).all()


def test_the_classifier_reads_digits():
    rows, digits = load_digits(return_X_y=True)
    folds = StratifiedKFold(5, shuffle=True, random_state=0)
    classifier = MixtureClassifier("auto" if N_SEEDS > 1 else 1)
    assert cross_val_score(classifier, rows, digits, cv=folds).mean() >= 0.98


def test_two_bunches_of_a_few_numbers_are_two_groups():
    rng = np.random.default_rng(0)
    bunches = rng.integers(0, 4, 400) + 100 * (np.arange(400) % 2)
    model = Mixture().fit(np.column_stack([bunches, rng.normal(size=400)]))
    assert_allclose(np.sort(model.means_[:, 0]), [1.5, 101.5], atol=0.2)
    tiny = [[1, 2], [1, 4], [1, 0], [10, 2], [10, 4], [10, 0]]
    assert_allclose(np.sort(Mixture(2).fit(tiny).means_[:, 0]), [1, 10], atol=0.1)


def test_a_few_rows_that_are_far_in_several_columns_are_a_group():
    rows = normals(np.random.default_rng(0), [100, 4], [[0, 0], [30, 30]], 1)[0]
    assert_allclose(Mixture(2).fit(rows).means_[1], rows[100:].mean(axis=0))


@pytest.mark.parametrize("groups", [{"gaussian": [0]}, {"gaussian": ["x0"], "transformed": [1]}])
def test_a_named_column_keeps_its_scale_and_none_is_lost(groups):
    rows = np.random.default_rng(0).lognormal(size=(300, 3))
    model = Mixture(1, family=Auto(groups=groups)).fit(rows)
    assert (model.family_.warp.power == 1).tolist() == [True, False, False]


def test_numbers_near_zero_are_fitted_or_refused():
    rng = np.random.default_rng(0)
    rows = np.column_stack([10 ** -rng.uniform(0, 200, 300), rng.normal(size=300)])
    assert np.isfinite(Mixture(2).fit(rows).score_samples(rows)).all()
    with pytest.raises(ValueError, match="'x1' varies by only"):
        Mixture().fit(rows * [1, 1e-160])


def test_later_chunks_may_hold_other_values_than_the_first():
    rng, model = np.random.default_rng(0), Mixture(1)
    for rate in [1] + [20] * 30:
        model.partial_fit(np.column_stack([rng.poisson(rate, 200), rng.normal(size=200)]))
    assert model.means_[0, 0] == pytest.approx(20, abs=0.5)
