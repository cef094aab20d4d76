"""Where a fit starts. Starts are made of responsibilities, so they suit every family."""

from dataclasses import dataclass
from functools import cached_property, reduce
from math import log
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.algorithms.em import EM
from mixpipe.backends.block import one_hot
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.features import Features
from mixpipe.core.source import runs
from mixpipe.core.types import Array, Parameters

NAMED_STARTS = ("auto", "kmeans", "random", "uniform")


@dataclass
class Starts:
    """Makes first states for one problem, from a sample of its data."""

    problem: Problem
    algorithm: Algorithm
    data: Data

    @cached_property
    def sample(self) -> Data:
        return self.data.sample().distinct()

    @cached_property
    def block(self) -> Features:
        return self.problem.family.encode(self.sample.rows)

    @cached_property
    def points(self) -> Array:
        return self.problem.family.coordinates(self.sample)

    def make(self, init: Any, n_components: int, rng: np.random.Generator) -> State:
        """`init` is one of `NAMED_STARTS`, a label for each row, or a dict of parameters."""
        problem, algorithm, family = self.problem, self.algorithm, self.problem.family
        if isinstance(init, dict):
            return algorithm.start(problem, self._completed(init, n_components, rng))
        if not isinstance(init, str):
            labels = _codes(init, self.data.n_rows, n_components)
            return algorithm.restart(problem, self._tally(labels, n_components))
        if init == "uniform":
            alike = pooled(problem, self.data, n_components)
            return algorithm.start(problem, family.holding(alike | family.uniform(alike, rng)))
        if init == "auto" and family.pinned:  # The fixed values say which component is which.
            return self.make({}, n_components, rng)
        return algorithm.restart(problem, self._drawn(init, n_components, rng))

    def statistics(self, responsibilities: Array) -> Array:
        """From K x n responsibilities for the sample, scaled up to all the rows."""
        sample = self.sample
        weights = sample.row_weights() * (self.problem.rows.total_weight / sample.total_weight)
        return self.problem.family.statistics(
            self.block, np.multiply(responsibilities, weights, order="C")
        )

    def _tally(self, labels: Array, n_components: int) -> Array:
        """In runs that no backend chooses, since missing cells are filled from their own run."""
        family = self.problem.family

        def statistics(run: slice) -> Array:
            rows, weights, _ = self.data.source.read(run)
            shares = one_hot(labels[run], n_components) * (1.0 if weights is None else weights)
            return family.statistics(family.encode(rows), shares)

        length = 2**20 // max(n_components, len(family.columns))
        return reduce(family.combine, map(statistics, runs(len(labels), length)))

    def _drawn(self, init: str, n_components: int, rng: np.random.Generator) -> Array:
        if init == "random":
            return self.statistics(rng.dirichlet(np.ones(n_components), self.sample.n_rows).T)
        labels = kmeans_labels(self.points, self.sample.row_weights(), n_components, rng)
        statistics = self.statistics(one_hot(labels, n_components))
        if (weights := self.problem.family.held.get("weights")) is not None:
            statistics[np.argsort(weights)] = statistics[np.argsort(statistics[:, 0])]
        return statistics

    def _completed(
        self, given: dict[str, Any], n_components: int, rng: np.random.Generator
    ) -> Parameters:
        """The user's parameters. Any left out are those of the whole data, with equal weights."""
        problem, family = self.problem, self.problem.family
        like = blank(problem, self.data, n_components)
        parameters = family.given(given, like, "init")
        known = parameters.keys() | family.held.keys()
        if next(name for name in like if name != "weights") not in known:
            # Without a location, copies of one component would stay copies for ever.
            like = EM().update(problem, self._drawn("kmeans", n_components, rng), None)
        elif known != like.keys():
            like = pooled(problem, self.data, n_components)
        return family.holding(like | parameters)


def components_in(init: Any) -> int:
    """How many components given labels or parameters describe."""
    if not isinstance(init, dict):
        return len(np.unique(init))
    return max((len(value) for value in init.values() if hasattr(value, "__len__")), default=1)


def kmeans_labels(points: Array, weights: Array, n_cells: int, rng: np.random.Generator) -> Array:
    """A partition of N x D points."""
    points = np.array(points.T, dtype=float, order="C")
    centres = kernels.seed_centres(points, weights, rng.random((n_cells, 2 + int(log(n_cells)))))
    return kernels.lloyd(points, weights, centres, 10)


def pooled(problem: Problem, data: Data, n_components: int) -> Parameters:
    """K copies of one component fitted to all of the data's sample."""
    return _copies(problem, data.sample().rows, data.sample().row_weights(), n_components)


def blank(problem: Problem, data: Data, n_components: int) -> Parameters:
    """Parameters of the right shapes, at the least cost."""
    return _copies(problem, data.sample().rows[:1], np.ones(1), n_components)


def _copies(problem: Problem, rows: Array, weights: Array, n_components: int) -> Parameters:
    family = problem.family
    own = n_components if family.pinned else 1  # Otherwise one estimate serves them all.
    statistics = family.statistics(family.encode(rows), weights[None]).repeat(own, axis=0)
    estimates = family.estimate(statistics, None).items()
    copies = {name: values.repeat(n_components // own, axis=0) for name, values in estimates}
    return family.holding({"weights": np.full(n_components, 1 / n_components), **copies})


def _codes(labels: Any, n_rows: int, n_components: int) -> Array:
    if np.shape(labels) != (n_rows,):
        raise MixpipeError(
            f"init has shape {np.shape(labels)}, not one label for each of {n_rows} rows."
        )
    classes, codes = np.unique(labels, return_inverse=True)
    if len(classes) != n_components:
        raise MixpipeError(
            f"init has {len(classes)} distinct labels, but n_components={n_components}."
        )
    return codes
