import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from support import blobs, coins

from mixpipe import MixpipeError, Mixture
from mixpipe.core.data import Data
from mixpipe.families import Gaussian
from mixpipe.fitting.lrt import simulator

ROWS, LABELS = blobs(120, 2, spacing=6.0)


@pytest.mark.slow
def test_it_matches_mclust_and_stops_at_the_first_size_that_is_not_needed(shared_data):
    rows = pd.read_csv(shared_data / "studies" / "pisa100.csv").dropna()
    table = Mixture(family=Gaussian("EEI"), lrt=199).fit(rows).selection_
    assert 2 * np.diff(table["log_likelihood"])[0] == pytest.approx(48.12, abs=0.05)
    assert table["lrt_p"][1] == 0.005
    assert table["lrt_p"][2] == pytest.approx(0.08, abs=0.06)  # Three Monte Carlo errors.
    assert np.isnan(table["lrt_p"][[0, *range(3, len(table["lrt_p"]))]]).all()


def test_a_given_size_is_tested_against_one_fewer_and_shows_progress():
    stages = set()
    model = Mixture(2, family="gaussian", lrt=19)
    model.fit(ROWS, callback=lambda progress: stages.add(progress.stage))
    assert model.selection_["lrt_p"].tolist() == [0.05]
    assert "testing 2 components against 1, sample 19 of 19" in stages
    assert "Chosen" not in model.description_


@pytest.mark.slow
def test_p_values_of_a_true_size_are_spread_out():
    tables = (np.random.default_rng(seed).normal(size=(80, 2)) for seed in range(20))
    model = Mixture(2, family=Gaussian("EEI"), lrt=19)
    found = [model.fit(rows).selection_["lrt_p"].item() for rows in tables]
    assert 0.33 < np.mean(found) < 0.72  # Three standard errors from a uniform's mean.


def test_simulated_tables_keep_covariates_counts_and_missing_cells():
    rng = np.random.default_rng(0)
    covariate = rng.integers(2, size=400)
    second = rng.random(400) < np.where(covariate, 0.9, 0.2)
    rows = np.column_stack([covariate, rng.normal(20 * second), rng.normal(size=400)])
    rows[::5, 2] = np.nan
    model = Mixture(2, family=Gaussian("diag"), covariates=[0]).fit(rows)
    drawn = simulator(model._fit.model, Data(rows, weights=np.full(400, 20)))(rng).rows
    assert_array_equal(drawn[:, 0], covariate.repeat(20))
    assert_array_equal(np.isnan(drawn), np.isnan(rows).repeat(20, axis=0))
    for value in (0, 1):
        expected = softmax(model.logits_ @ [1, value])[model.means_[:, 0].argmax()]
        assert_allclose((drawn[drawn[:, 0] == value, 1] > 10).mean(), expected, atol=0.03)


def test_counts_are_tested_as_the_rows_that_they_stand_for():
    rows = coins(200, 4)[0]
    patterns, counts = np.unique(rows, axis=0, return_counts=True)
    model = Mixture(2, family="bernoulli", lrt=19, weight_kind="counts")
    np.testing.assert_equal(
        model.fit(patterns, sample_weight=counts).selection_, model.fit(rows).selection_
    )


@pytest.mark.parametrize(
    ("settings", "given", "message"),
    [
        ({"lrt": 1}, {}, "number of bootstrap samples"),
        ({"algorithm": "vbem"}, {}, "lrt is for EM"),
        ({"n_components": 1}, {}, "at least 2"),
        ({"init": LABELS}, {}, "init must be a name"),
        ({}, {"sample_weight": np.linspace(1, 2, 120)}, "sampling weights"),
        ({"weight_kind": "counts"}, {"sample_weight": np.linspace(1, 2, 120)}, "whole count"),
        ({}, {"known": LABELS}, "known class"),
        ({"family": Gaussian(fixed={"weights": [0.3, 0.7]})}, {}, "fixed values"),
    ],
)
def test_it_is_refused_where_it_has_no_meaning(settings, given, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(**{"lrt": 19} | settings).fit(ROWS, **given)
