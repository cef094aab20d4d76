"""The mixing weights at each iteration."""

from dataclasses import dataclass

from mixpipe.core.registry import register
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.sampled import has_course
from mixpipe.viz.style import (
    FAINT,
    caption,
    colours,
    component_legend,
    dashes,
    iteration_axis,
    new_figure,
)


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
        for weights, colour, dash in zip(
            course.weights.T, colours(count), dashes(count), strict=True
        ):
            axes.plot(trace.iterations, weights, color=colour, linestyle=dash, lw=2, clip_on=False)
        iteration_axis(axes, trace.iterations)
        axes.set_ylim(0, 1.08 * course.weights.max())
        axes.grid(axis="y", color=FAINT)
        component_legend(figure, course.names)
        yield "weights", figure
