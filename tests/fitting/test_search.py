from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.exceptions import ConvergenceWarning
from support import assert_never_falls, blobs, coins

from benchmarks.problems import SHAPES, many_clusters
from mixpipe import Data, Mixture
from mixpipe.algorithms import EM, VBEM, Problem, State
from mixpipe.backends.cpu import LocalRows
from mixpipe.core.registry import create
from mixpipe.families import Auto, Gaussian
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.runner import fit
from mixpipe.store.folder import RunFolder
from mixpipe.store.models import (
    checkpoint_from_tree,
    checkpoint_to_tree,
    fit_from_tree,
    fit_to_tree,
)


@pytest.mark.slow
@pytest.mark.parametrize("name", SHAPES)
def test_many_clusters_are_fitted_as_well_as_from_the_truth(name):
    reached = 0
    for seed in range(20):
        rows, truth = many_clusters(name, seed)
        model = Mixture(len(truth["weights"])).fit(rows)
        labels = Mixture.from_parameters("gaussian", **truth).predict(rows)
        guided = Mixture(init=labels, search=False).fit(rows)
        reached += model.score(rows) > guided.score(rows) - 0.005
    assert reached >= 19


@pytest.mark.slow
def test_all_of_mnist_beats_most_random_starts(shared_data):
    rows = create("dataset", "mnist", {"root": str(shared_data / "mnist")}).load().rows
    assert Mixture(10).fit(rows).log_likelihood_ / 60_000 >= -164.85


def trapped():
    """Two components share the first of three clusters, and one straddles the other two."""
    rows = np.random.default_rng(0).normal(size=(600, 1)) + np.tile([[0], [30], [40]], (200, 1))
    return Data(rows), {"means": [[-1], [1], [35]], "covariances": [1, 1, 25]}


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", [EM, VBEM])
def test_moves_leave_a_local_optimum_and_resume(algorithm, tmp_path):
    data, start = trapped()
    stuck = fit(data, Plan(algorithm=algorithm(), init=start, search=False))
    plan, path = Plan(algorithm=algorithm(), init=start), []
    free = fit(data, plan, lambda progress: progress.final and path.append(progress))
    assert free.log_likelihood > stuck.log_likelihood + 300
    assert_never_falls([progress.objective for progress in path])

    def interrupt_each_new_iteration(progress, seen=set()):  # noqa: B006
        if progress.final and progress.iteration not in seen:
            seen.add(progress.iteration)
            raise KeyboardInterrupt

    folder = RunFolder(tmp_path)
    folder.create({})
    for _ in path:
        with pytest.raises(KeyboardInterrupt):
            folder.fit(data, plan, interrupt_each_new_iteration)
    assert folder.fit(data, plan)["objective"] == free.objective
    assert folder.trace().moves == path[-1].run.moves != ()


@given(
    st.integers(0, 999),
    st.sampled_from([blobs, coins]),
    st.sampled_from([EM, VBEM]),
    st.integers(2, 5),
)
def test_accelerated_objectives_never_fall(seed, make, algorithm, size):
    family = Auto("full" if make is blobs else None)  # The history of a choice hides any fall.
    model = Mixture(
        size, family=family, algorithm=algorithm(max_iter=20, tol=0), init="random", search=False
    )
    assert_never_falls(model.set_params(random_state=seed).fit(make(seed=seed)[0]).history_)


@pytest.mark.slow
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
    def has_settled(gain, previous_gain, tol, objective):
        problem = Problem(None, SimpleNamespace(total_weight=1))
        return EM(tol=tol).done(problem, State({}, None, objective), gain, previous_gain)

    assert has_settled(1e-8, 5e-7, 1e-6, -100)
    assert not has_settled(1e-8, 1.0001e-8, 1e-6, -100)
    assert not has_settled(2e-8, 1e-8, 1e-6, -100)
    assert not has_settled(1e-8, 50, 1e-6, -100)


def test_a_collapsed_fit_says_so_and_a_sound_one_does_not():
    rows = np.random.default_rng(0).normal(size=(100, 2))
    tied = np.vstack([rows, np.zeros((30, 2))])
    with pytest.warns(ConvergenceWarning) as caught:
        spiked = Mixture(2, family="gaussian", init=np.arange(130) // 100, search=False).fit(tied)
    assert any("1 of 2 components collapsed" in str(each.message) for each in caught)
    assert fit_from_tree(fit_to_tree(spiked._fit)).collapsed
    assert not fit_from_tree(fit_to_tree(Mixture(1, family="gaussian").fit(rows)._fit)).collapsed


@dataclass
class Inflating(EM):
    """A faulty update, which soon comes to rest below a good start."""

    def update(self, problem, statistics, previous):
        variables = super().update(problem, statistics, previous)
        return variables | {"covariances": 3 * variables["covariances"]}


def good_start(rows):
    return fit(Data(rows), Plan(Gaussian(), n_components=3)).model.parameters


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("given", [False, True])
def test_a_fit_whose_objective_fell_has_not_converged(search, accelerate, given):
    rows = blobs(spacing=5)[0]
    init, algorithm = good_start(rows) if given else "auto", Inflating(300, accelerate=accelerate)
    with pytest.warns(ConvergenceWarning) as caught:
        model = Mixture(3, family="gaussian", algorithm=algorithm, init=init, search=search).fit(
            rows
        )
    assert (model.converged_, model.n_iter_) == (False, 300)
    assert any("log-likelihood fell by" in str(each.message) for each in caught)
    assert not any("max_iter" in warning for warning in model.warnings_)


def test_a_fall_is_remembered_on_resuming():
    rows, path = blobs(spacing=12)[0], []
    plan = Plan(algorithm=Inflating(60), init=good_start(rows), search=False)
    whole = fit(Data(rows), plan, path.append)
    tree = {"checkpoint": checkpoint_to_tree(path[50].checkpoint), "model": {}}
    resumed = fit(Data(rows), plan, resume=checkpoint_from_tree(tree))
    assert not resumed.converged
    assert resumed.warnings == whole.warnings


def test_falls_by_rounding_or_from_a_spike_are_no_fault():
    class Noisy(EM):
        def evaluate(self, problem, variables):
            state = super().evaluate(problem, variables)
            return state._replace(objective=state.objective * (1 + 1e-6 * rng.uniform(-1, 1)))

    rows, rng = blobs()[0], np.random.default_rng(0)
    assert Mixture(3, algorithm=Noisy(accelerate=False)).fit(rows).converged_
    tied = np.r_[rng.normal(size=100), np.zeros(30)][:, None]
    start = {"means": [0, 0], "covariances": [1, 1e-40]}
    result = fit(Data(tied), Plan(init=start, search=False), (path := []).append)
    assert path[0].objective > result.objective + 100
    assert result.converged
