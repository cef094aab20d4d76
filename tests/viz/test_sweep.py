import pytest
from PIL import Image

from mixpipe.viz import draw_sweep
from mixpipe.viz.sweep import sweep_figure


def job(found, **swept):
    return {"job": 0, "status": "converged", "n_components_found": found, "bic": None, **swept}


def test_a_key_that_spans_decades_gets_a_log_axis_and_seeds_are_averaged():
    jobs = [
        job(found, seed=seed, alpha0=alpha0)
        for alpha0, counts in [(100, [5, 5, 5]), (0.01, [3, 3, 6])]
        for seed, found in enumerate(counts)
    ]
    jobs.append({"job": 6, "status": "failed", "seed": 0, "alpha0": 1})
    figure = sweep_figure(jobs, ["seed", "alpha0"])
    (axes,) = figure.axes
    assert (axes.get_xlabel(), axes.get_xscale()) == ("alpha0", "log")
    assert axes.lines[1].get_xydata().tolist() == [[0.01, 4], [100, 5]]
    assert "1 failed" in figure.get_suptitle()


def test_other_keys_make_lines():
    jobs = [job(k, k=k, algorithm=name) for k in (2, 3) for name in ("em", "vbem", "gibbs")]
    figure = sweep_figure(jobs, ["algorithm", "k"])
    assert (figure.axes[0].get_xlabel(), figure.axes[0].get_xscale()) == ("k", "linear")
    assert figure.legends[0].get_texts()[1].get_text() == "algorithm=vbem"


def test_likelihoods_of_different_data_share_no_axis():
    scores = {"a": 10.0, "b": 9000.0}
    groups = [
        [job(k, data=name, k=k, bic=score + k, log_likelihood=-score) for k in (1, 2)]
        for name, score in scores.items()
    ]
    _, first, second = sweep_figure([*groups[0], *groups[1]], ["data", "k"], groups).axes
    assert (first.get_title(), second.get_title()) == ("data=a", "data=b")
    assert first.get_ylim()[1] < 20 < 8000 < second.get_ylim()[0]
    alone = [group[:1] for group in groups]
    (axes,) = sweep_figure([*alone[0], *alone[1]], ["data"], alone).axes
    assert axes.get_ylabel() == "components found"


@pytest.mark.parametrize(
    ("jobs", "swept"),
    [
        ([{"job": 0, "status": "failed", "k": 1}], ["k"]),
        ([job(2)], []),
        ([job(2, seed=0), job(3, seed=1)], ["seed"]),
        ([job(2, a="$x^$", b=None, c=[1]), job(3, a=1, b=True, c="$_$")], ["a", "b", "c"]),
    ],
)
def test_odd_sweeps_are_drawn(tmp_path, jobs, swept):
    draw_sweep(jobs, swept, tmp_path / "sweep.png")
    with Image.open(tmp_path / "sweep.png") as picture:
        assert picture.convert("L").getextrema()[0] < 100


@pytest.mark.parametrize("status", ["collapsed", "not mixed", "interrupted"])
def test_scores_that_would_mislead_are_left_out(status):
    jobs = [job(1, k=1, bic=50.0), job(2, k=2, bic=40.0), job(3, k=3, bic=-900.0, status=status)]
    figure = sweep_figure(jobs, ["k"])
    found, bic = figure.axes
    assert found.lines[0].get_ydata().tolist() == [1, 2, 3]
    assert bic.lines[0].get_ydata().tolist() == [50, 40]
    assert f"1 {status}" in figure.get_suptitle()
