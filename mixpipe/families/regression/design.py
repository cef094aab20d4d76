"""From rows to a formula's design matrix, offsets and responses."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Levels
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.families.regression.formula import MAX_TERMS, Formula, Term, Variable


class Cases(NamedTuple):
    """Rows as a regression sees them. One that lacks a cell is all zeros, and so has no trials."""

    design: Array
    response: Array
    trials: Array
    offset: Array


class _Piece(NamedTuple):
    """A power of a variable, or the flag of one of its levels."""

    name: str
    variable: Variable
    power: int = 1
    level: float | None = None


def factors_in(formula: Formula, levels: Levels) -> list[str]:
    """The predictors that are text, or in `C()`."""
    own = (each for term in formula.terms for each in term if _is_factor(each, levels))
    return list(dict.fromkeys(each.label for each in own))


def _is_factor(variable: Variable, levels: Levels) -> bool:
    return variable.is_factor or (variable.is_column and variable.label in levels)


@dataclass
class Design:
    formula: Formula
    columns: tuple[str, ...]
    levels: Levels
    seen: dict[str, Array]
    """The values of each factor in the rows that were fitted. The first is the reference."""

    @property
    def names(self) -> list[str]:
        return [":".join(piece.name for piece in each) or "intercept" for each in self._products]

    @cached_property
    def _products(self) -> list[tuple[_Piece, ...]]:
        """As in R, a factor loses its first level where the rest of its term is in the model."""
        spanned = {frozenset(term) for term in self.formula.terms}
        products: list[tuple[_Piece, ...]] = []
        for term in self.formula.terms:
            pieces = [self._pieces(each, frozenset(term) - {each} in spanned) for each in term]
            if len(products) + prod(map(len, pieces)) > MAX_TERMS:
                raise MixpipeError(
                    f"The formula's terms and their levels make over {MAX_TERMS} coefficients."
                )
            products += product(*pieces)
            if self._spans_intercept(term):
                spanned.add(frozenset())
        return products

    def _spans_intercept(self, term: Term) -> bool:
        return len(term) == 1 and _is_factor(term[0], self.levels)

    def _pieces(self, variable: Variable, has_reference: bool) -> list[_Piece]:
        name = variable.label
        if not _is_factor(variable, self.levels):
            base = f"({name})" if " " in name and not variable.is_column else name
            higher = range(2, variable.degree + 1)
            return [_Piece(name, variable), *(_Piece(f"{base}^{n}", variable, n) for n in higher)]
        return [
            _Piece(f"{name}[{self.level_name(name, level)}]", variable, level=level)
            for level in self.seen[name][int(has_reference) :]
        ]

    def level_name(self, column: str, level: float) -> str:
        return self.levels[column][int(level)] if column in self.levels else f"{level:.12g}"

    def cells(self, rows: Array) -> dict[str, Array]:
        """By column. A level that the fit never saw is a missing cell."""
        cells = dict(zip(self.columns, np.array(rows.T, float, order="C"), strict=True))
        for name in self.levels:
            cells[name][cells[name] < 0] = np.nan
        for name, values in self.seen.items():
            cells[name][~np.isin(cells[name], values)] = np.nan
        return cells

    def predictors(self, cells: dict[str, Array]) -> tuple[Array, Array]:
        """The B x P design matrix, and the offsets. Either has NaN where a predictor is missing."""
        values = {each: each.values(cells) for each in self.formula.variables}
        matrix = np.ones((len(self._products), len(cells[self.columns[0]])))
        for line, pieces in zip(matrix, self._products, strict=True):
            for _, variable, power, level in pieces:
                own = values[variable]
                line *= own**power if level is None else (own == level) + 0 * own
        offset = sum((values[each] for each in self.formula.offsets), np.zeros(matrix.shape[1]))
        return matrix.T, offset

    def responses(self, cells: dict[str, Array]) -> tuple[Array, Array]:
        """Each row's response, and its number of trials."""
        first, *failures = (each.values(cells) for each in self.formula.responses)
        return first, first + failures[0] if failures else np.ones(len(first))

    def cases(self, rows: Array) -> Cases:
        cells = self.cells(rows)
        (design, offset), (response, trials) = self.predictors(cells), self.responses(cells)
        lacking = ~np.isfinite(design.sum(axis=1) + response + trials + offset)
        cases = Cases(design, np.array(response), trials, offset)
        for values in cases:
            values[lacking] = 0
        return cases
