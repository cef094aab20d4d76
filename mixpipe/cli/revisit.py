"""`mixpipe resume`, `plot` and `estimates`: the commands that return to a run's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from mixpipe.cli import comparison, display
from mixpipe.cli.failures import Parser, resumable
from mixpipe.cli.figures import Figures
from mixpipe.cli.job import Job, finished_summary, locations, relocated, within
from mixpipe.cli.settings import SWEEP_MARKER, Reporting
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.fitting import estimates as errors
from mixpipe.fitting.diagnostics import DIAGNOSTICS
from mixpipe.fitting.results import Fit
from mixpipe.fitting.specify import counted_rows
from mixpipe.store.folder import RunFolder
from mixpipe.store.guard import locked
from mixpipe.store.saved import read_model

VIZ_KEYS = ("viz", "viz_options")


def resume(words: list[str]) -> int:
    parser = Parser("mixpipe resume", description="Continue a run or a sweep that was stopped.")
    parser.add_argument("path", metavar="RUN_DIR", type=Path, help="or a sweep's folder")
    parser.add_argument(
        "overrides", metavar="dataset.path=...", nargs="*", help="where the data is now"
    )
    arguments = parser.parse_args(words)
    path = arguments.path.absolute()
    if (path / SWEEP_MARKER).exists():
        from mixpipe.cli import sweep  # Hydra is slow to import.

        return sweep.resume(path, arguments.overrides)
    folder, moved = RunFolder(path), locations(arguments.overrides)
    if "invocation" not in (config := folder.config()):
        raise MixpipeError(f"{path} does not hold a run of the mixpipe command.")
    with locked(path), resumable(path):
        if summary := finished_summary(folder):
            print("This run has already finished.")
            display.result(summary, folder)
            _draw(folder, {key: config[key] for key in VIZ_KEYS if key in config})
        else:
            Job(relocated(config, moved)).run(folder)
    return 0


def plot(words: list[str]) -> int:
    parser = Parser("mixpipe plot", description="Redo a run's or a sweep's figures and report.")
    parser.add_argument("path", metavar="RUN_DIR", type=Path)
    parser.add_argument("overrides", metavar="viz=...", nargs="*", help="viz and viz_options keys")
    arguments = parser.parse_args(words)
    path = arguments.path.absolute()
    if (path / SWEEP_MARKER).exists():
        comparison.report(path)
        return 0
    folder = RunFolder(path)
    _draw(folder, _choices(folder.trace().config.get("viz_options"), arguments.overrides))
    return 0


def estimates(words: list[str]) -> int:
    parser = Parser("mixpipe estimates", description="Write a finished run's tables.")
    parser.add_argument("path", metavar="RUN_DIR", type=Path)
    parser.add_argument(
        "overrides", metavar="dataset.path=...", nargs="*", help="where the data is now"
    )
    arguments = parser.parse_args(words)
    folder, moved = RunFolder(arguments.path.absolute()), locations(arguments.overrides)
    if "invocation" not in (config := folder.config()):
        raise MixpipeError(f"{folder.path} does not hold a run of the mixpipe command.")
    with locked(folder.path):
        saved, _ = read_model(folder.path)

        def errors_of(fit: Fit, data: Data) -> errors.Table:
            errors.require_estimable(fit, saved.plan)
            return saved.estimates or errors.estimates(fit, data)

        works = {"estimates": errors_of, **DIAGNOSTICS}
        folder.files.check(*(folder.path / f"{name}.csv" for name in works))
        problems = []
        with _rows_again(saved.fit, Job(relocated(config, moved))) as (fit, data):
            for name, work in works.items():
                try:
                    table = work(fit, data)
                except MixpipeError as error:  # The others are still of use.
                    problems.append(str(error))
                    continue
                folder.write_table(f"{name}.csv", table)
                print(f"Wrote {folder.path / name}.csv")
    if problems:
        raise MixpipeError(" ".join(problems))
    return 0


@contextmanager
def _rows_again(fit: Fit, job: Job) -> Iterator[tuple[Fit, Data]]:
    plan = job.plan
    with within(job.config["invocation"]["directory"]), plan.backend.hosting(job.load()) as hosted:
        data = counted_rows(hosted, plan, fit.weighting)
        fit = replace(fit, model=replace(fit.model, backend=plan.backend))
        if data.own_columns != fit.model.family.columns or not errors.were_fitted(fit, plan, data):
            raise MixpipeError(
                "The data has changed since this run. Name the original with dataset.path=..."
            )
        yield fit, data


def _choices(stored_options: Any, words: list[str]) -> dict[str, Any]:
    """The run's own `viz_options`, under what was typed."""
    stored = {"viz_options": stored_options}
    if not words:
        return stored
    from mixpipe.cli import compose  # Hydra is slow to import.

    return compose.applied(stored, words, VIZ_KEYS)


def _draw(folder: RunFolder, choices: dict[str, Any]) -> None:
    figures = Figures(Reporting(**choices))
    with display.drawing():
        drawn = figures.draw(folder)
    figures_too = f" and drew {len(drawn)} files" if drawn else ""
    print(f"Wrote the report{figures_too} in {folder.path}")
