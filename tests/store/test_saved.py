"""`save` gives away no row, and replaces nothing but a saved model."""

import pickle
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from support import blobs, coins, counts

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM, Gibbs
from mixpipe.backends import Dask
from mixpipe.families import Gaussian
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_tree, write_tree

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
BRIEF = Gibbs(draws=100, burn_in=20)
FAR = np.array([[411.0, 97, 733], [415, 91, 738], [409, 99, 729]])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.h5"


def with_far_rows(count, rows=None):
    rows = np.vstack([blobs(n_components=1)[0] if rows is None else rows, FAR[:count]])
    return rows, np.arange(len(rows)) >= len(rows) - count


def assert_refused(model, path):
    with pytest.raises(MixpipeError, match=r"Component '\d' .* save\(path, reveal_rows=True\)"):
        model.save(path)
    assert not path.exists()


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize(
    "settings",
    [
        {"family": "gaussian"},
        {"algorithm": "vbem"},
        {"algorithm": BRIEF},
        {"family": "student_t"},
        {"family": "poisson"},
        {"family": Gaussian("tied", fixed={"weights": [0.5, 0.5]})},
    ],
    ids=["em", "vbem", "gibbs", "student_t", "poisson", "fixed"],
)
def test_a_component_on_one_or_two_rows_is_saved_only_on_request(settings, count, path):
    rows, labels = with_far_rows(count, counts(n_components=1)[0])
    model = Mixture(2, init=labels, search=False, **settings).fit(rows)
    assert_refused(model, path)
    model.save(path, reveal_rows=True)
    loaded = Mixture.load(path)
    assert_array_equal(loaded.score_samples(rows), model.score_samples(rows))
    assert_refused(loaded, path.with_name("again.h5"))


@pytest.mark.parametrize("count", [1, 2])
def test_by_default_stray_cells_leave_no_trace_in_a_saved_model(count, path):
    rows, labels = with_far_rows(count)
    Mixture(2, init=labels, search=False).fit(rows).save(path, reveal_rows=True)
    loaded = Mixture.load(path)
    for values in (loaded.means_, loaded.latent_means_, loaded.family_.facts["fences"]):
        assert values.max() < FAR.min() / 2


@pytest.mark.parametrize("scale", [1, 0.01])
def test_three_rows_are_enough_unless_one_outweighs_the_others(scale, path):
    rows, labels = with_far_rows(3)
    model, weights = Mixture(2, init=labels, search=False), np.full(303, float(scale))
    weights[-1] *= 500
    assert_refused(model.fit(rows, sample_weight=weights), path)
    model.fit(rows, sample_weight=np.full(303, scale)).save(path)
    assert Mixture.load(path).n_components_ == 2


@pytest.mark.parametrize("size", [12, 40])
def test_a_heavy_row_of_answers_is_refused(size, path):
    rows, weights = coins(size=size)[0], np.r_[1000, np.ones(299)]
    assert_refused(Mixture(4).fit(rows, sample_weight=weights), path)


@pytest.mark.parametrize("tallied", [False, True])
def test_a_latent_class_that_always_says_no_is_saved(tallied, path):
    rng = np.random.default_rng(0)
    rows, weights = np.vstack([np.zeros((200, 6)), rng.random((300, 6)) < 0.7]), None
    if tallied:
        rows, weights = np.unique(rows, axis=0, return_counts=True)
    model = Mixture(2, init={"probabilities": [[0] * 6, [0.7] * 6]}, search=False)
    model.fit(rows, sample_weight=weights).save(path)
    assert Mixture.load(path).probabilities_[0].min() < 1e-9


def test_the_refusal_outlives_copies_edits_and_more_rows(path):
    rows, labels = with_far_rows(1)
    model = Mixture(2, family="gaussian", init=labels, search=False).fit(rows)
    model = pickle.loads(pickle.dumps(model))
    assert_refused(model, path)
    assert_refused(model.partial_fit(rows[:50]), path)
    model.weights_ = [0.5, 0.5]
    assert_refused(model, path)


def test_later_rows_can_hide_a_row_or_show_one(path):
    rows, labels = with_far_rows(2, counts(n_components=1)[0])
    model = Mixture(2, family="poisson", init=labels, search=False).fit(rows)
    for row in np.random.default_rng(0).poisson(FAR[0], (10, 3)):
        model.partial_fit([row])
    model.save(path)
    assert_refused(model.partial_fit(FAR[:1], sample_weight=[500]), path.with_name("again.h5"))


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [EM(), BRIEF])
@pytest.mark.parametrize("n_rows", [300, 6000])
def test_a_run_is_judged_too_even_if_it_kept_no_measure(algorithm, n_rows, path):
    rows, labels = with_far_rows(1, blobs(n_rows, n_components=1)[0])
    folder = RunFolder(path.parent / "run")
    folder.create({})
    folder.fit(Data(rows), Plan(Gaussian(), algorithm, init=labels, search=False))
    assert_refused(Mixture.load(folder.path), path)
    tree = read_tree(folder.path / "trace.h5")
    del tree["model"]["influence"]
    write_tree(folder.path / "trace.h5", tree)
    assert_refused(Mixture.load(folder.path), path)


def numbers_in(path):
    found = []
    with h5py.File(path) as file:
        file.visititems(lambda _, node: found.append(node[...]) if hasattr(node, "dtype") else None)
    return np.concatenate([each.ravel() for each in found if each.dtype.kind == "f"])


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_a_dropped_component_leaves_no_row_behind(algorithm, path):
    rows = blobs(n_components=1)[0]
    edge = rows[rows[:, 0].argmax()]
    start = {"weights": [1 - 1e-9, 1e-9], "means": [rows.mean(axis=0), edge]}
    start["covariances"] = [np.cov(rows.T), 1e-3 * np.eye(3)]
    model = Mixture(algorithm=algorithm, init=start, search=False)
    model = model.set_params(algorithm__max_iter=0).fit(rows)
    assert model.n_components_ == 1
    model.save(path)
    assert np.abs(numbers_in(path) - edge[0]).min() > 1e-3
    assert f"{edge[0]:.6f}"[:-1].encode() not in path.read_bytes()


def test_neither_the_labels_of_the_start_nor_an_address_is_saved(path):
    rows, labels = blobs()
    model = Mixture(init=np.take(["ill", "well", "unsure"], labels)).fit(rows)
    model._fitted_plan = replace(model._fitted_plan, backend=Dask("tcp://127.0.0.1:8786"))
    model.save(path)
    assert b"unsure" not in path.read_bytes()
    assert b"127.0.0.1" not in path.read_bytes()
    assert Mixture.load(path).fit(rows[:100]).n_components_ == 3


def test_only_a_saved_model_is_replaced_unasked(path):
    rows, folder = blobs()[0], RunFolder(path.parent / "run")
    folder.create({})
    folder.fit(Data(rows), Plan(n_components=1))
    pd.DataFrame(rows).to_csv(table := path.with_name("mine.csv"))
    with h5py.File(other := path.with_name("mine.h5"), "w") as file:
        file["model"] = rows
    path.touch()
    Mixture(2).fit(rows).save(path)
    (model := Mixture(3).fit(rows)).save(path)
    assert Mixture.load(path).n_components_ == 3
    with pytest.raises(MixpipeError, match="is a folder"):
        model.save(folder.path, overwrite=True)
    for taken in (table, other, folder.path / "trace.h5"):
        before = taken.read_bytes()
        with pytest.raises(MixpipeError, match=r"not a saved model.*overwrite=True"):
            model.save(taken)
        assert taken.read_bytes() == before
        model.save(taken, overwrite=True)
        assert Mixture.load(taken).n_components_ == 3
