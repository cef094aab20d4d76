"""Scales read from the data, for variance floors and default priors.

A column's total variance is no guide: it dwarfs tight clusters that lie far apart.
"""

from dataclasses import replace

import numpy as np

from mixpipe import kernels
from mixpipe.core import scans
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array, Parameters

_SURVEYED_CELLS = 500_000


def survey_columns(data: Data) -> Parameters:
    """Each column's middle value, and the variance below which values cannot be told apart."""
    sample = data.sample()
    if sample.rows.size > _SURVEYED_CELLS:
        sample = sample.thin(max(1000, _SURVEYED_CELLS // len(data.columns)))
    columns = np.array(sample.dense().T, dtype=float, order="C")
    columns.sort(axis=1)
    spans = np.fmax.reduce(columns, axis=1) - columns[:, 0]
    for index in np.flatnonzero((spans > 0) & (spans < 1e-100))[:1]:
        raise MixpipeError(
            f"Column {data.columns[index]!r} varies by only {spans[index]:.3g}, which is too "
            "little to square. Multiply it by a power of ten."
        )
    gaps = np.diff(columns, axis=1, append=np.inf)
    gaps[~(gaps > 1e-15 * np.abs(columns))] = np.inf  # Missing, tied, or tied but for rounding.
    ranks = np.isfinite(gaps).cumsum(axis=1)
    n_gaps = ranks[:, -1].copy()
    # Among the distinct values, so that repeating a row or weighting it gives the same digits.
    centre = columns[np.arange(len(gaps)), (2 * ranks >= n_gaps[:, None]).argmax(axis=1)]
    gaps.sort(axis=1)
    resolution = gaps[np.arange(len(gaps)), n_gaps // 20]
    # Rounding to a grid has variance step^2 / 12. The cap spares columns with just a few values.
    variance = sample.mean_and_variance()[1]
    floor = np.minimum(resolution**2 / 12, 1e-4 * variance)
    if len(constant := np.flatnonzero(n_gaps == 0)):  # They may yet vary outside the sample.
        low, high = scans.extremes(data.source, constant)
        spans, centre = high - low, np.nan_to_num(centre)
        floor[constant] = np.where(spans > 0, 1e-4 * spans**2 / data.n_rows, 1e-6)
        n_gaps[constant] = spans > 0
    return {
        "centre": centre,
        "floor": floor,
        "step": np.where(np.isfinite(resolution), resolution, 0),
        "variance": variance,
        "n_values": n_gaps + 1,
        "n_surveyed": np.array(sample.n_rows),
        "n_rows": np.array(data.n_counted),
    }


def cluster_covariance(sample: Data, facts: Parameters, diagonal: bool) -> Array:
    """The covariance within evident clusters, at the size of the tightest of them."""
    sample, floor = sample.distinct().thin(2000), facts["floor"]
    complete = np.flatnonzero(~np.isnan(sample.rows).any(axis=1))
    enough = len(complete) >= min(sample.n_rows, 10 * len(floor))
    sample = sample.take(complete) if enough else replace(sample, rows=sample.filled())
    rows, weights = sample.dense().astype(float), sample.row_weights()
    labels = _evident_clusters(sample, floor + facts["step"] ** 2 / 4)
    counts, residuals = _residuals(rows, weights, labels)
    shares = weights / weights.sum()
    variances = shares @ residuals**2 + floor

    sizes = np.bincount(labels, weights * (residuals**2 / variances).mean(axis=1)) / counts
    sizeable = np.bincount(labels) >= 10
    tightest = np.clip(sizes[sizeable].min(initial=1.0), 1e-3, 1.0)
    if diagonal:
        return tightest * variances + floor
    # Few rows per column say little about correlations, so those are shrunk.
    trust = len(rows) / (len(rows) + rows.shape[1])
    pooled = (residuals.T * shares) @ residuals
    return tightest * (trust * pooled + (1 - trust) * np.diag(variances)) + np.diag(floor)


def _evident_clusters(sample: Data, floor: Array) -> Array:
    """The k-means partition of greatest classification likelihood, which halves no Gaussian."""
    rows, weights = sample.dense().astype(float), sample.row_weights()
    points = np.ascontiguousarray(sample.standardised().T)
    most = max(1, min(64, len(rows) // 3))
    seeds = kernels.seed_centres(points, weights, np.random.default_rng(0).random((most, 3)))

    def merit(labels: Array) -> float:
        counts, residuals = _residuals(rows, weights, labels)
        shares = counts / counts.sum()
        variances = weights @ residuals**2 / counts.sum() + floor
        cost = len(counts) * (rows.shape[1] + 1) * np.log(len(rows)) / (2 * len(rows))
        return shares @ np.log(shares) - 0.5 * np.log(variances).sum() - cost

    sizes = (size for size in (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64) if size <= most)
    partitions = (kernels.lloyd(points, weights, seeds[:size].copy(), 3) for size in sizes)
    return max((np.unique(labels, return_inverse=True)[1] for labels in partitions), key=merit)


def _residuals(rows: Array, weights: Array, labels: Array) -> tuple[Array, Array]:
    members = (labels == np.arange(labels.max() + 1)[:, None]) * weights
    counts = members.sum(axis=1)
    return counts, rows - (members @ rows / counts[:, None])[labels]
