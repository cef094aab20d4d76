import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from support import assert_never_falls, blobs, coins

from benchmarks.problems import SHAPES, many_clusters
from mixpipe import Data, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.backends.cpu import LocalRows
from mixpipe.core.registry import create
from mixpipe.families import Gaussian
from mixpipe.plan import Plan
from mixpipe.runner import fit
from mixpipe.search.climbing import has_settled
from mixpipe.store.folder import RunFolder
from mixpipe.store.models import fit_from_tree, fit_to_tree


@pytest.mark.parametrize("name", SHAPES)
def test_many_clusters_are_fitted_as_well_as_from_the_truth(name):
    reached = 0
    for seed in range(20):
        rows, truth = many_clusters(name, seed)
        model = Mixture(len(truth["weights"])).fit(rows)
        reached += (
            model.score(rows) > Mixture(init=truth, search=False).fit(rows).score(rows) - 0.005
        )
    assert reached >= 19


def test_all_of_mnist_beats_most_random_starts(shared_data):
    rows = create("dataset", "mnist", {"root": str(shared_data / "mnist")}).load().rows
    assert Mixture(10).fit(rows).log_likelihood_ / 60_000 >= -164.85


def trapped():
    """Two components share the first of three clusters, and one straddles the other two."""
    rows = np.random.default_rng(0).normal(size=(600, 1)) + np.tile([[0], [30], [40]], (200, 1))
    return Data(rows), {"means": [[-1], [1], [35]], "covariances": [1, 1, 25]}


@pytest.mark.parametrize("algorithm", [EM, VBEM])
def test_moves_leave_a_local_optimum_and_resume(algorithm, tmp_path):
    data, start = trapped()
    stuck = fit(data, Plan(algorithm=algorithm(), init=start, search=False))
    plan, path = Plan(algorithm=algorithm(), init=start), []
    free = fit(data, plan, path.append)
    assert free.log_likelihood > stuck.log_likelihood + 300
    assert_never_falls([progress.objective for progress in path])

    def interrupt_each_new_iteration(progress, seen=set()):  # noqa: B006
        if progress.iteration not in seen:
            seen.add(progress.iteration)
            raise KeyboardInterrupt

    folder = RunFolder(tmp_path)
    folder.create({})
    for _ in path:
        with pytest.raises(KeyboardInterrupt):
            folder.fit(data, plan, interrupt_each_new_iteration)
    assert folder.fit(data, plan)["objective"] == free.objective
    assert folder.trace().moves == path[-1].checkpoint.moves != ()


@given(
    st.integers(0, 999),
    st.sampled_from([blobs, coins]),
    st.sampled_from([EM, VBEM]),
    st.integers(2, 5),
)
def test_accelerated_objectives_never_fall(seed, make, algorithm, size):
    model = Mixture(size, algorithm=algorithm(max_iter=20, tol=0), init="random", search=False)
    assert_never_falls(model.set_params(random_state=seed).fit(make(seed=seed)[0]).history_)


@pytest.mark.parametrize("algorithm", [EM, VBEM])
def test_acceleration_takes_a_tenth_of_the_passes_on_heavy_overlap(algorithm, monkeypatch):
    expect, passes = LocalRows.expect, {False: 0, True: 0}

    def counted(*arguments):
        passes[accelerate] += 1
        return expect(*arguments)

    monkeypatch.setattr(LocalRows, "expect", counted)
    for seed in range(5):
        rng, objectives = np.random.default_rng(seed), []
        rows = rng.normal(size=(5000, 1)) + 1.5 * (rng.random((5000, 1)) < 0.4)
        for accelerate in passes:
            method = algorithm(max_iter=10**6, tol=1e-10, accelerate=accelerate)
            model = Mixture(
                family=Gaussian(), algorithm=method, init={"means": [-1, 2]}, search=False
            )
            objectives.append(model.fit(rows).history_[-1])
        assert objectives[1] >= objectives[0] - 1e-4
    assert passes[True] <= passes[False] / 10


def test_small_gains_that_do_not_shrink_are_a_plateau():
    assert has_settled(1e-8, 5e-7, 1e-6, -100)
    assert not has_settled(1e-8, 1.0001e-8, 1e-6, -100)
    assert not has_settled(2e-8, 1e-8, 1e-6, -100)
    assert not has_settled(1e-8, 50, 1e-6, -100)


def test_a_collapsed_fit_says_so_and_a_sound_one_does_not():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    tied = np.vstack([rows, np.full((10, 2), 8.0)])
    with pytest.warns(ConvergenceWarning, match="1 of 2 components collapsed"):
        spiked = Mixture(2, init=np.arange(110) // 100, search=False).fit(tied)
    assert fit_from_tree(fit_to_tree(spiked._fit)).collapsed
    assert not fit_from_tree(fit_to_tree(Mixture(1).fit(rows)._fit)).collapsed
