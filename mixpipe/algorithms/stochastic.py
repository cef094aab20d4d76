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
    algorithm: Algorithm, problem: Problem, data: Data, state: State, seed: int
) -> State:
    """One iteration. Its statistics are an average, and its gain is measured on fresh rows."""
    size, family, iteration = algorithm.batch_size, problem.family, problem.iteration
    assert size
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
    """Each stands for all the rows, of which heavy ones are drawn more often."""
    most, chances = max(1, _LOT_CELLS // (size * len(data.columns))), None
    weights = np.full(size, data.total_weight / size)
    if data.source.weighted:
        data = data.thin(size * min(count, 4 * most), int(rng.integers(2**62)))
        chances = data.row_weights() / data.total_weight
    for lot in runs(count, most):  # Several are fetched at once, in the order they are kept in.
        n_rows = size * (lot.stop - lot.start)
        drawn = data.source.take(np.sort(rng.choice(data.n_rows, n_rows, p=chances))).rows
        for indices in rng.permutation(n_rows).reshape(-1, size):
            yield problem._replace(rows=one_block(problem.family.encode(drawn[indices]), weights))
