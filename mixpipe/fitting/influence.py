"""How much of each component is owed to single rows."""

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model
from mixpipe.fitting.weighting import is_tally

_SPREAD = 4  # Two rows are at most half of a component that weighs this many of the heaviest.


def heaviest_rows(model: Model, data: Data, counts: Array) -> Array:
    """K x 2: the two largest parts that single rows have in the components' `counts`.

    That takes a pass, so where no two rows could be half of any component, it is given as zero.
    """
    parts = np.zeros((model.n_components, 2))
    heaviest = data.heaviest
    if counts.min() >= _SPREAD * heaviest:
        return parts
    tallied = heaviest > 1 and not data.has_sampling_weights and is_tally(data)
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
