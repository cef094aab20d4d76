"""Known classes against components."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count
from mixpipe.store.trace import Trace
from mixpipe.viz.animation import Animation
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.key import Key
from mixpipe.viz.sampled import has_course
from mixpipe.viz.style import INK, caption, literal, new_figure

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.collections import QuadMesh


MOST_CLASSES = 60


@register("visualisation", "confusion")
@dataclass
class Confusion(Visualisation):
    """The share of each known class that falls in each component."""

    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return trace.confusion is not None and len(trace.confusion[0]) <= MOST_CLASSES

    def draw(self, trace: Trace) -> Outputs:
        assert trace.confusion is not None
        classes, counts = trace.confusion
        proportions = _proportions(counts)
        # Components in the order of their main class, so that a good fit is a diagonal.
        own = proportions[:, : trace.model.n_components]
        order = np.lexsort((-own.max(axis=0), own.argmax(axis=0)))
        order = np.append(
            order, np.arange(len(order), proportions.shape[1])
        )  # Any noise comes last.
        axes, cells = _heatmap(classes, np.array(Key(trace.model).labels)[order])
        cells.set_array(proportions[:, order])
        caption(axes, f"all {trace.n_rows:,} rows")
        if max(proportions.shape) <= 20:
            for (line, column), proportion in np.ndenumerate(proportions[:, order]):
                if proportion >= 0.005:
                    colour = "white" if proportion > 0.55 else INK
                    style = {"ha": "center", "va": "center", "size": 9, "in_layout": False}
                    axes.text(column, line, f"{100 * proportion:.0f}", style, color=colour)
        yield "confusion", axes.figure.figure
        if self.frames > 1 and has_course(trace):
            yield "confusion", self._animate(trace, classes, order)

    def _animate(self, trace: Trace, classes: Array, order: Array) -> Animation:
        """The trace holds earlier counts for no rows but the sample's."""
        course, sample, rows = Course(trace), trace.sample, trace.rows_as_fitted()
        count = trace.model.n_components
        order = np.append(order[:count], np.arange(count, len(course.key.names)))
        axes, cells = _heatmap(classes, np.array(course.key.labels)[order])
        members = (classes[:, None] == sample.labels) * sample.row_weights()

        def show(frame: int) -> list[Artist]:
            assigned = course.responsibilities(frame, rows).argmax(axis=1)
            cells.set_array(_proportions(members @ (assigned[:, None] == order)))
            return [cells]

        return course.film(axes, show, self.frames)


def _proportions(counts: Array) -> Array:
    return counts / counts.sum(axis=1, keepdims=True).clip(1e-300)


def _heatmap(classes: Array, components: Array) -> tuple[Axes, QuadMesh]:
    height, width = len(classes), len(components)
    size = min(2.6 + 0.42 * max(width, 7), 13), min(1.4 + 0.42 * max(height, 6), 11)
    figure, axes = new_figure("Where each class goes", "component", "true class", size)
    cells = axes.pcolormesh(
        np.arange(width + 1) - 0.5,
        np.arange(height + 1) - 0.5,
        np.zeros((height, width)),
        cmap="Blues",
        vmin=0,
        vmax=1,
    )
    slanted: dict[str, Any] = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
    style = slanted if max(map(len, components)) > 5 else {}
    axes.set_xticks(range(width), components, size=min(10, 400 / width), **style)
    axes.set_yticks(range(height), [literal(name, 20) for name in classes])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    bar = axes.inset_axes((1.03, 0, 0.035, 1))
    figure.colorbar(cells, bar, label="share of the class", format="{x:.0%}", ticks=[0, 0.5, 1])
    return axes, cells
