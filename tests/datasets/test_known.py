"""A table's column of known classes, and the columns that a fit has it include."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from mixpipe import MixpipeError

NAN = np.nan


@pytest.fixture
def written(tmp_path):
    def write(cells, separator=","):
        lines = [("Class", "x"), *((cell, row % 3) for row, cell in enumerate(cells))]
        text = "".join(f"{first}{separator}{second}\n" for first, second in lines)
        (path := tmp_path / "t.csv").write_text(text)
        return path

    return write


@pytest.mark.parametrize(
    ("cells", "options", "classes", "codes"),
    [
        (["b", "", "a", "NA", "b", "none"], {}, ["a", "b", "none"], [1, NAN, 0, NAN, 1, 2]),
        (["10", "2.0", "", "2", "-", "-1"], {}, [-1, 2, 10], [2, 1, NAN, 1, NAN, 0]),
        (["10", "2.5", "?"], {}, [2.5, 10.0], [1, 0, NAN]),
        (["1", "-99.0", "3"], {"missing": ["-99"]}, [1, 3], [0, NAN, 1]),
        (["01", "1", ""], {}, ["01", "1"], [0, 1, NAN]),
        (["1", "1.0", ""], {"text": ["class"]}, ["1", "1.0"], [0, 1, NAN]),
        (["1", "1", "1", "2", "x"], {}, ["1", "2", "x"], [0, 0, 0, 1, 2]),
        (["cat", "Cat", "dog", "cat"], {}, ["cat", "dog"], [0, 0, 1, 0]),
        (["true", "", "false"], {"label": "class"}, ["false", "true"], [1, NAN, 0]),
    ],
)
def test_the_classes_are_coded_in_the_last_column(alike, written, cells, options, classes, codes):
    data = alike(written(cells), known="class", header=True, **options)
    assert (data.columns, data.levels) == (("x", "Class"), {})
    assert_array_equal(data.known, np.array(classes), strict=True)
    assert_array_equal(data.rows[:, -1], codes)
    assert ("missing" in data.reading[-1]) == np.isnan(codes).any()


def test_decimal_commas_are_numbers(alike, written):
    data = alike(written(["10", "2,5", ""], ";"), known="class", decimal=",", header=True)
    assert data.known.tolist() == [2.5, 10]


@pytest.mark.parametrize("dtype", [float, "Int64", "string"])
def test_a_typed_file_gives_the_same_classes(alike, tmp_path, dtype):
    known = pd.Series([None] * 1200 + [10, 2] * 5, dtype="Int64").astype(dtype)
    frame = pd.DataFrame({"known": known, "x": np.arange(1210) % 7 / 2})
    frame.to_parquet(path := tmp_path / "t.parquet")
    data = alike(path, chunks=[20_000], known="known")
    assert data.known.tolist() == [2, 10]
    assert_array_equal(data.rows[-11:-8, 1], [NAN, 1, 0])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["", "NA", ""], "must name 1 to 1,000 classes .*, not 0"),
        (range(1001), "must name 1 to 1,000 classes .*, not 1,001"),
    ],
)
def test_what_cannot_be_classes_is_refused(alike, written, cells, message):
    with pytest.raises(MixpipeError, match=message):
        alike(written(cells), chunks=[2000], known="class", header=True)


def test_included_columns_are_read_whatever_their_other_role(alike, tmp_path):
    rows = np.arange(60)
    frame = pd.DataFrame({"id": rows, "x": rows % 7 / 2, "w": 1 + rows % 2, "kind": rows % 3})
    frame.to_csv(tmp_path / "t.csv", index=False)
    frame.to_parquet(tmp_path / "t.parquet")
    for path in tmp_path / "t.csv", tmp_path / "t.parquet":
        data = alike(path, [2000], ["ID", "w", "kind"], weight="w", label="kind")
        assert_array_equal(data.rows, frame)
        assert_array_equal([data.weights, data.labels], frame[["w", "kind"]].T)
