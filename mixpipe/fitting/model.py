"""A fitted mixture: it scores, assigns and draws rows, and knows nothing of how it was fitted."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from math import log, prod
from operator import iadd
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.backends.block import assign_block
from mixpipe.backends.cpu import CPU, for_one_pass
from mixpipe.backends.threads import Workers, single_threaded_blas
from mixpipe.core.backend import Assignment, Backend, Detail, Rows
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError, counted, require_two_axes
from mixpipe.core.family import neutral
from mixpipe.core.random import new_key
from mixpipe.core.scorer import Scorer
from mixpipe.core.source import Piece, Source, even_length, runs
from mixpipe.core.sparse import kept_sparse
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.mixing import Known, Noise

_BRIEF = 2_000_000  # Multiplications that take about as long as opening a backend.
_FEW_CELLS = 10_000  # With more, BLAS would wake threads of its own.
_DRAWN_CELLS = 2**17


@dataclass(frozen=True, eq=False)
class Model:
    family: Specification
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
        return self.family.count_parameters(self.parameters)

    @property
    def noise_weight(self) -> float | None:
        weights = self.parameters.get("noise_weight")
        return None if weights is None else float(weights[0])

    @property
    def classes(self) -> Array | None:
        """The known classes, whose components come first."""
        known = self.family.term(Known)
        return known.classes if known else None

    def bic(self, log_likelihood: float, n_rows: float) -> float:
        return -2 * log_likelihood + self.n_parameters * log(n_rows)

    def aic(self, log_likelihood: float) -> float:
        return -2 * log_likelihood + 2 * self.n_parameters

    def assign(self, rows: Any, detail: Detail = "responsibilities") -> Iterator[Assignment]:
        """Where the rows belong, a block at a time."""
        for block in self._assign_all(rows, "responsibilities" if self.predictive else detail):
            if self.predictive:
                found, size = block.responsibilities, len(self.predictive["weights"])
                own = found[:, :size].reshape(len(found), -1, self.n_components).sum(axis=1)
                components = (found := np.hstack([own, found[:, size:]])).argmax(axis=1)
                components[components == self.n_components] = -1
                block = block._replace(components=components, responsibilities=found)
            yield block

    def assign_data(self, data: Data) -> Iterator[Assignment]:
        """With the rows' weights, and by the components that score: see `predictive`."""
        with self._open(data) as opened:
            yield from opened.assign(*self._terms())

    def _require_width(self, shape: tuple[int, ...]) -> None:
        """The kernels check no bounds."""
        require_two_axes(len(shape))
        if shape[1] - (width := len(self.family.columns)) not in (0, self.classes is not None):
            raise MixpipeError(f"The rows have {counted(shape[1], 'column')}, not {width}.")

    @property
    def _scoring(self) -> Parameters:
        return self.predictive or self.parameters

    def _open(self, data: Data) -> AbstractContextManager[Rows]:
        self._require_width(data.rows.shape)
        if self.noise_weight is None:
            rows = kept_sparse(data.rows, self.family.family)
            data = data if rows is data.rows else replace(data, rows=rows)
        backend = for_one_pass(self.backend, data)
        return backend.open(data, self.family, len(self._scoring["weights"]))

    def _terms(self) -> tuple[Scorer, Array]:
        return self.family.scorer(self._scoring, self.n_components), np.log(
            self._scoring["weights"]
        )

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
        with self._open(Data(rows)) as opened:
            yield from opened.assign(*self._terms(), detail)

    def log_likelihood(self, data: Data) -> float:
        with self._open(data) as opened:
            total = opened.expect(*self._terms())[1]
        if noise := self.family.term(Noise):  # As in `log_density`.

            def weigh_beyond(_: int, piece: Piece) -> Piece:
                weights = 1.0 if piece.weights is None else piece.weights
                return piece._replace(weights=weights * noise.outside(piece.rows))

            if data.source.fold(lambda at, piece: bool(weigh_beyond(at, piece).counted.size), max):
                beyond = data.changed(weigh_beyond, data.columns)
                with self._open(beyond) as opened:
                    total += opened.expect(*self._without_noise()._terms())[1]
                    total -= opened.expect(*self._terms())[1]
        return total

    def log_density(self, rows: Any) -> Array:
        found = _gathered(self._assign_all(rows, "log_density"), "log_density", rows.shape[0])
        if noise := self.family.term(Noise):
            # Beyond its box the noise still takes the outliers, but has no density to give them.
            source = Data(rows).source
            beyond = np.concatenate(source.fold(lambda _, piece: [noise.outside(piece.rows)], iadd))
            if beyond.any():
                found[beyond] = self._without_noise().log_density(
                    source.take(np.flatnonzero(beyond)).rows
                )
        return found

    def _without_noise(self) -> "Model":
        terms = (term for term in self.family.terms if not isinstance(term, Noise))
        return replace(self, family=self.family.with_terms(*terms))

    def labels(self, rows: Any) -> Array:
        return _gathered(self.assign(rows, "components"), "components", rows.shape[0])

    def responsibilities(self, rows: Any) -> Array:
        return _gathered(self.assign(rows), "responsibilities", rows.shape[0])

    def class_probabilities(self, rows: Any) -> Array:
        """Given that each row is of one of the known classes."""
        known = self.family.term(Known)
        assert known
        found = known.by_class(self.responsibilities(rows)).clip(1e-300)
        return found / found.sum(axis=1, keepdims=True)

    def impute(self, rows: Any) -> Array:
        """A copy of the rows, with each missing modelled cell at its conditional expectation."""
        filled, noise = Data(rows).dense().astype(float), self.family.term(Noise)
        missing = np.isnan(filled) if noise else None
        for block in self._without_noise()._assign_all(rows, "responsibilities"):
            for part in self.family.parts:
                if np.isnan(cells := filled[block.rows, part.indices]).any():
                    own = part.family.impute(part.own(self._scoring), cells, block.responsibilities)
                    filled[block.rows, part.indices] = own
        if noise and missing is not None:
            coded = [part.indices for part in self.family.parts if part.kind == "level"]
            missing[:, np.concatenate([[], *coded]).astype(int)] = False
            middles = np.zeros(filled.shape[1])
            middles[noise.indices] = (noise.low + noise.high) / 2
            filled += (
                missing * self.responsibilities(rows)[:, -1:] * np.nan_to_num(middles - filled)
            )
        return filled

    def sample(
        self, n_rows: int, rng: np.random.Generator, component: int | None = None
    ) -> tuple[Array, Array]:
        """Independent rows of the modelled columns, and the component of each.

        No draw depends on the number of threads.
        """
        weights = self._scoring["weights"]
        numbers = np.arange(count := len(weights)) % self.n_components
        if self.noise_weight is not None:
            weights, numbers = np.append(weights, self.noise_weight), np.append(numbers, -1)
        if component is not None and component not in numbers:
            raise MixpipeError(
                f"component={component!r} is not among {numbers.min()} to {numbers.max()}."
            )
        bounds = (weights if component is None else weights * (numbers == component)).cumsum()

        def draw(n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
            labels = kernels.draw_levels(
                bounds[None, None], np.zeros(n_rows, np.int64), new_key(rng)
            )[:, 0]
            return self._draw(labels, rng), labels if len(
                numbers
            ) == self.n_components else numbers[labels]

        size = len(self.family.modelled)
        # Long enough that preparing the components is a small part of each.
        length = max(_DRAWN_CELLS // (size + 2), 8 * count * self.family.width // size)
        if 2 * n_rows <= length:
            return draw(n_rows, rng)
        rows, labels = np.empty((n_rows, size)), np.empty(n_rows, np.int64)
        cuts = list(runs(n_rows, even_length(n_rows, max(2, -(-n_rows // length)))))

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            run, own = task
            rows[run], labels[run] = draw(run.stop - run.start, own)

        with single_threaded_blas():
            Workers().share(fill, [*zip(cuts, rng.spawn(len(cuts)), strict=True)])
        return rows, labels

    def _draw(self, labels: Array, rng: np.random.Generator) -> Array:
        """A label beyond the last component stands for noise."""
        family, noise, last = (
            self.family,
            self.family.term(Noise),
            len(self._scoring["weights"]) - 1,
        )
        if len(family.parts) == 1 and not noise:
            return family.parts[0].family.sample(family.parts[0].own(self._scoring), labels, rng)
        rows, noisy = np.empty((len(labels), len(family.columns))), np.flatnonzero(labels > last)
        for part in family.parts:
            rows[:, part.indices] = part.family.sample(
                part.own(self._scoring), labels.clip(0, last), rng
            )
        if noise:
            rows[noisy[:, None], noise.indices] = noise.sample(len(noisy), rng)
            for part in (part for part in family.parts if part.kind == "level"):
                rows[noisy[:, None], part.indices] = part.family.sample(
                    neutral(part.family, 1), 0 * noisy, rng
                )
        return rows[:, family.modelled]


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
