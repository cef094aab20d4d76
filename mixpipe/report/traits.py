"""Any family's parameters as traits: a typical value or a chance for each component."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixpipe.core.errors import MixpipeError
from mixpipe.core.parameters import variances_of
from mixpipe.core.part import Part
from mixpipe.core.types import Array, Parameters
from mixpipe.families import Bernoulli, Categorical, Poisson, StudentT
from mixpipe.families.normal.elliptical import Elliptical
from mixpipe.fitting.model import Model
from mixpipe.report.wording import cell, measured, percent

CHANCE = "share of rows"
_DRAWS = 2000


@dataclass(frozen=True, eq=False)
class Trait:
    column: str
    level: str | None
    """The value whose chance this is; None for a quantity."""
    kind: str
    values: Array
    spreads: Array
    weights: Array

    @cached_property
    def overall(self) -> float:
        return float(self.weights @ self.values)

    @cached_property
    def overall_spread(self) -> float:
        return float(np.sqrt(self.weights @ (self.spreads**2 + (self.values - self.overall) ** 2)))

    @cached_property
    def contrasts(self) -> Array:
        """How far each component lies from the whole, in the whole's standard deviations."""
        return np.nan_to_num((self.values - self.overall) / (self.overall_spread or 1))

    @cached_property
    def merit(self) -> float:
        """The share of its variance that lies between the components."""
        return float(self.weights @ self.contrasts**2)

    def text(self, component: int | None = None) -> str:
        """One component's value, or the whole mixture's."""
        value = self.overall if component is None else float(self.values[component])
        return percent(value) if self.kind == CHANCE else measured(value, self._grain(component))

    def spread_text(self, component: int) -> str:
        shown = "±" in self.kind
        return measured(float(self.spreads[component]), self._grain(component)) if shown else ""

    def _grain(self, component: int | None) -> float:
        spread = self.overall_spread if component is None else float(self.spreads[component])
        # A constant column's spread is a variance floor, whose digits mean nothing.
        return max(spread, 1e-6 * self.overall_spread)


def traits_of(model: Model) -> dict[str, list[Trait]]:
    """Each column's traits, in the order of the table."""
    found: dict[str, list[Trait]] = {column: [] for column in model.family.family.columns}
    weights = model.parameters["weights"]
    for part in model.family.parts:
        describe = _chances if isinstance(part.family, Bernoulli | Categorical) else _quantities
        for trait in describe(part, part.own(model.parameters), weights):
            found[trait.column].append(trait)
    return found


def _chances(part: Part, own: Parameters, weights: Array) -> Iterator[Trait]:
    family = part.family
    categories = family.categories if isinstance(family, Categorical) else {}
    for column, table in zip(family.columns, own["probabilities"].swapaxes(0, 1), strict=True):
        levels = categories.get(column) or family.levels.get(column, ())[1:] or ["1"]
        # Not strict: a categorical column's table is padded to the longest.
        for level, chances in zip(levels, table.reshape(len(weights), -1).T, strict=False):
            spreads = np.sqrt((chances * (1 - chances)).clip(0))
            yield Trait(column, cell(level), CHANCE, chances, spreads, weights)


def _quantities(part: Part, own: Parameters, weights: Array) -> Iterator[Trait]:
    family, kind = part.family, "mean ± standard deviation"
    if isinstance(family, Elliptical):
        means, spreads = own["means"], np.sqrt(variances_of(own["covariances"]))
        kind = "centre ± scale" if isinstance(family, StudentT) else kind
    elif isinstance(family, Poisson):
        means, spreads, kind = own["rates"], np.sqrt(own["rates"]), "mean count"
    else:  # A plugin's parameters can mean anything, but its draws are in the user's units.
        rng, kind = np.random.default_rng(0), f"{kind}, from simulated rows"
        draws = (family.sample(own, np.full(_DRAWS, k), rng) for k in range(len(weights)))
        moments = [(rows.mean(axis=0), rows.std(axis=0)) for rows in draws]
        means, spreads = np.array(moments).swapaxes(0, 1)
        with suppress(MixpipeError):
            means = family.impute(own, np.full(means.shape, np.nan), np.eye(len(means)))
    for column, values, spread in zip(family.columns, means.T, spreads.T, strict=True):
        yield Trait(column, None, kind, values, spread, weights)
