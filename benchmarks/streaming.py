"""Files far larger than `dataset.max_memory`, sorted by cluster, through the whole command."""

import os
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
from rich.table import Table

N_BYTES, N_COLUMNS, N_COMPONENTS = 4e9, 20, 5
BYTES_PER_CELL = {"npy": 8, "h5": 8, "parquet": 8, "csv": 19}
ALLOWED_MEGABYTES = 1000
ALLOWED_TIME_GROWTH, ALLOWED_MEMORY_GROWTH = 12, 1.1
BLOCK_ROWS = 100_000


class Run(NamedTuple):
    seconds: float
    megabytes: float
    found: bool
    """Whether each cluster became one component."""


def blocks(n_rows: int) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(0)
    means = rng.normal(0, 3, (N_COMPONENTS, N_COLUMNS))
    for start in range(0, n_rows, BLOCK_ROWS):
        clusters = np.arange(start, min(start + BLOCK_ROWS, n_rows)) * N_COMPONENTS // n_rows
        yield means[clusters] + rng.normal(size=(len(clusters), N_COLUMNS))


def write(path: Path, n_rows: int) -> None:
    import h5py
    import pyarrow as pa
    from pyarrow import csv, parquet

    shape = n_rows, N_COLUMNS
    if path.suffix == ".npy":
        with path.open("wb") as file:
            header = {"descr": "<f8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            file.writelines(blocks(n_rows))
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            array = file.create_dataset("rows", shape, float)
            for number, rows in enumerate(blocks(n_rows)):
                array[number * BLOCK_ROWS : (number + 1) * BLOCK_ROWS] = rows
    else:
        schema = pa.schema((f"measure_{index}", pa.float64()) for index in range(N_COLUMNS))
        as_text = path.suffix == ".csv"
        options = {} if as_text else {"use_dictionary": False}
        with (csv.CSVWriter if as_text else parquet.ParquetWriter)(path, schema, **options) as file:
            for rows in blocks(n_rows):
                file.write_table(pa.table(list(rows.T), schema=schema))


def fit(path: Path, max_memory: str) -> Run:
    from mixpipe.store.folder import RunFolder

    with TemporaryDirectory(dir=path.parent) as folder:
        words = [
            *("dataset=table", f"dataset.path={path}", f"dataset.max_memory={max_memory}"),
            *(f"dataset.scratch={path.parent}", f"hydra.run.dir={folder}"),
        ]
        started = perf_counter()
        command = [sys.executable, "-m", "mixpipe", *words]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = perf_counter() - started
        if status:
            raise RuntimeError(f"{' '.join(command)} failed.")
        weights = np.asarray(RunFolder(Path(folder)).summary()["parameters"]["weights"])
    found = len(weights) == N_COMPONENTS and np.allclose(weights, 1 / N_COMPONENTS, atol=1e-3)
    return Run(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, found)


def measure(form: str, n_rows: int, max_memory: str) -> tuple[list[str], Run]:
    """From fresh, small processes, since a child's peak memory starts at its parent's."""
    print("streaming", form, n_rows, file=sys.stderr)
    apart = ProcessPoolExecutor(1, get_context("forkserver"), max_tasks_per_child=1)
    with TemporaryDirectory() as directory, apart:
        path = Path(directory, f"rows.{form}")
        apart.submit(write, path, n_rows).result()
        result, size = apart.submit(fit, path, max_memory).result(), path.stat().st_size
    cells = [form, f"{n_rows:,}", f"{size / 1e9:.2f} GB", max_memory, f"{result.seconds:.1f} s"]
    return [*cells, f"{result.megabytes:.0f} MB", "yes" if result.found else "no"], result


def run(data: Path | None) -> tuple[Table, bool]:
    """Each run has every default: it chooses the model, and draws the figures and report."""
    headings = "file", "rows", "size", "max_memory", "whole run", "peak memory", "clusters found"
    table, passed = Table(*headings, title=f"Streaming {N_COLUMNS} columns"), True
    measure("npy", BLOCK_ROWS, "1MB")  # Compiles the kernels.
    for form, size in BYTES_PER_CELL.items():
        cells, result = measure(form, round(N_BYTES / size / N_COLUMNS), "500MB")
        table.add_row(*cells)
        passed &= result.found and result.megabytes < ALLOWED_MEGABYTES
    table.add_section()
    (small_cells, small), (large_cells, large) = (
        measure("parquet", n_rows, "100MB") for n_rows in (10**6, 10**7)
    )
    time, memory = large.seconds / small.seconds, large.megabytes / small.megabytes
    for cells in (small_cells, large_cells, ["", "10x", "", "", f"{time:.1f}x", f"{memory:.2f}x"]):
        table.add_row(*cells)
    return table, passed and time <= ALLOWED_TIME_GROWTH and memory <= ALLOWED_MEMORY_GROWTH
