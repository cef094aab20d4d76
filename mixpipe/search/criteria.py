"""How well a candidate model does, by every criterion."""

from math import nan
from typing import NamedTuple

import numpy as np

from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.search.climbing import Climb

MAXIMISED = ("held_out", "elbo")


class Scores(NamedTuple):
    """A line of `selection.csv`."""

    n_components: int
    covariance: str
    collapsed: bool
    n_parameters: int
    log_likelihood: float
    bic: float
    aic: float
    icl: float
    held_out: float
    """The mean log-likelihood of rows that the fit did not see."""
    elbo: float

    def cost(self, criterion: str) -> tuple[bool, float]:
        """Smaller is better."""
        return self.collapsed, getattr(self, criterion) * (-1 if criterion in MAXIMISED else 1)


def score(climb: Climb, label: str, data: Data, unseen: Data | None) -> Scores:
    problem, algorithm, state = climb.problem, climb.algorithm, climb.state
    model = climb.model(prune=algorithm.bayesian)
    log_likelihood = doubt = 0.0
    scorer = problem.family.scorer(model.parameters)
    for block in problem.rows.assign(scorer, np.log(model.parameters["weights"])):
        log_likelihood += block.total(block.log_density)
        doubt += block.doubt
    bic = model.bic(log_likelihood, data.total_weight)
    held_out = nan
    if unseen:
        held_out = unseen.row_weights() @ model.log_density(unseen.rows) / unseen.total_weight
    return Scores(
        model.n_components,
        label,
        climb.n_collapsed > 0,
        model.n_parameters,
        log_likelihood,
        bic,
        model.aic(log_likelihood),
        bic + 2 * doubt,
        held_out,
        state.objective if algorithm.bayesian else nan,
    )


def hold_out(data: Data, rng: np.random.Generator) -> tuple[Data, Data]:
    """70% of the rows to fit and 30% to judge. The repeats of a weighted row go their own ways."""
    repeats, fractions = np.divmod(data.row_weights(), 1)
    unseen = rng.binomial(repeats.astype(np.int64), 0.3) + fractions * (
        rng.random(data.n_rows) < 0.3
    )
    seen = data.row_weights() - unseen
    if not (seen.any() and unseen.any()):
        raise MixpipeError(f"{data.n_rows} distinct rows are too few for criterion=held_out.")
    first, second = (
        Data(data.rows, data.columns, weights=weights, levels=data.levels).thin(data.n_rows)
        for weights in (seen, unseen)
    )
    return first, second
