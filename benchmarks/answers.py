"""Time to a good answer: default settings against what a careful user of a peer would run."""

import shutil
import subprocess
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from secrets import randbits
from time import perf_counter
from typing import Any

import pandas as pd
from rich.table import Table
from sklearn.mixture import GaussianMixture

from benchmarks.cases import Case, overlapping
from benchmarks.isolation import fastest
from benchmarks.problems import SHAPES, many_clusters
from mixpipe import Mixture
from mixpipe.families import Gaussian

TABLES = {"faithful": 1 / 3, "iris": 1 / 3, "banknote": 1 / 3, "gvhd_pos": 4}
MCLUST = """
suppressMessages(library(mclust))
rows <- Filter(is.numeric, read.csv(commandArgs(TRUE)))
seconds <- Inf
for (i in seq(if (nrow(rows) > 1000) 1 else 3))
    seconds <- min(seconds, system.time(fit <- Mclust(rows, verbose = FALSE))[3])
cat(seconds, format(-fit$bic, digits = 12))
"""

Line = tuple[str, str, str, float, float, float, bool]


def timed(model: Any, rows: Any) -> tuple[float, float]:
    began = perf_counter()
    model.fit(rows)
    return perf_counter() - began, model.score(rows)


def against_restarts() -> Iterator[Line]:
    """Twenty problems that are drawn afresh on every run."""
    for name in SHAPES:
        results = []
        for _ in range(21):
            rows, truth = many_clusters(name, randbits(32))
            start = Mixture(init=truth, search=False).fit(rows)
            bar, size = (
                Mixture(init=start.predict(rows), search=False).fit(rows).score(rows) - 0.005,
                len(truth["weights"]),
            )
            both = timed(Mixture(size), rows), timed(GaussianMixture(size, n_init=10), rows)
            results.append([value for seconds, score in both for value in (seconds, score > bar)])
        ours, reached, theirs, they_reached = pd.DataFrame(results[1:]).sum()  # The first warms up.
        yield (
            name,
            f"{reached:.0f} of 20",
            f"scikit-learn {they_reached:.0f} of 20",
            ours / 20,
            theirs / 20,
            2,
            reached >= 19,
        )


def against_defaults() -> Iterator[Line]:
    """One start that stops early is less work than a search, so no ratio is required of that."""
    for shape in ((300, 2, 3), (30_000, 6, 5), (30_000, 2, 8), (30_000, 40, 5), (300_000, 6, 5)):
        rows, _ = overlapping(case := Case("full", *shape))
        ours, model = fastest(partial(Mixture(shape[2], family="gaussian").fit, rows), 1)
        for n_init in (1, 10):
            peer = GaussianMixture(shape[2], n_init=n_init, random_state=0)
            theirs, _ = fastest(partial(peer.fit, rows), 1)
            gain = (model.score(rows) - peer.score(rows)) * len(rows)
            required = 0 if n_init == 1 or len(rows) < 30_000 else 2
            words = str(case), f"{gain:+.1f} nats", f"scikit-learn, n_init={n_init}"
            yield *words, ours, theirs, required, gain > 0


def against_mclust(data: Path) -> Iterator[Line]:
    for name, required in TABLES.items():
        path = data / f"{name}.csv"
        rows, model = pd.read_csv(path).select_dtypes("number"), Mixture(family=Gaussian("auto"))
        ours, _ = fastest(lambda: model.fit(rows))  # noqa: B023
        printed = subprocess.check_output(["Rscript", "-e", MCLUST, path], text=True)
        theirs, bic = map(float, printed.split())
        as_good = model.bic(rows) <= bic
        yield (
            name,
            f"BIC {model.bic(rows):.1f}",
            f"mclust {bic:.1f}",
            ours,
            theirs,
            required,
            as_good,
        )


def run(data: Path | None) -> tuple[Table, bool]:
    warnings.simplefilter("ignore")
    headings = "work", "mixpipe", "peer", "seconds", "peer's", "ratio", "required"
    table, passed, lines = (
        Table(*headings, title="Time to a good answer"),
        True,
        [*against_restarts(), *against_defaults()],
    )
    if data and shutil.which("Rscript"):
        lines += against_mclust(data)
    else:
        table.caption = "mclust was skipped: it needs --data, and R with the mclust package."
    for *words, ours, theirs, required, as_good in lines:
        met = as_good and theirs / ours >= required
        figures = f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x"
        table.add_row(*words, *figures, f"{required:.2g}x" + ("" if met else " MISSED"))
        passed &= met
    return table, passed
