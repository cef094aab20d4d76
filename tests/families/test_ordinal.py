import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax
from support import assert_never_falls, textbook, with_missing

from mixpipe import Data, Mixture
from mixpipe.core.family import bound_to
from mixpipe.families import Ordinal

INTERCEPTS = np.array([[0, 1, 1.4, 0.8, -0.3], [0, 0.3, 1, 1.2, 0], [0, -0.5, 0.5, 0, 0.4]])
LOCATIONS = np.array([[-0.9, -0.7, 0.8], [0.9, 0.7, -0.8]])
TRUTH = softmax(INTERCEPTS + LOCATIONS[..., None] * np.arange(5), axis=2)


def answers(n_rows):
    model = Mixture.from_parameters("ordinal", weights=[0.6, 0.4], probabilities=TRUTH)
    return model.sample(n_rows, random_state=0)[0]


def test_the_fit_is_that_of_direct_optimisation():
    rows, weights = with_missing(answers(400), 0.1), np.arange(400) % 3
    flags = (rows[..., None] == np.arange(5)).astype(float)

    def cost(point):
        intercepts, slopes = np.c_[np.zeros(3), point[:12].reshape(3, 4)], point[12:15, None]
        logs = log_softmax([intercepts, intercepts + slopes * np.arange(5)], axis=2)
        joint = np.einsum("ndl,kdl->nk", flags, logs) + log_softmax([0, point[15]])
        return -weights @ logsumexp(joint, axis=1)

    best = minimize(cost, np.r_[np.zeros(12), 1, 1, -1, 0])
    model = Mixture(2, family="ordinal", search=False).fit(rows, sample_weight=weights)
    assert_allclose(model.log_likelihood_, -best.fun, atol=1e-5)
    assert model.n_parameters_ == len(best.x)
    intercepts, locations = model.family_.logits(model.probabilities_)
    assert_allclose(abs(locations[1] - locations[0]), abs(best.x[12:15]), atol=1e-3)
    logits = intercepts + locations[..., None] * np.arange(5)
    assert_allclose(softmax(logits, axis=2), model.probabilities_)


def test_text_levels_keep_their_order_and_numbers_only_their_ranks():
    words, rows = ("never", "seldom", "often", "daily", "always"), answers(300)
    text = Data(rows, ("a", "b", "c"), levels={"a": words})
    worded, stretched = (textbook(2, 10, family="ordinal").fit(own) for own in (text, 10**rows))
    assert worded.family_.categories["a"] == list(words)
    assert_allclose(worded.probabilities_, stretched.probabilities_, atol=1e-9)
    assert_allclose(worded.marginal(["a"]).probabilities_, worded.probabilities_[:, :1])
    assert set(worded.sample(200)[0]["a"]) == set(words)


@given(st.lists(st.integers(1, 9), min_size=1, max_size=4), st.floats(0, 6), st.integers(0, 1000))
def test_no_step_lowers_the_likelihood_even_where_classes_are_apart(sizes, distance, seed):
    rng, labels = np.random.default_rng(seed), np.arange(60) % 3
    latent = distance * labels[:, None] + rng.normal(size=(60, len(sizes)))
    rows = with_missing(np.floor((latent.argsort(axis=0).argsort(axis=0) * sizes) / 60), 0.1)
    model = textbook(3, 8, family="ordinal", init=labels).fit(rows)
    assert_never_falls(model.history_)
    assert_allclose(model.probabilities_.sum(axis=2), 1)


@pytest.mark.filterwarnings("error")
@given(arrays(float, (3, 6), elements=st.sampled_from([0, 0, 0, 1e-9, 1, 20, 5000])))
def test_any_table_keeps_its_level_totals_and_each_components_mean_rank(table):
    """These are the likelihood equations."""
    assume(table.any(axis=1).all())
    family = bound_to(Ordinal(), Data(np.arange(6.0)[:, None]))
    totals = table.sum(axis=1, keepdims=True)
    fitted = totals * family.estimate(np.hstack([totals, table]), None)["probabilities"][:, 0]
    assert_allclose(fitted.sum(axis=0), table.sum(axis=0), atol=1e-7 * table.sum())
    assert_allclose(fitted @ np.arange(6), table @ np.arange(6), atol=1e-7 * table.sum())


def test_it_is_categorical_with_two_levels():
    rows = pd.DataFrame(answers(300) > 1).astype(int)
    ordered, plain = (
        textbook(2, 10, family=name, init=rows[0].to_numpy()).fit(rows)
        for name in ("ordinal", "categorical")
    )
    assert_allclose(ordered.bic(rows), plain.bic(rows), atol=1e-4)
