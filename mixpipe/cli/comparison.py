"""A sweep's jobs side by side: sweep.csv, its figure, its page, and a table in the terminal."""

import csv
import json
from io import StringIO
from itertools import count
from pathlib import Path
from typing import Any

from rich.table import Table

from mixpipe.cli import display
from mixpipe.core.errors import MixpipeError
from mixpipe.report.ranking import soundness, status_of, with_moves
from mixpipe.store.atomic import write_atomically
from mixpipe.store.folder import DRAWING_ERROR, RunFolder
from mixpipe.store.privacy import without_paths
from mixpipe.store.text import inert

SCORES = ("n_iter", "log_likelihood", "objective", "bic", "aic", "icl")
SHOWN = ("status", "n_components_found", "n_iter", "bic", "held_out", "ari")


def report(path: Path) -> list[dict[str, Any]]:
    """Write and show the comparison. It is read from the jobs' folders, whoever launched them."""
    from mixpipe.cli.multirun import Record
    from mixpipe.report.sweep import readings, write_sweep_page

    record = Record.read(path)
    jobs, swept = _collect(path, list(record.started().values()))
    _write_csv(jobs, record.files.claim("sweep.csv"))
    groups = write_sweep_page(jobs, swept, record.files, len(record.jobs or jobs) - len(jobs))
    columns = ["job", *swept, *(name for name in SHOWN if name in jobs[0])]
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column("found" if name == "n_components_found" else name, overflow="fold")
    for job in jobs:
        shown = job | {"status": status_of(job)}
        table.add_row(
            *(str(shown[key]) if key in swept else display.number(shown[key]) for key in columns)
        )
    for reading in readings(record.started().values()):
        print(reading, end="\n\n")
    display.console().print(table)
    if len(groups) == 1:
        ((basis, members),) = groups.items()
        print(f"By {basis.name}, the best is job {members[0]['job']}.")
    else:
        print("The jobs are not all comparable." if groups else "No job can be ranked.")
    print(f"Results are in {path}")
    return jobs


def _collect(path: Path, folders: list[RunFolder]) -> tuple[list[dict[str, Any]], list[str]]:
    """A line for each job, all with the same keys; and the keys that differ between the jobs."""
    runs = [*zip(folders, with_moves([folder.config() for folder in folders]), strict=True)]
    if not runs:
        raise MixpipeError(f"{path} holds no jobs.")
    typed = [config["invocation"]["overrides"] for _, config in runs]
    keys = dict.fromkeys(key for overrides in typed for key in overrides)
    swept = [key for key in keys if any(other.get(key) != typed[0].get(key) for other in typed)]
    summaries = [folder.summary() or {"status": "interrupted"} for folder, _ in runs]
    metrics = dict.fromkeys(name for summary in summaries for name in summary.get("metrics") or ())
    scores = (*SCORES, *["held_out"] * any(each.get("held_out") is not None for each in summaries))
    columns = {key: _shortened([each.get(key) for each in typed]) for key in swept}
    jobs = []
    for index, ((folder, config), summary) in enumerate(zip(runs, summaries, strict=True)):
        chosen = {key: _scalar(without_paths(columns[key][index], config)) for key in swept}
        error = summary.get("error") or _drawing_error(folder)
        outcome = {
            "status": summary["status"],
            "algorithm": config["algorithm"]["plugin"],
            "n_components_found": summary.get("n_components"),
            **{name: summary.get(name) for name in scores},
            **{name: (summary.get("metrics") or {}).get(name) for name in metrics},
            "seconds": round(sum((summary.get("seconds") or {}).values()), 3),
            "error": without_paths(error, config, folder.path),
            "folder": folder.path.relative_to(path).as_posix(),
            **soundness(summary),
        }
        # Swept keys come first, and keep what was typed: `em_gaussian`, not `em`.
        jobs.append({"job": config["invocation"].get("job")} | chosen | outcome | chosen)
    return jobs, swept


def _shortened(values: list[Any]) -> list[Any]:
    """Each absolute path cut to the last few parts, as many as tell it from the others."""
    paths = {each: Path(each) for each in values if isinstance(each, str)}
    parts = {text: path.parts[1:] for text, path in paths.items() if path.is_absolute()}
    kept = next(
        n for n in count(1) if len({each[-n:] for each in parts.values()}) == len({*parts.values()})
    )
    return [
        "/".join(parts[each][-kept:]) if isinstance(each, str) and each in parts else each
        for each in values
    ]


def _drawing_error(folder: RunFolder) -> str | None:
    file = folder.path / DRAWING_ERROR
    return file.read_text(encoding="utf-8") if file.exists() else None


def _scalar(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value


def _write_csv(jobs: list[dict[str, Any]], path: Path) -> None:
    text = StringIO()
    csv.writer(text).writerows([jobs[0], *(map(inert, job.values()) for job in jobs)])
    write_atomically(path, text.getvalue().encode())
