"""Skewed, tied, coded and mistyped columns, against integrals, differences and draws."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import COVARIANCES, FLAWS, assert_never_falls, flawed, textbook, with_missing

from mixpipe import Mixture
from mixpipe.families import Transformed
from mixpipe.families.normal.warp import Warp

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_flaw = pytest.mark.parametrize("flaw", FLAWS)


@cache
def fitted(flaw):
    return Mixture(2, family="transformed", search=False).fit(flawed(flaw))


@pytest.mark.parametrize("power", [0, 0.25, 0.5, 1])
@pytest.mark.parametrize("ties", [[], [3.0], [-2.0, 3.0, 3.5, np.nan]])
def test_a_warp_rises_by_its_slope_and_is_undone_by_its_inverse(power, ties):
    widths = 0.7 + np.abs([ties])
    warp = Warp(*np.array([[1.0], [power], [0.3], [0.5]]), np.array([ties]), widths)
    cells = np.random.default_rng(0).uniform(-9, 9, (500, 1))
    latent, log_slopes = warp.forward(cells)
    assert_allclose(warp.inverse(latent), cells, atol=1e-12)
    rises = warp.forward(cells + 1e-7)[0] - warp.forward(cells - 1e-7)[0]
    assert_allclose(rises / 2e-7, np.exp(log_slopes), rtol=1e-5)


@every_flaw
def test_each_flaw_is_taken_for_what_it_is(flaw):
    facts = {name: values[0] for name, values in fitted(flaw).family_.facts.items() if values.ndim}
    found = {
        "skew": facts["power"] != 1,
        "tie": facts["ties"].tolist() == [1],
        "code": facts["masses"].tolist() == [-99],
        "zeros": facts["masses"].tolist() == [0],
        "stray": np.isfinite(facts["fences"][1]),
    }
    assert found[flaw]
    assert (fitted(flaw).predict(flawed(flaw)) == np.arange(400) % 2).mean().round(1) in (0, 1)


@every_flaw
def test_the_density_and_the_masses_add_up_to_one(flaw):
    model, facts = fitted(flaw), fitted(flaw).family_.facts
    masses, half = facts["masses"][0], facts["step"][0] / 2
    # The midpoint rule, on a grid that has a knot wherever the density jumps.
    spikes = np.r_[masses, facts["ties"][0]]
    knots = np.append(spikes[:, None] + np.linspace(-half, half, 100), facts["fences"][0])
    edges = np.union1d(np.sinh(np.linspace(-25, 25, 100_001)), knots[np.isfinite(knots)])
    cells = (edges[1:] + edges[:-1]) / 2
    lengths = np.diff(edges) * (np.abs(cells[:, None] - masses) > half).all(axis=1)
    rows = np.column_stack([np.r_[cells, masses], np.full(len(cells) + len(masses), np.nan)])
    total = np.exp(model.score_samples(rows)) @ np.r_[lengths, np.ones(len(masses))]
    assert total == pytest.approx(1, abs=1e-4)


@every_flaw
def test_the_log_likelihood_is_that_of_the_returned_model(flaw):
    model = fitted(flaw)
    assert model.log_likelihood_ == pytest.approx(model.score_samples(flawed(flaw)).sum())


@every_flaw
def test_the_moments_are_those_of_the_ordinary_draws(flaw):
    model = fitted(flaw)
    for k, (mean, covariance) in enumerate(zip(model.means_, model.covariances_, strict=True)):
        rows = model.sample(200_000, component=k, random_state=0)[0]
        rows = rows[(rows[:, 0] != -99) & (rows[:, 0] < model.family_.facts["fences"][0, 1])]
        offsets = rows - mean
        errors = np.column_stack(
            [offsets, (offsets[:, :, None] * offsets[:, None] - covariance).reshape(-1, 4)]
        )
        assert (np.abs(errors.mean(axis=0)) < 5 * errors.std(axis=0) / len(rows) ** 0.5).all()


@every_flaw
@pytest.mark.parametrize("given", [0, 1])
def test_a_conditional_is_the_joint_over_the_marginal(flaw, given):
    model, rows = fitted(flaw), flawed(flaw)[:40].copy()
    rows[:, given] = value = rows[0, given]
    conditional = model.conditional({given: value}).score_samples(rows[:, [1 - given]])
    marginal = model.marginal([given]).score_samples(rows[:, [given]])
    assert_allclose(conditional + marginal, model.score_samples(rows))


@given(
    st.integers(0, 9999),
    st.lists(st.sampled_from(FLAWS), min_size=1, max_size=3),
    st.sampled_from(COVARIANCES),
    st.sampled_from([0.3, 1, "auto"]),
    st.sampled_from([1, 9]),
    st.sampled_from([0, 0.2]),
)
def test_the_objective_never_falls(seed, flaws, covariance, amount, decimals, missing):
    rows = np.hstack([flawed(flaw, seed + index) for index, flaw in enumerate(flaws)])
    family = Transformed(covariance, shrinkage=amount)
    model = textbook(3, 15, family=family, init="random", random_state=seed)
    assert_never_falls(model.fit(with_missing(rows.round(decimals), missing, seed)).history_)
