"""Figures drawn from a trace. matplotlib and Pillow are imported only when one is drawn."""

from mixpipe.viz import (
    clusters,
    components,
    confusion,
    counts,
    density,
    exemplars,
    histogram,
    images,
    objective,
    pairs,
    pixels,
    profiles,
    responsibilities,
    selection,
    weights,
)
from mixpipe.viz.animation import Animation
from mixpipe.viz.base import Outputs, Visualisation
from mixpipe.viz.course import Course
from mixpipe.viz.output import draw, render
from mixpipe.viz.style import colours, literal, new_figure
from mixpipe.viz.sweep import draw_sweep

__all__ = [
    "Animation",
    "Course",
    "Outputs",
    "Visualisation",
    "clusters",
    "colours",
    "components",
    "confusion",
    "counts",
    "density",
    "draw",
    "draw_sweep",
    "exemplars",
    "histogram",
    "images",
    "literal",
    "new_figure",
    "objective",
    "pairs",
    "pixels",
    "profiles",
    "render",
    "responsibilities",
    "selection",
    "weights",
]
