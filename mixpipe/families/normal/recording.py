"""How a column's numbers were written down: rounded, and often to the same few values."""

from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.types import Array, Parameters

FEWEST_TIES = 5
"""Fewer rows on one value may be chance, and the value might tell who they are."""
PILE = 0.03
"""With a smaller share of the rows, a tie takes little from a fit."""
_MOST_DECIMALS = 6


class Tally(NamedTuple):
    """A column's distinct values in ascending order, and the weight of each."""

    values: Array
    counts: Array

    @classmethod
    def of(cls, cells: Array, weights: Array) -> "Tally":
        seen = np.abs(cells) < 1e150  # The first pass names any other.
        values, codes = np.unique(cells[seen].astype(float), return_inverse=True)
        return cls(values, np.bincount(codes, weights[seen], len(values)))

    def at(self, kept: Array | slice) -> "Tally":
        return Tally(self.values[kept], self.counts[kept])


def tally_weights(data: Data) -> Array:
    """The sample's. A row with a large sampling weight is still one row, and makes no tie."""
    return data.sample().row_weights().clip(max=2 if data.has_sampling_weights else np.inf)


def survey_recording(data: Data, facts: Parameters) -> Parameters:
    """The facts of `survey_columns`, with each column's rounding and its frequent values."""
    sample, steps = data.sample(), facts["step"].copy()
    rows, weights = sample.dense().astype(float), tally_weights(data)
    decimals, favourites = np.full(len(steps), np.nan), [np.empty(0)] * len(steps)
    limits = np.tile([-np.inf, np.inf], (len(steps), 1))
    for index in np.flatnonzero(facts["n_values"] + 2 <= sample.total_weight):
        if not len((tally := Tally.of(rows[:, index], weights)).values):
            continue
        values, counts = tally
        steps[index] = max(steps[index], _coarser_step(tally))
        decimals[index] = _decimals(values, steps[index])
        is_frequent = counts >= max(FEWEST_TIES, 0.01 * counts.sum())
        favourites[index] = values[is_frequent]
        # Rows pile up at an end that they cannot pass.
        is_limit = counts[[0, -1]] >= max(FEWEST_TIES, PILE * counts.sum())
        limits[index] = np.where(is_limit, values[[0, -1]], limits[index])
    # A step that is lost in the column's spread would underflow when it is squared.
    facts = facts | {"step": np.maximum(steps, 1e-20 * np.sqrt(facts["variance"]))}
    return facts | {
        "rounding": rounding_of(facts),
        "decimals": decimals,
        "favourites": padded(favourites),
        "limits": limits,
        "total_weight": np.array(data.total_weight),
    }


def rounding_of(facts: Parameters) -> Array:
    """The variance of the numbers that a cell stands for."""
    return np.maximum(facts["step"] ** 2 / 12, facts["floor"])


def grids(data: Data, facts: Parameters) -> Parameters:
    """The step between a column's common values, where most rows are on a few; else 0."""
    sample, found = data.sample(), np.zeros(len(facts["step"]))
    for index in np.flatnonzero(3 * facts["n_values"] <= sample.total_weight):
        found[index] = _coarser_step(Tally.of(sample.dense()[:, index], tally_weights(data)))
    return {"grid": found}


def _coarser_step(tally: Tally) -> float:
    """Most rows may lie on a coarser grid than a few do, as do means of a scale's items."""
    values, counts = tally
    common = counts >= max(3, np.sort(counts)[-3:].min(initial=np.inf) / 10)
    if common.sum() < 3 or counts[common].sum() < counts.sum() / 2:
        return 0.0
    return float(np.quantile(np.diff(values[common]), 0.25, method="lower"))


def _decimals(values: Array, step: float) -> float:
    for decimals in range(_MOST_DECIMALS + 1):
        if np.abs(values.round(decimals) - values).max() <= 1e-3 * min(step, 10.0**-decimals):
            return decimals
    return np.nan


def padded(lines: list[Array]) -> Array:
    """One for each column, filled up with NaN."""
    table = np.full((len(lines), max(map(len, lines))), np.nan)
    for own, line in zip(table, lines, strict=True):
        own[: len(line)] = line
    return table


def as_recorded(rows: Array, facts: Parameters) -> Array:
    """Drawn rows as the data would have written them, in place."""
    decimals, favourites = facts["decimals"], facts["favourites"]
    np.clip(rows, *facts["limits"].T, out=rows)
    for index in np.flatnonzero((decimals == decimals) | (favourites == favourites).any(axis=1)):
        cells, values = rows[:, index].copy(), favourites[index]
        if decimals[index] == decimals[index]:
            rows[:, index] = cells.round(int(decimals[index]))
        if len(values := values[values == values]):
            nearest = nearest_of(values, cells)
            near = np.abs(cells - nearest) <= 0.501 * facts["step"][index]
            rows[near, index] = nearest[near]
    return rows


def nearest_of(values: Array, cells: Array) -> Array:
    """Each cell's nearest among some ascending values."""
    return values[np.searchsorted((values[1:] + values[:-1]) / 2, cells)]
