import json
import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plugging import EXAMPLES, plugged
from scipy import stats
from scipy.special import logsumexp
from sklearn.metrics import adjusted_rand_score
from support import blobs

from mixpipe import MixpipeError, Mixture
from mixpipe.testing import check_algorithm, check_dataset, check_family

pytestmark = pytest.mark.slow

SHORT = "binomial", "dirichlet", "annealing"
rng, GROUPS = np.random.default_rng(0), np.arange(900) % 3
CHANCES = np.array([[8, 1, 1, 5], [1, 8, 2, 5], [2, 2, 9, 1]]) / 10
ROWS = {
    "binomial": rng.binomial(10, CHANCES[GROUPS]),
    "dirichlet": np.array([rng.dirichlet(20 * CHANCES[k]) for k in GROUPS]),
}
FILES = [EXAMPLES / f"{name}.py" for name in (*SHORT, "exponential", "mixpipe-wald/mixpipe_wald")]


@pytest.fixture(scope="module")
def examples():
    with plugged(*FILES) as defined:
        yield defined


def scipy_log_densities(name, model, rows):
    """K x N."""
    if name == "binomial":
        return [stats.binom.logpmf(rows, 10, own).sum(axis=1) for own in model.chances_]
    return [stats.dirichlet.logpdf(rows.T, own) for own in model.shapes_]


def test_no_example_takes_a_built_ins_name(caplog):
    with plugged(*FILES):
        assert not caplog.messages


@pytest.mark.parametrize("name", SHORT)
def test_an_example_is_short_and_needs_only_what_the_guide_exports(name):
    text = (EXAMPLES / f"{name}.py").read_text()
    assert len(text.splitlines()) < 40
    imported = {line.split()[1] for line in text.splitlines() if line.startswith("from mixpipe")}
    assert imported <= {"mixpipe", "mixpipe.families", "mixpipe.algorithms"}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", ROWS)
def test_a_family_finds_its_groups_and_scores_as_scipy_does(examples, name):
    model = Mixture(family=name).fit(rows := ROWS[name])
    assert model.n_components_ == 3 and model.converged_
    assert adjusted_rand_score(GROUPS, model.predict(rows)) > 0.97
    joint = np.log(model.weights_)[:, None] + scipy_log_densities(name, model, rows)
    assert_allclose(model.score_samples(rows), logsumexp(joint, axis=0), rtol=1e-9, atol=1e-9)
    check_family(type(model.family_)(), rows)


def test_the_packages_family_counts_the_groups_in_its_dataset(examples):
    assert Mixture(family="wald").fit(examples.Reactions().load()).n_components_ == 3


@pytest.mark.parametrize("name", ROWS)
def test_a_family_makes_a_model_from_parameters(examples, name):
    fitted = Mixture(3, family=name, search=False).fit(rows := ROWS[name])
    given = {key: getattr(fitted, f"{key}_") for key in ("weights", *fitted.family_.parameters)}
    made = Mixture.from_parameters(name, **given)
    assert_allclose(made.score_samples(rows), fitted.score_samples(rows))


def test_annealing_keeps_the_contracts(examples):
    check_algorithm(examples.Annealing())


def test_annealing_tempers_the_responsibilities_by_its_schedule(examples):
    rows, seen = blobs(size=1, n_components=2)[0], []
    algorithm = examples.Annealing(first_power=0.25, steps=2, max_iter=3, tol=0, accelerate=False)
    Mixture(2, algorithm=algorithm, search=False).fit(rows, callback=seen.append)
    for progress, power in zip(seen, (0.25, 0.5, 1, 1), strict=True):
        at = progress.parameters
        spreads = np.sqrt(at["covariances"].ravel())
        joint = at["weights"] * stats.norm.pdf(rows, at["means"].ravel(), spreads)
        assert_allclose(progress.objective, np.log((joint**power).sum(axis=1)).sum())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("setting", ["chosen", "one start", "noise", "covariates", "known"])
def test_annealing_ends_where_em_does(examples, setting):
    rows, labels = blobs(spacing=6)
    settings = {
        "one start": {"n_components": 3, "search": False},
        "noise": {"n_components": 3, "noise": True},
        "covariates": {"n_components": 3, "covariates": [2]},
    }.get(setting, {})
    if setting == "noise":
        rows = np.vstack([rows, np.random.default_rng(0).uniform(-20, 20, (30, 3))])
    if setting == "covariates":
        rows[:, 2] = labels + np.random.default_rng(0).normal(size=len(rows))
    known = np.where(np.arange(300) < 15, labels, np.nan) if setting == "known" else None
    annealed, plain = (
        Mixture(**own, **settings).fit(rows, known=known)
        for own in ({"algorithm": "annealing"}, {"family": "gaussian"})
    )
    assert annealed.n_components_ == plain.n_components_ == 3
    assert_allclose(annealed.log_likelihood_, plain.log_likelihood_, atol=1e-4)


def test_an_algorithm_with_its_own_objective_refuses_a_shrinkage(examples):
    with pytest.raises(MixpipeError, match="Annealing cannot apply it"):
        Mixture(2, family="transformed", algorithm="annealing").fit(blobs()[0])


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


@pytest.mark.parametrize(("family", "dataset"), [("Exponential", "Waits"), ("Wald", "Reactions")])
def test_the_examples_with_datasets_keep_their_contracts(examples, family, dataset):
    check_dataset(dataset := getattr(examples, dataset)())
    check_family(getattr(examples, family)(), dataset.load())
