"""How one component's pixels settle."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.registry import register
from mixpipe.core.types import Whole
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.mosaic import picture_parameter
from mixpipe.viz.sampled import has_course
from mixpipe.viz.style import MUTED, caption, iteration_axis, literal, new_figure


@register("visualisation", "pixels")
@dataclass
class Pixels(Visualisation):
    """One component's value for every pixel, at each iteration."""

    component: Whole = 0

    def suits(self, trace: Trace) -> bool:
        return picture_parameter(trace) is not None and has_course(trace)

    def draw(self, trace: Trace) -> Outputs:
        from matplotlib.collections import LineCollection

        course, name = Course(trace), picture_parameter(trace)
        assert name is not None and trace.sample.image_shape is not None
        if self.component >= course.n_components:
            raise MixpipeError(
                f"There is no component {self.component}; the last is {course.n_components - 1}."
            )
        series = course.series(name, self.component)
        present = np.flatnonzero(~np.isnan(series[:, 0]))
        frames = np.union1d(np.intersect1d(course.frames(100), present), present[-1:])
        iterations, series = trace.iterations[frames], series[frames]
        title = (
            f"The {series.shape[1]:,} {literal(name)} of component {course.names[self.component]}"
        )
        figure, axes = new_figure(title, y_label=literal(name), size=(8, 4.4))
        caption(axes, "a line for each pixel, in its colour on the right")
        paths = np.stack(np.broadcast_arrays(iterations, series.T), axis=-1)
        lines = LineCollection(list(paths), array=series[-1], cmap="viridis", alpha=0.6)
        lines.set_linewidth(0.6 if len(paths) > 200 else 1.4)
        axes.add_collection(lines)
        axes.autoscale_view()
        iteration_axis(axes, iterations)
        grid = figure.add_gridspec(1, 2, width_ratios=(4, 1))
        axes.set_subplotspec(grid[0])
        key = figure.add_subplot(grid[1], xticks=[], yticks=[])
        key.imshow(series[-1].reshape(trace.sample.image_shape), "viridis", interpolation="nearest")
        key.set_xlabel(f"iteration {iterations[-1]:,}", color=MUTED)
        yield "pixels", figure
