import shutil
from base64 import b64decode
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(run, awkward_table):
    return run(
        "dataset=table",
        f"dataset.path={awkward_table}",
        "family=mixed",
        "family.groups.poisson=[visits]",
        "max_components=3",
        "bootstrap=10",
        "viz=[clusters,objective]",
    )


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def test_the_slider_shows_the_gifs_own_frames(page, run, tmp_path):
    words = "n_components=3", "init=random", "search=false", "viz_options.clusters.frames=6"
    folder = run(*words, "viz=clusters")
    # Sent on alone, as it would be by mail.
    page.goto(shutil.copyfile(folder / "report.html", tmp_path / "sent.html").as_uri())
    slider, seen = page.locator("input[type=range]"), set()
    with Image.open(folder / "figures" / "clusters.gif") as gif:
        last = gif.n_frames - 1
        for frame in (0, 3, last, 1):
            slider.fill(str(frame))
            address = page.locator("canvas").evaluate("canvas => canvas.toDataURL()")
            shown = Image.open(BytesIO(b64decode(address.partition(",")[2]))).convert("RGB")
            gif.seek(frame)
            assert np.array_equal(shown, gif.convert("RGB"))
            seen.add(address)
    assert len(seen) == 4
    page.get_by_text("Play").click()
    page.get_by_text(f"{last + 1} / {last + 1}").wait_for()
    assert fits(page)


def test_a_runs_page_has_every_part_and_keeps_text_as_text(page, folder, awkward_table):
    page.goto((folder / "report.html").as_uri())
    assert page.title() == f"2 groups in {awkward_table.name}"
    table, profile = pd.read_csv(awkward_table), page.inner_text(".profile")
    assert all(text in profile for text in [*table.columns, *table["kind"]])
    assert "chosen" in page.inner_text("#selection")
    assert "visits: mean" in page.inner_text("#intervals")
    assert page.locator("#unlikely tbody th").first.inner_text() == "17"
    assert "4.25" in page.inner_text("#unlikely")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 2
    assert fits(page)
    page.locator("img").first.click()
    assert fits(page)


def test_a_sweeps_page_shows_failures_and_links_to_its_jobs(page, run):
    words = "dataset=ring", "n_components=1,2", "family=gaussian,bernoulli", "search=false"
    address = (run("-m", *words, "viz=none", status=1) / "report.html").as_uri()
    page.goto(address)
    assert "2 jobs failed" in page.inner_text(".lead")
    assert page.locator(".warning").count() == 2
    assert page.evaluate("document.images[0].naturalWidth") > 0
    assert fits(page)
    links = page.locator(".ranking a")
    assert links.count() == 2
    for place in range(2):
        size = links.nth(place).locator("xpath=../../td[3]").inner_text()
        links.nth(place).click()
        page.wait_for_url(lambda url: url != address)
        assert page.inner_text("h1").startswith(f"{size} group")
        page.goto(address)
