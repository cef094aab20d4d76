"""A CSV file of a million rows: loading it against pandas, and the whole command on it."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv
from rich.table import Table

from mixpipe.core.registry import create

N_ROWS, N_COLUMNS, N_COMPONENTS = 1_000_000, 10, 5
ALLOWED = 1.5


def write_rows(path: Path) -> None:
    rng = np.random.default_rng(0)
    means = rng.normal(0, 3, (N_COMPONENTS, N_COLUMNS))
    rows = means[rng.integers(N_COMPONENTS, size=N_ROWS)] + rng.normal(size=(N_ROWS, N_COLUMNS))
    names = [f"measure_{place}" for place in range(N_COLUMNS)]
    csv.write_csv(pa.table(list(rows.round(6).T), names), path)


def loading_seconds(path: Path, repeats: int) -> tuple[float, float]:
    """The best times of mixpipe and of pandas, taken in turns."""
    readers = create("dataset", "table", {"path": str(path)}).load, lambda: pd.read_csv(path)
    seconds = {read: [] for read in readers}
    for read in readers * repeats:
        started = perf_counter()
        read()
        seconds[read].append(perf_counter() - started)
    ours, peer = map(min, seconds.values())
    return ours, peer


def run(data: Path | None, repeats: int = 3) -> tuple[Table, bool]:
    """The whole run has every default: it chooses the model, and draws the figures and report."""
    with TemporaryDirectory() as directory:
        path = Path(directory, "rows.csv")
        write_rows(path)
        ours, peer = loading_seconds(path, repeats)
        command = [sys.executable, "-m", "mixpipe", "dataset=table", f"dataset.path={path}"]
        started = perf_counter()
        subprocess.run(command, cwd=directory, check=True, stdout=subprocess.DEVNULL)
        whole = perf_counter() - started
    title = f"A CSV file of {N_ROWS:,} x {N_COLUMNS}"
    table = Table("loading", "pandas.read_csv", "ratio", "allowed", "whole run", title=title)
    ratio = ours / peer
    table.add_row(
        f"{ours:.2f} s", f"{peer:.2f} s", f"{ratio:.2f}x", f"{ALLOWED}x", f"{whole:.1f} s"
    )
    return table, ratio <= ALLOWED
