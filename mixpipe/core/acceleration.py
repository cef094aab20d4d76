"""SQUAREM (Varadhan and Roland 2008): leap along the curve that two plain steps describe."""

from math import isfinite, sqrt
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.types import per_component

if TYPE_CHECKING:
    from mixpipe.core.algorithm import Algorithm, Problem, State

_SHARES = ("weights", "counts")


def squarem(algorithm: "Algorithm", problem: "Problem", state: "State") -> "State":
    """Three passes as a rule, and never a lower objective than a plain step's."""
    first = algorithm.step(problem, state)
    second = algorithm.update(problem, first.statistics, first.variables)
    velocity = {name: first.variables[name] - state.variables[name] for name in second}
    bend = {name: second[name] - first.variables[name] - velocity[name] for name in second}

    # Lengths are free of the data's units, and each component counts for its share of the rows.
    units, roots = problem.family.units(second), np.sqrt(first.statistics[:, 0])
    speed = curvature = 0.0
    for name, values in second.items():
        scale = per_component(roots, values) / units[name]
        moved, bent = velocity[name] * scale, bend[name] * scale
        speed, curvature = speed + np.vdot(moved, moved), curvature + np.vdot(bent, bent)
    length = min(state.reach, sqrt(speed / curvature)) if curvature > 0 else 0.0
    if not length > 1.1:
        return algorithm.evaluate(problem, second)._replace(reach=state.reach)

    leap = {
        name: state.variables[name] + 2 * length * velocity[name] + length**2 * bend[name]
        for name in second
    }
    leap |= {name: np.maximum(leap[name], second[name] / 10) for name in _SHARES if name in leap}
    with np.errstate(all="ignore"):  # The leap may leave the valid parameters.
        aloft = algorithm.evaluate(problem, leap)
        # A plain step lands it within the model's constraints, where objectives can be compared.
        landed = algorithm.step(problem, aloft) if isfinite(aloft.objective) else aloft
    if first.objective <= landed.objective < np.inf:
        return landed._replace(reach=state.reach * (4 if length == state.reach else 1))
    return algorithm.evaluate(problem, second)._replace(reach=max(2.0, length / 4))
