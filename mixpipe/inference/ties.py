"""The directions in which a parameter is free to move, as K x p x P bases in its chart."""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.inference.charts import Chart

_SPARE_TRIALS = 10


def separate(chart: Chart) -> Array:
    """Each component's coordinates move by themselves."""
    components, coordinates = np.nonzero(chart.free)
    basis = np.zeros((*chart.free.shape, len(components)))
    basis[components, coordinates, np.arange(len(components))] = 1
    return basis


def shared(chart: Chart) -> Array:
    """Those of all components move together."""
    return np.eye(chart.free.shape[1])[None, :, chart.free[0]].repeat(len(chart.free), axis=0)


def unrotated(chart: Chart) -> Array:
    """K x D x Q loadings move in all ways but those that only turn the factors."""
    from scipy.linalg import null_space

    loadings, turns = chart.values, []
    for k in range(len(loadings)):
        for first, second in combinations(range(loadings.shape[2]), 2):
            turned = loadings.copy()
            turned[k, :, first] += loadings[k, :, second]
            turned[k, :, second] -= loadings[k, :, first]
            turns.append(chart.offsets(turned).ravel())
    return null_space(np.array(turns)).reshape(*chart.free.shape, -1) if turns else separate(chart)


def as_updated(name: str, chart: Chart, count: int, update: Callable[[int], Array]) -> Array:
    """The `count` directions in which the family's own update moves when its rows are disturbed.

    A family declares only how many of its numbers are free, but its update keeps every tie among
    them. `update` takes the number of a disturbance.
    """
    from scipy.linalg import qr

    moves = np.array([chart.offsets(update(each)).ravel() for each in range(count + _SPARE_TRIALS)])
    _, strengths, directions = np.linalg.svd(moves - moves.mean(axis=0), full_matrices=False)
    if count and not strengths[count - 1] > 1e-10 * strengths[0]:
        raise MixpipeError(f"The rows are too few, or too alike, to give errors for the {name}.")
    # Each direction then belongs to one coordinate, and can be found on its boundary.
    leading = qr(directions[:count], mode="r", pivoting=True)[1][:count]
    basis = np.linalg.solve(directions[:count, leading], directions[:count])
    return basis.T.reshape(*chart.free.shape, count)
