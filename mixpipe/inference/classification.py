"""How surely the rows are classified: the average posterior probabilities."""

import numpy as np

from mixpipe.core.backend import Assignment
from mixpipe.core.types import Array


def by_assignment(block: Assignment) -> Array:
    """The sums of the responsibilities over the rows assigned to each component. They add."""
    found = block.responsibilities
    found = found if block.weights is None else block.weights[:, None] * found
    components = block.components % (size := found.shape[1])
    return np.column_stack([np.bincount(components, each, size) for each in found.T])


def classification(sums: Array, n_components: int) -> dict[str, Array]:
    """For each component, its rows and their mean probability of each. Any noise is last, as -1."""
    counts, noisy = sums.sum(axis=1), len(sums) > n_components
    means = np.divide(sums.T, counts, out=np.full(sums.shape, np.nan), where=counts > 0)
    names = [*(f"p{k}" for k in range(n_components)), *["p_noise"] * noisy]
    components = np.array([*range(n_components), *[-1] * noisy])
    return {"component": components, "rows": counts.round(6)} | dict(zip(names, means, strict=True))
