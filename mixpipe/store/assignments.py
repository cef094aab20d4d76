"""`assignments.csv`, written a block at a time, and what else that last pass can tell."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.model import Model
from mixpipe.store.atomic import replacing
from mixpipe.store.hdf5 import Tree


class Tallies(NamedTuple):
    doubt: float
    """Minus the total log-probability of the assigned components; ICL adds twice this to BIC."""
    confusion: Tree | None
    """The `classes`, and their `counts` by component, where the classes are known."""


def write_assignments(path: Path, model: Model, data: Data) -> Tallies:
    import pyarrow as pa
    from pyarrow import csv

    names = ["component", *(f"p{k}" for k in range(model.n_components))]
    classes, codes = np.unique([] if data.labels is None else data.labels, return_inverse=True)
    counts, doubt = np.zeros((len(classes), model.n_components)), 0.0
    with replacing(path) as file:
        file.write((",".join(names) + "\n").encode())
        for rows, _, responsibilities in model.assign(data.rows):
            components = responsibilities.argmax(axis=1)
            columns = [_arrow(column) for column in (components, *responsibilities.round(10).T)]
            csv.write_csv(pa.table(columns, names), file, csv.WriteOptions(include_header=False))
            weights = 1.0 if data.weights is None else data.weights[rows]
            doubt -= (weights * np.log(responsibilities.max(axis=1))).sum()
            if len(classes):
                np.add.at(counts, (codes[rows], components), weights)
    return Tallies(float(doubt), {"classes": classes, "counts": counts} if len(classes) else None)


def _arrow(column: np.ndarray) -> object:
    """Wraps the buffer; `pyarrow.array` would import pandas, which takes a quarter of a second."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(np.ascontiguousarray(column))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)
