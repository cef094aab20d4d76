"""A model as a distribution: made from parameters, or from another model's columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from mixpipe.core.data import Data, Levels, default_names
from mixpipe.core.errors import MixpipeError, listed, unknown
from mixpipe.core.family import Family, bound, neutral
from mixpipe.core.mixing import Term
from mixpipe.core.options import as_array
from mixpipe.core.part import Product
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Numbers, Parameters
from mixpipe.fitting.model import Model
from mixpipe.fitting.task import blank
from mixpipe.mixing import Known, Logit, Noise

_SURVEYED_ROWS = 200


def from_parameters(
    family: Any, given: dict[str, Numbers], columns: tuple[str, ...], levels: Levels
) -> Model:
    """A family that no data has bound learns its columns from rows that it draws itself."""
    if "weights" not in given or len(given) < 2:
        raise MixpipeError("from_parameters needs the weights, and the family's parameters.")
    if "noise_weight" in given:
        raise MixpipeError(
            "from_parameters cannot make a model with noise, whose box comes from a fit's rows. "
            "Leave out noise_weight and divide the weights by their sum, or fit with noise=True."
        )
    arrays = {name: as_array(f"parameters.{name}", value) for name, value in given.items()}
    weights, rng = np.atleast_1d(arrays.pop("weights")), np.random.default_rng(0)
    if hasattr(family, "columns"):
        specification, like = Specification(family), {"weights": weights, **arrays}
        for part in specification.parts:
            like |= part.named(neutral(part.family, len(weights)))
    elif isinstance(family, Product):
        raise MixpipeError("A mixed family takes its columns from a fit: pass a model's family_.")
    else:
        data = _rows_like(family, len(weights), arrays, columns, levels, rng)
        specification = Specification(next(reversed(family.variants(data, False).values())))
        like = blank(specification, data, len(weights))
    if lacking := like.keys() - given.keys() - specification.fixes.keys():
        raise MixpipeError(f"from_parameters also needs {listed(sorted(lacking))}.")
    parameters = specification.given(specification.fixes | given, like, "parameters")
    return Model(specification, {name: parameters[name] for name in like})


def _rows_like(
    family: Family,
    n_components: int,
    arrays: Parameters,
    columns: tuple[str, ...],
    levels: Levels,
    rng: np.random.Generator,
) -> Data:
    widest = max(arrays.values(), key=np.ndim)
    columns = columns or tuple(levels) or default_names(widest.shape[1] if widest.ndim > 1 else 1)
    trial = bound(family, columns, {}, levels)
    try:
        declared = trial.parameters
    except KeyError:  # Its shapes depend on the levels that it finds in the data.
        if widest.ndim != 3 or widest.shape[1] != len(columns):
            raise MixpipeError("The probabilities must be components x columns x levels.") from None
        used = widest.shape[2] - np.asarray(widest.any(axis=0))[:, ::-1].argmax(axis=1)
        sizes = [
            len(levels.get(name, ())) or size for name, size in zip(columns, used, strict=True)
        ]
        return Data(np.arange(4.0 * max(sizes))[:, None] % sizes, columns, levels=levels)
    like = {
        name: each.reshape(n_components, -1) if each.ndim == 1 else each
        for name, each in arrays.items()
    }
    like = neutral(trial, n_components) if declared else like
    known = {name: arrays[name] for name in arrays.keys() & like.keys() or arrays}
    parameters = like | Specification(trial).given(known, like, "parameters")
    return Data(
        trial.sample(
            parameters, np.arange(max(_SURVEYED_ROWS, 2 * len(columns))) % n_components, rng
        ),
        columns,
    )


def of_class(model: Model, name: str) -> Model:
    """A model to draw from, in which only one known class's components have weight."""
    if not (known := model.family.term(Known)):
        raise MixpipeError(f"This model has no known class {name!r}: give a component's number.")
    if name not in (names := known.classes.astype(str).tolist()):
        raise unknown("class", name, names)
    own = known.allowed(np.array([names.index(name)]), model.n_components)[:, 0]

    def masked(parameters: Parameters) -> Parameters:
        weights = parameters["weights"] * np.resize(own, len(parameters["weights"]))
        noise = {"noise_weight": 0 * weights} if "noise_weight" in parameters else {}
        return parameters | {"weights": weights / weights.sum()} | noise

    predictive = model.predictive and masked(model.predictive)
    return replace(model, parameters=masked(model.parameters), predictive=predictive)


def row_of(family: Specification, values: dict[int, Any]) -> Array:
    """A row with these cells, by index, and the others missing."""
    row = np.full(len(family.columns), np.nan)
    for index, value in values.items():
        name = family.columns[index]
        if levels := family.levels.get(name):
            if str(value) not in levels:
                raise unknown(f"level of {name!r}:", value, levels)
            value = levels.index(str(value))
        row[index] = as_array(f"The value of {name!r}", value, ())
    return row


def conditional(model: Model, row: Array, kept: list[int]) -> Model:
    """The model of some columns, given the cells of a row that are not missing.

    Covariates are given, kept, or averaged over, all together.
    """
    family, logit = model.family, model.family.term(Logit)
    given, modelled = (
        np.flatnonzero(row == row),
        [index for index in kept if index in family.modelled],
    )
    if not modelled:
        raise MixpipeError("That leaves no modelled column.")
    if logit and any(
        0 < len(set(logit.columns) & {*each}) < len(logit.columns) for each in (given, kept)
    ):
        names = listed(family.columns[index] for index in logit.columns)
        raise MixpipeError(f"Name all of the covariates {names}, or none.")
    if logit and logit.columns[0] in kept and len(given):
        raise MixpipeError("Give the covariates too, since the components' weights depend on them.")
    for part in family.parts:
        cut = 0 < np.isin(part.indices, kept).sum() < len(part.indices)
        unscored = len(given) and not np.isin(part.indices, given).all()
        if (cut or unscored) and not part.family.takes_missing:
            raise MixpipeError(f"The {part.name} family cannot do without some of its columns.")
    columns, moved = (
        tuple(family.columns[index] for index in kept),
        {old: new for new, old in enumerate(kept)},
    )
    families: dict[str, Family] = {}

    def narrowed(parameters: Parameters) -> Parameters:
        result = {name: parameters[name] for name in ("weights", *family.mixing_parameters)}
        if len(given):
            found = Model(family, parameters).responsibilities(row[None])[0].clip(1e-300)
            result["weights"] = found[: len(result["weights"])]
            if "noise_weight" in result:
                result["noise_weight"] = np.full(len(found) - 1, found[-1])
        for part in family.parts:
            positions = {index: at for at, index in enumerate(part.indices.tolist())}
            if own := [positions[index] for index in modelled if index in positions]:
                own_parameters = {
                    name: values
                    for name, values in part.own(parameters).items()
                    if name not in result
                }
                families[part.name], found = part.family.conditional(
                    own_parameters, row[part.indices], np.array(own)
                )
                result |= found if len(parts) == 1 else part.named(found)
        if logit and logit.columns[0] not in kept:
            del result["logits"]
        return dict(sorted(result.items(), key=lambda item: item[0] in family.mixing_parameters))

    parts = [part for part in family.parts if {*part.indices} & {*modelled}]
    parameters = narrowed(model.parameters)
    predictive = model.predictive and narrowed(model.predictive)
    own_columns = tuple(family.columns[index] for index in modelled)
    product = family.family
    chosen = (
        product.of(families, own_columns)
        if isinstance(product, Product) and len(parts) > 1
        else families[parts[0].name]
    )
    terms = [each for term in family.terms if (each := _narrowed_term(term, moved))]
    levels = {name: family.levels[name] for name in columns if name in family.levels}
    return Model(
        Specification(chosen, tuple(terms), columns, levels), parameters, predictive=predictive
    )


def _narrowed_term(term: Term, moved: dict[int, int]) -> Term | None:
    """`moved` has the new index of each column that stays."""
    if isinstance(term, Known):
        return replace(term, index=len(moved))
    assert isinstance(term, Logit | Noise)
    stays = np.isin(term.indices, [*moved])
    if not stays.any():
        return None
    arrays = {name: values[stays] for name, values in vars(term).items() if name != "columns"}
    return type(term)(**arrays | {"indices": np.array([moved[i] for i in arrays["indices"]])})
