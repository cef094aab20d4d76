"""Where a fit starts. Starts are made of responsibilities, so they suit every family."""

from math import log
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.algorithms.em import EM
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.types import Array, Parameters

NAMED_STARTS = ("auto", "kmeans", "random", "uniform")


def first_state(
    problem: Problem, algorithm: Algorithm, data: Data, n_components: int, init: Any, seed: int
) -> State:
    """`init` is one of `NAMED_STARTS`, a label for each row, or a dict of parameters."""
    family, rng = problem.family, np.random.default_rng(seed)
    if isinstance(init, dict):
        return algorithm.start(problem, _completed(problem, data, n_components, init, rng))
    if not isinstance(init, str):
        labels = _codes(init, data.n_rows, n_components)
        statistics = problem.rows.tally(lambda rows: one_hot(labels[rows], n_components))
    elif init == "uniform":
        parameters = family.uniform(pooled(problem, data, n_components), rng)
        equal = {"weights": np.full(n_components, 1 / n_components)}
        return algorithm.start(problem, parameters | equal | family.held)
    else:
        statistics = _drawn(problem, data, n_components, init, rng)
    return algorithm.evaluate(problem, algorithm.update(problem, statistics, None))


def one_hot(labels: Array, n_components: int) -> Array:
    return (labels == np.arange(n_components)[:, None]).astype(float)


def kmeans_labels(points: Array, weights: Array, n_cells: int, rng: np.random.Generator) -> Array:
    """A partition of N x D points."""
    points = np.array(points.T, dtype=float, order="C")
    centres = kernels.seed_centres(points, weights, rng.random((n_cells, 2 + int(log(n_cells)))))
    return kernels.lloyd(points, weights, centres, 10)


def pooled(problem: Problem, data: Data, n_components: int) -> Parameters:
    """K copies of one component fitted to a sample of the data."""
    sample = data.sample()
    statistics = _tally(problem.family, sample, np.ones((1, sample.n_rows)))
    return EM().update(problem, np.repeat(statistics, n_components, axis=0), None)


def _tally(family: Family, sample: Data, responsibilities: Array) -> Array:
    return family.statistics(family.encode(sample.rows), responsibilities * sample.row_weights())


def _drawn(
    problem: Problem, data: Data, n_components: int, init: str, rng: np.random.Generator
) -> Array:
    """Statistics of a random or k-means partition of a sample, scaled up to all the rows."""
    family, sample = problem.family, data.sample().distinct()
    if init == "random":
        responsibilities = rng.dirichlet(np.ones(n_components), sample.n_rows).T.copy()
    else:
        labels = kmeans_labels(family.coordinates(sample), sample.row_weights(), n_components, rng)
        responsibilities = one_hot(labels, n_components)
    statistics = _tally(family, sample, responsibilities)
    return family.combine(statistics, statistics, (data.total_weight / sample.total_weight, 0))


def _completed(
    problem: Problem, data: Data, n_components: int, given: dict[str, Any], rng: np.random.Generator
) -> Parameters:
    """The user's parameters. Any left out are those of the whole data, with equal weights."""
    family = problem.family
    like = pooled(problem, data.thin(2), n_components)
    parameters = family.given(given, like, "init") | family.held
    if parameters.keys() == like.keys():
        return {name: parameters[name] for name in like}
    location = next(name for name in like if name != "weights")
    if location in parameters:
        return pooled(problem, data, n_components) | parameters
    # Copies of one component would stay copies for ever.
    return (
        EM().update(problem, _drawn(problem, data, n_components, "kmeans", rng), None) | parameters
    )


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
