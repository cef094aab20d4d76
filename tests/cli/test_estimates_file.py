from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mixpipe import Mixture
from mixpipe.fitting import estimates

RUN = "dataset=table", "dataset.path=rows.csv", "n_components=1", "viz=none", "hydra.run.dir=run"


@pytest.fixture
def frame(cli):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"=size": rng.normal(size=60), "says": rng.choice(["@no", "yes"], 60)})
    frame.to_csv("rows.csv", index=False)
    return frame


def test_a_small_run_writes_them_and_text_stays_text(cli, frame):
    assert "estimates.csv" in cli(*RUN).out
    table = pd.read_csv("run/estimates.csv")
    for name in ("classification", "residuals"):
        written, own = pd.read_csv(f"run/{name}.csv"), getattr(Mixture.load("run"), f"{name}_")
        assert (list(written), len(written)) == ([*own], len(pd.DataFrame(own)))
    assert {"'=size", "says"} == set(table.column.dropna())
    assert "'@no" in set(table.level)
    stored = Mixture.load("run").estimates_
    np.testing.assert_allclose(table.se, stored["se"])
    assert "=size" in stored["column"]


def test_a_large_run_writes_them_on_request(cli, frame, monkeypatch):
    monkeypatch.setattr(estimates, "_CHEAP", 0)
    assert "mixpipe estimates" in cli(*RUN).out
    assert not Path("run/estimates.csv").exists()
    Path("rows.csv").rename("moved.csv")
    frame[:50].to_csv("rows.csv", index=False)
    assert "has changed" in cli("estimates", "run").refusal
    assert cli("estimates", "run", "dataset.path=moved.csv").status == 0
    np.testing.assert_allclose(
        pd.read_csv("run/estimates.csv").se, Mixture.load("run").estimates_["se"]
    )
