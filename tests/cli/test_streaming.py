"""A streamed run is the run that memory would have given."""

import signal

import numpy as np
import pandas as pd
import pytest

from mixpipe.datasets.table import memory
from mixpipe.store import recorder
from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow

STREAM = ("dataset.max_memory=10kB", "dataset.scratch=scratch")


@pytest.fixture
def words(tmp_path, monkeypatch):
    """A file sorted by cluster, and how to fit it."""
    monkeypatch.setattr(memory, "BATCH_BYTES", (10**6, 10**6))
    rng, group = np.random.default_rng(0), np.repeat([0, 1, 2], 3000)
    frame = pd.DataFrame(rng.normal(2 * group, 1, (2, len(group))).T, columns=["x", "y"])
    frame = frame.assign(group=group, w=rng.integers(3, size=len(group)))
    frame["size"] = np.take([*"dcba"], group + rng.integers(2, size=len(group)))
    frame.to_csv(tmp_path / "rows.csv")
    options = ("path=rows.csv", "label=group", "weight=w")
    return ("dataset=table", *(f"dataset.{each}" for each in options), "n_components=3", "viz=none")


def results(folder):
    summary = RunFolder(folder).summary() | {"seconds": None}
    return summary, (folder / "assignments.csv").read_bytes()


def test_a_streamed_run_equals_the_run_in_memory(cli, words):
    whole, streamed = cli(*words, "hydra.run.dir=a"), cli(*words, *STREAM, "hydra.run.dir=b")
    assert "streamed, " in streamed.out
    assert "streamed, " not in whole.out
    assert results(streamed.folder) == results(whole.folder)


def test_a_streamed_run_resumes(cli, words, tmp_path, monkeypatch):
    words += ("algorithm.tol=0", "algorithm.max_iter=40", "n_components=6", "search=false")
    unbroken, fit = cli(*words, *STREAM, "hydra.run.dir=a"), RunFolder.fit

    def stop(progress):
        if progress.iteration >= 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(recorder, "_MIN_SECONDS", 0)
        patch.setattr(recorder, "_WORK_PER_WRITE", 0)
        patch.setattr(RunFolder, "fit", lambda self, data, plan, *_: fit(self, data, plan, stop))
        assert cli(*words, *STREAM, "hydra.run.dir=b").status != 0
    assert results(cli("resume", "b").folder) == results(unbroken.folder)


def test_a_full_scratch_disk_is_named(spawn, words):
    resource = pytest.importorskip("resource", reason="needs POSIX limits")

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))

    assert "dataset.scratch" in spawn(*words, *STREAM, preexec_fn=limit).finish().refusal
