from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from mixpipe.cli.job import Job
from mixpipe.fitting.runner import fit
from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow


def test_em_1d_finds_the_weights_and_means(cli):
    summary = cli("experiment=em_1d", "viz=none").summary
    parameters = {name: np.ravel(values) for name, values in summary["parameters"].items()}
    order = np.argsort(-parameters["means"])
    assert summary["status"] == "converged"
    np.testing.assert_allclose(parameters["weights"][order], [0.4, 0.6], atol=0.05)
    np.testing.assert_allclose(parameters["means"][order], [1, -1], atol=0.15)
    np.testing.assert_allclose(parameters["covariances"], 1)


def test_ring_em_runs_100_iterations_of_seven_round_components(cli):
    summary = cli("experiment=ring_em", "viz=none").summary
    assert (summary["n_iter"], summary["n_components"]) == (100, 7)
    assert summary["covariance"] == "spherical"


def test_ring_em_converges_to_the_reference(cli, shared_data):
    data = "dataset=table", f"dataset.path={shared_data / 'ring.tsv'}"
    converge = "algorithm.max_iter=20000", "algorithm.tol=1e-13"
    summary = cli("experiment=ring_em", *data, *converge, "viz=none").summary
    assert summary["log_likelihood"] == pytest.approx(1266.0766, abs=1e-4)


def test_vbem_pruning_empties_components_and_its_elbo_never_falls(cli):
    outcome = cli("experiment=vbem_pruning", "viz=none")
    assert outcome.summary["n_components"] == 3
    assert np.diff(RunFolder(outcome.folder).trace().history[1]).min() > -1e-9


def components_after_pruning(cli, n_seeds, *words):
    job = Job(RunFolder(cli("experiment=vbem_pruning", *words, "viz=none").folder).config())
    return [
        fit(replace(job.dataset, seed=seed).load(), replace(job.plan, seed=seed)).model.n_components
        for seed in range(n_seeds)
    ]


def test_vbem_pruning_with_the_search_ends_at_three_components(cli):
    assert components_after_pruning(cli, 20, "search=true").count(3) >= 19


def test_vbem_pruning_ends_at_three_components_as_often_as_the_reference(cli):
    found = components_after_pruning(cli, 40)
    # One start sometimes keeps an extra component; the reference reached three in 32 of 40 trials.
    assert found.count(3) >= binom.ppf(0.01, 40, 32 / 40)


def test_mnist_bernoulli_matches_the_reference_on_all_images(cli, shared_data):
    data = f"dataset.root={shared_data / 'mnist'}", "dataset.n_samples=60000"
    summary = cli("experiment=mnist_bernoulli", *data, "algorithm.max_iter=60", "viz=none").summary
    assert summary["log_likelihood"] / 60_000 >= -165.8
    assert summary["metrics"]["ari"] >= 0.37


def test_mnist_even_digits_takes_its_four_digits(cli, shared_data):
    root = f"dataset.root={shared_data / 'mnist'}"
    summary = cli("experiment=mnist_even_digits", root, "viz=none").summary
    assert (summary["n_rows"], summary["n_components"]) == (5000, 4)
    assert summary["metrics"]["accuracy"] > 0.5  # Twice what chance gives.
