"""The pass for linear scores: per tile of rows, features, a product, softmax, a second product."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.kernels.exponential import normalise
from mixpipe.kernels.jit import inner, kernel
from mixpipe.kernels.keyed import choose
from mixpipe.kernels.lanes import LANES, aligned, tables
from mixpipe.kernels.sparse import add_counts, add_scores


@inner
def _expand(values: Array, centre: Array, pairs: Array, features: Array) -> None:
    """Fill F x B features: 1, the centred columns, then the products of pairs of those."""
    n_rows, n_columns = values.shape
    for n in range(n_rows):
        features[0, n] = 1.0
    for column in range(n_columns):
        for n in range(n_rows):
            features[1 + column, n] = values[n, column] - centre[column]
    for pair in range(len(pairs)):
        first, second = features[1 + pairs[pair, 0]], features[1 + pairs[pair, 1]]
        product = features[1 + n_columns + pair]
        for n in range(n_rows):
            product[n] = first[n] * second[n]


@kernel
def linear_pass(
    values: Array,
    centre: Array,
    pairs: Array,
    starts: Array,
    ones: Array,
    coefficients: Array,
    log_weights: Array,
    weights: Array,
    responsibilities: Array,
    key: int | None,
) -> tuple[Array, Array]:
    """The K x F sums of responsibility times features, and each row's log-density.

    The first five arguments are the fields of `Features`. Given N x K room in `responsibilities`,
    it fills that in place of the sums. An empty `weights` means that each row counts once.
    `log_weights` has a row for each model whose components are in `coefficients`; their
    log-densities add. With a `key`, rows are drawn to components and not shared among them.
    """
    n_rows, n_components = len(values), len(coefficients)
    n_models, size = log_weights.shape
    n_dense = 1 + values.shape[1] + len(pairs)
    n_sparse = coefficients.shape[1] - n_dense
    n_groups = -(-n_components // LANES)

    dense, table = np.empty((n_components, n_dense)), tables(n_groups, n_sparse)
    for k in range(n_components):
        for f in range(n_dense):
            dense[k, f] = coefficients[k, f]
        dense[k, 0] += log_weights[k // size, k % size]
        for f in range(n_sparse):
            table[k // LANES, f, k % LANES] = coefficients[k, n_dense + f]

    tile = min(n_rows, max(64, min(256, 32768 // (n_dense + n_components) // 16 * 16)))
    features, scores = aligned(n_dense, tile), aligned(n_components, tile)
    part, counts = np.empty((n_components, n_dense)), tables(n_groups, n_sparse)
    sums, log_density = np.zeros(coefficients.shape), np.zeros(n_rows)
    totals, own_density = np.empty(tile), np.empty(tile)
    for start in range(0, n_rows, tile):
        stop = min(start + tile, n_rows)
        if stop - start < tile:
            features = np.empty((n_dense, stop - start))
            scores = np.empty((n_components, stop - start))
        _expand(values[start:stop], centre, pairs, features)
        np.dot(dense, features, scores)
        if len(ones):
            add_scores(starts[start:], ones, table, scores)
        for model in range(n_models):
            own = scores[model * size : (model + 1) * size]
            normalise(own, weights[start : stop if key is None else 0], own_density, totals)
            for n in range(stop - start):
                log_density[start + n] += own_density[n]
            if key is not None:
                choose(own, weights[start:stop], key + start, model)
        if len(responsibilities):
            for n in range(stop - start):
                for k in range(n_components):
                    responsibilities[start + n, k] = scores[k, n]
            continue
        np.dot(scores, features.T, part)
        for k in range(n_components):
            for f in range(n_dense):
                sums[k, f] += part[k, f]
        if len(ones):
            add_counts(starts[start:], ones, counts, scores)

    for k in range(n_components):
        for f in range(n_sparse):
            sums[k, n_dense + f] = counts[k // LANES, f, k % LANES]
    return sums, log_density
