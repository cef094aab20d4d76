"""A sweep's jobs side by side: sweep.csv, its figure, its page, and a table in the terminal."""

import csv
import json
from io import StringIO
from pathlib import Path
from typing import Any

from rich.table import Table

from mixpipe.cli import display
from mixpipe.cli.figures import DRAWING_ERROR
from mixpipe.cli.spreadsheet import inert
from mixpipe.core.errors import MixpipeError
from mixpipe.store.atomic import write_atomically
from mixpipe.store.folder import RunFolder

SCORES = ("n_iter", "log_likelihood", "objective", "bic", "aic", "icl")
SHOWN = ("status", "n_components_found", "n_iter", "bic", "ari")


def job_folders(path: Path) -> list[RunFolder]:
    found = (file.parent for file in path.glob("**/config.yaml"))
    return [RunFolder(folder) for folder in found if folder.name != ".hydra"]


def report(path: Path) -> list[dict[str, Any]]:
    """Write and show the comparison. It is read from the jobs' folders, whoever launched them."""
    from mixpipe.report.sweep import write_sweep_page

    jobs, swept = _collect(path)
    _write_csv(jobs, path / "sweep.csv")
    write_sweep_page(jobs, swept, path)
    columns = ["job", *swept, *(name for name in SHOWN if name in jobs[0])]
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column("found" if name == "n_components_found" else name, overflow="fold")
    for job in jobs:
        shown = (
            job | {"status": display.mixing(job["status"])} if job["algorithm"] == "gibbs" else job
        )
        table.add_row(
            *(str(shown[key]) if key in swept else display.number(shown[key]) for key in columns)
        )
    display.console().print(table)
    print(f"Results are in {path}")
    return jobs


def _collect(path: Path) -> tuple[list[dict[str, Any]], list[str]]:
    """A line for each job, all with the same keys; and the keys that differ between the jobs."""
    runs = [(folder, folder.config()) for folder in job_folders(path)]
    if not runs:
        raise MixpipeError(f"{path} holds no jobs.")
    runs.sort(key=lambda run: run[1]["invocation"].get("job", -1))
    typed = [config["invocation"]["overrides"] for _, config in runs]
    keys = dict.fromkeys(key for overrides in typed for key in overrides)
    swept = [key for key in keys if any(other.get(key) != typed[0].get(key) for other in typed)]
    summaries = [folder.summary() or {"status": "interrupted"} for folder, _ in runs]
    metrics = dict.fromkeys(name for summary in summaries for name in summary.get("metrics") or ())
    jobs = []
    for (folder, config), overrides, summary in zip(runs, typed, summaries, strict=True):
        chosen = {key: _scalar(overrides.get(key)) for key in swept}
        outcome = {
            "status": summary["status"],
            "algorithm": config["algorithm"]["plugin"],
            "n_components_found": summary.get("n_components"),
            **{name: summary.get(name) for name in SCORES},
            **{name: (summary.get("metrics") or {}).get(name) for name in metrics},
            "seconds": round(sum((summary.get("seconds") or {}).values()), 3),
            "error": summary.get("error") or _drawing_error(folder),
            "folder": folder.path.relative_to(path).as_posix(),
        }
        # Swept keys come first, and keep what was typed: `em_gaussian`, not `em`.
        jobs.append({"job": config["invocation"].get("job")} | chosen | outcome | chosen)
    return jobs, swept


def _drawing_error(folder: RunFolder) -> str | None:
    file = folder.path / DRAWING_ERROR
    return file.read_text(encoding="utf-8") if file.exists() else None


def _scalar(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _write_csv(jobs: list[dict[str, Any]], path: Path) -> None:
    text = StringIO()
    csv.writer(text).writerows([jobs[0], *(map(inert, job.values()) for job in jobs)])
    write_atomically(path, text.getvalue().encode())
