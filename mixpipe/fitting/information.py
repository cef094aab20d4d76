"""The observed information by Louis's (1982) formula, and the covariance that follows from it."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations
from operator import add
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.source import Piece, runs
from mixpipe.core.types import Array
from mixpipe.fitting.coordinates import STEP, Coordinates, Summand

_CELLS = 2**22  # The most that an array of scores holds.
_NO_SCORE, _NO_CURVATURE = 1e-11, 1e-6  # As shares of the complete data's information.
_PERFECT_FIT = 1e-3
_FEW_ROWS = 0.1  # A probability's information in its logit is about the rows that it expects.


class Sums(NamedTuple):
    """Over the rows, for P free coordinates. A row has the weight w and the scores s."""

    gradient: Array
    """w s."""
    outer: Array
    """w s s'."""
    design: Array
    """t t' for the total t = w s of each sampling unit, which is one row."""
    complete: Array
    """As `outer`, were each row's component known."""

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*map(add, self, other))


class Uncertainty(NamedTuple):
    covariance: Array
    """P x P, with what is on a boundary held there."""
    boundary: Array
    """P: which coordinates are."""
    scales: Array
    """P: the root of each one's information, were the components known."""
    flat: Array
    """P x F: orthonormal directions, in those scales, of which the rows say nothing."""
    at_maximum: bool


def row_scores(coordinates: Coordinates, rows: Array) -> tuple[Array, Array]:
    """K x B responsibilities, and the K x B x P derivatives of ln p(row, component). A row's score
    is their average (Fisher's identity).
    """
    responsibilities = coordinates.responsibilities(rows)
    scores = np.zeros((*responsibilities.shape, coordinates.size))
    for summand, span in zip(coordinates.summands, coordinates.spans, strict=True):
        slopes = summand.slopes(summand.finite_logs(summand.encode(rows)))
        scores[: len(slopes), :, span] = slopes @ summand.basis
    return responsibilities, scores


def _blocks(piece: Piece, width: int) -> Iterator[tuple[Array, Array]]:
    """The rows that count, and their weights."""
    weights = np.ones(piece.rows.shape[0]) if piece.weights is None else piece.weights
    counted = np.flatnonzero(weights)
    for run in runs(len(counted), max(1, _CELLS // max(1, width))):
        yield piece.at(counted[run]).rows, weights[counted[run]].astype(float)


def _sums(coordinates: Coordinates, _: int, piece: Piece) -> Sums:
    size, widest = coordinates.size, max(each.size for each in coordinates.summands)
    total = Sums(np.zeros(size), *np.zeros((3, size, size)))
    for rows, weights in _blocks(piece, (coordinates.model.n_components + 1) * max(size, widest)):
        responsibilities, complete = row_scores(coordinates, rows)
        scores = np.einsum("kb,kbp->bp", responsibilities, complete)
        totals = weights[:, None] * scores
        complete *= np.sqrt(responsibilities * weights)[..., None]
        complete = complete.reshape(responsibilities.size, size)
        own = totals.sum(axis=0), totals.T @ scores, totals.T @ totals, complete.T @ complete
        total = total.plus(Sums(*own))
    return total


def _curvature(coordinates: Coordinates, _: int, piece: Piece) -> Array:
    """The P x P second derivatives of the expected complete log-likelihood."""
    total = np.zeros((coordinates.size, coordinates.size))
    for rows, weights in _blocks(piece, 16 * coordinates.model.n_components):
        responsibilities = coordinates.responsibilities(rows) * weights
        for summand, span in zip(coordinates.summands, coordinates.spans, strict=True):
            each = _second_differences(summand, rows, responsibilities)
            for basis, own in zip(summand.basis, each, strict=True):
                total[span, span] += basis.T @ own @ basis
    return total


def _second_differences(summand: Summand, rows: Array, responsibilities: Array) -> Array:
    """K x p x p."""
    logs, steps = summand.finite_logs(summand.encode(rows)), STEP * np.eye(summand.size)
    centre = logs(np.zeros(summand.size))

    def along(step: Array) -> Array:
        bend = (logs(step) - centre) + (logs(-step) - centre)
        return np.vecdot(bend, responsibilities[: len(centre)]) / STEP**2

    found = np.empty((len(centre), summand.size, summand.size))
    for i, step in enumerate(steps):
        found[:, i, i] = along(step)
    for i, j in combinations(range(summand.size), 2):
        mixed = along(steps[i] + steps[j]) - found[:, i, i] - found[:, j, j]
        found[:, i, j] = found[:, j, i] = mixed / 2
    return found


def uncertainty(coordinates: Coordinates, data: Data) -> Uncertainty:
    sums = data.source.fold(partial(_sums, coordinates), Sums.plus)
    complete = -data.source.fold(partial(_curvature, coordinates), add)
    observed = complete - (sums.complete - sums.outer)
    boundary = _on_boundary(coordinates, sums, observed, data.one_row)
    # Scores vanish, and curvature does not, where rows are fitted perfectly, as under separation.
    boundary |= ~(sums.complete.diagonal() > _PERFECT_FIT * np.abs(complete.diagonal()))
    observed[boundary] = observed[:, boundary] = 0
    scales = np.sqrt(sums.complete.diagonal()).clip(1e-100)

    # A direction that changes no row's likelihood has no score, whether or not EM has converged.
    inner = np.eye(coordinates.size)[:, ~boundary] / scales[:, None]
    scored, axes = np.linalg.eigh(inner.T @ sums.outer @ inner)
    flat, inner = inner @ axes[:, scored < _NO_SCORE], inner @ axes[:, scored >= _NO_SCORE]
    strengths, axes = np.linalg.eigh(inner.T @ observed @ inner)
    is_concave = strengths.min(initial=1) > -100 * _NO_CURVATURE
    if (shrunk := coordinates.model.family.regularised) and not is_concave:
        # The likelihood need not be concave at a penalised estimate.
        strengths, axes = np.linalg.eigh(inner.T @ sums.outer @ inner)
    axes, curved = inner @ axes, strengths > _NO_CURVATURE
    covariance = (axes[:, curved] / strengths[curved]) @ axes[:, curved].T
    at_maximum = shrunk or (is_concave and sums.gradient @ covariance @ sums.gradient < 1)
    if data.has_sampling_weights:
        covariance = covariance @ _design_variance(sums, data.n_counted) @ covariance
    flat = scales[:, None] * np.hstack([flat, axes[:, ~curved]])
    return Uncertainty(covariance, boundary, scales, flat, bool(at_maximum))


def _on_boundary(coordinates: Coordinates, sums: Sums, observed: Array, one_row: float) -> Array:
    """Near a boundary the log-likelihood is a - b exp(-u), and Newton's step is 1 however far EM
    has crept. At a maximum inside it is 0, unless a penalty holds the estimate back.
    """
    bounded = np.concatenate([each.bounded for each in coordinates.summands])
    shrunk = np.concatenate([[each.shrunk] * len(each.bounded) for each in coordinates.summands])
    is_pressed = (np.abs(sums.gradient) > np.abs(observed.diagonal()) / 2) & (shrunk == 0)
    return (bounded & is_pressed) | (sums.complete.diagonal() < _FEW_ROWS * one_row)


def _design_variance(sums: Sums, n_units: int) -> Array:
    """That of the total score, for units drawn with replacement (Binder 1983)."""
    centred = sums.design - np.outer(sums.gradient, sums.gradient) / n_units
    return centred * n_units / max(1, n_units - 1)
