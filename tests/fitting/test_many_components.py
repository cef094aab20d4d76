import numpy as np
import pytest

from mixpipe import Mixture
from mixpipe.algorithms import EM
from mixpipe.families import Gaussian


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_more_components_than_the_usual_sample_has_rows():
    rows = np.random.default_rng(0).random((6500, 1))
    model = Mixture(6000, family=Gaussian("tied"), algorithm=EM(max_iter=0), search=False).fit(rows)
    assert model.n_components_ == 6000
    assert model.weights_ @ model.means_ == pytest.approx(rows.mean())
