"""The model that the columns call for."""

from dataclasses import dataclass, field
from math import inf, prod
from typing import Any

import numpy as np

from mixpipe.core import registry
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound, bound_to
from mixpipe.core.options import options_of
from mixpipe.core.shrinkage import Amount
from mixpipe.families.columns import group_columns
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.mixed import Mixed
from mixpipe.families.normal.elliptical import Covariance
from mixpipe.families.transformed import STRUCTURES, Transformed

_MOST_CORRELATED = 128  # Full covariances of more columns cost too much to try unasked.
_ROWS_PER_LEVEL = 10
_PRIOR = "beta0", "m0", "w0", "nu0"


@registry.register("family", "auto")
@dataclass
class Auto(Gaussian):
    """A model for each column, and a covariance structure, chosen from the data."""

    covariance: Covariance | None = None  # type: ignore[assignment]
    """Unset, it is `full` or `diag`, whichever has more evidence."""
    shrinkage: Amount = field(default="auto", kw_only=True)
    """0 gives the textbook model, in which numbers with over two values are plain Gaussians."""
    groups: dict[str, list[str | int]] | None = field(default=None, kw_only=True)
    """A family's name, and the columns that it is to take whatever they hold."""

    @property
    def is_textbook(self) -> bool:
        """Values that the user gives need parameters whose names and units are known."""
        given = (getattr(self, name) is not None for name in _PRIOR)
        return not self.shrinkage or bool(self.fixed) or any(given)

    @property
    def _own_plugins(self) -> list[str]:
        known = registry.available("family")
        return [
            name
            for name in self.groups or ()
            if name in known and not registry.is_built_in(known[name])
        ]

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        with registry.preferring(self._own_plugins):  # Else only built-ins.
            groups = group_columns(data, self.groups or {}, not self.is_textbook)
            if list(groups) == ["gaussian"] and not self.covariance and _is_mostly_zero(data):
                raise MixpipeError(
                    "This sparse matrix is mostly zeros but not binary, so its family cannot be "
                    "guessed. Name one, such as multinomial, poisson or von_mises_fisher."
                )
            if self.covariance and "gaussian" not in groups and not (data.levels or self.groups):
                groups = {"gaussian": [*range(len(data.columns))]}
            if groups.keys() == {"bernoulli", "categorical"}:  # A Bernoulli column has two levels.
                groups = {"categorical": [*range(len(data.columns))]}
            each = {
                name: self._variants(
                    name, data if len(groups) == 1 else data.select(own), bayesian, groups
                )
                for name, own in groups.items()
            }
        if len(each) == 1:
            return each.popitem()[1]
        return Mixed(fixed=self.fixed).products([*each.values()], data.columns)

    def _variants(
        self, name: str, data: Data, bayesian: bool, groups: dict[str, list[int]]
    ) -> dict[str, Family]:
        options: dict[str, Any] = {"fixed": self.fixed} if len(groups) == 1 else {}
        shrinkage = 0 if self.is_textbook or bayesian else self.shrinkage
        if name in ("bernoulli", "categorical") and not self.is_textbook:
            is_smoothed = shrinkage and ("gaussian" in groups or _has_few_rows(data))
            options |= {"tolerant": True, "shrinkage": shrinkage if is_smoothed else 0}
        if name != "gaussian":
            return registry.create("family", name, options).variants(data, bayesian)
        options = options_of(self) | {"fixed": None, "shrinkage": shrinkage} | options
        options["covariance"] = self.covariance or "full"
        del options["groups"]
        if not shrinkage or options["covariance"] not in STRUCTURES:
            return Gaussian(**options).variants(data, bayesian)
        return self._regularised(data, Gaussian(**options))

    def _regularised(self, data: Data, gaussian: Gaussian) -> dict[str, Family]:
        size, named = len(data.columns), (self.groups or {}).get("gaussian", ())
        names: list[Any] = (
            [self.covariance]
            if self.covariance
            else ["diag"] * (size > 1) + ["full"] * (size <= _MOST_CORRELATED)
        )
        kept = [column for column in data.columns if column in map(str, named)] or None
        transformed = bound_to(Transformed(names[-1], kept, shrinkage=self.shrinkage), data)
        family = transformed if transformed.departs else gaussian
        return {
            name: bound(family, data.columns, transformed.facts, {}, covariance=name)
            for name in names
        }


def _is_mostly_zero(data: Data) -> bool:
    return getattr(data.rows, "nnz", inf) < prod(data.rows.shape) / 2


def _has_few_rows(data: Data) -> bool:
    """For a latent class analysis, which otherwise is best left as the textbook has it."""
    rows = np.sort(data.few(1000), axis=0)
    return data.total_weight < _ROWS_PER_LEVEL * (rows[1:] > rows[:-1]).sum()
