"""`classification_` and `residuals_`."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import blobs

from mixpipe import Mixture
from mixpipe.families import Auto, Gaussian


def pairs(model):
    return pd.DataFrame(model.residuals_).set_index(["first", "second"])["residual"]


@pytest.mark.parametrize("noise", [False, True])
def test_classification_is_the_mean_probability_by_assignment(noise):
    rows = blobs(spacing=2)[0]
    rows[:9] *= 8
    counts = np.random.default_rng(0).integers(1, 4, len(rows))
    model = Mixture(3, family="gaussian", noise=noise, weight_kind="counts")
    table = pd.DataFrame(model.fit(rows, sample_weight=counts).classification_).set_index(
        "component"
    )
    repeated = rows.repeat(counts, axis=0)
    groups = pd.DataFrame(model.predict_proba(repeated)).groupby(model.predict(repeated))
    assert_allclose(table.drop(columns="rows"), groups.mean().reindex(table.index), atol=1e-9)
    assert_allclose(table["rows"], groups.size().reindex(table.index))


def test_one_class_gives_the_textbook_statistics():
    rng = np.random.default_rng(0)
    x, a = rng.normal(size=300), rng.integers(3, size=300)
    frame = pd.DataFrame({"x": x + a / 4, "y": 1e6 + x + rng.normal(size=300) * 4})
    frame["a"], frame["b"] = np.take([*"uvw"], a), np.take([*"pq"], (a + (x > 0.5)) % 2)
    frame.loc[:20, "y"], frame.loc[10:40, "b"] = np.nan, None
    found = pairs(Mixture(1, family=Auto(covariance="diag", shrinkage=0)).fit(frame))
    both = frame[["x", "y"]].dropna()
    assert found["x", "y"] == pytest.approx(len(both) * both.corr().iloc[0, 1] ** 2)
    test = stats.chi2_contingency(pd.crosstab(frame.a, frame.b))
    assert found["a", "b"] == pytest.approx(test.statistic / test.dof)
    between = frame.x.groupby(frame.a).transform("mean").var() / frame.x.var()
    assert found["x", "a"] == pytest.approx(300 * between / 2)


def test_only_dependence_that_the_model_leaves_is_large():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(1000, 4)) + 5 * rng.integers(2, size=(1000, 1))
    rows[:, 3] += 0.4 * rng.normal(size=1000) + 0.5 * (rows[:, 1] - 5 * (rows[:, 0] > 2.5))
    found = pairs(Mixture(2, family=Gaussian("diag")).fit(rows))
    assert found.index[0] == ("x1", "x3")
    assert found.iloc[0] > 50 > 10 > found.iloc[1]
    assert pairs(Mixture(2, family="gaussian").fit(rows)).empty


@pytest.mark.parametrize(
    ("size", "expected"),
    [
        (2, [0.05698, 0.69411, 0.06461, 1.03033, 0.34767, 32.68295]),
        (3, [0.10616, 0.09484, 0.13307, 0.00183, 0.22862, 2.11323]),
    ],
)
def test_the_survey_matches_polca(shared_data, size, expected):
    frame = pd.read_csv(shared_data / "studies" / "gss82.csv")
    model = Mixture(size).fit(frame)
    assert_allclose(pairs(model)[[*combinations(frame, 2)]], expected, atol=1e-3)
    if size == 3:
        own = [model.classification_[f"p{k}"][k] for k in range(3)]
        assert_allclose(sorted(own), [0.79652, 0.88249, 0.94769], atol=1e-3)


@pytest.mark.parametrize("algorithm", ["em", "vbem", "gibbs"])
def test_every_algorithm_has_both_tables(algorithm):
    model = Mixture(3, family=Gaussian("diag"), algorithm=algorithm).fit(rows := blobs()[0])
    assert model.classification_["rows"].sum() == len(rows)
    assert len(pairs(model)) == 3
