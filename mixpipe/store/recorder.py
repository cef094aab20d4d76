"""Watches a fit, and now and then replaces `trace.h5` with all that has happened so far."""

import json
import zlib
from pathlib import Path
from time import perf_counter
from typing import Any

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.scans import checksum
from mixpipe.plan import Plan
from mixpipe.results import Checkpoint, Fit, Progress, provisional
from mixpipe.store.hdf5 import Tree, read_tree, write_tree
from mixpipe.store.models import (
    checkpoint_from_tree,
    checkpoint_to_tree,
    fit_to_tree,
    plan_to_json,
    sample_to_tree,
)
from mixpipe.store.record import Record, sample_for_figures

_MIN_SECONDS = 1.0  # Between checkpoints.
_WORK_PER_WRITE = 40  # Each write is followed by this many times its duration in fitting.


class Recorder:
    def __init__(self, path: Path, data: Data, plan: Plan, config: dict[str, Any]) -> None:
        self.path = path
        self.constants = {
            "config": json.dumps(config),
            "plan": plan_to_json(plan),
            "n_rows": data.n_rows,
            "named_columns": data.has_names,
            "fingerprint": _fingerprint(data),
            "sample": sample_to_tree(sample_for_figures(data)),
        }
        self.record = Record()
        self.due = perf_counter() + _MIN_SECONDS
        self.seconds = 0.0

    def restore(self) -> Checkpoint | None:
        """Take up the record where an earlier process left it, if one did."""
        if not self.path.exists():
            return None
        tree = read_tree(self.path)
        if tree["fingerprint"] != self.constants["fingerprint"]:
            raise MixpipeError("The data has changed since this run began, so it cannot continue.")
        self.record.restore(tree)
        return checkpoint_from_tree(tree)

    def __call__(self, progress: Progress) -> None:
        self.record(progress)
        if not progress.checkpoint.past and perf_counter() >= self.due:
            self.write("interrupted")  # Which is what the run will be, if nothing follows this.

    def write(self, status: str, fit: Fit | None = None, findings: Tree | None = None) -> None:
        """`findings` are those of the last pass over a finished fit's rows."""
        latest, began = self.record.latest, perf_counter()
        if latest is None:
            return
        tree = self.record.to_tree() | {
            "status": status,
            "model": fit_to_tree(fit or provisional(latest)),
            # A finished fit holds its own draws.
            "checkpoint": checkpoint_to_tree(latest.checkpoint) | ({"draws": None} if fit else {}),
            **(findings or {}),
        }
        write_tree(self.path, self.constants | tree)
        took = perf_counter() - began
        self.seconds += took
        self.due = perf_counter() + max(_MIN_SECONDS, _WORK_PER_WRITE * took)


def _fingerprint(data: Data) -> int:
    return checksum(data.source) ^ zlib.crc32(repr((data.columns, data.levels)).encode())
