import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris
from support import assert_never_falls, blobs, matrices, textbook

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Gaussian
from mixpipe.families.normal.structures import CODES

# mclust 6.0.0's me() on iris, started from the species; VVE refined by BFGS.
MCLUST = {
    "EII": (-401.802176, 15),
    "VII": (-384.314095, 17),
    "EEI": (-361.425522, 18),
    "VEI": (-339.468727, 20),
    "EVI": (-340.085581, 24),
    "VVI": (-306.860461, 26),
    "EEE": (-256.354043, 24),
    "VEE": (-237.560163, 26),
    "EVE": (-234.140235, 30),
    "VVE": (-214.053208, 32),
    "EEV": (-214.850379, 36),
    "VEV": (-186.073283, 38),
    "EVV": (-205.535881, 42),
    "VVV": (-180.185477, 44),
}


@pytest.mark.parametrize("accelerate", [False, True])
@pytest.mark.parametrize("code", MCLUST)
def test_iris_reaches_mclust(code, accelerate):
    rows, species = load_iris(return_X_y=True)
    algorithm = EM(accelerate=accelerate)
    model = Mixture(family=Gaussian(code), algorithm=algorithm, init=species, search=False).fit(
        rows
    )
    assert model.log_likelihood_ == pytest.approx(MCLUST[code][0], abs=1e-3)
    assert model.n_parameters_ == MCLUST[code][1]


@pytest.mark.slow
@pytest.mark.parametrize("code", CODES)
@given(st.integers(0, 999), st.integers(1, 4), st.booleans())
def test_fits_rise_and_have_their_structure(code, seed, size, accelerate):
    model = textbook(3, 8, family=Gaussian(code), random_state=seed)
    model.set_params(algorithm__accelerate=accelerate).fit(blobs(size=size, seed=seed)[0])
    assert_never_falls(model.history_)
    covariances = matrices(model.covariances_)
    variances = np.linalg.eigvalsh(covariances)
    volumes = variances.prod(axis=1, keepdims=True) ** (1 / size)
    if code[0] == "E":
        assert_allclose(volumes, volumes[0, 0])
    if code[1] != "V":
        shapes = variances / volumes
        assert_allclose(shapes - (1 if code[1] == "I" else shapes[0]), 0, atol=1e-8)
    if code[2] != "V":  # Matrices share their axes just when they commute.
        assert_allclose(covariances @ covariances[0], covariances[0] @ covariances, atol=1e-8)


def test_vbem_names_the_structures_that_it_takes():
    with pytest.raises(MixpipeError, match=r"VEV has no conjugate.*EII, VII, EEI, VVI, EEE, VVV"):
        Mixture(2, family=Gaussian("VEV"), algorithm="vbem").fit(blobs()[0])


def test_fixed_covariances_must_have_the_structure():
    with pytest.raises(MixpipeError, match="lacks the structure"):
        Mixture(2, family=Gaussian("spherical", fixed={"covariances": [1, 2, 3]})).fit(blobs()[0])
