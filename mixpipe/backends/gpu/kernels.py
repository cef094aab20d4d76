# mypy: disable-error-code="no-untyped-def"
"""Triton kernels for linear scores. Features exist only on the chip, a tile at a time.

Each program writes float64 sums of its own, so no result depends on the order in which they run.
The arguments are those of a `Table`; Triton reads annotations, so only constants have one.
"""

import triton
import triton.language as tl


@triton.jit
def _features(columns, stride, factors, n_features, indices, rows):
    """The tile of features at `indices`. Those past the last are ones."""
    first = tl.load(factors + indices, indices < n_features, 0)
    second = tl.load(factors + n_features + indices, indices < n_features, 0)
    cells = columns + rows[None, :]
    return tl.load(cells + first[:, None] * stride) * tl.load(cells + second[:, None] * stride)


@triton.jit
def _product(left, right, start):
    return tl.dot(left, right, start, input_precision="ieee", out_dtype=left.dtype)


@triton.jit
def _store_sums(partial_sums, sums, components, indices, size, n_features):
    """Into programs x M x K x F."""
    first = (tl.program_id(1) * tl.num_programs(2) + tl.program_id(2)) * size
    cells = partial_sums + (first + components[:, None]) * n_features + indices[None, :]
    tl.store(cells, sums, (components[:, None] < size) & (indices[None, :] < n_features))


@triton.jit
def find_responsibilities(
    columns,
    stride,
    factors,
    weights,
    coefficients,
    output,
    partial_totals,
    n_rows,
    n_features,
    width,
    size,
    COMPONENTS: tl.constexpr,
    FEATURES: tl.constexpr,
    ROWS: tl.constexpr,
    NEGLIGIBLE: tl.constexpr,
    FUSED: tl.constexpr,
):
    """Features, the product with M x `size` x `width` coefficients, and the softmax.

    If one tile holds all the features, FUSED takes the second product too and `output` gets the
    sums. Otherwise it gets the weighted responsibilities, for `collect`.
    """
    dtype: tl.constexpr = columns.dtype.element_ty
    components = tl.arange(0, COMPONENTS)
    real, own = components[:, None] < size, tl.program_id(2) * size + components[:, None]
    sums, totals = tl.zeros((COMPONENTS, FEATURES), tl.float64), tl.zeros((ROWS,), tl.float64)
    for start in range(tl.program_id(1) * ROWS, n_rows, tl.num_programs(1) * ROWS):
        rows = tl.multiple_of(start, ROWS) + tl.arange(0, ROWS)
        scores, features = tl.zeros((COMPONENTS, ROWS), dtype), tl.zeros((FEATURES, ROWS), dtype)
        for first in range(0, FEATURES if FUSED else n_features, FEATURES):
            indices = first + tl.arange(0, FEATURES)
            features = _features(columns, stride, factors, n_features, indices, rows)
            used = real & (indices[None, :] < n_features)
            slopes = tl.load(coefficients + own * width + indices[None, :], used, 0.0)
            scores = _product(slopes, features, scores)
        scores = tl.where(real, scores, -float("inf"))
        peaks = tl.max(scores, 0)
        scores -= peaks[None, :]
        responsibilities = tl.where(scores < NEGLIGIBLE, 0.0, tl.exp(scores))
        masses, counts = tl.sum(responsibilities, 0), tl.load(weights + rows)
        totals += ((peaks + tl.log(masses)) * counts).to(tl.float64)
        responsibilities *= (counts / masses)[None, :]
        if FUSED:
            nothing = tl.zeros((COMPONENTS, FEATURES), dtype)
            sums += _product(responsibilities, tl.trans(features), nothing).to(tl.float64)
        else:
            tl.store(output + own * n_rows + rows[None, :], responsibilities, real)
    if FUSED:
        _store_sums(output, sums, components, tl.arange(0, FEATURES), size, n_features)
    program = tl.program_id(1) * tl.num_programs(2) + tl.program_id(2)
    tl.store(partial_totals + program, tl.sum(totals, 0))


@triton.jit
def collect(
    columns,
    stride,
    factors,
    responsibilities,
    partial_sums,
    n_rows,
    n_features,
    size,
    COMPONENTS: tl.constexpr,
    FEATURES: tl.constexpr,
    ROWS: tl.constexpr,
    TILE: tl.constexpr,
):
    """The second product. Neighbouring programs take other features of the same rows."""
    dtype: tl.constexpr = columns.dtype.element_ty
    components = tl.arange(0, COMPONENTS)
    real, own = components[:, None] < size, tl.program_id(2) * size + components[:, None]
    indices = tl.program_id(0) * FEATURES + tl.arange(0, FEATURES)
    sums = tl.zeros((COMPONENTS, FEATURES), tl.float64)
    for start in range(tl.program_id(1) * TILE, n_rows, tl.num_programs(1) * TILE):
        part = tl.zeros((COMPONENTS, FEATURES), dtype)
        for offset in range(0, TILE, ROWS):
            rows = tl.multiple_of(start + offset, ROWS) + tl.arange(0, ROWS)
            features = _features(columns, stride, factors, n_features, indices, rows)
            found = tl.load(responsibilities + own * n_rows + rows[None, :], real, 0.0)
            part = _product(found, tl.trans(features), part)
        sums += part.to(tl.float64)
    _store_sums(partial_sums, sums, components, indices, size, n_features)
