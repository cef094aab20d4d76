"""Numba's cache, on a copy of the package with two small kernels of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mixpipe import kernels

pytestmark = pytest.mark.slow

CALLEE = """
from mixpipe.kernels.jit import inner

@inner
def number():
    return {}
"""
CALLER = """
from mixpipe.kernels.callee import number
from mixpipe.kernels.jit import kernel

@kernel
def answer():
    return number()
"""
ASK = """
from mixpipe.kernels.caller import answer
print(answer(), "loaded" if answer.stats.cache_hits else "compiled")
"""
# There is room for the index, which Numba writes first, but not for the code.
NEARLY_FULL = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))"


@pytest.fixture
def folder(tmp_path):
    copy = tmp_path / "mixpipe" / "kernels"
    shutil.copytree(Path(kernels.__file__).parent, copy, ignore=shutil.ignore_patterns("__pyc*"))
    (copy.parent / "__init__.py").touch()
    (copy / "caller.py").write_text(CALLER)
    (copy / "callee.py").write_text(CALLEE.format(1))
    return copy


def ask(folder, first="", **variables):
    done = subprocess.run(
        [sys.executable, "-B", "-c", first + ASK],
        cwd=folder.parents[1],
        env=os.environ | {"NUMBA_CACHE_DIR": ""} | variables,
        capture_output=True,
        text=True,
    )
    assert done.stderr == ""
    return done.stdout.strip()


def test_a_change_to_a_callee_in_another_file_is_compiled_and_replaces_the_old_code(folder):
    assert [ask(folder), ask(folder)] == ["1 compiled", "1 loaded"]
    (folder / "callee.py").write_text(CALLEE.format(2))
    assert ask(folder) == "2 compiled"
    assert len(list(folder.glob("__pycache__/*.nbc"))) == 1


def test_a_full_disk_neither_stops_a_kernel_nor_revives_old_code(folder):
    pytest.importorskip("resource")
    assert ask(folder) == "1 compiled"
    (folder / "caller.py").write_text(CALLER.replace("number()", "number() + 1"))
    assert [ask(folder, NEARLY_FULL), ask(folder)] == ["2 compiled", "2 compiled"]


@pytest.mark.skipif(os.name == "nt", reason="Windows has its own way to find the user's cache")
def test_kernels_run_with_nowhere_to_write(folder):
    (blocked := folder / "__pycache__").touch()  # Unlike permissions, a file also stops root.
    assert ask(folder, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == "1 compiled"
