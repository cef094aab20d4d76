"""What the plugin guide promises, and that the plugins of earlier releases still run."""

import re
import sys
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plugging import EXAMPLES, plugged
from sklearn.datasets import load_digits
from support import blobs, counts, with_missing
from test_manual import ROOT, parse

from mixpipe import MixpipeError, Mixture, register
from mixpipe.algorithms import Gibbs
from mixpipe.backends import Assignment, Backend, assign_block, expect_block
from mixpipe.cli import main
from mixpipe.families import ExponentialFamily, Family, GeneralFamily, Parameter, Scorer
from mixpipe.testing import check_dataset, check_family

pytestmark = pytest.mark.slow
GUIDE, RELEASED = ROOT / "docs/plugins.md", ROOT / "tests/fixtures/release-0.1"


def written(page, name, folder):
    """The file that a page's blocks make."""
    blocks = (token.content for token in parse(page) if f'title="{name}"' in token.info)
    (folder / name).write_text("".join(blocks))
    return folder / name


@pytest.fixture
def tries(tmp_path):
    with plugged(written(GUIDE, "tries.py", tmp_path)) as defined:
        yield defined


def test_the_first_manuals_plugins_run_unchanged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = RELEASED / "plugins.md"
    with plugged(written(page, "tries.py", tmp_path)) as defined:
        monkeypatch.setitem(sys.modules, "tries", defined)
        command = "dataset=players family=geometric algorithm=smoothed algorithm.extra_rows=2"
        assert main(f"{command} n_components=2 viz=[chances,bars] hydra.run.dir=first".split()) == 0
        exec(written(page, "check.py", tmp_path).read_text(), {})
    chances = pd.read_json("first/summary.json", typ="series")["parameters"]["chances"]
    assert_allclose(sorted(chances), [[0.1, 0.05], [0.7, 0.5]], rtol=0.15)
    assert {path.name for path in Path("first/figures").iterdir()} == {"bars.gif", "chances.png"}


@pytest.mark.parametrize(
    ("file", "family", "dataset", "size"),
    [("exponential", "Exponential", "Waits", 2), ("mixpipe_lognormal", "LogNormal", "Incomes", 3)],
)
def test_the_first_examples_run_unchanged(file, family, dataset, size):
    with plugged(RELEASED / f"{file}.py") as defined:
        family, dataset = getattr(defined, family)(), getattr(defined, dataset)()
        check_dataset(dataset)
        check_family(family, data := dataset.load())
        model = Mixture(family=family).fit(data.rows)
    assert model.n_components_ == size
    assert np.isfinite(model.impute(with_missing(data.rows))).all()


def test_a_family_has_few_members_and_the_guide_has_each():
    members = {name for name in dir(Family) if name[0] != "_"} | {f.name for f in fields(Family)}
    table = GUIDE.read_text().partition("| on a `Family` |")[2].partition("\n\n")[0]
    assert len(members) <= 20
    assert set(re.findall(r"^\| `(\w+)", table, re.MULTILINE)) == members


def test_the_guide_imports_only_what_is_exported():
    texts = [GUIDE.read_text(), *(path.read_text() for path in EXAMPLES.rglob("*.py"))]
    used = set(re.findall(r"^from mixpipe(\S*) import", "\n".join(texts), re.MULTILINE))
    assert used <= {"", ".algorithms", ".backends", ".datasets", ".families", ".testing", ".viz"}


def coin(name, declared):
    class Coin(ExponentialFamily):
        parameters = {name: Parameter("probability")} if declared else {}

        def coefficients(self, parameters):
            chances = parameters[name].clip(1e-10, 1 - 1e-10)
            return np.log1p(-chances), np.log(chances) - np.log1p(-chances)

        def from_averages(self, averages):
            return {name: averages.clip(1e-10, 1 - 1e-10)}

        def sample(self, parameters, labels, rng):
            return rng.binomial(1, parameters[name][labels]).astype(float)

    return Coin()


@pytest.mark.parametrize("declared", [True, False])
def test_a_parameters_name_changes_nothing(declared):
    pixels = load_digits().data > 7
    plugin = coin("chances", declared)
    for seed in range(4):  # One start each: in a search, rounding decides between near ties.
        built_in, own = (
            Mixture(10, family=family, search=False, random_state=seed).fit(pixels)
            for family in ("bernoulli", plugin)
        )
        assert_allclose(own.log_likelihood_, built_in.log_likelihood_, rtol=0, atol=1e-3)
    chances = Mixture(10, family=plugin).fit(pixels)
    renamed = Mixture(10, family=coin("probabilities", declared)).fit(pixels)
    assert_array_equal(chances.chances_, renamed.probabilities_)
    assert_array_equal(chances.history_, renamed.history_)


@pytest.mark.parametrize(
    "algorithm", ["em", "vbem", Gibbs(draws=200, burn_in=50)], ids=["em", "vbem", "gibbs"]
)
def test_a_family_with_its_own_scorer_and_prior(tries, algorithm):
    scales = np.array([[1.0, 9], [12, 2]])
    rows = np.random.default_rng(0).rayleigh(scales.repeat(500, axis=0))
    model = Mixture(
        2 if isinstance(algorithm, Gibbs) else "auto", family="rayleigh", algorithm=algorithm
    ).fit(rows)
    assert_allclose(sorted((model.rates_**-0.5).tolist()), scales, rtol=0.1)


class Summing(Scorer):
    """Exponential waits, with the sums of some powers of the rows."""

    def __init__(self, rates, powers):
        self.rates, self.powers = rates, powers

    def score(self, block):
        rows = block.values
        features = np.column_stack([np.ones(len(rows)), *(rows**each for each in self.powers)])
        scores = np.log(self.rates).sum(axis=1, keepdims=True) - self.rates @ rows.T
        return scores, lambda responsibilities: responsibilities @ features


def undeclared(*powers):
    class Waits(Family):
        def scorer(self, parameters):
            return Summing(parameters["rates"], powers)

        def estimate(self, statistics, previous):
            sums = statistics[:, 1:].reshape(len(statistics), len(powers), len(self.columns))
            return {"rates": statistics[:, :1] / sums[:, 0]}

        def sample(self, parameters, labels, rng):
            return rng.exponential(1 / parameters["rates"][labels])

    return Waits()


def test_an_undeclared_scorer_fits_if_its_sums_are_the_blocks_and_is_told_if_not():
    means = np.array([[1.0, 40], [50, 2]])
    rows = np.random.default_rng(0).exponential(means.repeat(1000, axis=0))
    model = Mixture(family=undeclared(1)).fit(rows)
    assert_allclose(sorted((1 / model.rates_).tolist()), means, rtol=0.15)
    for family in (undeclared(1, 2), undeclared(2)):
        with pytest.raises(MixpipeError, match="declares its `parameters` or writes `statistics`"):
            Mixture(2, family=family).fit(rows)


@dataclass
class Waits(GeneralFamily):
    """Exponential waits with missing cells, and a choice of whether columns share their mean."""

    alike: bool = False
    takes_missing = True

    @property
    def parameters(self):
        return {"means": Parameter("positive", (1 if self.alike else "columns",))}

    def supports(self, rows):
        return rows > 0

    def variants(self, data, bayesian):
        each = {"alike": replace(self, alike=True), "unlike": replace(self, alike=False)}
        return {label: Family.variants(own, data, bayesian)[""] for label, own in each.items()}

    def log_density(self, parameters, rows):
        means = parameters["means"][:, None]
        return -np.nansum(np.log(means) + rows / means, axis=2)

    def sums(self, parameters, rows, responsibilities):
        return [responsibilities @ np.nan_to_num(rows), responsibilities @ (rows == rows)]

    def update(self, averages, previous):
        sums, seen = (each.sum(axis=1, keepdims=True) if self.alike else each for each in averages)
        return {"means": (sums + 1e-12) / (seen + 1e-12)}

    def sample(self, parameters, labels, rng):
        return rng.exponential(parameters["means"][labels], (len(labels), len(self.columns)))


@pytest.mark.parametrize("alike", [True, False])
def test_a_general_family_with_missing_cells_and_variants(alike):
    means = np.array([[1.0, 1, 1], [30, 30, 30 if alike else 5]])
    rows = np.random.default_rng(0).exponential(means.repeat(300, axis=0))
    check_family(Waits(), rows, skip=["save_and_load"])  # It has no name.
    model = Mixture(family=Waits()).fit(with_missing(rows))
    assert (model.n_components_, model.family_.alike) == (2, alike)


class Whole(Backend):
    """All the rows as one block, which is its own `Rows`."""

    def open(self, data, family, n_components):
        own = Whole()
        own.block, own.weights = family.encode(data.rows), data.row_weights()
        own.total_weight, own.prepare = data.total_weight, lambda: family.check_rows(data.rows)
        return nullcontext(own)

    def expect(self, scorer, log_weights, key=None):
        sums, total = expect_block(self.block, self.weights, scorer, log_weights, key)
        return scorer.finish(sums), total

    def assign(self, scorer, log_weights, detail="responsibilities"):
        rows = slice(0, len(self.weights))
        yield Assignment(rows, *assign_block(self.block, scorer, log_weights), self.weights)


@pytest.mark.parametrize("backend", ["serial", Whole()], ids=["LocalRows", "blocks"])
@pytest.mark.parametrize("setting", [{"noise": True}, {"covariates": [2]}, {}], ids=str)
def test_the_guides_backend_and_schedule_carry_the_mixing(tries, setting, backend):
    rows, labels = blobs(1200, spacing=6)
    rows[:, 2] = labels + np.random.default_rng(0).normal(size=len(rows))
    known = None if setting else np.where(np.arange(len(rows)) < 15, labels, np.nan)
    own, plain = (
        Mixture(3, **setting, **plugins).fit(rows, known=known)
        for plugins in ({"backend": backend, "algorithm": "fading"}, {})
    )
    assert_allclose(own.log_likelihood_, plain.log_likelihood_, rtol=0, atol=1e-3)


def test_a_plugin_takes_a_built_ins_name_but_not_its_models(tmp_path, caplog):
    flags = counts()[0] > 4
    before = Mixture(2, family="bernoulli").fit(flags)
    before.save(tmp_path / "before.h5")
    with plugged():
        plugin = register("family", "bernoulli")(type(coin("chances", True)))
        register("family", "bernoulli")(plugin)  # As a notebook's cell that is run again.
        own, automatic = (Mixture(2, family=name).fit(flags) for name in ("bernoulli", "auto"))
        own.save(tmp_path / "own.h5")
        automatic.save(tmp_path / "automatic.h5")
        assert type(own.family_) is type(Mixture.load(tmp_path / "own.h5").family_) is plugin
        for name in ("before.h5", "automatic.h5"):
            assert_allclose(Mixture.load(tmp_path / name).probabilities_, before.probabilities_)
    (notice,) = caplog.messages
    assert notice.startswith("The family 'bernoulli' is now") and "Coin" in notice
    with pytest.raises(MixpipeError, match="plugin 'bernoulli'"):
        Mixture.load(tmp_path / "own.h5")


def test_a_family_that_says_nothing_of_spikes_does_not_choose_them():
    @dataclass
    class Wald(ExponentialFamily):
        parameters = {"means": Parameter("positive"), "shapes": Parameter("positive")}

        def features(self, rows):
            return np.hstack([rows, 1 / rows])

        def coefficients(self, parameters):
            mean, shape = parameters["means"], parameters["shapes"]
            return np.log(shape) / 2 + shape / mean, np.hstack([-shape / mean**2, -shape]) / 2

        def from_averages(self, averages):
            means, inverses = np.hsplit(averages, 2)
            return {"means": means, "shapes": 1 / (inverses - 1 / means).clip(1e-12)}

        def sample(self, parameters, labels, rng):
            return rng.wald(parameters["means"][labels], parameters["shapes"][labels])

    rows = np.random.default_rng(0).wald(np.tile([[2, 50], [5, 80]], (130, 1)), [200, 9000])
    assert Mixture(family=Wald()).fit(rows.round(1)).n_components_ == 2
