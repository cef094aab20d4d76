"""Where a run starts. Starts are made of responsibilities, so they suit every family."""

from dataclasses import replace
from functools import reduce
from math import log
from typing import Any

import numpy as np

from mixpipe import kernels
from mixpipe.algorithms import EM
from mixpipe.backends.block import one_hot
from mixpipe.core.algorithm import State
from mixpipe.core.conditional import ConditionalFamily
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.source import runs
from mixpipe.core.types import Array, Parameters
from mixpipe.fitting.task import Task, blank, pooled

_ROWS_PER_CELL, _WIDE = 10, 20


def start(task: Task, init: Any, n_components: int, rng: np.random.Generator) -> State:
    """`init` is the name of a start, a label for each row, or a dict of parameters."""
    problem, algorithm, family = task.problem, task.algorithm, task.problem.family
    if isinstance(init, dict):
        return algorithm.start(problem, _completed(task, init, n_components, rng))
    if not isinstance(init, str):
        labels = _codes(init, task.data.n_rows, n_components)
        return algorithm.restart(problem, _tallied(task, labels, n_components))
    if init == "uniform":
        alike = pooled(family, task.data.sample(), n_components)
        for part in family.parts:
            alike = alike | part.uniform(alike, rng)
        return algorithm.start(problem, family.holding(alike))
    if init == "auto" and family.pinned:  # The fixed values say which component is which.
        return start(task, {}, n_components, rng)
    return algorithm.restart(problem, _drawn(task, init, n_components, rng))


def _tallied(task: Task, labels: Array, n_components: int) -> Array:
    """In runs that no backend chooses, since missing cells are filled from their own run."""
    family = task.problem.family

    def statistics(run: slice) -> Array:
        rows, weights, _ = task.data.source.read(run)
        responsibilities = one_hot(labels[run], n_components) * (
            1.0 if weights is None else weights
        )
        return family.statistics(family.encode(rows), responsibilities)

    length = 2**20 // max(n_components, task.data.source.row_cells)
    return reduce(family.combine, map(statistics, runs(len(labels), length)))


def _drawn(task: Task, init: str, n_components: int, rng: np.random.Generator) -> Array:
    wanted = min(_ROWS_PER_CELL * n_components, task.data.n_counted)
    if init != "random" and task.data.sample().n_rows < wanted:
        return _finely_drawn(task, task.data.thin(wanted).distinct(), n_components, rng)
    weights, known = task.sample.row_weights(), _known(task, n_components)
    if init == "random":
        responsibilities = rng.dirichlet(np.ones(n_components), len(weights)).T
    elif init == "trimmed" and isinstance(family := task.problem.family.family, ConditionalFamily):
        labels = family.partition(task.block, weights, n_components, rng)  # As robust a start.
        responsibilities = one_hot(labels, n_components)
    else:
        seeds = known * weights if init == "auto" else None
        trusted = _trimmed(task.points, weights) if init == "trimmed" else weights
        points = task.sample.filled()[:, _measured(task)] if init == "unscaled" else task.points
        labels = kmeans_labels(points, trusted, n_components, rng, seeds)
        responsibilities = one_hot(labels, n_components) * (trusted > 0)
    if known.any():  # Each class takes the cluster that holds most of its rows.
        from scipy.optimize import linear_sum_assignment

        order = linear_sum_assignment(known * weights @ responsibilities.T, maximize=True)[1]
        responsibilities = np.where(known.any(axis=0), known, responsibilities[order])
    statistics = task.statistics(responsibilities)
    if (held := task.problem.family.held.get("weights")) is not None and not known.any():
        statistics[np.argsort(held)] = statistics[np.argsort(statistics[:, 0])]
    return statistics


def _finely_drawn(task: Task, sample: Data, n_components: int, rng: np.random.Generator) -> Array:
    """k-means on more rows than the usual sample has, and so with no K x n array."""
    family = task.problem.family
    labels = kmeans_labels(family.coordinates(sample), sample.row_weights(), n_components, rng)
    statistics = _tallied(replace(task, data=sample), labels, n_components)
    return family.scaled(statistics, task.data.total_weight / sample.total_weight)


def is_wide(task: Task) -> bool:
    """So many measurements tend to share a unit, and standardising would drown the few that vary
    most in the noise of the rest, as with principal components. One start leaves them unscaled.
    """
    return len(_measured(task)) >= _WIDE


def _measured(task: Task) -> list[int]:
    parts = task.problem.family.parts
    return [
        i for part in parts if part.kind == "real" and not part.whole_rows for i in part.indices
    ]


def _trimmed(points: Array, weights: Array) -> Array:
    """Outliers draw k-means' centres to them, so they get no weight (Cuesta-Albertos and others
    1997). They are the rows that lie twice as far out as nine in ten do.
    """
    distances = ((points - np.average(points, axis=0, weights=weights)) ** 2).sum(axis=1)
    limit = np.quantile(distances, 0.9, weights=weights, method="inverted_cdf")
    return weights * (distances <= 4 * limit * (1 + 1e-9))


def _known(task: Task, n_components: int) -> Array:
    """K x n: the responsibilities of the sample's rows whose class is known, and else 0."""
    codes = task.block.known
    return np.zeros((0, task.sample.n_rows)) if codes is None else one_hot(codes, n_components)


def _completed(
    task: Task, given: dict[str, Any], n_components: int, rng: np.random.Generator
) -> Parameters:
    """The user's parameters. Any left out are those of the whole data, with equal weights."""
    family = task.problem.family
    like = blank(family, task.data, n_components)
    parameters = family.given(given, like, "init")
    known = parameters.keys() | family.held.keys()
    if next(name for name in like if name != "weights") not in known:
        # Without a location, copies of one component would stay copies for ever.
        like = EM().update(task.problem, _drawn(task, "kmeans", n_components, rng), None)
    elif known != like.keys():
        like = pooled(family, task.data.sample(), n_components)
    return family.holding(like | parameters)


def kmeans_labels(
    points: Array,
    weights: Array,
    n_cells: int,
    rng: np.random.Generator,
    seeds: Array | None = None,
) -> Array:
    """A partition of N x D points by k-means++ (Arthur and Vassilvitskii 2007).

    A cell that has some rows in the K x N `seeds` begins at their mean.
    """
    columns = np.array(points.T, dtype=float, order="C")
    centres = kernels.seed_centres(columns, weights, rng.random((n_cells, 2 + int(log(n_cells)))))
    if seeds is not None and (seeded := seeds.any(axis=1)).any():
        means = seeds[seeded] @ points / seeds[seeded].sum(axis=1, keepdims=True)
        distances = ((centres[:, None] - means) ** 2).sum(axis=2).min(axis=1)
        centres[~seeded] = centres[np.argsort(-distances)[: (~seeded).sum()]]
        centres[seeded] = means
    return kernels.lloyd(columns, weights, centres, 10)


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
