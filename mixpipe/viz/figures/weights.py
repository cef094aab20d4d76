"""The mixing weights at each iteration."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.sampled import has_course
from mixpipe.viz.style import FAINT, caption, iteration_axis, new_figure
from mixpipe.viz.surface import all_weights


@register("visualisation", "weights")
@dataclass
class Weights(Visualisation):
    """Each component's weight at each iteration."""

    def suits(self, trace: Trace) -> bool:
        return has_course(trace)

    def draw(self, trace: Trace) -> Outputs:
        course = Course(trace)
        count, n_kept = course.n_components, trace.model.n_components
        figure, axes = new_figure("The weights during the fit", y_label="weight")
        caption(axes, f"components kept: {n_kept} of {count}")
        weights = np.array(
            [all_weights(course.parameters(each)) for each in range(course.last + 1)]
        )
        for own, colour, dash in zip(weights.T, course.key.colours, course.key.dashes, strict=True):
            axes.plot(trace.iterations, own, color=colour, linestyle=dash, lw=2, clip_on=False)
        iteration_axis(axes, trace.iterations)
        axes.set_ylim(0, 1.08 * weights.max())
        axes.grid(axis="y", color=FAINT)
        course.key.legend(figure)
        yield "weights", figure
