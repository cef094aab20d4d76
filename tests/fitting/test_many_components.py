import numpy as np
import pytest
from support import assert_never_falls

from mixpipe import Mixture
from mixpipe.algorithms import EM, Problem
from mixpipe.families import Gaussian


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_components_than_the_usual_sample_has_rows():
    rows = np.random.default_rng(0).random((6500, 1))
    model = Mixture(6000, family=Gaussian("tied"), algorithm=EM(max_iter=0), search=False).fit(rows)
    assert model.n_components_ == 6000
    assert model.weights_ @ model.means_ == pytest.approx(rows.mean())


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("n_columns", [1, 2])
def test_no_component_starves_in_a_fit_too_large_to_search(monkeypatch, n_columns, seed):
    monkeypatch.setattr("mixpipe.fitting.search._MOST_WORK", 0)
    rows = np.random.default_rng(seed).normal(size=(1000, n_columns))
    model = Mixture(100).fit(rows)
    assert (model.n_components_, model.converged_, model.warnings_) == (100, True, [])
    assert model.predict_proba(rows).sum(axis=0).min() > 0.5
    assert_never_falls(model.history_)


@pytest.mark.parametrize("keeps_size", [False, True])
def test_weights_are_the_likeliest_that_leave_each_component_a_row(keeps_size):
    family = Mixture(1, family="gaussian").fit(np.arange(10.0)[:, None])._fit.model.family
    counts = np.array([0.1, 1.02, 2.96, 5.92])
    statistics = np.column_stack([counts, np.arange(4), np.ones(4)])
    weights = EM().update(Problem(family, None, keeps_size=keeps_size), statistics, None)["weights"]
    # Paying for the first takes the second under a row too.
    assert 10 * weights == pytest.approx([1, 1, 8 / 3, 16 / 3] if keeps_size else counts)
