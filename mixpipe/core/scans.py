"""Questions that only all of the rows can answer, each put to a piece at a time."""

from collections.abc import Callable, Sequence
from operator import add
from typing import Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import Piece, Source
from mixpipe.core.sparse import as_dense, is_sparse, mapped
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


def distinct_values(source: Source, indices: Sequence[int]) -> list[Array]:
    """Each column's values in rows of positive weight; at most one more than `MAX_LEVELS`."""

    def few(cells: Array) -> Array:
        values = np.unique(cells)[: MAX_LEVELS + 1].astype(float)
        return values[values == values]

    def merge(first: list[Array], second: list[Array]) -> list[Array]:
        return [few(np.concatenate(pair)) for pair in zip(first, second, strict=True)]

    if not len(indices):
        return []
    return source.fold(lambda _, piece: [*map(few, as_dense(piece.counted[:, indices]).T)], merge)


def are_binary(source: Source, indices: Array) -> Array:
    """Which of these columns hold only 0, 1 and missing cells, in rows of positive weight."""

    def work(_: int, piece: Piece) -> Array:
        rows = piece.counted
        return ((rows == rows.astype(bool)) | (rows != rows)).all(axis=0)[indices]

    return source.fold(work, np.logical_and) if len(indices) else np.zeros(0, bool)


def extremes(source: Source, indices: Array) -> tuple[Array, Array]:
    """The least and the greatest value of some columns, in rows of positive weight; or NaN."""

    def work(_: int, piece: Piece) -> Array:
        cells = piece.counted[:, indices].astype(float, copy=False)
        low, high = (each.reduce(cells, initial=np.nan) for each in (np.fmin, np.fmax))
        return np.array([-low, high])

    low, high = source.fold(work, lambda *both: np.fmax(*both))
    return -low, high


def weight_outside(source: Source, limits: Array, spared: Array) -> Array:
    """That of each column's cells beyond its two limits, but for its line of `spared` values."""

    def work(_: int, piece: Piece) -> Array:
        rows = piece.rows
        outside = (rows < limits[:, 0]) | (rows > limits[:, 1])
        outside &= (rows[:, :, None] != spared).all(axis=2)
        return outside.sum(axis=0) if piece.weights is None else piece.weights @ outside

    return source.fold(work, add)


def moments(source: Source, origin: Array) -> tuple[Array, Array]:
    """The mean and covariance of rows that lie about `origin`, and miss no cell if they count."""

    def work(_: int, piece: Piece) -> Array:
        offsets = np.column_stack([np.ones(len(piece.counted)), piece.counted - origin])
        weights = 1.0 if piece.weights is None else piece.weights[piece.weights > 0]
        return (offsets.T * weights) @ offsets

    sums = source.fold(work, add)
    mean = sums[0, 1:] / sums[0, 0]
    return origin + mean, sums[1:, 1:] / sums[0, 0] - np.outer(mean, mean)


def class_weights(source: Source, n_classes: int) -> Array:
    """The weight of each code in the last column."""

    def work(_: int, piece: Piece) -> Array:
        codes = np.nan_to_num(piece.rows[:, -1].astype(float), nan=n_classes).astype(int)
        return np.bincount(codes, piece.weights, n_classes + 1)[:n_classes].astype(float)

    return source.fold(work, add)


def priority_sample(
    source: Source, limit: int, seed: int, boost: Callable[[Array], Any]
) -> tuple[Array, float]:
    """The indices of the rows whose weight over a uniform number clears a bar, and that bar.

    Heavy rows are certain, and each light one stands for others like it (Duffield and others
    2007). `boost` says how many times likelier each row is to be than its weight would make it.
    """

    def best(indices: Array, priorities: Array) -> tuple[Array, Array]:
        kept = priorities > 0
        if len(indices) > limit:
            kept &= priorities >= np.partition(priorities, -limit - 1)[-limit - 1]
        return indices[kept], priorities[kept]

    def work(first_row: int, piece: Piece) -> tuple[Array, Array]:
        count = piece.rows.shape[0]
        uniform = np.random.Generator(np.random.PCG64(seed).advance(first_row)).random(count)
        weights = boost(piece.rows) * (1.0 if piece.weights is None else piece.weights)
        return best(first_row + np.arange(count), weights / (1 - uniform))

    indices, priorities = source.fold(
        work, lambda *both: best(*map(np.concatenate, zip(*both, strict=True)))
    )
    bar = priorities.min() if len(indices) > limit else 0.0
    return indices[priorities > bar], bar


def checksum(source: Source) -> int:
    """A hash of the cells and weights in their positions, whatever their dtype or their pieces."""
    keys = np.random.PCG64(0).random_raw(source.shape[1] + 3) | np.uint64(1)

    def stirred(values: Array) -> Array:
        bits = values.view(np.uint64)
        return bits ^ (bits >> np.uint64(32))

    def work(first_row: int, piece: Piece) -> int:
        bits = mapped(stirred, piece.rows.astype(float, copy=False))
        hashes = bits @ keys[3:] if is_sparse(bits) else np.einsum("nd,d->n", bits, keys[3:])
        hashes += np.arange(first_row, first_row + len(hashes), dtype=np.uint64) * keys[0]
        if piece.weights is not None:
            hashes += stirred(piece.weights.astype(float, copy=False)) * keys[1]
        return int(stirred(stirred(hashes) * keys[2]).sum())

    return source.fold(work, add) % 2**63
