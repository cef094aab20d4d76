"""One job of a sweep, in whichever process the launcher gives it."""

import math
import re
import sys
from contextlib import suppress
from dataclasses import dataclass, field, replace
from traceback import format_exc
from typing import Any, NamedTuple

from hydra._internal.callbacks import Callbacks
from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig, OmegaConf

from mixpipe.cli import compose
from mixpipe.cli.failures import EXPECTED, describe, stopping_gently, warn
from mixpipe.cli.job import Job, finished_summary, relocated, within
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.report.pages import REPORT_NAME
from mixpipe.report.ranking import SMALLER_IS_BETTER, flaw, origin_of, reading_of
from mixpipe.store.folder import DRAWING_ERROR, RunFolder
from mixpipe.store.guard import locked
from mixpipe.store.privacy import without_paths

loaded: dict[str | None, dict[str, Data]] = {}
"""The rows that this process's last job read, under its sweep's id."""


class Failure(NamedTuple):
    """What a failed job returns: an error for the callbacks, and a value for the sweeper."""

    error: MixpipeError
    worst: float


class SweepCallbacks(Callbacks):
    """Shows a failed job to the callbacks alone, since a sweeper that saw it would stop."""

    def on_job_end(self, config: DictConfig, job_return: JobReturn, **kwargs: Any) -> None:
        if isinstance(failure := job_return._return_value, Failure):
            job_return.return_value = failure.worst
            job_return = replace(job_return, status=JobStatus.FAILED, _return_value=failure.error)
        super().on_job_end(config, job_return, **kwargs)


def raise_failure(outcome: JobReturn) -> None:
    if outcome.status == JobStatus.FAILED:
        raise outcome._return_value  # `return_value` would also print the overrides.


def is_complete(folder: RunFolder) -> bool:
    """Whether the fit has finished and its figures and page are drawn."""
    drawn = (folder.path / REPORT_NAME).exists() and not (folder.path / DRAWING_ERROR).exists()
    return drawn and bool(finished_summary(folder))


@dataclass
class Task:
    """Hydra's task. Called again on its own folder, as after a requeue, it continues the fit."""

    sweep: str | None
    moved: dict[str, str] = field(default_factory=dict)
    """Where things are now, by keys such as dataset.path."""
    fingerprints: dict[str, int] = field(default_factory=dict)
    """Of the files that the sweep read before it was stopped, by `reading_of`."""
    textbook: bool = False

    def __call__(self, task_config: DictConfig) -> float | Failure:
        hydra_config = HydraConfig.get()
        config = compose.resolve(task_config, hydra_config)
        if self.textbook and config["family"]["plugin"] == "auto":
            config["family"]["shrinkage"] = 0
        identity = {"sweep": self.sweep, "job": hydra_config.job.num}
        config["invocation"] |= identity | {"origin": origin_of(config)}
        if fingerprint := self.fingerprints.get(reading_of(config)):
            config["invocation"]["fingerprint"] = fingerprint
        # Read as it stands: a folder's name may look like an interpolation.
        runtime: Any = OmegaConf.to_container(hydra_config.runtime)
        folder = RunFolder(runtime["output_dir"])
        with stopping_gently(), locked(folder.path):
            found = folder.config().get("invocation", {}) if folder.holds_run() else {}
            if {key: found.get(key) for key in identity} != identity:
                folder.create(config)
            return self.finish(folder)

    def finish(self, folder: RunFolder) -> float | Failure:
        """Do what is left of a job, and return its `sweep_metric`, or else the worst value."""
        config = folder.config()
        number, metric = config["invocation"]["job"], config.get("sweep_metric", "bic")
        worst = math.inf if metric in SMALLER_IS_BETTER else -math.inf
        if is_complete(folder):
            value = _score(folder.summary() or {}, metric)
            return worst if value is None else value
        try:
            summary = self._run(config := relocated(config, self.moved), folder)
        except Exception as error:
            with suppress(OSError, MixpipeError):
                folder.record_failure(describe(error))
                if not isinstance(error, EXPECTED):
                    _write_traceback(folder, config)
            print(f"Job {number} failed: {describe(error)}", file=sys.stderr)
            # The error itself may not survive the way back from a worker.
            return Failure(MixpipeError(describe(error)), worst)
        print(f"Job {number} finished after {summary['n_iter']:,} iterations.", file=sys.stderr)
        for warning in summary["warnings"]:
            warn(f"job {number}: {warning}")
        if (value := _score(summary, metric)) is None:
            lack = flaw(summary) or f"no {metric} (sweep_metric)"
            warn(f"job {number} has {lack}, and counts as the worst.")
        return worst if value is None else value

    def _run(self, config: dict[str, Any], folder: RunFolder) -> dict[str, Any]:
        if self.sweep not in loaded:  # A worker may outlive a sweep, and a file may change.
            loaded.clear()
        folder.files.remove("traceback.txt")
        with within(config["invocation"]["directory"]):
            job = Job(config)
            if summary := finished_summary(folder):
                job.figures.draw(folder)
                return summary
            return job.run(folder, quiet=True, loaded=loaded.setdefault(self.sweep, {}))


def _score(summary: dict[str, Any], metric: str) -> float | None:
    value = (summary | (summary["metrics"] or {})).get(metric)
    return None if value is None or flaw(summary) else float(value)


def _write_traceback(folder: RunFolder, config: dict[str, Any]) -> None:
    text = re.sub(r'File "[^"]*[/\\]', 'File "', format_exc())
    text = without_paths(text, config, folder.path)
    folder.files.claim("traceback.txt").write_text(text, encoding="utf-8")
