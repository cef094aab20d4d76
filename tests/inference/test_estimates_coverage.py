"""95% intervals cover the truth. Run as a script, this prints how often, for more models."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from mixpipe import Mixture
from mixpipe.families import Gaussian

N_SETS, N_ROWS = int(os.environ.get("MIXPIPE_TEST_COVERAGE", "60")), 1000
MEANS = np.array([[0.0, 0.0], [3.0, 2.0]])
COVARIANCES = np.array([[[1.0, 0.3], [0.3, 1.0]], [[0.6, -0.2], [-0.2, 1.5]]])
UPPER = (slice(None), *np.triu_indices(2))
CHANCES = np.array([[0.2, 0.3, 0.15, 0.25, 0.3], [0.8, 0.7, 0.75, 0.9, 0.7]])
RATES = np.array([[2.0, 5.0], [7.0, 1.5]])


def normals(rng, classes, covariances=COVARIANCES):
    roots = np.linalg.cholesky(covariances)[classes]
    return MEANS[classes] + (roots @ rng.normal(size=(len(classes), 2, 1)))[..., 0]


def gaussian(rng, classes):
    truth = {"means": MEANS, "covariances": COVARIANCES[UPPER]}
    return normals(rng, classes), {"family": "gaussian"}, truth


def tied(rng, classes):
    covariances = COVARIANCES[[0, 0]]
    truth = {"means": MEANS, "covariances": covariances[UPPER]}
    return normals(rng, classes, covariances), {"family": Gaussian("tied")}, truth


def same_shape(rng, classes):
    """Equal shapes along other axes: a constraint that is curved in the coordinates."""
    covariances = np.array([[[1.0, 0.5], [0.5, 1.0]], [[1.5, -0.75], [-0.75, 1.5]]])
    truth = {"means": MEANS, "covariances": covariances[UPPER]}
    return normals(rng, classes, covariances), {"family": Gaussian("VEV")}, truth


def skewed(rng, classes):
    """The default model, which chooses each column's scale from the same rows."""
    variances = COVARIANCES.diagonal(axis1=1, axis2=2) / 4
    return np.exp(normals(rng, classes) / 2), {}, {"means": np.exp(MEANS / 2 + variances / 2)}


def ordinal(rng, classes):
    logits = np.array([0, 0.5, 0.3, -0.2]) + np.arange(4) * np.array([[-0.7], [0.6]])
    chances = np.repeat(softmax(logits, axis=1)[:, None], 4, axis=1)
    rows = (rng.random((len(classes), 4, 1)) > chances.cumsum(axis=2)[classes]).sum(axis=2)
    return rows, {"family": "ordinal"}, {"probabilities": chances}


def shrunk(rng, classes):
    rows, _, truth = gaussian(rng, classes)
    return rows, {"family": Gaussian(shrinkage="auto")}, truth


def binary(rng, classes):
    rows = rng.random((len(classes), 5)) < CHANCES[classes]
    return rows, {"family": "bernoulli"}, {"probabilities": CHANCES}


def default_classes(rng, classes):
    rows, _, truth = binary(rng, classes)
    return rows, {}, truth


def counts(rng, classes):
    return rng.poisson(RATES[classes]), {"family": "poisson"}, {"rates": RATES}


def covariate(rng, classes):
    """Between unit normals a distance d apart, the log odds are linear with the slope d."""
    rows, settings, truth = binary(rng, classes)
    rows = np.column_stack([rows, rng.normal(0.8 * classes)])
    logits = np.array([[np.log(0.4 / 0.6) - 0.8**2 / 2, 0.8]])
    return rows, settings | {"covariates": [5]}, truth | {"logit": logits}


MODELS = gaussian, tied, shrunk, binary, default_classes, counts, covariate
MODELS += same_shape, ordinal, skewed


def hits(simulate, weighted, rng):
    """For each kind of parameter, the share of its intervals that cover. A missing one does not."""
    classes = (rng.random(N_ROWS * (1 + weighted)) < 0.4).astype(int)
    rows, settings, truth = simulate(rng, classes)
    weights = None
    if weighted:  # Who is sampled depends on the answers, so an unweighted fit would be biased.
        chances = 0.2 + 0.6 * expit(2 * (rows[:, 0] - rows[:, 0].mean()) / rows[:, 0].std())
        taken = rng.random(len(rows)) < chances
        rows, weights = rows[taken], 1 / chances[taken]
    model = Mixture(2, search=False, **settings).fit(rows, sample_weight=weights)
    table, order = pd.DataFrame(model.estimates_), np.argsort(-model.weights_)
    found = {}
    for name, values in (truth | {"weights": np.array([0.6, 0.4])}).items():
        lines = table[table.parameter == name]
        values = (values * (-1) ** order[0] if name == "logit" else values[order]).ravel()
        found[name] = ((lines.lower <= values) & (values <= lines.upper)).mean()
    return found


def coverage(simulate, weighted):
    rng = np.random.default_rng([MODELS.index(simulate), weighted])
    return pd.DataFrame([hits(simulate, weighted, rng) for _ in range(N_SETS)]).mean()


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("simulate", [gaussian, shrunk, default_classes, covariate, same_shape])
def test_intervals_cover_the_truth(simulate, weighted):
    # A kind may have a single free number, so its share is as uncertain as a binomial one.
    chance = 3 * np.sqrt(0.95 * 0.05 / N_SETS)
    found = coverage(simulate, weighted)
    assert found.between(0.95 - chance, 0.95 + chance).all(), found


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for each in MODELS:
        for has_weights in (False, True):
            print(each.__name__, has_weights, coverage(each, has_weights).round(3).to_dict())
