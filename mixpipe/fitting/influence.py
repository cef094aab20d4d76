"""How much of each component is owed to single rows."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.source import Piece
from mixpipe.core.sparse import is_sparse
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model

_SPREAD = 4  # Two rows are at most half of a component that weighs this many of the heaviest.


def heaviest_rows(model: Model, data: Data, counts: Array) -> Array:
    """K x 2: the two largest parts that single rows have in the components' `counts`.

    That takes a pass, so where no two rows could be half of any component, it is given as zero.
    """
    parts = np.zeros((model.n_components, 2))
    heaviest = data.source.fold(_greatest_weight, max) if data.source.weighted else 1.0
    if counts.min() >= _SPREAD * heaviest:
        return parts
    tallied = heaviest > 1 and _is_frequency_table(data)
    for block in model.assign_data(data):
        weights = np.ones(len(block.components)) if block.weights is None else block.weights
        repeats = [weights >= 1, weights >= 2] if tallied else [weights]
        parts = two_largest(
            parts, *(block.responsibilities.T[: len(parts)] * each for each in repeats)
        )
    return parts / np.maximum(counts, 1e-300)[:, None]


def two_largest(*parts: Array) -> Array:
    """Those of each component, among K x n arrays."""
    return np.partition(np.hstack(parts), -2, axis=1)[:, -2:]


def _greatest_weight(_: int, piece: Piece) -> float:
    return 1.0 if piece.weights is None else float(piece.weights.max())


def _is_frequency_table(data: Data) -> bool:
    """Whether each row is a pattern of answers, and its weight the number of people who gave it.

    Among so few possible patterns, rows that were single people would repeat by chance.
    """
    if is_sparse((sample := data.sample()).rows):
        return False
    rows = sample.dense().astype(float)
    if (rows % 1 > 0).any() or (sample.row_weights() % 1).any():
        return False
    log_patterns = sum(np.log(len(np.unique(cells))) for cells in rows.T)
    return log_patterns < 2 * np.log(len(rows)) and sample.distinct().n_rows == len(rows)
