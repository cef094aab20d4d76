"""Bivariate residuals: the dependence that the classes leave between two columns.

For two columns of levels this is Pearson's statistic over its degrees of freedom. A quantity takes
the place of a level's indicator, which makes it the statistic of an analysis of variance, or the
rows times a squared correlation. Only the responsibilities are used, so it serves every family.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from mixpipe.core.backend import Assignment
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters

MOST_FEATURES = 500


class _Column(NamedTuple):
    position: int
    levels: Array
    """Empty for a quantity."""
    group: object
    """The same for columns whose dependence the model describes."""


def residuals(
    family: Specification, parameters: Parameters, data: Data, blocks: Iterable[Assignment]
) -> dict[str, Array]:
    """A line for each pair that the model takes for independent within a class, largest first."""
    if (count := n_features(family)) > MOST_FEATURES:
        raise MixpipeError(f"Residuals are for up to {MOST_FEATURES} levels in all, not {count:,}.")
    columns = sorted(each for part in family.parts for each in _columns(part, parameters))
    sizes = np.array([max(1, len(each.levels)) for each in columns])
    pairs = [(i, j) for (i, a), (j, b) in combinations(enumerate(columns), 2) if a.group != b.group]
    first, second = np.array(pairs, int).reshape(-1, 2).T
    found = np.empty(0)
    if pairs:
        starts, freedom = np.cumsum(sizes) - sizes, np.maximum(sizes - 1, 1)
        squares = _squared_residuals(columns, sizes, data, blocks, len(parameters["weights"]))
        totals = np.add.reduceat(np.add.reduceat(squares, starts), starts, axis=1)
        found = (totals / np.outer(freedom, freedom))[first, second]
    names, order = np.array([family.columns[each.position] for each in columns]), (-found).argsort()
    return {"first": names[first[order]], "second": names[second[order]], "residual": found[order]}


def n_features(family: Specification) -> int:
    """About how many: a level counts as one, and so does a quantity."""
    return sum(max(len(p.indices), sum(map(len, p.categories.values()))) for p in family.parts)


def _columns(part: Part, parameters: Parameters) -> Iterator[_Column]:
    spread = part.with_role("variance", "scale", "latent variance")
    is_joint = part.with_role("loadings") or (spread and parameters[spread].ndim == 3)
    levels = [*part.categories.values()] if part.kind == "level" else []
    for at, index in enumerate(part.indices.tolist()):
        own = levels[at] if levels else [0, 1] * (part.kind == "binary")
        codes = np.arange(len(own)) if own and isinstance(own[0], str) else np.array(own)
        yield _Column(
            index, codes, part.name if is_joint or part.whole_rows or part.is_conditional else index
        )


def _squared_residuals(
    columns: list[_Column],
    sizes: Array,
    data: Data,
    blocks: Iterable[Assignment],
    n_components: int,
) -> Array:
    """F x F, for each two features over the rows that have both."""
    centres = data.sample().mean_and_variance()[0]
    products, sums, squares, counts = totals = np.zeros((4, n_components, sizes.sum(), sizes.sum()))
    for block in blocks:
        rows = data.dense(block.rows).astype(float)
        seen = np.repeat(~np.isnan(rows[:, [each.position for each in columns]]), sizes, axis=1)
        features = np.nan_to_num(np.hstack([_features(each, rows, centres) for each in columns]))
        for k, weights in enumerate(block.responsibilities.T[:n_components]):
            weights = weights if block.weights is None else weights * block.weights
            factors = (features, features), (features, seen), (features**2, seen), (seen, seen)
            totals[:, k] += np.array([(left.T * weights) @ right for left, right in factors])
    means = sums / counts.clip(1e-300)
    is_quantity = np.repeat([not len(each.levels) for each in columns], sizes)[:, None]
    spreads = squares / counts.clip(1e-300) - is_quantity * means**2
    excess = (products - sums * means.mT).sum(axis=0)
    variance = (counts * spreads * spreads.mT).sum(axis=0)
    return np.divide(excess**2, variance, out=np.zeros(excess.shape), where=variance > 0)


def _features(column: _Column, rows: Array, centres: Array) -> Array:
    cells = rows[:, [column.position]]
    return cells == column.levels if len(column.levels) else cells - centres[column.position]
