"""The look that all figures share, set on each figure and never through rcParams."""

from __future__ import annotations

import warnings
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mixpipe.core.types import Array
from mixpipe.viz.fonts import draw_with_fonts, foreign

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.text import Text

INK, MUTED, FAINT = "#222222", "#666666", "#e2e2e2"
# Petroff's ten colours, chosen to stay apart under each kind of colour blindness.
PALETTE = "3f90da ffa90e bd1f01 832db6 94a4a2 a96b59 e76300 b9ac70 717581 92dadd"
DASHES = ("solid", "dashed", "dotted", "dashdot")
PADDING: dict[str, Any] = {"w_pad": 0.12, "h_pad": 0.12}
_RGB = np.frombuffer(bytes.fromhex(PALETTE), np.uint8).reshape(-1, 3) / 255
N_COLOURS = len(_RGB)


def colours(n_components: int) -> Array:
    """K x 3. No larger set is safe, so they repeat after ten; dashes and numbers tell apart."""
    return _RGB[np.arange(n_components) % N_COLOURS]


def dashes(n_components: int) -> list[Any]:
    """A line style for each component, which changes each time the colours repeat."""
    return [DASHES[component // N_COLOURS % len(DASHES)] for component in range(n_components)]


def literal(text: object, limit: int = 40) -> str:
    """A user's text, shortened to fit, in a form that matplotlib does not read as a formula."""
    text = " ".join(str(text).split())
    text = text if len(text) <= limit else text[: limit - 1] + "…"
    for character in foreign(text):
        # Text may be measured before it has its fonts, and no font at all may have the character.
        warnings.filterwarnings("ignore", f"Glyph {ord(character)} ", UserWarning)
    return text.replace("$", r"\$")


def new_figure(
    title: str = "", x_label: str = "", y_label: str = "", size: tuple[float, float] = (7, 4.4)
) -> tuple[Figure, Axes]:
    """A figure with one pair of axes; `size` is in inches."""
    figure = blank_figure(size)
    axes = label(figure.add_subplot(), x_label, y_label)
    set_title(axes, title)
    return figure, axes


def blank_figure(size: tuple[float, float]) -> Figure:
    from matplotlib.figure import Figure

    figure = Figure(size, dpi=130, facecolor="white")
    figure.set_layout_engine("constrained", **PADDING)
    # Only when it is drawn does a figure have all its text.
    figure.draw = partial(draw_with_fonts, figure)  # type: ignore[method-assign]
    return figure


def label(axes: Axes, x_label: str = "", y_label: str = "") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.locator_params(nbins=8, steps=[1, 2, 5, 10])
    axes.set_xlabel(x_label, size=11)
    axes.set_ylabel(y_label, size=11)
    return axes


def set_title(axes: Axes, title: str) -> None:
    """The title, with room beneath for a caption. A given `y` spares matplotlib a search."""
    axes.set_title(title, loc="left", y=1, pad=22, size=13, color=INK)


def caption(axes: Axes, text: str = "", changing: bool = False) -> Text:
    """A quiet line between the title and the axes."""
    from matplotlib.text import Text
    from matplotlib.transforms import ScaledTranslation

    from mixpipe.viz.readout import Readout

    above = axes.transAxes + ScaledTranslation(0, 0.1, axes.figure.dpi_scale_trans)
    kind = Readout if changing else Text
    line = kind(0, 1, text, transform=above, size=10, color=MUTED, clip_on=False)
    axes.add_artist(line)
    return line


def iteration_axis(axes: Axes, iterations: Array) -> None:
    axes.set_xlabel("iteration")
    axes.locator_params(axis="x", integer=True)
    axes.set_xlim(iterations[0], max(iterations[-1], iterations[0] + 1))
