"""Standard errors of published analyses, against poLCA's and a direct linearisation."""

import json

import numpy as np
import pandas as pd
import pytest

from mixpipe import Mixture

pytestmark = pytest.mark.slow


@pytest.fixture
def study(shared_data):
    references = json.loads((shared_data.parent / "reference" / "studies.json").read_text())
    return lambda name, entry: (pd.read_csv(shared_data / "studies" / name), references[entry])


@pytest.mark.parametrize("seed", range(3))
def test_latent_classes(study, seed):
    frame, entry = study("gss82.csv", "standard_errors_and_AvePP")
    peer, model = entry["values"], Mixture(3, family="categorical", random_state=seed).fit(frame)
    order = np.argsort(peer["P"])[np.argsort(np.argsort(model.weights_))]
    expected = np.array(peer["P_se"])[order], np.hstack([*peer["probs_se"].values()])[order]
    expected = np.concatenate([each.ravel() for each in expected])
    table, inside = pd.DataFrame(model.estimates_), expected > 1e-10
    assert (table.note == np.where(inside, "", "on the boundary")).all()
    np.testing.assert_allclose(table.se[inside], expected[inside], rtol=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_a_covariates_logits(study, seed):
    frame, entry = study("cheating.csv", "covariates_one_step")
    model = Mixture(2, family="categorical", covariates=["GPA"], random_state=seed)
    table = pd.DataFrame(model.fit(frame.dropna()).estimates_).query("parameter == 'logit'")
    peer = entry["cheating_GPA"]
    np.testing.assert_allclose(table.estimate.abs(), np.abs(peer["coef"]).ravel(), atol=0.01)
    np.testing.assert_allclose(table.se, np.ravel(peer["se"]), rtol=0.1)


def test_a_weighted_share(study):
    frame, peer = study("CES11.csv", "sampling_weights")
    model = Mixture(1, family="categorical").fit(frame[["abortion"]], sample_weight=frame.weight)
    line = pd.DataFrame(model.estimates_).query("level == 'Yes'").iloc[0]
    assert line.estimate == pytest.approx(peer["p_abortion_yes"], rel=1e-8)
    correction = np.sqrt(len(frame) / (len(frame) - 1))  # The reference divides by n, not n - 1.
    assert line.se == pytest.approx(peer["linearised_se"] * correction, rel=1e-5)
