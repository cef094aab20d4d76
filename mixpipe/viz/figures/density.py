"""The mixture's density over two columns, as a picture and as a table."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta

from mixpipe.core.registry import register
from mixpipe.core.types import Count
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course, still_and_gif
from mixpipe.viz.plane import Plane
from mixpipe.viz.surface import Surface, continuous_part

if TYPE_CHECKING:
    from matplotlib.artist import Artist


@register("visualisation", "density")
@dataclass
class Density(Visualisation):
    """The density in grey under the rows, and its values as `density.tsv`."""

    resolution: Annotated[int, Meta(ge=2, le=2000)] = 120
    frames: Count = 40

    def suits(self, trace: Trace) -> bool:
        return continuous_part(trace, 2) is not None

    def draw(self, trace: Trace) -> Outputs:
        from mixpipe.viz.artists import Shades, dot_size

        course, surface = Course(trace), Surface(trace, 2, self.resolution)
        plane = Plane.of(surface.sample, surface.scales)
        yield "density", Surface(trace, 2, self.resolution, scaled=False).final[::-1]

        axes = plane.new_axes("The mixture's density", width=6.8)
        shades = Shades(axes, surface.grid, surface.final.max() or 1.0)
        shades.add_key()
        size = 0.8 * dot_size(len(plane.points))
        points = axes.plot(*plane.points.T, "o", color="#e76300", markersize=size, mew=0)

        def show(frame: int) -> list[Artist]:
            shades.follow(surface.at(course.parameters(frame)))
            return [shades, *points]

        yield from still_and_gif("density", course.film(axes, show, self.frames))
