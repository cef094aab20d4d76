"""`estimates.csv`: each parameter with its standard error and 95% interval, by the delta method."""

from collections.abc import Iterator
from dataclasses import replace
from math import isclose, isnan

import numpy as np
from scipy.special import expit, logit

from mixpipe.backends.threads import single_threaded_blas
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.types import Array
from mixpipe.fitting.coordinates import Coordinates, Density, LogPrior, Summand, summands_of
from mixpipe.fitting.information import Uncertainty, uncertainty
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.quantities import FIXED, Quantity, of_density, of_prior
from mixpipe.fitting.results import Fit
from mixpipe.inference.identification import notes_on_identification
from mixpipe.inference.table import size_of

MAX_PARAMETERS, MAX_NUMBERS = 1000, 20_000
BOUNDARY, UNIDENTIFIED = "on the boundary", "not identified"
NO_MAXIMUM, COLLAPSED = "not at a maximum", "collapsed"
_Z = 1.959963984540054
_CHEAP, _SCORER_COST = 7e9, 2e5  # In multiplications; the first takes about a second.

Table = dict[str, Array]


def is_cheap(model: Model, n_rows: int) -> bool:
    """Each pair of a component's coordinates takes two scorings of the rows."""
    if excess_of(model):
        return False
    n_scorings = sum((each.size + 3) ** 2 for each in summands_of(model))
    work = n_scorings * (_SCORER_COST + model.family.work(n_rows, model.n_components))
    return work + n_rows * model.n_components * model.n_parameters**2 < _CHEAP


def excess_of(model: Model) -> str | None:
    """What makes it too large, if anything does."""
    if model.n_parameters > MAX_PARAMETERS:
        return f"{model.n_parameters:,} free parameters; the limit is {MAX_PARAMETERS:,}"
    if (size := size_of(model.parameters)) > MAX_NUMBERS:
        return f"{size:,} numbers in its parameters; the limit is {MAX_NUMBERS:,}"
    return None


def were_fitted(fit: Fit, plan: Plan, data: Data) -> bool:
    """Whether these are the fit's rows and weights. Their likelihood tells, at no cost to a fit."""
    tolerance = 1e-5 if plan.backend.remote else 1e-8  # A device may score in single precision.
    found = replace(fit.model, predictive=None).log_likelihood(data) * data.design_effect
    return isclose(found, fit.log_likelihood, rel_tol=tolerance, abs_tol=tolerance)


def require_estimable(fit: Fit, plan: Plan) -> None:
    if plan.algorithm.bayesian:
        raise MixpipeError("Standard errors are for EM. A Bayesian fit has its posterior instead.")
    if isnan(fit.log_likelihood):
        raise MixpipeError("These parameters are not those of one fit, so they have no errors.")
    if excess := excess_of(fit.model):
        raise MixpipeError(f"The model is too large for standard errors: it has {excess}.")


def estimates(fit: Fit, data: Data) -> Table:
    """From the fit's own rows, as `counted_rows` gives them."""
    family = fit.model.family
    model = Model(family, fit.model.parameters)  # Its backend could not travel to the rows.
    if family.fixes and not family.held:  # A loaded model.
        family.hold(model.parameters)
    with single_threaded_blas(), np.errstate(all="ignore"):
        coordinates = Coordinates(model, data)
        found = uncertainty(coordinates, data)
        verdict = _verdict(fit, data, found)
        each = [
            _lines(quantity, summand, span, found, verdict)
            for summand, span in zip(coordinates.summands, coordinates.spans, strict=True)
            for quantity in _quantities(summand, coordinates.sample, data)
        ]
    return {name: np.concatenate([lines[name] for lines in each]) for name in each[0]}


def _quantities(summand: Summand, sample: Data, data: Data) -> Iterator[Quantity]:
    if isinstance(summand, LogPrior):
        return of_prior(summand, sample, data.total_weight)
    assert isinstance(summand, Density)
    return of_density(summand)


def _verdict(fit: Fit, data: Data, found: Uncertainty) -> str:
    """Why nothing has an interval, if nothing has."""
    family = fit.model.family
    if fit.collapsed:
        return COLLAPSED
    # Held on a boundary, such a model could pass for an identified one.
    if notes_on_identification(family, data, fit.model.n_components):
        return UNIDENTIFIED
    return "" if found.at_maximum and (fit.converged or not family.regularised) else NO_MAXIMUM


def _lines(
    quantity: Quantity, summand: Summand, span: slice, found: Uncertainty, verdict: str
) -> Table:
    count = len(quantity.components)
    indices, columns, levels, scales, widest = (
        np.tile(each, count) for each in zip(*quantity.entries, strict=True)
    )
    shown = indices[: len(quantity.entries)]

    def values(offsets: Array) -> Array:
        return quantity.values(offsets)[:, shown]

    estimate = values(np.zeros(summand.size)).ravel()
    slopes = (summand.slopes(values) @ summand.basis[:count]).reshape(len(estimate), -1)
    variances = np.vecdot(slopes @ found.covariance[span, span], slopes)
    se = np.sqrt(variances.reshape(count, -1) + quantity.variances).ravel()
    notes = _notes(estimate, scales, slopes, span, found, summand.bounded)
    notes = np.where((se > widest) | ((notes == "") & ~(se > 0)), BOUNDARY, notes)
    if quantity.note or verdict:
        notes = np.where(notes == FIXED, FIXED, quantity.note or verdict)
    se[notes != ""] = np.nan
    return {
        "component": quantity.components.repeat(len(shown)),
        "parameter": np.full(len(estimate), quantity.name),
        "column": columns,
        "level": levels,
        "estimate": estimate,
        "se": se,
        "lower": _shifted(estimate, -_Z * se, scales),
        "upper": _shifted(estimate, _Z * se, scales),
        "note": notes,
    }


def _stretch(estimate: Array, scales: Array) -> Array:
    """How far an estimate moves for one unit on the scale of its interval."""
    return np.select([scales == "log", scales == "logit"], [estimate, estimate * (1 - estimate)], 1)


def _shifted(estimate: Array, shift: Array, scales: Array) -> Array:
    step = shift / _stretch(estimate, scales)
    on_scale = [estimate * np.exp(step), expit(logit(estimate) + step)]
    return np.select([scales == "log", scales == "logit"], on_scale, estimate + shift)


def _notes(
    estimate: Array, scales: Array, slopes: Array, span: slice, found: Uncertainty, bounded: Array
) -> Array:
    """An estimate shares the fate of the coordinates that move it."""
    held, stretch = found.boundary[span], _stretch(estimate, scales)
    by_held, by_any = np.abs(slopes[:, held]).sum(axis=1), np.abs(slopes).sum(axis=1)
    on_boundary = by_held > np.where(scales == "plain", 0.99 * by_any, 0.5 * stretch)
    # Real coordinates are turned, so one that is held may distort all that it touches.
    on_boundary |= np.abs(slopes[:, held & ~bounded]).sum(axis=1) > 1e-6 * by_any
    whitened = slopes * ~held / found.scales[span]
    drift = np.linalg.norm(whitened @ found.flat[span], axis=1)
    is_flat = drift > 1e-3 * np.linalg.norm(whitened, axis=1)
    on_boundary |= (stretch <= 0) | ((scales == "logit") & (stretch < 1e-8))
    is_constant = (by_any == 0) & ((estimate == 1) | (slopes.shape[1] == 0)) & ~held.any()
    return np.select([is_constant, on_boundary, is_flat], [FIXED, BOUNDARY, UNIDENTIFIED], "")
