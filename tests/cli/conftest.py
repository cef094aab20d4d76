import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from mixpipe.cli import main


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    def __post_init__(self):
        """Progress lines are kept apart, since how many there are depends on the machine."""
        line = re.compile(r"^\[\d+ s] .*\n", re.MULTILINE)
        self.progress, self.err = line.findall(self.err), line.sub("", self.err)

    @property
    def folder(self):
        assert "Results are in " in self.out, self.err
        return Path(self.out.split("Results are in ")[-1].strip())

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text(encoding="utf-8"))

    @property
    def refusal(self):
        """The one line that a failed command may print."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        return line


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*words):
        capsys.readouterr()
        status = main(list(map(str, words)))
        return Outcome(status, *capsys.readouterr())

    return run


class Command(subprocess.Popen):
    def finish(self):
        out, err = self.communicate(timeout=300)
        return Outcome(self.returncode, out, err)


@pytest.fixture
def spawn(tmp_path):
    """Starts `python -m mixpipe`, for what needs a process of its own."""
    started = []

    def start(*words, environment=None, **options):
        command = Command(
            [sys.executable, "-m", "mixpipe", *map(str, words)],
            cwd=tmp_path,
            env=os.environ | (environment or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            **options,
        )
        started.append(command)
        return command

    yield start
    for command in started:
        command.kill()
        command.wait()
