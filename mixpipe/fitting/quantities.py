"""The lines of `estimates.csv`: what each is called, and how it moves with the coordinates."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.parameters import (
    Covariance,
    Parameter,
    Positive,
    Probability,
    Simplex,
    variances_of,
)
from mixpipe.core.part import Part
from mixpipe.core.types import Array
from mixpipe.fitting.coordinates import Density, LogPrior
from mixpipe.inference.marginals import moments
from mixpipe.inference.moments import is_latent, point_masses
from mixpipe.mixing import Known, Logit

FIXED, ROTATION = "fixed", "depends on the rotation"
_SEPARATED = 10  # Log odds for each standard deviation of a covariate.


class Entry(NamedTuple):
    position: int
    """Among a component's values, flattened."""
    column: str = ""
    level: str = ""
    scale: str = "plain"
    """That on which its interval is symmetric: `plain`, `log` or `logit`."""
    widest: float = np.inf
    """With a larger standard error, it has no finite estimate."""


class Quantity(NamedTuple):
    name: str
    components: Array
    entries: list[Entry]
    values: Callable[[Array], Array]
    """A line for each of those components, from the offsets of its summand."""
    note: str = ""
    variances: Array | float = 0.0
    """What it has besides those of the parameters."""


def of_prior(prior: LogPrior, sample: Data, n_rows: float) -> Iterator[Quantity]:
    model, share = prior.model, [Entry(0, scale="logit")]
    components, logit = np.arange(model.n_components), model.family.term(Logit)

    def named(name: str, lines: slice = slice(None)) -> Callable[[Array], Array]:
        return lambda offsets: prior.parameters(offsets)[name].reshape(len(components), -1)[lines]

    if logit:
        yield _average_prior(prior, sample, n_rows)
        labels = [("intercept", "")]
        for name, index in zip(logit.names, logit.indices, strict=True):
            column = model.family.columns[index]  # A level's predictor is `column[level]`.
            labels.append((column, str(name)[len(column) + 1 : -1]))
        widest = _SEPARATED * logit.units()["logits"]
        entries = [Entry(at, *label, widest=widest[at]) for at, label in enumerate(labels)]
        if len(components) > 1:
            yield Quantity("logit", components[1:], entries, named("logits", slice(1, None)))
    else:
        note = FIXED * ("weights" in model.family.fixes)
        yield Quantity("weights", components, share, named("weights"), note)
    if model.noise_weight is not None:
        yield Quantity("noise_weight", np.array([-1]), share, named("noise_weight", slice(1)))


def _average_prior(prior: LogPrior, sample: Data, n_rows: float) -> Quantity:
    """The weights under covariates, which are themselves only a sample."""
    model, weights = prior.model, sample.row_weights() / sample.total_weight
    has_classes = model.family.term(Known) is not None
    block = prior.encode(sample.rows[:, :-1] if has_classes else sample.rows)

    def priors(offsets: Array) -> Array:
        return np.exp(prior.logs(block, offsets)[: model.n_components])

    fitted = priors(np.zeros(prior.size))
    variances = (fitted - (fitted @ weights)[:, None]) ** 2 @ weights / n_rows

    def values(offsets: Array) -> Array:
        return (model.parameters["weights"] + (priors(offsets) - fitted) @ weights)[:, None]

    entries = [Entry(0, scale="logit")]
    return Quantity("weights", np.arange(len(fitted)), entries, values, "", variances[:, None])


def of_density(density: Density) -> Iterator[Quantity]:
    part, components = density.part, np.arange(density.model.n_components)

    def named(name: str) -> Callable[[Array], Array]:
        return lambda offsets: density.parameters(offsets)[name].reshape(len(components), -1)

    if _has_other_units(part):
        yield from _own_moments(density)
    for name, declared in density.declared.items():
        shape = density.model.parameters[name].shape[1:]
        turns = declared.role == "loadings" and shape[-1] > 1
        note = FIXED if name not in density.charts else ROTATION * turns
        own = name.removeprefix(part.prefix)
        yield Quantity(own, components, [*_entries(part, own, declared, shape)], named(name), note)


def _has_other_units(part: Part) -> bool:
    """Whether it states means that are none of its parameters."""
    states = hasattr(part.family, "component_moments") and "means" not in part.family.parameters
    return states and part.kind in ("real", "count") and not part.whole_rows


def _own_moments(density: Density) -> Iterator[Quantity]:
    part, components = density.part, np.arange(density.model.n_components)

    def stated(which: int) -> Callable[[Array], Array]:
        def values(offsets: Array) -> Array:
            found = moments(part, density.parameters(offsets), diagonal=True)[which]
            assert found is not None
            return variances_of(found)

        return values

    for which, (name, scale) in enumerate([("means", "plain"), ("variances", "log")]):
        entries = [Entry(at, column, "", scale) for at, column in enumerate(part.family.columns)]
        yield Quantity(name, components, entries, stated(which))


def _entries(part: Part, name: str, declared: Parameter, shape: tuple[int, ...]) -> Iterator[Entry]:
    """Without padding, and with one triangle of a symmetric matrix."""
    constraint = declared.constraint
    used = np.broadcast_to(constraint.used if isinstance(constraint, Simplex) else True, shape)
    is_matrix = isinstance(constraint, Covariance) and len(shape) == 2
    scale = "log" if isinstance(constraint, Positive | Covariance) else "plain"
    scale = "logit" if isinstance(constraint, Probability) else scale
    label = _labeller(part, name, declared)
    for index, at in enumerate(np.ndindex(shape)):
        if used[at] and not (is_matrix and at[0] > at[1]) and (labels := label(at)):
            yield Entry(index, *labels, "plain" if is_matrix and at[0] < at[1] else scale)


def _labeller(
    part: Part, name: str, declared: Parameter
) -> Callable[[tuple[int, ...]], tuple[str, str] | None]:
    """From an entry's indices to its column and level, or to None if it is padding."""
    columns = part.family.columns
    categories = part.categories if "levels" in declared.axes else {}

    def by_axes(at: tuple[int, ...]) -> tuple[str, str] | None:
        column, others = "", []
        for axis, index in zip(declared.axes, at, strict=True):
            if axis == "columns" and not column:
                column = columns[index]
            elif axis == "levels" and column:
                if index >= len(categories[column]):
                    return None
                others.append(_spelt(categories[column][index]))
            else:
                others.append(columns[index] if axis == "columns" else str(index))
        return column, ",".join(others)

    def by_kinds(at: tuple[int, ...]) -> tuple[str, str]:
        index = part.family.outliers.indices[at[0]]  # type: ignore[attr-defined]
        kinds = ["ordinary", *map(_spelt, point_masses(part)[index]), "stray"]
        return columns[index], kinds[at[1]]

    if name == "coefficients" and (terms := getattr(part.family, "terms", None)):
        return lambda at: (terms[at[0]], "")
    return by_kinds if is_latent(part) and name == "mass_probabilities" else by_axes


def _spelt(level: str | float) -> str:
    return level if isinstance(level, str) else f"{level:.15g}"
