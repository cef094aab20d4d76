"""Blocked Gibbs sampling: the assignments given the parameters, then the reverse."""

from dataclasses import dataclass, field

import numpy as np

from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.random import draw_dirichlet, new_key
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count, Parameters, Positive, Share, Whole, stacked


@register("algorithm", "gibbs")
@dataclass
class Gibbs(Algorithm):
    """Draws from the exact posterior, by several chains that share each pass over the rows.

    The variables are the chains' parameters, one chain's components after another's.
    """

    chains: Count = 4
    draws: Count | None = None
    """Sweeps of each chain after the burn-in, of which every `thin`-th is kept.
    By default 2,500, and up to 16 times as many if the chains have not mixed by then."""
    burn_in: Whole = 500
    thin: Count = 1
    alpha0: Positive = 1.0
    """The concentration of the Dirichlet prior on the weights."""
    min_share: Share | list[Share] = 0.0
    """Restricts the prior to assignments that give each component at least this share of rows."""

    max_iter: int = field(init=False, repr=False, default=0)
    tol: float = field(init=False, repr=False, default=0)
    accelerate: bool = field(init=False, repr=False, default=False)
    batch_size: None = field(init=False, repr=False, default=None)
    bayesian = True

    @property
    def most_iterations(self) -> int:
        return self.burn_in + (self.draws or 2500)

    @property
    def n_kept(self) -> int:
        return (self.most_iterations - self.burn_in) // self.thin

    def update(
        self,
        problem: Problem,
        statistics: Array,
        previous: Parameters | None,
        rng: np.random.Generator | None = None,
    ) -> Parameters:
        assert problem.prior and rng
        family = problem.family
        weights = draw_dirichlet(self.alpha0 + statistics[:, 0].reshape(self.chains, -1), rng)
        if not (family.coupled or family.pinned):  # Then the chains are just more components.
            return family.holding(
                {"weights": weights.ravel(), **family.draw(problem.prior.update(statistics), rng)}
            )
        chains = zip(weights, np.split(statistics, self.chains), strict=True)
        return stacked(
            [
                family.holding({"weights": own, **family.draw(problem.prior.update(each), rng)})
                for own, each in chains
            ]
        )

    def evaluate(self, problem: Problem, variables: Parameters, key: int = 0) -> State:
        """The objective is the log-likelihood, averaged over the chains."""
        log_weights = np.log(variables["weights"]).reshape(self.chains, -1)
        statistics, total = problem.rows.expect(problem.family.scorer(variables), log_weights, key)
        return State(variables, statistics, total / self.chains, key=key)

    def restart(self, problem: Problem, statistics: Array, key: int = 0) -> State:
        rng = np.random.default_rng(key)
        variables = self.update(problem, statistics, None, rng)
        return self.evaluate(problem, variables, new_key(rng))

    def step(self, problem: Problem, state: State) -> State:
        following = self.restart(problem, state.statistics, state.key)
        if not self.min_share:
            return following
        # A Metropolis step: a chain whose new assignments break the rule keeps its old ones.
        counts = following.statistics[:, 0].reshape(self.chains, -1)
        broken = (counts / problem.rows.total_weight < self.min_share).any(axis=1)
        rejected = broken.repeat(counts.shape[1])[:, None]
        return following._replace(
            statistics=np.where(rejected, state.statistics, following.statistics)
        )

    def parameters(self, problem: Problem, variables: Parameters) -> Parameters:
        """The first chain's."""
        return {name: values[: len(values) // self.chains] for name, values in variables.items()}
