"""Many equations in one unknown each, solved side by side."""

from collections.abc import Callable

import numpy as np

from mixpipe.core.types import Array

_PROBE, _LONGEST, _TOLERANCE, _MOST_STEPS = 1e-4, 2.0, 1e-9, 80


def root(
    function: Callable[[Array], Array], start: Array, low: Array | float, high: Array | float
) -> Array:
    """Where a function rises through 0, or the limit that it leads to if it never does.

    The secant method, kept within a bracket. Its steps suit an unknown that is a logarithm.
    """
    point = np.clip(start, low, high)
    below, above = np.full(point.shape, -np.inf), np.full(point.shape, np.inf)
    value = function(point)
    step, moving = -_PROBE * np.sign(value), value != 0
    for _ in range(_MOST_STEPS):
        below, above = np.where(value < 0, point, below), np.where(value > 0, point, above)
        following = np.minimum(np.maximum(point + step, low), high)
        moving &= np.abs(following - point) > _TOLERANCE
        with np.errstate(all="ignore"):  # A bracket may still be open, and a secant flat.
            inside = (below < following) & (following < above)
            following = np.where(moving & ~inside, (below + above) / 2, following)
            if not moving.any():
                return following
            following = np.where(moving, following, point)
            found = function(following)
            slope = np.fmax((found - value) / (following - point), 1e-300)
            step = np.where(moving, (-found / slope).clip(-_LONGEST, _LONGEST), step)
        point, value = following, found
    return point
