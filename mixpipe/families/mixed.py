"""A family for each group of columns. Their log-densities add."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from mixpipe.core import registry
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, Prior
from mixpipe.core.features import Features
from mixpipe.core.options import plain, signature
from mixpipe.core.scorer import Scorer
from mixpipe.core.types import Array, Numbers, Parameters, Scales
from mixpipe.families.columns import group_columns
from mixpipe.families.joining import Joiner, Part, joined, side_by_side
from mixpipe.families.normal.elliptical import Covariance


@registry.register("family", "mixed")
@dataclass
class Mixed(Family):
    """Groups of columns, each with its own family, independent within a component.

    A parameter is named after its family, as in `gaussian_means`.
    """

    groups: dict[str, list[str | int]] | None = None
    """A family's name, and its columns by name or position. The rest are decided as by `auto`."""
    options: dict[str, dict[str, Any]] | None = None
    """A family's name, and its options."""
    covariance: Covariance = "full"
    """For the families that have one, unless their options give it."""

    takes_missing = takes_text = True

    def bind(self, data: Data) -> Family:
        groups = group_columns(data, self.groups or {})
        for name in (self.options or {}).keys() - groups.keys():
            raise MixpipeError(f"family.options has {name!r}, but no column is of that family.")
        families = {
            name: self._create(name).bind(data.select(columns)) for name, columns in groups.items()
        }
        return self._of(families, data.columns, data.levels)

    def _create(self, name: str) -> Family:
        options = (self.options or {}).get(name, {})
        if "covariance" in signature(registry.available("family").get(name, Family)):
            options = {"covariance": self.covariance} | options
        return registry.create("family", name, options, f"family.options.{name}")

    def _of(self, families: dict[str, Family], columns: tuple[str, ...], levels: Any) -> Self:
        """These bound families, written into the options so that a saved model has them."""
        groups: Any = {name: list(family.columns) for name, family in families.items()}
        options = {name: plain(family.get_params()) for name, family in families.items()}
        covariance = next(
            (each["covariance"] for each in options.values() if "covariance" in each), "full"
        )
        facts: Any = {name: family.facts for name, family in families.items()}
        resolved = replace(self, groups=groups, options=options, covariance=covariance)
        return resolved.rebind(columns, facts, levels)

    @cached_property
    def parts(self) -> list[Part]:
        parts, places = [], {name: place for place, name in enumerate(self.columns)}
        for name, group in (self.groups or {}).items():
            columns, facts = tuple(map(str, group)), self.facts[name]
            family = self._create(name).rebind(columns, facts, self.levels)  # type: ignore[arg-type]
            parts.append(
                Part(name, family, np.array([places[column] for column in columns]), f"{name}_")
            )
        return parts

    @cached_property
    def _joiner(self) -> Joiner:
        return Joiner(self.parts)

    def _each(self, statistics: Array) -> Iterator[tuple[Part, Array]]:
        return zip(self.parts, self._joiner.split(statistics), strict=True)

    def _named(self, compute: Callable[[Part], dict[str, Any]]) -> dict[str, Any]:
        return {
            key: value for part in self.parts for key, value in part.named(compute(part)).items()
        }

    def _by_column(
        self, n_rows: int, compute: Callable[[Part], Array], dtype: type = float
    ) -> Array:
        cells: Array = np.empty((n_rows, len(self.columns)), dtype)
        for part in self.parts:
            cells[:, part.places] = compute(part)
        return cells

    def variants(self, bayesian: bool) -> dict[str, Family]:
        for part in self.parts if bayesian else ():
            if not part.family.is_conjugate():
                raise MixpipeError(
                    f"The {part.name} family has no conjugate prior. Use algorithm=em."
                )
        variants: dict[str, Family] = {}
        for choice in product(*(part.family.variants(bayesian).items() for part in self.parts)):
            families = {
                part.name: family for part, (_, family) in zip(self.parts, choice, strict=True)
            }
            label = "+".join(label for label, _ in choice if label)
            variants[label] = self._of(families, self.columns, self.levels)
        return variants

    @property
    def fixes(self) -> dict[str, Numbers]:
        return self._named(lambda part: part.family.fixes) | super().fixes

    def hold(self, like: Parameters) -> None:
        super().hold(like)
        for part in self.parts:
            part.family.held = part.own(self.held)

    def conform(self, key: str, name: str, value: Numbers, shape: tuple[int, ...]) -> Array:
        part = next(part for part in self.parts if part.own({name: value}))
        return part.family.conform(key, *part.own({name: value}).popitem(), shape)

    def check_rows(self, rows: Array, first_row: int = 0) -> None:
        for part in self.parts:
            part.family.check_rows(rows[:, part.places], first_row)

    @property
    def width(self) -> int:
        return sum(part.family.width for part in self.parts)

    @property
    def rows_needed(self) -> int:
        return max(part.family.rows_needed for part in self.parts)

    def encode(self, rows: Array) -> Features:
        return joined([part.family.encode(rows.take(part.places, axis=1)) for part in self.parts])

    def scorer(self, parameters: Parameters) -> Scorer:
        return self._joiner.scorer(
            [part.family.scorer(part.own(parameters)) for part in self.parts]
        )

    def statistics(self, block: Features, responsibilities: Array) -> Array:
        each = zip(self.parts, block.parts, strict=True)
        return side_by_side([part.family.statistics(own, responsibilities) for part, own in each])

    def combine(self, first: Array, second: Array, scales: Scales = (1, 1)) -> Array:
        each = zip(self._each(first), self._joiner.split(second), strict=True)
        return side_by_side(
            [part.family.combine(one, other, scales) for (part, one), other in each]
        )

    def estimate(self, statistics: Array, previous: Parameters | None) -> Parameters:
        own = {part.name: values for part, values in self._each(statistics)}
        return self._named(
            lambda part: part.family.estimate(own[part.name], previous and part.own(previous))
        )

    def sample(self, parameters: Parameters, labels: Array, rng: np.random.Generator) -> Array:
        return self._by_column(
            len(labels), lambda part: part.family.sample(part.own(parameters), labels, rng)
        )

    def impute(self, parameters: Parameters, rows: Array, responsibilities: Array) -> Array:
        def filled(part: Part) -> Array:
            return part.family.impute(part.own(parameters), rows[:, part.places], responsibilities)

        return self._by_column(len(rows), filled)

    def count_parameters(self, parameters: Parameters) -> dict[str, int]:
        return self._named(lambda part: part.family.count_parameters(part.own(parameters)))

    def coordinates(self, sample: Data) -> Array:
        return np.hstack(
            [part.family.coordinates(sample.select(part.places)) for part in self.parts]
        )

    def units(self, variables: Parameters) -> dict[str, Array | float]:
        return super().units(variables) | self._named(
            lambda part: part.family.units(part.own(variables))
        )

    def collapsed(self, parameters: Parameters, statistics: Array) -> Array:
        each = [
            part.family.collapsed(part.own(parameters), own) for part, own in self._each(statistics)
        ]
        return np.any(each, axis=0)

    def notes(self, data: Data, parameters: Parameters) -> list[str]:
        weights, sample = {"weights": parameters["weights"]}, data.sample()
        each = (
            part.family.notes(sample.select(part.places), part.own(parameters) | weights)
            for part in self.parts
        )
        return [note for notes in each for note in notes]

    def draw(self, posterior: Parameters, rng: np.random.Generator) -> Parameters:
        return self._named(lambda part: part.family.draw(part.own(posterior), rng))

    @property
    def coupled(self) -> bool:
        return any(part.family.coupled for part in self.parts)

    def derived(self, parameters: Parameters) -> Parameters:
        return self._named(lambda part: part.family.derived(part.own(parameters)))

    def prior(self, sample: Data) -> Prior:
        return self._joiner.prior(
            [
                part.family.prior(sample.select(part.places).without_empty_rows().sample())
                for part in self.parts
            ]
        )


def parts_of(family: Family) -> list[Part]:
    """Any bound family as groups of columns. A lone family's parameters have no prefix."""
    if isinstance(family, Mixed):
        return family.parts
    name = registry.name_of("family", family) or type(family).__name__
    return [Part(name, family, np.arange(len(family.columns)), "")]
