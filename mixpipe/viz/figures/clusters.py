"""The rows in a plane, coloured by responsibility."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.columns import numeric_indices
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.scene import Scene
from mixpipe.viz.surface import Surface, continuous_part

if TYPE_CHECKING:
    from matplotlib.artist import Artist


@register("visualisation", "clusters")
@dataclass
class Clusters(Visualisation):
    """The rows coloured by responsibility, with each component's ellipse."""

    contours: bool = True
    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return len(numeric_indices(trace)) > 1

    def draw(self, trace: Trace) -> Outputs:
        from mixpipe.viz.artists import Contours, Dots, Ellipses, dot_size

        course, scene, rows = Course(trace), Scene(trace), trace.rows_as_fitted()
        plane, part = scene.plane(), continuous_part(trace, 2)
        axes = plane.new_axes(scene.title, 6.2 if course.key.is_plain else 7.4)
        if not course.key.is_plain:
            course.key.legend(axes.figure.figure, filled=True)
        dots = Dots(axes, plane.points, dot_size(len(rows)))
        ellipses = Ellipses(axes, course.n_components)
        moving: list[Artist] = [dots, *ellipses.artists]
        surface = None
        if self.contours and part and part.indices.tolist() == scene.indices:
            surface = Surface(trace, 2, 80)
            levels = surface.final.max() * np.array([0.01, 0.05, 0.2, 0.45, 0.75])
            style = {"facecolors": "none", "edgecolors": "#b0b0b0", "linewidths": 0.7}
            contours = Contours(axes, surface.grid, levels, **style)
            moving.append(contours)

        def show(frame: int) -> list[Artist]:
            responsibilities = course.responsibilities(frame, rows)
            parameters = course.parameters(frame)
            dots.blend(responsibilities, course.key.colours)
            moments = scene.moments(plane, parameters, responsibilities)
            ellipses.move(*moments, course.presence(frame))
            if surface:
                contours.follow(surface.at(parameters))
            return moving

        yield from still_and_gif("clusters", course.film(axes, show, self.frames))
