"""From a plan's settings and the data's columns to the specifications that may be fitted."""

from dataclasses import replace
from operator import add

import numpy as np

from mixpipe.core.conditional import ConditionalFamily, named_columns
from mixpipe.core.data import Data, Weighting
from mixpipe.core.errors import MixpipeError, counted, listed, unknown
from mixpipe.core.family import is_conjugate
from mixpipe.core.frames import folded
from mixpipe.core.mixing import Term
from mixpipe.core.part import parts_of
from mixpipe.core.shrinkage import shrinks
from mixpipe.core.source import Piece
from mixpipe.core.sparse import kept_sparse
from mixpipe.core.specification import Specification
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.weighting import weighted
from mixpipe.mixing import Known, Logit, Noise


def counted_rows(data: Data, plan: Plan, earlier: Weighting | None = None) -> Data:
    """The data with its covariates marked, and each row weighted by the evidence that it is."""
    covariates = tuple(
        dict.fromkeys(
            column_index(data.own_columns, column, "covariate") for column in plan.covariates or ()
        )
    )
    if len(covariates) == len(data.own_columns):
        raise MixpipeError("Every column is a covariate, which leaves none to model.")
    if not (plan.noise or plan.backend.remote):
        rows = kept_sparse(data.rows, plan.family)
        data = data if rows is data.rows else replace(data, rows=rows)
    marked = data if data.covariates == covariates else replace(data, covariates=covariates)
    if required := _named_indices(data, plan):
        marked = marked.without_incomplete_rows((*required, *covariates))
    return weighted(marked.without_empty_rows(), plan.weight_kind, earlier)


def _named_indices(data: Data, plan: Plan) -> list[int]:
    """The columns of the family's formula, if it has one."""
    for name in (named := named_columns(plan.family)):
        if name not in data.own_columns:
            raise unknown("column in the formula:", name, data.own_columns)
    return [*map(data.own_columns.index, named)]


def column_index(names: tuple[str, ...], column: str | int, what: str) -> int:
    """By name, whatever its case and padding; or else by position."""
    matches = [index for index, name in enumerate(names) if folded(name) == folded(str(column))]
    if str(column) in names:
        return names.index(str(column))
    if len(matches) == 1:
        return matches[0]
    if str(column).isdecimal() and int(column) < len(names):
        return int(column)
    raise unknown(what, column, names)


def specify(data: Data, plan: Plan) -> dict[str, Specification]:
    """One for each variant of the family, by its label."""
    _require_evidence(data, plan)
    columns, bayesian = data.own_columns, plan.algorithm.bayesian
    modelled = [index for index in range(len(columns)) if index not in data.covariates]
    if named := _named_indices(data, plan):
        modelled = sorted(named)
        _require_regression_allowed(data, plan)
    with np.errstate(all="ignore"):  # Bad cells are named by the first pass.
        own = data if len(modelled) == len(data.columns) else data.select(modelled)
        families = plan.family.variants(own, bayesian)
    variants = {
        label: Specification(family, (), columns, data.levels) for label, family in families.items()
    }
    first = next(iter(variants.values()))
    for part in parts_of(first.family) if bayesian else ():
        if not is_conjugate(type(part.family)):
            raise MixpipeError(f"The {part.name} family has no conjugate prior. Use algorithm=em.")
    is_asked = shrinks(plan.family) and plan.family.shrinkage != "auto"
    if (is_asked or first.regularised) and not plan.algorithm.penalises:
        raise MixpipeError(
            f"A family's shrinkage is for EM, and {type(plan.algorithm).__name__} cannot apply it. "
            "Set it to 0, or use algorithm=em."
        )
    terms: list[Term] = []
    if data.covariates:
        terms.append(Logit.of(data, list(data.covariates)))
    if data.known is not None:
        if not (weights := data.class_weights).all():
            raise MixpipeError(
                f"No row of class {listed(data.known[weights == 0])} counts in the fit."
            )
        terms.append(Known(data.known, np.arange(len(data.known)), len(columns)))
    if plan.noise:
        data.source.fold(lambda at, piece: first.check_rows(piece.rows, at), lambda *_: None)
        terms.append(Noise.of(data, first.parts))
    if "weights" in first.fixes and (data.covariates or plan.noise):
        raise MixpipeError("The weights cannot be fixed with covariates or noise, which set them.")
    return {label: each.with_terms(*terms) for label, each in variants.items()}


def _require_regression_allowed(data: Data, plan: Plan) -> None:
    family = plan.family
    assert isinstance(family, ConditionalFamily)
    if plan.noise:
        raise MixpipeError("noise is flat over all the columns, which a regression does not model.")
    for name in (data.columns[index] for index in data.covariates):
        if name in family.named_columns and name not in family.predictors:
            raise MixpipeError(f"{name!r} is the response, so it cannot be a covariate.")


def _require_evidence(data: Data, plan: Plan) -> None:
    if (plan.size or 1) > max(data.n_rows, data.total_weight):
        raise MixpipeError(
            f"n_components={plan.size} is more than the rows (n_samples={data.n_rows})."
        )
    if plan.subclasses and data.known is None:
        raise MixpipeError(
            "subclasses needs known classes: fit(X, known=labels) in Python, or "
            "dataset.known=COLUMN on the command line."
        )
    if data.known is not None and not plan.subclasses and (plan.size or np.inf) < len(data.known):
        raise MixpipeError(
            f"n_components={plan.size} is fewer than the {len(data.known)} known classes: "
            f"{listed(data.known)}."
        )


def notes_on_rows(data: Data) -> list[str]:
    """Of rows that had something to tell, and were left out all the same."""
    if not (data.covariates and data.n_empty):
        return []
    covariates = list(data.covariates)

    def count(_: int, piece: Piece) -> int:
        missing = np.isnan(piece.rows)
        told = ~np.delete(missing, covariates, axis=1).all(axis=1)
        return int((missing[:, covariates].any(axis=1) & told).sum())

    if not (n_rows := data.source.fold(count, add)):
        return []
    return [
        f"Left out of the fit for lack of a covariate: {counted(n_rows, 'row')}. "
        "Such rows are still assigned, with the weights as their prior."
    ]
