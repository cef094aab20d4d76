"""A wide sparse matrix is fitted as its dense copy is, and is never made dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics import adjusted_rand_score
from support import textbook

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.core import scans
from mixpipe.core.sparse import kept_sparse
from mixpipe.core.sparse_rows import FEW_COLUMNS, SparseRows
from mixpipe.families import Multinomial, Poisson, VonMisesFisher

FAMILIES = [Multinomial(), Poisson(), Poisson(zero_inflated=True), VonMisesFisher()]


def documents(n_rows, n_words, n_topics, length):
    """Each topic has a few favourite words, over a vocabulary that all share."""
    rng, topics = np.random.default_rng(0), np.arange(n_rows) % n_topics
    favourites = 20 * topics[:, None] + rng.integers(20, size=(n_rows, length))
    others = rng.integers(n_words, size=favourites.shape)
    words = np.where(rng.random(others.shape) < 0.7, favourites, others)
    cells = np.ones(words.size, int), (np.arange(n_rows).repeat(length), words.ravel())
    return sparse.csr_array(cells, (n_rows, n_words)), topics


@pytest.fixture
def never_dense(monkeypatch):
    """But for a few whole columns, and the few rows in which empty columns are looked for."""
    toarray = sparse.csr_array.toarray

    def guarded(self, *arguments, **options):
        assert self.ndim == 1 or self.shape[0] < 40 or self.shape[1] <= FEW_COLUMNS
        return toarray(self, *arguments, **options)

    monkeypatch.setattr(sparse.csr_array, "toarray", guarded)


@pytest.mark.parametrize("family", FAMILIES, ids=range(4))
@pytest.mark.parametrize("setting", ["weights", "missing", "known", "covariates", "batches"])
def test_a_sparse_fit_is_the_dense_one(family, setting, never_dense):
    rows, topics = documents(150, 120, 3, 15)
    rows = rows.astype(float)
    if isinstance(family, VonMisesFisher):
        rows = sparse.csr_array(rows / sparse.linalg.norm(rows, axis=1)[:, None])
    if setting == "missing":
        rows.data[::17] = np.nan
    dense = rows.tocoo().toarray()
    given = {
        "weights": {"sample_weight": np.arange(150) % 4},
        "known": {"known": np.where(np.arange(150) < 30, topics, np.nan)},
    }.get(setting, {})
    options = {"covariates": [0]} if setting == "covariates" else {}
    options["options"] = {"batch_size": 50} if setting == "batches" else {}
    kept, plain = (
        textbook(3, 1, family=family, init=topics, **options).fit(own, **given)
        for own in (rows, dense)
    )
    assert_allclose(kept.history_, plain.history_, rtol=1e-9)
    assert_allclose(kept.score_samples(rows), plain.score_samples(dense), rtol=1e-7)


@pytest.mark.parametrize("family", FAMILIES[:2], ids=range(2))
def test_so_is_a_variational_one(family, never_dense):
    rows, topics = documents(150, 120, 3, 15)
    kept, plain = (
        Mixture(3, family=family, algorithm="vbem", init=topics, search=False).fit(own)
        for own in (rows, rows.tocoo().toarray())
    )
    assert_allclose(kept.history_[-1], plain.history_[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size"), [("multinomial", "auto"), ("poisson", "auto"), ("von_mises_fisher", 3)]
)
def test_topics_are_found_in_a_fraction_of_the_dense_memory(name, size, never_dense):
    rows, topics = documents(6000, 4000, 3, 40)
    tracemalloc.start()
    model = Mixture(size, family=name, max_components=4).fit(rows)
    labels, peak = model.predict(rows), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert adjusted_rand_score(topics, labels) > 0.99
    assert peak < 8 * 6000 * 4000 / 5


@pytest.mark.parametrize("family", FAMILIES[:2], ids=range(2))
def test_a_bad_cell_is_named(family):
    rows = documents(150, 120, 3, 15)[0].astype(float).tolil()
    rows[70, 99] = 0.5
    with pytest.raises(MixpipeError, match=r"Row 71, column 'x99' holds 0\.5"):
        Mixture(2, family=family).fit(rows.tocsr())


def test_samples_and_scans_agree_with_the_dense_ones():
    dense = documents(40, 120, 3, 15)[0].toarray().astype(float)
    dense[::7, 5] = np.nan
    dense = dense[np.arange(100) % 40]
    kept, plain = Data(kept_sparse(sparse.csr_matrix(dense), Poisson())), Data(dense)
    assert isinstance(kept.sample().distinct().rows, SparseRows)
    assert_array_equal(np.sort(kept.distinct().weights), np.sort(plain.distinct().weights))
    assert_allclose(kept.distinct().mean_and_variance(), plain.mean_and_variance(), atol=1e-12)
    assert scans.checksum(kept.source) == scans.checksum(plain.source)
