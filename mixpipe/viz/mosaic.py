"""Many small pictures as one image, which draws far faster than a pair of axes for each."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.inference.profiles import declarations
from mixpipe.store.trace import Trace
from mixpipe.viz.style import INK, new_figure


def picture_parameter(trace: Trace) -> str | None:
    """The parameter that holds one number per pixel, where the rows are pictures."""
    model, part = trace.model, trace.model.family.parts[0]
    if not trace.sample.image_shape or len(part.indices) < len(trace.sample.columns):
        return None
    declared = declarations(part, model.family, model.parameters)
    names = [name for name, each in declared.items() if each.axes == ("columns",)]
    centre = part.with_role("probability", "mean", "location")
    return centre if centre in names else next(iter(names), None)


def grey_levels(rows: Array) -> tuple[float, float]:
    """The values to draw as white and as black."""
    low, high = float(np.nanmin(rows)), float(np.nanmax(rows))
    return low, high if high > low else low + 1


class Mosaic:
    """A grid of tiles, filled line by line. `headroom` is a share of a tile kept above each."""

    def __init__(
        self,
        title: str,
        grid: tuple[int, int],
        shape: tuple[int, int],
        levels: tuple[float, float],
        headroom: float = 0.1,
        margin: float = 0.3,
    ) -> None:
        from matplotlib.collections import PolyCollection

        self._grid, self._shape = grid, shape
        spacing = [max(1, round(headroom * shape[0])), max(1, round(0.1 * shape[1]))]
        self._pitch = np.add(shape, spacing)
        self._gap = spacing[0]
        height, width = self._pitch * grid
        inches = min(1.4 / self._pitch.max(), 8.5 / width, 14 / height)
        size = max(5.5, width * inches + margin), height * inches + 0.9
        self.figure, self.axes = new_figure(title, size=size)
        self.axes.set_axis_off()
        self.font_size = min(10, 72 * inches * self._pitch[1] / 7)
        self.image = self.axes.imshow(
            np.full((height, width), np.nan),
            cmap="gray_r",
            vmin=levels[0],
            vmax=levels[1],
            extent=(0, width, height, 0),
            interpolation="nearest",
            interpolation_stage="data",
        )
        self.axes.set_anchor("NW")
        self.borders = PolyCollection([], facecolors="none", edgecolors="#bbbbbb", linewidths=0.6)
        self.borders.set(clip_on=False, in_layout=False)
        self.axes.add_collection(self.borders, autolim=False)

    def corner(self, index: int) -> tuple[int, int]:
        """The x and y of a tile's top left."""
        line, column = divmod(index, self._grid[1])
        return column * self._pitch[1], line * self._pitch[0] + self._gap

    def fill(self, tiles: Array) -> None:
        """Show these flattened pictures; one of NaN leaves its tile empty."""
        height, width = self._shape
        outline = np.array([(0, 0), (width, 0), (width, height), (0, height)])
        canvas, borders = np.full(self.image.get_size(), np.nan, np.float32), []
        for index in np.flatnonzero(~np.isnan(tiles).all(axis=1)).tolist():
            x, y = self.corner(index)
            canvas[y : y + height, x : x + width] = tiles[index].reshape(height, width)
            borders.append(np.add(outline, (x, y)))
        self.image.set_data(canvas)
        self.borders.set_verts(borders)

    def write_above(self, index: int, text: str) -> None:
        x, y = self.corner(index)
        self.axes.text(x, y - self._shape[0] / 20, text, size=self.font_size, color=INK)

    def write_beside(self, line: int, text: str) -> None:
        x, y = self.corner(line * self._grid[1])
        x_at, y_at = x - self._shape[1] / 6, y + self._shape[0] / 2
        self.axes.text(x_at, y_at, text, size=10, color=INK, ha="right", va="center")
