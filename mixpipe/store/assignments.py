"""`assignments.csv`, written a block at a time, and what else that last pass can tell."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.model import Model
from mixpipe.store.atomic import replacing
from mixpipe.store.hdf5 import Tree

_UNLIKELY = 10


class Tallies(NamedTuple):
    doubt: float
    confusion: Tree | None
    """The `classes`, and their `counts` by component, where the classes are known."""
    unlikely: Tree
    """The least likely rows: their `row` from 1, `component`, `log_density` and `cells`."""


def write_assignments(path: Path, model: Model, data: Data) -> Tallies:
    import pyarrow as pa
    from pyarrow import csv

    names = ["component", *(f"p{k}" for k in range(model.n_components))]
    classes = np.empty(0) if data.source.classes is None else data.source.classes
    counts, doubt = np.zeros((len(classes), model.n_components)), 0.0
    lowest = np.empty((0, 3))
    with replacing(path) as file:
        file.write((",".join(names) + "\n").encode())
        for block in model.assign(data.source):
            rows, log_density, responsibilities, weights, codes = block
            components = responsibilities.argmax(axis=1)
            columns = [_arrow(column) for column in (components, *responsibilities.round(10).T)]
            csv.write_csv(pa.table(columns, names), file, csv.WriteOptions(include_header=False))
            doubt += block.doubt
            counted = log_density if weights is None else np.where(weights, log_density, np.inf)
            few = np.argpartition(counted, min(_UNLIKELY, len(counted) - 1))[:_UNLIKELY]
            lowest = np.vstack(
                [lowest, np.column_stack([counted[few], rows.start + few, components[few]])]
            )
            lowest = lowest[np.lexsort(lowest.T[::-1])[:_UNLIKELY]]
            if codes is not None:
                cells = np.ravel_multi_index((codes, components), counts.shape)
                counts += np.bincount(cells, weights, counts.size).reshape(counts.shape)
    lowest = lowest[lowest[:, 0] < np.inf]
    places, components = lowest[:, 1:].astype(int).T
    unlikely = {
        "row": places + 1,
        "component": components,
        "log_density": lowest[:, 0],
        "cells": data.dense(places).astype(float),
    }
    confusion = {"classes": classes, "counts": counts} if len(classes) else None
    return Tallies(float(doubt), confusion, unlikely)


def _arrow(column: np.ndarray) -> object:
    """Wraps the buffer; `pyarrow.array` would import pandas, which takes a quarter of a second."""
    import pyarrow as pa

    buffers = [None, pa.py_buffer(np.ascontiguousarray(column))]
    return pa.Array.from_buffers(pa.from_numpy_dtype(column.dtype), len(column), buffers)
