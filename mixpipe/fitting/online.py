"""Adding rows to a fit whose earlier rows are gone."""

from dataclasses import replace

import numpy as np

from mixpipe.backends.cpu import for_one_pass
from mixpipe.core.algorithm import Sampler
from mixpipe.core.data import Data
from mixpipe.core.errors import MixpipeError
from mixpipe.fitting.influence import heaviest_rows, two_largest
from mixpipe.fitting.intervals import stand_in
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.results import Fit
from mixpipe.fitting.runner import measured, reordered
from mixpipe.fitting.task import opened
from mixpipe.fitting.weighting import joined


def require_online(plan: Plan) -> None:
    if isinstance(plan.algorithm, Sampler) or plan.bootstrap or plan.lrt:
        raise MixpipeError("Sampling, the bootstrap and lrt need all rows at once: use `fit`.")


def absorb(fit: Fit, data: Data, plan: Plan) -> Fit:
    """One update. Its log-likelihood and objective are those of the new rows.

    Rows count in proportion to how late they came, since early ones met poorer parameters.
    """
    if (statistics := fit.statistics) is None:
        raise MixpipeError(
            "Parameters that were set by hand have no earlier rows to add to. "
            "Pass them as `init` to a new Mixture."
        )
    family, algorithm = fit.model.family, plan.algorithm
    factor, data = joined(fit.weighting, statistics[:, 0].sum(), data)
    statistics = statistics if factor == 1 else family.scaled(statistics, factor)
    evidence = stand_in(fit.model, plan.seed) if algorithm.bayesian else data
    near = replace(plan, n_components=len(statistics), backend=for_one_pass(plan.backend, data))
    with opened(data, family, near, evidence) as task:
        problem = task.at(algorithm.warm_up + fit.n_iter)
        variables = fit.variables
        if not variables and len(fit.kept) == len(statistics):
            variables = {
                name: each[fit.kept.argsort()] for name, each in fit.model.parameters.items()
            }
        variables = algorithm.update(problem, statistics, variables)
        seen = algorithm.evaluate(problem, variables).statistics
        share = data.total_weight / (data.total_weight + statistics[:, 0].sum())
        statistics = family.combine(statistics, seen, (1 - share, 2 - share))
        state = algorithm.evaluate(problem, algorithm.update(problem, statistics, variables))
        state = state._replace(statistics=statistics)
        conclusion, ranks = algorithm.conclude(problem, state), np.full(len(statistics), np.inf)
        ranks[fit.kept] = np.arange(len(fit.kept))  # The components keep their numbers.
        conclusion = reordered(family, conclusion, ranks[conclusion.kept])
        result = measured(task, plan, state, conclusion)[0]
    # The heaviest rows so far are among the heaviest of the earlier rows and of the new ones.
    counts, earlier = statistics[result.kept, 0], np.zeros((len(statistics), 2))
    if fit.influence is not None and fit.statistics is not None:
        earlier[fit.kept] = fit.influence * fit.statistics[fit.kept, :1] * factor * (1 - share)
    influence = two_largest(
        earlier[result.kept] / np.maximum(counts, 1e-300)[:, None],
        heaviest_rows(result.model, data, counts / (2 - share)),
    )
    return replace(
        result,
        log_likelihood=result.log_likelihood * data.design_effect,
        weighting=data.weighting or fit.weighting,
        n_iter=fit.n_iter + 1,
        converged=fit.converged,
        selection=fit.selection,
        influence=influence,
    )
