"""Directions: ln p(x) = offset + concentration * direction . x, over the sphere's surface.

A `marginal` keeps the number of `hidden` coordinates, and its directions are then shorter than 1.
In a `conditional`, what is left of a row has a smaller `radius`.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from mixpipe.core import sparse
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound
from mixpipe.core.features import Features
from mixpipe.core.parameters import Parameter
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Parameters
from mixpipe.families import sphere
from mixpipe.families.whole_rows import Completer, Completion, WholeRows, block_of, rows_in

_LEAST_ANGLE = 1e-3  # In radians: the least root-mean-square angle from a component's direction.
_SLACK = 1e-3  # On a squared length of 1, for rows that were rounded.


@register("family", "von_mises_fisher")
@dataclass
class VonMisesFisher(WholeRows):
    """A direction, such as an embedding. Each row is divided by its length, and may be sparse."""

    support = "rows that are not all 0; one with a missing cell must be part of a row of length 1"

    @property
    def parameters(self) -> dict[str, Parameter]:
        directions = Parameter("real" if self._hidden else "direction")
        return {"directions": directions, "concentrations": Parameter("positive", ())}

    @property
    def _hidden(self) -> int:
        return int(self.facts.get("hidden", 0))

    @property
    def _radius(self) -> float:
        return float(self.facts.get("radius", 1))

    @property
    def _size(self) -> int:
        return len(self.columns) + self._hidden

    def survey(self, data: Data) -> Parameters:
        if len(data.columns) < 2:
            raise MixpipeError("A direction needs at least two columns.")
        return {"hidden": np.array(0), "radius": np.array(1.0)}

    def _measured(self, rows: Any) -> tuple[Any, Array, Array]:
        """The rows with 0 for a missing cell, their squared lengths, and how many they lack."""
        rows = rows.astype(float, copy=False)
        n_missing = sparse.row_sums(sparse.mapped(np.isnan, rows)) + self._hidden
        rows = sparse.zero_filled(rows)
        with np.errstate(over="ignore"):
            return rows, sparse.row_sums(sparse.mapped(np.square, rows)), n_missing

    def supports(self, rows: Any) -> Array:
        _, squares, n_missing = self._measured(rows)
        fits = squares <= (1 + _SLACK) * self._radius**2
        return np.where(n_missing > 0, fits, (squares > 0) & (squares < np.inf))

    def supports_sparse(self, rows: Any) -> Array:
        return self.supports(rows)

    def encode(self, rows: Any) -> Features:
        absent = sparse.missing_flags(rows := rows.astype(float, copy=False))
        rows, squares, n_missing = self._measured(rows)
        if absent is None and self._hidden:
            from scipy.sparse import csr_array

            absent = csr_array(rows.shape)
        lengths = np.where(n_missing > 0, self._radius, np.sqrt(squares))
        log_base = (np.maximum(n_missing, 1) - self._size) * np.log(self._radius)
        return block_of(sparse.scaled(rows, 1 / lengths.clip(1e-300)), absent, log_base)

    def coefficients(self, parameters: Parameters) -> tuple[Array, Array]:
        kappa = parameters["concentrations"]
        offsets = -kappa - sphere.log_partition(self._size, kappa)
        return offsets, kappa[:, None] * parameters["directions"]

    def complete(self, slopes: Array, block: Features, unseen: Array | float = 0) -> Completion:
        """The missing coordinates lie on a smaller sphere, and are von Mises-Fisher there.

        `unseen` is the squared length of the slopes of the hidden coordinates.
        """
        n_missing = sparse.row_sums(block.absent) + self._hidden
        own = np.flatnonzero(n_missing)
        left = 1 - sparse.row_sums(sparse.mapped(np.square, rows_in(block)))[own]
        left, sizes = np.maximum(left, 1e-16), n_missing[own]  # The squared radius.
        kappa = np.sqrt(left * (slopes**2 @ block.absent[own].T + unseen))
        terms, factors = np.zeros((2, len(slopes), len(n_missing)))
        terms[:, own] = kappa + sphere.log_partition(sizes, kappa) + (sizes / 2 - 1) * np.log(left)
        factors[:, own] = left * sphere.length_per_concentration(sizes, kappa)
        return terms, factors, slopes

    def completer(self, parameters: Parameters) -> Completer:
        unseen = (parameters["concentrations"][:, None] * self._padded(parameters)[:, -1:]) ** 2
        return partial(self.complete, unseen=unseen if self._hidden else 0)

    def _padded(self, parameters: Parameters) -> Array:
        """The directions, with what they lack of length 1 in the last hidden coordinate."""
        directions = np.pad(parameters["directions"], [(0, 0), (0, self._hidden)])
        if self._hidden:
            directions[:, -1] = np.sqrt((1 - np.vecdot(directions, directions)).clip(0))
        return directions

    def from_averages(self, averages: Array) -> Parameters:
        if self._hidden:
            raise MixpipeError("The marginal of a direction cannot be fitted to more rows.")
        averages = np.where(averages.any(axis=1, keepdims=True), averages, 1e-100)
        directions = averages / np.linalg.norm(averages, axis=1, keepdims=True)
        lengths = np.vecdot(averages, self.held.get("directions", directions))
        kappa = sphere.concentration(self._size, lengths, (self._size - 1) / _LEAST_ANGLE**2)
        return {"directions": directions, "concentrations": kappa}

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        return parameters["concentrations"] > 0.999 * (self._size - 1) / _LEAST_ANGLE**2

    def means(self, parameters: Parameters) -> Array:
        kappa = parameters["concentrations"][:, None]
        lengths = kappa * sphere.length_per_concentration(self._size, kappa)
        return self._radius * lengths * parameters["directions"]

    def variances(self, parameters: Parameters) -> Array:
        across = sphere.length_per_concentration(self._size, parameters["concentrations"][:, None])
        squares = across + (1 - self._size * across) * parameters["directions"] ** 2
        return (self._radius**2 * squares - self.means(parameters) ** 2).clip(0)

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        rows = sphere.draw(
            self._padded(parameters)[labels], parameters["concentrations"][labels], rng
        )
        return self._radius * rows[:, : len(self.columns)]

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        filled = super().impute(parameters, rows, responsibilities)
        return np.where(np.isnan(rows), self._radius * filled, rows)

    def conditional(
        self, parameters: Parameters, row: Array, kept: Array
    ) -> tuple[Family, Parameters]:
        given = ~np.isnan(row)
        radius, size = (
            np.sqrt(max(self._radius**2 - row[given] @ row[given], 0)),
            self._size - given.sum(),
        )
        if size < 2 or not radius:
            raise MixpipeError("Those coordinates leave the rest of a direction no room to vary.")
        rest = np.delete(self._padded(parameters), np.flatnonzero(given), axis=1)
        lengths = np.linalg.norm(rest, axis=1)
        directions = parameters["directions"][:, kept] / lengths[:, None].clip(1e-300)
        directions[lengths == 0, 0] = 1  # Such a component is uniform, so any will do.
        kappa = parameters["concentrations"] * lengths * radius / self._radius
        facts = {"hidden": np.array(size - len(kept)), "radius": np.array(radius)}
        family = bound(self, tuple(np.take(self.columns, kept).tolist()), facts, {}, fixed=None)
        return family, {"directions": directions, "concentrations": kappa}

    def coordinates(self, sample: Data) -> Array:
        return sparse.principal_coordinates(rows_in(self.encode(sample.rows)))

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        _, squares, n_missing = self._measured(data.sample().rows)
        if n_missing.any() and (np.abs(squares[n_missing == 0] - 1) > _SLACK).any():
            return [
                "Rows with missing cells were taken to be parts of rows of length 1, but the "
                "complete rows have other lengths. Scale the rows, or leave out incomplete ones."
            ]
        return []
