"""Questions that only all of the rows can answer, each put to a piece at a time."""

from collections.abc import Sequence
from operator import add

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Piece, Source
from mixpipe.core.types import Array

MAX_LEVELS = 1000
"""The most categories that a column may have."""


def weigh(first_row: int, piece: Piece) -> Array:
    """The total weight, and how many rows have some."""
    weights = np.asarray(piece.weights)
    for row in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise MixpipeError(
            f"Row {first_row + row + 1} has weight {weights[row]:g}; "
            "weights must be finite and at least 0."
        )
    return np.array([weights.sum(dtype=float), np.count_nonzero(weights)])


def distinct_values(source: Source, places: Sequence[int]) -> list[Array]:
    """Each column's values in rows of positive weight; at most one more than `MAX_LEVELS`."""

    def few(cells: Array) -> Array:
        values = np.unique(cells)[: MAX_LEVELS + 1].astype(float)
        return values[values == values]

    def merge(first: list[Array], second: list[Array]) -> list[Array]:
        return [few(np.concatenate(pair)) for pair in zip(first, second, strict=True)]

    if not len(places):
        return []
    return source.fold(lambda _, piece: [*map(few, piece.counted.T[places])], merge)


def are_binary(source: Source, places: Array) -> Array:
    """Which of these columns hold only 0, 1 and missing cells, in rows of positive weight."""

    def work(_: int, piece: Piece) -> Array:
        rows = piece.counted
        return ((rows == rows.astype(bool)) | (rows != rows)).all(axis=0)[places]

    return source.fold(work, np.logical_and) if len(places) else np.zeros(0, bool)


def spans(source: Source, places: Array) -> Array:
    """The largest less the smallest value of some columns; NaN if they have none."""

    def work(_: int, piece: Piece) -> Array:
        cells = piece.rows[:, places]
        return np.array([np.fmax.reduce(cells), -np.fmin.reduce(cells).astype(float)])

    return source.fold(work, lambda *both: np.fmax(*both)).sum(axis=0)


def priority_sample(source: Source, limit: int, seed: int) -> tuple[Array, float]:
    """The places of the rows whose weight over a uniform number clears a bar, and that bar.

    Heavy rows are certain, and each light one stands for others like it.
    """

    def best(places: Array, priorities: Array) -> tuple[Array, Array]:
        kept = priorities > 0
        if len(places) > limit:
            kept &= priorities >= np.partition(priorities, -limit - 1)[-limit - 1]
        return places[kept], priorities[kept]

    def work(first_row: int, piece: Piece) -> tuple[Array, Array]:
        count = len(piece.rows)
        uniform = np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(count)
        return best(first_row + np.arange(count), np.asarray(piece.weights) / (1 - uniform))

    places, priorities = source.fold(
        work, lambda *both: best(*map(np.concatenate, zip(*both, strict=True)))
    )
    bar = priorities.min() if len(places) > limit else 0.0
    return places[priorities > bar], bar


def checksum(source: Source) -> int:
    """A hash of the cells and weights in their places, whatever their dtype or their pieces."""
    keys = np.random.PCG64(0).random_raw(source.shape[1] + 3) | np.uint64(1)

    def stirred(values: Array) -> Array:
        bits = values.view(np.uint64)
        return bits ^ (bits >> np.uint64(32))

    def work(first_row: int, piece: Piece) -> int:
        hashes = np.einsum("nd,d->n", stirred(piece.rows.astype(float, copy=False)), keys[3:])
        hashes += np.arange(first_row, first_row + len(hashes), dtype=np.uint64) * keys[0]
        if piece.weights is not None:
            hashes += stirred(piece.weights.astype(float, copy=False)) * keys[1]
        return int(stirred(stirred(hashes) * keys[2]).sum())

    return source.fold(work, add) % 2**63
