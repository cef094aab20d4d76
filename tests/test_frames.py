"""Every kind of frame gives what the same pandas frame gives."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from support import blobs

from mixpipe import MixpipeError, Mixture
from mixpipe.families import Auto

pytestmark = pytest.mark.slow

KINDS = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "table": pa.Table.from_pandas,
    "bare table": lambda frame: pa.table(frame).replace_schema_metadata(),
    "batch": pa.RecordBatch.from_pandas,
}


@pytest.fixture(params=KINDS)
def convert(request):
    return KINDS[request.param]


def people():
    (rows, labels), rng = blobs(size=2), np.random.default_rng(0)
    frame = pd.DataFrame(rows, columns=["height", "mass"]).assign(
        town=np.take(["Ayr", "Ely", "Rye"], labels),
        size=pd.Categorical(rng.choice(["S", "M", "L"], 300), ["S", "M", "L"]),
        smokes=pd.array(rng.random(300) < 0.3, "boolean"),
        age=pd.array(rng.integers(18, 90, 300), "Int64"),
    )
    return frame.mask(rng.random(frame.shape) < 0.05).assign(votes=labels == 0)


def numbers():
    return pd.DataFrame(blobs()[0], columns=["a", "b", "c"])


def unfitted():
    """One start and one structure, since only the reading of the frame differs."""
    return Mixture(3, family=Auto("full"), search=False)


def arrow(frame):
    return pa.table(frame.collect() if isinstance(frame, pl.LazyFrame) else frame)


@pytest.mark.parametrize("make", [people, numbers])
def test_a_frame_is_fitted_and_scored_as_in_pandas(convert, make, tmp_path):
    frame, other = make(), convert(make())
    expected, model = unfitted().fit(frame), unfitted().fit(other)
    assert model.family_.columns == tuple(model.feature_names_in_) == tuple(frame.columns)
    assert model.family_.levels == expected.family_.levels
    assert_array_equal(model.history_, expected.history_)
    for method in ("predict", "predict_proba", "score_samples", "score", "bic", "fit_predict"):
        assert_array_equal(getattr(model, method)(other), getattr(expected, method)(frame))
    assert_array_equal(model.partial_fit(other).weights_, expected.partial_fit(frame).weights_)
    model.save(tmp_path / "model.h5")
    assert Mixture.load(tmp_path / "model.h5").family_.columns == tuple(frame.columns)
    with pytest.raises(ValueError, match="same order"):
        model.predict(convert(frame[frame.columns[::-1]]))


def test_impute_returns_the_kind_of_frame_that_it_was_given(convert):
    model, other = unfitted().fit(people()), convert(people())
    filled = model.impute(other)
    assert type(filled) is type(other)
    assert arrow(filled).to_pydict() == model.impute(people()).to_dict("list")
    before, after = arrow(other).schema, arrow(filled).schema
    assert [name for name in before.names if before.field(name) != after.field(name)] == ["age"]
    assert arrow(filled).to_pandas()["age"].tolist() == arrow(filled)["age"].to_pylist()


def test_impute_keeps_an_enum():
    frame = pl.from_pandas(people()).cast({"size": pl.Enum(["S", "M", "L", "XL"])})
    filled = unfitted().fit(frame).impute(frame)
    assert filled["size"].dtype == frame["size"].dtype
    assert not filled["size"].has_nulls()


def test_a_stream_of_batches_is_read_once():
    stream = pa.table(people()).to_reader(max_chunksize=70)
    assert_array_equal(unfitted().fit_predict(stream), unfitted().fit_predict(people()))


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (pd.date_range("2020", periods=300), "'odd' holds dates"),
        ([[1, 2]] * 300, "column 'odd' holds"),
    ],
)
def test_a_column_that_cannot_be_fitted_is_named(convert, cells, message):
    with pytest.raises(MixpipeError, match=message):
        Mixture(2).fit(convert(numbers().assign(odd=cells)))
