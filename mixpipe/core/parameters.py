"""What a family declares of its parameters. Checking, counting, fixing and display follow."""

from dataclasses import dataclass
from math import prod
from typing import Literal

import numpy as np

from mixpipe import kernels
from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.options import as_array
from mixpipe.core.types import Array, Numbers, Parameters

Role = Literal[
    "mean",
    "variance",
    "probability",
    "location",
    "scale",
    "loadings",
    "latent mean",
    "latent variance",
]
Shape = tuple[int, ...]


class Constraint:
    """Any real numbers. Every shape here has the components on its first axis."""

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        """A value that the user gave, checked and brought to its shape."""
        given = as_array(key, value)
        one_each = given.shape == shape[:1] and prod(shape[1:]) == 1
        return as_array(key, given.reshape(shape) if one_each else given, shape)

    def count(self, shape: Shape) -> int:
        """How many of its numbers are free."""
        return prod(shape)

    def neutral(self, shape: Shape) -> Array:
        """A valid value that favours nothing."""
        return np.zeros(shape)

    def bound(self, extrapolated: Array, following: Array, previous: Array, tiny: float) -> Array:
        """An extrapolation beyond the plain step from `previous` to `following`, kept safe."""
        return extrapolated

    def rows_needed(self, n_columns: int) -> int:
        """The fewest rows that give one component an estimate."""
        return 1

    def overfit(self, counts: Array, n_columns: int) -> float:
        """What estimates from so few rows add to a log-likelihood, beyond 1/2 a free number."""
        return 0.0

    def derived(self, values: Array) -> Parameters:
        """Other forms to give intervals for, from chains x draws x K x ..."""
        return {}


class Positive(Constraint):
    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        if (values := super().conform(key, value, shape)).min() < 0:
            raise MixpipeError(f"{key} must not be negative.")
        return values

    def neutral(self, shape: Shape) -> Array:
        return np.ones(shape)

    def bound(self, extrapolated: Array, following: Array, previous: Array, tiny: float) -> Array:
        return np.maximum(extrapolated, following / 10)


class Probability(Constraint):
    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        values = super().conform(key, value, shape)
        if values.min() < 0 or values.max() > 1:
            raise MixpipeError(f"{key} must lie between 0 and 1.")
        return values

    def neutral(self, shape: Shape) -> Array:
        return np.full(shape, 0.5)

    def bound(self, extrapolated: Array, following: Array, previous: Array, tiny: float) -> Array:
        """A probability near 0 regrows too slowly to show in the objective, so the fit would stop
        short. None is sent there, and one that is growing is raised to `tiny` at once.
        """

        def lowest(after: Array, before: Array) -> Array:
            return np.maximum(after / 10, tiny * (after > 1.001 * before) * (after < tiny))

        return extrapolated.clip(
            lowest(following, previous), 1 - lowest(1 - following, 1 - previous)
        )


@dataclass(frozen=True, eq=False)
class Simplex(Probability):
    """Probabilities that sum to 1 along the last axis."""

    used: Array | bool = True
    """Which entries are not padding, where the columns differ in their number of levels."""

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        values = Constraint.conform(self, key, value, shape)
        if values.min() < 0 or np.abs((values * self.used).sum(axis=-1) - 1).max() > 1e-6:
            raise MixpipeError(f"{key} must be at least 0, and sum to 1 along its last axis.")
        return values * self.used

    def count(self, shape: Shape) -> int:
        return int(np.broadcast_to(self.used, shape).sum()) - prod(shape[:-1])

    def neutral(self, shape: Shape) -> Array:
        used = np.broadcast_to(self.used, shape)
        return used / used.sum(axis=-1, keepdims=True)


class Direction(Constraint):
    """Vectors of length 1 along the last axis."""

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        values = super().conform(key, value, shape)
        if np.abs(np.linalg.norm(values, axis=-1) - 1).max() > 1e-6:
            raise MixpipeError(f"{key} must be vectors of length 1.")
        return values

    def count(self, shape: Shape) -> int:
        return prod(shape) - prod(shape[:-1])

    def neutral(self, shape: Shape) -> Array:
        return np.full(shape, shape[-1] ** -0.5)

    def bound(self, extrapolated: Array, following: Array, previous: Array, tiny: float) -> Array:
        return extrapolated / np.linalg.norm(extrapolated, axis=-1, keepdims=True)


class Covariance(Constraint):
    """K x D x D positive definite matrices, or their K x D diagonals."""

    def conform(self, key: str, value: Numbers, shape: Shape) -> Array:
        """For matrices, a lone number means that times I."""
        given = as_array(key, value)
        if len(shape) == 3 and given.ndim == 0:
            given = given * np.eye(shape[1])
        values = super().conform(key, given, shape)
        if len(shape) == 2 and values.min() <= 0:
            raise MixpipeError(f"{key} must be positive.")
        if len(shape) == 3 and not (
            np.abs(values - values.mT).max() <= 1e-6 * np.abs(values).max()
            and np.isfinite(kernels.whiten(values)[1]).all()
        ):
            raise MixpipeError(f"{key} must be symmetric and positive definite.")
        return values

    def count(self, shape: Shape) -> int:
        return prod(shape) if len(shape) == 2 else prod(shape[:2]) * (shape[1] + 1) // 2

    def neutral(self, shape: Shape) -> Array:
        return np.ones(shape) if len(shape) == 2 else np.ones(shape) * np.eye(shape[1])

    def rows_needed(self, n_columns: int) -> int:
        return n_columns + 1

    def derived(self, values: Array) -> Parameters:
        if values.ndim == 4:
            return {"precisions": 1 / values}
        whiteners = kernels.whiten(values.reshape(-1, *values.shape[-2:]))[0]
        return {"precisions": (whiteners @ whiteners.mT).reshape(values.shape)}


CONSTRAINTS = {
    "real": Constraint(),
    "positive": Positive(),
    "probability": Probability(),
    "simplex": Simplex(),
    "direction": Direction(),
    "covariance": Covariance(),
}


class Parameter:
    """One entry of a family's `parameters`.

    `axes` follow that of the components: "columns", "levels", or a length. `role` says what the
    numbers are to a reader. One that is `shared` is the same in every component, wholly or
    "partly"; one that is `fixed` is held at that value.
    """

    def __init__(
        self,
        constraint: str | Constraint = "real",
        axes: tuple[str | int, ...] = ("columns",),
        *,
        role: Role | None = None,
        shared: bool | Literal["partly"] = False,
        fixed: Numbers = None,
    ) -> None:
        if isinstance(constraint, str) and constraint not in CONSTRAINTS:
            raise unknown("constraint", constraint, CONSTRAINTS)
        self.constraint = CONSTRAINTS[constraint] if isinstance(constraint, str) else constraint
        self.axes, self.role, self.shared, self.fixed = axes, role, shared, fixed

    @classmethod
    def like(cls, values: Array, n_columns: int) -> "Parameter":
        """For what a family does not declare. It accepts any value, since nothing is known."""
        axes = tuple("columns" if size == n_columns else size for size in values.shape[1:])
        return cls("real", axes)

    def count(self, shape: Shape) -> int:
        return self.constraint.count((1, *shape[1:]) if self.shared is True else shape)

    def shape(self, n_components: int, **sizes: int) -> Shape:
        return n_components, *(sizes[axis] if isinstance(axis, str) else axis for axis in self.axes)


def apparent_constraint(values: Array) -> Constraint:
    """The tightest that undeclared values keep. It only bounds steps, so a wrong one is safe."""
    if values.min() < 0:
        return CONSTRAINTS["real"]
    return CONSTRAINTS["probability" if values.max() <= 1 else "positive"]


def variances_of(covariances: Array) -> Array:
    return covariances if covariances.ndim == 2 else covariances.diagonal(axis1=1, axis2=2)


def outer(offsets: Array, diagonal: bool) -> Array:
    return offsets**2 if diagonal else offsets[..., :, None] * offsets[..., None, :]
