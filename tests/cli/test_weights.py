import numpy as np
import pandas as pd
import pytest

from mixpipe import Mixture
from mixpipe.store.folder import RunFolder
from mixpipe.store.hdf5 import read_tree, write_tree

WORDS = "dataset=table", "dataset.path=rows.csv", "dataset.weight=w", "n_components=2", "viz=none"


@pytest.fixture
def table(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(np.arange(2000) % 2 * 3), "w": rng.gamma(1, 900, 2000)})
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame[["x"]], frame["w"]


@pytest.mark.parametrize("words", [(), ("dataset.max_memory=10kB", "dataset.scratch=scratch")])
def test_a_run_names_its_kind_of_weight(cli, table, words):
    (rows, weights), outcome = table, cli(*WORDS, *words)
    assert ("streamed, " in outcome.out) == bool(words)
    summary, model = outcome.summary, Mixture(2).fit(rows, sample_weight=weights)
    assert summary["weight_kind"] == Mixture.load(outcome.folder).weight_kind_ == "sampling"
    assert summary["n_effective_rows"] == pytest.approx(weights.sum() ** 2 / (weights @ weights))
    assert summary["log_likelihood"] == pytest.approx(model.log_likelihood_)
    assert summary["bic"] == pytest.approx(model.bic(rows, weights))
    assert "sampling weights" in outcome.out
    assert "sampling weights" in (outcome.folder / "report.html").read_text(encoding="utf-8")


def test_a_run_from_before_weight_kind_resumes_with_counts(cli, table):
    begun = cli(*WORDS, "weight_kind=counts")
    expected, folder, trace = begun.summary, RunFolder(begun.folder), begun.folder / "trace.h5"
    folder.write_config({k: v for k, v in folder.config().items() if k != "weight_kind"})
    write_tree(trace, read_tree(trace) | {"weight_kind": None, "status": "interrupted"})
    (folder.path / "summary.json").unlink()
    summary = cli("resume", folder.path).summary
    assert (summary["weight_kind"], summary["bic"]) == ("counts", expected["bic"])
