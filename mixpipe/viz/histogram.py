"""One column's histogram under the fitted components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.kinds import measurements
from mixpipe.viz.plane import density_region, is_discrete, limits_of
from mixpipe.viz.style import FAINT, INK, colours, component_legend, dashes, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D

    from mixpipe.store.trace import Trace


@register("visualisation", "histogram")
@dataclass
class Histogram(Visualisation):
    """The histogram of one column, with the components and their sum."""

    bins: Count = 50
    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        view = measurements(trace, 1)
        return view is not None and (is_discrete(view) or density_region(view) is not None)

    def draw(self, trace: Trace) -> Outputs:
        view = measurements(trace, 1)
        assert view is not None
        course, sample, discrete = Course(view), view.sample, is_discrete(view)
        edges, grid = self._edges_and_grid(view, discrete)

        def curves(frame: int) -> Array:
            total = np.exp(view.model_at(frame).log_density(grid[:, None]))
            return np.vstack([total, total * course.responsibilities(frame, grid[:, None]).T])

        y_label = "probability" if discrete else "density"
        figure, axes = new_figure("The data and the mixture", literal(sample.columns[0]), y_label)
        heights = observed_shares(sample, edges)
        lines = overlay(axes, edges, heights, grid, curves(course.last), discrete)
        component_legend(figure, course.names, first={"mixture": lines[0]})

        def show(frame: int) -> list[Artist]:
            for line, curve in zip(lines, curves(frame), strict=True):
                line.set_ydata(curve)
            return [*lines]

        yield from still_and_gif("histogram", course.film(axes, show, self.frames))

    def _edges_and_grid(self, trace: Trace, discrete: bool) -> tuple[Array, Array]:
        if discrete:  # Values that occur are sure to be in the family's support.
            cells = trace.sample.dense()
            return whole_edges(cells, self.bins), np.unique(cells[cells == cells]).astype(float)
        region = density_region(trace)
        assert region is not None
        low, high = region[0]
        n_bins = min(self.bins, int(2 * trace.sample.n_rows**0.5) + 1)
        return np.linspace(low, high, n_bins + 1), np.linspace(low, high, 400)


def whole_edges(column: Array, bins: int) -> Array:
    """The edges of about `bins` bars at most, each over the same number of whole numbers."""
    low, high = limits_of(column, 0)[0]
    low, high = np.ceil(low), np.floor(high)
    width = np.ceil((high - low + 1) / bins)
    return np.arange(low - 0.5, high + width, width)


def observed_shares(column: Data, edges: Array) -> Array:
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
    axes: Axes, edges: Array, heights: Array, grid: Array, curves: Array, discrete: bool
) -> list[Line2D]:
    """The bars under the curves: the mixture's first, then each component's."""
    axes.stairs(heights, edges, fill=True, color=FAINT)
    count, marker = len(curves) - 1, "o" if discrete and len(grid) <= 60 else ""
    lines = axes.plot(grid, curves.T, lw=2, marker=marker, ms=4)
    lines[0].set(color=INK, linewidth=3)
    for line, colour, dash in zip(lines[1:], colours(count), dashes(count), strict=True):
        line.set(color=colour, linestyle=dash)
    # A spike must not flatten the histogram.
    peak = np.clip(curves.max(), heights.max(), 2 * heights.max())
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1.15 * peak or 1))
    axes.locator_params(axis="x", integer=discrete)
    return lines
