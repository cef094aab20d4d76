"""A run's folder. Each file in it is whole or absent, and `summary.json` is written last."""

import csv
import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.options import plain
from mixpipe.core.types import Array
from mixpipe.plan import Plan
from mixpipe.posterior.variational import intervals
from mixpipe.results import Progress, Watcher, ignore, provisional
from mixpipe.runner import fit
from mixpipe.store.assignments import write_assignments
from mixpipe.store.atomic import write_atomically
from mixpipe.store.recorder import Recorder
from mixpipe.store.summary import blank_summary, summarise
from mixpipe.store.trace import TRACE_NAME, Trace


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    def create(self, config: dict[str, Any]) -> None:
        if any((self.path / name).exists() for name in ("config.yaml", "summary.json", TRACE_NAME)):
            raise MixpipeError(
                f"{self.path} already holds a run. Choose another folder, or `mixpipe resume` it."
            )
        self.path.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path / "config.yaml", msgspec.yaml.encode(config))

    def config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        if not path.is_file():
            raise MixpipeError(f"{self.path} holds no run: it has no config.yaml.")
        try:
            return msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise MixpipeError(f"{path} is damaged: {' '.join(str(error).split())}") from None

    def summary(self) -> dict[str, Any] | None:
        path = self.path / "summary.json"
        with suppress(FileNotFoundError, ValueError):  # Resuming makes a damaged one again.
            return json.loads(path.read_bytes())
        return None

    def trace(self) -> Trace:
        return Trace.open(self.path)

    def fit(
        self,
        data: Data,
        plan: Plan,
        watch: Watcher | None = None,
        loading_seconds: float = 0.0,
        report: Callable[[str], object] = ignore,
    ) -> dict[str, Any]:
        """Fit, or continue from the checkpoint; write the results, and return the summary."""
        began = perf_counter()
        recorder = Recorder(self.path / TRACE_NAME, data, plan, self.config())
        checkpoint = recorder.restore()

        def observe(progress: Progress) -> None:
            recorder(progress)
            if watch and not progress.checkpoint.past:
                watch(progress)

        try:
            result = fit(data, plan, observe, checkpoint, report)
            fitted, checkpointing = perf_counter(), recorder.seconds
            tallies = write_assignments(self.path / "assignments.csv", result.model, data)
            result = replace(result, posterior=intervals(result, plan))
            for name, table in (("selection", result.selection), ("posterior", result.posterior)):
                if table:
                    self._write_table(f"{name}.csv", table)
            recorder.write(
                result.status,
                result,
                {"confusion": tallies.confusion, "unlikely": tallies.unlikely},
            )
        except BaseException as error:
            self._salvage(error, recorder, data, plan)
            raise
        summary = summarise(result.status, data, plan, result, tallies)
        summary["seconds"] = {
            "loading": loading_seconds,
            "fitting": fitted - began - checkpointing,
            "checkpointing": checkpointing,
            "writing": perf_counter() - fitted,
        }
        self._write_summary(summary)
        return summary

    def _salvage(self, error: BaseException, recorder: Recorder, data: Data, plan: Plan) -> None:
        """Keep what there is. On a full disk even that fails, and the last checkpoint stands."""
        status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        summary = blank_summary(status)
        if recorder.record.latest:
            summary = summarise(status, data, plan, provisional(recorder.record.latest))
        with suppress(OSError):
            recorder.write(status)
        with suppress(OSError):
            self._write_summary(summary | ({"error": str(error)} if status == "failed" else {}))

    def record_failure(self, message: str) -> None:
        """Mark a run that stopped before it had a result."""
        summary = self.summary() or blank_summary("failed")
        if summary["status"] not in ("converged", "max_iter"):
            self._write_summary(summary | {"status": "failed", "error": message})

    def record_seconds(self, **seconds: float) -> None:
        if summary := self.summary():
            self._write_summary(summary | {"seconds": summary["seconds"] | seconds})

    def _write_table(self, name: str, columns: dict[str, Array]) -> None:
        text, lines = io.StringIO(), zip(*plain(columns).values(), strict=True)
        cells = ([cell if cell == cell else "" for cell in line] for line in lines)
        csv.writer(text, lineterminator="\n").writerows([columns, *cells])
        write_atomically(self.path / name, text.getvalue().encode())

    def _write_summary(self, summary: dict[str, Any]) -> None:
        text = msgspec.json.format(msgspec.json.encode(plain(summary)), indent=2)
        write_atomically(self.path / "summary.json", text + b"\n")
