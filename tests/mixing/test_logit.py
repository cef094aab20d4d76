import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.linear_model import LogisticRegression
from support import assert_never_falls, textbook

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.backends import CPU
from mixpipe.families import Auto

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
COVARIATES = ["year", "town"]


def study(n_rows=900, seed=0, spacing=3.0, strength=1.0):
    rng = np.random.default_rng(seed)
    age, town = rng.standard_t(4, n_rows), rng.integers(3, size=n_rows)
    design = np.column_stack([2000 + 10 * age, town == 1, town == 2])
    scores = strength * np.column_stack([0 * age, age - (town == 1), (town == 2) - age])
    labels = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    cells = rng.normal(size=(n_rows, 2)) + spacing * np.array([[0, 0], [1, 0], [0, 1]])[labels]
    columns = {"a": cells[:, 0], "year": design[:, 0], "b": cells[:, 1]}
    return pd.DataFrame(columns | {"town": np.array(list("pqr"))[town]}), design, labels


def test_cheating_matches_polca(shared_data):
    frame = pd.read_csv(shared_data / "studies" / "cheating.csv")
    model = Mixture(covariates=["GPA"]).fit(frame)
    assert model.log_likelihood_ == pytest.approx(-429.63838435, abs=1e-5)
    assert_allclose(np.sort(model.weights_), [0.17810439, 0.82189561], atol=1e-4)
    assert_allclose(np.abs(model.logits_[1]), [0.11341588, 0.8424862], atol=1e-3)
    assert model.bic(frame) == pytest.approx(2 * 429.63838435 + 10 * np.log(315))
    assert "lack of a covariate: 4 rows" in model.warnings_[0]


def test_the_density_is_the_plain_formula(tmp_path):
    frame, design, _ = study()
    model = Mixture(covariates=COVARIATES).fit(frame)
    assert (model.n_components_, model.n_parameters_) == (3, 3 * 5 + 2 * 4)
    assert model.predictors_.tolist() == ["intercept", "year", "town[q]", "town[r]"]
    log_priors = log_softmax(model.logits_[:, 0] + design @ model.logits_[:, 1:].T, axis=1)
    each = zip(model.means_, model.covariances_, strict=True)
    joint = log_priors + np.transpose(
        [stats.multivariate_normal(*own).logpdf(frame[["a", "b"]]) for own in each]
    )
    assert_allclose(model.score_samples(frame), logsumexp(joint, axis=1))
    assert_allclose(model.predict_proba(frame), softmax(joint, axis=1), atol=1e-12)
    assert_allclose(model.weights_, np.exp(log_priors).mean(axis=0), atol=1e-6)
    assert model.sample(5)[0].shape == (5, 2)
    model.save(tmp_path / "model.h5")
    assert_array_equal(
        Mixture.load(tmp_path / "model.h5").predict_proba(frame), model.predict_proba(frame)
    )


def test_with_every_label_known_it_is_logistic_regression():
    frame, design, labels = study()
    weights = np.arange(900) % 4
    model = Mixture(covariates=COVARIATES).fit(frame, sample_weight=weights, known=labels)
    peer = LogisticRegression(C=np.inf, solver="newton-cg", tol=1e-10)
    peer.fit(design - [2000, 0, 0], labels, weights)
    assert_allclose(model.logits_[:, 1:], peer.coef_ - peer.coef_[0], atol=1e-3)


@given(
    st.integers(0, 999),
    st.sampled_from([0.3, 3.0, 30.0]),
    st.booleans(),
    st.sampled_from([0, "auto"]),
)
def test_no_plain_step_lowers_the_objective(seed, strength, noise, shrinkage):
    frame = study(120, seed, strength=strength)[0]
    model = textbook(
        3,
        15,
        family=Auto("full", shrinkage=shrinkage),
        covariates=COVARIATES,
        noise=noise,
        init="random",
        random_state=seed,
    )
    assert_never_falls(model.fit(frame).history_)


def test_units_blocks_and_positions_change_nothing():
    frame = study()[0].drop(columns="town")
    expected = Mixture(3, covariates="YEAR").fit(frame)
    rows = frame.to_numpy() * [1, 1e-6, 1] - [0, 5, 0]
    model = Mixture(3, covariates=[1], backend=CPU(2, 100)).fit(rows)
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, abs=1e-5)
    assert_allclose(np.sort(model.weights_), np.sort(expected.weights_), atol=1e-4)


def test_a_row_without_its_covariate_has_the_weights_as_its_prior():
    frame = study()[0]
    frame.loc[::9, "a"], frame.loc[:4, "year"], frame.loc[5:9, "town"] = np.nan, np.nan, None
    model = Mixture(3, covariates=COVARIATES).fit(frame)
    assert model.log_likelihood_ == pytest.approx(
        Mixture(3, covariates=COVARIATES).fit(frame[10:]).log_likelihood_
    )
    plain = model.marginal(["a", "b"]).predict_proba(frame[["a", "b"]][:10])
    assert_allclose(model.predict_proba(frame[:10]), plain)
    assert model.impute(frame).isna().sum().tolist() == [0, 5, 0, 5]


def test_batches_and_the_bootstrap_carry_the_logits():
    frame = study(3000)[0]
    exact = Mixture(3, covariates=COVARIATES, bootstrap=30).fit(frame)
    batched = Mixture(3, covariates=COVARIATES, algorithm=EM(batch_size=300)).fit(frame)
    assert batched.log_likelihood_ == pytest.approx(exact.log_likelihood_, abs=3)
    draws = exact.draws_["logits"][0, :, 1:, 1]
    assert (np.abs(draws.mean(axis=0) - exact.logits_[1:, 1]) < draws.std(axis=0)).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": "vbem"}, "logit of covariates lacks"),
        ({"algorithm": "gibbs"}, "logit of covariates lacks"),
        ({"covariates": ["yaer"]}, "Did you mean 'year'"),
        ({"covariates": ["one"]}, "'one' does not vary"),
        ({"covariates": ["year", "decade"]}, "'year', 'decade' are collinear"),
        ({"covariates": ["wild"]}, "Row 4, covariate 'wild' holds inf"),
        ({"covariates": list(range(7))}, "none to model"),
    ],
)
def test_bad_covariates_are_named(settings, message):
    frame = study()[0].assign(one=1.0, decade=lambda own: own["year"] / 10, wild=np.arange(900.0))
    frame.loc[3, "wild"] = np.inf
    with pytest.raises(MixpipeError, match=message):
        Mixture(2, **{"covariates": COVARIATES} | settings).fit(frame)


def test_separation_is_named():
    frame, _, labels = study(spacing=12.0)
    assert not Mixture(3, covariates=COVARIATES).fit(frame).warnings_
    apart = frame[(labels != 1) | (frame.town != "q")]
    model = Mixture(3, covariates=COVARIATES).fit(apart)
    assert f"rule component {model.means_[:, 0].argmax()} in or out" in model.warnings_[0]
