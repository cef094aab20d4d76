"""A formula gives R's design matrix, and runs nothing."""

import numpy as np
import pandas as pd
import pytest

from mixpipe import Data, MixpipeError
from mixpipe.core.frames import encode_frame
from mixpipe.families import Regression

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": rng.normal(size=60),
        "x": rng.uniform(1, 2, 60),
        "a b": rng.normal(size=60),
        "class": rng.integers(3, size=60) * 5,
        "Sepal.Length": rng.normal(size=60),
        "g": rng.choice(["u", "v", "w"], 60),
    }
)
X, OTHER, CODE, G = FRAME["x"], FRAME["a b"], FRAME["class"], FRAME["g"]
V, W = G == "v", G == "w"


def design_of(formula):
    rows, levels = encode_frame(FRAME, names := tuple(FRAME.columns))
    family = Regression(formula).variants(Data(rows, names, levels=levels), False)[""]
    cases = family.design.cases(rows[:, [*map(names.index, family.columns)]])
    return dict(zip(family.terms, cases.design.T, strict=True))


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("1", {"intercept": 1}),
        ("x - 1", {"x": X}),
        ("-1 + `a b` + Sepal.Length", {"a b": OTHER, "Sepal.Length": FRAME["Sepal.Length"]}),
        ("0 + g", {"g[u]": G == "u", "g[v]": V, "g[w]": W}),
        ("C(class)", {"intercept": 1, "class[5]": CODE == 5, "class[10]": CODE == 10}),
        ("x*g - g", {"intercept": 1, "x": X, "x:g[v]": X * V, "x:g[w]": X * W}),
        ("0 + x:g", {"x:g[u]": X * (G == "u"), "x:g[v]": X * V, "x:g[w]": X * W}),
        ("0 + (x + `a b`):class", {"x:class": X * CODE, "a b:class": OTHER * CODE}),
        (
            "0 + x*`a b`:class",
            {"x": X, "a b:class": OTHER * CODE, "x:a b:class": X * OTHER * CODE},
        ),
        ("poly(x, 3)", {"intercept": 1, "x": X, "x^2": X**2, "x^3": X**3}),
        ("0 + I(2 * x^2 - 1e-1)", {"I(2 * x^2 - 0.1)": 2 * X**2 - 0.1}),
        ("0 + log(sqrt(x) + exp(-x))", {"log(sqrt(x) + exp(-x))": np.log(X**0.5 + np.exp(-X))}),
    ],
)
def test_terms(right, expected):
    found = design_of(f"y ~ {right}")
    assert [*found] == [*expected]
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values * np.ones(60))


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ open(x)", "cannot have open"),
        ("y ~ I(__import__(os))", "cannot have __import__"),
        ("y ~ I(x.sum())", "cannot have x.sum"),
        ("y ~ I((x).real)", "cannot have '.'"),
        ("y ~ I(x[0])", r"cannot have '\['"),
        ("y ~ log('x')", 'cannot have "\'"'),
        ("y ~ I(lambda: x)", "cannot have ':'"),
        ("y ~ I(x + 9^9^9^9)", "keep its terms finite"),
        ("y ~ log(class)", "column 'class' holds 0"),
        ("y ~ x / class", r"Write I\(x / class\)"),
        ("y ~ x^2", r"cannot have '\^'"),
        ("y ~ x +", "cannot be read"),
        ("y x", "needs one ~"),
        ("y ~ 0", "no term"),
        ("y ~ y", "both sides"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ log(g)", "holds text"),
        ("g ~ x", "two levels"),
        ("y ~ poly(x, 99)", "degree from 1"),
        ("y ~ x + I(2 * x)", r"'I\(2 \* x\)' is constant, or follows"),
        ("cbind(y, x) ~ g", "needs family.response=binomial"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "over 200 terms"),
    ],
)
def test_refusals(formula, cause):
    with pytest.raises(MixpipeError, match=cause) as caught:
        design_of(formula)
    assert "\n" not in str(caught.value)
