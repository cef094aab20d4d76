"""What a column of numbers looks like: its stray cells, its point masses, its ties and its skew."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtri

from mixpipe.core import scans
from mixpipe.core.data import Data
from mixpipe.core.types import Array, Parameters
from mixpipe.families.normal.recording import FEWEST_TIES, PILE, Tally, padded, tally_weights
from mixpipe.families.normal.warp import modulus

_NEIGHBOURS, _FEW_VALUES, _MANY_VALUES = 3, 20, 30
_BINS, _MIXTURE_STEPS = 48, 12


class Shape(NamedTuple):
    origin: float = 0.0
    power: float = 1.0
    shift: float = 1.0
    ties: Array = np.empty(0)
    widths: Array = np.empty(0)
    masses: Array = np.empty(0)
    """Much-used values that lie apart from the rest, such as a code, or zero among amounts."""
    fences: tuple[float, float] = (-np.inf, np.inf)
    """Cells beyond them are strays."""
    reach: float = 1.0
    """About the range of the ordinary cells."""


def survey_shapes(data: Data, steps: Array, kept: set[int], skew: bool) -> Parameters:
    """A `Shape` for each column, as arrays. Those in `kept` are to stay as they are."""
    sample = data.sample()
    rows, weights = sample.dense().astype(float), tally_weights(data)
    tallies = [Tally.of(cells, weights) for cells in rows.T]
    if is_partial := sample.n_rows < data.n_counted:  # A stray is seldom in a sample.
        ends = np.column_stack(scans.extremes(data.source, np.arange(len(tallies))))
        tallies = [
            Tally.of(np.r_[own.values, end], np.r_[own.counts, 1e-3, 1e-3])
            for own, end in zip(tallies, ends, strict=True)
        ]
    shapes = [
        Shape() if index in kept else _shape(tally, steps[index], data.one_row, skew)
        for index, tally in enumerate(tallies)
    ]
    facts = {
        name: padded([*lines]) if name in ("ties", "widths", "masses") else np.array(lines)
        for name, lines in zip(Shape._fields, zip(*shapes, strict=True), strict=True)
    }
    strays = (rows < facts["fences"][:, 0]) | (rows > facts["fences"][:, 1])
    strays &= (rows[:, :, None] != facts["masses"]).all(axis=2)
    if (together := strays.sum(axis=1) > 1).sum() > 2:  # Errors do not agree: these are a group.
        facts["fences"][strays[together].sum(axis=0) > 2] = -np.inf, np.inf
    if is_partial and np.isfinite(facts["fences"]).any():  # They may be a small group instead.
        outside = scans.weight_outside(data.source, facts["fences"], facts["masses"])
        facts["fences"][outside >= FEWEST_TIES] = -np.inf, np.inf
    return facts


def _shape(tally: Tally, step: float, one_row: float, skew: bool) -> Shape:
    tied = _tied(tally)
    if (~tied).sum() < FEWEST_TIES:
        return Shape()
    fences = _fences(tally.at(~tied), one_row)
    inside = tied | ((tally.values > fences[0]) & (tally.values < fences[1]))
    tally, tied = tally.at(inside), tied[inside]
    body = tally.at(~tied)
    beyond = (tally.values < body.values[0]) | (tally.values > body.values[-1])
    origin, power, shift = (
        _transformation(tally.at(~beyond), tied[~beyond], step) if skew else Shape()[:3]
    )
    values, log_slopes = modulus(tally.values - origin, power, shift)
    mean = np.average(values[~tied], weights=body.counts)
    deviation = np.sqrt(np.average((values[~tied] - mean) ** 2, weights=body.counts))
    gaps = np.maximum(values[~tied][0] - values, values - values[~tied][-1])
    is_cut_off = (
        np.maximum(body.values[0] - tally.values, tally.values - body.values[-1]) > 2 * step
    )
    apart = is_cut_off & (gaps > deviation / 2) & (np.abs(values - mean) > 3 * deviation)
    if len(values) > _MANY_VALUES:
        # Amounts do not fade into their zeros, nor are they the mere tail of a dominant value.
        apart |= is_cut_off & (tally.values == 0) & (body.values[0] > 0)
        apart |= beyond & (tally.counts > tally.counts.sum() / 2)
    masses, rest = tally.values[apart], tally.at(~apart)
    tied = tied[~apart] & (rest.counts >= PILE * rest.counts.sum())
    widths = _widths(rest.counts, tied, values[~apart], np.exp(log_slopes[~apart]) * step)
    # No fence may shut out a value that stays with the rest.
    low, high = fences[0] < rest.values[0], fences[1] > rest.values[-1]
    fences = fences[0] if low else -np.inf, fences[1] if high else np.inf
    ties, reach = rest.values[widths > 0], float(f"{np.ptp(rest.values):.1g}")
    return Shape(origin, power, shift, ties, widths[widths > 0], masses, fences, reach)


def _tied(tally: Tally) -> Array:
    """The values that hold far more rows than all but one of their neighbours."""
    if not (tally.counts >= FEWEST_TIES).any():
        return np.zeros(len(tally.counts), bool)
    windows = sliding_window_view(np.pad(tally.counts, _NEIGHBOURS), 2 * _NEIGHBOURS + 1)
    usual = np.sort(np.delete(windows, _NEIGHBOURS, axis=1), axis=1)[:, -2]
    return tally.counts >= np.maximum(FEWEST_TIES, 2 * usual + 3 * np.sqrt(usual))


def _fences(tally: Tally, one_row: float) -> tuple[float, float]:
    """Strays are too few for a group, and lie over half the others' range beyond them, even on a
    logarithmic scale.
    """
    values, counts = tally
    fences = [-np.inf, np.inf]
    if counts.sum() < 30 * one_row:
        return -np.inf, np.inf
    few = (FEWEST_TIES - 0.5) * one_row
    first, last = (np.cumsum(each).searchsorted(few) for each in (counts, counts[::-1]))
    last = len(values) - 1 - last
    if last - first < FEWEST_TIES:
        return -np.inf, np.inf
    logs = np.log1p((values - values[0]) / values[0]) if values[0] > 0 else values
    if values[0] == 0:
        logs = np.log1p(values / values[1])
    for side, inner, other, way in ((0, first, last, -1), (1, last, first, 1)):
        for edge in range(inner, len(values) - 1 if side else 0, way):
            gaps = [
                abs(each[edge + way] - each[edge]) / abs(each[edge] - each[other])
                for each in (values, logs)
            ]
            if min(gaps) > 0.6:
                reach = abs(values[edge] - values[other])
                fences[side] = coarsely(values[edge] + way * 0.3 * reach, reach)
                break
    return fences[0], fences[1]


def coarsely(value: float, spread: float) -> float:
    """Rounded, so that a saved model does not hold a row's cell."""
    return round(float(value), 1 - int(np.floor(np.log10(spread))))


def _widths(counts: Array, tied: Array, values: Array, lengths: Array) -> Array:
    """What a tie's interval lacks of the spread that its share of a Gaussian would have."""
    if not tied.any():
        return np.zeros(values.shape)
    shares = counts / counts.sum()
    edges = ndtri(np.r_[0, shares.cumsum()].clip(1e-12, 1 - 1e-12))
    heights = np.exp(-(edges**2) / 2) / np.sqrt(2 * np.pi)
    scores = -np.diff(heights) / shares
    within = np.maximum(1 - np.diff(edges * heights) / shares - scores**2, 0)
    variance = (values - (values @ shares)[..., None]) ** 2 @ shares
    wanted = np.sqrt(12 * within * (variance / (shares @ scores**2))[..., None])
    return np.maximum(wanted - lengths, 0) * tied


def _transformation(tally: Tally, tied: Array, step: float) -> tuple[float, float, float]:
    """The origin, power and shift under which a few Gaussians fit best by BIC.

    A single Gaussian would not do as the judge, since unequal groups look skewed too.
    """
    (values, counts), total = tally, tally.counts.sum()
    shares, candidates = counts / total, [(0.0, 1.0, 1.0)]
    offsets = values - shares @ values
    offsets /= np.sqrt(shares @ offsets**2)
    skewness = shares @ offsets**3
    gain = total * skewness**2 / 12  # About what removing the skew could give.
    if not gain > 2 * log(total) or len(values) <= _FEW_VALUES:
        return candidates[0]
    middle, spread = values[shares.cumsum().searchsorted(0.5)], values[-1] - values[0]
    if skewness > 0 and values[0] >= 0:
        scale = max(middle, step)
        least = max(min(scale / 256, values[values > 0][0] / 4), step / 2)
        candidates += [(0.0, power, least) for power in (0, 0.25, 0.5)]
        candidates += [(0.0, 0.0, max(scale / share, step / 2)) for share in (1, 8)]
    if not (skewness > 0 and 0 <= values[0] < middle / 2):
        end = coarsely(
            values[0] - spread / 20 if skewness > 0 else values[-1] + spread / 20, spread
        )
        scale = max(abs(middle - end), step)
        candidates += [(end, power, scale / share) for power, share in ((0, 1), (0, 8), (0.5, 8))]
    if values[0] < 0 < values[-1]:  # Such as incomes with a few losses.
        candidates += [(0.0, power, max(abs(middle), step) / 8) for power in (0, 0.25, 0.5)]
    origins, powers, shifts = np.array(candidates).T[:, :, None]
    latent, log_slopes = modulus(values - origins, powers, shifts)
    lengths = np.exp(log_slopes) * step
    widths = _widths(counts, tied & (shares >= PILE), latent, lengths)
    latent, lengths = latent + widths.cumsum(axis=1) - widths / 2, lengths + widths
    merits = _mixture_fits(latent, lengths**2 / 12, shares, total) + np.log(lengths) @ counts
    # The plain scale is easier to read and keeps straight lines straight, so another must do
    # clearly better, unless it makes one Gaussian of the column.
    merits[1:, 1:] -= 3 * log(total)
    origin, power, shift = candidates[int(merits.max(axis=0).argmax())]
    return origin, power, float(f"{shift:.1g}")


def _mixture_fits(latent: Array, variances: Array, shares: Array, total: float) -> Array:
    """3 x C: minus half the BIC of one, two and three Gaussians on each of C scales, from bins."""
    # Bins of equal shares alone would blur a small, far group into a tail.
    places = shares.cumsum() - shares, (latent[0] - latent[0, 0]) / np.ptp(latent[0]) / 4
    firsts = np.unique((np.array(places) * _BINS).astype(int).sum(axis=0), return_index=True)[1]
    weights, lengths = np.add.reduceat(shares, firsts), np.diff(firsts, append=len(shares))
    means = np.add.reduceat(latent * shares, firsts, axis=1) / weights
    squares = (latent - means.repeat(lengths, axis=1)) ** 2 + variances
    within = (np.add.reduceat(squares * shares, firsts, axis=1) / weights)[:, None]
    # Each size starts from equal shares of the rows, and from equal shares of the range.
    ranks = np.broadcast_to(weights.cumsum() - weights / 2, means.shape)
    positions = 0.999 * (means - means[:, :1]) / (means[:, -1:] - means[:, :1] + 1e-300)
    sizes = np.array([1, 2, 3, 2, 3])
    starts = np.array([ranks, ranks, ranks, positions, positions]) * sizes[:, None, None]
    found = (starts.astype(int)[:, :, None] == np.arange(3)[:, None]) * weights
    for _ in range(_MIXTURE_STEPS):
        counts = found.sum(axis=3, keepdims=True) + 1e-300
        squares = (
            means[:, None] - np.vecdot(found, means[:, None])[..., None] / counts
        ) ** 2 + within
        scatters = np.vecdot(found, squares)[..., None]
        spreads = (total * scatters + 5 * scatters.sum(axis=2, keepdims=True)) / (
            total * counts + 5
        )
        scores = np.log(counts) - (np.log(spreads) + squares / spreads) / 2
        found = np.exp(scores - (peaks := scores.max(axis=2, keepdims=True)))
        densities = found.sum(axis=2, keepdims=True)
        found *= weights / densities
    fits = total * (np.log(densities) + peaks)[:, :, 0] @ weights
    fits[1:3] = np.maximum(fits[1:3], fits[3:])
    return fits[:3] - 1.5 * log(total) * np.arange(3)[:, None]
