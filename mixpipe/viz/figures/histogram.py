"""One column's histogram under the fitted components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.store.trace import Trace
from mixpipe.viz.bars import observed_shares, overlay, whole_edges
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.kinds import measurements
from mixpipe.viz.style import component_legend, literal, new_figure
from mixpipe.viz.surface import density_region, is_discrete

if TYPE_CHECKING:
    from matplotlib.artist import Artist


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
