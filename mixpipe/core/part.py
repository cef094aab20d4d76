"""A component is a product over groups of columns, each of one family: its parts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from math import sqrt
from typing import Any, Literal

import numpy as np

from mixpipe.core import registry
from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.data import Data, Levels
from mixpipe.core.errors import MixpipeError, RowError
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.family import Family, categories_of, has_levels
from mixpipe.core.missing import is_ordinary
from mixpipe.core.parameters import (
    Covariance,
    Direction,
    Parameter,
    Role,
    Simplex,
    outer,
    variances_of,
)
from mixpipe.core.sparse import is_sparse
from mixpipe.core.types import Array, Numbers, Parameters

Kind = Literal["real", "count", "binary", "level"]


@dataclass(frozen=True, eq=False)
class Part:
    name: str
    family: Family
    indices: Array
    """Where its columns are among all of them."""
    prefix: str = ""
    """Begins the names of its parameters."""

    def named(self, values: dict[str, Any]) -> dict[str, Any]:
        return {self.prefix + key: value for key, value in values.items()}

    def own(self, values: dict[str, Any]) -> dict[str, Any]:
        if not (prefix := self.prefix):
            return values
        return {key[len(prefix) :]: each for key, each in values.items() if key.startswith(prefix)}

    def cells(self, rows: Array) -> Array:
        if self.is_conditional:  # Its columns are in an order of its own.
            return rows[:, self.indices]
        is_all = rows.shape[1] == len(self.indices) and not self.prefix
        return rows if is_all else rows.take(self.indices, axis=1)

    @property
    def is_conditional(self) -> bool:
        """Whether it models only a response, and so has no distribution over its columns."""
        return isinstance(self.family, ConditionalFamily)

    def of(self, data: Data) -> Data:
        return data if data.columns == self.family.columns else data.select(self.indices)

    @cached_property
    def declared(self) -> dict[str, Parameter]:
        return self.named(self.family.parameters)

    def with_role(self, *roles: Role) -> str | None:
        """The name of the parameter that has one of these roles."""
        return next((name for name, each in self.declared.items() if each.role in roles), None)

    @property
    def categories(self) -> dict[str, list[Any]]:
        return categories_of(self.family)

    @cached_property
    def kind(self) -> Kind:
        """What its cells are, by its declarations and by what it supports."""
        if self.is_conditional:
            return "real"
        if has_levels(self.family):
            return "level"
        if self.with_role("probability") and not self.whole_rows:
            return "binary"
        trials = np.array([0, 1, 2, 1000, 0.5, 2.5, 1000.5])
        with np.errstate(all="ignore"):
            taken: Any = self.supported(np.tile(trials[:, None], len(self.indices))).all(axis=1)
        if taken[4:].any() or not taken.any():
            return "real"
        return "count" if taken[2:].any() else "binary"

    @cached_property
    def whole_rows(self) -> bool:
        """Whether its cells constrain one another, as a direction's or a multinomial's do."""
        spans_columns = self.is_conditional or any(
            isinstance(each.constraint, Simplex | Direction) and each.axes[-1:] == ("columns",)
            for each in self.declared.values()
        )
        with np.errstate(all="ignore"):
            return spans_columns or self.family.supports(np.ones((2, len(self.indices)))).ndim == 1

    @property
    def supports_any_number(self) -> bool:
        return type(self.family).supports is Family.supports

    def supported(self, cells: Array) -> Array:
        """B x D: which of its own cells the family can model."""
        supported = self.family.supports(cells)
        supported = (
            supported if supported.ndim == 2 else supported[:, None].repeat(cells.shape[1], 1)
        )
        if self.family.takes_missing and not supported.all():
            return supported | np.isnan(cells)
        return supported

    def check(self, cells: Any, first_row: int) -> None:
        if is_sparse(cells):
            assert isinstance(self.family, ExponentialFamily)
            for row in np.flatnonzero(~self.family.supports_sparse(cells))[:1]:
                self.check(cells[[row]].toarray(), first_row + row)
            return
        if (self.supports_any_number and is_ordinary(cells)) or (
            supported := self.supported(cells)
        ).all():
            return
        row, column = np.argwhere(~supported)[0]
        value = f"{cells[row, column]:g}".replace("nan", "NaN")
        fault = f", column {self.family.columns[column]!r} holds {value}"
        is_tied = not self.is_conditional and self.whole_rows
        if is_tied and not (supported[row] & (cells[row] == cells[row])).any():
            fault = " is not valid"
        name = type(self.family).__name__
        raise RowError(
            "Row ",
            first_row + row,
            f"{fault}, but the {name} family takes only {self.family.support}.",
        )

    @property
    def fixes(self) -> dict[str, Numbers]:
        declared = {
            name: each.fixed for name, each in self.declared.items() if each.fixed is not None
        }
        return declared | self.named(self.family.fixed or {})

    @cached_property
    def _centre_and_spread(self) -> tuple[str | None, str | None]:
        centre = self.with_role("mean", "location", "latent mean")
        return centre, self.with_role("variance", "scale", "latent variance")

    def units(self, variables: Parameters) -> Parameters:
        """What counts as a large change in a centre and a spread: the spread itself."""
        centre, spread = self._centre_and_spread
        if spread not in variables or centre not in variables:
            return {}
        declared = self.declared[spread]
        if declared.role == "scale" and not isinstance(declared.constraint, Covariance):
            return dict.fromkeys((centre, spread), variables[spread])
        if (loadings := self.with_role("loadings")) in variables:
            scales = np.sqrt(variables[spread] + (variables[loadings] ** 2).sum(axis=2))
            return {centre: scales, spread: scales**2, loadings: scales[:, :, None]}
        scales = np.sqrt(variances_of(variables[spread]))
        return {centre: scales, spread: outer(scales, variables[spread].ndim == 2)}

    def uniform(self, pooled: Parameters, rng: np.random.Generator) -> Parameters:
        """The textbook's start: components fitted to all the rows, then set apart at random."""
        if self.kind == "binary" and (name := self.with_role("probability")):
            return {name: rng.uniform(0.25, 0.75, pooled[name].shape)}
        for name, scales in self.units(pooled).items():
            return {name: pooled[name] + scales * rng.uniform(-1, 1, scales.shape)}
        raise MixpipeError(f"The {type(self.family).__name__} family has no init=uniform.")


class Product(ABC):
    """Stands where a family would, and says which family takes which columns."""

    fixed: dict[str, Numbers] | None
    columns: tuple[str, ...]
    facts: Any
    levels: Levels

    @abstractmethod
    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        """As a family's."""

    @property
    @abstractmethod
    def parts(self) -> list[Part]:
        """Of a bound product."""

    @abstractmethod
    def of(self, families: dict[str, Family], columns: tuple[str, ...]) -> "Product":
        """The product of these bound families, by the names of their parts."""


def parts_of(family: Family | Product) -> list[Part]:
    if isinstance(family, Product):
        return family.parts
    name = registry.name_of("family", family) or type(family).__name__
    return [Part(name, family, np.arange(len(family.columns)))]


def root_mean_square(values: Array) -> float:
    return sqrt(np.vdot(values, values) / values.size) or 1.0
