"""A fitted mixture: it scores, assigns and draws rows, and knows nothing of how it was fitted."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from math import log, prod
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.backends.block import assign_block
from mixpipe.backends.cpu import CPU, for_one_pass
from mixpipe.backends.threads import Workers, single_threaded_blas, usable_cores
from mixpipe.core.backend import Assignment, Backend, Detail, Rows
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, counted, require_two_axes
from mixpipe.core.family import Family
from mixpipe.core.random import new_key
from mixpipe.core.scorer import Scorer
from mixpipe.core.source import Source, even_length, runs
from mixpipe.core.types import Array, Parameters

_BRIEF = 2_000_000  # Multiplications that take about as long as opening a backend.
_FEW_CELLS = 10_000  # With more, BLAS would wake threads of its own.
_DRAWN_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Model:
    family: Family
    parameters: Parameters
    backend: Backend = field(default_factory=CPU)
    predictive: Parameters | None = None
    """The components of many posterior draws, one draw's after another's. Where it is set, rows
    are scored and drawn by this, the posterior predictive, and not by `parameters`."""

    @property
    def n_components(self) -> int:
        return len(self.parameters["weights"])

    @property
    def n_parameters(self) -> int:
        """Those that were learned; fixed ones cost nothing."""
        counts = self.family.count_parameters(self.parameters) | {"weights": self.n_components - 1}
        return sum(count for name, count in counts.items() if name not in self.family.fixes)

    def keeping(self, components: Array) -> "Model":
        if len(components) == self.n_components:
            return self
        parameters = {name: values[components] for name, values in self.parameters.items()}
        parameters["weights"] /= parameters["weights"].sum()
        return Model(self.family, parameters, self.backend)

    def bic(self, log_likelihood: float, n_rows: float) -> float:
        return -2 * log_likelihood + self.n_parameters * log(n_rows)

    def aic(self, log_likelihood: float) -> float:
        return -2 * log_likelihood + 2 * self.n_parameters

    def assign(self, rows: Any, detail: Detail = "responsibilities") -> Iterator[Assignment]:
        """Where the rows belong, a block at a time."""
        for block in self._assign_all(rows, "responsibilities" if self.predictive else detail):
            if self.predictive:
                shares = block.responsibilities
                shares = shares.reshape(len(shares), -1, self.n_components).sum(axis=1)
                block = block._replace(components=shares.argmax(axis=1), responsibilities=shares)
            yield block

    def assign_data(self, data: Data) -> Iterator[Assignment]:
        """With the rows' weights, and by the components that score: see `predictive`."""
        with self._open(data) as opened:
            yield from opened.assign(*self._terms())

    def _require_width(self, shape: tuple[int, ...]) -> None:
        """The kernels check no bounds."""
        require_two_axes(len(shape))
        if shape[1] != (width := len(self.family.columns)):
            raise MixpipeError(f"The rows have {counted(shape[1], 'column')}, not {width}.")

    @property
    def _scoring(self) -> Parameters:
        return self.predictive or self.parameters

    def _open(self, data: Data) -> AbstractContextManager[Rows]:
        self._require_width(data.rows.shape)
        backend = for_one_pass(self.backend, data)
        return backend.open(data, self.family, len(self._scoring["weights"]))

    def _terms(self) -> tuple[Scorer, Array]:
        return self.family.scorer(self._scoring), np.log(self._scoring["weights"])

    def _assign_all(self, rows: Any, detail: Detail) -> Iterator[Assignment]:
        self._require_width(rows.shape)
        family, size = self.family, len(self._scoring["weights"])
        is_brief = prod(rows.shape) < _FEW_CELLS and family.work(rows.shape[0], size) < _BRIEF
        if is_brief and not isinstance(rows, Source):
            rows = rows.toarray() if hasattr(rows, "toarray") else rows
            family.check_rows(rows)
            results = assign_block(family.encode(rows), *self._terms(), detail)
            yield Assignment(slice(0, len(rows)), *results)
            return
        with self._open(Data(rows, family.columns)) as opened:
            yield from opened.assign(*self._terms(), detail)

    def log_likelihood(self, data: Data) -> float:
        with self._open(data) as opened:
            return opened.expect(*self._terms())[1]

    def log_density(self, rows: Any) -> Array:
        return _gathered(self._assign_all(rows, "log_density"), "log_density", rows.shape[0])

    def labels(self, rows: Any) -> Array:
        return _gathered(self.assign(rows, "components"), "components", rows.shape[0])

    def responsibilities(self, rows: Any) -> Array:
        return _gathered(self.assign(rows), "responsibilities", rows.shape[0])

    def impute(self, rows: Any) -> Array:
        """A copy of the rows, with each missing cell at its conditional expectation."""
        filled = Data(rows).dense().astype(float)
        for block in self._assign_all(rows, "responsibilities"):
            if np.isnan(own := filled[block.rows]).any():
                own[:] = self.family.impute(self._scoring, own, block.responsibilities)
        return filled

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent rows, and the component of each. No draw depends on the number of threads."""
        size, count = len(self.family.columns), len(self._scoring["weights"])
        # Long enough that preparing the components is a small part of each.
        length = max(_DRAWN_CELLS // (size + 2), 8 * count * self.family.width // size)
        if 2 * n_rows <= length:
            return self._draw(n_rows, rng)
        rows, labels = np.empty((n_rows, size)), np.empty(n_rows, np.int64)
        cuts = list(runs(n_rows, even_length(n_rows, max(2, -(-n_rows // length)))))

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            run, own = task
            rows[run], labels[run] = self._draw(run.stop - run.start, own)

        with single_threaded_blas():
            Workers(usable_cores()).share(fill, [*zip(cuts, rng.spawn(len(cuts)), strict=True)])
        return rows, labels

    def _draw(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        bounds = self._scoring["weights"].cumsum()[None, None]
        labels = kernels.draw_levels(bounds, np.zeros(n_rows, np.int64), new_key(rng))[:, 0]
        rows = self.family.sample(self._scoring, labels, rng)
        return rows, labels % self.n_components if self.predictive else labels


def _gathered(blocks: Iterator[Assignment], name: Detail, n_rows: int) -> Array:
    """One field of all the blocks, as one array."""
    result = None
    for block in blocks:
        values = getattr(block, name)
        if len(values) == n_rows:
            result = np.ascontiguousarray(values)
            continue
        if result is None:
            result = np.empty((n_rows, *values.shape[1:]), values.dtype)
        result[block.rows] = values
    assert result is not None
    return result
