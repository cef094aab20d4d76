import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import trapezoid
from support import blobs, coins, counts, with_missing

from mixpipe import Data, MixpipeError, Mixture, kernels
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.backends import CPU
from mixpipe.families import Gaussian, Poisson
from mixpipe.fitting.plan import Plan
from mixpipe.inference.relabelling import relabelled
from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BRIEF = Gibbs(draws=400, burn_in=50)


def table(model):
    return pd.DataFrame(model.posterior_).set_index("parameter")


def two_clusters(distance=8.0, n_rows=400):
    return np.random.default_rng(0).normal(size=(n_rows, 1)) + np.tile(
        [[0], [distance]], (n_rows // 2, 1)
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"algorithm": Gibbs(chains=2, draws=500, burn_in=50)}, {"bootstrap": 200}],
    ids=["gibbs", "bootstrap"],
)
def test_intervals_cover_the_truth(settings, monkeypatch):
    monkeypatch.setattr(
        "mixpipe.inference.table._diagnosed", lambda columns: np.ones((3, len(columns)))
    )
    truth = {"weights": [0.6, 0.4], "means": [0, 4], "covariances": [1, 0.5]}
    n_sets, ranks = int(os.environ.get("MIXPIPE_TEST_COVERAGE", "60")), []
    for seed in range(n_sets):
        rng = np.random.default_rng(seed)
        second = rng.random((400, 1)) < 0.4
        rows = np.where(second, rng.normal(4, 0.5**0.5, (400, 1)), rng.normal(size=(400, 1)))
        model = Mixture(2, search=False, **settings).fit(rows)
        order = model.means_.ravel().argsort()
        draws = np.hstack([model.draws_[name].reshape(-1, 2)[:, order] for name in truth])
        centre = np.median(draws, axis=0)
        ranks.append(
            [
                (centre + width * (draws - centre) < np.ravel([*truth.values()])).mean(axis=0)
                for width in (1, 0.5, 3)
            ]
        )
    honest, too_narrow, too_wide = covers(np.array(ranks))
    assert honest.all()
    assert not too_narrow.any()  # So the bounds can catch a fault in any one parameter.
    assert not too_wide.any()


def covers(ranks):
    """For each parameter, whether its 50% and 95% intervals hold the truth as often as they should.

    `ranks` has the share of draws below the truth, for each set. The number of hits is binomial,
    and right intervals fail one of a test's 12 bounds less than once in 200 times.
    """
    passed = True
    for level in (0.5, 0.95):
        hits = (np.abs(ranks - 0.5) <= level / 2).sum(axis=0)
        fewest, most = stats.binom(len(ranks), level).interval(1 - 0.005 / 12)
        passed &= (fewest <= hits) & (hits <= most)
    return passed


def test_refits_that_do_not_converge_are_left_out():
    rows = two_clusters(2.5)
    start = Mixture(2).fit(rows)._fit.model.parameters

    def fitted(max_iter):
        algorithm = EM(max_iter, accelerate=False)
        return Mixture(algorithm=algorithm, init=start, search=False, bootstrap=20).fit(rows)

    patient, hurried, brief = fitted(100_000), fitted(400), fitted(10)
    assert not patient.warnings_
    assert patient.draws_["weights"].shape == (1, 20, 2)
    n_lost = 20 - hurried.draws_["weights"].shape[1]
    assert f"{n_lost} of 20 bootstrap refits were left out" in hurried.warnings_[-1]
    assert np.isin(hurried.draws_["weights"], patient.draws_["weights"]).all()
    assert brief.posterior_ is brief.draws_ is None
    assert "20 did not converge in algorithm.max_iter=10. Too few" in brief.warnings_[-1]


def test_refits_that_collapse_are_left_out():
    rows = np.r_[np.random.default_rng(0).normal(size=100), np.zeros(30)][:, None]
    model = Mixture(2, family="gaussian", init=np.arange(130) // 100, search=False, bootstrap=10)
    assert model.fit(rows).posterior_ is None
    assert "10 collapsed" in model.warnings_[-1]


def test_variational_intervals_are_those_of_the_conjugate_posterior(tmp_path):
    rows = counts(50, 1, 1)[0]
    model = Mixture(1, family=Poisson(a0=2, b0=0.5), algorithm="vbem").fit(rows)
    law = stats.gamma(2 + rows.sum(), scale=1 / 50.5)
    found = table(model).loc["rates[0,0]"]
    assert_allclose(
        found[["mean", "q2.5", "q97.5"]],
        [law.mean(), *law.ppf([0.025, 0.975])],
        atol=0.15 * law.std(),
    )
    model.save(tmp_path / "model.h5")
    pd.testing.assert_frame_equal(table(Mixture.load(tmp_path / "model.h5")), table(model))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"algorithm": "vbem"}, {"algorithm": VBEM(weights="stick_breaking")}, {"bootstrap": 400}],
)
def test_on_separate_clusters_all_intervals_agree(settings):
    rows = blobs(900, 2, spacing=12)[0]
    exact, other = Mixture(3, algorithm="gibbs").fit(rows), Mixture(3, **settings).fit(rows)
    for column in ("sd", "mean"):
        means = [
            np.sort(table(model).filter(like="means", axis=0)[column]) for model in (exact, other)
        ]
        assert_allclose(*means, rtol=0.15, atol=0.01 if column == "mean" else 0)


def test_the_table_is_arvizs_summary_of_the_stored_draws(tmp_path):
    az = pytest.importorskip("arviz")
    folder = RunFolder(tmp_path)
    folder.create({})
    folder.fit(Data(blobs(size=2)[0]), Plan(algorithm=BRIEF, n_components=3))
    ours = pd.read_csv(tmp_path / "posterior.csv", index_col="parameter")
    assert list(ours) == "mean sd q2.5 q25 q50 q75 q97.5 r_hat ess_bulk ess_tail".split()  # noqa: SIM905
    assert {"weights[2]", "means[0,1]", "precisions[0,0,1]", "covariances[0,0,1]"} < set(ours.index)
    opened = az.convert_to_dataset(Mixture.load(tmp_path).draws_)
    theirs = az.summary(opened, round_to="none")
    theirs.index = theirs.index.str.replace(" ", "")
    shared = ["mean", "sd", "r_hat", "ess_bulk"]
    assert_allclose(ours.loc[theirs.index, shared], theirs[shared], rtol=0.02)
    # The tails that its summary takes by default differ between versions.
    tails = az.ess(opened, method="tail", prob=(0.05, 0.95))["means"]
    assert_allclose(ours["ess_tail"].filter(like="means"), np.ravel(tails), rtol=0.02)


@pytest.mark.parametrize("family", [Gaussian(), Gaussian("tied"), "poisson"])
def test_threads_and_blocks_change_no_draw(family):
    rows = with_missing((counts if family == "poisson" else blobs)()[0])
    weights = np.random.default_rng(0).choice([0, 1, 2.5, 300], 300)
    one, other = (
        Mixture(
            3,
            family=family,
            algorithm=Gibbs(chains=2, draws=20, burn_in=0),
            backend=backend,
            search=False,
        ).fit(rows, sample_weight=weights)
        for backend in (CPU(1), CPU(3, 64))
    )
    assert_allclose(one.draws_["weights"], other.draws_["weights"], rtol=1e-6)


@pytest.mark.parametrize("weight", [1, 7.5, 5000])
def test_a_weighted_row_is_drawn_as_its_repeats_would_be(weight):
    chances = np.array([[0.2], [0.0], [0.5], [0.3]])
    shares = np.tile(chances, 20_000)
    kernels.choose(shares, np.full(20_000, float(weight)), 12345, 0)
    assert_allclose(shares.sum(axis=0), weight)
    assert_allclose(shares.mean(axis=1), weight * chances[:, 0], rtol=0.05)
    trials = weight // 1 + (weight % 1) ** 2
    assert_allclose(shares.var(axis=1), trials * (chances * (1 - chances))[:, 0], rtol=0.06)


def test_an_interrupted_chain_resumes_to_the_same_draws(tmp_path):
    data, plan = Data(blobs()[0]), Plan(algorithm=Gibbs(draws=60, burn_in=10, thin=3))
    whole, broken = RunFolder(tmp_path / "whole"), RunFolder(tmp_path / "broken")
    for folder in (whole, broken):
        folder.create({})
    expected = whole.fit(data, plan) | {"seconds": 0}
    for stop in (0, 5, 13, 41, 70):

        def watch(progress, stop=stop):
            if progress.final and progress.iteration == stop:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            broken.fit(data, plan, watch)
    for _ in range(2):  # The second time, from a trace that is already complete.
        assert broken.fit(data, plan) | {"seconds": 0} == expected
        assert_array_equal(broken.trace().draws["means"], whole.trace().draws["means"])


def test_swapped_labels_are_put_back():
    rng, model = np.random.default_rng(0), Mixture(3, algorithm=BRIEF).fit(blobs(spacing=8)[0])
    draws = {name: values[0] for name, values in model.draws_.items()}
    orders = rng.permuted(np.tile([0, 1, 2], (400, 1)), axis=1)
    swapped = {name: values[np.arange(400)[:, None], orders] for name, values in draws.items()}
    restored, _ = relabelled(
        model._fit.model.family, swapped, {name: values[0] for name, values in draws.items()}
    )
    assert_array_equal(restored["means"], draws["means"])


def test_chains_that_start_with_swapped_labels_agree(monkeypatch):
    disperse = Gibbs.disperse

    def swapped(*given):
        state, order = disperse(*given), [0, 1, 3, 2, 4, 5, 7, 6]
        return state._replace(statistics=state.statistics[order])

    monkeypatch.setattr(Gibbs, "disperse", swapped)
    model = Mixture(2, algorithm="gibbs").fit(two_clusters())
    assert table(model).r_hat.max() < 1.01
    assert model.converged_


def test_a_run_that_has_not_mixed_says_so():
    with pytest.warns(UserWarning, match="have not mixed"):
        model = Mixture(4, algorithm=Gibbs(draws=200, burn_in=0)).fit(two_clusters(1.0, 2000))
    assert not model.converged_


@pytest.mark.parametrize("n_components", [2, "auto"])
def test_clusters_very_far_apart(n_components):
    model = Mixture(n_components, algorithm=BRIEF).fit(two_clusters(1e8))
    assert_allclose(model.covariances_.ravel(), [1, 1], atol=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    "rows", [two_clusters(), blobs()[0], coins()[0]], ids=["line", "blobs", "coins"]
)
def test_a_sparse_prior_on_too_many_components_stays_finite(rows):
    model = Mixture(10, algorithm=Gibbs(alpha0=1e-4, draws=300)).fit(rows)
    assert np.isfinite(model.history_).all()
    assert all(np.isfinite(values).all() for values in model.draws_.values())
    assert np.isfinite(model.score_samples(rows)).all()


def test_the_predictive_is_a_density_wider_than_the_fit(tmp_path):
    rows, grid = two_clusters(n_rows=12), np.linspace(-60, 70, 6001)
    model = Mixture(2, algorithm=BRIEF).fit(rows)
    model.save(tmp_path / "model.h5")
    density = np.exp(Mixture.load(tmp_path / "model.h5").score_samples(grid[:, None]))
    assert trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    assert model.score([[-5]]) > Mixture(2).fit(rows).score([[-5]])
    assert_allclose(model.predict_proba(grid[:, None]).sum(axis=1), 1)
    drawn, labels = model.sample(20_000)
    assert_allclose([drawn[labels == k].mean() for k in range(2)], model.means_.ravel(), atol=0.3)
    assert (
        stats.kstest(
            drawn[:, 0],
            lambda x: np.interp(x + 0.011, grid, np.r_[0, density.cumsum()[:-1]] / density.sum()),
        ).pvalue
        > 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("fixed", [{"covariances": 1}, {"weights": [0.5, 0.5]}, {"means": [0, 8]}])
def test_fixed_parameters_stay_fixed(fixed):
    model = Mixture(2, family=Gaussian(fixed=fixed), algorithm="gibbs").fit(two_clusters())
    [(name, value)] = fixed.items()
    assert_array_equal(model.draws_[name].reshape(-1, 2), np.broadcast_to(value, (10_000, 2)))
    assert model.converged_


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algorithm": Gibbs(draws=10**9)}, "Raise algorithm.thin"),
        ({"algorithm": Gibbs(draws=20, thin=5)}, "under 10 draws"),
        ({"algorithm": Gibbs(min_share=0.6)}, "rules out the best fit"),
        ({"algorithm": "gibbs", "family": "student_t"}, "conjugate"),
        ({"algorithm": "vbem", "bootstrap": 100}, "bootstrap is for EM"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(2, **settings).fit(two_clusters())


def test_weightless_rows_do_not_narrow_the_bootstrap():
    rows = two_clusters()
    padded = Mixture(2, bootstrap=200).fit(
        np.tile(rows, (10, 1)), sample_weight=np.arange(4000) < 400
    )
    assert table(padded).sd["weights[0]"] == pytest.approx(0.5 / 400**0.5, rel=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"algorithm": "gibbs"}, {"bootstrap": 200}])
def test_heavily_overlapping_components_keep_their_order(settings):
    deaths, days = np.arange(10)[:, None], [162, 267, 271, 185, 111, 61, 27, 8, 3, 1]
    rates = Mixture(2, family="poisson", **settings).fit(deaths, sample_weight=days).draws_["rates"]
    rising = (rates[..., 0, 0] < rates[..., 1, 0]).mean()
    assert min(rising, 1 - rising) < 0.02


@pytest.mark.slow
def test_chains_run_on_until_they_mix_and_resume_there(tmp_path):
    data, plan, folder = (
        Data(two_clusters(2.6)),
        Plan(algorithm=Gibbs(), n_components=2),
        RunFolder(tmp_path),
    )
    whole = Mixture(2, algorithm="gibbs").fit(data.rows)
    assert whole.converged_
    assert whole.n_iter_ > 3000

    def watch(progress):
        if progress.final and progress.iteration == 3007:
            raise KeyboardInterrupt

    folder.create({})
    with pytest.raises(KeyboardInterrupt):
        folder.fit(data, plan, watch)
    folder.fit(data, plan)
    assert_array_equal(folder.trace().draws["means"], whole.draws_["means"])
    assert len(whole.history_) == whole.n_iter_ + 1
