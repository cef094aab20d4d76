import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support import assert_never_falls, blobs, coins, counts, textbook, with_missing

from mixpipe import MixpipeError, Mixture
from mixpipe.algorithms import EM, VBEM
from mixpipe.backends import CPU
from mixpipe.families import Auto, Mixed

GROUPS = {
    "poisson": ["visits"],
    "gaussian": ["a", "b"],
    "bernoulli": ["flag"],
    "categorical": ["colour"],
}


def table(n_rows=300, holes=0.0):
    numbers, labels = blobs(n_rows, 2)
    cells = np.column_stack(
        [numbers[:, 0], counts(n_rows, 2)[0], coins(n_rows, 1)[0], numbers[:, 1]]
    )
    frame = pd.DataFrame(with_missing(cells, holes), columns=["a", "visits", "colour", "flag", "b"])
    frame["colour"] = (frame["colour"] // 4).clip(0, 2).map({0: "red", 1: "green", 2: "blue"})
    return frame, labels


@pytest.mark.parametrize("algorithm", [EM, VBEM])
@pytest.mark.parametrize("holes", [0, 0.1])
def test_with_one_component_the_groups_are_separate_fits(algorithm, holes):
    # A row with no Gaussian cell is left out of that fit alone, but loosens the whole's ELBO.
    frame = table(holes=holes)[0].dropna(subset=GROUPS["gaussian"], how="all")
    whole = Mixture(1, family=Mixed(GROUPS), algorithm=algorithm()).fit(frame)
    apart = {
        name: Mixture(1, family=name, algorithm=algorithm()).fit(frame[own])
        for name, own in GROUPS.items()
    }
    assert whole.history_[-1] == pytest.approx(sum(each.history_[-1] for each in apart.values()))
    assert whole.n_parameters_ == sum(each.n_parameters_ for each in apart.values())
    assert_allclose(whole.gaussian_covariances_, apart["gaussian"].covariances_, rtol=1e-5)
    assert_allclose(whole.poisson_rates_, apart["poisson"].rates_)


@pytest.mark.parametrize("algorithm", [EM, VBEM])
def test_blocks_with_and_without_holes_add(algorithm):
    frame, labels = table()
    frame.loc[:40:3, "a"] = np.nan
    fits = [
        textbook(3, 15, algorithm, family=Mixed(GROUPS), init=labels, backend=CPU(2, size)).fit(
            frame
        )
        for size in (50, 300)
    ]
    assert_never_falls(fits[0].history_)
    assert_allclose(fits[0].history_[-1], fits[1].history_[-1], rtol=1e-9)


@pytest.mark.parametrize(
    "family",
    [
        Auto("auto"),
        Mixed(
            {"student_t": ["a", "b"], "poisson": ["visits"]},
            {"student_t": {"degrees_of_freedom": 9}},
        ),
    ],
)
def test_a_mixed_model_is_saved_whole(family, tmp_path):
    frame, labels = table(holes=0.1)
    model = Mixture(3, family=family).fit(frame)
    assert adjusted_rand_score(labels, model.predict(frame)) > 0.8
    model.save(tmp_path / "model.h5")
    loaded = Mixture.load(tmp_path / "model.h5")
    assert_array_equal(loaded.score_samples(frame), model.score_samples(frame))
    assert loaded.n_parameters_ == model.n_parameters_
    filled = loaded.impute(frame)
    assert not filled.isna().any(axis=None)
    pd.testing.assert_frame_equal(filled.where(frame.notna()), frame)


def decided(frame):
    return {
        part.name: list(part.family.columns)
        for part in Mixture(1).fit(frame)._fit.model.family.parts
    }


def test_auto_decides_from_the_columns():
    frame, _ = table(holes=0.1)
    assert decided(frame) == {
        "gaussian": ["a", "b"],
        "categorical": ["visits", "colour"],  # The counts have few values.
        "bernoulli": ["flag"],
    }
    assert decided(np.exp(frame[["a", "b"]])) == {"transformed": ["a", "b"]}
    assert decided(frame[["visits"]]) == {"transformed": ["visits"]}  # They are skewed.
    assert decided(frame[["flag"]]) == {"bernoulli": ["flag"]}
    assert decided(frame[["flag"]] + 1) == {"categorical": ["flag"]}
    assert decided(frame[["flag", "colour"]]) == {"categorical": ["flag", "colour"]}


def test_lists_and_nullable_types_are_read_like_plain_frames():
    frame, _ = table(holes=0.1)
    expected = Mixture(2).fit(frame).log_likelihood_
    for form in (
        frame.convert_dtypes(),
        frame.astype({"colour": "category"}),
        frame.to_numpy().tolist(),
    ):
        assert Mixture(2).fit(form).log_likelihood_ == pytest.approx(expected)


def test_penguins_fit_as_they_come(shared_data):
    frame = pd.read_csv(shared_data / "penguins.csv")
    model = Mixture().fit(frame)
    purity = pd.crosstab(model.predict(frame), frame["species"]).max(axis=1).sum() / len(frame)
    assert model.n_components_ >= 3
    assert purity > 0.98


@pytest.mark.parametrize(
    ("family", "column", "message"),
    [
        ("gaussian", 0.5, "'colour' holds text"),
        (Mixed({"poisson": ["vistis"]}), 0.5, "Did you mean 'visits'"),
        (Mixed({"poisson": ["a"]}), 0.5, "Row 1, column 'a'"),
        (Mixed({"poisson": ["visits"], "gaussian": [1]}), 0.5, "'visits' twice"),
        ("auto", [f"id{n}" for n in range(300)], "'extra' has 300 values"),
        ("auto", [1.5] * 299 + ["n/a"], "Row 300, column 'extra' holds 'n/a'"),
        ("auto", pd.date_range("2020", periods=300), "'extra' holds dates"),
    ],
)
def test_columns_that_do_not_suit_are_named(family, column, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(2, family=family).fit(table()[0].assign(extra=column))


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical([0, 1, 2] * 100),
        pd.Categorical([True, False, True] * 100),
        pd.cut([0, 1, 2] * 100, 3),
        pd.array([True, False, True] * 100, "boolean"),
        pd.Categorical(["low", "mid", "high"] * 100, ["low", "mid", "high"], ordered=True),
    ],
)
def test_imputing_keeps_a_columns_own_values_and_type(column):
    whole = pd.DataFrame({"x": blobs(size=1)[0][:, 0] + [0, 30, 60] * 100, "c": column})
    holed = whole.copy()
    holed.loc[::7, "c"] = None
    pd.testing.assert_frame_equal(Mixture(3).fit(holed).impute(holed), whole)


def test_a_number_that_labels_a_column_names_it():
    frame = pd.DataFrame({1: counts()[0][:, 0], 2: blobs()[0][:, 0]})
    assert Mixture(2, family=Mixed({"poisson": [1]})).fit(frame).family_.groups["poisson"] == ["1"]
