"""A selection table, ranked for the figure and the report."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.fitting.criteria import MAXIMISED
from mixpipe.inference.description import CRITERION_MEANINGS, criterion_name, tally


class Candidates:
    """The chosen model first, then the others from best to worst, then those set aside."""

    def __init__(self, table: dict[str, Array]) -> None:
        self.criterion = str(table["criterion"][0])
        self.criterion_name = criterion_name(self.criterion)
        self.meaning, self.tally = CRITERION_MEANINGS.get(self.criterion), tally(table)
        self.maximised = self.criterion in MAXIMISED
        self.n_collapsed = int(table["collapsed"].sum())
        values, chosen = table[self.criterion], table["chosen"]
        # A table from before rough fits were marked has neither column.
        rough = ~table.get("converged", np.ones_like(chosen)) & ~chosen
        values = np.where(rough, table.get("rough_score", values), values)
        # Where every fit collapsed, one of them won, and they are all there is to show.
        unsound = table["collapsed"] & ~table["collapsed"][chosen].any()
        set_aside = (unsound | ~np.isfinite(values)) & ~chosen
        order = np.lexsort((-values if self.maximised else values, set_aside, ~chosen))
        self.values, self.set_aside = values[order], set_aside[order]
        self.rough = (rough & ~set_aside)[order]
        """Whether the search left it unfinished, so that its value may understate it."""
        self.sizes, self.structures = table["n_components"][order], table["covariance"][order]
