"""One contender's seconds for each call of a case, and under `score` its mean log-likelihood."""

import shutil
import subprocess
import warnings
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import numpy as np

from benchmarks.calls.cases import MCLUST_ONLY, Case, draw
from benchmarks.isolation import fastest

_CODES = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}


def timed(contender: Any, case: Case) -> dict[str, float]:
    warnings.simplefilter("ignore")
    try:
        calls = contender(case, *draw(case)) or {}
    except ModuleNotFoundError:
        return {}
    if case.n_rows <= 300:  # Where any compiling falls.
        for call in calls.values():
            call()
    seconds = {name: fastest(call, 0.3)[0] for name, call in calls.items()}
    return seconds and seconds | {
        "score": float(np.asarray(calls["score_samples"]()).mean(dtype=float))
    }


def timed_mclust(case: Case) -> dict[str, float]:
    code = case.model if case.model in MCLUST_ONLY else _CODES.get(case.model)
    ordinary = case == Case(case.model, min(case.n_rows, 30_000))
    if not (code and ordinary and shutil.which("Rscript")):
        return {}
    rows, start = draw(case)
    with NamedTemporaryFile() as file:
        np.vstack([rows, start["means"]]).tofile(file.name)
        words = [Path(__file__).with_name("mclust.R"), file.name, code, *case[1:4], case.iterations]
        printed = subprocess.check_output(["Rscript", *map(str, words)], text=True)
    return {name: float(value) for name, value in map(str.split, printed.splitlines())}
