"""Whether discrete columns can tell K components apart (Goodman 1974).

A model is locally identified if the probabilities of the patterns change with every change of the
components. That holds at almost all parameters or at none, so it is tested at random ones.
"""

from bisect import bisect_left
from functools import cached_property
from math import prod

import numpy as np
from scipy.special import softmax

from mixpipe.core.data import Data
from mixpipe.core.parameters import Simplex
from mixpipe.core.scans import MAX_LEVELS, distinct_values
from mixpipe.core.source import InMemory, Piece
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters

_STEP = 1e-5  # Central differences are then good to about 1e-10.
_NEGLIGIBLE = 1e-7
_AFFORDABLE = 1e8  # Multiplications.


def most_identified(family: Specification, data: Data, limit: int) -> int:
    """The most components, up to `limit`, that these columns identify."""
    if family.pinned or not _may_fail(family, data, limit):
        return limit
    patterns = _Patterns(family, data)
    return 1 + bisect_left(range(2, limit + 1), True, key=lambda size: not patterns.identify(size))


def notes_on_identification(family: Specification, data: Data, n_components: int) -> list[str]:
    if not _may_fail(family, data, n_components) or _Patterns(family, data).identify(n_components):
        return []
    most = most_identified(family, data, n_components - 1)
    return [
        f"The model is not identified: other sizes and profiles of its {n_components} components "
        "fit exactly as well, so these depend on the seed. "
        + ("Fix more parameters." if family.pinned else f"These columns identify at most {most}.")
    ]


def _may_fail(family: Specification, data: Data, n_components: int) -> bool:
    """Covariates, known classes, and columns with endless values all set components apart."""
    if n_components == 1 or data.covariates or data.known is not None:
        return False
    for part in family.parts:
        if part.kind == "real" or part.whole_rows:
            return False
        if part.kind == "count" and part.supported(np.full((1, len(part.indices)), 1e3)).any():
            return False
    values = distinct_values(InMemory(Piece(data.few(200))), family.modelled.tolist())
    return not _meets_kruskal([*map(len, values)], n_components)


def _meets_kruskal(n_levels: list[int], n_components: int) -> bool:
    """A sufficient condition on three groups of columns (Allman, Matias and Rhodes 2009)."""
    groups = [1, 1, 1]
    for count in sorted(filter(None, n_levels), reverse=True):
        groups = sorted([min(groups[0] * count, n_components), *groups[1:]])
    return sum(groups) >= 2 * n_components + 2


class _Patterns:
    """All combinations of the values that the columns hold."""

    def __init__(self, family: Specification, data: Data) -> None:
        self.family = family.with_terms()
        self.values = distinct_values(data.source, family.modelled.tolist())

    def identify(self, size: int) -> bool:
        if _meets_kruskal([*map(len, self.values)], size):
            return True
        ones = np.ones((size, 1))
        like = self._fitted(np.array([[values[0] for values in self.values]]), ones)
        if self.family.count_parameters(like) >= self.n_possible:
            return False
        # K components take 2K values of a column to tell apart, and gain nothing from more.
        values = [each[: 2 * size] for each in self.values]
        width = size * sum(map(len, values))
        if size * prod(map(len, values)) * width**2 > _AFFORDABLE:
            # What fails for fewer components fails for more.
            return self.family.pinned or size <= 2 or self.identify(max(2, size // 2))
        # Random parameters may be nearly degenerate, and one success is proof.
        return any(self._least_information(values, size, seed) > _NEGLIGIBLE for seed in range(3))

    @cached_property
    def n_possible(self) -> int:
        counts = np.array([*map(len, self.values)])
        for part in self.family.parts:
            if part.kind != "level":
                cells = np.arange(float(MAX_LEVELS))[:, None].repeat(len(part.indices), axis=1)
                counts[part.indices] = part.supported(cells).sum(axis=0)
        return prod(counts.tolist())

    def _fitted(self, rows: Array, responsibilities: Array) -> Parameters:
        """The family's own estimates keep whatever constraints it has."""
        family, size = self.family, len(responsibilities)
        with np.errstate(all="ignore"):  # One row need not give finite ones.
            found = family.estimate(family.statistics(family.encode(rows), responsibilities), None)
        return family.holding({"weights": np.full(size, 1 / size), **found})

    def _least_information(self, values: list[Array], size: int, seed: int) -> float:
        """The root of the least share of the complete data's information that the patterns keep.

        As a share, it is blind to parameters that are redundant even when the classes are known.
        """
        rng, indices = np.random.default_rng(seed), np.indices([*map(len, values)])
        indices = indices.reshape(len(values), -1)
        rows = np.column_stack([own[index] for own, index in zip(values, indices, strict=True)])
        profiles = sum(rng.normal(0, 1.5, (size, index.max() + 1))[:, index] for index in indices)
        parameters = self._fitted(rows, 1e4 * softmax(profiles, axis=1))
        log_joint, scores = _complete_scores(self.family, parameters, rows)
        scores *= np.sqrt(softmax(log_joint))[..., None]
        basis, strengths, _ = np.linalg.svd(scores.reshape(log_joint.size, -1), False)
        basis = basis[:, strengths > _NEGLIGIBLE * strengths[0]].reshape(*log_joint.shape, -1)
        observed = np.einsum("kn,knp->np", np.sqrt(softmax(log_joint, axis=0)), basis)
        if len(observed) < observed.shape[1]:
            return 0.0
        return np.linalg.svd(observed, compute_uv=False).min(initial=1)


def _complete_scores(
    family: Specification, parameters: Parameters, rows: Array
) -> tuple[Array, Array]:
    """K x n values of ln p(row, component), and their K x n x P derivatives in ln(parameter)."""
    block, weights = family.encode(rows), parameters["weights"]
    each = np.eye(len(weights))[:, None]

    def log_density(name: str, entry: tuple[int, ...], step: float) -> Array:
        values = parameters[name].copy()
        np.moveaxis(values, 0, -1)[entry] *= 1 + step
        if isinstance(family.declaration(name, values).constraint, Simplex):
            values /= values.sum(axis=-1, keepdims=True)
        return family.scorer(parameters | {name: values}).score(block)[0]

    log_joint = np.log(weights)[:, None] + family.scorer(parameters).score(block)[0]
    scores = [(each - weights).repeat(len(rows), axis=1) * ("weights" not in family.fixes)]
    for name in sorted(parameters.keys() - {"weights", *family.fixes}):
        shared = family.declaration(name, parameters[name]).shared is True
        # A component's density follows its own parameters alone, so all are moved at once.
        for entry in map(tuple, np.argwhere(np.abs(parameters[name]).max(axis=0) > _NEGLIGIBLE)):
            rise = log_density(name, entry, _STEP) - log_density(name, entry, -_STEP)
            scores.append(rise[..., None] / (2 * _STEP) * (1 if shared else each))
    return log_joint, np.concatenate(scores, axis=2)
