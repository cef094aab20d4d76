import shutil

import numpy as np
import pandas as pd
import pytest

from mixpipe.cli import main

BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Runs the command, and gives the folder that it wrote."""

    def command(*words, status=0):
        folder = tmp_path_factory.mktemp("report") / "results"
        key = "hydra.sweep.dir" if "-m" in words else "hydra.run.dir"
        assert main([*words, f"{key}={folder}"]) == status
        return folder

    return command


@pytest.fixture(scope="session")
def awkward_table(tmp_path_factory):
    """Two clear groups, under names that a page, a template or a shell might act on."""
    rng, group = np.random.default_rng(0), np.arange(120) % 2
    columns = {
        "<script>alert(1)</script>": rng.normal(10 + 30 * group).round(2),
        "it's $a$ {{ 7*7 }} ${b} 重量": rng.normal(500 * group, 20).round(2),
        "kind": np.where(group, '<img src="x">', "</td>&amp;"),
        "visits": rng.poisson(2 + 9 * group),
    }
    columns["<script>alert(1)</script>"][16] = 4.25
    path = tmp_path_factory.mktemp("data") / "it's <b>, ${x} é.csv"
    pd.DataFrame(columns).to_csv(path, index=False)
    return path


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="Playwright is not installed")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=BROWSER_FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    """A phone's screen. The test fails if the page reports an error or fetches anything."""
    page, problems = browser.new_page(viewport={"width": 375, "height": 700}), []

    def check(request):
        opened = request.is_navigation_request() and request.url.startswith("file:")
        if not (opened or request.url.startswith("data:")):
            problems.append(request.url)

    page.on("request", check)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    yield page
    page.close()
    assert not problems
