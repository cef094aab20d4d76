from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from mixpipe import Data, MixpipeError, viz
from mixpipe.core.registry import create
from mixpipe.viz.figures.marginals import densities
from mixpipe.viz.figures.truth import true_density
from mixpipe.viz.surface import Surface

pytestmark = pytest.mark.slow

NAMES = "chains", "marginals", "intervals", "truth"


def still(name, trace, **options):
    return next(iter(create("visualisation", name, options).draw(trace)))[1]


def entries(figure):
    return [axes.get_title("left").split()[0] for axes in figure.axes]


@pytest.fixture(scope="module")
def sampled(trace_of):
    return trace_of("two_gaussians", 2, algorithm="gibbs")


@pytest.mark.parametrize(
    ("options", "suited"),
    [({}, ()), ({"algorithm": "vbem"}, NAMES[2:]), ({"bootstrap": 10, "max_iter": 100}, NAMES[1:])],
)
def test_each_source_of_intervals_gets_its_figures(trace_of, tmp_path, options, suited):
    trace = trace_of("two_gaussians", 2, **options)
    plugins = {name: create("visualisation", name) for name in NAMES}
    assert tuple(name for name in NAMES if plugins[name].suits(trace)) == suited
    assert len(viz.draw(trace, tmp_path, [plugins[name] for name in suited])) == len(suited)


def test_a_sampler_gets_no_figure_of_a_course(sampled, tmp_path):
    viz.draw(sampled, tmp_path)
    expected = {f"{name}.png" for name in (*NAMES, "objective", "clusters", "density", "confusion")}
    assert {path.name for path in tmp_path.glob("figures/*")} == expected


@pytest.mark.parametrize("name", ["clusters", "density"])
def test_pictures_show_the_posterior_mean_whatever_the_frames_hold(sampled, name):
    swapped = {key: values[:, ::-1] * 2 for key, values in sampled.parameters.items()}
    plugin, other = create("visualisation", name), replace(sampled, parameters=swapped)
    assert dict(viz.render(plugin, sampled)) == dict(viz.render(plugin, other))


def test_chains_show_the_draws_and_say_when_they_have_not_mixed(sampled):
    figure = still("chains", sampled)
    assert entries(figure)[3:] == [f"covariances[k,{index}]" for index in ("0,0", "0,1", "1,1")]
    lines = [line.get_ydata() for line in figure.axes[2].lines[:4]]
    np.testing.assert_array_equal(
        lines, np.vstack(sampled.draws["means"][..., 1].transpose(2, 0, 1))
    )
    assert any("NOT MIXED" in text.get_text() for text in figure.texts)


def test_intervals_are_those_of_the_table(sampled):
    axes, table = still("intervals", sampled, parameters=["precisions"]).axes[1], sampled.posterior
    lines = np.isin(table["parameter"], ["precisions[0,0,1]", "precisions[1,0,1]"])
    ends = np.array(axes.collections[0].get_segments())[..., 0]
    np.testing.assert_allclose(ends.T, [table["q2.5"][lines], table["q97.5"][lines]])
    assert len(still("marginals", sampled, parameters=["precisions"]).axes) == 3
    with pytest.raises(MixpipeError, match="Unknown parameter 'mean'"):
        still("intervals", sampled, parameters=["mean"])


def test_of_many_parameters_the_weights_and_the_worst_mixed_are_shown(trace_of):
    trace = trace_of("digits", 5, "bernoulli", algorithm="gibbs")
    worst = trace.posterior["parameter"][np.nanargmax(trace.posterior["r_hat"])]
    shown = entries(still("chains", trace))
    assert len(shown) == 6
    assert {"weights[k]", worst.replace(worst[worst.index("[") :][:2], "[k")} <= set(shown)


def test_smoothed_draws_follow_their_density_and_keep_to_their_bounds():
    rng = np.random.default_rng(0)
    grid, heights = densities(rng.normal(size=(2, 50_000)))
    np.testing.assert_allclose(heights, [norm.pdf(grid)] * 2, atol=0.02)
    grid, _ = densities(rng.random((2, 100)))
    assert 0 < grid.min() < grid.max() < 1


def test_the_true_density_is_laid_out_as_the_fitted_one(sampled):
    surface = Surface(sampled, 2, 30)
    own = true_density(sampled.model.parameters, surface.grid)
    np.testing.assert_allclose(own, surface.final, rtol=1e-6)


@pytest.mark.parametrize("n_components", [1, 2])
def test_a_sampled_table_of_mixed_columns_is_drawn(fit, tmp_path, n_components):
    rng, source = np.random.default_rng(0), np.arange(90) % 2
    rows = np.column_stack([rng.normal(5 * source), rng.integers(0, [3, 4], (90, 2))])
    rows[::9, 0] = np.nan
    data = Data(rows, ("$a^$", "b", "c"), levels={"b": tuple("xyz"), "c": tuple("pqrs")})
    trace = fit(data, n_components, create("family", "auto"), "gibbs")
    drawn = {path.stem for path in viz.draw(trace, tmp_path)}
    assert drawn >= {"chains", "marginals", "intervals", "histogram", "profiles"}
