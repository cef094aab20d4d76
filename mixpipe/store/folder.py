"""A run's folder. Each file in it is whole or absent, and `summary.json` is written last."""

import csv
import io
import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

import msgspec
from numpy.linalg import LinAlgError

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.numbering import numbered_as_in_file
from mixpipe.core.options import plain
from mixpipe.core.types import Array
from mixpipe.fitting.diagnostics import DIAGNOSTICS, cheap_diagnostics
from mixpipe.fitting.estimates import Table, estimates, is_cheap
from mixpipe.fitting.intervals import intervals
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit, Progress, Watcher, ignore, provisional
from mixpipe.fitting.runner import fit
from mixpipe.fitting.validation import held_out_score
from mixpipe.store.assignments import write_assignments
from mixpipe.store.atomic import PARTIAL, write_atomically
from mixpipe.store.guard import Ledger, inputs_of, require_free
from mixpipe.store.privacy import without_paths
from mixpipe.store.recorder import Recorder
from mixpipe.store.releases import as_begun, as_today, is_old_config
from mixpipe.store.summary import blank_summary, summarise
from mixpipe.store.text import inert
from mixpipe.store.trace import FINISHED, TRACE_NAME, Trace

DRAWING_ERROR = "drawing_error.txt"
"""A fit's summary stays as it is when only its figures fail; this file tells a sweep of them."""
_FIGURES = (
    "chains clusters components confusion counts density exemplars histogram images intervals "
    "marginals objective pairs pixels profiles profiles_overview responsibilities selection truth "
    "weights"
)
RESULTS = (
    *(TRACE_NAME, "summary.json", "assignments.csv", "selection.csv", "posterior.csv"),
    *("estimates.csv", "classification.csv", "residuals.csv"),
    *("report.html", "density.tsv", DRAWING_ERROR, "traceback.txt", "config.yaml"),
    *(f"figures/{name}.{kind}" for name in _FIGURES.split() for kind in ("png", "gif")),
)
"""The usual names of a run's files. They are checked before a fit, and others only when written."""


class RunFolder:
    """Whoever writes to it holds `locked(path)`."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.files = Ledger(self.path, RESULTS)

    def holds_run(self) -> bool:
        with suppress(MixpipeError):
            return "invocation" in self.config() or (self.path / TRACE_NAME).exists()
        return False

    def in_the_way(self, config: dict[str, Any], overwrite: bool) -> list[Path]:
        """The files that a new run replaces. One that failed before fitting has nothing to lose."""
        earlier = self.files.written() if self.holds_run() else []
        failed = earlier and (self.summary() or {}).get("status") == "failed"
        if earlier and not (overwrite or (failed and not (self.path / TRACE_NAME).exists())):
            raise MixpipeError(
                f"{self.path} already holds a run. "
                "Choose another folder, `mixpipe resume` it, or add --overwrite."
            )
        return require_free([*earlier, *self.files.usual], overwrite, inputs_of(config), earlier)

    def create(self, config: dict[str, Any], overwrite: bool = False) -> None:
        for path in [*self.in_the_way(config, overwrite), self.files.path]:
            path.unlink(missing_ok=True)
        self.write_config(as_today(config))

    def write_config(self, config: dict[str, Any]) -> None:
        write_atomically(self.files.claim("config.yaml"), msgspec.yaml.encode(config))

    def config(self) -> dict[str, Any]:
        path = self.path / "config.yaml"
        if not path.is_file():
            raise MixpipeError(f"{self.path} holds no run: it has no config.yaml.")
        try:
            config = msgspec.yaml.decode(path.read_bytes(), type=dict[str, Any])
        except msgspec.DecodeError as error:
            raise MixpipeError(f"{path} is damaged: {' '.join(str(error).split())}") from None
        if is_old_config(config):
            config["family"] = as_begun("auto", config["family"])
        return config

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
        config: dict[str, Any] | None = None,
        hold_out: bool = False,
    ) -> dict[str, Any]:
        """Fit, or continue from the checkpoint; write the results, and return the summary.

        A `config` takes the place of the folder's, once the data has proved to be the same.
        `hold_out` adds a second fit, to some of the rows, for the score of the others.
        """
        began, stored = perf_counter(), self.config()
        config, known = config or stored, stored.get("invocation", {})
        recorder = Recorder(self.files.claim(TRACE_NAME), data, plan, config)
        checkpoint = recorder.restore(known.get("fingerprint"))
        if known:  # Noted at once, since the first checkpoint may be some time away.
            noted = known | config["invocation"] | {"fingerprint": recorder.fingerprint}
            self.write_config(config | {"invocation": noted})
        for leftover in self.path.glob(PARTIAL):
            leftover.unlink(missing_ok=True)
        data, plan = recorder.data, recorder.plan

        def observe(progress: Progress) -> None:
            recorder(progress)
            if watch and progress.checkpoint:
                watch(progress)

        try:
            with numbered_as_in_file(data.skipped):
                result = recorder.finished or fit(data, plan, observe, checkpoint)
            held_out = held_out_score(data, plan, watch or ignore) if hold_out else None
            fitted, checkpointing = perf_counter(), recorder.seconds
            tallies = write_assignments(self.files.claim("assignments.csv"), result.model, data)
            result = replace(result, posterior=intervals(result, plan))
            errors = {"estimates": _estimates_if_cheap(result, data, plan)}
            tables = {"selection": result.selection, "posterior": result.posterior} | errors
            for name in cheap_diagnostics(result.model, data.n_rows):
                with suppress(MixpipeError):  # Past its limit.
                    tables[name] = DIAGNOSTICS[name](result, data)
            for name, table in tables.items():
                if table:
                    self.write_table(f"{name}.csv", table)
            findings = {"confusion": tallies.confusion, "unlikely": tallies.unlikely}
            recorder.write(result.status, result, findings | errors)
        except BaseException as error:
            self._salvage(error, recorder, data, plan)
            raise
        summary = plain(summarise(result.status, data, plan, result, tallies, held_out))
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
        """Note why a run has no result. One that was interrupted stays so."""
        begun = (self.path / TRACE_NAME).exists()
        summary = self.summary() or blank_summary("interrupted" if begun else "failed")
        if summary["status"] not in FINISHED:
            self._write_summary(summary | {"error": message})

    def record_seconds(self, **seconds: float) -> None:
        if summary := self.summary():
            self._write_summary(summary | {"seconds": summary["seconds"] | seconds})

    def write_table(self, name: str, columns: dict[str, Array]) -> None:
        text, lines = io.StringIO(), zip(*plain(columns).values(), strict=True)
        cells = ([inert(cell) if cell == cell else "" for cell in line] for line in lines)
        csv.writer(text, lineterminator="\n").writerows([columns, *cells])
        write_atomically(self.files.claim(name), text.getvalue().encode())

    def _write_summary(self, summary: dict[str, Any]) -> None:
        if error := summary.get("error"):
            summary = summary | {"error": without_paths(error, self.config(), self.path.absolute())}
        text = msgspec.json.format(msgspec.json.encode(plain(summary)), indent=2)
        write_atomically(self.files.claim("summary.json"), text + b"\n")


def _estimates_if_cheap(result: Fit, data: Data, plan: Plan) -> Table | None:
    if plan.algorithm.bayesian or not is_cheap(result.model, data.n_rows):
        return None
    with suppress(MixpipeError, LinAlgError):  # The fit stands; `mixpipe estimates` says why.
        return estimates(result, data)
    return None
