"""Extrapolating a slow iteration from its last few steps, after Anderson (1965).

Those steps estimate the rate mu at which the iteration closes on a fixed point, in each of a few
directions, and Anderson's method takes 1 / mu plain steps in each. That also leads back to any
saddle, where mu is negative; 1 / |mu| steps lead away from it.
"""

from math import isfinite

import numpy as np

from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.parameters import CONSTRAINTS, apparent_constraint
from mixpipe.core.types import Array, Parameters, per_component

_MEMORY, _TRAIL_BYTES = 7, 2**27
_FARTHEST, _TINY = 1e6, 1e-5


def accelerated(algorithm: Algorithm, problem: Problem, state: State) -> State:
    """Two passes as a rule, and never a lower objective."""
    following = algorithm.update(problem, state.statistics, state.variables)
    trail, reach = _extended(state.trail, state.variables, following), state.reach
    if len(trail) == 1:
        first = algorithm.evaluate(problem, following)
        return accelerated(algorithm, problem, first._replace(reach=reach, trail=trail))

    with np.errstate(all="ignore"):  # The extrapolation may leave the valid parameters.
        # Lengths are free of the data's units, and each component counts for its share of the rows.
        units, roots = problem.family.units(following), np.sqrt(state.statistics[:, 0])
        scales = np.empty(trail.shape[2])
        for name, own in _shaped(scales, following).items():
            own[:] = per_component(roots, own) / units[name]
        ahead = _shaped(_extrapolated(trail, scales, reach), following)
        declared, tiny = problem.family.declared, min(_TINY, 0.1 / problem.rows.total_weight)
        for name, values in following.items():
            if name == "weights":
                constraint = CONSTRAINTS["positive"]
            else:
                constraint = (
                    declared[name].constraint if name in declared else apparent_constraint(values)
                )
            ahead[name] = constraint.bound(ahead[name], values, state.variables[name], tiny)
        extrapolated = algorithm.evaluate(problem, ahead)
        if isfinite(extrapolated.objective):
            # A plain step brings it within the model's constraints, where objectives compare.
            valid = algorithm.update(problem, extrapolated.statistics, ahead)
            result = algorithm.evaluate(problem, valid)
            if state.objective <= result.objective < np.inf:
                trail = _extended(trail, ahead, valid)
                return result._replace(reach=min(2 * reach, _FARTHEST), trail=trail)
    return algorithm.evaluate(problem, following)._replace(reach=max(2.0, reach / 4), trail=trail)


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
    """No direction gets more than `reach` plain steps."""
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
