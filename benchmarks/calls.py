"""Whole calls of every family and structure, beside the fastest peer that does the same job."""

import shutil
import subprocess
import sys
import warnings
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np
from rich.table import Table

from benchmarks.cases import CASES, MCLUST_ONLY, Case, draw
from benchmarks.contenders import PEERS, mean_score, mixpipe
from benchmarks.isolation import fastest

CALLS = "fit", "predict", "predict_proba", "score_samples", "sample"
CODES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}
Times = dict[str, float]
"""The seconds of each call, and under `score` the mean log-likelihood."""


def timed(contender: Any, case: Case) -> Times:
    warnings.simplefilter("ignore")
    try:
        if not (calls := contender(case, *draw(case))):
            return {}
        for call in calls.values() if case.n_rows <= 300 else ():  # Where any compiling falls.
            call()
        seconds = {name: fastest(calls[name], 0.5)[0] for name in CALLS if name in calls}
    except (ModuleNotFoundError, ValueError, RuntimeError) as error:
        if contender is mixpipe:
            raise
        print(f"{contender.__name__} has no result for {case}: {error!s:.80}", file=sys.stderr)
        return {}
    return seconds | {"score": mean_score(calls)}


def timed_mclust(case: Case) -> Times:
    code = case.model if case.model in MCLUST_ONLY else CODES.get(case.model)
    ordinary = case == Case(case.model, min(case.n_rows, 30_000))
    if not (code and ordinary and shutil.which("Rscript")):
        return {}
    rows, start = draw(case)
    with NamedTemporaryFile() as file:
        np.vstack([rows, start["means"]]).tofile(file.name)
        words = [Path(__file__).with_name("mclust.R"), file.name, code, *case[1:4], case.iterations]
        printed = subprocess.check_output(["Rscript", *map(str, words)], text=True)
    return {name: float(value) for name, value in map(str.split, printed.splitlines())}


def in_own_process(contender: Any) -> list[Times]:
    print(contender.__name__, file=sys.stderr)
    with get_context("forkserver").Pool(1) as pool:
        return pool.map(partial(timed, contender), CASES)


def is_exception(case: Case, call: str, peer: str) -> bool:
    """The misses whose causes docs/benchmarks.md gives."""
    if case.n_rows == 300 and call == "fit":
        return peer in ("gmmx", "mclust")
    return (case.n_columns, peer) == (1, "gmmx") and (call == "predict" or case.n_rows == 300)


def compare(case: Case, ours: Times, peers: dict[str, Times]) -> tuple[list[str], bool]:
    cells, passed, required = [str(case)], True, 2 if case.n_rows >= 30_000 else 1
    for call in CALLS:
        ratios = {name: own[call] / ours[call] for name, own in peers.items() if call in own}
        missed = [name for name, ratio in ratios.items() if ratio < required]
        passed &= all(is_exception(case, call, name) for name in missed)
        fastest_peer = min(ratios, key=ratios.__getitem__, default="")
        beside = f" {ratios[fastest_peer]:.1f}x {fastest_peer[:2]}" if ratios else ""
        cells.append(f"{1e3 * ours[call]:.3g}{beside}" + " !" * bool(missed))
    gap = min((abs(own["score"] - ours["score"]) for own in peers.values() if own), default=0)
    return [*cells, f"{gap:.0e}"], passed


def run(data: Path | None) -> tuple[Table, bool]:
    ours, theirs = in_own_process(mixpipe), {peer.__name__: in_own_process(peer) for peer in PEERS}
    theirs["mclust"] = [*map(timed_mclust, CASES)]
    caption = f"Milliseconds, and the ratio to the fastest of {', '.join(theirs)}; ! is a miss."
    table, passed = Table("case", *CALLS, "gap per row", title="Whole calls", caption=caption), True
    for index, case in enumerate(CASES):
        cells, met = compare(case, ours[index], {name: own[index] for name, own in theirs.items()})
        table.add_row(*cells)
        passed &= met
    return table, passed
