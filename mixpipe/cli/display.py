"""What a run shows in the terminal. Results go to stdout; progress and warnings to stderr."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Table

from mixpipe.cli.failures import warn
from mixpipe.core.errors import counted
from mixpipe.fitting import results
from mixpipe.fitting.estimates import MAX_PARAMETERS
from mixpipe.fitting.progress import Lines
from mixpipe.inference.curves import coefficients_of
from mixpipe.inference.description import Group, brief, describe_choice, few
from mixpipe.kernels import announce_compiling
from mixpipe.report.wording import row_weights, structure
from mixpipe.store.folder import RunFolder
from mixpipe.store.trace import Trace
from mixpipe.viz.sampled import describe_draws, is_sampled

REFRESH_SECONDS, QUIET_SECONDS = 0.1, 2.0
MOST_WEIGHTS = MOST_CLASSES = 12


def console(stderr: bool = False) -> Console:
    """A console that never reads text as markup: paths and names are the user's."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def fitting() -> Iterator[results.Watcher]:
    """Yields a watcher that shows progress: live in a terminal, and else a line now and then."""
    terminal = console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    bar = Progress(*columns, console=terminal, transient=True, disable=not terminal.is_terminal)
    task, due = bar.add_task("starting", total=None), 0.0

    def watch(progress: results.Progress) -> None:
        nonlocal due
        if (now := monotonic()) >= due:  # An iteration can be far quicker than an update.
            due = now + REFRESH_SECONDS
            bar.update(task, description=str(progress))

    def compiling() -> None:
        terminal.print("Compiling the inner loops, which are then cached if possible.")

    with bar, announce_compiling(compiling):
        yield watch if terminal.is_terminal else Lines(first_after=QUIET_SECONDS)


def job_lines(number: int) -> results.Watcher:
    """A sweep's jobs may run side by side, so each prints lines even in a terminal."""
    lines = Lines(first_after=QUIET_SECONDS)
    return lambda progress: lines(progress._replace(stage=f"job {number}, {progress.stage}"))


def drawing() -> AbstractContextManager[Any]:
    return console(stderr=True).status("Drawing")


def result(summary: dict[str, Any], folder: RunFolder) -> None:
    covariance = f" ({structure(summary)})" if summary.get("covariance") else ""
    tabulated = any((folder.path / name).exists() for name in ("selection.csv", "posterior.csv"))
    trace = folder.trace() if tabulated or "coefficients" in summary["parameters"] else None
    sampled = trace is not None and is_sampled(trace)
    lines = {
        "data": f"{summary['n_rows']:,} rows x {counted(len(summary['columns']), 'column')}",
        **row_weights(summary),
        "model": f"{summary['family']}{covariance} by {summary['algorithm']}",
        **_columns(summary),
        **_given(summary, "shrinkage"),
        **(_chains(summary, trace) if trace and sampled else _iterations(summary)),
        "components": str(summary["n_components"]),
        **_choice(trace),
        "weights": _by_component(summary["parameters"]["weights"], ".3f"),
        **_coefficients(trace),
        **_mixing(summary),
        **_errors(summary, folder.path),
        **_intervals(trace),
    }
    scores = {name: summary[name] for name in ("log_likelihood", "objective", "bic")}
    if name := summary.get("objective_name"):
        scores["objective"] = f"{number(summary['objective'])} ({name})"
    # A sampler's objective is only that of its last draw.
    if sampled or summary["objective"] == summary["log_likelihood"]:
        del scores["objective"]
    if summary.get("held_out") is not None:
        scores["held_out"] = summary["held_out"]
    scores |= summary["metrics"] or {}
    table = Table(show_header=False, box=None, pad_edge=False)
    table.add_column(style="bold")
    table.add_column(overflow="fold")
    for name, text in (lines | {name: number(value) for name, value in scores.items()}).items():
        table.add_row(name, text)
    console().print(table)
    if otherwise := summary.get("otherwise"):
        console().print(otherwise)
    for warning in summary["warnings"]:
        warn(warning)


def _by_component(values: Sequence[float], form: str) -> str:
    shown = " ".join(format(value, form) for value in values[:MOST_WEIGHTS])
    return shown + " ..." * (len(values) > MOST_WEIGHTS)


def _given(summary: dict[str, Any], key: str) -> dict[str, str]:
    return {key: summary[key]} if summary.get(key) else {}


def _coefficients(trace: Trace | None) -> dict[str, str]:
    found = coefficients_of(trace.model.family, trace.model.parameters) if trace else {}
    # The space keeps a term apart from a logit of the same name.
    lines = {f"  {term} ": _by_component(values, "#.4g") for term, values in found.items()}
    return {"coefficients": "of each component", **lines} if lines else {}


def _mixing(summary: dict[str, Any]) -> dict[str, str]:
    """The noise, each known class with its components, and the covariates' logits."""
    lines = {}
    if (noise_weight := summary.get("noise_weight")) is not None:
        lines["noise weight"] = f"{noise_weight:.3f}"
    if owners := summary.get("component_classes"):
        members: dict[Any, list[str]] = {name: [] for name in owners}
        for component, name in enumerate(owners):
            members[name].append(str(component))
        names = [f"{name} ({', '.join(own)})" for name, own in members.items()]
        lines["classes"] = few(names, MOST_CLASSES)
    if predictors := summary.get("predictors"):
        lines["logits"] = "of each component against component 0"
        names = ["intercept", *(f"on {name}" for name in predictors[1:])]
        each = zip(names, np.transpose(summary["parameters"]["logits"]).tolist(), strict=True)
        lines |= {f"  {name}": _by_component(logits, "#.4g") for name, logits in each}
    return lines


def _columns(summary: dict[str, Any]) -> dict[str, str]:
    """Which columns each family took, and for what."""
    lines: dict[str, list[str]] = {}
    for group in brief([Group(**each) for each in summary.get("taken_for") or ()]):
        lines.setdefault(f"  {group.family}", []).append(f"{group.names}: {group.taken_for}")
    return {family: "\n".join(own) for family, own in lines.items()}


def _iterations(summary: dict[str, Any]) -> dict[str, str]:
    stop = "converged" if summary["status"] == "converged" else "stopped at max_iter"
    return {"iterations": f"{summary['n_iter']:,} ({stop})"}


def _chains(summary: dict[str, Any], trace: Trace) -> dict[str, str]:
    table = trace.posterior
    assert table is not None
    worst, fewest = np.nanargmax(table["r_hat"]), np.nanargmin(table["ess_bulk"])
    names = table["parameter"]
    return {
        "sweeps": f"{summary['n_iter']:,} a chain",
        "chains": "mixed" if summary["status"] == "converged" else "not mixed",
        "worst R-hat": f"{table['r_hat'][worst]:.3f}, for {names[worst]}",
        "effective draws": f"at least {table['ess_bulk'][fewest]:,.0f}, for {names[fewest]}",
    }


def _intervals(trace: Trace | None) -> dict[str, str]:
    if not (trace and trace.posterior):
        return {}
    return {"intervals": f"in posterior.csv, from {describe_draws(trace)}"}


def _errors(summary: dict[str, Any], path: Path) -> dict[str, str]:
    if (path / "estimates.csv").exists():
        return {"errors": "standard errors are in estimates.csv"}
    if (path / "posterior.csv").exists() or summary["n_parameters"] > MAX_PARAMETERS:
        return {}
    return {"errors": "for standard errors: mixpipe estimates RUN_DIR"}


def _choice(trace: Trace | None) -> dict[str, str]:
    selection = trace.selection if trace else None
    choice = describe_choice(selection) if selection else None
    return {"chosen": choice} if choice else {}


def footer(summary: dict[str, Any], path: Path) -> None:
    print(", ".join(f"{step} {seconds:.2f} s" for step, seconds in summary["seconds"].items()))
    print(f"Results are in {path}")


def number(value: Any) -> str:
    return f"{value:.4f}" if isinstance(value, float) else "" if value is None else str(value)
