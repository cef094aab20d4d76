"""Known labels, as one more column of the rows: their codes, or NaN."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, listed
from mixpipe.core.scans import MAX_LEVELS
from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array

KNOWN_COLUMN = "(known class)"


def coded(known: Any, weights: Any, classes: Array | None) -> tuple[Array, Array]:
    """The codes, and the classes in sorted order, unless a fitted model's are given."""
    import pandas as pd

    labels = np.asarray(known, dtype=object)
    if isinstance(known, str):
        raise MixpipeError(f"known takes the labels themselves, as in known=frame.pop({known!r}).")
    if labels.ndim != 1:
        raise MixpipeError(f"known has shape {labels.shape}, not one label for each row.")
    if isinstance(weights, np.ndarray | list | pd.Series) and np.shape(weights) == labels.shape:
        if not np.any(weights):
            raise MixpipeError("All row weights are zero.")
        labels = np.where(np.asarray(weights) == 0, np.nan, labels)  # Such rows are not there.
    if not (declared := isinstance(getattr(known, "dtype", None), pd.CategoricalDtype)):
        # NumPy turns NaN among text into "nan".
        labels = np.where(pd.Index(labels).isin(["", "nan"]), np.nan, labels)
    codes, found = pd.factorize(labels)
    if len({isinstance(label, str) for label in found}) > 1:
        raise MixpipeError("known mixes text and numbers. Mark a row of unknown class with None.")
    if classes is None:
        if not declared and -1 in found.tolist():
            raise MixpipeError(
                "known holds -1, which may be a class or mean unknown. Mark unknown rows with None "
                "or NaN, or pass a pandas.Categorical to keep -1 as a class."
            )
        if not 0 < len(found) <= MAX_LEVELS:
            raise MixpipeError(f"known must name 1 to {MAX_LEVELS:,} classes, not {len(found):,}.")
        classes = np.sort(found.tolist())
    indices = pd.Index(classes).get_indexer(found)
    if (indices < 0).any():
        raise MixpipeError(f"The model has no class {listed(found[indices < 0])}.")
    return np.append(indices, np.nan).astype(np.float32)[codes], classes


def with_known(data: Data, codes: Array, classes: Array) -> Data:
    if data.known is not None:
        raise MixpipeError("This Data brings its own known classes, so leave out `known`.")
    if len(codes) != data.n_rows:
        raise MixpipeError(f"There are {len(codes):,} known labels for {data.n_rows:,} rows.")
    rows: Any
    if isinstance(data.rows, Source):
        rows = _WithCodes(data.rows, codes)
    elif sparse.issparse(data.rows):
        rows = sparse.hstack([data.rows, sparse.csr_array(codes[:, None])], format="csr")
    else:
        rows = np.column_stack([data.rows, codes])
    return replace(data, rows=rows, columns=(*data.columns, KNOWN_COLUMN), known=classes)


class _WithCodes(Source):
    def __init__(self, source: Source, codes: Array) -> None:
        self.source, self.codes, self.shape = source, codes, (len(codes), source.shape[1] + 1)
        self.weighted, self.classes = source.weighted, source.classes

    def read(self, rows: slice) -> Piece:
        return self._joined(self.source.read(rows), rows)

    def take(self, indices: Array) -> Piece:
        return self._joined(self.source.take(indices), indices)

    def _joined(self, piece: Piece, selection: slice | Array) -> Piece:
        return piece._replace(rows=np.column_stack([piece.rows, self.codes[selection]]))
