import io
import subprocess
import sys
import threading
import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from support import blobs, coins, textbook
from threadpoolctl import threadpool_info

from mixpipe import MixpipeError, Mixture
from mixpipe.backends import CPU, local, threads
from mixpipe.families import Auto
from mixpipe.store.delimited import write_blocks


@pytest.mark.parametrize("make", [blobs, coins])
def test_threads_change_nothing_and_blocks_only_rounding(make):
    rows, labels = make(2000)
    one, many, whole = (
        textbook(3, 10, family="auto", init=labels, backend=backend).fit(rows)
        for backend in (CPU(1, 97), CPU(5, 97), CPU(1, 2000))
    )
    assert_array_equal(one.history_, many.history_)
    assert_allclose(one.history_, whole.history_, rtol=1e-12)
    assert_allclose(many.predict_proba(rows), whole.predict_proba(rows), atol=1e-10)


@pytest.mark.parametrize("convert", [csr_array, np.asfortranarray, np.uint8, np.bool_, np.float32])
@pytest.mark.parametrize("family", ["bernoulli", "gaussian"])
def test_layout_and_dtype_change_nothing(convert, family, monkeypatch):
    rows, _ = coins(size=5)
    expected = textbook(2, 5, family=family).fit(rows)
    monkeypatch.setattr(local, "_CACHE_BYTES", 1)  # Most blocks are then encoded on every pass.
    model = textbook(2, 5, family=family, backend=CPU(block_rows=64)).fit(convert(rows))
    assert_allclose(model.score_samples(convert(rows)), expected.score_samples(rows), rtol=1e-8)


def test_a_fit_copies_neither_the_data_nor_rows_by_components():
    rows = np.random.default_rng(0).normal(size=(1_000_000, 4))
    model = textbook(20, 2, family=Auto("full")).fit(rows[:1000])
    tracemalloc.start()
    model.fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < rows.nbytes / 4


def test_the_first_bad_cell_is_named():
    rows, _ = blobs(5000)
    rows[[1234, 4000], [2, 0]] = np.inf
    with pytest.raises(MixpipeError, match="Row 1235, column 'x2' holds inf"):
        Mixture(2, backend=CPU(4, 100)).fit(rows)


def test_blas_threads_are_given_back():
    Mixture(2).fit(blobs()[0])
    with threads._blas().limit(limits=2):
        before = threadpool_info()
        Mixture(2).fit(blobs()[0])
        assert threadpool_info() == before


def test_a_launcher_can_limit_the_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert threads.usable_cores() == 1


def test_a_quota_limits_the_threads_that_fit_and_write(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Which joblib treats as it does a container's.
    used = set()

    def note(*_):
        used.add(threading.get_ident())
        time.sleep(0.01)
        return b""

    write_blocks(io.BytesIO(), note, range(10))
    assert len(used) == 1

    used.clear()
    expect = local.expect_block
    monkeypatch.setattr(local, "expect_block", lambda *each: note() or expect(*each))
    textbook(2, 2, backend=CPU(block_rows=100)).fit(blobs(1000)[0])
    assert used == {threading.get_ident()}


@pytest.mark.slow
def test_a_small_run_does_not_import_joblib(tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "mixpipe", "viz=none"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " joblib\n" not in done.stderr
