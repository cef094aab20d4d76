"""A caption that changes in every frame. This module imports matplotlib."""

from functools import cache
from typing import Any

import numpy as np
from matplotlib.colors import to_rgba
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D


class Readout(Text):
    """One line of changing text, left-aligned, set from cached outlines, which is far quicker."""

    def draw(self, renderer: Any) -> None:
        outlines, x = [], 0.0
        for character in self.get_text():
            outline, advance = _glyph(character)
            outlines.append(Path(np.add(outline.vertices, (x, 0)), outline.codes))
            x += advance
        origin = self.get_transform().transform(self.get_position()).round()
        placing = (
            Affine2D().scale(renderer.points_to_pixels(self.get_fontsize())).translate(*origin)
        )
        context = renderer.new_gc()
        context.set_linewidth(0)
        renderer.draw_path(
            context, Path.make_compound_path(*outlines), placing, to_rgba(self.get_color())
        )
        context.restore()


@cache
def _glyph(character: str) -> tuple[Path, float]:
    """A character's outline at size 1, and its width: how far it pushes a bar that follows."""
    bar: Any = TextPath((0, 0), "|", size=1)
    pair: Any = TextPath((0, 0), character + "|", size=1)
    start = len(pair.vertices) - len(bar.vertices)
    outline = Path(pair.vertices[:start], pair.codes[:start])
    return outline, pair.vertices[start, 0] - bar.vertices[0, 0]
