import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import assert_never_falls, blobs, textbook

from mixpipe import MixpipeError, Mixture
from mixpipe.families import StudentT

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.mark.parametrize("seed", range(5))
def test_gross_outliers_move_the_gaussian_but_not_the_t(seed):
    rng, means = np.random.default_rng(seed), np.array([[0, 0], [6, 0], [12, 5]])
    rows = np.vstack(
        [means.repeat(380, axis=0) + rng.normal(size=(1140, 2)), rng.uniform(-100, 100, (60, 2))]
    )

    def error(family):
        found = Mixture(3, family=family).fit(rows).means_
        return np.linalg.norm(found[:, None] - means, axis=2).min(axis=0).max()

    assert error("student_t") < 0.25 < 1 < error("gaussian")


def test_one_component_matches_scipys_maximum():
    rows = stats.t(3.5, 2, 0.7).rvs((2000, 1), random_state=0)
    model = Mixture(1, family="student_t").fit(rows)
    ours = model.degrees_of_freedom_[0], model.means_[0, 0], model.covariances_[0, 0, 0] ** 0.5
    assert_allclose(ours, stats.t.fit(rows), rtol=1e-3)
    assert_allclose(model.score_samples(rows), stats.t(*ours).logpdf(rows[:, 0]))
    assert stats.kstest(model.sample(5000)[0][:, 0], stats.t(*ours).cdf).pvalue > 1e-3


def test_fixed_degrees_of_freedom_stay_and_cost_nothing():
    rows, _ = blobs()
    fixed, free = (
        Mixture(3, family=StudentT(degrees_of_freedom=given)).fit(rows) for given in (4, None)
    )
    assert_array_equal(fixed.degrees_of_freedom_, 4)
    assert (fixed.n_parameters_, free.n_parameters_) == (29, 32)
    assert free.converged_


def test_fixed_means_keep_the_likelihood_rising():
    rows, labels = blobs()
    family = StudentT("tied", fixed={"means": rows[:3]})
    assert_never_falls(textbook(3, 40, family=family, init=labels).fit(rows).history_)


@pytest.mark.parametrize(
    "change", [lambda x: x + 1e9, lambda x: x + np.tile([[0], [1e8]], (200, 1))]
)
def test_far_from_the_origin_and_from_each_other(change):
    rows = np.random.default_rng(0).normal(size=(400, 1)) + np.tile([[0], [8]], (200, 1))
    assert_allclose(
        Mixture(family="student_t").fit(change(rows)).covariances_.ravel(), [1, 1], atol=0.3
    )


def test_vbem_is_refused():
    with pytest.raises(MixpipeError, match="conjugate"):
        Mixture(family="student_t", algorithm="vbem").fit(blobs()[0])


@pytest.mark.slow
@pytest.mark.parametrize("start", range(0, 1000, 100))
def test_a_spike_on_tied_values_never_wins(start):
    rows = np.r_[np.random.default_rng(0).normal(size=1000)[start : start + 100], [4.0] * 5]
    assert Mixture(family="student_t").fit(rows[:, None]).covariances_.min() > 1e-2
