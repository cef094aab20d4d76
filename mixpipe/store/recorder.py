"""Watches a fit, and now and then replaces `trace.h5` with all that has happened so far."""

import json
import zlib
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.plan import Plan
from mixpipe.results import Checkpoint, Fit, Progress, provisional
from mixpipe.store.hdf5 import Tree, read_tree, write_tree
from mixpipe.store.models import checkpoint_from_tree, checkpoint_to_tree, fit_to_tree, plan_to_json
from mixpipe.store.thinning import Thinned
from mixpipe.store.trace import sample_to_tree, unpadded

_MAX_FRAMES, _FRAME_BYTES, _MAX_HISTORY = 1024, 2**24, 8192
_SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 4_000_000
_MIN_SECONDS = 1.0  # Between checkpoints.
_WORK_PER_WRITE = 40  # Each write is followed by this many times its duration in fitting.


class Recorder:
    def __init__(self, path: Path, data: Data, plan: Plan, config: dict[str, Any]) -> None:
        self.path = path
        limit = max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(data.columns)))
        self.constants = {
            "config": json.dumps(config),
            "plan": plan_to_json(plan),
            "objective_name": plan.algorithm.objective_name,
            "n_rows": data.n_rows,
            "named_columns": data.has_names,
            "fingerprint": _fingerprint(data),
            "sample": sample_to_tree(data.thin(limit)),
        }
        self.history: Thinned[float] = Thinned(_MAX_HISTORY)
        self.frames: Thinned[tuple[float, Parameters]] = Thinned(_MAX_FRAMES)
        self.latest: Progress | None = None
        self.due = perf_counter() + _MIN_SECONDS
        self.seconds = 0.0

    def restore(self) -> Checkpoint | None:
        """Take up the record where an earlier process left it, if one did."""
        if not self.path.exists():
            return None
        tree = read_tree(self.path)
        if tree["fingerprint"] != self.constants["fingerprint"]:
            raise MixpipeError("The data has changed since this run began, so it cannot continue.")
        saved, history = tree["thinning"], tree["history"]
        self.frames.capacity = saved["frame_capacity"]
        self.history.bits, self.frames.bits = saved["history_bits"], saved["frame_bits"]
        for index, iteration in enumerate(history["iteration"].tolist()):
            self.history.add(iteration, history["objective"][index])
        for frame, iteration in enumerate(tree["iteration"].tolist()):
            self.frames.add(
                iteration, (tree["objective"][frame], unpadded(tree["parameters"], frame))
            )
        return checkpoint_from_tree(tree)

    def __call__(self, progress: Progress) -> None:
        self.history.add(progress.iteration, progress.objective)
        if self.frames.wants(progress.iteration):
            parameters = progress.parameters
            size = sum(values.nbytes for values in parameters.values())
            self.frames.capacity = max(2, min(self.frames.capacity, _FRAME_BYTES // size))
            self.frames.add(progress.iteration, (progress.objective, parameters))
        if progress.checkpoint.past:
            return
        self.latest = progress
        if perf_counter() >= self.due:
            self.write("interrupted")  # Which is what the run will be, if nothing follows this.

    def write(self, status: str, fit: Fit | None = None, confusion: Tree | None = None) -> None:
        latest, began = self.latest, perf_counter()
        if latest is None:
            return
        history = self.history.ending_with(latest.iteration, latest.objective)
        frames = self.frames.ending_with(latest.iteration, (latest.objective, latest.parameters))
        tree = {
            "status": status,
            "iteration": np.array(list(frames)),
            "objective": np.array([objective for objective, _ in frames.values()]),
            "parameters": _stack([parameters for _, parameters in frames.values()]),
            "history": {
                "iteration": np.array(list(history)),
                "objective": np.array(list(history.values())),
            },
            "model": fit_to_tree(fit or provisional(latest)),
            "confusion": confusion,
            # A finished fit holds its own draws.
            "checkpoint": checkpoint_to_tree(latest.checkpoint) | ({"draws": None} if fit else {}),
            "thinning": {
                "history_bits": self.history.bits,
                "frame_bits": self.frames.bits,
                "frame_capacity": self.frames.capacity,
            },
        }
        write_tree(self.path, self.constants | tree)
        took = perf_counter() - began
        self.seconds += took
        self.due = perf_counter() + max(_MIN_SECONDS, _WORK_PER_WRITE * took)


def _stack(frames: list[Parameters]) -> Parameters:
    most = max(len(frame["weights"]) for frame in frames)
    stacked: dict[str, Array] = {}
    for name, first in frames[0].items():
        stacked[name] = np.full((len(frames), most, *first.shape[1:]), np.nan)
        for index, frame in enumerate(frames):
            stacked[name][index, : len(frame[name])] = frame[name]
    return stacked


def _fingerprint(data: Data) -> int:
    checksum = zlib.crc32(repr((data.columns, data.levels)).encode())
    for _, rows in data.blocks():
        checksum = zlib.crc32(np.ascontiguousarray(rows).data, checksum)
    return checksum if data.weights is None else zlib.crc32(data.row_weights().data, checksum)
