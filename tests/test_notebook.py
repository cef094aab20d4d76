import pickle
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from support import blobs

from mixpipe import Data, MixpipeError, Mixture, viz
from mixpipe.fitting.plan import Plan
from mixpipe.store.folder import RunFolder

pytestmark = pytest.mark.slow

FRAME = pd.DataFrame(blobs(size=2)[0], columns=["<script>", "$ cost $"])


def test_plot_draws_what_a_run_draws(tmp_path):
    folder = RunFolder(tmp_path / "run")
    folder.create({})
    folder.fit(Data(FRAME.to_numpy(), tuple(FRAME)), Plan())
    drawn = {
        path.name: path for path in viz.draw(folder.trace(), folder.path) if path.suffix != ".tsv"
    }
    gallery = Mixture().fit(FRAME).plot()
    assert gallery.keys() == drawn.keys()
    for path in gallery.save(tmp_path / "notebook"):
        if path.suffix == ".png":
            ours, theirs = (
                np.array(Image.open(BytesIO(each.read_bytes())))
                for each in (path, drawn[path.name])
            )
            assert (ours == theirs).mean() > 0.999, path.name
    assert Mixture.load(folder.path).plot("objective")._repr_html_().count("<img") == 1


def test_a_model_that_is_passed_on_holds_no_rows(tmp_path):
    model = Mixture(3).fit(FRAME)
    model.save(tmp_path / "model.h5")
    stored = pickle.dumps(model) + (tmp_path / "model.h5").read_bytes()
    # Each column's median is kept, and nothing else.
    assert sum(cell.tobytes() in stored for cell in FRAME.to_numpy().ravel()) == 2
    assert model.plot("weights")
    with pytest.raises(MixpipeError, match="Figures need rows"):
        Mixture.load(tmp_path / "model.h5").plot()


def test_a_fitted_model_shows_its_components_and_text_stays_text():
    model = Mixture(3)
    assert "Mixture" in model._repr_html_()
    page = model.fit(FRAME)._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_the_trace_holds_the_least_likely_of_all_rows(tmp_path):
    rows, folder = blobs(40_000)[0], RunFolder(tmp_path)
    folder.create({})
    folder.fit(Data(rows), Plan(n_components=3))
    unlikely, model = folder.trace().unlikely, Mixture.load(tmp_path)
    expected = model.score_samples(rows).argsort()[:10]
    np.testing.assert_array_equal(unlikely["row"], expected + 1)
    np.testing.assert_array_equal(unlikely["cells"], rows[expected])
    np.testing.assert_array_equal(unlikely["component"], model.predict(rows[expected]))
