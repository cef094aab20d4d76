"""Cells that tell nothing of a column's scale: point masses that lie apart, and strays.

To the Gaussian they are missing. Each has a kind instead: 0 for an ordinary cell, then one for each
of the column's masses, and last one for strays.
"""

from typing import NamedTuple

import numpy as np

from mixpipe.core.errors import listed
from mixpipe.core.types import Array, Parameters


class Outliers(NamedTuple):
    """Each field has a line for each of the columns that have any."""

    indices: Array
    masses: Array
    fences: Array
    steps: Array
    reaches: Array
    """The scale of the strays' tails."""
    n_columns: int

    @classmethod
    def of(cls, facts: Parameters) -> "Outliers":
        masses, fences = facts["masses"], facts["fences"]
        own = np.flatnonzero(np.isfinite(np.hstack([masses, fences])).any(axis=1))
        return cls(
            own, masses[own], fences[own], facts["step"][own], facts["reach"][own], len(masses)
        )

    @property
    def _n_masses(self) -> Array:
        return np.isfinite(self.masses).sum(axis=1)

    @property
    def _n_fences(self) -> Array:
        return np.isfinite(self.fences).sum(axis=1)

    @property
    def sizes(self) -> Array:
        """How many kinds each has."""
        return 1 + self._n_masses + (self._n_fences > 0)

    def separated(self, rows: Array) -> tuple[Array, Array, Array]:
        """A copy of the rows without such cells, the kinds, and the strays' log-densities."""
        rows = np.array(rows, dtype=float, order="C")
        cells = rows[:, self.indices]
        beyond = np.maximum(self.fences[:, 0] - cells, cells - self.fences[:, 1])
        kinds, is_stray = np.where(beyond > 0, self.sizes - 1, 0 * cells), beyond > 0
        for kind, values in enumerate(self.masses.T, 1):
            found = np.abs(cells - values) < self.steps / 2
            kinds[found], is_stray[found] = kind, False
        # A Lomax tail beyond each fence.
        tails = 2 * np.log1p(np.where(is_stray, beyond, 0) / self.reaches)
        tails += is_stray * np.log(self.reaches * np.maximum(self._n_fences, 1))
        rows[:, self.indices] = np.where(kinds > 0, np.nan, cells)
        return rows, kinds, -tails.sum(axis=1)

    def counts(self, kinds: Array, weights: Array) -> Array:
        """The weight of each kind, with a line for every column."""
        counts = np.zeros((self.n_columns, 2 + self.masses.shape[1]))
        counts[self.indices] = np.tensordot(
            weights, kinds[..., None] == np.arange(counts.shape[1]), 1
        )
        return counts

    def place(self, rows: Array, kinds: Array, rng: np.random.Generator) -> None:
        """Put drawn kinds into drawn rows."""
        for position, index in enumerate(self.indices):
            own, fences = kinds[:, position].astype(int), self.fences[position]
            values = np.r_[np.nan, self.masses[position], np.nan][own]
            if len(strays := np.flatnonzero(own > self._n_masses[position])):
                sides = rng.choice(np.flatnonzero(np.isfinite(fences)), len(strays))
                distances = self.reaches[position] * rng.pareto(1, len(strays)).clip(max=10)
                values[strays] = fences[sides] + (2 * sides - 1) * distances
            rows[own > 0, index] = values[own > 0]

    def notes(self, columns: tuple[str, ...], counts: Array) -> list[str]:
        """A mass at zero is nothing unusual."""
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)
        codes = [
            f"column {columns[index]!r} is {value:g} in {shares[index, kind]:.0%} of rows"
            for index, masses in zip(self.indices, self.masses, strict=True)
            for kind, value in enumerate(masses, 1)
            if value == value and value
        ]
        more = f" (and {len(codes) - 3} more)" if codes[3:] else ""
        notes = [
            f"Far from the column's other values, so taken for a code or a limit: "
            f"{'; '.join(codes[:3])}{more}. Such cells do not enter the means."
        ] * bool(codes)
        if strays := [columns[index] for index in self.indices[self._n_fences > 0]]:
            notes.append(
                f"A few cells of column {listed(strays)} lie far from all the others, and may be "
                "errors. They do not enter the means; the least likely rows include them."
            )
        return notes
