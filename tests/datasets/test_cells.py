"""Numbers and levels as people write them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mixpipe import Mixture
from mixpipe.datasets import Table


def column(cells):
    return pd.DataFrame({"x": np.arange(len(cells)) / 4, "v": cells}).to_csv(index=False)


def german(text):
    return text.translate(str.maketrans(",.", ".,"))


STYLES = {
    "grouped": "{:,.2f}".format,
    "german": lambda value: german(f"{value:,.2f}"),
    "french": lambda value: german(f"{value:,.2f}").replace(".", "\N{NARROW NO-BREAK SPACE}"),
    "swiss": lambda value: f"CHF {value:,.2f}".replace(",", "'"),
    "dollars": lambda value: f"{'-' * (value < 0)}${abs(value):,.2f}",
    "code": "USD {:.2f}".format,
    "euros": lambda value: german(f"{value:,.2f} €"),
    "accounts": lambda value: f"(${-value:,.2f})" if value < 0 else f"${value:,.2f} ",
    "brackets": lambda value: f"({-value:.2f})" if value < 0 else f"{value:.2f}",
    "minus": lambda value: f"{value:.2f}".replace("-", "\N{MINUS SIGN}"),
    "unit": "{:.2f} mm".format,
    "degrees": "{:.2f}°C".format,
    "percent": lambda value: f"{100 * value:.0f}%",
    "wide": lambda value: f"{value:.2f}".translate({48 + n: 0xFF10 + n for n in range(10)}),
}


@given(st.sampled_from([*STYLES]), st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=9))
def test_dressed_numbers_are_read_back(tmp_path_factory, style, cents):
    values = [0.25, -1234.5, *(each / 100 for each in cents)]
    path = tmp_path_factory.getbasetemp() / "dressed.csv"
    path.write_text(column([*map(STYLES[style], values)]), "utf-8")
    np.testing.assert_allclose(Table(str(path)).load().rows[:, 1], values, rtol=1e-15)


@pytest.mark.parametrize("style", STYLES)
def test_each_style_beside_missing_cells(load, style):
    values = np.random.default_rng(0).normal(0, 3000, 40).round(2).tolist()
    data = load(column([*map(STYLES[style], values), "", "n/a", "#NULL!"]))
    np.testing.assert_allclose(data.rows[:, 1], [*values, *[np.nan] * 3], rtol=1e-15)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ('a,v\n1,"1,126"\n2,820\n', [1126, 820]),
        ('a,v\n1,"$1,200"\n2,"$2,500"\n', [1200, 2500]),
        ('a,v\n1,"3,355,932"\n2,"12,34,567"\n', [3355932, 1234567]),
        ("a;v\n1;1,126\n2;820\n", [1126, 820]),
        ("a;v\n1,5;1,126\n2;820\n", [1.126, 820]),
        ("a;v\n1,5;1.126\n2;820\n", [1126, 820]),
        ("a,v\n1,1 year\n2,2 years\n3,3 years\n4,0\n", [1, 2, 3, 0]),
    ],
)
def test_the_other_cells_settle_what_a_mark_means(load, text, values):
    assert load(text).rows[:, 1].tolist() == values


@pytest.mark.parametrize(
    "levels",
    [
        "0|1|2|3|4|5+",
        "<1|1|2|10|>10",
        "1 - Poor|2|3|9|10 - Excellent",
        "64GB|128GB|256GB",
        "512MB|2GB|1TB",
        "Under 18|18-24|25-100|Over 100|Refused",
        "$5,000 to $9,999|$10,000 to $19,999|$100,000 or more",
        "Q1|Q2|Q10",
        "Strongly disagree|Disagree|Neutral|Agree|Don't know",
        "AA|Aa|aa",
    ],
)
def test_levels_come_in_their_natural_order(load, levels):
    levels = levels.split("|")
    codes = np.random.default_rng(0).permutation(np.arange(90) % len(levels))
    data = load(column(np.take(levels, codes)))
    assert data.levels == {"v": tuple(levels)}
    np.testing.assert_array_equal(data.rows[:, 1], codes)


def test_spellings_of_one_answer_are_one_level(load):
    text = column(["Male", "male", "MALE ", "Male", "Female", "female.", "Female", "é", "e\u0301"])
    data = load(text)
    assert data.rows[:, 1].tolist() == [1, 1, 1, 1, 0, 0, 0, 2, 2]
    assert data.levels["v"][:2] == ("Female", "Male")
    assert "other spellings merged" in data.reading[2]
    assert len(load(text, text=["v"]).levels["v"]) == 7


@pytest.mark.parametrize("form", ["frame", "polars", "arrow", "parquet", "feather"])
def test_ordered_categories_are_ordinal(tmp_path, form):
    order, rng = ["none", "some", "lots"], np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=60), "plain": rng.choice(order, 60)})
    frame["v"] = pd.Categorical(rng.choice(order, 60), order, ordered=True)
    if form in ("parquet", "feather"):
        getattr(frame, f"to_{form}")(path := tmp_path / f"t.{form}")
        frame = Table(str(path)).load()
    elif form == "polars":
        polars = pytest.importorskip("polars")
        frame = polars.DataFrame(frame.to_dict("list"), schema_overrides={"v": polars.Enum(order)})
    elif form == "arrow":
        frame = pytest.importorskip("pyarrow").table(frame)
    family = Mixture(2).fit(frame)._fit.model.family
    assert family.levels == {"plain": ("lots", "none", "some"), "v": tuple(order)}
    assert {part.name: part.family.columns for part in family.parts}["ordinal"] == ("v",)
