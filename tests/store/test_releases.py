"""What was begun when `family=auto` was the textbook model stays that model."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from support import blobs

from mixpipe import Data, Mixture
from mixpipe.cli import main
from mixpipe.families import Auto, Gaussian, Mixed
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_attributes, read_tree

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
FIRST = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture(autouse=True)
def copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIRST, tmp_path / "copy"))


@pytest.mark.parametrize("has_checkpoint", [True, False])
def test_an_old_run_resumes_and_refits_as_the_textbook_model(has_checkpoint):
    if not has_checkpoint:
        Path("stopped_em/trace.h5").unlink()
    assert main(["resume", "stopped_em"]) == 0
    summary = RunFolder("stopped_em").summary()
    assert (summary["shrinkage"], summary["objective_name"]) == (None, "log-likelihood")
    assert Mixture.load("stopped_em").family == Auto(shrinkage=0)


def test_an_old_model_refits_as_it_did():
    model, rows = Mixture.load("vbem").set_params(algorithm="em"), pd.read_csv("rows.csv")
    assert model.family == Auto(shrinkage=0)
    assert hasattr(model.set_params(n_components=1).fit(rows[["member"]]), "probabilities_")


def test_an_old_sweeps_remaining_jobs_are_textbook_fits():
    words = "dataset=table dataset.path=rows.csv dataset.columns=[x] viz=none n_components=1"
    assert main(["-m", *words.split(), "seed=0", "hydra.sweep.dir=old"]) == 0
    record = msgspec.yaml.decode((file := Path("old/multirun.yaml")).read_bytes())
    del record["family"]["shrinkage"]
    file.write_bytes(msgspec.yaml.encode(record))
    shutil.rmtree("old/0")
    assert main(["resume", "old"]) == 0
    assert RunFolder("old/0").summary()["objective_name"] == "log-likelihood"


def test_a_users_own_config_is_not_taken_for_an_old_one():
    RunFolder("new").create({"family": {"plugin": "auto"}})
    assert RunFolder("new").config()["family"]["shrinkage"] == "auto"


def test_a_default_run_resumes_exactly():
    data, plan = Data(np.exp(blobs()[0] / 3)), Plan(n_components=2, search=False)
    whole, broken = RunFolder("whole"), RunFolder("broken")
    whole.create({}), broken.create({})

    def interrupt(progress):
        if progress.iteration == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        broken.fit(data, plan, interrupt)
    assert broken.fit(data, plan) | {"seconds": 0} == whole.fit(data, plan) | {"seconds": 0}


@pytest.mark.parametrize(
    ("family", "version"),
    [(Gaussian(), 1), (Mixed(), 1), ("auto", 2), (Gaussian(shrinkage=0.5), 2), ("gamma", 2)],
)
def test_a_file_has_version_1_only_if_the_first_release_can_read_it(family, version):
    Mixture(1, family=family).fit(np.exp(blobs()[0] / 3)).save("new.h5")
    assert read_attributes(Path("new.h5"))["format_version"] == version
    tree = read_tree(Path("new.h5"))
    assert ("shrinkage" in tree["plan"] + tree["model"]["family"]) <= (version == 2)
    assert "criterion" not in json.loads(tree["plan"])


@pytest.mark.parametrize(("n_rows", "heavy"), [(400, 1), (400, 30.5), (20_000, 1)])
def test_the_default_model_notes_no_cell_but_each_columns_middle_one(n_rows, heavy):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.lognormal(3, 1, n_rows), rng.normal(size=n_rows), -rng.gamma(2, 9, n_rows)]
    rows[5, 1], weights = 790.3, np.r_[heavy, np.ones(n_rows - 1)]
    family = Mixture(1, family=Auto("diag")).fit(rows, sample_weight=weights).family_
    assert len(family.warp.changed) == 2
    for name, values in family.facts.items():
        assert name == "centre" or not np.isin(values, rows).any(), name
