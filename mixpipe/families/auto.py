"""The model that the columns call for."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from math import inf, prod
from typing import Any

import numpy as np

from mixpipe.core import registry
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family, bound, bound_to
from mixpipe.core.options import signature
from mixpipe.core.shrinkage import Amount
from mixpipe.families.columns import group_columns
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.mixed import Mixed
from mixpipe.families.normal.elliptical import Covariance
from mixpipe.families.transformed import STRUCTURES, Transformed

_MOST_CORRELATED = 128  # Full covariances of more columns cost too much to try unasked.
_ROWS_PER_LEVEL = 10
_FACTORS = 3
_OF_LEVELS = {"bernoulli", "categorical"}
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

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        groups, each = self._groups(data, bayesian), []
        given = groups.get("gaussian", [])[: len((self.groups or {}).get("gaussian", ()))]
        plain = [data.columns[index] for index in given]
        if "transformed" in groups:  # All the measurements are one family.
            groups["gaussian"] = sorted(groups.get("gaussian", []) + groups.pop("transformed"))
        shrinkage = 0 if self.is_textbook or bayesian else self.shrinkage
        fixed = self.fixed if len(groups) == 1 else None
        for name, indices in groups.items():
            own = data if len(groups) == 1 else data.select(indices)
            options: dict[str, Any] = {"fixed": fixed}
            if name == "gaussian":
                each.append(self._of_numbers(own, bayesian, shrinkage, fixed, plain))
                continue
            if name in _OF_LEVELS and not self.is_textbook:
                is_shrunk = shrinkage != "auto" or "gaussian" in groups or _has_few_rows(own)
                options = {"tolerant": True, "shrinkage": shrinkage if is_shrunk else 0}
            # What the user has not named is a built-in, even if a plugin shares its name.
            with nullcontext() if name in (self.groups or ()) else registry.preferring(()):
                each.append(registry.create("family", name, options).variants(own, bayesian))
        if len(each) == 1:
            return each[0]
        with nullcontext() if self.groups else registry.preferring(()):
            return Mixed(fixed=self.fixed).products(each, data.columns)

    def _groups(self, data: Data, bayesian: bool) -> dict[str, list[int]]:
        coded = not self.is_textbook
        groups = group_columns(data, self.groups or {}, coded, ordinal=coded and not bayesian)
        every = [*range(len(data.columns))]
        if list(groups) == ["gaussian"] and not self.covariance and _is_mostly_zero(data):
            raise MixpipeError(
                "This sparse matrix is mostly zeros but not binary, so its family cannot be "
                "guessed. Name one, such as multinomial, poisson or von_mises_fisher."
            )
        if self.groups:
            return groups
        if self.covariance and "gaussian" not in groups and not data.levels:
            return {"gaussian": every}  # The user has asked for covariances.
        return {"categorical": every} if groups.keys() == _OF_LEVELS else groups

    def _of_numbers(
        self, data: Data, bayesian: bool, shrinkage: Amount, fixed: Any, plain: list[str]
    ) -> dict[str, Family]:
        options = {name: getattr(self, name) for name in signature(Gaussian)}
        options |= {"covariance": self.covariance or "full", "shrinkage": shrinkage, "fixed": fixed}
        gaussian, size = Gaussian(**options), len(data.columns)
        if not shrinkage or self.n_factors or gaussian.covariance not in STRUCTURES:
            return gaussian.variants(data, bayesian)
        is_wide = size > _MOST_CORRELATED
        names: list[Any] = [self.covariance]
        if not self.covariance:
            names = ["diag"] if is_wide else ["diag", "full"][size == 1 :]
        scales = _scales(data, Transformed(names[-1], plain or None, shrinkage=shrinkage))
        variants: dict[str, Family] = {
            name + label: bound(
                each if each.departs else gaussian, data.columns, each.facts, {}, covariance=name
            )
            for label, each in scales.items()
            for name in names
        }
        if is_wide and not self.covariance:
            factors = replace(gaussian, covariance="factor", n_factors=_FACTORS)
            variants = factors.variants(data, bayesian) | variants
        return variants


def _scales(data: Data, family: Transformed) -> dict[str, Transformed]:
    """Several groups can look skewed in one column, so their own scales are tried as well."""
    rescaled = bound_to(family, data)
    if (rescaled.warp.power == 1).all():
        return {"": rescaled}
    straight = bound_to(replace(family, skew=False), data)
    # A mass has a probability where another cell has a density, and the two do not compare.
    if not np.array_equal(straight.facts["masses"], rescaled.facts["masses"], equal_nan=True):
        return {"": rescaled}
    return {"": straight, " rescaled": rescaled}


def _is_mostly_zero(data: Data) -> bool:
    return getattr(data.rows, "nnz", inf) < prod(data.rows.shape) / 2


def _has_few_rows(data: Data) -> bool:
    """For a latent class analysis, which otherwise is best left as the textbook has it."""
    rows = np.sort(data.few(1000), axis=0)
    return data.total_weight < _ROWS_PER_LEVEL * (rows[1:] > rows[:-1]).sum()
