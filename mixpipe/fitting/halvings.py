"""Ways to cut N x D points in two, besides k-means."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mixpipe.core.types import Array

_WINDOW, _KNOT = 48, 7
_GAP = 2.0  # At a knot's edge, a few more points take so many times the radius.


def densest_knot(points: Array) -> Array | None:
    """Which points make up a knot far tighter than their surroundings, if any do.

    A knot is tight along any line, so its points are near one another once they are sorted.
    """
    if len(points) < 2 * _WINDOW or points.shape[1] > _WINDOW:
        return None
    windows = sliding_window_view(points[np.argsort(points.sum(axis=1))], _WINDOW, axis=0)
    middles = windows[:, :, _WINDOW // 2]
    offsets = windows - middles[:, :, None]
    reaches = np.partition(np.einsum("ndw,ndw->nw", offsets, offsets), _KNOT, axis=1)[:, _KNOT]
    distances = ((points - middles[reaches.argmin()]) ** 2).sum(axis=1)
    squares = np.sort(distances)[_KNOT : len(points) // 4 + 2 * _KNOT]
    growth = squares[_KNOT:] / squares[:-_KNOT].clip(1e-100)
    return distances <= squares[growth.argmax()] if growth.max() > _GAP**2 else None


def cuts(points: Array, weights: Array, most: int) -> Array:
    """M x N: the cleanest cuts across single columns and principal axes.

    k-means cuts across whatever varies most, which in a table is seldom where its groups part.
    """
    shares = weights / weights.sum()
    offsets = points - shares @ points
    deviations = np.sqrt(shares @ offsets**2)
    offsets = offsets[:, deviations > 1e-9] / deviations[deviations > 1e-9]
    if not offsets.size:
        return np.empty((0, len(points)), bool)
    if offsets.shape[1] > 1:
        variances, axes = np.linalg.eigh((offsets.T * shares) @ offsets)
        leading = np.flatnonzero(variances > 1e-9)[-3:]
        offsets = np.hstack([offsets @ axes[:, leading] / np.sqrt(variances[leading]), offsets])
    order = np.argsort(offsets, axis=0)
    ordered, held = np.take_along_axis(offsets, order, 0), shares[order]
    below = held.cumsum(axis=0)[:-1]
    # The share of the variance that lies between the two sides (Otsu 1979).
    between = (held * ordered).cumsum(axis=0)[:-1] ** 2 / np.maximum(below * (1 - below), 1e-9)
    between *= np.diff(ordered, axis=0) > 1e-9
    limits = ordered[between.argmax(axis=0), np.arange(offsets.shape[1])]
    found = (offsets > limits + 1e-9).T
    # A rare level is cleanly cut too, but cannot gain much.
    merits = between.max(axis=0) * np.sqrt((found @ shares) * (1 - found @ shares)).clip(0, 0.3)
    merits[2:3] = 2  # The first principal axis is always worth a try.
    return found[np.argsort(-merits.round(9), kind="stable")[:most]]
