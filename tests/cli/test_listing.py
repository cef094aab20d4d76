import re

import pytest

PLUGIN = '''
from mixpipe import register

@register("dataset", "outsider")
class Outsider:
    """Rows from [elsewhere]."""
    def __init__(self, size: int = 17, reader=print): ...
    def load(self): ...
'''


@pytest.mark.slow
def test_help_lists_outside_plugins_and_imports_nothing_slow(spawn, tmp_path):
    (tmp_path / "outside.py").write_text(PLUGIN)
    environment = {"MIXPIPE_PLUGINS": "outside.py", "PYTHONPROFILEIMPORTTIME": "1"}
    outcome = spawn("--help", environment=environment).finish()
    assert outcome.status == 0
    for word in ("outsider", "em_gaussian", "vbem_pruning", "density", "n_components="):
        assert word in outcome.out
    for usage in ("--overwrite", "resume SWEEP_DIR", "resume RUN_DIR dataset.path="):
        assert usage in outcome.out
    for key in ("search", "criterion", "max_components", "bootstrap", "algorithm.accelerate"):
        assert f"{key}=" in outcome.out
    assert not re.search(r"\| +(sklearn|matplotlib|pandas|numba|hydra)$", outcome.err, re.M)
    listed = spawn("plugins", environment=environment).finish().out
    assert "Rows from [elsewhere]." in listed
    assert "size=17" in listed


def test_plugins_shows_options_and_pairs(cli):
    out = cli("plugins").out
    assert "covariance=full" in out
    assert re.search(r"bernoulli +yes +yes +yes", out)
    assert re.search(r"student_t +yes +no +no", out)
