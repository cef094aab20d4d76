"""Figures and pages of models with noise, known classes and covariates."""

import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

from mixpipe import Data, Mixture, viz
from mixpipe.algorithms import EM
from mixpipe.core.registry import create
from mixpipe.fitting.plan import Plan
from mixpipe.report import summary_html
from mixpipe.report.run import write_run_page
from mixpipe.store.folder import RunFolder
from mixpipe.store.recorder import Recorder
from mixpipe.viz.artists import Dots
from mixpipe.viz.figures.histogram import Histogram
from mixpipe.viz.key import Key

pytestmark = pytest.mark.slow


def table(columns, known=False):
    """Two clusters and some outliers. The last column would predict the cluster."""
    rng, side = np.random.default_rng(0), np.arange(200) % 2
    makers = {
        "real": lambda: np.where(
            np.arange(200) < 20, rng.uniform(-30, 30, 200), rng.normal(6 * side)
        ),
        "count": lambda: rng.poisson(2 + 8 * side),
        "flag": lambda: rng.binomial(1, 0.1 + 0.8 * side),
        "age": lambda: rng.normal(side),
    }
    rows = np.column_stack([makers[name.rstrip("123")]() for name in columns]).astype(float)
    data = Data(rows, tuple(columns), labels=np.where(np.arange(200) < 20, 2, side))
    if not known:
        return data
    codes = np.where(np.arange(200) >= 150, side, np.nan)
    classes = np.array(["<b>", "$a^$"])
    return replace(data, rows=np.c_[rows, codes], columns=(*columns, "known"), known=classes)


def still(name, trace):
    return next(iter(create("visualisation", name).draw(trace)))[1]


def page_of(trace, path):
    write_run_page(RunFolder(path), trace)
    return (path / "report.html").read_text(encoding="utf-8")


def texts(artists):
    return [artist.get_text() for artist in artists]


@pytest.mark.parametrize(
    ("columns", "algorithm", "settings", "own"),
    [
        (
            "age real1 real2",
            "em",
            {"covariates": ["age"], "bootstrap": 5, "max_iter": 60},
            "clusters density",
        ),
        ("real1 real2 real3", "vbem", {}, "clusters pairs intervals"),
        ("real count flag", "gibbs", {}, "clusters histogram counts profiles chains marginals"),
    ],
)
def test_every_figure_and_the_page_take_them(fit, tmp_path, columns, algorithm, settings, own):
    family = create(
        "family", "mixed", {"groups": {"poisson": ["count"]} if "count" in columns else {}}
    )
    data = table(columns.split(), known=True)
    trace = fit(data, 3, family, algorithm, noise=True, search=False, **settings)
    assert {path.stem for path in viz.draw(trace, tmp_path)} >= {"confusion", *own.split()}
    assert Key(trace.model).names[:2] == ["0: <b>", "1: $a^$"]
    page = page_of(trace, tmp_path)
    assert "0: &lt;b&gt;" in page
    assert "<td>noise</td>" in page  # Its weight has an interval.


def test_noise_has_its_own_curve_weight_and_column(fit, tmp_path):
    data = table(["real"])
    trace = fit(data, 2, noise=True, max_iter=20)
    fitted, noise = trace.model.parameters, trace.model.noise_weight
    lines = next(iter(Histogram(frames=1).draw(trace)))[1].axes[0].lines
    x = lines[0].get_xdata()
    spreads = np.sqrt(fitted["covariances"].reshape(2, 1))
    own = fitted["weights"][:, None] * norm.pdf(x, fitted["means"], spreads)
    flat = noise / np.ptp(data.rows) * ((x >= data.rows.min()) & (x <= data.rows.max()))
    expected = [np.exp(trace.model.log_density(x[:, None])), *own, flat]
    np.testing.assert_allclose([line.get_ydata() for line in lines], expected, atol=1e-12)

    weights = still("weights", trace)
    assert texts(weights.legends[0].get_texts()) == ["0", "1", "noise"]
    ends = [line.get_ydata()[-1] for line in weights.axes[0].lines]
    np.testing.assert_allclose(ends, [*fitted["weights"], noise])

    axes = still("confusion", trace).axes[0]
    assert texts(axes.get_xticklabels())[-1] == "noise"
    assert axes.collections[0].get_array().argmax(axis=1).tolist() == [0, 1, 2]
    assert page_of(trace, tmp_path).partition('id="unlikely"')[2].count("</span>noise</td>") == 10


def test_noise_stays_last_when_a_component_has_emptied(fit):
    trace = fit(table(["real"]), 3, noise=True)
    fewer = trace.model.family.keeping(trace.model.parameters, np.array([2, 0]))
    course = viz.Course(replace(trace, model=replace(trace.model, parameters=fewer), kept=[2, 0]))
    assert course.key.names == ["0", "1", "2 (emptied)", "noise"]
    found = course.responsibilities(0, trace.sample.rows)
    expected = trace.model_at(0).responsibilities(trace.sample.rows)
    np.testing.assert_array_equal(found, expected[:, [2, 0, 1, 3]])


def test_covariates_are_tabled_and_not_drawn(fit):
    trace = fit(table(["real1", "age", "real2"]), 2, covariates=["age"])
    axes = still("clusters", trace).axes[0]
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("real1", "real2")
    profiles, _, logits = summary_html(trace.model, {}).partition('<table class="logits">')
    assert ">age<" not in profiles
    slope = re.search(r">age</th><td>(.*?)</td>", logits)[1]
    assert float(slope) == pytest.approx(trace.model.parameters["logits"][1, 1], rel=1e-3)


def test_subclasses_share_their_class_name(fit):
    trace = fit(table(["real1", "real2"], known=True), 2, subclasses=True)
    classes = trace.model.classes[trace.model.family.owners]
    assert Key(trace.model).names == [f"{k}: {name}" for k, name in enumerate(classes)]
    assert len(still("clusters", trace).legends[0].get_texts()) == 4


def test_a_run_stopped_during_its_search_is_drawn(tmp_path):
    from mixpipe.fitting.runner import fit

    folder, data = RunFolder(tmp_path), table(["real1", "real2"], known=True)
    plan = Plan(create("family", "gaussian"), EM(), noise=True)
    folder.create({})
    recorder = Recorder(tmp_path / "trace.h5", data, plan, {})

    def stop(progress):
        recorder(progress)
        if progress.checkpoint:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(recorder.data, plan, stop)
    recorder.write("interrupted")
    trace = folder.trace()
    assert len(trace.iterations) == 1
    names = {path.name for path in viz.draw(trace, tmp_path)}
    assert names == {"objective.png", "clusters.png", "density.png", "density.tsv"}
    assert "did not finish" in page_of(trace, tmp_path)


@pytest.mark.parametrize("stored", [True, False])
def test_a_known_outlier_is_coloured_by_its_class(fit, monkeypatch, stored):
    data = table(["real1", "real2", "real3"], known=True)
    data.rows[199, :3] = 29, -29, 29
    trace = fit(data, noise=True) if stored else Mixture(2, noise=True).fit(data)._trace
    blended = []
    monkeypatch.setattr(Dots, "blend", lambda self, found, colours: blended.append(found))
    assert trace.model.labels(trace.sample.rows)[199] == -1
    for name in ("pairs", "clusters"):
        still(name, trace)
        np.testing.assert_allclose(
            blended.pop(), trace.model.responsibilities(data.rows), atol=1e-6
        )
