"""Skewed columns are drawn on their fitted scales, and without their codes and strays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mixpipe import Data
from mixpipe.core.registry import create
from mixpipe.families import Transformed
from mixpipe.viz.scene import Scene
from mixpipe.viz.surface import Surface

RNG, SIDE = np.random.default_rng(0), np.arange(400) % 2
AMOUNTS, LENGTHS = RNG.lognormal(6 + SIDE).round(2), RNG.normal(50 + 20 * SIDE, 4).round(2)
LENGTHS[::20], LENGTHS[7] = -99, 790


@pytest.fixture(scope="module")
def trace_on(fit):
    def trace_on(*columns):
        data = Data(np.column_stack(columns))
        return fit(data, 2, Transformed(), max_iter=3, init=SIDE, search=False)

    return trace_on


def test_ellipses_lie_on_the_rows_and_ticks_are_in_their_units(trace_on):
    trace = trace_on(AMOUNTS, LENGTHS)
    scene, responsibilities = Scene(trace), trace.model.responsibilities(trace.sample.rows)
    plane = scene.plane()
    assert plane.limits[1, 0] > 30 and plane.limits[1, 1] < 90 and (~plane.shown).sum() == 21
    centres, spreads = scene.moments(plane, trace.model.parameters, responsibilities)
    of_rows = plane.moments(responsibilities)
    assert_allclose(centres, of_rows[0], rtol=0.02)
    assert_allclose(spreads.diagonal(0, 1, 2), of_rows[1].diagonal(0, 1, 2), rtol=0.25)
    axes = plane.new_axes("")
    assert "log scale" in axes.get_xlabel()
    texts = [tick.get_text().replace("k", "e3") for tick in axes.get_xticklabels()]
    assert_allclose(plane.scales[0].inverse(axes.get_xticks()), [*map(float, texts)])
    surface = Surface(trace, 2, 60)
    area = np.prod([line[1] - line[0] for line in surface.grid])
    assert surface.final.sum() * area == pytest.approx(379 / 400, abs=0.02)


@pytest.mark.parametrize(
    ("column", "share"),
    [(AMOUNTS * (np.arange(400) % 4 > 0), 0.75), (np.where(np.arange(400) % 5, LENGTHS, 60), 1)],
    ids=["zeros", "ties"],
)
def test_a_histograms_curve_covers_its_bars(trace_on, column, share):
    _, figure = next(create("visualisation", "histogram").draw(trace_on(column)))
    (axes,) = figure.axes
    heights, edges, _ = axes.patches[0].get_data()
    grid, curve = axes.lines[0].get_data()
    assert heights @ np.diff(edges) == pytest.approx(share, abs=0.01)
    assert curve.sum() * (grid[1] - grid[0]) == pytest.approx(share, abs=0.03)


def test_a_projection_is_not_stretched_by_them(trace_on):
    plane = Scene(trace_on(AMOUNTS, LENGTHS, RNG.normal(3 * SIDE))).plane()
    assert plane.shown.all() and np.abs(plane.points).max() < 5
