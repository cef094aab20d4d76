"""Giving each component the same number in every draw, by matching it to a pivot (Marin and
others 2005)."""

import numpy as np

from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters

_CHUNK = 2**22


def relabelled(
    family: Specification, draws: Parameters, pivot: Parameters
) -> tuple[Parameters, Array]:
    """S x K x ... draws matched to the pivot and then to their own mean, and the S x K orders.

    Nearly empty components, which are draws from the prior, count for less.
    """
    weights = draws["weights"]
    orders = np.tile(np.arange(weights.shape[1]), (len(weights), 1))
    units = family.units(pivot)
    units |= {name: 1e-9 * units[name] for name in family.held}  # Fixed values must match.
    # Weights are left out: overlapping components trade rows freely, and yet stay where they are.
    mixing = {"weights", *family.mixing_parameters} - family.held.keys()
    names = [name for name in pivot if name not in mixing]
    scales = _flat({name: np.broadcast_to(units[name], pivot[name].shape) for name in names}, 1)
    points, centres = (
        _flat({name: draws[name] for name in names}, 2),
        _flat({name: pivot[name] for name in names}, 1),
    )
    if len(owners := family.owners):  # A known class's components are its own in every draw.
        marks = np.pad(1.0 + owners, (0, len(centres) - len(owners)))[:, None]
        points = np.concatenate(
            [points, np.broadcast_to(marks, (len(points), *marks.shape))], axis=2
        )
        centres, scales = np.hstack([centres, marks]), np.hstack([scales, 1e-9 + 0 * marks])
    presence = weights / (weights + 0.02 / weights.shape[1])
    everyone = np.arange(len(weights))[:, None]
    for _ in range(5):
        before, orders = orders, _matched(points, presence, centres, scales)
        if (before == orders).mean() > 0.999:
            break
        masses = weights[everyone, orders]
        centres = np.einsum("sk,skp->kp", masses / masses.sum(axis=0), points[everyone, orders])
    matched = {name: values[everyone, orders] for name, values in draws.items()}
    for draw in np.flatnonzero(orders[:, 0]) if family.terms else ():  # Logits follow component 0.
        for name, values in family.holding({n: v[draw] for n, v in matched.items()}).items():
            matched[name][draw] = values
    return matched, orders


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
        nearest = costs.argmin(axis=1)
        orders[chunk] = nearest.argsort(axis=1)
        for draw in np.flatnonzero((np.sort(nearest, axis=1) != np.arange(size)).any(axis=1)):
            orders[start + draw] = linear_sum_assignment(costs[draw])[1]
    return orders
