import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_iris, make_moons
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import blobs, with_missing

from mixpipe import MixpipeError, Mixture, MixtureClassifier
from mixpipe.algorithms import Gibbs
from mixpipe.families import Gaussian

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


@parametrize_with_checks([MixtureClassifier(max_components=2)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_one_component_a_class_is_bayes_rule_on_each_classs_moments():
    rows, labels = load_iris(return_X_y=True)
    rows, labels = rows[20:], labels[20:]
    own = [rows[labels == k] for k in range(3)]
    joint = np.transpose(
        [
            len(each) * stats.multivariate_normal(each.mean(0), np.cov(each.T, bias=True)).pdf(rows)
            for each in own
        ]
    )
    found = MixtureClassifier(1, family="gaussian").fit(rows, labels).predict_proba(rows)
    assert_allclose(found, joint / joint.sum(axis=1, keepdims=True), atol=1e-9)
    tied = MixtureClassifier(1, family=Gaussian("tied")).fit(rows, labels)
    peer = LinearDiscriminantAnalysis(solver="lsqr").fit(rows, labels)
    assert_allclose(tied.predict_proba(rows), peer.predict_proba(rows), atol=1e-9)
    assert tied.converged_


@pytest.mark.parametrize(
    "algorithm", ["em", "vbem", Gibbs(chains=2, draws=100, burn_in=20)], ids=["em", "vbem", "gibbs"]
)
def test_each_class_gets_the_components_that_it_needs(algorithm, tmp_path):
    rows, groups = blobs(800, 2, n_components=4, spacing=15)
    names = np.array(["b", "a", "b", "b"])[groups]
    frame = pd.DataFrame(with_missing(rows, 0.02), columns=["x", "y"])
    model = MixtureClassifier(algorithm=algorithm).fit(frame, names, np.full(800, 1.0))
    assert model.mixture_.component_classes_.tolist() == list("abbb")
    assert model.score(frame, names) > 0.98
    model.save(tmp_path / "model.h5")
    assert_array_equal(
        MixtureClassifier.load(tmp_path / "model.h5").predict(frame), model.predict(frame)
    )


def test_it_follows_curved_classes_and_takes_text():
    rows, labels = make_moons(900, noise=0.12, random_state=0)
    frame = pd.DataFrame(rows, columns=["x", "y"]).assign(
        side=np.where(rows[:, 0] > 1.5, "far", "near")
    )
    assert (
        MixtureClassifier().fit(frame[:600], labels[:600]).score(frame[600:], labels[600:]) > 0.97
    )


@pytest.mark.parametrize("estimator", [Mixture(3, family="gaussian"), MixtureClassifier(1)])
def test_the_options_of_a_named_family_can_be_searched_over(estimator):
    search = GridSearchCV(estimator, {"family__covariance": ["spherical", "full"]})
    assert search.fit(*blobs(900, spacing=1.5)).best_params_ == {"family__covariance": "full"}
    with pytest.raises(MixpipeError, match="Did you mean"):
        estimator.set_params(family__covarience="diag")


def test_a_model_without_classes_is_no_classifier(tmp_path):
    Mixture(2).fit(blobs()[0]).save(tmp_path / "model.h5")
    with pytest.raises(MixpipeError, match="no classifier"):
        MixtureClassifier.load(tmp_path / "model.h5")


@pytest.mark.parametrize("seed", range(4))
def test_unknown_rows_help_to_count_a_classs_components(seed):
    rng, clusters = np.random.default_rng(seed), np.arange(450) % 3
    rows = rng.normal(np.array([[0, 0], [8, 0], [16, 4]])[clusters])
    classes = np.array(["outer", "inner", "outer"], dtype=object)[clusters]
    known = np.where(np.arange(450) < 18, classes, None)
    model = Mixture(subclasses=True).fit(rows, known=known)
    assert list(model.component_classes_) == ["inner", "outer", "outer"]
    assert (model.component_classes_[model.predict(rows)] == classes).mean() > 0.99


def test_a_sound_fit_beats_one_that_collapses_only_when_the_classes_are_joined(shared_data):
    rows = pd.read_csv(shared_data / "labelled/banknote.csv")
    labels = rows.pop("known_class")
    seen, _, classes, _ = train_test_split(
        rows, labels, test_size=0.4, random_state=0, stratify=labels
    )
    assert not MixtureClassifier().fit(seen, classes).mixture_.warnings_
