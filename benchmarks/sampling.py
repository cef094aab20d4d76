"""Effective draws per CPU second on the two-Gaussians posterior, beside JAGS."""

import shutil
import subprocess
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from time import process_time

import pandas as pd
from arviz_stats.base import array_stats
from rich.table import Table

from mixpipe import Mixture
from mixpipe.algorithms import Gibbs
from mixpipe.families import Gaussian


def mixpipe(path: Path) -> tuple[float, float]:
    """The whole call: starts, burn-in, relabelling and diagnostics."""
    rows = pd.read_csv(path)[["x1", "x2"]]
    sampler = Gibbs(chains=3, draws=8000, burn_in=2000, min_share=[0.48, 0])
    model = Mixture(2, family=Gaussian(nu0=100, w0=2, beta0=1e-4, m0=0), algorithm=sampler)
    model.fit(rows)  # Compiles.
    began = process_time()
    model.fit(rows)
    return process_time() - began, model.posterior_["ess_bulk"].min()


def jags(path: Path) -> tuple[float, float]:
    """The first run in which no chain falls out of the published mode, which is kind to JAGS."""
    script = Path(__file__).with_name("two_gaussians.R")
    with TemporaryDirectory() as folder:
        written = Path(folder, "draws.csv")
        for seed in count(1):
            seconds = float(subprocess.check_output(["Rscript", script, path, written, str(seed)]))
            draws = pd.read_csv(written)
            if draws["weights[1]"].between(0.2, 0.8).all():
                break
    return seconds, array_stats.ess(draws.to_numpy().T.reshape(draws.shape[1], 3, -1)).min()


def run(data: Path | None) -> tuple[Table, bool]:
    headings = "sampler", "CPU seconds", "effective draws", "per second", "ratio", "required"
    table = Table(*headings, title="3 chains of 10,000; the worst parameter")
    if not (data and shutil.which("jags")):
        table.caption = "Skipped: it needs --data, JAGS, and R with the rjags package."
        return table, True
    rates = []
    for sampler in (jags, mixpipe):
        seconds, effective = sampler(data / "two_gaussians.csv")
        rates.append(effective / seconds)
        verdict = [f"{rates[1] / rates[0]:.1f}x", "10x"] if sampler is mixpipe else []
        table.add_row(
            sampler.__name__, f"{seconds:.2f}", f"{effective:.0f}", f"{rates[-1]:.0f}", *verdict
        )
    return table, rates[1] >= 10 * rates[0]
