"""One column's histogram under the fitted components."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.store.trace import Trace
from mixpipe.viz.bars import observed_density, overlay
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.style import literal, new_figure
from mixpipe.viz.surface import Surface, continuous_part

if TYPE_CHECKING:
    from matplotlib.artist import Artist


@register("visualisation", "histogram")
@dataclass
class Histogram(Visualisation):
    """The histogram of one column, with the components and their sum."""

    bins: Count = 50
    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return continuous_part(trace, 1) is not None

    def draw(self, trace: Trace) -> Outputs:
        course, surface = Course(trace), Surface(trace, 1, 400)
        sample, (grid,), (scale,) = surface.sample, surface.grid, surface.scales
        names, stretch = (scale.label(literal(sample.columns[0])), "density"), np.ones(len(grid))
        if (apart := scale.apart(cells := surface.cells.dense()[:, 0])).any():
            count = f"{apart.sum():,} of {len(apart):,} rows"
            names = f"{names[0]}\n(not shown, for a zero, a code or a stray: {count})", names[1]
            sample = _without(sample, apart)
        tied = scale.tied(cells)
        if surface.logarithmic:
            cells, stretch, grid = sample.dense(), np.log(10) * grid, np.log10(grid)
            zeros = np.average(cells[:, 0] == 0, weights=sample.row_weights())
            names = names[0] + f" (0 in {zeros:.0%} of rows)" * bool(zeros), "density per decade"
            sample = replace(sample, rows=np.log10(np.maximum(cells, 1e-300, dtype=float)))
        edges = np.linspace(grid[0], grid[-1], min(self.bins, int(2 * sample.n_rows**0.5) + 1) + 1)
        figure, axes = new_figure("The data and the mixture", *names)
        if surface.logarithmic:
            axes.xaxis.set_major_formatter(_power_of_ten)
        final = stretch * surface.terms(course.parameters(course.last))
        lines = overlay(axes, course.key, edges, sample, grid, final, discrete=False)
        if tied.any():  # Their spike would flatten the rest.
            top = 1.8 * observed_density(_without(sample, tied), edges).max()
            axes.set_ylim(top=min(top, axes.get_ylim()[1]))
        scale.mark(axes.xaxis, sample.dense()[:, 0], 8)
        course.key.legend(figure, first={"mixture": lines[0]})

        def show(frame: int) -> list[Artist]:
            terms = stretch * surface.terms(course.parameters(frame))
            for line, curve in zip(lines, [terms.sum(axis=0), *terms], strict=True):
                line.set_ydata(curve)
            return [*lines]

        yield from still_and_gif("histogram", course.film(axes, show, self.frames))


def _without(column: Data, rows: Array) -> Data:
    """These rows lie outside every bar, but still count, as they do for the curves."""
    return replace(column, rows=np.where(rows[:, None], -np.inf, column.dense()))


def _power_of_ten(power: float, _: float) -> str:
    return f"{float(f'{10**power:.3g}'):,g}"
