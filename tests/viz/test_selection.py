from types import SimpleNamespace

import numpy as np
import pytest

from mixpipe import viz
from mixpipe.core.registry import create
from mixpipe.viz.figures.selection import Selection
from mixpipe.viz.output import encode


def figure_of(criterion, sizes, structures, values, collapsed, chosen, **more):
    table = {
        "n_components": np.array(sizes),
        "covariance": np.array(structures),
        "collapsed": np.array(collapsed, bool),
        criterion: np.array(values, float),
        "chosen": np.arange(len(sizes)) == chosen,
        "criterion": np.full(len(sizes), criterion),
        **{name: np.array(column) for name, column in more.items()},
    }
    ((_, figure),) = Selection().draw(SimpleNamespace(selection=table))
    encode(figure)
    return figure


def ranked(axes):
    return [text.get_text() for text in axes.get_yticklabels()]


@pytest.mark.slow
@pytest.mark.parametrize(("criterion", "sign"), [("bic", 1), ("icl", 1), ("held_out", -1)])
def test_the_best_are_ranked_and_a_collapsed_fit_leaves_the_axis_alone(criterion, sign):
    values = sign * np.array([130, 100, 110, 140, 105, -1e9])
    structures = ["EII"] * 3 + ["VVV"] * 3
    figure = figure_of(criterion, [1, 2, 3] * 2, structures, values, [0] * 5 + [1], 1)
    curves, ranking = figure.axes
    lines = {line.get_label(): line for line in curves.lines}
    np.testing.assert_array_equal(lines["VVV"].get_ydata(), [*values[3:5], np.nan])
    assert lines["chosen"].get_xydata().tolist() == [[2, sign * 100]]
    assert lines["collapsed, set aside"].get_xdata().tolist() == [3]
    assert np.ptp(curves.get_ylim()) < 60
    assert ranked(ranking)[:3] == ["K = 2, EII", "K = 2, VVV", "K = 3, EII"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (("elbo", [3], [""], [-5], [0], 0), ["K = 3"]),
        (("elbo", [4, 3], ["E", "V"], [-9, -5], [0, 0], 1), ["K = 3, V", "K = 4, E"]),
        (("bic", [2, 2], ["E", "V"], [9, -1e9], [0, 1], 0), ["K = 2, E", "K = 2, V"]),
        (("aic", [2, 2], ["E", "V"], [9, 5], [1, 1], 1), ["K = 2, V", "K = 2, E"]),
    ],
)
def test_without_a_curve_every_model_is_ranked(table, expected):
    (axes,) = figure_of(*table).axes
    assert ranked(axes) == expected
    assert np.ptp(axes.get_xlim()) < 10


def test_it_suits_the_runs_that_chose_a_model(fit, trace_of):
    assert not Selection().suits(trace_of("synthetic_2d"))
    data = create("dataset", "synthetic_2d").load().thin(100)
    trace = fit(
        data, "auto", create("family", "gaussian", {"covariance": "auto"}), max_components=3
    )
    assert Selection().suits(trace)
    assert dict(viz.render(Selection(), trace)).keys() == {"figures/selection.png"}


def test_a_rough_fit_is_hollow_and_has_no_gap_beside_it():
    more = {"converged": [True, True, False], "rough_score": [np.nan, np.nan, 12]}
    figure = figure_of("bic", [1, 2, 3], [""] * 3, [20, 10, np.nan], [0] * 3, 1, **more)
    curves, ranking = figure.axes
    assert [text.get_text() for text in ranking.texts[:3]] == ["chosen", "rough", "+10.0"]
    solid = next(line for line in curves.lines if line.get_linestyle() == "-")
    np.testing.assert_equal(solid.get_ydata(), [20, 10, np.nan])
