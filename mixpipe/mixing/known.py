"""Rows whose class is known may belong only to that class's components.

With one for each class this is semi-supervised learning (McLachlan and Peel 2000, 2.19); with
several, mixture discriminant analysis (Hastie and Tibshirani 1996).
"""

from dataclasses import dataclass

import numpy as np

from mixpipe.core.features import Features
from mixpipe.core.mixing import Term
from mixpipe.core.types import Array, Parameters


@dataclass(frozen=True, eq=False)
class Known(Term):
    classes: Array
    owners: Array
    """The class of each of the first components. Any others belong to no class."""
    index: int
    """The column, after all the model's own, in which rows may have the code of their class."""

    name = "known"

    @property
    def owned(self) -> Array:
        return self.owners

    def codes(self, rows: Array) -> Array:
        """-1 where the class is not known."""
        if rows.shape[1] <= self.index:
            return np.full(rows.shape[0], -1)
        return np.nan_to_num(rows[:, self.index].astype(float), nan=-1).astype(int)

    def allowed(self, codes: Array, n_components: int) -> Array:
        """K x B."""
        owners = np.pad(self.owners, (0, n_components - len(self.owners)), constant_values=-1)
        return (codes < 0) | (codes == owners[:, None])

    def attach(self, block: Features, rows: Array) -> Features:
        return block._replace(known=self.codes(rows))

    def adjust(
        self, parameters: Parameters, n_components: int, block: Features, log_priors: Array
    ) -> tuple[Array, None]:
        assert block.known is not None
        each = log_priors.reshape(-1, n_components, log_priors.shape[2])
        each += np.where(self.allowed(block.known, n_components), 0, -np.inf)
        return log_priors, None

    def by_class(self, responsibilities: Array) -> Array:
        """N x classes: the responsibilities of each class's components, added."""
        members = self.owners[:, None] == np.arange(len(self.classes))
        return responsibilities[:, : len(self.owners)] @ members
