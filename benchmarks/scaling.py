"""Two one-thread Dask workers beside two local threads, and mini-batches beside whole passes."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import numpy as np
from rich.table import Table

from benchmarks.cases import Case, overlapping
from benchmarks.cluster import Cluster
from benchmarks.isolation import fastest

WORKLOADS = [Case("full", 10_000_000, 2, 8), Case("full", 10_000_000, 8, 8)]
ITERATIONS, ALLOWED = 50, 1.3


def timed(rows: Any, start: dict[str, Any], backend: Any) -> tuple[float, float, float]:
    """The seconds of a whole fit and of its median iteration, and the log-likelihood."""
    from mixpipe import Data
    from mixpipe.algorithms import EM
    from mixpipe.fitting.plan import Plan
    from mixpipe.fitting.runner import fit

    algorithm = EM(max_iter=ITERATIONS, tol=0, accelerate=False)
    plan, ticks = Plan(algorithm=algorithm, init=start, search=False, backend=backend), []

    def tick(progress: Any) -> None:
        if progress.final:
            ticks.append(perf_counter())

    seconds, result = fastest(lambda: fit(Data(rows), plan, tick), 8)
    return seconds, float(np.median(np.diff(ticks))), result.log_likelihood


def run(data: Path | None) -> tuple[Table, bool]:
    from mixpipe import Mixture
    from mixpipe.algorithms import EM
    from mixpipe.backends import CPU, Dask
    from mixpipe.datasets.table import Table as File

    table, passed = Table(title="Ten million rows"), True
    for heading in ("workload", "how", "iteration, ms", "whole fit, s", "ratios", "gap per row"):
        table.add_column(heading)
    with TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        for work in WORKLOADS:
            rows, start = overlapping(work)
            np.save(path := Path(folder, "rows.npy"), rows)
            local, dask = timed(rows, start, CPU(2)), Dask(cluster.address, workers=2)
            table.add_row(str(work), "two threads", f"{1e3 * local[1]:.0f}", f"{local[0]:.2f}")
            for how, own in (("read by", File(str(path)).locate().rows), ("sent to", rows)):
                whole, each, result = timed(own, start, dask)
                passed &= max(whole / local[0], each / local[1]) <= ALLOWED
                ratios = f"{each / local[1]:.2f}, {whole / local[0]:.2f}"
                gap = f"{abs(result - local[2]) / len(rows):.0e}"
                table.add_row(
                    "", f"{how} two workers", f"{1e3 * each:.0f}", f"{whole:.2f}", ratios, gap
                )
            models = (Mixture(8, algorithm=EM(tol=1e-6, batch_size=n)) for n in (None, 4096))
            exact, batched = (fastest(partial(model.fit, rows)) for model in models)
            gap = (exact[1].log_likelihood_ - batched[1].log_likelihood_) / len(rows)
            table.add_row("", "search, tol=1e-6", "", f"{exact[0]:.2f}")
            table.add_row("", "and batch_size=4096", "", f"{batched[0]:.2f}", "", f"{gap:.0e}")
            table.add_section()
    return table, passed
