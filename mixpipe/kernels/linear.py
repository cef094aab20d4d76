"""The pass for linear scores: per tile of rows, features, a product, softmax, a second product."""

import numpy as np

from mixpipe.kernels.exponential import find_largest, normalise
from mixpipe.kernels.jit import Array, inner, kernel
from mixpipe.kernels.keyed import choose
from mixpipe.kernels.products import add_products, multiply
from mixpipe.kernels.sparse import add_counts, add_scores, blank_tables
from mixpipe.kernels.tiles import aligned, lay_out, tile_length
from mixpipe.kernels.vectors import LANES, WIDTH

_CHUNK = 128  # Products that are formed at a time, and so stay in the cache.
_NEVER = -1e290  # Stands for the log of no chance, as -inf cannot be multiplied by 0.


@inner
def _begin(values: Array, centre: Array, features: Array) -> None:
    """The first features: 1, then the centred columns. All are 0 beyond the last row."""
    n_rows, n_columns = values.shape
    for n in range(n_rows):
        features[0, n] = 1.0
    lay_out(values, features[1:])
    for column in range(n_columns):
        line, middle = features[1 + column], centre[column]
        for n in range(n_rows):
            line[n] -= middle
    if n_rows < features.shape[1]:
        for column in range(1 + n_columns):
            features[column, n_rows:].fill(0.0)


@inner
def _chunk_bounds(n_linear: int, n_dense: int) -> Array:
    """At multiples of four, so that no chunk's rubbish lands on the next one's sums."""
    bounds = np.zeros(1 + max(1, -((n_linear - n_dense) // _CHUNK)), np.int64)
    for number in range(1, len(bounds)):
        bounds[number] = min(n_dense, -(-n_linear // 4) * 4 + number * _CHUNK)
    return bounds


@inner
def _chunk(features: Array, n_linear: int, pairs: Array, bounds: Array, number: int) -> Array:
    """The features between two bounds. Their products replace those of the last chunk."""
    first, skipped = bounds[number], n_linear if number else 0
    chunk = features[skipped : skipped + bounds[number + 1] - first]
    for row in range(n_linear - skipped, len(chunk)):
        pair = first + row - n_linear
        left, right = features[1 + pairs[pair, 0]], features[1 + pairs[pair, 1]]
        product = chunk[row]
        for n in range(len(product)):
            product[n] = left[n] * right[n]
    return chunk


@kernel
def linear_pass(
    values: Array,
    centre: Array,
    pairs: Array,
    starts: Array,
    ones: Array,
    coefficients: Array,
    log_weights: Array,
    log_priors: Array,
    weights: Array,
    components: Array,
    responsibilities: Array,
    normalised: bool,
    key: int | None,
) -> tuple[Array, Array]:
    """The K x F sums of responsibility times features, and each row's log-density.

    The first five arguments are the fields of `Features`. Given room for N `components`, it fills
    that in place of the sums, and likewise any N x K `responsibilities`. An empty `weights` means
    that each row counts once. `log_weights` has a row for each model whose components are in
    `coefficients`; their log-densities add. With a `key`, rows are drawn to components and not
    shared among them. Unless `normalised`, there are only the components. Any MK x N
    `log_priors` are added to the scores, and replaced by the weighted responsibilities.
    """
    n_rows, n_components = len(values), len(coefficients)
    n_models, size = log_weights.shape
    n_linear = 1 + values.shape[1]
    n_dense = n_linear + len(pairs)
    n_sparse, bounds = coefficients.shape[1] - n_dense, _chunk_bounds(n_linear, n_dense)
    n_chunks = len(bounds) - 1

    dense, table = np.empty((n_components, n_dense)), blank_tables(n_components, n_sparse)
    for k in range(n_components):
        for f in range(n_dense):
            value = coefficients[k, f] + (0.0 if f else log_weights[k // size, k % size])
            dense[k, f] = _NEVER if value < _NEVER else value
        for f in range(n_sparse):
            table[k // LANES, f, k % LANES] = coefficients[k, n_dense + f]

    tile = tile_length(n_rows, n_dense + n_components)
    features, scores = aligned(bounds[1] + WIDTH, tile), aligned(n_components, tile)
    dense_sums = aligned(n_components + 3, n_dense + 3)
    counts = blank_tables(n_components, n_sparse)
    log_density, room = np.zeros(n_rows if normalised else 0), aligned(3, tile)
    own_density, totals, own_weights = room[0], room[1], room[2, : tile if len(weights) else 0]
    for start in range(0, n_rows, tile):
        stop = min(start + tile, n_rows)
        _begin(values[start:stop], centre, features)
        for n in range(stop - start if len(weights) else 0):
            own_weights[n] = weights[start + n]
        chunk = features
        for number in range(n_chunks):
            chunk = _chunk(features, n_linear, pairs, bounds, number)
            multiply(dense, bounds[number], chunk, scores, False)
        if len(ones):
            add_scores(starts[start : stop + 1], ones, table, scores)
        for k in range(len(log_priors)):
            line, own_priors = scores[k], log_priors[k, start:stop]
            for n in range(stop - start):
                line[n] += own_priors[n]
        for model in range(n_models if normalised else 0):
            own = scores[model * size : (model + 1) * size]
            normalise(own, own_weights[: tile if key is None else 0], own_density, totals)
            for n in range(stop - start):
                log_density[start + n] += -np.inf if own_density[n] <= _NEVER else own_density[n]
            if key is not None:
                choose(own, own_weights, key + start, model)
        for k in range(len(log_priors)):
            line, own_priors = scores[k], log_priors[k, start:stop]
            for n in range(stop - start):
                own_priors[n] = line[n]
        if len(components):
            find_largest(scores, components[start:stop], totals)
            own_rows = responsibilities[start:stop]
            for k in range(n_components):
                for n in range(len(own_rows)):
                    own_rows[n, k] = scores[k, n]
            continue
        for number in range(n_chunks - 1, -1, -1):  # The last is still there.
            if number < n_chunks - 1:
                chunk = _chunk(features, n_linear, pairs, bounds, number)
            add_products(scores, chunk, dense_sums, bounds[number], False)
        if len(ones):
            add_counts(starts[start : stop + 1], ones, counts, scores)

    sums = np.empty(coefficients.shape)
    for k in range(n_components):
        for f in range(n_dense):
            sums[k, f] = dense_sums[k, f]
        for f in range(n_sparse):
            sums[k, n_dense + f] = counts[k // LANES, f, k % LANES]
    return sums, log_density
