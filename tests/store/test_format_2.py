"""Stored runs with known labels, covariates and noise, one that stopped during its search, and a
model of skewed and coded columns."""

import json
import shutil
from pathlib import Path

import h5py
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from mixpipe import Mixture
from mixpipe.cli import main
from mixpipe.store.folder import RunFolder

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-2"
LOG_DENSITIES = json.loads((FOLDER / "log_densities.json").read_text())


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))


def version_of(path):
    with h5py.File(path) as file:
        return file.attrs["format_version"]


@pytest.mark.parametrize("name", LOG_DENSITIES)
def test_a_model_scores_rows_as_it_did(name):
    model = Mixture.load(name)
    rows = pd.read_csv("rows.csv")[model.feature_names_in_]
    assert_allclose(model.score_samples(rows[:5]), LOG_DENSITIES[name], rtol=1e-9)
    model.save("again.h5")
    assert version_of("again.h5") == 2


@pytest.mark.parametrize("name", ["em", "vbem", "gibbs"])
def test_predict_repeats_the_assignments(name):
    assert main(["predict", name, "rows.csv", "-o", "labelled.csv"]) == 0
    stored = pd.read_csv(f"{name}/assignments.csv").drop(columns="row")
    assert_allclose(pd.read_csv("labelled.csv")[stored.columns], stored, atol=1e-6)


@pytest.mark.parametrize("name", ["stopped_em", "stopped_search"])
def test_a_stopped_run_is_drawn_and_resumes(name):
    assert version_of(f"{name}/trace.h5") == 2
    assert main(["plot", name, "viz=objective"]) == main(["resume", name]) == 0
    summary = RunFolder(name).summary()
    assert (summary["status"], summary["n_components"]) == ("converged", 2)
    assert summary["shrinkage"]


def test_the_stored_default_model_has_every_kind_of_column():
    text = Mixture.load("transformed.h5").description_
    for words in ("log scale", "share of zeros", "-99 as a code", "coded 1 to 5", "yes or no"):
        assert words in text
