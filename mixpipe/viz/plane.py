"""A two-dimensional view of the rows, and of a model's components and density within it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters
from mixpipe.viz.style import PADDING, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from mixpipe.store.trace import Trace


def limits_of(points: Array, margin: float = 0.08) -> Array:
    """D x 2: the range of each column, with a margin."""
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    room = np.where(high > low, margin * (high - low), np.maximum(0.5, 1e-3 * abs(high)))
    return np.column_stack([low - room, high + room])


def row_weights(sample: Data) -> Array:
    return np.ones(sample.n_rows) if sample.weights is None else sample.weights


def is_elliptical(parameters: Parameters) -> bool:
    return {"means", "covariances"} <= parameters.keys()


def is_discrete(trace: Trace) -> bool:
    """Whether the model may have mass at whole numbers only."""
    rows = trace.sample.dense().astype(float)
    return not is_elliptical(trace.parameters) and bool((rows == rows.round()).all())


def density_region(trace: Trace) -> Array | None:
    """D x 2 limits within which the model can be evaluated, if there are such."""
    sample = trace.sample
    roomy = limits_of(sample.dense()) if sample.extent is None else np.asarray(sample.extent, float)
    if is_elliptical(trace.parameters):
        return roomy
    # A family need not check its support, but it must hold the span of the rows.
    region = limits_of(sample.dense(), 0) if sample.extent is None else roomy
    try:
        trace.model.log_density(np.linspace(region[:, 0], region[:, 1], 7))
    except MixpipeError:
        return None
    return region


def has_surface(trace: Trace) -> bool:
    """Whether the model is a density over two columns."""
    return (
        len(trace.sample.columns) == 2
        and not is_discrete(trace)
        and density_region(trace) is not None
    )


class Surface:
    """A model's density on a square grid: `values[i, j]` is at `x[j]`, `y[i]`."""

    def __init__(self, trace: Trace, resolution: int) -> None:
        region = density_region(trace)
        assert region is not None
        self.x, self.y = (np.linspace(low, high, resolution) for low, high in region)
        self._rows = np.stack(np.meshgrid(self.x, self.y), axis=-1).reshape(-1, 2)
        self._trace = trace
        self.final = self.at(None)

    def at(self, frame: int | None) -> Array:
        model = self._trace.model if frame is None else self._trace.model_at(frame)
        return np.exp(model.log_density(self._rows)).reshape(len(self.y), len(self.x))


@dataclass
class Plane:
    """The rows times a D x 2 basis, less an origin."""

    sample: Data
    basis: Array
    origin: Array
    names: list[str]
    extent: Array | None = None

    def __post_init__(self) -> None:
        self.points = self.sample.dense() @ self.basis - self.origin
        self.limits = limits_of(self.points) if self.extent is None else self.extent

    @classmethod
    def of_columns(cls, sample: Data, x: int, y: int) -> Plane:
        basis = np.zeros((len(sample.columns), 2))
        basis[[x, y], [0, 1]] = 1
        extent = None if sample.extent is None else np.asarray(sample.extent, float)[[x, y]]
        names = [literal(sample.columns[column]) for column in (x, y)]
        return cls(sample, basis, np.zeros(2), names, extent)

    @classmethod
    def of(cls, sample: Data) -> Plane:
        """Two columns as they are; more by their first two principal components."""
        if len(sample.columns) == 2:
            return cls.of_columns(sample, 0, 1)
        centre = sample.dense().mean(axis=0, dtype=float)
        rows = sample.dense() - centre
        # Pixels share a unit; a table's columns seldom do.
        scale = np.ones(len(centre)) if sample.image_shape else rows.std(axis=0)
        scale[scale == 0] = 1
        rows /= scale
        # Subspace iteration: a full decomposition of wide data would take seconds.
        span = np.random.default_rng(0).normal(size=(len(centre), 8))
        for _ in range(5):
            span = np.linalg.qr(rows.T @ (rows @ span))[0]
        within = rows @ span
        variances, directions = np.linalg.eigh(within.T @ within)
        basis = span @ directions[:, :-3:-1] / scale[:, None]
        shares = variances[:-3:-1].clip(0) / (np.vdot(rows, rows) or 1)
        names = [
            f"principal component {rank + 1} ({share:.0%} of variance)"
            for rank, share in enumerate(shares)
        ]
        return cls(sample, basis, centre @ basis, names)

    def new_axes(self, title: str, width: float = 6.2) -> Axes:
        figure, axes = new_figure(title, self.names[0], self.names[1], (width, 5.8))
        self.frame(axes)
        spans = np.ptp(self.limits, axis=1)
        if spans.max() < 1.6 * spans.min():  # Probably one unit, so circles should be round.
            axes.set_aspect("equal")
            figure.set_layout_engine("compressed", **PADDING)
        return axes

    def frame(self, axes: Axes) -> None:
        axes.set(xlim=self.limits[0], ylim=self.limits[1])

    def moments(self, parameters: Parameters, responsibilities: Array) -> tuple[Array, Array]:
        """Each component's centre and covariance here: the model's own, or else its rows'."""
        if is_elliptical(parameters):
            spread = parameters["covariances"]
            product = spread @ self.basis if spread.ndim == 3 else spread[..., None] * self.basis
            return parameters["means"] @ self.basis - self.origin, self.basis.T @ product
        shares = responsibilities.T * row_weights(self.sample)
        shares /= shares.sum(axis=1, keepdims=True).clip(1e-300)
        centres = shares @ self.points
        offsets = self.points - centres[:, None]
        return centres, (offsets * shares[..., None]).transpose(0, 2, 1) @ offsets
