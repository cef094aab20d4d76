"""Each pair of a few columns."""

from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.inference.profiles import most_telling, profiles_of
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.columns import numeric_indices
from mixpipe.viz.key import Key
from mixpipe.viz.plane import Plane
from mixpipe.viz.sampled import settled
from mixpipe.viz.scene import Scene
from mixpipe.viz.style import blank_figure, label

N_CHOSEN = 4


@register("visualisation", "pairs")
@dataclass
class Pairs(Visualisation):
    """Pairs of numeric columns, with the rows coloured by responsibility."""

    columns: list[str] | None = None
    """By default, the four in which the components differ most."""

    def suits(self, trace: Trace) -> bool:
        indices = numeric_indices(trace)
        if len(indices) < 3 or trace.sample.image_shape:
            return False
        cells = trace.sample.dense()[:, indices]
        return len(np.unique(cells[cells == cells])) > 2  # Binary rows would fall on four corners.

    def draw(self, trace: Trace) -> Outputs:
        from mixpipe.viz.artists import Dots, Ellipses, dot_size

        scene, key = Scene(trace), Key(trace.model)
        sample, parameters = scene.sample, trace.model.parameters
        responsibilities = settled(trace).model.responsibilities(trace.rows_as_fitted())
        telling = most_telling(profiles_of(scene.parts, parameters), N_CHOSEN, self.columns)
        chosen = [scene.indices.index(profile.index) for profile in telling]
        if len(chosen) < 2:
            raise MixpipeError("It needs at least two columns.")
        opacity = np.ones(trace.model.n_components)
        side = len(chosen) - 1
        inches = max(5.5, 2.4 * side + 0.6)
        figure = blank_figure((inches + 1.2 * (not key.is_plain), inches))
        figure.suptitle(f"{scene.title}, by pair of columns", size=13)
        grid = figure.add_gridspec(side, side)
        for column, line in combinations_with_replacement(range(side), 2):
            plane = Plane.of_columns(sample, chosen[column], chosen[line + 1], scene.scales)
            axes = label(figure.add_subplot(grid[line, column]), *plane.names)
            axes.locator_params(nbins=4)
            plane.frame(axes, n_ticks=4)
            axes.label_outer()
            Dots(axes, plane.points, 0.7 * dot_size(sample.n_rows)).blend(
                responsibilities, key.colours
            )
            ellipses = Ellipses(axes, trace.model.n_components, size=7)
            ellipses.move(*scene.moments(plane, parameters, responsibilities), opacity)
        if not key.is_plain:
            key.legend(figure, filled=True)
        yield "pairs", figure
