import os
import subprocess
import sys
from pathlib import Path

import pytest

from mixpipe import MixpipeError, register
from mixpipe.core import registry

DATASET = """
import mixpipe
@mixpipe.register("dataset", {name!r})
class Mine:
    def load(self): ...
"""
LIST = "from mixpipe.core.registry import available; print(*available('dataset'))"


def python(code, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )


def install(folder: Path, package, source):
    (folder / f"{package}.py").write_text(source)
    info = folder / f"{package}-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[mixpipe.plugins]\n{package} = {package}\n")


def test_entry_points_arrive_and_bad_ones_are_named_and_skipped(tmp_path):
    install(tmp_path, "good", DATASET.format(name="mine"))
    install(tmp_path, "broken", "import not_installed")
    install(tmp_path, "clashing", DATASET.format(name="mine"))
    result = python(LIST, PYTHONPATH=tmp_path)
    assert {"mine", "ring"} <= set(result.stdout.split())
    assert "'broken' (broken) was skipped. ModuleNotFoundError" in result.stderr
    assert "'mine' is claimed by both" in result.stderr


def test_a_plugin_that_shares_a_built_ins_name_wins_with_one_notice(tmp_path):
    install(tmp_path, "rings", DATASET.format(name="ring"))
    result = python(f"{LIST}; print(available('dataset')['ring'])", PYTHONPATH=tmp_path)
    assert result.stdout.splitlines()[-1] == "<class 'rings.Mine'>"
    assert result.stderr == "The dataset 'ring' is now rings.Mine, in place of mixpipe's own.\n"


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("mine.py", "def (", "mine.py is broken. SyntaxError"),
        ("mine.py", (ONE := DATASET.format(name="x")) + ONE.replace("Mine", "Other"), "by both"),
        ("json.py", "", "'json' is another module"),
        ("mine.txt", "", "not a Python file"),
    ],
)
def test_a_bad_plugin_file_is_named(tmp_path, name, source, message):
    (tmp_path / name).write_text(source)
    assert message in python(LIST, MIXPIPE_PLUGINS=tmp_path / name).stderr.splitlines()[-1]


def test_an_incomplete_plugin_is_told_what_it_lacks():
    from mixpipe.families import ExponentialFamily

    with pytest.raises(MixpipeError, match="'half' lacks coefficients, from_averages, sample"):
        register("family", "half")(type("Half", (ExponentialFamily,), {}))


def test_options_are_checked_against_the_signature():
    assert registry.create("algorithm", "em", {"tol": 1}).tol == 1.0
    with pytest.raises(MixpipeError, match=r"Did you mean 'algorithm\.max_iter'"):
        registry.create("algorithm", "em", {"maxiter": 1})
    with pytest.raises(MixpipeError, match=r"algorithm\.max_iter='many' is not valid"):
        registry.create("algorithm", "em", {"max_iter": "many"})
