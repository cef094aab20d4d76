import re
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow

TABLE = "dataset=table", "dataset.path=t.csv", "n_components=1", "viz=none"


@pytest.fixture
def clinic(cli):
    rng = np.random.default_rng(0)
    rows = "".join(
        f"{rng.normal()},{rng.normal()},{rng.poisson(3)},{rng.poisson(9)},{'ab'[row % 2]}\n"
        for row in range(40)
    )
    Path("t.csv").write_text(f"x,größe (cm),01,visits,ward\n{rows}", encoding="utf-8")
    return lambda *words: cli(*TABLE, "dataset.header=true", *words)


def test_the_result_says_what_auto_decided(clinic):
    out = clinic().out
    assert re.search(r"gaussian +x, größe \(cm\): a measurement", out)
    assert re.search(r"categorical +ward: 2 levels", out)


@pytest.mark.parametrize(
    "groups",
    [
        ["family.groups.poisson=[01,visits]", "family.groups.student_t=größe (cm)"],
        ["family.groups={poisson:[01,visits], student_t:[größe (cm)]}"],
    ],
)
def test_groups_and_their_options_work_as_typed(clinic, cli, groups):
    outcome = clinic("family=mixed", *groups, "family.options.student_t.covariance=diag")
    assert outcome.summary["column_families"] == {
        "poisson": ["01", "visits"],
        "student_t": ["größe (cm)"],
        "gaussian": ["x"],
        "categorical": ["ward"],
    }
    assert outcome.summary["covariance"] == "diag+full"
    assert cli("resume", outcome.folder).status == 0


def test_a_name_that_the_terminal_cannot_show_is_escaped(clinic, spawn):
    environment = {"PYTHONIOENCODING": "ascii"}
    outcome = spawn(*TABLE, "dataset.header=true", environment=environment).finish()
    assert outcome.status == 0
    assert r"gr\xf6\xdfe" in outcome.out


def test_groups_can_be_swept(clinic):
    words = "family=mixed", "family.groups.poisson=[01],[01,visits]", "hydra.sweep.dir=sweep"
    assert clinic("-m", *words).status == 0
    assert len(Path("sweep/sweep.csv").read_text(encoding="utf-8").splitlines()) == 3


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("family=gaussian family.groups.poisson=[visits]", "needs family="),
        ("family.groups.poisson=[visit]", "Did you mean 'visits'"),
        ("family=mixed family.groups.poisson=[visit]", "Did you mean 'visits'"),
        ("family=mixed family.groups.poison=[visits]", "Did you mean 'poisson'"),
        ("family=mixed family.options.gaussian.covarianse=diag", "gaussian.covariance'"),
        ("dataset.weight=x", "is not a weight"),
    ],
)
def test_mistakes_get_one_line(clinic, words, message):
    assert message in clinic(*words.split()).refusal


ITEMS = [
    item + side for side in "GB" for item in ("MORAL", "CARES", "KNOW", "LEAD", "DISHON", "INTEL")
]


@pytest.mark.parametrize(
    ("name", "words", "n_rows", "family", "figures"),
    [
        ("penguins", [], 344, "mixed", ["profiles", "pairs", "clusters"]),
        ("election", [f"dataset.columns=[{','.join(ITEMS)}]"], 1785, "categorical", ["profiles"]),
        ("airquality", [], 153, "mixed", ["pairs", "clusters"]),
        ("death_notices", ["family=poisson", "dataset.weight=days"], 10, "poisson", ["counts"]),
    ],
)
def test_real_tables_are_fitted_and_drawn(cli, shared_data, name, words, n_rows, family, figures):
    outcome = cli("dataset=table", f"dataset.path={shared_data / name}.csv", *words)
    assert outcome.status == 0
    assert (outcome.summary["n_rows"], outcome.summary["family"]) == (n_rows, family)
    assert all((outcome.folder / "figures" / f"{figure}.png").exists() for figure in figures)


def test_a_sweep_says_once_what_was_read(cli):
    Path("t.csv").write_text("id,x\n" + "".join(f"{row},{row % 9}\n" for row in range(40)))
    words = "dataset.missing.x=8", "n_components=1,2", "hydra.sweep.dir=sweep"
    out = cli("-m", *TABLE[:2], "viz=none", *words).out
    for text in out, Path("sweep/report.html").read_text(encoding="utf-8"):
        assert text.count("Left out as identifiers") == text.count("x: numbers, 4 missing") == 1
