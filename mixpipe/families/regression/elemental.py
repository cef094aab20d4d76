"""Starts from curves that pass exactly through a few rows, as in Rousseeuw's (1984) least median
of squares. They find a narrow line within a wide one, and lines that cross.
"""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.families.regression.response import solved

_TRIALS, _JUDGES = 50, 500


def peeled(points: Array, weights: Array, n_components: int, rng: np.random.Generator) -> Array:
    """Labels for B x (P + 1) terms and responses. Each component in turn takes the narrowest band
    that holds some share of the rows that are left, and the last takes the rest.
    """
    labels, size = np.full(len(points), n_components - 1), points.shape[1] - 1
    for component in range(n_components - 1):
        left = np.flatnonzero((labels > component) & (weights > 0))
        if len(left) < 2:
            break
        design, response = points[left, :size], points[left, size]
        chances = weights[left] / weights[left].sum()
        chosen = rng.choice(len(left), (_TRIALS, size), p=chances)
        few = design[chosen]
        slopes = solved(few.mT @ few, (few.mT @ response[chosen, None])[:, :, 0])
        judges = rng.choice(len(left), _JUDGES, p=chances)
        share = rng.uniform(0.4, 1) / (n_components - component)
        widths = np.quantile(np.abs(response[judges] - slopes @ design[judges].T), share, axis=1)
        inside = np.abs(response - design @ slopes[widths.argmin()]) <= widths.min()
        labels[left[inside]] = component
    return labels
