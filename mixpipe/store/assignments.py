"""`assignments.csv`, written a block at a time, and what else that last pass can tell."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mixpipe.core.backend import Assignment
from mixpipe.core.data import Data
from mixpipe.core.numbering import in_file
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model
from mixpipe.store.atomic import replacing
from mixpipe.store.delimited import BLOCK_CELLS, csv_lines, write_blocks
from mixpipe.store.hdf5 import Tree

_UNLIKELY = 10


class Tallies(NamedTuple):
    entropy: float
    confusion: Tree | None
    """The `classes`, and their `counts` by component, where the classes are known."""
    unlikely: Tree
    """The least likely rows: their `row` from 1, `component`, `log_density` and `cells`."""


def write_assignments(path: Path, model: Model, data: Data) -> Tallies:
    names = [*assigned_names(model), "row"]
    classes = np.empty(0) if data.source.classes is None else data.source.classes
    counts, entropy = np.zeros((len(classes), len(names) - 2)), 0.0
    lowest = np.empty((0, 3))

    def tallied() -> Iterator[list[Array]]:
        nonlocal counts, entropy, lowest
        for block in joined(model.assign(data.source)):
            yield assigned(block)
            components = block.components
            entropy += block.entropy
            lowest = _least_likely(lowest, block, components)
            if block.labels is not None:
                cells = np.ravel_multi_index((block.labels, components), counts.shape, "wrap")
                counts += np.bincount(cells, block.weights, counts.size).reshape(counts.shape)

    blocks = _with_empty_rows(tallied(), data.skipped, _assigned_to_empty(model))
    with replacing(path) as file:
        file.write((",".join(names) + "\n").encode())
        write_blocks(file, csv_lines, _numbered(blocks))
    lowest = lowest[lowest[:, 0] < np.inf]
    indices, components = lowest[:, 1:].astype(int).T
    unlikely = {
        "row": in_file(indices, data.skipped) + 1,
        "component": components,
        "log_density": lowest[:, 0],
        "cells": data.dense(indices)[:, : len(data.own_columns)].astype(float),
    }
    confusion = (
        {"classes": classes, "counts": counts * data.design_effect} if len(classes) else None
    )
    return Tallies(float(entropy), confusion, unlikely)


def assigned_names(model: Model) -> list[str]:
    noise = ["p_noise"] * (model.noise_weight is not None)
    return ["component", *(f"p{k}" for k in range(model.n_components)), *noise]


def assigned(block: Assignment) -> list[Array]:
    return [block.components, *block.responsibilities.round(10).T]


def _assigned_to_empty(model: Model) -> list[Any]:
    """A row that tells nothing has the weights as its probabilities."""
    weights = model.parameters["weights"]
    if model.noise_weight is not None:
        weights = np.append(weights, model.noise_weight)
    return [best if (best := weights.argmax()) < model.n_components else -1, *weights.round(10)]


def _with_empty_rows(
    blocks: Iterable[list[Array]], skipped: Array | None, line: list[Any]
) -> Iterator[list[Array]]:
    """Blocks of columns, with `line` in the place of each row that the reader has `skipped`."""
    before = np.empty(0, int) if skipped is None else skipped - np.arange(len(skipped))
    first = 0
    for columns in blocks:
        own = before[(before >= first) & (before < first + len(columns[0]))] - first
        first += len(columns[0])
        yield [np.insert(cells, own, each) for cells, each in zip(columns, line, strict=True)]
    if left := (before >= first).sum():
        yield [np.full(left, each) for each in line]


def _numbered(blocks: Iterable[list[Array]]) -> Iterator[list[Array]]:
    row = 1
    for columns in blocks:
        yield [*columns, np.arange(row, row := row + len(columns[0]))]


def joined(blocks: Iterable[Assignment]) -> Iterator[Assignment]:
    """A pass's blocks fit the cache, and are too short to be written one by one."""
    for _, group in groupby(blocks, _stretch):
        rows, *fields = zip(*group, strict=True)
        arrays: list[Any] = [None if each[0] is None else np.concatenate(each) for each in fields]
        yield Assignment(slice(rows[0].start, rows[-1].stop), *arrays)


def _stretch(block: Assignment) -> int:
    return block.rows.start * block.responsibilities.shape[1] // BLOCK_CELLS


def _least_likely(lowest: Array, block: Assignment, components: Array) -> Array:
    """A line of log-density, row and component for each, among `lowest` and the block."""
    counted = block.log_density
    if block.weights is not None:
        counted = np.where(block.weights, counted, np.inf)
    few = np.argpartition(counted, min(_UNLIKELY, len(counted) - 1))[:_UNLIKELY]
    own = np.column_stack([counted[few], block.rows.start + few, components[few]])
    lowest = np.vstack([lowest, own])
    return lowest[np.lexsort(lowest.T[::-1])[:_UNLIKELY]]
