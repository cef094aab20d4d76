"""Where there is no terminal for a live display, a run prints lines."""

import re
from itertools import count

import pytest

from mixpipe.fitting import progress


@pytest.fixture(autouse=True)
def a_second_an_iteration(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", count().__next__)


def test_a_run_prints_lines_from_its_search_onwards(cli):
    outcome = cli("viz=none")
    seconds = [int(re.match(r"\[(\d+) s] .+: iteration ", line)[1]) for line in outcome.progress]
    assert seconds[0] == 2
    assert 5 < len(seconds) < seconds[-1] / 3
    assert "iteration " not in outcome.out


def test_a_sweeps_lines_name_their_job(cli):
    outcome = cli("-m", "n_components=2,3", "viz=none")
    assert {re.search(r"] job (\d), ", line)[1] for line in outcome.progress} == {"0", "1"}
