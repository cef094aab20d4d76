from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from mixpipe import Data, Mixture
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.parameters import Parameter
from mixpipe.families import Bernoulli, Categorical, Poisson
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.specify import specify
from mixpipe.inference.identification import most_identified

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def most(family, n_levels):
    data = Data(np.random.default_rng(0).integers(n_levels, size=(2000, len(n_levels))))
    (specification,) = specify(data, Plan(family)).values()
    return most_identified(specification, data, 100)


def is_flagged(model):
    return any("not identified" in warning for warning in model.warnings_)


def items(n_items, seed=0):
    """So many rows of four classes that every further component improves the fit."""
    rng = np.random.default_rng(seed)
    return rng.random((20_000, n_items)) < rng.beta(0.4, 0.4, (4, n_items)).repeat(5000, axis=0)


@pytest.mark.parametrize(
    ("n_levels", "expected"),
    [
        ([7], 1),
        ([40, 40], 1),  # A matrix has many factorisations.
        ([2] * 3, 2),
        ([2] * 4, 2),  # Goodman 1974: three classes have 14 parameters, and rank 13.
        ([2] * 5, 5),  # Beyond four items the count decides (Catalisano and others 2011).
        ([2] * 6, 9),
        ([2] * 9, 51),
        ([3] * 3, 3),  # Strassen 1983: four classes would need all 27 dimensions, and span 26.
        ([3] * 4, 9),
        ([3, 4, 4], 4),  # Defective at five (Abo, Ottaviani and Peterson 2009).
        ([2] * 30, 100),
    ],
)
def test_published_limits(n_levels, expected):
    assert most(Categorical(), n_levels) == expected
    if max(n_levels) == 2:
        assert most(Bernoulli(), n_levels) == expected


def test_a_constant_column_tells_nothing_and_unbounded_counts_tell_all():
    assert most(Bernoulli(), [2, 2, 2, 2, 1]) == 2
    assert most(Poisson(), [3]) == 100


@dataclass
class Binomial(ExponentialFamily):
    trials: int = 1
    parameters = {"chances": Parameter("probability")}

    def supports(self, rows):
        return np.isin(rows, range(self.trials + 1))

    def log_base(self, rows):
        return binom.logpmf(rows, self.trials, 0.5) + self.trials * np.log(2)

    def coefficients(self, parameters):
        chances = parameters["chances"]
        return self.trials * np.log1p(-chances), np.log(chances / (1 - chances))

    def from_averages(self, averages):
        return {"chances": averages / self.trials}

    def sample(self, parameters, labels, rng):
        return rng.binomial(self.trials, parameters["chances"][labels])


@pytest.mark.parametrize("trials", [2, 3, 4, 5, 8])
def test_a_plugin_of_binomials_needs_2k_minus_1_trials(trials):
    """Teicher 1963."""
    assert most(Binomial(trials), [trials + 1]) == (trials + 1) // 2


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
@pytest.mark.parametrize("n_items", [3, 4])
def test_automatic_k_stays_identified(n_items, algorithm):
    model = Mixture(algorithm=algorithm).fit(items(n_items))
    assert (model.n_components_, is_flagged(model)) == (2, False)


def test_three_items_do_not_identify_three_classes_unless_enough_is_fixed():
    assert is_flagged(Mixture(3).fit(items(3)))
    fixed = {"probabilities": [[0.1, 0.2, 0.3], [0.9, 0.5, 0.2], [0.4, 0.8, 0.9]]}
    assert not is_flagged(Mixture(3, family=Bernoulli(fixed=fixed)).fit(items(3)))


def test_the_values_survey_does_not_identify_four_classes(shared_data):
    answers = pd.read_csv(shared_data / "values.csv")
    assert is_flagged(Mixture(4).fit(answers))
    assert not is_flagged(chosen := Mixture().fit(answers))
    assert chosen.selection_["n_components"].max() == 2
