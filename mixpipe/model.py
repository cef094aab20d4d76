"""A fitted mixture: it scores, assigns and draws rows, and knows nothing of how it was fitted."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import log
from typing import Any

import numpy as np

from mixpipe.backends.cpu import CPU, for_one_pass
from mixpipe.core.backend import Assignment, Backend, Rows
from mixpipe.core.data import Data
from mixpipe.core.family import Family
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Parameters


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

    def assign(self, rows: Any) -> Iterator[Assignment]:
        """The rows' log-densities and responsibilities, a block at a time."""
        for block in self._assign_all(rows):
            shares = block.responsibilities
            if self.predictive:
                shares = shares.reshape(len(shares), -1, self.n_components).sum(axis=1)
            yield block._replace(responsibilities=shares)

    @property
    def _scoring(self) -> Parameters:
        return self.predictive or self.parameters

    @contextmanager
    def _opened(self, data: Data) -> Iterator[tuple[Rows, Scorer, Array]]:
        scorer, log_weights = self.family.scorer(self._scoring), np.log(self._scoring["weights"])
        backend = for_one_pass(self.backend, data)
        with backend.open(data, self.family, len(log_weights)) as rows:
            yield rows, scorer, log_weights

    def _assign_all(self, rows: Any) -> Iterator[Assignment]:
        with self._opened(Data(rows, self.family.columns)) as (opened, scorer, log_weights):
            yield from opened.assign(scorer, log_weights)

    def log_likelihood(self, data: Data) -> float:
        with self._opened(data) as (rows, scorer, log_weights):
            return rows.expect(scorer, log_weights)[1]

    def log_density(self, rows: Any) -> Array:
        return np.concatenate([block.log_density for block in self._assign_all(rows)])

    def labels(self, rows: Any) -> Array:
        return np.concatenate(
            [block.responsibilities.argmax(axis=1) for block in self.assign(rows)]
        )

    def responsibilities(self, rows: Any) -> Array:
        result = np.empty((rows.shape[0], self.n_components))
        for block in self.assign(rows):
            result[block.rows] = block.responsibilities
        return result

    def impute(self, rows: Any) -> Array:
        """A copy of the rows, with each missing cell at its conditional expectation."""
        filled = Data(rows).dense().astype(float)
        for block in self._assign_all(rows):
            if np.isnan(own := filled[block.rows]).any():
                own[:] = self.family.impute(self._scoring, own, block.responsibilities)
        return filled

    def sample(self, n_rows: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent rows, and the component of each."""
        weights = self._scoring["weights"]
        labels = rng.choice(len(weights), n_rows, p=weights / weights.sum())
        return self.family.sample(self._scoring, labels, rng), labels % self.n_components
