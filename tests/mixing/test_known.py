import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.special import logsumexp
from sklearn.datasets import load_iris
from support import assert_never_falls, blobs, coins, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import Gibbs
from mixpipe.families import Gaussian

ALGORITHMS = ["em", "vbem", Gibbs(chains=2, draws=100, burn_in=20)]
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def some(labels, every):
    return np.where(np.arange(1, len(labels) + 1) % every == 0, labels, None)


def test_iris_reaches_the_optimum_of_plain_em_from_the_known_rows():
    iris = load_iris()
    species, model = iris.target_names[iris.target], Mixture(family="gaussian")
    labels = model.fit_predict(iris.data, known=some(species, 5))
    assert model.log_likelihood_ == pytest.approx(-180.41248476, abs=1e-5)
    assert_array_equal(model.classes_, iris.target_names)
    assert (labels != iris.target).sum() == 5


def test_the_likelihood_is_that_of_the_rows_and_of_the_known_labels():
    rows, labels = blobs(spacing=1.0)
    model = Mixture(4).fit(rows, known=(known := some(labels, 4)))
    each = zip(model.weights_, model.means_, model.covariances_, strict=True)
    joint = np.array([np.log(w) + stats.multivariate_normal(m, c).logpdf(rows) for w, m, c in each])
    expected = np.where(pd.isna(known), logsumexp(joint, axis=0), joint[labels, np.arange(300)])
    assert model.log_likelihood_ == pytest.approx(expected.sum())
    assert_allclose(model.score_samples(rows), logsumexp(joint, axis=0))
    assert_never_falls(model.history_)


@pytest.mark.parametrize("algorithm", ALGORITHMS, ids=["em", "vbem", "gibbs"])
def test_known_rows_stay_in_their_class_and_a_new_group_comes_after(algorithm, tmp_path):
    rows, labels = blobs(600, spacing=6)
    known = some(np.array(["z", "a", None])[labels], 2)
    known[1] = "z"  # Against all the evidence.
    model = Mixture(algorithm=algorithm)
    found = model.fit_predict(rows := with_missing(rows, 0.05), known=known)
    assert (model.classes_.tolist(), model.n_components_) == (["a", "z"], 3)
    assert found[1] == 1
    told = Mixture().fit(rows, known=np.array([1, 0, 2])[labels]).predict(rows)
    assert (model.predict(rows) == told).mean() > 0.98
    model.save(tmp_path / "model.h5")
    loaded = Mixture.load(tmp_path / "model.h5")
    assert_array_equal(loaded.classes_, model.classes_)
    assert_array_equal(loaded.predict_proba(rows), model.predict_proba(rows))


@pytest.mark.parametrize("seed", range(3))
def test_a_few_labels_among_many_rows_still_name_the_components(seed):
    rows, labels = blobs(150_000, 2, seed=seed, spacing=8)
    known = np.where(np.arange(len(rows)) < 6, (labels + seed) % 3, np.nan)
    model = Mixture(3, random_state=seed).fit(rows, known=known)
    assert (model.predict(rows) == (labels + seed) % 3).mean() > 0.9


def test_weights_repeat_known_rows_and_sparse_rows_are_as_dense_ones():
    (rows, labels), counts = coins(), np.arange(300) % 4
    known = some(labels, 7)
    repeated = Mixture(3).fit(rows.repeat(counts, axis=0), known=known.repeat(counts))
    weighted = Mixture(3).fit(sparse.csr_array(rows), sample_weight=counts, known=known)
    assert_allclose(weighted.probabilities_, repeated.probabilities_, atol=1e-6)
    assert weighted.log_likelihood_ == pytest.approx(repeated.log_likelihood_)


def test_with_every_label_known_each_class_has_its_own_moments():
    rows, labels = blobs(spacing=0.5)
    model = Mixture(family=Gaussian()).fit(rows, known=labels)
    assert_allclose(model.means_, [rows[labels == k].mean(axis=0) for k in range(3)])
    model.partial_fit(rows, known=labels)
    assert_allclose(model.means_, [rows[labels == k].mean(axis=0) for k in range(3)])


def test_y_stays_ignored():
    rows, labels = blobs()
    assert not hasattr(Mixture(2).fit(rows, labels), "classes_")


@pytest.mark.parametrize(
    ("known", "message"),
    [
        (blobs()[1], "fewer than the 3 known classes"),
        ([0, 1], "2 known labels for 300 rows"),
        ([None] * 300, "must name 1 to"),
        (["a", -1] * 150, "mixes text and numbers"),
    ],
)
def test_bad_labels_are_named(known, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(2).fit(blobs()[0], known=known)


def test_empty_text_is_unknown_and_minus_one_must_be_explained():
    rows, labels = blobs(spacing=8)
    names, hidden = np.array(list("abc"))[labels], np.arange(len(rows)) % 5 > 0
    for blank in ("", "nan"):
        model = Mixture(3).fit(rows, known=np.where(hidden, blank, names))
        assert list(model.classes_) == list("abc")
    with pytest.raises(MixpipeError, match="known holds -1"):
        Mixture(3).fit(rows, known=np.where(hidden, -1, labels))
    assert list(Mixture(3).fit(rows, known=pd.Categorical(labels - 1)).classes_) == [-1, 0, 1]
