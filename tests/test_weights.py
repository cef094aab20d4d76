import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import adjusted_rand_score
from support import gaussian_log_density

from mixpipe import MixpipeError, Mixture, MixtureClassifier
from mixpipe.families import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def survey(seed=0, n_rows=500):
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_rows)
    return rng.normal(4 * labels, 1, (2, n_rows)).T, labels, rng.uniform(500, 1500, n_rows)


def uneven(n_rows=500):
    return np.random.default_rng(1).lognormal(3, 1, n_rows)


def effective_size(weights):
    return weights.sum() ** 2 / (weights @ weights)


def gaussian(n_components=2, **settings):
    return Mixture(n_components, family=Gaussian(), **settings)


def asks(model):
    return any("weight_kind" in warning for warning in model.warnings_)


@pytest.mark.parametrize("whole", [False, True])
def test_large_weights_on_two_classes_give_two(whole):
    rows, labels, weights = survey()
    model = Mixture().fit(rows, sample_weight=weights.round() if whole else weights)
    assert (model.n_components_, model.weight_kind_, asks(model)) == (2, "sampling", whole)
    assert adjusted_rand_score(labels, model.predict(rows)) > 0.95


def test_a_survey_matches_the_reference(shared_data):
    table = pd.read_csv(shared_data / "studies" / "CES11.csv")
    items = table[["abortion", "importance", "education", "urban", "gender"]]
    assert Mixture().fit(items, sample_weight=table["weight"]).n_components_ == 2
    model = Mixture(2, family="categorical").fit(items, sample_weight=table["weight"])
    assert model.log_likelihood_ == pytest.approx(-10373.7045, abs=0.01)


@pytest.mark.parametrize("algorithm", ["em", "vbem"])
def test_the_scale_of_sampling_weights_changes_nothing(algorithm):
    rows, weights = survey(n_rows=200)[0], uneven(200)
    first, *others = (
        gaussian("auto", algorithm=algorithm, max_components=3).fit(rows, None, weights * scale)
        for scale in (1, 1e-200, 1e200)
    )
    for other in others:
        assert_allclose(other.means_, first.means_, atol=1e-6)
        assert_allclose(other.selection_["bic"], first.selection_["bic"], rtol=1e-6)


def test_criteria_count_the_effective_size_and_the_likelihood_the_rows():
    rows, weights = survey()[0], uneven()
    model, size = (
        gaussian("auto", max_components=2).fit(rows, None, weights),
        effective_size(weights),
    )
    densities = gaussian_log_density(rows, model.weights_, model.means_, model.covariances_)
    mean, chosen = np.average(densities, weights=weights), model.selection_["chosen"]
    assert model.score(rows, sample_weight=weights) == pytest.approx(mean)
    assert_allclose(
        [model.log_likelihood_, *model.selection_["log_likelihood"][chosen]], 500 * mean
    )
    bic = -2 * size * mean + 11 * np.log(size)
    assert_allclose([model.bic(rows, 7 * weights), *model.selection_["bic"][chosen]], bic)
    assert model.aic(rows, weights) == pytest.approx(-2 * size * mean + 22)


def tallies():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=50_000)
    cells = rng.normal(4 * labels, 1, (2, len(labels))).T
    yield "histogram", np.floor(cells[:, :1] * 10) / 10 + 0.05
    yield "logarithmic bins", np.exp(cells[:, :1].round(1))
    yield "two columns", cells.round() + 0.5
    yield "patterns", rng.random((len(labels), 7)) < 0.3 + 0.4 * labels[:, None]


@pytest.mark.parametrize("cells", [pytest.param(cells, id=name) for name, cells in tallies()])
def test_a_tally_keeps_its_counts(cells):
    rows, counts = np.unique(cells, axis=0, return_counts=True)
    model = Mixture(1, bootstrap=2).fit(rows, sample_weight=counts)
    assert (model.weight_kind_, asks(model)) == ("counts", False)
    assert model.bic(rows, counts) == pytest.approx(model.bic(cells))


@pytest.mark.parametrize("n_columns", [1, 2])
@pytest.mark.parametrize("digits", [1, 3, 12])
def test_rounded_rows_are_no_tally(n_columns, digits):
    rows, _, weights = survey()
    model = gaussian(1).fit(rows[:, :n_columns].round(digits), sample_weight=weights.round())
    assert model.weight_kind_ == "sampling"


def test_the_question_is_asked_only_where_it_matters():
    rows, weights = survey(n_rows=100)[0], np.arange(100) % 10

    def fitted(weights, size="auto", **settings):
        return gaussian(size, max_components=2, **settings).fit(rows, sample_weight=weights)

    assert asks(doubtful := fitted(weights))
    assert doubtful.weight_kind_ == "counts"
    assert not asks(fitted(weights % 3))
    assert not asks(fitted(weights, 2))
    for kind in ("counts", "sampling"):
        told = fitted(weights, weight_kind=kind)
        assert (told.weight_kind_, asks(told)) == (kind, False)
    assert fitted(None).weight_kind_ is None
    with pytest.raises(MixpipeError, match="Did you mean 'counts'"):
        fitted(weights, weight_kind="count")


def test_fractions_can_be_counts():
    rows, weights = survey()[0], uneven() / 1e4
    model = gaussian(weight_kind="counts").fit(rows, sample_weight=weights)
    assert model.log_likelihood_ == pytest.approx(weights @ model.score_samples(rows))


def test_the_bootstrap_gives_the_linearised_standard_error():
    rows, weights = survey()[0][:, :1], uneven()
    model = gaussian(1, bootstrap=400).fit(rows, sample_weight=weights)
    residuals = weights * (rows[:, 0] - model.means_[0, 0]) / weights.sum()
    assert model.draws_["means"].std() == pytest.approx(np.linalg.norm(residuals), rel=0.12)


def test_batches_keep_their_relative_weights(tmp_path):
    rows, weights = survey()[0], uneven() * np.repeat([1, 30], 250)
    gaussian(1).fit(rows[:250], sample_weight=weights[:250]).save(tmp_path / "model.h5")
    model = Mixture.load(tmp_path / "model.h5").partial_fit(rows[250:], None, weights[250:])
    # Counts that add up to the effective size are the same evidence.
    counts = weights * effective_size(weights) / weights.sum()
    expected = gaussian(1, weight_kind="counts").fit(rows[:250], sample_weight=counts[:250])
    expected.partial_fit(rows[250:], sample_weight=counts[250:])
    assert_allclose(model.covariances_, expected.covariances_)
    assert model.log_likelihood_ == pytest.approx(
        250 * model.score(rows[250:], None, weights[250:])
    )


def test_a_classifier_saves_its_kind(tmp_path):
    (rows, labels, _), weights = survey(n_rows=100), np.arange(100) % 3
    model = MixtureClassifier(1, weight_kind="sampling").fit(rows, labels, weights)
    model.save(tmp_path / "model.h5")
    loaded = MixtureClassifier.load(tmp_path / "model.h5")
    assert loaded.weight_kind == loaded.weight_kind_ == "sampling"
