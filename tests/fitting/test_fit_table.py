import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import chi2_contingency, entropy
from support import blobs, coins

from mixpipe import Mixture
from mixpipe.families import Gaussian

FIGURES = ["log_likelihood", "bic", "aic", "sabic", "caic", "icl", "smallest"]


@pytest.fixture
def studies(shared_data):
    """Peers' values, and what fits one of their tables."""

    def table(name, seed, columns=slice(None), **settings):
        rows = pd.read_csv(shared_data / "studies" / f"{name}.csv").loc[:, columns]
        rows = rows.dropna() if name == "pisa100" else rows
        found = Mixture(random_state=seed, **settings).fit(rows).selection_
        return pd.DataFrame(found).set_index("n_components")

    path = shared_data.parent / "reference" / "studies.json"
    if not path.exists():
        pytest.skip("The peers' values are not beside the data.")
    return json.loads(path.read_text()), table


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_latent_classes_match_polca(studies, seed):
    reference, table = studies
    ours, theirs = table("gss82", seed), pd.DataFrame(reference["fit_table"]["values"])
    theirs = theirs.rename(columns={"ll": "log_likelihood", "G2": "g2", "npar": "n_parameters"})
    theirs["smallest"] = theirs["shares"].map(np.min)
    for name in ("log_likelihood", "n_parameters", "aic", "bic", "sabic", "caic", "g2", "df"):
        assert_allclose(ours[name], theirs[name], rtol=0, atol=0.01)
    assert_allclose(ours[["entropy", "smallest"]], theirs[["entropy", "smallest"]], atol=1e-3)
    likert = table("bfi", seed, slice("N1", "N5"), family="categorical")
    for line in reference["likert_as_categories"]["values"]:
        assert likert.log_likelihood[line["K"]] == pytest.approx(line["ll"], abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "seed"), [("pisa100", 0), ("pisa100", 1), ("pisa_cc", 0)])
def test_latent_profiles_are_as_good_as_mclusts(studies, name, seed):
    reference, table = studies
    ours = table(name, seed, family=Gaussian("EEI"))
    for line in reference["lpa_selection_rows"][name]:
        assert ours.log_likelihood[line["K"]] > line["ll"] - 0.01
    assert (np.diff(ours.log_likelihood.dropna()) > 0).all()


def test_rough_fits_have_no_figures_and_the_winner_has_its_own():
    rows, _ = blobs(300, 2, spacing=3.0)
    model = Mixture(family=Gaussian("spherical")).fit(rows)
    table = pd.DataFrame(model.selection_)
    final, rough = table[table.converged], table[~table.converged]
    assert set(final.n_components) >= set(range(1, model.n_components_ + 3))
    assert final[FIGURES].notna().all(axis=None) and final.rough_score.isna().all()
    assert len(rough) and rough[FIGURES].isna().all(axis=None) and rough.rough_score.notna().all()
    assert table[["g2", "df", "lrt_p"]].isna().all(axis=None)
    chosen, size = table[table.chosen].squeeze(), model.n_components_
    doubt = entropy(model.predict_proba(rows), axis=1).mean()
    assert chosen.entropy == pytest.approx(1 - doubt / np.log(size), abs=1e-4)
    assert chosen.smallest == pytest.approx(model.weights_.min(), abs=1e-4)
    assert 2 <= chosen.n_best <= chosen.n_starts


def test_g2_of_one_class_is_the_test_of_independence():
    rows = coins(500, 3)[0].astype(int)
    counts = np.zeros((2, 2, 2))
    np.add.at(counts, tuple(rows.T), 1)
    expected = chi2_contingency(counts, lambda_="log-likelihood")
    table = Mixture(family="bernoulli").fit(rows).selection_
    assert_allclose([table["g2"][0], table["df"][0]], [expected.statistic, expected.dof])
