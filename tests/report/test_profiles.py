import numpy as np
import pytest

from mixpipe import Data
from mixpipe.core.family import Family
from mixpipe.families import Bernoulli, Gaussian, Poisson, StudentT
from mixpipe.fitting.model import Model
from mixpipe.report import summary_html
from mixpipe.report.profiles import Profiles
from mixpipe.report.traits import traits_of
from mixpipe.report.wording import measured, percent
from mixpipe.viz import literal, new_figure
from mixpipe.viz.output import encode

MEANS, VARIANCES = np.array([[10.0], [50.0]]), np.array([[4.0], [9.0]])


def model_of(family, columns=("a",), **parameters):
    rows = np.tile([[0.0], [1.0]], (5, len(columns)))
    count = len(next(iter(parameters.values())))
    weights = np.full(count, 1 / count)
    return Model(family.bind(Data(rows, tuple(columns))), parameters | {"weights": weights})


@pytest.mark.parametrize(
    ("family", "parameters", "expected"),
    [
        (Gaussian(), {"means": MEANS, "covariances": VARIANCES[..., None]}, ("50.0", "3.0")),
        (Gaussian("diag"), {"means": MEANS, "covariances": VARIANCES}, ("50.0", "3.0")),
        (StudentT(), {"means": MEANS, "covariances": VARIANCES[..., None]}, ("50.0", "3.0")),
        (Poisson(), {"rates": MEANS}, ("50.0", "")),
        (Bernoulli(), {"probabilities": MEANS / 100}, ("50%", "")),
    ],
)
def test_each_family_is_described_in_its_own_units(family, parameters, expected):
    (trait,) = traits_of(model_of(family, **parameters))["a"]
    assert (trait.text(1), trait.spread_text(1)) == expected


def test_a_plugin_family_is_described_by_its_draws():
    class Uniform:
        columns = ("a",)
        means = Family.means

        def sample(self, parameters, labels, rng):
            return rng.uniform(0, parameters["tops"][labels])

    (trait,) = traits_of(Model(Uniform(), {"weights": np.full(2, 0.5), "tops": MEANS}))["a"]
    assert trait.values == pytest.approx([5, 25], rel=0.05)
    assert trait.spreads == pytest.approx(MEANS[:, 0] / 12**0.5, rel=0.05)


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
