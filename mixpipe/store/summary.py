"""The contents of `summary.json`."""

import platform
from importlib.metadata import version
from math import isfinite
from typing import Any

from mixpipe.core.data import UNKNOWN_CLASS, Data
from mixpipe.core.options import options_of, plain
from mixpipe.core.registry import name_of
from mixpipe.core.types import Array
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit, objective_name
from mixpipe.inference.curves import coefficients_of
from mixpipe.inference.description import OTHERWISE, Description, advice
from mixpipe.inference.metrics import agreement
from mixpipe.inference.moments import component_covariances, component_means, is_latent, is_numeric
from mixpipe.mixing import Logit
from mixpipe.store.assignments import Tallies

_KEYS = (
    "status collapsed mixed n_rows n_empty_rows weight_kind n_effective_rows "
    "columns column_notes family column_families categories taken_for "
    "covariance n_factors shrinkage criterion chosen otherwise description "
    "classes component_classes predictors terms noise_weight "
    "algorithm n_components n_iter log_likelihood objective objective_name "
    "n_parameters bic aic icl held_out parameters moment_columns means covariances "
    "metrics warnings seed versions seconds"
)
_MOST_COVARIANCES = 100_000


def blank_summary(status: str) -> dict[str, Any]:
    """Every key is always there, with null for what the run did not come to know."""
    versions = {name: version(name) for name in ("mixpipe", "numpy", "scipy", "numba")}
    return dict.fromkeys(_KEYS.split()) | {
        "status": status,
        "metrics": {},
        "warnings": [],
        "versions": versions | {"python": platform.python_version()},
        "seconds": {},
    }


def summarise(
    status: str,
    data: Data,
    plan: Plan,
    fit: Fit,
    tallies: Tallies | None = None,
    held_out: float | None = None,
) -> dict[str, Any]:
    model = fit.model
    parts, logit = model.family.parts, model.family.term(Logit)
    options = [options_of(part.family) for part in parts]
    description = Description.of(model.family, model.parameters, fit.selection)
    otherwise = advice(plan.family, OTHERWISE)
    evidence = fit.log_likelihood / data.design_effect
    bic = model.bic(evidence, data.total_weight)
    numbers = {
        "log_likelihood": fit.log_likelihood,
        "objective": fit.objective,
        "bic": bic,
        "aic": model.aic(evidence),
        "icl": bic + 2 * tallies.entropy if tallies else float("nan"),
        "held_out": float("nan") if held_out is None else held_out,
    }
    return blank_summary(status) | {
        "collapsed": fit.collapsed,
        "mixed": fit.converged if fit.model.predictive else None,
        "n_rows": data.n_rows - data.n_empty,
        "n_empty_rows": data.n_empty + (0 if data.skipped is None else len(data.skipped)),
        "weight_kind": data.weighting and data.weighting.kind,
        "n_effective_rows": data.total_weight,
        "columns": list(model.family.columns),
        "column_notes": {name: note._asdict() for name, note in data.column_notes.items()},
        "family": name_of("family", model.family.family),
        "column_families": {part.name: list(part.family.columns) for part in parts},
        "categories": {column: own for part in parts for column, own in part.categories.items()},
        "covariance": "+".join(own["covariance"] for own in options if "covariance" in own) or None,
        "taken_for": [group._asdict() for group in description.groups],
        "n_factors": description.n_factors,
        "shrinkage": description.shrinkage,
        "criterion": fit.selection and str(fit.selection["criterion"][0]),
        "chosen": description.choice,
        "description": description.as_text(otherwise),
        "otherwise": otherwise,
        "classes": model.classes,
        "component_classes": None if model.classes is None else model.classes[model.family.owners],
        "predictors": logit and ["intercept", *logit.names],
        "terms": [*coefficients_of(model.family, model.parameters)] or None,
        "noise_weight": model.noise_weight,
        "algorithm": name_of("algorithm", plan.algorithm),
        "n_components": model.n_components,
        "n_iter": fit.n_iter,
        "n_parameters": model.n_parameters,
        **{name: value if isfinite(value) else None for name, value in numbers.items()},
        "objective_name": objective_name(plan.algorithm, model.family),
        "parameters": plain(model.parameters),
        **_moments(model),
        "metrics": _metrics(**tallies.confusion) if tallies and tallies.confusion else {},
        "warnings": fit.warnings,
        "seed": plan.seed,
    }


def _moments(model: Model) -> dict[str, Any]:
    """In the columns' own units, where the parameters are not: over the columns without text."""
    family, parameters = model.family, model.parameters
    parts = family.parts if is_numeric(family) else [p for p in family.parts if p.kind != "level"]
    if not parts or not (len(family.parts) > 1 or is_latent(parts[0])):
        return {}
    columns = sorted(index for part in parts for index in part.indices)
    is_wide = model.n_components * len(columns) ** 2 > _MOST_COVARIANCES
    return {
        "moment_columns": [family.columns[index] for index in columns],
        "means": component_means(family, parameters, parts),
        "covariances": None if is_wide else component_covariances(family, parameters, parts),
    }


def _metrics(classes: Array, counts: Array) -> dict[str, float]:
    return agreement(counts[classes.astype(str) != UNKNOWN_CLASS])
