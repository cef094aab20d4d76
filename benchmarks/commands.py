"""The command line, as whole processes, beside the scripts that a user would otherwise write."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet
from rich.table import Table

from mixpipe import datasets

SIZES = (300, 30_000, 3_000_000)
N_COLUMNS, N_COMPONENTS, N_ITERATIONS, N_JOBS = 6, 4, 10, 100
MOST_SWEPT_ROWS = 30_000
TEXTBOOK = (
    f"dataset=table dataset.path=numbers.csv family=gaussian n_components={N_COMPONENTS} "
    f"search=false algorithm.accelerate=false algorithm.max_iter={N_ITERATIONS} algorithm.tol=0 "
    "viz=none"
)

PREAMBLE = """
import joblib, pandas as pd

def assigned(responsibilities):
    frame = pd.DataFrame(responsibilities.round(10)).add_prefix("p")
    frame.insert(0, "component", responsibilities.argmax(axis=1))
    return frame
"""
FIT = f"""{PREAMBLE}
from sklearn.mixture import GaussianMixture
rows = pd.read_csv("numbers.csv").to_numpy()
for seed in range({{}}):
    model = GaussianMixture({N_COMPONENTS}, max_iter={N_ITERATIONS}, tol=0, random_state=seed)
    assigned(model.fit(rows).predict_proba(rows)).to_csv("out.csv", index=False)
    joblib.dump(model, "model.joblib")
"""
PREDICT = f"""{PREAMBLE}
model, frame = joblib.load("model.joblib"), pd.read_csv("numbers.csv")
rows = frame.to_numpy()
added = assigned(model.predict_proba(rows)).assign(log_density=model.score_samples(rows))
frame.join(added).to_csv("out.csv", index=False)
"""
SAMPLE = """
import joblib, pandas as pd
rows, components = joblib.load("model.joblib").sample({})
pd.DataFrame(rows).assign(component=components).to_csv("out.csv", index=False)
"""
FILES = {
    "numbers.csv": (pd.read_csv, arrow_csv.read_csv),
    "text and missing cells.csv": (pd.read_csv, arrow_csv.read_csv),
    "numbers.parquet": (pd.read_parquet, parquet.read_table),
}


class Line(NamedTuple):
    work: str
    n_rows: int | None
    seconds: float
    peer: float | None = None
    most_seconds: float | None = None
    remark: str = ""

    @property
    def required(self) -> float:
        return 1.0 if self.n_rows == SIZES[0] else 2.0

    @property
    def met(self) -> bool:
        if self.peer:
            return self.peer / self.seconds >= self.required
        return self.most_seconds is None or self.seconds < self.most_seconds

    @property
    def is_exception(self) -> bool:
        """A miss whose cause docs/benchmarks.md gives: the reader's checks, or starting up."""
        starting = self.n_rows == SIZES[1] and self.seconds < (self.peer or 0)
        return self.work.startswith("load") or (starting and "sweep" not in self.work)


def write_files(folder: Path, n_rows: int) -> None:
    rng = np.random.default_rng(0)
    means = rng.normal(0, 4 / N_COLUMNS**0.5, (N_COMPONENTS, N_COLUMNS))
    rows = means[rng.integers(N_COMPONENTS, size=n_rows)] + rng.normal(size=(n_rows, N_COLUMNS))
    numbers = {f"measure_{index}": cells for index, cells in enumerate(rows.round(6).T)}
    mixed = {
        name: pa.array(numbers[name], mask=rng.random(n_rows) < 0.05) for name in [*numbers][2:]
    }
    for name, levels in {"region": ["north", "south", "east"], "plan": ["free", "paid"]}.items():
        codes = pa.array(rng.integers(len(levels), size=n_rows), mask=rng.random(n_rows) < 0.05)
        mixed[name] = pa.array(levels).take(codes)
    bare = arrow_csv.WriteOptions(quoting_style="none")
    arrow_csv.write_csv(pa.table(numbers), folder / "numbers.csv", bare)
    arrow_csv.write_csv(pa.table(mixed), folder / "text and missing cells.csv", bare)
    parquet.write_table(pa.table(numbers), folder / "numbers.parquet")


def in_turns(*calls: Callable[[], object], budget: float = 4.0) -> list[float]:
    """Each call's best time, over as many rounds as begin within the budget."""
    rounds: list[list[float]] = []
    while sum(map(sum, rounds)) < budget and len(rounds) < 20:
        rounds.append([])
        for call in calls:
            began = perf_counter()
            call()
            rounds[-1].append(perf_counter() - began)
    return list(map(min, zip(*rounds, strict=True)))


def python(folder: Path, *words: str, **environment: str) -> None:
    command = [sys.executable, *words]
    done = subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True)
    if done.returncode:
        raise RuntimeError(done.stderr.decode())


def mixpipe(folder: Path, words: str, **environment: str) -> None:
    python(folder, "-m", "mixpipe", *words.split(), **environment)


def fit(folder: Path, words: str, **environment: str) -> None:
    """A run or a sweep, into the folder `run`."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    mixpipe(folder, f"{words} hydra.run.dir=run hydra.sweep.dir=run", **environment)


def resume(folder: Path) -> None:
    """Without its summary, a run counts as stopped after its last checkpoint."""
    (folder / "run" / "summary.json").unlink()
    mixpipe(folder, "resume run")


def loading(folder: Path, n_rows: int) -> Iterator[Line]:
    """Calls, since a process that only loads spends most of its time on importing pandas."""
    for name, readers in FILES.items():
        calls = (
            datasets.Table(str(folder / name)).load,
            *(partial(r, folder / name) for r in readers),
        )
        ours, peer, arrow = in_turns(*calls, budget=1.5)
        yield Line(f"load {name}", n_rows, ours, peer, remark=f"pyarrow alone {arrow:.3g} s")


def commands(folder: Path, n_rows: int) -> Iterator[Line]:
    ours, script = partial(mixpipe, folder), partial(python, folder, "-c")
    pairs = {
        "fit, write assignments": (partial(fit, folder, TEXTBOOK), FIT.format(1)),
        "predict": (partial(ours, "predict run numbers.csv -o out.csv --overwrite"), PREDICT),
        "sample": (
            partial(ours, f"sample run -n {n_rows} -o out.csv --overwrite"),
            SAMPLE.format(n_rows),
        ),
    }
    for work, (command, peer) in pairs.items():
        yield Line(work, n_rows, *in_turns(command, partial(script, peer)))
    yield Line("resume", n_rows, *in_turns(partial(resume, folder), budget=1))
    yield Line("plot", n_rows, *in_turns(partial(ours, "plot run"), budget=1))
    if n_rows <= MOST_SWEPT_ROWS:
        sweep = partial(fit, folder, f"-m {TEXTBOOK} seed=range({N_JOBS})")
        seconds, peer = in_turns(sweep, partial(script, FIT.format(N_JOBS)), budget=1)
        yield Line(f"sweep of {N_JOBS} jobs", n_rows, seconds, peer)
        beyond = seconds / N_JOBS - np.mean([*fitting_seconds(folder / "run")])
        yield Line("  a job, beyond its fit", n_rows, float(beyond), most_seconds=0.3)


def fitting_seconds(sweep: Path) -> Iterator[float]:
    for summary in sweep.glob("*/summary.json"):
        yield json.loads(summary.read_bytes())["seconds"]["fitting"]


def defaults(folder: Path) -> Iterator[Line]:
    (seconds,) = in_turns(partial(mixpipe, folder, "--help"), budget=1)
    yield Line("--help", None, seconds, most_seconds=1)
    fit(folder, "")  # Which fills Numba's cache.
    (warm,) = in_turns(partial(fit, folder, ""))
    yield Line("default run", None, warm, most_seconds=6)
    (cold,) = in_turns(partial(fit, folder, "", NUMBA_CACHE_DIR=str(folder / "empty")), budget=0.1)
    yield Line("  what compiling adds", None, cold - warm, most_seconds=15)


def measure(sizes: tuple[int, ...]) -> Iterator[Line]:
    with TemporaryDirectory() as directory:
        folder = Path(directory)
        yield from defaults(folder)
        for n_rows in sizes:
            write_files(folder, n_rows)
            yield from loading(folder, n_rows)
            yield from commands(folder, n_rows)


def run(data: Path | None, sizes: tuple[int, ...] = SIZES) -> tuple[Table, bool]:
    title = f"Commands on {N_COLUMNS} columns; {N_COMPONENTS} Gaussians, {N_ITERATIONS} iterations"
    table = Table("work", "rows", "mixpipe, s", "peer, s", "ratio", "bar", "", title=title)
    passed = True
    for line in measure(sizes):
        print(line.work.strip(), line.n_rows or "", file=sys.stderr)
        compared = ["", "", f"{line.most_seconds:g} s" if line.most_seconds else ""]
        if line.peer:
            ratio = line.peer / line.seconds
            compared = [f"{line.peer:.3g}", f"{ratio:.2f}x", f"{line.required:g}x"]
        remark = "; ".join(filter(None, ["" if line.met else "missed", line.remark]))
        rows = f"{line.n_rows:,}" if line.n_rows else ""
        table.add_row(line.work, rows, f"{line.seconds:.3g}", *compared, remark)
        passed &= line.met or line.is_exception
    return table, passed
