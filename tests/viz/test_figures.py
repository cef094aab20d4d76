from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import multivariate_normal, norm

from mixpipe import Data, MixpipeError, viz
from mixpipe.core.registry import create
from mixpipe.viz.figures.exemplars import rank
from mixpipe.viz.plane import Plane
from mixpipe.viz.scene import Scene


def still(name, trace, **options):
    return next(iter(create("visualisation", name, options).draw(trace)))[1]


@pytest.mark.slow
def test_density_table_reads_as_the_picture_does(fit, tmp_path):
    trace = fit(create("dataset", "ring").load())
    viz.draw(trace, tmp_path, [create("visualisation", "density", {"frames": 1})])
    grid = np.stack(np.meshgrid(np.linspace(0, 1, 120), np.linspace(1, 0, 120)), axis=-1)
    parameters = [trace.model.parameters[name] for name in ("weights", "means", "covariances")]
    expected = sum(
        weight * multivariate_normal(mean, covariance).pdf(grid)
        for weight, mean, covariance in zip(*parameters, strict=True)
    )
    table = np.loadtxt(tmp_path / "density.tsv", delimiter="\t")
    np.testing.assert_allclose(table, expected, rtol=1e-6)
    assert not list(tmp_path.rglob("*.gif"))


def test_histogram_and_curves_are_on_one_scale(trace_of):
    trace = trace_of("synthetic_1d")
    (axes,) = still("histogram", trace).axes
    heights, edges, _ = axes.patches[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(1)
    fitted = {name: values.ravel() for name, values in trace.model.parameters.items()}
    x = axes.lines[0].get_xdata()[:, None]
    parts = fitted["weights"] * norm.pdf(x, fitted["means"], fitted["covariances"] ** 0.5)
    curves = [line.get_ydata() for line in axes.lines]
    np.testing.assert_allclose(curves, [parts.sum(axis=1), *parts.T], atol=1e-9)


def test_confusion_shows_shares_of_each_real_class(fit):
    classes = np.repeat([8, 2, 6], [30, 60, 10])
    rows = np.random.default_rng(0).normal(100 * classes)[:, None]
    trace = fit(Data(rows, labels=classes))
    axes = still("confusion", trace).axes[0]
    assert [text.get_text() for text in axes.get_yticklabels()] == ["2", "6", "8"]
    np.testing.assert_allclose(axes.collections[0].get_array(), np.eye(3))
    order = [int(text.get_text()) for text in axes.get_xticklabels()]
    np.testing.assert_allclose(trace.model.parameters["means"][order, 0], [200, 600, 800], atol=2)


@pytest.mark.slow
@pytest.mark.parametrize("n_components", [1, 13])
def test_tiles_hold_each_component_and_the_mean(trace_of, n_components):
    trace = trace_of("digits", n_components, "bernoulli")
    (axes,) = still("components", trace).axes
    image, fitted = axes.images[0].get_array(), trace.model.parameters
    expected = [*fitted["probabilities"], fitted["weights"] @ fitted["probabilities"]]
    corners = [path.vertices[0].astype(int) for path in axes.collections[0].get_paths()]
    tiles = [image[y : y + 8, x : x + 8].filled(np.nan).ravel() for x, y in corners]
    np.testing.assert_allclose(tiles, expected, atol=1e-6)


def test_exemplars_are_ranked_within_their_own_component():
    first = np.array([1, 1, 0.6, 0.1, 1])
    responsibilities = np.column_stack([first, 1 - first, np.zeros(5)])
    ranked = rank(np.array([-5.0, -1, -3, -2, -9]), responsibilities, 2)
    assert [[rows.tolist() for rows in pair] for pair in ranked] == [
        [[1, 2], [2, 4]],
        [[3], [3]],
        [[], []],
    ]


def test_projection_finds_the_principal_components_whatever_the_units():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(200, 3)) * [5, 3, 1] @ rng.normal(size=(3, 20))
    rows += rng.normal(size=rows.shape)
    left, values, _ = np.linalg.svd((rows - rows.mean(axis=0)) / rows.std(axis=0))
    points = Plane.of(Data(rows * np.logspace(-5, 5, 20))).points
    np.testing.assert_allclose(abs(points), abs(left[:, :2] * values[:2]), atol=1e-6)


@pytest.mark.parametrize("covariance", ["full", "diag"])
def test_ellipses_from_rows_agree_with_those_from_parameters(fit, covariance):
    rows = np.random.default_rng(0).normal(size=(50, 3)) * [1, 2, 3]
    plane, spread = Plane.of_columns(Data(rows), 2, 0), np.cov(rows.T, bias=True)
    parameters = {
        "means": rows.mean(axis=0)[None],
        "covariances": (spread if covariance == "full" else np.diag(spread))[None],
    }
    scene = Scene(fit(Data(rows), 1))
    own = scene.moments(plane, parameters | {"weights": np.ones(1)}, np.ones((50, 1)))
    from_rows = plane.moments(np.ones((50, 1)))
    np.testing.assert_allclose(own[0], from_rows[0])
    np.testing.assert_allclose(own[1], from_rows[1] * (1 if covariance == "full" else np.eye(2)))


@pytest.mark.slow
def test_a_table_with_awkward_text_and_a_constant_column_is_drawn(fit, tmp_path):
    rng = np.random.default_rng(0)
    rows = np.column_stack([rng.normal(size=(60, 2)), np.ones(60)])
    data = Data(rows, ("$a^$", r"\$b_$ $", "_c"), rng.choice(["$1-$2", "$^$"], 60))
    trace = fit(replace(data, weights=rng.integers(0, 3, 60)), 2, max_iter=2)
    assert tmp_path / "figures" / "pairs.png" in viz.draw(trace, tmp_path)
    with pytest.raises(MixpipeError, match="Unknown column 'c'"):
        still("pairs", trace, columns=["_c", "c"])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [("pixels", {"component": 3}, "no component 3"), ("responsibilities", {"rows": [300]}, "299")],
)
def test_impossible_options_are_refused(trace_of, name, options, message):
    with pytest.raises(MixpipeError, match=message):
        still(name, trace_of("digits", family="bernoulli"), **options)


def test_moves_are_marked_on_the_objective(trace_of):
    trace = replace(trace_of("synthetic_2d"), moves=((1, "split"), (2, "merge"), (4, "split")))
    figure = still("objective", trace)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["split", "merge"]
    marks = figure.axes[0].lines[1].get_xydata()
    np.testing.assert_array_equal(marks, np.transpose(trace.history)[[1, 4]])
