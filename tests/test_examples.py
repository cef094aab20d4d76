import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[1] / "examples"
PAGE = EXAMPLES.parent / "docs" / "plugins.md"


def test_the_one_file_family_runs_under_em_and_vbem_in_a_parallel_sweep(tmp_path):
    arguments = (
        "-m hydra/launcher=joblib hydra.launcher.n_jobs=2 hydra.sweep.dir=sweep "
        "dataset=waits family=exponential n_components=2 algorithm=em,vbem"
    )
    environment = os.environ | {"MIXPIPE_PLUGINS": str(EXAMPLES / "exponential.py")}
    command = [sys.executable, "-m", "mixpipe", *arguments.split()]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    summaries = [json.loads(path.read_text()) for path in tmp_path.rglob("summary.json")]
    assert sorted(summary["algorithm"] for summary in summaries) == ["em", "vbem"]
    for summary in summaries:
        assert_allclose(sorted(summary["parameters"]["rates"]), [[0.2, 0.125], [5, 2]], rtol=0.15)


@pytest.mark.parametrize(
    ("folder", "module", "family", "dataset"),
    [
        (".", "exponential", "Exponential", "Waits"),
        ("mixpipe-lognormal", "mixpipe_lognormal", "LogNormal", "Incomes"),
    ],
)
def test_the_examples_keep_their_contracts(folder, module, family, dataset):
    # In a process of its own, so that its plugins stay out of this one's registry.
    code = (
        f"from mixpipe.testing import *; from {module} import *; "
        f"check_dataset({dataset}()); check_family({family}(), {dataset}().load())"
    )
    subprocess.run([sys.executable, "-Bc", code], cwd=EXAMPLES / folder, check=True)


def test_the_plugin_page_runs_as_written(tmp_path):
    environment = os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": str(tmp_path / "site"),
        "PIP_TARGET": str(tmp_path / "site"),
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # So no index is needed. pip reads this one backwards.
    }
    (tmp_path / "site").mkdir()
    files = {"python": "tries.py", "toml": "pyproject.toml"}
    for language, text in re.findall(r"^```(\w*)\n(.*?)^```", PAGE.read_text(), re.M | re.S):
        if language == "sh":
            subprocess.run(["bash", "-ec", text], cwd=tmp_path, env=environment, check=True)
        else:
            with (tmp_path / files[language]).open("a") as file:
                file.write(text)
    for run in ("first", "second"):
        summary = json.loads((tmp_path / run / "summary.json").read_text())
        chances = sorted(summary["parameters"]["chances"])
        assert_allclose(chances, [[0.1, 0.05], [0.7, 0.5]], rtol=0.15)
        assert (tmp_path / run / "figures" / "chances.png").is_file()
