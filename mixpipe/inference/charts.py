"""Unconstrained coordinates around an estimate, one kind for each declared constraint.

A chart takes K x p offsets, which are zero at the estimate, to the parameter's K x ... values.
"""

import numpy as np

from mixpipe.core.parameters import (
    Constraint,
    Covariance,
    Direction,
    Positive,
    Probability,
    Simplex,
)
from mixpipe.core.types import Array

_TINY, _NEGLIGIBLE, _EXPLOSIVE = 1e-300, 1e-8, 1e4


class Chart:
    """Real numbers, along axes that `whiten` sets."""

    bounded = False
    """Whether the coordinates are logarithms, in which a boundary lies infinitely far."""

    def __init__(self, values: Array, units: Array | float = 1.0) -> None:
        self.values = values
        self.units = np.broadcast_to(units, values.shape).reshape(len(values), -1)
        self.axes: Array | None = None

    @property
    def free(self) -> Array:
        """K x p: the coordinates that may move."""
        return np.ones(self.units.shape, bool)

    def at(self, offsets: Array) -> Array:
        along = offsets if self.axes is None else (self.axes @ offsets[..., None])[..., 0]
        return self.values + (along * self.units).reshape(self.values.shape)

    def offsets(self, values: Array) -> Array:
        """The inverse of `at`."""
        along = (values - self.values).reshape(len(values), -1) / self.units
        return along if self.axes is None else np.linalg.solve(self.axes, along[..., None])[..., 0]

    def whiten(self, information: Array) -> None:
        """Turn the axes so that one row's K x p x p information becomes the identity.

        Differences then keep their digits for a slope on, say, calendar years. If axes that were
        whitened still meet far more, the likelihood is flat one way and falls steeply the other,
        as under separation. They are then shortened to nothing, and count as on a boundary.
        """
        identity = np.eye(information.shape[1])
        explodes = ~(np.abs(information).max(axis=(1, 2), keepdims=True) < _EXPLOSIVE)
        information = np.where(np.isfinite(information), information, identity)
        scales = np.sqrt(information.diagonal(axis1=1, axis2=2))
        scales = np.where(scales > _NEGLIGIBLE, scales, 1.0)[..., None]
        strengths, turns = np.linalg.eigh(information / scales / scales.mT)
        roots = turns / np.sqrt(np.where(strengths > 1e-13, strengths, 1.0))[:, None]
        axes = roots @ turns.mT / scales
        if self.axes is not None:
            axes = np.where(explodes, _NEGLIGIBLE * identity, self.axes @ axes)
        self.axes = axes


class _Logarithms(Chart):
    bounded = True

    def at(self, offsets: Array) -> Array:
        return self.values * np.exp(offsets).reshape(self.values.shape)

    def offsets(self, values: Array) -> Array:
        return np.log(values.clip(_TINY) / self.values.clip(_TINY)).reshape(len(values), -1)


class _Logits(_Logarithms):
    def at(self, offsets: Array) -> Array:
        raised = super().at(offsets)
        return raised / (raised + (1 - self.values))

    def offsets(self, values: Array) -> Array:
        return super().offsets(values) - _Logarithms(1 - self.values).offsets(1 - values)


class _LogRatios(_Logarithms):
    """Against the largest entry, which cannot be on the boundary."""

    def __init__(self, values: Array, used: Array | bool) -> None:
        super().__init__(values)
        self.used, self.largest = used, values.argmax(axis=-1, keepdims=True)

    @property
    def free(self) -> Array:
        others = np.arange(self.values.shape[-1]) != self.largest
        return (others & self.used).reshape(len(self.values), -1)

    def at(self, offsets: Array) -> Array:
        raised = super().at(offsets)
        return raised / raised.sum(axis=-1, keepdims=True)

    def offsets(self, values: Array) -> Array:
        logs = super().offsets(values).reshape(values.shape)
        logs -= np.take_along_axis(logs, self.largest, axis=-1)
        return logs.reshape(len(values), -1) * self.free


class _Sphere(Chart):
    """The largest entry follows from the others."""

    @property
    def free(self) -> Array:
        largest = np.abs(self.values).argmax(axis=-1, keepdims=True)
        return (np.arange(self.values.shape[-1]) != largest).reshape(len(self.values), -1)

    def at(self, offsets: Array) -> Array:
        moved = super().at(offsets)
        return moved / np.linalg.norm(moved, axis=-1, keepdims=True)


class _MatrixLogarithms(Chart):
    """L exp(U) L' for symmetric U, where L L' is the estimate. A common matrix, a common volume
    and proportional matrices are all linear constraints on U.
    """

    bounded = True

    def __init__(self, values: Array) -> None:
        self.values, self.roots = values, np.linalg.cholesky(values)
        self.first, self.second = np.triu_indices(values.shape[1])

    @property
    def free(self) -> Array:
        return np.ones((len(self.values), len(self.first)), bool)

    def at(self, offsets: Array) -> Array:
        if not offsets.any():
            return self.values
        half = np.empty(self.values.shape)
        half[:, self.first, self.second] = half[:, self.second, self.first] = offsets / 2
        roots = self.roots + self.roots @ (half + half @ half / 2)  # Exact to the second order.
        return roots @ roots.mT

    def offsets(self, values: Array) -> Array:
        whitened = np.linalg.solve(self.roots, np.linalg.solve(self.roots, values).mT)
        variances, axes = np.linalg.eigh(whitened)
        return ((axes * np.log(variances)[:, None]) @ axes.mT)[:, self.first, self.second]


def chart_of(constraint: Constraint, values: Array, units: Array | float = 1.0) -> Chart:
    if isinstance(constraint, Simplex):
        return _LogRatios(values, constraint.used)
    if isinstance(constraint, Probability):
        return _Logits(values)
    if isinstance(constraint, Covariance) and values.ndim == 3:
        return _MatrixLogarithms(values)
    if isinstance(constraint, Positive | Covariance):
        return _Logarithms(values)
    return _Sphere(values) if isinstance(constraint, Direction) else Chart(values, units)
