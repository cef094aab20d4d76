"""Giving each component the same number in every draw."""

import numpy as np

from mixpipe.core.family import Family
from mixpipe.core.types import Array, Parameters

_CHUNK = 2**22


def relabelled(family: Family, draws: Parameters, pivot: Parameters) -> tuple[Parameters, Array]:
    """S x K x ... draws matched to the pivot and then to their own mean, and the S x K orders.

    Nearly empty components, which are draws from the prior, count for less.
    """
    weights = draws["weights"]
    orders = np.tile(np.arange(weights.shape[1]), (len(weights), 1))
    units = family.units(pivot)
    units |= {name: 1e-9 * units[name] for name in family.held}  # Fixed values must match.
    # Weights are left out: overlapping components trade rows freely, and yet keep their places.
    names = [name for name in pivot if name != "weights" or name in family.held]
    scales = _flat({name: np.broadcast_to(units[name], pivot[name].shape) for name in names}, 1)
    points, centres = (
        _flat({name: draws[name] for name in names}, 2),
        _flat({name: pivot[name] for name in names}, 1),
    )
    presence = weights / (weights + 0.02 / weights.shape[1])
    everyone = np.arange(len(weights))[:, None]
    for _ in range(5):
        before, orders = orders, _matched(points, presence, centres, scales)
        if (before == orders).mean() > 0.999:
            break
        shares = weights[everyone, orders]
        centres = np.einsum("sk,skp->kp", shares / shares.sum(axis=0), points[everyone, orders])
    return {name: values[everyone, orders] for name, values in draws.items()}, orders


def _flat(parameters: Parameters, n_leading: int) -> Array:
    arrays = [values.reshape(*values.shape[:n_leading], -1) for values in parameters.values()]
    return np.concatenate(arrays, axis=-1)


def _matched(points: Array, weights: Array, centres: Array, scales: Array) -> Array:
    """For each draw, which of its components takes each centre's place."""
    from scipy.optimize import linear_sum_assignment

    orders, size = np.empty(weights.shape, int), len(centres)
    step = max(1, _CHUNK // (size * points.shape[2]))
    for start in range(0, len(points), step):
        chunk = slice(start, start + step)
        offsets = (
            (points[chunk] - centre) / scale for centre, scale in zip(centres, scales, strict=True)
        )
        distances = np.stack([np.einsum("skp,skp->sk", each, each) for each in offsets], axis=1)
        costs = np.log1p(distances / points.shape[2]) * weights[chunk, None]
        places = costs.argmin(axis=1)
        orders[chunk] = places.argsort(axis=1)
        for draw in np.flatnonzero((np.sort(places, axis=1) != np.arange(size)).any(axis=1)):
            orders[start + draw] = linear_sum_assignment(costs[draw])[1]
    return orders
