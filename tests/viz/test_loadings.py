import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import analysed

from mixpipe import Data
from mixpipe.families import Gaussian
from mixpipe.viz.figures.loadings import Loadings
from mixpipe.viz.scene import Scene


@pytest.fixture(scope="module")
def trace(fit):
    return fit(Data(analysed(size=40)[0]), 2, Gaussian("factor", n_factors=2), search=False)


def covariances_of(trace):
    loadings, noise = (trace.model.parameters[name] for name in ("loadings", "noise_variances"))
    return loadings @ loadings.mT + noise[:, :, None] * np.eye(40)


def test_the_table_holds_correlations(trace):
    [(_, figure)] = Loadings(columns=["x7", "x1"]).draw(trace)
    spreads = np.sqrt(covariances_of(trace).diagonal(axis1=1, axis2=2))
    expected = trace.model.parameters["loadings"] / spreads[:, :, None]
    assert_allclose([mesh.get_array() for mesh in figure.axes[0].collections], expected[:, [7, 1]])
    [(_, figure)] = Loadings().draw(trace)
    assert len(figure.axes[0].get_yticks()) == 30


def test_pictures_show_each_factor_as_a_tile(fit):
    data = Data(analysed(size=9)[0], image_shape=(3, 3))
    trace = fit(data, 2, Gaussian("factor", n_factors=2), search=False)
    [(_, figure)] = Loadings().draw(trace)
    tile = figure.axes[0].images[0].get_array()[1:4, 4:7]
    assert_allclose(tile.ravel(), trace.model.parameters["loadings"][0, :, 1], rtol=1e-6)


def test_ellipses_include_the_factors(trace):
    plane = (scene := Scene(trace)).plane()
    spreads = scene.moments(plane, trace.model.parameters, np.empty((0, 2)))[1]
    assert_allclose(spreads, plane.basis.T @ covariances_of(trace) @ plane.basis)
