"""The general figures know no parameter's name, and stay within a family's support."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import poisson

from mixpipe import Data, viz
from mixpipe.core import registry
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.family import bound_to
from mixpipe.core.specification import Specification
from mixpipe.families import LogNormal, Poisson
from mixpipe.fitting.model import Model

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
        (Counts, 2, {"counts", "clusters"}),
        (Counts, 5, {"counts", "clusters", "pairs"}),
    ],
)
def test_general_figures_are_drawn(trace_for, tmp_path, family, n_columns, own):
    written = viz.draw(trace_for(family, n_columns), tmp_path)
    assert {path.stem for path in written} == own | {"objective", "weights", "responsibilities"}


def test_a_plugins_counts_are_drawn_as_the_built_ins(trace_for):
    plugins = trace_for(Counts, 2)
    weights, scales = (plugins.model.parameters[name] for name in ("weights", "scales"))
    family = Specification(bound_to(Poisson(), plugins.sample))
    built_in = replace(plugins, model=Model(family, {"weights": weights, "rates": scales}))
    counts = registry.create("visualisation", "counts")
    assert dict(viz.render(counts, plugins)) == dict(viz.render(counts, built_in))


def test_counts_get_probabilities_at_whole_numbers(trace_for):
    trace = trace_for(Counts, 1)
    ((_, figure),) = registry.create("visualisation", "counts").draw(trace)
    counts, probabilities = figure.axes[0].lines[0].get_data()
    fitted = trace.model.parameters
    expected = fitted["weights"] @ poisson.pmf(counts, fitted["scales"])
    np.testing.assert_allclose(probabilities, expected)


def test_long_tailed_amounts_get_a_logarithmic_axis_without_their_zeros(fit):
    amounts = np.random.default_rng(0).lognormal(3, 2, (400, 1)) * (np.arange(400) % 4 > 0)[:, None]
    trace = fit(Data(amounts), 1, LogNormal(zero_inflated=True))
    (_, figure), *_ = registry.create("visualisation", "histogram").draw(trace)
    decades, densities = figure.axes[0].lines[0].get_data()
    assert "0 in 25% of rows" in figure.axes[0].get_xlabel()
    np.testing.assert_allclose(np.trapezoid(densities, decades), 0.75, atol=0.01)
