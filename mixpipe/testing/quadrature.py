"""Sums a density over discrete columns and integrates it over continuous ones."""

from collections.abc import Callable
from math import prod

import numpy as np
from scipy.special import expit, logit

from mixpipe.core.family import Family
from mixpipe.core.types import Array
from mixpipe.families.mixed import parts_of
from mixpipe.fitting.model import Model

Rule = Callable[[float], tuple[Array, Array]]
"""From a step size to one column's nodes and their weights."""

TOLERANCE = 1e-3
_STEPS = 0.25 / 2 ** np.arange(6)
_MOST_NODES = 4_000_000


def supported(family: Family, rows: Array) -> Array:
    """Which rows the family can model."""
    each = [part.family.supports(rows[:, part.places]).all(axis=1) for part in parts_of(family)]
    return np.all(each, axis=0)


class Quadrature:
    """Rules for one component. The sampler only says what is discrete and how far tails reach."""

    def __init__(self, model: Model, component: int, rows: Array) -> None:
        self.model, self.component, self.rows = model, component, rows
        self.shares = model.responsibilities(rows)[:, component] + 1e-12
        labels, rng = np.full(20_000, component), np.random.default_rng(0)
        draws = model.family.sample(model.parameters, labels, rng)
        draws = draws[supported(model.family, draws)]
        self.rules = [self._rule(column, draws[:, column]) for column in range(rows.shape[1])]

    @property
    def affordable(self) -> bool:
        """Whether the grid over all columns can be refined at least once."""
        return prod(len(rule(_STEPS[1])[0]) for rule in self.rules) <= _MOST_NODES

    def density(self, rows: Array) -> Array:
        # All components are scored together, as in a fit, so that a mix-up between them shows.
        family, parameters = self.model.family, self.model.parameters
        block = family.encode(rows)
        scores = family.scorer(parameters).score(block)[0][self.component]
        return np.exp(scores if block.log_base is None else scores + block.log_base)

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
                places = np.unravel_index(np.arange(start, min(start + 2**16, prod(shape))), shape)
                grid, volumes = np.tile(row, (len(places[0]), 1)), np.ones(len(places[0]))
                for column, (nodes, weights), place in zip(columns, rules, places, strict=True):
                    grid[:, column] = nodes[place]
                    volumes *= weights[place]
                total += float(volumes @ self.density(grid))
            if any(abs(total - aim) <= TOLERANCE / 10 * aim for aim in (expected, coarser)):
                break
        return total

    def _allows(self, column: int, values: Array) -> Array:
        rows = np.tile(self.rows[0], (len(values), 1))
        rows[:, column] = values
        return supported(self.model.family, rows)

    def _rule(self, column: int, draws: Array) -> Rule:
        values = np.union1d(draws, self.rows[:, column])
        if (values == values.round()).all():
            span = min(np.ptp(values) + 2, _MOST_NODES)
            values = np.union1d(values, np.arange(-span, 2 * span) + values[0])
            values = values[self._allows(column, values)]
        elif len(values) > len(draws) / 2:
            return self._continuous(column, values)
        return lambda step: (values, np.ones(len(values)))

    def _continuous(self, column: int, values: Array) -> Rule:
        """The trapezoid rule in t, where sinh(t) runs over the support stretched to a line."""
        far = 1e6 * np.ptp(values)
        low, high = self._edge(column, values[0], -far), self._edge(column, values[-1], far)
        to_line, from_line = _stretching(low, high)
        cells = self.rows[:, column]
        inside = (low < cells) & (cells < high)
        lower, centre, upper = np.quantile(
            to_line(cells[inside]),
            [0.16, 0.5, 0.84],
            weights=self.shares[inside],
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
