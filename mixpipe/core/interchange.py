"""Polars, Arrow and other frames, which are read as the pandas frame of the same cells."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np

if TYPE_CHECKING:
    import pandas as pd


def eager(X: Any) -> "nw.DataFrame[Any] | None":
    """X in memory, if it is a frame of another library than pandas. A stream is used up."""
    if isinstance(X, np.ndarray) or hasattr(X, "iloc"):
        return None
    frame = nw.from_native(X, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        return frame.collect()
    if isinstance(frame, nw.DataFrame):
        return frame
    if hasattr(frame, "__arrow_c_stream__") and not isinstance(frame, nw.Series):
        return nw.from_arrow(frame, backend="pyarrow")  # Such as a batch of records.
    return None


def as_pandas(X: Any) -> Any:
    """Any frame as a pandas one, and anything else as it is."""
    frame = eager(X)
    if frame is None:
        return X
    import pandas as pd

    schema = frame.schema
    if frame.implementation.is_polars() and all(
        dtype.is_float() or dtype.is_integer() for dtype in schema.values()
    ):  # Going through Arrow would take longer than scoring a few hundred rows.
        return pd.DataFrame(frame.to_numpy(), columns=pd.Index(schema, object), copy=False)
    result = frame.to_pandas()
    for name, dtype in schema.items():
        if dtype == nw.Boolean and result[name].dtype == object:  # Nulls made it so.
            result[name] = result[name].astype("boolean")
    return result


def like(X: Any, frame: "nw.DataFrame[Any]", filled: "pd.DataFrame", changed: Iterable[Any]) -> Any:
    """X's kind of frame: its eager `frame`, with the `changed` columns taken from `filled`."""
    import pyarrow as pa

    for name in changed:
        column = nw.from_arrow(pa.table({"cells": filled[name]}), backend=frame.implementation)
        frame = frame.with_columns(_typed(column["cells"], frame[str(name)]).alias(str(name)))
    if isinstance(nw.from_native(X, pass_through=True), nw.LazyFrame):
        return frame.lazy().to_native()
    result = frame.to_native()
    if isinstance(result, pa.Table) and result.schema.pandas_metadata:  # It names the old types.
        has_index = result.num_columns > filled.shape[1]
        note = pa.Schema.from_pandas(filled, preserve_index=has_index or None).metadata
        result = result.replace_schema_metadata(result.schema.metadata | note)
    return result.combine_chunks().to_batches()[0] if isinstance(X, pa.RecordBatch) else result


def _typed(column: "nw.Series[Any]", before: "nw.Series[Any]") -> "nw.Series[Any]":
    """Text keeps its type, which a trip through pandas may change. Numbers may become floats."""
    if before.dtype not in (nw.String, nw.Categorical, nw.Enum):
        return column
    # The libraries' own types say more than those of narwhals: which Enum, or how wide an index.
    cells, own = column.to_native(), before.to_native()
    cells = cells.cast(own.type if before.implementation.is_pyarrow() else own.dtype)
    return nw.from_native(cells, series_only=True)
