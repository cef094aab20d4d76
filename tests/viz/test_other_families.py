"""The general figures know no parameter's name, and stay within a family's support."""

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import poisson

from mixpipe import Data, viz
from mixpipe.core import registry
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.viz.histogram import Histogram

pytestmark = pytest.mark.slow


class Waits(ExponentialFamily):
    def supports(self, rows):
        return rows > 0

    def coefficients(self, parameters):
        return -np.log(parameters["scales"]), -1 / parameters["scales"]

    def from_averages(self, averages):
        return {"scales": averages}

    def sample(self, parameters, labels, rng):
        return rng.exponential(parameters["scales"][labels])


class Counts(Waits):
    def supports(self, rows):
        return (rows >= 0) & (rows % 1 == 0)

    def log_base(self, rows):
        return -gammaln(rows + 1)

    def coefficients(self, parameters):
        return -parameters["scales"], np.log(parameters["scales"])

    def sample(self, parameters, labels, rng):
        return rng.poisson(parameters["scales"][labels])


@pytest.fixture
def trace_for(fit, monkeypatch):
    def trace_for(family, n_columns):
        monkeypatch.setitem(registry.available("family"), "outsider", family)
        scales = {"scales": np.array([[2.0], [12.0]]).repeat(n_columns, axis=1)}
        rows = family().sample(scales, np.arange(200) % 2, np.random.default_rng(0))
        return fit(Data(rows), 2, family(), max_iter=2)

    return trace_for


@pytest.mark.parametrize(
    ("family", "n_columns", "own"),
    [
        (Waits, 1, {"histogram"}),
        (Waits, 2, {"clusters", "density"}),
        (Counts, 2, {"clusters"}),
        (Counts, 5, {"clusters", "pairs"}),
    ],
)
def test_general_figures_are_drawn(trace_for, tmp_path, family, n_columns, own):
    written = viz.draw(trace_for(family, n_columns), tmp_path)
    assert {path.stem for path in written} == own | {"objective", "weights", "responsibilities"}


def test_counts_get_probabilities_at_whole_numbers(trace_for):
    trace = trace_for(Counts, 1)
    ((_, figure),) = Histogram(frames=1).draw(trace)
    counts, probabilities = figure.axes[0].lines[0].get_data()
    fitted = trace.model.parameters
    expected = fitted["weights"] @ poisson.pmf(counts, fitted["scales"])
    np.testing.assert_allclose(probabilities, expected)
