"""Updates from random batches of rows: stepwise EM (Cappé and Moulines 2009), and with a prior,
stochastic variational inference (Hoffman and others 2013). Both are one running average.
"""

from collections.abc import Iterator

import numpy as np

from mixpipe.backends.block import one_block
from mixpipe.core.algorithm import Algorithm, Problem, State
from mixpipe.core.data import Data
from mixpipe.core.source import runs

_FEWEST_BATCHES, _MOST_BATCHES = 10, 100  # In one iteration, which is otherwise an epoch.
_DECAY = 0.6
_MEMORY = 20  # A component remembers this many times the rows that it needs,
_SLOWEST = 0.005  # unless that would all but freeze it.
_JUDGED_ROWS = 10_000
_LOT_CELLS = 2**20


def stochastic_round(
    algorithm: Algorithm, problem: Problem, data: Data, state: State, iteration: int, seed: int
) -> State:
    """One iteration. Its statistics are an average, and its gain is measured on fresh rows."""
    size, family = algorithm.batch_size or data.n_rows, problem.family
    count = int(np.clip(data.n_rows // size, _FEWEST_BATCHES, _MOST_BATCHES))
    rng = np.random.default_rng([seed, iteration])
    variables, statistics = state.variables, state.statistics
    for number, batch in enumerate(_batches(problem, data, size, count, rng)):
        rate = (2 + number + (iteration - 1) * count) ** -_DECAY
        expected_rows = size * statistics[:, :1] / data.total_weight
        rates = np.minimum(
            rate, np.maximum(expected_rows / (_MEMORY * family.rows_needed), _SLOWEST)
        )
        seen = algorithm.evaluate(batch, variables).statistics
        statistics = family.combine(statistics, seen, (1 - rates, rates))
        variables = algorithm.update(problem, statistics, variables)
    [judge] = _batches(problem, data, _JUDGED_ROWS, 1, rng)
    before, after = (algorithm.evaluate(judge, at).objective for at in (state.variables, variables))
    return State(variables, statistics, state.objective + after - before)


def _batches(
    problem: Problem, data: Data, size: int, count: int, rng: np.random.Generator
) -> Iterator[Problem]:
    """Each stands for all the rows. Several are fetched at once, in the order they are kept in."""
    for lot in runs(count, max(1, _LOT_CELLS // (size * len(data.columns)))):
        n_rows = size * (lot.stop - lot.start)
        drawn = data.source.take(np.sort(rng.integers(data.n_rows, size=n_rows)))
        for places in rng.permutation(n_rows).reshape(-1, size):
            rows, weights, _ = drawn.at(places)
            weights = np.full(size, data.n_rows / size) * (1 if weights is None else weights)
            yield problem._replace(rows=one_block(problem.family.encode(rows), weights))
