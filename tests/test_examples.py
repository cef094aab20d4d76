import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[1] / "examples"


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
