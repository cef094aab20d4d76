"""The contents of `summary.json`."""

import platform
from importlib.metadata import version
from math import isfinite
from typing import Any

from mixpipe.core.data import UNKNOWN_CLASS, Data
from mixpipe.core.options import options_of, plain
from mixpipe.core.registry import name_of
from mixpipe.core.types import Array
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.inference.metrics import agreement
from mixpipe.mixing import Logit
from mixpipe.store.assignments import Tallies

_KEYS = (
    "status collapsed mixed n_rows n_empty_rows weight_kind n_effective_rows "
    "columns family column_families categories "
    "covariance classes component_classes predictors noise_weight "
    "algorithm n_components n_iter log_likelihood "
    "objective n_parameters bic aic icl held_out parameters metrics warnings seed versions seconds"
)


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
        "family": name_of("family", model.family.family),
        "column_families": {part.name: list(part.family.columns) for part in parts},
        "categories": {column: own for part in parts for column, own in part.categories.items()},
        "covariance": "+".join(own["covariance"] for own in options if "covariance" in own) or None,
        "classes": model.classes,
        "component_classes": None if model.classes is None else model.classes[model.family.owners],
        "predictors": logit and ["intercept", *logit.names],
        "noise_weight": model.noise_weight,
        "algorithm": name_of("algorithm", plan.algorithm),
        "n_components": model.n_components,
        "n_iter": fit.n_iter,
        "n_parameters": model.n_parameters,
        **{name: value if isfinite(value) else None for name, value in numbers.items()},
        "parameters": plain(model.parameters),
        "metrics": _metrics(**tallies.confusion) if tallies and tallies.confusion else {},
        "warnings": fit.warnings,
        "seed": plan.seed,
    }


def _metrics(classes: Array, counts: Array) -> dict[str, float]:
    return agreement(counts[classes.astype(str) != UNKNOWN_CLASS])
