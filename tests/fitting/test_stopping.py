from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from mixpipe import Data, Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Gaussian
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.runner import fit
from mixpipe.store.models import checkpoint_from_tree, checkpoint_to_tree, plan_to_json

ROWS = Data(np.random.default_rng(0).normal(size=(200, 1)) + np.repeat([[0], [6]], 100, axis=0))


@dataclass
class Sluggish(EM):
    """Takes a small share of each step, as EM does where most of the information is missing."""

    accelerate: bool = False

    def update(self, problem, statistics, previous):
        whole = super().update(problem, statistics, previous)
        return {name: 0.997 * previous[name] + 0.003 * whole[name] for name in whole}


def plan_for(algorithm):
    return Plan(Gaussian(), algorithm, init={"means": [1, 5]}, search=False)


def test_a_fit_goes_on_while_its_gains_matter_and_no_longer():
    slow, exact = (fit(ROWS, plan_for(algorithm)) for algorithm in (Sluggish(), EM()))
    strict = fit(ROWS, plan_for(Sluggish(max_iter=10**5, tol=1e-10)))
    assert slow.converged and strict.converged and not slow.warnings
    assert 1000 < slow.n_iter < strict.n_iter
    assert slow.objective == pytest.approx(exact.objective, abs=0.01)


@pytest.mark.parametrize(
    ("options", "n_iter", "warning"),
    [({"max_iter": 1200}, 1200, "raise algorithm.max_iter"), ({"tol": 0}, 1000, "")],
)
def test_a_given_limit_holds(options, n_iter, warning):
    result = fit(ROWS, plan_for(Sluggish(**options)))
    assert (result.n_iter, result.converged) == (n_iter, False)
    assert warning in "".join(result.warnings)


def test_a_given_tolerance_is_not_waived():
    result = fit(ROWS, plan_for(Sluggish(tol=1e-14)))
    assert not result.converged
    assert "algorithm.tol=1e-14" in result.warnings[-1]


def test_a_resumed_fit_stops_where_it_would_have():
    path, plan = [], plan_for(Sluggish())
    whole = fit(ROWS, plan, path.append)
    tree = {"checkpoint": checkpoint_to_tree(path[-10].checkpoint), "model": {}}
    assert fit(ROWS, plan, resume=checkpoint_from_tree(tree)).n_iter == whole.n_iter


def test_a_stored_plan_has_only_limits_that_the_first_release_can_read():
    assert '"tol"' not in plan_to_json(Plan())
    assert '"tol": 0.001' in plan_to_json(Plan(algorithm=EM(tol=1e-3)))


def test_acceleration_is_free_of_the_units_of_transformed_columns():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 2
    rows = rng.normal(size=(600, 3)) + labels[:, None]
    rows[:, 0] = np.exp(rows[:, 0])
    algorithm = EM(max_iter=6, tol=0)
    plain, stretched = (
        Mixture(family="transformed", algorithm=algorithm, init=labels, search=False).fit(each)
        for each in (rows, rows * [1, 1, 1e6])
    )
    assert np.diff(stretched.history_) == pytest.approx(np.diff(plain.history_), abs=1e-5)


@pytest.mark.slow
def test_columns_that_are_mostly_a_point_mass_converge(shared_data):
    frame = pd.read_csv(shared_data / "labelled" / "leaves.csv").drop(columns="known_class")
    model = Mixture(8).fit(frame)
    assert model.converged_
    assert model.n_iter_ < 1000
