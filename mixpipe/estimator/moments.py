"""`means_` and `covariances_` as programs written for `GaussianMixture` expect them, whatever the
model's own parameters are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import bound
from mixpipe.core.options import as_array
from mixpipe.core.parameters import Covariance, outer, variances_of
from mixpipe.core.part import Part, Product
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Numbers
from mixpipe.families import Auto
from mixpipe.families.normal.structures import STRUCTURES
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.inference.description import is_automatic
from mixpipe.inference.moments import component_covariances, component_means, is_latent, is_numeric

_WAY_BACK = (
    "For the textbook model of version 0.1, fit with family.shrinkage=0: in Python, "
    "Mixture(family=Auto(shrinkage=0))."
)
_TEXTBOOK = (
    *("means_", "covariances_", "probabilities_", "gaussian_means_", "gaussian_covariances_"),
    *("bernoulli_probabilities_", "categorical_probabilities_"),
)


@dataclass
class Moment:
    """The means or the covariances of some of a model's parts."""

    name: str
    parts: list[Part]
    diagonal: bool

    def of(self, model: Model) -> Array:
        if self.name == "means":
            return component_means(model.family, model.parameters, self.parts)
        return component_covariances(model.family, model.parameters, self.parts, self.diagonal)

    def assigned(self, fit: Fit, attribute: str, value: Numbers) -> Fit:
        """The parameters are moved by as much as the moments are to move. Only on a column's own
        scale does that give the wanted moments, so the result is checked.
        """
        current, key = self.of(fit.model), f"model.{attribute[:-1]}"
        conform = as_array if self.name == "means" else Covariance().conform
        wanted = conform(key, value, current.shape)
        columns = np.sort(np.concatenate([part.indices for part in self.parts]))
        for part in self.parts:
            name, own = part.prefix + "latent_" * is_latent(part) + self.name, part.indices
            if name not in fit.model.parameters:
                continue
            change, own = wanted - current, columns.searchsorted(own)
            change = change[:, own] if change.ndim == 2 else change[:, own[:, None], own]
            if change.ndim > fit.model.parameters[name].ndim:
                fit = replace(fit, model=_with_full_covariances(fit.model, part, name))
            fit = fit.with_parameter(name, fit.model.parameters[name] + change)
        names = [part.name for part in self.parts]
        parts = [part for part in fit.model.family.parts if part.name in names]
        spreads = component_covariances(fit.model.family, fit.model.parameters, parts, True)
        scales = np.sqrt(variances_of(spreads))
        scales = scales if self.name == "means" else outer(scales, self.diagonal)
        if (np.abs(replace(self, parts=parts).of(fit.model) - wanted) > 1e-4 * scales).any():
            raise MixpipeError(
                f"{attribute} cannot be set to that: in this model it only follows from other "
                f"parameters, which can be set. {_WAY_BACK}"
            )
        return fit


def moments_of(model: Model, plan: Plan) -> dict[str, Moment]:
    """By attribute, those that are not simply a parameter."""
    parts, found = model.family.parts, {}
    asked = None if isinstance(plan.family, Product) else getattr(plan.family, "covariance", None)
    diagonal = asked in STRUCTURES and STRUCTURES[asked].diagonal
    views = {"": parts} if is_numeric(model.family) else {}
    if is_automatic(plan.family):  # Its textbook model names the measured columns' moments so.
        measured = [part for part in parts if part.name in ("gaussian", "transformed")]
        views |= {"gaussian_": measured} if measured and len(parts) > 1 else {}
    for prefix, own in views.items():
        for name in ("means", "covariances"):
            values = model.parameters.get(prefix + name)
            is_unasked = name == "covariances" and is_automatic(plan.family) and not asked
            if values is None or (is_unasked and values.ndim == 2):
                found[f"{prefix}{name}_"] = Moment(name, own, diagonal)
    return found


def why_absent(attribute: str, model: Model, plan: Plan) -> str | None:
    """For an attribute that the textbook model might have had."""
    if attribute not in _TEXTBOOK or not is_automatic(plan.family):
        return None
    names = ", ".join(f"{name}_" for name in model.parameters)
    return (
        f"This model has no {attribute}. Its parameters are {names}; description_ says why. "
        + _WAY_BACK
    )


def for_given_values(family: Any, parameters: dict[str, Numbers]) -> Any:
    """The family that takes `means` and `covariances` as a fitted model shows them."""
    if isinstance(family, Auto):
        return replace(family, shrinkage=0, covariance=family.covariance or "full")
    is_fitted_diag = hasattr(family, "columns") and getattr(family, "covariance", None) == "diag"
    given = as_array("parameters.covariances", parameters.get("covariances", 0))
    return _as_full(family) if is_fitted_diag and given.ndim == 3 else family


def _as_full(family: Any) -> Any:
    return bound(family, family.columns, family.facts, family.levels, covariance="full")


def _with_full_covariances(model: Model, part: Part, name: str) -> Model:
    """The same distribution, in a family that can hold correlations."""
    whole, family = model.family, _as_full(part.family)
    if isinstance(product := whole.family, Product):
        families = {each.name: each.family for each in whole.parts} | {part.name: family}
        family = product.of(families, product.columns)
    variances = model.parameters[name]
    return replace(
        model,
        family=Specification(family, whole.terms, whole.columns, whole.levels),
        parameters=model.parameters | {name: variances[:, None] * np.eye(variances.shape[1])},
    )
