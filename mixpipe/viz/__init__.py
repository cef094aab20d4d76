"""Figures drawn from a trace. matplotlib and Pillow are imported only when one is drawn."""

from mixpipe.viz import figures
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
    "colours",
    "draw",
    "draw_sweep",
    "figures",
    "literal",
    "new_figure",
    "render",
]
