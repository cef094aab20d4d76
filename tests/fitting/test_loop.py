"""A fit resumed from any checkpoint, through its stored form, ends as the unbroken one does."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from support import blobs, coins

from mixpipe import Data
from mixpipe.algorithms import EM, VBEM, Gibbs
from mixpipe.families import Gaussian
from mixpipe.fitting.loop import Loop
from mixpipe.fitting.plan import Plan
from mixpipe.fitting.runner import fit
from mixpipe.store import packing
from mixpipe.store.models import checkpoint_from_tree, checkpoint_to_tree


def nested(loop, positions):
    """Loops within loops, some one after another, which draw random numbers."""

    def innermost(value):
        positions.append(loop.position)
        return None if value[0] == 3 else (value[0] + 1, value[1] + loop.rng().random())

    def middle(total, item):
        first = loop((0, total + item), innermost)[1]
        return first * loop.rng().random() + loop.once(lambda: loop((1, first), innermost)[1])

    loop.begin("test")
    return loop.fold([1, 2], loop.fold([3, 4, 5], 0.0, middle), middle)


@given(st.integers(0, 34))
def test_a_loop_resumes_where_it_stood_and_repeats_nothing(stop):
    positions, later = [], []
    expected = nested(Loop(7), positions)
    assert nested(Loop(7, packing.unpack(packing.pack(positions[stop]))), later) == expected
    assert len(later) == len(positions) - stop


def test_a_position_from_other_code_is_set_aside(monkeypatch):
    nested(Loop(0), positions := [])
    packed = packing.pack(positions[5])
    monkeypatch.setattr(packing, "_edition", lambda: "another")
    assert packing.unpack(packed) is None


ROWS, LABELS = blobs(150, 2, spacing=2.0)
KNOWN = Data(np.column_stack([ROWS, LABELS % 2]), known=np.array(["a", "b"]))
SOME = Data(np.column_stack([ROWS, np.r_[LABELS[:30] % 2, [np.nan] * 120]]), known=KNOWN.known)
TRAPPED = {"means": [[0, 0], [0.1, 0], [0, 0.1]]}
CASES = {
    "selection": (Data(ROWS), Plan(Gaussian("auto"), max_components=4)),
    "held_out": (Data(coins(150, 6)[0]), Plan(criterion="held_out", max_components=4)),
    "moves": (Data(ROWS), Plan(init=TRAPPED)),
    "vbem": (Data(ROWS), Plan(algorithm=VBEM(), max_components=5, noise=True)),
    "gibbs": (Data(ROWS), Plan(algorithm=Gibbs(chains=2, draws=30, burn_in=5), n_components=2)),
    "bootstrap": (Data(ROWS), Plan(n_components=2, bootstrap=8, covariates=[1])),
    "lrt": (Data(ROWS), Plan(Gaussian("EEI"), max_components=3, lrt=19, covariates=[1])),
    "batches": (Data(ROWS), Plan(algorithm=EM(batch_size=50, max_iter=5), n_components=2)),
    "subclasses": (KNOWN, Plan(subclasses=True, max_components=3)),
    "some known": (SOME, Plan(subclasses=True, max_components=3)),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_every_stage_resumes_exactly_and_repeats_little(name):
    (data, plan), seen = CASES[name], []
    whole = fit(data, plan, lambda progress: progress.checkpoint and seen.append(progress))
    for stop in np.linspace(0, len(seen) - 1, 6).astype(int):
        checkpoint, later = seen[stop].checkpoint, []
        tree = {
            name: value
            for name, value in checkpoint_to_tree(checkpoint).items()
            if value is not None
        }
        stored = {"checkpoint": tree, "model": {"selection": whole.selection}}
        resumed = fit(
            data,
            plan,
            lambda each, later=later: each.checkpoint and later.append(each),
            checkpoint_from_tree(stored),
        )
        assert len(later) <= len(seen) - stop + 1  # The final run is shown once on the way back.
        assert (resumed.n_iter, resumed.warnings) == (whole.n_iter, whole.warnings)
        for field in ("selection", "draws"):
            np.testing.assert_equal(getattr(resumed, field), getattr(whole, field))
        for key, values in whole.model.parameters.items():
            assert_array_equal(resumed.model.parameters[key], values)
