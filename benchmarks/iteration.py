"""Textbook iterations: whole `fit` calls from the same start, divided by their iterations."""

from pathlib import Path
from typing import Any

import numpy as np
from rich.table import Table

from benchmarks.cases import Case, draw
from benchmarks.contenders import gmmx, mean_score, mixpipe, pomegranate, scikit_learn, stepmix
from benchmarks.isolation import isolated


def complete_rows(case: Case, *_: Any) -> Any:
    return mixpipe(whole := case._replace(model="full"), *draw(whole))


# The ratio that is required to each peer.
WORKLOADS = {
    Case("full", 1_000_000, 2, 8): {scikit_learn: 35, gmmx: 2},
    Case("full", 200_000, 16, 16): {scikit_learn: 12, gmmx: 2},
    Case("full", 50_000, 64, 32): {scikit_learn: 4, gmmx: 2},
    Case("diag", 200_000, 64, 64): {scikit_learn: 4},
    Case("vbem", 200_000, 8, 20): {scikit_learn: 20},
    Case("bernoulli", 60_000, 784, 10, "MNIST"): {stepmix: 10},
    Case("full", 300, 2, 3, n_iterations=100): {scikit_learn: 4, gmmx: 0},
    Case("categorical", 200_000, 8, 8): {stepmix: 10},
    Case("mixed", 200_000, 8, 8): {stepmix: 10},
    Case("poisson", 200_000, 8, 8): {pomegranate: 5},
    Case("student_t", 200_000, 8, 8): {pomegranate: 5},
    Case("missing full", 200_000, 8, 8): {complete_rows: 1 / 5},
}
OTHER_MODELS = "student_t", "missing full"  # Only the times compare.


def digits(case: Case, data: Path) -> tuple[Any, dict[str, Any]]:
    from mixpipe.datasets import MNIST

    count, rng = case.n_components, np.random.default_rng(1)
    return MNIST(root=str(data / "mnist"), n_samples=case.n_rows).load().rows, {
        "weights": np.full(count, 1 / count),
        "probabilities": rng.uniform(0.25, 0.75, (count, case.n_columns)),
    }


def fitting(case: Case, contender: Any, data: Path) -> Any:
    calls = contender(case, *(digits(case, data) if case.form == "MNIST" else draw(case)))
    return calls["fit"], lambda _: mean_score(calls)


def run(data: Path | None) -> tuple[Table, bool]:
    headings = "workload", "fitter", "ms", "ratio", "required", "peak MB", "gap per row"
    table, passed = Table(*headings, title="One textbook iteration"), True
    for case, peers in WORKLOADS.items():
        if case.form == "MNIST" and data is None:
            table.add_row(str(case), "skipped: give --data", end_section=True)
            continue
        case = case._replace(n_iterations=case.n_iterations or 20)
        ours, each = isolated(fitting, case, mixpipe, data), 1000 / case.iterations
        assert not isinstance(ours, str), ours
        figures = f"{ours.seconds * each:.3g}", "", "", f"{ours.peak_megabytes:.0f}"
        table.add_row(str(case), "mixpipe", *figures)
        for peer, required in peers.items():
            theirs = isolated(fitting, case, peer, data)
            if isinstance(theirs, str):
                table.add_row("", f"{peer.__name__}: {theirs}")
                continue
            ratio = theirs.seconds / ours.seconds
            gap = 0 if case.model in OTHER_MODELS else abs(theirs.result - ours.result)
            agrees = gap < (1e-3 if peer is gmmx else 1e-8) * abs(ours.result)  # gmmx is float32.
            passed &= ratio >= required and agrees
            table.add_row(
                "",
                peer.__name__,
                f"{theirs.seconds * each:.3g}",
                f"{ratio:.3g}x",
                (f"{required:g}x" if required else "") + ("" if ratio >= required else " MISSED"),
                f"{theirs.peak_megabytes:.0f}",
                f"{gap:.0e}" * (case.model not in OTHER_MODELS) + ("" if agrees else " DIFFERS"),
            )
        table.add_section()
    return table, passed
