"""Where a Gaussian likelihood is unbounded: spotting such components, and naming the cause."""

import numpy as np

from mixpipe import kernels
from mixpipe.core.data import Data
from mixpipe.core.errors import listed
from mixpipe.core.parameters import outer, variances_of
from mixpipe.core.types import Array, Parameters
from mixpipe.families.normal.geometry import whiten
from mixpipe.families.normal.structures import Structure

_SPARE_ROWS = 4  # With fewer beyond those it needs, a component can be thin by chance.
_THIN = 0.05  # As a share of the average component's variance in the same direction.
_MOST_STRAYS = 2


def flat_directions(covariances: Array, floor: Array) -> Array:
    """In how many directions each covariance is at the floor."""
    limits = 1.001 * np.maximum(floor, 1e-11 * variances_of(covariances))
    if covariances.ndim == 2:
        return (covariances <= limits).sum(axis=1)
    if kernels.exceeds_floor(np.ascontiguousarray(covariances), limits.max(axis=0)).all():
        return np.zeros(len(covariances), int)
    units = np.sqrt(limits[:, :, None] * limits[:, None, :])
    return (np.linalg.eigvalsh(covariances / units) <= 1).sum(axis=1)


def thin_by_chance(covariances: Array, counts: Array, structure: Structure) -> Array:
    """Components made of a few rows that happen to line up."""
    few = counts < structure.rows_needed(covariances.shape[1]) + _SPARE_ROWS
    if structure.shared or not few.any():
        return np.zeros(len(counts), bool)
    typical = np.average(covariances, axis=0, weights=counts)
    if structure.diagonal:
        return few & ((covariances / typical).min(axis=1) < _THIN)
    whitener = whiten(typical[None])[0]
    return few & (np.linalg.eigvalsh(whitener.mT @ covariances @ whitener)[:, 0] < _THIN)


def unjustified(thin: Array, parameters: Parameters, counts: Array, steps: Array) -> Array:
    """The thin components that would not stand apart from the rest if they had the usual width.

    The others are real: an outlier, a code such as -9999, a cluster in which a column is constant.
    """
    means, covariances, size = parameters["means"], parameters["covariances"], len(steps)
    diagonal, typical = covariances.ndim == 2, np.average(covariances, axis=0, weights=counts)
    grid = steps**2 if diagonal else np.diag(steps**2)
    distances = _distances(means[thin], means, (covariances + typical) / 2 + grid)
    distances[np.flatnonzero(thin), np.arange(thin.sum())] = np.inf
    nearest, result = distances.min(axis=0), thin.copy()
    # The halves of one cluster are 7 apart; a few rows of its tail can be much farther.
    stray, far = counts[thin] < max(20, size + 1 if diagonal else 2 * size), 3 * size + 30
    apart = nearest > np.where(stray, far, 12)
    if stray.any() and not thin.all():
        # Slicing a cluster finely would make its tail seem far, so the rest also count as one.
        centre = np.average(means[~thin], axis=0, weights=counts[~thin])
        spread = covariances[~thin] + outer(means[~thin] - centre, diagonal)
        spread = np.average(spread, axis=0, weights=counts[~thin]) + grid
        outside = _distances(means[thin], centre[None], spread[None])[0] > far
        apart &= ~stray | ((outside | (nearest > 100 * far)) & (stray.sum() <= _MOST_STRAYS))
    result[thin] = ~apart
    return result


def _distances(points: Array, means: Array, covariances: Array) -> Array:
    """K x n squared Mahalanobis distances."""
    offsets, whiteners = points - means[:, None], whiten(covariances)[0]
    white = offsets * whiteners.mT if covariances.ndim == 2 else offsets @ whiteners
    return (white**2).sum(axis=2)


def redundancies(data: Data, facts: Parameters, parameters: Parameters) -> list[str]:
    """Columns that tell nothing new, and rows too few to span the columns."""
    names, notes = np.array(data.columns), []
    average = np.tensordot(parameters["weights"], parameters["covariances"], 1)
    if (constant := facts["n_values"] == 1).any():
        notes.append(
            f"Constant, so given a small fixed variance: column {listed(names[constant])}."
        )
    if average.ndim == 2 and facts["n_rows"] <= len(names):
        notes.append(
            f"{data.n_rows} rows are too few for full covariances of {len(names)} columns, so "
            "those were regularised."
        )
    elif average.ndim == 2 and (dependent := _collinear(data, facts, average) & ~constant).any():
        notes.append(
            f"Columns {listed(names[dependent])} are collinear (identical, or one follows from "
            "others), so their covariance is nearly singular."
        )
    return notes


def causes(
    data: Data, facts: Parameters, structure: Structure, parameters: Parameters
) -> list[str]:
    """What in the data makes the covariances of greatest likelihood singular."""
    notes, n_values = redundancies(data, facts, parameters), facts["n_values"]
    covariances = parameters["covariances"]
    average = np.tensordot(parameters["weights"], covariances, 1)
    floor = np.full(len(n_values), facts["floor"].min()) if structure.round else facts["floor"]
    if len(
        flat := np.flatnonzero(
            flat_directions(covariances, floor) > flat_directions(average[None], floor)
        )
    ):
        notes.append(
            f"Component {listed(flat)} has no spread in some direction (outliers, or tied values), "
            "so its variance there is a floor, which inflates the likelihood."
        )
    repeating = np.flatnonzero((n_values >= 10) & (n_values <= facts["n_surveyed"] - 4))
    return notes + (_ties(data.sample(), repeating) if len(repeating) else [])


def _collinear(data: Data, facts: Parameters, average: Array) -> Array:
    """The columns in a direction that is thin within the components, and that no row leaves."""
    if kernels.exceeds_floor(average[None], 0.01 * np.diag(average))[0]:
        return np.zeros(len(average), bool)
    scales = np.sqrt(np.diag(average))
    values, vectors = np.linalg.eigh(average / np.outer(scales, scales))
    thin = vectors[:, values < 0.01]
    along = (data.sample().rows - facts["centre"]) / scales @ thin
    along = along[~np.isnan(along).any(axis=1)]
    spreads = along.var(axis=0) if len(along) > len(average) else np.inf
    flat = spreads <= facts["floor"] / scales**2 @ thin**2 + 1e-10
    return (thin[:, flat] ** 2).sum(axis=1) > 0.01


def _ties(sample: Data, columns: Array) -> list[str]:
    """A value that repeats far more often than any other, which a spike would sit on."""
    found = []
    for column in columns:
        cells = sample.rows[:, column]
        values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
        if counts.max() >= max(5, 0.02 * sample.n_rows, 4 * np.sort(counts)[-2]):
            share, value = counts.max() / sample.n_rows, values[counts.argmax()]
            found.append(f"column {sample.columns[column]!r} is {value:g} in {share:.0%} of rows")
    more = f" (and {len(found) - 3} more columns)" if len(found) > 3 else ""
    return [f"Tied values, which no Gaussian describes well: {'; '.join(found[:3])}{more}."] * bool(
        found
    )
