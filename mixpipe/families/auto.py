"""The family that the columns call for."""

from dataclasses import dataclass
from math import inf, prod

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.family import Family
from mixpipe.core.options import plain
from mixpipe.core.registry import register
from mixpipe.families.bernoulli import Bernoulli
from mixpipe.families.gaussian import Gaussian


@register("family", "auto")
@dataclass
class Auto(Gaussian):
    """Bernoulli if every cell is 0 or 1, otherwise Gaussian, whose options it takes."""

    def bind(self, data: Data) -> Family:
        gaussian, bernoulli = Gaussian(**self.get_params()), Bernoulli(fixed=self.fixed)
        no_options = plain(self.get_params()) == plain(Gaussian(fixed=self.fixed).get_params())
        if no_options and all(bernoulli.supports(rows).all() for _, rows in data.blocks()):
            return bernoulli.bind(data)
        if no_options and getattr(data.rows, "nnz", inf) < prod(data.rows.shape) / 2:
            raise MixpipeError(
                "This sparse matrix is mostly zeros but not binary, so its family cannot be "
                "guessed. Name one, such as Gaussian(covariance='diag')."
            )
        return gaussian.bind(data)
