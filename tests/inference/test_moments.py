"""`means_` and `covariances_`, where a family has no parameters of those names."""

import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import blobs, coins, counts, matrices

from examples.exponential import Exponential
from mixpipe import Mixture
from mixpipe.families import Gaussian, Mixed, Poisson

REALS, COUNTS, FLAGS = blobs()[0], counts()[0], coins(size=3)[0]


def fitted(rows, family="auto", **settings):
    return Mixture(2, family=family, search=False, **settings).fit(rows)


@pytest.mark.parametrize(
    ("family", "rows"),
    [
        ("bernoulli", FLAGS),
        ("poisson", 1000 * COUNTS),
        ("categorical", np.minimum(COUNTS // 4, [1, 2, 3]) ** 2 - 2.5),
    ],
)
def test_discrete_columns_have_the_moments_of_their_rows(family, rows):
    model = Mixture(1, family=family).fit(rows)
    assert_allclose(model.means_, [rows.mean(axis=0)])
    variances = rows.mean(axis=0) if family == "poisson" else rows.var(axis=0)
    assert_allclose(model.covariances_, matrices([variances]))


def test_parts_are_blocks_in_the_order_of_the_table_without_covariates():
    rows = np.c_[REALS[:, 0], COUNTS[:, 0], REALS[:, 2], FLAGS[:, 0], REALS[:, 1]]
    model = fitted(rows, Mixed({"poisson": [1]}), covariates=[2])
    rates, chances = model.poisson_rates_[:, 0], model.bernoulli_probabilities_[:, 0]
    assert_array_equal(model.means_[:, [0, 3, 1, 2]], np.c_[model.gaussian_means_, rates, chances])
    expected = np.zeros((2, 4, 4))
    expected[:, ::3, ::3] = model.gaussian_covariances_
    expected[:, 1, 1], expected[:, 2, 2] = rates, chances * (1 - chances)
    assert_allclose(model.covariances_, expected)


def test_a_plugin_that_declares_no_moments_has_those_of_its_draws():
    model = fitted(np.abs(REALS), Exponential())
    assert_allclose(model.means_, 1 / model.rates_, rtol=0.02)
    assert_allclose(model.covariances_.diagonal(axis1=1, axis2=2), model.rates_**-2, rtol=0.06)


def test_a_family_may_state_its_own_and_is_told_when_the_diagonal_will_do():
    asked = []

    @dataclass
    class Stating(Poisson):
        def component_moments(self, parameters, diagonal=False):
            asked.append(diagonal)
            rates = parameters["rates"]
            return rates + 1, rates if diagonal else matrices(rates) + 1

    model = fitted(COUNTS, Stating())
    assert not asked
    assert_array_equal(model.means_, model.rates_ + 1)
    assert_array_equal(model.covariances_, matrices(model.rates_) + 1)
    assert model.covariances_.shape == (2, 3, 3) and asked == [True, False]


def test_they_are_read_only_and_follow_the_parameters():
    model = fitted(COUNTS, "poisson")
    with pytest.raises(ValueError, match="read-only"):
        model.means_[0] = 1
    with pytest.raises(AttributeError, match="cannot be set"):
        model.means_ = model.means_ + 1
    model.rates_ = np.ones((2, 3))
    assert_array_equal(pickle.loads(pickle.dumps(model)).means_, 1)
    assert_array_equal(model.means_, 1)


def test_parameters_keep_their_shapes_and_text_has_no_moments():
    assert fitted(REALS, Gaussian("diag")).covariances_.shape == (2, 3)
    table = pd.DataFrame(
        {"size": REALS[:, 0], "word": np.array(["a", "b"])[FLAGS[:, 0].astype(int)]}
    )
    for model in fitted(table), Mixture():
        assert not hasattr(model, "means_") and not hasattr(model, "covariances_")
