"""A family for each group of columns. Their log-densities add."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mixpipe.core import registry
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound
from mixpipe.core.options import options_of, plain, signature
from mixpipe.core.part import Part, Product
from mixpipe.core.types import Numbers
from mixpipe.families.columns import group_columns
from mixpipe.families.normal.elliptical import Covariance


@registry.register("family", "mixed")
@dataclass
class Mixed(Product):
    """Groups of columns, each with its own family, independent within a component.

    A parameter is named after its family, as in `gaussian_means`.
    """

    groups: dict[str, list[str | int]] | None = None
    """A family's name, and its columns by name or position. Other numbers are Gaussian, unless
    they have only two values, and text is categorical."""
    options: dict[str, dict[str, Any]] | None = None
    """A family's name, and its options."""
    covariance: Covariance = "full"
    """For the families that have one, unless their options give it."""
    fixed: dict[str, Numbers] | None = field(default=None, kw_only=True)

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        groups = group_columns(data, self.groups or {}, False)
        for name in (self.options or {}).keys() - groups.keys():
            raise MixpipeError(f"family.options has {name!r}, but no column is of that family.")
        each = [
            self._create(name).variants(data.select(own), bayesian) for name, own in groups.items()
        ]
        return self.products(each, data.columns)

    def products(self, each: list[dict[str, Family]], columns: tuple[str, ...]) -> dict[str, Any]:
        """Every way to take one of each group's variants."""
        variants = {}
        for choice in product(*(own.items() for own in each)):
            labels, families = zip(*choice, strict=True)
            named = {str(registry.name_of("family", family)): family for family in families}
            variants["+".join(filter(None, labels))] = self.of(named, columns, self.fixed)
        return variants

    def _create(self, name: str) -> Family:
        options = (self.options or {}).get(name, {})
        if "covariance" in signature(registry.available("family").get(name, Family)):
            options = {"covariance": self.covariance} | options
        return registry.create("family", name, options, f"family.options.{name}")

    def of(
        self, families: dict[str, Family], columns: tuple[str, ...], fixed: Any = None
    ) -> "Mixed":
        """They are written into the options, so that a saved model has them."""
        options = {name: plain(options_of(family)) for name, family in families.items()}
        covariances = (each["covariance"] for each in options.values() if "covariance" in each)
        mixed = bound(
            self,
            columns,
            {name: family.facts for name, family in families.items()},
            {name: words for each in families.values() for name, words in each.levels.items()},
            groups={name: list(family.columns) for name, family in families.items()},
            options=options,
            covariance=next(covariances, "full"),
            fixed=fixed,
        )
        vars(mixed)["parts"] = mixed._parts(families)
        return mixed

    @cached_property
    def parts(self) -> list[Part]:
        families = {
            name: bound(self._create(name), tuple(map(str, group)), self.facts[name], self.levels)
            for name, group in (self.groups or {}).items()
        }
        return self._parts(families)

    def _parts(self, families: dict[str, Family]) -> list[Part]:
        indices = {name: index for index, name in enumerate(self.columns)}
        return [
            Part(name, family, np.array([indices[column] for column in family.columns]), f"{name}_")
            for name, family in families.items()
        ]
