"""Watches a fit, and now and then replaces `trace.h5` with all that has happened so far."""

import json
import logging
import zlib
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.scans import checksum
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Checkpoint, Fit, Progress, provisional
from mixpipe.fitting.specify import counted_rows
from mixpipe.store.hdf5 import Tree, read_attributes, read_tree, write_tree
from mixpipe.store.models import (
    checkpoint_from_tree,
    checkpoint_to_tree,
    fit_from_tree,
    fit_to_tree,
    plan_to_json,
    sample_to_tree,
)
from mixpipe.store.privacy import without_paths
from mixpipe.store.record import Record, sample_for_figures
from mixpipe.store.trace import FINISHED

_MIN_SECONDS = 1.0  # Between checkpoints.
_WORK_PER_WRITE = 20  # Each write is followed by this many times its duration in fitting.


class Recorder:
    def __init__(self, path: Path, data: Data, plan: Plan, config: dict[str, Any]) -> None:
        if data.source.weighted and path.exists() and "weight_kind" not in read_attributes(path):
            plan = replace(plan, weight_kind="counts")  # It was begun when all weights were.
        self.path, self.fingerprint, data = path, _fingerprint(data), counted_rows(data, plan)
        sample, known_codes = sample_for_figures(data)
        self.constants = {
            "config": json.dumps(without_paths(config, config)),
            "plan": json.dumps(without_paths(json.loads(plan_to_json(plan)), config)),
            "n_rows": data.n_rows - data.n_empty,
            "weight_kind": data.weighting and data.weighting.kind,
            "named_columns": data.has_names,
            "fingerprint": self.fingerprint,
            "sample": sample_to_tree(sample),
            "known_codes": known_codes,
        }
        self.data, self.plan, self.record, self.checkpoint = data, plan, Record(), Checkpoint()
        self.finished: Fit | None = None
        self.due = perf_counter() + _MIN_SECONDS
        self.seconds, self.warned = 0.0, False

    def restore(self, fingerprint: int | None) -> Checkpoint | None:
        """Take up the record where an earlier process left it, if one did."""
        tree = read_tree(self.path) if self.path.exists() else {}
        if tree.get("fingerprint", fingerprint) not in (None, self.fingerprint):
            raise MixpipeError(
                "The data has changed since this run began, so it cannot continue. "
                "Name the original with dataset.path=..., or start a new run."
            )
        if not tree:
            return None
        if tree["status"] in FINISHED:  # Only the files that follow the trace were not written.
            self.finished = fit_from_tree(tree["model"])
        if (checkpoint := checkpoint_from_tree(tree)).run:
            self.record.restore(tree)
        return checkpoint

    def __call__(self, progress: Progress) -> None:
        self.record(progress)
        self.checkpoint = progress.checkpoint or self.checkpoint
        if not progress.checkpoint or perf_counter() < self.due:
            return
        try:
            self.write("interrupted")  # Which is what the run will be, if nothing follows this.
        except OSError as error:  # A viewer may hold the file, or the disk be full for a while.
            if not self.warned:
                logging.getLogger("mixpipe").warning(
                    "Warning: a checkpoint failed (%s). The fit goes on, and will try again.",
                    error.strerror,
                )
            self.warned = True

    def write(self, status: str, fit: Fit | None = None, findings: Tree | None = None) -> None:
        """`findings` are those of the last pass over a finished fit's rows."""
        latest, began = self.record.latest, perf_counter()
        if latest is None:
            return
        checkpoint = checkpoint_to_tree(
            self.checkpoint._replace(position=None) if fit else self.checkpoint
        )
        tree = self.record.to_tree() | {
            "status": status,
            "model": fit_to_tree(fit or provisional(latest), self.plan),
            # A finished fit holds its own draws.
            "checkpoint": checkpoint | ({"draws": None} if fit else {}),
            **(findings or {}),
        }
        try:
            write_tree(self.path, self.constants | tree)
        finally:
            took = perf_counter() - began
            self.seconds += took
            self.due = perf_counter() + max(_MIN_SECONDS, _WORK_PER_WRITE * took)


def _fingerprint(data: Data) -> int:
    known = () if data.known is None else (data.known.tolist(),)
    return checksum(data.source) ^ zlib.crc32(repr((data.columns, data.levels, *known)).encode())
