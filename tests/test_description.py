"""A model says what it took each column for, and shows its moments as `GaussianMixture` would."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mixpipe import MixpipeError, Mixture
from mixpipe.cli import main
from mixpipe.families import Auto, Gaussian, LogNormal
from mixpipe.inference.description import Group, brief, describe_choice

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
RNG, SIDE = np.random.default_rng(0), np.arange(300) % 2
TABLE = pd.DataFrame(
    {
        "<b>length": RNG.normal(20 + 8 * SIDE).round(1),
        "spent": RNG.lognormal(6 + SIDE).round(2) * (RNG.random(300) < 0.7),
        "rating": 1 + RNG.binomial(4, 0.3 + 0.4 * SIDE),
        "member": 1 * (RNG.random(300) < 0.2 + 0.6 * SIDE),
        "wave": 7,
    }
)
PHRASES = (
    "length: a measurement, rounded to 0.1",
    "spent: a skewed amount, on a log scale, with its own share of zeros",
    "rating: 5 levels, coded 1 to 5",
    "member: yes or no",
    "wave: a constant",
    "of the way toward a shared one",
    "covariance by net evidence, ",
)
WIDE = RNG.normal(size=(300, 130)) + 3 * SIDE[:, None]  # Without a search, only `diag` is tried.


def fitted(rows, **settings):
    return Mixture(2, init=SIDE, **settings).fit(rows)


@pytest.fixture(scope="module")
def model():
    return fitted(TABLE)


def test_the_description_outlives_saving(model, tmp_path):
    assert all(phrase in model.description_ for phrase in (*PHRASES, "Auto(shrinkage=0)"))
    model.save(tmp_path / "model.h5")
    assert Mixture.load(tmp_path / "model.h5").description_ == model.description_
    page = model._repr_html_()
    assert "coded 1 to 5" in page and "<b>length" not in page


def test_a_run_says_it_everywhere(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "300")
    TABLE.to_csv("rows.csv", index=False)
    words = "dataset=table dataset.path=rows.csv n_components=2 viz=none bootstrap=3"
    assert main([*words.split(), "hydra.run.dir=run"]) == 0
    summary = json.loads((tmp_path / "run/summary.json").read_text())
    page, shown = (tmp_path / "run/report.html").read_text(), capsys.readouterr().out
    for phrase in (*PHRASES, "family.shrinkage=0"):
        assert phrase in shown and phrase in summary["description"]
        assert phrase.split(": ")[-1] in page
    assert "penalised log-likelihood" in shown and "penalised log-likelihood" in page
    assert "spent: mean" in page and "latent" not in page and "<b>length" not in page
    model = Mixture.load("run")
    assert summary["moment_columns"] == list(TABLE)
    assert_allclose(summary["means"], model.means_)
    assert_allclose(summary["covariances"], model.covariances_)
    intervals = pd.read_csv("run/posterior.csv", index_col="parameter")["mean"]
    assert_allclose(intervals["transformed_means[0,1]"], model.means_[0, 1], rtol=0.3)


def test_a_named_family_is_described_without_advice():
    text = fitted(WIDE[:, :8], family=Gaussian("factor", n_factors=2)).description_
    assert "x5 and 2 more: a measurement" in text
    assert text.endswith("Each component has 2 factors.\nShrinkage: none.")
    text = fitted(TABLE[["spent"]], family=LogNormal(zero_inflated=True)).description_
    assert "its own share of zeros (lognormal)" in text


def test_a_given_shrinkage_is_reported_as_given():
    text = fitted(WIDE[:, :3], family=Gaussian(shrinkage=0.8)).description_
    assert "drawn 80% of the way toward a shared one" in text


def test_many_groups_lose_their_details():
    groups = [Group("f", f"a measurement, rounded to {step}", [f"x{step}"]) for step in range(9)]
    lone = Group("f", "a skewed amount, on a log scale", ["y"])
    assert [each.taken_for for each in brief([*groups, lone])] == ["a measurement", lone.taken_for]


def test_structures_are_not_counted_as_sizes():
    table = {"n_components": [3] * 3, "covariance": [*"abc"], "criterion": ["evidence"]}
    table = {name: np.array(each) for name, each in (table | {"collapsed": [False]}).items()}
    assert describe_choice(table) == "covariance by evidence, among 3 structures"


def test_moments_are_in_the_users_units_and_positive_definite(model):
    order = np.argsort(model.means_[:, 0])
    assert_allclose(model.means_[order], TABLE.groupby(SIDE).mean(), rtol=0.15)
    assert np.linalg.eigvalsh(model.covariances_).min() > 0
    assert_allclose(model.gaussian_means_, model.means_[:, :2])
    assert_allclose(model.gaussian_covariances_, model.covariances_[:, :2, :2])
    with pytest.raises(AttributeError, match=r"no probabilities_.*family\.shrinkage=0"):
        _ = model.probabilities_


def test_covariances_are_diagonals_only_on_request():
    model = fitted(WIDE, search=False)
    assert (model.family_.covariance, model.covariances_.shape) == ("diag", (2, 130, 130))
    given = {name: getattr(model, f"{name}_") for name in ("weights", "means", "covariances")}
    for family in (model.family_, "auto"):
        made = Mixture.from_parameters(family, **given)
        assert made.score(WIDE) == pytest.approx(model.score(WIDE))
    model.covariances_ = wanted = model.covariances_ + 0.1
    assert_allclose(model.covariances_, wanted)
    assert fitted(TABLE.iloc[:, :2], family=Auto("diag")).covariances_.shape == (2, 2)


def test_a_mean_can_be_set_on_its_own_scale_only(model):
    edited = pickle.loads(pickle.dumps(model))
    edited.means_ = wanted = model.means_ + np.eye(5)[0]
    assert_allclose(edited.means_, wanted)
    for column in (1, 2):
        with pytest.raises(MixpipeError, match=r"family\.shrinkage=0"):
            edited.means_ = wanted + np.eye(5)[column]
    assert_allclose(edited.means_, wanted)


def test_drawn_and_imputed_cells_look_like_the_tables():
    table = TABLE.assign(town=np.where(SIDE, "Bern", "Cork"))
    model = fitted(table)
    drawn = model.sample(500)[0]
    assert list(drawn) == list(table) and set(drawn["rating"]) == {1, 2, 3, 4, 5}
    assert drawn["spent"].min() == 0 and drawn["spent"].equals(drawn["spent"].round(2))
    filled = model.impute(table[:6].mask(np.eye(6, dtype=bool)))
    assert filled["spent"][1] > 0 and filled["rating"][2] in range(1, 6)
    assert (filled["wave"][4], filled["town"][5]) == (7, "Bern")
