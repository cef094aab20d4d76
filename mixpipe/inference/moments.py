"""The components' means and covariances over several columns, whatever their families."""

import numpy as np

from mixpipe.core.parameters import variances_of
from mixpipe.core.part import Part
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters
from mixpipe.inference.marginals import draws, level_probabilities, moments

ZEROS = "zero_probabilities"
_CONSTANT = 1e-6  # The variance that a Gaussian gives a constant column.


def is_numeric(family: Specification) -> bool:
    """Whether no modelled column holds text, or is a predictor."""
    if family.parts[0].is_conditional:
        return False
    return not any(family.columns[index] in family.levels for index in family.modelled)


def is_latent(part: Part) -> bool:
    """Whether its Gaussians lie on other scales than its columns', which its `warp` gives."""
    return "latent_means" in part.family.parameters and hasattr(part.family, "warp")


def point_masses(part: Part) -> list[tuple[float, ...]]:
    """For each column of real numbers, the values that have a probability and not a density."""
    if is_latent(part):
        return [tuple(line[line == line].tolist()) for line in part.family.facts["masses"]]
    return [(0.0,) * (part.kind == "real" and ZEROS in part.family.parameters)] * len(part.indices)


def component_means(
    family: Specification, parameters: Parameters, parts: list[Part] | None = None
) -> Array:
    """K x D, over the columns of these parts, or of all, in the table's order."""
    columns = _columns(parts := parts or family.parts)
    means = np.empty((len(parameters["weights"]), len(columns)))
    for part in parts:
        centres = _exact(part, parameters, diagonal=True)[0]
        if centres is None:
            centres = np.array([rows.mean(axis=0) for rows in draws(part, parameters)])
        means[:, columns.searchsorted(part.indices)] = centres
    return means


def component_covariances(
    family: Specification,
    parameters: Parameters,
    parts: list[Part] | None = None,
    diagonal: bool = False,
) -> Array:
    """K x D x D, with zeros between the parts; or K x D. A family that has a scale gives that."""
    columns = _columns(parts := parts or family.parts)
    covariances = np.zeros((len(parameters["weights"]), *[len(columns)] * (2 - diagonal)))
    for part in parts:
        own, spreads = columns.searchsorted(part.indices), _exact(part, parameters, diagonal)[1]
        if spreads is None:
            spreads = np.array([np.atleast_2d(np.cov(rows.T)) for rows in draws(part, parameters)])
        if diagonal:
            covariances[:, own] = variances_of(spreads)
        else:
            covariances[:, own if spreads.ndim == 2 else own[:, None], own] = spreads
    return covariances


def _columns(parts: list[Part]) -> Array:
    return np.sort(np.concatenate([part.indices for part in parts]))


def projected_moments(
    part: Part, parameters: Parameters, basis: Array
) -> tuple[Array, Array] | None:
    """Those of the part's cells, or of its latent ones, times a D x P basis, where no draws are
    needed.
    """
    common: Array | float = 0.0
    if name := part.with_role("loadings"):  # Projected first, to spare a D x D matrix.
        projected = basis.T @ parameters[name]
        common, parameters = (
            projected @ projected.mT,
            parameters | {name: parameters[name][..., :0]},
        )
    if is_latent(part):
        centres, spreads = (part.own(parameters)[f"latent_{n}"] for n in ("means", "covariances"))
    else:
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
    variances = np.vecdot(masses, (values - means[..., None]) ** 2)
    return means, np.where(variances > 0, variances, _CONSTANT)
