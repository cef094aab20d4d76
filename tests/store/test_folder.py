import h5py
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from support import blobs

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.families import Auto, Gaussian
from mixpipe.fitting.plan import Plan
from mixpipe.store import record
from mixpipe.store.folder import RunFolder
from mixpipe.store.thinning import Thinned

ROWS, LABELS = blobs(spacing=1.5)
DATA = Data(ROWS, labels=np.array(["a", "ß", "c"])[LABELS])


def new_folder(path):
    folder = RunFolder(path)
    folder.create({"note": "${text} 2024_01"})
    return folder


def plan(algorithm=EM, iterations=100):
    """With no structure to choose, every iteration belongs to the final run."""
    return Plan(Auto("full"), algorithm(max_iter=iterations, tol=0), 4, "random", search=False)


def interrupt_at(iteration):
    def watch(progress):
        if progress.final and progress.iteration == iteration:
            raise KeyboardInterrupt

    return watch


def test_the_files_describe_one_model(tmp_path):
    summary = new_folder(tmp_path).fit(DATA, Plan(Gaussian(), n_components=3))
    model, table = Mixture.load(tmp_path), pd.read_csv(tmp_path / "assignments.csv")
    shares = model.predict_proba(ROWS)
    assert_array_equal(table["component"], model.predict(ROWS))
    assert_allclose(table.iloc[:, 1:-1], shares, atol=1e-10)
    assert_array_equal(summary["parameters"]["means"], model.means_)
    assert summary["bic"] == pytest.approx(model.bic(ROWS))
    assert summary["icl"] == pytest.approx(model.bic(ROWS) - 2 * np.log(shares.max(axis=1)).sum())
    assert summary["metrics"]["ari"] == pytest.approx(
        adjusted_rand_score(LABELS, table["component"])
    )
    nmi = normalized_mutual_info_score(LABELS, table["component"])
    assert summary["metrics"]["nmi"] == pytest.approx(nmi)
    with h5py.File(tmp_path / "trace.h5") as file:
        assert file.attrs["format_version"] == 1
        assert_array_equal(file["objective"], model.history_)
        assert file["parameters/covariances"].shape == (model.n_iter_ + 1, 3, 3, 3)
    assert RunFolder(tmp_path).trace().config == {"note": "${text} 2024_01"}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [EM, VBEM])
def test_an_interrupted_run_ends_as_an_unbroken_one(tmp_path, algorithm, monkeypatch):
    monkeypatch.setattr(record, "_MAX_FRAMES", 20)
    monkeypatch.setattr(record, "_MAX_HISTORY", 40)
    whole, broken = new_folder(tmp_path / "whole"), new_folder(tmp_path / "broken")
    expected = whole.fit(DATA, plan(algorithm))
    for iteration in (0, 7, 61, 100):
        with pytest.raises(KeyboardInterrupt):
            broken.fit(DATA, plan(algorithm), interrupt_at(iteration))
        assert (broken.summary()["status"], broken.summary()["n_iter"]) == (
            "interrupted",
            iteration,
        )
    assert broken.fit(DATA, plan(algorithm)) | {"seconds": 0} == expected | {"seconds": 0}
    assert_array_equal(broken.trace().history, whole.trace().history)
    assert_array_equal(broken.trace().parameters["means"], whole.trace().parameters["means"])


def test_changed_data_is_not_resumed(tmp_path):
    folder = new_folder(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        folder.fit(DATA, plan(), interrupt_at(3))
    with pytest.raises(MixpipeError, match="data has changed"):
        folder.fit(Data(ROWS[::-1]), plan())


def test_a_run_is_never_overwritten(tmp_path):
    new_folder(tmp_path)
    with pytest.raises(MixpipeError, match="already exists"):
        new_folder(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(("n_rows", "iterations"), [(100, 12_000), (300_000, 3)])
def test_the_trace_is_bounded(tmp_path, n_rows, iterations):
    folder = new_folder(tmp_path)
    plain = Plan(Gaussian(), EM(iterations, tol=0, accelerate=False), 4, "random", search=False)
    folder.fit(Data(blobs(n_rows)[0]), plain)
    assert (tmp_path / "trace.h5").stat().st_size < 700_000
    assert folder.trace().iterations[[0, 1, -1]].tolist() == [0, 1, iterations]


@given(st.integers(16, 300), st.integers(1, 5000))
def test_thinning_keeps_the_start_and_stays_small(capacity, length):
    kept = Thinned(capacity)
    for iteration in range(length):
        kept.add(iteration, None)
    assert min(length, capacity // 3) <= len(kept.values) <= capacity
    assert max(kept.values) >= (length - 1) / 2
    assert 0 in kept.values
