import numpy as np
import pytest
from scipy.special import gammaln
from scipy.stats import poisson

from mixpipe import Data
from mixpipe.core.exponential import ExponentialFamily
from mixpipe.core.family import bound, bound_to
from mixpipe.core.general import GeneralFamily
from mixpipe.core.parameters import Parameter
from mixpipe.core.specification import Specification
from mixpipe.families import Bernoulli, Categorical, Gaussian, Poisson, StudentT
from mixpipe.fitting.model import Model
from mixpipe.inference.marginals import bin_probabilities
from mixpipe.report import summary_html
from mixpipe.report.profiles import Profiles
from mixpipe.report.wording import measured, percent
from mixpipe.viz import literal, new_figure
from mixpipe.viz.output import encode

MEANS, VARIANCES = np.array([[10.0], [50.0]]), np.array([[4.0], [9.0]])
CHANCES = np.array([[0.1, 0.52, 0.9], [0.8, 0.5, 0.003]])


class Coins(ExponentialFamily):
    """It declares nothing, and neither do the next two."""

    def supports(self, rows):
        return (rows == 0) | (rows == 1)

    def coefficients(self, parameters):
        chances = parameters["chances"]
        return np.log1p(-chances), np.log(chances) - np.log1p(-chances)

    def from_averages(self, averages):
        return {"chances": averages}

    def sample(self, parameters, labels, rng):
        return 1.0 * (rng.random((len(labels), len(self.columns))) < parameters["chances"][labels])


class Geometric(Coins):
    def supports(self, rows):
        return np.isfinite(rows) & (rows >= 0) & (rows == np.floor(rows))

    def coefficients(self, parameters):
        return np.log(parameters["chances"]), np.log1p(-parameters["chances"])

    def sample(self, parameters, labels, rng):
        return rng.geometric(parameters["chances"][labels]) - 1.0


class Waits(Coins):
    def supports(self, rows):
        return rows > 0

    def coefficients(self, parameters):
        return np.log(parameters["chances"]), -parameters["chances"]

    def sample(self, parameters, labels, rng):
        return rng.exponential(1 / parameters["chances"][labels])


class LogRates(GeneralFamily):
    """Takes no missing cells, and gives its parameter no role."""

    parameters = {"logs": Parameter()}
    supports, update = Geometric.supports, None

    def log_density(self, parameters, rows):
        logs = parameters["logs"]
        return logs @ rows.T - np.exp(logs).sum(axis=1)[:, None] - gammaln(rows + 1).sum(axis=1)

    def sample(self, parameters, labels, rng):
        return rng.poisson(np.exp(parameters["logs"][labels]))


class Twins(LogRates):
    """The second count is the first plus another, so the columns depend on each other."""

    def log_density(self, parameters, rows):
        return super().log_density(parameters, np.diff(rows, prepend=0))

    def sample(self, parameters, labels, rng):
        return super().sample(parameters, labels, rng).cumsum(axis=1)


def model_of(family, columns=("a",), **parameters):
    rows = np.tile([[0.0], [1.0]], (5, len(columns)))
    count = len(next(iter(parameters.values())))
    family = Specification(bound_to(family, Data(rows, tuple(columns))))
    return Model(family, parameters | {"weights": np.full(count, 1 / count)})


def tabled(model):
    """The K x D centres and spreads, and what the report calls them."""
    profiles = Profiles(model, 5)
    centres, spreads = zip(*((each.centres, each.spreads) for each in profiles.all), strict=True)
    return np.hstack(centres), np.hstack(spreads), profiles.meanings


@pytest.mark.parametrize(
    ("family", "parameters", "expected"),
    [
        (Gaussian(), {"means": MEANS, "covariances": VARIANCES[..., None]}, ("50.0", "3.0")),
        (Gaussian("diag"), {"means": MEANS, "covariances": VARIANCES}, ("50.0", "3.0")),
        (StudentT(), {"means": MEANS, "covariances": VARIANCES[..., None]}, ("50.0", "3.0")),
        (Poisson(), {"rates": MEANS}, ("50.0", "")),
        (Poisson(), {"rates": 1e8 * MEANS}, ("5,000,000,000", "")),
        (Bernoulli(), {"probabilities": MEANS / 100}, ("50%", "")),
    ],
)
def test_each_family_is_described_in_its_own_units(family, parameters, expected):
    profiles = Profiles(model_of(family, **parameters), 5)
    assert profiles.texts(profiles.all[0], 0, 1) == expected
    assert "simulated" not in profiles.meanings[0]


@pytest.mark.parametrize(
    ("plugin", "built_in"),
    [
        (model_of(Coins(), "abc", chances=CHANCES), (Bernoulli(), {"probabilities": CHANCES})),
        (
            model_of(LogRates(), "abc", logs=5 * CHANCES),
            (Poisson(), {"rates": np.exp(5 * CHANCES)}),
        ),
    ],
)
def test_a_plugins_profile_equals_the_built_ins(plugin, built_in):
    built_in = model_of(built_in[0], "abc", **built_in[1])
    np.testing.assert_allclose(tabled(plugin)[:2], tabled(built_in)[:2], rtol=1e-7)
    assert summary_html(plugin, {}) == summary_html(built_in, {})


def test_undeclared_counts_are_summed_exactly():
    centres, spreads, meanings = tabled(model_of(Geometric(), "abc", chances=CHANCES))
    np.testing.assert_allclose(centres, (1 - CHANCES) / CHANCES, rtol=1e-7)
    np.testing.assert_allclose(spreads, np.sqrt(1 - CHANCES) / CHANCES, rtol=1e-6)
    assert meanings == ["mean count"]


def test_levels_are_summed_where_no_parameter_is_declared_to_hold_them():
    class Unstated(Categorical):
        @property
        def parameters(self):
            return {"probabilities": Parameter("simplex", ("columns", "levels"))}

    data = Data(np.array([[0, 2], [1, 5], [2, 5.0]]), ("a", "b"), levels={"a": tuple("xyz")})
    table = np.array([[[0.2, 0.3, 0.5], [0.9, 0.1, 0]]])
    family = bound(Unstated(), data.columns, Categorical().survey(data), data.levels)
    model = Model(Specification(family), {"weights": np.ones(1), "probabilities": table})
    np.testing.assert_allclose(tabled(model)[0], [[0.2, 0.3, 0.5, 0.9, 0.1]])


def test_draws_are_the_last_resort_and_the_table_says_so():
    centres, spreads, meanings = tabled(model_of(Waits(), "abc", chances=CHANCES))
    np.testing.assert_allclose([centres, spreads], [1 / CHANCES] * 2, rtol=0.05)
    assert meanings == ["mean ± standard deviation, from simulated rows"]

    class WithMeans(Waits):
        def means(self, parameters):
            return 1 / parameters["chances"]

    np.testing.assert_allclose(
        tabled(model_of(WithMeans(), "abc", chances=CHANCES))[0], 1 / CHANCES
    )


def test_dependent_counts_are_not_mistaken_for_independent_ones():
    rates = np.array([[3.0, 4.0]])
    model = model_of(Twins(), "ab", logs=np.log(rates))
    centres, _, meanings = tabled(model)
    np.testing.assert_allclose(centres, [[3, 7]], rtol=0.05)
    assert meanings == ["mean count, from simulated rows"]
    found = bin_probabilities(model.family.parts[0], model.parameters, 1, np.arange(21) - 0.5)
    np.testing.assert_allclose(found[0], poisson.pmf(np.arange(20), 7), atol=0.01)


def test_a_wide_model_shows_the_columns_that_tell_components_apart():
    probabilities = np.full((50, 784), 0.1)
    probabilities[:25, 700] = 0.9
    model = model_of(Bernoulli(), [f"p{i}" for i in range(784)], probabilities=probabilities)
    assert list(Profiles(model, 5).phrases(0)) == [("p700", "is 1 in 90% (50% overall)")]
    fragment = summary_html(model, {}, [])
    assert "p700" in fragment
    assert len(fragment) < 100_000


def test_the_fragment_keeps_text_as_text():
    model = model_of(Poisson(), ["<script>{{ 1 }}"], rates=MEANS)
    fragment = summary_html(model, {"<i>": -1234.56}, ["<u>"])
    assert all(text in fragment for text in ("&lt;script&gt;{{ 1 }}", "-1,234.6", "&lt;u&gt;"))
    assert not any(tag in fragment for tag in ("<script", "<i>", "<u>", "<body"))


def test_numbers_keep_the_digits_that_matter():
    assert measured(1_000_000.0123, 0.01) == "1,000,000.012"
    assert measured(2008.04, 0.8) == "2008.04"
    assert measured(1.2345e-12, 1e-13) == "1.23e-12"
    assert [percent(share) for share in (1e-10, 0.001, 0.999)] == ["0%", "<1%", ">99%"]


@pytest.mark.filterwarnings("error")
def test_figures_take_dollars_and_other_scripts_quietly():
    figure, axes = new_figure(literal("$\\nonsense$ 重量 वजन \U0010fffd"))
    axes.set_yticks([0], [literal("\N{SCRIPT SMALL G}")])
    assert encode(figure)[0] == "png"
    # DejaVu Sans lacks that letter, and another of matplotlib's own fonts has it.
    assert len(axes.get_yticklabels()[0].get_fontfamily()) == 2
