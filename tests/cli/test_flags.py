import argparse
from pathlib import Path

import pytest


def completions(cli, monkeypatch, line, shell="bash"):
    monkeypatch.setenv("COMP_LINE", f"mixpipe {line}")
    outcome = cli("-sc", f"query={shell}")
    assert (outcome.status, outcome.err) == (0, "")
    return outcome.out.split()


@pytest.mark.parametrize(
    "line", ["predict ", "resume out", "plot run ", "sample run -n 5 -o ", "--config-dir "]
)
def test_completion_leaves_file_names_to_the_shell(cli, monkeypatch, line):
    Path("outputs").mkdir()
    assert completions(cli, monkeypatch, line) == []
    assert completions(cli, monkeypatch, line, "fish") == ["outputs"]


def test_keys_are_completed_after_overwrite(cli, monkeypatch):
    assert completions(cli, monkeypatch, "--overwrite dataset=ri") == ["dataset=ring"]


def test_completion_says_what_it_takes(cli):
    assert "install=SHELL" in cli("-sc").refusal


def test_hydras_flags_pass_the_check_that_python_3_14_makes(cli, monkeypatch):
    if not hasattr(argparse.ArgumentParser, "_check_help"):
        add = argparse._ActionsContainer.add_argument

        def add_and_check(self, *names, **options):
            action = add(self, *names, **options)
            self._check_help(action)
            return action

        def check(self, action):
            assert isinstance(action.help, str | None), "badly formed help string"

        monkeypatch.setattr(argparse._ActionsContainer, "_check_help", check, raising=False)
        monkeypatch.setattr(argparse._ActionsContainer, "add_argument", add_and_check)
    assert "n_components" in cli("--cfg", "job").out
    assert completions(cli, monkeypatch, "dataset=ri") == ["dataset=ring"]
