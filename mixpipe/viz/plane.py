"""A two-dimensional view of the rows, and of each component's rows within it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array
from mixpipe.viz.scales import Scale
from mixpipe.viz.style import PADDING, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def limits_of(points: Array, margin: float = 0.08) -> Array:
    """D x 2: the range of each column, with a margin."""
    low, high = (np.nan_to_num(end.reduce(points).astype(float)) for end in (np.fmin, np.fmax))
    room = np.where(high > low, margin * (high - low), np.maximum(0.5, 1e-3 * abs(high)))
    return np.column_stack([low - room, high + room])


@dataclass
class Plane:
    """The rows times a D x 2 basis, less an origin. A row that lacks a cell in it is NaN."""

    sample: Data
    basis: Array
    origin: Array
    names: list[str]
    extent: Array | None = None
    scales: Sequence[Scale] = ()
    """Those of the two axes, if each is a column."""

    def __post_init__(self) -> None:
        rows = self.sample.dense()
        missing = np.isnan(rows)
        self.shown = ~(missing @ self.basis.any(axis=1))
        self.points = np.where(missing, 0, rows) @ self.basis - self.origin
        self.points[~self.shown] = np.nan
        self.limits = limits_of(self.points) if self.extent is None else self.extent

    @classmethod
    def of_columns(cls, sample: Data, x: int, y: int, scales: Sequence[Scale] = ()) -> Plane:
        """The sample is as its columns' `scales` draw it."""
        basis = np.zeros((len(sample.columns), 2))
        basis[[x, y], [0, 1]] = 1
        extent = None if sample.extent is None else np.asarray(sample.extent, float)[[x, y]]
        own = {column: scales[column] if scales else Scale() for column in (x, y)}
        names = [own[column].label(literal(sample.columns[column])) for column in (x, y)]
        return cls(sample, basis, np.zeros(2), names, extent, [own[x], own[y]])

    @classmethod
    def of(cls, sample: Data, scales: Sequence[Scale] = ()) -> Plane:
        """Two columns as they are; more by their first two principal components."""
        if len(sample.columns) == 2:
            return cls.of_columns(sample, 0, 1, scales)
        sample = replace(sample, rows=sample.filled())
        weights = sample.row_weights() / sample.row_weights().mean()
        rows = np.subtract(sample.rows, sample.rows[0], dtype=float)  # Constants vanish exactly.
        offset = weights @ rows / len(rows)
        centre = sample.rows[0] + offset
        rows -= offset
        rows *= np.sqrt(weights)[:, None]
        squares = np.einsum("nd,nd->d", rows, rows)
        # Pixels share a unit; a table's columns seldom do.
        scale = np.ones(len(centre)) if sample.image_shape else np.sqrt(squares / len(rows))
        scale[scale == 0] = 1
        rows /= scale
        # Subspace iteration: a full decomposition of wide data would take seconds.
        span = np.random.default_rng(0).normal(size=(len(centre), 8))
        for _ in range(5):
            span = np.linalg.qr(((rows @ span).T @ rows).T)[0]
        within = rows @ span
        variances, directions = np.linalg.eigh(within.T @ within)
        basis = span @ directions[:, :-3:-1] / scale[:, None]
        explained = variances[:-3:-1].clip(0) / ((squares / scale**2).sum() or 1)
        names = [
            f"principal component {rank + 1} ({share:.0%} of variance)"
            for rank, share in enumerate(explained)
        ]
        if n_skewed := sum(bool(each.name) for each in scales):
            names[0] += f"\n({n_skewed} of {len(scales)} columns on log or root scales)"
        return cls(sample, basis, centre @ basis, names)

    def new_axes(self, title: str, width: float = 6.2) -> Axes:
        figure, axes = new_figure(title, self.names[0], self.names[1], (width, 5.8))
        if absent := np.count_nonzero(~self.shown):
            is_coded = any(each.outliers and len(each.outliers.indices) for each in self.scales)
            cause = "a missing cell, a code or a stray" if is_coded else "a missing cell"
            note = f"not shown, for {cause}: {absent:,} of {self.sample.n_rows:,} rows"
            axes.set_xlabel(f"{self.names[0]}\n({note})")
        self.frame(axes)
        spans = np.ptp(self.limits, axis=1)
        # Probably one unit, so circles should be round.
        if spans.max() < 1.6 * spans.min() and not any(each.name for each in self.scales):
            axes.set_aspect("equal")
            figure.set_layout_engine("compressed", **PADDING)
        return axes

    def frame(self, axes: Axes, n_ticks: int = 7) -> None:
        for scale, axis, own in zip(
            self.scales, (axes.xaxis, axes.yaxis), self.points.T, strict=False
        ):
            scale.mark(axis, own, n_ticks)
        axes.set(xlim=self.limits[0], ylim=self.limits[1])

    def moments(self, responsibilities: Array) -> tuple[Array, Array]:
        """The centre and covariance here of each component's rows."""
        weights = responsibilities.T * self.sample.row_weights() * self.shown
        points = np.nan_to_num(self.points)
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-300)
        centres = weights @ points
        offsets = points - centres[:, None]
        return centres, (offsets * weights[..., None]).transpose(0, 2, 1) @ offsets
