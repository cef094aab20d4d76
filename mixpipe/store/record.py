"""The course of a fit, kept in memory within fixed bounds."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.results import Progress
from mixpipe.store.hdf5 import Tree
from mixpipe.store.thinning import Thinned
from mixpipe.store.trace import unpadded

_MAX_FRAMES, _FRAME_BYTES, _MAX_HISTORY = 1024, 2**24, 8192
_SAMPLE_ROWS, _SAMPLE_CELLS = 5000, 4_000_000


def sample_for_figures(data: Data) -> tuple[Data, Array | None]:
    """Some rows, and apart from them the codes of their known classes."""
    sample = data.thin(max(100, min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(data.columns))))
    return sample.without_known(), None if data.known is None else sample.rows[:, -1].copy()


class Record:
    """A watcher."""

    def __init__(self) -> None:
        self.history: Thinned[float] = Thinned(_MAX_HISTORY)
        self.frames: Thinned[tuple[float, Parameters]] = Thinned(_MAX_FRAMES)
        self.latest: Progress | None = None
        """Of the final run or, until that begins, of a candidate."""

    def __call__(self, progress: Progress) -> None:
        if not progress.final:
            if not (self.latest and self.latest.final):
                self.latest = progress
            return
        iteration, objective = progress.iteration, progress.objective
        self.history.add(iteration, objective)
        if self.frames.wants(iteration):
            parameters = progress.parameters
            size = sum(values.nbytes for values in parameters.values())
            self.frames.capacity = max(2, min(self.frames.capacity, _FRAME_BYTES // size))
            self.frames.add(iteration, (objective, parameters))
        if progress.checkpoint:
            self.latest = progress

    def to_tree(self) -> Tree:
        latest = self.latest
        assert latest
        iteration = latest.iteration if latest.final else 0
        history = self.history.ending_with(iteration, latest.objective)
        frames = self.frames.ending_with(iteration, (latest.objective, latest.parameters))
        return {
            "objective_name": latest.objective_name,
            "iteration": np.array(list(frames)),
            "objective": np.array([objective for objective, _ in frames.values()]),
            "parameters": _stack([parameters for _, parameters in frames.values()]),
            "history": {
                "iteration": np.array(list(history)),
                "objective": np.array(list(history.values())),
            },
            "thinning": {
                "history_bits": self.history.bits,
                "frame_bits": self.frames.bits,
                "frame_capacity": self.frames.capacity,
            },
        }

    def restore(self, tree: Tree) -> None:
        saved, history = tree["thinning"], tree["history"]
        self.frames.capacity = saved["frame_capacity"]
        self.history.bits, self.frames.bits = saved["history_bits"], saved["frame_bits"]
        for index, iteration in enumerate(history["iteration"].tolist()):
            self.history.add(iteration, history["objective"][index])
        for frame, iteration in enumerate(tree["iteration"].tolist()):
            self.frames.add(
                iteration, (tree["objective"][frame], unpadded(tree["parameters"], frame))
            )


def _stack(frames: list[Parameters]) -> Parameters:
    most = max(len(frame["weights"]) for frame in frames)
    stacked: dict[str, Array] = {}
    for name, first in frames[0].items():
        stacked[name] = np.full((len(frames), most, *first.shape[1:]), np.nan)
        for index, frame in enumerate(frames):
            stacked[name][index, : len(frame[name])] = frame[name]
    return stacked
