"""Sums a density over discrete columns and integrates it over continuous ones."""

from collections.abc import Callable
from functools import cached_property
from math import prod

import numpy as np
from scipy.special import expit, logit

from mixpipe.core.shrinkage import shrinks
from mixpipe.core.types import Array
from mixpipe.testing.component import Component

Rule = Callable[[float], tuple[Array, Array]]
"""From a step size to one column's nodes and their weights."""

TOLERANCE = 1e-3
_STEPS = 0.25 / 2 ** np.arange(6)
_MOST_NODES = 4_000_000


class Quadrature(Component):
    """Rules for one component. Its draws only say what is discrete and how far tails reach."""

    @cached_property
    def rules(self) -> list[Rule]:
        return [
            *map(self._rule, range(self.rows.shape[1]), self.draws[self.supports(self.draws)].T)
        ]

    @property
    def affordable(self) -> bool:
        """Whether the grid over all columns can be refined at least once."""
        return prod(len(rule(_STEPS[1])[0]) for rule in self.rules) <= _MOST_NODES

    def integral(self, row: Array, expected: float) -> float:
        """Over the row's missing cells, on finer grids until it is as expected or has settled."""
        columns, total = np.flatnonzero(np.isnan(row)), np.nan
        for step in _STEPS:
            rules = [self.rules[column](step) for column in columns]
            shape = [len(nodes) for nodes, _ in rules]
            if prod(shape) > _MOST_NODES:
                break
            coarser, total = total, 0.0
            for start in range(0, prod(shape), 2**16):
                indices = np.unravel_index(np.arange(start, min(start + 2**16, prod(shape))), shape)
                grid, volumes = np.tile(row, (len(indices[0]), 1)), np.ones(len(indices[0]))
                for column, (nodes, weights), index in zip(columns, rules, indices, strict=True):
                    grid[:, column] = nodes[index]
                    volumes *= weights[index]
                total += float(volumes @ np.exp(self.logpdf(grid)))
            if any(abs(total - aim) <= TOLERANCE / 10 * aim for aim in (expected, coarser)):
                break
        return total

    def _allows(self, column: int, values: Array) -> Array:
        rows = np.tile(self.rows[0], (len(values), 1))
        rows[:, column] = values
        return self.supports(rows)

    def _rule(self, column: int, draws: Array) -> Rule:
        drawn, counts = np.unique(draws, return_counts=True)
        values = np.union1d(drawn, self.rows[:, column])
        part = next(part for part in self.model.family.parts if column in part.indices)
        is_spread = (counts == 1).sum() > max(len(counts) / 2, len(draws) / 10)
        if part.kind == "real" and shrinks(part.family) and not is_spread:
            return self._continuous(column, values)  # It rounds its draws as the data was rounded.
        # A tolerant family scores other numbers too, but they are not among its outcomes.
        if (values == values.round()).all() and not getattr(part.family, "tolerant", False):
            span = min(np.ptp(values) + 2, _MOST_NODES)
            values = np.union1d(values, np.arange(-span, 2 * span) + values[0])
            values = values[self._allows(column, values)]
        elif is_spread:
            return self._two_part(column, values, drawn[counts > 2])
        return lambda step: (values, np.ones(len(values)))

    def _two_part(self, column: int, values: Array, atoms: Array) -> Rule:
        """Point masses, if any, and a density."""
        density = self._continuous(column, np.setdiff1d(values, atoms))

        def rule(step: float) -> tuple[Array, Array]:
            nodes, weights = density(step)
            return np.append(atoms, nodes), np.append(np.ones(len(atoms)), weights)

        return rule

    def _continuous(self, column: int, values: Array) -> Rule:
        """The trapezoid rule in t, where sinh(t) runs over the support stretched to a line."""
        far = 1e6 * np.ptp(values)
        low, high = self._edge(column, values[0], -far), self._edge(column, values[-1], far)
        to_line, from_line = _stretching(low, high)
        cells = self.rows[:, column]
        inside = (low < cells) & (cells < high) & (cells >= values[0])
        lower, centre, upper = np.quantile(
            to_line(cells[inside]),
            [0.16, 0.5, 0.84],
            weights=self.responsibilities[inside],
            method="inverted_cdf",
        )
        line = to_line(values[(low < values) & (values < high)])
        scale = (upper - lower) / 2 or line.std()
        first, last = np.arcsinh((line[[0, -1]] - centre) / scale)

        def rule(step: float) -> tuple[Array, Array]:
            times = np.arange(first - 1, last + 1, step)
            nodes, slopes = from_line(centre + scale * np.sinh(times))
            keep = self._allows(column, nodes)
            return nodes[keep], (step * scale * np.cosh(times) * slopes)[keep]

        return rule

    def _edge(self, column: int, inside: float, reach: float) -> float:
        """Where the support ends in one direction."""
        outside = inside + reach
        if self._allows(column, np.array([outside]))[0]:
            return reach * np.inf
        for _ in range(20):
            ladder = np.linspace(inside, outside, 65)
            end = self._allows(column, ladder).argmin()
            inside, outside = ladder[end - 1], ladder[end]
        return inside


def _stretching(
    low: float, high: float
) -> tuple[Callable[[Array], Array], Callable[[Array], tuple[Array, Array]]]:
    """A rising map from an interval to the whole line, and its inverse with that one's slope."""
    if np.isfinite(width := high - low):
        return (
            lambda x: logit((x - low) / width),
            lambda z: (low + width * expit(z), width * expit(z) * expit(-z)),
        )
    if np.isfinite(low):
        return lambda x: np.log(x - low), lambda z: (low + np.exp(z), np.exp(z))
    if np.isfinite(high):
        return lambda x: -np.log(high - x), lambda z: (high - np.exp(-z), np.exp(-z))
    return lambda x: x, lambda z: (z, np.ones(len(z)))
