"""SPSS, Stata and SAS files."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from mixpipe.core.frames import Ordered

ROW = np.arange(90)
FRAME = pd.DataFrame(
    {
        "day": np.resize([3.0, 1, 2, 9], 90),
        "years": ROW % 20 + 0.0,
        "mood": ROW % 5 + 1.0,
        "income": np.where(ROW % 9, ROW * 100.0, -2),
    }
)
LABELS = {
    "day": {1: "Sunday", 2: "Monday", 3: "Friday", 9: "Unknown"},
    "mood": {1: "Sad", 5: "Happy"},
    "income": {-2: "Refused"},
}


def test_spss_labels_order_and_missing_codes(tmp_path, alike):
    pyreadstat.write_sav(
        FRAME,
        path := tmp_path / "t.sav",
        column_labels={"years": "Years at school"},
        variable_value_labels=LABELS,
        missing_ranges={"day": [9], "income": [{"lo": -9, "hi": -1}]},
        variable_measure={"mood": "ordinal"},
    )
    data = alike(path, [1000])
    assert data.levels == {
        "day": ("Sunday", "Monday", "Friday"),
        "mood": ("Sad", "2", "3", "4", "Happy"),
    }
    assert [isinstance(each, Ordered) for each in data.levels.values()] == [False, True]
    expected = FRAME.replace({"day": 9, "income": -2}, np.nan) - [1, 0, 1, 0]
    np.testing.assert_array_equal(data.rows, expected)
    assert data.column_notes["years"].title == "Years at school"


@pytest.mark.parametrize("missing", [{"day": [9]}, {"day": "unknown"}])
def test_stata_codes_can_be_called_missing(tmp_path, alike, missing):
    pyreadstat.write_dta(FRAME, path := tmp_path / "t.dta", variable_value_labels=LABELS)
    data = alike(path, [1000], missing=missing)
    assert data.levels["day"] == ("Sunday", "Monday", "Friday")
    assert np.isnan(data.rows).sum(axis=0).tolist() == [22, 0, 0, 0]


def test_sas(tmp_path, alike):
    pyreadstat.write_xport(FRAME.assign(ward=np.resize(["a", "b", ""], 90)), tmp_path / "t.xpt")
    data = alike(tmp_path / "t.xpt", [1000])
    np.testing.assert_array_equal(data.rows, FRAME.assign(ward=np.resize([0, 1, np.nan], 90)))


def test_labels_neither_make_nor_merge_levels(tmp_path, alike):
    frame = pd.DataFrame({"cigs": np.resize([0.0, 5, 10, 98, 99], 90), "scale": ROW % 4 + 1.0})
    labels = {"cigs": {98: "DK", 99: "Refused"}, "scale": {1: "low", 2: ".", 3: ".", 4: "high"}}
    pyreadstat.write_sav(frame, path := tmp_path / "t.sav", variable_value_labels=labels)
    data = alike(path, [1000], missing={"cigs": [98, 99]})
    assert data.levels == {"scale": ("low", ". (2)", ". (3)", "high")}
    np.testing.assert_array_equal(data.rows[:5, 0], [0, 5, 10, np.nan, np.nan])
