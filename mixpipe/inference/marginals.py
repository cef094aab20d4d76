"""Each component's distribution over single columns, whatever its family calls its parameters.

What the family declares is used first, then sums over a discrete column's values, and only then
rows that it draws. `parameters` are a whole model's.
"""

from collections.abc import Iterator
from contextlib import suppress
from inspect import signature
from itertools import count

import numpy as np
from scipy.special import logsumexp

from mixpipe.core.errors import MixpipeError
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.parameters import Covariance, Role
from mixpipe.core.part import Part
from mixpipe.core.types import Array, Parameters

_SUMMED_CELLS, _DRAWN_CELLS = 2**21, 2**22


def log_densities(part: Part, parameters: Parameters, cells: Array) -> Array:
    """K x B, for rows of the part's own columns; -inf where the family does not support them."""
    found = np.full((len(parameters["weights"]), len(cells)), -np.inf)
    with np.errstate(all="ignore"):
        if (supported := part.supported(cells).all(axis=1)).any():
            block = part.family.encode(cells[supported])
            scores = part.family.scorer(part.own(parameters)).score(block)[0]
            found[:, supported] = scores + (0 if block.log_base is None else block.log_base)
    return found


def moments(
    part: Part, parameters: Parameters, diagonal: bool = False
) -> tuple[Array | None, Array | None]:
    """The K x D centres, and K x D or K x D x D squared spreads, where no draws are needed.

    A family may state them as `component_moments(parameters)`. If only their `diagonal` is
    needed, it is told so, provided that it has an argument of that name.
    """
    if stated := getattr(part.family, "component_moments", None):
        asked = {"diagonal": diagonal} if "diagonal" in signature(stated).parameters else {}
        return stated(part.own(parameters), **asked)
    shape = len(parameters["weights"]), len(part.indices)
    centres = _declared(part, parameters, "probability") if part.kind == "binary" else None
    if centres is not None:
        return centres, centres * (1 - centres)
    centres = _declared(part, parameters, "mean", "location")
    spreads = _declared(part, parameters, "variance", "scale")
    if spreads is not None and (name := part.with_role("loadings")):
        spreads = _with_loadings(spreads, parameters[name], diagonal)
    if isinstance(family := part.family, ExponentialFamily):
        centres = family.means(part.own(parameters)) if centres is None else centres
        spreads = family.variances(part.own(parameters)) if spreads is None else spreads
    if centres is None or spreads is None:
        masses = None if part.kind == "real" else _summed(part, parameters, np.arange(shape[1]))
        if masses is not None:
            values = np.arange(masses.shape[2])
            means = masses @ values
            spreads = (masses * (values - means[..., None]) ** 2).sum(axis=2)
            centres = means if centres is None else centres
    if centres is None and not part.whole_rows:
        with suppress(MixpipeError):  # A family need not impute.
            missing = np.full(shape, np.nan)
            centres = part.family.impute(part.own(parameters), missing, np.eye(shape[0]))
    return centres, spreads


def level_probabilities(part: Part, parameters: Parameters) -> Array:
    """K x D x L, padded where a column has fewer levels than another."""
    if name := part.with_role("probability"):
        return parameters[name]
    if (masses := _summed(part, parameters, np.arange(len(part.indices)))) is not None:
        return masses
    codes = _codes(part)
    return np.array([(rows[..., None] == codes).mean(axis=0) for rows in draws(part, parameters)])


def bin_probabilities(part: Part, parameters: Parameters, column: int, edges: Array) -> Array:
    """K x bins, for one of the part's columns of counts."""
    columns = np.array([column]) if part.family.takes_missing else np.arange(len(part.indices))
    if (masses := _summed(part, parameters, columns)) is not None:
        own = masses[:, columns.tolist().index(column)]
        return np.array([np.histogram(np.arange(len(p)), edges, weights=p)[0] for p in own])
    drawn = draws(part, parameters)
    return np.array([np.histogram(rows[:, column], edges)[0] / len(rows) for rows in drawn])


def draws(part: Part, parameters: Parameters) -> Iterator[Array]:
    """Rows from each component in turn: the same each time, and fewer of a large model."""
    n_components, rng = len(parameters["weights"]), np.random.default_rng(0)
    n_rows = np.clip(_DRAWN_CELLS // (n_components * len(part.indices)), 200, 50_000)
    for component in range(n_components):
        yield part.family.sample(part.own(parameters), np.full(n_rows, component), rng)


def _declared(part: Part, parameters: Parameters, *roles: Role) -> Array | None:
    if not (name := part.with_role(*roles)):
        return None
    declared, values = part.declared[name], parameters[name]
    if declared.role == "scale" and not isinstance(declared.constraint, Covariance):
        values = values**2  # A scale matrix is in squared units already.
    if not declared.axes:
        return values[:, None].repeat(len(part.indices), axis=1)
    return values if set(declared.axes) == {"columns"} else None


def _with_loadings(noise: Array, loadings: Array, diagonal: bool) -> Array:
    if diagonal:
        return noise + np.vecdot(loadings, loadings)
    covariances, columns = loadings @ loadings.mT, np.arange(noise.shape[1])
    covariances[:, columns, columns] += noise
    return covariances


def _summed(part: Part, parameters: Parameters, columns: Array) -> Array | None:
    """K x C x V: the probability of each value, if few enough values hold it all.

    One column varies at a time. The others are missing, or else stay at a drawn row's cells.
    """
    size, family = len(part.indices), part.family
    if part.whole_rows:
        return None
    base = np.full((1, size), np.nan)
    if not family.takes_missing:
        base = family.sample(part.own(parameters), np.zeros(1, int), np.random.default_rng(0))
    for values in _grids(part):
        if values.shape[1] * len(columns) * size > _SUMMED_CELLS:
            break
        rows = np.tile(base.astype(float), (len(columns), values.shape[1], 1))
        rows[np.arange(len(columns)), :, columns] = values[columns]
        scores = log_densities(part, parameters, np.vstack([base, rows.reshape(-1, size)]))
        at_base, scores = scores[:, 0], scores[:, 1:].reshape(-1, *rows.shape[:2])
        with np.errstate(invalid="ignore"):
            totals = logsumexp(scores, axis=2)
            # Each total is p(base) / p(base's cell), if no mass is left out and, where the others
            # are held at a row's cells, the columns are independent.
            if (np.abs(totals.sum(axis=1) - (len(columns) - 1) * at_base) < 1e-9).all():
                return np.exp(scores - totals[..., None])
    return None


def _grids(part: Part) -> Iterator[Array]:
    """Ever more values for each column, D x V."""
    if part.kind == "level":
        yield _codes(part)
        return
    for length in [2] if part.kind == "binary" else (64 * 4**step for step in count()):
        yield np.broadcast_to(np.arange(length), (len(part.indices), length))


def _codes(part: Part) -> Array:
    """D x L: the cell that stands for each level. The padding is a value that no family takes."""
    categories, words = part.categories, part.family.levels
    codes = np.full((len(categories), max(map(len, categories.values()))), np.inf)
    for line, (name, levels) in zip(codes, categories.items(), strict=True):
        line[: len(levels)] = [*map(words[name].index, levels)] if name in words else levels
    return codes
