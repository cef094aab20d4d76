"""A column's histogram, with a mixture's curves over it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array
from mixpipe.viz.key import Key
from mixpipe.viz.plane import limits_of
from mixpipe.viz.style import FAINT, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


def whole_edges(column: Array, bins: int) -> Array:
    """The edges of about `bins` bars at most, each over the same number of whole numbers."""
    low, high = limits_of(column, 0)[0]
    low, high = np.ceil(low), np.floor(high)
    if high - low >= bins:  # A long tail would squeeze nearly all the rows into one bar.
        high = max(low + bins - 1, np.ceil(np.nanquantile(column, 0.995)))
    width = np.ceil((high - low + 1) / bins)
    return np.arange(low - 0.5, high + width, width)


def observed_density(column: Data, edges: Array) -> Array:
    """The weighted histogram of the cells that are not missing, as a density."""
    values = column.dense()[:, 0].astype(float)
    seen = ~np.isnan(values)
    weights = column.row_weights()[seen]
    return (
        np.histogram(values[seen], edges, weights=weights)[0]
        / (weights.sum() or 1)
        / np.diff(edges)
    )


def overlay(
    axes: Axes, key: Key, edges: Array, column: Data, grid: Array, terms: Array, discrete: bool
) -> list[Line2D]:
    """The column's bars under curves: the sum of the `terms` first, then each of them."""
    heights, curves = observed_density(column, edges), np.vstack([terms.sum(axis=0), terms])
    axes.stairs(heights, edges, fill=True, color=FAINT)
    marker = "o" if discrete and len(grid) <= 60 else ""
    lines = axes.plot(grid, curves.T, lw=2, marker=marker, ms=4)
    lines[0].set(color=INK, linewidth=3)
    for line, colour, dash in zip(lines[1:], key.colours, key.dashes, strict=True):
        line.set(color=colour, linestyle=dash)
    # A spike must not flatten the histogram.
    peak = np.clip(curves.max(), heights.max(), 2 * heights.max())
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1.15 * peak or 1))
    axes.locator_params(axis="x", integer=discrete)
    return lines
