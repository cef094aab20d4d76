"""One column's histogram under the fitted components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.plane import density_region, is_discrete, row_weights
from mixpipe.viz.style import FAINT, INK, colours, component_legend, dashes, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.artist import Artist

    from mixpipe.store.trace import Trace


@register("visualisation", "histogram")
@dataclass
class Histogram(Visualisation):
    """The histogram of one column, with the components and their sum."""

    bins: Count = 50
    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return len(trace.sample.columns) == 1 and (
            is_discrete(trace) or density_region(trace) is not None
        )

    def draw(self, trace: Trace) -> Outputs:
        course, sample, discrete = Course(trace), trace.sample, is_discrete(trace)
        values = sample.dense()[:, 0].astype(float)
        edges, grid = self._edges_and_grid(trace, values, discrete)
        counts = np.histogram(values, edges, weights=row_weights(sample))[0]
        heights = counts / sample.total_weight / np.diff(edges)

        def curves(frame: int) -> Array:
            total = np.exp(trace.model_at(frame).log_density(grid[:, None]))
            return np.vstack([total, total * course.responsibilities(frame, grid[:, None]).T])

        y_label = "probability" if discrete else "density"
        figure, axes = new_figure("The data and the mixture", literal(sample.columns[0]), y_label)
        axes.stairs(heights, edges, fill=True, color=FAINT)
        count, marker = course.n_components, "o" if discrete and len(grid) <= 60 else ""
        lines = axes.plot(grid, curves(course.last).T, lw=2, marker=marker, ms=4)
        lines[0].set(color=INK, linewidth=3)
        for line, colour, dash in zip(lines[1:], colours(count), dashes(count), strict=True):
            line.set(color=colour, linestyle=dash)
        # A spike must not flatten the histogram.
        peak = np.clip(curves(course.last).max(), heights.max(), 2 * heights.max())
        axes.set(xlim=edges[[0, -1]], ylim=(0, 1.15 * peak or 1))
        axes.locator_params(axis="x", integer=discrete)
        component_legend(figure, course.names, first={"mixture": lines[0]})

        def show(frame: int) -> list[Artist]:
            for line, curve in zip(lines, curves(frame), strict=True):
                line.set_ydata(curve)
            return [*lines]

        yield from still_and_gif("histogram", course.film(axes, show, self.frames))

    def _edges_and_grid(self, trace: Trace, values: Array, discrete: bool) -> tuple[Array, Array]:
        if discrete:
            width = np.ceil((np.ptp(values) + 1) / self.bins)
            # Values that occur are sure to be in the family's support.
            return np.arange(values.min() - 0.5, values.max() + width, width), np.unique(values)
        region = density_region(trace)
        assert region is not None
        low, high = region[0]
        n_bins = min(self.bins, int(2 * len(values) ** 0.5) + 1)
        return np.linspace(low, high, n_bins + 1), np.linspace(low, high, 400)
