"""`Features` on a device, with the arithmetic that a portable scorer asks of a block."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from mixpipe.backends.gpu.device import send
from mixpipe.backends.gpu.table import TILE, WORKING_CELLS, Table, weighted_sums
from mixpipe.core.features import Features
from mixpipe.core.types import Array


class TensorFeatures(NamedTuple):
    """Always float64, with no missing cell. Parameters come to its methods as NumPy arrays."""

    values: Tensor
    centre: Array
    pairs: Array
    flags: Tensor
    """The binary columns, as far as the last that has a one."""
    n_binary: int
    parts: tuple[Any, ...] = ()
    key: int | None = None
    missing: None = None
    absent: None = None

    @classmethod
    def joining(cls, blocks: Sequence[Features], where: torch.device, with_parts: bool) -> Self:
        """Consecutive blocks, uploaded as one."""
        values = torch.cat([torch.tensor(block.values, device=where) for block in blocks])
        n_flags = max((int(block.ones.max()) + 1 for block in blocks if len(block.ones)), default=0)
        flags, start = values.new_zeros((len(values), n_flags), dtype=torch.bool), 0
        for block in blocks:
            if len(block.ones):
                rows = start + np.repeat(np.arange(len(block.values)), np.diff(block.starts))
                flags.view(-1).index_fill_(0, send(rows * n_flags + block.ones, where), True)
            start += len(block.values)
        each_part = zip(*(block.parts for block in blocks), strict=True) if with_parts else ()
        parts = tuple(cls.joining(own, where, with_parts) for own in each_part)
        return cls(values, blocks[0].centre, blocks[0].pairs, flags, blocks[0].n_binary, parts)

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.flags.nbytes + sum(part.nbytes for part in self.parts)

    def at(self, rows: slice) -> Self:
        parts = tuple(part.at(rows) for part in self.parts)
        return self._replace(values=self.values[rows], flags=self.flags[rows], parts=parts)

    def table(self, dtype: torch.dtype, units: Array | None = None) -> Table:
        """The values are centred, and divided by their `units`, before they are rounded."""
        (n_rows, size), n_flags = self.values.shape, self.flags.shape[1]
        shape = 1 + size + n_flags, -(-n_rows // TILE) * TILE
        columns, offsets = self.values.new_zeros(shape, dtype=dtype), self.values
        offsets = offsets - self.place(self.centre)
        if units is not None:
            offsets /= self.place(units)
        columns[0, :n_rows].fill_(1)
        columns[1 : 1 + size, :n_rows] = offsets.T
        columns[1 + size :, :n_rows] = self.flags.T
        alone = np.column_stack([np.arange(len(columns)), np.zeros(len(columns), int)])
        factors = np.vstack([alone[: 1 + size], 1 + self.pairs, alone[1 + size :]])
        return Table(columns, self.place(factors.T.astype(np.int32)), columns[0])

    @property
    def library(self) -> Any:
        return torch

    def place(self, array: Array) -> Tensor:
        return send(array, self.values.device)

    def scores(self, coefficients: Array) -> Tensor:
        table = self.table(torch.float64)
        used = self.place(coefficients[:, : table.n_features])
        scores = [used @ features for _, features, _ in table.expanded(len(used))]
        return torch.hstack(scores)[:, : len(self.values)]

    def sums(self, responsibilities: Tensor) -> Tensor:
        table = self.table(torch.float64)
        responsibilities = pad(responsibilities, (0, len(table.weights) - len(self.values)))
        sums = responsibilities.new_zeros((len(responsibilities), table.n_features))
        for start, features, weights in table.expanded(len(responsibilities)):
            sums += weighted_sums(responsibilities[:, start : start + len(weights)], features)
        return pad(sums, (0, self.n_binary - self.flags.shape[1]))

    def distances(self, means: Array, whiteners: Array, filled: Array) -> Tensor:
        factors, diagonal, lengths = self.place(whiteners), whiteners.shape[2] == 1, []
        for some, offsets in self._offsets(means):
            white = offsets.mul_(factors[some].mT) if diagonal else offsets @ factors[some]
            lengths.append(white.square_().sum(dim=2))
        return torch.vstack(lengths)

    def centred_sums(self, origins: Array, responsibilities: Tensor, filled: Array) -> Tensor:
        (first, second), sums = self.place(self.pairs.T), []
        only_squares = np.array_equal(self.pairs.T, [np.arange(len(self.centre))] * 2)
        for some, offsets in self._offsets(origins):
            weighted = responsibilities[some, :, None] * offsets
            if only_squares:
                products = torch.linalg.vecdot(weighted, offsets, dim=1)
            else:
                products = (weighted.mT @ offsets)[:, first, second]
            sums.append(
                torch.column_stack(
                    [responsibilities[some].sum(dim=1), weighted.sum(dim=1), products]
                )
            )
        return torch.vstack(sums)

    def _offsets(self, origins: Array) -> Iterator[tuple[slice, Tensor]]:
        """As many components at a time as there is room for, and the rows as seen from each."""
        points, step = self.place(origins), max(1, WORKING_CELLS // self.values.numel())
        for start in range(0, len(points), step):
            some = slice(start, start + step)
            yield some, self.values - points[some, None]
