import numpy as np
import pytest

from mixpipe import MixpipeError
from mixpipe.core import registry


def load(name, **options):
    return registry.create("dataset", name, options).load()


@pytest.mark.parametrize("name", ["synthetic_1d", "synthetic_2d"])
def test_rows_follow_the_stated_truth(name):
    data = load(name, n_samples=100_000)
    for component, weight in enumerate(data.truth["weights"]):
        rows = data.rows[data.labels == component]
        assert len(rows) == round(weight * 100_000)
        np.testing.assert_allclose(rows.mean(0), data.truth["means"][component], atol=0.03)
        covariance = np.atleast_2d(np.cov(rows.T))
        np.testing.assert_allclose(covariance, data.truth["covariances"][component], atol=0.04)


@pytest.mark.parametrize("name", ["synthetic_1d", "synthetic_2d", "ring"])
def test_the_seed_decides_the_rows(name):
    np.testing.assert_array_equal(load(name, seed=1).rows, load(name, seed=1).rows)
    assert not np.array_equal(load(name, seed=1).rows, load(name, seed=2).rows)


def test_means_alone_give_equal_weights_and_unit_variances():
    truth = load("synthetic_1d", means=[0, 5, 10, 15]).truth
    np.testing.assert_array_equal(truth["weights"], [0.25] * 4)
    np.testing.assert_array_equal(truth["covariances"], np.ones((4, 1, 1)))


@pytest.mark.parametrize(
    ("covariances", "last"),
    [
        (2, [[2, 0], [0, 2]]),
        ([2, 3], [[3, 0], [0, 3]]),
        ([[2, 1], [1, 2]], [[2, 1], [1, 2]]),
        ([[[1, 0], [0, 1]], [[4, 1], [1, 5]]], [[4, 1], [1, 5]]),
    ],
)
def test_covariances_take_every_form(covariances, last):
    truth = load("synthetic_2d", means=[[0, 0], [5, 5]], covariances=covariances).truth
    np.testing.assert_array_equal(truth["covariances"][-1], last)


@pytest.mark.parametrize(
    "options",
    [
        {"n_samples": 0},
        {"seed": -1},
        {"means": [1, 2]},
        {"means": []},
        {"means": [[0, 0], [1]]},
        {"weights": [1, 1]},
        {"weights": [1, -1, 1]},
        {"weights": [0, 0, 0]},
        {"covariances": 0},
        {"covariances": [1, 2]},
        {"covariances": [[1, 2], [2, 1]]},
        {"covariances": [[1, 0.5], [0, 1]]},
    ],
)
def test_impossible_options_are_refused_by_name_before_loading(options):
    with pytest.raises(MixpipeError, match=f"dataset.{next(iter(options))}"):
        registry.create("dataset", "synthetic_2d", options)


def test_ring_lies_in_its_band_of_the_unit_square():
    data = load("ring")
    radius = np.linalg.norm(data.rows - 0.5, axis=1)
    assert data.rows.shape == (1000, 2)
    assert 0.1 <= radius.min() < 0.11
    assert 0.29 < radius.max() <= 0.3
    np.testing.assert_array_equal(data.extent, [[0, 1], [0, 1]])


def test_two_gaussians_labels_index_its_truth():
    data = load("two_gaussians")
    assert data.rows.shape == (300, 2)
    assert np.bincount(data.labels).tolist() == [183, 117]
    for source, covariance in enumerate(data.truth["covariances"]):
        rows = data.rows[data.labels == source]
        errors = np.sqrt(np.diag(covariance) / len(rows))
        assert (abs(rows.mean(0) - data.truth["means"][source]) < 3 * errors).all()
