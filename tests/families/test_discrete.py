import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp
from support import coins, counts, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.backends.cpu import LocalRows
from mixpipe.families import Categorical, Poisson

# poLCA 1.6.0.1, best of 30 to 50 restarts: table, columns, complete rows only, K, and its result.
POLCA = [
    ("carcinoma", 7, True, 2, -317.256837, 15),
    ("carcinoma", 7, True, 3, -293.704979, 23),
    ("carcinoma", 7, True, 4, -289.285849, 31),
    ("values", 4, True, 2, -504.467670, 9),
    ("election", 12, False, 3, -21311.535671, 110),
    ("election", 12, True, 3, -16714.659143, 110),
]
# Hasselblad 1969: on how many days The Times had 0, 1, ... death notices of women over 80.
DEATHS, DAYS = np.arange(10)[:, None], [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("table", "size", "complete", "classes", "expected", "n_parameters"), POLCA
)
def test_latent_classes_reach_polca(
    shared_data, table, size, complete, classes, expected, n_parameters, seed
):
    frame = pd.read_csv(shared_data / f"{table}.csv").iloc[:, :size]
    model = Mixture(classes, random_state=seed).fit(frame.dropna() if complete else frame)
    assert model.log_likelihood_ == pytest.approx(expected, abs=1e-3)
    assert model.n_parameters_ == n_parameters


def test_death_notices_in_under_a_hundred_passes(monkeypatch):
    passes, expect = [], LocalRows.expect
    monkeypatch.setattr(LocalRows, "expect", lambda *given: passes.append(1) or expect(*given))
    start = {"weights": [0.3, 0.7], "rates": [1.0, 2.5]}
    model = Mixture(family="poisson", init=start, search=False).fit(DEATHS, sample_weight=DAYS)
    assert len(passes) < 100
    assert model.log_likelihood_ == pytest.approx(-1989.945860, abs=1e-6)
    assert_allclose(model.weights_, [0.35989, 0.64011], atol=2e-5)
    assert_allclose(model.rates_.ravel(), [1.25610, 2.66340], atol=2e-5)
    chosen = Mixture(family="poisson").fit(DEATHS, sample_weight=DAYS)
    assert chosen.log_likelihood_ == pytest.approx(-1989.945860, abs=1e-5)


def test_poisson_scores_match_scipy():
    rows = with_missing(counts()[0])
    model = Mixture(3, family="poisson").fit(rows)
    cells = stats.poisson(model.rates_).logpmf(rows[:, None])
    expected = logsumexp(np.nansum(cells, axis=2), axis=1, b=model.weights_)
    assert_allclose(model.score_samples(rows), expected, atol=1e-12)


def test_the_poisson_elbo_is_the_evidence_with_one_component():
    rows, expected = with_missing(counts(40)[0]), 0.0
    for column in rows.T:
        cells = column[~np.isnan(column)]
        shape, rate = 2 + cells.cumsum() - cells, 0.3 + np.arange(len(cells))
        expected += stats.nbinom(shape, rate / (rate + 1)).logpmf(cells).sum()
    model = Mixture(1, family=Poisson(a0=2, b0=0.3), algorithm="vbem").fit(rows)
    assert model.history_[-1] == pytest.approx(expected, rel=1e-12)


def test_the_categorical_elbo_is_the_evidence_with_one_component():
    rows, expected = with_missing(counts(40)[0] % [2, 3, 5]), 0.0
    for column in rows.T:
        cells = column[~np.isnan(column)]
        urn = [
            ((cells[:n] == cell).sum() + 0.7) / (n + 0.7 * len(set(cells)))
            for n, cell in enumerate(cells)
        ]
        expected += np.log(urn).sum()
    model = Mixture(1, family=Categorical(a0=0.7), algorithm="vbem").fit(rows)
    assert model.history_[-1] == pytest.approx(expected, rel=1e-12)


def survey(n_rows=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"pet": rng.choice(["cat", "dög"], n_rows), "mood": rng.choice(list("edcba"), n_rows)}
    )


def test_items_of_two_and_five_levels():
    model = Mixture(3).fit(survey())
    assert model.n_parameters_ == 17
    assert model.probabilities_.shape == (3, 2, 5)
    assert model.family_.categories == {"pet": ["cat", "dög"], "mood": list("abcde")}
    assert set(model.sample(200)[0]["pet"]) == {"cat", "dög"}


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_an_unseen_category_is_finite_unlikely_and_favours_no_class(algorithm):
    model = Mixture(2, algorithm=algorithm).fit(survey())
    new = pd.DataFrame({"pet": ["cat", "emu", None], "mood": ["a"] * 3})
    with pytest.warns(UserWarning, match="'pet' holds 'emu'"):
        seen, unseen, missing = model.score_samples(new)
    assert -np.inf < unseen < seen < missing
    assert_allclose(*model.predict_proba(new)[1:])
    assert model.impute(new)["pet"].tolist()[:2] == ["cat", "emu"]


def test_a_level_in_weightless_rows_alone_does_not_count():
    frame = survey()
    weighted = Mixture(2).fit(frame, sample_weight=frame["mood"] != "c")
    absent = Mixture(2).fit(frame[frame["mood"] != "c"])
    assert weighted.n_parameters_ == absent.n_parameters_
    assert weighted.log_likelihood_ == pytest.approx(absent.log_likelihood_)


def test_two_levels_are_a_bernoulli():
    rows, labels = coins(size=5)
    fits = [
        Mixture(init=labels, family=name, search=False).fit(rows)
        for name in ("bernoulli", "categorical")
    ]
    assert fits[0].bic(rows) == pytest.approx(fits[1].bic(rows))


def test_a_count_in_a_column_of_zeros_is_finite():
    model = Mixture(2, family="poisson").fit(counts()[0] * [1, 1, 0])
    assert np.isfinite(model.score_samples([[1, 1, 4]])).all()


@pytest.mark.parametrize("cell", [-1, 2.5, np.inf])
def test_what_is_no_count_is_named(cell):
    rows = counts()[0]
    rows[4, 1] = cell
    with pytest.raises(MixpipeError, match=f"Row 5, column 'x1' holds {cell}"):
        Mixture(family="poisson").fit(rows)
