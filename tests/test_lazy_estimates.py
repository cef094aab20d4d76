"""When `estimates_` is worked out, and from which rows."""

import pickle
from copy import copy

import numpy as np
import pytest

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.core.source import Piece, Source
from mixpipe.estimator import fitted


def groups(n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(4.0 * (rng.random((n_rows, 1)) < 0.4), 1, (n_rows, 2))


def fit(rows, **arguments):
    return Mixture(2, family="gaussian", search=False).fit(rows, **arguments)


def test_they_wait_until_wanted_and_are_then_kept(monkeypatch):
    calls, compute = [], fitted.estimates
    monkeypatch.setattr(fitted, "estimates", lambda *given: calls.append(1) or compute(*given))
    model = fit(rows := groups(6000))
    assert not calls
    assert model._training.X is rows
    assert (
        " ".join(model.estimates_)
        == "component parameter column level estimate se lower upper note"
    )
    assert model.estimates_["se"].min() > 0
    assert len(calls) == 1
    assert model.classification_["rows"].sum() == 6000
    assert copy(model)._training is None


def test_rows_that_have_changed_are_refused():
    model = fit(rows := groups(6000))
    rows[0] += 1
    with pytest.raises(MixpipeError, match="changed since the fit"):
        model.estimates_  # noqa: B018
    with pytest.raises(MixpipeError, match="not the rows of the fit"):
        model.compute_estimates(rows)
    assert model.compute_estimates(groups(6000))["se"].min() > 0


@pytest.mark.parametrize("saves", [False, True])
def test_a_copy_has_them_only_if_they_were_worked_out(saves, tmp_path):
    def copied(model):
        if not saves:
            return pickle.loads(pickle.dumps(model))
        model.save(tmp_path / "model.h5")
        return Mixture.load(tmp_path / "model.h5")

    rows, weights = groups(6000), np.linspace(0.5, 2, 6000)
    early = copied(model := fit(rows, sample_weight=weights))
    with pytest.raises(MixpipeError, match="no longer has the rows"):
        early.estimates_  # noqa: B018
    np.testing.assert_allclose(early.compute_estimates(rows, weights)["se"], model.estimates_["se"])
    late = copied(model).estimates_
    assert list(late) == list(model.estimates_)
    np.testing.assert_equal(dict(late), dict(model.estimates_))


def test_they_do_not_outlive_their_fit():
    model = fit(rows := groups(300))
    first = model.estimates_["se"]
    assert (model.fit(rows[:100]).estimates_["se"] > first).all()
    model.means_ = model.means_ + 1
    with pytest.raises(MixpipeError, match="not those of one fit"):
        model.estimates_  # noqa: B018
    assert model.fit(rows).estimates_
    with pytest.raises(MixpipeError, match="no longer has the rows"):
        model.partial_fit(rows).estimates_  # noqa: B018


def test_a_bayesian_fit_has_none():
    assert Mixture(2, algorithm="vbem", search=False).fit(groups(100)).estimates_ is None


def test_too_many_parameters_are_refused():
    model = Mixture(1, family="bernoulli").fit(np.random.default_rng(0).random((20, 1001)) < 0.5)
    with pytest.raises(MixpipeError, match="1,001 free parameters; the limit is 1,000"):
        model.estimates_  # noqa: B018


def test_streamed_rows_give_the_same():
    rows = groups(6000)

    class Streamed(Source):
        shape = rows.shape

        def read(self, run):
            return Piece(rows[run])

    streamed = fit(Data(Streamed())).estimates_
    np.testing.assert_allclose(streamed["se"], fit(rows).estimates_["se"], rtol=1e-3)
