import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import STOPPER, blobs

from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow

PLUGIN = Path(__file__).parents[2] / "examples" / "exponential.py"


def test_a_killed_client_resumes_to_the_same_result(cluster, cli, spawn, tmp_path):
    rows, labels = blobs(20_000, spacing=1.0)
    pd.DataFrame(rows, columns=list("abc")).assign(kind=labels).to_parquet(
        tmp_path / "rows.parquet"
    )
    words = (
        *("dataset=table", "dataset.path=rows.parquet", "dataset.label=kind", "n_components=4"),
        *("search=false", "algorithm.max_iter=12", "algorithm.tol=0", "viz=none"),
        "family.covariance=full",  # Choosing one would take up the iterations.
    )
    on_dask = "backend=dask", f"backend.address={cluster.address}", "backend.workers=2"
    (tmp_path / "stopper.py").write_text(STOPPER.format(place=5, number=int(signal.SIGKILL)))
    killed = spawn(
        *words, *on_dask, "hydra.run.dir=run", environment={"MIXPIPE_PLUGINS": "stopper.py"}
    )
    assert killed.finish().status == -signal.SIGKILL
    assert RunFolder(tmp_path / "run").trace().iterations[-1] == 5

    resumed, unbroken, local = cli("resume", "run"), cli(*words, *on_dask), cli(*words)
    assert resumed.summary | {"seconds": 0} == unbroken.summary | {"seconds": 0}
    assert resumed.summary["metrics"] == pytest.approx(local.summary["metrics"])
    tables = (pd.read_csv(run.folder / "assignments.csv") for run in (resumed, local))
    np.testing.assert_allclose(*tables, atol=1e-9)


def test_a_one_file_plugin_reaches_workers_that_cannot_import_it(cluster, spawn):
    words = "dataset=waits", "family=exponential", "n_components=2", "viz=none", "backend=dask"
    address = f"backend.address={cluster.address}"
    outcome = spawn(*words, address, environment={"MIXPIPE_PLUGINS": str(PLUGIN)}).finish()
    assert outcome.summary["metrics"]["accuracy"] > 0.9


def test_a_sweep_runs_through_submitit(spawn):
    pytest.importorskip("hydra_plugins.hydra_submitit_launcher")
    words = "dataset=waits", "family=exponential", "n_components=1,2", "viz=none"
    launcher = "hydra/launcher=submitit_local", "hydra.launcher.cpus_per_task=1"
    outcome = spawn("-m", *words, *launcher, environment={"MIXPIPE_PLUGINS": str(PLUGIN)}).finish()
    jobs = pd.read_csv(outcome.folder / "sweep.csv")
    assert outcome.status == 0
    assert jobs["n_components_found"].tolist() == [1, 2]
