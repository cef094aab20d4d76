"""Each component as a picture."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.mosaic import Mosaic, grey_levels, picture_parameter
from mixpipe.viz.style import literal

if TYPE_CHECKING:
    from matplotlib.artist import Artist


@register("visualisation", "components")
@dataclass
class Components(Visualisation):
    """Each component's expected image, and the mixture's."""

    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return picture_parameter(trace) is not None

    def draw(self, trace: Trace) -> Outputs:
        course, name, shape = Course(trace), picture_parameter(trace), trace.sample.image_shape
        assert name is not None and shape is not None
        names, final = [*course.names, "mean"], trace.model.parameters[name]
        n_lines = max(1, round((len(names) / 1.6) ** 0.5))
        grid = n_lines, -(-len(names) // n_lines)
        is_binary = trace.model.family.parts[0].kind == "binary"
        levels = grey_levels(np.append(final, [0, 1]) if is_binary else final)
        title = f"Each component's {literal(name)}"
        mosaic = Mosaic(title, grid, shape, levels, headroom=0.25, margin=1)
        mosaic.figure.colorbar(mosaic.image, mosaic.axes.inset_axes((1.01, 0, 0.025, 0.94)))
        for index, text in enumerate(names):
            mosaic.write_above(index, text)

        def show(frame: int) -> list[Artist]:
            tiles, weights = course.parameters(frame)[name], course.weights[frame]
            mosaic.fill(np.vstack([tiles, weights @ np.nan_to_num(tiles) / weights.sum()]))
            return [mosaic.image, mosaic.borders]

        yield from still_and_gif("components", course.film(mosaic.axes, show, self.frames))
