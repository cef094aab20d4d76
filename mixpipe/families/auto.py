"""The family that the columns call for."""

from dataclasses import dataclass
from math import inf, prod
from typing import Any

from mixpipe.core import registry
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.options import options_of, plain
from mixpipe.families.columns import group_columns
from mixpipe.families.gaussian import Gaussian
from mixpipe.families.mixed import Mixed


@registry.register("family", "auto")
@dataclass
class Auto(Gaussian):
    """Bernoulli, categorical, Gaussian or a mix, by the columns; with the Gaussian's options."""

    def variants(self, data: Data, bayesian: bool) -> dict[str, Any]:
        with registry.preferring(()):  # Not a plugin that shares a built-in's name.
            return self._chosen(data).variants(data, bayesian)

    def _chosen(self, data: Data) -> Family | Mixed:
        groups, options = group_columns(data, {}), options_of(self) | {"fixed": None}
        customised = plain(options) != options_of(Gaussian())
        if list(groups) == ["gaussian"] or (
            customised and "gaussian" not in groups and not data.levels
        ):
            if not customised and getattr(data.rows, "nnz", inf) < prod(data.rows.shape) / 2:
                raise MixpipeError(
                    "This sparse matrix is mostly zeros but not binary, so its family cannot be "
                    "guessed. Name one, such as Poisson() or Gaussian(covariance='diag')."
                )
            return Gaussian(**options_of(self))
        if "gaussian" not in groups:  # A categorical column of 0 and 1 is a Bernoulli one.
            name = "categorical" if "categorical" in groups else "bernoulli"
            return registry.create("family", name, {"fixed": self.fixed})
        named: Any = {
            name: [data.columns[index] for index in group] for name, group in groups.items()
        }
        return Mixed(named, {"gaussian": options}, fixed=self.fixed)
