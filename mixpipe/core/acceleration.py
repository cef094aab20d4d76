"""Leaping ahead of a slow iteration, by what its last few steps show of it.

Those steps estimate the rate mu at which the iteration closes on a fixed point, in each of a few
directions, and Anderson's method leaps 1 / mu plain steps in each. That also leads back to any
saddle, where mu is negative; a leap of 1 / |mu| leaves it.
"""

from math import isfinite
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import Array, Parameters, per_component

if TYPE_CHECKING:
    from mixpipe.core.algorithm import Algorithm, Problem, State

_SHARES = ("weights", "counts")
_MEMORY, _TRAIL_BYTES = 7, 2**27
_FARTHEST, _LIFTED = 1e6, 1e-5


def accelerated(algorithm: "Algorithm", problem: "Problem", state: "State") -> "State":
    """Two passes as a rule, and never a lower objective."""
    following = algorithm.update(problem, state.statistics, state.variables)
    trail, reach = _extended(state.trail, state.variables, following), state.reach
    if len(trail) == 1:
        first = algorithm.evaluate(problem, following)
        return accelerated(algorithm, problem, first._replace(reach=reach, trail=trail))

    with np.errstate(all="ignore"):  # The leap may leave the valid parameters.
        # Lengths are free of the data's units, and each component counts for its share of the rows.
        units, roots = problem.family.units(following), np.sqrt(state.statistics[:, 0])
        scales = np.empty(trail.shape[2])
        for name, own in _shaped(scales, following).items():
            own[:] = per_component(roots, own) / units[name]
        leap = _shaped(_extrapolated(trail, scales, reach), following)
        lifted = min(_LIFTED, 0.1 / problem.rows.total_weight)
        for name, values in following.items():
            if name in _SHARES:
                leap[name] = np.maximum(leap[name], values / 10)
            elif name.endswith("probabilities"):
                lowest = _least(values, state.variables[name], lifted)
                highest = 1 - _least(1 - values, 1 - state.variables[name], lifted)
                leap[name] = leap[name].clip(lowest, highest)
        aloft = algorithm.evaluate(problem, leap)
        if isfinite(aloft.objective):
            # A plain step lands it within the model's constraints, where objectives compare.
            landing = algorithm.update(problem, aloft.statistics, leap)
            landed = algorithm.evaluate(problem, landing)
            if state.objective <= landed.objective < np.inf:
                trail = _extended(trail, leap, landing)
                return landed._replace(reach=min(2 * reach, _FARTHEST), trail=trail)
    return algorithm.evaluate(problem, following)._replace(reach=max(2.0, reach / 4), trail=trail)


def _least(chances: Array, before: Array, lifted: float) -> Array:
    """A tiny probability regrows too slowly to show in the objective, so none leaps near to 0,
    and one that is growing is lifted to where it shows.
    """
    return np.maximum(chances / 10, lifted * (chances > 1.001 * before) * (chances < lifted))


def _extended(trail: Array | None, before: Parameters, after: Parameters) -> Array:
    """The last steps, as n x 2 x P: where each began and ended."""
    ends = [each[name] for each in (before, after) for name in after]
    step = np.concatenate(ends, axis=None).reshape(1, 2, -1)
    kept = max(2, min(_MEMORY - 1, _TRAIL_BYTES // step.nbytes))
    return step if trail is None else np.concatenate([trail[-kept:], step])


def _shaped(numbers: Array, like: Parameters) -> Parameters:
    views, start = {}, 0
    for name, values in like.items():
        views[name] = numbers[start : (start := start + values.size)].reshape(values.shape)
    return views


def _extrapolated(trail: Array, scales: Array, reach: float) -> Array:
    """The leap's end; no direction gets more than `reach` plain steps."""
    from scipy.linalg.lapack import dsyev, zgeev, zgesv  # NumPy's checks cost more than the work.

    changes, end = trail[:-1] - trail[-1], trail[-1, 1]
    moved = changes[:, 0] * (scales * scales)
    overlaps = moved @ changes[:, 0].T
    lengths = np.sqrt(overlaps.diagonal()) + 1e-150
    if not isfinite(lengths.sum()):
        return end
    sizes, axes, _ = dsyev(overlaps / lengths / lengths[:, None])
    if not (known := sizes > 1e-10).any():
        return end
    basis = axes[:, known] / np.sqrt(sizes[known]) / lengths[:, None]
    slowing = basis.T @ (overlaps - moved @ changes[:, 1].T) @ basis
    step = basis.T @ (moved @ (end - trail[-1, 0]))
    if not isfinite(slowing.sum()):
        return end
    rates, _, modes, _ = zgeev(slowing, compute_vl=False)
    along = zgesv(modes, step)[2] / np.hypot(np.abs(rates), 1 / reach)
    return end + basis @ (modes @ along).real @ changes[:, 1]
