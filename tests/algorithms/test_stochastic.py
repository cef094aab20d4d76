import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import blobs, coins, counts, gaussian_log_density

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.backends.local import LocalRows

N_ROWS = 60_000


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [EM, VBEM])
@pytest.mark.parametrize(
    ("family", "make"), [("gaussian", blobs), ("bernoulli", coins), ("poisson", counts)]
)
def test_batches_reach_the_optimum_of_sorted_rows_in_a_few_passes(
    algorithm, family, make, monkeypatch
):
    rows, labels = make(N_ROWS)
    rows, settings = rows[np.argsort(labels)], {"family": family, "init": "random", "search": False}
    best = Mixture(3, family=family, algorithm=algorithm()).fit(rows)
    passes, sums = [], LocalRows.sums
    monkeypatch.setattr(LocalRows, "sums", lambda *given: passes.append(1) or sums(*given))
    model = Mixture(3, algorithm=algorithm(batch_size=256), **settings).fit(rows)
    assert model.converged_
    assert len(passes) <= 4
    # Sampling error alone costs half a nat for each parameter.
    assert model.history_[-1] > best.history_[-1] - model.n_parameters_ / 2
    assert model.log_likelihood_ == pytest.approx(model.score_samples(rows).sum(), rel=1e-12)


def test_small_batches_keep_a_rare_cluster():
    rows = np.random.default_rng(0).normal(size=(N_ROWS, 4))
    rows[:120] += 10
    model = Mixture(2, algorithm=EM(batch_size=32)).fit(rows)
    assert model.weights_.min() == pytest.approx(120 / N_ROWS, rel=1e-6)


def test_batches_follow_the_weights():
    rows, labels = blobs(N_ROWS, spacing=1.0)
    weights = np.take([0.0, 1.0, 3.0], labels)
    models = (Mixture(2, algorithm=EM(batch_size=size)) for size in (500, None))
    ours, exact = (model.fit(rows, sample_weight=weights) for model in models)
    assert ours.log_likelihood_ > exact.log_likelihood_ - ours.n_parameters_ * 2.5 / 2


@pytest.mark.parametrize("law", ["pareto", "mostly zero"])
def test_very_uneven_weights_do_not_mislead_the_batches(law):
    (rows, _), rng = blobs(N_ROWS, 2, spacing=5.0), np.random.default_rng(3)
    weights = rng.pareto(0.8, N_ROWS) if law == "pareto" else 1.0 * (rng.random(N_ROWS) < 0.005)
    models = (Mixture(3, algorithm=EM(batch_size=size)) for size in (256, None))
    ours, exact = (model.fit(rows, sample_weight=weights) for model in models)
    assert (exact.log_likelihood_ - ours.log_likelihood_) / weights.sum() < 1e-2


def test_a_batch_of_all_rows_is_the_ordinary_algorithm():
    rows, _ = blobs()
    batched, plain = (Mixture(3, algorithm=EM(batch_size=n)).fit(rows) for n in (300, None))
    assert batched.history_.tolist() == plain.history_.tolist()


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_partial_fits_beat_an_exact_fit_to_a_fifth_of_the_rows(algorithm):
    rows, _ = blobs(N_ROWS, spacing=1.5)
    model, fifth = Mixture(3, algorithm=algorithm), Mixture(3).fit(rows[: N_ROWS // 5])
    first = model.partial_fit(rows[:2000]).score(rows)
    for chunk in np.array_split(rows[2000:], 100):
        model.partial_fit(chunk)
    assert first < fifth.score(rows) < model.score(rows)
    assert len(model.history_) == model.n_iter_ + 1
    density = gaussian_log_density(chunk, model.weights_, model.means_, model.covariances_)
    assert model.log_likelihood_ == pytest.approx(density.sum())


def test_a_partial_fit_is_a_weighted_average_and_its_posterior_counts_every_row():
    rows = counts(400)[0]
    model = Mixture(1, family="poisson").partial_fit(rows[:200]).partial_fit(rows[200:])
    assert_allclose(model.rates_[0], np.average(rows, axis=0, weights=np.repeat([1, 3], 200)))
    model = Mixture(1, algorithm="vbem")
    for chunk in np.array_split(blobs(1000)[0], 7):
        model.partial_fit(chunk)
    assert model._fit.variables["counts"] == pytest.approx([1000])


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_partial_fits_go_on_after_saving_or_pickling(algorithm, tmp_path):
    rows, _ = blobs(900)
    model = Mixture(algorithm=algorithm).fit(rows[:600])
    model.save(tmp_path / "model.h5")
    copies = Mixture.load(tmp_path / "model.h5"), pickle.loads(pickle.dumps(model))
    model.partial_fit(rows[600:601]).partial_fit(rows[601:])
    for copy in copies:
        assert_allclose(
            copy.partial_fit(rows[600:601]).partial_fit(rows[601:]).means_, model.means_
        )


def test_a_refused_chunk_loses_nothing():
    model = Mixture(2).partial_fit(blobs()[0])
    before = model.means_.copy()
    with pytest.raises(MixpipeError, match="Row 1, column 'x1' holds inf"):
        model.partial_fit([[0, np.inf, 0]])
    assert_allclose(model.means_, before)
    with pytest.raises(MixpipeError, match="all rows at once"):
        Mixture(2, algorithm=Gibbs()).partial_fit(blobs()[0])
