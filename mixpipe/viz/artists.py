"""Artists that are cheap to change and draw again. This module imports matplotlib."""

from functools import cache
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import ListedColormap, PowerNorm, to_rgb
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.transforms import Affine2D, IdentityTransform

from mixpipe.core.types import Array
from mixpipe.viz.style import INK, colours, dashes

N_SHADES = 12


def dot_size(n_points: int) -> float:
    """A diameter in points that suits the crowd."""
    return float(np.clip(26 * n_points**-0.28, 2.4, 6))


class Dots(Artist):
    """Fixed points whose colours change.

    A scatter plot rasterises each point anew at each frame. This finds each point's pixels once.
    """

    zorder = 2

    def __init__(self, axes: Axes, points: Array, size: float) -> None:
        super().__init__()
        self._points, self._size = points, size
        self._view: tuple[float, ...] = ()
        self._colours = np.zeros((len(points), 3))
        self.set_in_layout(False)
        axes.add_artist(self)

    def blend(self, responsibilities: Array, colours: Array) -> None:
        """Colour each point by mixing its components' colours, as PRML's figure 9.5 does."""
        self._colours = responsibilities @ colours

    def draw(self, renderer: Any) -> None:
        assert self.axes is not None
        box, zoom = self.axes.bbox, renderer.get_image_magnification()
        view = (*box.bounds, *self.axes.viewLim.bounds, zoom)
        if view != self._view:
            self._view = view
            centres = (self.axes.transData.transform(self._points) - box.p0.round()) * zoom
            radius = renderer.points_to_pixels(self._size) * zoom / 2
            self._stamp(centres, radius, int(box.width * zoom), int(box.height * zoom))
        shades = (self._colours * 255).round().astype(np.uint8)
        self._image.reshape(-1, 4)[self._pixels, :3] = shades.take(self._owners, axis=0)
        context = renderer.new_gc()
        renderer.draw_image(context, *box.p0.round(), self._image)
        context.restore()

    def _stamp(self, centres: Array, radius: float, width: int, height: int) -> None:
        """Give each pixel to the point that covers most of it."""
        reach = np.arange(-int(radius) - 1, int(radius) + 2)
        x = np.floor(centres[:, 0, None, None]) + reach
        y = np.floor(centres[:, 1, None, None]) + reach[:, None]
        distance = np.hypot(x + 0.5 - centres[:, :1, None], y + 0.5 - centres[:, 1:, None])
        cover = (radius + 0.5 - distance).clip(0, 1)
        inside = (cover > 0) & (x >= 0) & (x < width) & (y >= 0) & (y < height)
        order = np.argsort(-cover[inside], kind="stable")
        self._pixels, first = np.unique((y * width + x)[inside][order].astype(int), True)
        self._owners = np.nonzero(inside)[0][order[first]]
        self._image = np.zeros((height, width, 4), np.uint8)
        self._image.reshape(-1, 4)[self._pixels, 3] = 235 * cover[inside][order[first]]


class Contours(PathCollection):
    """Contours at fixed levels: lines, or with `facecolors` the regions above them."""

    def __init__(self, axes: Axes, grid: list[Array], levels: Array, **style: Any) -> None:
        super().__init__([], transform=axes.transData, **style)
        self._grid, self._levels = np.meshgrid(*grid), levels
        self.set_in_layout(False)
        axes.add_collection(self, autolim=False)

    def follow(self, values: Array) -> None:
        x, y = self._grid
        tracer = contour_generator(
            x, y, values, line_type="ChunkCombinedCode", fill_type="ChunkCombinedCode"
        )
        filled = len(self.get_facecolor()) > 0
        traced: list[Any] = [
            tracer.filled(level, np.inf) if filled else tracer.lines(level)
            for level in self._levels
        ]
        self.set_paths(
            [
                Path(np.empty((0, 2))) if points is None else Path(points, codes)
                for (points,), (codes,) in traced
            ]
        )


class Shades(Contours):
    """A density in greys, on a square-root scale so that one sharp peak leaves the rest visible."""

    def __init__(self, axes: Axes, grid: list[Array], peak: float) -> None:
        greys = np.linspace(1, 0.25, N_SHADES)[:, None].repeat(3, axis=1)
        levels = peak * (np.arange(1, N_SHADES) / N_SHADES) ** 2
        super().__init__(axes, grid, levels, facecolors=greys[1:], edgecolors="none")
        self._key, self._beside = (
            ScalarMappable(PowerNorm(0.5, 0, peak), ListedColormap(greys)),
            axes,
        )

    def add_key(self) -> None:
        bar = self._beside.inset_axes((1.03, 0, 0.035, 1))
        bar.figure.colorbar(self._key, bar, label="density")


class Ellipses:
    """Each component's two-sigma ellipse and number."""

    def __init__(self, axes: Axes, n_components: int, size: float = 10) -> None:
        size = min(size, max(5, 45 / n_components**0.5))  # A crowd of numbers hides the rows.
        angles = np.linspace(0, 2 * np.pi, 65)
        self._circle = 2 * np.column_stack([np.cos(angles), np.sin(angles)])
        self._colours = colours(n_components)
        self._lines = LineCollection([], linewidths=size / 5, linestyles=dashes(n_components))
        # Outlines in a collection move far more cheaply than text does.
        numbers = [_centred(str(component)) for component in range(n_components)]
        placed: dict[str, Any] = {"offset_transform": axes.transData, "offsets": [(0, 0)]}
        self._discs = PathCollection([Path.circle(radius=0.8)], [size**2], **placed)
        self._numbers = PathCollection(numbers, [size**2], linewidths=0.3, **placed)
        self.artists = [self._lines, self._discs, self._numbers]
        for artist in self.artists:
            if artist is not self._lines:
                artist.set_transform(IdentityTransform())
            artist.set(zorder=3, in_layout=False)
            axes.add_collection(artist, autolim=False)

    def move(self, centres: Array, covariances: Array, opacity: Array) -> None:
        centres = np.nan_to_num(centres)
        variances, directions = np.linalg.eigh(np.nan_to_num(covariances))
        radii = directions * np.sqrt(variances.clip(0))[:, None]
        self._lines.set_segments(list(centres[:, None] + self._circle @ radii.transpose(0, 2, 1)))
        tint: Any = np.column_stack([0.8 * self._colours, opacity])
        self._lines.set_color(tint)
        white, ink = tint.copy(), tint.copy()
        white[:, :3], ink[:, :3] = 1, to_rgb(INK)
        self._discs.set(offsets=centres, edgecolor=tint, facecolor=white)
        self._numbers.set(offsets=centres, color=ink)


@cache
def _centred(text: str) -> Path:
    outline = TextPath((0, 0), text, size=1 if len(text) < 3 else 0.7)
    middle = (outline.vertices.max(axis=0) + outline.vertices.min(axis=0)) / 2
    return Affine2D().translate(*-middle).transform_path(outline)
