"""A pass over the batches: by which route, and in which precision."""

import warnings
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mixpipe.backends.gpu import plain
from mixpipe.backends.gpu.batches import Batch, Batches
from mixpipe.backends.gpu.device import LaunchError, fetch, send
from mixpipe.backends.gpu.precision import is_trustworthy
from mixpipe.backends.gpu.table import Table
from mixpipe.backends.local import add_results
from mixpipe.core.backend import Assignment, Detail
from mixpipe.core.scorer import LinearScorer, Scorer
from mixpipe.core.source import runs
from mixpipe.core.types import Array

_NO_CHANCE = -1e30  # A log-weight that, unlike -inf, the zeros that pad a table can multiply.
_MAX_TRITON_COMPONENTS = 128  # A row's scores stay in registers. Beyond, cuBLAS has long products.


class _Outcome(NamedTuple):
    """Of the batches that the device took."""

    sums: Array
    total: float
    """Without `total_base`."""
    total_base: float
    total_weight: float
    left: list[slice]
    """The runs that it left to the host."""


class DeviceRows:
    def __init__(self, batches: Batches) -> None:
        self.batches, self.device, self.total_weight = (
            batches,
            batches.device,
            batches.data.total_weight,
        )
        self.use_triton = self.device.has_triton

    def prepare(self) -> None:
        """The batches have checked the cells, and are kept as a pass first meets them."""

    def expect(
        self, scorer: Scorer, log_weights: Array, key: int | None = None
    ) -> tuple[Array, float]:
        if not _suits_device(scorer) or (key is not None and self.batches.data.source.weighted):
            return self.batches.host.expect(scorer, log_weights, key)
        models = log_weights.reshape(-1, log_weights.shape[-1])
        if isinstance(scorer, LinearScorer):
            coefficients = scorer.coefficients.reshape(*models.shape, -1).astype(float)
            coefficients[:, :, 0] += np.maximum(models, _NO_CHANCE)
            found = self._in_float32(coefficients, key) or self._linear(coefficients, key)
        else:
            found = self._scored(scorer, models, key)
        results = [self.batches.on_host(rows).sums(scorer, log_weights, key) for rows in found.left]
        own = found.sums, found.total + len(models) * found.total_base
        sums, total = reduce(add_results, results, own)
        return scorer.finish(sums), total

    def _visit(
        self,
        work: Callable[[Batch, int | None], Tensor],
        dtype: torch.dtype | None,
        n_components: int,
        key: int | None,
    ) -> _Outcome:
        """Add up `work`, which gives flat sums and then the total. Only the end waits for it."""
        result, total_base, total_weight, left = None, 0.0, 0.0, []
        for rows in self.batches.runs:
            if (batch := self.batches.batch(rows, dtype)) is None:
                left.append(rows)
                continue
            own = work(batch, None if key is None else key + rows.start)
            result = own if result is None else result.add_(own)
            total_base += batch.total_base
            total_weight += batch.total_weight
        numbers = np.zeros(n_components + 1) if result is None else fetch(result)
        sums = numbers[:-1].reshape(n_components, -1)
        return _Outcome(sums, float(numbers[-1]), total_base, total_weight, left)

    def _scored(self, scorer: Scorer, models: Array, key: int | None) -> _Outcome:
        log_weights = send(models, self.device.where)

        def work(batch: Batch, key: int | None) -> Tensor:
            return plain.scored_pass(batch.block, batch.weights, scorer, log_weights, key)

        return self._visit(work, None, models.size, key)

    def _linear(self, coefficients: Array, key: int | None) -> _Outcome:
        """In the precision of the M x K x F coefficients, which include the log-weights."""
        placed = send(coefficients, self.device.where)

        def work(batch: Batch, key: int | None) -> Tensor:
            return self._linear_pass(batch.block, placed, key)

        return self._visit(work, placed.dtype, coefficients[:, :, 0].size, key)

    def _linear_pass(self, table: Table, coefficients: Tensor, key: int | None) -> Tensor:
        if self.use_triton and coefficients.shape[1] <= _MAX_TRITON_COMPONENTS:
            try:
                from mixpipe.backends.gpu import fused

                return fused.linear_pass(table, coefficients, key)
            except (ImportError, LaunchError) as error:
                self.use_triton = False
                message = f"Triton cannot run here, so PyTorch does its work: {error}"
                warnings.warn(message, RuntimeWarning, stacklevel=1)
        return plain.linear_pass(table, coefficients, key)

    def _in_float32(self, coefficients: Array, key: int | None) -> _Outcome | None:
        """The linear pass, if float32 is asked for and has digits enough for it."""
        if self.device.dtype != torch.float32:
            return None
        units, common = self.batches.units, coefficients[:, :, 0].max(axis=1)
        with np.errstate(all="ignore"):  # What overflows is not trusted.
            wanted = coefficients * units.features
            wanted[:, :, 0] -= common[:, None]
            rounded = wanted.astype(np.float32)
            found = self._linear(rounded, key)
            if not found.total_weight or not np.isfinite(found.total):
                return None
            if not is_trustworthy(
                wanted.reshape(found.sums.shape), found.sums, self.batches.sample
            ):
                return None
        # Rounded coefficients err alike in every row, so that error would not average out.
        total = (found.total + np.vdot(wanted - rounded, found.sums)) * units.weight
        return found._replace(
            sums=found.sums * units.features * units.weight,
            total=float(total + common.sum() * found.total_weight),
        )

    def assign(
        self, scorer: Scorer, log_weights: Array, detail: Detail = "responsibilities"
    ) -> Iterator[Assignment]:
        """Always in float64, since the download is what takes the time."""
        batches, with_parts = self.batches, not isinstance(scorer, LinearScorer)
        if not _suits_device(scorer):
            yield from batches.host.assign(scorer, log_weights, detail)
            return
        for rows in runs(batches.data.n_rows, batches.block_rows):
            if (upload := batches.upload(rows, with_parts)) is None:
                yield batches.host.assignment(scorer, log_weights, detail, rows)
                continue
            log_density, responsibilities = map(
                fetch, plain.assign(upload.features, scorer, log_weights)
            )
            if upload.log_base is not None:
                log_density += upload.log_base
            yield Assignment(
                rows,
                responsibilities.argmax(axis=1),
                log_density,
                responsibilities,
                upload.weights,
                upload.labels,
            )


def _suits_device(scorer: Scorer) -> bool:
    if isinstance(scorer, LinearScorer):  # The host skips a binary zero, and a product cannot.
        return not np.isinf(scorer.coefficients).any()
    return scorer.portable
