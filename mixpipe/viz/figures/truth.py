"""The density that made the rows, beside the one inferred from them."""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters
from mixpipe.store.trace import Trace
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.plane import Plane
from mixpipe.viz.sampled import is_sampled, mixing_note
from mixpipe.viz.style import INK, blank_figure, colours, label, literal
from mixpipe.viz.surface import Surface, continuous_part


@register("visualisation", "truth")
@dataclass
class Truth(Visualisation):
    """The true and the inferred density under the rows, which are coloured by source."""

    def suits(self, trace: Trace) -> bool:
        sample = trace.sample
        known = {"means", "covariances"} <= (sample.truth or {}).keys()  # As `Data` describes it.
        planar = known and sample.labels is not None and len(sample.columns) == 2
        return planar and trace.posterior is not None and continuous_part(trace, 2) is not None

    def draw(self, trace: Trace) -> Outputs:
        from mixpipe.viz.artists import Shades, dot_size

        sample = trace.sample
        assert sample.truth is not None and sample.labels is not None
        surface = Surface(trace, 2, 120, scaled=False)
        plane = Plane.of(surface.sample)
        inferred = "At the posterior mean" if is_sampled(trace) else "The fitted density"
        densities = {
            "The true density": true_density(sample.truth, surface.grid),
            inferred + mixing_note(trace): surface.final,
        }
        peak = max(values.max() for values in densities.values())
        figure, sources = blank_figure((10.5, 5.2)), np.unique(sample.labels)
        for axes, (title, values) in zip(figure.subplots(1, 2), densities.items(), strict=True):
            label(axes, *plane.names).set_title(title, loc="left", size=13, color=INK)
            shades = Shades(axes, surface.grid, peak)
            shades.follow(values)
            for source, colour in zip(sources, colours(len(sources)), strict=True):
                points, size = plane.points[sample.labels == source], dot_size(sample.n_rows)
                name = f"source {literal(source)}"
                axes.plot(*points.T, "o", color=colour, ms=0.8 * size, mew=0, label=name)
            plane.frame(axes)
        shades.add_key()
        figure.legend(handles=axes.lines, loc="outside lower center", ncols=6, frameon=False)
        yield "truth", figure


def true_density(truth: Parameters, grid: list[Array]) -> Array:
    """Not by the fitted family, which may be unable to hold the true covariances."""
    offsets = np.stack(np.meshgrid(*grid), axis=-1) - truth["means"][:, None, None]
    covariances = truth["covariances"]
    distances = (offsets @ np.linalg.inv(covariances)[:, None] * offsets).sum(axis=-1)
    peaks = truth["weights"] / (2 * np.pi * np.sqrt(np.linalg.det(covariances)))
    return np.tensordot(peaks, np.exp(-distances / 2), 1)
