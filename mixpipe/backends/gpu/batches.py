"""The rows in long runs, which stay on the device while there is room and otherwise stream."""

from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixpipe.backends.gpu.device import Device, fetch, send
from mixpipe.backends.gpu.features import TensorFeatures
from mixpipe.backends.gpu.precision import Units
from mixpipe.backends.gpu.table import Table
from mixpipe.backends.gpu.tensors import TensorRows
from mixpipe.backends.local import LocalRows, block_length
from mixpipe.backends.threads import Workers
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.features import Features
from mixpipe.core.source import runs
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array

_SAMPLE_ROWS = 64


class Upload(NamedTuple):
    """Rows on the device, with what belongs to each still on the host."""

    features: TensorFeatures
    weights: Array | None
    labels: Array | None = None
    log_base: Array | None = None


class Batch(NamedTuple):
    block: Any
    """A `Table` or `TensorFeatures`."""
    weights: Tensor
    total_base: float
    total_weight: float

    @property
    def nbytes(self) -> int:
        cells = self.block.columns if isinstance(self.block, Table) else self.block
        return cells.nbytes + self.weights.nbytes


class Batches:
    def __init__(
        self, data: Data, family: Specification, n_components: int, device: Device, workers: Workers
    ) -> None:
        self.data, self.family, self.device, self.workers = data, family, device, workers
        self.room = device.room
        self.kept: dict[tuple[int, torch.dtype | None], Batch | None] = {}
        first_rows = data.source.read(slice(0, min(_SAMPLE_ROWS, data.n_rows))).rows
        family.check_rows(first_rows)
        self.sample = family.encode(first_rows)
        self.units = Units.of(self.sample, data.total_weight / data.n_rows)
        longest = max(1, device.batch_cells // (1 + len(self.sample.centre) + self.sample.n_binary))
        self.block_rows = min(longest, block_length(data.n_rows, family, n_components))
        self.runs = list(runs(data.n_rows, longest // self.block_rows * self.block_rows))
        self.tensor = self._sound_tensor()
        if self.tensor is None:
            self.host.prepare()

    @cached_property
    def host(self) -> LocalRows:
        data = self.data
        return LocalRows(data.source, data.total_weight, self.family, self.block_rows, self.workers)

    def on_host(self, rows: slice) -> LocalRows:
        """The host's blocks within one of the `runs`."""
        part = copy(self.host)
        part.runs = part.runs[rows.start // self.block_rows : -(-rows.stop // self.block_rows)]
        return part

    def _sound_tensor(self) -> TensorRows | None:
        """The source, if it is a tensor whose rows the host need neither check nor encode."""
        source = self.data.source
        if not (isinstance(source, TensorRows) and self._is_verbatim()):
            return None
        parts = (source.tensor[rows].double() for rows in self.runs)
        extremes = fetch(torch.vstack([torch.stack(part.aminmax(dim=0)) for part in parts]))
        try:
            self.family.check_rows(extremes)
        except MixpipeError:
            return None  # The host finds the row to name.
        return None if np.isnan(extremes).any() else source

    def _is_verbatim(self) -> bool:
        """Whether a block is just the values, and each column's extremes vouch for its cells."""
        family, rows = self.family, np.zeros((2, len(self.family.columns)))
        if family.terms or not all(part.supports_any_number for part in family.parts):
            return False
        block = family.encode(rows)
        is_view = block.values.shape == rows.shape and np.shares_memory(block.values, rows)
        return is_view and not block.n_binary and block.log_base is None

    def upload(self, rows: slice, with_parts: bool) -> Upload | None:
        """A run of whole blocks, unless it has missing cells."""
        if self.tensor:
            values = self.tensor.tensor[rows].to(self.device.where).double()
            flags = values.new_empty((len(values), 0), dtype=torch.bool)
            features = TensorFeatures(values, self.sample.centre, self.sample.pairs, flags, 0)
            return Upload(features, self.tensor.weights_at(rows))
        host = self.on_host(rows)
        blocks, weights, labels = zip(*self.workers.share(host.block, host.runs), strict=True)
        if not all(block.is_plain for block in blocks):
            return None
        return Upload(
            TensorFeatures.joining(blocks, self.device.where, with_parts),
            np.concatenate(weights) if len(weights[0]) else None,
            None if labels[0] is None else np.concatenate(labels),
            _log_base(blocks),
        )

    def batch(self, rows: slice, dtype: torch.dtype | None) -> Batch | None:
        """One of the `runs` as a table of `dtype`, or else as features; None if it misses cells.

        A float32 table is in the `units`.
        """
        if (rows.start, dtype) in self.kept:
            return self.kept[rows.start, dtype]
        upload = self.upload(rows, with_parts=dtype is None)
        batch = upload and self._prepare(upload, dtype)
        size = batch.nbytes if batch else 0
        if size <= max(0, self.room):
            self.kept[rows.start, dtype], self.room = batch, self.room - size
        return batch

    def _prepare(self, upload: Upload, dtype: torch.dtype | None) -> Batch:
        features, weights, _, log_base = upload
        total_weight = len(features.values) if weights is None else float(weights.sum())
        total_base = 0.0
        if log_base is not None:
            total_base = float(log_base.sum() if weights is None else weights @ log_base)
        if dtype is None:
            ones = features.values.new_ones(1).expand(len(features.values))
            placed = ones if weights is None else features.place(weights)
            return Batch(features, placed, total_base, total_weight)
        scaled = dtype == torch.float32
        table = features.table(dtype, self.units.values if scaled else None)
        if weights is not None:
            padded = np.pad(weights, (0, len(table.weights) - len(weights)))
            placed = send(padded / self.units.weight if scaled else padded, self.device.where)
            table = table._replace(weights=placed.to(dtype))
        return Batch(table, table.weights, total_base, total_weight)


def _log_base(blocks: tuple[Features, ...]) -> Array | None:
    if all(block.log_base is None for block in blocks):
        return None
    return np.concatenate(
        [np.zeros(len(each.values)) if each.log_base is None else each.log_base for each in blocks]
    )
