import os
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_matrix
from support import blobs

from benchmarks.cluster import Cluster
from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.backends import Dask
from mixpipe.backends.dask.collections import partitions_of
from mixpipe.core.source import Piece, Source
from mixpipe.families import Auto, Gaussian
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.runner import fit
from mixpipe.fitting.validation import held_out_score

pytestmark = pytest.mark.slow

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster.address) as connected:
        connected.wait_for_workers(2, 60)
        yield connected


def all_on(backend, algorithm=None):
    """With nothing to search for or to choose, the cluster makes every pass."""
    return Plan(Auto("full"), algorithm or EM(), 5, search=False, backend=backend)


def made_by_workers(n_rows):
    """Rows that refuse to be read in this process."""
    client_id = os.getpid()

    class Waves(Source):
        shape, portable = (n_rows, 2), True

        def read(self, rows):
            assert os.getpid() != client_id
            indices = np.arange(rows.start, rows.stop)[:, None]
            return Piece(np.sin(indices * [1.0, 2.3]) + np.cos(indices**1.5) + indices % 3)

    return Data(Waves())


@pytest.mark.parametrize(
    "data", [Data(blobs(30_000)[0]), made_by_workers(30_000)], ids=["sent", "read"]
)
def test_killing_a_worker_changes_no_digit(data, tmp_path):
    with Cluster(tmp_path) as cluster:
        plan = all_on(Dask(cluster.address, workers=2), EM(max_iter=20, tol=0))
        unbroken = fit(data, plan)

        def kill(progress):
            if progress.iteration == 7:
                cluster.workers[0].kill()

        broken = fit(data, plan, kill)
        assert cluster.workers[0].wait() != 0
    assert broken.log_likelihood == unbroken.log_likelihood
    np.testing.assert_equal(broken.model.parameters, unbroken.model.parameters)


def test_a_lost_scheduler_is_an_error_and_no_wait(tmp_path):
    with Cluster(tmp_path, 1) as cluster, pytest.raises(ConnectionError, match="scheduler"):
        plan = all_on(Dask(cluster.address))
        fit(Data(blobs(3000)[0]), plan, lambda _: cluster.scheduler.kill())


def test_during_a_search_a_lost_worker_is_done_without_and_a_lost_scheduler_named(tmp_path):
    import dask

    data = Data(blobs()[0])
    with Cluster(tmp_path) as cluster:

        def fit_without(process):
            plan = Plan(n_components=3, backend=Dask(cluster.address, workers=len(cluster.workers)))
            return fit(data, plan, lambda _: (process.kill(), process.wait()))

        found = fit_without(cluster.workers[-1]).log_likelihood
        assert found == pytest.approx(fit(data, Plan(n_components=3)).log_likelihood, rel=1e-9)
        cluster.workers.pop()
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
            pytest.raises(ConnectionError, match="scheduler"),
        ):
            fit_without(cluster.scheduler)


def test_the_same_rows_are_held_out_on_a_cluster(cluster):
    data = Data(blobs(900)[0])
    remote = held_out_score(data, Plan(n_components=3, backend=Dask(cluster.address)))
    assert remote == pytest.approx(held_out_score(data, Plan(n_components=3)))


def test_sampling_weights_are_scaled_where_they_are(client):
    rows, weights = blobs(900)[0], np.random.default_rng(0).gamma(1, 900, 900)
    array = da.from_array(rows, chunks=(400, 3))
    model = Mixture(3).fit(array, sample_weight=da.from_array(weights, 300))
    expected = Mixture(3).fit(rows, sample_weight=weights)
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_)
    assert model.bic(array, weights) == pytest.approx(expected.bic(rows, weights))


def test_an_array_is_fitted_and_scored_where_it_is(client):
    rows, _ = blobs(3000)
    weights, array = np.arange(3000) % 4, da.from_array(rows, chunks=(700, 2))
    plain = EM(accelerate=False)  # At the optimum, rounding decides whether to extrapolate.
    model = Mixture(3, algorithm=plain).fit(array, sample_weight=da.from_array(weights, 1000))
    expected = Mixture(3, algorithm=plain).fit(rows, sample_weight=weights)
    assert_allclose(model.means_, expected.means_, rtol=1e-9)
    assert model.bic(array, weights) == pytest.approx(expected.bic(rows, weights), rel=1e-9)
    for method in ("predict", "predict_proba", "score_samples"):
        lazy = getattr(model, method)(array)
        assert_allclose(lazy.compute(), getattr(expected, method)(rows), atol=1e-9)
    assert_array_equal(model.predict(rows), expected.predict(rows))


def test_a_frame_has_the_levels_of_all_its_partitions(client):
    rows, labels = blobs(3000)
    frame = pd.DataFrame(rows, columns=list("abc")).assign(kind=np.take(list("zyx"), labels))
    frame = frame.sort_values("kind", ascending=False, ignore_index=True)
    frame.loc[:700, "kind"] = None
    whole = dd.from_pandas(frame, npartitions=6)
    kept = (frame.index < 1000) | (frame.index >= 1500)  # Which empties a partition.
    lazy = whole.map_partitions(lambda part: part[kept[part.index]], meta=whole._meta)
    model, expected = Mixture(3).fit(lazy), Mixture(3).fit(frame[kept])
    assert model.family_.levels == {"kind": ("x", "y", "z")}
    assert model.log_likelihood_ == pytest.approx(expected.log_likelihood_, rel=1e-9)
    assert_allclose(
        model.predict_proba(lazy).compute(), expected.predict_proba(frame[kept]), atol=1e-9
    )
    with pytest.raises(ValueError, match="feature names"):
        model.score(lazy[["b", "a", "c", "kind"]])


@pytest.mark.parametrize("search", [True, False])
def test_bad_input_is_named_by_its_row_among_all(client, search):
    rows, weights = blobs(3000)[0], np.ones(3000)
    weights[2100] = -1
    model = Mixture(2, search=search)
    with pytest.raises(MixpipeError, match="Row 2101 has weight -1"):
        model.fit(da.from_array(rows, chunks=500), sample_weight=weights)
    rows[[1234, 2900], [2, 0]] = np.inf
    with pytest.raises(MixpipeError, match="Row 1235, column 'x2' holds inf"):
        model.fit(da.from_array(rows, chunks=500))


def test_an_address_that_does_not_answer_is_named():
    import dask

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(MixpipeError, match=r"No Dask scheduler answers at tcp://127\.0\.0\.1:1 "),
    ):
        Mixture(2, backend=Dask("tcp://127.0.0.1:1")).fit(blobs()[0])


UNGUARDED = """
import numpy as np, psutil
from mixpipe import Mixture
from mixpipe.backends import Dask

with Dask(workers=2).connected() as client:
    Mixture(2, backend="dask").fit(np.random.default_rng(0).normal(size=(100, 2)))
    everyone = [psutil.Process(), *psutil.Process().children(recursive=True)]
    hosts = {socket.laddr.ip for process in everyone for socket in process.net_connections()}
    print(client.scheduler.address[:6], *hosts)
"""


def test_a_local_cluster_is_private_and_needs_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, timeout=200
    )
    assert (done.stdout.split(), done.stderr) == ([b"tls://", b"127.0.0.1"], b"")


def test_masked_and_sparse_chunks_are_read_as_in_memory(client):
    rows = blobs(3000)[0]
    masked = np.ma.masked_greater(np.where(rows > 4, 9999, rows), 1000)
    model = Mixture(3).fit(masked)
    lazy = da.from_array(masked, chunks=(700, 3), asarray=False)
    assert model.score(lazy) == pytest.approx(model.score(masked), rel=1e-12)
    sparse = da.from_array(rows, chunks=(700, 3)).map_blocks(coo_matrix)
    assert model.score(sparse) == pytest.approx(model.score(rows), rel=1e-12)
    with pytest.raises(ValueError, match="has 2 features"):
        model.predict(lazy[:, :2])


def test_losing_every_worker_is_an_error_and_no_wait(tmp_path):
    import dask

    with Cluster(tmp_path, 1) as cluster, Dask(cluster.address).connected():
        plan = all_on(Dask(cluster.address))
        with (
            dask.config.set({"distributed.comm.timeouts.connect": "1s"}),
            pytest.raises(MixpipeError, match="has 0 workers"),
        ):
            fit(made_by_workers(3000), plan, lambda _: cluster.workers[0].kill())


def test_a_scheduler_that_closes_when_idle_lasts_while_the_client_works_alone(tmp_path):
    with Cluster(tmp_path, 1, "--idle-timeout", "4s") as cluster:
        plan = Plan(n_components=3, backend=Dask(cluster.address))
        pauses = [7]
        result = fit(Data(blobs(3000)[0]), plan, lambda _: pauses and time.sleep(pauses.pop()))
        assert result.converged
        assert not pauses
        assert cluster.scheduler.wait(60) == 0  # Nothing keeps it awake after the fit.


@pytest.mark.parametrize("convert", [np.asarray, da.from_array], ids=["sent", "collection"])
def test_an_adaptive_cluster_starts_its_first_worker(convert):
    rows = blobs(3000)[0]
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(n_workers=0, processes=False, **private) as cluster:
        cluster.adapt(minimum=0, maximum=1, interval="50ms")
        model = Mixture(3, backend=Dask(cluster.scheduler_address)).fit(convert(rows))
    assert model.log_likelihood_ == pytest.approx(Mixture(3).fit(rows).log_likelihood_, rel=1e-9)


def test_a_restored_partition_is_prepared_once(tmp_path):
    log = tmp_path / "encoded"

    class Noting(Gaussian):
        def encode(self, rows):
            if len(rows) == 1500:
                with log.open("a") as file:
                    file.write("*")
            return super().encode(rows)

    def kill(progress):
        if progress.iteration == 3:
            cluster.workers[0].kill()
            log.write_text("")

    with Cluster(tmp_path) as cluster:
        algorithm, backend = EM(max_iter=10, tol=0), Dask(cluster.address, workers=2)
        plan = Plan(Noting(), algorithm, n_components=5, search=False, backend=backend)
        fit(Data(blobs(3000)[0]), plan, kill)
    assert log.read_text() == "*"


@pytest.mark.parametrize("chunk", [3000, 1000, 250])
def test_passes_are_tasks_that_leave_the_rows_where_they_are(client, chunk):
    def counts():
        moved = client.run(lambda dask_worker: dask_worker.state.transfer_incoming_count_total)
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks), moved

    array, seen = da.from_array(blobs(3000)[0], chunks=(chunk, 3)), []
    rows, _ = partitions_of(client, array, None, None, ("a", "b", "c"), None)
    algorithm = EM(max_iter=30, tol=0, accelerate=False)
    plan = all_on(Dask(), algorithm)
    fit(Data(rows), plan, lambda _: seen.append(counts()))
    (tasks_before, moved_before), (tasks, moved) = seen[-21], seen[-1]
    assert tasks - tasks_before >= 20 * len(rows.runs)
    assert moved == moved_before


def test_standard_errors_are_those_in_memory(client):
    rows = blobs(6000)[0]
    model = Mixture(2, family=Gaussian("tied"), search=False).fit(da.from_array(rows, (2000, -1)))
    found = model.estimates_["se"]
    np.testing.assert_allclose(found, model.compute_estimates(rows)["se"], rtol=1e-5)
