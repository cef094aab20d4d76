"""Every built-in plugin keeps its kind's contracts, and every contract catches its fault."""

import struct
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
from plugging import EXAMPLES, plugged
from scipy.special import digamma, gammaln
from scipy.stats import vonmises_fisher
from support import COVARIANCES, FLAWS, analysed, blobs, flawed, regressed

from mixpipe import Data, MixpipeError, Mixture
from mixpipe.algorithms import EM
from mixpipe.core import registry
from mixpipe.families import (
    Categorical,
    ExponentialFamily,
    Gaussian,
    Mixed,
    Multinomial,
    Poisson,
    Regression,
    StudentT,
    VonMisesFisher,
)
from mixpipe.families.normal.structures import CODES
from mixpipe.testing import (
    ContractError,
    check_algorithm,
    check_dataset,
    check_family,
    check_visualisation,
)
from mixpipe.viz import Visualisation

pytestmark = pytest.mark.slow

rng, GROUPS = np.random.default_rng(0), np.arange(400) % 2
POINTS = blobs(400, size=2, n_components=2)[0]
WIDE = blobs(400, size=4, n_components=2)[0]
HEAVY = POINTS + rng.standard_t(3, POINTS.shape)
FACTORED = analysed(400, size=5)[0]
COUNTS = rng.poisson(np.array([[1, 9], [6, 2]])[GROUPS])
FLAGS = rng.random((400, 5)) < np.array([0.2, 0.75])[GROUPS, None]
ANSWERS = pd.DataFrame(rng.binomial([1, 2, 3, 2], np.array([0.25, 0.7])[GROUPS, None])).map(
    "abcd".__getitem__
)
TABLE = pd.DataFrame(
    {"size": POINTS[:, 0], "visits": COUNTS[:, 0], "member": FLAGS[:, 0], "answer": ANSWERS[1]}
)

HEAVY_FACTORED = (
    analysed(400, size=4, n_factors=1)[0] + np.random.default_rng(0).standard_t(3, (400, 4)) / 2
)
AMOUNTS = rng.gamma(4, np.array([[1, 9], [7, 2]])[GROUPS])
OVERDISPERSED = rng.poisson(AMOUNTS)
PRESENT = rng.random((400, 2)) < np.array([0.6, 0.85])[GROUPS, None]
INFLATED = {"zero_inflated": True}
SHRUNK = [{"shrinkage": amount} for amount in (0.3, 1, "auto")]


def shrunk(rows):
    cases = [({"covariance": name}, rows) for name in (*COVARIANCES, "VEV")]
    cases.append(({"covariance": "factor", "n_factors": 1}, HEAVY_FACTORED))
    return [(options | amount, rows) for options, rows in cases for amount in SHRUNK]


def whole_rows(name, size):
    rng = np.random.default_rng(0)
    shapes = rng.uniform(1, 9, (2, size))
    if name == "VonMisesFisher":
        axes = np.eye(size)[:2]
        return np.vstack([vonmises_fisher(axis, 4 * size).rvs(200, rng) for axis in axes])
    if name == "Multinomial":
        chances = shapes / shapes.sum(axis=1, keepdims=True)
        return rng.multinomial(rng.poisson(8 * size, 400), chances[GROUPS])
    return np.vstack([rng.dirichlet(each, 200) for each in shapes])


FAMILY_CASES = {
    "auto": [({}, ANSWERS.join(pd.DataFrame(WIDE).add_prefix("x")))],
    "bernoulli": [(options, FLAGS) for options in ({}, *SHRUNK)],
    "categorical": [(options, ANSWERS) for options in ({}, *SHRUNK)],
    "gamma": [({}, AMOUNTS), (INFLATED, AMOUNTS * PRESENT)],
    "gaussian": [({"covariance": code}, POINTS) for code in CODES]
    + [({}, WIDE), ({"covariance": "factor", "n_factors": 2}, FACTORED)]
    + shrunk(POINTS),
    "lognormal": [({}, AMOUNTS), (INFLATED, AMOUNTS * PRESENT)],
    "mixed": [
        ({"groups": {"poisson": ["visits"]}}, TABLE),
        ({"groups": {"poisson": ["visits"], "student_t": ["size"]}}, TABLE),
    ],
    "multinomial": [],  # Checked below, as is the other family over whole rows.
    "negative_binomial": [({}, OVERDISPERSED), (INFLATED, OVERDISPERSED * PRESENT)],
    "ordinal": [({}, ANSWERS)],
    # One group lets VBEM empty a component.
    "poisson": [({}, COUNTS), ({}, COUNTS[::2]), (INFLATED, COUNTS * PRESENT)],
    "regression": [],  # Checked below.
    "student_t": [({"covariance": name}, HEAVY) for name in COVARIANCES]
    + [({"degrees_of_freedom": 1}, HEAVY)]
    + [({"covariance": "factor", "n_factors": 1}, HEAVY_FACTORED)]
    + shrunk(HEAVY),
    "transformed": [({}, flawed(flaw)) for flaw in FLAWS if flaw != "tie"],
    "von_mises_fisher": [],
}


def built_in(kind):
    plugins = registry.available(kind)
    return sorted(name for name in plugins if plugins[name].__module__.startswith("mixpipe."))


@pytest.mark.parametrize(
    ("name", "options", "rows"),
    [
        pytest.param(name, options, rows, id=f"{name}-{options}")
        for name in built_in("family")
        for options, rows in FAMILY_CASES.get(name, [({}, POINTS)])
    ],
)
def test_built_in_families(name, options, rows):
    check_family(registry.create("family", name, options), rows)


@pytest.mark.parametrize("response", ["gaussian", "binomial", "poisson", "negative_binomial"])
def test_regressions(response):
    # These three draw whole rows, which a regression cannot. Its own tests compare its densities
    # with SciPy's, recover known coefficients, and leave out cells.
    skip = ["normalised", "sample_then_fit", "missing_cells"]
    formula, rows = regressed(response)
    check_family(Regression(formula, response), rows, skip=skip)


def test_the_default_on_counts_with_many_zeros():
    # A tie is fitted by a bound on its probability, so a refit of draws is slightly biased.
    check_family(registry.create("family", "auto"), TABLE, skip=["sample_then_fit"])


def test_a_transformed_tie():
    # It draws one value and scores a narrow interval, which its own tests integrate over.
    family = registry.create("family", "transformed")
    check_family(family, flawed("tie"), skip=["normalised", "missing_cells"])


@pytest.mark.parametrize("name", built_in("algorithm"))
def test_built_in_algorithms(name):
    if name == "gibbs":  # Its steps are random; its own tests check these in distribution.
        random = "monotone", "blocks_add", "weights_are_repeats"
        return check_algorithm(registry.create("algorithm", name, {"draws": 200}), skip=random)
    return check_algorithm(registry.create("algorithm", name))


@pytest.mark.parametrize("name", built_in("dataset"))
def test_built_in_datasets(name, tmp_path):
    TABLE.mask(np.eye(*TABLE.shape, dtype=bool)).to_csv(tmp_path / "table.csv", index=False)
    for file, shape in (("images-idx3", (10, 28, 28)), ("labels-idx1", (10,))):
        header = struct.pack(f">{1 + len(shape)}I", 0x800 + len(shape), *shape)
        cells = np.arange(np.prod(shape)).astype(np.uint8)
        (tmp_path / f"train-{file}-ubyte").write_bytes(header + cells.tobytes())
    options = {"mnist": {"root": str(tmp_path)}, "table": {"path": str(tmp_path / "table.csv")}}
    check_dataset(registry.create("dataset", name, options.get(name)))


@pytest.mark.parametrize("name", built_in("visualisation"))
def test_built_in_visualisations(name):
    check_visualisation(registry.create("visualisation", name))


def broken(check, *arguments, **options):
    with pytest.raises(ContractError) as caught:
        check(*arguments, **options)
    assert all(f"{name}: {why}" in str(caught.value) for name, why in caught.value.broken.items())
    return caught.value.broken


def spoil(monkeypatch, cls, method, fault):
    """Pass the method's result, and then its arguments, through `fault`."""
    sound = getattr(cls, method)

    def spoilt(self, *arguments, **options):
        return fault(sound(self, *arguments, **options), *arguments)

    monkeypatch.setattr(cls, method, spoilt)


def scaled(name, factor):
    return lambda result, *_: result | {name: result[name] * factor}


def shifted(scorer, _):
    scorer.coefficients[:, 0] += 0.01
    return scorer


def as_zero(block, rows):
    """Treats a missing count as a count of 0."""
    return block._replace(starts=block.starts[:0], ones=block.ones[:0])


class Unweighted:
    """A scorer whose sums count every row once."""

    def __init__(self, scorer, _):
        self.scorer, self.finish = scorer, scorer.finish

    def score(self, block):
        scores, collect = self.scorer.score(block)
        return scores, lambda found: collect(found / found.sum(axis=0).clip(1e-300))


ROWS = {Poisson: COUNTS, Gaussian: POINTS, StudentT: HEAVY, Categorical: ANSWERS}
FAULTS = [
    ("normalised", Poisson, "log_base", lambda base, _: base + 0.002),
    ("normalised", Gaussian, "scorer", shifted),
    (
        "normalised",
        StudentT,
        "scorer",
        lambda own, _: replace(
            own, geometry=replace(own.geometry, log_scales=own.geometry.log_scales + 0.01)
        ),
    ),
    ("normalised", Categorical, "scorer", shifted),
    ("monotone", Poisson, "from_averages", scaled("rates", 1.3)),
    ("update_maximises", Poisson, "from_averages", scaled("rates", 1.01)),
    ("update_maximises", Gaussian, "estimate", scaled("covariances", 1.02)),
    ("update_maximises", StudentT, "estimate", scaled("degrees_of_freedom", 0.98)),
    # This one drifts to the upper bound, where nothing nearby is better.
    ("sample_then_fit", StudentT, "estimate", scaled("degrees_of_freedom", 1.02)),
    ("update_maximises", Poisson, "log_normaliser", lambda z, _, sums: z + 0.5 * gammaln(sums)),
    ("sample_then_fit", Gaussian, "normal_rows", lambda x, p, k, _: 1.1 * x - 0.1 * p["means"][k]),
    ("sample_then_fit", Poisson, "sample", lambda rows, *_: rows.clip(1)),
    ("sample_then_fit", Poisson, "sample", lambda rows, *_: rows + 0.5),
    ("prior_fades", Poisson, "expected_coefficients", lambda own, _, s: (own[0], digamma(s))),
    ("blocks_add", Poisson, "features", lambda rows, _: rows / np.nanmax(rows, initial=1)),
    ("blocks_add", Gaussian, "combine", lambda _, first, second, *scales: first + second),
    ("weights_are_repeats", Poisson, "scorer", Unweighted),
    ("missing_cells", Poisson, "encode", as_zero),
    ("parameter_count", Gaussian, "count_parameters", lambda own, _: own | {"covariances": 8}),
    ("parameter_count", Poisson, "count_parameters", lambda own, _: {"rates": 3}),
]


@pytest.mark.parametrize(
    ("contract", "cls", "method", "fault"),
    FAULTS,
    ids=[f"{contract}-{cls.__name__}.{method}" for contract, cls, method, _ in FAULTS],
)
def test_a_fault_in_a_family_is_named(monkeypatch, contract, cls, method, fault):
    spoil(monkeypatch, cls, method, fault)
    assert not broken(check_family, cls(), ROWS[cls])[contract].startswith("It raised")


def test_state_that_is_not_saved_is_caught(monkeypatch):
    def remember(variants, data, *_):
        variants[""].log_base = lambda rows: np.full(rows.shape, -data.rows.mean())
        return variants

    spoil(monkeypatch, Poisson, "variants", remember)
    assert "once loaded" in broken(check_family, Poisson(), COUNTS)["save_and_load"]


@dataclass
class Power(ExponentialFamily):
    """a x^(a - 1) between 0 and 1: bounded on both sides, and infinite at 0 for small a."""

    def supports(self, rows):
        return (rows > 0) & (rows < 1)

    def features(self, rows):
        return np.log(rows)

    def coefficients(self, parameters):
        return np.log(parameters["powers"]), parameters["powers"] - 1

    def from_averages(self, averages):
        return {"powers": -1 / averages}

    def sample(self, parameters, labels, rng):
        return rng.power(parameters["powers"][labels])


def test_a_sound_family_without_a_name_fails_only_to_be_saved():
    rows = np.random.default_rng(0).power(np.array([[0.5, 0.7], [6, 3]])[GROUPS])
    assert list(broken(check_family, Power(), rows)) == ["save_and_load"]
    check_family(Power(), rows, skip=["save_and_load"])
    with pytest.raises(MixpipeError, match="Did you mean 'normalised'"):
        check_family(Power(), rows, skip=["normalized"])


@pytest.fixture
def whole():
    """Families over whole rows, by the names of their classes."""
    with plugged(EXAMPLES / "dirichlet.py") as defined:
        yield vars(defined) | {"Multinomial": Multinomial, "VonMisesFisher": VonMisesFisher}


@pytest.mark.parametrize("size", [2, 3, 20])
@pytest.mark.parametrize("name", ["Multinomial", "VonMisesFisher", "Dirichlet"])
def test_a_family_over_whole_rows_needs_no_contract_skipped(whole, name, size):
    check_family(whole[name](), whole_rows(name, size))


def raised(by):
    return lambda block, rows: block._replace(log_base=block.log_base + by(rows))


def test_whole_rows_are_checked_beside_other_columns(whole, monkeypatch):
    rows = np.hstack([whole_rows("Multinomial", 3), POINTS[:, :1]])
    check_family(family := Mixed({"multinomial": [0, 1, 2]}), rows)
    spoil(monkeypatch, whole["Multinomial"], "encode", raised(lambda _: 0.01))
    assert list(broken(check_family, family, rows)) == ["normalised", "missing_cells"]


@pytest.mark.parametrize("size", [3, 20])
@pytest.mark.parametrize(
    ("name", "method", "fault"),
    [
        ("Multinomial", "encode", raised(lambda _: 0.01)),
        ("Multinomial", "encode", raised(lambda rows: -gammaln(np.nansum(rows, axis=1) + 1))),
        ("VonMisesFisher", "coefficients", lambda own, _: (own[0] + 0.01, own[1])),
        ("VonMisesFisher", "coefficients", lambda own, _: (1.01 * own[0], own[1])),
        ("Dirichlet", "log_density", lambda scores, *_: scores - 0.01),
    ],
)
def test_a_wrong_normaliser_over_whole_rows_is_named(whole, monkeypatch, name, method, fault, size):
    spoil(monkeypatch, whole[name], method, fault)
    found = broken(check_family, whole[name](), whole_rows(name, size))
    assert "must sum or integrate to 1" in found["normalised"]


class EqualWeights(EM):
    def update(self, *arguments):
        return super().update(*arguments) | {"weights": np.full(2, 0.5)}


class Forgetful(EM):
    calls = 0

    def update(self, *arguments):
        self.calls += 1
        variables = super().update(*arguments)
        return variables | {
            "weights": (variables["weights"] + 1 / self.calls) / (1 + 2 / self.calls)
        }


class Upside(EM):
    def evaluate(self, *arguments):
        state = super().evaluate(*arguments)
        return state._replace(objective=-state.objective)


@pytest.mark.parametrize(
    ("cls", "contract"), [(EqualWeights, "recovers"), (Forgetful, "resumes"), (Upside, "monotone")]
)
def test_a_fault_in_an_algorithm_is_named(cls, contract):
    assert not broken(check_algorithm, cls())[contract].startswith("It raised")


@pytest.mark.parametrize(
    ("load", "words"),
    [
        (lambda: POINTS, "must return a Data"),
        (lambda: Data(rng.normal(size=(5, 2))), "two loads differ in `rows`"),
        (lambda: Data(COUNTS, levels={"x0": ("no", "yes")}), "codes from 0 to 1"),
        (lambda: Data(POINTS, image_shape=(2, 2)), "a row has 2 cells"),
    ],
)
def test_a_fault_in_a_dataset_is_named(load, words):
    with pytest.raises(ContractError, match=words):
        check_dataset(type("Faulty", (), {"load": staticmethod(load)})())


@pytest.mark.parametrize(
    ("draw", "words"),
    [
        (lambda trace: [], "draws nothing"),
        (lambda trace: [("means", trace.model.parameters["means"])], "suits pictures.*KeyError"),
        (lambda trace: [("same", np.eye(2))] * 2, "share a file"),
        (lambda trace: np.save("own", 1) or [], "write no files"),
        (lambda trace: trace.sample.rows.fill(0) or [("eye", np.eye(2))], "changes the trace"),
    ],
)
def test_a_fault_in_a_visualisation_is_named(draw, words):
    with pytest.raises(ContractError, match=words):
        check_visualisation(type("Faulty", (Visualisation,), {"draw": staticmethod(draw)})())


def test_a_family_of_whole_rows_that_takes_no_missing_cell_is_not_split(whole):
    model = Mixture(2, family="dirichlet", search=False).fit(whole_rows("Dirichlet", 3))
    for narrow in (lambda: model.marginal([0, 1]), lambda: model.conditional({0: 0.2})):
        with pytest.raises(MixpipeError, match="cannot do without some of its columns"):
            narrow()
