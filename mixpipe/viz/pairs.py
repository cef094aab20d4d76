"""Each pair of a few columns."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.errors import MixpipeError, unknown
from mixpipe.core.registry import register
from mixpipe.core.types import Array
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.plane import Plane
from mixpipe.viz.style import blank_figure, label

if TYPE_CHECKING:
    from mixpipe.store.trace import Trace


N_CHOSEN = 4


@register("visualisation", "pairs")
@dataclass
class Pairs(Visualisation):
    """Pairs of columns, with the rows coloured by responsibility."""

    columns: list[str] | None = None
    """By default, the four in which the components differ most."""

    def suits(self, trace: Trace) -> bool:
        sample = trace.sample
        if len(sample.columns) < 3 or sample.image_shape:
            return False
        return len(np.unique(sample.dense())) > 2  # Binary rows would fall on four corners.

    def draw(self, trace: Trace) -> Outputs:
        from mixpipe.viz.artists import Dots, Ellipses, dot_size

        sample, parameters = trace.sample, trace.model.parameters
        responsibilities = trace.model.responsibilities(sample.dense())
        chosen = self._choose(trace, responsibilities)
        opacity = np.ones(trace.model.n_components)
        side = len(chosen) - 1
        inches = max(5.5, 2.4 * side + 0.6)
        figure = blank_figure((inches, inches))
        figure.suptitle("Responsibilities and two-sigma ellipses, by pair of columns", size=13)
        grid = figure.add_gridspec(side, side)
        for column, line in combinations_with_replacement(range(side), 2):
            plane = Plane.of_columns(sample, chosen[column], chosen[line + 1])
            axes = label(figure.add_subplot(grid[line, column]), *plane.names)
            axes.locator_params(nbins=4)
            plane.frame(axes)
            axes.label_outer()
            Dots(axes, plane.points, 0.7 * dot_size(sample.n_rows)).blend(responsibilities)
            ellipses = Ellipses(axes, trace.model.n_components, size=7)
            ellipses.place(*plane.moments(parameters, responsibilities), opacity)
        yield "pairs", figure

    def _choose(self, trace: Trace, responsibilities: Array) -> list[int]:
        names = trace.sample.columns
        if self.columns is not None:
            for name in set(self.columns) - set(names):
                raise unknown("column", name, names)
            if len(self.columns) < 2:
                raise MixpipeError("It needs at least two columns.")
            return [names.index(name) for name in self.columns]
        rows = trace.sample.dense().astype(float)
        rows -= rows.mean(axis=0)
        sizes = responsibilities.sum(axis=0).clip(1e-300)
        between = ((rows.T @ responsibilities) ** 2 / sizes).sum(axis=1)
        explained = between / (rows**2).sum(axis=0).clip(1e-300)
        return sorted(np.argsort(-explained)[:N_CHOSEN].tolist())
