"""Blocked Gibbs sampling: the assignments given the parameters, then the reverse (Diebolt and
Robert 1994)."""

import sys
from dataclasses import dataclass, field

import numpy as np

from mixpipe.algorithms.em import EM
from mixpipe.core.algorithm import Algorithm, Conclusion, Problem, Sampler, State
from mixpipe.core.errors import MixpipeError
from mixpipe.core.options import as_array
from mixpipe.core.random import draw_dirichlet, new_key
from mixpipe.core.registry import register
from mixpipe.core.types import Array, Count, Parameters, Positive, Share, Whole, stacked
from mixpipe.inference.draws import keeping, mean_of, predictive_of
from mixpipe.inference.relabelling import relabelled
from mixpipe.inference.table import mixing_problem, require_room, tabulate

_MOST_WORK = 5e11  # Multiplications: about half a minute.
_DISPERSION = 4  # A chain starts as if it had seen this many times fewer rows.


@register("algorithm", "gibbs")
@dataclass
class Gibbs(Sampler):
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

    max_iter: int = field(init=False, repr=False, default=sys.maxsize)
    tol: float = field(init=False, repr=False, default=0)
    accelerate: bool = field(init=False, repr=False, default=False)
    batch_size: None = field(init=False, repr=False, default=None)

    @property
    def warm_up(self) -> int:
        return self.burn_in

    @property
    def pilots(self) -> tuple[Algorithm, int]:
        if self._n_kept < 10:
            raise MixpipeError(f"algorithm.draws with thin={self.thin} keeps under 10 draws.")
        return EM(tol=1e-6), self.chains

    @property
    def _sweeps(self) -> int:
        return self.draws or 2500

    @property
    def _n_kept(self) -> int:
        return self._sweeps // self.thin

    def disperse(self, problem: Problem, fits: list[Parameters], size: int, seed: int) -> State:
        family, chains = problem.family, []
        least = as_array("algorithm.min_share", self.min_share, (size,))
        for fit in fits:
            statistics = EM().evaluate(problem, fit).statistics[_numbering(problem, fit)]
            # Not so weak that a small component would start from its prior, and be lost.
            weakening = np.clip(statistics[:, 0].min() / (10 * family.rows_needed), 1, _DISPERSION)
            dropped = [family.scaled(statistics[:1], 0)] * (size - len(statistics))
            statistics = np.vstack([statistics, *dropped])
            if ((shares := statistics[:, 0] / problem.rows.total_weight) < least).any():
                raise MixpipeError(
                    f"algorithm.min_share rules out the best fit, which has {shares.round(3)}."
                )
            chains.append(family.scaled(statistics, 1 if least.any() else 1 / weakening))
        state = self.restart(problem, np.vstack(chains), seed)
        require_room(self._n_kept, state.variables, "Raise algorithm.thin.")
        return state

    def update(
        self,
        problem: Problem,
        statistics: Array,
        previous: Parameters | None,
        rng: np.random.Generator | None = None,
    ) -> Parameters:
        family, prior = problem.family, problem.prior
        assert prior and rng
        weights = draw_dirichlet(self.alpha0 + statistics[:, 0].reshape(self.chains, -1), rng)

        def drawn(weights: Array, statistics: Array) -> Parameters:
            return family.holding({"weights": weights, **prior.draw(prior.update(statistics), rng)})

        if not (family.coupled or family.pinned):  # Then the chains are just more components.
            return drawn(weights.ravel(), statistics)
        return stacked([*map(drawn, weights, np.split(statistics, self.chains))])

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
        variables, statistics, objective, reach, key, *_ = self.restart(
            problem, state.statistics, state.key
        )
        if self.min_share:
            # A Metropolis step: a chain whose new assignments break the rule keeps its old ones.
            counts = statistics[:, 0].reshape(self.chains, -1)
            broken = (counts / problem.rows.total_weight < self.min_share).any(axis=1)
            statistics = np.where(
                broken.repeat(counts.shape[1])[:, None], state.statistics, statistics
            )
        draws = state.draws
        count, remainder = divmod(problem.iteration - self.burn_in, self.thin * state.stretch)
        if 0 < count <= self._n_kept and not remainder:
            draws = {
                name: self._extended(draws and draws[name], values)
                for name, values in variables.items()
            }
        return State(variables, statistics, objective, reach, key, None, draws, state.stretch)

    def _extended(self, draws: Array | dict | None, draw: Array) -> Array:
        """A longer view of room for all the draws, so that each is copied once."""
        earlier = draws if isinstance(draws, np.ndarray) else draw[None][:0]
        room, shape = earlier.base, (self._n_kept, *draw.shape)
        if not (isinstance(room, np.ndarray) and room.shape == shape):
            room = np.empty(shape)
            room[: len(earlier)] = earlier
        room[len(earlier)] = draw
        return room[: len(earlier) + 1]

    def done(self, problem: Problem, state: State, gain: float, previous_gain: float) -> bool:
        return problem.iteration >= self.burn_in + self._sweeps * state.stretch

    def parameters(self, problem: Problem, variables: Parameters) -> Parameters:
        """The first chain's."""
        return {name: values[: len(values) // self.chains] for name, values in variables.items()}

    def conclude(self, problem: Problem, state: State) -> Conclusion:
        assert state.draws
        family, last = problem.family, self.parameters(problem, state.variables)
        flat = {name: values.reshape(-1, *last[name].shape) for name, values in state.draws.items()}
        flat, _ = relabelled(family, flat, last)
        mean, size = mean_of(family, flat), len(last["weights"])
        counts = mean["weights"] * (problem.rows.total_weight + size * self.alpha0) - self.alpha0
        kept = family.occupied(counts, problem.one_row)
        kept = kept[_numbering(problem, family.keeping(mean, kept))]
        flat = keeping(flat, kept)
        draws = {
            name: np.stack([values[chain :: self.chains] for chain in range(self.chains)])
            for name, values in flat.items()
        }
        table = tabulate(family, draws, diagnose=True)
        trouble = mixing_problem(table)
        return Conclusion(
            mean_of(family, flat),
            kept,
            draws=draws,
            predictive=predictive_of(flat),
            posterior=table,
            trouble=trouble,
            longer=self._longer(problem, state) if trouble else None,
        )

    def _longer(self, problem: Problem, state: State) -> State | None:
        """Four times as many sweeps, thinned to as many draws, if that is affordable."""
        assert state.draws
        work = self._sweeps * problem.family.work(problem.n_rows, len(state.statistics))
        if self.draws or state.stretch == 16 or 4 * state.stretch * work > _MOST_WORK:
            return None
        draws = {name: values[3::4].copy() for name, values in state.draws.items()}
        return state._replace(draws=draws, stretch=4 * state.stretch)


def _numbering(problem: Problem, parameters: Parameters) -> Array:
    """By the first parameter, so that runs agree; unless the user has numbered them."""
    size = len(parameters["weights"])
    if problem.numbered:
        return np.arange(size)
    location = next(values for name, values in parameters.items() if name != "weights")
    return np.argsort(location.reshape(size, -1)[:, 0], kind="stable")
