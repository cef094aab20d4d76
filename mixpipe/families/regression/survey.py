"""What a regression remembers of its rows: their levels, their extent, and one line through all."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, counted
from mixpipe.core.scans import distinct_values
from mixpipe.core.source import Piece
from mixpipe.core.sparse import as_dense
from mixpipe.core.types import Array, Parameters
from mixpipe.families.regression.design import Design
from mixpipe.families.regression.response import Response


def levels_seen(data: Data, factors: list[str]) -> Parameters:
    found = distinct_values(data.source, [data.columns.index(name) for name in factors])
    for name, values in zip(factors, found, strict=True):
        if len(values) < 2:
            raise MixpipeError(f"The predictor {name!r} does not vary. Leave it out.")
    return {f"levels_{index}": values for index, values in enumerate(found)}


def geometry(data: Data, design: Design, response: type[Response]) -> Parameters:
    """From the R of a QR decomposition, which is merged over the pieces (Demmel and others 2012).

    Unlike X'X it keeps its digits for such terms as the powers of a year.
    """

    def triangle(_: int, piece: Piece) -> Array:
        cases = design.cases(as_dense(piece.rows))
        weights = (cases.trials > 0) * (1.0 if piece.weights is None else piece.weights)
        columns = np.column_stack([cases.design, response.linked(cases), cases.offset, weights > 0])
        return merged(columns * np.sqrt(weights)[:, None], np.zeros((columns.shape[1],) * 2))

    def merged(first: Array, second: Array) -> Array:
        return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))

    size, whole = len(design.names), data.source.fold(triangle, merged)
    if not (total := np.linalg.norm(whole[:, -1])):
        raise MixpipeError("No row has the response and all of the predictors.")
    whole *= np.where(whole.diagonal() < 0, -1, 1)[:, None] / total
    root, lengths = whole[:size, :size], np.linalg.norm(whole, axis=0)
    if data.n_counted < size:
        raise MixpipeError(f"{counted(data.n_counted, 'row')} cannot fit {size} coefficients.")
    for index in np.flatnonzero(root.diagonal() <= 1e-11 * lengths[:size])[:1]:
        raise MixpipeError(
            f"The term {design.names[index]!r} is constant, or follows from the terms before it. "
            "Leave it out."
        )
    averages = whole.T @ whole[:, -1]
    return {
        "root": root,
        "pooled": whole[:size, size],
        "scale": np.array(max(whole[size, size], 1e-10 * lengths[size]) or 1.0),
        "averages": averages[:size],
        "average_offset": np.array(averages[size + 1]),
        "resolution": _resolution(data.sample(), design),
        **_extent(data, design, np.linalg.inv(root)),
    }


def _extent(data: Data, design: Design, whitener: Array) -> Parameters:
    def extremes(_: int, piece: Piece) -> Array:
        cases = design.cases(as_dense(piece.counted))
        matrix = cases.design[cases.trials > 0]
        columns = np.column_stack([-matrix, matrix, np.linalg.norm(matrix @ whitener, axis=1)])
        return columns.max(axis=0, initial=-np.inf)

    found = data.source.fold(extremes, lambda first, second: np.maximum(first, second))
    low, high = np.split(found[:-1], 2)
    return {"low": -low, "high": high, "radius": np.array(found[-1])}


def _resolution(sample: Data, design: Design) -> Array:
    """The least gap between two responses."""
    cases = design.cases(sample.dense())
    gaps = np.diff(np.unique(cases.response[cases.trials > 0]))
    return np.array(gaps.min() if len(gaps) else 0.0)
