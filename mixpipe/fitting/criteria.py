"""How well a candidate model does, by BIC (Schwarz 1978), AIC (Akaike 1974), ICL (Biernacki and
others 2000), held-out rows or the ELBO."""

from dataclasses import replace
from math import nan
from typing import NamedTuple

import numpy as np

from mixpipe.core.algorithm import State
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.core.specification import Specification
from mixpipe.core.types import Parameters
from mixpipe.families import Auto
from mixpipe.families.few_values import FewValues
from mixpipe.fitting.model import Model
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.task import Task

MAXIMISED = ("held_out", "elbo", "evidence", "net_evidence")


class Scores(NamedTuple):
    """What candidates are compared by."""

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
    evidence: float
    """The logarithm of the probability of the data, with the parameters averaged out."""
    net_evidence: float = nan
    """That, less a price for each component after the first."""
    aic3: float = nan
    """Only for a latent class model that is not shrunk. The price uses it, and no table has it."""

    def cost(self, criterion: str) -> tuple[bool, float]:
        """Smaller is better."""
        return self.collapsed, getattr(self, criterion) * (-1 if criterion in MAXIMISED else 1)


def evidence(family: Specification, parameters: Parameters, state: State) -> float:
    return state.objective - family.occam_cost(parameters, state.statistics[:, 0])


def _aic3(model: Model, state: State, log_likelihood: float) -> float:
    """AIC and 1 more for each parameter (Bozdogan 1994). A probability of 0 is free to move one way
    only, so it fits half as much noise as another, and Akaike's 2 for it is halved.
    """
    n_zeros = 0
    for part, statistics in model.family.by_part(state.statistics):
        if not isinstance(part.family, FewValues) or part.family.shrinkage:
            return nan
        n_zeros += part.family.count_empty_levels(statistics)
    return model.aic(log_likelihood) + model.n_parameters - n_zeros


def has_only_levels(family: Specification) -> bool:
    """Whether it is a latent class model."""
    return all(part.kind in ("level", "binary") for part in family.parts)


def criterion_of(plan: Plan, family: Specification) -> str:
    if plan.algorithm.bayesian:
        return "elbo"
    if plan.criterion != "auto":
        return plan.criterion
    is_auto = isinstance(plan.family, Auto) and not plan.family.is_textbook
    return "net_evidence" if is_auto or family.regularised else "bic"


def concluded(task: Task, state: State) -> Parameters:
    """A candidate's parameters, without the components that VBEM has emptied."""
    if task.algorithm.bayesian:
        return task.algorithm.conclude(task.problem, state).parameters
    return task.parameters(state)


def score(task: Task, state: State, label: str, collapsed: bool, unseen: Data | None) -> Scores:
    problem, algorithm = task.problem, task.algorithm
    parameters = concluded(task, state)
    model, log_likelihood, entropy = Model(problem.family, parameters), 0.0, 0.0
    for block in problem.rows.assign(
        problem.family.scorer(parameters), np.log(parameters["weights"])
    ):
        log_likelihood += block.total(block.log_density)
        entropy += block.entropy
    bic = model.bic(log_likelihood, task.data.total_weight)
    return Scores(
        model.n_components,
        label,
        collapsed,
        model.n_parameters,
        log_likelihood,
        bic,
        model.aic(log_likelihood),
        bic + 2 * entropy,
        model.log_likelihood(unseen) / unseen.total_weight if unseen else nan,
        state.objective if algorithm.bayesian else nan,
        nan if algorithm.bayesian else evidence(problem.family, parameters, state),
        aic3=_aic3(model, state, log_likelihood),
    )


def hold_out(data: Data, rng: np.random.Generator) -> tuple[Data, Data]:
    """70% of the rows to fit and 30% to judge. The repeats of a counted row go their own ways."""
    repeats, fractions = np.divmod(data.row_weights(), np.inf if data.has_sampling_weights else 1)
    unseen = rng.binomial(repeats.astype(np.int64), 0.3) + fractions * (
        rng.random(data.n_rows) < 0.3
    )
    seen = data.row_weights() - unseen
    if not (seen.any() and unseen.any()):
        raise MixpipeError(f"{data.n_rows} distinct rows are too few for criterion=held_out.")
    first, second = (replace(data, weights=weights).thin(data.n_rows) for weights in (seen, unseen))
    return first, second
