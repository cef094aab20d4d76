import re

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.slow

# Means and standard deviations from JAGS 4.3.1: three chains of 10,000, after 2,000 of burn-in.
JAGS = {
    "covariances[0,0,0]": (0.28676, 0.02934),
    "covariances[0,0,1]": (-0.11103, 0.02648),
    "covariances[0,1,0]": (-0.11103, 0.02648),
    "covariances[0,1,1]": (0.49569, 0.0663),
    "covariances[1,0,0]": (0.52565, 0.08105),
    "covariances[1,0,1]": (-0.02243, 0.02833),
    "covariances[1,1,0]": (-0.02243, 0.02833),
    "covariances[1,1,1]": (0.27246, 0.03071),
    "means[0,0]": (1.90507, 0.04515),
    "means[0,1]": (2.95813, 0.07207),
    "means[1,0]": (3.90677, 0.09016),
    "means[1,1]": (4.90496, 0.05123),
    "precisions[0,0,0]": (3.88879, 0.4272),
    "precisions[0,0,1]": (0.88789, 0.25635),
    "precisions[0,1,0]": (0.88789, 0.25635),
    "precisions[0,1,1]": (2.26805, 0.33009),
    "precisions[1,0,0]": (1.96536, 0.30028),
    "precisions[1,0,1]": (0.16832, 0.2065),
    "precisions[1,1,0]": (0.16832, 0.2065),
    "precisions[1,1,1]": (3.75257, 0.43248),
    "weights[0]": (0.56094, 0.0334),
    "weights[1]": (0.43906, 0.0334),
}
SHORT = "dataset=two_gaussians", "n_components=2", "viz=none"


def posterior(outcome):
    return pd.read_csv(outcome.folder / "posterior.csv", index_col="parameter")


@pytest.mark.parametrize("thin", [40, 1])
def test_two_gaussians_gibbs_matches_jags(cli, thin):
    outcome = cli("experiment=two_gaussians_gibbs", f"algorithm.thin={thin}", "viz=none")
    table, (means, deviations) = posterior(outcome).loc[list(JAGS)], np.transpose([*JAGS.values()])
    assert (abs(table["mean"] - means) <= deviations / 4).all()
    assert (table["r_hat"] <= 1.01).all()
    if thin == 1:
        np.testing.assert_allclose(table["sd"], deviations, rtol=0.15)
    assert re.search(r"^chains +mixed", outcome.out, re.M)
    assert f"3 chains of {10_000 // thin:,} kept draws" in outcome.out
    assert re.search(rf"worst R-hat +{table['r_hat'].max():.3f}", outcome.out)
    assert "converged" not in outcome.out


def test_ring_gibbs_mixes_on_the_reference_rows(cli, shared_data):
    data = "dataset=table", f"dataset.path={shared_data / 'ring.tsv'}"
    table = posterior(cli("experiment=ring_gibbs", *data, "algorithm.draws=80000", "viz=none"))
    table = table.filter(regex="^(weights|means)", axis=0)
    assert len(table) == 21
    assert (table["r_hat"] <= 1.01).all()
    assert (table["ess_bulk"] >= 400).all()


def test_chains_that_have_not_mixed_say_so(cli):
    outcome = cli(*SHORT, "algorithm=gibbs", "algorithm.draws=20")
    assert re.search(r"^chains +not mixed", outcome.out, re.M)
    assert "have not mixed" in outcome.err
    assert not re.search("converged|max_iter", outcome.out)


def test_a_sweep_says_which_chains_have_not_mixed(cli):
    out = cli("-m", *SHORT, "algorithm=gibbs", "algorithm.draws=20,30").out
    assert out.count("not mixed") == 2


@pytest.mark.parametrize(
    ("word", "source"), [("bootstrap=20", "20 bootstrap refits"), ("algorithm=vbem", "the variat")]
)
def test_the_result_says_where_the_intervals_are(cli, word, source):
    outcome = cli(*SHORT, word)
    assert f"in posterior.csv, from {source}" in outcome.out
    assert "R-hat" not in outcome.out
    assert posterior(outcome)["r_hat"].isna().all()
