"""`mixpipe -m`: jobs that fail alone, and a comparison that is written whatever happens."""

import math
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import chdir, suppress
from pathlib import Path
from traceback import format_exc
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import comparison, compose, display
from mixpipe.cli.failures import EXPECTED, describe
from mixpipe.cli.job import Job
from mixpipe.cli.settings import FINISHED, SWEEP_MARKER
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.report.ranking import SMALLER_IS_BETTER
from mixpipe.store.folder import RunFolder

_loaded: dict[str, dict[str, Data]] = {}
"""The rows that this process's last job read, under its sweep's folder."""


def run(launch_jobs: Callable[[], Any], path: Path) -> int:
    """Run a sweep whose folder is `path`, and compare the jobs that it started."""
    new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]
    try:
        launch_jobs()
    except BaseException as error:
        if comparison.job_folders(path):
            with suppress(OSError):  # The first failure is the one to report.
                comparison.report(path)
            error.add_note(f"Continue a job with: mixpipe resume {path / 'JOB'}")
        else:
            with suppress(OSError):
                (path / SWEEP_MARKER).unlink()
                for folder in new_folders:
                    folder.rmdir()
        if isinstance(error, BrokenExecutor):
            raise MixpipeError(
                "A worker process was killed, perhaps for want of memory."
            ) from error
        raise
    finally:
        _loaded.clear()
    jobs = comparison.report(path)
    if failed := [job for job in jobs if job["error"] or job["status"] not in FINISHED]:
        raise MixpipeError(f"{len(failed)} of {len(jobs)} jobs failed. See {path / 'sweep.csv'}.")
    return 0


def run_job(task_config: DictConfig) -> float:
    """Hydra's task. It returns `sweep_metric`, or the worst possible value if the job fails."""
    hydra_config = HydraConfig.get()
    config = compose.resolve(task_config, hydra_config)
    number = config["invocation"]["job"] = hydra_config.job.num
    # Read as it stands: a folder's name may look like an interpolation.
    runtime: Any = OmegaConf.to_container(hydra_config.runtime)
    folder = RunFolder(Path(runtime["output_dir"]))
    folder.create(config)
    metric = config.get("sweep_metric")
    worst = math.inf if metric in SMALLER_IS_BETTER else -math.inf
    try:
        with chdir(config["invocation"]["directory"]):
            summary = Job(config).run(folder, quiet=True, loaded=_rows_of(hydra_config.sweep.dir))
    except Exception as error:
        with suppress(OSError):
            folder.record_failure(describe(error))
            if not isinstance(error, EXPECTED):
                (folder.path / "traceback.txt").write_text(format_exc(), encoding="utf-8")
        print(f"Job {number} failed: {describe(error)}", file=sys.stderr)
        return worst
    print(f"Job {number} finished after {summary['n_iter']:,} iterations.", file=sys.stderr)
    for warning in summary["warnings"]:
        display.warn(f"job {number}: {warning}")
    value = (summary | (summary["metrics"] or {})).get(metric)
    if value is None:
        display.warn(f"job {number} has no {metric} (sweep_metric), and counts as the worst.")
        return worst
    return float(value)


def _rows_of(sweep: str) -> dict[str, Data]:
    if sweep not in _loaded:  # A launcher's worker may outlive a sweep, and a file may change.
        _loaded.clear()
    return _loaded.setdefault(sweep, {})
