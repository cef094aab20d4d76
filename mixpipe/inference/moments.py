"""The components' means and covariances over several columns, whatever their families."""

import numpy as np

from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import draws, level_probabilities, moments


def is_numeric(family: Specification) -> bool:
    """Whether no modelled column holds text."""
    return not any(family.columns[index] in family.levels for index in family.modelled)


def component_means(family: Specification, parameters: Parameters) -> Array:
    """K x D, over the modelled columns in the table's order."""
    means = np.empty((len(parameters["weights"]), len(family.modelled)))
    for part in family.parts:
        centres = _exact(part, parameters, diagonal=True)[0]
        if centres is None:
            centres = np.array([rows.mean(axis=0) for rows in draws(part, parameters)])
        means[:, family.modelled.searchsorted(part.indices)] = centres
    return means


def component_covariances(family: Specification, parameters: Parameters) -> Array:
    """K x D x D, with zeros between the parts. A family that has a scale gives that."""
    size = len(family.modelled)
    covariances = np.zeros((len(parameters["weights"]), size, size))
    for part in family.parts:
        own = family.modelled.searchsorted(part.indices)
        spreads = _exact(part, parameters, diagonal=False)[1]
        if spreads is None:
            spreads = np.array([np.atleast_2d(np.cov(rows.T)) for rows in draws(part, parameters)])
        covariances[:, own if spreads.ndim == 2 else own[:, None], own] = spreads
    return covariances


def projected_moments(
    part: Part, parameters: Parameters, basis: Array
) -> tuple[Array, Array] | None:
    """Those of the part's cells times a D x P basis, where no draws are needed."""
    common: Array | float = 0.0
    if name := part.with_role("loadings"):  # Projected first, to spare a D x D matrix.
        projected = basis.T @ parameters[name]
        common, parameters = (
            projected @ projected.mT,
            parameters | {name: parameters[name][..., :0]},
        )
    centres, spreads = moments(part, parameters, diagonal=bool(name))
    if centres is None or spreads is None:
        return None
    scaled = spreads @ basis if spreads.ndim == 3 else spreads[..., None] * basis
    return centres @ basis, basis.T @ scaled + common


def _exact(part: Part, parameters: Parameters, diagonal: bool) -> tuple[Array | None, Array | None]:
    if part.kind != "level" or hasattr(part.family, "component_moments"):
        return moments(part, parameters, diagonal)
    masses = level_probabilities(part, parameters)
    values = np.zeros(masses.shape[1:])
    for line, levels in zip(values, part.categories.values(), strict=True):
        line[: len(levels)] = levels
    means = np.vecdot(masses, values)
    return means, np.vecdot(masses, (values - means[..., None]) ** 2)
