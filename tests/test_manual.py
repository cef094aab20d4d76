"""Runs every fenced block of the manual, a page at a time, and follows its links.

A block is shell (`sh`, or no language), `python`, a file (`title="NAME"`, appended to), or `text`
or `math`, which are only shown. Commands are shortened by the rules in `shortened`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import unquote, urlsplit

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from mixpipe.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]

NOT_RUN = {
    r"python3 -m venv |pip install ": "it needs a package index; its extras are checked",
    r"pytest|ruff |mypy|lint-imports": ".ci/run runs it",
    r"python -m benchmarks|MIXPIPE_TEST_\w+=": "it is a measurement, which takes minutes",
}
ONLY_COMPOSED = {
    r"backend=gpu": "it needs a GPU",
    r"submitit_slurm": "it needs Slurm",
    r"experiment=mnist_\w+$": "it downloads MNIST",
}
PLACES = {"/shared/events": "events", "/big/disk": "."}


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        line = re.sub(r"(^|\s)#.*", "", line).replace(".venv/bin/", "")
        yield from filter(None, map(str.strip, line.split("&&")))


def shortened(words, draws):
    """A sweep takes each key's first value, and for its first swept key also the last one.

    Chains and the bootstrap are brief, and only the README's first command and those that name
    figures draw any.
    """
    words, ends = list(words), "-m" in words and "--cfg" not in words
    for place, word in enumerate(words if "-m" in words else ()):
        key, _, text = word.partition("=")
        values = ["0", "1"] if text.startswith("range(") else re.split(r",(?![^[]*])", text)
        if len(values) > 1:
            words[place], ends = f"{key}={values[0]}" + f",{values[-1]}" * ends, False
    if words and re.fullmatch(r"[a-z]+|--help", words[0]):
        return words
    if any(word.endswith("gibbs") for word in words):
        words += ["algorithm.draws=40", "algorithm.burn_in=10", "algorithm.thin=1"]
    if any(word.startswith("bootstrap=") for word in words):
        words.append("bootstrap=10")
    return words if draws or any("viz" in word for word in words) else [*words, "viz=none"]


class Reader:
    """Does what a page says, in the current folder."""

    def __init__(self, request, stack):
        self.request, self.stack = request, stack
        self.names = {"__name__": "__main__"}
        self.has_plugins = False

    def follow(self, info, block):
        language = info.partition(" ")[0]
        if title := re.search(r'title="(.*)"', info):
            path = Path(title[1])
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                file.write(block)
            self.has_plugins |= "@register" in block
        elif language == "python":
            exec(self.placed(block), self.names)
        elif language in ("", "sh", "bash"):
            for command in commands(self.placed(block)):
                self.run(command)
        else:
            assert language in ("text", "math"), f"Nothing here can run a block of {language}."

    def placed(self, block):
        """With real places for the placeholders, and any Dask on the tests' own cluster."""
        if "dask" in block and "client" not in self.names:
            address = self.request.getfixturevalue("cluster").address
            from distributed import Client

            self.names["client"] = self.stack.enter_context(Client(address))
        for placeholder, place in PLACES.items():
            block = block.replace(placeholder, place)
        return re.sub(
            r"tcp://SCHEDULER:\d+", lambda _: self.names["client"].scheduler.address, block
        )

    def run(self, command):
        if any(re.match(pattern, command) for pattern in NOT_RUN):
            named = re.findall(r"(?:\.|mixpipe)\[(.*?)]", command)
            assert {extra for each in named for extra in each.split(",")} <= EXTRAS.keys()
        elif self.has_plugins:  # They must stay out of this process's registry.
            subprocess.run(["bash", "-ec", command], env=shell_environment(), check=True)
        else:
            program, *words = shlex.split(command)
            assert program == "mixpipe", f"Say in NOT_RUN why this is not run: {command}"
            if any(re.search(pattern, command) for pattern in ONLY_COMPOSED):
                words += ["--cfg", "all"]
            words = shortened(words, draws=not words)
            if "--cfg" in words and "-m" in words:
                words.remove("-m")
            assert main(words) == 0, command


def shell_environment():
    site = Path("site").absolute()
    return os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "PYTHONPATH": os.pathsep.join([str(site), str(ROOT)]),
        "PIP_TARGET": str(site),
        "PIP_NO_DEPS": "1",
        "PIP_NO_BUILD_ISOLATION": "0",  # So no index is needed. pip reads this one backwards.
    }


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The tables that the manual names, and a run of one as RUN_DIR."""
    folder, rng = tmp_path_factory.mktemp("manual"), np.random.default_rng(0)
    group = np.arange(200) % 2
    columns = {
        "income": rng.normal(30 + 20 * group, 4).round(2),
        "rent": rng.normal(8 + 6 * group).round(2),
        "visits": rng.poisson(2 + 7 * group),
    }
    table = pd.DataFrame(columns)
    for name in ("survey.csv", "clinic.csv", "new_rows.csv"):
        table.to_csv(folder / name, index=False)
    table.to_excel(folder / "survey.xlsx", index=False)
    (folder / "events").mkdir()
    for name in ("events.parquet", "events/part-0.parquet"):
        table.to_parquet(folder / name)
    odd = table.rename(columns={"income": "weight (kg)", "rent": "01"})
    odd.to_csv(folder / "größe, 2024 [raw].csv", index=False)
    data = "dataset=table", f"dataset.path={folder / 'survey.csv'}", "dataset.exclude=[visits]"
    assert main([*data, "viz=none", f"hydra.run.dir={folder / 'RUN_DIR'}"]) == 0
    return folder


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_runs_as_written(page, files, request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "folder"))
    with ExitStack() as stack:
        reader = Reader(request, stack)
        for token in parse(page):
            assert token.type != "code_block", f"Fence this block: {token.content}"
            if token.type == "fence":
                reader.follow(token.info, token.content)
    if reader.has_plugins:
        for run in ("first", "second"):
            chances = pd.read_json(f"{run}/summary.json", typ="series")["parameters"]["chances"]
            np.testing.assert_allclose(sorted(chances), [[0.1, 0.05], [0.7, 0.5]], rtol=0.15)
        assert sorted(os.listdir("first/figures")) == ["bars.gif", "chances.png"]  # noqa: PTH208


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for token in parse(page):
        for child in token.children or ():
            address = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "none:")
            if not address.scheme:
                target = (page.parent / unquote(address.path)).resolve() if address.path else page
                yield target, address.fragment


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_to_every_page():
    assert set(PAGES[1:]) <= {target for target, _ in links(PAGES[0])}
