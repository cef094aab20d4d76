"""Files that an earlier release wrote, which every later one must open. Never write them again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from mixpipe import MixpipeError, Mixture
from mixpipe.cli import main
from mixpipe.core.frames import encode_frame
from mixpipe.store.folder import RunFolder
from mixpipe.store.trace import Trace

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
LOG_DENSITIES = json.loads((FOLDER / "log_densities.json").read_text())
FINISHED = "em", "vbem", "gibbs"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "copy"))


def load(name):
    model = Mixture.load(name)
    return model, pd.read_csv("rows.csv")[model.feature_names_in_]


@pytest.mark.parametrize("name", [*FINISHED, "saved.h5"])
def test_a_model_scores_rows_as_it_did(name):
    model, rows = load(name)
    assert_allclose(model.score_samples(rows[:5]), LOG_DENSITIES[name], rtol=1e-9)
    assert model.sample(3)[0].shape == (3, rows.shape[1])


@pytest.mark.parametrize("name", ["stopped_em", "stopped_gibbs"])
def test_a_stopped_run_opens_as_a_trace_but_not_as_a_model(name):
    with pytest.raises(MixpipeError, match=f"has not finished.*mixpipe resume {name}"):
        Mixture.load(name)
    model = Trace.open(name).model
    frame = pd.read_csv("rows.csv")[list(model.family.columns)][:5]
    rows, _ = encode_frame(frame, model.family.columns, model.family.levels)
    assert_allclose(model.log_density(rows), LOG_DENSITIES[name], rtol=1e-9)


@pytest.mark.parametrize("name", [*FINISHED, "saved.h5"])
def test_a_model_is_saved_again(name):
    model, rows = load(name)
    model.save("saved.h5")
    assert Mixture.load("saved.h5").score(rows) == model.score(rows)


@pytest.mark.parametrize("name", FINISHED)
def test_predict_repeats_the_assignments(name):
    assert main(["predict", name, "rows.csv", "-o", "labelled.csv"]) == 0
    stored = pd.read_csv(f"{name}/assignments.csv")
    assert_allclose(pd.read_csv("labelled.csv")[stored.columns], stored, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("em", "clusters confusion counts profiles selection"),
        ("vbem", "intervals weights"),
        ("gibbs", "chains"),
        ("stopped_em", "objective"),
    ],
)
def test_figures_and_the_report_are_drawn(name, figures):
    assert main(["plot", name, f"viz=[{figures.replace(' ', ',')}]"]) == 0
    assert sorted(path.stem for path in Path(name).glob("figures/*.png")) == figures.split()
    assert "dataset.path=rows.csv" in Path(name, "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("name", ["em", "vbem", "gibbs", "stopped_em", "stopped_gibbs"])
def test_a_run_resumes_from_its_own_past(name):
    before = RunFolder(name).trace().history[1]
    assert main(["resume", name]) == 0
    after = RunFolder(name).trace()
    assert after.status in ("converged", "max_iter")
    assert_array_equal(after.history[1][: len(before)], before)
    assert (len(after.history[1]) > len(before)) == name.startswith("stopped")
    assert_allclose(np.sort(after.model.parameters["weights"]), [1 / 3, 2 / 3], atol=0.03)


@pytest.mark.parametrize("name", ["em", "vbem", "saved.h5"])
def test_a_model_takes_more_rows(name):
    model, rows = load(name)
    score, n_iter = model.score(rows), model.n_iter_
    model.partial_fit(rows)
    assert model.n_iter_ == n_iter + 1
    assert model.score(rows) == pytest.approx(score, abs=0.02)
