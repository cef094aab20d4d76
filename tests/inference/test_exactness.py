"""The sampler against exact answers: enumeration, and Geweke's joint-distribution test."""

from itertools import product

import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import logsumexp
from support import chained_evidence

from mixpipe import Data, Mixture
from mixpipe.algorithms import Gibbs, Problem
from mixpipe.backends.block import expect_block
from mixpipe.core.specification import Specification
from mixpipe.families import Bernoulli, Categorical, Gaussian, Mixed, Poisson
from mixpipe.fitting.model import Model

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]
PRIOR = {"beta0": 0.5, "m0": 0.3, "w0": 0.4, "nu0": 9}
NAN = np.nan


def urn(cells, n_levels, a0):
    return sum(
        np.log(((cells[:n] == cell).sum() + a0) / (n + a0 * n_levels))
        for n, cell in enumerate(cells)
    )


def by_column(evidence):
    return lambda rows: sum(evidence(column[~np.isnan(column)]) for column in rows.T)


def counts_evidence(cells):
    rate = 0.5 + np.arange(len(cells))
    return stats.nbinom(2 + cells.cumsum() - cells, rate / (rate + 1)).logpmf(cells).sum()


POINTS = [[0, 0.2], [0.3, -0.4], [2, 1.5], [2.2, 2.4], [1, 0]]
ENUMERABLE = {
    "full": (Gaussian(**PRIOR), POINTS, lambda rows: chained_evidence(rows, **PRIOR)),
    "diag with holes": (
        Gaussian("diag", **PRIOR),
        [[0, 0.2], [NAN, -1.4], [2, NAN], [2.2, 2.4], [1, 0]],
        by_column(lambda cells: chained_evidence(cells[:, None], **PRIOR)),
    ),
    "bernoulli": (
        Bernoulli(),
        [[0, 0, 1], [0, NAN, 1], [1, 1, 0], [1, 1, 1], [1, 0, 0]],
        by_column(lambda cells: urn(cells, 2, 0.5)),
    ),
    "categorical": (
        Categorical(),
        [[0, 0], [0, NAN], [1, 1], [2, 2], [2, 1]],
        by_column(lambda cells: urn(cells, 3, 0.5)),
    ),
    "poisson": (
        Poisson(a0=2, b0=0.5),
        [[0, 1], [NAN, 0], [7, 5], [9, 3], [3, 3]],
        by_column(counts_evidence),
    ),
}


def log_evidence(rows, evidence):
    """Summed over every assignment to two components."""
    each = map(np.array, product([0, 1], repeat=len(rows)))
    return logsumexp([urn(z, 2, 1) + evidence(rows[z == 0]) + evidence(rows[z == 1]) for z in each])


@pytest.mark.parametrize("weights", [[1, 1, 1, 1, 1], [1, 3, 1, 0, 1]], ids=["plain", "weighted"])
@pytest.mark.parametrize("name", ENUMERABLE)
def test_the_predictive_density_matches_enumeration(name, weights, monkeypatch):
    family, rows, evidence = ENUMERABLE[name]
    rows, new = np.array(rows), np.array(rows)[[0, 4]]
    if name == "categorical":
        rows[4] = 2, 2  # So that no level is lost with the weightless row.
    repeated = rows.repeat(weights, axis=0)
    expected = [log_evidence(np.vstack([repeated, row]), evidence) for row in new]
    monkeypatch.setattr("mixpipe.inference.draws._PREDICTIVE_DRAWS", 10**6)
    monkeypatch.setattr("mixpipe.algorithms.gibbs.tabulate", lambda *_, **__: {})
    monkeypatch.setattr("mixpipe.algorithms.gibbs.mixing_problem", lambda _: None)
    model = Mixture(2, family=family, algorithm=Gibbs(chains=40, draws=1500, burn_in=50))
    model.fit(rows, sample_weight=None if len(set(weights)) == 1 else weights)
    np.testing.assert_allclose(
        model.score_samples(new), expected - log_evidence(repeated, evidence), atol=0.02
    )


class Regenerated:
    """Geweke's successive conditionals: before each pass, the rows are drawn afresh."""

    def __init__(self, family, holes, rng):
        self.family, self.holes, self.rng, self.total_weight = family, holes, rng, len(holes)

    def draw(self, parameters):
        weights = parameters["weights"]
        labels = (self.rng.random(len(self.holes)) > weights[0]).astype(int)
        self.rows = np.where(
            self.holes, NAN, Model(self.family, parameters)._draw(labels, self.rng)
        )

    def expect(self, scorer, log_weights, key):
        sums, total = expect_block(
            self.family.encode(self.rows), np.empty(0), scorer, log_weights, key
        )
        return scorer.finish(sums), total


def first_component(name, index):
    return lambda drawn: drawn[name][(0, *index)]


GAMMA = stats.gamma(PRIOR["nu0"] / 2, scale=2 * PRIOR["w0"])
COUNTS = {"rates": (first_component("rates", (0,)), stats.gamma(2, scale=2))}


def gaussian_laws(diagonal):
    """Quantities whose prior is known: a precision, and a mean in its own standard deviations."""

    def covariance(drawn):
        return np.diag(drawn["covariances"][0]) if diagonal else drawn["covariances"][0]

    return {
        "precision": (lambda drawn: np.linalg.inv(covariance(drawn))[0, 0], GAMMA),
        "mean": (
            lambda drawn: (drawn["means"][0, 1] - 0.3) * (0.5 / covariance(drawn)[1, 1]) ** 0.5,
            stats.norm(),
        ),
    }


GEWEKE = {
    **{
        code: (Gaussian(code, **PRIOR), gaussian_laws(code[2] == "I"))
        for code in ("VVV", "EEE", "VVI", "EEI", "VII", "EII")
    },
    "bernoulli": (
        Bernoulli(a0=2, b0=0.7),
        {"p": (first_component("probabilities", (1,)), stats.beta(2, 0.7))},
    ),
    "categorical": (
        Categorical(a0=1.5),
        {"p": (first_component("probabilities", (0, 2)), stats.beta(1.5, 3))},
    ),
    "poisson": (Poisson(a0=2, b0=0.5), COUNTS),
    "mixed": (
        Mixed(
            {"poisson": [0], "gaussian": [1]}, {"poisson": {"a0": 2, "b0": 0.5}, "gaussian": PRIOR}
        ),
        {
            "rate": (first_component("poisson_rates", (0,)), stats.gamma(2, scale=2)),
            "precision": (lambda drawn: 1 / drawn["gaussian_covariances"][0, 0, 0], GAMMA),
        },
    ),
}


@pytest.mark.parametrize("name", GEWEKE)
def test_alternating_with_new_data_keeps_the_prior(name):
    family, laws = GEWEKE[name]
    laws = laws | {"weight": (first_component("weights", ()), stats.beta(2, 2))}
    rng, example = (
        np.random.default_rng(0),
        Data(np.arange(12.0).reshape(6, 2) % (2 if name == "bernoulli" else 3)),
    )
    family = Specification(*family.variants(example, True).values())
    holes = np.array([[0, 0], [0, 0], [1, 0], [0, 1], [0, 0]], bool)
    rows, gibbs = Regenerated(family, holes, rng), Gibbs(chains=1, alpha0=2)
    problem = Problem(family, rows, family.prior(example))
    statistics, seen = family.statistics(family.encode(example.rows), np.zeros((2, 6))), []
    for _ in range(4000):
        drawn = gibbs.update(problem, statistics, None, rng)
        rows.draw(drawn)
        statistics = gibbs.evaluate(problem, drawn, int(rng.integers(2**53))).statistics
        seen.append([quantity(drawn) for quantity, _ in laws.values()])
    for (label, (_, law)), values in zip(laws.items(), np.transpose(seen), strict=True):
        ranks = law.cdf(values)
        for moment, expected in ((ranks, 1 / 2), ((ranks - 0.5) ** 2, 1 / 12)):
            error = moment.std() / array_stats.ess(moment[None], method="mean") ** 0.5
            assert abs(moment.mean() - expected) < 4 * error, label
