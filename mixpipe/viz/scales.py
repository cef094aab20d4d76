"""Each column's axis. A skewed column is drawn on the scale that it was fitted on, with ticks in
its own units. Codes and strays, which would squeeze the other rows into a corner, are left out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.part import Part
from mixpipe.core.types import Array
from mixpipe.families.normal.outliers import Outliers
from mixpipe.families.normal.phrases import scale_name
from mixpipe.families.normal.warp import Warp
from mixpipe.inference.moments import is_latent

if TYPE_CHECKING:
    from matplotlib.axis import Axis


@dataclass(frozen=True)
class Scale:
    """Its methods take one column's cells. With no `warp`, they leave them as they are."""

    warp: Warp | None = None
    outliers: Outliers | None = None

    @property
    def name(self) -> str:
        return scale_name(self.warp.power[0]) if self.warp and self.warp.power[0] != 1 else ""

    @property
    def is_latent(self) -> bool:
        """Whether the rows that it shows lie where the latent Gaussians have them."""
        return not (self.warp and self.outliers) or not (
            (self.warp.widths > 0).any() or (self.outliers.masses == 0).any()
        )

    @property
    def _smooth(self) -> Warp:
        """Without the room that it makes for ties, which would tear gaps in a picture."""
        assert self.warp
        return self.warp._replace(ties=self.warp.ties[:, :0], widths=self.warp.widths[:, :0])

    def forward(self, cells: Array) -> Array:
        return self._smooth.forward(cells[:, None])[0][:, 0] if self.name else cells

    def inverse(self, positions: Array) -> Array:
        return self._smooth.inverse(positions[:, None])[:, 0] if self.name else positions

    def apart(self, cells: Array) -> Array:
        """Which are strays or point masses."""
        if not self.outliers:
            return np.zeros(len(cells), bool)
        return self.outliers.separated(cells[:, None])[1].sum(axis=1) > 0

    def tied(self, cells: Array) -> Array:
        return np.isin(cells, self.warp.ties if self.warp else [])

    def hidden(self, cells: Array) -> Array:
        """Zero is an amount, and so has its place on an axis."""
        return self.apart(cells) & (cells != 0)

    def stretch(self, grid: Array, ties: bool) -> Array:
        """What turns a density at these positions into one along the axis.

        A tie's spike may fall between them, so it is either spread over its neighbours or left out.
        """
        if not self.warp:
            return np.ones(len(grid))
        latent, log_slopes = (each[:, 0] for each in self.warp.forward(self.inverse(grid)[:, None]))
        return np.exp(-log_slopes) * (np.gradient(latent, grid) if ties else 1)

    def label(self, column: str) -> str:
        return f"{column} ({self.name})" if self.name else column

    def mark(self, axis: Axis, positions: Array, count: int) -> None:
        """Ticks at round values, about evenly spaced over the positions."""
        if not (self.name and len(positions := positions[np.isfinite(positions)])):
            return
        middles, gap = np.linspace(positions.min(), positions.max(), count, retstep=True)
        lows, highs = (
            self.inverse((middles + side * gap).clip(middles[0], middles[-1]))
            for side in (-0.3, 0.3)
        )
        values = np.unique([*map(_roundest, lows, highs)])
        axis.set_ticks(self.forward(values), [*map(_short, values)])


def _short(value: float) -> str:
    """Amounts span many powers of ten, and in full their ticks would overlap."""
    for unit, letter in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if unit <= abs(value) < 1e3 * unit and value % (unit / 10) == 0:
            return f"{value / unit:g}{letter}"
    return f"{value:z,.8g}"


def _roundest(low: float, high: float) -> float:
    if low - 1e-9 * (high - low) <= 0 <= high or low == high:
        return 0.0 if low < high else low
    top = np.ceil(np.log10(max(abs(low), abs(high))))
    units = np.outer(10 ** (top - np.arange(18)), [1, 0.5, 0.2]).ravel()
    values = np.ceil(low / units) * units
    return float(values[(values <= high).argmax()])


def scales_of(parts: Sequence[Part], indices: Sequence[int] | Array) -> list[Scale]:
    """For these of the table's columns."""
    found = {}
    for part in filter(is_latent, parts):
        facts = {name: values for name, values in part.family.facts.items() if np.ndim(values)}
        for position, index in enumerate(part.indices.tolist()):
            own = {name: values[[position]] for name, values in facts.items()}
            found[index] = Scale(Warp.of(own), Outliers.of(own))
    return [found.get(index, Scale()) for index in indices]


def without_hidden(rows: Array, scales: Sequence[Scale]) -> Array:
    """With codes and strays as missing cells."""
    if not any(scale.outliers for scale in scales):
        return rows
    hidden = [scale.hidden(cells) for scale, cells in zip(scales, rows.T, strict=True)]
    return np.where(np.transpose(hidden), np.nan, rows)


def drawn(sample: Data, scales: Sequence[Scale]) -> Data:
    """The rows as they lie on the axes."""
    if not any(scale.warp for scale in scales):
        return sample

    def placed(rows: Array) -> Array:
        return np.transpose([each.forward(own) for each, own in zip(scales, rows.T, strict=True)])

    extent = None if sample.extent is None else placed(np.transpose(sample.extent)).T
    return replace(sample, rows=placed(without_hidden(sample.dense(), scales)), extent=extent)
