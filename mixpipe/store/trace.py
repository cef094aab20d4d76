"""A run as figures see it: `trace.h5`, read back."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.shell import command_line
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.model import Model
from mixpipe.fitting.results import Fit
from mixpipe.store.hdf5 import Tree, read_tree
from mixpipe.store.models import fit_from_tree, moves_in, sample_from_tree

TRACE_NAME = "trace.h5"
FINISHED = ("converged", "max_iter")


@dataclass(frozen=True, eq=False)
class Trace:
    config: dict[str, Any]
    status: str
    objective_name: str
    iterations: Array
    """The T iterations that were kept as frames."""
    parameters: Parameters
    """T x K x ..., with NaN for the components that a frame lacks."""
    history: tuple[Array, Array]
    """Iterations and their objective, more densely than the frames."""
    model: Model
    kept: Array
    """The index in the last frame of each of the model's components."""
    n_rows: int
    sample: Data
    confusion: tuple[Array, Array] | None
    """The known classes, and how many of each one's rows fall in each component."""
    moves: tuple[tuple[int, str], ...] = ()
    """The iteration and the name of each of the search's moves."""
    selection: dict[str, Array] | None = None
    """The columns of `selection.csv`."""
    draws: Parameters | None = None
    """Chains x draws x K x ..., relabelled to match the model: from Gibbs or the bootstrap."""
    posterior: dict[str, Array] | None = None
    """The columns of `posterior.csv`."""
    unlikely: dict[str, Array] | None = None
    """The least likely of all rows: `row` from 1, `component`, `log_density` and `cells`."""
    known_codes: Array | None = None
    """For each row of the sample, the index of its known class, or NaN."""
    estimates: dict[str, Array] | None = None
    """The columns of `estimates.csv`, if the run worked them out."""

    @classmethod
    def open(cls, path: str | Path) -> Self:
        """From a run's folder, or its trace file."""
        return cls.from_tree(read_tree(locate(path)))

    @classmethod
    def from_tree(cls, tree: Tree) -> Self:
        fit = fit_from_tree(tree["model"])
        sample = sample_from_tree(tree["sample"], fit.model.family)
        return cls.of(tree, fit, sample, moves_in(tree))

    @classmethod
    def of(cls, tree: Tree, fit: Fit, sample: Data, moves: tuple[tuple[int, str], ...]) -> Self:
        confusion = tree.get("confusion")
        return cls(
            config=json.loads(tree.get("config", "{}")),
            status=tree["status"],
            objective_name=tree["objective_name"],
            iterations=tree["iteration"],
            parameters=tree["parameters"],
            history=(tree["history"]["iteration"], tree["history"]["objective"]),
            model=fit.model,
            kept=fit.kept,
            n_rows=tree["n_rows"],
            sample=sample,
            confusion=confusion and (confusion["classes"], confusion["counts"]),
            moves=moves,
            selection=fit.selection,
            draws=fit.draws,
            posterior=fit.posterior,
            unlikely=tree.get("unlikely"),
            known_codes=tree.get("known_codes"),
            estimates=tree.get("estimates"),
        )

    def rows_as_fitted(self) -> Array:
        """The sample's rows for a model to assign: those of a known class stay in it."""
        rows = self.sample.dense()
        return rows if self.known_codes is None else np.column_stack([rows, self.known_codes])

    def model_at(self, frame: int) -> Model:
        return Model(self.model.family, unpadded(self.parameters, frame))


def locate(path: str | Path) -> Path:
    return Path(path) / TRACE_NAME if Path(path).is_dir() else Path(path)


def read_finished(path: str | Path) -> Tree:
    """A saved model, or the trace of a run that came to its end."""
    file = locate(path)
    begun = file.name == TRACE_NAME and file.with_name("config.yaml").is_file()
    tree = {"status": "interrupted"} if begun and not file.exists() else read_tree(file)
    if tree.get("status", FINISHED[0]) not in FINISHED:
        raise MixpipeError(
            f"The run in {file.parent} has not finished, so it has no model yet. "
            f"Continue with: {command_line(['mixpipe', 'resume', file.parent])}"
        )
    return tree


def unpadded(parameters: Parameters, frame: int) -> Parameters:
    present = ~np.isnan(parameters["weights"][frame])
    return {name: values[frame][present] for name, values in parameters.items()}
