"""A selection table, ranked and put into words for the figure and the terminal."""

import numpy as np

from mixpipe.core.types import Array
from mixpipe.fitting.criteria import MAXIMISED

CRITERION_NAMES = {
    "held_out": "held-out log-likelihood",
    "evidence": "evidence",
    "net_evidence": "net evidence",
}


class Candidates:
    """The chosen model first, then the others from best to worst, then those set aside."""

    def __init__(self, table: dict[str, Array]) -> None:
        self.criterion = str(table["criterion"][0])
        self.criterion_name = CRITERION_NAMES.get(self.criterion, self.criterion.upper())
        self.maximised = self.criterion in MAXIMISED
        self.n_collapsed = int(table["collapsed"].sum())
        values, chosen = table[self.criterion], table["chosen"]
        # Where every fit collapsed, one of them won, and they are all there is to show.
        unsound = table["collapsed"] & ~table["collapsed"][chosen].any()
        set_aside = (unsound | ~np.isfinite(values)) & ~chosen
        order = np.lexsort((-values if self.maximised else values, set_aside, ~chosen))
        self.values, self.set_aside = values[order], set_aside[order]
        self.sizes, self.structures = table["n_components"][order], table["covariance"][order]

    @property
    def tally(self) -> str:
        count = len(self.sizes)
        collapsed = f" ({self.n_collapsed} collapsed)" if self.n_collapsed else ""
        return f"{count} {'model' if count == 1 else 'models'}{collapsed}"

    def describe(self) -> str:
        """What was chosen, by which criterion, and among how many models."""
        pruned, varied = self.criterion == "elbo", len(set(self.structures)) > 1
        chosen = ["components"] if pruned or np.ptp(self.sizes) or not varied else []
        chosen += ["covariance"] if varied else []
        among = "pruning" if pruned and len(self.sizes) == 1 else "among"
        return f"{' and '.join(chosen)} by {self.criterion_name}, {among} {self.tally}"
