"""Figures of text, counts, missing cells, weights and mixes of them."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm, poisson

from mixpipe import Data, viz
from mixpipe.core.registry import create
from mixpipe.inference.profiles import profiles_of
from mixpipe.viz.figures.profiles import pooled
from mixpipe.viz.plane import Plane
from mixpipe.viz.scene import Scene

pytestmark = pytest.mark.slow


def table(columns, n_rows=120):
    """Two weighted clusters, with a tenth of the cells missing."""
    rng, side = np.random.default_rng(0), np.arange(n_rows) % 2
    makers = {
        "text": lambda: rng.binomial(2, 0.2 + 0.6 * side),
        "flag": lambda: rng.binomial(1, 0.2 + 0.6 * side),
        "count": lambda: rng.poisson(2 + 8 * side),
        "real": lambda: rng.normal(4 * side),
    }
    rows = np.column_stack([makers[name.rstrip("0123456789")]() for name in columns]).astype(float)
    rows[rng.random(rows.shape) < 0.1] = np.nan
    levels = {name: ("$a^$", "b", "c") for name in columns if name.startswith("text")}
    return Data(rows, tuple(columns), weights=rng.integers(0, 4, n_rows), levels=levels)


def mixed(**groups):
    return create("family", "mixed", {"groups": groups})


def drawn(name, trace, **options):
    return dict(reversed(list(create("visualisation", name, options).draw(trace))))


@pytest.mark.parametrize(
    ("columns", "family", "own"),
    [
        ("text", "auto", "profiles"),
        ("text1 text2 flag", "auto", "profiles"),
        ("flag1 flag2 flag3", "auto", "profiles"),
        ("count1 count2 count3", "categorical", "profiles"),
        ("text real", "auto", "profiles histogram"),
        ("real1 text real2", "auto", "profiles clusters density selection"),
        ("count", "poisson", "counts"),
        ("count1 count2", "poisson", "counts clusters"),
        ("real", "student_t", "histogram"),
        ("real1 real2", "student_t", "clusters density"),
        ("real1 real2 real3", "gaussian", "clusters pairs"),
        ("text count real1 flag real2", "mixed", "profiles counts clusters pairs density"),
    ],
)
def test_each_table_gets_the_figures_that_suit_it(fit, tmp_path, columns, family, own):
    family = mixed(poisson=["count"]) if family == "mixed" else create("family", family)
    written = viz.draw(fit(table(columns.split()), 2, family, max_iter=2), tmp_path)
    general = {"objective", "weights", "responsibilities"}
    assert {path.stem for path in written} == general | set(own.split())


def test_pictures_with_missing_pixels_are_drawn(fit, tmp_path):
    data = replace(table([f"flag{index}" for index in range(9)]), image_shape=(3, 3))
    trace = fit(data, 2, create("family", "bernoulli"), max_iter=2)
    stems = {path.stem for path in viz.draw(trace, tmp_path)}
    assert {"images", "exemplars", "components", "clusters"} <= stems
    assert "profiles" not in stems
    assert drawn("images", trace)["images"].axes[0].images[0].get_array().max() == 1


def test_profiles_show_the_fitted_probabilities_under_the_levels_names(fit):
    trace = fit(table(["flag", "real", "text"]), 2, mixed())
    (axes,) = drawn("profiles", trace)["profiles"].axes
    assert [text.get_text() for text in axes.get_yticklabels()] == ["1", r"\$a^\$", "b", "c"]
    assert [text.get_text() for text in axes.get_yticklabels(minor=True)] == ["flag", "text"]
    bars = [
        [np.ptp(box.vertices[:, 0]) for box in own.get_paths()] for own in axes.collections[1::3]
    ]
    fitted = trace.model.parameters
    expected = [fitted["bernoulli_probabilities"], fitted["categorical_probabilities"][:, 0]]
    np.testing.assert_allclose(bars, np.hstack(expected), atol=1e-12)


def test_of_many_items_the_telling_ones_are_detailed_and_all_are_outlined(fit):
    data = table([f"flag{index}" for index in range(100)])
    data.rows[:, :90] = np.random.default_rng(1).random((120, 90)) < 0.02
    figures = drawn("profiles", fit(data, 2, create("family", "bernoulli")), lines=10)
    names = figures["profiles"].axes[0].get_yticklabels(minor=True)
    assert tuple(text.get_text() for text in names) == data.columns[90:]
    assert figures["profiles_overview"].axes[0].images[0].get_array().shape == (2, 100)


def test_rare_levels_are_pooled(fit):
    model = fit(Data(np.arange(100)[:, None] % 20), 1, create("family", "categorical")).model
    (item,) = map(pooled, profiles_of(model.family.parts, model.parameters))
    assert item.levels[-1] == "(9 others)"
    np.testing.assert_allclose(item.centres, [[0.05] * 11 + [0.45]])


@pytest.mark.parametrize("bins", [50, 4])
def test_counts_are_weighted_and_on_the_scale_of_the_mixture(fit, bins):
    data = table(["count1", "count2"])
    trace = fit(data, 2, create("family", "poisson"))
    axes = drawn("counts", trace, bins=bins)["counts"].axes[1]
    heights, edges, _ = axes.patches[0].get_data()
    values, fitted = np.arange(edges[0] + 0.5, edges[-1]), trace.model.parameters
    tally = data.weights @ (data.rows[:, 1:] == values)
    mass = fitted["weights"] @ poisson.pmf(values, fitted["rates"][:, 1:])
    for shown, each in ((heights, tally / tally.sum()), (axes.lines[0].get_ydata(), mass)):
        np.testing.assert_allclose(shown, each.reshape(len(heights), -1).mean(axis=1))


def test_a_mixed_models_histogram_is_its_marginal(fit):
    trace = fit(table(["text", "real"]), 2, mixed())
    x, curve = drawn("histogram", trace)["histogram"].axes[0].lines[0].get_data()
    fitted = trace.model.parameters
    spread = fitted["gaussian_covariances"].reshape(2, 1) ** 0.5
    expected = fitted["weights"] @ norm.pdf(x, fitted["gaussian_means"], spread)
    np.testing.assert_allclose(curve, expected, atol=1e-12)


def test_a_mixed_models_ellipses_are_its_own(fit):
    data = table(["text", "real1", "count", "real2"])
    trace = fit(data, 2, mixed(student_t=["real2", "real1"], poisson=["count"]))
    scene, fitted = Scene(trace), trace.model.parameters
    assert scene.sample.columns == ("real1", "count", "real2")
    assert "scale" in scene.title
    centres, spreads = scene.moments(Plane.of_columns(scene.sample, 0, 1), fitted, np.empty((0, 2)))
    rates, scales = fitted["poisson_rates"][:, 0], fitted["student_t_covariances"][:, 1, 1]
    np.testing.assert_allclose(centres.T, [fitted["student_t_means"][:, 1], rates])
    np.testing.assert_allclose(spreads.reshape(2, 4).T, [scales, [0, 0], [0, 0], rates])


def test_a_row_is_left_out_only_of_the_planes_in_which_it_lacks_a_cell():
    rows = np.array([[1, 2, np.nan], [np.nan, 4, 5]])
    assert Plane.of_columns(Data(rows), 0, 1).shown.tolist() == [True, False]


def test_projection_counts_a_weighted_row_as_its_copies():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(30, 3)), rng.integers(1, 5, 30)
    weighted, copied = (
        Plane.of(Data(rows, weights=weights)),
        Plane.of(Data(rows.repeat(weights, 0))),
    )
    np.testing.assert_allclose(abs(weighted.points.repeat(weights, 0)), abs(copied.points))
