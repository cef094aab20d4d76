"""A model as a distribution: made from parameters, narrowed to columns, drawn by component."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from support import blobs, counts, gaussian_log_density

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import Gibbs
from mixpipe.families import Gaussian, Mixed, StudentT

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
WEIGHTS, MEANS = [0.25, 0.75], np.array([[0.0, 1], [4, -2]])
COVARIANCES = np.array([[[1, 0.5], [0.5, 2]], [[3, -1], [-1, 1.0]]])


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 4))
def test_given_gaussians_score_as_scipys(seed, n_components, size):
    rng = np.random.default_rng(seed)
    roots, means = (
        rng.normal(size=(n_components, size, size + 2)),
        rng.normal(0, 5, (n_components, size)),
    )
    given = {
        "weights": rng.dirichlet(np.full(n_components, 3)),
        "means": means,
        "covariances": roots @ roots.mT,
    }
    model, rows = Mixture.from_parameters("gaussian", **given), rng.normal(0, 5, (9, size))
    assert_allclose(model.score_samples(rows), gaussian_log_density(rows, **given), rtol=1e-8)


def test_a_given_model_samples_and_saves(tmp_path):
    model = Mixture.from_parameters(
        "gaussian", weights=WEIGHTS, means=MEANS, covariances=COVARIANCES, columns=["a", "b"]
    )
    rows, labels = model.sample(20_000, component=1, random_state=3)
    assert set(labels) == {1}
    assert_allclose(np.cov(rows.T), COVARIANCES[1], atol=0.1)
    assert_array_equal(rows, model.sample(20_000, component=1, random_state=3)[0])
    assert not np.array_equal(rows, model.sample(20_000, component=1, random_state=4)[0])
    model.save(tmp_path / "model.h5")
    frame = pd.DataFrame(rows[:5], columns=["a", "b"])
    assert_array_equal(
        Mixture.load(tmp_path / "model.h5").score_samples(frame), model.score_samples(frame)
    )
    with pytest.raises(MixpipeError, match="component=2 is not among 0 to 1"):
        model.sample(component=2)


def test_other_families_are_given_too():
    line = Mixture.from_parameters("gaussian", weights=WEIGHTS, means=[0, 4], covariances=[1, 9])
    assert line.score([[1.0]]) == pytest.approx(np.log(WEIGHTS @ stats.norm([0, 4], [1, 3]).pdf(1)))
    heavy = Mixture.from_parameters(
        StudentT("diag", 3), weights=[1], means=[[1, 2]], covariances=[[4, 9]]
    )
    assert heavy.score([[0, 0]]) == pytest.approx(
        stats.multivariate_t([1, 2], [4, 9], 3).logpdf([0, 0])
    )
    coins = Mixture.from_parameters(
        "bernoulli", weights=WEIGHTS, probabilities=[[0.1, 0.2], [0.9, 0.5]]
    )
    assert coins.score([[1, 0]]) == pytest.approx(np.log(0.25 * 0.1 * 0.8 + 0.75 * 0.9 * 0.5))
    levels = {"pet": ["cat", "dog"], "size": ["s", "m", "l"]}
    chances = [[[0.2, 0.8, 0], [0.1, 0.2, 0.7]], [[0.6, 0.4, 0], [0.5, 0.5, 0]]]
    items = Mixture.from_parameters(
        "categorical", weights=WEIGHTS, probabilities=chances, levels=levels
    )
    row = pd.DataFrame({"pet": ["dog"], "size": ["m"]})
    assert items.score(row) == pytest.approx(np.log(0.25 * 0.8 * 0.2 + 0.75 * 0.4 * 0.5))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights": [0.5, 0.6]}, "sum to 1"),
        ({"covariances": -COVARIANCES}, "positive definite"),
        ({"means": MEANS[:, :1].repeat(3, axis=1)}, "shape"),
        ({"mean": MEANS}, "Did you mean 'means'"),
        ({"covariances": None}, "also needs 'covariances'"),
    ],
)
def test_bad_parameters_are_named(change, message):
    given = {"weights": WEIGHTS, "means": MEANS, "covariances": COVARIANCES} | change
    with pytest.raises(MixpipeError, match=message):
        Mixture.from_parameters(
            "gaussian", **{name: each for name, each in given.items() if each is not None}
        )


def table():
    rows, labels = blobs()
    frame = pd.DataFrame(rows, columns=list("abc")).assign(n=counts(size=1)[0][:, 0])
    return frame.assign(kind=np.array(list("xyzx"))[labels + (np.arange(300) % 5 == 0)])


MODELS = {
    "full": (Mixture(3), list("abc")),
    "VEV": (Mixture(3, family=Gaussian("VEV")), list("abc")),
    "spherical": (Mixture(3, family=Gaussian("spherical")), list("abc")),
    "t": (Mixture(3, family=StudentT("tied", 4)), list("abc")),
    "mixed": (Mixture(3, family=Mixed({"poisson": ["n"]})), ["n", "a", "kind", "b", "c"]),
    "noise": (Mixture(2, noise=True), ["a", "kind", "b", "c"]),
    "gibbs": (Mixture(3, algorithm=Gibbs(chains=1, draws=20, burn_in=5)), list("abc")),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_joint_is_the_marginal_times_the_conditional(name, tmp_path):
    frame = table()[(columns := MODELS[name][1])]
    model, first = (
        MODELS[name][0].fit(frame),
        [column for column in ("kind", "b") if column in columns],
    )
    marginal, rest = model.marginal(first), [column for column in columns if column not in first]
    assert_allclose(
        marginal.score_samples(frame[first]),
        model.score_samples(frame.assign(**dict.fromkeys(rest, np.nan))),
    )
    for row in (frame[:1], frame[7:8]):
        conditional = model.conditional(row[first].iloc[0].to_dict())
        assert conditional.feature_names_in_.tolist() == rest
        assert marginal.score(row[first]) + conditional.score(row[rest]) == pytest.approx(
            model.score(row)
        )
        assert_allclose(conditional.predict_proba(row[rest]), model.predict_proba(row), atol=1e-9)
    conditional.save(tmp_path / "model.h5")
    assert Mixture.load(tmp_path / "model.h5").score(row[rest]) == conditional.score(row[rest])
    assert conditional.sample(4)[0].shape == (4, len(rest))


def test_a_marginal_is_the_integral_over_the_other_column():
    model = Mixture.from_parameters(
        "gaussian", weights=WEIGHTS, means=MEANS, covariances=COVARIANCES
    )
    grid = np.linspace(-15, 20, 2001)
    total = trapezoid(np.exp(model.score_samples(np.column_stack([grid, 0 * grid + 0.7]))), grid)
    assert np.exp(model.marginal([1]).score([[0.7]])) == pytest.approx(total)
    assert_array_equal(model.marginal([1, 0]).means_, MEANS[:, ::-1])


def test_covariates_are_given_or_kept():
    frame = table()[["a", "n", "b"]]
    model, row = Mixture(2, covariates=["n"]).fit(frame), frame[:1]
    assert model.conditional({"n": row["n"][0]}).score(row[["a", "b"]]) == pytest.approx(
        model.score(row)
    )
    assert model.marginal(["n", "b"]).score(row[["n", "b"]]) == pytest.approx(
        model.score(row.assign(a=np.nan))
    )
    with pytest.raises(MixpipeError, match="Give the covariates too"):
        model.conditional({"a": 0})


def test_bad_columns_and_values_are_named():
    model = Mixture(2).fit(table())
    for ask, message in (
        (lambda: model.marginal(["knd"]), "Did you mean 'kind'"),
        (lambda: model.marginal([]), "no modelled column"),
        (lambda: model.conditional({"kind": "w"}), "Unknown level of 'kind'"),
        (lambda: model.conditional({"a": np.inf}), "must be finite"),
    ):
        with pytest.raises(MixpipeError, match=message):
            ask()


def test_noise_is_named_as_what_parameters_cannot_give():
    with pytest.raises(MixpipeError, match="cannot make a model with noise"):
        Mixture.from_parameters(
            "gaussian", weights=[0.2, 0.7], means=MEANS, covariances=COVARIANCES, noise_weight=0.1
        )


@pytest.mark.parametrize(
    ("settings", "own"),
    [
        ({"n_components": 2, "subclasses": True, "noise": True}, [2, 3]),
        ({"n_components": 2, "algorithm": Gibbs(chains=2, draws=20, burn_in=10)}, [1]),
    ],
)
def test_a_known_class_is_drawn_from_by_name(settings, own):
    groups = np.arange(400) % 4
    rows = np.random.default_rng(0).normal(np.array([0, 10, 100, 110])[groups])[:, None]
    model = Mixture(**settings).fit(rows, known=np.where(groups < 2, "low", "tall"))
    drawn, components = model.sample(500, component="tall")
    assert_array_equal(np.unique(components), own)
    assert drawn.min() > 50
    with pytest.raises(MixpipeError, match="Did you mean 'tall'"):
        model.sample(component="tal")


def test_mistakes_with_known_classes_are_answered_in_pythons_terms():
    frame = pd.DataFrame({"x": np.arange(20.0), "species": ["a", "b"] * 10})
    with pytest.raises(MixpipeError, match=r"known=frame.pop\('species'\)"):
        Mixture(2).fit(frame, known="species")
    with pytest.raises(MixpipeError, match=r"fit\(X, known=labels\)"):
        Mixture(2, subclasses=True).fit(frame)
    with pytest.raises(MixpipeError, match="no known class 'a'"):
        Mixture(1).fit(frame).sample(component="a")
