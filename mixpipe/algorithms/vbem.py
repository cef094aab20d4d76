"""Variational Bayes EM (Attias 1999; PRML 10.2)."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from mixpipe.core.algorithm import Algorithm, Conclusion, Problem, State
from mixpipe.core.family import CannotDraw
from mixpipe.core.registry import register
from mixpipe.core.specification import Specification
from mixpipe.core.types import Array, Parameters, Positive
from mixpipe.inference.draws import keeping
from mixpipe.inference.table import size_of, tabulate
from mixpipe.mixing.weights import WeightPosterior, dirichlet, stick_breaking


@register("algorithm", "vbem")
@dataclass
class VBEM(Algorithm):
    """An approximate posterior, under which components that the data does not need empty."""

    alpha0: Positive = 0.01
    """The concentration of the prior on the weights; smaller values empty more components."""
    weights: Literal["dirichlet", "stick_breaking"] = "dirichlet"

    bayesian = True
    objective_name = "ELBO"

    def update(
        self, problem: Problem, statistics: Array, previous: Parameters | None
    ) -> Parameters:
        assert problem.prior
        return {"counts": statistics[:, 0], **problem.prior.update(statistics)}

    def evaluate(self, problem: Problem, variables: Parameters) -> State:
        """With the best q(Z), the ELBO is the rows' log-sum-exp less the priors' divergences."""
        assert problem.prior
        weights = self._weights(problem.family, variables)
        scorer, divergence = problem.prior.expect(variables)
        statistics, total = problem.rows.expect(scorer, weights.mean_log)
        return State(variables, statistics, float(total - divergence - weights.divergence))

    def parameters(self, problem: Problem, variables: Parameters) -> Parameters:
        assert problem.prior
        weights = self._weights(problem.family, variables).mean
        return problem.family.holding({"weights": weights, **problem.prior.point(variables)})

    def start(self, problem: Problem, parameters: Parameters) -> State:
        scorer = problem.family.scorer(parameters)
        statistics, _ = problem.rows.expect(scorer, np.log(parameters["weights"]))
        return self.restart(problem, statistics)

    def conclude(self, problem: Problem, state: State) -> Conclusion:
        return super().conclude(problem, state)._replace(variables=state.variables)

    def intervals(
        self, problem: Problem, variables: Parameters, kept: Array, seed: int
    ) -> dict[str, Array] | None:
        family, prior, rng = problem.family, problem.prior, np.random.default_rng(seed)
        assert prior
        weights, n_draws = (
            self._weights(family, variables),
            int(np.clip(1e7 // size_of(variables), 200, 4000)),
        )
        try:
            drawn = [
                family.holding({"weights": weights.draw(rng), **prior.draw(variables, rng)})
                for _ in range(n_draws)
            ]
        except CannotDraw:
            return None
        draws = keeping({name: np.stack([each[name] for each in drawn]) for name in drawn[0]}, kept)
        return tabulate(family, {name: values[None] for name, values in draws.items()})

    def _weights(self, family: Specification, variables: Parameters) -> WeightPosterior:
        if (held := family.held.get("weights")) is not None:
            return WeightPosterior(held, np.log(held), 0.0, lambda rng: held)
        posterior = dirichlet if self.weights == "dirichlet" else stick_breaking
        return posterior(variables["counts"], self.alpha0)
